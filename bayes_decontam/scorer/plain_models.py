"""Fitted scikit-learn classifiers as plain arrays, which predict the same in any release.

Stored scorers name these classes and their fields: to change what one does, add another.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.kernel_approximation import Nystroem

from bayes_decontam._base.arrays import FloatArray, IntArray, softmax
from bayes_decontam._base.verdicts import InputError
from bayes_decontam.inputs.containers import is_sparse, row_chunks
from bayes_decontam.scorer.encoding import Scaling


class NotPlainError(TypeError):
    """A model has no form in plain arrays. The message is the name of the part that has none."""


@dataclass(frozen=True, eq=False)
class Linear:
    """The softmax of a linear map; `weights` has shape (columns, classes)."""

    weights: FloatArray
    bias: FloatArray

    def __call__(self, matrix: Any) -> FloatArray:
        return softmax(matrix @ self.weights + self.bias)


@dataclass(frozen=True, eq=False)
class Kernel:
    """Each row's Gaussian likeness to each landmark."""

    landmarks: FloatArray
    gamma: float

    def __call__(self, matrix: Any) -> FloatArray:
        products = matrix @ self.landmarks.T
        own = (matrix.multiply(matrix) if is_sparse(matrix) else matrix**2).sum(axis=1)
        distances = np.reshape(np.asarray(own), (-1, 1)) - 2 * products + (self.landmarks**2).sum(1)
        return np.asarray(np.exp(-self.gamma * distances.clip(min=0)))


@dataclass(frozen=True, eq=False)
class Forest:
    """The mean over trees of the class shares in a row's leaf.

    The nodes of all trees are numbered in one run. `jumps` has shape (2, nodes), and says how far
    ahead the left and the right child lie; it is zero for leaves. `shares` has a row a leaf.
    """

    roots: IntArray
    jumps: IntArray
    columns: IntArray
    thresholds: FloatArray
    missing_goes_left: IntArray
    shares: FloatArray

    @classmethod
    def of(cls, forest: Any) -> Self:
        """The trees of a fitted scikit-learn forest."""
        trees = [estimator.tree_ for estimator in forest.estimators_]

        def joined(name: str) -> Any:
            return np.concatenate([getattr(tree, name) for tree in trees])

        sizes = np.array([tree.node_count for tree in trees])
        numbers = np.concatenate([np.arange(size) for size in sizes])
        children = np.stack([joined("children_left"), joined("children_right")])
        is_leaf = children[0] < 0
        # Trees compare single-precision values, so rounding a threshold down changes nothing.
        exact = joined("threshold")
        rounded = exact.astype(np.float32)
        shares = joined("value")[is_leaf, 0]
        return cls(
            np.cumsum(sizes) - sizes,
            np.where(is_leaf, 0, children - numbers).astype(np.int32),
            joined("feature").astype(np.int32),
            np.where(rounded > exact, np.nextafter(rounded, np.float32(-np.inf)), rounded),
            joined("missing_go_to_left"),
            (shares / shares.sum(axis=1, keepdims=True)).astype(np.float32),
        )

    def __call__(self, matrix: Any) -> FloatArray:
        # How scikit-learn marks a split by category, which earlier releases stored unawares.
        if np.isneginf(self.thresholds).any():
            raise InputError(
                "The stored forest has lost its splits on categorical_features. Pass the new "
                "rows' scores, or fit again from features."
            )
        leaf_numbers = np.cumsum(self.jumps[0] <= 0) - 1
        total = np.zeros((matrix.shape[0], self.shares.shape[1]))
        for rows in row_chunks(*matrix.shape):
            values = matrix[rows].toarray() if is_sparse(matrix) else matrix[rows]
            for leaves in self._leaves(values.astype(np.float32)):
                total[rows] += self.shares[leaf_numbers[leaves]]
        return total / len(self.roots)

    def _leaves(self, values: FloatArray) -> IntArray:
        """The node where each row ends, with shape (trees, rows)."""
        nodes = np.repeat(self.roots, len(values))
        moving = np.flatnonzero(self.jumps[0, nodes] > 0)
        while len(moving):
            at = nodes[moving]
            value = values[moving % len(values), self.columns[at]]
            left = np.where(
                np.isnan(value), self.missing_goes_left[at], value <= self.thresholds[at]
            )
            # Always forwards, so that not even a damaged file can loop.
            nodes[moving] = at = at + self.jumps[1 - left, at].clip(min=1)
            moving = moving[self.jumps[0, at] > 0]
        return nodes.reshape(len(self.roots), -1)


@dataclass(frozen=True, eq=False)
class PlainModel:
    """Steps that lead from features to the probabilities of `classes_`."""

    steps: list[Any]
    classes_: IntArray

    @classmethod
    def of(cls, model: Any) -> Self:
        """Convert a fitted classifier, or raise NotPlainError."""
        return cls(_steps(model), np.asarray(model.classes_))

    def predict_proba(self, matrix: Any) -> FloatArray:
        """Probabilities of shape (rows, classes)."""
        values = matrix if is_sparse(matrix) else np.asarray(matrix, dtype=float)
        for step in self.steps:
            values = step(values)
        if not np.isfinite(values).all():
            raise InputError("The new features hold missing or infinite values. Fill them in.")
        return np.asarray(values)


def _steps(model: Any) -> list[Any]:
    # By exact type, as a subclass may predict in another way.
    kind = type(model)
    match kind.__name__ if kind.__module__.startswith("sklearn.") else None:
        case "Pipeline":
            return _pipeline_steps([part for _, part in model.steps])
        case "StandardScaler":
            return [Scaling.of(model)]
        case "LogisticRegression" | "RidgeClassifier" | "LinearSVC":
            return [_linear(model)]
        case "MultinomialNB":
            return [Linear(model.feature_log_prob_.T, model.class_log_prior_)]
        case "ExtraTreesClassifier" | "RandomForestClassifier":
            return [Forest.of(model)]
        case "DummyClassifier" if len(model.classes_) == 1:
            return [Certain()]
    raise NotPlainError(kind.__name__)


@dataclass(frozen=True, eq=False)
class Certain:
    """What a fold predicts that saw a single class."""

    def __call__(self, matrix: Any) -> FloatArray:
        return np.ones((matrix.shape[0], 1))


def _pipeline_steps(parts: list[Any]) -> list[Any]:
    *before, last = parts
    kernel = before[-1] if before and type(before[-1]) is Nystroem else None
    match _steps(last):
        case [Linear() as linear] if kernel and kernel.kernel == "rbf" and kernel.gamma:
            landmarks = kernel.components_
            landmarks = landmarks.toarray() if is_sparse(landmarks) else landmarks
            # The square matrix between the two would be most of the file.
            folded = Linear(kernel.normalization_.T @ linear.weights, linear.bias)
            before, ending = before[:-1], [Kernel(landmarks, float(kernel.gamma)), folded]
        case ending:
            pass
    return [step for part in before for step in _steps(part)] + ending


def _linear(model: Any) -> Linear:
    weights = np.atleast_2d(model.coef_).T
    bias = np.broadcast_to(model.intercept_, weights.shape[1])
    if len(model.classes_) > 2:
        return Linear(weights, bias)
    # One margin serves two classes: as log odds, or with both signs as in `Learner`.
    signs = np.array([0.0 if hasattr(model, "predict_proba") else -1.0, 1.0])
    return Linear(weights * signs, bias * signs)
