"""How a fit shows itself in a notebook."""

from bayes_decontam.fit import Fit
from bayes_decontam.report.markup import render


def summary_html(fit: Fit) -> str:
    """The answer, the noisiest labels and the verdicts, as a compact piece of HTML."""
    return render("notebook.html", fit, most_labels=8)
