"""Dask collections as pieces that hold the same rows."""

from collections.abc import Mapping
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
from dask.base import compute
from dask.delayed import delayed

from bayes_decontam._base.verdicts import InputError, listing
from bayes_decontam.inputs.containers import (
    as_column,
    as_container,
    is_sparse,
    library_of,
    take_rows,
)

LABELS, SCORES = "labels", "scores"
_KEY = "key"
_REMEDY = (
    "Put all the columns in one frame, or give each frame an index that names each row once, as "
    "set_index('id') does. If they are in the same order, call .to_dask_array() on one to match "
    "them by position."
)

type Values = dict[str, Any]


def paired_partitions(inputs: Mapping[str, Any]) -> list[Any]:
    """For each partition, a delayed dict with every input's values for its rows.

    The keys name the inputs in refusals. The scores lead, or else the labels: the others are cut
    and ordered to match. Frames meet by index, and all else by position.
    """
    others, lead = dict(inputs), SCORES if SCORES in inputs else LABELS
    first = others.pop(lead)
    if not _is_frame(first):
        parts = [delayed(_bundle)(part, whats=(lead,)) for part in _partitions(first, lead)]
        return _with_others(parts, others, lead, indexed=False) or _refuse_mixed(inputs)

    from dask.dataframe.dask_expr._expr import are_co_aligned  # It has no public name.

    for what, values in others.items():
        if isinstance(values, pd.Series | pd.DataFrame):
            raise InputError(
                f"pandas {what} cannot be aligned with the index of a Dask DataFrame. Make them a "
                "column of that frame, or pass .to_numpy() to match the rows by position."
            )
    frames = {what: values for what, values in others.items() if _is_frame(values)}
    together = {k: frame for k, frame in frames.items() if are_co_aligned(first.expr, frame.expr)}
    # In one graph, so that what they share is computed once.
    bundled = first.map_partitions(
        _bundle,
        *together.values(),
        whats=(lead, *together),
        meta=(lead, "object"),
        align_dataframes=False,
        enforce_metadata=False,
    )
    # Tuning merges each reading's partitions to suit its own columns, and so parts their rows.
    with dask.config.set({"optimization.tune.active": False} if together else {}):
        parts = _partitions(bundled, lead)
    apart = {what: values for what, values in others.items() if what not in together}
    if in_order := _with_others(parts, apart, lead, indexed=True):
        return in_order
    if len(frames) < len(others):
        _refuse_mixed(inputs)
    # Equal names then share a partition, where one that repeats cannot go unseen.
    gathered = (_shuffled(frame, first.npartitions) for frame in (first, *frames.values()))
    return [
        delayed(_bundle_by_name)(*pieces, whats=(lead, *frames))
        for pieces in zip(*gathered, strict=True)
    ]


def _shuffled(frame: Any, n_parts: int) -> list[Any]:
    from dask.dataframe.dispatch import make_meta

    meta = make_meta(frame)
    table = frame.map_partitions(_keyed, meta=_keyed(meta), enforce_metadata=False)
    pieces = table.shuffle(on=_KEY, npartitions=n_parts).to_delayed()
    return [delayed(_named_like)(piece, meta) for piece in pieces]


def _keyed(piece: Any) -> pd.DataFrame:
    """A table with a hash of each row's name. Dask's own differs with the type of the index."""
    names = piece.index
    if isinstance(names, pd.CategoricalIndex):
        names = pd.Index(np.asarray(names))
    if names.dtype.kind in "mM":
        times: Any = (pd.DatetimeIndex if names.dtype.kind == "M" else pd.TimedeltaIndex)(names)
        names = pd.Index(times.as_unit("us").asi8)
    if names.dtype.kind in "iuf":
        names = pd.Index(names.to_numpy(float, na_value=np.nan))
    # A cluster shuffles only tables whose columns have text for names.
    table = pd.DataFrame(piece)
    table = table.set_axis([str(at) for at in range(table.shape[1])], axis=1)
    return table.assign(**{_KEY: pd.util.hash_pandas_object(names).to_numpy()})


def _named_like(table: pd.DataFrame, meta: Any) -> Any:
    if meta.ndim == 1:
        return table.iloc[:, 0].rename(meta.name)
    return table.drop(columns=_KEY).set_axis(meta.columns, axis=1)


def has_index(values: Any) -> bool:
    """Whether this is a pandas or Dask frame or series."""
    return _is_frame(values) or isinstance(values, pd.Series | pd.DataFrame)


def _with_others(parts: list[Any], others: Values, lead: str, *, indexed: bool) -> list[Any] | None:
    """Add inputs that hold the same rows in the same order; None if their indexes deny that."""
    if not others:
        return parts
    pieces = {what: _partitions(values, what) for what, values in others.items()}
    lengths, *own_lengths = compute(
        [delayed(n_rows_of)(part) for part in parts],
        *([delayed(len)(piece) for piece in each] for each in pieces.values()),
    )
    for what, own in zip(others, own_lengths, strict=True):
        if sum(own) != sum(lengths):
            if indexed and has_index(others[what]):
                return None
            raise InputError(
                f"The {lead} have {sum(lengths):,} rows but the {what} have {sum(own):,}. "
                "Pass one row of each for every row, in the same order."
            )
        pieces[what] = _recut(pieces[what], own, lengths)
    parts = [
        delayed(_extended)(*each, whats=tuple(others))
        for each in zip(parts, *pieces.values(), strict=True)
    ]
    named = (*[lead] * indexed, *(what for what in others if has_index(others[what])))
    if len(named) > 1 and not all(compute(*(delayed(_alike)(part, named) for part in parts))):
        return None
    return parts


