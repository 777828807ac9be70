"""Fitting models for each fold, and scoring new rows with them."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import BoolArray, FloatArray, IntArray, Seed, integer_seed
from bayes_decontam._base.limits import check_scores
from bayes_decontam._base.progress import progress
from bayes_decontam._base.verdicts import InputError, listing
from bayes_decontam.inputs.columns import read_features
from bayes_decontam.inputs.containers import take_rows
from bayes_decontam.inputs.duplicates import row_keys
from bayes_decontam.scorer.folds import shuffled_folds
from bayes_decontam.scorer.near_copies import Copies, find_copies

if TYPE_CHECKING:
    from bayes_decontam.scorer.blending import Blend
    from bayes_decontam.scorer.encoding import Encoder
    from bayes_decontam.scorer.learners import Learner


@dataclass(frozen=True, eq=False, repr=False)
class Scorer:
    """The fitted models of all folds.

    Attributes
    ----------
    n_classes : int
    no_rows : array, sparse matrix or pandas object
        The features without their rows: the layout that new rows must have.
    folds : list of list of Learner
        The fitted learners of each fold.
    encoder, blend : Encoder and Blend, or None
        The default scorer's steps before and after its learners.
    """

    n_classes: int
    no_rows: Any
    folds: list[list[Learner]]
    encoder: Encoder | None
    blend: Blend | None

    def score(self, features: Any) -> FloatArray:
        """Return probabilities of shape (rows, classes) for new rows.

        Each row goes to the models of one fold, picked by its content. An average over the
        folds would be sharper than the out-of-fold scores, and would fill the cells differently.
        """
        features = self._in_fitted_layout(read_features(features))
        check_scores(features.shape[0], self.n_classes)
        row_folds = row_keys(features) % len(self.folds)
        matrix = features if self.encoder is None else self.encoder.transform(features)
        scores = np.empty((len(row_folds), self.n_classes))
        for fold, learners in enumerate(self.folds):
            rows = np.flatnonzero(row_folds == fold)
            each = _scores_of(learners, matrix, rows, self.n_classes)
            scores[rows] = each[0] if self.blend is None else self.blend(each)
        return scores

    def _in_fitted_layout(self, features: Any) -> Any:
        named = isinstance(self.no_rows, pd.DataFrame)
        if named and isinstance(features, pd.DataFrame):
            absent = self.no_rows.columns.difference(features.columns)
            if len(absent):
                raise InputError(f"The new features lack the columns {listing(absent)}. Add them.")
            return features[self.no_rows.columns]
        if features.shape[1:] != self.no_rows.shape[1:]:
            raise InputError(
                f"Each new row has shape {features.shape[1:]}, but the fitted ones had "
                f"{self.no_rows.shape[1:]}. Pass the same features."
            )
        if named:
            return pd.DataFrame(features, columns=self.no_rows.columns)
        return features.to_numpy() if isinstance(features, pd.Series | pd.DataFrame) else features


def cross_fit(
    features: Any,
    given: IntArray,
    n_classes: int,
    *,
    estimator: Any = None,
    groups: Any = None,
    copies: Copies | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> tuple[FloatArray, Scorer]:
    """Score each row with models that have not seen it, its copies or its group.

    The folds run in threads, or on the back end that `joblib.parallel_config` names.

    Parameters
    ----------
    features : array, sparse matrix, frame or list of strings
    given : array of shape (rows,)
        Labels from 0 to ``n_classes - 1``.
    n_classes : int
    estimator : scikit-learn classifier, optional
        It gets the features as they are. By default they are encoded by `column_roles`, and a
        few learners are blended.
    groups : array of shape (rows,), optional
    copies : Copies, optional
        What `find_copies` returned for these rows, which spares a second search.
    random_seed : int or Generator, optional
    progressbar : bool

    Returns
    -------
    scores : array of shape (rows, classes)
        Out-of-fold probabilities of the given label. The order of the rows does not affect them.
    scorer : Scorer
    """
    from bayes_decontam.scorer.blending import Blend
    from bayes_decontam.scorer.encoding import Encoder
    from bayes_decontam.scorer.learners import default_learners, users_learner

    features, given = read_features(features), np.asarray(given)
    check_scores(len(given), n_classes)
    seed = integer_seed(random_seed)
    copies = copies or find_copies(features, given)
    order, row_folds = shuffled_folds(copies, given, groups, seed)
    matrix, given = take_rows(features, order), given[order]
    if estimator is None:
        encoder, matrix = Encoder.fit(matrix)
        learners = default_learners(matrix, encoder.n_table_columns, n_classes, seed)
    else:
        encoder, learners = None, [users_learner(estimator, seed)]
    folds, each = _fit_folds(learners, matrix, given, row_folds[order], n_classes, progressbar)
    blend = Blend.fit(each, given) if estimator is None else None
    scores = each[0] if blend is None else blend(each)
    no_rows = take_rows(features, order[:0])
    return scores[np.argsort(order)], Scorer(n_classes, no_rows, folds, encoder, blend)


def _fit_folds(
    learners: list[Learner],
    matrix: Any,
    given: IntArray,
    row_folds: IntArray,
    n_classes: int,
    progressbar: bool,
) -> tuple[list[list[Learner]], FloatArray]:
    """The fitted learners by fold, and scores of shape (learners, rows, classes)."""
    from joblib import Parallel, delayed

    masks = [row_folds == fold for fold in np.unique(row_folds)]
    jobs = (delayed(_fit_fold)(learners, matrix, given, mask, n_classes) for mask in masks)
    folds = []
    each = np.empty((len(learners), len(given), n_classes))
    # scikit-learn swaps the warning filters, which threads share, and may leave them empty.
    with warnings.catch_warnings(), progress(len(masks), "Scoring", progressbar) as bar:
        # Threads, as processes would need a __main__ guard and a copy of the features each.
        results = Parallel(n_jobs=-1, prefer="threads", return_as="generator")(jobs)
        for mask, (fitted, scores) in zip(masks, results, strict=True):
            folds.append(fitted)
            each[:, mask] = scores
            bar.update()
    return folds, each


def _fit_fold(
    learners: list[Learner], matrix: Any, given: IntArray, held_out: BoolArray, n_classes: int
) -> tuple[list[Learner], FloatArray]:
    fitted = [learner.fitted(matrix, given, np.flatnonzero(~held_out)) for learner in learners]
    return fitted, _scores_of(fitted, matrix, np.flatnonzero(held_out), n_classes)


def _scores_of(learners: list[Learner], matrix: Any, rows: IntArray, n_classes: int) -> FloatArray:
    return np.array([learner.probabilities(matrix, rows, n_classes) for learner in learners])
