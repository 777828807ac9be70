"""Rows that are nearly the same, such as augmented images and tasks imported twice.

Distance alone cannot find them, as honest rows of dense or coarse features lie close together too.
A row's candidates are the neighbours before the widest gap in its distances. They count as copies
if, over all rows with as wide a gap, they share its label far more often than the first neighbour
beyond the gap does. Independent labels agree about equally on both sides.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import FloatArray, IntArray, own_rng
from bayes_decontam._base.verdicts import Verdict
from bayes_decontam.inputs.duplicates import copy_numbers, linked_sets, row_keys
from bayes_decontam.scorer.sketches import sketches

_LARGEST_SET = 64
_ROWS_PER_LEAF = 512
_MOST_TREES = 12
_NARROWEST_GAP = 1.4
# A row earns this if its label differs beyond the gap, and pays one if it differs before it.
_REWARD = 0.2
# Every row pays this, so that labels which hardly ever differ are no evidence.
_TOLL = 0.005
# Independent labels earn this much in fewer than one search in a thousand.
_LEAST_EARNINGS = 5.0
# Multiples of the clear copies' median distance, a tree for each.
_REACHES = (1.0, 1.2, 1.2, 1.35, 1.35, 1.5, 1.5, 1.75, 2.0)
_MOST_DIFFERING = 0.1
# The share of the rows from which copies that cannot be sorted into sets matter.
_BLURRED = 0.2
_ROUNDING = 1e-12


class Copies(NamedTuple):
    """Each row's hash and the number of its set of copies, and how many rows are near copies.

    `blurred` says that many rows lie as close as copies do, but could not be sorted into sets.
    """

    keys: IntArray
    sets: IntArray
    n_near: int
    blurred: bool


def find_copies(features: Any, given: IntArray) -> Copies:
    """Number the rows so that exact and near copies share a number, whatever their order."""
    keys = row_keys(features)
    exact = copy_numbers(keys, given)
    order = np.lexsort((given, keys))
    _, first, distinct = np.unique(keys[order], return_index=True, return_inverse=True)
    rows = order[first]
    near, blurred = _near_sets([points[rows] for points in sketches(features)], given[rows])
    near = near[distinct][np.argsort(order)]
    is_near = np.bincount(near[rows])[near] > 1
    sets = np.where(is_near, len(keys) + near, exact)
    return Copies(keys, pd.factorize(sets)[0], int(is_near.sum()), blurred)


def copies_verdict(copies: Copies, design_effect: float) -> Verdict:
    """Say how many rows are copies, and what was done about them."""
    n_rows, sizes = len(copies.sets), np.bincount(copies.sets)
    if copies.blurred:
        return Verdict(
            "copies",
            "fail",
            f"At least {copies.n_near:,} rows look like near copies of others, and many more lie "
            "too close together to tell. Copies in different folds teach the scorer each other's "
            "wrong labels, and the noise then comes out too low.",
            "If the rows were augmented or imported twice, pass each row's original as groups.",
        )
    if not copies.n_near and design_effect == 1:
        return Verdict("copies", "pass", "No copies of rows were found that repeat their labels.")
    if len(sizes) == n_rows:
        return Verdict("copies", "pass", "No copies of rows were found.")
    return Verdict(
        "copies",
        "note",
        f"{sizes[sizes > 1].sum():,} rows are copies of {np.sum(sizes > 1):,} originals, and "
        f"{copies.n_near:,} of them are near copies: jittered, rescaled, or equal but for a "
        f"running number. Copies were scored in one fold, and the {n_rows:,} rows count as "
        f"{n_rows / design_effect:,.0f} independent ones.",
        "If you know each row's original, pass it as groups: copies that differ much are missed.",
    )


def _near_sets(views: list[FloatArray], given: IntArray) -> tuple[IntArray, bool]:
    """Number the sets of near copies, and say whether they shade into other rows."""
    rng = own_rng(0)
    sets: IntArray = np.arange(len(given))
    # A tight cluster that holds much of a label is a class, and must reach every fold.
    largest = np.bincount(given)[given] // 10
    typical = None
    # A tree parts some copies, so search tree after tree, with one row of each set so far.
    for _ in range(_MOST_TREES if views and largest.max() > 1 else 0):
        rows = np.unique(sets, return_index=True)[1]
        found = [_copied_pairs(points[rows], given[rows], largest[rows], rng) for points in views]
        best = np.argmax([earnings for earnings, _ in found])
        pairs = rows[found[best][1]]
        sets, _ = _joined(sets, pairs, largest)
        if sets.max() + 1 == len(rows):
            break
        if typical is None:
            points = views[best]
            distances = np.linalg.norm(points[pairs[0]] - points[pairs[1]], axis=1)
            typical = float(np.median(distances))
    if typical is None:
        return sets, False
    return _completed(sets, points, given, largest, typical)


def _completed(
    sets: IntArray, points: FloatArray, given: IntArray, largest: IntArray, typical: float
) -> tuple[IntArray, bool]:
    """Add the copies that no gap sets apart, by the typical distance of those that one does.

    The reach widens until the new pairs stop sharing labels, or form chains.
    """
    rng = own_rng(1)
    for reach in _REACHES:
        pairs = _close_pairs(points, sets, (reach * typical) ** 2 + 2 * _ROUNDING, rng)
        n_differing = np.count_nonzero(given[pairs[0]] != given[pairs[1]])
        joined, n_refused = _joined(sets, pairs, largest)
        if n_differing > _MOST_DIFFERING * pairs.shape[1] or n_refused > _BLURRED * len(sets):
            n_found = int(np.sum(np.bincount(sets)[sets] > 1))
            return sets, reach <= 1.2 and min(n_found, len(np.unique(pairs))) > _BLURRED * len(sets)
        sets = joined
    return sets, False


def _joined(sets: IntArray, pairs: IntArray, largest: IntArray) -> tuple[IntArray, int]:
    """Join the sets of paired rows unless they grow too large; count the rows of those too."""
    joined = linked_sets(sets[pairs[0]], sets[pairs[1]], len(sets))[sets]
    too_large = np.bincount(joined)[joined] > np.minimum(largest, 2 * _LARGEST_SET)
    refused = np.isin(joined, joined[too_large])
    return pd.factorize(np.where(refused, len(sets) + sets, joined))[0], int(refused.sum())


def _close_pairs(
    points: FloatArray, sets: IntArray, reach: float, rng: np.random.Generator
) -> IntArray:
    """Each row with its nearest of another set, if their squared distance is within reach."""
    pairs = []
    for leaf in _leaves(points, np.arange(len(points)), rng):
        distances = _squared_distances(points[leaf])
        distances[sets[leaf, None] == sets[leaf]] = np.inf
        pairs.append(np.stack([leaf, leaf[distances.argmin(axis=1)]])[:, distances.min(1) <= reach])
    return np.hstack(pairs)


def _copied_pairs(
    points: FloatArray, given: IntArray, largest: IntArray, rng: np.random.Generator
) -> tuple[float, IntArray]:
    """The earnings of one tree, and the copies within its leaves, with shape (2, pairs)."""
    gaps, earnings, pairs = np.zeros(len(points)), np.zeros(len(points)), []
    for leaf in _leaves(points, np.arange(len(points)), rng):
        distances = _squared_distances(points[leaf])
        nearest = np.sort(distances, axis=1)[:, : min(_LARGEST_SET, len(leaf) // 2)]
        ratios = nearest[:, 1:] / nearest[:, :-1]
        last = ratios.argmax(axis=1)
        gap = np.sqrt(ratios.max(axis=1))
        # In few dimensions distances spread widely, and so chance leaves wide gaps.
        spread = np.sqrt(nearest[:, -1] / nearest[np.arange(len(leaf)), last + 1])
        is_wide = gap >= spread.clip(min=_NARROWEST_GAP)
        rows = np.flatnonzero(is_wide & (last + 2 <= largest[leaf]))
        distances = distances[rows]
        before = distances <= nearest[rows, last[rows], None]
        mutual = before[:, rows] & before[:, rows].T
        own, labels = given[leaf[rows]], given[leaf]
        differs_before = np.mean(own[:, None] != labels, axis=1, where=before)
        differs_beyond = own != labels[np.where(before, np.inf, distances).argmin(axis=1)]
        earnings[leaf[rows]] = _REWARD * differs_beyond - differs_before - _TOLL
        gaps[leaf[rows]] = gap[rows] * mutual.any(axis=1)
        pairs.append(leaf[rows][np.argwhere(np.triu(mutual))])
    widest_first = np.argsort(-gaps, kind="stable")[: np.count_nonzero(gaps)]
    total = np.cumsum(earnings[widest_first])
    if total.max(initial=0) < _LEAST_EARNINGS:
        return 0.0, np.empty((2, 0), dtype=np.intp)
    # Where the labels say little, the best cut falls among true copies; they pay only the toll.
    cut = np.flatnonzero(total >= total.max() - 1 - 0.02 * total.max())[-1]
    found = np.concatenate(pairs)
    return total.max(), found[gaps[found].min(axis=1) >= gaps[widest_first[cut]]].T


def _leaves(points: FloatArray, rows: IntArray, rng: np.random.Generator) -> Iterator[IntArray]:
    """Halve the rows along random directions until few enough are left to compare all pairs."""
    if len(rows) <= _ROWS_PER_LEAF:
        yield rows
        return
    ends = points[rng.choice(rows, (2, 3))].sum(axis=1)
    # Not always at the median, or trees in one dimension would all part the same rows.
    middle = int(len(rows) * rng.uniform(0.4, 0.6))
    ordered = rows[np.argpartition(points[rows] @ (ends[0] - ends[1]), middle)]
    yield from _leaves(points, ordered[:middle], rng)
    yield from _leaves(points, ordered[middle:], rng)


def _squared_distances(points: FloatArray) -> FloatArray:
    """Between all pairs: infinite from a row to itself, and never below rounding error."""
    centred = points - points.mean(axis=0, dtype=float)
    lengths = np.sum(centred**2, axis=1)
    distances = centred @ (-2 * centred.T)
    distances += lengths[:, None]
    distances += lengths + 1e-9 * lengths.mean() + _ROUNDING
    np.fill_diagonal(distances, np.inf)
    return np.asarray(distances, dtype=np.float32)
