"""The Dask collections behind a fit, and the way to run a function on each of their partitions."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from dask.base import compute
from dask.delayed import delayed

from bayes_decontam._base.arrays import IntArray
from bayes_decontam._base.verdicts import InputError
from bayes_decontam.data.dask_pairs import (
    LABELS,
    SCORES,
    Values,
    n_rows_of,
    paired_partitions,
    stacked,
)
from bayes_decontam.inputs.containers import take_rows
from bayes_decontam.inputs.index import RowIndex
from bayes_decontam.inputs.labels import BLANK, class_positions, match_classes, tally_labels

_PREVIEWED_ROWS, _PREVIEWED_VALUES = 50_000, 2_000_000
_FAN_IN = 8
_UNCHANGED = "The collections must not change after the fit: fit again, or .persist() them first."


@dataclass(frozen=True, eq=False)
class Partition:
    """What a worker sees: each input's values, and where the labelled rows are among them."""

    values: Values
    index: RowIndex
    given: IntArray
    position: IntArray

    @classmethod
    def of(cls, values: Values, names: pd.Index, classes: pd.Index, first_row: int = 0) -> Self:
        """Read the labels. The values are paired already, so they are selected by position."""
        given = class_positions(values[LABELS], classes, LABELS)
        at = np.flatnonzero(given != BLANK)
        index = RowIndex(names, None if len(at) == len(given) else at, by_label=False)
        return cls(values, index, given[at], first_row + at)

    def only(self, at: IntArray) -> "Partition":
        """Some of the labelled rows."""
        kept = at if self.index.labelled is None else self.index.labelled[at]
        values = {what: take_rows(each, kept) for what, each in self.values.items()}
        index = RowIndex(self.index.names[kept], None, by_label=False)
        return Partition(values, index, self.given[at], self.position[at])

    def labelled(self, what: str) -> Any:
        """One input's values for the labelled rows."""
        return self.index.select(self.values[what], what)


class Survey(NamedTuple):
    """What a first pass finds in each partition, before the classes are known.

    Attributes
    ----------
    ends : list
        The first and last name, where the names rise throughout a partition, or else None.
    preview : dict
        A few rows from every partition, of all the inputs but the scores.
    """

    inputs: Mapping[str, Any]
    named_by: str | None
    parts: list[Any]
    lengths: tuple[int, ...]
    tallies: tuple[dict[Any, int], ...]
    ends: tuple[tuple[Any, Any] | None, ...]
    preview: Values

    @classmethod
    def of(cls, inputs: Mapping[str, Any], named_by: str | None) -> Self:
        """Pair the inputs and make the pass. The rows go by the index of the input `named_by`."""
        parts = paired_partitions(inputs)
        found = compute(*(delayed(_survey)(part, named_by, len(parts)) for part in parts))
        lengths, tallies, ends, previews = zip(*found, strict=True)
        previews = tuple(each for each, n in zip(previews, lengths, strict=True) if n) or previews
        preview = {what: stacked([each[what] for each in previews]) for what in previews[0]}
        return cls(inputs, named_by, parts, lengths, tallies, ends, preview)

    @property
    def tally(self) -> Counter[Any]:
        """The count of each label, as it is written."""
        total: Counter[Any] = Counter()
        for tally in self.tallies:
            total.update(tally)
        return total

    def previewed(self, classes: pd.Index) -> Partition:
        """The preview, as if it were a partition."""
        return Partition.of(self.preview, pd.RangeIndex(len(self.preview[LABELS])), classes)


