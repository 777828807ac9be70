"""The PyMC model of the true classes of verified rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import NDArray

from bayes_decontam import blocks
from bayes_decontam.model.truth_prior import MAIN, TAIL


def truth_model(values: Mapping[str, NDArray[Any]]) -> pm.Model:
    """Build the model for the inputs that `truth.coefficients` works out."""
    label, slides, before = np.eye(len(MAIN))[[0, 1, MAIN.index("before")]]
    with pm.Model() as model:
        inputs = {name: pm.Data(name, value) for name, value in values.items()}
        moved = inputs["weight_root"] @ pm.Normal("weight_normal", shape=len(MAIN))
        # What the class-conditional posterior leaves open about each label, and the sharpness.
        normal = pm.Normal("slides_normal", shape=values["slides_root"].shape[1])
        unsure = inputs["slides_root"] @ normal
        moved += unsure[-1] * before
        effects = blocks.pooled_effects(
            "effect", inputs["family"], inputs["log_scale"], len(values["family"])
        )
        # The label's weight makes up for all the others, so the noise rate has its own prior.
        centre, deviation = inputs["label_prior"][0], inputs["label_prior"][1]
        on_label = centre + deviation * pt.sinh(TAIL * pm.Normal("label_normal")) / TAIL
        on_label -= inputs["weight_slope"] @ moved + inputs["effect_slope"] @ effects
        general = inputs["weight_mean"] + moved + on_label * label

        away = blocks.departure("departure", inputs["threshold"][0])
        weights = away * general + (1 - away) * (slides + unsure[-1] * before)
        weights = pm.Deterministic("weights", weights)
        effects = pm.Deterministic("effects", away * effects)
        by_label = pm.Deterministic("by_label", (1 - away) * unsure[:-1])

        main = inputs["main"]
        logits = inputs["offset"] + pt.tensordot(weights, main, axes=1)
        logits += main[0] * by_label[inputs["given"]][:, None]
        sparse = {name: inputs[name] for name in ("entry", "term", "value")}
        blocks.observe_true_classes(blocks.add_effects(logits, effects, **sparse), inputs["true"])
    return model
