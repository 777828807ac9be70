"""Π as a heat map."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize, PowerNorm
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from bayes_decontam._base.arrays import FloatArray
from bayes_decontam.demixing.results import Demixing
from bayes_decontam.model.assumptions import NoiseModel
from bayes_decontam.plots import style
from bayes_decontam.results.fit import Fit
from bayes_decontam.results.partial import PartialFit
from bayes_decontam.results.result import require_kind
from bayes_decontam.sampling.quantities import flat

_MOST_ANNOTATED = 10
_MOST_SIDE_BY_SIDE = 30
_MOST_NAMED = 120
_MOST_BARS = 25

# Those of the rows, and those of the columns.
type Names = list[list[str]]


@style.picture
def pi(
    fit: Fit | Demixing | PartialFit, *, noise: NoiseModel | None = None, classes: Any = None
) -> Figure:
    """Draw Π: each row splits a given label, a sample or a candidate set into true classes.

    Up to ten classes, each cell states its mean and interval. Beyond that a second map shows the
    intervals' widths. Beyond 200 classes, a bar splits each label's wrong rows among its rivals.

    Parameters
    ----------
    fit : Fit, Demixing or PartialFit
    noise : {"class-conditional", "hard-cases"}, optional
        For a `Fit` only; by default its own.
    classes : sequence, optional
        The classes to show; by default all, or beyond 200 the 25 noisiest labels.
    """
    require_kind(fit, (Fit, Demixing, PartialFit), "plots.pi")
    if noise is not None:
        require_kind(fit, Fit, "The option noise")
    if isinstance(fit, Fit):
        noise = noise or fit.noise
        assumed = ", if the noise is class-conditional" * (noise == "class-conditional")
        posterior = fit.posterior_under(noise)
        if "pi" not in posterior:
            return _rivals(posterior, classes, assumed)
        matrix, source = posterior["pi"], "given label"
        title = "Π: the true classes within each label" + assumed.replace(", ", ",\n")
    else:
        matrix = fit.idata["posterior"].to_dataset()["pi"]
        source = "sample" if isinstance(fit, Demixing) else "candidate set"
        title = f"Π: the true classes within each {source}"
    among = matrix.get_index("true")
    shown = np.arange(len(among)) if classes is None else style.positions(classes, among)
    matrix = matrix.isel(true=shown)
    if "given" in matrix.dims:
        matrix = matrix.isel(given=shown[shown < matrix.sizes["given"]])
    draws = flat(matrix)
    mean, (lower, upper) = draws.mean(axis=0), np.quantile(draws, style.TAILS, axis=0)
    names = [style.as_labels(matrix.get_index(dim)) for dim in matrix.dims[2:]]
    draw = _annotated if max(mean.shape) <= _MOST_ANNOTATED else _paired
    figure = draw(mean, lower, upper, names)
    for ax in figure.axes:
        if ax.images:
            ax.set(xlabel="true class", ylabel=source)
    return style.finish(figure, title)


def _rivals(posterior: xr.Dataset, classes: Any, assumed: str) -> Figure:
    """In place of a map with more cells than the picture has dots."""
    labels, wrong = posterior.get_index("given"), flat(posterior["contamination"])
    shown, of_all = style.choose(classes, labels, wrong.mean(axis=0), _MOST_BARS, "noisiest labels")
    wrong, lines = wrong[:, shown], np.arange(len(shown))
    shares = flat(posterior["pi_rival"])[:, shown].mean(axis=0)
    figure, (ax,) = style.panels(1, (8, 0.8 + 0.3 * len(shown)))
    legend: list[Any] = [ax.barh(lines, wrong.mean(axis=0), color="#DDDDDD", label="other classes")]
    for share, end in zip(shares.T, shares.cumsum(axis=1).T, strict=True):
        bars = ax.barh(lines, share, left=end - share, color=style.BLUE, edgecolor="white")
    bars.set_label("the rivals, as named on the right")
    ends = np.quantile(wrong, style.TAILS, axis=0)
    legend += [bars, ax.hlines(lines, *ends, color=style.INK, label="90% interval of the sum")]
    for line, names in enumerate(posterior["rival_class"].to_numpy()[shown]):
        text = ", ".join(style.as_labels(names, 16))
        ax.text(1.02, line, text, transform=ax.get_yaxis_transform(), va="center", fontsize=8)
    ax.set_yticks(lines, style.as_labels(labels[shown]))
    ax.set(xlabel="share of the label's rows", ylabel="given label", ylim=(len(shown), -1))
    ax.xaxis.set_major_formatter(style.percent_ticks())
    return style.finish(figure, f"Π: the other classes within each label{assumed}{of_all}", legend)


def _annotated(mean: FloatArray, lower: FloatArray, upper: FloatArray, names: Names) -> Figure:
    figure = style.new_figure(4.4 + 0.75 * mean.shape[1], 3 + 0.75 * len(mean))
    ax = figure.subplots()
    norm = PowerNorm(0.5, 0, 1)
    image = _map(ax, mean, names, "Blues", norm, 10)
    for (row, column), share in np.ndenumerate(mean):
        common: dict[str, Any] = {"ha": "center", "color": "white" if share > 0.4 else style.INK}
        ends = f"{100 * lower[row, column]:.1f}–{100 * upper[row, column]:.1f}"
        ax.text(column, row, f"{share:.1%}", va="bottom", fontsize=11, **common)
        ax.text(column, row + 0.05, ends, va="top", fontsize=8, **common)
    figure.colorbar(
        image,
        ticks=[0, 0.01, 0.05, 0.2, 0.5, 1],
        format=style.percent_ticks(),
        label="mean, with 90% interval",
    )
    return figure


def _paired(mean: FloatArray, lower: FloatArray, upper: FloatArray, names: Names) -> Figure:
    stacked = mean.shape[1] > _MOST_SIDE_BY_SIDE
    figure = style.new_figure(*((11.5, 21) if stacked else (13, 6.5)))
    axes = figure.subplots(*((2, 1) if stacked else (1, 2)))
    maps = [(mean, "Blues", "posterior mean"), (upper - lower, "Oranges", "width of 90% interval")]
    for ax, (shares, colours, title) in zip(axes, maps, strict=True):
        norm = LogNorm(0.002, 1, clip=True)
        image = _map(ax, np.maximum(shares, 1e-9), names, colours, norm, 6 if stacked else 8)
        ax.set_title(title)
        bar = figure.colorbar(image, shrink=0.6, format=style.percent_ticks())
        bar.set_ticks([0.002, 0.01, 0.05, 0.2, 1])
        bar.minorticks_off()
    return figure


def _map(
    ax: Axes, shares: FloatArray, names: Names, colours: str, norm: Normalize, points: int
) -> AxesImage:
    rows, columns = names
    aspect = len(columns) / len(rows) if len(rows) > _MOST_ANNOTATED else 1
    image = ax.imshow(shares, cmap=colours, norm=norm, interpolation="none", aspect=aspect)
    slant: dict[str, Any] = {}
    if len(columns) > _MOST_ANNOTATED:
        slant = {"rotation": 90}
    elif max(map(len, columns)) > 8:
        slant = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
    most = _MOST_NAMED if len(columns) > _MOST_SIDE_BY_SIDE else _MOST_SIDE_BY_SIDE
    for axis, labels, look in ((ax.xaxis, columns, slant), (ax.yaxis, rows, {})):
        step = -(-len(labels) // most)
        axis.set_ticks(range(0, len(labels), step), labels[::step], fontsize=points, **look)
    ax.grid(False)
    return image
