"""Posterior shares of known components in many rows of counts at once.

It serves twice: for the topics' shares of each word, and of each document. A normal likelihood with
the multinomial's mean and variance makes a Gibbs step closed-form under a prior without
blends. That step is a proposal, which Metropolis-Hastings corrects for the blends, and for the
multinomial where counts are small.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import gammaln, log_ndtr, ndtri_exp

from bayes_decontam._base.arrays import FloatArray, IntArray, normalise
from bayes_decontam._base.grouping import cross_table

_PILOT_STEPS = 50
_WARM_UP_SWEEPS = 60
_SWEEPS_PER_DRAW = 2
# Past this many independent counts in a row, the normal likelihood is close enough.
_NORMAL_FROM = 150
# How closely the two kinds of blended row keep to the average, in counts for each component.
_BLENDS = np.array([2.0, 9.0])
# Rare words are purer than common ones, so rows are parted at these quantiles of their size.
_BAND_EDGES = [0.4, 0.7, 0.9]
_FEWEST_ROWS_FOR_BANDS = 500


def draw_shares(
    counts: IntArray, components: FloatArray, dispersion: float, rng: np.random.Generator
) -> Iterator[FloatArray]:
    """Run one chain, and yield shares of shape (component, row) for each draw of `components`.

    Parameters
    ----------
    counts : array of shape (row, outcome)
    components : array of shape (draw, component, outcome)
        Distributions over the outcomes.
    dispersion : float
        The variance of the counts over that of a multinomial.
    rng : Generator
    """
    n_components, typical = components.shape[1], components.mean(axis=0).clip(min=0)
    shares = _pilot_shares(counts, typical)
    likelihood = _Likelihood(counts / dispersion, shares.T @ typical + 1e-12)
    prior = _Prior(shares, counts.sum(axis=1))
    for draw, profiles in enumerate(components):
        likelihood.set_components(profiles)
        for _ in range(_SWEEPS_PER_DRAW if draw else _WARM_UP_SWEEPS):
            correction = likelihood.log_exact(shares) + prior.log_correction(shares)
            ring = rng.permutation(n_components)
            for pair in zip(ring, np.roll(ring, 1), strict=True):
                proposed, normal_gain = _redivide(shares, pair, likelihood, prior, rng)
                its_correction = likelihood.log_exact(proposed) + prior.log_correction(proposed)
                gain = its_correction - correction - normal_gain * likelihood.is_small
                accepted = gain > -rng.exponential(size=len(gain))
                shares = np.where(accepted, proposed, shares)
                correction = np.where(accepted, its_correction, correction)
            prior.update(shares, rng)
        yield shares


def _pilot_shares(counts: IntArray, components: FloatArray) -> FloatArray:
    """Smoothed shares by EM, with shape (component, row)."""
    shares = np.full((len(counts), len(components)), 1 / len(components))
    for _ in range(_PILOT_STEPS):
        expected = shares * ((counts / (shares @ components + 1e-12)) @ components.T)
        shares = normalise(expected + 0.25)
    return np.ascontiguousarray(shares.T)


class _Likelihood:
    """The normal likelihood of every row's shares, and the multinomial one of the small rows."""

    def __init__(self, counts: FloatArray, pilot: FloatArray) -> None:
        totals = counts.sum(axis=1)
        self._weight, self._weighted_counts = totals / pilot.T, (counts / pilot).T
        self.is_small = totals < _NORMAL_FROM
        small = counts[self.is_small]
        self._row = np.nonzero(small)[0]
        self._flat = np.flatnonzero(small)
        self._counts = small.ravel()[self._flat]
        # Components near their border may dip below zero.
        self._floor = (1e-3 * pilot[self.is_small].ravel()[self._flat]).astype(np.float32)

    def set_components(self, profiles: FloatArray) -> None:
        """Take one draw, of shape (component, outcome)."""
        size = len(profiles)
        products = (profiles[:, None] * profiles).reshape(size**2, -1)
        self.precision = (products @ self._weight).reshape(size, size, -1)
        self.pull = profiles @ self._weighted_counts
        self._profiles = profiles.astype(np.float32)

    def log_exact(self, shares: FloatArray) -> FloatArray:
        """The multinomial log likelihood of the small rows, and 0 for the others."""
        small = shares[:, self.is_small].T.astype(np.float32)
        chances = np.maximum((small @ self._profiles).take(self._flat), self._floor)
        total = np.zeros(len(self.is_small))
        total[self.is_small] = np.bincount(self._row, self._counts * np.log(chances), len(small))
        return total


