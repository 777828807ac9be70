"""Probabilities from arrays, frames and Parquet files, checked and put in class order."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam._base.limits import MANY_CLASSES, check_scores
from bayes_decontam._base.verdicts import InputError, listing
from bayes_decontam.inputs.containers import (
    as_container,
    is_sparse,
    row_chunks,
    rows_per_chunk,
    take_rows,
)
from bayes_decontam.inputs.index import RowIndex
from bayes_decontam.inputs.labels import Labels, encode_labels, tally_labels, unlabelled_classes
from bayes_decontam.inputs.parquet import ParquetScores as ParquetScores
from bayes_decontam.inputs.parquet import (
    as_parquet_scores,
    index_columns,
    open_parquet,
    stored_index,
)
from bayes_decontam.inputs.score_names import is_numbering, named_classes
from bayes_decontam.inputs.spelling import only_choice, plain, whole_number

_ROUNDING = 0.005  # of a probability written with two decimals


def read_scores(scores: Any, classes: pd.Index, index: RowIndex | None = None) -> FloatArray:
    """Return checked probabilities of shape (rows, classes), in class order.

    The result is a new single-precision array. It is filled in chunks, so a file or a
    memory-mapped array is never copied whole at its own precision. With `index`, it holds the
    labelled rows only. Scores that name only each row's top classes are completed.
    """
    places, sparse = None, is_sparse(scores)
    if file := as_parquet_scores(scores):
        n_rows, chunks = _parquet_chunks(file, classes)
        places = None if index is None else _places_in_file(file, index)
        names: pd.Index = pd.RangeIndex(n_rows)
    else:
        table = _as_table(scores, index)
        n_rows, chunks = table.shape[0], _table_chunks(table, classes)
        names = table.index if isinstance(table, pd.DataFrame) else pd.RangeIndex(n_rows)
    if n_rows == 0:
        raise InputError("The scores have no rows. Pass one row of probabilities for each row.")
    check_scores(n_rows, len(classes))
    if index is not None:
        if places is None and n_rows != len(index.labelled_names):
            index.check_length(n_rows, "scores")
            places = index.labelled
        names = index.labelled_names
    if places is not None:
        chunks = _only(np.sort(places), chunks)
    order = None if places is None else np.argsort(places, kind="stable")

    result = np.empty((len(names), len(classes)), dtype=np.float32)
    start = 0
    for chunk in chunks:
        span = slice(start, start + len(chunk))
        rows = span if order is None else order[span]
        result[rows] = _probabilities(_completed(chunk, sparse), names[rows])
        start = span.stop
    return result


def _column_order(columns: Sequence[Any], classes: pd.Index) -> IntArray:
    """The column of each class. Columns 0, 1, 2, ... are in class order; others need names.

    Two classes may have a single column, which the result then gives for one class, with -1
    for the other.
    """
    named = named_classes(columns, classes)
    if len(columns) == 1 and len(classes) == 2:
        return np.array([0, -1] if named[0] == 0 else [-1, 0])
    if not is_numbering(columns) or (named >= 0).any():
        _refuse_mismatched_names(columns, named, classes)
        return np.argsort(named)
    if len(columns) != len(classes):
        raise InputError(
            f"The scores have {len(columns)} columns but the labels have {len(classes)} classes "
            f"({listing(classes, 20)}). Pass one column for each class. If a column is for a "
            "class that no row was given, drop it and divide each row by its sum. If one is for "
            "-1, list that with the others in classes."
        )
    return np.arange(len(columns))


def refuse_ambiguous_order(scores: Any, classes: pd.Index) -> None:
    """Refuse unnamed columns for numbers stored as text, where "sorted" has two meanings."""
    if classes.inferred_type != "string":
        return
    numbers = pd.to_numeric(classes.to_series(), errors="coerce")
    if numbers.hasnans or numbers.is_monotonic_increasing:
        return
    if not (named_classes(_columns(scores, classes), classes) >= 0).any():
        raise InputError(
            f"The labels are numbers stored as text, which sort as {listing(classes)} and not "
            "by value, so the order of the score columns is unclear. Pass classes in the order "
            "of the columns (for scikit-learn, classes=model.classes_), or name the columns."
        )


def classes_with_minus_one(
    scores: Any, classes: pd.Index, written: Iterable[Any]
) -> list[Any] | None:
    """The classes after -1, if that was taken for no answer though the scores have its column."""
    minus_one = [plain(value) for value in map(only_choice, written) if whole_number(value) == -1]
    if not minus_one or -1 in map(whole_number, classes):
        return None
    extended = pd.Index([minus_one[0], *classes])
    columns = _columns(scores, extended)
    named = set(named_classes(columns, extended)) >= set(range(len(extended)))
    return list(extended) if named or columns == list(range(len(extended))) else None


def encode_scored_labels(labels: Any, scores: Any, classes: Any = None) -> Labels:
    """Like `encode_labels`, where the columns of the scores have a say in the classes."""
    encoded = encode_labels(labels, classes)
    if classes is not None or scores is None:
        return encoded
    if encoded.labelled is not None and (
        extended := classes_with_minus_one(scores, encoded.classes, tally_labels(labels))
    ):
        encoded = encode_labels(labels, extended)
    refuse_ambiguous_order(scores, encoded.classes)
    return encoded


def _columns(scores: Any, classes: pd.Index) -> list[Any]:
    """The names of the score columns, or their numbers if they have none."""
    if file := as_parquet_scores(scores):
        return _parquet_columns(file, classes)
    if hasattr(scores, "columns"):
        return list(scores.columns)
    shape = scores.shape if hasattr(scores, "shape") else as_container(scores, "scores").shape
    return list(range(shape[1] if len(shape) > 1 else 1))


def _refuse_mismatched_names(columns: Sequence[Any], named: IntArray, classes: pd.Index) -> None:
    missing = classes.delete(named[named >= 0])
    if len(missing):
        raise InputError(
            f"The scores have no column for {listing(missing)}; their columns are "
            f"{listing(columns, 20)}. Name one column after each class, or pass an array with "
            "its columns in class order."
        )
    if (named < 0).any():
        raise unlabelled_classes(name for name, at in zip(columns, named, strict=True) if at < 0)
    if len(named) > len(classes):
        raise InputError(
            f"The scores have several columns for one class ({listing(columns, 20)}). Keep one "
            "each, or list names that differ only in letter case in classes."
        )


def _as_table(scores: Any, index: RowIndex | None) -> Any:
    if index is not None and isinstance(scores, pd.Series | pd.DataFrame):
        scores = index.select(scores, "scores")
    table = as_container(scores, "scores")
    if table.ndim > 2 or (is_sparse(table) and table.ndim == 1):
        raise InputError(
            "The scores must be a table with a row for each label and a column for each "
            "class. Anything else can be passed as features."
        )
    if isinstance(table, pd.Series):
        return table.to_frame()
    return table[:, None] if table.ndim == 1 else table


def _table_chunks(table: Any, classes: pd.Index) -> Iterator[FloatArray]:
    columns = list(table.columns) if isinstance(table, pd.DataFrame) else range(table.shape[1])
    order = _column_order(columns, classes)
    return (
        _in_class_order(take_rows(table, rows), order)
        for rows in row_chunks(table.shape[0], len(classes))
    )


def _places_in_file(source: ParquetScores, index: RowIndex) -> IntArray | None:
    """Each labelled row's position in the file, where a stored index decides it."""
    stored = stored_index(source.path) if source.use_index and index.by_label else None
    if stored is None or stored.equals(index.names):
        return None
    only_counts = index.names.equals(pd.RangeIndex(len(stored)))
    if only_counts and not index.names.isin(stored).all():
        return None
    remedy = "match the rows by position with ParquetScores(path, use_index=False)"
    return index.positions_in(stored, "scores", remedy)


