"""Pictures of results and of what their methods return.

Each function returns its matplotlib figure. Intervals and bands are central 90% ones, except that
`comparison` and `leaderboard` keep their table's ``ci_prob``.
The colours are safe for colour-blind readers.
"""

from bayes_decontam.plots.curves import audit, clean_distribution
from bayes_decontam.plots.heat_map import pi
from bayes_decontam.plots.intervals import comparison, leaderboard, noise, risks, summary
from bayes_decontam.plots.model_checks import ladders, prior_posterior
from bayes_decontam.plots.probabilities import calibration, thresholds
from bayes_decontam.plots.region import recoverable_region

__all__ = [
    "audit",
    "calibration",
    "clean_distribution",
    "comparison",
    "ladders",
    "leaderboard",
    "noise",
    "pi",
    "prior_posterior",
    "recoverable_region",
    "risks",
    "summary",
    "thresholds",
]
