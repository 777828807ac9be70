"""The groups that let ArviZ check and compare fits: data, replicated data and log likelihood."""

import numpy as np
import xarray as xr
from scipy.special import gammaln, xlogy

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam.data import Data
from bayes_decontam.sampling.draws import Diagonals, Draws
from bayes_decontam.sampling.quantities import by_chain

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


def counts_and_chances(data: Data, draws: Draws | Diagonals) -> tuple[IntArray, FloatArray]:
    """The counts that the model saw, and their probabilities in the draws that are replicated.

    The model for many classes has two counts a cell: the ladder's label, and all others.
    """
    if isinstance(draws, Draws):
        return data.effective_counts, label_probabilities(replicated_draws(data, draws))
    sizes, agreeing = data.agreement_counts
    chance = _chance_of_agreeing(draws.thinned(max(_MOST_REPLICATED_COUNTS // sizes.size, 400)))
    return np.stack([agreeing, sizes - agreeing], -1), np.stack([chance, 1 - chance], -1)


def _chance_of_agreeing(draws: Diagonals) -> FloatArray:
    return np.clip((1 - draws.impurity) * draws.agreement[..., None], 1e-9, 1 - 1e-9)


def predictive_groups(
    data: Data, draws: Draws | Diagonals, rng: np.random.Generator
) -> dict[str, xr.Dataset]:
    """observed_data, posterior_predictive and log_likelihood.

    The counts lie along one flat dimension, ``entry``, which ArviZ's predictive plots need.
    """
    counts, probability = counts_and_chances(data, draws)
    names = np.array(list(data.classes))
    ladder, rung, given = np.indices(counts.shape).reshape(3, -1)
    coords = {
        "entry": np.arange(counts.size),
        "entry_ladder": ("entry", names[ladder]),
        "entry_rung": ("entry", rung),
    }
    if isinstance(draws, Draws):
        coords["entry_given"] = ("entry", names[given])
        log_likelihood = _batch_log_likelihood(counts, draws)
    else:
        coords["entry_agrees"] = ("entry", 1 - given)
        log_likelihood = _cell_log_likelihood(counts, draws)
    replicated = rng.multinomial(counts.sum(axis=-1), probability).astype(np.int32)
    replicates = {"labels": (("entry",), replicated.reshape(len(replicated), -1))}
    return {
        "observed_data": xr.Dataset({"labels": ("entry", counts.ravel())}, coords),
        "posterior_predictive": by_chain(replicates, draws.chains).assign_coords(coords),
        "log_likelihood": by_chain({"labels": (("batch",), log_likelihood)}, draws.chains),
    }


def _cell_log_likelihood(counts: IntArray, draws: Diagonals) -> FloatArray:
    """With many classes no cell sways the posterior, so each that has rows is a batch."""
    used = counts.any(axis=-1)
    (agreeing, others), chance = counts[used].T, _chance_of_agreeing(draws)[:, used]
    orderings = gammaln(agreeing + others + 1) - gammaln(agreeing + 1) - gammaln(others + 1)
    total = orderings + xlogy(agreeing, chance) + xlogy(others, 1 - chance)
    return np.asarray(total, dtype=np.float32)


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
