"""The signal's histogram in any feature: that of on, less 1 − f times that of off."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import FloatArray
from bayes_decontam._base.grouping import group, summing
from bayes_decontam._base.verdicts import InputError
from bayes_decontam.inputs.index import RowIndex
from bayes_decontam.truth.bins import lattice_edges

MOST_BINS = 1000
_DEFAULT_BINS = 20
_DRAWS = 1000


def read_values(values: Any, index: RowIndex, sample: str) -> FloatArray:
    """One number for each row of a sample. Missing ones fall in no bin."""
    what = f"feature's values for {sample!r}"
    column = index.select(values, what)
    if column.shape[1:] not in ((), (1,)):
        raise InputError(f"The {what} have shape {column.shape}. Pass one feature at a time.")
    try:
        return pd.Series(np.ravel(column)).to_numpy(dtype=float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"The {what} are not numbers ({error}). Convert them.") from error


def signal_spectrum(
    values: Sequence[FloatArray],
    lines: Sequence[pd.DataFrame],
    fraction: FloatArray,
    bins: Any,
    rng: np.random.Generator,
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the edges, on's share in each bin, and draws (draw, bin) of the signal's part of it.

    `values` and `lines` are those of on and of off. A line has a ``share`` of its sample, that
    share's ``variance``, and the ``contrast`` with which it entered the estimate of the fraction.
    """
    counted = [each[table["share"] > 0] for each, table in zip(values, lines, strict=True)]
    edges = _edges(bins, np.concatenate(counted))
    (observed, on, on_pull), (_, off, off_pull) = (
        _bootstrap(each, table, edges, rng) for each, table in zip(values, lines, strict=True)
    )
    # The same events gave the fraction, so its high draws go with the draws of a large excess.
    rank = np.argsort(np.argsort(on_pull - (1 - fraction.mean()) * off_pull))
    matched = np.quantile(fraction, (rank + 0.5) / _DRAWS)
    return edges, observed, on - (1 - matched[:, None]) * off


def _bootstrap(
    values: FloatArray, lines: pd.DataFrame, edges: FloatArray, rng: np.random.Generator
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """A sample's share by bin, with Bayesian bootstrap draws of it and of the mean contrast."""
    n_bins = len(edges) - 1
    inside = (edges[0] <= values) & (values <= edges[-1])
    in_bin = np.where(inside, edges[1:-1].searchsorted(values, side="right"), n_bins)
    share, variance, contrast = (
        lines[name].to_numpy() for name in ("share", "variance", "contrast")
    )
    cell, first = group([in_bin, pd.factorize(contrast)[0]])
    total = np.bincount(cell, share)
    unit = np.bincount(cell, variance).clip(min=1e-300) / total.clip(min=1e-300)
    masses = rng.gamma(total / unit, unit, (_DRAWS, len(first)))
    by_bin = summing(in_bin[first], n_bins + 1)
    binned = (by_bin @ masses.T).T / masses.sum(axis=1, keepdims=True)
    # The spread of one more event, so that an empty bin is not certain to stay so.
    binned += variance.sum() * (rng.exponential(size=binned.shape) - 1)
    return (by_bin @ total)[:-1], binned[:, :-1], masses @ contrast[first] / masses.sum(axis=1)


def _edges(bins: Any, values: FloatArray) -> FloatArray:
    values = values[np.isfinite(values)]
    if not len(values):
        raise InputError("The feature has no finite value. Pass one that has.")
    if bins is None:
        if (fitted := lattice_edges(values, _DEFAULT_BINS)) is not None:
            return fitted
        bins = _DEFAULT_BINS
    if isinstance(bins, Integral) and 1 <= int(bins) <= MOST_BINS:
        return np.histogram_bin_edges(values, int(bins))
    edges = np.asarray(bins)
    fitting = edges.dtype.kind in "iuf" and edges.ndim == 1 and 1 < len(edges) <= MOST_BINS + 1
    if fitting and np.isfinite(edges).all() and (edges[1:] > edges[:-1]).all():
        return edges.astype(float)
    raise InputError(
        f"bins must be a number of bins, at most {MOST_BINS:,}, or their rising edges."
    )
