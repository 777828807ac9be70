"""Whether pandas input met the right rows, where its index and its order disagree.

Columns of one shuffled frame belong together by position, and a shuffled copy of a column by its
index. The objects look the same, so only the labels can tell which was meant.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_float_dtype, is_integer_dtype
from scipy.special import xlogy

from bayes_decontam._base.arrays import IntArray, own_rng
from bayes_decontam._base.verdicts import Verdict
from bayes_decontam.inputs.index import RowIndex

_MOST_ROWS, _MOST_COLUMNS, _BINS, _ROTATIONS = 20_000, 5, 10, 12
# One pairing is far better if it is beyond chance, and has this many times the other's strength.
_FAR_BETTER = 3
_NAME = "row_pairing"
_REMEDY = (
    "Say which is meant: .to_numpy() pairs by position, and labels that are a Series with the "
    "rows' index pair by index. If the index holds the rows' positions, .sort_index() does too."
)

type _Pandas = pd.Series | pd.DataFrame


def pairing_verdicts(
    arguments: Mapping[str, Any], index: RowIndex, given: IntArray, *, borrowed: bool = False
) -> list[Verdict]:
    """A failure if another pairing suits the labels far better, or a note if nothing tells.

    Parameters
    ----------
    arguments : mapping
        Input that `index` has accepted, by name. A mapping in it holds several such inputs.
    index : RowIndex
    given : array of shape (labelled rows,)
    borrowed : bool
        Whether the rows took their names from another argument than the labels, which then met
        that argument by position.
    """
    wrong, open_, settled = [], [], []
    for what, values in _pandas_among(arguments):
        by_position = not index.by_label or (borrowed and values.index.equals(index.names))
        if (pairings := _pairings(values.index, index, by_position)) is None:
            continue
        used, other = _strengths(values, *pairings, given)
        if other > max(1, _FAR_BETTER * used):
            ways = ("position", "index") if by_position else ("index", "position")
            wrong.append(
                f"The rows of {what} were paired with the labels by {ways[0]}, but go with them "
                f"far better by {ways[1]}."
            )
        elif used > max(1, _FAR_BETTER * other):
            settled.append(values.index)
        elif by_position:
            open_.append((what, values.index))
    if wrong:
        return [Verdict(_NAME, "fail", " ".join(wrong), _REMEDY)]
    # One column of a shuffled frame speaks for the others.
    if names := [what for what, own in open_ if not any(map(own.equals, settled))]:
        message = (
            f"The index of {' and '.join(names)} holds the rows' positions in another order. It "
            "was ignored, since the labels have none, and the data do not show if that was right."
        )
        return [Verdict(_NAME, "note", message, _REMEDY)]
    return []


def _pandas_among(arguments: Mapping[str, Any]) -> Iterator[tuple[str, _Pandas]]:
    for what, values in arguments.items():
        if isinstance(values, Mapping):
            yield from _pandas_among({f"{what}[{name!r}]": each for name, each in values.items()})
        elif isinstance(values, pd.Series | pd.DataFrame):
            yield what, values


def _pairings(
    own: pd.Index, index: RowIndex, by_position: bool
) -> tuple[IntArray, IntArray] | None:
    """Each labelled row's place in the input, as paired and as it might be; None if no doubt."""
    positions = np.arange(len(index.names)) if index.labelled is None else index.labelled
    if len(own) not in (len(index.names), len(positions)):
        return None
    in_order = positions if len(own) == len(index.names) else np.arange(len(own))
    used: IntArray
    other: IntArray
    if by_position:
        if not is_integer_dtype(own) or own.is_monotonic_increasing or not own.is_unique:
            return None
        used, other = in_order, own.get_indexer(pd.Index(positions))
    elif own.equals(index.names) or own.equals(index.labelled_names):
        return None
    else:
        used, other = own.get_indexer(index.labelled_names), in_order
    return None if (other < 0).any() or np.array_equal(used, other) else (used, other)


def _strengths(values: _Pandas, used: IntArray, other: IntArray, given: IntArray) -> list[float]:
    """How well each pairing goes with the labels, on the rows where they differ."""
    rows = np.flatnonzero(used != other)
    if len(rows) > _MOST_ROWS:
        rows = np.sort(own_rng(0).choice(rows, _MOST_ROWS, replace=False))
    frame = pd.DataFrame(values)
    return [
        max((_strength(codes, given[rows]) for codes in _categories(frame.iloc[at])), default=0.0)
        for at in (used[rows], other[rows])
    ]


def _categories(frame: pd.DataFrame) -> Iterator[IntArray]:
    """The fullest columns as numbered categories, and the top class of a table of probabilities."""
    for at in np.argsort(-frame.count().to_numpy(), kind="stable")[:_MOST_COLUMNS]:
        column = frame.iloc[:, at]
        if is_float_dtype(column) and (column.dropna() % 1 > 0).any():
            column = (column.rank(pct=True) * _BINS).round()
        yield pd.factorize(column.astype(str) if column.dtype == object else column)[0] + 1
    if frame.shape[1] > _MOST_COLUMNS and all(map(is_float_dtype, frame.dtypes)):
        yield frame.to_numpy(dtype=float, na_value=0).argmax(axis=1)


def _strength(codes: IntArray, given: IntArray) -> float:
    """The G statistic's excess over that of rotated labels, in units that chance stays below."""
    cell = codes.astype(np.int64) * (int(given.max()) + 1)

    def statistic(labels: IntArray) -> float:
        # Rotating leaves the margins as they are, so their terms drop out.
        counts = np.unique(cell + labels, return_counts=True)[1]
        return 2 * float(xlogy(counts, counts).sum())

    # Not shuffled, or any two sorted columns would seem to belong together.
    shifts = own_rng(0).integers(len(given), size=_ROTATIONS)
    by_chance = [statistic(np.roll(given, shift)) for shift in shifts]
    # The constant covers the long tail of a table with few cells.
    return float((statistic(given) - np.mean(by_chance)) / (5 * np.std(by_chance) + 15))
