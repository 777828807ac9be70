"""How results show themselves in a notebook."""

from collections.abc import Sequence

from bayes_decontam._base.verdicts import Checks
from bayes_decontam.report.markup import fill, render
from bayes_decontam.results.fit import Fit


def summary_html(fit: Fit) -> str:
    """The answer, the noisiest labels and the verdicts, as a compact piece of HTML."""
    return render("notebook.html", fit, most_lines=8)


def printout_html(lines: Sequence[str], checks: Checks) -> str:
    """The same frame around a printout, whose first line is its heading."""
    return fill("result.html", checks, heading=lines[0], answer=lines[1:])
