"""From the user's input to counts by cell."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import FloatArray, IntArray, Seed
from bayes_decontam._base.limits import check_scores
from bayes_decontam._base.verdicts import InputError
from bayes_decontam.cells.ladders import Cells
from bayes_decontam.cells.reduction import (
    Clustered,
    calibrate_and_count,
    copy_sample,
    fit_cells,
    sample_positions,
)
from bayes_decontam.cells.score_checks import class_size_verdict, score_verdicts
from bayes_decontam.data.additions import (
    with_context,
    with_finding,
    with_order,
    with_slices,
    with_verified,
)
from bayes_decontam.data.predictions import predictions_verdict, read_predictions
from bayes_decontam.data.records import UNVERIFIED, Data, Rows
from bayes_decontam.inputs.columns import columns_verdict, read_features
from bayes_decontam.inputs.containers import as_frame, library_of
from bayes_decontam.inputs.duplicates import copy_numbers, group_numbers, row_keys
from bayes_decontam.inputs.index import RowIndex
from bayes_decontam.inputs.labels import Labels
from bayes_decontam.inputs.leakage import leakage_verdict
from bayes_decontam.inputs.samples import stack_samples
from bayes_decontam.inputs.scores import encode_scored_labels, read_scores
from bayes_decontam.inputs.votes import long_columns, read_votes
from bayes_decontam.scorer import cross_fit
from bayes_decontam.scorer.near_copies import copies_verdict, find_copies


def prepare(
    labels: Any,
    *,
    features: Any = None,
    scores: Any = None,
    votes: Any = None,
    by: Any = None,
    ordered: Any = None,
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
        What to cross-fit a scorer on. Pass `features`, `scores` or neither.
    scores : array or frame of shape (rows, classes), path or ParquetScores, optional
        Out-of-sample probabilities of the given label. Array columns are in sorted class order,
        or that of `classes`; frame columns match by name. One column is the probability of the
        second of two classes. Dask collections are counted without being collected.
    votes, by, ordered
        As for `decontaminate`.
    estimator : scikit-learn classifier, optional
        Replaces the default scorer.
    groups : array of shape (rows,), optional
        The subject, or other unit, that each row comes from. A group's rows share a fold, and
        count for only as much as their labels are independent.
    classes : sequence, optional
        The class names, in the order of the score columns and of the results.
    predictions : array of shape (rows,), or mapping or frame of such arrays, optional
        The classes or probabilities that classifiers predict, without having seen these
        rows' labels.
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
        _refuse("no features to fit it on", estimator=estimator)
    if scores is not None:
        _refuse("scores, which need no scorer", features=features, estimator=estimator)
    if library_of(scores) == "dask":
        from bayes_decontam.data.dask_counts import count_with_dask

        reason = "Dask scores, whose rows are not kept"
        _refuse(
            reason, groups=groups, predictions=predictions, verified=verified, votes=votes, by=by
        )
        return with_order(count_with_dask(labels, scores, classes), labels, ordered)

    if isinstance(votes, Mapping) and {type(each) for each in votes.values()} == {pd.Series}:
        votes = pd.concat(votes, axis=1, sort=False)
    encoded = encode_scored_labels(labels, scores, classes)
    check_scores(len(encoded.given), len(encoded.classes))
    index = RowIndex.of(
        (labels, features, scores, *_if_wide(votes), by), encoded.n_rows, encoded.labelled
    )
    if groups is not None:
        groups = group_numbers(index.select(groups, "groups"), len(encoded.given))
    if features is None and scores is None:
        data = _unscored(encoded, index)
    elif features is None:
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
            if text := [name for name, role in scorer.encoder.roles.items() if role == "text"]:
                data = with_context(data, as_frame(features)[text])
    data = with_order(_with_votes(data, votes, groups), labels, ordered)
    if by is not None:
        data = with_slices(data, by)
    if verified is not None:
        data = with_verified(data, verified)
    return data if predictions is None else _with_predictions(data, predictions)


def _if_wide(votes: Any) -> list[Any]:
    """The votes, unless they are a long table, whose index does not name the rows."""
    return [] if long_columns(votes) else [votes]


def _unscored(labels: Labels, index: RowIndex) -> Data:
    """Without scores, the rows of each label are one cell."""
    given, n_classes = labels.given, len(labels.classes)
    label_counts = np.bincount(given, minlength=n_classes)
    unverified, no_scores = np.full(len(given), UNVERIFIED, np.int16), np.empty((len(given), 0))
    rows = Rows(index, given, no_scores, given, np.zeros(len(given), np.int8), unverified)
    findings = (class_size_verdict(label_counts, labels.classes, 1.0), *labels.findings)
    cells = Cells.uncut(label_counts / len(given))
    return Data(labels.classes, cells, np.diag(label_counts)[:, None], rows, 1.0, findings)


def _with_votes(data: Data, votes: Any, groups: IntArray | None) -> Data:
    rows = replace(data.require_rows("Using votes"), group=groups)
    if votes is None:
        return replace(data, rows=rows)
    read, verdict = read_votes(votes, rows.index, data.classes, rows.given)
    return with_finding(replace(data, rows=replace(rows, votes=read)), verdict)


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
    by_name, probabilities = read_predictions(predictions, data)
    rows = data.require_rows("Scoring predictions")
    data = replace(data, rows=replace(rows, predictions=by_name, probabilities=probabilities))
    return with_finding(data, predictions_verdict(data, by_name))
