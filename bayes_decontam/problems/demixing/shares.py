"""Posterior shares of known components in many rows of counts at once.

It serves twice: for the topics' shares of each word, and of each document. The prior is sparse.
Each component is present in a row with a probability of its own, which is learnt, and the shares
of those present are uniform. So a word can be an anchor exactly. The multinomial likelihood is
replaced by a normal one with the same mean and variance, which makes every Gibbs step closed-form
and lets the variance be inflated for words that come in bursts.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from bayes_decontam._base.arrays import BoolArray, FloatArray, IntArray

_PILOT_STEPS = 50
_WARM_UP_SWEEPS = 100
_SWEEPS_PER_DRAW = 2


def _pilot_fit(counts: IntArray, components: FloatArray) -> FloatArray:
    """Smoothed probabilities of each row's outcomes, by EM, with shape (row, outcome)."""
    shares = np.full((len(counts), len(components)), 1 / len(components))
    for _ in range(_PILOT_STEPS):
        shares = shares * ((counts / (shares @ components + 1e-12)) @ components.T) + 0.25
        shares /= shares.sum(axis=1, keepdims=True)
    return np.asarray(shares @ components + 1e-12)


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
    n_components = components.shape[1]
    inverse_variance = 1 / (dispersion * _pilot_fit(counts, components.mean(axis=0)).T)
    weight, weighted_counts = inverse_variance * counts.sum(axis=1), inverse_variance * counts.T
    shares = np.ascontiguousarray(rng.dirichlet(np.ones(n_components), len(counts)).T)
    presence = np.full(n_components, 0.5)
    for draw, profiles in enumerate(components):
        precision = (profiles[:, None] * profiles).reshape(n_components**2, -1) @ weight
        precision = precision.reshape(n_components, n_components, -1)
        pull = profiles @ weighted_counts
        for _ in range(_SWEEPS_PER_DRAW if draw else _WARM_UP_SWEEPS):
            log_odds = np.log(presence / (1 - presence))
            ring = rng.permutation(n_components)
            for pair in zip(ring, np.roll(ring, 1), strict=True):
                _redivide(shares, pair, precision, pull, log_odds, rng)
            presence = _draw_presence(shares > 0, presence, rng)
        yield shares.copy()


def _redivide(
    shares: FloatArray,
    pair: tuple[int, int],
    precision: FloatArray,
    pull: FloatArray,
    log_odds: FloatArray,
    rng: np.random.Generator,
) -> None:
    """Draw anew, in place, how two components divide their joint share of each row."""
    i, j = pair
    joint = shares[i] + shares[j]
    contrast = precision[i] - precision[j]
    curvature = np.maximum(contrast[i] - contrast[j], 1e-6)
    best = shares[i] + (pull[i] - pull[j] - np.einsum("kr,kr->r", contrast, shares)) / curvature
    root = np.sqrt(curvature)
    at_none, at_all = -best * root, (joint - best) * root

    # Normal probabilities are accurate in the lower tail only, so reflect into it.
    sign = np.where(at_none + at_all > 0, -1.0, 1.0)
    log_high = log_ndtr(np.maximum(sign * at_none, sign * at_all))
    inside = -np.expm1(log_ndtr(np.minimum(sign * at_none, sign * at_all)) - log_high)
    inside = np.maximum(inside, 1e-300)
    between = best + sign * ndtri_exp(log_high + np.log1p(-inside * rng.random(len(joint)))) / root

    n_others = np.count_nonzero(shares, axis=0) - (shares[i] > 0) - (shares[j] > 0)
    log_weights = np.stack(
        [
            -(at_none**2) / 2 - log_odds[i],
            -(at_all**2) / 2 - log_odds[j],
            log_high + np.log(inside * (n_others + 1) * np.sqrt(2 * np.pi) / root),
        ]
    )
    running = np.exp(log_weights - log_weights.max(axis=0)).cumsum(axis=0)
    choice = (running[:2] < rng.random(len(joint)) * running[2]).sum(axis=0)
    shares[i] = np.choose(choice, [0.0, joint, np.clip(between, 0, joint)])
    shares[j] = joint - shares[i]


def _draw_presence(
    present: BoolArray, presence: FloatArray, rng: np.random.Generator
) -> FloatArray:
    n_rows, hits = present.shape[1], present.sum(axis=1)
    # A row with no component cannot occur; imputing such rows keeps the beta update exact.
    unseen = rng.negative_binomial(n_rows, 1 - np.prod(1 - presence))
    return np.asarray(rng.beta(1 + hits, 1 + n_rows + unseen - hits))
