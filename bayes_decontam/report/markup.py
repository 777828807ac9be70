"""Filling in the HTML templates."""

from functools import cache
from typing import Any

import jinja2

from bayes_decontam._base.verdicts import Checks
from bayes_decontam.results import breakdown, wording
from bayes_decontam.results.fit import Fit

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
    doubts, technical = wording.doubts(checks), wording.TECHNICAL
    return form.render(verdicts=verdicts, doubts=doubts, technical=technical, **values)


def render(template: str, fit: Fit, *, most_lines: int, **more: Any) -> str:
    """Fill in a template with a fit's answer, its breakdown and its verdicts."""
    return fill(
        template,
        fit.check(),
        heading=wording.heading(fit),
        answer=wording.answer(fit),
        sections=breakdown.sections(fit, most_lines),
        **more,
    )
