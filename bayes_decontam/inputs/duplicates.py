"""Rows that are not independent: exact duplicates, and the user's groups."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam._base.verdicts import InputError, listing
from bayes_decontam.inputs.containers import as_column, is_sparse, row_chunks

# Identical rows in larger sets than this are usually ties among coarse values, not copies.
_MOST_COPIES = 25


def row_keys(values: Any) -> IntArray:
    """A 64-bit hash of each row's content."""
    if is_sparse(values):
        entries = pd.util.hash_array(values.data.astype(float))
        entries *= _multipliers(values.shape[1])[values.indices]
        running = np.concatenate([np.zeros(1, np.uint64), np.cumsum(entries)])
        return pd.util.hash_array(np.diff(running[values.indptr]))
    if isinstance(values, pd.DataFrame) and {t.name for t in values.dtypes} <= {"float64", "int64"}:
        values = values.to_numpy()  # so that a frame of numbers gets the folds of its array
    if isinstance(values, pd.Series | pd.DataFrame) or values.dtype.kind not in "biuf":
        frame = pd.DataFrame(values)
        # Objects may be lists or dicts, which have no hash.
        objects = [name for name, dtype in frame.dtypes.items() if dtype == np.dtype(object)]
        frame = frame.astype(dict.fromkeys(objects, str))
        return np.asarray(pd.util.hash_pandas_object(frame, index=False))
    table = values.reshape(len(values), -1)
    multipliers = _multipliers(table.shape[1])
    keys = np.empty(len(table), dtype=np.uint64)
    for rows in row_chunks(*table.shape):
        if table.dtype == np.float32:
            bits: IntArray = np.ascontiguousarray(table[rows]).view(np.uint32)
        else:
            # Round doubles differ in their top bits only, which a product would push out.
            bits = pd.util.hash_array(table[rows].ravel()).reshape(-1, table.shape[1])
        keys[rows] = pd.util.hash_array(bits @ multipliers)
    return keys


def _multipliers(n_columns: int) -> IntArray:
    return pd.util.hash_array(np.arange(1, n_columns + 1)) | np.uint64(1)


def copy_numbers(keys: IntArray, given: IntArray) -> IntArray:
    """Number the rows so that copies of one row, and only they, share a number.

    Coarse features or scores make independent rows identical too. Large sets of identical rows
    count as copies only if they are many, hold most of the rows, and each has a single label.
    """
    sets, distinct = pd.factorize(keys)
    is_large = np.bincount(sets) > _MOST_COPIES
    if not is_large.any():
        return sets
    large = is_large[sets]
    one_label = np.empty(len(distinct), dtype=given.dtype)
    one_label[sets] = given
    if is_large.sum() >= 20 and large.mean() > 0.5 and (given == one_label[sets])[large].all():
        return sets
    sets[large] = len(distinct) + np.arange(large.sum())
    return pd.factorize(sets)[0]


def group_numbers(groups: Any, n_rows: int) -> IntArray:
    """Number the user's groups from zero."""
    column = as_column(groups, "groups")
    if len(column) != n_rows:
        raise InputError(f"There are {len(column):,} groups for {n_rows:,} rows. Pass one each.")
    numbers, distinct = pd.factorize(column)
    if (numbers < 0).any():
        raise InputError(
            f"The groups are blank in rows {listing(column.index[numbers < 0])}. Give each such "
            "row a group of its own."
        )
    if len(distinct) < 2:
        raise InputError("All rows are in one group. Pass at least two independent groups.")
    return numbers


def linked_sets(first: IntArray, second: IntArray, n_items: int) -> IntArray:
    """Number the items so that those joined by a chain of pairs share a number."""
    from scipy.sparse import coo_array, csgraph

    links = coo_array((np.ones(len(first)), (first, second)), shape=(n_items, n_items))
    return np.asarray(csgraph.connected_components(links, directed=False)[1])


def find_clusters(copies: IntArray, groups: Any) -> IntArray:
    """Number the sets of rows that are linked by being copies or by sharing a group."""
    if groups is None:
        return copies
    members = group_numbers(groups, len(copies))
    nodes = members + copies.max() + 1
    linked = linked_sets(copies, nodes, nodes.max() + 1)[copies]
    # Chance ties can chain most groups together, which would leave little to train on.
    return members if np.bincount(linked).max() > len(copies) / 2 else linked


def design_effect(clusters: IntArray, given: IntArray, scores: FloatArray, cell: IntArray) -> float:
    """How many rows carry the information of one independent row.

    It is the variance of the sum of the label residuals when clusters are the independent
    units, over its variance when rows are. An excess that chance could explain counts as none.

    Parameters
    ----------
    clusters, given, cell : arrays of shape (rows,)
        Numbers from zero.
    scores : array of shape (rows, classes)
        Calibrated probabilities of the given label.
    """
    n_classes = scores.shape[1]
    cell_sizes = np.bincount(cell).clip(min=1)
    total = excess = chance_variance = 0.0
    for label in range(n_classes):
        residual = (given == label) - scores[:, label].astype(float)
        # What a whole cell shares is miscalibration, which the model fits.
        residual -= (np.bincount(cell, residual) / cell_sizes)[cell]
        squared = residual * residual
        squares, sums = np.bincount(clusters, squared), np.bincount(clusters, residual)
        total += squares.sum()
        excess += sums @ sums - squares.sum()
        chance_variance += 2 * (squares @ squares - squared @ squared)
    # Residuals sum to zero over the labels, so one label's worth of them is a repeat.
    chance_variance *= n_classes / (n_classes - 1)
    if excess <= 3 * np.sqrt(max(chance_variance, 0)) + 1e-12 * total:
        return 1.0
    return float(1 + excess / total)
