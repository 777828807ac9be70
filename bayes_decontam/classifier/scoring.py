"""A scorer for model selection that sees through the noise in the labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import FloatArray
from bayes_decontam._base.grouping import cross_table
from bayes_decontam._base.verdicts import InputError, Verdict, require_one_of, warn_of_failures
from bayes_decontam.classifier.options import read_costs, require_together
from bayes_decontam.inputs.labels import BLANK, class_positions
from bayes_decontam.results.fit import Fit
from bayes_decontam.truth.membership import separation_verdict

METRICS = ("accuracy", "balanced_accuracy", "max_risk", "cost")


@dataclass(frozen=True, eq=False, repr=False)
class DecontaminatedScorer:
    """Called as ``scorer(estimator, X, y)``. It holds no rows, so workers receive it cheaply."""

    metric: str
    classes: pd.Index
    theta: FloatArray
    prevalence: FloatArray
    costs: FloatArray

    def __call__(self, estimator: Any, X: Any, y: Any) -> float:
        given = class_positions(y, self.classes, "labels")
        predicted = class_positions(estimator.predict(X), self.classes, "predictions")
        if (given == BLANK).any() or (predicted == BLANK).any():
            raise InputError("Some labels or predictions are blank. Leave those rows out.")
        by_label = cross_table(given, predicted, (len(self.classes),) * 2) / len(given)
        joint = np.linalg.pinv(self.theta).T @ by_label
        if self.metric == "accuracy":
            return float(np.trace(joint))
        if self.metric == "cost":
            return -float((joint * self.costs).sum())
        risks = (joint.sum(axis=1) - np.diag(joint)) / self.prevalence
        return -float(risks.max()) if self.metric == "max_risk" else 1 - float(risks.mean())

    def __repr__(self) -> str:
        return f"decontaminated_scorer(metric={self.metric!r})"


def decontaminated_scorer(
    fit: Fit, metric: str = "accuracy", *, cost_matrix: Any = None
) -> DecontaminatedScorer:
    """Make a ``scoring`` argument that ranks by the true classes, given only noisy labels.

    It assumes class-conditional noise, whatever the fit's `noise`: it unmixes each fold's table of
    labels against predictions with that model's mean θ. Errors that depend on the row stay in the
    score, and favour a model that copies them, so confirm the short list with `Fit.compare`.
    Scores are not clipped, which would tie the best candidates: on a small fold an accuracy can
    exceed 1.

    Parameters
    ----------
    fit : Fit
        Of the labels that the search will use, or of others from the same source.
    metric : {"accuracy", "balanced_accuracy", "max_risk", "cost"}, default "accuracy"
        The last two are negated, since scikit-learn prefers higher scores.
    cost_matrix : array or DataFrame of shape (true, predicted), optional
        For ``"cost"``.

    Returns
    -------
    callable
        ``scorer(estimator, X, y)``, for `GridSearchCV` or `cross_val_score`.

    Warns
    -----
    DecontaminationWarning
        If the fit's verified rows contradict class-conditional noise, or θ cannot be inverted.
    """
    if not isinstance(fit, Fit):
        raise InputError(f"fit must be the result of decontaminate, not {type(fit).__name__}.")
    require_one_of("metric", metric, METRICS)
    require_together("cost_matrix", cost_matrix, 'metric="cost"', metric == "cost")
    verdicts = [separation_verdict(fit.data, fit.draws)]
    if fit.data.n_verified and fit.check()["verified_rows"].status != "pass":
        message = "This scorer assumes class-conditional noise, which the verified rows contradict."
        remedy = "Confirm the short list with the fit's compare."
        verdicts.append(Verdict("noise", "fail", message, remedy))
    warn_of_failures(verdicts)
    label_share = fit.data.label_counts / fit.data.label_counts.sum()
    prevalence = label_share @ fit.draws.pi.mean(axis=0)
    costs = read_costs(cost_matrix, fit.classes)
    return DecontaminatedScorer(
        metric, fit.classes, fit.draws.theta.mean(axis=0), prevalence, costs
    )
