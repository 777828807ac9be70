"""A bounded sample that stands for rows which no process can hold.

The strata are as fine as the bound allows, and each one's frequencies add up to its exact count. So
whatever depends only on a row's cell, label, slice and predicted classes has no sampling error.
A row's random number is a hash of its position, which lets samples of partitions be merged in any
grouping, and gives the same lines when a lost task is run again.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam._base.grouping import group
from bayes_decontam._base.verdicts import InputError, listing
from bayes_decontam.data.records import Data, Rows
from bayes_decontam.inputs.index import RowIndex
from bayes_decontam.inputs.votes import Votes

MOST_LINES, FEWEST_LINES = 100_000, 20_000
_MOST_VALUES = 5_000_000
# The lines that a small stratum may expect, and so many lines allow one stratum.
_LEAST_IN_STRATUM, _LINES_PER_STRATUM = 6, 5
_LINES_PER_AUDITED = 5
COARSEST = 4
NAMED = -1
"""The stratum of a line that was asked for by name, and stands for itself alone."""
REPEATED_NAMES = (
    "Rows cannot be named, because the index repeats, as one that restarts in each partition "
    "does. Fit again after set_index('id'), or with labels.to_dask_array(), which names each row "
    "by its position."
)


@dataclass(frozen=True, eq=False)
class SampleIndex(RowIndex):
    """The names of a sample's lines, and how they were drawn.

    Attributes
    ----------
    stratum : array of shape (lines,)
    coarseness : int
        0 for the finest strata.
    repeats : bool
        Whether some name belongs to several rows of the collection. Without `by_label`, that
        marks a file that held only counts, for each of which a line stands.
    """

    stratum: IntArray
    coarseness: int
    repeats: bool

    attached: ClassVar[bool] = False

    def require_rows(self) -> None:
        """Refuse a task on rows, if the lines are only counts."""
        if self.repeats and not self.by_label:
            raise InputError(
                "This needs single rows, and an earlier release saved only this fit's counts. "
                "Fit again from the Dask collections."
            )

    def locate(self, row_names: Any) -> IntArray:
        self.require_rows()
        if self.repeats:
            raise InputError(REPEATED_NAMES)
        return super().locate(row_names)

    def fetch(self, names: pd.Index) -> Rows:
        """The collection's rows of these names, which the sample lacks."""
        raise _detached(
            f"Verifying rows outside the fit's sample ({listing(names)})",
            " The rows that plan_audit picks are always inside.",
        )


def _detached(task: str, otherwise: str = "") -> InputError:
    """The refusal of a task that needs the collections, which a file does not hold."""
    return InputError(
        f"{task} needs the Dask collections, and a saved fit keeps only their counts and a sample. "
        f"Fit again from the collections, with the same verified rows.{otherwise}"
    )


def is_sample(data: Data) -> bool:
    """Whether the rows of these data are a sample of a Dask collection."""
    return isinstance(data.rows.index, SampleIndex)


def reaches_every_row(data: Data) -> bool:
    """Whether all the rows are held, or else the collections that hold them."""
    return getattr(data.rows.index, "attached", True)


def require_collections(data: Data, task: str) -> None:
    """Refuse a task that a loaded fit from Dask collections cannot do."""
    if isinstance(index := data.rows.index, SampleIndex) and not index.attached:
        index.require_rows()
        raise _detached(task)


def require_every_row(data: Data, task: str) -> Rows:
    """Return the rows, or refuse a task that a sample of them cannot serve."""
    if is_sample(data):
        raise InputError(
            f"{task} needs every row in one process, but the input was a Dask collection, of "
            "which only a sample is held. Fit from arrays or a Parquet file instead, if need be "
            "with a random part of the rows."
        )
    return data.rows


