"""The truth model's prior, written once for NumPy and for PyMC.

Its free variables are the noise rate and standard normals. These functions turn them into
coefficients, so that NumPy can draw from the very prior that NUTS updates. Every array that
depends on a draw has the draws on its last axis, which in a PyMC model has length 1.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_softmax, ndtr

TAIL = 0.7
RULED_OUT = -60.0
GENERAL, CLASS_CONDITIONAL = 0, 1
"""The first scenarios. In each further one, a classifier knows the truth."""
KNOWING_EFFECT = 10.0
"""In log odds: enough for a classifier that knows the truth to outweigh all other evidence."""
NORMALS = {
    "scenario_normal": "choice",
    "weight_normal": "term",
    "first_stage_normal": "direction",
    "scale_normal": "family",
    "effect_normal": "effect",
    "checker_normal": "checker_direction",
}
"""The standard normals, each with its dimension."""

# Beyond this many deviations, each further one moves an outlier by so much in log odds.
_OUTLIER, _SLAB, _SHARPNESS = 1.28, 4.0, 6.0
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
    ndtr: Callable[..., Any]
    log_softmax: Callable[..., Any]
    clip: Callable[..., Any]
    constant: Callable[..., Any]
    fold: Callable[..., Any]


def _fold(step: Callable[..., Any], items: Any, value: Any, fixed: list[Any]) -> Any:
    for item in items:
        value = step(item, value, *fixed)
    return value


NUMPY = Math(np.exp, np.log, np.sinh, ndtr, log_softmax, np.clip, lambda value: value, _fold)


class Shape(NamedTuple):
    """The coefficients that say which rows are the wrong ones, and what they were made from."""

    weights: Any
    effects: Any
    by_label: Any
    effect_scale: Any


def long_tailed(normal: Any, math: Math) -> Any:
    """A standard normal, with tails long enough for one effect to stand out from its family."""
    return math.sinh(TAIL * normal) / TAIL


def outlying(normal: Any, math: Math) -> Any:
    """Next to 0 for most standard normals, and widely spread for the rest: a spike and slab."""
    normal = math.clip(normal, -10, 10)
    above, below = (1 + math.exp(_SHARPNESS * (z - _OUTLIER)) for z in (normal, -normal))
    return _SLAB * math.log(above / below) / _SHARPNESS


def scenario_log_chances(rate: Any, prior: Mapping[str, Any], math: Math) -> Any:
    """A scenario is likeliest at the noise rates that it would explain."""
    rate, odds = math.clip(rate[0], 1e-12, 1 - 1e-12), prior["scenario_log_odds"][..., None]
    log_odds = odds[0] + odds[1] * math.log(rate) + odds[2] * math.log(1 - rate)
    # The odds of a knowing classifier are against the first two scenarios together.
    log_odds = log_odds - prior["knows"][:, None] * math.log_softmax(log_odds[:2], axis=0)[GENERAL]
    return math.log_softmax(log_odds, axis=0)


def chosen_scenario(log_chances: Any, normal: Any, math: Math) -> Any:
    """One scenario for each draw. The normal does the choosing, so NUTS needs no discrete step."""
    return (math.exp(log_chances).cumsum(axis=0)[:-1] < math.ndtr(normal)).sum(axis=0)


def shape_of_errors(
    free: Mapping[str, Any], departure: Any, prior: Mapping[str, Any], math: Math
) -> Shape:
    """From the free variables, and the arrays of `truth.prior.Prior`.

    `departure` is 0 where the noise is class-conditional, and 1 in the other scenarios.
    """
    # What the class-conditional posterior leaves open about each label, and lastly the sharpness.
    unsure = prior["first_stage_root"] @ free["first_stage_normal"]
    general = prior["weight_mean"][:, None] + prior["weight_root"] @ free["weight_normal"]
    weights = prior["class_conditional"][:, None] + unsure[-1] * prior["sharpness"][:, None]
    weights = departure * general + (1 - departure) * weights

    log_scale = prior["log_scale"][..., None]
    scale = math.exp(log_scale[0] + log_scale[1] * free["scale_normal"])
    effects = scale[prior["family"]] * long_tailed(free["effect_normal"], math)
    effects = effects + prior["outliers"][:, None] * outlying(free["effect_normal"], math)
    return Shape(weights, departure * effects, (1 - departure) * unsure[:-1], scale)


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
