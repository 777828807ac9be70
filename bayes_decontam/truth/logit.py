"""A conditional logit: base probabilities of the classes, tilted by sparse features.

Probabilities have shape (units, classes, batch), where a unit is a row or a stratum of rows.
Coefficients have shape (terms, batch). Features have one line for each unit and class.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import linalg, sparse

from bayes_decontam._base.arrays import FloatArray, IntArray

type Features = sparse.csr_array
# Coefficients to the log density, of shape (batch,), and its gradient.
type Objective = Callable[[FloatArray], tuple[FloatArray, FloatArray]]

ABSENT = -1
TINY = 1e-30
"""Small, but not zero in single precision."""
BATCH_ENTRIES = 250_000
MOST_PAIRS = 132


def batches(total: int, entries_each: int, most: int = BATCH_ENTRIES) -> Iterator[slice]:
    """Cut a range into pieces whose arrays stay small."""
    step = max(1, most // max(entries_each, 1))
    return (slice(start, min(start + step, total)) for start in range(0, total, step))


def indicators(term: IntArray, n_terms: int) -> Features:
    """Features that switch on the term that `term`, of shape (units, classes), names."""
    flat = term.ravel()
    present = flat != ABSENT
    starts = np.append(0, np.cumsum(present))
    return sparse.csr_array((np.ones(starts[-1]), flat[present], starts), (len(flat), n_terms))


def measurement(values: FloatArray) -> Features:
    """One feature with these values, of shape (units, classes)."""
    column, starts = np.zeros(values.size, dtype=np.intp), np.arange(values.size + 1)
    return sparse.csr_array((values.ravel(), column, starts), (values.size, 1))


def votes(voted: IntArray, term: IntArray, n_terms: int, n_classes: int) -> Features:
    """Features that switch on one term for one class of each unit."""
    units = np.flatnonzero(term != ABSENT)
    at = (units * n_classes + voted[units].astype(np.intp), term[units])
    return sparse.csr_array((np.ones(len(units)), at), (len(voted) * n_classes, n_terms))


def pair_terms(mass: FloatArray) -> IntArray:
    """Number the off-diagonal pairs of classes with the most mass, and mark the rest absent."""
    pairs = np.flatnonzero(~np.eye(len(mass), dtype=bool))
    heaviest = pairs[np.argsort(-mass.ravel()[pairs], kind="stable")[:MOST_PAIRS]]
    term = np.full(mass.size, ABSENT)
    term[heaviest] = np.arange(len(heaviest))
    return term.reshape(mass.shape)


def join(blocks: list[Features]) -> Features:
    """Put blocks of features side by side."""
    return sparse.csr_array(sparse.hstack(blocks, format="csr"))


def tilt(base: FloatArray, features: Features, coefficients: FloatArray) -> FloatArray:
    """Class probabilities in proportion to ``base * exp(features @ coefficients)``."""
    weights = np.asarray(features @ coefficients).reshape(*base.shape[:2], coefficients.shape[1])
    np.exp(np.clip(weights, -200, 200, out=weights), out=weights)
    weights *= base
    weights /= weights.sum(axis=1, keepdims=True)
    return weights


def unit_sums(features: Features, weights: FloatArray) -> Features:
    """Each unit's features, summed over the classes with `weights` of shape (units, classes)."""
    starts = np.arange(0, weights.size + 1, weights.shape[1])
    summing = sparse.csr_array(
        (weights.ravel(), np.arange(weights.size), starts), (len(weights), weights.size)
    )
    return sparse.csr_array(summing @ features)


def gram(features: Features, weights: FloatArray) -> FloatArray:
    """``features.T @ diag(weights) @ features`` as a dense matrix."""
    if features.nnz < np.prod(features.shape) / 10:
        return np.asarray((features.T @ features.multiply(weights[:, None])).toarray())
    dense = features.toarray()
    return np.asarray(dense.T @ (weights[:, None] * dense))


def climb(
    objective: Objective, start: FloatArray, curvature: FloatArray, steps: int
) -> tuple[FloatArray, FloatArray]:
    """Take Newton steps at a fixed curvature; return the coefficients and their log density.

    Each member of the batch has a step length of its own, which shrinks when it overshoots.
    """
    factor = linalg.cho_factor(curvature)
    position, length = start, np.ones(start.shape[1])
    height, slope = objective(position)
    for _ in range(steps):
        proposal = position + length * linalg.cho_solve(factor, slope)
        new_height, new_slope = objective(proposal)
        better = new_height >= height
        position = np.where(better, proposal, position)
        height, slope = np.where(better, new_height, height), np.where(better, new_slope, slope)
        length = np.where(better, np.minimum(1.5 * length, 1), length / 3)
    return position, height


def find_mode(
    objective: Objective, curvature: Callable[[FloatArray], FloatArray], start: FloatArray
) -> FloatArray:
    """Maximise a log density by damped Newton steps, from `start` of shape (terms, 1)."""
    position = start
    height, slope = objective(position)
    for _ in range(50):
        step = linalg.cho_solve(linalg.cho_factor(curvature(position)), slope)
        if np.vdot(step, slope) < 0.01:
            break
        for length in 0.5 ** np.arange(30):
            new_height, new_slope = objective(position + length * step)
            if new_height > height:
                break
        position, height, slope = position + length * step, new_height, new_slope
    return position
