"""The classes of rows that came from unlabelled samples, and any feature's distribution in them."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from bayes_decontam._base.arrays import FloatArray
from bayes_decontam._base.grouping import group, summing
from bayes_decontam._base.verdicts import Verdict, warn_of_failures
from bayes_decontam.inputs.index import RowIndex
from bayes_decontam.sampling.draws import thinning
from bayes_decontam.sampling.quantities import flat
from bayes_decontam.truth.clean import unmixing_weights
from bayes_decontam.truth.description import Description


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


def clean_distribution(
    posterior: xr.Dataset,
    index: RowIndex,
    lines: pd.DataFrame,
    values: Any,
    *,
    verdicts: Sequence[Verdict],
    quantiles: ArrayLike,
    bins: int | ArrayLike,
    rng: np.random.Generator,
    progressbar: bool,
) -> xr.DataTree:
    """See `Demixing.clean_distribution`.

    A line has a ``cell``, a ``sample``, a ``likeliest`` class, and its ``worth`` in rows.
    """
    cell, sample, likeliest, worth = (
        lines[name].to_numpy() for name in ("cell", "sample", "likeliest", "worth")
    )
    classes = posterior.get_index("true")
    description = Description(values, index, likeliest, worth, len(classes), quantiles, bins)
    theta, by_cell = _draws(posterior)
    kept = thinning(len(theta), posterior.sizes["chain"], description.most_draws)
    theta, by_cell = theta[kept], by_cell[kept]
    of_row, first = group([cell, sample])
    cell, sample = cell[first], sample[first]
    in_cell = summing(cell, by_cell.shape[1])
    # With more samples than classes there are many inverses, and this one is the least noisy.
    root = np.sqrt(np.bincount(lines["sample"], worth))

    def weigh(at: slice, sizes: FloatArray) -> FloatArray:
        signed = (np.linalg.pinv(theta[at] / root) / root[:, None]).transpose(1, 2, 0)[sample]
        joint = by_cell[at][:, cell] * theta[at].swapaxes(1, 2)[:, sample]
        probabilities = _normalised(joint.transpose(1, 2, 0), axis=1)
        return unmixing_weights(probabilities, signed - probabilities, in_cell, sizes)

    chains = posterior.sizes["chain"]
    groups = {
        "posterior": description.by_class(
            weigh, of_row, classes, (chains, len(kept) // chains), rng, progressbar
        )
    }
    tree = xr.DataTree.from_dict(description.completed(groups, classes))
    failed = [verdict for verdict in verdicts if not verdict.ok]
    warn_of_failures(failed)
    tree.attrs.update(
        assumption="a class is the same in every sample",
        verdicts=json.dumps([asdict(verdict) for verdict in failed]),
    )
    return tree


def _draws(posterior: xr.Dataset) -> tuple[FloatArray, FloatArray]:
    """θ, and the composition with shape (draw, cell, true)."""
    theta = flat(posterior["theta"])
    return theta, composition(posterior).reshape(len(theta), -1, theta.shape[1])


def _normalised(joint: FloatArray, axis: int) -> FloatArray:
    return np.asarray(joint / np.maximum(joint.sum(axis=axis, keepdims=True), 1e-300))
