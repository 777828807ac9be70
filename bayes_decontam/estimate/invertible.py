"""An estimate of Π that does not presume recoverability, for flips between pairs of classes."""

import numpy as np

from bayes_decontam._base.arrays import BoolArray, FloatArray, IntArray
from bayes_decontam.cells.score_checks import FEWEST_ROWS
from bayes_decontam.estimate.algebra import max_trace_order, pi_from_theta
from bayes_decontam.estimate.kappa import rough_bounds

# Strict, or a small top set that was lucky would win, and inverting θ magnifies its error.
_ALPHA = 1e-4
# Two flips of 28% in a row. Lighter ones leave the plain ranking fit for the test.
_HEAVY_CHAIN = 0.15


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


def heavily_chained(counts: IntArray) -> bool:
    """Whether one class loses so many rows to a second, and that to a third, that ladders bend.

    Bent ladders mix the classes, and so can pass the test of recoverability.
    """
    top = counts[:, counts.shape[1] // 2 :].sum(axis=1)
    others = 1 - np.eye(len(top))
    odds = others * top / (np.diag(top)[:, None] + FEWEST_ROWS)
    return bool((odds[:, :, None] * odds * others[:, None, :]).max() > _HEAVY_CHAIN)


def label_pairs(counts: IntArray, handful: BoolArray) -> FloatArray:
    """Weights on the log scores that add to each label the one that it is most mixed with.

    Under flips of nearly half, each ladder lies midway between two classes. That is a saddle of the
    likelihood, which a refit does not leave, and the classes lie where two labels score high.
    """
    labels = np.flatnonzero(~handful)
    top = counts[:, counts.shape[1] // 2 :].sum(axis=1)[np.ix_(labels, labels)]
    partners = max_trace_order(np.where(np.eye(len(labels)), -top.sum(), top))
    weights = np.eye(len(counts))
    weights[labels, labels[partners]] += 1
    return weights


def label_likelihood(counts: IntArray) -> float:
    """How well the cells tell the labels apart, as the log likelihood of each cell's own shares."""
    shares = counts.clip(min=1) / counts.sum(axis=2, keepdims=True).clip(min=1)
    return float(np.sum(counts * np.log(shares)))
