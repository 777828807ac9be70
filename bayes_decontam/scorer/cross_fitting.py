"""Fitting models for each fold."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import FloatArray, IntArray, Seed, integer_seed
from bayes_decontam._base.limits import MATRIX_CLASSES, check_scores
from bayes_decontam._base.progress import progress
from bayes_decontam.inputs.columns import read_features
from bayes_decontam.inputs.containers import take_rows
from bayes_decontam.scorer.fitted import Parts, Scorer, scores_of
from bayes_decontam.scorer.folds import shuffled_folds, splits
from bayes_decontam.scorer.near_copies import Copies, find_copies

if TYPE_CHECKING:
    from bayes_decontam.scorer.learners import Learner

_CHECKED_ROWS = 500


def cross_fit(
    features: Any,
    given: IntArray,
    n_classes: int,
    *,
    estimator: Any = None,
    groups: Any = None,
    copies: Copies | None = None,
    training: IntArray | None = None,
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
    training : array of positions, optional
        The rows to learn from, which may repeat; by default, each once. All rows are scored.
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
    copies = copies or find_copies(features, given, groups)
    order, row_folds = shuffled_folds(copies, given, groups, seed)
    matrix, given = take_rows(features, order), given[order]
    if estimator is None:
        encoder, matrix = Encoder.fit(matrix)
        learners = default_learners(matrix, encoder.n_table_columns, n_classes, seed)
    else:
        encoder, learners = None, [users_learner(estimator, seed)]
    taught: IntArray | slice = slice(None)
    if training is not None:
        taught = np.random.default_rng(seed).permutation(np.sort(np.argsort(order)[training]))
    by_fold = splits(row_folds[order], np.arange(len(given))[taught])
    folds, each = _fit_folds(learners, matrix, given, by_fold, n_classes, progressbar)
    blended = estimator is None and n_classes <= MATRIX_CLASSES
    blend = Blend.fit(each[:, taught], given[taught]) if blended else None
    scores = each[0] if blend is None else blend(each)
    columns = list(features.columns) if isinstance(features, pd.DataFrame) else None
    parts = Parts(n_classes, list(features.shape[1:]), columns, folds, encoder, blend)
    return scores[np.argsort(order)], Scorer.checked_on(
        take_rows(features, order[:_CHECKED_ROWS]), parts
    )


def _fit_folds(
    learners: list[Learner],
    matrix: Any,
    given: IntArray,
    by_fold: list[tuple[IntArray, IntArray]],
    n_classes: int,
    progressbar: bool,
) -> tuple[list[list[Learner]], FloatArray]:
    """The fitted learners by fold, and scores of shape (learners, rows, classes)."""
    from joblib import Parallel, delayed

    jobs = (delayed(_fit_fold)(learners, matrix, given, *split, n_classes) for split in by_fold)
    folds = []
    each = np.empty((len(learners), len(given), n_classes))
    # scikit-learn swaps the warning filters, which threads share, and may leave them empty.
    with warnings.catch_warnings(), progress(len(by_fold), "Scoring", progressbar) as bar:
        # Threads, as processes would need a __main__ guard and a copy of the features each.
        results = Parallel(n_jobs=-1, prefer="threads", return_as="generator")(jobs)
        for (_, held_out), (fitted, scores) in zip(by_fold, results, strict=True):
            folds.append(fitted)
            each[:, held_out] = scores
            bar.update()
    return folds, each


def _fit_fold(
    learners: list[Learner],
    matrix: Any,
    given: IntArray,
    training: IntArray,
    held_out: IntArray,
    n_classes: int,
) -> tuple[list[Learner], FloatArray]:
    fitted = [learner.fitted(matrix, given, training) for learner in learners]
    return fitted, scores_of(fitted, matrix, held_out, n_classes)
