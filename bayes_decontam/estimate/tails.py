"""Overlap that the labels cannot show, judged from the tails of the scores.

Normal classes get ever purer along a ladder. With exponential or heavier tails the ratio of two
classes' densities stops growing, so the ladder levels off while still impure, just as noise makes
it do. The scores of a linear model keep the features' tails; those of a flexible one do not.
"""

import numpy as np
from scipy.special import ndtr

from bayes_decontam._base.arrays import FloatArray, IntArray

# Normal scores of ranks: the foot, the median, and one unit each of the middle and of the tail.
_RANKS = (-2.25, 0.0, -0.25, 0.75, 1.25, 2.25)
# The tail's span over the middle's is 1 for normal scores, and a little more as a ladder's foot
# is cut off. Its standard error, from the variances of normal quantiles, is this over √rows.
_NORMAL_RATIO = 1.2
_ERROR_OF_ONE_ROW = 3.8
_CLEAR_Z = 2.5
_LEAST_ROWS = 80


def tail_overlap(cuts: FloatArray, edges: FloatArray, ladder_sizes: IntArray) -> float:
    """Roughly the impurity that heavy tails leave atop the ladders; 0 if the tails look normal.

    `cuts` and `edges` are those of `Cells`.
    """
    # Tied scores have no tails to measure.
    usable = (ladder_sizes >= _LEAST_ROWS) & np.isfinite(cuts).all(axis=1)
    usable[usable] = (np.diff(cuts[usable]) > 0).all(axis=1)
    if not usable.any():
        return 0.0
    sizes = ladder_sizes[usable]
    heights = np.array([np.interp(_RANKS, edges, own) for own in cuts[usable]])
    foot, median, low, high, far, farthest = sizes @ heights / sizes.sum()
    tail = farthest - far
    if tail / (high - low) < _NORMAL_RATIO + _CLEAR_Z * _ERROR_OF_ONE_ROW / np.sqrt(sizes.sum()):
        return 0.0
    # An exponential tail of this scale, from each of up to two neighbours that lie as far
    # below the ladder's foot as its own class lies above.
    scale = tail / np.log(ndtr(-_RANKS[-2]) / ndtr(-_RANKS[-1]))
    odds = min(len(cuts) - 1, 2) * np.exp(-2 * (median - foot) / scale)
    return float(odds / (1 + odds))
