"""Without a sample of the signal: the least fraction of on that is not background.

On holds 1 − f of the background, so in any region its share is at least 1 − f times that of off.
The bound is tight where the region holds no signal (Blanchard, Lee and Scott, 2010).
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, kl_div, log_ndtr, ndtri_exp

from bayes_decontam._base.arrays import FloatArray
from bayes_decontam.signal.limits import SIGMAS, Limits
from bayes_decontam.signal.ranks import Histogram

# Each fold's scorer learns from the other folds, so a chance likeness of two events is counted
# twice, once as each is scored. That doubles the variance of a statistic when there is no signal.
_CROSS_FITTING_VARIANCE = 2.0
# The default scorer's blend favours whichever of its three learners happens to tell on from off.
# They are much alike, so that is worth about two independent tries.
_TRIALS_OF_A_BLEND = 2
_SELECTION_MARGIN = 3.0


def bound_excess(on: Histogram, off: Histogram, score: FloatArray, *, blended: bool) -> Limits:
    """Test for any signal, and bound its fraction from below at the levels that the test passes."""
    significance = _trend(on, off, score) / np.sqrt(_CROSS_FITTING_VARIANCE)
    if blended:
        significance = _best_of(_TRIALS_OF_A_BLEND, significance)
    (on_share, on_variance), (off_share, off_variance) = _regions(on), _regions(off)
    ratio = on_share / off_share
    error = np.sqrt(_CROSS_FITTING_VARIANCE * (on_variance + off_variance))
    # A wide margin, so that luck in a small region seldom gets it chosen, and reads as signal.
    chosen = int((np.log(ratio) + _SELECTION_MARGIN * error).argmin())
    in_region = 1 - ratio[chosen] * np.exp(SIGMAS * error[chosen])
    # The test bounds the fraction too: loosely, but above 0 at every level that it passes.
    by_test = _fraction_per_sigma(on, off, score, significance) * (significance - SIGMAS)
    lower = np.where(significance > SIGMAS, np.maximum(in_region, by_test).clip(0, 1), 0)
    contrast = (np.arange(len(score)) > chosen).astype(float)
    return Limits(float(significance), lower[::-1], lower, None, contrast)


def _fraction_per_sigma(
    on: Histogram, off: Histogram, score: FloatArray, significance: float
) -> float:
    """The standard error of a bound from the mean score, or less if the test would outrun it."""
    # Any weighting that is never negative gives a bound. One that is spread over most of the
    # background keeps luck in a few low rungs from reading as a large fraction.
    centre = off.share @ score
    doubt = max(score.max(), centre + 2 * np.sqrt(off.share @ (score - centre) ** 2)) - score
    doubt /= max(float(off.share @ doubt), 1e-300)
    bound = 1 - float(on.share @ doubt)
    if min(bound, significance) <= 0:
        return 0.0
    variance = sum(each.share * each.unit @ (doubt - each.share @ doubt) ** 2 for each in (on, off))
    return min(float(np.sqrt(_CROSS_FITTING_VARIANCE * variance)), bound / significance)


def _best_of(trials: int, sigma: float) -> float:
    """What the largest of several normal scores is worth."""
    if sigma < 5:
        return float(ndtri_exp(trials * log_ndtr(sigma)))
    return float(-ndtri_exp(np.log(trials) + log_ndtr(-sigma)))


def _regions(sample: Histogram) -> tuple[FloatArray, FloatArray]:
    """The share below each edge, and the variance of its logarithm."""
    inside, outside = (each[:-1] for each in (sample.share.cumsum(), 1 - sample.share.cumsum()))
    variances = (sample.share * sample.unit).cumsum()
    # Half an event more on each side, so that an empty one is not certain.
    low, high = sample.unit[0], sample.unit[-1]
    inside, outside = inside + low / 2, outside + high / 2
    within, beyond = variances[:-1] + low**2 / 2, variances[-1] - variances[:-1] + high**2 / 2
    total = inside + outside
    return inside / total, (within * (outside / inside) ** 2 + beyond) / total**2


def _trend(on: Histogram, off: Histogram, score: FloatArray) -> float:
    """The signed root of the likelihood ratio for log(on / off) rising with the score."""
    counts, total = on.counts, on.counts + off.counts
    offset = np.log(off.unit / on.unit)
    information = total * expit(offset) * expit(-offset)
    centred = score - np.average(score, weights=information)
    if np.ptp(centred) < 1e-9 * max(np.abs(score).max(), 1e-3):
        return 0.0
    design = np.array([np.ones(len(score)), centred])
    design /= np.sqrt(design**2 @ information)[:, None]

    def fit(columns: FloatArray) -> tuple[float, float]:
        def loss(coefficients: FloatArray) -> tuple[float, FloatArray]:
            log_odds = (offset + coefficients @ columns).clip(-200, 200)
            expected = total * expit([log_odds, -log_odds])
            value = kl_div([counts, off.counts], expected).sum()
            return float(value), columns @ (expected[0] - counts)

        best = minimize(loss, np.zeros(len(columns)), jac=True)
        return float(best.fun), float(best.x[-1])

    (flat, _), (sloped, slope) = fit(design[:1]), fit(design)
    return float(np.sign(slope) * np.sqrt(2 * max(flat - sloped, 0)))
