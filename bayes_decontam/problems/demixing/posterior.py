"""Sampling the demixing model, and what follows from its draws."""

import numpy as np
import pandas as pd
import xarray as xr

from bayes_decontam._base.arrays import FloatArray
from bayes_decontam.estimate.algebra import pi_from_theta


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
    from bayes_decontam.model.demixing import demixing_model
    from bayes_decontam.sampling.nuts import sample_model

    # Rounding at random keeps rare samples, which rounding to the nearest would erase.
    counts = (effective_counts + rng.random(effective_counts.shape)).astype(np.int64)
    sampled = sample_model(
        demixing_model(counts, z),
        draws=draws,
        chains=chains,
        random_seed=rng,
        progressbar=progressbar,
        var_names=["theta", "impurity", "spill"],
    )
    posterior = sampled["posterior"].to_dataset().rename(given="mixture")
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
    statistics = sampled["sample_stats"].to_dataset()
    return xr.DataTree.from_dict(
        {"posterior": posterior, "sample_stats": statistics, "observed_data": observed}
    )


def composition(posterior: xr.Dataset) -> FloatArray:
    """P(true class | cell), with shape (chain, draw, ladder, rung, true)."""
    impurity = posterior["impurity"].to_numpy()[..., None]
    spill = posterior["spill"].to_numpy()[..., None, :]
    own_class = np.eye(posterior.sizes["true"])[:, None, :]
    return np.asarray((1 - impurity) * own_class + impurity * spill)
