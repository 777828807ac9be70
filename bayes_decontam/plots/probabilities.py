"""How good a classifier's probabilities are, against the true classes."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayes_decontam._base.verdicts import InputError, listing
from bayes_decontam.inputs.labels import class_position
from bayes_decontam.plots import style
from bayes_decontam.sampling.quantities import flat

_NAIVE: dict[str, Any] = {"color": style.INK, "linestyle": "--", "marker": "x", "markersize": 4}
_BY_THRESHOLD = {
    "precision_at": "precision",
    "recall_at": "recall",
    "false_positive_rate_at": "false positive rate",
}


@style.picture
def calibration(evaluation: xr.DataTree, *, true_class: Any = None) -> Figure:
    """Draw how often a class is true, against the probability that was predicted for it.

    Parameters
    ----------
    evaluation : xarray.DataTree
        From `Fit.evaluate` of probabilities. Each classifier gets a panel.
    true_class : name, optional
        Needed beyond two classes. Of two, it is the second.
    """
    parts, name = _by_classifier(evaluation, true_class)
    figure, axes = style.panels(len(parts), (3.4, 3.4), sharex=True, sharey=True)
    for ax, (title, part) in zip(axes, parts.items(), strict=True):
        ax.plot([0, 1], [0, 1], color=style.GREY, linewidth=0.8)
        _curve(ax, part, "calibration", "mean_predicted")
        ax.set(title=title, xlabel="predicted probability", ylabel="share that is of the class")
    return style.finish(figure, f"Calibration for {name}")


@style.picture
def thresholds(evaluation: xr.DataTree, *, true_class: Any = None) -> Figure:
    """Draw precision, recall and the false positive rate against the threshold.

    Parameters
    ----------
    evaluation, true_class
        As for `calibration`. Each classifier gets a row of panels.
    """
    parts, name = _by_classifier(evaluation, true_class)
    figure, axes = style.panels(3 * len(parts), (3.0, 2.8), sharex=True, sharey=True)
    panels = iter(axes)
    for title, part in parts.items():
        for variable, measure in _BY_THRESHOLD.items():
            ax = next(panels)
            _curve(ax, part, variable, "threshold")
            ax.set(title=title, xlabel="threshold", ylabel=measure)
    return style.finish(figure, f"Calling {name} above a threshold")


def _by_classifier(evaluation: xr.DataTree, true_class: Any) -> tuple[dict[str, Any], str]:
    """Each classifier's measures for one class, by its title, and that class's name."""
    style.require_result(evaluation, "calibration", "fit.evaluate(probabilities)")
    naive = evaluation["observed_data"].to_dataset()
    classes = naive.get_index("true")
    at = 1 if true_class is None else class_position(true_class, classes, "true_class")
    if len(classes) > 2 and true_class is None:
        raise InputError(f"Pass true_class, as one of {listing(classes, 20)}.")
    if len(classes) == 2 and at != 1:
        raise InputError(f"Of two classes, the curves are for the second, {listing(classes[1:])}.")
    one, name = evaluation.isel(true=at), style.as_label(classes[at])
    if "classifier" not in naive.dims:
        return {"": one}, name
    titles = style.as_labels(naive.get_index("classifier"))
    gave_them = np.flatnonzero(naive["brier"].notnull())
    return {titles[number]: one.isel(classifier=number) for number in gave_them}, name


def _curve(ax: Axes, part: Any, variable: str, along: str) -> None:
    x, naive = (part["observed_data"][name].to_numpy() for name in (along, variable))
    # A bin or a threshold that no row reaches has no value.
    seen = np.isfinite(x + naive)
    ends = np.nanquantile(flat(part["posterior"][variable])[:, seen], style.TAILS, axis=0)
    ax.fill_between(x[seen], *ends, label=style.interval_name(part.attrs["noise"]), **style.BAND)
    ax.plot(x[seen], naive[seen], label=style.AGAINST_LABELS, **_NAIVE)
    ax.set(xlim=(0, 1), ylim=(0, 1))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(style.percent_ticks())
