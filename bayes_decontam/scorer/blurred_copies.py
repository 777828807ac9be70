"""Copies that lie as far apart as other neighbours do, so that only their labels give them away.

An outlier is a row deep inside one class that has another's label. If labels are wrong
independently, its nearest neighbour shares its label no more often than a ring of farther ones
does. Copies make it do so, and sets are merged until its neighbours in other sets no longer do.
"""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import FloatArray, IntArray, own_rng
from bayes_decontam.inputs.containers import row_chunks
from bayes_decontam.scorer.sketches import leaves, squared_distances

_SUREST_SHARE = 1 / 3
_MOST_ROWS_RANKED = 50_000
_MOST_OUTLIERS = 600
_NEIGHBOURS = 80
_RING = (15, 50)
# The share of its ring that the surrounding class holds, at least.
_SURROUNDED = 0.4
_LEAST_Z = 4.0
_LEAST_Z_LEFT = 3.0
# Real classes have small islands in other classes, and these look like copies. In public tables
# and embeddings they held under 2% of the surest rows, and gave an excess of at most 0.55.
_ISLAND_SHARE = 0.025
_ISLAND_EXCESS = 0.7
_LEAST_EXCESS = 0.15
_FEWEST_OUTLIERS = 10
_SETTLED_EXCESS = 0.03
_MERGED_PER_ROUND = 0.25
_MOST_ROUNDS = 60


class _Outliers(NamedTuple):
    """Outliers, their neighbours from the nearest on, and how many sure rows they were found in."""

    rows: IntArray
    neighbours: IntArray
    among: float


class _Agreement(NamedTuple):
    """How many more outliers share a label with their nearest neighbours than with their rings.

    `chance` is the standard deviation of `excess` for independent labels, and `most` its ceiling.
    """

    excess: float
    chance: float
    most: float
    n_outliers: int

    @classmethod
    def of(
        cls, outliers: _Outliers, given: IntArray, sets: IntArray, groups: IntArray, n_nearest: int
    ) -> Self:
        """Among the neighbours outside the outlier's set and group."""
        rows, neighbours = outliers.rows[:, None], outliers.neighbours
        counted = (sets[neighbours] != sets[rows]) & (groups[neighbours] != groups[rows])
        rank = np.cumsum(counted, axis=1)
        in_ring = counted & (rank > _RING[0]) & (rank <= _RING[1])
        known = in_ring.any(axis=1)
        same = (given[neighbours] == given[rows])[known]
        near = same.mean(axis=1, where=(counted & (rank <= n_nearest))[known])
        ring = same.mean(axis=1, where=in_ring[known])
        # The outliers of one set have the same neighbours.
        own = sets[outliers.rows[known]]
        # The constant stands for rings that lack the label by chance.
        variance = float((ring * (1 - ring) + 0.02) @ np.bincount(own)[own])
        return cls(float(np.sum(near - ring)), variance**0.5, float(np.sum(1 - ring)), len(near))


def merge_blurred(
    sets: IntArray, points: FloatArray, given: IntArray, groups: IntArray, largest: IntArray
) -> tuple[IntArray, bool]:
    """Merge the `sets` if wrong labels come in clumps, and say whether they do.

    `largest` is the most rows that each row's set may hold.
    """
    outliers = _find_outliers(points, given)
    # Judged as if no copies were known, since the few that are left could pass for islands.
    plain = _Agreement.of(outliers, given, np.arange(len(sets)), groups, 1)
    left = _Agreement.of(outliers, given, sets, groups, 1)
    if not _is_clumped(plain, outliers.among) or left.excess <= _LEAST_Z_LEFT * left.chance:
        return sets, False
    rng = own_rng(1)
    for _ in range(_MOST_ROUNDS):
        # No more sets than still lack a copy, or the last round would overshoot.
        share = min(_MERGED_PER_ROUND, left.excess / left.most)
        sets = _merge_closest(sets, points, given, largest, share, rng)
        left = _Agreement.of(outliers, given, sets, groups, 3)
        if left.excess <= _SETTLED_EXCESS * left.n_outliers:
            break
    return sets, True


