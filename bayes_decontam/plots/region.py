"""Where the posterior lies in the recoverable set."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from bayes_decontam._base.arrays import FloatArray
from bayes_decontam._base.verdicts import InputError
from bayes_decontam.algebra import is_recoverable
from bayes_decontam.plots import style
from bayes_decontam.results.fit import Fit
from bayes_decontam.results.result import require_kind
from bayes_decontam.sampling.quantities import flat

_CORNERS = np.array([[0.5, np.sqrt(0.75)], [0, 0], [1, 0]])
_REGION: dict[str, Any] = {"facecolor": "#FBE9C0", "edgecolor": style.ORANGE}
_DRAWS: dict[str, Any] = {"color": style.BLUE, "marker": ".", "linestyle": "none"}
_CLOUD: dict[str, Any] = _DRAWS | {
    "markersize": 3,
    "markeredgewidth": 0,
    "alpha": 0.4,
    "rasterized": True,
}
_HELD: dict[str, Any] = {"color": style.INK, "marker": "x", "linestyle": "none"}


@style.picture
def recoverable_region(fit: Fit) -> Figure:
    """Draw the class-conditional posterior of Π in the recoverable set, for up to three classes.

    For three classes, each panel shades where one label's mixture may lie while the other two
    stay at a central draw. A cloud that presses on an edge is held there by the prior. A fit
    without features or scores has no such model, and its own posterior is drawn.

    Parameters
    ----------
    fit : Fit

    Raises
    ------
    InputError
        For more than three classes.
    """
    require_kind(fit, Fit, "plots.recoverable_region")
    if len(fit.classes) > 3:
        raise InputError(
            f"The recoverable region can be drawn for two or three classes, not "
            f"{len(fit.classes)}. See fit.check()['recoverability'] and plots.pi."
        )
    # A class that only verified rows name would leave the truth model's Π with a column too many.
    first_stage = fit.data.scored or fit.data.new_classes
    draws = flat(fit.posterior_under("class-conditional" if first_stage else fit.noise)["pi"])
    legend = [Patch(label="recoverable", **_REGION), Line2D([], [], label="draws", **_DRAWS)]
    if len(fit.classes) == 2:
        figure, axes = style.panels(2, (3.8, 3.6))
        _two_classes(axes, draws, style.as_labels(fit.classes))
    else:
        figure, axes = style.panels(3, (3.3, 3.0))
        central = draws[np.abs(draws - draws.mean(axis=0)).sum(axis=(1, 2)).argmin()]
        for label, ax in enumerate(axes):
            _triangle(ax, label, draws, central, style.as_labels(fit.classes))
        legend.append(Line2D([], [], label="the other labels, held still", **_HELD))
    title = f"The recoverable set holds {is_recoverable(draws).mean():.0%} of the draws of Π"
    title += " under class-conditional noise" * fit.data.scored
    return style.finish(figure, title, legend)


def _two_classes(axes: list[Axes], draws: FloatArray, classes: list[str]) -> None:
    first, second = draws[:, 0, 1], draws[:, 1, 0]
    for ax in axes:
        ax.fill([0, 1, 0], [0, 0, 1], **_REGION)
        ax.plot(first, second, **_CLOUD)
        ax.set_xlabel(f"wrong in {classes[0]}")
        ax.set_ylabel(f"wrong in {classes[1]}")
        ax.xaxis.set_major_formatter(style.percent_ticks())
        ax.yaxis.set_major_formatter(style.percent_ticks())
        ax.locator_params(nbins=5)
    reach = float(np.clip(1.2 * np.max([first, second]), 0.01, 1))
    axes[0].set(xlim=(0, 1), ylim=(0, 1), aspect=1, title="every Π")
    axes[1].set(xlim=(0, reach), ylim=(0, reach), aspect=1, title="closer")


def _triangle(
    ax: Axes, label: int, draws: FloatArray, central: FloatArray, classes: list[str]
) -> None:
    ax.fill(*_CORNERS.T, facecolor="none", edgecolor=style.GREY)
    ax.fill(*(_recoverable_polygon(central, label) @ _CORNERS).T, **_REGION)
    ax.plot(*(draws[:, label] @ _CORNERS).T, **_CLOUD)
    ax.plot(*(np.delete(central, label, axis=0) @ _CORNERS).T, **_HELD)
    places = [(0.5, 0.89, "center"), (0, -0.09, "left"), (1, -0.09, "right")]
    for name, (x, y, side) in zip(classes, places, strict=True):
        ax.text(x, y, name, ha=side, fontsize=8)
    ax.set(title=f"label {classes[label]}", aspect=1, ylim=(-0.12, 0.98))
    ax.set_axis_off()


def _recoverable_polygon(pi: FloatArray, label: int) -> FloatArray:
    """The corners of the set of rows that keep a 3 by 3 Π recoverable in place of row `label`.

    The determinant and the cofactors are affine in that row, so each condition on their signs
    cuts the simplex along a line.
    """

    def margins(row: FloatArray) -> FloatArray:
        trial = np.where(np.arange(3)[:, None] == label, row, pi)
        cofactors = np.cross(np.roll(trial, -1, axis=0), np.roll(trial, -2, axis=0))
        signed = np.append(np.linalg.det(trial), cofactors * (2 * np.eye(3) - 1))
        return np.asarray(signed + 1e-9)

    polygon = list(np.eye(3))
    for condition in np.transpose([margins(corner) for corner in polygon]):
        kept = []
        for start, end in zip(polygon, polygon[1:] + polygon[:1], strict=True):
            before, after = condition @ start, condition @ end
            if before >= 0:
                kept.append(start)
            if before * after < 0:
                kept.append(start + (end - start) * before / (before - after))
        polygon = kept
    return np.reshape(polygon, (-1, 3))
