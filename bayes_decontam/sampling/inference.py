"""Sampling the class-conditional model."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from bayes_decontam._base.arrays import Seed, integer_seed
from bayes_decontam._base.limits import MANY_CLASSES
from bayes_decontam.data import Data
from bayes_decontam.model.assumptions import Assumptions
from bayes_decontam.model.inputs import model_inputs, starting_values
from bayes_decontam.sampling.agreement import sample_agreement
from bayes_decontam.sampling.built_in import sample_by_shape
from bayes_decontam.sampling.diagnostics import (
    GOOD_ESS,
    GOOD_RHAT,
    LEAST_ESS,
    MOST_RHAT,
    ess_and_rhat,
)
from bayes_decontam.sampling.foreign import REQUIRED
from bayes_decontam.sampling.settings import check_sizes

if TYPE_CHECKING:
    import pymc as pm

_STARTED = {
    "recoverable": ("kappa_log_log", "nu_logit"),
    "invertible": ("contamination_log_log", "wrong_logit"),
    "common-background": ("gamma_log_log",),
}


@dataclass(frozen=True)
class Sampling:
    """How a fit was sampled. `own_model` is true if it came through `sample`."""

    draws: int
    chains: int
    seed: int
    own_model: bool = False

    def __post_init__(self) -> None:
        check_sizes(self.draws, self.chains)

    def reseeded(self, random_seed: Seed) -> Sampling:
        """The same settings with this seed, or unchanged for None."""
        return self if random_seed is None else replace(self, seed=integer_seed(random_seed))


def sample_built_in(
    data: Data, assumptions: Assumptions, sampling: Sampling, progressbar: bool
) -> dict[str, xr.Dataset]:
    """Sample the model of `build_model`, or that for many classes where it will do.

    Once the model's shape is in the cache, PyMC is not loaded.
    """
    if assumptions.takes_shortcut(data):
        return sample_agreement(
            data,
            assumptions,
            draws=sampling.draws,
            chains=sampling.chains,
            seed=sampling.seed,
            prior_draws=prior_draws_for(data),
            progressbar=progressbar,
        )
    general = assumptions.structure == "general"
    started = _STARTED[assumptions.support if general else assumptions.structure]
    starts = {k: a for k, a in starting_values(data).items() if k in (*started, "spill_logit")}

    def build() -> pm.Model:
        from bayes_decontam.model.label_noise import model_for

        return model_for(data, assumptions)

    return sample_by_shape(
        "label_noise",
        build,
        model_inputs(data, assumptions),
        starts=starts,
        var_names=[*REQUIRED, "background", "gamma"],
        progressbar=progressbar,
        coords={dim: list(data.classes) for dim in ("given", "true", "ladder")}
        | {"rung": list(range(data.cells.n_rungs))},
        draws=sampling.draws,
        chains=sampling.chains,
        rng=np.random.default_rng(sampling.seed),
        # Useless scores would pass for heavy noise, so then the answer is the prior.
        weight=float(data.informative),
        too_slow=lambda posterior: mixed_slowly(posterior["pi"]),
        prior_draws=prior_draws_for(data),
    )


def prior_draws_for(data: Data) -> int:
    """How many draws of the prior a fit keeps."""
    return 100 if len(data.classes) > MANY_CLASSES else 300


def mixed_slowly(pi: xr.DataArray) -> bool:
    """Whether Π's diagonal needs longer chains, as noise and overlap trade off along a ridge."""
    # Whoever asks for so few draws wants a quick answer.
    if pi.sizes["chain"] * pi.sizes["draw"] < 3 * GOOD_ESS:
        return False
    own = xr.DataArray(np.arange(pi.sizes["true"]), dims="label")
    ess, rhat = ess_and_rhat(pi.isel(given=own, true=own))
    # With many classes a run takes minutes, which only a failed check is worth.
    many = pi.sizes["true"] > MANY_CLASSES
    least_ess, most_rhat = (LEAST_ESS, MOST_RHAT) if many else (GOOD_ESS, GOOD_RHAT)
    return bool((ess < least_ess).any() or (rhat > most_rhat).any())
