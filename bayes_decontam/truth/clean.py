"""The distribution of any feature within each true class.

Weighing a row by its probability of being in a class is right only for what the scorer saw: it
pulls the classes together on every other feature. The signed weights of θ's inverse undo the
mixing for any feature, but are noisy. So the probabilities set how much of a class each cell
holds, and the signed weights share that out among the labels inside the cell.
"""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from bayes_decontam._base.arrays import FloatArray, IntArray, Seed, own_rng
from bayes_decontam._base.grouping import summing
from bayes_decontam._base.progress import progress
from bayes_decontam._base.verdicts import InputError, listing
from bayes_decontam.data import UNVERIFIED
from bayes_decontam.data.sample import require_every_row
from bayes_decontam.inputs.containers import is_sparse
from bayes_decontam.inputs.index import RowIndex
from bayes_decontam.model.assumptions import NoiseModel
from bayes_decontam.truth import logit
from bayes_decontam.truth.classes import TrueClasses
from bayes_decontam.truth.membership import Membership, checked_tree, separation_verdict

QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
MOST_RESULT_ENTRIES = 200_000_000
# Draws are thinned to this many weighted values in all, within the bounds on their number.
_BUDGET = 100_000_000
_FEWEST_DRAWS, _MOST_DRAWS = 200, 1000
# Quantiles are read off a grid with this many of the values, shared among the labels.
_GRID_POINTS = 1500


def _group_weights(members: Membership, at: slice, sizes: FloatArray) -> FloatArray:
    """One row's weight in each group, of shape (groups, true, draws), for sizes (groups, draws)."""
    signed = np.linalg.pinv(members.slides.theta[at]).transpose(1, 2, 0)[members.given]
    probabilities = members.probabilities(at)
    # A class that no row was given has no label to be unmixed from.
    contrast = np.zeros_like(probabilities)
    contrast[:, : signed.shape[1]] = signed - members.perceived(at)
    # A verified row's probabilities are exact for every feature, and need no contrast.
    unverified = (members.verified == UNVERIFIED)[:, None, None]
    open_sizes = unverified * sizes[:, None]
    cell_sizes = np.maximum(members.cell_sums(open_sizes), logit.TINY)
    cell_means = members.cell_sums(contrast * open_sizes) / cell_sizes
    weights = probabilities + unverified * (contrast - cell_means[members.cell])
    return np.asarray(weights / np.maximum((weights * sizes[:, None]).sum(axis=0), 1e-12))


