"""Sampling with ``pm.sample``, for the models and machines that the fast path cannot serve."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pymc as pm
import xarray as xr
from pymc.exceptions import SamplingError

from bayes_decontam._base.arrays import integer_seed
from bayes_decontam._base.progress import progress
from bayes_decontam._base.verdicts import InputError
from bayes_decontam.sampling.host import tidy_pytensor
from bayes_decontam.sampling.settings import NO_START
from bayes_decontam.sampling.terms import likelihood_terms, log_prior_of, without

if TYPE_CHECKING:
    from bayes_decontam.sampling.runs import Run

_TUNE = 1000
_TARGET_ACCEPT = 0.95
_LOG_PRIOR = "log prior of the parameters"


def sample_with_pymc(model: pm.Model, run: Run) -> dict[str, xr.Dataset]:
    """The same groups as the fast path gives. Slow chains are not extended."""
    likelihood = [term.name for term in likelihood_terms(model)]
    groups = _sample(without(model, () if run.weight else likelihood), run, run.draws, run.chains)
    if run.prior_draws:
        groups["prior"] = _sample(without(model, likelihood), run, run.prior_draws, 1)["posterior"]
    return groups


def _sample(model: pm.Model, run: Run, draws: int, chains: int) -> dict[str, xr.Dataset]:
    """`model` is added to, so it must be a copy."""
    names = [variable.name for variable in model.free_RVs + model.deterministics]
    kept = [name for name in names if run.var_names is None or name in run.var_names]
    log_prior = pm.Deterministic(_LOG_PRIOR, log_prior_of(model, jacobian=False), model=model)
    # Without jitter, which could carry a chain to another mode than that of its start.
    nuts = {"init": "adapt_diag", "target_accept": _TARGET_ACCEPT}
    with tidy_pytensor(), progress(chains * (_TUNE + draws), "Sampling", run.progressbar) as bar:
        try:
            idata = pm.sample(
                draws,
                tune=_TUNE,
                chains=chains,
                # Forking a process in which JAX has threads may hang it.
                cores=1,
                nuts_sampler="pymc",
                initvals=dict(run.starts),
                var_names=[*kept, log_prior.name],
                random_seed=integer_seed(run.rng),
                quiet=True,
                callback=lambda **_: bar.update(),
                compute_convergence_checks=False,
                model=model,
                **(nuts if model.continuous_value_vars else {}),
            )
        except SamplingError as error:
            raise InputError(NO_START) from error
    posterior = idata["posterior"].to_dataset().drop_attrs()
    # PyMC answers Ctrl-C with the draws that it has so far.
    if (posterior.sizes["chain"], posterior.sizes["draw"]) != (chains, draws):
        raise KeyboardInterrupt
    posterior = posterior.assign_coords(
        {k: v for k, v in run.coords.items() if k in posterior.dims}
    )
    statistics = idata["sample_stats"].to_dataset().drop_attrs()
    if "diverging" not in statistics:
        statistics["diverging"] = ("chain", "draw"), np.zeros((chains, draws), dtype=bool)
    return {
        "posterior": posterior.drop_vars(log_prior.name),
        "sample_stats": statistics.assign_attrs(inference_library="pymc", tuning_steps=_TUNE),
        "log_prior": xr.Dataset({"parameters": posterior[log_prior.name]}),
    }
