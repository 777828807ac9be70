"""Three of ArviZ's diagnostics, which every fit needs.

Importing ArviZ's own takes longer than sampling a small model. The tests hold these to its values.
"""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayes_decontam._base.arrays import FloatArray


def bulk_ess(draws: FloatArray) -> FloatArray:
    """The rank-normalised effective sample size of (entry, chain, draw); Vehtari et al., 2021."""
    halves = _normal_scores(_split(draws))
    length, size = halves.shape[-1], halves[0].size
    spectrum = np.fft.rfft(halves - halves.mean(axis=-1, keepdims=True), 2 * length)
    covariance = np.fft.irfft(np.abs(spectrum) ** 2).mean(axis=1) / length
    within, total = _variances(halves)
    correlation = 1 - (within[:, None] - covariance[:, : length - length % 2]) / total[:, None]
    correlation[:, 0] = 1
    # Geyer's rule: sums of two lags are positive and fall, so whatever does not is noise.
    pairs = np.minimum.accumulate(correlation[:, ::2] + correlation[:, 1::2], axis=1)
    first_dropped = correlation[np.arange(len(draws)), 2 * (pairs <= 0).argmax(axis=1)]
    time = 2 * pairs.clip(min=0).sum(axis=1) - 1 + first_dropped.clip(min=0) * (pairs[:, -1] <= 0)
    return np.asarray(size / time.clip(min=1 / np.log10(size)))


def rank_rhat(draws: FloatArray) -> FloatArray:
    """The larger split R-hat of the ranks, and of the ranks of the distances from the median."""
    halves = _split(draws)
    distances = np.abs(halves - np.median(halves, axis=(1, 2), keepdims=True))
    within, total = np.stack([_variances(_normal_scores(each)) for each in (halves, distances)], 1)
    return np.asarray(np.sqrt(np.fmax(*(total / within))))


def power_sensitivity(values: FloatArray, log_density: FloatArray) -> float:
    """How fast the values' distribution moves as a density is raised to a power near 1.

    This is the limit of the cumulative Jensen-Shannon measure of Kallioinen et al., 2024.
    """

    def from_below(values: FloatArray) -> float:
        order = np.argsort(values)
        gaps, below = np.diff(values[order]), np.arange(1, len(values)) / len(values)
        shift = np.cumsum(log_density[order] - log_density.mean())[:-1] / len(values)
        return float(np.sqrt(np.log(2) / 8 * (gaps @ (shift**2 / below)) / (gaps @ below)))

    return max(from_below(values), from_below(-values))


def _split(draws: FloatArray) -> FloatArray:
    half = draws.shape[-1] // 2
    return np.concatenate([draws[..., :half], draws[..., -half:]], axis=1)


def _normal_scores(draws: FloatArray) -> FloatArray:
    ranks = pd.DataFrame(draws.reshape(len(draws), -1)).rank(axis=1).to_numpy()
    return np.asarray(ndtri((ranks - 3 / 8) / (ranks.shape[1] + 1 / 4))).reshape(draws.shape)


def _variances(draws: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The variance within the chains, and that of the target if they have not mixed."""
    between = draws.mean(axis=-1).var(axis=1, ddof=1)
    return draws.var(axis=-1, ddof=1).mean(axis=1), draws.var(axis=-1).mean(axis=1) + between
