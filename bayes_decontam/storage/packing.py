"""Values as JSON and netCDF groups, and back, with no pickle.

A value is a JSON scalar, a list, tuple or mapping of values, a NumPy or CSR array, a pandas Index,
Series or DataFrame, an xarray Dataset, a scorer, or a dataclass of values that `saved_types` lists.
Each but the scalars is described by ``{its kind: its content}``.
"""

import io
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import xarray as xr
from numpy.typing import NDArray
from scipy import sparse

from bayes_decontam._base.verdicts import InputError
from bayes_decontam.scorer import Scorer
from bayes_decontam.storage.format_2 import partial_fit
from bayes_decontam.storage.saved_types import CACHED, TYPES


class UnknownTypeError(LookupError):
    """A description names a type that this release does not have."""


def pack(value: Any, name: str, groups: dict[str, xr.Dataset]) -> Any:
    """Describe a value in JSON's types, and add its arrays to `groups` under names from `name`."""

    def each(**parts: Any) -> dict[str, Any]:
        return {key: pack(part, f"{name}.{key}".lstrip("."), groups) for key, part in parts.items()}

    match value:
        case np.generic():
            return value.item()
        case None | bool() | int() | float() | str():
            return value
        case list() | tuple():
            items = [pack(item, f"{name}.{n}", groups) for n, item in enumerate(value)]
            return {"list" if isinstance(value, list) else "tuple": items}
        case xr.Dataset():
            groups[name] = value
            return {"dataset": name}
        case np.ndarray():
            dims = [f"axis_{axis}" for axis in range(value.ndim)]
            groups[name] = xr.Dataset({"values": (dims, value)})
            return {"array": name}
        case sparse.csr_array():
            parts = value.data, value.indices, value.indptr
            return {"sparse": each(parts=parts, shape=value.shape)}
        case pd.Index():
            kind, content = _index_parts(value)
            return {kind: each(**content)}
        case pd.Series():
            return {"series": each(frame=value.to_frame(0), name=value.name)}
        case pd.DataFrame():
            return {"frame": each(parquet=_as_parquet(value), axes=list(value.axes))}
        case Scorer():
            return {"scorer": each(archive=np.frombuffer(value.to_bytes(), np.uint8))}
        case Mapping():
            return {"mapping": each(keys=list(value), values=list(value.values()))}
    record = next((each for each in type(value).__mro__ if each in TYPES), None)
    if record is None:
        raise TypeError(f"{name or 'The result'} is a {type(value)}, which saved_types lacks.")
    names = [field.name for field in fields(record)]
    # A result's draws are the file's own groups, where ArviZ finds them.
    members = {key: getattr(value, key) for key in names if name or key != "idata"}
    for key in CACHED.get(record, ()):
        # What is refused at this size is refused after loading too.
        with suppress(InputError):
            members[key] = getattr(value, key)
    return {record.__name__: each(**members)}


