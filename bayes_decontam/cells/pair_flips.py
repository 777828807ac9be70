"""A ranking for flips between pairs of classes that are so heavy that a refit does not undo them.

Under flips of nearly half, each plain ladder lies midway between two classes. That is a saddle of
the likelihood, and the classes lie where two labels score high.
"""

from collections.abc import Callable

import numpy as np

from bayes_decontam._base.arrays import BoolArray, FloatArray, IntArray, softmax
from bayes_decontam.cells.ranking import Ranking, label_likelihood
from bayes_decontam.cells.score_checks import FEWEST_ROWS

# Two flips of 28% in a row. Lighter ones leave the plain ranking fit for the test.
_MIN_CHAINED_ODDS = 0.15


def heavily_chained(counts: IntArray) -> bool:
    """Whether one class loses so many rows to a second, and that to a third, that ladders bend.

    Bent ladders mix the classes, and so can pass the test of recoverability.
    """
    top = counts[:, counts.shape[1] // 2 :].sum(axis=1)
    others = 1 - np.eye(len(top))
    odds = others * top / (np.diag(top)[:, None] + FEWEST_ROWS)
    return bool((odds[:, :, None] * odds * others[:, None, :]).max() > _MIN_CHAINED_ODDS)


def best_refit(
    count: Callable[[Ranking], IntArray],
    scores: FloatArray,
    given: IntArray,
    handful: BoolArray,
    *,
    chained: bool,
) -> tuple[Ranking, IntArray]:
    """The noise-corrected ranking and its `count`, refitted from pairs if that helps a chain."""
    ranking = Ranking.noise_corrected(scores, given, handful)
    counts = count(ranking)
    if chained:
        paired = _paired_ranking(counts, scores, given, handful)
        paired_counts = count(paired)
        # Better than the pairs and weights would be by luck.
        if label_likelihood(paired_counts) > label_likelihood(counts) + 2 * len(counts) ** 2:
            return paired, paired_counts
    return ranking, counts


def _paired_ranking(
    counts: IntArray, scores: FloatArray, given: IntArray, handful: BoolArray
) -> Ranking:
    """Refit from each label's log score plus that of the label most mixed with it."""
    from scipy.optimize import linear_sum_assignment

    labels = np.flatnonzero(~handful)
    top = counts[:, counts.shape[1] // 2 :].sum(axis=1)[np.ix_(labels, labels)]
    _, partners = linear_sum_assignment(np.where(np.eye(len(labels)), top.sum(), -top))
    start = np.eye(len(counts))
    start[labels, labels[partners]] += 1
    mixed = np.maximum(softmax(np.log(scores) @ start.T), 1e-30).astype(scores.dtype)
    ranking = Ranking.noise_corrected(mixed, given, handful)
    return Ranking(ranking.weights @ start, ranking.offset)
