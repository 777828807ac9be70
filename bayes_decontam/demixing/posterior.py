"""Sampling the demixing model, and what follows from its draws."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from bayes_decontam._base.arrays import FloatArray
from bayes_decontam._base.grouping import group, summing
from bayes_decontam._base.limits import MOST_COUNTED
from bayes_decontam.algebra import pi_from_theta
from bayes_decontam.sampling.built_in import sample_by_shape
from bayes_decontam.sampling.draws import thinning
from bayes_decontam.sampling.quantities import flat
from bayes_decontam.truth.clean import unmixing_weights
from bayes_decontam.truth.description import Description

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


def composition(posterior: xr.Dataset) -> FloatArray:
    """P(true class | cell), with shape (chain, draw, ladder, rung, true)."""
    if "composition" in posterior:  # Pure samples have redefined the classes.
        return posterior["composition"].to_numpy()
    impurity = posterior["impurity"].to_numpy()[..., None]
    spill = posterior["spill"].to_numpy()[..., None, :]
    own_class = np.eye(posterior.sizes["true"])[:, None, :]
    return np.asarray((1 - impurity) * own_class + impurity * spill)


def class_probabilities(posterior: xr.Dataset) -> FloatArray:
    """The posterior mean of P(class | cell, sample), with shape (cell, sample, class)."""
    theta, by_cell = _draws(posterior)
    total = np.zeros((by_cell.shape[1], theta.shape[2], theta.shape[1]))
    for mixed, profiles in zip(by_cell, theta, strict=True):
        total += _normalised(mixed[:, None, :] * profiles.T, axis=-1)
    return total / len(theta)


def describe_classes(
    description: Description,
    posterior: xr.Dataset,
    lines: pd.DataFrame,
    rng: np.random.Generator,
    progressbar: bool,
) -> xr.Dataset:
    """Draws of a feature's distribution in each class, by unmixing the samples.

    A line has a ``cell``, a ``sample``, and its ``worth`` in rows.
    """
    cell, sample, worth = (lines[name].to_numpy() for name in ("cell", "sample", "worth"))
    # With more samples than classes there are many inverses, and this one is the least noisy.
    root = np.sqrt(np.bincount(sample, worth))
    theta, by_cell = _draws(posterior)
    chains = posterior.sizes["chain"]
    kept = thinning(len(theta), chains, description.most_draws)
    theta, by_cell = theta[kept], by_cell[kept]
    of_row, first = group([cell, sample])
    cell, sample = cell[first], sample[first]
    in_cell = summing(cell, by_cell.shape[1])

    def weigh(at: slice, sizes: FloatArray) -> FloatArray:
        signed = (np.linalg.pinv(theta[at] / root) / root[:, None]).transpose(1, 2, 0)[sample]
        joint = by_cell[at][:, cell] * theta[at].swapaxes(1, 2)[:, sample]
        probabilities = _normalised(joint.transpose(1, 2, 0), axis=1)
        return unmixing_weights(probabilities, signed - probabilities, in_cell, sizes)

    classes, shape = posterior.get_index("true"), (chains, len(kept) // chains)
    return description.by_class(weigh, of_row, classes, shape, rng, progressbar)


def _draws(posterior: xr.Dataset) -> tuple[FloatArray, FloatArray]:
    """θ, and the composition with shape (draw, cell, true)."""
    theta = flat(posterior["theta"])
    return theta, composition(posterior).reshape(len(theta), -1, theta.shape[1])


def _normalised(joint: FloatArray, axis: int) -> FloatArray:
    return np.asarray(joint / np.maximum(joint.sum(axis=axis, keepdims=True), 1e-300))
