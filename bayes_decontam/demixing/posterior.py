"""Sampling the demixing model, and what follows from its draws."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from bayes_decontam._base.arrays import FloatArray
from bayes_decontam._base.limits import MOST_COUNTED
from bayes_decontam.algebra import pi_from_theta
from bayes_decontam.demixing.demixed import composition
from bayes_decontam.sampling.built_in import sample_by_shape

if TYPE_CHECKING:
    import pymc as pm


def sample_ladders(
    effective_counts: FloatArray,
    z: FloatArray,
    mixtures: pd.Index,
    *,
    draws: int,
    chains: int,
    rng: np.random.Generator,
    progressbar: bool,
) -> xr.DataTree:
    """Sample the model, and derive ``pi`` and ``prevalence``."""
    n_classes, n_rungs, n_samples = effective_counts.shape
    scaled = effective_counts / max(1.0, float(effective_counts.sum()) / MOST_COUNTED)
    # Rounding at random keeps rare samples, which rounding to the nearest would erase.
    counts = (scaled + rng.random(scaled.shape)).astype(np.int32)

    def build() -> pm.Model:
        from bayes_decontam.demixing.model import demixing_model

        return demixing_model(counts, z)

    sizes = {"true": n_classes, "ladder": n_classes, "rung": n_rungs, "given": n_samples}
    sampled = sample_by_shape(
        "demixing",
        build,
        {"counts": counts, "z": z},
        starts={},
        coords={dim: np.arange(size) for dim, size in sizes.items()},
        var_names=["theta", "impurity", "spill"],
        draws=draws,
        chains=chains,
        rng=rng,
        progressbar=progressbar,
    )
    posterior = sampled["posterior"].rename(given="mixture")
    posterior = posterior.assign_coords(mixture=mixtures.to_numpy())

    cell_share = rng.gamma(counts.sum(axis=-1), size=posterior["impurity"].shape)
    cell_share /= cell_share.sum(axis=(-2, -1), keepdims=True)
    prevalence = np.einsum("cdlr,cdlrt->cdt", cell_share, composition(posterior))
    posterior["prevalence"] = (("chain", "draw", "true"), prevalence)
    pi = pi_from_theta(posterior["theta"].to_numpy(), prevalence)
    posterior["pi"] = (("chain", "draw", "mixture", "true"), pi)
    observed = xr.Dataset(
        {"counts": (("ladder", "rung", "mixture"), counts)},
        coords={dim: posterior[dim] for dim in ("ladder", "rung", "mixture")},
    )
    return xr.DataTree.from_dict(
        {"posterior": posterior, "sample_stats": sampled["sample_stats"], "observed_data": observed}
    )
