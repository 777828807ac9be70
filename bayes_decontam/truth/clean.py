"""The distribution of any feature within each true class.

Weighing a row by its probability of being in a class is right only for what the scorer saw: it
pulls the classes together on every other feature. The signed weights of θ's inverse undo the
mixing for any feature, but are noisy. So the probabilities set how much of a class each cell
holds, and the signed weights share that out among the labels inside the cell.
"""

from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy import sparse

from bayes_decontam._base.arrays import FloatArray, Seed, own_rng
from bayes_decontam._base.verdicts import InputError
from bayes_decontam.data import UNVERIFIED
from bayes_decontam.data.sample import require_every_row
from bayes_decontam.truth import logit
from bayes_decontam.truth.classes import TrueClasses
from bayes_decontam.truth.description import DEFAULT_BINS, Description
from bayes_decontam.truth.membership import Membership, checked_tree, separation_verdict

QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)


def unmixing_weights(
    probabilities: FloatArray,
    contrast: FloatArray,
    by_cell: sparse.csr_array,
    sizes: FloatArray,
    uncertain: Any = True,
) -> FloatArray:
    """One row's weight in each group: its probabilities, plus the contrast less its cell's mean.

    The result and the first two have the shape (groups, true, draws), and `sizes` (groups, draws).
    `by_cell` adds groups up by cell. Only the groups that are `uncertain` take a contrast.
    """

    def over_cell(values: FloatArray) -> FloatArray:
        sums = by_cell.T @ (by_cell @ values.reshape(len(values), -1))
        return np.asarray(sums.reshape(values.shape))

    is_open = np.reshape(uncertain, (-1, 1, 1))
    open_sizes = is_open * sizes[:, None]
    cell_means = over_cell(contrast * open_sizes) / np.maximum(over_cell(open_sizes), logit.TINY)
    weights = probabilities + is_open * (contrast - cell_means)
    return np.asarray(weights / np.maximum((weights * sizes[:, None]).sum(axis=0), 1e-12))


def _group_weights(members: Membership, at: slice, sizes: FloatArray) -> FloatArray:
    """One row's weight in each group, of shape (groups, true, draws), for sizes (groups, draws)."""
    signed = np.linalg.pinv(members.draws.theta[at]).transpose(1, 2, 0)[members.given]
    probabilities = members.probabilities(at)
    # A class that no row was given has no label to be unmixed from.
    contrast = np.zeros_like(probabilities)
    contrast[:, : signed.shape[1]] = signed - members.perceived(at)
    # A verified row's probabilities are exact for every feature, and need no contrast.
    unverified = members.verified == UNVERIFIED
    return unmixing_weights(probabilities, contrast, members.by_cell, sizes, unverified)


def clean_weights(truth: TrueClasses, draw: int) -> pd.DataFrame:
    """See `Fit.clean_weights`."""
    rows = require_every_row(truth.data, "Weighing the rows")
    n_draws = len(truth.require_draws("Weighing the rows"))
    if not isinstance(draw, Integral) or not 0 <= draw < n_draws:
        raise InputError(f"draw must be a whole number from 0 to {n_draws - 1}, not {draw!r}.")
    members = Membership(truth, n_draws)
    weights = _group_weights(members, slice(draw, draw + 1), members.sizes[:, None])
    names = rows.index.labelled_names
    return pd.DataFrame(
        weights[members.of_row, :, 0] * rows.sizes[:, None], names, truth.data.true_classes
    )


def clean_distribution(
    truth: TrueClasses,
    values: Any,
    *,
    quantiles: ArrayLike = QUANTILES,
    bins: int | ArrayLike = DEFAULT_BINS,
    random_seed: Seed = None,
) -> xr.DataTree:
    """See `Fit.clean_distribution`."""
    data, rows = truth.data, require_every_row(truth.data, "A clean distribution")
    worth, classes = rows.sizes.astype(float) / data.design_effect, data.true_classes
    description = Description(values, rows.index, rows.given, worth, len(classes), quantiles, bins)
    draws = truth.require_draws("A clean distribution").thinned(description.most_draws)
    rng, shape = own_rng(random_seed), (draws.chains, len(draws) // draws.chains)
    members = Membership(truth, description.most_draws)
    posterior = description.by_class(
        partial(_group_weights, members), members.of_row, classes, shape, rng, truth.progressbar
    )
    verdicts = [separation_verdict(data, draws)]
    return checked_tree(
        description.completed({"posterior": posterior}, data.classes), truth, verdicts
    )
