"""Means, quantiles and histograms of features, under weights that change from draw to draw."""

from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam._base.grouping import summing
from bayes_decontam._base.progress import progress
from bayes_decontam._base.verdicts import InputError, listing
from bayes_decontam.inputs.containers import is_sparse
from bayes_decontam.inputs.index import RowIndex
from bayes_decontam.truth import logit
from bayes_decontam.truth.bins import lattice_edges

DEFAULT_BINS = 30
MOST_RESULT_ENTRIES = 200_000_000
# Draws are thinned to this many weighted values in all, within the bounds on their number.
_BUDGET = 100_000_000
_FEWEST_DRAWS, _MOST_DRAWS = 200, 1000
# Quantiles are read off a grid with this many of the values, shared among the labels.
_GRID_POINTS = 1500


class Description:
    """The user's values, checked and binned.

    `given` is each row's label, and `worth` the number of independent rows that it counts for.

    Attributes
    ----------
    most_draws : int
        How many draws the work allows.
    """

    def __init__(
        self,
        values: Any,
        index: RowIndex,
        given: IntArray,
        worth: FloatArray,
        n_true: int,
        quantiles: ArrayLike,
        bins: int | ArrayLike,
    ) -> None:
        table, names = _read_values(values, index)
        probabilities = _read_quantiles(quantiles)
        self.most_draws = int(np.clip(_BUDGET // (table.size * n_true), _FEWEST_DRAWS, _MOST_DRAWS))
        n_bins = int(bins) if isinstance(bins, Integral) else np.size(bins)
        per_draw = n_true * table.shape[1] * (2 * n_bins + len(probabilities))
        _refuse_too_many(self.most_draws * per_draw)
        # A row that does not count must not stretch the bins.
        self._counted = worth > 0
        table = table[self._counted]
        self._given, self._worth = given[self._counted], worth[self._counted]
        self._edges = edges = _all_edges(table, bins)
        self._features = [
            _Feature(column, self._given, its_edges, probabilities)
            for column, its_edges in zip(table.T, edges.T, strict=True)
        ]
        self._coords: dict[str, Any] = {"probability": probabilities}
        if (edges == edges[:, :1]).all():
            self._coords |= {"edge": edges[:, 0], "bin": (edges[1:, 0] + edges[:-1, 0]) / 2}
        if names is not None:
            self._coords["feature"] = names

    def by_class(
        self,
        weigh: Callable[[slice, FloatArray], FloatArray],
        of_row: IntArray,
        classes: pd.Index,
        shape: tuple[int, int],
        rng: np.random.Generator,
        progressbar: bool,
    ) -> xr.Dataset:
        """Describe each class in each of `shape` = (chains, draws).

        `of_row` puts the rows in groups. `weigh` takes some draws and the groups' sizes (groups,
        draws), and gives one row's weight in each group, with shape (groups, classes, draws).
        """
        n_groups, of_row = int(of_row.max()) + 1, of_row[self._counted]
        by_group, n_draws, batches = summing(of_row, n_groups), shape[0] * shape[1], []
        with progress(n_draws, "Weighting rows", progressbar) as bar:
            for at in logit.batches(n_draws, len(of_row) * len(classes) // 4):
                # A Bayesian bootstrap adds the chance in which rows were collected.
                resampled = rng.gamma(self._worth[:, None], size=(len(of_row), at.stop - at.start))
                weights = weigh(at, by_group @ resampled)[of_row] * resampled[:, None]
                by_column = weights.transpose(0, 2, 1).reshape(len(of_row), -1)
                batches.append(_describe(self._features, by_column))
                bar.update(at.stop - at.start)
        leading = {"chain": np.arange(shape[0]), "draw": np.arange(shape[1])}
        return _dataset(batches, leading | {"true": np.array(list(classes))}, self._coords)

    def completed(
        self, groups: Mapping[str, xr.Dataset], labels: pd.Index
    ) -> dict[str, xr.Dataset]:
        """The groups of a result: these, what the labels say at their word, and the edges."""
        by_label = np.eye(len(labels))[self._given] * self._worth[:, None]
        naive = _describe(self._features, by_label / by_label.sum(axis=0).clip(min=logit.TINY))
        coords = self._coords
        whole = {
            **groups,
            "observed_data": _dataset([naive], {"given": labels.to_numpy()}, coords),
            "constant_data": xr.Dataset(
                {"edges": (("edge", "feature"), self._edges)},
                {dim: coords[dim] for dim in ("edge", "feature") if dim in coords},
            ),
        }
        single = {} if "feature" in coords else {"feature": 0}
        return {name: dataset.isel(single) for name, dataset in whole.items()}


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


def _all_edges(table: FloatArray, bins: int | ArrayLike) -> FloatArray:
    """Edges of shape (edge, feature). The default bins of a lattice hold equally many points."""
    if not (isinstance(bins, Integral) and bins == DEFAULT_BINS):
        return np.stack([_edges(column, bins) for column in table.T], axis=-1)
    fitted = [lattice_edges(column, DEFAULT_BINS) for column in table.T]
    n_bins = max(DEFAULT_BINS if each is None else len(each) - 1 for each in fitted)
    return np.column_stack(
        [
            _edges(column, n_bins)
            if each is None
            else each[0] + (each[1] - each[0]) * np.arange(n_bins + 1)
            for column, each in zip(table.T, fitted, strict=True)
        ]
    )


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
