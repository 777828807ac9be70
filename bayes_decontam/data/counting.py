"""From scores to the cells and counts of `Data`, wherever the rows are.

There are three steps. `Cutting` finds the cells from a sample, `placed` counts a partition, and
`Cutting.data` joins the two. Rows in memory are one partition; `dask_counts` has several.
"""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam._base.verdicts import Verdict
from bayes_decontam.cells.ladders import Cells, count_cells, whole_rows
from bayes_decontam.cells.reduction import (
    Clustered,
    calibrate_and_count,
    copy_sample,
    fit_cells,
    sample_positions,
    weighting_effect,
)
from bayes_decontam.cells.score_checks import class_size_verdict, score_verdicts
from bayes_decontam.data.records import UNVERIFIED, Data, Rows
from bayes_decontam.inputs.duplicates import copy_numbers, row_keys
from bayes_decontam.inputs.index import RowIndex
from bayes_decontam.inputs.labels import Labels
from bayes_decontam.inputs.leakage import leakage_verdict
from bayes_decontam.inputs.weights import Weights


class Cutting(NamedTuple):
    """The cells, and what the rows that they were cut from show."""

    classes: pd.Index
    cells: Cells
    design_effect: float = 1.0
    findings: tuple[Verdict, ...] = ()

    @classmethod
    def of(
        cls,
        classes: pd.Index,
        scores: FloatArray,
        given: IntArray,
        n_rows: int,
        clusterings: list[Clustered],
        *,
        weighted: bool,
        leakage: Verdict,
        cross_fitted: bool = False,
    ) -> Self:
        """From a sample of `n_rows` rows, which was drawn by weight if they are `weighted`."""
        cells, effect = fit_cells(scores, given, n_rows, clusterings)
        # The clusters of a thinned sample are smaller.
        in_sample = 1 + (effect - 1) * min(len(given) / n_rows, 1) if weighted else effect
        on_scores = score_verdicts(
            scores, given, classes, cells.calibration, in_sample, cross_fitted=cross_fitted
        )
        return cls(classes, cells, effect, (*on_scores, leakage))

    @classmethod
    def by_label(cls, classes: pd.Index, label_counts: IntArray | FloatArray) -> Self:
        """Without scores, the rows of each label are one cell."""
        return cls(classes, Cells.uncut(label_counts / label_counts.sum()))

    def data(self, rows: Rows, counts: IntArray, weights: Weights | None) -> Data:
        """The counts of all the rows, with those that are held and their `weights`."""
        classes, cells, effect, findings = self
        if weights is not None and rows.scores.size:
            effect *= weighting_effect(weights, rows.given, rows.ladder, cells.z[rows.rung])
        elif weights is not None:
            effect *= weights.variance_factor
        sizes = class_size_verdict(counts.sum(axis=(0, 1)), classes, effect)
        return Data(classes, cells, counts, rows, effect, (*findings, sizes))


def placed(
    cells: Cells, index: RowIndex, given: IntArray, scores: FloatArray | None
) -> tuple[Rows, IntArray]:
    """A partition's rows, and their number by cell and label.

    `scores` are overwritten, which spares a copy of the largest array.
    """
    if scores is not None:
        ladder, rung, counts = calibrate_and_count(cells, scores, given)
    else:
        scores, ladder, rung = np.empty((len(given), 0)), given, np.zeros(len(given), np.int8)
        counts = cells.count(ladder, rung, given)
    unverified = np.full(len(given), UNVERIFIED, np.int16)
    return Rows(index, given, scores, ladder, rung, unverified), counts


def counted(
    labels: Labels,
    index: RowIndex,
    scores: FloatArray | None,
    *,
    features: Any = None,
    groups: IntArray | None = None,
    copies: IntArray | None = None,
    weights: Weights | None = None,
) -> Data:
    """Count rows that are in memory, and overwrite their `scores`."""
    given, classes = labels.given, labels.classes
    if scores is None:
        mass = None if weights is None else weights.mass
        cutting = Cutting.by_label(classes, whole_rows(np.bincount(given, mass, len(classes))))
    else:
        positions, n_rows = sample_positions(*scores.shape), len(given)
        if weights is not None:
            positions, n_rows = plain_sample(weights, scores, given), round(weights.effective_size)
        cutting = Cutting.of(
            classes,
            scores[positions],
            given[positions],
            n_rows,
            _clusterings(scores, given, copies, groups, weights),
            weighted=weights is not None,
            leakage=leakage_verdict(features, given),
            cross_fitted=features is not None,
        )
    rows, counts = placed(cutting.cells, index, given, scores)
    if weights is not None:
        rows = replace(rows, weight=weights.weight, frequency=weights.frequency)
        counts = whole_rows(count_cells(rows.ladder, rows.rung, given, counts.shape, weights.mass))
    data = cutting.data(rows, counts, weights)
    return replace(data, findings=(*data.findings, *labels.findings))


def plain_sample(weights: Weights, scores: FloatArray, given: IntArray) -> IntArray:
    """Lines kept in proportion to their weights, and the same ones in whatever order they come."""
    return weights.sample(keys=row_keys(scores) + given.astype(np.uint64))


def _clusterings(
    scores: FloatArray,
    given: IntArray,
    copies: IntArray | None,
    groups: IntArray | None,
    weights: Weights | None,
) -> list[Clustered]:
    """The ways in which rows may depend on each other: as copies, and by their groups."""
    # A frequency says that a line's rows are independent, though they are alike.
    singles = slice(None) if weights is None else np.flatnonzero(weights.frequency == 1)
    found = [
        _equal_scores(scores[singles], given[singles])
        if copies is None
        else Clustered(copies[singles], scores[singles], given[singles])
    ]
    if groups is None:
        return found
    if weights is None:
        return [*found, Clustered(groups, scores, given)]
    at = plain_sample(weights.unweighted, scores, given)
    scale = float(weights.frequency.sum()) / len(at)
    return [*found, Clustered(groups[at], scores[at], given[at], scale)]


def _equal_scores(scores: FloatArray, given: IntArray) -> Clustered:
    if not len(given):
        return Clustered(given, scores, given)
    keys = row_keys(scores)
    picked = copy_sample(keys, len(keys))
    return Clustered(copy_numbers(keys[picked], given[picked]), scores[picked], given[picked])
