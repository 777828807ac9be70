"""Training any weighted classifier on the probabilities of the true classes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from bayes_decontam._base.arrays import FloatArray, IntArray, softmax
from bayes_decontam._base.verdicts import InputError
from bayes_decontam.cells.calibration import Calibration
from bayes_decontam.inputs.containers import take_rows
from bayes_decontam.scorer.learners import Learner

# A copy of a row that would weigh less than this is kept at this weight, that much less often.
# Training then sees a few copies of each row, not one for each class, and no bias.
_LIGHTEST_COPY = 0.05
_CALIBRATION_ROWS = 20_000


def weight_parameter(estimator: Any) -> str:
    """The argument of the estimator's ``fit`` that takes the weights."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return f"{name}__{weight_parameter(last)}"
    if not has_fit_parameter(estimator, "sample_weight"):
        raise InputError(
            f"{type(estimator).__name__}.fit takes no sample_weight, and the true classes reach "
            "it as weights. Choose a classifier that takes them, such as LogisticRegression."
        )
    return "sample_weight"


@dataclass(frozen=True, eq=False)
class SoftLabels:
    """Rows with P(true class | row, label), of shape (rows, true), and a weight for each class."""

    features: Any
    probabilities: FloatArray
    class_weights: FloatArray

    def train(self, estimator: Any, rows: IntArray, rng: np.random.Generator) -> Learner:
        """Fit a copy of the estimator to these rows, each repeated under its plausible classes."""
        probabilities = self.probabilities[rows]
        kept = _LIGHTEST_COPY * rng.random(probabilities.shape) < probabilities
        # The estimator must know of every class, however rare.
        kept[probabilities.argmax(axis=0), np.arange(kept.shape[1])] = True
        copied, true = np.nonzero(kept)
        weights = np.maximum(probabilities[kept], _LIGHTEST_COPY) * self.class_weights[true]
        # The total weight of plain rows keeps the meaning of the estimator's regularisation.
        options = {weight_parameter(estimator): weights * len(rows) / weights.sum()}
        model = clone(estimator).fit(take_rows(self.features, rows[copied]), true, **options)
        return Learner(model)

    def held_out_scores(
        self, estimator: Any, folds: IntArray, rng: np.random.Generator
    ) -> FloatArray:
        """Each row's scores, of shape (rows, true), from a copy trained on the other folds."""
        scores = np.empty(self.probabilities.shape)
        for fold in np.unique(folds):
            held_out = np.flatnonzero(folds == fold)
            learner = self.train(estimator, np.flatnonzero(folds != fold), rng)
            scores[held_out] = learner.probabilities(self.features, held_out, scores.shape[1])
        return scores


def fit_calibration(
    held_out: FloatArray, membership: FloatArray, rng: np.random.Generator
) -> Calibration:
    """The map from scores to probabilities of the true classes. It undoes the class weights."""
    # Few rows are imputed many times over, so that the imputation adds no noise to speak of.
    rows = np.resize(rng.permutation(len(held_out)), max(_CALIBRATION_ROWS, len(held_out)))
    cumulative = np.cumsum(membership[rows, :-1], axis=1)
    return Calibration.fit(held_out[rows], (cumulative < rng.random((len(rows), 1))).sum(axis=1))


def calibrated(scores: FloatArray, calibration: Calibration, shift: FloatArray) -> FloatArray:
    """Probabilities in double precision, with each class's prior multiplied by `shift`."""
    logs = np.log(np.maximum(scores, calibration.floor))
    return softmax(calibration.power * logs + calibration.bias + np.log(shift))
