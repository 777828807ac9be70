"""Dask labels and scores as pieces that hold the same rows."""

from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
from dask.base import compute
from dask.delayed import delayed

from bayes_decontam._base.verdicts import InputError, listing
from bayes_decontam.inputs.containers import as_column, library_of

_LABEL = "__given_label__"
_REMEDY = (
    "Put labels and scores in one frame, or give both an index that names each row once, as "
    "set_index('id') does. If they are in the same order, pass labels.to_dask_array() to match "
    "them by position."
)


def paired_partitions(labels: Any, scores: Any) -> tuple[list[Any], list[Any]]:
    """Delayed pieces of the labels and of the scores. Two frames meet by index, others by order."""
    if _is_frame(labels) and _is_frame(scores):
        column = labels if labels.ndim == 1 else _only_column(labels)
        parts = _joined(scores.to_frame() if scores.ndim == 1 else scores, column)
        return [part[_LABEL] for part in parts], [part.drop(columns=_LABEL) for part in parts]
    if isinstance(labels, pd.Series | pd.DataFrame) and _is_frame(scores):
        raise InputError(
            "pandas labels cannot be aligned with the index of a Dask DataFrame. Make them a "
            "column of that frame, or pass .to_numpy() to match the rows by position."
        )
    score_parts = _partitions(scores)
    label_parts = (
        _partitions(labels) if library_of(labels) == "dask" else [delayed(labels, traverse=False)]
    )
    lengths, label_lengths = _lengths(score_parts, label_parts)
    if sum(lengths) != sum(label_lengths):
        raise InputError(
            f"The scores have {sum(lengths):,} rows but the labels have {sum(label_lengths):,}. "
            "Pass one row for each label, in the same order."
        )
    columns = [delayed(as_column)(part, "labels") for part in label_parts]
    return [part.to_numpy() for part in _recut(columns, label_lengths, lengths)], score_parts


def _joined(table: Any, labels: Any) -> list[Any]:
    """Delayed pieces of the table, with the labels as a column."""
    from dask.dataframe.dask_expr._expr import are_co_aligned

    if are_co_aligned(table.expr, labels.expr):
        # In one graph, or Dask would merge the partitions of each to suit its own columns.
        meta = table._meta.assign(**{_LABEL: labels._meta})
        return _partitions(
            table.map_partitions(
                _join, labels, meta=meta, align_dataframes=False, enforce_metadata=False
            )
        )
    score_parts, label_parts = _partitions(table), _partitions(labels)
    lengths, label_lengths = _lengths(score_parts, label_parts)
    if sum(lengths) == sum(label_lengths):
        pairs = list(zip(score_parts, _recut(label_parts, label_lengths, lengths), strict=True))
        if all(compute(*(scores.index.equals(given.index) for scores, given in pairs))):
            return [delayed(_join)(*pair) for pair in pairs]
    # Equal names then share a partition, where one that repeats cannot go unseen.
    gathered = (
        _partitions(frame.shuffle(on_index=True, npartitions=table.npartitions))
        for frame in (table, labels.to_frame(_LABEL))
    )
    return [
        delayed(_join_by_name)(scores.sort_index(), given[_LABEL])
        for scores, given in zip(*gathered, strict=True)
    ]


def _join(scores: pd.DataFrame, labels: pd.Series) -> pd.DataFrame:
    if scores.index.equals(labels.index):
        return scores.assign(**{_LABEL: labels.array})
    if 0 < len(labels) < len(scores) and labels.index.equals(pd.RangeIndex(len(labels))):
        raise InputError(
            "A partition has fewer labels than scores, and its index only counts the rows, so "
            f"they cannot be paired. {_REMEDY}"
        )
    return _join_by_name(scores, labels)


def _join_by_name(scores: pd.DataFrame, labels: pd.Series) -> pd.DataFrame:
    """Rows of scores that have no label get a blank one."""
    for what, index in (("labels", labels.index), ("scores", scores.index)):
        if not index.is_unique:
            raise InputError(
                "The labels and the scores are partitioned or ordered differently, and the index "
                f"of the {what} repeats {listing(index[index.duplicated()].unique(), 3)}, as one "
                f"that restarts in each partition does. {_REMEDY}"
            )
    positions = labels.index.get_indexer(scores.index)
    if (positions >= 0).sum() < len(labels):
        absent = labels.index[~labels.index.isin(scores.index)]
        raise InputError(
            f"The index of the scores lacks rows of the labels ({listing(absent)}), so their "
            f"partitions cannot be paired. {_REMEDY}"
        )
    # Nullable, or the gaps would turn whole numbers into floats.
    values = labels.convert_dtypes().array if (positions < 0).any() else labels.array
    return scores.assign(**{_LABEL: values.take(positions, allow_fill=True)})


def _recut(parts: list[Any], lengths: list[int], wanted: list[int]) -> list[Any]:
    """The same rows of a Series, in pieces of the wanted lengths."""
    starts, ends = np.cumsum([0, *lengths]), np.cumsum(wanted)
    pieces = []
    for start, end in zip(ends - wanted, ends, strict=True):
        first = min(int(np.searchsorted(starts, start, side="right")) - 1, len(parts) - 1)
        last = max(int(np.searchsorted(starts, end)), first + 1)
        spans = [slice(max(start - starts[at], 0), end - starts[at]) for at in range(first, last)]
        pieces.append(delayed(_gather)(parts[first:last], spans))
    return pieces


def _gather(parts: list[pd.Series], spans: list[slice]) -> Any:
    return pd.concat([part.iloc[span] for part, span in zip(parts, spans, strict=True)])


def _lengths(*collections: list[Any]) -> tuple[list[int], ...]:
    return tuple(compute(*([delayed(len)(part) for part in parts] for parts in collections)))


def _only_column(labels: Any) -> Any:
    if len(labels.columns) != 1:
        raise InputError(f"The labels have {len(labels.columns)} columns. Pass one.")
    return labels[labels.columns[0]]


def _is_frame(values: Any) -> bool:
    return library_of(values) == "dask" and not isinstance(values, da.Array)


def _partitions(collection: Any) -> list[Any]:
    if not isinstance(collection, da.Array):
        return list(collection.to_delayed())
    if collection.npartitions > collection.numblocks[0]:
        collection = collection.rechunk({1: -1})
    return list(collection.to_delayed().ravel())
