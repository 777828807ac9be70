"""The classifiers that a scorer fits: the default few, or the user's one."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from bayes_decontam._base.arrays import FloatArray, IntArray, softmax
from bayes_decontam._base.limits import MATRIX_CLASSES
from bayes_decontam._base.verdicts import InputError
from bayes_decontam.inputs.containers import is_sparse, take_rows

_ROWS_PER_PREDICTION = 20_000
_MOST_NONLINEAR_ROWS = 40_000


@dataclass(frozen=True)
class Learner:
    """A classifier, with the columns that it reads and the most rows that it trains on."""

    model: Any
    columns: slice | None = None
    most_rows: int | None = None

    def fitted(self, matrix: Any, given: IntArray, rows: IntArray) -> "Learner":
        """A copy trained on these rows, which must be in random order."""
        rows = rows[: self.most_rows]
        # A class of one group is missing from its own fold, which may leave a single class.
        model = clone(self.model) if np.ptp(given[rows]) else DummyClassifier()
        return Learner(model.fit(self._select(matrix, rows), given[rows]), self.columns)

    def probabilities(self, matrix: Any, rows: IntArray, n_classes: int) -> FloatArray:
        """Scores of shape (rows, classes); zero for a class that training did not see."""
        scores = np.zeros((len(rows), n_classes))
        for start in range(0, len(rows), _ROWS_PER_PREDICTION):
            chunk = slice(start, start + _ROWS_PER_PREDICTION)
            scores[chunk, self.model.classes_] = self._predict(self._select(matrix, rows[chunk]))
        return scores

    def _select(self, matrix: Any, rows: IntArray) -> Any:
        selected = take_rows(matrix, rows)
        return selected if self.columns is None else selected[:, self.columns]

    def _predict(self, matrix: Any) -> FloatArray:
        if hasattr(self.model, "predict_proba"):
            return np.asarray(self.model.predict_proba(matrix))
        if not _ranks_rows(self.model):
            raise _no_scores_error(self.model)
        # The scale of a margin does not matter, as scores are recalibrated.
        margins = self.model.decision_function(matrix)
        return softmax(np.column_stack([-margins, margins]) if margins.ndim == 1 else margins)


def users_learner(estimator: Any, seed: int) -> Learner:
    """A copy of the user's classifier, with `seed` wherever it has no seed of its own."""
    is_estimator = hasattr(estimator, "get_params") and not isinstance(estimator, type)
    # An unfitted stack does not yet know that it will have probabilities.
    if not is_estimator or not (_ranks_rows(estimator) or _is_classifier(estimator)):
        raise _no_scores_error(estimator)
    unseeded = [
        name
        for name, value in estimator.get_params().items()
        if name.endswith("random_state") and value is None
    ]
    return Learner(clone(estimator).set_params(**dict.fromkeys(unseeded, seed)))


def _ranks_rows(estimator: Any) -> bool:
    return hasattr(estimator, "predict_proba") or hasattr(estimator, "decision_function")


def _is_classifier(estimator: Any) -> bool:
    return hasattr(estimator, "__sklearn_tags__") and is_classifier(estimator)


def _no_scores_error(estimator: Any) -> InputError:
    return InputError(
        "estimator must be a scikit-learn classifier with predict_proba or decision_function, "
        f'such as LogisticRegression() or a VotingClassifier with voting="soft", not {estimator!r}.'
    )


def default_learners(matrix: Any, n_table_columns: int, n_classes: int, seed: int) -> list[Learner]:
    """Learners for an encoded matrix: standardised columns first, then words or the like.

    A linear model orders the far tails, where flexible ones level off; a kernel follows smooth
    boundaries; and extremely randomised trees cope with thresholds and irrelevant columns. Each
    averages over many rows, so that none follows single wrong labels.
    """
    n_rows, n_columns = matrix.shape
    if n_table_columns == n_columns:
        learners = [_linear(alpha=n_columns / 2)]
    else:
        learners = [_linear(alpha=0.5)]
        if is_sparse(matrix) and matrix[:, n_table_columns:].min() >= 0:
            learners.append(Learner(MultinomialNB(alpha=0.3), slice(n_table_columns, None)))
    # Each learner holds a score for every row and class, and a forest one for every leaf too.
    if n_classes > MATRIX_CLASSES:
        return learners[:1]
    if n_table_columns > 0:
        table = None if n_table_columns == n_columns else slice(n_table_columns)
        n_rows = min(n_rows, _MOST_NONLINEAR_ROWS)
        sample = matrix[:2000, :n_table_columns]
        for model in _kernel(sample, seed), _forest(n_rows, n_table_columns, n_classes, seed):
            learners.append(Learner(model, table, _MOST_NONLINEAR_ROWS))
    return learners


def _linear(alpha: float) -> Learner:
    return Learner(LogisticRegression(alpha=alpha, max_iter=1000, tol=3e-4))


def total_variance(rows: Any) -> float:
    """The sum of the variances of the columns, whether dense or sparse."""
    rows = rows.astype(float) if is_sparse(rows) else np.asarray(rows, float)
    squares = rows.power(2) if is_sparse(rows) else rows**2
    mean = np.ravel(rows.mean(axis=0))
    return float(squares.sum() / rows.shape[0] - mean @ mean)


def _kernel(sample: Any, seed: int) -> Any:
    n_rows, n_columns = sample.shape
    landmarks = Nystroem(
        gamma=1 / max(total_variance(sample), 1e-6),
        n_components=max(1, min(600, 60 * n_columns, n_rows // 3)),
        random_state=seed,
    )
    return make_pipeline(landmarks, RidgeClassifier(alpha=1.0))


def _forest(n_rows: int, n_columns: int, n_classes: int, seed: int) -> Any:
    return ExtraTreesClassifier(
        n_estimators=50,
        # Every leaf stores a value for each class, so larger problems get larger leaves.
        min_samples_leaf=max(5, n_rows * (n_classes + 8) // 100_000),
        max_features=min(n_columns, int(2 * np.sqrt(n_columns)), 16),
        random_state=seed,
    )
