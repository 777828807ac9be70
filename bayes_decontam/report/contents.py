"""What a report holds, as tables and as JSON."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayes_decontam.data.sample import reaches_every_row
from bayes_decontam.model.assumptions import ASSUMPTIONS
from bayes_decontam.report.suspects import beside, likeliest_wrong, likeliest_wrong_tags
from bayes_decontam.results import board
from bayes_decontam.results.about_rows import AboutRows
from bayes_decontam.results.agreement import agreement_table
from bayes_decontam.results.fit import Fit
from bayes_decontam.results.result import Result
from bayes_decontam.results.summary import interval, summarise
from bayes_decontam.sampling.quantities import DRAW_DIMS
from bayes_decontam.tags.result import TagFit
from bayes_decontam.truth.requirements import Decision

# The results whose rows can be audited, reviewed and corrected.
OfRows = AboutRows | TagFit

FORMAT_VERSION = 2
# The command line keeps here, as JSON, which file and columns a fit was made from.
SOURCE = "source"
IN_JSON = (
    *("leaderboard", "summary", "pi", "checks", "risks", "comparison", "slices", "checkers"),
    "agreement",
)
_REMAINING = "remaining_noise_rate"
_TOTALS = (
    "noise_rate",
    "contamination",
    "prevalence",
    "mean_grade",
    _REMAINING,
    "first_place_bias",
)
_OF_THE_TRUTH = ("mean_grade", "prevalence")


@dataclass(frozen=True, eq=False)
class Contents:
    """A fit, with all that is computed from it for a report.

    Attributes
    ----------
    tables : dict of DataFrame
        By the name of their CSV file.
    evaluation, comparison
        The results of `Fit.evaluate` and `Fit.compare`, where the fit has the predictions.
    n_context : int
        How many of the user's columns end the table of rows.
    """

    fit: Fit
    tables: dict[str, pd.DataFrame]
    evaluation: xr.DataTree | None
    comparison: pd.DataFrame | None
    n_context: int
    decision: Decision | None = None

    @classmethod
    def of(cls, fit: Fit, most_rows: int, context: pd.DataFrame | None) -> Self:
        """Compute the tables, with the `most_rows` rows that are likeliest to be wrong."""
        posterior = fit.posterior_under(fit.noise)
        labelled = not fit.data.stand_in
        totals = _TOTALS if labelled else _OF_THE_TRUTH
        tables = {} if fit._board is None else {"leaderboard": fit._board.reset_index()}
        tables["summary"] = _long(totals, posterior)
        if labelled:
            tables["pi"] = _intervals("pi", posterior) if "pi" in posterior else _rivals(posterior)
        tables["checks"] = _checks(fit)
        if fit.data.slices is not None:
            table = _long([f"{name}_by" for name in totals], posterior)
            tables["slices"] = table[["slice", *table.columns.drop("slice")]]
        evaluation = comparison = None
        n_classifiers = len(fit.data.rows.predictions)
        if n_classifiers:
            evaluation = fit.evaluate()
            tables["risks"] = _measures(evaluation, fit)
        if n_classifiers > 1:
            comparison = fit.compare()
            tables["comparison"] = comparison.reset_index()
        if labelled and reaches_every_row(fit.data) and not fit.data.prior_only:
            tables["label_issues"] = likeliest_wrong(fit, most_rows, context)
        tables |= _on_checkers(fit, context)
        return cls(fit, tables, evaluation, comparison, 0 if context is None else context.shape[1])

    def to_json(self) -> str:
        """Everything but the rows, for scripts."""
        fit = self.fit
        return as_json(
            fit,
            self.tables,
            answer=[*board.answer(fit), *board.on_noise(fit)],
            decision=None if self.decision is None else asdict(self.decision),
            metric=None if fit._board is None else fit._board.attrs["metric"],
            source=source_of(fit) or None,
            noise=fit.noise,
            leading_noise=fit.leading_noise,
            support=fit.support,
            assumptions={fit.noise: ASSUMPTIONS[fit.noise]},
            sampling={"method": fit.idata.attrs["method"], **asdict(fit.sampling)},
        )


def source_of(result: Result) -> dict[str, Any]:
    """The file, its columns by role and the reader's notes, if the command line made the fit."""
    return json.loads(result.idata.attrs.get(SOURCE, "null")) or {}


