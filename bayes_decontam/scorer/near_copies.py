"""Rows that are nearly the same, such as augmented images and tasks imported twice.

Distance alone cannot find them, as honest rows of dense or coarse features lie close together too.
A row's candidates are the neighbours before the widest gap in its distances. They count as copies
if, over all rows with as wide a gap, they share its label far more often than the first neighbour
beyond the gap does. Independent labels agree about equally on both sides. `blurred_copies` adds
the copies that no gap sets apart.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import FloatArray, IntArray, own_rng
from bayes_decontam._base.verdicts import Verdict
from bayes_decontam.inputs.duplicates import copy_numbers, group_numbers, linked_sets, row_keys
from bayes_decontam.scorer.blurred_copies import merge_blurred
from bayes_decontam.scorer.sketches import leaves, sketches, squared_distances

_LARGEST_SET = 64
_MOST_TREES = 12
_NARROWEST_GAP = 1.4
# A row's score rises by this if its label differs beyond the gap, and falls by one if it differs
# before it.
_GAIN = 0.2
# Taken from every row's score, so that labels which hardly ever differ are no evidence.
_PENALTY = 0.005
# Independent labels reach this total in fewer than one search in a thousand.
_MIN_SCORE = 5.0


class Copies(NamedTuple):
    """Each row's hash and the number of its set of copies, and how many rows are near copies.

    `blurred` says that copies lie so far apart that their sets are a guess.
    """

    keys: IntArray
    sets: IntArray
    n_near: int
    blurred: bool


def find_copies(features: Any, given: IntArray, groups: Any = None) -> Copies:
    """Number the rows so that exact and near copies share a number, whatever their order.

    Copies that no gap sets apart are left alone if `groups` already hold them together, or say
    that every row stands alone.
    """
    keys = row_keys(features)
    exact = copy_numbers(keys, given)
    order = np.lexsort((given, keys))
    _, first, distinct = np.unique(keys[order], return_index=True, return_inverse=True)
    rows = order[first]
    members = np.arange(len(keys)) if groups is None else group_numbers(groups, len(keys))
    views = [points[rows] for points in sketches(features)]
    guess = groups is None or len(np.unique(members)) < len(keys)
    near, blurred = _near_sets(views, given[rows], members[rows], guess=guess)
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
            "Rows whose label is unlike those around them often share it with their nearest "
            "neighbour, as near copies do, but no gap sets the copies apart. So "
            f"{copies.n_near:,} rows were put in sets by a guess. Each set was scored in one fold, "
            f"and the {n_rows:,} rows count as {n_rows / design_effect:,.0f} independent ones, "
            "which may still be too many. If such rows are rather small islands of a real class, "
            "the noise comes out too high.",
            "If the rows were augmented or imported twice, pass each row's original as groups. "
            "If they are independent, say so with a group for each row.",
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


def _near_sets(
    views: list[FloatArray], given: IntArray, groups: IntArray, *, guess: bool
) -> tuple[IntArray, bool]:
    """Number the sets of near copies, and say whether they are a guess."""
    rng = own_rng(0)
    sets: IntArray = np.arange(len(given))
    # A tight cluster that holds much of a label is a class, and must reach every fold.
    largest = np.minimum(np.bincount(given)[given] // 10, 2 * _LARGEST_SET)
    if not views or largest.max() < 2:
        return sets, False
    clearest = views[0]
    # A tree parts some copies, so search tree after tree, with one row of each set so far.
    for tree in range(_MOST_TREES):
        rows = np.unique(sets, return_index=True)[1]
        found = [_copied_pairs(points[rows], given[rows], largest[rows], rng) for points in views]
        best = np.argmax([score for score, _ in found])
        sets = _joined(sets, rows[found[best][1]], largest)
        if sets.max() + 1 == len(rows):
            break
        if tree == 0:
            clearest = views[best]
    return merge_blurred(sets, clearest, given, groups, largest) if guess else (sets, False)


def _joined(sets: IntArray, pairs: IntArray, largest: IntArray) -> IntArray:
    """Join the sets of paired rows, unless they grow too large."""
    joined = linked_sets(sets[pairs[0]], sets[pairs[1]], len(sets))[sets]
    refused = np.isin(joined, joined[np.bincount(joined)[joined] > largest])
    return pd.factorize(np.where(refused, len(sets) + sets, joined))[0]


def _copied_pairs(
    points: FloatArray, given: IntArray, largest: IntArray, rng: np.random.Generator
) -> tuple[float, IntArray]:
    """The total score of one tree, and the copies within its leaves, with shape (2, pairs)."""
    gaps, score, pairs = np.zeros(len(points)), np.zeros(len(points)), []
    for leaf in leaves(points, np.arange(len(points)), rng):
        distances = squared_distances(points[leaf])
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
        score[leaf[rows]] = _GAIN * differs_beyond - differs_before - _PENALTY
        gaps[leaf[rows]] = gap[rows] * mutual.any(axis=1)
        pairs.append(leaf[rows][np.argwhere(np.triu(mutual))])
    widest_first = np.argsort(-gaps, kind="stable")[: np.count_nonzero(gaps)]
    total = np.cumsum(score[widest_first])
    if total.max(initial=0) < _MIN_SCORE:
        return 0.0, np.empty((2, 0), dtype=np.intp)
    # Where the labels say little, the best cut falls among true copies; they cost only `_PENALTY`.
    cut = np.flatnonzero(total >= total.max() - 1 - 0.02 * total.max())[-1]
    found = np.concatenate(pairs)
    return total.max(), found[gaps[found].min(axis=1) >= gaps[widest_first[cut]]].T
