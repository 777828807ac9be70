"""Central guesses at the true classes under both noise models, before any row is verified."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam.data import Data
from bayes_decontam.sampling.draws import Draws
from bayes_decontam.truth import class_conditional, logit

# The share of a labeller's perceptions that say no more than the scores do.
GUESSED = 0.4
# The share of labels that are wrong however easy the row looks, and of those right however odd.
FLAT = 0.01


class Guesses(NamedTuple):
    """P(true class | scores, label), each with shape (rows or cells, true)."""

    class_conditional: FloatArray
    hard_cases: FloatArray


def chance_wrong(probabilities: FloatArray, given: IntArray) -> FloatArray:
    """The probability of any class but the given one; summed, so that small ones stay exact."""
    is_other = np.arange(probabilities.shape[1]) != given[:, None]
    return np.asarray(np.minimum(probabilities.sum(axis=1, where=is_other, dtype=float), 1))


def _guess(before: FloatArray, after: FloatArray, given: IntArray, draws: Draws) -> Guesses:
    """From P(perceived class) before and after seeing the label."""
    is_given = np.eye(len(draws.pure), dtype=bool)[given]
    by_row = (1 - GUESSED) * after + GUESSED * before
    others = np.sqrt(before) * ~is_given
    flat = is_given + others / others.sum(axis=1, keepdims=True)
    hard_cases = (1 - 2 * FLAT) * by_row + FLAT * flat
    return Guesses(after, np.where(draws.pure[given, None], is_given, hard_cases))


def row_guesses(data: Data, draws: Draws, predictions: Sequence[IntArray]) -> Guesses:
    """The guesses for every row, from its own scores and predictions."""
    model = class_conditional.RowModel(data, draws, predictions)
    shape = model.rows.scores.shape
    guesses = Guesses(np.empty(shape, dtype=np.float32), np.empty(shape, dtype=np.float32))
    for at in logit.batches(*shape):
        piece = _guess(*model.probabilities(at), model.rows.given[at], draws)
        guesses.class_conditional[at], guesses.hard_cases[at] = piece
    return guesses


def cell_guesses(draws: Draws, ladder: IntArray, rung: IntArray, given: IntArray) -> Guesses:
    """The guesses for rows of which only the cell and the label are known."""
    before = class_conditional.mean_mixture(draws)[ladder, rung]
    theta = draws.theta.mean(axis=0, keepdims=True)
    likelihood = class_conditional.label_likelihood(theta, draws, given)[..., 0]
    return _guess(before, class_conditional.given_label(before, likelihood), given, draws)
