"""The ladder model with as many labels as there are samples, and no label of its own for a class.

Class k is by definition the one that ladder k ends in. That ties every draw of every chain to the
same order of classes, so nothing has to be relabelled afterwards.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam.estimate.algebra import pi_from_theta

if TYPE_CHECKING:
    import pymc as pm


def demixing_model(counts: IntArray, z: FloatArray) -> pm.Model:
    """Build the model of counts by (ladder, rung, sample), whose rungs have normal scores `z`."""
    import pymc as pm

    from bayes_decontam.model import blocks

    n_classes, n_rungs, n_samples = counts.shape
    sizes = {"true": n_classes, "ladder": n_classes, "rung": n_rungs, "given": n_samples}
    with pm.Model(coords={dim: np.arange(size) for dim, size in sizes.items()}) as model:
        observed = pm.Data("counts", counts)
        impurity = blocks.falling_impurity(pm.Data("z", z), n_classes, n_rungs)
        spill = blocks.ladder_spill(n_classes)
        theta = flat_theta(observed, impurity, spill, n_classes)
        blocks.observe_counts(observed, theta, impurity, spill)
    return model


def flat_theta(counts: Any, impurity: Any, spill: Any, n_classes: int) -> Any:
    """θ with a flat Dirichlet prior, sampled through what the data fix.

    The counts pin down each ladder's average over the samples, and leave θ and the impurity on a
    curved ridge that NUTS crosses slowly. So the averages are the parameters, and θ is solved for.
    """
    import pymc as pm
    import pytensor.tensor as pt

    sizes = counts.sum(axis=-1) + 1.0
    stray = (sizes * impurity).sum(axis=1, keepdims=True) / sizes.sum(axis=1, keepdims=True)
    mixing = (1 - stray) * np.eye(n_classes) + stray * spill
    seen = counts.sum(axis=1) + 1.0
    rows = seen.sum(axis=1, keepdims=True)
    error = pt.sqrt(seen) / rows
    average = seen / rows + error * pm.Flat("ladder_average", dims=("ladder", "given"))
    solved = pt.linalg.inv(mixing) @ average
    # Bending at the scale of the sampling error keeps θ positive with no wall to hit.
    bend = 2 * error.mean(axis=0)
    positive = bend * pt.softplus(solved / bend)
    total = positive.sum(axis=1, keepdims=True)
    log_jacobian = -pt.softplus(-solved / bend).sum() - counts.shape[2] * pt.log(
        pt.abs(pt.linalg.det(mixing))
    )
    # The total drops out of θ, so any proper density for it will do.
    free_total = -0.5 * (total - 1) ** 2 * rows - (counts.shape[2] - 1) * pt.log(total)
    pm.Potential("flat_theta", log_jacobian + free_total.sum())
    return pm.Deterministic("theta", positive / total, dims=("true", "given"))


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
