"""Intervals on the noise and on classifiers, beside the naive values."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from bayes_decontam._base.verdicts import InputError
from bayes_decontam.plots import style
from bayes_decontam.results import board
from bayes_decontam.results.fit import Fit
from bayes_decontam.results.result import Result, require_kind
from bayes_decontam.sampling.quantities import flat

_MOST_LINES = 25
_MOST_SUMMARY_LINES = 40
_INCHES_PER_LINE = 0.36
_PRIOR_ALONE = ": the prior alone, as the data say nothing"
# An interval's lower end, its centre and its upper end, as quantiles and as a table's columns.
_QUANTILES, _COLUMNS = (style.TAILS[0], 0.5, style.TAILS[1]), ["lower", "mean", "upper"]


@style.picture
def summary(result: Result, *, var_names: Sequence[str] | str | None = None) -> Figure:
    """Draw any result's `summary`: each mean, with its interval. The variables share 40 lines.

    Parameters
    ----------
    result : Fit, CrowdFit, PartialFit, Demixing, Topics or SignalFraction
    var_names : str or sequence of str, optional
        By default the main variables.
    """
    require_kind(result, Result, "plots.summary")
    whole = result.summary(var_names=var_names)
    place = whole.groupby([line.partition("[")[0] for line in whole.index]).cumcount().to_numpy()
    table = whole.iloc[np.sort(np.argsort(place, kind="stable")[:_MOST_SUMMARY_LINES])]
    figure, (ax,) = style.panels(1, (6.5, 0.6 + _INCHES_PER_LINE * len(table)))
    name = style.interval_name(result.idata.attrs.get("noise"))
    _intervals(ax, style.as_labels(table.index, 48), table[_COLUMNS].T, name, "mean")
    if table["lower"].min() < 0 or table["upper"].max() > 1:
        ax.xaxis.set_major_formatter("{x:g}")
    title = result._title + _PRIOR_ALONE * (isinstance(result, Fit) and result.data.prior_only)
    if "reading" in table:
        title += f": {', '.join(table['reading'].unique())}"
    if len(table) < len(whole):
        title += f"\n({len(table)} of {len(whole):,} lines: choose with var_names)"
    return style.finish(figure, title)


@style.picture
def noise(fit: Fit, *, classes: Any = None) -> Figure:
    """Draw the share of wrong labels, in all and by label.

    The naive value is the share of rows whose scores favour another class, which counts overlap
    as noise.

    Parameters
    ----------
    fit : Fit
    classes : sequence, optional
        The labels to show; by default the 25 noisiest.
    """
    require_kind(fit, Fit, "plots.noise")
    posterior = fit.posterior_under(fit.noise)
    draws = np.column_stack([flat(posterior["noise_rate"]), flat(posterior["contamination"])])
    by_label = draws.mean(axis=0)[1:]
    shown, of_all = style.choose(classes, fit.classes, by_label, _MOST_LINES, "noisiest labels")
    lines = np.append(0, shown + 1)
    names = style.as_labels(["all labels", *fit.classes[shown]])

    figure, (ax,) = style.panels(1, (6.5, 0.6 + _INCHES_PER_LINE * len(lines)))
    ends = np.quantile(draws[:, lines], _QUANTILES, axis=0)
    _intervals(ax, names, ends, style.interval_name(fit.noise), "median")
    if fit.data.scored:
        agreeing, sizes = np.diagonal(fit.data.counts.sum(axis=1)), fit.data.label_counts
        naive = 1 - np.append(agreeing.sum() / sizes.sum(), agreeing / sizes)
        _crosses(ax, naive[lines], "naive: the scores disagree")
    ax.get_yticklabels()[0].set_fontweight("bold")
    ax.set(xlabel="share of rows whose label is wrong", xlim=(0, None))
    return style.finish(figure, "Wrong labels" + _PRIOR_ALONE * fit.data.prior_only + of_all)


@style.picture
def risks(evaluation: xr.DataTree, *, classes: Any = None) -> Figure:
    """Draw each true class's risk, beside the error rate against the given labels.

    Parameters
    ----------
    evaluation : xarray.DataTree
        From `Fit.evaluate`. Each classifier gets a panel.
    classes : sequence, optional
        The classes to show; by default the 25 with the highest risk.
    """
    style.require_result(evaluation, "risk", "fit.evaluate(predictions)")

    def risk(group: str) -> xr.DataArray:
        values = evaluation[group].to_dataset()["risk"]
        return values if "classifier" in values.dims else values.expand_dims(classifier=[""])

    draws, naive = risk("posterior"), risk("observed_data")
    among, classifiers = naive.get_index("true"), naive.get_index("classifier")
    worst = draws.mean(("chain", "draw", "classifier"))
    shown, of_all = style.choose(
        classes, among, worst, _MOST_LINES, "classes with the highest risk"
    )

    size = 3.2, 0.8 + _INCHES_PER_LINE * len(shown)
    figure, axes = style.panels(len(classifiers), size, sharex=True, sharey=True)
    names, name = style.as_labels(among[shown]), style.interval_name(evaluation.attrs["noise"])
    for number, ax in enumerate(axes):
        at = {"classifier": number, "true": shown}
        ends = np.quantile(flat(draws.isel(at)), _QUANTILES, axis=0)
        _intervals(ax, names, ends, name, "median")
        _crosses(ax, naive.isel(at), style.AGAINST_LABELS)
        ax.set(title=style.as_labels(classifiers)[number], xlabel="risk")
    axes[0].set_xlim(left=0)
    return style.finish(figure, f"Risk: the share of a true class that is misclassified{of_all}")


@style.picture
def comparison(table: pd.DataFrame) -> Figure:
    """Draw each classifier's or slice's true metric, and its paired difference from the best.

    Parameters
    ----------
    table : pandas.DataFrame
        From `Fit.compare` or `Fit.compare_slices`.
    """
    if not (isinstance(table, pd.DataFrame) and "metric" in table.attrs):
        raise InputError("Pass the result of fit.compare(predictions).")
    metric = table.attrs["metric"].replace("_", " ")
    figure, (level, paired) = style.panels(2, (4.2, 0.7 + 0.5 * len(table)), sharey=True)
    names, naive = style.as_labels(table.index), table["naive"].to_numpy()
    name = style.interval_name(table.attrs["noise"], table.attrs["ci_prob"])
    _intervals(level, names, table[_COLUMNS].T, name, "mean")
    _crosses(level, naive, style.AGAINST_LABELS)
    differences = table[["difference_lower", "difference", "difference_upper"]]
    _intervals(paired, names, differences.T, name, "mean")
    _crosses(paired, naive - naive[0], style.AGAINST_LABELS)
    beside = paired.get_yaxis_transform()
    for line, chance in enumerate(table["p_best"]):
        paired.text(1.03, line, f"{chance:.0%}", transform=beside, va="center", fontsize=9)
    paired.text(1.03, 1.02, "P(best)", transform=paired.transAxes, fontsize=9)
    paired.axvline(0, color=style.GREY, linewidth=0.8, zorder=0)
    level.set_xlabel(style.as_label(metric, 40))
    paired.set_xlabel(f"paired difference from {style.as_label(table.index[0])}")
    if metric in ("mean grade", "log loss", "brier"):
        for ax in (level, paired):
            ax.xaxis.set_major_formatter("{x:g}")
    kind = "Slices" if table.index.name == "slice" else "Classifiers"
    return style.finish(figure, f"{kind} by true {style.as_label(metric, 60)}")


@style.picture
def leaderboard(table: Fit | pd.DataFrame) -> Figure:
    """Draw the first 40 systems' true scores beside the judge's, with their intervals of ranks.

    Parameters
    ----------
    table : Fit, or pandas.DataFrame from its `compare_slices`
    """
    whole = table.compare_slices() if isinstance(table, Fit) else table
    if not (isinstance(whole, pd.DataFrame) and "rank_lower" in whole and "metric" in whole.attrs):
        raise InputError("Pass a fit with by= or pairs=, or the result of its compare_slices().")
    top, metric = whole.head(_MOST_SUMMARY_LINES), whole.attrs["metric"]
    figure, (ax,) = style.panels(1, (7.5, 0.7 + _INCHES_PER_LINE * len(top)))
    name = style.interval_name(whole.attrs["noise"], whole.attrs["ci_prob"])
    _intervals(ax, style.as_labels(top.index, 32), top[_COLUMNS].T, name, "mean")
    if top["naive"].notna().any():
        _crosses(ax, top["naive"], "the judge says")
    cells = board.shown(whole, len(top)).filter(["part", "rank", "verified"])
    for at, (heading, column) in enumerate(cells.items()):
        for line, text in enumerate([heading, *column], -1):
            look = {"color": style.INK, "fontweight": "bold" if text == "none" else "normal"}
            place = 1.03 + 0.15 * at, line, str(text)
            ax.text(*place, look, transform=ax.get_yaxis_transform(), va="center", fontsize=9)
    if metric == "mean grade":
        ax.xaxis.set_major_formatter("{x:g}")
    ax.set_xlabel(f"true {style.as_label(metric, 60)}")
    title = "Leaderboard" + f" (the first {len(top)} of {len(whole):,})" * (len(top) < len(whole))
    return style.finish(figure, title + ": no row is verified" * (not whole["verified"].any()))


def _intervals(ax: Axes, names: Sequence[str], ends: ArrayLike, interval: str, centre: str) -> None:
    """Draw a line for each name, from the top down. `ends` holds lower, centre and upper."""
    (lower, middle, upper), lines = np.asarray(ends), range(len(names))
    ax.hlines(lines, lower, upper, color=style.BLUE, linewidth=2, label=interval)
    ax.plot(middle, lines, "o", color=style.BLUE, mfc="white", label=centre)
    ax.set_yticks(lines, names)
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.xaxis.set_major_formatter(style.percent_ticks())
    ax.locator_params(axis="x", nbins=6)
    for line in lines[::2]:
        ax.axhspan(line - 0.5, line + 0.5, color="#F3F3F3", linewidth=0, zorder=-1)


def _crosses(ax: Axes, naive: ArrayLike, label: str) -> None:
    """Mark each line's naive value."""
    ax.plot(naive, range(np.size(naive)), "x", color=style.INK, clip_on=False, label=label)