def tables_of(
    result: Result, most_rows: int, context: pd.DataFrame | None
) -> dict[str, pd.DataFrame]:
    """The tables of a result that is no `Fit`, by the name of their CSV file."""
    summary = result.summary().reset_index(names="quantity")
    tables = {"summary": summary, "checks": _checks(result)}
    if isinstance(result, AboutRows):
        tables["label_issues"] = likeliest_wrong(result, most_rows, context)
        tables |= _on_checkers(result, context)
        # The printout leads with these.
        rates = [result._rate_name, *[_REMAINING] * bool(result.data.n_verified)]
        if rates := [
            r for r in rates if r in result._posterior and r not in set(summary["quantity"])
        ]:
            more = result._without_diagnostics_of_prior_draws(summarise(result._posterior[rates]))
            tables["summary"] = pd.concat(
                [summary, more.reset_index(names="quantity")], ignore_index=True
            )
    if isinstance(result, TagFit):
        tables |= likeliest_wrong_tags(result, most_rows, context)
        if len(conflicts := result.conflicts()):
            tables["conflicts"] = conflicts.reset_index(allow_duplicates=True)
    return tables | result._tables()


def as_json(result: Result, tables: dict[str, pd.DataFrame], **details: Any) -> str:
    """What the JSON of every report holds, with the details of one kind."""
    if isinstance(result, AboutRows):
        counts = {"rows": int(result.data.counts.sum()), "verified_rows": result.data.n_verified}
        details = {**counts, "classes": result.classes.tolist(), **details}
    document = {
        "format_version": FORMAT_VERSION,
        "package_version": version("bayes-decontam"),
        "made_by": result._made_by,
        "ok": result.check().ok,
        **details,
        "ci_prob": 0.9,
        "tables": list(tables),
    }
    for name in IN_JSON:
        table = tables.get(name, pd.DataFrame()).replace([np.inf, -np.inf], np.nan).astype(object)
        document[name] = table.where(table.notna(), None).to_dict("records")
    return json.dumps(document, ensure_ascii=False, allow_nan=False, indent=1) + "\n"


def _on_checkers(fit: AboutRows, context: pd.DataFrame | None) -> dict[str, pd.DataFrame]:
    """Agreement, each checker's accuracy and the rows on which they differ, where there are any."""
    tables = {}
    if len(agreement := agreement_table(fit.data, fit._posterior, fit._seed(None))):
        tables["agreement"] = agreement.fillna({"first": "", "second": ""})
    if "checker_accuracy" in fit._posterior:
        table = _intervals("checker_accuracy", fit._posterior)
        table.insert(1, "answers", table["checker"].map((fit.data.answers >= 0).sum()))
        tables["checkers"] = table
    if len(conflicts := fit.conflicts()):
        at = fit.data.rows.index.locate(conflicts.index)
        table = beside(pd.DataFrame({"row": conflicts.index.to_flat_index()}), conflicts)
        tables["conflicts"] = beside(table, None if context is None else context.iloc[at])
    return tables


def _checks(result: Result) -> pd.DataFrame:
    return pd.DataFrame(map(asdict, result.check().values()))


def _intervals(name: str, posterior: xr.Dataset, naive: xr.Dataset | None = None) -> pd.DataFrame:
    """One line for each entry of a variable, with a column for each of its dimensions."""
    # A mean's last digit follows the order in memory, which must not tell a loaded fit from a new.
    draws = posterior[name].copy(data=np.ascontiguousarray(posterior[name]))
    columns = {"mean": draws.mean(DRAW_DIMS), "median": draws.median(DRAW_DIMS)}
    columns["lower"], columns["upper"] = interval(draws)
    if naive is not None:
        columns["naive"] = naive[name]
    if not (dims := columns["mean"].dims):
        return pd.DataFrame({column: [float(value)] for column, value in columns.items()})
    table = xr.Dataset(columns).to_dataframe(dims).reset_index()
    # As objects, or numbered classes would turn into floats beside a line that has no class.
    return table.astype(dict.fromkeys(dims, object))


def _rivals(posterior: xr.Dataset) -> pd.DataFrame:
    """The entries of Π that are kept for many classes, in the columns of the whole table."""
    table = _intervals("pi_rival", posterior)
    table["rival"] = table.pop("rival_class").astype(object)
    return table.rename(columns={"rival": "true"})


def _long(
    names: Sequence[str], posterior: xr.Dataset, naive: xr.Dataset | None = None
) -> pd.DataFrame:
    """Those of the variables that there are, in a table that starts with quantity and class."""
    one_name = dict.fromkeys(("given", "true", "predicted"), "class")
    parts = [
        _intervals(name, posterior, naive).rename(columns=one_name).assign(quantity=name)
        for name in names
        if name in posterior
    ]
    table = pd.concat(parts, ignore_index=True)
    return table[["quantity", "class", *table.columns.drop(["quantity", "class"])]]


def _measures(evaluation: xr.DataTree, fit: Fit) -> pd.DataFrame:
    groups = [evaluation[name].to_dataset() for name in ("posterior", "observed_data")]
    if "classifier" not in groups[0].dims:
        names = list(fit.data.rows.predictions)
        groups = [group.expand_dims(classifier=names) for group in groups]
    table = _long(["accuracy", "risk", "precision", "recall", "f1"], *groups)
    return table[["classifier", *table.columns.drop("classifier")]]
