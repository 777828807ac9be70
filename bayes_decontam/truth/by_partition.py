"""A fit's answers by row for a Dask collection, as lazy frames.

All that is learnt from rows is learnt from the driver's sample. A `RowRule` carries that to the
workers, so a row's answer does not depend on the partition that holds it.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import BoolArray, FloatArray, IntArray, normalise
from bayes_decontam.data import UNVERIFIED, Data, Rows
from bayes_decontam.data.dask_reading import Reading
from bayes_decontam.data.dask_rows import live_index
from bayes_decontam.data.dask_source import Partition
from bayes_decontam.data.sample import taken
from bayes_decontam.inputs.duplicates import row_keys
from bayes_decontam.truth import evidence
from bayes_decontam.truth.class_conditional import RowModel
from bayes_decontam.truth.classes import TrueClasses, with_known
from bayes_decontam.truth.classifiers import Classifier, classifiers_of
from bayes_decontam.truth.design import Coefficients, Terms
from bayes_decontam.truth.evidence import Evidence
from bayes_decontam.truth.label_issues import Table
from bayes_decontam.truth.model import probabilities_at

# So many of the sample's lines travel with a rule, fewer with many classes.
_MOST_PEERS, _FEWEST_PEERS, _PEER_VALUES = 10_000, 2_000, 200_000
# Log odds lie within ±70, as `_odds` floors the probabilities.
_SPAN = 300.0
# Factors grow as odds shrink, so a line whose log odds differ by more than this is no guide.
_NEAR = 0.3
# A row takes many times its scores to work out, so a partition goes a little at a time.
_SCORES_PER_STEP = 150_000


def lazy_table(truth: TrueClasses, table: Table) -> Any:
    """A Dask DataFrame of `table` for every labelled row. Nothing is read until it is computed."""
    index, rule = live_index(truth.data), RowRule.of(truth)
    one_line = taken(truth.data.rows, np.arange(1))
    parts = index.source.map(partial(_partition_table, rule, index.reading, table))
    meta = rule.table(one_line, table).iloc[:0]
    # Or Dask would turn a column of class names into text, numbers too.
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_delayed(parts, meta, index.source.divisions, verify_meta=False)


def _partition_table(
    rule: "RowRule", reading: Reading, table: Table, partition: Partition
) -> pd.DataFrame:
    n_rows = len(partition.given)
    step = max(_SCORES_PER_STEP // len(reading.classes), _FEWEST_PEERS)
    steps = (np.arange(start, min(start + step, n_rows)) for start in range(0, n_rows, step))
    return pd.concat([rule.table(reading.rows(partition.only(at)), table) for at in steps])


class _Averaging(NamedTuple):
    """The factors from a class's odds at the mean coefficients to those in the mean over the draws.

    One process finds them by stratum. Here each class of a row takes the factor of the sample's
    line with the nearest odds, among those of the row's kind.
    """

    kinds: pd.Index
    places: FloatArray
    factors: FloatArray

    @classmethod
    def of(cls, kinds: IntArray, odds: FloatArray, factors: FloatArray) -> Self:
        numbers, distinct = pd.factorize(kinds)
        places = _places(numbers, odds).ravel()
        order = np.argsort(places)
        return cls(pd.Index(distinct), places[order], factors.ravel()[order])

    def nearest(self, kinds: IntArray, odds: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The factors, and how far away in log odds each was found."""
        places = _places(self.kinds.get_indexer(pd.Index(kinds)), odds)
        at = np.searchsorted((self.places[1:] + self.places[:-1]) / 2, places)
        return self.factors[at], np.abs(self.places[at] - places)


def _kinds(items: Evidence) -> list[IntArray]:
    """Each item's kind under three definitions at most, from the coarsest to the finest."""
    finer = [each.predicted for each in items.classifiers]
    finer += [] if items.slice is None else [items.slice]
    keys = [items.given, items.given == items.top, items.top, *finer]
    return [row_keys(np.column_stack(keys[:n])) for n in sorted({2, 3, len(keys)})]


def _odds(probabilities: FloatArray, items: Evidence) -> FloatArray:
    """Of each class against the label."""
    floored = probabilities.astype(float) + 1e-30
    return np.asarray(floored / np.take_along_axis(floored, items.given[:, None], axis=1))


