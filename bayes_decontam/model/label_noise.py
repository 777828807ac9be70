"""The PyMC model of class-conditional noise."""

from typing import Any

import numpy as np
import pymc as pm

from bayes_decontam import blocks
from bayes_decontam._base.limits import check_matrix
from bayes_decontam.blocks.class_conditional import bound_agreement, leak_lean, leak_spill_lean
from bayes_decontam.data import Data
from bayes_decontam.model.assumptions import RECORD, Assumptions, Noise, Support
from bayes_decontam.model.inputs import model_inputs
from bayes_decontam.model.priors import Prior


def build_model(
    data: Data,
    *,
    support: Support = "auto",
    noise: Noise = "auto",
    pure: Any = None,
    prior: Prior | None = None,
) -> pm.Model:
    """Build the PyMC model that `decontaminate` samples, to inspect, extend or pass to `sample`.

    Parameters
    ----------
    data : Data
        From `prepare`.
    support, noise, pure, prior
        As for `decontaminate`.

    Returns
    -------
    pymc.Model
        It defines ``pi``, ``impurity`` and ``spill``, and holds every input in ``pm.Data``.
    """
    check_matrix(len(data.classes), "build_model", "Use decontaminate, which does without.")
    assumptions = Assumptions.resolve(data, support=support, noise=noise, pure=pure, prior=prior)
    with model_for(data, assumptions) as model:
        # So that `sample` and `from_idata` can tell the result what the model assumed.
        pm.Data(RECORD, assumptions.as_record())
    return model


def model_for(data: Data, assumptions: Assumptions) -> pm.Model:
    """The model under assumptions that are already resolved."""
    n_classes = len(data.classes)
    with pm.Model(coords=blocks.coordinates(data)) as model:
        inputs = {name: pm.Data(name, a) for name, a in model_inputs(data, assumptions).items()}

        def noise_shares(name: str, upper: blocks.Tensor = 1.0) -> blocks.Tensor:
            shares = blocks.pooled_shares(name, upper=upper, stated=inputs.get("stated"))
            return inputs["may_be_wrong"] * shares

        lean = spill_lean = inputs.get("lean")
        if "leaking" in inputs:
            spill_lean = inputs["lean"] + leak_spill_lean(inputs["leaking"])
            if assumptions.structure == "general":
                lean = inputs["lean"] + leak_lean(inputs["leaking"], n_classes)
        spill = blocks.ladder_spill(n_classes, lean=spill_lean)
        strays = spill.T * inputs["label_share"]
        if assumptions.structure == "common-background":
            pi = blocks.common_background_pi(noise_shares("gamma"), n_classes)
        elif assumptions.support == "recoverable":
            kappa = noise_shares("kappa", inputs["kappa_upper"])
            pi = blocks.recoverable_pi(kappa, n_classes, strays=strays, lean=lean)
        else:
            pi = blocks.invertible_pi(
                noise_shares("contamination"), n_classes, strays=strays, lean=lean
            )
        if "belief_centre" in inputs:
            believed = pm.math.where(np.eye(n_classes), 1 - pi, pi)
            centre, precision = inputs["belief_centre"], inputs["belief_precision"]
            blocks.stated_beliefs("beliefs", believed, centre, precision)

        theta = blocks.theta_from(pi, inputs["label_share"])
        if "ceiling" in inputs:
            bound_agreement(theta, inputs["ceiling"])
        impurity = blocks.falling_impurity(
            inputs["z"],
            n_classes,
            data.cells.n_rungs,
            prevalence=inputs["label_share"] @ pi,
            leaking=inputs.get("leaking"),
        )
        blocks.observe_counts(inputs["counts"], theta, impurity, spill)
        if "verified_true" in inputs:
            columns = ("ladder", "rung", "given", "true", "tilt")
            verified = {name: inputs[f"verified_{name}"] for name in columns}
            blocks.observe_verified(theta, impurity, spill, **verified)
    return model
