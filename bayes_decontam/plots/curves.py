"""Clean distributions, and the forecast of an audit."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

from bayes_decontam._base.verdicts import InputError, listing
from bayes_decontam.plots import style
from bayes_decontam.sampling.quantities import flat
from bayes_decontam.truth.aims import SUBJECTS
from bayes_decontam.truth.audit import AuditPlan


@style.picture
def clean_distribution(result: xr.DataTree, *, feature: Any = None, classes: Any = None) -> Figure:
    """Draw a feature's histogram within each true class, beside that of the given label.

    Parameters
    ----------
    result : xarray.DataTree
        From `Fit.clean_distribution`.
    feature : name, optional
        Which feature, if the result holds several.
    classes : sequence, optional
        The classes to show; by default the twelve that differ most from their label.
    """
    style.require_result(result, "histogram", "fit.clean_distribution(values)")
    clean, given = (result[g].to_dataset()["histogram"] for g in ("posterior", "observed_data"))
    edges = result["constant_data"].to_dataset()["edges"]
    if "feature" in clean.dims:
        features = clean.get_index("feature")
        feature = features[0] if feature is None and len(features) == 1 else feature
        if feature not in features:
            raise InputError(f"Pass feature, as one of {listing(features, 20)}.")
        clean, given, edges = (each.sel(feature=feature) for each in (clean, given, edges))
    widths = np.diff(edges)
    draws, naive = flat(clean) / widths, given.to_numpy() / widths
    mean, (lower, upper) = draws.mean(axis=0), np.quantile(draws, style.TAILS, axis=0)
    among = clean.get_index("true")
    gaps, which = np.abs(mean - naive) @ widths, "that differ most from their label"
    shown, of_all = style.choose(classes, among, gaps, style.MOST_PANELS, which)

    wrap = 3 if len(shown) <= 9 else 4
    figure, axes = style.panels(len(shown), (2.8, 2.4), wrap=wrap, sharex=True)
    interval = style.interval_name(result.attrs.get("noise"))
    dashed: dict[str, Any] = {"color": style.INK, "linestyle": "--", "linewidth": 1}
    for ax, at in zip(axes, shown, strict=True):
        ax.stairs(upper[at], edges, baseline=lower[at], fill=True, label=interval, **style.BAND)
        ax.stairs(mean[at], edges, baseline=None, label="true class", color=style.BLUE, lw=1.3)
        ax.stairs(naive[at], edges, baseline=None, label="rows given that label", **dashed)
        ax.set(title=style.as_labels(among)[at], ylim=(0, None))
    figure.supylabel("density", fontsize="medium")
    name = "The feature" if feature is None else style.as_label(feature)
    return style.finish(figure, f"{name} within each class{of_all}")


@style.picture
def audit(plan: AuditPlan) -> Figure:
    """Draw the forecast width of the 90% interval against the number of rows verified.

    Parameters
    ----------
    plan : AuditPlan
        From `Fit.plan_audit`.
    """
    if not isinstance(plan, AuditPlan):
        raise InputError("Pass the result of fit.plan_audit(n).")
    forecast = plan.forecast[plan.forecast["n"] > 0]
    figure, (ax,) = style.panels(1, (6.5, 3.2))
    ax.axhline(plan.current_width, color=style.GREY, linestyle="--", label="now")
    ax.plot(forecast["n"], forecast["expected_width"], color=style.BLUE, label="forecast")
    if size := len(plan.rows):
        label = f"{size:,} rows: {plan.expected_width:.3f}"
        ax.plot(size, plan.expected_width, "D", color=style.ORANGE, label=label)
    ax.set(xscale="log", xlabel="more rows verified", ylabel="width of the 90% interval")
    ax.set_ylim(0, 1.08 * plan.current_width or 0.01)
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    ax.grid(color="#E5E5E5")
    return style.finish(figure, f"What an audit does for {SUBJECTS[plan.target]}")
