"""Agreement beyond chance, as functions of the rows' weights, which a bootstrap can redraw."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from bayes_decontam._base.arrays import FloatArray, IntArray

type Statistic = Callable[[FloatArray], float]


def beyond_chance(observed: FloatArray, by_chance: FloatArray) -> FloatArray:
    """One less the ratio of two disagreements. It is NaN where chance would give none."""
    return np.asarray(1 - observed / np.where(by_chance > 1e-12, by_chance, np.nan))


def cohen_kappa(first: IntArray, second: IntArray) -> Statistic:
    """Of two raters' classes by row, over the rows on which neither is negative."""
    at = np.flatnonzero((first >= 0) & (second >= 0))
    first, second = first[at].astype(np.intp), second[at].astype(np.intp)
    size, differ = max(first.max(), second.max()) + 1, 1.0 * (first != second)

    def statistic(weights: FloatArray) -> float:
        share = weights[at] / weights[at].sum()
        chance = np.bincount(first, share, size) @ np.bincount(second, share, size)
        return float(beyond_chance(share @ differ, 1 - chance))

    return statistic


def fleiss_kappa(counts: sparse.csr_array) -> Statistic:
    """Of answers by row and class. Rows with two or more count alike, however many they have."""
    n, unlike = _pairs(counts)

    def statistic(weights: FloatArray) -> float:
        share = weights * (n > 1) / (weights @ (n > 1))
        classes = (share / np.maximum(n, 1)) @ counts
        return float(beyond_chance(share @ (unlike / np.maximum(n, 1)), 1 - classes @ classes))

    return statistic


def krippendorff_alpha(counts: sparse.csr_array, *, ordinal: bool = False) -> Statistic:
    """Of answers by row and class. For `ordinal`, the classes run from lowest to highest."""
    n, unlike = _pairs(counts)

    def statistic(weights: FloatArray) -> float:
        weights = weights * (n > 1)
        classes = weights @ counts
        total, within = classes.sum(), unlike
        between = total**2 - classes @ classes
        if ordinal:
            # The ordinal distance is the squared difference of the classes' middle ranks.
            rank = (np.cumsum(classes) - classes / 2) / total
            within = (n * (counts @ rank**2) - (counts @ rank) ** 2) / np.maximum(n - 1, 1)
            between = total * (classes @ rank**2) - (classes @ rank) ** 2
        return float(beyond_chance(weights @ within / total, between / total / (total - 1)))

    return statistic


def _pairs(counts: sparse.csr_array) -> tuple[FloatArray, FloatArray]:
    """By row: the answers, and the ordered pairs of them that differ, over one answer fewer."""
    n = counts.sum(axis=1)
    return n, (n**2 - counts.multiply(counts).sum(axis=1)) / np.maximum(n - 1, 1)
