"""Sampling the package's own models, which are compiled once for each shape of their inputs."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import xarray as xr

from bayes_decontam.sampling.cache import cached
from bayes_decontam.sampling.runs import Run
from bayes_decontam.sampling.settings import Settings

if TYPE_CHECKING:
    import pymc as pm

    from bayes_decontam.sampling.nuts import Sampler
    from bayes_decontam.sampling.program import Arrays, Program

# Fixed, as the key is made without loading PyTensor, and so cannot hold the host's settings.
_PRECISION = {"floatX": "float64", "cast_policy": "custom"}


def sample_by_shape(
    name: str,
    build: Callable[[], pm.Model],
    inputs: Arrays,
    *,
    settings: Settings | None = None,
    **options: Any,
) -> dict[str, xr.Dataset]:
    """Sample a model whose graph is fixed by the names, shapes and types of its inputs.

    Once that shape is in the cache, PyMC is not loaded.

    Parameters
    ----------
    name : str
        Tells this model from others in the cache.
    build : callable
        Returns the model of these `inputs`. Its code must lie in the files of `_source`, where an
        edit misses the cache.
    inputs : mapping of name to array
        The value of every ``pm.Data``, as float64 or int32. Lone integers are not allowed.
    settings : Settings, optional
        By default `nuts_settings` for the number of parameters.
    **options
        The fields of `Run`.

    Returns
    -------
    dict of Dataset
        The groups posterior, sample_stats and log_prior, and prior if it was asked for.
        ``sample_stats.attrs["inference_library"]`` names the sampler that ran.
    """
    run = Run(**options)

    def compile_model() -> Program:
        from bayes_decontam.sampling.host import tidy_pytensor
        from bayes_decontam.sampling.translate import translate

        with tidy_pytensor(**_PRECISION):
            return translate(build(), run.starts, run.var_names, settings)

    def built() -> pm.Model:
        from bayes_decontam.sampling.host import tidy_pytensor

        with tidy_pytensor(**_PRECISION):
            return build()

    def compiled() -> Sampler:
        from bayes_decontam.sampling.nuts import Sampler
        from bayes_decontam.sampling.program import describe

        kept = None if run.var_names is None else sorted(run.var_names)
        key = repr([name, describe(inputs), describe(run.starts), kept, settings])
        return Sampler(cached(_source() + key, compile_model), inputs, run.starts, settings)

    return run.on(compiled, built)


@cache
def _source() -> str:
    """The code that a compiled model was made from, so that an edit to it misses the cache."""
    package = Path(__file__).parents[1]
    folders = [package / name for name in ("blocks", "model", "sampling")]
    files = sorted([package / "demixing" / "model.py", *(f for d in folders for f in d.iterdir())])
    files = [file for file in files if file.suffix == ".py"]
    return "".join(file.read_text(encoding="utf-8") for file in files)
