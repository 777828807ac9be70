"""Intervals on the noise and on classifiers, beside the naive values."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from arviz_plots import plot_forest
from arviz_plots.plot_collection import PlotCollection
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bayes_decontam._base.arrays import FloatArray
from bayes_decontam._base.verdicts import InputError
from bayes_decontam.plots import style
from bayes_decontam.results.fit import Fit
from bayes_decontam.results.result import Result, require_kind
from bayes_decontam.sampling.quantities import flat

_MOST_LINES = 25
_MOST_SUMMARY_LINES = 40
_INCHES_PER_LINE = 0.36
_PRIOR_ALONE = ": the prior alone, as the data say nothing"
_LOOKS: dict[str, dict[str, Any]] = {
    "class-conditional": {"color": style.BLUE, "marker": "o"},
    "hard-cases": {"color": style.ORANGE, "marker": "s"},
}
_NAIVE: dict[str, Any] = {"color": style.INK, "marker": "x", "linestyle": "none", "clip_on": False}


@style.picture
def summary(result: Result, *, var_names: Sequence[str] | str | None = None) -> Figure:
    """Draw the first 40 lines of any result's `summary`: each mean, with its interval.

    Parameters
    ----------
    result : Fit, CrowdFit, PartialFit, Demixing, Topics or SignalFraction
    var_names : str or sequence of str, optional
        By default the main variables.

    Returns
    -------
    matplotlib.figure.Figure
    """
    require_kind(result, Result, "plots.summary")
    whole = result.summary(var_names=var_names)
    table = whole.head(_MOST_SUMMARY_LINES)
    figure, (ax,) = style.panels(1, (6.5, 0.6 + _INCHES_PER_LINE * len(table)))
    kinds = {"": ("90% interval", style.BLUE, "solid")}
    if "hard_cases_lower" in table and not table["hard_cases_lower"].equals(table["lower"]):
        kinds = {
            "hard_cases_": ("90% range", style.ORANGE, "solid"),
            "": ("90% interval if class-conditional", style.BLUE, "dashed"),
        }
        if whole.attrs.get("leading_noise") == "class-conditional":
            kinds = dict(reversed(kinds.items()))
    heights = _heights(len(table), kinds)
    legend: list[Any] = []
    for (prefix, (label, colour, line)), y in zip(kinds.items(), heights, strict=True):
        look: dict[str, Any] = {"color": colour, "linestyle": line, "linewidth": 2, "label": label}
        legend.append(ax.hlines(y, table[f"{prefix}lower"], table[f"{prefix}upper"], **look))
    own = heights[list(kinds).index("")]
    legend += ax.plot(table["mean"], own, "o", color=style.BLUE, mfc="white", label="mean")
    _name_lines(ax, style.as_labels(table.index, 48))
    if table["lower"].min() < 0 or table["upper"].max() > 1:
        ax.xaxis.set_major_formatter("{x:g}")
    title = result._title + _PRIOR_ALONE * (isinstance(result, Fit) and result.data.prior_only)
    if "reading" in table:
        title += f": {', '.join(table['reading'].unique())}"
    if len(table) < len(whole):
        title += f"\n(the first {len(table)} of {len(whole):,} lines: choose with var_names)"
    return style.finish(figure, title, legend)


@style.picture
def noise(fit: Fit, *, classes: Any = None) -> Figure:
    """Draw the share of wrong labels, in all and by label, under both noise models.

    The naive value is the share of rows whose scores favour another class, which counts overlap
    as noise. A fit that uses hard cases is drawn under those alone.

    Parameters
    ----------
    fit : Fit
    classes : sequence, optional
        The labels to show; by default the 25 noisiest.

    Returns
    -------
    matplotlib.figure.Figure
    """
    require_kind(fit, Fit, "plots.noise")
    by_model: dict[str, FloatArray] = {}
    for model in fit._shown:
        posterior = fit.posterior_under(model)
        by_model[model] = np.column_stack(
            [flat(posterior["noise_rate"]), flat(posterior["contamination"])]
        )
    worst = by_model[fit._shown[-1]].mean(axis=0)[1:]
    shown = style.choose(classes, fit.classes, worst, _MOST_LINES)
    lines = np.append(0, shown + 1)
    agreeing, sizes = np.diagonal(fit.data.counts.sum(axis=1)), fit.data.label_counts
    naive = 1 - np.append(agreeing.sum() / sizes.sum(), agreeing / sizes)
    naive *= 1 if fit.data.scored else np.nan

    figure, (ax,) = style.panels(1, (6.5, 0.6 + _INCHES_PER_LINE * len(lines)))
    _forest(ax, {model: draws[:, lines] for model, draws in by_model.items()})
    _frame(ax, ["all labels", *fit.classes[shown]], naive[lines])
    ax.get_yticklabels()[0].set_fontweight("bold")
    ax.set(xlabel="share of rows whose label is wrong", xlim=(0, None))
    title = "Wrong labels" + _PRIOR_ALONE * fit.data.prior_only
    title += style.of_all(shown, fit.classes, classes, "noisiest labels")
    return style.finish(
        figure, title, _legend(by_model, "naive: the scores disagree" * fit.data.scored)
    )


@style.picture
def risks(evaluation: xr.DataTree, *, classes: Any = None) -> Figure:
    """Draw each true class's risk, beside the error rate against the given labels.

    Parameters
    ----------
    evaluation : xarray.DataTree
        From `Fit.evaluate`. Each classifier gets a panel.
    classes : sequence, optional
        The classes to show; by default the 25 with the highest risk.

    Returns
    -------
    matplotlib.figure.Figure
    """
    style.require_result(evaluation, "risk", "fit.evaluate(predictions)")

    def risk(group: str) -> xr.DataArray:
        values = evaluation[group].to_dataset()["risk"]
        return values if "classifier" in values.dims else values.expand_dims(classifier=[""])

    by_model = {model: risk(group) for model, group in style.groups_shown(evaluation).items()}
    naive = risk("observed_data")
    among, classifiers = naive.get_index("true"), naive.get_index("classifier")
    worst = risk("posterior").mean(("chain", "draw", "classifier"))
    shown = style.choose(classes, among, worst, _MOST_LINES)

    size = 3.2, 0.8 + _INCHES_PER_LINE * len(shown)
    figure, axes = style.panels(len(classifiers), size, sharex=True, sharey=True)
    for number, ax in enumerate(axes):
        at = {"classifier": number, "true": shown}
        _forest(ax, {model: flat(draws.isel(at)) for model, draws in by_model.items()})
        _frame(ax, among[shown], naive.isel(at).to_numpy())
        ax.set(title=style.as_labels(classifiers)[number], xlabel="risk")
    axes[0].set_xlim(left=0)
    title = "Risk: the share of a true class that is misclassified"
    title += style.of_all(shown, among, classes, "classes with the highest risk")
    return style.finish(figure, title, _legend(by_model, "naive: against the given labels"))


@style.picture
def comparison(table: pd.DataFrame) -> Figure:
    """Draw each classifier's or slice's true metric, and its paired difference from the best.

    Parameters
    ----------
    table : pandas.DataFrame
        From `Fit.compare` or `Fit.compare_slices`.

    Returns
    -------
    matplotlib.figure.Figure
    """
    if not (isinstance(table, pd.DataFrame) and "metric" in table.attrs):
        raise InputError("Pass the result of fit.compare(predictions).")
    prefixes = {table.attrs["noise"]: ""}
    if "hard_cases_lower" in table:
        prefixes["hard-cases"] = "hard_cases_"
    if table.attrs.get("leading_noise") == "hard-cases":
        prefixes = dict(reversed(prefixes.items()))
    metric = table.attrs["metric"].replace("_", " ")
    figure, (level, paired) = style.panels(2, (4.2, 0.7 + 0.5 * len(table)), sharey=True)
    # The table holds ends and no draws, so ArviZ's forest plot does not apply.
    for (model, prefix), y in zip(prefixes.items(), _heights(len(table), prefixes), strict=True):
        look = _LOOKS[model]
        for ax, centre, ends in ((level, "mean", ""), (paired, "difference", "difference_")):
            lower, upper = table[f"{prefix}{ends}lower"], table[f"{prefix}{ends}upper"]
            ax.hlines(y, lower, upper, color=look["color"], linewidth=2)
            # A range has no centre worth reading, so its markers go on the ends.
            for x in (lower, upper) if prefix else (table[centre],):
                ax.plot(x, y, linestyle="none", markerfacecolor="white", **look)
        chances = table.get(f"{model.replace('-', '_')}_p_best", table["p_best"])
        for height, chance in zip(y, chances, strict=True):
            where = paired.get_yaxis_transform()
            paired.text(1.03, height, f"{chance:.0%}", transform=where, va="center", fontsize=9)
    paired.text(1.03, 1.02, "P(best)", transform=paired.transAxes, fontsize=9)
    paired.axvline(0, color=style.GREY, linewidth=0.8, zorder=0)
    naive = table["naive"].to_numpy()
    _frame(level, table.index, naive)
    _frame(paired, table.index, naive - naive[0])
    level.set_xlabel(style.as_labels([metric], 40)[0])
    paired.set_xlabel(f"paired difference from {style.as_label(table.index[0])}")
    legend = _legend(prefixes, "naive: against the given labels", table.attrs["ci_prob"])
    if metric in ("mean grade", "log loss", "brier"):
        for ax in (level, paired):
            ax.xaxis.set_major_formatter("{x:g}")
    kind = "Slices" if table.index.name == "slice" else "Classifiers"
    return style.finish(figure, f"{kind} by true {style.as_labels([metric], 60)[0]}", legend)


def _heights(n_lines: int, models: Mapping[str, Any]) -> FloatArray:
    """Where each model's intervals lie, with shape (models, lines)."""
    offsets = np.array([-0.18, 0.18] if len(models) > 1 else [0.0])
    return np.asarray(offsets[:, None] + np.arange(n_lines))


