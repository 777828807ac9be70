"""How good classifiers are against the true classes, judged from noisy labels."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from bayes_decontam._base.arrays import FloatArray, IntArray, Seed, own_rng
from bayes_decontam._base.limits import MATRIX_CLASSES, check_matrix
from bayes_decontam._base.progress import progress
from bayes_decontam._base.verdicts import (
    InputError,
    Verdict,
    listing,
    require_one_of,
    warn_of_failures,
)
from bayes_decontam.data.predictions import is_one_classifier, predictions_verdict, read_predictions
from bayes_decontam.data.sample import is_sample, require_collections
from bayes_decontam.sampling.quantities import DRAW_DIMS
from bayes_decontam.truth.classes import TrueClasses
from bayes_decontam.truth.classifiers import Classifier, classifiers_of
from bayes_decontam.truth.margins import Margins, against_labels, check_size, margins
from bayes_decontam.truth.membership import checked_tree
from bayes_decontam.truth.probability_measures import BY_CLASS, COORDS, OVERALL, ProbabilityMeasures
from bayes_decontam.truth.ranking import check_ci_prob, ranked
from bayes_decontam.truth.sampling_error import sampled_beliefs, sizes_by_draw

type Scope = Literal["rows", "population"]
type _Measures = dict[str, FloatArray]

SCOPES = ("rows", "population")
# Draws are thinned to this many probabilities in all, within the bounds on their number.
MOST_ENTRIES, MOST_STRATA = 8_000_000, 4000
FEWEST_DRAWS, MOST_DRAWS = 200, 1000

DIMS = {
    "risk": ("true",),
    "confusion": ("true", "predicted"),
    "accuracy": (),
    "precision": ("predicted",),
    "recall": ("true",),
    "f1": ("true",),
}
CLASS_METRICS = ("accuracy", "balanced_accuracy", "precision", "recall", "f1", "risk", "max_risk")
METRICS = (*CLASS_METRICS, "roc_auc", "average_precision", *OVERALL)
LOWER_IS_BETTER = ("risk", "max_risk", *OVERALL)
_CLASSES_ONLY = Verdict(
    "measures",
    "note",
    f"Beyond {MATRIX_CLASSES} classes there is no confusion matrix, and probabilities are judged "
    "by their top class alone.",
)


def _measures(found: Margins, by_slice: bool) -> _Measures:
    """Those in `DIMS`, over all the rows and perhaps by slice."""
    counts = found.hits, found.named, found.true
    measures = _from_totals(*(each.sum(axis=2) for each in counts))
    if found.table is not None:
        by_true, predicted = np.swapaxes(found.table, -1, -2), found.table.sum(axis=-1)
        by_true = np.where(by_true.any(axis=-1, keepdims=True), by_true, predicted[..., None, :])
        measures["confusion"] = by_true / by_true.sum(axis=-1, keepdims=True)
    if by_slice:
        measures |= {f"{name}_by": each for name, each in _from_totals(*counts).items()}
    return measures


def _from_totals(hits: FloatArray, named: FloatArray, true: FloatArray) -> _Measures:
    total = named.sum(axis=-1, keepdims=True)
    # A class with no rows in a draw is given the predictions of all the rows.
    recall = np.where(true > 1e-9, np.minimum(hits / (true + 1e-300), 1), named / total)
    return {
        "risk": 1 - recall,
        "accuracy": np.minimum(hits.sum(axis=-1) / total[..., 0], 1),
        "precision": hits / np.maximum(named, 1e-300),
        "recall": recall,
        "f1": 2 * hits / np.maximum(named + true, 1e-300),
    }


def _resolve(
    truth: TrueClasses, predictions: Any
) -> tuple[TrueClasses, dict[str, Classifier], bool]:
    """The true classes of the rows to judge on, the classifiers, and whether one lacks a name."""
    data = truth.data
    own = classifiers_of(data.rows)
    if predictions is None:
        if not own:
            raise InputError("This fit holds no predictions. Pass the predicted class of each row.")
        return truth, own, True
    if isinstance(predictions, str):
        if predictions not in own:
            raise InputError(
                f"This fit holds no classifier named {predictions!r}; it holds {list(own)}. "
                "Pass the predicted class of each row."
            )
        return truth, {predictions: own[predictions]}, True
    if is_sample(data):
        require_collections(data, "Evaluating new predictions")
        from bayes_decontam.data.dask_rows import redrawn

        data, read, alone = redrawn(data, predictions)
        fresh = truth.given(data, truth.sampling, truth.progressbar)
        return fresh, {name: Classifier(*each) for name, each in read.items()}, alone
    predicted, probabilities = read_predictions(predictions, data)
    by_name = {name: Classifier(each, probabilities.get(name)) for name, each in predicted.items()}
    return truth, by_name, is_one_classifier(predictions, data.classes)


@dataclass(frozen=True, eq=False)
class _Evaluation:
    """Measures of shape (draws, classifier, ...), and without draws for the labels."""

    drawn: _Measures
    naive: _Measures
    verdicts: list[Verdict]


def _evaluate(
    truth: TrueClasses, by_name: Mapping[str, Classifier], scope: Scope, random_seed: Seed
) -> _Evaluation:
    require_one_of("scope", scope, SCOPES)
    data, rng, classifiers = truth.data, own_rng(random_seed), list(by_name.values())
    check_size(data, len(classifiers))
    rows, n_true, sizes = data.rows, len(data.true_classes), data.rows.sizes.astype(float)
    keys = [each.predicted for each in classifiers]
    scorers = [
        None
        if each.probabilities is None or data.shortlisted
        else ProbabilityMeasures(each.probabilities, n_true, sizes)
        for each in classifiers
    ]
    entries = n_true * max(min(len(rows.given), MOST_STRATA), data.n_slices * n_true * len(keys))
    most = int(np.clip(MOST_ENTRIES // entries, FEWEST_DRAWS, MOST_DRAWS))
    beliefs = sampled_beliefs(truth, most, rng, classifiers)
    population, passes = scope == "population", 1 + any(scorers)
    with progress(passes * beliefs.n_draws, "Imputing classes", truth.progressbar) as bar:
        found = margins(data, beliefs, keys, rng, population=population, advance=bar.update)
        scored, labellings = [], beliefs.labellings(rows.verified, rng) if any(scorers) else ()
        for true, weights in zip(labellings, sizes_by_draw(beliefs, rows), strict=False):
            if population:
                weights = rng.gamma(weights / data.design_effect)
            scored.append(_score(scorers, true, weights))
            bar.update()
    sliced = data.slices is not None
    drawn = _measures(found, sliced) | _stacked(scored)
    naive = {name: each[0] for name, each in _measures(against_labels(data, keys), sliced).items()}
    if any(scorers):
        naive |= _score(scorers, rows.given, sizes)
        means = [{"mean_predicted": each.mean_predicted} if each else None for each in scorers]
        naive |= _by_classifier(means)
    verdicts = [predictions_verdict(data, dict(zip(by_name, keys, strict=True)))]
    verdicts += [_CLASSES_ONLY] if data.shortlisted else []
    return _Evaluation(drawn, naive, [*verdicts, *truth.verdicts(classifiers)])


def _score(
    scorers: list[ProbabilityMeasures | None], true: IntArray, weights: FloatArray
) -> _Measures:
    return _by_classifier([scorer(true, weights) if scorer else None for scorer in scorers])


def _by_classifier(found: list[_Measures | None]) -> _Measures:
    """A classifier that gave no probabilities has NaN."""
    blank = {name: np.nan * value for name, value in next(filter(None, found)).items()}
    return _stacked([each or blank for each in found])


def _stacked(each: list[_Measures]) -> _Measures:
    return {name: np.array([one[name] for one in each]) for name in (each[0] if each else ())}


def evaluate(
    truth: TrueClasses, predictions: Any = None, *, scope: Scope = "rows", random_seed: Seed = None
) -> xr.DataTree:
    """See `Fit.evaluate`."""
    truth, by_name, alone = _resolve(truth, predictions)
    data, found = truth.data, _evaluate(truth, by_name, scope, random_seed)
    classes = np.array(list(data.true_classes))
    coords: dict[str, Any] = {"classifier": list(by_name), "true": classes, "predicted": classes}
    coords |= COORDS | {"slice": np.array([] if data.slices is None else list(data.slices))}
    by_class = ("true",) * (len(classes) > 2)
    dims = DIMS | {f"{name}_by": ("slice", *each) for name, each in DIMS.items()}
    dims |= {name: (*by_class, *each) for name, each in BY_CLASS.items()}
    dims |= dict.fromkeys(OVERALL, ()) | {"mean_predicted": (*by_class, "bin")}

    def dataset(values: _Measures, leading: tuple[str, ...]) -> xr.Dataset:
        shape = (truth.sampling.chains, -1)[: len(leading)]
        result = xr.Dataset(
            {
                name: (
                    (*leading, "classifier", *dims[name]),
                    a.reshape(*shape, *a.shape[bool(shape) :]),
                )
                for name, a in values.items()
            }
        )
        result = result.assign_coords(
            {d: coords.get(str(d), range(n)) for d, n in result.sizes.items()}
        )
        return result.isel(classifier=0, drop=True) if alone and len(by_name) == 1 else result

    groups = {
        "posterior": dataset(found.drawn, DRAW_DIMS),
        "observed_data": dataset(found.naive, ()),
    }
    tree = checked_tree(groups, truth, found.verdicts)
    tree.attrs["scope"] = scope
    return tree


def _metric(values: _Measures, metric: str, n_leading: int, n_given: int) -> FloatArray:
    """One number for each classifier: the mean or the worst of the classes that it can name."""
    found = values[{"balanced_accuracy": "recall", "max_risk": "risk"}.get(metric, metric)]
    if found.ndim == n_leading:
        return found
    found = found[..., :n_given]
    return np.asarray(found.max(axis=-1) if metric == "max_risk" else np.nanmean(found, axis=-1))


def compare(
    truth: TrueClasses,
    predictions: Any = None,
    *,
    metric: str = "accuracy",
    scope: Scope = "rows",
    ci_prob: float = 0.9,
    random_seed: Seed = None,
) -> pd.DataFrame:
    """See `Fit.compare`."""
    require_one_of("metric", metric, METRICS)
    check_ci_prob(ci_prob)
    if metric not in CLASS_METRICS:
        check_matrix(len(truth.data.classes), metric, f"Choose from {listing(CLASS_METRICS)}.")
    truth, by_name, _ = _resolve(truth, predictions)
    if len(by_name) < 2:
        raise InputError(
            'compare needs two or more classifiers by name, as in {"a": a, "b": b}. '
            "Use evaluate for one."
        )
    classes_only = [name for name, each in by_name.items() if each.probabilities is None]
    if classes_only and metric not in CLASS_METRICS:
        raise InputError(
            f"{metric} needs probabilities, and {listing(classes_only)} gave classes only. Pass "
            "what predict_proba returns."
        )
    found = _evaluate(truth, by_name, scope, random_seed)
    warn_of_failures(found.verdicts)
    n_given = len(truth.data.classes)
    table = ranked(
        _metric(found.drawn, metric, 2, n_given),
        _metric(found.naive, metric, 1, n_given),
        pd.Index(list(by_name), name="classifier"),
        noise=truth.noise,
        sign=-1 if metric in LOWER_IS_BETTER else 1,
        ci_prob=ci_prob,
    )
    verdicts = json.dumps([asdict(verdict) for verdict in found.verdicts])
    table.attrs.update(metric=metric, scope=scope, verdicts=verdicts)
    return table
