"""Rows that are not independent: exact duplicates, and the user's groups."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam.arrays import FloatArray, IntArray
from bayes_decontam.inputs.containers import as_column, is_sparse, listing
from bayes_decontam.inputs.scores import row_chunks
from bayes_decontam.verdicts import InputError

# Identical rows in larger sets than this are usually ties among coarse values, not copies.
MOST_COPIES = 25


def row_keys(values: Any) -> IntArray:
    """A 64-bit hash of each row's content."""
    if is_sparse(values):
        entries = (
            pd.util.hash_array(values.data.astype(float))
            * _multipliers(values.shape[1])[values.indices]
        )
        running = np.concatenate([np.zeros(1, np.uint64), np.cumsum(entries)])
        return pd.util.hash_array(np.diff(running[values.indptr]))
    if isinstance(values, pd.Series | pd.DataFrame) or values.dtype.kind not in "biuf":
        frame = pd.DataFrame(values)
        nested = frame.dtypes[frame.dtypes.map(pd.api.types.is_object_dtype)].index
        frame = frame.astype(dict.fromkeys(nested, str))
        return np.asarray(pd.util.hash_pandas_object(frame, index=False))
    table = values.reshape(len(values), -1)
    multipliers = _multipliers(table.shape[1])
    keys = np.empty(len(table), dtype=np.uint64)
    for rows in row_chunks(*table.shape):
        if table.dtype == np.float32:
            bits = np.ascontiguousarray(table[rows]).view(np.uint32)
        else:
            # Round numbers differ in their top bits only, which a product would push out.
            bits = pd.util.hash_array(table[rows].ravel()).reshape(-1, table.shape[1])
        keys[rows] = pd.util.hash_array(bits @ multipliers)
    return keys


def _multipliers(n_columns: int) -> IntArray:
    return pd.util.hash_array(np.arange(1, n_columns + 1)) | np.uint64(1)


def find_clusters(keys: IntArray, given: IntArray, groups: Any = None) -> IntArray:
    """Number the sets of rows that are linked by being copies or by sharing a group."""
    clusters = _copies(keys, given)
    if groups is None:
        return clusters
    from scipy.sparse import coo_array, csgraph

    column = as_column(groups, "groups")
    if len(column) != len(keys):
        raise InputError(f"There are {len(column):,} groups for {len(keys):,} rows. Pass one each.")
    members, _ = pd.factorize(column)
    if (members < 0).any():
        raise InputError(
            f"The groups are blank in rows {listing(column.index[members < 0])}. Give each such "
            "row a group of its own."
        )
    members = members + clusters.max() + 1
    links = coo_array((np.ones(len(keys)), (clusters, members)), shape=(members.max() + 1,) * 2)
    return np.asarray(csgraph.connected_components(links, directed=False)[1][clusters])


def _copies(keys: IntArray, given: IntArray) -> IntArray:
    sets, distinct = pd.factorize(keys)
    large = np.bincount(sets)[sets] > MOST_COPIES
    one_label = np.empty(len(distinct), dtype=given.dtype)
    one_label[sets] = given
    # Copies carry their label with them, so mixed labels show that the large sets are ties.
    if (given != one_label[sets])[large].any():
        sets[large] = len(distinct) + np.arange(large.sum())
        sets, _ = pd.factorize(sets)
    return sets


def design_effect(clusters: IntArray, given: IntArray, scores: FloatArray, cell: IntArray) -> float:
    """How many rows carry the information of one independent row.

    It is the variance of the sum of the label residuals when clusters are the independent
    units, over its variance when rows are. An excess that chance could explain counts as none.
    """
    if clusters.max() + 1 == len(clusters):
        return 1.0
    cell_sizes = np.bincount(cell).clip(min=1)
    total = excess = chance_variance = 0.0
    for label in range(scores.shape[1]):
        residual = (given == label) - scores[:, label].astype(float)
        # What a whole cell shares is miscalibration, which the model fits.
        residual -= (np.bincount(cell, residual) / cell_sizes)[cell]
        squares = np.bincount(clusters, residual**2)
        total += squares.sum()
        excess += np.sum(np.bincount(clusters, residual) ** 2) - squares.sum()
        chance_variance += 2 * (np.sum(squares**2) - np.sum(residual**4))
    # Residuals sum to zero over the labels, so one label's worth of them is a repeat.
    chance_variance *= scores.shape[1] / (scores.shape[1] - 1)
    if excess <= 3 * np.sqrt(max(chance_variance, 0)) + 1e-9:
        return 1.0
    return float(1 + excess / total)
