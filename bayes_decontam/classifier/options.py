"""The classifier's options, checked and put in class order."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import FloatArray
from bayes_decontam._base.verdicts import InputError, listing
from bayes_decontam.inputs.index import RowIndex
from bayes_decontam.inputs.labels import class_position
from bayes_decontam.inputs.weights import Weights, read_weights

OBJECTIVES = ("accuracy", "balanced", "cost", "minmax", "neyman-pearson")


def require_together(option: str, value: Any, choice: str, chosen: bool) -> None:
    """Refuse an option without the choice that uses it, and that choice without the option."""
    if chosen and value is None:
        raise InputError(f"{choice} needs {option}. Pass it too.")
    if value is not None and not chosen:
        raise InputError(f"{option} is used only with {choice}. Set that, or leave {option} out.")


def read_row_weights(sample_weight: Any, frequencies: Any, n_rows: int) -> Weights:
    """Both kinds of weight, matched to the rows by position as the labels are."""
    arrays = [None if each is None else np.asarray(each) for each in (sample_weight, frequencies)]
    if any(each is not None and np.all(each == 0) for each in arrays):
        raise InputError("Every row has a weight or frequency of zero. Give some a positive one.")
    return read_weights(RowIndex.of((), n_rows), *arrays)


def read_costs(cost_matrix: Any, classes: pd.Index) -> FloatArray:
    """Costs of shape (true, predicted); by default 1 for every mistake."""
    n_classes = len(classes)
    if cost_matrix is None:
        return 1 - np.eye(n_classes)
    try:
        costs = np.array(cost_matrix, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"cost_matrix must be a square table of numbers: {error}.") from error
    if costs.shape != (n_classes, n_classes) or not np.isfinite(costs).all():
        raise InputError(
            f"cost_matrix must hold finite numbers, with a row for each true class and a column "
            f"for each predicted class ({listing(classes)}), but has shape {costs.shape}."
        )
    if isinstance(cost_matrix, pd.DataFrame):
        rows, columns = (_positions(names, classes, "cost_matrix") for names in cost_matrix.axes)
        costs = costs[np.ix_(np.argsort(rows), np.argsort(columns))]
    if (rewarded := costs.min(axis=1) < np.diag(costs)).any() or not np.ptp(costs, axis=1).any():
        found = f"a mistake on {listing(classes[rewarded])}" if rewarded.any() else "no mistake"
        raise InputError(
            f"In cost_matrix, {found} costs {'less' if rewarded.any() else 'more'} than the right "
            "answer. Pass costs rather than gains, with the true classes in the rows."
        )
    return costs


def read_limits(risk_limits: Any, confidence: Any, classes: pd.Index) -> FloatArray:
    """The limit on each class's risk; NaN where there is none."""
    if not (isinstance(confidence, Real) and 0.5 <= float(confidence) <= 0.99):
        raise InputError(f"confidence must lie between 0.5 and 0.99, not {confidence!r}.")
    if risk_limits is None:
        return np.full(len(classes), np.nan)
    return _shares_by_class(risk_limits, classes, "risk_limits")


def read_prevalence(prevalence: Any, classes: pd.Index) -> FloatArray | int | None:
    """Shares in class order, or the position of the label whose mixture is meant."""
    if prevalence is None:
        return None
    if np.ndim(prevalence) == 0 and not isinstance(prevalence, Mapping):
        return class_position(prevalence, classes, "prevalence")
    shares = _shares_by_class(prevalence, classes, "prevalence")
    if not np.isclose(shares.sum(), 1, atol=0.01):
        raise InputError(
            f"prevalence must give every class ({listing(classes)}) a share, and these must sum "
            f"to 1, not {prevalence!r}."
        )
    return np.asarray(shares / shares.sum())


def _shares_by_class(shares: Any, classes: pd.Index, option: str) -> FloatArray:
    if not isinstance(shares, Mapping | pd.Series) or len(shares) == 0:
        raise InputError(
            f"{option} must map classes to shares, as in {{{listing(classes[:1])}: 0.05}}, not "
            f"{shares!r}."
        )
    by_name = dict(shares)
    for name, share in by_name.items():
        if not (isinstance(share, Real) and 0 < float(share) < 1):
            raise InputError(
                f"{option} gives {share!r} for {name!r}. Give a share strictly between 0 and 1."
            )
    values = np.full(len(classes), np.nan)
    values[_positions(by_name, classes, option)] = list(by_name.values())
    return values


def _positions(names: Any, classes: pd.Index, option: str) -> list[int]:
    positions = [class_position(name, classes, option) for name in names]
    if len(set(positions)) < len(positions):
        raise InputError(f"{option} names a class twice ({listing(names, 20)}). Name each once.")
    return positions
