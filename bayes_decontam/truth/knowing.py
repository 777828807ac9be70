"""The prior chance that a classifier knows the truth.

At a noise rate near the share of labels that it contradicts, only verified rows can refute that.
Without it, a classifier that knows more than the evidence would lie above its interval, and lose
to one that imitates the labeller.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import special

from bayes_decontam._base.arrays import BoolArray, FloatArray
from bayes_decontam.data import Data
from bayes_decontam.truth.evidence import Evidence

# The chance that some classifier knows the truth, if the noise rate is what that would make it;
# and the deviation, in log odds, of the rates that count as that.
_CHANCE, _SPREAD = 0.9, 0.2
# Each needs about a tenth of the prior for its 90% interval to reach that far.
_RIVAL_CHANCE, _MOST_FOR_RIVALS = 0.1, 0.5


class Knowing(NamedTuple):
    """Each array has an entry for each classifier.

    Attributes
    ----------
    rate
        The noise rate if it knows the truth.
    credible
        1 if it agrees with the labels clearly more often than by chance, falling to 0.
    own
        How far it leaves the evidence, which the rest of the prior has weighed already.
    """

    rate: FloatArray
    credible: FloatArray
    own: FloatArray

    @classmethod
    def of(cls, data: Data, items: Evidence, settled: BoolArray) -> Self:
        """Judged on the items whose labels are not `settled`."""
        if not items.classifiers:
            return cls(*np.empty((3, 0)))
        shares = data.label_counts / data.label_counts.sum()
        sizes = items.sizes * ~settled[items.given] + 1e-12
        predicted = np.array([each.predicted for each in items.classifiers])
        rates, dissent = ((predicted != k) @ sizes / sizes.sum() for k in (items.given, items.top))
        by_chance = 1 - np.append(shares, 0).take(predicted, mode="clip").mean(axis=1)
        credible = np.clip((1 - rates / (by_chance + 1e-12) - 0.02) / 0.1, 0, 1)
        own = np.minimum(2 * dissent / (rates + 1e-12), 1) ** 2
        if len(own) > 1:
            # However little rivals differ, one of them may be right where they do.
            own /= np.clip(own.sum(), 1e-12, 1)
        return cls(np.clip(0.9 * rates, 1e-3, 0.99), credible, own)

    @property
    def log_odds(self) -> FloatArray:
        """That each knows the truth at a noise rate r, by 1, log r and log(1 − r)."""
        peak = special.logit(np.maximum(_CHANCE * self.credible * self.own, 1e-9))
        sides = np.array([self.rate, 1 - self.rate])
        powers = 1 / (sides[::-1] * _SPREAD**2)
        return np.column_stack([peak - (powers * np.log(sides)).sum(axis=0), *powers])

    @property
    def further_chance(self) -> float:
        """Rivals compete for the same rates, so the prior gives those rates this much more."""
        rivals = self.credible.sum() - self.credible.max(initial=0)
        return min(_RIVAL_CHANCE * float(rivals), _MOST_FOR_RIVALS)

    @property
    def rate_interval(self) -> FloatArray:
        """The 90% interval of those rates."""
        log_odds = special.logit(self.rate)
        mean = np.average(log_odds, weights=self.credible)
        variance = np.average((log_odds - mean) ** 2, weights=self.credible) + _SPREAD**2
        return np.asarray(special.expit(mean + np.sqrt(variance) * special.ndtri([0.05, 0.95])))
