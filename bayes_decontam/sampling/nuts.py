"""Running NUTS on a compiled model."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bayes_decontam._base.arrays import FloatArray, Seed
from bayes_decontam._base.progress import progress
from bayes_decontam.sampling.chains import Chains, thinned_together
from bayes_decontam.sampling.program import BATCH, Arrays, Program
from bayes_decontam.sampling.runs import Run
from bayes_decontam.sampling.settings import DRAWS, Settings, check_sizes, nuts_settings

if TYPE_CHECKING:
    import pymc as pm

_START_JITTER = 0.03


def sample_model(
    model: pm.Model,
    *,
    draws: int = DRAWS,
    chains: int = 2,
    random_seed: Seed = None,
    progressbar: bool = True,
    initvals: Mapping[str, ArrayLike] | None = None,
    prior_draws: int = 0,
    var_names: Collection[str] | None = None,
) -> xr.DataTree:
    """Sample any PyMC model, with no convergence checks; by ``pm.sample`` if JAX cannot.

    Inputs held in ``pm.Data`` are arguments of the compiled model, which is cached, so new data
    of the same shape compile nothing. `prior_draws` adds a prior group that, unlike PyMC's
    forward sampling, respects potentials. `var_names` limits the variables that are kept.
    """
    check_sizes(draws, chains)
    from bayes_decontam.sampling.terms import model_coords

    run = Run(
        starts={name: np.asarray(value, dtype=float) for name, value in (initvals or {}).items()},
        coords=model_coords(model),
        var_names=var_names,
        draws=draws,
        chains=chains,
        rng=np.random.default_rng(random_seed),
        progressbar=progressbar,
        prior_draws=prior_draws,
    )
    return xr.DataTree.from_dict(run.on_model(model))


class Sampler:
    """A program bound to its data and its starting values."""

    def __init__(
        self, program: Program, data: Arrays, starts: Arrays, settings: Settings | None = None
    ) -> None:
        self.program = program
        self.settings = settings or nuts_settings(program.default_start.size)
        with jax.enable_x64(True):
            start, self.constants = program.setup.call(program.default_start, data, starts)
        self.start = np.asarray(start)

    def run(
        self,
        coords: Mapping[str, Any],
        *,
        draws: int,
        chains: int,
        rng: np.random.Generator,
        progressbar: bool,
        weight: float = 1.0,
        too_slow: Callable[[xr.Dataset], bool] = lambda _: False,
    ) -> dict[str, xr.Dataset]:
        """The groups posterior, sample_stats and log_prior.

        `weight` tempers the likelihood. While `too_slow` holds of the posterior, the chains run
        as long again and keep every second draw, as often as the settings allow.
        """
        check_sizes(draws, chains)
        settings = self.settings
        tune, stride = sum(settings.windows), settings.stride
        with progress(chains * (tune + draws), "Sampling", progressbar) as bar:
            running = self._warm_chains(weight, chains, settings, rng, bar.update)
            trace = running.draw(draws, stride)
            posterior, log_prior = self._expand(trace["position"], coords)
            while stride < settings.stride * 2**settings.extensions and too_slow(posterior):
                bar.reset(chains * draws)
                trace = thinned_together(trace, running.draw(draws, stride))
                posterior, log_prior = self._expand(trace["position"], coords)
                stride *= 2
        statistics = xr.Dataset(
            {name: (("chain", "draw"), a) for name, a in trace.items() if name != "position"},
            coords=log_prior.coords,
            attrs={"inference_library": "blackjax", "tuning_steps": tune, "thinning": stride},
        )
        return {"posterior": posterior, "sample_stats": statistics, "log_prior": log_prior}

    def run_prior(
        self, coords: Mapping[str, Any], *, draws: int, rng: np.random.Generator
    ) -> xr.Dataset:
        """One chain with the likelihood switched off."""
        settings = self.settings.for_prior()
        trace = self._warm_chains(0.0, 1, settings, rng, lambda _: None).draw(
            draws, settings.stride
        )
        return self._expand(trace["position"], coords)[0]

    def first_position(self, seed: Seed) -> FloatArray:
        """Where a chain starts: chains differ a little, so that R-hat can tell them apart."""
        jitter = np.random.default_rng(seed).uniform(-1, 1, self.start.shape)
        return np.asarray(self.start + _START_JITTER * jitter)

    def _warm_chains(
        self,
        weight: float,
        count: int,
        settings: Settings,
        rng: np.random.Generator,
        on_draws: Callable[[int], object],
    ) -> Chains:
        starts = [self.first_position(rng) for _ in range(count)]
        arguments = np.float64(weight), self.constants
        chains = Chains(self.program, arguments, starts, settings, rng, on_draws)
        chains.warm_up()
        return chains

    def _expand(
        self, positions: FloatArray, coords: Mapping[str, Any]
    ) -> tuple[xr.Dataset, xr.Dataset]:
        chains, draws, size = positions.shape
        count = chains * draws
        in_line = positions.reshape(count, size)
        padded = (
            np.resize(in_line[at : at + BATCH], (BATCH, size)) for at in range(0, count, BATCH)
        )
        with jax.enable_x64(True):
            batches = [self.program.expand.call(batch, self.constants) for batch in padded]
        values, log_prior = jax.tree.map(
            lambda *parts: np.concatenate(parts)[:count].reshape(
                chains, draws, *parts[0].shape[1:]
            ),
            *batches,
        )
        index = {"chain": np.arange(chains), "draw": np.arange(draws)}
        dims = self.program.dims
        used = {dim: coords[dim] for names in dims.values() for dim in names if dim in coords}
        variables = {name: ((*index, *dims[name]), values[name]) for name in dims}
        return (
            xr.Dataset(variables, coords=index | used),
            xr.Dataset({"parameters": (tuple(index), log_prior)}, coords=index),
        )
