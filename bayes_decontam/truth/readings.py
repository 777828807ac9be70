"""The ways in which the verified rows may bear on the others."""

from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import IntArray
from bayes_decontam._base.verdicts import Verdict
from bayes_decontam.data import UNVERIFIED, Data
from bayes_decontam.truth.evidence import Evidence

# Labels that are perfect on some rows are given up once other rows make that so unlikely.
_REFUTED = 0.01
# Rows that were picked by their labels seldom come out with just as many of each true class.
_EVEN_ODDS = 9.0
# An audit plan of this many rows all but surely has a safe-looking one.
_FEWEST_SUSPECTS = 30
# Beyond any normal score, so that every contested row counts as more doubtful than the others.
_APART = 20

ONLY_SUSPECTS = Verdict(
    "only_suspects",
    "note",
    "Only suspicious rows are verified, and what they show need not hold for the others. The "
    "interval spans the reading that it does, and the reading that it says nothing of them.",
    "Verify some rows from an audit plan, which covers safe-looking rows too.",
)


class Reading(NamedTuple):
    """The verified rows that are evidence, and those among them picked by their true class."""

    counted: IntArray
    by_true_class: IntArray
    weight: float = 1.0


def only_suspects(items: Evidence) -> bool:
    """Whether many rows are verified, and none in the safer half of its label's rows."""
    checked = items.checked
    if items.labels_alone or len(checked) < _FEWEST_SUSPECTS:
        return False
    doubt = pd.Series(items.rank + _APART * items.contested)
    return bool((doubt > doubt.groupby(items.given).transform("median")).to_numpy()[checked].all())


def readings_of(data: Data, items: Evidence) -> list[Reading]:
    """Those that fit what was stated and found."""
    rows = data.rows
    verified, mended = data.verified != UNVERIFIED, data.marked("maybe mended")
    stated, suspected = data.marked("by true class"), data.marked("maybe by true class")
    others = verified & ~mended
    right = np.mean((data.verified == rows.given)[others]) if others.any() else 1.0
    counted = [verified] * bool(right ** mended.sum() > _REFUTED) + [others] * bool(mended.any())
    # Later rows cannot refute that the first ones count, since they may only have been sorted.
    if (first := data.marked("maybe mended first")).any():
        counted.append(verified & ~first)
    counted += [np.zeros_like(verified)] * (only_suspects(items) and not mended.all(where=verified))
    by_class = [(stated, 1.0)]
    if suspected.any():
        even = data.evenly_verified(suspected)
        by_class.append((stated | suspected, _EVEN_ODDS if even else 1.0))
    return [
        Reading(np.flatnonzero(rows), np.flatnonzero(rows & picked), weight)
        for rows, (picked, weight) in product(counted, by_class)
    ]
