"""Scores of the sample that each row came from, under weights that make the samples comparable."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam._base.verdicts import InputError, Verdict, listing
from bayes_decontam.cells.balance import balancing_weights
from bayes_decontam.data import Data
from bayes_decontam.data.additions import read_slices
from bayes_decontam.data.preparation import prepare
from bayes_decontam.inputs.containers import as_column, as_container, library_of
from bayes_decontam.inputs.index import RowIndex
from bayes_decontam.inputs.labels import Labels
from bayes_decontam.inputs.samples import stack_samples
from bayes_decontam.inputs.scores import encode_scored_labels
from bayes_decontam.inputs.weights import Weights, stack_by_sample, weights_of_labels

# With less of a sample than this in the shared conditions, the answer is about other rows.
_LEAST_COMPARED = 0.2
_MOST_RANGES = 200


def score_samples(
    ids: Any, features: Any, scores: Any, by_row: dict[str, Any], **options: Any
) -> Data:
    """Like `prepare`. `by_row` holds ``by``, ``sample_weight`` and ``frequencies``."""
    if isinstance(ids, Mapping) and features is None and scores is None:
        samples, (ids, features) = ids, stack_samples(ids)
        by_row = {
            name: stack_by_sample(name, values, samples, None if name == "by" else 1)
            for name, values in by_row.items()
        }
    refused_later = isinstance(ids, Mapping) or library_of(scores) == "dask"
    if refused_later or all(values is None for values in by_row.values()):
        return prepare(ids, features=features, scores=scores, **options)

    features, by_row = _take_columns(features, by_row)
    labels = encode_scored_labels(ids, scores)
    index = RowIndex.of((ids, features, scores), labels.n_rows, labels.labelled)
    weights = weights_of_labels(
        labels, index, by_row["sample_weight"], by_row["frequencies"], apart=True
    ) or Weights(*np.ones((2, len(labels.given))))
    weight, findings = weights.weight, []
    if by_row["by"] is not None:
        slices = _slices(by_row["by"], index, np.bincount(labels.given, weights.frequency).min())
        factors = balancing_weights(labels.given, slices, weights.mass)
        findings.append(_drift_verdict(labels, weights.mass, factors))
        weight = weight * factors
    data = prepare(
        ids,
        features=features,
        scores=scores,
        sample_weight=weight,
        frequencies=weights.frequency,
        **options,
    )
    return replace(data, findings=(*findings, *data.findings))


def _take_columns(features: Any, by_row: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Move the columns that options name out of the features."""
    for option, values in by_row.items():
        if isinstance(values, Mapping):
            raise InputError(
                f"{option} is a mapping, but the samples are not. Pass one value for each row."
            )
    named = {option: name for option, name in by_row.items() if isinstance(name, str)}
    if not named:
        return features, by_row
    table = None if features is None else as_container(features, "features")
    frame = table if isinstance(table, pd.DataFrame) else pd.DataFrame()
    if absent := [name for name in named.values() if name not in frame]:
        raise InputError(
            f"The features have no column {listing(absent)}. Name a column of their frame, or pass "
            "one value for each row."
        )
    columns = {option: frame[name] for option, name in named.items()}
    return frame.drop(columns=list(named.values())), by_row | columns


def _slices(by: Any, index: RowIndex, smallest_sample: float) -> IntArray:
    """Number the values of `by`, or narrow ranges of them, as drift inside a range would remain."""
    values = as_column(index.select(by, "values of by"), "values of by").infer_objects()
    n_ranges = int(np.clip(np.sqrt(smallest_sample) / 2, 2, _MOST_RANGES))
    # Whole numbers, such as those of runs, are more likely names than measurements.
    most = {"f": 2 * n_ranges, "M": 2 * n_ranges, "i": _MOST_RANGES, "u": _MOST_RANGES}
    if values.nunique() > most.get(values.dtype.kind, np.inf):
        values = (values.rank(pct=True) * n_ranges).apply(np.ceil)
    return read_slices(values.to_numpy(), index)[0]


def _drift_verdict(labels: Labels, mass: FloatArray, factors: FloatArray) -> Verdict:
    """Say what comparing like with like has cost; refuse samples that share no condition."""
    remedy = "Name conditions that all samples share, spelled alike, or merge values until they do."
    compared = np.bincount(labels.given, mass * (factors > 0)) / np.bincount(labels.given, mass)
    if not compared.any():
        raise InputError(f"No value of by occurs in every sample. {remedy}")
    if compared.min() < _LEAST_COMPARED:
        return Verdict(
            "drift",
            "fail",
            f"Only {compared.min():.0%} of {listing(labels.classes[[int(compared.argmin())]])} has "
            "values of by that occur in every sample, and its shares are those of that part.",
            remedy,
        )
    worth = (mass @ factors) ** 2 / (mass @ factors**2 * mass.sum())
    return Verdict(
        "drift",
        "note",
        f"Every sample is weighted to the same mix of by, which leaves the worth of {worth:.0%} "
        "of the rows. The shares are those under that mix.",
    )
