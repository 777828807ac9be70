"""Random trees, whose leaves are small enough to compare all pairs of rows."""

from collections.abc import Iterator

import numpy as np

from bayes_decontam._base.arrays import FloatArray, IntArray

_ROWS_PER_LEAF = 512
_ROUNDING = 1e-12


def leaves(points: FloatArray, rows: IntArray, rng: np.random.Generator) -> Iterator[IntArray]:
    """Halve the rows along random directions until few enough are left to compare all pairs."""
    if len(rows) <= _ROWS_PER_LEAF:
        yield rows
        return
    ends = points[rng.choice(rows, (2, 3))].sum(axis=1)
    # Not always at the median, or trees in one dimension would all part the same rows.
    middle = int(len(rows) * rng.uniform(0.4, 0.6))
    ordered = rows[np.argpartition(points[rows] @ (ends[0] - ends[1]), middle)]
    yield from leaves(points, ordered[:middle], rng)
    yield from leaves(points, ordered[middle:], rng)


def squared_distances(points: FloatArray) -> FloatArray:
    """Between all pairs: infinite from a row to itself, and never below rounding error."""
    centred = points - points.mean(axis=0, dtype=float)
    lengths = np.sum(centred**2, axis=1)
    distances = centred @ (-2 * centred.T)
    distances += lengths[:, None]
    distances += lengths + 1e-9 * lengths.mean() + _ROUNDING
    np.fill_diagonal(distances, np.inf)
    return np.asarray(distances, dtype=np.float32)
