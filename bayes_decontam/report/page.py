"""The self-contained web page."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import pandas as pd
from matplotlib.figure import Figure

from bayes_decontam import plots
from bayes_decontam.plots import style
from bayes_decontam.report.contents import IN_JSON, Contents, source_of
from bayes_decontam.report.markup import fill
from bayes_decontam.report.notebook import details
from bayes_decontam.results import wording
from bayes_decontam.results.result import Result
from bayes_decontam.truth.audit import AuditPlan

_MOST_LABELS = 25
_MOST_SYSTEMS = 200
_MOST_ROWS = 25
_MOST_COLUMNS = 12
_MOST_CLASSIFIERS_DRAWN = 3
_MOST_CLASSES_IN_A_REGION = 3


def page_html(contents: Contents, plan: AuditPlan | None) -> str:
    """The page. It loads nothing and runs no script."""
    with _drawing():
        pictures = {name: _embedded(figure) for name, figure in _figures(contents, plan)}
    fit, tables = contents.fit, contents.tables
    risks, comparison, issues = map(tables.get, ("risks", "comparison", "label_issues"))
    to_check = pd.DataFrame() if issues is None else issues[~issues["verified"]].head(_MOST_ROWS)
    return fill(
        "page.html",
        fit.check(),
        fit._describe(),
        **details(fit, _MOST_LABELS, _MOST_SYSTEMS),
        title=wording.title(fit),
        decision=contents.decision,
        pictures=pictures,
        accuracies=[]
        if risks is None
        else risks.query("quantity == 'accuracy'").to_dict("records"),
        comparison=[] if comparison is None else comparison.to_dict("records"),
        rows=to_check.astype(object).fillna("").to_dict("records"),
        context=to_check.columns[len(to_check.columns) - contents.n_context :],
        agreement=tables.get("agreement", pd.DataFrame()).to_dict("records"),
        method=wording.method(fit),
        n_listed=0 if issues is None else len(issues),
        n_rows=int(fit.data.counts.sum()),
        plan=plan,
        source=source_of(fit),
        sampling=fit.sampling,
    )


def result_html(
    result: Result, tables: dict[str, pd.DataFrame], most_rows: int, plan: AuditPlan | None
) -> str:
    """The page of a result that is no `Fit`, with the start of each table."""
    with _drawing():
        picture = _embedded(result.plot())
        forecast = None if plan is None else _embedded(plots.audit(plan))
    starts = [
        {
            "name": name,
            "n_rows": len(table),
            "n_written": len(table) if name in IN_JSON else min(len(table), most_rows),
            **table.iloc[:_MOST_ROWS, :_MOST_COLUMNS].to_dict("split"),
            "n_columns": table.shape[1],
        }
        for name, table in tables.items()
        if name != "checks"
    ]
    return fill(
        "result_page.html",
        result.check(),
        result._describe(),
        title=result._title,
        picture=picture,
        plan=plan,
        forecast=forecast,
        tables=starts,
    )


@contextmanager
def _drawing() -> Iterator[None]:
    with style.without_pyplot(), warnings.catch_warnings():
        # Text is left for the browser to set, which has the fonts that matplotlib lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def _figures(contents: Contents, plan: AuditPlan | None) -> Iterator[tuple[str, Figure]]:
    fit, evaluation = contents.fit, contents.evaluation
    if fit._board is not None:
        yield "leaderboard", plots.leaderboard(fit._board)
    if fit.data.scored:
        yield "ladders", plots.ladders(fit)
    if "prior" in fit._first_stage:
        yield "prior_posterior", plots.prior_posterior(fit)
    if plan is not None:
        yield "audit", plots.audit(plan)
    if fit.data.prior_only or fit.data.stand_in:
        return
    yield "noise", plots.noise(fit)
    yield "pi", plots.pi(fit)
    if fit.data.scored and len(fit.classes) <= _MOST_CLASSES_IN_A_REGION:
        yield "region", plots.recoverable_region(fit)
    if evaluation is not None:
        if contents.comparison is not None:
            yield "comparison", plots.comparison(contents.comparison)
            best = contents.comparison.index[:_MOST_CLASSIFIERS_DRAWN]
            evaluation = evaluation.sel(classifier=list(best))
        yield "risks", plots.risks(evaluation)


def _embedded(figure: Figure) -> str:
    """A figure as the address of an image."""
    svg = io.BytesIO()
    wanted: Any = {"svg.fonttype": "none", "svg.hashsalt": "", "svg.image_inline": True}
    # rc_context would also undo whatever another thread sets meanwhile.
    before = {key: mpl.rcParams[key] for key in wanted}
    try:
        mpl.rcParams.update(wanted)
        figure.savefig(svg, format="svg", dpi=150, metadata={"Date": None})
    finally:
        mpl.rcParams.update(before)
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
