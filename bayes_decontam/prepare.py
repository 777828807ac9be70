"""From the user's input to counts by cell."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_decontam.arrays import Seed
from bayes_decontam.cells import Cells
from bayes_decontam.data import UNVERIFIED, Data, Rows
from bayes_decontam.inputs.duplicates import design_effect, find_clusters, row_keys
from bayes_decontam.inputs.index import RowIndex
from bayes_decontam.inputs.labels import encode_labels
from bayes_decontam.inputs.leakage import leakage_verdict
from bayes_decontam.inputs.rows import encode_predictions, predictions_verdict, with_verified
from bayes_decontam.inputs.samples import stack_samples
from bayes_decontam.inputs.score_checks import class_size_verdict, score_verdicts
from bayes_decontam.inputs.scores import read_scores, refuse_ambiguous_order
from bayes_decontam.scorer import cross_fit
from bayes_decontam.scorer.columns import read_features
from bayes_decontam.verdicts import InputError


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
    """Score the rows, put them in cells, and count the labels in each cell."""
    if isinstance(labels, Mapping):
        if features is not None or scores is not None:
            raise InputError("A mapping of labels holds the features. Pass no features or scores.")
        labels, features = stack_samples(labels)
    if (features is None) == (scores is None):
        raise InputError("Pass either features, or out-of-sample scores, and not both.")
    encoded = encode_labels(labels, classes)
    given = encoded.given
    index = RowIndex.of((labels, features, scores), encoded.n_rows, encoded.labelled)
    if groups is not None:
        groups = index.select(groups, "groups")
    scorer = None
    if features is None:
        if classes is None:
            refuse_ambiguous_order(scores, encoded.classes)
        scores = read_scores(scores, encoded.classes, index)
        keys = row_keys(scores)
    else:
        features = read_features(index.select(features, "features"))
        keys = row_keys(features)
        scores, scorer = cross_fit(
            features,
            given,
            len(encoded.classes),
            estimator=estimator,
            groups=groups,
            random_seed=random_seed,
            progressbar=progressbar,
        )
    cells = Cells.fit(scores, given)
    calibrated = cells.calibrate(scores)
    ladder, rung = cells.place(calibrated)
    counts = cells.count(ladder, rung, given)
    effect = design_effect(
        find_clusters(keys, given, groups),
        given,
        calibrated,
        ladder.astype(int) * cells.n_rungs + rung,
    )
    findings = (
        *score_verdicts(
            scores,
            given,
            encoded.classes,
            cells.calibration,
            effect,
            cross_fitted=scorer is not None,
        ),
        leakage_verdict(features, given),
        class_size_verdict(counts.sum(axis=(0, 1)), encoded.classes, effect),
        *encoded.findings,
    )
    rows = Rows(index, given, calibrated, ladder, rung, np.full(len(given), UNVERIFIED, np.int16))
    data = Data(encoded.classes, cells, counts, rows, effect, findings, scorer)
    if predictions is not None:
        by_name = encode_predictions(predictions, data)
        data = replace(
            data,
            rows=replace(rows, predictions=by_name),
            findings=(*findings, predictions_verdict(data, by_name)),
        )
    return data if verified is None else with_verified(data, verified)
