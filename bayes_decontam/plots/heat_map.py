"""Π as a heat map."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize, PowerNorm
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from bayes_decontam._base.arrays import FloatArray
from bayes_decontam._base.verdicts import require_one_of
from bayes_decontam.model.assumptions import ASSUMPTIONS, NoiseModel
from bayes_decontam.plots import style
from bayes_decontam.results.fit import Fit
from bayes_decontam.sampling.quantities import flat

_MOST_ANNOTATED = 10
_MOST_SIDE_BY_SIDE = 30
_MOST_NAMED = 120


def pi(fit: Fit, *, noise: NoiseModel | None = None, classes: Any = None) -> Figure:
    """Draw Π: each row splits a given label into true classes.

    Up to ten classes, each cell states its mean and interval. Beyond that a second map shows the
    intervals' widths.

    Parameters
    ----------
    fit : Fit
    noise : {"class-conditional", "hard-cases"}, optional
        By default the fit's own.
    classes : sequence, optional
        The classes to show; by default all.

    Returns
    -------
    matplotlib.figure.Figure
    """
    noise = noise or fit.noise
    require_one_of("noise", noise, ASSUMPTIONS)
    shown = style.choose(classes, fit.classes, (), len(fit.classes))
    draws = flat(fit.posterior_under(noise)["pi"])[:, shown[:, None], shown]
    mean, (lower, upper) = draws.mean(axis=0), np.quantile(draws, style.TAILS, axis=0)
    names = [style.as_label(name) for name in fit.classes[shown]]
    draw = _annotated if len(names) <= _MOST_ANNOTATED else _paired
    figure = draw(mean, lower, upper, names)
    return style.finish(figure, f"Π: the true classes within each label\n({noise} noise)")


def _annotated(mean: FloatArray, lower: FloatArray, upper: FloatArray, names: list[str]) -> Figure:
    side = 2.6 + 0.75 * len(names)
    figure, ax = plt.subplots(figsize=(side + 1.8, side + 0.4), layout="constrained")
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


def _paired(mean: FloatArray, lower: FloatArray, upper: FloatArray, names: list[str]) -> Figure:
    stacked = len(names) > _MOST_SIDE_BY_SIDE
    figure, axes = plt.subplots(
        *((2, 1) if stacked else (1, 2)),
        figsize=(11.5, 21) if stacked else (13, 6.5),
        layout="constrained",
    )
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
    ax: Axes, shares: FloatArray, names: list[str], colours: str, norm: Normalize, points: int
) -> AxesImage:
    image = ax.imshow(shares, cmap=colours, norm=norm, interpolation="none")
    step = -(-len(names) // _MOST_NAMED)
    ticks, labels = range(0, len(names), step), names[::step]
    slant: dict[str, Any] = {}
    if len(names) > _MOST_ANNOTATED:
        slant = {"rotation": 90}
    elif max(map(len, names)) > 8:
        slant = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(ticks, labels, fontsize=points, **slant)
    ax.set_yticks(ticks, labels, fontsize=points)
    ax.set(xlabel="true class", ylabel="given label")
    ax.grid(False)
    return image
