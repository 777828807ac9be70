"""Ladders towards the corners of a cloud of points.

P(sample | x) is a mixture of the classes' own distributions over the samples, so it lies in a
simplex with one class at each corner. The corners found here only have to rank the rows: where
they really are is left to the model.
"""

import numpy as np
from scipy.linalg import qr
from sklearn.cluster import KMeans

from bayes_decontam._base.arrays import FloatArray, IntArray, integer_seed
from bayes_decontam.cells.ladders import cut_ladders
from bayes_decontam.cells.ladders import rung_scores as rung_scores

_MOST_CLUSTERED_POINTS = 20_000
_CLUSTERS_PER_CLASS = 4
_ROUNDS = 3


def as_points(scores: FloatArray, weights: FloatArray | None = None) -> FloatArray:
    """Centre scores, and scale them so that distance measures the evidence that two rows differ."""
    mean = scores.mean(axis=0, dtype=float) if weights is None else weights @ scores / weights.sum()
    return np.asarray((scores - mean) / np.sqrt(mean), dtype=np.float32)


def class_coordinates(
    points: FloatArray, n_classes: int, rng: np.random.Generator, weights: FloatArray | None = None
) -> FloatArray:
    """Each row's rough shares of the classes, ordered by the sample where each stands out most."""
    weights = np.ones(len(points)) if weights is None else weights
    axes = np.linalg.eigh((points.T * weights) @ points)[1][:, 1 - n_classes :]
    flat, used = points @ axes, weights > 0
    corners = find_corners(flat[used], _CLUSTERS_PER_CLASS * n_classes, 0.0, rng, weights[used])
    return barycentric(flat, corners[class_order(corners @ axes.T)])


def class_order(corners: FloatArray) -> IntArray:
    """Sort classes, given as by `as_points`, by the sample where each stands out most."""
    return np.lexsort((-corners.max(axis=1), corners.argmax(axis=1)))


def find_corners(
    points: FloatArray,
    n_clusters: int,
    edge: float,
    rng: np.random.Generator,
    weights: FloatArray | None = None,
) -> FloatArray:
    """Find a noisy simplex's corners, as the means of its ladders above normal score `edge`."""
    corners = _widest_corners(cluster_centres(points, n_clusters, rng, weights))
    # The widest corners lie off the middle of their classes, which tilts the borders between them.
    for _ in range(_ROUNDS):
        cell = place(barycentric(points, corners), np.array([edge]), weights)
        for top in np.unique(cell[cell % 2 == 1]):
            here = cell == top
            mass = None if weights is None else weights[here]
            corners[top // 2] = np.average(points[here], axis=0, weights=mass)
    return corners


def cluster_centres(
    points: FloatArray, n_clusters: int, rng: np.random.Generator, weights: FloatArray | None = None
) -> FloatArray:
    """Sketch a noisy cloud by the centres of at most `n_clusters` clusters."""
    kept = rng.permutation(len(points) if weights is None else np.flatnonzero(weights))
    kept = kept[:_MOST_CLUSTERED_POINTS]
    n_distinct = len(np.unique(points[kept].round(5), axis=0))
    means = KMeans(min(n_clusters, n_distinct), n_init=1, random_state=integer_seed(rng))
    means.fit(points[kept], sample_weight=None if weights is None else weights[kept])
    return np.asarray(means.cluster_centers_, dtype=float)


def nearest(points: FloatArray, centres: FloatArray) -> IntArray:
    """The position of each point's closest centre."""
    return np.asarray(((centres**2).sum(axis=1) - 2 * points @ centres.T).argmin(axis=1))


def _widest_corners(centres: FloatArray) -> FloatArray:
    """Choose the d + 1 points in d dimensions that span the largest simplex."""
    n_corners = centres.shape[1] + 1
    lifted = np.column_stack([centres, np.full(len(centres), centres.std() + 1e-12)])
    # Pivoting picks the point farthest from the span of those before it.
    chosen = np.resize(qr(lifted.T, pivoting=True)[-1], n_corners)
    # Exchanging a corner for a point scales the volume by the point's coordinate on that corner.
    for corner in list(range(n_corners)) * _ROUNDS:
        chosen[corner] = np.abs(barycentric(centres, centres[chosen])[:, corner]).argmax()
    return centres[chosen]


def barycentric(points: FloatArray, corners: FloatArray) -> FloatArray:
    """Write points as combinations of the corners, with weights that sum to 1."""
    middle = corners.mean(axis=0)
    return np.asarray(1 / len(corners) + (points - middle) @ np.linalg.pinv(corners - middle))


def place(
    coordinates: FloatArray, edges: FloatArray, weights: FloatArray | None = None
) -> IntArray:
    """Number each point's cell, ``ladder * n_rungs + rung``.

    The ladder is its nearest corner, and the rung its rank there by closeness, cut at the normal
    scores `edges`. Ties take their middle rank.
    """
    ladder, height = coordinates.argmax(axis=1), coordinates.max(axis=1)
    _, rung = cut_ladders(ladder, height, coordinates.shape[1], edges, weights)
    return np.asarray(ladder * (len(edges) + 1) + rung)
