"""PyMC blocks for models in which each row's class is summed out."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam.blocks import Tensor
from bayes_decontam.cells.weak import N_RUNGS, RUNG_STEP, Ladders, padded, tally

# Added to a logit to rule its class out. Unlike -inf, it leaves the gradients finite.
RULED_OUT = -1e4


def class_given_cell(ladders: Ladders | None) -> Tensor:
    """Add the prior on P(true class | cell) to the current model, which has a ``true`` dimension.

    The log odds that a row belongs to its top class, ``purity[true, rung]``, rise with the rung
    at a slope that takes a random walk. This is irreducibility as a prior: where the evidence
    levels off, the rows are pure. Each runner-up shifts and tilts those log odds, by
    ``by_runner_up``. The other classes share the rest by ``class_bias``, by ``ladder_bias`` and,
    with the weight ``sharpness``, by their scores.
    `posterior.class_probabilities` evaluates the same formula on draws.

    Returns
    -------
    tensor of shape (cells, classes)
        Log probabilities. Without ladders there is one cell, which holds the class shares.
    """
    model = pm.modelcontext(None)
    n_classes = len(model.coords["true"])
    bias = pm.ZeroSumNormal("class_bias", sigma=1.5, dims="true")
    if ladders is None:
        return pt.special.log_softmax(bias, axis=0)[None, :]

    model.add_coord("rung", np.arange(N_RUNGS))
    start = pm.Normal("start", 0, 1) + pm.Normal("start_by_ladder", 0, 0.6, dims="true")
    steps = pm.Normal("slope_steps", 0, 0.25 * np.sqrt(RUNG_STEP), shape=N_RUNGS - 1)
    own_steps = pm.Normal(
        "slope_steps_by_ladder", 0, 0.25 * np.sqrt(RUNG_STEP), shape=(n_classes, N_RUNGS - 1)
    )
    log_slope = (
        pm.Normal("log_slope", np.log(1.3), 0.6)
        + pm.Normal("log_slope_by_ladder", 0, 0.25, dims="true")[:, None]
        + pt.dot(steps + own_steps, np.triu(np.ones((N_RUNGS - 1, N_RUNGS - 1))))
    )
    climb = pt.dot(RUNG_STEP * pt.exp(log_slope), np.triu(np.ones((N_RUNGS - 1, N_RUNGS)), k=1))
    purity = pm.Deterministic("purity", start[:, None] + climb, dims=("true", "rung"))
    sharpness = pm.HalfNormal("sharpness", 4)
    # Without this freedom, a scorer that confuses some pairs of classes would bias the noise.
    ladder_bias = pm.Normal("ladder_bias", 0, 1, shape=(n_classes, n_classes))
    # A scorer that learnt from weak labels sets some borders between classes too far out. If all
    # the cells of a rung were equally pure, the labels' noise would have to explain that.
    raw = pm.Normal("runner_up_normal", shape=(2, n_classes, n_classes)) * (1 - np.eye(n_classes))
    centred = raw - raw.sum(axis=2, keepdims=True) / (n_classes - 1)
    by_runner_up = pm.Deterministic("by_runner_up", np.reshape([1, 0.7], (2, 1, 1)) * centred)

    is_top = pm.Data("cell_is_top", np.eye(n_classes)[ladders.ladder])
    gaps = pm.Data("cell_gaps", ladders.cell_gaps)
    place = pm.Data("cell_place", ladders.ladder * N_RUNGS + ladders.rung)
    offsets = bias + ladder_bias + RULED_OUT * np.eye(n_classes)
    others = pt.special.log_softmax(pt.dot(is_top, offsets) + sharpness * gaps, axis=1)
    pair = pm.Data("cell_pair", ladders.ladder * n_classes + ladders.runner_up)
    shift, tilt = (by_runner_up[term].ravel()[pair] for term in range(2))
    top = (purity.ravel()[place] + shift + tilt * pm.Data("cell_height", ladders.height))[:, None]
    return is_top * top + (1 - is_top) * others - pt.softplus(top)


def sum_out_classes(
    log_class: Tensor,
    log_evidence: Tensor,
    ladders: Ladders | None,
    pattern: IntArray,
    *,
    design_effect: float = 1.0,
    sizes: FloatArray | None = None,
) -> None:
    """Add the likelihood Σ_true P(true | cell) P(pattern | true) of every row.

    Parameters
    ----------
    log_class : tensor of shape (cells, classes)
    log_evidence : tensor of shape (patterns, classes)
    ladders : Ladders or None
    pattern : array of shape (rows,)
        Each row's pattern: its candidate set, or its answers.
    design_effect : float
        How many rows carry the information of one independent row.
    sizes : array of shape (rows,), optional
        How many rows each counts for.
    """
    cell, pattern, counts = map(padded, tally(ladders, pattern, sizes))
    joint = log_class[pm.Data("pair_cell", cell)] + log_evidence[pm.Data("pair_pattern", pattern)]
    weights = pm.Data("pair_counts", counts / design_effect)
    pm.Potential("likelihood", pt.sum(weights * pm.math.logsumexp(joint, axis=1, keepdims=False)))


def partly_pooled(
    name: str, mean: Tensor, spread: Tensor, information: FloatArray, usual_spread: float
) -> Tensor:
    """Add effects that are Normal(mean, spread), in the coordinates that sample best.

    ``information``, which has the effects' shape, is a guess at each effect's precision from the
    data. It changes only the geometry: centred where the data rule, and non-centred where the
    prior does. That includes every effect once the spread is small, so there is no funnel.
    """
    precision = pm.Data(f"{name}_information", information)
    usual = 1 + precision * usual_spread**2
    centre = (1 - 1 / usual) * mean
    scale = usual_spread * pt.sqrt((1 + precision * spread**2) / usual)
    raw = pm.Normal(name, centre, scale, shape=information.shape)
    return mean + spread / scale * (raw - centre)


def helmert(size: int) -> FloatArray:
    """An orthonormal basis, by rows: the constant, then contrast j among the first j + 1 places."""
    basis = np.tril(np.ones((size, size)), k=-1) - np.diag(np.arange(size))
    basis[0] = 1
    return np.asarray(basis / np.linalg.norm(basis, axis=1, keepdims=True))
