"""The groups that let ArviZ check and compare fits: data, replicated data and log likelihood."""

import numpy as np
import xarray as xr
from scipy.special import gammaln

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam.data import Data
from bayes_decontam.sampling.draws import Draws
from bayes_decontam.sampling.quantities import DRAW_DIMS

_MOST_REPLICATED_COUNTS = 2_500_000
_LEAST_REPLICATES = 50
_BATCHES_PER_CELL = 8


def label_probabilities(draws: Draws, which: slice = slice(None)) -> FloatArray:
    """P(given | cell), with shape (draws, ladder, rung, given)."""
    theta, stray = draws.theta[which], draws.impurity[which][..., None]
    own, others = theta[:, :, None], (draws.spill[which] @ theta)[:, :, None]
    probability = np.maximum(own + stray * (others - own), 1e-12)
    return np.asarray(probability / probability.sum(axis=-1, keepdims=True))


def replicated_draws(data: Data, draws: Draws) -> Draws:
    """The draws that the posterior predictive uses: all of them, unless the model is large."""
    return draws.thinned(max(_MOST_REPLICATED_COUNTS // data.counts.size, _LEAST_REPLICATES))


def predictive_groups(data: Data, draws: Draws, rng: np.random.Generator) -> dict[str, xr.Dataset]:
    """observed_data, posterior_predictive and log_likelihood.

    The counts lie along one flat dimension, ``entry``, which ArviZ's predictive plots need.
    """
    counts = data.effective_counts
    names = np.array(list(data.classes))
    ladder, rung, given = np.indices(counts.shape).reshape(3, -1)
    coords = {
        "entry": np.arange(counts.size),
        "entry_ladder": ("entry", names[ladder]),
        "entry_rung": ("entry", rung),
        "entry_given": ("entry", names[given]),
    }
    probability = label_probabilities(replicated_draws(data, draws))
    replicated = rng.multinomial(counts.sum(axis=-1), probability).astype(np.int32)
    return {
        "observed_data": xr.Dataset({"labels": ("entry", counts.ravel())}, coords),
        "posterior_predictive": _by_chain(replicated, draws.chains, "entry").assign_coords(coords),
        "log_likelihood": _by_chain(_batch_log_likelihood(counts, draws), draws.chains, "batch"),
    }


def _by_chain(values: FloatArray | IntArray, chains: int, dim: str) -> xr.Dataset:
    shaped = values.reshape(chains, len(values) // chains, -1)
    dims = (*DRAW_DIMS, dim)
    coords = {name: np.arange(size) for name, size in zip(dims, shaped.shape, strict=True)}
    return xr.Dataset({"labels": (dims, shaped)}, coords)


def _batch_log_likelihood(counts: IntArray, draws: Draws) -> FloatArray:
    """The log likelihood of each batch: an eighth of a cell's rows, picked at random.

    A whole cell sways the posterior too much for importance sampling to leave it out, and single
    rows would need an array of rows by draws. The seed is fixed, so that fits on the same cells
    have the same batches.
    """
    even = np.full(_BATCHES_PER_CELL, 1 / _BATCHES_PER_CELL)
    batches = np.random.default_rng(0).multinomial(counts, even)
    sizes = batches.sum(axis=2)
    orderings = gammaln(sizes + 1) - gammaln(batches + 1).sum(axis=2)
    step = max(1, 500_000 // counts.size)
    parts = []
    for first in range(0, len(draws), step):
        logs = np.log(label_probabilities(draws, slice(first, first + step)))
        by_batch = np.moveaxis(np.moveaxis(logs, 0, 2) @ batches.astype(float), 2, 0)
        parts.append((by_batch + orderings)[:, sizes > 0])
    return np.concatenate(parts)
