"""How good classifiers are against the true classes, judged from noisy labels."""

import json
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from bayes_decontam._base.arrays import FloatArray, IntArray, Seed, own_rng
from bayes_decontam._base.grouping import cross_table
from bayes_decontam._base.progress import progress
from bayes_decontam._base.verdicts import InputError, Verdict, require_one_of, warn_of_failures
from bayes_decontam.data import Data
from bayes_decontam.data.additions import encode_predictions, predictions_verdict
from bayes_decontam.model.assumptions import ASSUMPTIONS, NoiseModel
from bayes_decontam.sampling.draws import Draws
from bayes_decontam.truth import class_conditional
from bayes_decontam.truth.guesses import row_guesses
from bayes_decontam.truth.second_layer import SecondLayer

type Scope = Literal["rows", "population"]

MOST_CLASSIFIERS = 30
# Draws are thinned to this many probabilities in all, within the bounds on their number.
MOST_ENTRIES = 8_000_000
FEWEST_DRAWS, MOST_DRAWS = 200, 1000

DIMS = {
    "risk": ("true",),
    "confusion": ("true", "predicted"),
    "accuracy": (),
    "precision": ("predicted",),
    "recall": ("true",),
    "f1": ("true",),
}
METRICS = ("accuracy", "balanced_accuracy", "precision", "recall", "f1", "risk", "max_risk")


def measures(tables: FloatArray) -> dict[str, FloatArray]:
    """Every measure in `DIMS`, from counts of shape (..., predicted, true)."""
    predicted = tables.sum(axis=-1)
    total = predicted.sum(axis=-1)
    hits = np.diagonal(tables, axis1=-2, axis2=-1)
    # A class with no rows in a draw is given the predictions of all the rows.
    by_true = np.swapaxes(tables, -1, -2)
    by_true = np.where(by_true.any(axis=-1, keepdims=True), by_true, predicted[..., None, :])
    confusion = by_true / by_true.sum(axis=-1, keepdims=True)
    recall = np.diagonal(confusion, axis1=-2, axis2=-1)
    return {
        "risk": 1 - recall,
        "confusion": confusion,
        "accuracy": np.minimum(hits.sum(axis=-1) / total, 1),
        "precision": hits / np.maximum(predicted, 1e-300),
        "recall": recall,
        "f1": 2 * hits / np.maximum(predicted + tables.sum(axis=-2), 1e-300),
    }


@dataclass(frozen=True, eq=False)
class _Tables:
    """Counts of shape (draws, classifier, predicted, true), by the group that reports them."""

    names: list[str]
    groups: dict[str, FloatArray]
    naive: FloatArray
    verdict: Verdict


def _resolve(data: Data, predictions: Any) -> dict[str, IntArray]:
    own = data.require_rows("Evaluating a classifier").predictions
    if predictions is None:
        if not own:
            raise InputError("This fit holds no predictions. Pass the predicted class of each row.")
        return dict(own)
    if isinstance(predictions, str):
        if predictions not in own:
            raise InputError(
                f"This fit holds no classifier named {predictions!r}; it holds {list(own)}. "
                "Pass the predicted class of each row."
            )
        return {predictions: own[predictions]}
    return encode_predictions(predictions, data)