def _parquet_columns(source: ParquetScores, classes: pd.Index) -> list[str]:
    with open_parquet(source.path) as file:
        schema = file.schema_arrow
    if source.columns is not None:
        absent = [name for name in source.columns if name not in schema.names]
        if absent:
            raise InputError(
                f"{os.fspath(source.path)} has no column {listing(absent)}. Choose among "
                f"{listing(schema.names, 20)}."
            )
        return list(source.columns)
    names = [name for name in schema.names if name not in index_columns(schema)]
    matched = [
        name for name, at in zip(names, named_classes(names, classes), strict=True) if at >= 0
    ]
    return matched if len(matched) == len(classes) else names


def _parquet_chunks(source: ParquetScores, classes: pd.Index) -> tuple[int, Iterator[FloatArray]]:
    columns = _parquet_columns(source, classes)
    in_class_order = source.columns is not None and (named_classes(columns, classes) < 0).all()
    order = _column_order(range(len(columns)) if in_class_order else columns, classes)

    def chunks() -> Iterator[FloatArray]:
        with open_parquet(source.path) as file:
            for batch in file.iter_batches(rows_per_chunk(len(classes)), columns=columns):
                values = [batch[name].to_numpy(zero_copy_only=False) for name in columns]
                yield _in_class_order(np.stack(values).T, order)

    with open_parquet(source.path) as file:
        return file.metadata.num_rows, chunks()


