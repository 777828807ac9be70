"""From the user's input to counts by cell."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import IntArray, Seed
from bayes_decontam._base.limits import check_scores
from bayes_decontam._base.verdicts import InputError
from bayes_decontam.cells.balance import balance
from bayes_decontam.data.additions import (
    pairing_findings,
    read_slices,
    with_context,
    with_finding,
    with_order,
)
from bayes_decontam.data.counting import counted
from bayes_decontam.data.judged import read_judged
from bayes_decontam.data.mending import as_checked, refuse_mended
from bayes_decontam.data.predictions import by_classifier, predictions_verdict, read_predictions
from bayes_decontam.data.records import Data
from bayes_decontam.data.verified import with_verified
from bayes_decontam.inputs.columns import columns_verdict, read_features
from bayes_decontam.inputs.containers import as_column, as_frame, library_of
from bayes_decontam.inputs.duplicates import group_numbers
from bayes_decontam.inputs.index import RowIndex
from bayes_decontam.inputs.labels import Labels
from bayes_decontam.inputs.samples import stack_samples
from bayes_decontam.inputs.scores import encode_scored_labels, read_scores
from bayes_decontam.inputs.votes import long_columns, read_votes
from bayes_decontam.inputs.weights import Weights, stack_by_sample, weights_of_labels
from bayes_decontam.scorer import cross_fit
from bayes_decontam.scorer.near_copies import Copies, copies_verdict, find_copies


def prepare(
    labels: Any,
    *,
    features: Any = None,
    scores: Any = None,
    votes: Any = None,
    ratings: Any = None,
    pairs: Any = None,
    by: Any = None,
    ordered: Any = None,
    estimator: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    frequencies: Any = None,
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
        second of two classes. Dask collections are read by partition, and never collected.
    votes, ratings, pairs, by, ordered, sample_weight, frequencies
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
    verified : mapping, Series or DataFrame, optional
        As for `decontaminate`. Labels that were mended since their check are put back, if a long
        table has them under ``given``.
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
    apart = isinstance(sample_weight, Mapping)
    if isinstance(labels, Mapping):
        _refuse("a mapping of labels, which holds the features", features=features, scores=scores)
        samples, (labels, features) = labels, stack_samples(labels)
        by = stack_by_sample("by", by, samples)
        sample_weight = stack_by_sample("sample_weight", sample_weight, samples, 1)
        frequencies = stack_by_sample("frequencies", frequencies, samples, 1)
    if features is None and scores is None:
        _refuse("no features to fit it on", estimator=estimator)
    if scores is not None:
        _refuse("scores, which need no scorer", features=features, estimator=estimator)
    if features is None and library_of(labels if scores is None else scores) == "dask":
        from bayes_decontam.data.dask_counts import count_with_dask

        unused = {"groups": groups, "sample_weight": sample_weight, "frequencies": frequencies}
        _refuse("Dask collections", ratings=ratings, pairs=pairs, **unused)
        data = count_with_dask(labels, scores, classes, votes=votes, by=by, predictions=predictions)
        data = with_order(data, labels, ordered)
        if verified is not None:
            data = with_verified(data, verified)
            refuse_mended(data, verified, "With Dask collections, pass the earlier labels.")
        return data

    if isinstance(votes, Mapping) and {type(each) for each in votes.values()} == {pd.Series}:
        votes = pd.concat(votes, axis=1, sort=False)
    beside = {"ratings": ratings, "pairs": pairs, "by": by, "groups": groups, "votes": votes}
    scored = features is not None or scores is not None
    judged = read_judged(
        labels, scored=scored, classes=classes, ordered=ordered, verified=verified, **beside
    )
    source = labels
    if judged is not None:
        labels, votes, classes, ordered = (
            judged.labels,
            judged.votes,
            judged.classes,
            judged.ordered,
        )
        source = labels if judged.index.by_label else None
    encoded = encode_scored_labels(labels, scores, classes)
    index = RowIndex.of(
        (source, features, scores, *_if_wide(votes), by), encoded.n_rows, encoded.labelled
    )
    if (earlier := as_checked(labels, encoded, index, verified)) is not None:
        encoded = encode_scored_labels(earlier[0], scores, classes)
        encoded = replace(encoded, findings=(*encoded.findings, earlier[1]))
    check_scores(len(encoded.given), len(encoded.classes))
    if predictions is not None:
        by_classifier(predictions, encoded.classes)  # Refuses before the scorer's work.
    paired = {"predictions": predictions, "votes": None if long_columns(votes) else votes, "by": by}
    paired |= {"groups": groups, "sample_weight": sample_weight, "frequencies": frequencies}
    group_names = None
    if groups is not None:
        column = as_column(index.select(groups, "groups"), "groups")
        groups, group_names = group_numbers(column, len(encoded.given)), pd.factorize(column)[1]
    weights = weights_of_labels(encoded, index, sample_weight, frequencies, apart=apart)
    slices = None if by is None else read_slices(by, index)
    copies = None
    if features is not None:
        features = read_features(index.select(features, "features"))
        copies = find_copies(features, encoded.given, groups)

    def count(weights: Weights | None) -> Data:
        if copies is not None:
            return _cross_fitted(
                encoded,
                index,
                features,
                copies,
                estimator,
                groups,
                weights,
                random_seed,
                progressbar,
            )
        checked = None if scores is None else read_scores(scores, encoded.classes, index)
        return counted(encoded, index, checked, groups=groups, weights=weights)

    data = count(weights) if slices is None else _counted_by_slice(count, weights, *slices)
    data = with_order(_with_votes(data, votes, groups), labels, ordered)
    # Only a fit that can be extended needs the names, which may be private.
    data = data if scored else replace(data, group_names=group_names)
    data = data if judged is None else judged.added_to(data)
    if verified is not None:
        data = with_verified(data, verified)
    if predictions is not None:
        data = _with_predictions(data, predictions)
    found = pairing_findings(data, source, scores if features is None else features, paired)
    return replace(data, findings=(*data.findings, *found))


def _if_wide(votes: Any) -> list[Any]:
    """The votes, unless they are a long table, whose index does not name the rows."""
    return [] if long_columns(votes) else [votes]


def _cross_fitted(
    labels: Labels,
    index: RowIndex,
    features: Any,
    copies: Copies,
    estimator: Any,
    groups: IntArray | None,
    weights: Weights | None,
    random_seed: Seed,
    progressbar: bool,
) -> Data:
    out_of_fold, scorer = cross_fit(
        features,
        labels.given,
        len(labels.classes),
        estimator=estimator,
        groups=groups,
        copies=copies,
        training=None if weights is None else weights.sample(labels.given, copies.keys),
        random_seed=random_seed,
        progressbar=progressbar,
    )
    scores = read_scores(out_of_fold, labels.classes, index)
    data = counted(
        labels, index, scores, features=features, groups=groups, copies=copies.sets, weights=weights
    )
    data = with_finding(replace(data, scorer=scorer), copies_verdict(copies, data.design_effect))
    if scorer.encoder is not None and scorer.encoder.roles is not None:
        data = with_finding(data, columns_verdict(scorer.encoder.roles))
        if text := [name for name, role in scorer.encoder.roles.items() if role == "text"]:
            data = with_context(data, as_frame(features)[text])
    return data


def _counted_by_slice(
    count: Callable[[Weights | None], Data],
    weights: Weights | None,
    part: IntArray,
    names: pd.Index,
) -> Data:
    """Count, and where the labels were sampled unevenly, count again like with like."""
    data = count(weights)
    rows = own = data.rows
    if data.informative:
        factors, verdict = balance(rows.scores, rows.given, part, rows.sizes, data.design_effect)
        if factors is not None:
            plain = weights or Weights(*np.ones((2, len(part))))
            data = count(Weights(plain.weight * factors, plain.frequency))
            rows = data.rows
            rows = replace(rows, weight=own.weight, frequency=own.frequency, balance=factors)
        data = with_finding(data, verdict)
    return replace(data, rows=replace(rows, slice=part), slices=names)


def _with_votes(data: Data, votes: Any, groups: IntArray | None) -> Data:
    rows = replace(data.rows, group=groups)
    if votes is None:
        return replace(data, rows=rows)
    read, verdict = read_votes(votes, rows.index, data.classes, rows.given)
    return with_finding(replace(data, rows=replace(rows, votes=read)), verdict)


def _refuse(reason: str, **options: Any) -> None:
    passed = [name for name, value in options.items() if value is not None]
    if passed:
        raise InputError(f"{' and '.join(passed)} cannot be used with {reason}. Leave one out.")


def _with_predictions(data: Data, predictions: Any) -> Data:
    by_name, probabilities = read_predictions(predictions, data)
    data = replace(data, rows=replace(data.rows, predictions=by_name, probabilities=probabilities))
    return with_finding(data, predictions_verdict(data, by_name))
