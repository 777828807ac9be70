"""The class-conditional model for many classes, which sees only whether a label is its ladder's."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import NDArray

from bayes_decontam.blocks.class_conditional import LEAK_SCALE, impurity_curves
from bayes_decontam.model.coefficients import TAIL

# Keeps the chance of agreeing off 0 and 1, where the density is zero and chains diverge.
_TINY = 1e-9
# A leaking class loses about half of its rows, give or take a third, whatever the others do.
_LEAK_LEVEL = 0.5


def agreement_model(values: Mapping[str, NDArray[Any]]) -> pm.Model:
    """Build the model for `model.inputs.agreement_inputs`. It grows in step with the classes.

    It keeps θ's diagonal and the ladders of the full model. With so many classes the data can
    also say how alike the ladders are, so the scale of their differences is learnt, and
    so is the trend of their slope. A class that leaks into every label is not pooled.
    """
    n_classes, n_rungs = values["sizes"].shape
    n_own = len(values["own_scale_of"])
    coords = {"true": range(n_classes), "ladder": range(n_classes), "rung": range(n_rungs)}
    with pm.Model(coords=coords) as model:
        inputs = {name: pm.Data(name, value) for name, value in values.items()}
        # On the log-log scale of `pooled_shares`. The level carries the mean, so that it can
        # trade off against the impurity without every class having to move.
        level = pm.Normal("loss_level", -0.6, 0.75)
        spread = pm.LogNormal("loss_spread", np.log(0.25), 0.6)
        apart = pt.sinh(TAIL * pm.ZeroSumNormal("loss_own", shape=n_classes)) / TAIL
        # A class that is larger than its label has lost rows. Pooled with no regard to that, the
        # large classes would look too clean, and with them the noise rate.
        by_size = inputs["log_sizes"] @ pm.Normal("loss_by_size", shape=2)
        leaking = inputs["leaking"] > 0
        log_log = pt.where(leaking, _LEAK_LEVEL + apart, level + by_size + spread * apart)
        loss = pt.exp(-pt.exp(-log_log))
        agreement = pm.Deterministic("agreement", 1 - loss, dims="true")

        # Among many classes the slope steepens rung after rung. Independent turns would level it
        # just where the impurity gets too small to see, and take wrong labels for impurity.
        trend = pm.Normal("impurity_trend") * (np.arange(n_rungs) >= 2)
        shared = pm.Normal("impurity_shared", shape=n_rungs) + trend
        scale = pm.LogNormal("impurity_scale", np.log(0.5), 0.6, shape=3)[inputs["own_scale_of"]]
        scale = pt.where(leaking[:, None], LEAK_SCALE, scale)
        own = scale * pm.ZeroSumNormal("impurity_own", shape=(n_own, n_classes)).T
        own = pt.concatenate([own, pt.zeros((n_classes, n_rungs - n_own))], axis=1)
        by_size = inputs["log_sizes"] @ pm.Normal("impurity_by_size", 0, 1.5, shape=2)
        own += pt.where(leaking, 0, by_size)[:, None] * np.eye(n_rungs)[0]
        impurity = impurity_curves(inputs["z"], shared, own, n_classes, n_rungs)

        chance = (1 - 2 * _TINY) * (1 - impurity) * agreement[:, None] + _TINY
        pm.Binomial("labels", n=inputs["sizes"], p=chance, observed=inputs["agreeing"])
    return model
