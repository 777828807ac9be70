"""A report as files in a folder."""

import json
import os
from collections.abc import Collection
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from bayes_decontam._base.atomic import atomic_files, clear_leftovers
from bayes_decontam._base.verdicts import InputError, without_warnings
from bayes_decontam.data.additions import with_context
from bayes_decontam.report.contents import IN_JSON, Contents, OfRows, as_json, tables_of
from bayes_decontam.results.about_rows import AboutRows
from bayes_decontam.results.fit import Fit
from bayes_decontam.results.result import Result, require_kind
from bayes_decontam.tables.writing import write_csv
from bayes_decontam.tags.result import TagFit, TagPlan
from bayes_decontam.truth.audit import AuditPlan
from bayes_decontam.truth.requirements import Decision

PAGE, JSON = "report.html", "results.json"
FILES = (
    PAGE,
    JSON,
    "leaderboard.csv",
    "summary.csv",
    "pi.csv",
    "checks.csv",
    "risks.csv",
    "comparison.csv",
    "label_issues.csv",
    "row_issues.csv",
    "slices.csv",
    "checkers.csv",
    "conflicts.csv",
    "agreement.csv",
)
MOST_ROWS = 100_000


def write_report(
    fit: Result,
    folder: str | os.PathLike[str],
    *,
    plan: AuditPlan | TagPlan | None = None,
    decision: Decision | None = None,
    show: Any = None,
    most_rows: int = MOST_ROWS,
    overwrite: bool = False,
) -> Path:
    """Write one self-contained web page, CSV tables and JSON.

    Classifiers that were passed to a `Fit` as `predictions` are evaluated and compared.

    Parameters
    ----------
    fit : Fit, CrowdFit, PartialFit, Demixing, Topics or any other result
    folder : str or path-like
        It is made if need be. Its files change only once all the new ones are complete.
    plan : AuditPlan, optional
        From the ``plan_audit`` of a `Fit` or a crowd, to show what an audit would bring.
    decision : Decision, optional
        From `Fit.decide`, to head the page and go into the JSON.
    show : DataFrame, Series or array with an entry for each row, optional
        What to show beside each row that should be checked; by default its text features.
    most_rows : int, default 100,000
        How many of the rows likeliest to be wrong go into ``label_issues.csv``. Other results
        list their first rows.
    overwrite : bool, default False
        Whether to replace an earlier report.

    Returns
    -------
    pathlib.Path
        The page.
    """
    from bayes_decontam.plots.style import ONE_AT_A_TIME
    from bayes_decontam.report.page import page_html, result_html

    folder = Path(folder)
    require_kind(fit, Result, "write_report")
    if plan is not None:
        require_kind(
            fit, TagFit if isinstance(plan, TagPlan) else AboutRows, "A report with a plan"
        )
    if decision is not None:
        require_kind(fit, Fit, "A report with a decision")
    if show is not None:
        require_kind(fit, get_args(OfRows), "The option show")
    if most_rows < 1:
        raise InputError(f"most_rows must be at least 1, not {most_rows}.")
    # A plan of tags has no forecast to show.
    context, plan = None, plan if isinstance(plan, AuditPlan) else None
    if isinstance(fit, OfRows):
        context = (fit.data if show is None else with_context(fit.data, show, fit._index)).context
    tables = {} if isinstance(fit, Fit) else tables_of(fit, most_rows, context)
    names = list(dict.fromkeys([*FILES, *(f"{name}.csv" for name in tables)]))
    remedy = None if overwrite else "overwrite=True"
    # The fit has warned already, and the report lists its verdicts.
    with replacing(folder, names, remedy) as staging, ONE_AT_A_TIME, without_warnings():
        if isinstance(fit, Fit):
            contents = replace(Contents.of(fit, most_rows, context), decision=decision)
            tables, document, page = contents.tables, contents.to_json(), page_html(contents, plan)
        else:
            document = as_json(fit, tables, answer=fit._describe())
            page = result_html(fit, tables, most_rows, plan)
            tables |= {name: tables[name].head(most_rows) for name in tables.keys() - IN_JSON}
        for name, table in tables.items():
            write_csv(table, staging / f"{name}.csv")
        (staging / JSON).write_text(document, encoding="utf-8")
        (staging / PAGE).write_text(page, encoding="utf-8")
    return folder / PAGE


def replacing(
    folder: Path, names: Collection[str], remedy: str | None
) -> AbstractContextManager[Path]:
    """Like `atomic_files`, for files that together replace any earlier report in `folder`."""
    clear_leftovers(folder)
    earlier = []
    # The report of another kind of result has other tables, which its JSON lists.
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        document = json.loads((folder / JSON).read_bytes())
        if "format_version" in document and "made_by" in document:
            earlier = [f"{name}.csv" for name in document["tables"] if name.isidentifier()]
    return atomic_files(folder, list(dict.fromkeys([*names, *earlier])), remedy)
