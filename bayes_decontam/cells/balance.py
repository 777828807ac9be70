"""Comparing like with like, where the labels' samples fall differently among the slices.

A slice can have more of a label for two reasons. It may hold more of that class, as when a better
system passes more often. Or more of that sample was taken there, as under some run conditions; then
whatever drifts with the slice tells the labels apart, and would be read as signal. In the second
case even the surest rows of a class have other odds of their label from slice to slice.
"""

import numpy as np
from scipy.special import chdtrc, expit, log_expit, logit

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam._base.grouping import cross_table
from bayes_decontam._base.verdicts import Verdict

_LEVEL = 0.01
# The surest rows are this share of a label's rows in a slice.
_SUREST = 0.15
# With less of the rows' worth left than this, the labels hardly share a slice.
_LEAST_OVERLAP = 0.02
# In log likelihood: one label's surest rows that clearly keep their odds settle the matter.
_CLEAR = 5.0
_LEAST_RANK_GAP = 0.015


def balancing_weights(labels: IntArray, slices: IntArray, weight: FloatArray) -> FloatArray:
    """Factors on `weight` that give every label the same mix of slices, and keep its total.

    The mix is the one that loses least precision. A slice that lacks a label gets 0.
    """
    table = _table(labels, slices, weight)
    shares = table / np.maximum(table.sum(axis=0), 1e-300)
    shares[:, table.sum(axis=0) == 0] = 1
    with np.errstate(divide="ignore"):
        mix = 1 / (1 / shares).sum(axis=1)
    factors = mix[:, None] / max(mix.sum(), 1e-300) / np.maximum(shares, 1e-300)
    return np.asarray(factors[slices, labels])


def balance(
    scores: FloatArray, given: IntArray, slices: IntArray, sizes: FloatArray, effect: float
) -> tuple[FloatArray | None, Verdict]:
    """The balancing weights, if the samples were taken unevenly, and the verdict ``drift``."""
    table = _table(given, slices, sizes)
    if _independent(table / effect):
        return None, Verdict("drift", "pass", "The labels fall alike among the slices.")
    if not _surest_rows_follow_the_slices(scores, given, slices, sizes / effect):
        message = "The slices differ in their classes, and not in how the labels were sampled."
        return None, Verdict("drift", "pass", message)
    found = "Some slices hold more of a label, even among the surest rows of a class"
    factors = balancing_weights(given, slices, sizes)
    worth = np.sum(sizes * factors) ** 2 / (np.sum(sizes * factors**2) * sizes.sum() + 1e-300)
    if worth < _LEAST_OVERLAP:
        return None, Verdict(
            "drift",
            "fail",
            f"{found}, and hardly a slice holds every label. Like cannot be compared with like, "
            "so class-conditional intervals may take a difference between slices for a class.",
            "Pass coarser slices, or add rows of every label to each slice.",
        )
    found += (
        ". So like is compared with like: the class-conditional model gives every label the same "
        f"mix of slices, which leaves the worth of {worth:.0%} of the rows."
    )
    if _alike_in_each_slice(scores, given, slices, sizes / effect, factors):
        return factors, Verdict("drift", "note", found)
    return factors, Verdict(
        "drift",
        "fail",
        f"{found} But the labels are easier to tell apart in some slices, and may be more "
        "contaminated in others. Class-conditional totals then describe that mix, not these rows.",
        "Rely on the truth model, verify rows, or fit each slice by itself.",
    )


def _table(labels: IntArray, slices: IntArray, weight: FloatArray) -> FloatArray:
    return cross_table(slices, labels, (int(slices.max()) + 1, int(labels.max()) + 1), weight)


def _independent(table: FloatArray) -> bool:
    table = table[table.any(axis=1)][:, table.any(axis=0)]
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    freedom = (len(table) - 1) * (table.shape[1] - 1)
    return not freedom or bool(chdtrc(freedom, ((table - expected) ** 2 / expected).sum()) > _LEVEL)


def _surest_rows_follow_the_slices(
    scores: FloatArray, given: IntArray, slices: IntArray, sizes: FloatArray
) -> bool:
    """Whether their odds of the label move with the slice's, rather than not at all."""
    table = _table(given, slices, sizes)
    overall = table.sum(axis=0) / table.sum()
    shares = (table + overall) / (table.sum(axis=1, keepdims=True) + 1)
    gains = []
    for label in np.flatnonzero(overall > 0):
        order = np.lexsort((-scores[:, label], slices))
        part, size = slices[order], sizes[order]
        above = np.cumsum(size) - size - np.append(0, np.cumsum(table.sum(axis=1)))[part]
        wanted = _SUREST * table.sum(axis=1) * np.minimum(shares[:, label], overall[label])
        size = np.clip(wanted[part] - above, 0, size)
        hits, rows = (np.bincount(part, size * each) for each in (given[order] == label, 1))
        offset = logit(shares[:, label])
        gains.append(_likelihood(hits, rows, offset) - _likelihood(hits, rows, 0 * offset))
    return sum(gains) > 0 and min(gains) > -_CLEAR


def _alike_in_each_slice(
    scores: FloatArray, given: IntArray, slices: IntArray, sizes: FloatArray, factors: FloatArray
) -> bool:
    """Whether a row's score for its own label ranks as high in one slice as in the next."""
    mass, rank = sizes * factors, np.empty(len(given))
    totals = np.bincount(slices, mass) + 1e-300
    for label in np.unique(given):
        order = np.lexsort((scores[:, label], slices))
        part, own = slices[order], given[order] == label
        below = np.cumsum(mass[order]) - mass[order] / 2 - np.append(0, np.cumsum(totals))[part]
        rank[order[own]] = (below / totals[part])[own]
    means = np.bincount(slices, mass * rank) / totals
    # Ranks are at most as spread as uniform ones, whose variance is a twelfth.
    precision = 12 * totals**2 / (np.bincount(slices, mass * factors) + 1e-300)
    squares = precision @ (means - np.average(means, weights=precision + 1e-300)) ** 2
    freedom = max(int(np.sum(totals > 1e-200)) - 1, 1)
    small = squares - freedom < _LEAST_RANK_GAP**2 * precision.sum()
    return bool(small or chdtrc(freedom, squares) > _LEVEL)


def _likelihood(hits: FloatArray, rows: FloatArray, offset: FloatArray) -> float:
    """Of binomial counts whose log odds are the offset plus the constant that fits best."""
    from scipy.optimize import brentq

    wanted = np.clip(hits.sum() / rows.sum(), 1e-6, 1 - 1e-6) * rows.sum()
    odds = offset + brentq(lambda level: rows @ expit(offset + level) - wanted, -60, 60)
    return float(hits @ log_expit(odds) + (rows - hits) @ log_expit(-odds))