def check_audit_size(rows: Rows, size: int) -> None:
    """Refuse an audit that would use up the lines that must go on standing for the rest."""
    if not isinstance(rows.index, SampleIndex) or rows.frequency is None:
        return
    rows.index.require_rows()
    if size > (most := len(rows.given) // _LINES_PER_AUDITED):
        raise InputError(
            f"This audit takes more than {most:,} rows, the most that a fit from Dask collections "
            "picks from its sample. Ask for fewer rows or a greater width. Any further rows that "
            "you pick at random can be passed to update."
        )


class Drawn(NamedTuple):
    """Weighted lines, with the position of each in the whole collection."""

    rows: Rows
    position: IntArray
    coarseness: int = 0


def n_lines_for(rows: Rows) -> int:
    """How many lines to draw evenly. Small strata add about as many again at most."""
    width = sum(each.shape[1] for each in (rows.scores, *rows.probabilities.values()))
    width += 0 if rows.votes is None else len(rows.votes.voters)
    return int(np.clip(_MOST_VALUES // max(width, 1), FEWEST_LINES, MOST_LINES))


def thinned(parts: Sequence[Drawn], n_rows: int) -> Drawn:
    """One sample from the rows, or the samples, of partitions of a collection of `n_rows`."""
    rows = joined([part.rows for part in parts])
    position = np.concatenate([part.position for part in parts])
    n_lines, coarseness = n_lines_for(rows), max(part.coarseness for part in parts)
    stratum = strata_of(rows, coarseness)
    while stratum.max() >= n_lines // _LINES_PER_STRATUM and coarseness < COARSEST:
        coarseness += 1
        stratum = strata_of(rows, coarseness)
    sizes = np.bincount(stratum, rows.frequency).round()
    uniform = _hashed_uniform(position)
    # The limit only falls as strata grow or merge, so no row that was dropped is wanted later.
    limit = np.ones(len(sizes))
    np.minimum.at(limit, stratum, uniform)
    limit = np.maximum(limit, np.maximum(n_lines / n_rows, _LEAST_IN_STRATUM / sizes))
    kept = np.flatnonzero(uniform <= limit[stratum])
    frequency = (sizes / np.bincount(stratum[kept]))[stratum[kept]]
    return Drawn(replace(taken(rows, kept), frequency=frequency), position[kept], coarseness)


def singled_out(sample: Rows, names: pd.Index) -> Rows:
    """The sample with these rows in it, each standing for itself alone.

    What is found out about one row must not count for thousands. The other lines of its stratum
    make up the difference, or those of a wider stratum if it was the last.
    """
    index, rows = sample.index, sample
    assert isinstance(index, SampleIndex)
    if sample.frequency is None or index.repeats:
        return sample
    stratum, frequency = index.stratum.copy(), sample.sizes.astype(float)
    if len(absent := names[~names.isin(index.names)]):
        fetched = index.fetch(absent)
        rows = joined([sample, replace(fetched, frequency=np.zeros(len(absent)))])
        stratum = np.pad(stratum, (0, len(absent)))
        frequency = np.pad(frequency, (0, len(absent)))
    at = rows.index.names.get_indexer(names)
    stratum[at] = NAMED
    drawn, at = stratum != NAMED, at[frequency[at] != 1]
    for coarseness in range(index.coarseness, COARSEST + 1):
        member = strata_of(rows, coarseness)
        held = np.bincount(member, frequency * drawn)
        settled, at = at[held[member[at]] > 0], at[held[member[at]] == 0]
        spare = np.bincount(member[settled], frequency[settled] - 1, len(held))
        frequency[drawn] *= 1 + spare[member[drawn]] / held[member[drawn]]
        frequency[settled] = 1
        if not len(at):
            break
    index = replace(index, names=rows.index.names, stratum=stratum)
    return replace(rows, index=index, frequency=frequency)


def as_simple_sample(data: Data) -> tuple[Data, IntArray]:
    """The data with lines of equal weight only, for steps that take no frequencies; and which."""
    rows = data.rows
    sizes = rows.sizes.astype(float)
    usual = sizes @ sizes / sizes.sum()
    at = np.flatnonzero(_hashed_uniform(np.arange(len(sizes))) <= sizes / usual)
    return replace(data, rows=replace(taken(rows, at), frequency=None)), at


def _hashed_uniform(position: IntArray) -> FloatArray:
    return np.asarray(pd.util.hash_array(position + 1) / 2.0**64)


def strata_of(rows: Rows, coarseness: int) -> IntArray:
    """Each line's stratum. Those of one coarseness lie within those of the next."""
    keys: list[Any] = [rows.given]
    if rows.slice is not None:
        keys = [rows.slice] if coarseness == COARSEST else [rows.slice, rows.given]
    if coarseness <= 3:
        keys.append(rows.ladder == rows.given)
    if coarseness <= 2:
        keys.append(rows.rung)
        for predicted in rows.predictions.values():
            keys += [predicted == rows.given, predicted == rows.ladder]
    if coarseness <= 1:
        keys += [rows.ladder, *rows.predictions.values()]
    if coarseness == 0 and rows.votes is not None:
        row, _, named = rows.votes.answers
        backing = np.bincount(row, np.where(named == rows.given[row], 1, -1), len(rows.given))
        keys.append(np.clip(backing, -2, 2).astype(np.int8) + 2)
    return group(keys)[0]


def taken(rows: Rows, at: IntArray) -> Rows:
    """Some of the rows."""
    index = RowIndex(rows.index.labelled_names[at], None, rows.index.by_label)
    votes = None if rows.votes is None else rows.votes.take(at)
    return _combined([rows], lambda arrays: arrays[0][at], index, votes)


def joined(parts: Sequence[Rows]) -> Rows:
    """The rows of the parts, one after another."""
    first, *others = parts
    if not others:
        return first
    names = first.index.labelled_names.append([part.index.labelled_names for part in others])
    votes = first.votes
    if votes is not None:
        tables = [part.votes.table for part in parts if part.votes is not None]
        votes = Votes(votes.voters, sparse.vstack(tables, format="csr"))
    return _combined(parts, np.concatenate, RowIndex(names, None, first.index.by_label), votes)


def _combined(
    parts: Sequence[Rows], combine: Callable[[list[Any]], Any], index: RowIndex, votes: Votes | None
) -> Rows:
    changed: dict[str, Any] = {}
    for name in (field.name for field in fields(Rows)):
        values = [getattr(part, name) for part in parts]
        if isinstance(values[0], np.ndarray):
            changed[name] = combine(values)
        elif isinstance(values[0], dict):
            changed[name] = {key: combine([each[key] for each in values]) for key in values[0]}
    return replace(parts[0], index=index, votes=votes, **changed)
