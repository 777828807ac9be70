"""The numbers that enter the PyMC model, worked out without importing PyMC."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from bayes_decontam.cells.score_checks import FEWEST_ROWS, handfuls
from bayes_decontam.data import UNVERIFIED, Data
from bayes_decontam.estimate.leaks import agreement_ceiling, leaking_classes
from bayes_decontam.model.assumptions import Assumptions
from bayes_decontam.model.coefficients import TAIL
from bayes_decontam.model.priors import logit_normal

_UNKNOWN_SHARE = 0.2
# A shorter ladder can tell its own height and slope, but not its own bends.
_ROWS_FOR_OWN_BENDS = 1000


def model_inputs(data: Data, assumptions: Assumptions) -> dict[str, NDArray[Any]]:
    """The value of each ``pm.Data`` in the model. Their names and shapes fix its graph."""
    inputs = {
        "counts": data.effective_counts,
        "z": data.cells.z,
        "label_share": data.label_counts / data.label_counts.sum(),
        "may_be_wrong": 1.0 - assumptions.pure,
    }
    if assumptions.support == "recoverable":
        inputs["kappa_upper"] = _kappa_upper(data)
    centre, precision = logit_normal(assumptions.beliefs)
    if precision.any():
        inputs |= {"belief_centre": centre, "belief_precision": precision}
    believed = np.where(precision > 0, expit(centre), 0)
    stated = np.where(np.diag(believed) > 0, np.diag(believed), believed.sum(axis=1))
    # Pooling would lend a label of a few rows the others' certainty.
    few_rows = data.label_counts < FEWEST_ROWS * data.design_effect
    # A leak spares one label, that of its own class.
    leaking = leaks(data)
    stated = np.where((few_rows | leaking) & (stated == 0), _UNKNOWN_SHARE, stated)
    if stated.any():
        inputs |= {"stated": stated, "lean": _lean_from_handfuls(data)}
    uses_verified = assumptions.noise_for(data) == "class-conditional" and data.n_verified > 0
    if leaking.any():
        # What the user knows of the other labels outranks a bound that presumes irreducibility.
        known = uses_verified or assumptions.pure[~leaking].any() or precision[~leaking].any()
        ceiling = agreement_ceiling(data.effective_counts, z=2)
        inputs["leaking"] = leaking.astype(float)
        inputs["ceiling"] = np.where(leaking & (not known), ceiling, 1)
    if uses_verified:
        inputs |= _verified_inputs(data)
    return _as_data(inputs)


def agreement_inputs(data: Data) -> dict[str, NDArray[Any]]:
    """The value of each ``pm.Data`` in the model for many classes."""
    sizes, agreeing = data.agreement_counts
    n_own = sizes.shape[1] if sizes.sum() >= _ROWS_FOR_OWN_BENDS * len(sizes) else 2
    log_sizes = np.log(np.column_stack([data.label_counts, data.counts.sum(axis=(1, 2))]) + 0.5)
    return _as_data(
        {
            "sizes": sizes,
            "agreeing": agreeing,
            "z": data.cells.z,
            "log_sizes": log_sizes - log_sizes.mean(axis=0),
            "own_scale_of": np.minimum(np.arange(n_own), 2),
            "leaking": leaks(data),
        }
    )


def agreement_starts(data: Data) -> dict[str, NDArray[np.float64]]:
    """Start at the loss that the top of each ladder shows.

    A class that leaks into every label could otherwise be caught as a ladder that is never pure.
    """
    sizes, agreeing = (each[:, data.cells.z > 0.5].sum(axis=1) for each in data.agreement_counts)
    usual = (agreeing.sum() + 1) / (sizes.sum() + 2)
    log_log = -np.log(-np.log(1 - (agreeing + 10 * usual) / (sizes + 10)))
    apart = np.where(leaks(data), 0, (log_log - log_log.mean()) / 0.25)
    own = np.arcsinh(TAIL * apart) / TAIL
    return {"loss_level": np.asarray(log_log.mean()), "loss_own": own - own.mean()}


def _as_data(inputs: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """In the types that ``pm.Data`` gives its values."""
    return {k: a.astype(np.float64 if a.dtype.kind == "f" else np.int32) for k, a in inputs.items()}


def leaks(data: Data) -> NDArray[np.bool_]:
    """The classes that the model allows to leak into every label."""
    return leaking_classes(data.effective_counts) & data.informative


def handful_labels(data: Data) -> NDArray[np.bool_]:
    """The labels with too few rows to be learnt, beside far larger ones."""
    return handfuls(data.label_counts / data.design_effect)


def _lean_from_handfuls(data: Data) -> NDArray[np.float64]:
    """Weigh a class of a handful of rows by its size, as no ladder says how large it is."""
    counts, few = data.label_counts + 0.5, handful_labels(data)
    return np.where(few, np.log(counts / counts[~few].mean()), 0)


def starting_values(data: Data) -> dict[str, NDArray[np.float64]]:
    """Where the point estimate puts the chains, under the name of each variable that it can."""
    estimate = data.point_estimate
    # A start must lie strictly inside the support.
    upper = _kappa_upper(data)
    kappa = np.minimum(np.clip(estimate["kappa"].to_numpy(), 0.005, 0.9), 0.9 * upper)
    pi = 0.995 * estimate["pi"].to_numpy() + 0.005 / len(kappa)
    starts = {
        "pi": pi,
        "kappa": kappa,
        "kappa_log_log": -np.log(-np.log(kappa)),
        "gamma_log_log": -np.log(-np.log(kappa)),
        "contamination_log_log": -np.log(-np.log(1 - np.diag(pi))),
    }
    if len(kappa) == 2:
        return starts
    # The lower rungs' labels stand in for the spill, of which the estimate says nothing.
    lower_rungs = data.effective_counts[:, : data.cells.n_rungs // 2].sum(axis=1)
    # The model leans towards or away from these classes, so their logits start level.
    leaning = handful_labels(data) | leaks(data)
    return starts | {
        "nu_logit": _off_diagonal_logits(estimate["nu"].to_numpy(), leaning),
        "wrong_logit": _off_diagonal_logits(pi, leaning),
        "spill_logit": _off_diagonal_logits(lower_rungs, leaning),
    }


def _off_diagonal_logits(matrix: NDArray[Any], level: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Centred logits of each row's other entries; the columns in `level` get the row's median."""
    size = len(matrix)
    off_diagonal = ~np.eye(size, dtype=bool)
    others = matrix[off_diagonal].reshape(size, size - 1)
    logits = np.log(others + 0.1 * others.mean(axis=1, keepdims=True) + 1e-9)
    levelled = np.tile(level, (size, 1))[off_diagonal].reshape(others.shape)
    logits = np.where(levelled, np.median(logits, axis=1, keepdims=True), logits)
    return np.asarray(logits - logits.mean(axis=1, keepdims=True))


