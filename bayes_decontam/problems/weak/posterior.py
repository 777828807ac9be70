"""Turn draws into class probabilities, one draw at a time so that memory stays flat."""

from collections.abc import Iterator

import numpy as np
import xarray as xr
from scipy.special import expit

from bayes_decontam._base.arrays import FloatArray, IntArray, softmax
from bayes_decontam.cells.weak import Ladders
from bayes_decontam.sampling.quantities import flat

DRAWS_PER_ROW = 200


def thin(posterior: xr.Dataset) -> xr.Dataset:
    """Evenly spaced draws, enough for a posterior mean by row."""
    step = max(1, posterior.sizes["chain"] * posterior.sizes["draw"] // DRAWS_PER_ROW)
    return posterior.isel(draw=slice(None, None, step))


def class_probabilities(
    posterior: xr.Dataset, ladders: Ladders | None, *, by_row: bool
) -> Iterator[FloatArray]:
    """Yield P(true class | scores) for each draw, by row or by cell; see `class_given_cell`.

    Without ladders, each result is the single row of class shares.
    """
    biases = flat(posterior["class_bias"])
    if ladders is None:
        yield from softmax(biases, axis=1)[:, None, :]
        return
    cell: IntArray = ladders.cell if by_row else np.arange(len(ladders.ladder))
    gaps = ladders.row_gaps if by_row else ladders.cell_gaps
    ladder, rung = ladders.ladder[cell], ladders.rung[cell]
    is_top = ladder[:, None] == np.arange(biases.shape[1])
    offsets = biases[:, None, :] + flat(posterior["ladder_bias"])
    runner_up, height = ladders.runner_up[cell], ladders.height[cell]
    drawn = (flat(posterior[name]) for name in ("sharpness", "purity", "by_runner_up"))
    for offset, sharpness, purity, by_runner_up in zip(offsets, *drawn, strict=True):
        others = softmax(np.where(is_top, -np.inf, offset[ladder] + sharpness * gaps), axis=1)
        shift, tilt = by_runner_up[:, ladder, runner_up]
        top = (purity[ladder, rung] + shift + tilt * height)[:, None]
        yield np.where(is_top, expit(top), expit(-top) * others)


def draw_prevalence(
    posterior: xr.Dataset, counts: FloatArray, mixes: Iterator[FloatArray], rng: np.random.Generator
) -> xr.DataArray:
    """The class shares of all rows, from the sizes of some parts and each draw's mix in those."""
    shares = [rng.dirichlet(counts + 1e-9) @ mix for mix in mixes]
    return posterior["class_bias"].copy(data=np.reshape(shares, posterior["class_bias"].shape))
