"""How a partition becomes `Rows`. All that could differ between partitions is settled first."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam._base.verdicts import InputError, Verdict
from bayes_decontam.cells.ladders import Cells
from bayes_decontam.data.additions import read_slices
from bayes_decontam.data.counting import placed
from bayes_decontam.data.dask_pairs import SCORES
from bayes_decontam.data.dask_source import Partition, Source
from bayes_decontam.data.predictions import (
    are_probabilities,
    is_one_classifier,
    read_classifier,
    refuse_odd_names,
)
from bayes_decontam.data.records import Rows
from bayes_decontam.inputs.containers import as_column
from bayes_decontam.inputs.index import RowIndex
from bayes_decontam.inputs.scores import read_scores
from bayes_decontam.inputs.votes import Lines, Votes, as_classes, long_columns, read_votes

BY, VOTES = "values of by", "votes"


def as_inputs(what: str, values: Any) -> dict[str, Any]:
    """The collections of one argument, which may be a mapping by name, by what to call them."""
    if isinstance(values, Mapping):
        return {_entry(what, name): each for name, each in values.items()}
    return {} if values is None else {what: values}


def _entry(what: str, name: Any) -> str:
    return f"{what} of {name!r}"


class Column(NamedTuple):
    """One of the inputs, or one of its columns."""

    what: str
    at: int | None = None

    def of(self, partition: Partition) -> Any:
        """Its values for the labelled rows."""
        values = partition.labelled(self.what)
        if self.at is None:
            return values
        return values.iloc[:, self.at] if isinstance(values, pd.DataFrame) else values[:, self.at]


def _columns(what: str, values: Any, preview: Partition) -> list[tuple[str, Column]]:
    """The named columns of a mapping or a table."""
    if isinstance(values, Mapping):
        return [(str(name), Column(_entry(what, name))) for name in values]
    table = preview.values[what]
    names = pd.DataFrame(table[:0]).columns
    return [(str(n), Column(what, at if table.ndim > 1 else None)) for at, n in enumerate(names)]


def find_voters(
    votes: Any, preview: Partition, classes: pd.Index, n_rows: int
) -> tuple[dict[str, Column], Verdict]:
    """The voters that add something, as far as a preview of the `n_rows` rows shows."""
    if long_columns(votes):
        raise InputError(
            "With Dask collections, the votes must have a column for each labeller, and not a "
            "line for each answer. Pivot them first."
        )
    columns = dict(_columns(VOTES, votes, preview))
    seen = preview.values.get(VOTES)
    if isinstance(votes, Mapping):
        seen = {name: column.of(preview) for name, column in columns.items()}
    kept, verdict = read_votes(seen, preview.index, classes, preview.given)
    if len(preview.given) < n_rows:
        message = f"{verdict.message} That is from a sample of {len(preview.given):,} rows."
        verdict = replace(verdict, message=message)
    return {name: columns[name] for name in ([] if kept is None else kept.voters)}, verdict


class Predictor(NamedTuple):
    """Where a classifier's predictions are, and whether they are probabilities."""

    name: str
    column: Column
    soft: bool


def find_classifiers(
    what: str, predictions: Any, preview: Partition, classes: pd.Index
) -> tuple[list[Predictor], bool]:
    """The classifiers among the inputs called `what`, and whether that is one without a name."""
    alone = what in preview.values and is_one_classifier(preview.values[what], classes)
    columns = [("classifier", Column(what))] if alone else _columns(what, predictions, preview)
    refuse_odd_names([name for name, _ in columns])
    found = [Predictor(n, at, are_probabilities(at.of(preview), classes)) for n, at in columns]
    return found, alone


class Slicing(NamedTuple):
    """Each value of `by` as a position among the `names`. A blank value has the key None."""

    names: pd.Index
    numbers: dict[Any, int]

    @classmethod
    def find(cls, source: Source) -> "Slicing":
        """Make a pass for the values that labelled rows have."""
        values = source.reduce(_slice_values, _merged_values)
        numbers, names = _read_slices(values)
        return cls(names, dict(zip(_keys(values), numbers.tolist(), strict=True)))

    def of(self, partition: Partition) -> IntArray:
        """Each labelled row's slice."""
        codes, values = pd.factorize(as_column(partition.labelled(BY), BY), use_na_sentinel=False)
        return np.array([self.numbers[key] for key in _keys(values)], np.int32)[codes]


def _keys(values: Any) -> list[Any]:
    return [None if pd.isna(value) else value for value in values.tolist()]


def _read_slices(values: pd.Series) -> tuple[IntArray, pd.Index]:
    return read_slices(values, RowIndex.of((), len(values)))


def _slice_values(partition: Partition) -> pd.Series:
    return _merged_values([as_column(partition.labelled(BY), BY)])


def _merged_values(columns: list[pd.Series]) -> pd.Series:
    values = pd.concat(columns, ignore_index=True)
    _read_slices(values)  # refuses too many, before they pile up
    return values.drop_duplicates()


@dataclass(frozen=True, eq=False)
class Reading:
    """What the driver settled.

    Attributes
    ----------
    voters, classifiers : mappings by their names in `Rows`
    balance : array of shape (slices, given), or None
        As in `Rows`.
    """

    classes: pd.Index
    true_classes: pd.Index
    cells: Cells
    slicing: Slicing | None = None
    balance: FloatArray | None = None
    voters: Mapping[str, Column] = field(default_factory=dict)
    classifiers: Mapping[str, Predictor] = field(default_factory=dict)

    def rows(self, partition: Partition) -> Rows:
        """The labelled rows, with none verified."""
        return self.rows_and_counts(partition)[0]

    def rows_and_counts(self, partition: Partition) -> tuple[Rows, IntArray]:
        """The rows, and their number by cell and label."""
        given, names = partition.given, partition.index.labelled_names
        scores = None
        if SCORES in partition.values:
            scores = read_scores(partition.values[SCORES], self.classes, partition.index)
        rows, counts = placed(self.cells, RowIndex(names, None, by_label=False), given, scores)
        part = None if self.slicing is None else self.slicing.of(partition)
        read = {
            key: read_classifier(
                column.of(partition), name, names, self.classes, self.true_classes, soft=soft
            )
            for key, (name, column, soft) in self.classifiers.items()
        }
        rows = replace(
            rows,
            predictions={key: predicted for key, (predicted, _) in read.items()},
            probabilities={key: each for key, (_, each) in read.items() if each is not None},
            votes=self._votes(partition) if self.voters else None,
            slice=part,
            balance=None if self.balance is None else self.balance[part, given],
        )
        return rows, counts

    def _votes(self, partition: Partition) -> Votes:
        columns = {name: as_column(at.of(partition), VOTES) for name, at in self.voters.items()}
        table = pd.DataFrame({name: each.reset_index(drop=True) for name, each in columns.items()})
        lines = Lines.read(table, None)
        named, _ = as_classes(lines.answer, self.classes)
        return lines.take(named >= 0).as_votes(named[named >= 0], partition.index.labelled_names)