class _Prior:
    """A row is sparse, a single component or a blend, in proportions learnt by the row's size.

    In a sparse row each component is present with a probability of its own, and the shares of
    those present are uniform. A blend, such as a common word, has Dirichlet shares around the
    average.
    """

    def __init__(self, pilot: FloatArray, sizes: IntArray) -> None:
        self._average = average = np.average(pilot, axis=1, weights=sizes + 1e-9)
        self._presence = np.full(len(average), 0.5)
        edges = _BAND_EDGES if len(sizes) >= _FEWEST_ROWS_FOR_BANDS else []
        self._band = np.searchsorted(np.quantile(sizes, edges), sizes)
        self._shape = len(_BLENDS) + 2, len(edges) + 1
        self._kind_odds = np.ones((len(_BLENDS) + 1, len(sizes)))
        self._powers = np.outer(_BLENDS, len(average) * average)
        alpha = 1 + self._powers
        self._log_scales = gammaln(alpha.sum(axis=1)) - gammaln(alpha).sum(axis=1)
        self._log_scales -= gammaln(len(average))

    @property
    def log_odds(self) -> FloatArray:
        """Of each component's presence in a sparse row."""
        return np.asarray(np.log(self._presence / (1 - self._presence)))

    def log_correction(self, shares: FloatArray) -> FloatArray:
        """The log of the prior over its part without blends."""
        return np.asarray(np.log1p(self._blend_odds(shares).sum(axis=0)))

    def single_odds(self, component: int | IntArray) -> FloatArray:
        """The odds of the single kind against the sparse, if a row holds only this component."""
        none = np.prod(1 - self._presence)
        by_component = self._average * np.exp(-self.log_odds) * (1 - none) / none
        return np.asarray(by_component[component] * self._kind_odds[0])

    def update(self, shares: FloatArray, rng: np.random.Generator) -> None:
        """Draw each row's kind, and then the kinds' proportions and the presences."""
        single = self.single_odds(shares.argmax(axis=0)) * (np.count_nonzero(shares, axis=0) == 1)
        running = np.cumsum([np.ones(len(single)), single, *self._blend_odds(shares)], axis=0)
        kind = (running[:-1] < rng.random(shares.shape[1]) * running[-1]).sum(axis=0)
        proportions = rng.gamma(1 + cross_table(kind, self._band, self._shape))
        self._kind_odds = (proportions[1:] / proportions[0])[:, self._band]
        n_rows, hits = np.sum(kind == 0), np.count_nonzero(shares[:, kind == 0], axis=1)
        # A row with no component cannot occur; imputing such rows keeps the beta update exact.
        unseen = rng.negative_binomial(n_rows, 1 - np.prod(1 - self._presence)) if n_rows else 0
        self._presence = rng.beta(1 + hits, 1 + n_rows + unseen - hits)

    def _blend_odds(self, shares: FloatArray) -> FloatArray:
        """The odds of each kind of blend against a sparse row, with shape (kind, row)."""
        log_blend = self._powers @ np.log(np.maximum(shares, 1e-12))
        log_blend += self._log_scales[:, None] - np.log(self._presence).sum()
        blends = np.exp(log_blend) * shares.all(axis=0)
        return np.asarray((1 - np.prod(1 - self._presence)) * self._kind_odds[1:] * blends)


def _redivide(
    shares: FloatArray,
    pair: tuple[int, int],
    likelihood: _Likelihood,
    prior: _Prior,
    rng: np.random.Generator,
) -> tuple[FloatArray, FloatArray]:
    """Propose how two components divide their joint share; give the gain in normal likelihood."""
    i, j = pair
    joint, pull = shares[i] + shares[j], likelihood.pull[i] - likelihood.pull[j]
    contrast = likelihood.precision[i] - likelihood.precision[j]
    curvature = np.maximum(contrast[i] - contrast[j], 1e-6)
    best = shares[i] + (pull - np.einsum("kr,kr->r", contrast, shares)) / curvature
    root = np.sqrt(curvature)
    at_none, at_all = -best * root, (joint - best) * root

    # Normal probabilities are accurate in the lower tail only, so reflect into it.
    sign = np.where(at_none + at_all > 0, -1.0, 1.0)
    log_high = log_ndtr(np.maximum(sign * at_none, sign * at_all))
    inside = -np.expm1(log_ndtr(np.minimum(sign * at_none, sign * at_all)) - log_high)
    inside = np.maximum(inside, 1e-300)
    between = best + sign * ndtri_exp(log_high + np.log1p(-inside * rng.random(len(joint)))) / root

    n_others = np.count_nonzero(shares, axis=0) - (shares[i] > 0) - (shares[j] > 0)
    # Single rows are weighed here: left to the correction, they would be seldom entered or left.
    alone, log_odds = n_others == 0, prior.log_odds
    log_weights = np.stack(
        [
            -(at_none**2) / 2 - log_odds[i] + np.log1p(alone * prior.single_odds(j)),
            -(at_all**2) / 2 - log_odds[j] + np.log1p(alone * prior.single_odds(i)),
            log_high + np.log(inside * (n_others + 1) * np.sqrt(2 * np.pi) / root),
        ]
    )
    running = np.exp(log_weights - log_weights.max(axis=0)).cumsum(axis=0)
    choice = (running[:2] < rng.random(len(joint)) * running[2]).sum(axis=0)
    proposed = shares.copy()
    proposed[i] = np.choose(choice, [0.0, joint, np.clip(between, 0, joint)])
    proposed[j] = joint - proposed[i]
    return proposed, curvature * ((shares[i] - best) ** 2 - (proposed[i] - best) ** 2) / 2
