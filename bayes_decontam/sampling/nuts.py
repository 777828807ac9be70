"""Running NUTS on a compiled model."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
import nutpie
import xarray as xr
from numpy.typing import ArrayLike
from nutpie.compiled_pyfunc import from_pyfunc

from bayes_decontam.arrays import FloatArray, Seed, integer_seed
from bayes_decontam.progress import progress
from bayes_decontam.sampling.program import BATCH, Arrays, Program, processor
from bayes_decontam.sampling.settings import DRAWS, PRIOR_SETTINGS, check_sizes, nuts_settings
from bayes_decontam.verdicts import InputError

if TYPE_CHECKING:
    import pymc as pm

_START_JITTER = 0.03
_STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "logp": "lp",
    "depth": "tree_depth",
    "maxdepth_reached": "reached_max_treedepth",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "mean_tree_accept": "acceptance_rate",
}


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
    """Sample any continuous PyMC model, with no convergence checks.

    Inputs held in ``pm.Data`` are arguments of the compiled model, which is cached, so new data
    of the same shape compile nothing. `prior_draws` adds a prior group that, unlike PyMC's
    forward sampling, respects potentials. `var_names` limits the variables that are kept.
    """
    from bayes_decontam.sampling.translate import model_coords, model_data, translate

    starts = {name: np.asarray(value, dtype=float) for name, value in (initvals or {}).items()}
    sampler = Sampler(translate(model, starts, var_names), model_data(model), starts)
    coords = model_coords(model)
    rng = np.random.default_rng(random_seed)
    groups = sampler.run(coords, draws=draws, chains=chains, rng=rng, progressbar=progressbar)
    if prior_draws:
        groups["prior"] = sampler.run_prior(coords, draws=prior_draws, rng=rng)
    return xr.DataTree.from_dict(groups)


class Sampler:
    """A program bound to its data and its starting values."""

    def __init__(self, program: Program, data: Arrays, starts: Arrays) -> None:
        self.program = program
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
        extra_doublings: int = 0,
    ) -> dict[str, xr.Dataset]:
        """The groups posterior, sample_stats and log_prior.

        `weight` tempers the likelihood, and `extra_doublings` lengthens the trajectories.
        """
        check_sizes(draws, chains)
        settings = nuts_settings(self.start.size) | {"extra_doublings": extra_doublings}
        trace = self._trace(weight, int(draws), int(chains), rng, progressbar, settings)
        posterior, log_prior = self._expand(trace["posterior"]["position"].to_numpy(), coords)
        statistics = trace["sample_stats"].to_dataset()[list(_STATISTICS)].rename(_STATISTICS)
        statistics.attrs = {"inference_library": "nutpie", "tuning_steps": settings["tune"]}
        return {"posterior": posterior, "sample_stats": statistics, "log_prior": log_prior}

    def run_prior(
        self, coords: Mapping[str, Any], *, draws: int, rng: np.random.Generator
    ) -> xr.Dataset:
        """One chain with the likelihood switched off."""
        trace = self._trace(0.0, draws, 1, rng, False, PRIOR_SETTINGS)
        return self._expand(trace["posterior"]["position"].to_numpy(), coords)[0]

    def first_position(self, seed: int) -> FloatArray:
        """Where a chain starts: chains differ a little, so that R-hat can tell them apart."""
        jitter = np.random.default_rng(seed).uniform(-1, 1, self.start.shape)
        return np.asarray(self.start + _START_JITTER * jitter)

    def _trace(
        self,
        weight: float,
        draws: int,
        chains: int,
        rng: np.random.Generator,
        progressbar: bool,
        settings: Mapping[str, Any],
    ) -> Any:
        call, constants = self.program.density.call, self.constants
        with jax.enable_x64(True):
            held_weight = jax.device_put(np.float64(weight), processor())

        def density(position: FloatArray) -> tuple[float, FloatArray]:
            with jax.enable_x64(True):
                result = np.asarray(call(position, held_weight, constants))
            return result[-1], result[:-1]

        # nutpie would fail with no word of the cause, and can crash the interpreter afterwards.
        if not np.isfinite(density(self.start)[0]):
            raise InputError(
                "The model's density is zero or undefined where the chains start. Find the cause "
                "with model.debug(), and mend the prior or its initial values."
            )
        size = self.start.size
        compiled = from_pyfunc(
            size,
            lambda: density,
            lambda *_: lambda position: {"position": position},
            [np.dtype(float)],
            [(size,)],
            ["position"],
            make_initial_point_fn=self.first_position,
        )
        total = chains * (settings["tune"] + draws)
        with progress(total, "Sampling", progressbar) as bar:
            # A blocking call would answer Ctrl-C by passing off the draws so far as the result.
            running = nutpie.sample(
                compiled,
                draws=draws,
                chains=chains,
                seed=integer_seed(rng),
                save_warmup=False,
                progress_bar=False,
                progress_callback=lambda states: bar.update(
                    sum(state.finished_draws for state in states) - bar.n
                ),
                blocking=False,
                **settings,
            )
            try:
                return running.wait()
            except KeyboardInterrupt:
                running.cancel()
                raise

    def _expand(
        self, positions: FloatArray, coords: Mapping[str, Any]
    ) -> tuple[xr.Dataset, xr.Dataset]:
        chains, draws, size = positions.shape
        count = chains * draws
        padded = np.resize(positions, (-(-count // BATCH), BATCH, size))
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
