"""From scores to the cells and counts of `Data`."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam.cells.ladders import Cells
from bayes_decontam.cells.reduction import (
    Clustered,
    calibrate_and_count,
    copy_sample,
    fit_cells,
    sample_positions,
    weighted_counts,
    weighting_effect,
)
from bayes_decontam.cells.score_checks import class_size_verdict, score_verdicts
from bayes_decontam.data.records import UNVERIFIED, Data, Rows
from bayes_decontam.inputs.duplicates import copy_numbers, row_keys
from bayes_decontam.inputs.index import RowIndex
from bayes_decontam.inputs.labels import Labels
from bayes_decontam.inputs.leakage import leakage_verdict
from bayes_decontam.inputs.weights import Weights


def unscored(labels: Labels, index: RowIndex, weights: Weights | None) -> Data:
    """Without scores, the rows of each label are one cell."""
    given, n_classes = labels.given, len(labels.classes)
    unverified, no_scores = np.full(len(given), UNVERIFIED, np.int16), np.empty((len(given), 0))
    rows = Rows(index, given, no_scores, given, np.zeros(len(given), np.int8), unverified)
    if weights is not None:
        rows = replace(rows, weight=weights.weight, frequency=weights.frequency)
    counts = weighted_counts(given, rows.rung, given, rows.sizes, (n_classes, 1, n_classes))
    label_counts = counts.sum(axis=(0, 1))
    effect = 1.0 if weights is None else weights.variance_factor
    findings = (class_size_verdict(label_counts, labels.classes, effect), *labels.findings)
    cells = Cells.uncut(label_counts / label_counts.sum())
    return Data(labels.classes, cells, counts, rows, effect, findings)


def counted(
    labels: Labels,
    index: RowIndex,
    scores: FloatArray,
    *,
    features: Any = None,
    groups: IntArray | None = None,
    copies: IntArray | None = None,
    weights: Weights | None = None,
) -> Data:
    """Count the rows. `scores` are overwritten, which spares a copy of the largest array."""
    given, classes = labels.given, labels.classes
    positions, n_rows = sample_positions(*scores.shape), len(given)
    singles: IntArray | slice = slice(None)
    if weights is not None:
        positions, n_rows = plain_sample(weights, scores, given), round(weights.effective_size)
        # A frequency says that a line's rows are independent, though they are alike.
        singles = np.flatnonzero(weights.frequency == 1)
    clusterings = [
        _equal_scores(scores[singles], given[singles])
        if copies is None
        else Clustered(copies[singles], scores[singles], given[singles])
    ]
    if groups is not None:
        clusterings.append(_grouped(groups, scores, given, weights))
    sample = scores[positions], given[positions]
    cells, effect = fit_cells(*sample, n_rows, clusterings)
    # The clusters of a thinned sample are smaller.
    in_sample = effect if weights is None else 1 + (effect - 1) * min(len(positions) / n_rows, 1)
    on_scores = score_verdicts(
        *sample, classes, cells.calibration, in_sample, cross_fitted=features is not None
    )
    ladder, rung, counts = calibrate_and_count(cells, scores, given)
    rows = Rows(index, given, scores, ladder, rung, np.full(len(given), UNVERIFIED, np.int16))
    if weights is not None:
        rows = replace(rows, weight=weights.weight, frequency=weights.frequency)
        counts = weighted_counts(ladder, rung, given, weights.mass, counts.shape)
        effect *= weighting_effect(weights, given, ladder, cells.z[rung])
    findings = (
        *on_scores,
        leakage_verdict(features, given),
        class_size_verdict(counts.sum(axis=(0, 1)), classes, effect),
        *labels.findings,
    )
    return Data(classes, cells, counts, rows, effect, findings)


def plain_sample(weights: Weights, scores: FloatArray, given: IntArray) -> IntArray:
    """Lines kept in proportion to their weights, and the same ones in whatever order they come."""
    return weights.sample(keys=row_keys(scores) + given.astype(np.uint64))


def _grouped(
    groups: IntArray, scores: FloatArray, given: IntArray, weights: Weights | None
) -> Clustered:
    if weights is None:
        return Clustered(groups, scores, given)
    at = plain_sample(weights.unweighted, scores, given)
    return Clustered(groups[at], scores[at], given[at], float(weights.frequency.sum()) / len(at))


def _equal_scores(scores: FloatArray, given: IntArray) -> Clustered:
    if not len(given):
        return Clustered(given, scores, given)
    keys = row_keys(scores)
    picked = copy_sample(keys, len(keys))
    return Clustered(copy_numbers(keys[picked], given[picked]), scores[picked], given[picked])
