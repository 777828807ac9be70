"""Features that give the label away."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import IntArray, own_rng
from bayes_decontam._base.verdicts import Verdict, listing
from bayes_decontam.inputs.containers import as_frame, is_sparse, take_rows

_CHECKED_ROWS = 5000
_CHECKED_VALUES = 2_000_000


def leakage_verdict(features: Any, given: IntArray) -> Verdict:
    """Name the columns that alone put the rows in order of their labels.

    A copy of the label does that under any names, and so does a row number, an identifier or
    a time stamp of rows that were sorted by label.
    """
    if features is None:
        return Verdict("leakage", "pass", "No features were passed, so none was checked.")
    suspects = _telling_columns(features, given)
    if not suspects:
        return Verdict("leakage", "pass", "No single feature gives the label away.")
    return Verdict(
        "leakage",
        "fail",
        f"The feature {listing(suspects, 10)} gives the label away: it looks like a copy of the "
        "label, or a row number or identifier of rows sorted by label. A scorer that uses it "
        "learns the wrong labels too, and the noise comes out too low.",
        "Drop it from the features and fit again.",
    )


def _telling_columns(features: Any, given: IntArray) -> list[Any]:
    # Shuffled, or a constant column would inherit the order of rows that are sorted by label.
    shuffled = own_rng(0).permutation(len(given))
    share_kept = _CHECKED_ROWS / (given.max() + 1) / np.bincount(given).clip(min=1)
    rows = shuffled[np.linspace(0, 1, len(given)) <= share_kept[given[shuffled]]]
    given = given[rows]
    label_counts = np.bincount(given)
    by_chance = len(given) - label_counts @ label_counts / len(given)
    if by_chance < 15:
        return []
    allowed = np.count_nonzero(label_counts) - 1 + 0.02 * by_chance
    return [
        name
        for name, column in _columns(take_rows(features, rows), label_counts).items()
        if np.count_nonzero(np.diff(given[_sorting(column)])) <= allowed
    ]


def _columns(features: Any, label_counts: IntArray) -> pd.DataFrame:
    if is_sparse(features):
        # A telling column is zero for one label at most.
        filled = np.bincount(features.indices, minlength=features.shape[1])
        dense = np.flatnonzero(filled >= 0.9 * (label_counts.sum() - label_counts.max()))
        dense = dense[: _CHECKED_VALUES // features.shape[0]]
        return pd.DataFrame(features[:, dense].toarray(), columns=dense)
    return as_frame(features)


def _sorting(column: pd.Series) -> IntArray:
    if column.dtype.kind in "biuf":
        return np.argsort(column.to_numpy(dtype=float, na_value=np.nan), kind="stable")
    text = column.astype(str).fillna("").str.strip().str.casefold()
    # Shorter first, so that "row9" comes before "row10".
    return np.lexsort((pd.factorize(text, sort=True)[0], text.str.len()))
