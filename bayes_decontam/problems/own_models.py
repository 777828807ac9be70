"""From a PyMC model that the user built or changed to a `Fit`."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from bayes_decontam._base.arrays import Seed, integer_seed
from bayes_decontam._base.verdicts import InputError, Verdict
from bayes_decontam.data import Data
from bayes_decontam.model.assumptions import RECORD, Assumptions, Noise, check_options
from bayes_decontam.results.fit import Fit
from bayes_decontam.sampling.inference import Sampling, sample_own
from bayes_decontam.sampling.quantities import flat
from bayes_decontam.sampling.settings import DRAWS

if TYPE_CHECKING:
    import pymc as pm


def sample(
    model: pm.Model,
    data: Data,
    *,
    noise: Noise | None = None,
    draws: int = DRAWS,
    chains: int = 2,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> Fit:
    """Sample a model from `build_model`, or your own, and return the usual result.

    Parameters
    ----------
    model : pymc.Model
        It must be continuous, and define ``pi`` (given, true), ``impurity`` (ladder, rung) and
        ``spill`` (ladder, true), as the functions in `bayes_decontam.blocks` do.
    data : Data
        What the model was built from.
    noise : {"auto", "class-conditional", "hard-cases"}, optional
        By default what `build_model` was told, or "auto" for your own model.
    draws, chains, random_seed, progressbar
        As for `decontaminate`.

    Returns
    -------
    Fit
        Its class-conditional posterior also holds the model's other variables.
    """
    sampling = Sampling(draws, chains, integer_seed(random_seed), own_model=True)
    record = model[RECORD].get_value() if RECORD in model.named_vars else []
    assumptions = Assumptions.from_record(record) or replace(
        Assumptions.resolve(data),
        support="custom",
        support_verdict=Verdict("recoverability", "note", "The prior on Π is the model's own."),
    )
    if noise is not None:
        check_options("auto", noise, None)
        assumptions = replace(assumptions, noise=noise)
    in_likelihood = bool(data.n_verified) and assumptions.noise_for(data) == "class-conditional"
    if in_likelihood != ("verified" in model.named_vars):
        raise InputError(
            "Verified rows belong in the model's likelihood under noise='class-conditional', and "
            "only then. Give build_model the same noise, or use blocks.observe_verified."
        )
    sampled = sample_own(model, data, sampling, progressbar)
    # The draws show which labels a model holds to be pure, however it was written.
    pure = np.diagonal(flat(sampled["prior"]["pi"]), axis1=1, axis2=2).min(axis=0) > 1 - 1e-12
    assumptions = replace(assumptions, pure=pure)
    assumptions.check_verified(data)
    return Fit.from_sampled(data, assumptions, sampling, sampled)
