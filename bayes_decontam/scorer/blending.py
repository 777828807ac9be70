"""Pooling the out-of-fold probabilities of several learners."""

import numpy as np
from scipy.optimize import minimize

from bayes_decontam.arrays import FloatArray, IntArray


def blend_weights(scores: list[FloatArray], given: IntArray) -> FloatArray:
    """The weights of the mixture of the learners with the least log loss."""
    likelihood = np.column_stack([s[np.arange(len(given)), given] for s in scores]) + 1e-6

    def loss(weights: FloatArray) -> float:
        return float(weights.sum() - np.log(likelihood @ weights).mean())

    start = np.full(len(scores), 1 / len(scores))
    weights = minimize(loss, start, bounds=[(1e-9, 1)] * len(scores)).x
    return np.asarray(weights / weights.sum())


def blend(scores: list[FloatArray], weights: FloatArray) -> FloatArray:
    """Mix the learners' probabilities."""
    return np.asarray(sum(weight * s for weight, s in zip(weights, scores, strict=True)))
