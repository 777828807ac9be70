"""The true classes of the training rows, once the trained estimator has had its say."""

import numpy as np
from scipy.optimize import minimize

from bayes_decontam._base.arrays import FloatArray, softmax
from bayes_decontam.results.fit import Fit
from bayes_decontam.truth.class_conditional import RowModel, label_likelihood

_MOST_FITTED_ENTRIES = 500_000
_FLOOR = 1e-6
# Prior deviations of the two powers, which start at the scorer alone, and of each class's bias.
_POWER_SD, _BIAS_SD = 1.0, 0.5


def revised_membership(fit: Fit, held_out: FloatArray, rng: np.random.Generator) -> FloatArray:
    """P(true class | row, label) from both the scorer and the estimator's held-out scores.

    An estimator that was trained on the true classes often knows more than the scorer, and judged
    by the scorer alone, its risks would be biased. The two are blended geometrically, with the
    powers that best predict the given labels through θ.
    """
    model = RowModel(fit.data, fit.draws, [])
    theta = fit.draws.theta.mean(axis=0, keepdims=True)
    likelihood = label_likelihood(theta, fit.draws, model.rows.given)[..., 0]
    logs = np.log(np.stack([model.probabilities(slice(None))[0], held_out], axis=-1) + _FLOOR)
    n_rows, n_classes = held_out.shape
    fitted = rng.permutation(n_rows)[: _MOST_FITTED_ENTRIES // n_classes]
    fitted_logs, fitted_likelihood = logs[fitted], likelihood[fitted]
    start = np.append(1.0, np.zeros(n_classes + 1))
    precision = np.repeat([_POWER_SD, _BIAS_SD], [2, n_classes]) ** -2

    def loss(parameters: FloatArray) -> tuple[float, FloatArray]:
        before = softmax(fitted_logs @ parameters[:2] + parameters[2:])
        joint = before * fitted_likelihood + 1e-300
        evidence = joint.sum(axis=1, keepdims=True)
        residual = before - joint / evidence
        slope = np.append(np.tensordot(residual, fitted_logs), residual.sum(axis=0))
        pull = precision * (parameters - start)
        return float(pull @ (parameters - start) / 2 - np.log(evidence).sum()), slope + pull

    bounds = [(0, np.inf)] * 2 + [(-np.inf, np.inf)] * n_classes
    best = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    joint = softmax(logs @ best[:2] + best[2:]) * likelihood
    return np.asarray(joint / joint.sum(axis=1, keepdims=True))
