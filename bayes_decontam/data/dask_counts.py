"""`Data` from Dask collections. Only tallies and bounded samples leave the workers."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from dask.base import compute

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam._base.limits import MATRIX_CLASSES
from bayes_decontam._base.verdicts import InputError, Verdict
from bayes_decontam.cells.balance import balance
from bayes_decontam.cells.ladders import whole_rows
from bayes_decontam.cells.reduction import Clustered, copy_sample, sample_positions
from bayes_decontam.data.additions import with_finding
from bayes_decontam.data.counting import Cutting, plain_sample
from bayes_decontam.data.dask_pairs import LABELS, SCORES, has_index
from bayes_decontam.data.dask_reading import (
    BY,
    VOTES,
    Reading,
    Slicing,
    as_inputs,
    find_classifiers,
    find_voters,
)
from bayes_decontam.data.dask_rows import draw, live_index
from bayes_decontam.data.dask_source import Partition, Source, Survey
from bayes_decontam.data.predictions import predictions_verdict
from bayes_decontam.data.records import Data
from bayes_decontam.data.sample import COARSEST
from bayes_decontam.inputs.duplicates import copy_numbers, row_keys
from bayes_decontam.inputs.labels import blank_verdict, find_classes, match_classes
from bayes_decontam.inputs.leakage import leakage_verdict
from bayes_decontam.inputs.scores import classes_with_minus_one, read_scores, refuse_ambiguous_order
from bayes_decontam.inputs.weights import Weights

_DRIFT_UNTESTED = Verdict(
    "drift",
    "note",
    "There are too many slices and labels for the fit's sample to show whether the labels were "
    "sampled unevenly across the slices.",
    "If they may have been, pass coarser slices.",
)


def count_with_dask(
    labels: Any, scores: Any, classes: Any, *, votes: Any, by: Any, predictions: Any
) -> Data:
    """Reduce the collections in three passes: find the classes, cut the ladders, count."""
    inputs = {LABELS: labels, SCORES: scores, **as_inputs(VOTES, votes), BY: by}
    inputs = {what: values for what, values in inputs.items() if values is not None}
    inputs |= as_inputs("predictions", predictions)
    # As in one process, the first input that has an index names the rows.
    survey = Survey.of(inputs, next((what for what in inputs if has_index(inputs[what])), None))
    names, spelling = _classes(survey, classes)
    source, preview = Source.of(survey, names), survey.previewed(names)
    findings = [blank_verdict(sum(survey.lengths) - source.n_labelled), spelling]
    columns: dict[str, Any] = {}
    if votes is not None:
        columns["voters"], verdict = find_voters(votes, preview, names, source.n_labelled)
        findings.append(verdict)
    if predictions is not None:
        found, _ = find_classifiers("predictions", predictions, preview, names)
        columns["classifiers"] = {each.name: each for each in found}
    slicing = None if by is None else Slicing.find(source)

    data = _counted(source, slicing, columns)
    if slicing is not None and data.informative:
        factors, verdict = _balance(data)
        data = data if factors is None else _counted(source, slicing, columns, factors)
        findings.append(verdict)
    data = replace(data, findings=(*data.findings, *findings))
    if predictions is None:
        return data
    return with_finding(data, predictions_verdict(data, data.rows.predictions))


def _classes(survey: Survey, classes: Any) -> tuple[pd.Index, Verdict]:
    tally, scores = survey.tally, survey.inputs.get(SCORES)
    names, spelling = find_classes(tally, classes)
    if classes is None and scores is not None:
        if extended := classes_with_minus_one(scores, names, tally):
            names, spelling = find_classes(tally, extended)
        refuse_ambiguous_order(scores, names)
    if len(names) > MATRIX_CLASSES:
        raise InputError(
            f"There are {len(names):,} classes, and with Dask collections the limit is "
            f"{MATRIX_CLASSES}, since the fit's sample would hold too few rows of each. Merge the "
            "rare classes, or fit a random part of the rows in one process."
        )
    return names, spelling


def _counted(
    source: Source,
    slicing: Slicing | None,
    columns: dict[str, Any],
    factors: FloatArray | None = None,
) -> Data:
    """`factors`, of shape (slices, given), balance the counts."""
    classes, weights = source.classes, None
    cutting = _cutting(source, slicing, factors)
    reading = Reading(classes, classes, cutting.cells, slicing, factors, **columns)
    rows, counts = draw(source, reading)
    if rows.balance is not None:
        counts, weights = whole_rows(counts), Weights(rows.balance, rows.sizes)
    return replace(cutting.data(rows, counts, weights), slices=slicing and slicing.names)


def _cutting(source: Source, slicing: Slicing | None, factors: FloatArray | None) -> Cutting:
    """If there are scores, make a pass for the very rows that one process would cut cells from."""
    classes, n_rows = source.classes, source.n_labelled
    if SCORES not in source.inputs:
        given = match_classes(list(source.tally), classes)
        tally = np.array(list(source.tally.values()))[given >= 0]
        return Cutting.by_label(classes, np.bincount(given[given >= 0], tally, len(classes)))
    starts = np.cumsum([0, *(piece.n_labelled for piece in source.pieces)])
    positions = sample_positions(n_rows, len(classes))
    by_piece = np.split(positions, np.searchsorted(positions, starts[1:-1]))
    sampler = partial(_samples, classes, n_rows, None if factors is None else slicing)
    wanted = (at - start for at, start in zip(by_piece, starts, strict=False))
    samples = zip(*compute(*source.map(sampler, wanted)), strict=True)
    sample, given, part, keys, keyed_scores, keyed_given = map(np.concatenate, samples)
    if factors is not None:
        weights = Weights(factors[part, given], np.ones(len(given)))
        n_rows = round(n_rows * weights.effective_size / len(given))
        kept = plain_sample(weights, sample, given)
        sample, given = sample[kept], given[kept]
    copies = Clustered(copy_numbers(keys, keyed_given), keyed_scores, keyed_given)
    weighted, leakage = factors is not None, leakage_verdict(None, given)
    return Cutting.of(classes, sample, given, n_rows, [copies], weighted=weighted, leakage=leakage)


def _samples(
    classes: pd.Index, n_rows: int, slicing: Slicing | None, partition: Partition, at: IntArray
) -> tuple[FloatArray, IntArray, IntArray, IntArray, FloatArray, IntArray]:
    scores, given = read_scores(partition.values[SCORES], classes, partition.index), partition.given
    part = at[:0] if slicing is None else slicing.of(partition)[at]
    keys = row_keys(scores)
    keyed = copy_sample(keys, n_rows)
    return scores[at], given[at], part, keys[keyed], scores[keyed], given[keyed]


def _balance(data: Data) -> tuple[FloatArray | None, Verdict]:
    """The balancing weights by (slice, given), if the labels were sampled unevenly."""
    rows = data.rows
    assert rows.slice is not None
    if live_index(data).coarseness == COARSEST:
        return None, _DRIFT_UNTESTED
    factors, verdict = balance(rows.scores, rows.given, rows.slice, rows.sizes, data.design_effect)
    if factors is None:
        return None, verdict
    table = np.zeros((rows.slice.max() + 1, len(data.classes)))
    table[rows.slice, rows.given] = factors
    return table, verdict
