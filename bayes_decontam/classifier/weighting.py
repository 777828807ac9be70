"""Getting row weights to a classifier, however deep in pipelines, searches and ensembles."""

from inspect import signature
from typing import Any

from sklearn import config_context
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam._base.verdicts import InputError


def require_weights(estimator: Any) -> None:
    """Refuse an estimator that weights cannot reach."""
    if _weight_parameter(estimator) is None and (deaf := _deaf_classifiers(estimator)):
        raise InputError(
            f"{type(deaf[0]).__name__}.fit takes no sample_weight, and the true classes reach "
            "it as weights. Choose a classifier that takes them, such as LogisticRegression."
        )


def fit_weighted(estimator: Any, features: Any, labels: IntArray, weights: FloatArray) -> Any:
    """Fit a copy, alike whether or not the user has turned metadata routing on."""
    estimator = clone(estimator)
    parameter = _weight_parameter(estimator)
    with config_context(enable_metadata_routing=parameter is None):
        if parameter is None:
            _request_weights(estimator)
        return estimator.fit(features, labels, **{parameter or "sample_weight": weights})


def _weight_parameter(estimator: Any) -> str | None:
    """The argument of ``fit`` that takes the weights; None if only routing can deliver them."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        inner = _weight_parameter(last)
        return inner and f"{name}__{inner}"
    # Without routing, a wrapper such as CalibratedClassifierCV trains a pipeline unweighted.
    wraps_pipeline = any(isinstance(part, Pipeline) for part in _parts(estimator))
    if wraps_pipeline and not _deaf_classifiers(estimator):
        return None
    return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None


def _parts(estimator: Any) -> list[Any]:
    """The estimator and all those inside it, with the candidates of a search."""
    parts = [estimator]
    for value in estimator.get_params(deep=False).values():
        parts += _estimators_in(value)
    return parts


def _estimators_in(value: Any) -> list[Any]:
    if isinstance(value, BaseEstimator):
        return _parts(value)
    items = value.values() if isinstance(value, dict) else value
    if isinstance(value, dict | list | tuple):
        return [part for item in items for part in _estimators_in(item)]
    return []


def _deaf_classifiers(estimator: Any) -> list[Any]:
    return [
        part
        for part in _parts(estimator)
        if len(_parts(part)) == 1
        and (part is estimator or is_classifier(part))
        and not has_fit_parameter(part, "sample_weight")
    ]


def _request_weights(estimator: Any) -> None:
    """Classifiers and a search's scores get the weights; transformers do not."""

    def weighted(scoring: Any) -> Any:
        scorer = get_scorer(scoring)
        if hasattr(scorer, "set_score_request"):
            return scorer.set_score_request(sample_weight=True)
        return scorer

    for part in _parts(estimator):
        for method in ("fit", "score"):
            request = getattr(part, f"set_{method}_request", None)
            if request and "sample_weight" in signature(request).parameters:
                request(sample_weight=is_classifier(part))
        scoring = getattr(part, "scoring", None) if hasattr(part, "refit") else None
        if isinstance(scoring, dict):
            part.scoring = {name: weighted(each) for name, each in scoring.items()}
        elif isinstance(scoring, list | tuple | set):
            part.scoring = {name: weighted(name) for name in scoring}
        elif scoring is not None:
            part.scoring = weighted(scoring)
