"""Pooling the probabilities of several learners."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize

from bayes_decontam._base.arrays import FloatArray, IntArray, softmax

_MOST_SCORES = 1_000_000
# A trace of every learner breaks the ties of the others; the cap keeps clean labels finite.
_WEIGHT_BOUNDS = (0.01, 10.0)


@dataclass(frozen=True, eq=False)
class Blend:
    """A weighted sum of the learners' log probabilities, plus a bias for each class."""

    weights: FloatArray
    bias: FloatArray
    floor: FloatArray

    @classmethod
    def fit(cls, scores: FloatArray, given: IntArray) -> Self:
        """Minimise the log loss of out-of-fold scores of shape (learners, rows, classes).

        The rows must be in random order, as only the first are used when there are many.
        """
        n_learners, _, n_classes = scores.shape
        shares = (np.bincount(given, minlength=n_classes) + 0.5) / len(given)
        # Without a floor, a forest's zeros would veto the other learners.
        floor = 0.02 * shares
        kept = slice(_MOST_SCORES // n_classes)
        logs, given = np.log(scores[:, kept] + floor), given[kept]
        own = (np.arange(len(given)), given)

        def loss_and_gradient(parameters: FloatArray) -> tuple[float, FloatArray]:
            weights, bias = np.split(parameters, [n_learners])
            errors = softmax(np.tensordot(weights, logs, axes=1) + bias)
            loss = -np.log(errors[own] + 1e-300).mean()
            errors[own] -= 1
            gradient = np.append(np.tensordot(logs, errors, axes=2), errors.sum(axis=0))
            return float(loss), gradient / len(given)

        start = np.append(np.full(n_learners, 1 / n_learners), np.zeros(n_classes))
        bounds = [_WEIGHT_BOUNDS] * n_learners + [(-np.inf, np.inf)] * n_classes
        best = minimize(loss_and_gradient, start, jac=True, bounds=bounds, tol=1e-7).x
        return cls(best[:n_learners], best[n_learners:], floor)

    def __call__(self, scores: FloatArray) -> FloatArray:
        """Pool scores of shape (learners, rows, classes) into shape (rows, classes)."""
        return softmax(np.tensordot(self.weights, np.log(scores + self.floor), axes=1) + self.bias)