def _forest(ax: Axes, by_model: Mapping[str, FloatArray]) -> None:
    """Draw each model's draws, of shape (draws, lines), through ArviZ."""
    n_lines = next(iter(by_model.values())).shape[1]
    canvas = xr.DataTree(xr.Dataset({"figure": _boxed(ax.figure), "plot": _boxed(ax)}))
    for (model, draws), y in zip(by_model.items(), _heights(n_lines, by_model), strict=True):
        # Lines go by number: ArviZ never sees the users' names.
        dataset = xr.Dataset({"share": (("draw", "line"), draws)}, {"line": np.arange(n_lines)})
        colour = {"color": _LOOKS[model]["color"]}
        plot_forest(
            xr.DataTree.from_dict({"posterior": dataset}),
            sample_dims=["draw"],
            ci_kind="eti",
            ci_probs=(0.5, 0.9),
            point_estimate="median",
            labels=[],
            plot_collection=PlotCollection(
                dataset, canvas.copy(), aes={"y": ["line"]}, y=y, backend="matplotlib"
            ),
            visuals={
                "twig": colour | {"width": 2},
                "point_estimate": _LOOKS[model] | {"size": 28, "zorder": 3},
                "trunk": False,
                "ticklabels": False,
                "remove_axis": False,
            },
        )


def _boxed(artist: Any) -> xr.DataArray:
    return xr.DataArray(np.array(artist, dtype=object))


def _frame(ax: Axes, names: Sequence[Any] | pd.Index, naive: FloatArray) -> None:
    """Name the lines from the top down, and mark their naive values."""
    ax.plot(naive, range(len(names)), zorder=4, **_NAIVE)
    _name_lines(ax, style.as_labels(names))


def _name_lines(ax: Axes, names: Sequence[str]) -> None:
    ax.set_yticks(range(len(names)), names)
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.xaxis.set_major_formatter(style.percent_ticks())
    ax.locator_params(axis="x", nbins=6)
    for line in range(0, len(names), 2):
        ax.axhspan(line - 0.5, line + 0.5, color="#F3F3F3", linewidth=0, zorder=-1)


def _legend(models: Mapping[str, Any], naive: str, ci_prob: float = 0.9) -> list[Line2D]:
    intervals = [
        Line2D([], [], label=f"{model}, {ci_prob:.0%}", markerfacecolor="white", **_LOOKS[model])
        for model in models
    ]
    return intervals + [Line2D([], [], label=naive, **_NAIVE)] * bool(naive)
