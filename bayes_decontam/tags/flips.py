"""One tag as a pair of contaminated classes, with a logistic curve in the guesses at it.

Random flips give the curve a floor, the chance that an absent tag is given, and a ceiling, short
of 1 by the chance that a present one is missed.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from bayes_decontam._base.arrays import BoolArray, FloatArray

# The prior has this share of a tag missed, and as many cells spurious. The ceiling is held more
# tightly, since weak guesses lower it too.
_USUALLY_MISSED, _DEVIATIONS = 0.15, np.array([1.0, 0.5])


class Curve(NamedTuple):
    """The true tag's log odds are ``x @ weights``, where x starts with a column of ones."""

    weights: FloatArray
    spurious: float
    missed: float
    log_likelihood: float

    @classmethod
    def fit(cls, x: FloatArray, given: BoolArray, *, flipped: bool) -> Self:
        """The posterior mode. Without `flipped`, it is a plain logistic regression."""
        share, most = (given.sum() + 0.5) / (len(given) + 1), 0.5 * flipped
        rates = _USUALLY_MISSED * np.array([np.clip(share / (1 - share), 0.003, 1), 1])
        centre = np.concatenate([logit(2 * rates), [logit(share)], np.zeros(x.shape[1] - 1)])
        precision = np.concatenate([_DEVIATIONS**-2, [0.05], np.full(x.shape[1] - 1, 0.5)])

        def chances(free: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
            """Of the two flips, of the true tag, and of what was given, negative if absent."""
            flips, true = most * expit(free[:2]), expit(x @ free[2:]).clip(1e-9, 1 - 1e-9)
            return flips, true, flips[0] + (1 - flips.sum()) * true - ~given

        def loss(free: FloatArray) -> tuple[float, FloatArray]:
            flips, true, signed = chances(free)
            by_flips = (np.array([1 - true, -true]) @ (1 / signed)) * flips * (1 - 2 * flips)
            by_weights = x.T @ ((1 - flips.sum()) * true * (1 - true) / signed)
            pull = precision * (free - centre)
            value = pull @ (free - centre) / 2 - np.log(np.abs(signed)).sum()
            return value, pull - np.append(by_flips, by_weights)

        free = minimize(loss, centre, jac=True, method="L-BFGS-B").x
        (spurious, missed), _, signed = chances(free)
        return cls(free[2:], spurious, missed, np.log(np.abs(signed)).sum())

    def log_odds(self, x: FloatArray, given: BoolArray) -> FloatArray:
        """Of the true tag, once the given one is seen."""
        odds = (1 - self.missed) / self.spurious, self.missed / (1 - self.spurious)
        return np.asarray(x @ self.weights + np.where(given, *np.log(odds)))
