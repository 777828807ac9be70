"""A fit's answers by row for a Dask collection, as lazy frames.

All that is learnt from rows is learnt from the driver's sample. A `RowRule` carries that to the
workers, so a row's answer does not depend on the partition that holds it.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import dask.dataframe as dd
import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import BoolArray, FloatArray, IntArray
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
_RANK_SPAN = 100.0
# A row takes many times its scores to work out, so a partition goes a little at a time.
_SCORES_PER_STEP = 150_000


def lazy_table(truth: TrueClasses, table: Table) -> Any:
    """A Dask DataFrame of `table` for every labelled row. Nothing is read until it is computed."""
    index, rule = live_index(truth.data), RowRule.of(truth)
    one_line = taken(truth.data.rows, np.arange(1))
    parts = index.source.map(partial(_partition_table, rule, index.reading, table))
    meta = rule.table(one_line, table).iloc[:0]
    return dd.from_delayed(parts, meta, index.source.divisions, verify_meta=False)


def _partition_table(
    rule: "RowRule", reading: Reading, table: Table, partition: Partition
) -> pd.DataFrame:
    n_rows, step = (
        len(partition.given),
        max(_SCORES_PER_STEP // len(reading.classes), _FEWEST_PEERS),
    )
    steps = (np.arange(start, min(start + step, n_rows)) for start in range(0, n_rows, step))
    return pd.concat([rule.table(reading.rows(partition.only(at)), table) for at in steps])


class _Averaging(NamedTuple):
    """The factors from P(true class) at the mean coefficients to its mean over their draws.

    One process finds them by stratum. Here a row takes those of the sample's line that is most
    alike: in as many ways as there is such a line, and then in its rank of doubt.
    """

    factors: FloatArray
    ranks: FloatArray
    kinds: list[IntArray]

    @staticmethod
    def kinds_of(items: Evidence) -> list[IntArray]:
        finer = [each.predicted for each in items.classifiers]
        finer += [] if items.slice is None else [items.slice]
        keys = [items.given, items.given == items.top, items.top, *finer]
        return [row_keys(np.column_stack(keys[:n])) for n in sorted({2, 3, len(keys)})][::-1]

    def of(self, items: Evidence) -> FloatArray:
        found = np.ones((len(items.given), self.factors.shape[1]), np.float32)
        left = np.arange(len(found))
        for known, own in zip(self.kinds, self.kinds_of(items), strict=True):
            numbers, kinds = pd.factorize(known)
            kind = pd.Index(kinds).get_indexer(pd.Index(own[left]))
            at, kind, left = left[kind >= 0], kind[kind >= 0], left[kind < 0]
            # Kinds lie far apart on one line, so the nearest place is of the same kind.
            places = numbers * _RANK_SPAN + self.ranks
            order = np.argsort(places)
            middles = (places[order][1:] + places[order][:-1]) / 2
            nearest = np.searchsorted(middles, kind * _RANK_SPAN + items.rank[at])
            found[at] = self.factors[order[nearest]]
        return found


class _TruthModelRule(NamedTuple):
    """The truth model, with the lines of the sample among which further rows are ranked."""

    peers: Evidence
    terms: Terms
    coefficients: Coefficients
    averaging: _Averaging

    @classmethod
    def of(cls, truth: TrueClasses, none: Rows) -> Self:
        model = truth.model()
        items = model.evidence
        unverified = np.flatnonzero(items.verified == UNVERIFIED)
        at = _spread(items, unverified if len(unverified) else items.row)
        peers = replace(items.take(at), row_models=[m.on(none, []) for m in items.row_models])
        factors = (truth.probabilities()[at] + 1e-30) / (model.typical_rows()[at] + 1e-30)
        averaging = _Averaging(factors, peers.rank, _Averaging.kinds_of(peers))
        return cls(peers, model.terms, model.typical, averaging)

    def probabilities(self, data: Data, classifiers: list[Classifier]) -> FloatArray:
        items = evidence.of_rows(data, None, classifiers, like=self.peers)
        found = probabilities_at(self.coefficients, self.terms, items) * self.averaging.of(items)
        return np.asarray(found / found.sum(axis=1, keepdims=True))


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