def _places(kinds: IntArray, odds: FloatArray) -> FloatArray:
    """Log odds on one line, where each kind and class lies far from the others."""
    n_columns = odds.shape[1]
    block = kinds[:, None] * n_columns + np.arange(n_columns)
    return np.asarray(block * _SPAN + np.log(odds))


class _TruthModelRule(NamedTuple):
    """The truth model, with the lines of the sample among which further rows are ranked."""

    peers: Evidence
    terms: Terms
    coefficients: Coefficients
    averagings: list[_Averaging]

    @classmethod
    def of(cls, truth: TrueClasses, none: Rows) -> Self:
        model = truth.model()
        items = model.evidence
        unverified = np.flatnonzero(items.verified == UNVERIFIED)
        at = _spread(items, unverified if len(unverified) else items.row)
        peers = replace(items.take(at), row_models=[m.on(none, []) for m in items.row_models])
        odds = _odds(model.typical_rows()[at], peers)
        factors = _odds(truth.probabilities()[at], peers) / odds
        averagings = [_Averaging.of(kinds, odds, factors) for kinds in _kinds(peers)]
        return cls(peers, model.terms, model.typical, averagings)

    def probabilities(self, data: Data, classifiers: list[Classifier]) -> FloatArray:
        items = evidence.of_rows(data, None, classifiers, like=self.peers)
        odds = _odds(probabilities_at(self.coefficients, self.terms, items), items)
        factors, reach = np.ones(odds.shape), _SPAN / 2
        for averaging, kinds in zip(self.averagings, _kinds(items), strict=True):
            found, distance = averaging.nearest(kinds, odds)
            factors, reach = np.where(distance < reach, found, factors), _NEAR
        return normalise(odds * factors).astype(np.float32)


@dataclass(frozen=True, eq=False)
class RowRule:
    """What a worker needs to give a row its probabilities.

    Attributes
    ----------
    data : Data
        Without its rows.
    classifiers : list of str
        The names of those that differ.
    verified : Series
        By name, the position of the true class.
    """

    data: Data
    classifiers: list[str]
    verified: pd.Series
    pure: BoolArray
    model: _TruthModelRule | RowModel

    @classmethod
    def of(cls, truth: TrueClasses) -> Self:
        """Learn from the sample what one process would learn from all the rows."""
        data, rows, classifiers = truth.data, truth.data.rows, truth.classifiers
        by_name, none = classifiers_of(rows), taken(rows, np.arange(0))
        names = [next(n for n in by_name if by_name[n].equals(c)) for c in classifiers]
        model: _TruthModelRule | RowModel
        if truth.noise == "hard-cases":
            model = _TruthModelRule.of(truth, none)
        else:
            model = RowModel(data, truth.require_draws("This"), classifiers).on(none, [])
        checked = rows.verified != UNVERIFIED
        verified = pd.Series(rows.verified[checked], rows.index.names[checked])
        return cls(replace(data, rows=none), names, verified, truth.assumptions.pure, model)

    def table(self, rows: Rows, table: Table) -> pd.DataFrame:
        """The table for these rows."""
        if len(self.verified):
            at = self.verified.index.get_indexer(rows.index.names)
            rows = replace(rows, verified=np.append(self.verified, UNVERIFIED)[at])
        data, by_name = replace(self.data, rows=rows), classifiers_of(rows)
        classifiers = [by_name[name] for name in self.classifiers]
        if isinstance(self.model, RowModel):
            found = self.model.on(rows, classifiers).all_rows()[1]
        else:
            found = self.model.probabilities(data, classifiers)
        return table(data, with_known(found, rows, self.pure))


def _spread(items: Evidence, among: IntArray) -> IntArray:
    """A few of these items from each side, evenly through the ranks of doubt."""
    most = int(np.clip(_PEER_VALUES // items.before.shape[1], _FEWEST_PEERS, _MOST_PEERS)) // 2
    order = among[np.argsort(items.rank[among])]
    agrees = (items.given == items.top)[order]
    sides = order[agrees], order[~agrees]
    return np.concatenate(
        [s[np.linspace(0, len(s) - 1, min(len(s), most)).round().astype(int)] for s in sides]
    )
