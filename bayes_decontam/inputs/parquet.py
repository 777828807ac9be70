"""Parquet files: opening them, and the row names that pandas stores in them."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from typing import Any

import pandas as pd

from bayes_decontam._base.verdicts import InputError


@dataclass(frozen=True)
class ParquetScores:
    """Scores in a Parquet file, to be read in chunks.

    Parameters
    ----------
    path : str or path-like
        A local file with one row for each label.
    columns : sequence of str, optional
        The score columns. They are matched to the classes by name if they are named after
        them, and are otherwise taken in class order. By default, the columns that are named
        after the classes.
    use_index : bool, default True
        Whether an index that pandas stored in the file names the rows, as a frame's would.
        Without one, or if it only counts from 0, the rows are in the labels' order.
    """

    path: str | os.PathLike[str]
    columns: Sequence[str] | None = None
    _: KW_ONLY
    use_index: bool = True


def as_parquet_scores(scores: Any) -> ParquetScores | None:
    """The file that these scores are in, if any."""
    if isinstance(scores, str | os.PathLike):
        return ParquetScores(scores)
    return scores if isinstance(scores, ParquetScores) else None


@contextmanager
def open_parquet(path: str | os.PathLike[str]) -> Iterator[Any]:
    """A ``pyarrow.parquet.ParquetFile``. Whatever Arrow cannot read of it is refused."""
    import pyarrow
    from pyarrow import parquet

    try:
        with pyarrow.OSFile(os.fspath(path)) as source:
            # Without a buffer size, Arrow reads each row group whole.
            yield parquet.ParquetFile(source, buffer_size=2**20, pre_buffer=False)
    except (OSError, pyarrow.ArrowException) as error:
        raise InputError(
            f"{path} cannot be read. It is absent, damaged or not a Parquet file ({error})."
        ) from error


def index_columns(schema: Any) -> list[str]:
    """The columns in which pandas stored its index."""
    described = (schema.pandas_metadata or {}).get("index_columns", [])
    return [name for name in described if isinstance(name, str) and name in schema.names]


def stored_index(path: str | os.PathLike[str]) -> pd.Index | None:
    """The index that pandas stored, unless it only counts the rows from 0."""
    with open_parquet(path) as file:
        n_rows, schema = file.metadata.num_rows, file.schema_arrow
        described = (schema.pandas_metadata or {}).get("index_columns", [])
        if columns := index_columns(schema):
            index: pd.Index = file.read(columns).to_pandas().index
        elif described and isinstance(described[0], dict):
            index = pd.RangeIndex(*(described[0][key] for key in ("start", "stop", "step")))
        else:
            return None
    # Other programs copy pandas' description of a range to files with other rows.
    return None if len(index) != n_rows or index.equals(pd.RangeIndex(n_rows)) else index
