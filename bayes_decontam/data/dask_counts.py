"""Counts from Dask collections. Only tallies and bounded samples leave the workers."""

from collections import Counter
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
from dask.base import compute
from dask.delayed import delayed

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam.cells.ladders import Cells
from bayes_decontam.cells.reduction import (
    Clustered,
    calibrate_and_count,
    copy_sample,
    fit_cells,
    sample_positions,
)
from bayes_decontam.cells.score_checks import class_size_verdict, score_verdicts
from bayes_decontam.data.dask_pairs import paired_partitions
from bayes_decontam.data.records import Data
from bayes_decontam.inputs.duplicates import copy_numbers, row_keys
from bayes_decontam.inputs.index import RowIndex
from bayes_decontam.inputs.labels import (
    BLANK,
    blank_verdict,
    class_positions,
    find_classes,
    match_classes,
    tally_labels,
)
from bayes_decontam.inputs.leakage import leakage_verdict
from bayes_decontam.inputs.scores import classes_with_minus_one, read_scores, refuse_ambiguous_order


def count_with_dask(labels: Any, scores: Any, classes: Any) -> Data:
    """Reduce labels and scores in three passes: find the classes, cut the ladders, count."""
    label_parts, score_parts = paired_partitions(labels, scores)
    tallies, lengths = compute(
        [delayed(tally_labels)(part) for part in label_parts],
        [delayed(len)(part) for part in label_parts],
    )
    total: Counter[Any] = sum(map(Counter, tallies), Counter())
    names, spelling = find_classes(total, classes)
    if classes is None:
        if extended := classes_with_minus_one(scores, names, total):
            names, spelling = find_classes(total, extended)
        refuse_ambiguous_order(scores, names)
    starts = np.cumsum([0, *(_n_labelled(tally, names) for tally in tallies)])
    first_rows = np.cumsum([0, *lengths])
    n_rows = int(starts[-1])
    filled = np.flatnonzero(np.diff(starts))
    parts = [
        delayed(_read)(label_parts[at], score_parts[at], names, first_rows[at]) for at in filled
    ]

    positions = sample_positions(n_rows, len(names))
    by_part = np.split(positions, np.searchsorted(positions, starts[1:-1]))
    samples = compute(
        *(
            delayed(_samples)(part, by_part[at] - starts[at], n_rows)
            for part, at in zip(parts, filled, strict=True)
        )
    )
    sample, given, keys, keyed_scores, keyed_given = map(np.concatenate, zip(*samples, strict=True))
    copies = Clustered(copy_numbers(keys, keyed_given), keyed_scores, keyed_given)
    cells, effect = fit_cells(sample, given, n_rows, [copies])

    shape = (len(names), cells.n_rungs, len(names))
    shared_cells = delayed(cells, traverse=False)
    each = [da.from_delayed(delayed(_count)(part, shared_cells), shape, np.int64) for part in parts]
    counts = da.stack(each).sum(axis=0).compute()
    findings = (
        *score_verdicts(sample, given, names, cells.calibration, effect, cross_fitted=False),
        leakage_verdict(None, given),
        class_size_verdict(counts.sum(axis=(0, 1)), names, effect),
        blank_verdict(sum(lengths) - n_rows),
        spelling,
    )
    return Data(names, cells, counts, None, effect, findings)


def _n_labelled(tally: dict[Any, int], classes: pd.Index) -> int:
    return int(np.dot(match_classes(list(tally), classes) != BLANK, list(tally.values())))


def _read(
    labels: Any, scores: Any, classes: pd.Index, first_row: int
) -> tuple[FloatArray, IntArray]:
    given = class_positions(labels, classes, "labels")
    labelled = np.flatnonzero(given != BLANK)
    index = RowIndex.of((labels, scores), len(given), labelled)
    if not index.by_label:
        index = RowIndex(index.names + first_row, labelled, by_label=False)
    return read_scores(scores, classes, index), given[labelled]


def _samples(
    part: tuple[FloatArray, IntArray], positions: IntArray, n_rows: int
) -> tuple[FloatArray, IntArray, IntArray, FloatArray, IntArray]:
    scores, given = part
    keys = row_keys(scores)
    keyed = copy_sample(keys, n_rows)
    return scores[positions], given[positions], keys[keyed], scores[keyed], given[keyed]


def _count(part: tuple[FloatArray, IntArray], cells: Cells) -> IntArray:
    scores, given = part
    # Dask may hand the same part to another task, so it must not be overwritten.
    return calibrate_and_count(cells, scores.copy(), given)[2]
