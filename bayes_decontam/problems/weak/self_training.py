"""Out-of-fold class probabilities, learnt from evidence that names no single class.

A learner improves when it is refitted to classes that its own predictions helped to resolve.
All those rounds run inside each training set: refitting to out-of-fold scores instead would let
a row's evidence reach its own score by way of the other rows' targets.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.utils.validation import has_fit_parameter

from bayes_decontam._base.arrays import FloatArray, Seed, integer_seed, normalise, own_rng
from bayes_decontam._base.progress import progress
from bayes_decontam.cells.weak import SCORE_FLOOR
from bayes_decontam.inputs.containers import is_sparse, take_rows
from bayes_decontam.problems.weak.labels import WeakLabels, resolve
from bayes_decontam.scorer import fold_numbers
from bayes_decontam.scorer.encoding import Encoder
from bayes_decontam.scorer.folds import splits
from bayes_decontam.scorer.learners import Learner, users_learner

# Leaving out a row's unlikely classes saves time, but sharpens its targets again in every round.
# So the cut is this share of its likeliest class, divided by the number of rounds.
_CUT = 0.06
_SETTLED = 0.002
_PLAIN_ROUNDS = 3

type Predictor = Callable[[Any], FloatArray]


def self_trained_scores(
    features: Any,
    labels: WeakLabels,
    *,
    rounds: int,
    estimator: Any = None,
    groups: Any = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> FloatArray:
    """Score each row with learners that saw no evidence on it, its duplicates or its group."""
    rng = own_rng(random_seed)
    n_rows = features.shape[0]
    # Strata that ignore the evidence, so that not even a row's fold depends on it.
    folds = fold_numbers(features, np.arange(n_rows) % 2, groups=groups, random_seed=rng)
    forest = None
    if estimator is None:
        features = Encoder.fit(features)[1]
        estimator, forest = _default_learners(features, integer_seed(rng))
    else:
        estimator = users_learner(estimator, integer_seed(rng)).model

    by_fold = splits(folds, labels.weights.sample())
    scores = np.empty((n_rows, len(labels.classes)))
    with progress(len(by_fold), "Scoring", progressbar) as bar:
        for (rows, own), fold_rng in zip(by_fold, rng.spawn(len(by_fold)), strict=True):
            train, held_out = take_rows(features, rows), take_rows(features, own)
            resolved = partial(resolve, labels, rows)
            predict, targets = _self_train(estimator, train, resolved, rounds, fold_rng)
            scores[own] = predict(held_out)
            if forest is not None:
                # Shrinking the votes keeps a class that no tree chose from being vetoed.
                votes = _fit(forest, train, targets, _CUT / rounds, fold_rng)(held_out)
                scores[own] = normalise(scores[own] * (votes + 0.1 / votes.shape[1]))
            bar.update()
    return scores


def _self_train(
    estimator: Any,
    features: Any,
    resolved: Callable[[FloatArray | None], FloatArray],
    rounds: int,
    rng: np.random.Generator,
) -> tuple[Predictor, FloatArray]:
    """Alternate between fitting and resolving. Give the last fit, and the classes that it implies.

    Where classes overlap, this EM creeps, and borders that stop half way bias the fit that uses
    them. So the scores get Nesterov's momentum, for as long as they keep their direction.
    """
    targets = scores = resolved(None)
    step = np.zeros_like(scores)
    for done in range(1, rounds + 1):
        predict = _fit(estimator, features, targets, _CUT / rounds, rng)
        fitted = predict(features)
        scores, step, last_step = fitted, fitted - scores, step
        momentum = max(1 - _PLAIN_ROUNDS / done, 0) * (np.vdot(step, last_step) > 0)
        ahead = np.maximum(scores + momentum * step, scores / 2)
        previous, targets = targets, resolved(normalise(ahead))
        if np.abs(targets - previous).sum(axis=1).mean() < _SETTLED:
            break
    return predict, targets


def _default_learners(matrix: Any, seed: int) -> tuple[Any, Any]:
    """A linear model to resolve the classes, and for dense features a forest for what it misses.

    The penalty grows with the rows' squared length. Too weak a one would let the model learn
    its own first guesses by heart, and the rounds would change nothing.
    """
    squared_length = float((matrix**2 if not is_sparse(matrix) else matrix.power(2)).sum())
    penalty = 0.1 * squared_length / matrix.shape[0] or 1.0
    linear = LogisticRegression(alpha=penalty, max_iter=1000, tol=1e-3)
    if is_sparse(matrix):
        return linear, None
    leaf = max(10, matrix.shape[0] // 1000)
    return linear, ExtraTreesClassifier(100, min_samples_leaf=leaf, random_state=seed)


def _fit(
    estimator: Any, features: Any, targets: FloatArray, cut: float, rng: np.random.Generator
) -> Predictor:
    """Fit to class probabilities: as weights if the estimator takes them, or else by a draw."""
    if has_fit_parameter(estimator, "sample_weight"):
        rows, labels = np.nonzero(targets > cut * targets.max(axis=1, keepdims=True))
        options = {"sample_weight": targets[rows, labels]}
    else:
        rows = np.flatnonzero(targets.any(axis=1))
        labels, options = rng.multinomial(1, targets[rows]).argmax(axis=1), {}
    if len(labels) == 0:
        return lambda new: normalise(np.ones((new.shape[0], targets.shape[1])))
    model = clone(estimator) if labels.min() < labels.max() else DummyClassifier()
    model.fit(take_rows(features, rows), labels, **options)

    def predict(new: Any) -> FloatArray:
        scores = Learner(model).probabilities(new, np.arange(new.shape[0]), targets.shape[1])
        return normalise(scores + SCORE_FLOOR)

    return predict
