"""How results show themselves in a notebook."""

from collections.abc import Sequence
from typing import Any

from bayes_decontam._base.verdicts import Checks
from bayes_decontam.report.markup import fill
from bayes_decontam.results import board, breakdown
from bayes_decontam.results.fit import Fit


def summary_html(fit: Fit) -> str:
    """The answer, the noisiest labels and the verdicts, as a compact piece of HTML."""
    return fill("result.html", fit.check(), fit._describe(), **details(fit, 8, 30))


def details(fit: Fit, most_labels: int, most_systems: int) -> dict[str, Any]:
    """What follows the answer: the leaderboard, the judge's errors, and their breakdown."""
    table = fit._board
    return {
        "board": None if table is None else board.shown(table, most_systems).to_dict("split"),
        "n_systems": 0 if table is None else len(table),
        "on_noise": board.on_noise(fit),
        "sections": breakdown.sections(fit, most_labels),
    }


def printout_html(lines: Sequence[str], checks: Checks) -> str:
    """The same frame around a printout, whose first line is its heading."""
    return fill("result.html", checks, lines)