def _survey(values: Values, named_by: str | None, n_parts: int) -> tuple[Any, ...]:
    n_rows, ends = n_rows_of(values), None
    if named_by and n_rows:
        names = values[named_by].index
        ends = (names[0], names[-1]) if names.is_monotonic_increasing and names.is_unique else None
    others = {what: each for what, each in values.items() if what != SCORES}
    width = sum(int(np.prod(each.shape[1:])) for each in others.values())
    wanted = -(-min(_PREVIEWED_ROWS, _PREVIEWED_VALUES // width) // n_parts)
    at = np.linspace(0, n_rows - 1, min(wanted, n_rows)).round().astype(int)
    preview = {what: take_rows(each, at) for what, each in others.items()}
    return n_rows, tally_labels(values[LABELS]), ends, preview


class _Piece(NamedTuple):
    """A partition that holds labelled rows."""

    values: Any
    first_row: int
    n_rows: int
    n_labelled: int
    ends: tuple[Any, Any] | None


@dataclass(frozen=True, eq=False, repr=False)
class Source:
    """Paired collections. Every pass reads them anew, so nothing stays on the workers.

    Attributes
    ----------
    inputs : mapping
        The user's collections, by what refusals call them.
    named_by : str or None
        The input whose index names the rows, or None if they are named by position.
    """

    inputs: Mapping[str, Any]
    classes: pd.Index
    named_by: str | None
    pieces: list[_Piece]
    tally: Counter[Any]

    @classmethod
    def of(cls, survey: Survey, classes: pd.Index) -> Self:
        """Keep the partitions that hold a labelled row."""
        n_labelled = [
            int(np.dot(match_classes(list(tally), classes) != BLANK, list(tally.values())))
            for tally in survey.tallies
        ]
        first_rows = np.cumsum([0, *survey.lengths[:-1]]).tolist()
        columns = survey.parts, first_rows, survey.lengths, n_labelled, survey.ends
        pieces = [_Piece(*each) for each in zip(*columns, strict=True)]
        pieces = [each for each in pieces if each.n_labelled]
        return cls(survey.inputs, classes, survey.named_by, pieces, survey.tally)

    @property
    def n_labelled(self) -> int:
        """The rows that have a label."""
        return sum(piece.n_labelled for piece in self.pieces)

    @property
    def divisions(self) -> tuple[Any, ...] | None:
        """Each partition's first name and then the very last, if the names rise throughout."""
        if self.named_by is None:
            last = self.pieces[-1]
            return (*(piece.first_row for piece in self.pieces), last.first_row + last.n_rows - 1)
        ends = [piece.ends for piece in self.pieces if piece.ends is not None]
        if len(ends) < len(self.pieces) or any(a[1] >= b[0] for a, b in pairwise(ends)):
            return None
        return (*(first for first, _ in ends), ends[-1][1])

    def require_same_labels(self, earlier: "Source") -> None:
        """Refuse collections that have changed since they were counted."""
        if self.tally != earlier.tally:
            raise InputError(f"The labels are no longer those that were counted. {_UNCHANGED}")

    def map(self, function: Callable[..., Any], *by_piece: Any) -> list[Any]:
        """A delayed ``function(partition, *its items of by_piece)`` for each partition.

        Bind what they all share to the function, which is sent to each worker once.
        """
        shared = delayed(_OnPartition(function, self.classes, self.named_by), traverse=False)
        return [
            delayed(_run)(shared, piece.values, piece.first_row, piece.n_rows, *own)
            for piece, *own in zip(self.pieces, *by_piece, strict=True)
        ]

    def reduce(self, function: Callable[..., Any], merge: Callable[[list[Any]], Any]) -> Any:
        """Map, and merge neighbours a few at a time, so that no process holds all the results."""
        level = self.map(function)
        while len(level) > 1:
            level = [
                delayed(merge)(level[at : at + _FAN_IN]) for at in range(0, len(level), _FAN_IN)
            ]
        return level[0].compute()


@dataclass(frozen=True, eq=False)
class _OnPartition:
    function: Callable[..., Any]
    classes: pd.Index
    named_by: str | None


def _run(task: _OnPartition, values: Values, first_row: int, n_rows: int, *own: Any) -> Any:
    if n_rows_of(values) != n_rows:
        raise InputError(
            f"A partition that held {n_rows:,} rows now holds {n_rows_of(values):,}. {_UNCHANGED}"
        )
    names = pd.RangeIndex(first_row, first_row + n_rows)
    if task.named_by is not None:
        names = values[task.named_by].index
    return task.function(Partition.of(values, names, task.classes, first_row), *own)
