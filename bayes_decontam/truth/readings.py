"""The ways in which the verified rows may bear on the others."""

from itertools import product
from typing import NamedTuple

import numpy as np

from bayes_decontam._base.arrays import IntArray
from bayes_decontam.data import UNVERIFIED, Data

# Labels that are perfect on some rows are given up once other rows make that so unlikely.
_REFUTED = 0.01


class Reading(NamedTuple):
    """The verified rows that are evidence, and those among them picked by their true class."""

    counted: IntArray
    by_true_class: IntArray


def readings_of(data: Data) -> list[Reading]:
    """Those that fit what was stated and found."""
    rows = data.rows
    verified, mended = data.verified != UNVERIFIED, data.marked("maybe mended")
    stated, suspected = data.marked("by true class"), data.marked("maybe by true class")
    others = verified & ~mended
    right = np.mean((data.verified == rows.given)[others]) if others.any() else 1.0
    counted = [verified] * bool(right ** mended.sum() > _REFUTED) + [others] * bool(mended.any())
    by_class = [stated] + [stated | suspected] * bool(suspected.any())
    return [Reading(*map(np.flatnonzero, each)) for each in product(counted, by_class)]