def unpack(description: Any, groups: Mapping[str, xr.Dataset], **others: Any) -> Any:
    """Rebuild what `pack` described. `others` are fields of a dataclass that were kept apart."""
    if not isinstance(description, dict):
        return description
    ((kind, content),) = description.items()
    match kind:
        case "list" | "tuple":
            items = [unpack(item, groups) for item in content]
            return items if kind == "list" else tuple(items)
        case "dataset":
            return groups[content]
        case "array":
            return groups[content]["values"].to_numpy()
    parts = {key: unpack(part, groups) for key, part in content.items()}
    match kind:
        case "sparse":
            return sparse.csr_array(parts["parts"], parts["shape"])
        case "range":
            return pd.RangeIndex.from_range(range(*parts["ends"]), name=parts["name"])
        case "objects":
            return _objects(parts["items"], parts["name"])
        case "index":
            return as_index(from_parquet(parts["parquet"])).set_names(parts["names"])
        case "levels":
            return pd.MultiIndex(**parts)
        case "categories":
            return pd.Index(pd.Categorical.from_codes(**parts["coded"]), name=parts["name"])
        case "tuples":
            tuples = list(zip(*parts["columns"], strict=True)) or [()] * parts["length"]
            return _objects(tuples, parts["name"])
        case "by_type":
            each_type = list(map(iter, parts["parts"]))
            return _objects((next(each_type[at]) for at in parts["types"]), parts["name"])
        case "series":
            return parts["frame"][0].rename(parts["name"])
        case "frame":
            index, columns = parts["axes"]
            return from_parquet(parts["parquet"]).set_axis(index).set_axis(columns, axis=1)
        case "scorer":
            return Scorer.from_bytes(parts["archive"].tobytes())
        case "mapping":
            return dict(zip(parts["keys"], parts["values"], strict=True))
    record = next((each for each in TYPES if each.__name__ == kind), None)
    if record is None:
        raise UnknownTypeError(kind)
    cached = {key: parts.pop(key) for key in CACHED.get(record, ()) if key in parts}
    if kind == "PartialFit" and "data" not in parts:
        return partial_fit(**parts, **others)
    value = record(**parts, **others)
    vars(value).update(cached)
    return value


def _index_parts(names: pd.Index) -> tuple[str, dict[str, Any]]:
    """The kind of an index and its parts. What Parquet cannot hold is split until it can."""
    name = {"name": names.name}
    if isinstance(names, pd.RangeIndex):
        return "range", name | {"ends": (names.start, names.stop, names.step)}
    if isinstance(names, pd.MultiIndex):
        used = names.remove_unused_levels()
        return "levels", {key: list(getattr(used, key)) for key in ("levels", "codes", "names")}
    if isinstance(names, pd.CategoricalIndex):
        coded = {key: getattr(names, key) for key in ("codes", "categories", "ordered")}
        return "categories", name | {"coded": coded}
    if isinstance(names.dtype, pd.ArrowDtype) and pa.types.is_dictionary(names.dtype.pyarrow_dtype):
        names = names.astype(pd.ArrowDtype(names.dtype.pyarrow_dtype.value_type))
    if names.dtype == object and names.inferred_type != "string":
        if all(isinstance(each, int | float | str | None) for each in names):
            return "objects", name | {"items": names.tolist()}
        forms = [
            (type(each), isinstance(each, tuple) and len(each), str(getattr(each, "tzinfo", "")))
            for each in names
        ]
        types, found = pd.factorize(_objects(forms))
        if len(found) > 1:
            parts = [names[types == at] for at in range(len(found))]
            return "by_type", name | {"types": types, "parts": parts}
        if isinstance(names[0], tuple):
            columns = list(map(_objects, zip(*names, strict=True)))
            return "tuples", name | {"columns": columns, "length": len(names)}
        names = pd.Index(names.tolist(), name=names.name)
    return "index", {"parquet": _as_parquet(names.to_frame(index=False)), "names": [names.name]}


def _objects(items: Iterable[Any], name: Any = None) -> pd.Index:
    return pd.Index(list(items), dtype=object, name=name, tupleize_cols=False)


def _as_parquet(frame: pd.DataFrame) -> NDArray[np.uint8]:
    """Parquet keeps what netCDF loses of a column: gaps, categories and time zones."""
    numbered = frame.set_axis(list(map(str, range(frame.shape[1]))), axis=1)
    try:
        return np.frombuffer(numbered.to_parquet(index=False), dtype=np.uint8)
    except (TypeError, ValueError, NotImplementedError) as error:
        raise InputError(
            f"An index or a column cannot be saved ({error}). Give it one type, for instance with "
            "index.astype(str), and fit again."
        ) from error


def from_parquet(content: NDArray[np.uint8]) -> pd.DataFrame:
    """The table in these bytes."""
    return pd.read_parquet(io.BytesIO(content.tobytes()))


def as_index(levels: pd.DataFrame) -> pd.Index:
    """An index with a level for each column."""
    return levels.set_index(list(levels.columns)).index
