"""Training any weighted classifier on the probabilities of the true classes."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from bayes_decontam._base.arrays import FloatArray, IntArray, softmax
from bayes_decontam.cells.calibration import Calibration
from bayes_decontam.classifier.weighting import fit_weighted
from bayes_decontam.inputs.containers import take_rows
from bayes_decontam.inputs.weights import Weights
from bayes_decontam.scorer.folds import splits
from bayes_decontam.scorer.learners import Learner, total_variance

# A copy of a row that would weigh less than this is kept at this weight, that much less often.
# Training then sees a few copies of each row, not one for each class, and no bias.
_LIGHTEST_COPY = 0.05
_CALIBRATION_ROWS = 20_000
# The search for a penalty: its factor a step, its most steps, and the held-out rows that it needs.
_PENALTY_FACTOR, _PENALTY_STEPS, _JUDGING_ROWS = 3.0, 12, 3000


@dataclass(frozen=True, eq=False)
class SoftLabels:
    """Rows with P(true class | row, label), of shape (rows, true), and a weight for each class."""

    features: Any
    probabilities: FloatArray
    class_weights: FloatArray
    weights: Weights

    @property
    def counted(self) -> IntArray:
        """The rows that have any weight."""
        return np.flatnonzero(self.weights.mass)

    def train(self, estimator: Any, rows: IntArray, rng: np.random.Generator) -> Learner:
        """Fit a copy of the estimator to these rows, each repeated under its plausible classes."""
        probabilities = self.probabilities[rows]
        kept = _LIGHTEST_COPY * rng.random(probabilities.shape) < probabilities
        # The estimator must know of every class, however rare.
        kept[probabilities.argmax(axis=0), np.arange(kept.shape[1])] = True
        copied, true = np.nonzero(kept)
        weights = np.maximum(probabilities[kept], _LIGHTEST_COPY) * self.class_weights[true]
        weights *= self.weights.mass[rows[copied]]
        # The total weight of plain rows keeps the meaning of the estimator's regularisation.
        weights *= self.weights.frequency[rows].sum() / weights.sum()
        features = take_rows(self.features, rows[copied])
        return Learner(fit_weighted(estimator, features, true, weights))

    def held_out_scores(
        self, estimator: Any, folds: IntArray, rng: np.random.Generator
    ) -> FloatArray:
        """Each row's scores, of shape (rows, true), from a copy trained on the other folds.

        Rows of fold -1 are only trained on, and score zero.
        """
        scores = np.zeros(self.probabilities.shape)
        for training, held_out in splits(folds, self.counted):
            learner = self.train(estimator, training, rng)
            scores[held_out] = learner.probabilities(self.features, held_out, scores.shape[1])
        return scores


def tuned_logistic(labels: SoftLabels, folds: IntArray, seed: int) -> Any:
    """A logistic regression with the penalty that best predicts held-out rows' true classes.

    No fixed penalty suits features of every scale, and noisy labels need more than clean ones.
    """
    sample = take_rows(labels.features, np.arange(0, len(folds), -(-len(folds) // 2000)))
    variance = total_variance(sample)
    start = variance / 2 if variance > 1e-12 else 1.0
    judging = folds <= np.searchsorted(np.cumsum(np.bincount(folds)), _JUDGING_ROWS)
    true, mass = labels.probabilities[judging], labels.weights.mass[judging] + 1e-12

    def model(step: int) -> Any:
        return LogisticRegression(alpha=start * _PENALTY_FACTOR**step, max_iter=1000)

    @cache
    def loss(step: int) -> float:
        rng = np.random.default_rng(seed)
        scores = labels.held_out_scores(model(step), np.where(judging, folds, -1), rng)[judging]
        # Calibrated, as the final scores are, so that shrinking them all alike costs nothing.
        probabilities = calibrated(scores, fit_calibration(scores, true, mass, rng), np.ones(1))
        return -float(np.average(np.sum(true * np.log(probabilities + 1e-12), 1), weights=mass))

    best = 0
    for direction in (-1, 1):
        while abs(best) < _PENALTY_STEPS and loss(best + direction) < loss(best) - 1e-4:
            best += direction
    return model(best)


def fit_calibration(
    held_out: FloatArray, membership: FloatArray, mass: FloatArray, rng: np.random.Generator
) -> Calibration:
    """The map from scores to probabilities of the true classes. It undoes the class weights."""
    # Few rows are imputed many times over, so that the imputation adds no noise to speak of.
    size = max(_CALIBRATION_ROWS, len(held_out))
    rows = np.searchsorted(np.cumsum(mass), (np.arange(size) + 0.5) * mass.sum() / size)
    cumulative = np.cumsum(membership[rows, :-1], axis=1)
    return Calibration.fit(held_out[rows], (cumulative < rng.random((len(rows), 1))).sum(axis=1))


def calibrated(scores: FloatArray, calibration: Calibration, shift: FloatArray) -> FloatArray:
    """Probabilities in double precision, with each class's prior multiplied by `shift`."""
    logs = np.log(np.maximum(scores, calibration.floor))
    return softmax(calibration.power * logs + calibration.bias + np.log(shift))
