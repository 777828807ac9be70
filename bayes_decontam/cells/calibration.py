"""Recalibration of scores to the given labels."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayes_decontam._base.arrays import FloatArray, IntArray, softmax

# A negative power would quietly turn swapped columns the right way round.
_LEAST_POWER = 0.02
_NEWTON_STEPS = 40


@dataclass(frozen=True, eq=False)
class Calibration:
    """The map from scores s to probabilities proportional to ``s**power * exp(bias)``.

    It undoes over-confidence and class weights exactly. With one parameter a class, fitting it
    to the labels leaves the scores out of sample for every practical purpose.
    """

    power: float
    bias: FloatArray
    floor: float

    @classmethod
    def fit(cls, scores: FloatArray, given: IntArray) -> Self:
        """Maximise the likelihood of the given labels, by damped Newton steps."""
        floor = max(float(scores[scores > 0].min(initial=1.0)) / 2, 1e-37)
        logs = _class_major_logs(scores, floor).astype(np.float64)
        n_classes, n_rows = logs.shape
        # Half a row for each class keeps the bias of a class with no rows finite.
        label_counts = np.bincount(given, minlength=n_classes) + 0.5
        label_counts *= n_rows / label_counts.sum()
        observed = np.append(logs[given, np.arange(n_rows)].sum(), label_counts)

        def loss_and_probabilities(parameters: FloatArray) -> tuple[float, FloatArray]:
            logits = parameters[0] * logs + parameters[1:, None]
            peak = logits.max(axis=0)
            weights = np.exp(logits - peak)
            total = weights.sum(axis=0)
            return float((np.log(total) + peak).sum() - observed @ parameters), weights / total

        # Starting flat, where the curvature is largest, keeps the first steps from overshooting.
        parameters = np.append(min(1.0, 1 / (logs.std() + 1e-9)), np.zeros(n_classes))
        loss, probabilities = loss_and_probabilities(parameters)
        for _ in range(_NEWTON_STEPS):
            step, promised = _newton_step(logs, probabilities, observed, parameters[0])
            if promised < 1e-4:
                break
            for length in 0.5 ** np.arange(20):
                trial = parameters + length * step
                trial[0] = max(trial[0], _LEAST_POWER)
                trial_loss, probabilities = loss_and_probabilities(trial)
                if trial_loss <= loss:
                    break
            parameters, loss = trial, trial_loss
        return cls(float(parameters[0]), parameters[1:] - parameters[1:].mean(), floor)

    def __call__(self, scores: FloatArray) -> FloatArray:
        """Calibrated probabilities, as float32 with shape (rows, classes)."""
        logits = self.power * _class_major_logs(scores, self.floor)
        logits += self.bias[:, None].astype(np.float32)
        return np.maximum(softmax(logits, axis=0), np.float32(1e-30)).T


def _class_major_logs(scores: FloatArray, floor: float) -> FloatArray:
    # NumPy reduces over a short last axis slowly, so the classes go first.
    return np.log(np.maximum(np.ascontiguousarray(scores.T, dtype=np.float32), np.float32(floor)))


def _newton_step(
    logs: FloatArray, probabilities: FloatArray, observed: FloatArray, power: float
) -> tuple[FloatArray, float]:
    """The step in (power, bias), and twice the fall in loss that it promises."""
    mean_log = (probabilities * logs).sum(axis=0)
    centred = probabilities * (logs - mean_log)
    totals = probabilities.sum(axis=1)
    gradient = observed - np.append(mean_log.sum(), totals)
    # The ridge fixes the level of the biases, and the power where labels are never missed.
    curvature = 1e-3 * np.eye(len(observed))
    curvature[0, 0] += (centred * logs).sum()
    curvature[0, 1:] = curvature[1:, 0] = centred.sum(axis=1)
    curvature[1:, 1:] += np.diag(totals) - probabilities @ probabilities.T
    if power <= _LEAST_POWER and gradient[0] < 0:
        gradient[0] = curvature[0, 1:] = curvature[1:, 0] = 0
    step = np.linalg.solve(curvature, gradient)
    return step, float(step @ gradient)