def n_rows_of(values: Values) -> int:
    """The length of a partition."""
    return int(next(iter(values.values())).shape[0])


def _extended(values: Values, *pieces: Any, whats: tuple[str, ...]) -> Values:
    return values | dict(zip(whats, pieces, strict=True))


def _alike(values: Values, named: tuple[str, ...]) -> bool:
    return all(values[what].index.equals(values[named[0]].index) for what in named[1:])


def _refuse_mixed(inputs: Mapping[str, Any]) -> Any:
    named = " and ".join(what for what, values in inputs.items() if has_index(values))
    plain = " and ".join(what for what, values in inputs.items() if not has_index(values))
    raise InputError(
        f"The indexes of the {named} differ, so their rows are not in one order, and the {plain} "
        f"have no index to be matched by. {_REMEDY}"
    )


def _bundle(first: Any, *pieces: Any, whats: tuple[str, ...]) -> Values:
    """One partition of several frames that share their partitions."""
    values = {whats[0]: first}
    for what, piece in zip(whats[1:], pieces, strict=True):
        if 0 < len(piece) < len(first) and piece.index.equals(pd.RangeIndex(len(piece))):
            raise InputError(
                f"A partition has fewer {what} than {whats[0]}, and its index only counts the "
                f"rows, so they cannot be paired. {_REMEDY}"
            )
        values[what] = piece if piece.index.equals(first.index) else _by_name(values, piece, what)
    return values


def _bundle_by_name(first: Any, *pieces: Any, whats: tuple[str, ...]) -> Values:
    # Sorted, since a shuffle that is run again may leave the rows in another order.
    values = {whats[0]: first.sort_index()}
    for what, piece in zip(whats[1:], pieces, strict=True):
        values[what] = _by_name(values, piece, what)
    return values


def _by_name(values: Values, piece: Any, what: str) -> Any:
    """The piece in the order of the others. Rows of scores that have no label get a blank one."""
    lead = next(iter(values))
    names = values[lead].index
    for whose, index in ((what, piece.index), (lead, names)):
        if not index.is_unique:
            raise InputError(
                f"The {what} and the {lead} are partitioned or ordered differently, and the index "
                f"of the {whose} repeats {listing(index[index.duplicated()].unique(), 3)}, as one "
                f"that restarts in each partition does. {_REMEDY}"
            )
    present = names.isin(piece.index)
    if what == LABELS:
        lacking, whose, wanted = piece.index[~piece.index.isin(names)], lead, what
    else:
        needed = as_column(values[LABELS], LABELS).notna().to_numpy() if LABELS in values else True
        lacking, whose, wanted = names[needed & ~present], what, lead
    if len(lacking):
        raise InputError(
            f"The index of the {whose} lacks rows of the {wanted} ({listing(lacking)}), so their "
            f"partitions cannot be paired. {_REMEDY}"
        )
    # Nullable, or the gaps would turn whole numbers into floats.
    return (piece if present.all() else piece.convert_dtypes()).reindex(names)


def _recut(parts: list[Any], lengths: list[int], wanted: list[int]) -> list[Any]:
    """The same rows, in pieces of the wanted lengths."""
    starts, ends = np.cumsum([0, *lengths]), np.cumsum(wanted)
    pieces = []
    for start, end in zip(ends - wanted, ends, strict=True):
        first = min(int(np.searchsorted(starts, start, side="right")) - 1, len(parts) - 1)
        last = max(int(np.searchsorted(starts, end)), first + 1)
        spans = [slice(max(start - starts[at], 0), end - starts[at]) for at in range(first, last)]
        pieces.append(delayed(_gather)(parts[first:last], spans))
    return pieces


def _gather(parts: list[Any], spans: list[slice]) -> Any:
    return stacked([take_rows(part, span) for part, span in zip(parts, spans, strict=True)])


def stacked(parts: list[Any]) -> Any:
    """The rows of arrays, or of pandas objects, one after another."""
    return pd.concat(parts) if has_index(parts[0]) else np.concatenate(parts)


def _is_frame(values: Any) -> bool:
    return library_of(values) == "dask" and hasattr(values, "divisions")


def _partitions(collection: Any, what: str) -> list[Any]:
    if _is_frame(collection):
        return list(collection.to_delayed())
    if is_sparse(collection):
        raise InputError(f"The {what} cannot be a sparse matrix. Pass an array or a frame.")
    if not isinstance(collection, da.Array):
        return [delayed(as_container(collection, what), traverse=False)]
    if collection.npartitions > collection.numblocks[0]:
        collection = collection.rechunk({1: -1})
    return list(collection.to_delayed().ravel())
