"""What ladders that have levelled off say of the noise: the bound from the other side.

`kappa_upper` limits the noise from above whatever the overlap. A limit from below needs
irreducibility, here in the form that the odds of a ladder's impurity at least halve from its
middle rows to its top ones. Its labels can then improve by no more than they did between the two.
"""

import numpy as np

from bayes_decontam._base.arrays import BoolArray, FloatArray, IntArray
from bayes_decontam._base.limits import MANY_CLASSES

# The middle rows lie between these shares of a ladder, and the top rows above them.
_MIDDLE = (0.2, 0.6)
_LEAST_BAND_ROWS = 20
# How many times as many rows as the median class a leaking class must lose.
_STANDS_OUT = 2.5
_NEGLIGIBLE_ODDS = 0.005


def agreement_ceiling(counts: IntArray, *, z: float = 3.0) -> FloatArray:
    """Bound θ's diagonal from above, with a margin of `z` standard errors.

    A ladder that still improves fast, or is too short or too tied to tell, has a ceiling of 1.
    """
    bands = _bands(counts)
    (middle, top), variance = _odds_of_other_labels(bands)
    least = np.minimum(2 * top - middle, top) - z * np.sqrt(variance[0] + 4 * variance[1])
    judged = bands.sum(axis=2).min(axis=0) >= _LEAST_BAND_ROWS
    return np.where(judged, 1 / (1 + np.maximum(least, 0)), 1.0)


def leaking_classes(counts: IntArray) -> BoolArray:
    """The classes that lose far more rows than the median class does, and to many labels."""
    bands = _bands(counts)
    (_, top), variance = _odds_of_other_labels(bands)
    lost = np.maximum(top, _NEGLIGIBLE_ODDS)
    # In the normal course a large class loses many rows, and a small one a large share of them.
    label_counts = np.maximum(counts.sum(axis=(0, 1)), 1)
    usual = np.maximum(np.median(lost), np.median(lost * label_counts) / label_counts)
    stands_out = top - np.sqrt(variance[1]) > _STANDS_OUT * usual
    many = len(counts) > MANY_CLASSES
    if many:
        # Among so many ladders, some pass a margin of one standard error by chance.
        odds, rows = _STANDS_OUT * usual, bands[1].sum(axis=1)
        stands_out &= rows - np.diag(bands[1]) * (1 + odds) > 3 * np.sqrt(odds * rows)
    # A class that leaks into many labels keeps too few rows of its own to clear a margin here.
    levelled_off = agreement_ceiling(counts, z=0 if many else 1) < 1
    elsewhere = bands[1] * (1 - np.eye(len(counts)))
    widely = 2 * elsewhere.max(axis=1) < elsewhere.sum(axis=1)
    return np.asarray(stands_out & levelled_off & widely)


def _bands(counts: IntArray) -> IntArray:
    """The counts of the middle and of the top rows, with shape (2, ladder, given)."""
    sizes = counts.sum(axis=2)
    rank = (sizes.cumsum(axis=1) - sizes / 2) / np.maximum(sizes.sum(axis=1, keepdims=True), 1)
    band = np.digitize(rank, _MIDDLE)[..., None]
    return np.stack([(counts * (band == number)).sum(axis=1) for number in (1, 2)])


def _odds_of_other_labels(bands: IntArray) -> tuple[FloatArray, FloatArray]:
    """The rows with other labels for each row with the ladder's own, and that ratio's variance."""
    own = np.einsum("bkk->bk", bands)
    odds = (bands.sum(axis=2) - own + 0.5) / (own + 1)
    return odds, odds * (1 + odds) / (own + 1)
