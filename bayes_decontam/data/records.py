"""What `prepare` hands to a model: the counts, and the rows behind them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam._base.verdicts import InputError, Verdict
from bayes_decontam.estimate.kappa import point_estimate
from bayes_decontam.estimate.reversals import without_reversals

if TYPE_CHECKING:
    import xarray as xr

    from bayes_decontam.cells.ladders import Cells
    from bayes_decontam.inputs.index import RowIndex
    from bayes_decontam.scorer import Scorer

UNVERIFIED = -1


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
        Out-of-sample probabilities of the given label, recalibrated.
    ladder, rung : arrays of shape (rows,)
        The row's cell.
    verified : array of shape (rows,)
        The true class, or -1 where nobody has checked.
    predictions : mapping of name to array of shape (rows,)
        What each of the user's classifiers predicts.
    """

    index: RowIndex
    given: IntArray
    scores: FloatArray
    ladder: IntArray
    rung: IntArray
    verified: IntArray
    predictions: Mapping[str, IntArray] = field(default_factory=dict)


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
    rows : Rows or None
        None when the counts were reduced on a Dask cluster.
    design_effect : float
        How many rows carry the information of one independent row; above 1 for duplicates
        and groups.
    findings : tuple of Verdict
        What was noticed about the input.
    scorer : Scorer or None
        The fitted scorer, if the scores came from features. It is not saved.
    """

    classes: pd.Index
    cells: Cells
    counts: IntArray
    rows: Rows | None
    design_effect: float = 1.0
    findings: tuple[Verdict, ...] = ()
    scorer: Scorer | None = None

    @cached_property
    def effective_counts(self) -> IntArray:
        """The counts that a model should see: `independent_counts`, with reversed rungs merged."""
        return without_reversals(self.independent_counts)

    @cached_property
    def independent_counts(self) -> IntArray:
        """The counts, scaled down to the number of independent rows that they are worth."""
        # Rounding the running total keeps rare labels, which rounding each count would erase.
        by_label = self.counts.transpose(0, 2, 1)
        running = np.round(np.cumsum(by_label) / self.design_effect).astype(np.int64)
        return np.diff(running, prepend=0).reshape(by_label.shape).transpose(0, 2, 1)

    @property
    def label_counts(self) -> IntArray:
        """The number of rows given each label."""
        return np.asarray(self.counts.sum(axis=(0, 1)))

    @property
    def n_verified(self) -> int:
        """The number of rows whose true class is known."""
        return 0 if self.rows is None else int(np.sum(self.rows.verified != UNVERIFIED))

    @property
    def informative(self) -> bool:
        """False if the scores carry no signal or are out of order: the counts would mislead."""
        return all(v.ok for v in self.findings if v.name in ("signal", "score_order"))

    @cached_property
    def point_estimate(self) -> xr.Dataset:
        """The consistent estimate: ``pi``, ``kappa``, ``nu`` and the bound ``kappa_upper``."""
        return point_estimate(self.independent_counts, self.classes)

    def require_rows(self, task: str) -> Rows:
        """Return the rows, or refuse a task that cannot do without them."""
        if self.rows is None:
            raise InputError(
                f"{task} needs each row's scores, but this fit holds only counts, because its "
                "input was a Dask collection. Fit from arrays or a Parquet file instead."
            )
        return self.rows

    def __repr__(self) -> str:
        ladders, rungs, _ = self.counts.shape
        return f"<Data: {self.counts.sum():,} rows, {ladders} classes, {rungs} rungs>"