def _find_outliers(points: FloatArray, given: IntArray) -> _Outliers:
    """Rows whose label a linear rule surely rejects, as do the rows around them."""
    from sklearn.neighbors import NearestNeighbors

    ranked = own_rng(0).permutation(len(given))[:_MOST_ROWS_RANKED]
    none = _Outliers(ranked[:0], np.empty((0, 1), np.intp), 1.0)
    if len(given) <= _NEIGHBOURS or np.ptp(given[ranked]) == 0:
        return none
    favourite, margin = _discriminate(points[ranked].astype(float), given[ranked])
    sure = np.flatnonzero(margin >= np.quantile(margin, 1 - _SUREST_SHARE))
    rejected = sure[favourite[sure] != given[ranked[sure]]]
    if len(rejected) < _FEWEST_OUTLIERS:
        return none
    taken = rejected[:_MOST_OUTLIERS]
    rows = ranked[taken]
    search = NearestNeighbors(n_neighbors=_NEIGHBOURS, algorithm="brute").fit(points)
    neighbours = search.kneighbors(points[rows], return_distance=False)
    ring = given[neighbours[:, slice(*_RING)]]
    around = np.mean(ring == favourite[taken, None], axis=1)
    inside = (around >= _SURROUNDED) & (around > np.mean(ring == given[rows, None], axis=1))
    return _Outliers(rows[inside], neighbours[inside], len(sure) * len(taken) / len(rejected))


def _discriminate(points: FloatArray, given: IntArray) -> tuple[IntArray, FloatArray]:
    """Each row's label by linear discriminants, which cannot follow single rows, and its lead."""
    labels, codes, sizes = np.unique(given, return_inverse=True, return_counts=True)
    means = _means(points, codes)
    within = np.cov(points - means[codes], rowvar=False)
    within += (1e-3 * np.diag(within).mean() + 1e-12) * np.eye(len(within))
    weights = np.linalg.solve(within, means.T)
    offset = np.log(sizes) - np.sum(means.T * weights, axis=0) / 2
    favourite, margin = np.empty_like(given), np.empty(len(given))
    for rows in row_chunks(len(given), len(labels)):
        evidence = points[rows] @ weights + offset
        favourite[rows] = labels[evidence.argmax(axis=1)]
        margin[rows] = np.ptp(np.partition(evidence, -2, axis=1)[:, -2:], axis=1)
    return favourite, margin


def _is_clumped(found: _Agreement, n_sure: float) -> bool:
    """Whether the nearest agree more often than chance or the islands of real classes explain."""
    islands = min(_ISLAND_SHARE * n_sure, _ISLAND_EXCESS * found.n_outliers)
    least = max(islands, _LEAST_Z * found.chance, _LEAST_EXCESS * found.n_outliers)
    return found.n_outliers >= _FEWEST_OUTLIERS and found.excess > least


def _merge_closest(
    sets: IntArray,
    points: FloatArray,
    given: IntArray,
    largest: IntArray,
    share: float,
    rng: np.random.Generator,
) -> IntArray:
    """Pair off up to a `share` of the sets within labels, by Ward's cost, which forms no chains."""
    _, first, sizes = np.unique(sets, return_index=True, return_counts=True)
    centres, own = _means(points, sets), np.arange(len(sizes))
    nearest, cost = own.copy(), np.full(len(sizes), np.inf)
    for members in pd.Series(own).groupby(given[first]).indices.values():
        for leaf in leaves(centres, np.asarray(members), rng):
            together = sizes[leaf, None] + sizes[leaf]
            costs = squared_distances(centres[leaf]) * sizes[leaf, None] * sizes[leaf] / together
            costs[together > largest[first[leaf]]] = np.inf
            nearest[leaf], cost[leaf] = leaf[costs.argmin(axis=1)], costs.min(axis=1)
    cheap = np.isfinite(cost) & (cost <= np.quantile(cost, share, method="lower"))
    merged = np.where(cheap & (nearest[nearest] == own), np.minimum(own, nearest), own)
    return pd.factorize(merged[sets])[0]


def _means(points: FloatArray, codes: IntArray) -> FloatArray:
    sums = np.column_stack([np.bincount(codes, column) for column in points.T])
    return np.asarray(sums / np.bincount(codes)[:, None])
