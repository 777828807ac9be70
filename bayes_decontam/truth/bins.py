"""Default bins for values that lie on a lattice, such as whole numbers or a histogram's centres."""

import numpy as np

from bayes_decontam._base.arrays import FloatArray

# On a finer lattice, one point more or less in a bin does not show.
_MOST_POINTS = 1e6


def lattice_edges(values: FloatArray, about: int) -> FloatArray | None:
    """Edges midway between the points, with equally many in each bin; None if there is no lattice.

    There are fewer than twice `about` bins, and fewer than `about` only if the points are.
    """
    distinct = np.unique(values)
    offsets = distinct - distinct[0]
    if len(distinct) == 1:
        step = 1.0
    elif offsets[-1] < 2**53 and not (offsets % 1).any():
        step = float(np.gcd.reduce(offsets.astype(np.int64)))
    else:
        step = float(np.diff(distinct).min())
    steps = offsets / step
    if steps[-1] >= _MOST_POINTS or not np.allclose(steps, steps.round(), rtol=0, atol=1e-3):
        return None
    n_points = round(steps[-1]) + 1
    stride = max(1, n_points // about)
    return np.asarray(distinct[0] + step * (np.arange(0, n_points + stride, stride) - 0.5))
