"""The driver's sample of a Dask collection, and its way back to the other rows."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam._base.verdicts import InputError, listing
from bayes_decontam.cells.ladders import count_cells
from bayes_decontam.data.dask_pairs import LABELS, has_index
from bayes_decontam.data.dask_reading import Reading, as_inputs, find_classifiers
from bayes_decontam.data.dask_source import Partition, Source, Survey
from bayes_decontam.data.records import UNVERIFIED, Data, Rows
from bayes_decontam.data.sample import (
    REPEATED_NAMES,
    Drawn,
    SampleIndex,
    joined,
    strata_of,
    thinned,
)
from bayes_decontam.data.verified import with_verified

_EVALUATED = "predictions to evaluate"


@dataclass(frozen=True, eq=False)
class LiveIndex(SampleIndex):
    """A sample's index while its collections are at hand. It is saved as a `SampleIndex`."""

    source: Source
    reading: Reading

    attached = True

    def fetch(self, names: pd.Index) -> Rows:
        rows = self.source.reduce(partial(_named, self.reading, names), _joined)
        found = pd.Index([]) if rows is None else rows.index.names
        if not found.is_unique:
            raise InputError(REPEATED_NAMES)
        if len(absent := names[~names.isin(found)]):
            raise InputError(
                f"No labelled row is named {listing(absent)}. A row is named by its "
                f"{'index label' if self.by_label else 'position, from 0'}, and rows with a blank "
                "label are not part of the fit."
            )
        assert isinstance(rows, Rows)
        return rows


def _named(reading: Reading, names: pd.Index, partition: Partition) -> Rows | None:
    at = np.flatnonzero(partition.index.labelled_names.isin(names))
    return reading.rows(partition.only(at)) if len(at) else None


def _joined(parts: list[Rows | None]) -> Rows | None:
    found = [part for part in parts if part is not None]
    return joined(found) if found else None


def live_index(data: Data) -> LiveIndex:
    """The way to the collections behind data that have them."""
    assert isinstance(data.rows.index, LiveIndex)
    return data.rows.index


def draw(source: Source, reading: Reading) -> tuple[Rows, NDArray[Any]]:
    """Make one pass for the sample and for the counts by cell and label, balanced if need be."""
    n_rows = source.n_labelled
    (rows, position, coarseness), counts = source.reduce(
        partial(_drawn, reading, n_rows), partial(_merged, n_rows)
    )
    names, repeats = rows.index.names, _repeats(source, rows.index.names)
    if repeats and not has_index(source.inputs[LABELS]):
        names, repeats, source = pd.Index(position), False, replace(source, named_by=None)
    by_label, stratum = source.named_by is not None, strata_of(rows, coarseness).astype(np.int32)
    index = LiveIndex(names, None, by_label, stratum, coarseness, repeats, source, reading)
    frequency = None if len(position) == n_rows else rows.frequency
    return replace(rows, index=index, frequency=frequency), counts


def _drawn(reading: Reading, n_rows: int, partition: Partition) -> tuple[Drawn, Any]:
    rows, counts = reading.rows_and_counts(partition)
    if rows.balance is not None:
        counts = count_cells(rows.ladder, rows.rung, rows.given, counts.shape, rows.balance)
    return thinned([Drawn(rows, partition.position)], n_rows), counts


def _merged(n_rows: int, parts: list[tuple[Drawn, Any]]) -> tuple[Drawn, Any]:
    samples, counts = zip(*parts, strict=True)
    return thinned(samples, n_rows), sum(counts)


def _repeats(source: Source, names: pd.Index) -> bool:
    """Whether any of these names belongs to several rows. Others are checked when they are used."""
    if source.divisions is not None:
        return False
    return not names.is_unique or source.reduce(partial(_n_named, names), sum) > len(names)


def _n_named(names: pd.Index, partition: Partition) -> int:
    return int(partition.index.names.isin(names).sum())


def verified_classes(data: Data) -> pd.Series:
    """The verified rows, as `with_verified` takes them."""
    rows = data.rows
    at = np.flatnonzero(rows.verified != UNVERIFIED)
    return pd.Series(data.true_classes[rows.verified[at]], rows.index.names[at])


def redrawn(
    data: Data, predictions: Any
) -> tuple[Data, dict[str, tuple[IntArray, FloatArray | None]], bool]:
    """The data with a new sample, whose strata keep these classifiers' predictions apart too.

    Also returns their classes and probabilities for its lines, and whether there is one without
    a name.
    """
    index = live_index(data)
    old, inputs = index.source, as_inputs(_EVALUATED, predictions)
    survey = Survey.of({**old.inputs, **inputs}, old.named_by)
    source = Source.of(survey, old.classes)
    source.require_same_labels(old)
    preview = survey.previewed(data.classes)
    found, alone = find_classifiers(_EVALUATED, predictions, preview, data.classes)
    # Under keys that no classifier of the fit can have.
    own = index.reading.classifiers
    new = {f"{max(own, key=len, default='')}:{each.name}": each for each in found}
    reading = replace(index.reading, true_classes=data.true_classes, classifiers={**own, **new})
    fresh = with_verified(
        replace(data, rows=draw(source, reading)[0], checks=None), verified_classes(data)
    )
    rows = fresh.rows
    predicted, soft = dict(rows.predictions), dict(rows.probabilities)
    by_name = {each.name: (predicted.pop(key), soft.pop(key, None)) for key, each in new.items()}
    rows = replace(rows, predictions=predicted, probabilities=soft)
    return replace(fresh, rows=rows), by_name, alone
