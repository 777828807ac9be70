"""Fitting one model for each fold, and scoring new rows with them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_decontam.arrays import FloatArray, IntArray, Seed, integer_seed
from bayes_decontam.inputs.containers import listing, take_rows
from bayes_decontam.inputs.duplicates import row_keys
from bayes_decontam.limits import check_scores
from bayes_decontam.progress import progress
from bayes_decontam.scorer.columns import read_features
from bayes_decontam.scorer.folds import shuffled_folds
from bayes_decontam.verdicts import InputError

if TYPE_CHECKING:
    from bayes_decontam.scorer.encoding import Encoder


@dataclass(frozen=True, eq=False, repr=False)
class Scorer:
    """The models of all folds."""

    n_classes: int
    columns: pd.Index | None
    row_shape: tuple[int, ...]
    encoder: Encoder | None
    models: list[list[Any]]
    weights: FloatArray

    def score(self, features: Any) -> FloatArray:
        """Return probabilities of shape (rows, classes) for new rows."""
        from bayes_decontam.scorer.blending import blend

        features = self._like_fitted(read_features(features))
        check_scores(features.shape[0], self.n_classes)
        folds = row_keys(features) % len(self.models)
        matrix = features if self.encoder is None else self.encoder.transform(features)
        scores = np.empty((len(folds), self.n_classes))
        for fold in np.unique(folds):
            rows = np.flatnonzero(folds == fold)
            part = take_rows(matrix, rows)
            each = [_probabilities(model, part, self.n_classes) for model in self.models[fold]]
            scores[rows] = blend(each, self.weights)
        return scores

    def _like_fitted(self, features: Any) -> Any:
        if self.columns is not None and isinstance(features, pd.DataFrame):
            absent = self.columns.difference(features.columns)
            if len(absent):
                raise InputError(f"The new features lack the columns {listing(absent)}. Add them.")
            return features[self.columns]
        if features.shape[1:] != self.row_shape:
            raise InputError(
                f"Each new row has shape {features.shape[1:]}, but the fitted ones had "
                f"{self.row_shape}. Pass the same features."
            )
        if self.columns is not None:
            return pd.DataFrame(features, columns=self.columns)
        return features.to_numpy() if isinstance(features, pd.Series | pd.DataFrame) else features


def cross_fit(
    features: Any,
    given: IntArray,
    n_classes: int,
    *,
    estimator: Any = None,
    groups: Any = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> tuple[FloatArray, Scorer]:
    """Score each row with a model that has not seen it, its duplicates or its group."""
    from joblib import Parallel, delayed

    from bayes_decontam.scorer.blending import blend, blend_weights
    from bayes_decontam.scorer.encoding import Encoder
    from bayes_decontam.scorer.learners import default_learners

    features, given = read_features(features), np.asarray(given)
    check_scores(len(given), n_classes)
    seed = integer_seed(random_seed)
    order, folds = shuffled_folds(row_keys(features), given, groups, seed)
    matrix, given, folds = take_rows(features, order), given[order], folds[order]
    encoder = None
    learners = [estimator]
    if estimator is None:
        encoder, matrix = Encoder.fit(matrix)
        learners = default_learners(matrix, seed)
    models = []
    each = [np.empty((len(given), n_classes)) for _ in learners]
    with progress(folds.max() + 1, "Scoring", progressbar) as bar:
        jobs = (
            delayed(_fit_fold)(learners, matrix, given, folds == k, n_classes)
            for k in range(folds.max() + 1)
        )
        for k, (fitted, held_out) in enumerate(
            Parallel(n_jobs=-1, prefer="threads", return_as="generator")(jobs)
        ):
            models.append(fitted)
            for scores, part in zip(each, held_out, strict=True):
                scores[folds == k] = part
            bar.update()
    weights = blend_weights(each, given)
    columns = features.columns if isinstance(features, pd.DataFrame) else None
    scorer = Scorer(n_classes, columns, features.shape[1:], encoder, models, weights)
    return blend(each, weights)[np.argsort(order)], scorer


def _fit_fold(learners: Any, matrix: Any, given: Any, held_out: Any, n_classes: int) -> Any:
    from sklearn.base import clone
    from sklearn.dummy import DummyClassifier

    train, test = (
        take_rows(matrix, np.flatnonzero(~held_out)),
        take_rows(matrix, np.flatnonzero(held_out)),
    )
    labels = given[~held_out]
    one_class = labels.min() == labels.max()
    models = [(DummyClassifier() if one_class else clone(m)).fit(train, labels) for m in learners]
    return models, [_probabilities(model, test, n_classes) for model in models]


def _probabilities(model: Any, features: Any, n_classes: int) -> FloatArray:
    scores = np.zeros((features.shape[0], n_classes))
    scores[:, model.classes_] = model.predict_proba(features)
    return scores
