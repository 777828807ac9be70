"""The blocks of the truth model: P(true class | row) as a softmax, fitted to verified rows."""

from collections.abc import Callable

import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad

from bayes_decontam.blocks.class_conditional import Tensor
from bayes_decontam.model.coefficients import Math, long_tailed


def _fold(step: Callable[..., Tensor], items: Tensor, start: Tensor, fixed: list[Tensor]) -> Tensor:
    # Written out, the steps would take several times as long to compile.
    values = pytensor.scan(
        lambda *each: pt.specify_shape(step(*each), start.type.shape),
        sequences=[pt.as_tensor(items)],
        outputs_info=[start],
        non_sequences=fixed,
        return_updates=False,
    )
    return values[-1]


def _ndtr(normal: Tensor) -> Tensor:
    return pt.erfc(-normal / 2**0.5) / 2


PYTENSOR = Math(
    pt.exp, pt.log, pt.sinh, _ndtr, pt.special.log_softmax, pt.clip, disconnected_grad, _fold
)


def pooled_effects(name: str, family: Tensor, log_scale: Tensor, n_effects: int) -> Tensor:
    """Effects that are shrunk to zero, with tails long enough for one of them to stand out.

    Parameters
    ----------
    name : str
        The prefix of the variables' names.
    family : integer array of shape (effects,)
        The effects of one family share a scale, which the data inform.
    log_scale : array of shape (2, families)
        The prior mean and deviation of the logarithm of each family's scale.
    n_effects : int
    """
    own = pm.Normal(f"{name}_log_scale", shape=log_scale.shape[1])
    scale = pm.Deterministic(f"{name}_scale", pt.exp(log_scale[0] + log_scale[1] * own))
    return scale[family] * long_tailed(pm.Normal(f"{name}_normal", shape=n_effects), PYTENSOR)


def departure(name: str, threshold: Tensor) -> Tensor:
    """How far the truth is from the class-conditional model: mostly near 0 or near 1.

    It is under a half with the probability that a standard normal is under `threshold`. Unlike a
    mixture of two models, this is continuous, so one run of NUTS weighs both.
    """
    return pm.Deterministic(name, pt.sigmoid(4 * (pm.Normal(f"{name}_normal") - threshold)))


def add_effects(
    logits: Tensor, effects: Tensor, *, entry: Tensor, term: Tensor, value: Tensor
) -> Tensor:
    """Add ``value * effects[term]`` at each flat position `entry` of logits (rows, true)."""
    return pt.inc_subtensor(logits.ravel()[entry], value * effects[term]).reshape(logits.shape)


def observe_true_classes(logits: Tensor, true: Tensor, dims: str | None = None) -> None:
    """The likelihood of verified rows, from logits of shape (rows, true).

    It conditions on all that is in the logits, so the rows may have been picked by any of that.
    """
    pm.Categorical("verified", logit_p=logits, observed=true, dims=dims)
