"""The self-contained web page."""

import base64
import io
import warnings
from collections.abc import Iterator
from importlib.metadata import version

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

from bayes_decontam import plots
from bayes_decontam.report.contents import Contents
from bayes_decontam.report.markup import is_identified, render
from bayes_decontam.truth.audit import AuditPlan

_MOST_LABELS = 25
_MOST_ROWS = 25
_MOST_CLASSIFIERS_DRAWN = 3
_MOST_CLASSES_IN_A_REGION = 3


def page_html(contents: Contents, plan: AuditPlan | None) -> str:
    """The page. It loads nothing and runs no script."""
    with plt.ioff(), warnings.catch_warnings():
        # Text is left for the browser to set, which has the fonts that matplotlib lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        pictures = {name: _embedded(figure) for name, figure in _figures(contents, plan)}
    tables = {name: contents.tables.get(name) for name in ("risks", "comparison", "label_issues")}
    risks, comparison, issues = tables.values()
    return render(
        "page.html",
        contents.fit,
        most_labels=_MOST_LABELS,
        pictures=pictures,
        accuracies=[]
        if risks is None
        else risks.query("quantity == 'accuracy'").to_dict("records"),
        comparison=[] if comparison is None else comparison.to_dict("records"),
        rows=[] if issues is None else issues.head(_MOST_ROWS).to_dict("records"),
        n_listed=0 if issues is None else len(issues),
        n_rows=int(contents.fit.data.counts.sum()),
        plan=plan,
        source=contents.source,
        sampling=contents.fit.sampling,
        version=version("bayes-decontam"),
    )


def _figures(contents: Contents, plan: AuditPlan | None) -> Iterator[tuple[str, Figure]]:
    fit, evaluation = contents.fit, contents.evaluation
    yield "ladders", plots.ladders(fit)
    yield "prior_posterior", plots.prior_posterior(fit)
    if plan is not None:
        yield "audit", plots.audit(plan)
    if not is_identified(fit):
        return
    yield "noise", plots.noise(fit)
    yield "pi", plots.pi(fit)
    if len(fit.classes) <= _MOST_CLASSES_IN_A_REGION:
        yield "region", plots.recoverable_region(fit)
    if evaluation is not None:
        if contents.comparison is not None:
            yield "comparison", plots.comparison(contents.comparison)
            best = contents.comparison.index[:_MOST_CLASSIFIERS_DRAWN]
            evaluation = evaluation.sel(classifier=list(best))
        yield "risks", plots.risks(evaluation)


def _embedded(figure: Figure) -> str:
    """Close a figure, and return it as the address of an image."""
    svg = io.BytesIO()
    try:
        with plt.rc_context({"svg.fonttype": "none", "svg.hashsalt": "", "svg.image_inline": True}):
            figure.savefig(svg, format="svg", dpi=150, metadata={"Date": None})
    finally:
        plt.close(figure)
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
