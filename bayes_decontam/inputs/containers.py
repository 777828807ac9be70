"""Lists, arrays, sparse matrices, pandas and Polars, brought to a few forms."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import IntArray
from bayes_decontam._base.verdicts import InputError

_VALUES_PER_CHUNK = 500_000
# Narrow chunks then stay in the processor's cache.
_MOST_ROWS_PER_CHUNK = 12_500


def library_of(values: Any) -> str:
    """The top-level package of an object's type, found without importing that package."""
    return type(values).__module__.partition(".")[0]


def is_sparse(values: Any) -> bool:
    """Whether this is a SciPy sparse matrix or array."""
    return type(values).__module__.startswith("scipy.sparse")


def as_container(values: Any, what: str) -> Any:
    """Return a pandas object, a CSR matrix or an array, with one entry for each row.

    Polars and Arrow become pandas with an index that means nothing.
    """
    if isinstance(values, pd.Series | pd.DataFrame):
        return values
    if is_sparse(values):
        return values.tocsr()
    if library_of(values) in ("polars", "pyarrow") and hasattr(values, "to_pandas"):
        return values.to_pandas()
    if library_of(values) == "dask":
        raise InputError(f"The {what} cannot be a Dask collection here. Call .compute() on them.")
    if isinstance(values, np.ndarray) and values.dtype.names:
        return pd.DataFrame(values)
    if isinstance(values, pd.Index | pd.api.extensions.ExtensionArray | np.ma.MaskedArray):
        return pd.Series(values) if values.ndim == 1 else pd.DataFrame(values)
    if isinstance(values, str | set | Mapping) or not hasattr(values, "__len__"):
        raise InputError(
            f"The {what} must be an array, a list or a frame with one entry for each row, "
            f"not {type(values).__name__}."
        )
    if isinstance(values, list | tuple):
        return _from_list(values)
    return np.atleast_1d(np.asarray(values))


def _from_list(values: list[Any] | tuple[Any, ...]) -> Any:
    kinds = set(map(type, values))
    if kinds == {np.ndarray} and len({row.shape for row in values}) == 1:
        return np.stack(values)
    # pandas, because NumPy turns a list that mixes text with numbers or NaN into text.
    if kinds <= {list, tuple} and len(set(map(len, values))) == 1:
        return pd.DataFrame(values, dtype=_dtype_of(chain.from_iterable(values))).to_numpy()
    return pd.Series(values, dtype=_dtype_of(values)).to_numpy()


def _dtype_of(values: Iterable[Any]) -> type | None:
    """The type for pandas to use. It would copy text for each row that shares it."""
    return object if str in set(map(type, values)) else None


def as_column(values: Any, what: str) -> pd.Series:
    """Return one value for each row. A column vector is accepted."""
    values = as_container(values, what)
    if is_sparse(values) or values.shape[1:] not in ((), (1,)):
        raise InputError(
            f"The {what} must hold one value for each row, but have shape {values.shape}. For "
            "one-hot rows or probabilities, pass the class of the largest column; for several "
            "candidate labels in a row, use decontaminate_partial."
        )
    if isinstance(values, pd.DataFrame):
        return values.iloc[:, 0]
    if isinstance(values, pd.Series):
        return values
    flat = values.reshape(-1)
    if flat.dtype.kind == "U":
        import pyarrow

        # pandas would first make a Python string of every row.
        return pd.Series(pyarrow.array(flat).to_pandas())
    if flat.dtype == object:
        return pd.Series(flat, dtype=object, copy=False)
    # pandas cannot index half precision.
    return pd.Series(flat.astype(np.float32) if flat.dtype == np.float16 else flat, copy=False)


def as_frame(features: Any) -> pd.DataFrame:
    """Dense features as a frame; images and the like are flattened."""
    if isinstance(features, np.ndarray):
        features = features.reshape(len(features), -1)
    return pd.DataFrame(features, copy=False).infer_objects()


def take_rows(values: Any, positions: IntArray | slice) -> Any:
    """Select rows by position from anything that `as_container` returns."""
    if isinstance(values, pd.Series | pd.DataFrame):
        return values.iloc[positions]
    return values[positions]


def rows_per_chunk(n_columns: int) -> int:
    """How many rows take a few megabytes at most."""
    return max(1, min(_VALUES_PER_CHUNK // n_columns, _MOST_ROWS_PER_CHUNK))


def row_chunks(n_rows: int, n_columns: int) -> Iterator[slice]:
    """Slices that cover the rows, a few megabytes at a time."""
    step = rows_per_chunk(n_columns)
    return (slice(start, start + step) for start in range(0, n_rows, step))
