"""Folds that keep dependent rows together and do not depend on the order of the rows."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import IntArray, Seed, integer_seed
from bayes_decontam._base.verdicts import InputError
from bayes_decontam.inputs.columns import read_features
from bayes_decontam.inputs.duplicates import find_clusters
from bayes_decontam.scorer.near_copies import Copies, find_copies

N_FOLDS = 5


def fold_numbers(
    features: Any, given: IntArray, *, groups: Any = None, random_seed: Seed = None
) -> IntArray:
    """Give each row a fold, from 0 up to at most 4.

    Folds are stratified by label. Exact and near copies share a fold, as do the rows of a group.
    """
    given = np.asarray(given)
    copies = find_copies(read_features(features), given, groups)
    return shuffled_folds(copies, given, groups, integer_seed(random_seed))[1]


def shuffled_folds(
    copies: Copies, given: IntArray, groups: Any, seed: int
) -> tuple[IntArray, IntArray]:
    """Return an order of the rows that follows from their content, and each row's fold."""
    keys = copies.keys
    order = np.lexsort((given, keys))[np.random.default_rng(seed).permutation(len(keys))]
    clusters, _ = pd.factorize(find_clusters(copies.sets, groups)[order])
    _, first_rows, sizes = np.unique(clusters, return_index=True, return_counts=True)
    if len(sizes) < 2:
        raise InputError("All rows have the same features. Pass features that tell rows apart.")
    # Dealing clusters out by label, largest first, balances both the labels and the sizes.
    dealt = np.lexsort((-sizes, given[order][first_rows]))
    cluster_folds = np.argsort(dealt) % N_FOLDS
    folds = np.empty(len(keys), dtype=np.intp)
    folds[order] = cluster_folds[clusters]
    return order, folds


def splits(folds: IntArray, taught: IntArray) -> list[tuple[IntArray, IntArray]]:
    """For each fold, the rows among `taught` that lie outside it, and its own rows.

    Rows of fold -1 are never held out.
    """
    parts: list[tuple[IntArray, IntArray]] = [
        (taught[folds[taught] != fold], np.flatnonzero(folds == fold))
        for fold in np.unique(folds[folds >= 0])
    ]
    if not all(len(training) for training, _ in parts):
        raise InputError("Nearly all the weight lies on one row or group. Check the weights.")
    return parts
