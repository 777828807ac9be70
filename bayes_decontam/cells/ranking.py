"""Which true class a row's scores point to, and how strongly."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import xlogy

from bayes_decontam._base.arrays import BoolArray, FloatArray, IntArray, normalise, softmax
from bayes_decontam._base.blas import one_blas_thread
from bayes_decontam.cells.score_checks import FEWEST_ROWS

_ROUNDS = 3
_STEPS_PER_ROUND = 10
# The prior standard deviation of a weight, as a share of the diagonal's size.
_WEIGHT_SPREAD = 0.5
# An offset that no scores make up for.
_NEVER = -1e6
# Two flips of 28% in a row. Lighter ones leave the plain ranking fit for the test.
_MIN_CHAINED_ODDS = 0.15


def label_likelihood(counts: IntArray | FloatArray) -> float:
    """The log likelihood of the labels, on the last axis, under each cell's own shares of them."""
    shares = counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1e-300)
    return float(xlogy(counts, shares).sum())


@dataclass(frozen=True, eq=False)
class Ranking:
    """Evidence for each true class: ``weights @ log(scores) + offset``."""

    weights: FloatArray
    offset: FloatArray

    @classmethod
    def plain(cls, label_share: FloatArray, handful: BoolArray | None = None) -> Self:
        """Scores divided by the label shares, so that a rare class has a ladder too.

        A label marked in `handful` is divided by the largest share instead. Its scores are mostly
        chance, and would draw rows from every other class.
        """
        if handful is not None:
            label_share = np.where(handful, label_share.max(), label_share)
        return cls(np.eye(len(label_share)), -np.log(label_share))

    @classmethod
    def noise_corrected(cls, scores: FloatArray, given: IntArray, handful: BoolArray) -> Self:
        """Refit the scores as P(true | x) θ, with θ free, and rank by the first factor.

        Under lopsided noise a label's score peaks between the classes that feed the label, so
        the plain ranking would put rows of both on top.

        A label marked in `handful` gets no ladder, as its weights cannot be learnt.
        """
        n_classes, learnt = len(handful), ~handful
        if learnt.all():
            return cls._refitted(scores, given)
        rows = learnt[given]
        among = cls._refitted(scores[rows][:, learnt], (np.cumsum(learnt) - 1)[given[rows]])
        weights, offset = np.zeros((n_classes, n_classes)), np.full(n_classes, _NEVER)
        weights[np.ix_(learnt, learnt)], offset[learnt] = among.weights, among.offset
        return cls(weights, offset)

    @classmethod
    def _refitted(cls, scores: FloatArray, given: IntArray) -> Self:
        from scipy.optimize import minimize

        logs = np.log(np.ascontiguousarray(scores.T))
        n_classes, n_rows = logs.shape
        logs -= logs.mean(axis=0)
        centre = logs.mean(axis=1)
        scale = float((logs - centre[:, None]).std()) + 1e-9
        inputs = np.vstack([(logs - centre[:, None]) / scale, np.ones(n_rows, dtype=logs.dtype)])
        identity = np.eye(n_classes)
        labels = identity[given].astype(logs.dtype)
        shares = labels.mean(axis=0) + 0.5 / n_rows
        first = np.column_stack([1.5 * scale * identity, centre])
        precision = (_WEIGHT_SPREAD * max(1.5 * scale, 1.0)) ** -2
        theta = 0.7 * identity + 0.3 * shares

        def loss(flat: FloatArray) -> tuple[float, FloatArray]:
            weights = flat.reshape(first.shape)
            prior = softmax(weights.astype(logs.dtype) @ inputs, axis=0)
            posterior = prior * (theta.astype(logs.dtype) @ labels.T)
            likelihood = posterior.sum(axis=0)
            posterior /= likelihood
            joint[:] = posterior @ labels
            departure = weights - first
            departure[:, :-1] -= identity * np.trace(departure) / n_classes
            value = 0.5 * precision * (departure**2).sum() - np.log(likelihood).sum(dtype=float)
            slope = precision * departure + (prior - posterior) @ inputs.T
            return value / n_rows, slope.ravel() / n_rows

        joint, flat = np.zeros_like(theta), first.ravel()
        # θ moves by EM steps, which `loss` prepares in `joint`, and the weights by L-BFGS.
        # NumPy and SciPy each bring a BLAS, whose threads would spin against each other.
        with one_blas_thread():
            for _ in range(_ROUNDS):
                for _ in range(2):
                    loss(flat)
                    theta = normalise(joint + 0.5 * shares)
                flat = minimize(
                    loss, flat, jac=True, method="L-BFGS-B", options={"maxiter": _STEPS_PER_ROUND}
                ).x
        prevalence = joint.sum(axis=1) + 0.5
        fitted = flat.reshape(first.shape)
        weights = fitted[:, :-1] / scale
        offset = fitted[:, -1] - weights @ centre - np.log(prevalence)
        return cls(weights - weights.mean(axis=1, keepdims=True), offset)

    def __call__(self, scores: FloatArray) -> tuple[IntArray, FloatArray]:
        """Each row's top class, and the log odds of that class against the rest."""
        # Transposed first, as the logarithm is twice as slow on a strided array.
        logs = scores.T.copy()
        np.log(logs, out=logs)
        weights = self.weights.astype(np.float32)
        diagonal = np.diag(weights)
        # A matrix product wakes BLAS's threads, which costs more than the arithmetic.
        if np.array_equal(weights, np.diag(diagonal)):
            evidence = np.multiply(logs, diagonal[:, None], out=logs)
        else:
            evidence = weights @ logs
        evidence += self.offset[:, None].astype(np.float32)
        top = evidence.max(axis=0)
        # argmax over a short first axis is several times slower.
        n_classes = len(evidence)
        from_last = np.arange(n_classes, 0, -1, dtype=np.min_scalar_type(n_classes))[:, None]
        top_class = n_classes - ((evidence == top) * from_last).max(axis=0).astype(np.intp)
        evidence.ravel()[top_class * len(top) + np.arange(len(top))] = -np.inf
        second = evidence.max(axis=0)
        evidence -= second
        return top_class, top - second - np.log(np.exp(evidence, out=evidence).sum(axis=0))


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
    """Refit from each label's log score plus that of the label most mixed with it.

    Under flips of nearly half, each plain ladder lies midway between two classes. That is a saddle
    of the likelihood, which a refit does not leave. The classes lie where two labels score high.
    """
    from scipy.optimize import linear_sum_assignment

    labels = np.flatnonzero(~handful)
    top = counts[:, counts.shape[1] // 2 :].sum(axis=1)[np.ix_(labels, labels)]
    _, partners = linear_sum_assignment(np.where(np.eye(len(labels)), top.sum(), -top))
    start = np.eye(len(counts))
    start[labels, labels[partners]] += 1
    mixed = np.maximum(softmax(np.log(scores) @ start.T), 1e-30).astype(scores.dtype)
    ranking = Ranking.noise_corrected(mixed, given, handful)
    return Ranking(ranking.weights @ start, ranking.offset)
