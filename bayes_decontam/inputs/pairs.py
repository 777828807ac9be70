"""Verdicts on two systems at a time."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import IntArray
from bayes_decontam._base.verdicts import InputError, Verdict, listing
from bayes_decontam.inputs.duplicates import linked_sets
from bayes_decontam.inputs.index import RowIndex
from bayes_decontam.inputs.spelling import bare

WINS = {"first": 1.0, "second": 0.0, "tie": 0.5}
"""What each verdict is worth to the first system."""
MOST_SYSTEMS = 200
_SWAPPED = {"first": "second", "second": "first"}


class Pairs(NamedTuple):
    """`sides`, of shape (rows, 2), holds positions in `systems`."""

    systems: pd.Index
    sides: IntArray

    @property
    def leagues(self) -> IntArray:
        """By system: a number that those share which a chain of pairs connects."""
        return linked_sets(self.sides[:, 0], self.sides[:, 1], len(self.systems))

    def verdict(self) -> Verdict:
        """Whether all the systems can be ranked against each other."""
        leagues = self.leagues
        if not leagues.any():
            return Verdict("pairs", "pass", "Chains of pairs connect all the systems.")
        message = (
            f"No chain of pairs connects {listing(self.systems[leagues == 0])} with "
            f"{listing(self.systems[leagues > 0])}, so each is ranked within its own part only."
        )
        return Verdict("pairs", "note", message, "Judge some pairs across the parts.")

    def twins(self, question: IntArray) -> tuple[IntArray, IntArray]:
        """The rows whose pair a later row repeats in the other order, and those later rows."""
        low, high = np.sort(self.sides, axis=1).T
        keys = pd.DataFrame(
            {"q": question, "low": low, "high": high, "up": self.sides[:, 0] == low}
        )
        keys["run"] = keys.groupby(list(keys)).cumcount()
        keys = keys.reset_index()
        both = keys[keys["up"]].merge(keys[~keys["up"]], on=["q", "low", "high", "run"])
        kept, repeats = np.sort(both[["index_x", "index_y"]].to_numpy(), axis=1).T
        return kept, repeats


def read_pairs(pairs: Any, index: RowIndex) -> Pairs:
    """From a table with the names of each row's first and second system."""
    table = pd.DataFrame(index.select(pairs, "pairs"))
    if table.shape[1] != 2:
        raise InputError("pairs needs two columns: each row's first system, and its second.")
    codes, systems = pd.factorize(table.astype("str").to_numpy().ravel(), sort=True)
    sides = codes.reshape(-1, 2).astype(np.int32)
    if (bad := (sides < 0).any(axis=1) | (sides[:, 0] == sides[:, 1])).any():
        raise InputError(
            f"The pairs in rows {listing(index.names[bad])} name one system twice, or only one. "
            "Correct or drop those rows."
        )
    if len(systems) > MOST_SYSTEMS:
        raise InputError(
            f"pairs names {len(systems):,} systems, and the limit is {MOST_SYSTEMS}. Pass the "
            "systems' names, and not their answers."
        )
    return Pairs(pd.Index(list(systems)), sides)


def swapped(verdicts: pd.Series) -> pd.Series:
    """The same verdicts, on the pairs in the other order."""
    return verdicts.astype(object).map(lambda each: _SWAPPED.get(bare(each), each))


def wins_of(classes: pd.Index) -> np.ndarray:
    """What each class is worth to the first system."""
    if others := [name for name in classes if bare(name) not in WINS]:
        raise InputError(
            f"With pairs, a verdict is 'first', 'second' or 'tie', and not {listing(others)}. "
            "Map the verdicts to those words."
        )
    return np.array([WINS[bare(name)] for name in classes])