def clean_weights(truth: TrueClasses, draw: int) -> pd.DataFrame:
    """See `Fit.clean_weights`."""
    rows = require_every_row(truth.data, "Weighing the rows")
    n_draws = len(truth.require_slides("Weighing the rows"))
    if not isinstance(draw, Integral) or not 0 <= draw < n_draws:
        raise InputError(f"draw must be a whole number from 0 to {n_draws - 1}, not {draw!r}.")
    members = Membership(truth, truth.noise, n_draws)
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
    bins: int | ArrayLike = 30,
    random_seed: Seed = None,
) -> xr.DataTree:
    """See `Fit.clean_distribution`."""
    data, rows = truth.data, require_every_row(truth.data, "A clean distribution")
    table, names = _read_values(values, rows.index)
    probabilities = _read_quantiles(quantiles)
    n_true, n_features = len(data.true_classes), table.shape[1]
    most = int(np.clip(_BUDGET // (table.size * n_true), _FEWEST_DRAWS, _MOST_DRAWS))
    draws = truth.require_slides("A clean distribution").thinned(most)
    n_bins = int(bins) if isinstance(bins, Integral) else np.size(bins)
    _refuse_too_many(len(draws) * n_true * n_features * (2 * n_bins + len(probabilities)))
    edges = np.stack([_edges(column, bins) for column in table.T], axis=-1)
    features = [
        _Feature(column, rows.given, its_edges, probabilities)
        for column, its_edges in zip(table.T, edges.T, strict=True)
    ]
    rng, sizes = own_rng(random_seed), rows.sizes.astype(float)
    worth = sizes[:, None] / data.design_effect

    def under(noise: NoiseModel) -> list[list[FloatArray]]:
        members = Membership(truth, noise, most)
        by_group = summing(members.of_row, len(members.sizes))
        batches = []
        with progress(len(draws), "Weighting rows", truth.progressbar) as bar:
            for at in logit.batches(len(draws), len(table) * n_true // 4):
                # A Bayesian bootstrap adds the chance in which rows were collected.
                resampled = rng.gamma(worth, size=(len(table), at.stop - at.start))
                weights = _group_weights(members, at, by_group @ resampled)[members.of_row]
                weights *= resampled[:, None]
                by_column = weights.transpose(0, 2, 1).reshape(len(table), -1)
                batches.append(_describe(features, by_column))
                bar.update(at.stop - at.start)
        return batches

    by_label = np.eye(len(data.classes))[rows.given] * sizes[:, None]
    naive = _describe(features, by_label / by_label.sum(axis=0))
    coords: dict[str, Any] = {"probability": probabilities}
    if (edges == edges[:, :1]).all():
        coords |= {"edge": edges[:, 0], "bin": (edges[1:, 0] + edges[:-1, 0]) / 2}
    if names is not None:
        coords["feature"] = names
    sampled = {"chain": np.arange(draws.chains), "draw": np.arange(len(draws) // draws.chains)}
    sampled["true"] = np.array(list(data.true_classes))
    groups = {group: _dataset(under(n), sampled, coords) for group, n in truth.reported.items()}
    groups["observed_data"] = _dataset([naive], {"given": data.classes.to_numpy()}, coords)
    groups["constant_data"] = xr.Dataset(
        {"edges": (("edge", "feature"), edges)},
        {dim: coords[dim] for dim in ("edge", "feature") if dim in coords},
    )
    if names is None:
        groups = {name: dataset.isel(feature=0) for name, dataset in groups.items()}
    return checked_tree(groups, truth, [separation_verdict(data, draws)])


class _Feature:
    """One column of values, laid on a grid so that any weights describe it quickly."""

    def __init__(
        self, values: FloatArray, given: IntArray, edges: FloatArray, probabilities: FloatArray
    ) -> None:
        labels = np.unique(given)
        ranks = np.linspace(0, 1, max(_GRID_POINTS // len(labels), 100))
        points = [np.quantile(values[given == label], ranks, method="lower") for label in labels]
        self._values, self._probabilities = values, probabilities
        self._points = np.unique(np.concatenate(points))
        grid = np.union1d(self._points, edges)
        self._binning = summing(np.searchsorted(grid, values), len(grid)).tocsc()
        self._at_points, self._at_edges = (np.searchsorted(grid, x) for x in (self._points, edges))

    def describe(self, weights: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The mean, quantiles and CDF under each column of `weights`, which leads their shapes."""
        signed = np.cumsum((self._binning @ weights).T, axis=1)
        # Negative weights make the sum dip. Midway between the nearest rising curves above and
        # below it, the repair favours neither side.
        above = np.maximum.accumulate(signed, axis=1)
        below = np.minimum.accumulate(signed[:, ::-1], axis=1)[:, ::-1]
        cdf = np.clip((above + below) / 2, 0, 1)
        reached = [np.searchsorted(row, self._probabilities) for row in cdf[:, self._at_points]]
        mean = np.clip(self._values @ weights, self._points[0], self._points[-1])
        return mean, self._points.take(reached, mode="clip"), cdf[:, self._at_edges]


def _describe(features: Sequence[_Feature], weights: FloatArray) -> list[FloatArray]:
    described = [feature.describe(weights) for feature in features]
    return [np.stack(parts, axis=-1) for parts in zip(*described, strict=True)]


def _dataset(
    batches: Sequence[list[FloatArray]], leading: dict[str, Any], coords: dict[str, Any]
) -> xr.Dataset:
    shape = [len(names) for names in leading.values()]
    mean, quantile, cdf = (
        np.concatenate(parts).reshape(*shape, *parts[0].shape[1:])
        for parts in zip(*batches, strict=True)
    )
    variables = {
        "mean": ((*leading, "feature"), mean),
        "quantile": ((*leading, "probability", "feature"), quantile),
        "cdf": ((*leading, "edge", "feature"), cdf),
        "histogram": ((*leading, "bin", "feature"), np.diff(cdf, axis=-2)),
    }
    return xr.Dataset(variables, leading | coords)


def _read_values(values: Any, index: RowIndex) -> tuple[FloatArray, Any]:
    """A table of shape (rows, features), and its columns' names unless it is a single feature."""
    selected = index.select(values, "values")
    if is_sparse(selected) or selected.ndim > 2 or 0 in selected.shape:
        raise InputError(
            "The values must be one dense column, or a dense table with a column for each "
            f"feature, not {type(selected).__name__} of shape {selected.shape}."
        )
    frame = pd.DataFrame(selected)
    try:
        table = frame.to_numpy(dtype=float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The values must be numbers: {error}. For categories, pass pandas.get_dummies of "
            "them, whose means are the categories' shares."
        ) from error
    if not (finite := np.isfinite(table).all(axis=1)).all():
        raise InputError(
            f"The values are missing or infinite in rows {listing(index.labelled_names[~finite])}. "
            "Fill them in, or fit without those rows."
        )
    return table, None if selected.ndim == 1 else frame.columns.to_numpy()


def _read_quantiles(quantiles: ArrayLike) -> FloatArray:
    probabilities = np.atleast_1d(np.asarray(quantiles, dtype=float))
    inside = (probabilities > 0) & (probabilities < 1)
    if probabilities.ndim > 1 or not inside.size or not inside.all():
        raise InputError(
            f"quantiles must lie strictly between 0 and 1, such as (0.1, 0.5), not {quantiles!r}."
        )
    return probabilities


def _edges(values: FloatArray, bins: int | ArrayLike) -> FloatArray:
    if isinstance(bins, Integral) and int(bins) > 0:
        edges = np.histogram_bin_edges(values, int(bins))
        # A bin holds its upper edge only, and the smallest value needs a bin too.
        edges[0] = np.nextafter(edges[0], -np.inf)
        return edges
    stated = np.asarray(bins)
    if stated.ndim != 1 or stated.dtype.kind not in "iuf" or len(stated) < 2:
        raise InputError(f"bins must be a positive whole number or a list of edges, not {bins!r}.")
    if not (np.isfinite(stated).all() and (stated[1:] > stated[:-1]).all()):
        raise InputError(f"The edges in bins must be finite and increasing: {listing(stated, 10)}.")
    return stated.astype(float)


def _refuse_too_many(entries: int) -> None:
    if entries > MOST_RESULT_ENTRIES:
        raise InputError(
            f"The result would hold {entries:,} numbers, and the limit is "
            f"{MOST_RESULT_ENTRIES:,}. Ask for fewer bins, or pass fewer features at a time."
        )
