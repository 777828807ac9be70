"""The on, off and signal samples with their weights and slices, as one table of lines."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam._base.verdicts import InputError, listing
from bayes_decontam.inputs.columns import read_features
from bayes_decontam.inputs.containers import as_column, as_container
from bayes_decontam.inputs.index import RowIndex
from bayes_decontam.inputs.samples import stack_samples
from bayes_decontam.inputs.weights import Weights, read_weights

ON, OFF, SIGNAL = range(3)
ANY_SLICE = -1
MOST_SLICES = 2000


@dataclass(frozen=True, eq=False)
class Events:
    """The lines of all samples, one below the other. A line is one event, or several alike.

    Attributes
    ----------
    features : array, sparse matrix or pandas object
    sample : array of shape (lines,)
        `ON`, `OFF` or `SIGNAL`.
    slice : array of shape (lines,)
        Numbers from 0, or `ANY_SLICE` for a signal sample that has no `by`.
    slice_names : pandas.Index
    indexes, weights : dicts by the name of the sample
    """

    features: Any
    sample: IntArray
    slice: IntArray
    slice_names: pd.Index
    indexes: dict[str, RowIndex]
    weights: dict[str, Weights]

    @property
    def weight(self) -> FloatArray:
        """The weight of each of a line's events."""
        return np.concatenate([each.weight for each in self.weights.values()])

    @property
    def frequency(self) -> FloatArray:
        """The number of events in each line."""
        return np.concatenate([each.frequency for each in self.weights.values()])

    def slice_shares(self, sample: int) -> FloatArray:
        """How the weight of `ON` or `OFF` falls among the slices."""
        lines = self.sample == sample
        mass = (self.weight * self.frequency)[lines]
        return np.asarray(np.bincount(self.slice[lines], mass, len(self.slice_names)) / mass.sum())


def read_events(
    samples: dict[str, Any], *, by: Any, sample_weight: Any, frequencies: Any
) -> Events:
    """Check the samples and the options that give a value for each of their rows."""
    tables = {name: as_container(rows, f"rows of {name!r}") for name, rows in samples.items()}
    for name, table in tables.items():
        if table.shape[0] == 0:
            raise InputError(f"The sample {name!r} has no rows. Pass its events.")
    indexes = {name: RowIndex.of([samples[name]], tables[name].shape[0]) for name in samples}
    options = {"by": by, "sample_weight": sample_weight, "frequencies": frequencies}
    covariate, weight, frequency = (_by_sample(*option, tables) for option in options.items())
    weights = {
        name: read_weights(index, weight.get(name), frequency.get(name), of=name)
        for name, index in indexes.items()
    }
    named = [value for value in options.values() if isinstance(value, str)]
    _, features = stack_samples(
        {name: read_features(_without(named, table)) for name, table in tables.items()}
    )
    sample = np.repeat(np.arange(len(tables)), [table.shape[0] for table in tables.values()])
    if by is None:
        slices, names = np.where(sample == SIGNAL, ANY_SLICE, 0), pd.Index(["all"])
    else:
        slices, names = _slices(covariate, indexes, len(sample))
    events = Events(features, sample, slices, names, indexes, weights)
    if not events.slice_shares(ON) @ events.slice_shares(OFF):
        raise InputError(
            "No value of by occurs in both on and off: on has "
            f"{listing(names[events.slice_shares(ON) > 0])}. Name conditions that both samples "
            "share, spelled alike, or merge values until they do."
        )
    return events


def _without(columns: list[str], table: Any) -> Any:
    return (
        table.drop(columns=columns, errors="ignore") if isinstance(table, pd.DataFrame) else table
    )


def _by_sample(option: str, value: Any, tables: dict[str, Any]) -> dict[str, Any]:
    """An option's values under the name of each sample that has some."""
    if value is None:
        return {}
    example = f"{option}={{'on': ..., 'off': ...}}"
    if isinstance(value, str):
        frames = {name: table for name, table in tables.items() if isinstance(table, pd.DataFrame)}
        found = {name: frame[value] for name, frame in frames.items() if value in frame}
        if not found:
            raise InputError(
                f"{option} names the column {value!r}, which no sample has. Name a column of the "
                f"frames, or pass the values as {example}."
            )
        return found
    if not isinstance(value, Mapping):
        raise InputError(
            f"{option} must say which sample its values belong to. Pass {example}, or the name "
            "of a column of the frames."
        )
    if unknown := [name for name in value if name not in tables]:
        raise InputError(
            f"{option} has values for {listing(unknown)}, but the samples are {listing(tables)}."
        )
    return {name: values for name, values in value.items() if values is not None}


def _slices(
    covariate: dict[str, Any], indexes: dict[str, RowIndex], n_lines: int
) -> tuple[IntArray, pd.Index]:
    if absent := [name for name in ("on", "off") if name not in covariate]:
        raise InputError(f"by has no values for {listing(absent)}. Give them for both on and off.")
    columns = []
    for name in filter(covariate.__contains__, indexes):
        what = f"values of by for {name!r}"
        columns.append(as_column(indexes[name].select(covariate[name], what), what))
    values = pd.concat(columns, ignore_index=True).infer_objects()
    n_compared = len(columns[ON]) + len(columns[OFF])
    # Narrow ranges, as a drift inside a range would still pass for signal.
    n_ranges = int(np.clip(np.sqrt(n_compared), 2, MOST_SLICES - 1))
    if values.dtype.kind in "iufmM" and values.nunique() > 2 * n_ranges:
        values = pd.qcut(values.replace([-np.inf, np.inf], np.nan), n_ranges, duplicates="drop")
        values = values.cat.remove_unused_categories()
    numbers, names = pd.factorize(values, sort=values.dtype != object, use_na_sentinel=False)
    if len(names) > MOST_SLICES:
        raise InputError(
            f"by has {len(names):,} values, and the limit is {MOST_SLICES:,}. Merge values that "
            "stand for like conditions."
        )
    padded = np.pad(numbers, (0, n_lines - len(numbers)), constant_values=ANY_SLICE)
    return padded, pd.Index(list(map(str, names)))
