"""The block through which a user's own regression observes noisy labels."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike

from bayes_decontam._base.verdicts import InputError
from bayes_decontam.blocks.class_conditional import Tensor
from bayes_decontam.data import UNVERIFIED

_TINY = 1e-12


def observe_noisy(
    name: str,
    p_true: Tensor,
    theta: Tensor,
    labels: Tensor,
    *,
    verified: ArrayLike | None = None,
    dims: str | None = None,
    other_rows: bool = False,
) -> Tensor:
    """Observe each row's label, whose probabilities are ``p_true @ theta``.

    Parameters
    ----------
    name : str
        The observed variable's name.
    p_true : tensor of shape (rows, true), or (rows,) for the second of two classes
        Your regression's P(true class | row).
    theta : tensor of shape (true, given)
        P(given | true): known, with a prior of your own, or from `theta_from`.
    labels : array or ``pm.Data`` of shape (rows,)
        The given labels, as positions among the classes.
    verified : array of shape (rows,), optional
        The true class, or -1 where nobody has checked. Rows may be picked for checking by their
        features and labels. They are observed as ``{name}_verified``.
    dims : str, optional
        The dimension of the rows.
    other_rows : bool, default False
        Set it if the model also observes counts, and they hold none of these rows. Otherwise such
        a model is refused, since labels that count twice make every interval too narrow.

    Returns
    -------
    tensor
        The observed variable.
    """
    model = pm.modelcontext(None)
    if model.name_for("labels") in model.named_vars and not other_rows:
        raise InputError(
            "The model already observes labels, as counts, and each label must count once. Leave "
            "observe_counts out, or give it other rows than these and pass other_rows=True."
        )
    p_true, theta = pt.as_tensor(p_true), pt.as_tensor(theta)
    if p_true.ndim == 1:
        p_true = pt.stack([1 - p_true, p_true], axis=1)
    n_rows, n_true = p_true.shape.eval(mode="FAST_COMPILE")
    shape = tuple(map(int, theta.shape.eval(mode="FAST_COMPILE")))
    if len(shape) != 2 or shape[0] != n_true:
        raise InputError(f"p_true has {n_true} classes, so theta needs as many rows, not {shape}.")
    is_data = hasattr(labels, "get_value")
    given = _positions("labels", labels.get_value() if is_data else labels, n_rows, 0, shape[1])
    p_given = _normalised(p_true @ theta)
    observed = pm.Categorical(name, p=p_given, observed=labels if is_data else given, dims=dims)
    if verified is not None:
        true = _positions("verified", verified, n_rows, UNVERIFIED, n_true)
        if (at := np.flatnonzero(true != UNVERIFIED)).size:
            # Given the label, which is counted above.
            p_checked = _normalised(p_true[at] * theta.T[given[at]])
            pm.Categorical(f"{name}_verified", p=p_checked, observed=true[at])
    return observed


def _normalised(weights: Tensor) -> Tensor:
    return (weights + _TINY) / (weights + _TINY).sum(axis=1, keepdims=True)


def _positions(argument: str, values: Any, n_rows: int, least: int, n_classes: int) -> Any:
    values = np.asarray(values)
    if values.shape != (n_rows,):
        raise InputError(f"p_true has {n_rows:,} rows, but {argument} has shape {values.shape}.")
    if values.dtype.kind not in "biuf" or not np.isin(values, np.arange(least, n_classes)).all():
        raise InputError(
            f"{argument} must be whole numbers from {least} to {n_classes - 1}. Turn names into "
            "positions with pandas.Index(classes).get_indexer."
        )
    return values.astype(np.int32)
