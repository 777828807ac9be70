"""Rows of any kind as short vectors, such that copies of a row lie close together.

Neighbours among those are sought in the leaves of random trees, by comparing all pairs.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from bayes_decontam._base.arrays import FloatArray, IntArray, own_rng
from bayes_decontam.inputs.columns import as_numbers, column_roles
from bayes_decontam.inputs.containers import as_frame, is_sparse
from bayes_decontam.inputs.duplicates import row_keys

_WIDTH = 32
_HASHED_COLUMNS = 2**16
_ROWS_PER_LEAF = 512
_ROUNDING = 1e-12


def sketches(features: Any) -> Iterator[FloatArray]:
    """Yield the rows with standardised numbers, and then with their numbers at unit length.

    The second view finds rescaled copies. Dates, identifiers and running numbers are left out.
    """
    if is_sparse(features):
        yield _unit_length(_projected(features))
        return
    # A user's estimator may read cells that hold lists, which have no role.
    frame = as_frame(features)
    frame = frame.loc[:, [not _holds_lists(column) for _, column in frame.items()]]
    if frame.shape[1] == 0:
        return
    rng = own_rng(0)
    numbers, rest = [], np.zeros((len(frame), _WIDTH), dtype=np.float32)
    for name, role in column_roles(frame).items():
        if role == "numeric" and not _is_running_number(frame[name]):
            numbers.append(name)
        elif role == "categorical":
            codes, values = pd.factorize(frame[name].astype(str), sort=True)
            rest += _directions(len(values) + 1, rng)[codes]
        elif role == "text":
            rest += 2 * _unit_length(_projected(_words(frame[name])))
    if len(numbers) > _WIDTH:
        # A narrow sketch of many columns would blur the gap between copies and other rows.
        rest = np.pad(rest, [(0, 0), (0, _WIDTH)])
    width = rest.shape[1]
    directions = _directions(len(numbers), rng, width)
    standardised, raw = np.zeros((2, *rest.shape))
    point: IntArray = np.zeros(len(frame), dtype=np.uint64)
    spreads: list[float] = []
    for start in range(0, len(numbers), _WIDTH):
        block = slice(start, start + _WIDTH)
        values = np.column_stack([as_numbers(frame[name]) for name in numbers[block]])
        centred = np.nan_to_num(values - np.nanmean(values, axis=0))
        values, spread = np.nan_to_num(values), centred.std(axis=0).clip(min=1e-300)
        raw += values @ directions[block]
        standardised += centred / spread @ directions[block]
        if (whole := (spread > 1) & (values == values.round()).all(axis=0)).any():
            point = pd.util.hash_array(point) + row_keys(values[:, whole])
            spreads.extend(spread[whole])
    # Rounding to whole numbers leaves gaps between honest rows. Half a step in each column,
    # in a direction of the grid point's own, fills them.
    blur = _directions(_HASHED_COLUMNS, rng, width)[point % _HASHED_COLUMNS] / 2 if spreads else 0
    raw += blur * np.sqrt(len(spreads))
    standardised += blur * np.linalg.norm(1 / np.array(spreads))
    yield (rest + standardised).astype(np.float32)
    if len(numbers) > 2:
        yield rest + _unit_length(raw)


def _holds_lists(column: pd.Series) -> bool:
    return column.dtype.kind == "O" and any(
        map(pd.api.types.is_list_like, column.dropna().iloc[:1])
    )


def _is_running_number(column: pd.Series) -> bool:
    """Whole numbers that hardly repeat, or that repeat exactly evenly, as a copy's number does."""
    values = as_numbers(column).dropna().to_numpy()
    if len(values) == 0:
        return True
    if np.any(values[:100] % 1) or np.any(values % 1):
        return False
    counts = np.unique_counts(values).counts
    return bool(len(counts) > 0.9 * len(column) or (len(counts) > 1 and np.ptp(counts) == 0))


def _directions(n_columns: int, rng: np.random.Generator, width: int = _WIDTH) -> FloatArray:
    """A unit vector for each column; at right angles where there is room."""
    random = rng.standard_normal((n_columns, width), dtype=np.float32)
    return np.linalg.qr(random.T).Q.T if 0 < n_columns <= width else _unit_length(random)


def _words(column: pd.Series) -> Any:
    from sklearn.feature_extraction.text import HashingVectorizer

    # Digits are left out, and scripts without spaces are read character by character.
    pattern = "[\u0e00-\u9fff]|[^\\W\\d\u0e00-\u9fff]+"
    hashing = HashingVectorizer(n_features=_HASHED_COLUMNS, token_pattern=pattern, binary=True)
    return hashing.transform(column.astype(str).fillna(""))


def _projected(matrix: Any) -> FloatArray:
    values = np.nan_to_num(matrix.data.astype(float), posinf=0, neginf=0).clip(-1e100, 1e100)
    shape = matrix.shape[0], min(matrix.shape[1], _HASHED_COLUMNS)
    folded = csr_array((values, matrix.indices % _HASHED_COLUMNS, matrix.indptr), shape)
    return np.asarray(folded @ _directions(shape[1], own_rng(0)))


def _unit_length(points: FloatArray) -> FloatArray:
    lengths = np.linalg.norm(points, axis=1, keepdims=True)
    return np.asarray(points / np.where(lengths > 0, lengths, 1), dtype=np.float32)


def leaves(points: FloatArray, rows: IntArray, rng: np.random.Generator) -> Iterator[IntArray]:
    """Halve the rows along random directions until few enough are left to compare all pairs."""
    if len(rows) <= _ROWS_PER_LEAF:
        yield rows
        return
    ends = points[rng.choice(rows, (2, 3))].sum(axis=1)
    # Not always at the median, or trees in one dimension would all part the same rows.
    middle = int(len(rows) * rng.uniform(0.4, 0.6))
    ordered = rows[np.argpartition(points[rows] @ (ends[0] - ends[1]), middle)]
    yield from leaves(points, ordered[:middle], rng)
    yield from leaves(points, ordered[middle:], rng)


def squared_distances(points: FloatArray) -> FloatArray:
    """Between all pairs: infinite from a row to itself, and never below rounding error."""
    centred = points - points.mean(axis=0, dtype=float)
    lengths = np.sum(centred**2, axis=1)
    distances = centred @ (-2 * centred.T)
    distances += lengths[:, None]
    distances += lengths + 1e-9 * lengths.mean() + _ROUNDING
    np.fill_diagonal(distances, np.inf)
    return np.asarray(distances, dtype=np.float32)
