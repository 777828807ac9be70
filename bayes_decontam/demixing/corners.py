"""What the ladder model leaves out of real text, and the doubt that this adds to the topics.

The model takes words to be independent, and each ladder to run straight to its corner. But words
of one subject come together, and a ladder bends towards the topic nearest to its own. The doubt is
added to the draws, around their mean: a tempered likelihood would hand the mean to the prior.
"""

import numpy as np
import xarray as xr
from scipy.stats import wishart

from bayes_decontam._base.arrays import FloatArray, IntArray, normalise
from bayes_decontam._base.verdicts import Verdict
from bayes_decontam.demixing.checks import inertias
from bayes_decontam.demixing.pooling import Pools
from bayes_decontam.demixing.posterior import composition
from bayes_decontam.sampling.quantities import flat

# Only documents beyond the number of topics can measure co-occurrence. This guess stands in for
# them, with the weight of so many documents.
_GUESSED_DISPERSION, _GUESS_WEIGHT = 4.0, 2
_NULL_TABLES = 20
# It takes this many rungs to show that a ladder has levelled off.
_TOP_RUNGS = 2
# No added doubt moves a cell's shares further, or a topic's prevalence by more of itself.
_LARGEST_MOVE = 0.9


def share_dispersion(pools: Pools, rng: np.random.Generator) -> float:
    """The variance of a document's counts along the topics' axes, over a multinomial's.

    Noise along those axes looks like a change of shares, so it cannot be seen. It is taken to be
    as large as along the next strongest axes, as many again, which hold the finer topics.
    """
    n_topics, table = len(pools.counts), pools.by_document
    spare, spare_cells = (int(table.any(axis=axis).sum()) - n_topics for axis in (1, 0))
    smaller, larger = sorted((spare, spare_cells))
    if smaller < 1:
        return max(pools.dispersion, _GUESSED_DISPERSION)
    n_axes = min(n_topics - 1, smaller)
    null = wishart(larger, np.eye(smaller)).rvs(_NULL_TABLES, random_state=rng)
    by_chance = np.linalg.eigvalsh(null.reshape(-1, smaller, smaller))[:, -n_axes:].mean()
    excess = inertias(table.astype(float))[n_topics:][:n_axes].mean() - by_chance
    pooled = (spare + excess + _GUESS_WEIGHT * _GUESSED_DISPERSION) / (spare + _GUESS_WEIGHT)
    return max(pools.dispersion, float(pooled))


def coverage_verdict(pools: Pools) -> Verdict:
    """Say whether the allowance for co-occurrence comes from the documents, or from the guess."""
    if pools.by_document.any(axis=1).sum() - len(pools.counts) > _GUESS_WEIGHT:
        return Verdict("coverage", "pass", "The intervals allow for words that come together.")
    return Verdict(
        "coverage",
        "note",
        "So few documents cannot show how far words come together, so the intervals allow for "
        f"about {_GUESSED_DISPERSION:g} times the variance of independent words.",
        "Split long documents into parts.",
    )


def cells_by_topic(
    pools: Pools, ladders: xr.Dataset, dispersion: float, rng: np.random.Generator
) -> FloatArray:
    """Draws of P(cell | topic), with shape (chain, draw, topic, cell).

    They spread by `dispersion`, or by the ladders' misfit if that is larger, and by a bend that
    is too slight for the ladders' tops to show. A rare cell's entry may dip below zero.
    """
    theta, n_topics = flat(ladders["theta"]), len(pools.counts)
    counts = pools.counts.reshape(-1, theta.shape[-1])
    sizes = counts.sum(axis=1)
    mixes = composition(ladders).reshape(len(theta), -1, n_topics)
    fitted = np.tensordot(mixes, theta, axes=([0, 2], [0, 1])) / len(theta)
    worst = max(dispersion, _misfit(counts, fitted, theta.mean(axis=0)))
    doubt = (np.sqrt(worst / pools.dispersion) - 1) * (mixes - mixes.mean(axis=0))
    doubt += mixes.mean(axis=0) @ _bends(pools, theta.mean(axis=0), dispersion, len(theta), rng)

    move = np.maximum(
        np.abs(doubt).max(axis=(1, 2)), np.abs(sizes @ doubt / (sizes @ mixes)).max(axis=1)
    )
    mixes = mixes + doubt / np.maximum(move / _LARGEST_MOVE, 1)[:, None, None]
    profiles = normalise(mixes.swapaxes(1, 2) * sizes)
    return np.asarray(profiles.reshape(ladders.sizes["chain"], -1, *profiles.shape[1:]))


def _misfit(counts: IntArray, fitted: FloatArray, theta: FloatArray) -> float:
    """Pearson's statistic of the rungs' distances from their ladders, per degree of freedom."""
    n_topics, used = len(theta), counts.any(axis=1)
    statistic = 0.0
    for seen, chances in zip(counts[used], fitted[used], strict=True):
        axes = np.linalg.qr(((theta[1:] - theta[0]) / np.sqrt(chances)).T)[0]
        expected = seen.sum() * chances
        statistic += np.sum(((seen - expected) / np.sqrt(expected) @ axes) ** 2)
    # Each ladder has a corner and a direction, and its curve takes up about half of its rungs.
    freedom = used.sum() * (n_topics - 1.5) - n_topics * (2 * n_topics - 3)
    return float(statistic / max(freedom, n_topics))


def _bends(
    pools: Pools, theta: FloatArray, dispersion: float, size: int, rng: np.random.Generator
) -> FloatArray:
    """Shifts of the corners, (size, corner, topic), as large as the error of each ladder's top."""
    # A common anchor word fills several rungs' worth at once, and leaves those above it empty.
    tops = [sizes[sizes > 0][-_TOP_RUNGS:].sum() for sizes in pools.counts.sum(axis=-1)]
    n_top = np.array(tops) / dispersion + 1
    scale = np.sqrt(theta.mean(axis=0))
    unmixing = np.linalg.pinv(theta / scale) / scale[:, None]
    noise = rng.standard_normal((size, *theta.shape)) * np.sqrt(theta / n_top[:, None])
    shifts = noise @ unmixing
    return np.asarray(shifts - shifts.sum(axis=-1, keepdims=True) * np.eye(len(theta)))