def _kappa_upper(data: Data) -> NDArray[np.float64]:
    if not data.informative:
        return np.ones(len(data.classes))
    return np.asarray(data.point_estimate["kappa_upper"], dtype=np.float64)


def _verified_inputs(data: Data) -> dict[str, NDArray[Any]]:
    rows = data.rows
    at = np.flatnonzero(rows.verified != UNVERIFIED)
    n_classes = len(data.classes)
    pi = data.point_estimate["pi"].to_numpy()
    theta = (pi * data.label_counts[:, None]).T
    unmix = np.linalg.pinv(theta / theta.sum(axis=1, keepdims=True))
    tilt = np.empty((len(at), n_classes))
    for ladder, rung in set(zip(rows.ladder[at], rows.rung[at], strict=True)):
        in_cell = (rows.ladder == ladder) & (rows.rung == rung)
        # The floor keeps the scorer's errors from ruling a class out.
        true_scores = np.maximum(rows.scores[in_cell] @ unmix, 0) + 0.02 / n_classes
        checked = rows.verified[in_cell] != UNVERIFIED
        tilt[in_cell[at]] = true_scores[checked] / true_scores.mean(axis=0)
    # Padding to a power of two lets audits of similar size share one compiled model. A padded
    # row can only be of class 0, so its likelihood is 1.
    padding = max(256, 2 ** int(np.ceil(np.log2(len(at))))) - len(at)
    columns = {"ladder": rows.ladder, "rung": rows.rung, "given": rows.given, "true": rows.verified}
    inputs = {f"verified_{k}": np.pad(column[at], (0, padding)) for k, column in columns.items()}
    only_first = np.tile(np.append(1.0, np.full(n_classes - 1, 1e-30)), (padding, 1))
    return inputs | {"verified_tilt": np.vstack([tilt, only_first])}
