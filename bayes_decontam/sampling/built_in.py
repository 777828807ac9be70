"""Sampling the package's own models, which are compiled once for each shape of their inputs."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from bayes_decontam.sampling.cache import cached
from bayes_decontam.sampling.settings import Settings

if TYPE_CHECKING:
    import pymc as pm

    from bayes_decontam.sampling.program import Arrays, Program


def sample_by_shape(
    name: str,
    build: Callable[[], pm.Model],
    inputs: Arrays,
    *,
    starts: Arrays,
    coords: Mapping[str, Any],
    var_names: Collection[str] | None,
    draws: int,
    chains: int,
    rng: np.random.Generator,
    progressbar: bool,
    settings: Settings | None = None,
    weight: float = 1.0,
    too_slow: Callable[[xr.Dataset], bool] = lambda _: False,
    prior_draws: int = 0,
) -> dict[str, xr.Dataset]:
    """Sample a model whose graph is fixed by the names, shapes and types of its inputs.

    Once that shape is in the cache, PyMC is not loaded.

    Parameters
    ----------
    name : str
        Tells this model from others in the cache.
    build : callable
        Returns the model of these `inputs`. Its code must lie in the folder ``model``, where an
        edit misses the cache.
    inputs : mapping of name to array
        The value of every ``pm.Data``, as float64 or int32. Lone integers are not allowed.
    starts : mapping of name to array
        Starting values of some free variables, on their own scale.
    coords : mapping of dimension to labels
    var_names : collection of str, or None
        The free and deterministic variables to keep, or None for all.
    draws, chains, rng, progressbar
    settings : Settings, optional
        By default `nuts_settings` for the number of parameters.
    weight, too_slow
        As for `Sampler.run`.
    prior_draws : int, default 0
        How many draws to make with the likelihood switched off.

    Returns
    -------
    dict of Dataset
        The groups posterior, sample_stats and log_prior, and prior if it was asked for.
        ``sample_stats.attrs["inference_library"]`` names the sampler that ran.
    """
    from bayes_decontam.sampling.nuts import Sampler
    from bayes_decontam.sampling.program import describe

    max_depth = settings.max_depth if settings else None

    def compile_model() -> Program:
        from bayes_decontam.sampling.translate import translate

        return translate(build(), starts, var_names, max_depth)

    kept = None if var_names is None else sorted(var_names)
    key = repr([name, describe(inputs), describe(starts), kept, max_depth])
    sampler = Sampler(cached(_source() + key, compile_model), inputs, starts, settings)
    groups = sampler.run(
        coords,
        draws=draws,
        chains=chains,
        rng=rng,
        progressbar=progressbar,
        weight=weight,
        too_slow=too_slow,
    )
    if prior_draws:
        groups["prior"] = sampler.run_prior(coords, draws=prior_draws, rng=rng)
    return groups


@cache
def _source() -> str:
    """The code that a compiled model was made from, so that an edit to it misses the cache."""
    package = Path(__file__).parents[1]
    files = sorted([*package.glob("model/**/*.py"), *package.glob("sampling/*.py")])
    return "".join(file.read_text(encoding="utf-8") for file in files)
