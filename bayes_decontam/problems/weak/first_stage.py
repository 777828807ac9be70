"""What the models of crowds and of partial labels share: from their draws to the rows' classes.

Class probabilities are worked out one draw at a time, so that memory stays flat.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import expit

from bayes_decontam._base.arrays import FloatArray, IntArray, softmax
from bayes_decontam._base.verdicts import InputError
from bayes_decontam.cells.weak import Ladders
from bayes_decontam.data import Data
from bayes_decontam.data.picking import Picked, with_picking
from bayes_decontam.data.verified import with_verified
from bayes_decontam.problems.weak.labels import WeakLabels, as_data
from bayes_decontam.problems.weak.scoring import Scoring
from bayes_decontam.sampling.quantities import flat
from bayes_decontam.sampling.settings import check_sizes

DRAWS_PER_ROW = 200
MAX_STORED_VALUES = 100_000_000


def check_storage(values_per_draw: int, draws: int, chains: int, what: str, remedy: str) -> None:
    """Refuse a posterior that is too large to hold, before any work is done."""
    check_sizes(draws, chains)
    if values_per_draw * draws * chains > MAX_STORED_VALUES:
        raise InputError(
            f"{what} make {values_per_draw * draws * chains:,} values in {chains * draws:,} draws, "
            f"and the limit is {MAX_STORED_VALUES:,}. Ask for fewer draws, or {remedy}."
        )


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


def for_truth_model(
    labels: WeakLabels,
    scoring: Scoring,
    probabilities: FloatArray,
    groups: Any,
    verified: Any,
    picked: Picked,
) -> Data:
    """The rows, with the first stage's `probabilities` of their classes and any verified ones."""
    data = as_data(labels, probabilities, scoring.scores, groups)
    data = replace(data, design_effect=scoring.design_effect)
    if verified is None:
        return data
    # These labels are the fit's own, so nobody can have mended them.
    return with_picking(with_verified(data, verified), picked, data, verified)
