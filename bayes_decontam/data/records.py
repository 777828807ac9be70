"""What `prepare` hands to a model: the counts, and the rows behind them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import BoolArray, FloatArray, IntArray
from bayes_decontam._base.limits import MATRIX_CLASSES, MOST_COUNTED
from bayes_decontam._base.verdicts import Verdict
from bayes_decontam.estimate.kappa import point_estimate
from bayes_decontam.estimate.reversals import without_reversals
from bayes_decontam.inputs.pairs import wins_of
from bayes_decontam.inputs.ratings import mean_score, normal_scores
from bayes_decontam.inputs.votes import Votes

if TYPE_CHECKING:
    import xarray as xr

    from bayes_decontam.cells.ladders import Cells
    from bayes_decontam.inputs.index import RowIndex
    from bayes_decontam.scorer import Scorer

UNVERIFIED, UNDECIDED = -1, -2
UNNAMED = "(unnamed)"
OWN_SCORE = "(label)"

type Mark = Literal["maybe mended", "maybe mended first", "by true class", "maybe by true class"]
# On all the verified rows of a first fit, or on those that came before any wrong label.
DOUBTS_OF_MENDING: tuple[Mark, ...] = ("maybe mended", "maybe mended first")


@dataclass(frozen=True, eq=False, repr=False)
class Rows:
    """One entry for each labelled row. Classes are positions in `Data.classes`.

    Attributes
    ----------
    index : RowIndex
        The user's names for the rows, and which had a label.
    given : array of shape (rows,)
        The given label.
    scores : array of shape (rows, classes)
        Out-of-sample probabilities of the given label, recalibrated. It has no columns if
        there were neither features nor scores.
    ladder, rung : arrays of shape (rows,)
        The row's cell.
    verified : array of shape (rows,)
        The position in `Data.true_classes`, or -1 where that is not certain.
    predictions : mapping of name to array of shape (rows,)
        What each of the user's classifiers predicts.
    probabilities : mapping of name to array of shape (rows, classes)
        For those of the classifiers that gave probabilities.
    votes : Votes or None
        The other labellers' answers.
    slice, group : arrays of shape (rows,), or None
        The position in `Data.slices`, and the number of the row's group.
    crowd : array of shape (rows, classes), or None
        P(true class) under the first stage of a crowd or of partial labels, which chose `given`.
    candidates : boolean array of shape (rows, classes), or None
        For partial labels, the classes that each row may have.
    weight, frequency : arrays of shape (rows,), or None
        The event weight, whose mean is 1, and how many independent rows the entry stands for.
    balance : array of shape (rows,), or None
        A further weight in the counts, which gives every label the same mix of slices.
    ratings : array of shape (rows, raters), or None
        As they were given, with NaN for a gap.
    pair : array of shape (rows, 2), or None
        The positions in `Data.systems` of the first and the second.
    failed : boolean array of shape (rows,), or None
        Where the judge gave no verdict, and `given` only keeps the row's place.
    """

    index: RowIndex
    given: IntArray
    scores: FloatArray
    ladder: IntArray
    rung: IntArray
    verified: IntArray
    predictions: Mapping[str, IntArray] = field(default_factory=dict)
    probabilities: Mapping[str, FloatArray] = field(default_factory=dict)
    votes: Votes | None = None
    slice: IntArray | None = None
    group: IntArray | None = None
    crowd: FloatArray | None = None
    weight: FloatArray | None = None
    frequency: FloatArray | None = None
    balance: FloatArray | None = None
    candidates: BoolArray | None = None
    ratings: FloatArray | None = None
    pair: IntArray | None = None
    failed: BoolArray | None = None

    @property
    def sizes(self) -> FloatArray:
        """How many rows each entry counts for in a total."""
        return self._product(self.weight, self.frequency)

    @property
    def judged_sizes(self) -> FloatArray:
        """The same, with nothing for the rows on which the judge failed."""
        return self.sizes if self.failed is None else self.sizes * ~self.failed

    @property
    def counted_sizes(self) -> FloatArray:
        """The `sizes`, in the counts that the class-conditional model sees."""
        return self._product(self.weight, self.frequency, self.balance)

    def _product(self, *factors: FloatArray | None) -> FloatArray:
        ones = np.ones(len(self.given), dtype=np.float32)
        return reduce(np.multiply, [each for each in factors if each is not None], ones)


@dataclass(frozen=True, eq=False, repr=False)
class Data:
    """Labels and scores, reduced to counts by cell.

    Attributes
    ----------
    classes : pandas.Index
        The class names, in the order of every class dimension.
    cells : Cells
        The rule that puts a row of scores in a cell.
    counts : array of shape (ladder, rung, given)
        The number of rows in each cell with each label.
    rows : Rows
        From Dask collections, a sample whose `frequency` makes up for the rest.
    design_effect : float
        How many rows carry the information of one independent row; above 1 for duplicates,
        groups and weights.
    findings : tuple of Verdict
        What was noticed about the input.
    scorer : Scorer or None
        The fitted scorer, if the scores came from features.
    slices : pandas.Index or None
        The values of ``by``.
    new_classes : tuple
        True classes that verified rows name, and that no row was given.
    scale : tuple or None
        The grades from lowest to highest, if the classes are ordered.
    context : DataFrame or None
        By labelled row, the start of its text or of chosen columns, for lists of rows to check.
    marks : mapping of Mark to pandas.Index
        The names of the rows that may not have been picked as an audit picks them.
    checks : DataFrame or None
        Rows by checkers: the position of the class, `UNVERIFIED`, or `UNDECIDED` for "can't tell".
        Once a row has two answers, none is certain, and `rows.verified` is empty.
    raters, systems, group_names : pandas.Index or None
        The names of the ratings' columns, of the systems in pairs, and of the groups.
    twins : Series or None
        From the name of a row that repeats a pair in the other order, to that of the row it joined.
    step : float or None
        If the truth is a number, the distance between the classes that stand for it.
    stand_in : bool
        Whether the labels were made from scores or ratings.
    tagged : bool
        Whether the rows are the cells of a table of tags. The slices are then the tags, the
        second class is present, and the ratings are in log odds.
    """

    classes: pd.Index
    cells: Cells
    counts: IntArray
    rows: Rows
    design_effect: float = 1.0
    findings: tuple[Verdict, ...] = ()
    scorer: Scorer | None = None
    slices: pd.Index | None = None
    new_classes: tuple[Any, ...] = ()
    scale: tuple[Any, ...] | None = None
    context: pd.DataFrame | None = None
    marks: Mapping[Mark, pd.Index] = field(default_factory=dict)
    checks: pd.DataFrame | None = None
    raters: pd.Index | None = None
    systems: pd.Index | None = None
    group_names: pd.Index | None = None
    twins: pd.Series | None = None
    step: float | None = None
    stand_in: bool = False
    tagged: bool = False

    @cached_property
    def true_classes(self) -> pd.Index:
        """The classes, and after them any that only verified rows name."""
        return pd.Index([*self.classes, *self.new_classes]) if self.new_classes else self.classes

    @cached_property
    def grades(self) -> FloatArray | None:
        """Each true class as a number, if they are ordered: itself, or its rank from 1.

        A class that is no grade, such as "none of these", has NaN.
        """
        if self.scale is None:
            return None
        if pd.to_numeric(pd.Series(self.scale), errors="coerce").notna().all():
            return pd.to_numeric(self.true_classes.to_series(), errors="coerce").to_numpy(float)
        rank = pd.Index(self.scale).get_indexer(self.true_classes)
        return np.where(rank < 0, np.nan, rank + 1.0)

    @cached_property
    def steps(self) -> FloatArray:
        """Each true class's place on a line, counted from the middle, on a scale of five at most.

        Grades keep their order, and other classes lie as the ratings of their labels do.
        """
        rows, n_true = self.rows, len(self.true_classes)
        if rows.pair is not None:
            return np.asarray(2 * wins_of(self.true_classes) - 1)
        places = self.grades
        if places is None and rows.ratings is not None and not self.tagged:
            mean = mean_score(normal_scores(rows.ratings))
            places = pd.Series(mean).groupby(rows.given).mean().reindex(range(n_true)).to_numpy()
        places = np.arange(n_true, dtype=float) if places is None else places
        rank, placed = np.argsort(np.argsort(places)), ~np.isnan(places)
        return np.asarray((rank - rank[placed].mean()) * placed * min(1, 4 / (placed.sum() - 1)))

    @property
    def scored(self) -> bool:
        """False if there were neither features nor scores, and so no class-conditional model."""
        return bool(self.rows.scores.shape[1])

    @cached_property
    def effective_counts(self) -> IntArray:
        """The counts that a model should see: `independent_counts`, with reversed rungs merged."""
        return without_reversals(self.independent_counts)

    @cached_property
    def independent_counts(self) -> IntArray:
        """The counts, scaled down to the number of independent rows that they are worth."""
        effect = max(self.design_effect, float(self.counts.sum()) / MOST_COUNTED)
        if effect == 1:
            return self.counts
        # Rounding the running total keeps rare labels, which rounding each count would erase.
        by_label = self.counts.transpose(0, 2, 1)
        running = np.round(np.cumsum(by_label) / effect).astype(np.int64)
        return np.diff(running, prepend=0).reshape(by_label.shape).transpose(0, 2, 1)

    @cached_property
    def agreement_counts(self) -> tuple[IntArray, IntArray]:
        """By ladder and rung: the `effective_counts` in all, and those with the ladder's label."""
        own = np.arange(len(self.classes))
        return self.effective_counts.sum(axis=2), self.effective_counts[own, :, own]

    @property
    def shortlisted(self) -> bool:
        """Whether the classes are so many that each row weighs only a few of them."""
        return len(self.classes) > MATRIX_CLASSES

    @property
    def label_counts(self) -> IntArray:
        """The number of rows given each label."""
        return np.asarray(self.counts.sum(axis=(0, 1)))

    @property
    def n_slices(self) -> int:
        """Without slices, all the rows are one."""
        return 1 if self.slices is None else len(self.slices)

    @property
    def answers(self) -> pd.DataFrame:
        """`checks`, or else the rows that are certain, as the answers of one checker."""
        if self.checks is not None:
            return self.checks
        at = np.flatnonzero(self.rows.verified != UNVERIFIED)
        return pd.DataFrame(
            {UNNAMED: self.rows.verified[at]} if len(at) else {}, self.rows.index.labelled_names[at]
        )

    @cached_property
    def checkers(self) -> Votes | None:
        """The checkers' answers, if some row has several, which show how often they err."""
        if self.checks is None or (self.checks >= 0).sum(axis=1).max() < 2:
            return None
        codes = self.checks.to_numpy()
        line, checker = np.nonzero(codes >= 0)
        row = self.rows.index.locate(self.checks.index)[line]
        return Votes.of(self.checks.columns, len(self.rows.given), row, checker, codes[codes >= 0])

    @cached_property
    def verified(self) -> IntArray:
        """By row: the class that most of its checkers named, or `UNVERIFIED`."""
        return self.rows.verified if self.checkers is None else self.checkers.leading(1)[:, 0]

    @property
    def n_verified(self) -> int:
        """The number of rows for which a checker has named a class."""
        return int(np.sum(self.verified != UNVERIFIED))

    @cached_property
    def placeholders(self) -> BoolArray:
        """Which rows have a label that nobody gave, and that must not be shown."""
        if self.stand_in or self.rows.failed is None:
            return np.full(len(self.rows.given), self.stand_in)
        return self.rows.failed

    def labels_at(self, at: Any = slice(None)) -> pd.Index:
        """The labels of the rows at these positions, with NaN for the `placeholders`."""
        labels, hidden = self.classes.take(self.rows.given[at]), self.placeholders[at]
        return labels.astype(object).where(~hidden) if hidden.any() else labels

    def evenly_verified(self, among: BoolArray) -> bool:
        """Whether these verified rows hold just as many of each class, to within one."""
        return bool(np.ptp(np.bincount(self.verified[among], minlength=len(self.classes))) <= 1)

    def seen_by(self, checker: str | None = None) -> BoolArray:
        """Which rows this checker, or else any, has answered, if only with "can't tell"."""
        seen = self.answers != UNVERIFIED
        seen = seen if checker is None else seen.filter([checker])
        return np.asarray(self.rows.index.labelled_names.isin(seen.index[seen.any(axis=1)]))

    @property
    def informative(self) -> bool:
        """False if the scores are missing, carry no signal or are out of order."""
        usable = all(v.ok for v in self.findings if v.name in ("signal", "score_order"))
        return usable and self.scored

    @property
    def prior_only(self) -> bool:
        """True if no scores, votes or verified rows say anything about the noise."""
        weak = self.rows.votes is not None or self.rows.candidates is not None
        return not (self.informative or weak or self.n_verified)

    @cached_property
    def point_estimate(self) -> xr.Dataset:
        """The consistent estimate: ``pi``, ``kappa``, ``nu`` and the bound ``kappa_upper``."""
        return point_estimate(self.independent_counts, self.classes)

    def marked(self, mark: Mark) -> BoolArray:
        """Which rows have this mark."""
        if mark not in self.marks:
            return np.zeros(len(self.rows.given), dtype=bool)
        return np.asarray(self.rows.index.labelled_names.isin(self.marks[mark]))

    def marking(self, mark: Mark, names: pd.Index) -> Data:
        """The same data, with this mark on the rows of these names too."""
        names = self.marks[mark].append(names) if mark in self.marks else names
        return replace(self, marks={**self.marks, mark: names}) if len(names) else self

    def __repr__(self) -> str:
        ladders, rungs, _ = self.counts.shape
        return f"<Data: {self.counts.sum():,} rows, {ladders} classes, {rungs} rungs>"
