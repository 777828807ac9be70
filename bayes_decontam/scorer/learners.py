"""The learners that the default scorer blends."""

from typing import Any

from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression

from bayes_decontam.inputs.containers import is_sparse


def default_learners(matrix: Any, seed: int) -> list[Any]:
    """Unfitted classifiers that suit this encoded matrix."""
    linear = LogisticRegression(alpha=1.0, max_iter=1000, tol=1e-3)
    if is_sparse(matrix):
        return [linear]
    return [
        linear,
        ExtraTreesClassifier(30, min_samples_leaf=5, max_features=0.3, random_state=seed),
    ]
