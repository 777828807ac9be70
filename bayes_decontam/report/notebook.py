"""How results show themselves in a notebook."""

from collections.abc import Sequence

from bayes_decontam._base.verdicts import Checks
from bayes_decontam.report.markup import fill
from bayes_decontam.results import breakdown
from bayes_decontam.results.fit import Fit


def summary_html(fit: Fit) -> str:
    """The answer, the noisiest labels and the verdicts, as a compact piece of HTML."""
    return fill("result.html", fit.check(), fit._describe(), sections=breakdown.sections(fit, 8))


def printout_html(lines: Sequence[str], checks: Checks) -> str:
    """The same frame around a printout, whose first line is its heading."""
    return fill("result.html", checks, lines)
