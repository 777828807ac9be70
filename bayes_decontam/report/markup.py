"""Filling in the HTML templates."""

from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from typing import Any

import jinja2

from bayes_decontam._base.verdicts import Checks, chance
from bayes_decontam.results import agreement, wording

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
        "chance": chance,
    }
    environment.globals |= {"technical": wording.TECHNICAL, "version": version("bayes-decontam")}
    environment.globals["not_accuracy"] = agreement.CAUTION
    return environment


def fill(template: str, checks: Checks, lines: Sequence[str], **values: Any) -> str:
    """Fill in a template with a printout's lines, the verdicts and other values, all escaped."""
    verdicts = sorted(checks.values(), key=lambda verdict: _WORST_FIRST.index(verdict.status))
    heading, *answer = lines
    values |= {"heading": heading, "answer": answer, "doubts": wording.doubts(checks)}
    return _environment().get_template(template).render(verdicts=verdicts, **values)
