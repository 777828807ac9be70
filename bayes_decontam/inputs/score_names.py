"""Which class a column of scores is named after."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import IntArray
from bayes_decontam.inputs.labels import UNKNOWN, match_classes
from bayes_decontam.inputs.spelling import spelling_key

_CLASSES_TRIED = 4


def is_numbering(columns: Sequence[Any]) -> bool:
    """Whether the columns are 0, 1, 2, ..., as pandas names those of an array."""
    return list(columns) == list(range(len(columns)))


def named_classes(columns: Sequence[Any], classes: pd.Index, *, partly: bool = False) -> IntArray:
    """The class that each column is named after, or a negative number.

    Text around the names, as in "p_cat" and "p_dog", is ignored if it alone serves for all the
    classes, or under `partly` for the most.
    """
    if isinstance(columns, range) or (is_numbering(columns) and set(columns) != set(classes)):
        return np.full(len(columns), UNKNOWN)
    positions = match_classes(list(columns), classes)
    n_named = len(set(positions[positions >= 0]))
    if n_named == len(classes):
        return positions
    keys = [spelling_key(name) for name in columns]
    served = _affixes(keys, [spelling_key(name) for name in classes])
    most = max(served.values(), default=0)
    best = [affixes for affixes, count in served.items() if count == most]
    if len(best) != 1 or most < (max(n_named + 1, 2) if partly else len(classes)):
        return positions
    before, after = best[0]
    names = [" ".join(str(name).split()) for name in columns]
    # Cut from the name itself where that can be done, since letter case may tell classes apart.
    cores = [
        (name if len(name) == len(key) else key)[len(before) : len(key) - len(after)]
        if key.startswith(before) and key.endswith(after)
        else ""
        for name, key in zip(names, keys, strict=True)
    ]
    return match_classes(cores, classes)


def _affixes(columns: list[str], classes: list[str]) -> dict[tuple[str, str], int]:
    """For each text before and after a class's name, the number of classes with such a column."""
    found = {
        (column[: match.start()], column[match.end() :])
        for name in classes[:: max(1, len(classes) // _CLASSES_TRIED)]
        for column in columns
        for match in re.finditer(re.escape(name), column)
    }
    present = set(columns)
    return {(a, b): sum(a + name + b in present for name in classes) for a, b in found}
