"""Filling in the HTML templates."""

from functools import cache
from typing import Any

import jinja2
import pandas as pd

from bayes_decontam._base.verdicts import Checks
from bayes_decontam.results import wording
from bayes_decontam.results.fit import Fit
from bayes_decontam.results.summary import interval
from bayes_decontam.sampling.quantities import DRAW_DIMS

_WORST_FIRST = ("fail", "note", "pass")


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": "{:.1%}".format,
        "thousands": "{:,}".format,
        "chance": _chance,
    }
    return environment


def _chance(probability: float) -> str:
    """Rounding must not turn a probability into a certainty."""
    if 0.01 <= probability <= 0.99:
        return f"{probability:.0%}"
    return "under 1%" if probability < 0.01 else "over 99%"


def fill(template: str, checks: Checks, **values: Any) -> str:
    """Fill in a template with the verdicts, worst first, and other values, all escaped."""
    verdicts = sorted(checks.values(), key=lambda verdict: _WORST_FIRST.index(verdict.status))
    form = _environment().get_template(template)
    return form.render(verdicts=verdicts, failed=checks.failed, **values)


def render(template: str, fit: Fit, *, most_labels: int, **more: Any) -> str:
    """Fill in a template with a fit's answer, its noisiest labels and its verdicts."""
    labels = _labels(fit)
    return fill(
        template,
        fit.check(),
        heading=wording.heading(fit),
        answer=wording.answer(fit),
        noise=fit.noise,
        identified=is_identified(fit),
        labels=labels.head(most_labels).to_dict("records"),
        n_labels=len(labels),
        **more,
    )


def is_identified(fit: Fit) -> bool:
    """False if the answer is the prior's alone, so that details of it would mislead."""
    return fit.data.informative or fit.data.n_verified > 0


def _labels(fit: Fit) -> pd.DataFrame:
    wrong = fit.posterior_under(fit.noise)["contamination"]
    lower, upper = interval(wrong)
    hard_lower, hard_upper = interval(fit.posterior_under("hard-cases")["contamination"])
    columns = {
        "name": fit.classes,
        "rows": fit.data.label_counts,
        "median": wrong.median(DRAW_DIMS),
        "lower": lower,
        "upper": upper,
        "hard_lower": hard_lower,
        "hard_upper": hard_upper,
    }
    return pd.DataFrame(columns).sort_values("median", ascending=False, kind="stable")
