"""From the user's input to counts by cell."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_decontam._base.arrays import FloatArray, IntArray, Seed
from bayes_decontam._base.verdicts import InputError
from bayes_decontam.cells.reduction import (
    Clustered,
    calibrate_and_count,
    copy_sample,
    fit_cells,
    sample_positions,
)
from bayes_decontam.cells.score_checks import class_size_verdict, score_verdicts
from bayes_decontam.data.additions import encode_predictions, predictions_verdict, with_verified
from bayes_decontam.data.records import UNVERIFIED, Data, Rows
from bayes_decontam.inputs.columns import columns_verdict, read_features
from bayes_decontam.inputs.containers import library_of
from bayes_decontam.inputs.duplicates import copy_numbers, group_numbers, row_keys
from bayes_decontam.inputs.index import RowIndex
from bayes_decontam.inputs.labels import Labels, encode_labels
from bayes_decontam.inputs.leakage import leakage_verdict
from bayes_decontam.inputs.samples import stack_samples
from bayes_decontam.inputs.scores import read_scores, refuse_ambiguous_order
from bayes_decontam.scorer import cross_fit
from bayes_decontam.scorer.near_copies import copies_verdict, find_copies


def prepare(
    labels: Any,
    *,
    features: Any = None,
    scores: Any = None,
    estimator: Any = None,
    groups: Any = None,
    classes: Any = None,
    predictions: Any = None,
    verified: Any = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> Data:
    """Score the rows, put them in cells, and count the labels in each cell.

    This is the first of the three steps of `decontaminate`; `build_model` and `sample` follow.
    pandas arguments are aligned by index, and all others by position.

    Parameters
    ----------
    labels : array of shape (rows,), or mapping
        The given labels; blank ones are left out. Or a mapping from each label to the features
        of its rows.
    features : array, sparse matrix, frame or list of strings, optional
        What to cross-fit a scorer on. Pass either `features` or `scores`.
    scores : array or frame of shape (rows, classes), path or ParquetScores, optional
        Out-of-sample probabilities of the given label. Array columns are in sorted class order,
        or that of `classes`; frame columns match by name. One column is the probability of the
        second of two classes. Dask collections are counted without being collected.
    estimator : scikit-learn classifier, optional
        Replaces the default scorer.
    groups : array of shape (rows,), optional
        The subject, or other unit, that each row comes from. A group's rows share a fold, and
        count for only as much as their labels are independent.
    classes : sequence, optional
        The class names, in the order of the score columns and of the results.
    predictions : array of shape (rows,), or mapping or frame of such arrays, optional
        The classes that classifiers predict, without having seen these rows' labels.
    verified : mapping or Series, optional
        The true class by row: an index label for pandas input, and a position otherwise.
    random_seed : int or Generator, optional
        Fixes the folds and the scorer. Nothing is random when `scores` are given.
    progressbar : bool

    Returns
    -------
    Data
        Its ``findings`` hold what was noticed about the input; no warning is issued here.

    Raises
    ------
    InputError
        If the input cannot be used, or is past the limits on classes and scores.
    """
    if isinstance(labels, Mapping):
        _refuse("a mapping of labels, which holds the features", features=features, scores=scores)
        labels, features = stack_samples(labels)
    if features is None and scores is None:
        raise InputError("Pass features to fit a scorer on, or out-of-sample scores.")
    if scores is not None:
        _refuse("scores, which need no scorer", features=features, estimator=estimator)
    if library_of(scores) == "dask":
        from bayes_decontam.data.dask_counts import count_with_dask

        reason = "Dask scores, whose rows are not kept"
        _refuse(reason, groups=groups, predictions=predictions, verified=verified)
        return count_with_dask(labels, scores, classes)

    encoded = encode_labels(labels, classes)
    index = RowIndex.of((labels, features, scores), encoded.n_rows, encoded.labelled)
    if groups is not None:
        groups = group_numbers(index.select(groups, "groups"), len(encoded.given))
    if features is None:
        if classes is None:
            refuse_ambiguous_order(scores, encoded.classes)
        data = _reduce(encoded, index, read_scores(scores, encoded.classes, index), None, groups)
    else:
        features = read_features(index.select(features, "features"))
        copies = find_copies(features, encoded.given)
        out_of_fold, scorer = cross_fit(
            features,
            encoded.given,
            len(encoded.classes),
            estimator=estimator,
            groups=groups,
            copies=copies,
            random_seed=random_seed,
            progressbar=progressbar,
        )
        checked = read_scores(out_of_fold, encoded.classes, index)
        data = _reduce(encoded, index, checked, features, groups, copies.sets)
        findings = (*data.findings, copies_verdict(copies, data.design_effect))
        data = replace(data, scorer=scorer, findings=findings)
        if scorer.encoder is not None and scorer.encoder.roles is not None:
            data = replace(data, findings=(*data.findings, columns_verdict(scorer.encoder.roles)))
    if predictions is not None:
        data = _with_predictions(data, predictions)
    return data if verified is None else with_verified(data, verified)


def _refuse(reason: str, **options: Any) -> None:
    passed = [name for name, value in options.items() if value is not None]
    if passed:
        raise InputError(f"{' and '.join(passed)} cannot be used with {reason}. Leave one out.")


def _reduce(
    labels: Labels,
    index: RowIndex,
    scores: FloatArray,
    features: Any,
    groups: IntArray | None,
    copies: IntArray | None = None,
) -> Data:
    """Count the rows. `scores` are overwritten, which spares a copy of the largest array."""
    given, classes = labels.given, labels.classes
    clusterings = [
        _equal_scores(scores, given) if copies is None else Clustered(copies, scores, given)
    ]
    if groups is not None:
        clusterings.append(Clustered(groups, scores, given))
    positions = sample_positions(*scores.shape)
    sample = scores[positions], given[positions]
    cells, effect = fit_cells(*sample, len(given), clusterings)
    ladder, rung, counts = calibrate_and_count(cells, scores, given)
    findings = (
        *score_verdicts(
            *sample, classes, cells.calibration, effect, cross_fitted=features is not None
        ),
        leakage_verdict(features, given),
        class_size_verdict(counts.sum(axis=(0, 1)), classes, effect),
        *labels.findings,
    )
    rows = Rows(index, given, scores, ladder, rung, np.full(len(given), UNVERIFIED, np.int16))
    return Data(classes, cells, counts, rows, effect, findings)


def _equal_scores(scores: FloatArray, given: IntArray) -> Clustered:
    keys = row_keys(scores)
    picked = copy_sample(keys, len(keys))
    return Clustered(copy_numbers(keys[picked], given[picked]), scores[picked], given[picked])


def _with_predictions(data: Data, predictions: Any) -> Data:
    by_name = encode_predictions(predictions, data)
    return replace(
        data,
        rows=replace(data.require_rows("Scoring predictions"), predictions=by_name),
        findings=(*data.findings, predictions_verdict(data, by_name)),
    )
