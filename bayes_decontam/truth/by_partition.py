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
from scipy.special import expit, logit

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam.data import UNVERIFIED, Data, Rows
from bayes_decontam.data.dask_reading import Reading
from bayes_decontam.data.dask_rows import live_index
from bayes_decontam.data.dask_source import Partition
from bayes_decontam.data.sample import taken
from bayes_decontam.inputs.duplicates import row_keys
from bayes_decontam.truth import evidence, label_issues
from bayes_decontam.truth.class_conditional import RowModel
from bayes_decontam.truth.classes import TrueClasses
from bayes_decontam.truth.classifiers import Classifier, classifiers_of
from bayes_decontam.truth.coefficients import Coefficients
from bayes_decontam.truth.evidence import Evidence, chance_wrong
from bayes_decontam.truth.label_issues import Table
from bayes_decontam.truth.logit import batches
from bayes_decontam.truth.terms import Terms

# So many of the sample's lines travel with a rule, fewer with many classes.
_MOST_PEERS, _FEWEST_PEERS, _PEER_VALUES = 10_000, 2_000, 200_000
_RANK_SPAN = 100.0
# A row takes many times its scores to work out, so a partition goes a little at a time.
_SCORES_PER_STEP = 150_000


def lazy_table(truth: TrueClasses, table: Table) -> Any:
    """A Dask DataFrame of `table` for every labelled row. Nothing is read until it is computed."""
    index, rule = live_index(truth.data), RowRule.of(truth)
    one_line = taken(truth.data.require_rows("Finding wrong labels"), np.arange(1))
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


class _Dealing(NamedTuple):
    """The class-conditional model, and the chance of error that the sample deals to each doubt."""

    model: RowModel
    doubts: FloatArray
    shifts: FloatArray

    @classmethod
    def of(cls, truth: TrueClasses, rows: Rows, hard_cases: FloatArray) -> Self:
        slides = truth.require_slides("Class-conditional noise")
        model = RowModel(truth.data, slides, truth.classifiers)
        wrong = chance_wrong(_certain(model.all_rows()[1], rows), rows.given)
        is_open = (wrong > 0) & (wrong < 1)
        doubt = label_issues.doubts(wrong, hard_cases, rows.given)[is_open]
        dealt = label_issues.dealt_out(doubt, wrong[is_open], rows.sizes[is_open])
        doubt, first = np.unique(doubt, return_index=True)
        shifts = logit(dealt[first]) - doubt / 2
        return cls(model.on(taken(rows, first[:0]), []), doubt, shifts)

    def dealt_out(self, doubt: FloatArray, wrong: FloatArray, _: FloatArray) -> FloatArray:
        if not len(self.doubts):
            return wrong
        # As a shift, so that rows more doubtful than any in the sample keep their order.
        return np.asarray(expit(doubt / 2 + np.interp(doubt, self.doubts, self.shifts)))


@dataclass(frozen=True, eq=False)
class RowRule:
    """What a worker needs to give a row its probabilities. It holds a few of the sample's lines.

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
    peers: Evidence
    terms: Terms
    coefficients: Coefficients
    averaging: _Averaging | None
    dealing: _Dealing | None
    ranged: bool

    @classmethod
    def of(cls, truth: TrueClasses) -> Self:
        """Learn from the sample what one process would learn from all the rows."""
        data, model = truth.data, truth.hard_cases()
        rows, items = data.require_rows("Finding wrong labels"), model.evidence
        by_name, none = classifiers_of(rows), taken(rows, np.arange(0))
        names = [next(n for n in by_name if by_name[n].equals(c)) for c in items.classifiers]
        unverified = np.flatnonzero(rows.verified == UNVERIFIED)
        at = _spread(items, unverified if len(unverified) else np.arange(len(rows.given)))
        peers = replace(items.take(at), row_models=[m.on(none, []) for m in items.row_models])

        hard_cases, averaging, dealing = truth.probabilities("hard-cases"), None, None
        if data.n_verified:
            factors = (hard_cases[at] + 1e-30) / (model.typical_rows()[at] + 1e-30)
            averaging = _Averaging(factors, peers.rank, _Averaging.kinds_of(peers))
        if truth.noise == "class-conditional":
            dealing = _Dealing.of(truth, rows, hard_cases)
        checked = rows.verified != UNVERIFIED
        return cls(
            replace(data, rows=None),
            names,
            pd.Series(rows.verified[checked], rows.index.names[checked]),
            peers,
            model.terms.on(peers),
            model.typical,
            averaging,
            dealing,
            "hard_cases" in truth.reported,
        )

    def table(self, rows: Rows, table: Table) -> pd.DataFrame:
        """The table for these rows."""
        if len(self.verified):
            at = self.verified.index.get_indexer(rows.index.names)
            rows = replace(rows, verified=np.append(self.verified, UNVERIFIED)[at])
        data, by_name = replace(self.data, rows=rows), classifiers_of(rows)
        classifiers = [by_name[name] for name in self.classifiers]
        found = hard_cases = label_issues.without_dust(self._hard_cases(data, rows, classifiers))
        if self.dealing is not None:
            found = _certain(self.dealing.model.on(rows, classifiers).all_rows()[1], rows)
            found = label_issues.reranked(found, hard_cases, rows, self.dealing.dealt_out)
        return table(data, found, hard_cases if self.ranged else None)

    def _hard_cases(self, data: Data, rows: Rows, classifiers: list[Classifier]) -> FloatArray:
        items = evidence.of_rows(data, None, classifiers, like=self.peers)
        terms, found = self.terms.on(items), np.empty((len(rows.given), self.terms.n_true), "f4")
        for at in batches(*found.shape):
            found[at] = self.coefficients.probabilities(terms.design(at))[..., 0]
        if self.averaging is not None:
            found *= self.averaging.of(items)
            found /= found.sum(axis=1, keepdims=True)
        return _certain(found, rows)


def _certain(probabilities: FloatArray, rows: Rows) -> FloatArray:
    checked = np.flatnonzero(rows.verified != UNVERIFIED)
    probabilities[checked] = 0
    probabilities[checked, rows.verified[checked]] = 1
    return probabilities


def _spread(items: Evidence, among: IntArray) -> IntArray:
    """A few of these items from each side, evenly through the ranks of doubt."""
    most = int(np.clip(_PEER_VALUES // items.before.shape[1], _FEWEST_PEERS, _MOST_PEERS)) // 2
    order = among[np.argsort(items.rank[among])]
    agrees = (items.given == items.top)[order]
    sides = order[agrees], order[~agrees]
    return np.concatenate(
        [s[np.linspace(0, len(s) - 1, min(len(s), most)).round().astype(int)] for s in sides]
    )