def _impute(
    data: Data,
    draws: Draws,
    predictions: Mapping[str, IntArray],
    noise: NoiseModel,
    scope: Scope,
    random_seed: Seed,
    progressbar: bool,
) -> _Tables:
    require_one_of("noise", noise, ASSUMPTIONS)
    require_one_of("scope", scope, ("rows", "population"))
    if len(predictions) > MOST_CLASSIFIERS:
        raise InputError(
            f"{len(predictions)} classifiers were passed, and the limit is {MOST_CLASSIFIERS}. "
            "Pass a short list."
        )
    rows, rng = data.require_rows("Evaluating a classifier"), own_rng(random_seed)
    verdict = predictions_verdict(data, predictions)
    warn_of_failures([verdict])

    # The fit's own classifiers may have picked the verified rows, so they stay in the model.
    # Equal predictions enter once.
    known = [*predictions.values(), *(rows.predictions.values() if data.n_verified else ())]
    fingerprints = [each.astype(np.int16).tobytes() for each in known]
    by_fingerprint = dict(zip(fingerprints, known, strict=True))
    distinct = list(by_fingerprint.values())
    asked = [list(by_fingerprint).index(each) for each in fingerprints[: len(predictions)]]

    layer = SecondLayer.from_rows(data, draws, distinct, row_guesses(data, draws, distinct))
    draws = draws.thinned(int(np.clip(MOST_ENTRIES // layer.guess.size, FEWEST_DRAWS, MOST_DRAWS)))
    hard_cases = layer.beliefs(layer.sample(len(draws), rng)[0])
    if noise == "hard-cases":
        beliefs = {"posterior": hard_cases}
    else:
        strata = class_conditional.stratify(data, distinct)
        first_layer = class_conditional.beliefs(strata, draws, data.design_effect, rng)
        beliefs = {"posterior": first_layer, "hard_cases": hard_cases}
    with progress(len(beliefs) * len(draws), "Imputing true classes", progressbar) as bar:
        groups = {
            group: belief.tabulate(
                [belief.strata.predictions[each] for each in asked],
                data.design_effect,
                rng,
                population=scope == "population",
                advance=bar.update,
            )
            for group, belief in beliefs.items()
        }
    shape = (len(data.classes),) * 2
    naive = np.stack([cross_table(each, rows.given, shape) for each in predictions.values()])
    return _Tables(list(predictions), groups, naive, verdict)


def evaluate(
    data: Data,
    draws: Draws,
    predictions: Any = None,
    *,
    noise: NoiseModel,
    scope: Scope = "rows",
    random_seed: Seed = None,
    progressbar: bool = True,
) -> xr.DataTree:
    """The posterior of a classifier's performance against the true classes.

    Parameters
    ----------
    data : Data
    draws : Draws
        They are thinned to 1,000, or to as few as 200 for large problems.
    predictions : array of shape (rows,), mapping or DataFrame by name, str or None
        Predicted classes, which must not have seen their own row's label. A name or None stands
        for one or all of the classifiers in the fit.
    noise : {"class-conditional", "hard-cases"}
    scope : {"rows", "population"}
        Whether to describe these rows or the population that they came from.
    random_seed : int or Generator, optional
    progressbar : bool

    Returns
    -------
    xarray.DataTree
        ``posterior`` holds ``risk[true]``, ``confusion[true, predicted]``, whose rows sum to 1,
        ``accuracy``, ``precision[predicted]``, ``recall[true]`` and ``f1[true]``. A class that is
        never predicted has precision 0. Classifiers passed by name add a ``classifier``
        dimension. ``observed_data`` holds the same measures against the given labels. Under
        class-conditional noise, ``hard_cases`` holds their draws under hard cases.
    """
    encoded = _resolve(data, predictions)
    tables = _impute(data, draws, encoded, noise, scope, random_seed, progressbar)
    named = isinstance(predictions, Mapping) or hasattr(predictions, "columns") or len(encoded) > 1
    classes = data.classes.to_numpy()

    def dataset(counts: FloatArray, leading: tuple[str, ...]) -> xr.Dataset:
        coords: dict[str, Any] = {"classifier": tables.names, "true": classes, "predicted": classes}
        coords |= {dim: np.arange(size) for dim, size in zip(leading, counts.shape, strict=False)}
        variables = {
            name: ((*leading, "classifier", *DIMS[name]), values)
            for name, values in measures(counts).items()
        }
        result = xr.Dataset(variables, coords)
        return result if named else result.isel(classifier=0, drop=True)

    groups = {
        group: dataset(counts.reshape(draws.chains, -1, *counts.shape[1:]), ("chain", "draw"))
        for group, counts in tables.groups.items()
    }
    tree = xr.DataTree.from_dict({**groups, "observed_data": dataset(tables.naive, ())})
    tree.attrs.update(
        noise=noise,
        scope=scope,
        assumption=ASSUMPTIONS[noise],
        verdicts=json.dumps([asdict(tables.verdict)]),
    )
    return tree


def _metric(tables: FloatArray, metric: str) -> FloatArray:
    values = measures(tables)
    if metric == "accuracy":
        return values["accuracy"]
    if metric == "max_risk":
        return np.asarray(values["risk"].max(axis=-1))
    return np.asarray(values["recall" if metric == "balanced_accuracy" else metric].mean(axis=-1))


def _chance_best(merit: FloatArray) -> FloatArray:
    """The share of draws that each classifier wins; ties are split."""
    wins = merit >= merit.max(axis=1, keepdims=True) - 1e-12
    return np.asarray((wins / wins.sum(axis=1, keepdims=True)).mean(axis=0))


def _columns(
    values: FloatArray, sign: int, best: int, ci_prob: float, keep: Collection[str] | None = None
) -> dict[str, FloatArray]:
    tails = [(1 - ci_prob) / 2, (1 + ci_prob) / 2]
    difference = values - values[:, [best]]
    lower, upper = np.quantile(values, tails, axis=0)
    difference_lower, difference_upper = np.quantile(difference, tails, axis=0)
    columns = {
        "mean": values.mean(axis=0),
        "lower": lower,
        "upper": upper,
        "p_best": _chance_best(sign * values),
        "difference": difference.mean(axis=0),
        "difference_lower": difference_lower,
        "difference_upper": difference_upper,
    }
    return {name: column for name, column in columns.items() if keep is None or name in keep}


def compare(
    data: Data,
    draws: Draws,
    predictions: Any = None,
    *,
    metric: str = "accuracy",
    noise: NoiseModel,
    scope: Scope = "rows",
    ci_prob: float = 0.9,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> pd.DataFrame:
    """Rank classifiers against the true classes, with paired differences.

    Parameters
    ----------
    data, draws, noise, scope, random_seed, progressbar
        As in `evaluate`.
    predictions : mapping or DataFrame by name, optional
        Two or more classifiers; by default those in the fit.
    metric : {"accuracy", "balanced_accuracy", "precision", "recall", "f1", "risk", "max_risk"}
        Measures by class are averaged over the classes; ``"max_risk"`` takes the worst class.
    ci_prob : float
        The probability in each equal-tailed interval.

    Returns
    -------
    pandas.DataFrame
        One line for each classifier, best first: ``mean``, ``lower``, ``upper``, ``p_best``, the
        paired ``difference`` from the first line with ``difference_lower`` and
        ``difference_upper``, and the ``naive`` value against the given labels. Under
        class-conditional noise the intervals and ``p_best`` are repeated under hard cases, in
        columns that start with ``hard_cases_``. ``attrs["assumptions"]`` says what each rests on.
    """
    require_one_of("metric", metric, METRICS)
    if not 0 < ci_prob < 1:
        raise InputError(f"ci_prob must lie between 0 and 1, such as 0.9, not {ci_prob!r}.")
    encoded = _resolve(data, predictions)
    if len(encoded) < 2:
        raise InputError(
            'compare needs two or more classifiers by name, as in {"a": a, "b": b}. '
            "Use evaluate for one."
        )
    tables = _impute(data, draws, encoded, noise, scope, random_seed, progressbar)
    sign = -1 if metric.endswith("risk") else 1
    values = _metric(tables.groups["posterior"], metric)
    order = np.argsort(-sign * values.mean(axis=0), kind="stable")
    columns = _columns(values, sign, order[0], ci_prob)
    columns["naive"] = _metric(tables.naive, metric)
    assumptions = f"Assumes that {ASSUMPTIONS[noise]}."
    if "hard_cases" in tables.groups:
        keep = ("lower", "upper", "p_best", "difference_lower", "difference_upper")
        ranges = _columns(
            _metric(tables.groups["hard_cases"], metric), sign, order[0], ci_prob, keep
        )
        columns |= {f"hard_cases_{name}": column for name, column in ranges.items()}
        assumptions += f" The hard_cases columns allow instead that {ASSUMPTIONS['hard-cases']}."
    table = pd.DataFrame(columns, pd.Index(tables.names, name="classifier")).iloc[order]
    table.attrs.update(
        metric=metric,
        noise=noise,
        scope=scope,
        ci_prob=ci_prob,
        assumptions=assumptions,
        verdicts=json.dumps([asdict(tables.verdict)]),
    )
    return table