def _only(positions: IntArray, chunks: Iterator[FloatArray]) -> Iterator[FloatArray]:
    start = 0
    for chunk in chunks:
        first, last = np.searchsorted(positions, [start, start + len(chunk)])
        if last > first:
            yield chunk[positions[first:last] - start]
        start += len(chunk)


def _in_class_order(chunk: Any, order: IntArray) -> FloatArray:
    try:
        if isinstance(chunk, pd.DataFrame):
            chunk = chunk.to_numpy(dtype=float, na_value=np.nan)
        values = np.asarray(chunk.toarray() if is_sparse(chunk) else chunk, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"The scores must be numbers: {error}. Pass probabilities.") from error
    if values.shape[1] == 1:
        return np.where(order == 0, values, 1 - values)
    return values if (np.diff(order) == 1).all() else values[:, order]


def _completed(chunk: FloatArray, sparse: bool) -> FloatArray:
    """Share what top-k scores leave over evenly among the classes that they leave out.

    Dense scores count as top-k if every row is half zeros or more. Up to 30 classes, some row must
    also fall short by more than rounding.
    """
    n_classes = chunk.shape[1]
    if not sparse and chunk[0].all():
        return chunk
    left_out = chunk == 0
    n_left_out, left = left_out.sum(axis=1), 1 - chunk.sum(axis=1)
    short = n_classes > MANY_CLASSES or (left > _tolerance(n_classes)).any()
    if not (sparse or (short and (2 * n_left_out >= n_classes).all())):
        return chunk
    each = np.maximum(left, 0) / np.maximum(n_left_out, 1)
    # If a class that is left out would beat one that is named, these are not the top classes.
    least = chunk.min(axis=1, where=~left_out, initial=1)
    top = (each <= least + _ROUNDING) & (n_left_out < n_classes)
    return np.where(left_out & top[:, None], each[:, None], chunk)


def _tolerance(n_classes: int) -> float:
    return min(_ROUNDING * n_classes, 0.1) + 1e-3


def _probabilities(chunk: FloatArray, names: pd.Index) -> FloatArray:
    """Refuse rows that are not probabilities, and remove rounding error from the others."""
    n_classes = chunk.shape[1]
    with np.errstate(invalid="ignore"):
        totals = chunk @ np.ones(n_classes)
    if not np.isfinite(totals).all():
        raise InputError(
            f"The scores hold NaN or infinity, in rows {listing(names[~np.isfinite(totals)])}. "
            "Score those rows again, or leave them out."
        )
    lowest = chunk.min()
    excess = np.abs(totals - 1)
    if lowest >= 0 and excess.max() < 1e-14:
        return chunk
    invalid = excess > _tolerance(n_classes)
    if lowest < -1e-3:
        invalid |= (chunk < -1e-3).any(axis=1)
    if invalid.any():
        first = chunk[invalid.argmax()]
        raise InputError(
            f"The scores are not probabilities in rows {listing(names[invalid])}: the first runs "
            f"from {first.min():.3g} to {first.max():.3g} and sums to {first.sum():.3g}. Each row "
            "must be non-negative and sum to 1, or hold its top probabilities and zeros. Pass "
            "predict_proba's output, apply a softmax to logits, or pass these numbers as features."
        )
    return (np.maximum(chunk, 0) if lowest < 0 else chunk) / totals[:, None]
