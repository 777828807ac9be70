"""An estimate of Π that does not presume recoverability, for flips between pairs of classes."""

import numpy as np

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam.algebra import max_trace_order, pi_from_theta
from bayes_decontam.estimate.kappa import rough_bounds

# Strict, or a small top set that was lucky would win, and inverting θ magnifies its error.
_ALPHA = 1e-4


def invertible_estimate(counts: IntArray) -> FloatArray:
    """Read θ off the top of each ladder, and turn it into ``pi[given, true]``.

    The ladders must rank by true class, as `Ranking.noise_corrected` does.
    """
    ladders = np.arange(len(counts))
    inside = np.cumsum(counts[:, ::-1], axis=1)
    surely_own, _ = rough_bounds(inside[ladders, :, ladders], inside.sum(axis=2), _ALPHA)
    # An empty ladder's class keeps its label.
    top = inside[ladders, surely_own.argmax(axis=1)] + 1e-6 * np.eye(len(counts))
    theta = top / top.sum(axis=1, keepdims=True)
    label_counts = counts.sum(axis=(0, 1))
    class_sizes = np.linalg.lstsq(theta.T, label_counts)[0]
    # Near a singular θ the solution is wild, so it may not stray far from the ladders' sizes.
    ladder_sizes = counts.sum(axis=(1, 2)) + 1
    pi = pi_from_theta(theta, np.clip(class_sizes, ladder_sizes / 2, 2 * ladder_sizes))
    return pi[:, max_trace_order(pi)]
