"""The ladder and rung of each row, from its scores of the samples.

Exact scores lie in a simplex, but a linear scorer's lie on a curved sheet, the more so when one
sample is far from the rest. A straight line to a corner then runs through two classes, and its
ladder levels off while it is still mixed. On such a sheet the log scores are what is straight.
"""

import numpy as np
from scipy.optimize import minimize

from bayes_decontam._base.arrays import FloatArray, IntArray, softmax
from bayes_decontam._base.blas import one_blas_thread
from bayes_decontam._base.grouping import cross_table, summing
from bayes_decontam.cells.ranking import label_likelihood
from bayes_decontam.cells.weak import SCORE_FLOOR
from bayes_decontam.demixing import simplex

_MOST_FITTED_ROWS = 20_000
_MOST_STEPS = 100
# The prior standard deviation of a weight, in logits for each standard deviation of an axis.
_WEIGHT_SPREAD = 5.0
# θ's logits are stretched by this much, which makes them about as stiff as the weights.
_STRETCH = 3.0


def place_rows(
    scores: FloatArray,
    sample: IntArray,
    worth: FloatArray,
    n_classes: int,
    edges: FloatArray,
    rng: np.random.Generator,
) -> tuple[IntArray, FloatArray]:
    """Give each row's cell, and the cells' worth by (ladder, rung, sample).

    The rows are ranked towards the simplex's corners, or by a refit of the log scores if that
    tells the samples apart better, by more than its free weights would by luck.
    """
    shape = n_classes, len(edges) + 1, scores.shape[1]

    def cut(coordinates: FloatArray) -> tuple[IntArray, FloatArray, float]:
        cell = simplex.place(coordinates, edges, worth)
        counts = cross_table(cell, sample, (shape[0] * shape[1], shape[2]), worth)
        return cell, counts.reshape(shape), label_likelihood(counts)

    corners = simplex.class_coordinates(simplex.as_points(scores, worth), n_classes, rng, worth)
    plain = cut(corners)
    # Two classes have only one ranking.
    if n_classes == 2:
        return plain[:2]
    inputs = _log_axes(scores, worth, n_classes - 1)
    kept = rng.permutation(np.flatnonzero(worth))[:_MOST_FITTED_ROWS]
    points = inputs[:, kept].T
    clusters = simplex.nearest(points, simplex.cluster_centres(points, n_classes, rng, worth[kept]))
    # Either start alone now and then leaves two classes on one ladder.
    fits = (
        _refit(inputs[:, kept], sample[kept], worth[kept], start)
        for start in (corners[kept].argmax(axis=1), clusters)
    )
    refitted = max((cut(_log_shares(inputs.T @ fit.T)) for fit in fits), key=lambda each: each[2])
    return (refitted if refitted[2] > plain[2] + n_classes**2 else plain)[:2]


def _log_shares(logits: FloatArray) -> FloatArray:
    """The log softmax, in a form that does not round sure rows to a tie at zero."""
    below_top = logits - logits.max(axis=1, keepdims=True)
    return np.asarray(below_top - np.logaddexp.reduce(below_top, axis=1, keepdims=True))


def _log_axes(scores: FloatArray, worth: FloatArray, n_axes: int) -> FloatArray:
    """The standardised principal axes of the log scores and a constant, by (axis, row)."""
    logs, share = np.log(np.maximum(scores, SCORE_FLOOR)), worth / worth.sum()
    logs -= logs.mean(axis=1, keepdims=True)
    logs -= share @ logs
    variances, axes = np.linalg.eigh((logs.T * share) @ logs)
    scaled = axes[:, -n_axes:] / np.sqrt(np.maximum(variances[-n_axes:], 1e-9))
    return np.vstack([(logs @ scaled).T, np.ones(len(logs))])


def _refit(inputs: FloatArray, sample: IntArray, worth: FloatArray, ladder: IntArray) -> FloatArray:
    """Fit P(sample | row) = softmax(weights @ inputs) θ, from a start at these ladders.

    The classes are ordered by the sample where each stands out most.
    """
    n_classes, total = len(inputs), worth.sum()
    by_sample = summing(sample, int(sample.max()) + 1, worth)
    start = np.eye(n_classes)[ladder]
    # These weights put each row with the nearest of the ladders' means.
    means = (inputs[:-1] @ start / np.maximum(start.sum(axis=0), 1)).T
    first_weights = np.column_stack([2 * means, -np.sum(means**2, axis=1)])
    first_logits = _STRETCH * np.log((by_sample @ start).T + 1)

    def loss(flat: FloatArray) -> tuple[float, FloatArray]:
        parts = flat.reshape(n_classes, -1)
        weights, theta = parts[:, :n_classes], softmax(parts[:, n_classes:] / _STRETCH, axis=1)
        prior = softmax(weights @ inputs, axis=0)
        posterior = prior * theta[:, sample]
        likelihood = posterior.sum(axis=0)
        posterior /= likelihood
        joint = (by_sample @ posterior.T).T + 0.5
        penalty = 0.5 * (np.sum((weights / _WEIGHT_SPREAD) ** 2) - np.log(theta).sum())
        slopes = (
            weights / _WEIGHT_SPREAD**2 + ((prior - posterior) * worth) @ inputs.T,
            (joint.sum(axis=1, keepdims=True) * theta - joint) / _STRETCH,
        )
        return (penalty - worth @ np.log(likelihood)) / total, np.hstack(slopes).ravel() / total

    first = np.hstack([first_weights, first_logits])
    with one_blas_thread():
        found = minimize(
            loss, first.ravel(), jac=True, method="L-BFGS-B", options={"maxiter": _MOST_STEPS}
        )
    weights, logits = np.hsplit(found.x.reshape(first.shape), [n_classes])
    shares = by_sample.sum(axis=1) / total + 1e-12
    excess = (softmax(logits / _STRETCH, axis=1) - shares) / np.sqrt(shares)
    return np.asarray(weights[simplex.class_order(excess)])
