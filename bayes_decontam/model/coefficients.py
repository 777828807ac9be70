"""The truth model's prior, written once for NumPy and for PyMC.

Its free variables are the noise rate and standard normals. These functions turn them into
coefficients, so that NumPy can draw from the very prior that NUTS updates. Every array that
depends on a draw has the draws on its last axis, which in a PyMC model has length 1.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

STEEPNESS = 4.0
TAIL = 0.7
RULED_OUT = -60.0
NORMALS = {
    "scenario_normal": "scenario",
    "weight_normal": "term",
    "first_stage_normal": "direction",
    "scale_normal": "family",
    "effect_normal": "effect",
}
"""The standard normals, each with its dimension."""

# In log odds: enough for a classifier that knows the truth to outweigh all other evidence.
_KNOWING_EFFECT = 10.0
# A logistic curve is within 0.01 of a normal one that is this much wider.
_LOGIT_PER_PROBIT = 1.702
# Newton's steps are held in, ever more tightly, as the curve can have flat stretches.
_STEP_LIMITS = 8 * 0.7 ** np.arange(10)


class Math(NamedTuple):
    """The functions in which NumPy and PyTensor differ.

    `constant` stops the gradient. ``fold(step, items, start, fixed)`` carries a value through
    ``step(item, value, *fixed)`` for each item.
    """

    exp: Callable[..., Any]
    log: Callable[..., Any]
    sinh: Callable[..., Any]
    sigmoid: Callable[..., Any]
    clip: Callable[..., Any]
    constant: Callable[..., Any]
    fold: Callable[..., Any]


def _fold(step: Callable[..., Any], items: Any, value: Any, fixed: list[Any]) -> Any:
    for item in items:
        value = step(item, value, *fixed)
    return value


NUMPY = Math(np.exp, np.log, np.sinh, expit, np.clip, lambda value: value, _fold)


class Shape(NamedTuple):
    """The coefficients that say which rows are the wrong ones, and what they were made from."""

    weights: Any
    effects: Any
    by_label: Any
    departure: Any
    effect_scale: Any


def long_tailed(normal: Any, math: Math) -> Any:
    """A standard normal, with tails long enough for one effect to stand out from its family."""
    return math.sinh(TAIL * normal) / TAIL


def switch(normal: Any, threshold: Any, math: Math) -> Any:
    """Mostly near 0 or near 1. Unlike a choice between two models, NUTS can sample it."""
    return math.sigmoid(STEEPNESS * (normal - threshold))


def shape_of_errors(free: Mapping[str, Any], prior: Mapping[str, Any], math: Math) -> Shape:
    """From the free variables, and the arrays of `truth.prior.Prior`.

    A scenario is likeliest at the noise rates that it would explain. In the first, the noise is
    class-conditional. In each of the others, one classifier knows the truth.
    """
    rate, odds = math.clip(free["rate"][0], 1e-12, 1 - 1e-12), prior["scenario_log_odds"][..., None]
    log_odds = odds[0] + odds[1] * math.log(rate) + odds[2] * math.log(1 - rate)
    off = switch(free["scenario_normal"], log_odds / _LOGIT_PER_PROBIT, math)
    departure = off[0]

    # What the class-conditional posterior leaves open about each label, and lastly the sharpness.
    unsure = prior["first_stage_root"] @ free["first_stage_normal"]
    general = prior["weight_mean"][:, None] + prior["weight_root"] @ free["weight_normal"]
    weights = departure * general + (1 - departure) * prior["class_conditional"][:, None]
    weights = weights + unsure[-1] * prior["sharpness"][:, None]

    log_scale = prior["log_scale"][..., None]
    scale = math.exp(log_scale[0] + log_scale[1] * free["scale_normal"])
    effects = (departure * scale)[prior["family"]] * long_tailed(free["effect_normal"], math)
    knowing = _KNOWING_EFFECT * (prior["scenario"] > 0)[:, None]
    effects = effects + knowing * (1 - off)[prior["scenario"]]
    return Shape(weights, effects, (1 - departure) * unsure[:-1], departure, scale)


def label_weights(
    logits: Any, is_label: Any, rate: Any, prior: Mapping[str, Any], math: Math
) -> Any:
    """What to add to the label's logit, by group of labels, for each group to have its `rate`.

    `logits`, of shape (items, classes, draws), and `is_label` are those of the reference items.
    """
    others = logits + RULED_OUT * is_label[..., None]
    peak = math.constant(others.max(axis=1))
    margin = math.clip((logits * is_label[..., None]).sum(axis=1) - peak, -50, 50)
    odds_right = math.exp(margin) / math.exp(others - peak[:, None]).sum(axis=1)

    def logit(share: Any) -> Any:
        return math.log((share + 1e-12) / (1 - share + 1e-12))

    def step(limit: Any, weight: Any, odds: Any, wanted: Any, shares: Any, group: Any) -> Any:
        wrong = 1 / (1 + odds * math.exp(weight)[group])
        mean = math.clip(shares @ wrong, 0, 1)
        slope = (shares @ (wrong * (1 - wrong)) + 1e-12) / (mean * (1 - mean) + 1e-12)
        return weight + math.clip((logit(mean) - wanted) / math.constant(slope), -limit, limit)

    fixed = [odds_right, logit(rate), prior["reference_shares"], prior["reference_group"]]
    near = math.fold(step, _STEP_LIMITS[:-1], 0 * rate, fixed)
    # At the solution, the last step alone has the gradient of the whole.
    return step(_STEP_LIMITS[-1], math.constant(near), *fixed)
