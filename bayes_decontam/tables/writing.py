"""CSV that a spreadsheet opens as it was written."""

import re
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from bayes_decontam._base.atomic import atomic_path

# An apostrophe goes before such text. One that is there already is doubled, so it can be undone.
_FORMULA = r"(?!-[\d.,]+(?:[eE][-+]?\d+)?$)\s*[=+\-@']|[\t\r]"
# What a spreadsheet would rewrite as a number or a date: 007, 1-2, 12E3, a long serial number.
_REWRITTEN = r"(?!(?:0|[1-9]\d{0,10})$)\d"


def write_csv(table: pd.DataFrame, path: Path, *, read_back: Collection[str] = ()) -> None:
    """Write the columns unrounded, whole or not at all, so that no cell runs as a formula.

    The columns in `read_back` are also kept from being taken for numbers or dates.
    """
    columns = [
        _guarded(column.map(str), f"{_FORMULA}|{_REWRITTEN}")
        if name in read_back
        else _guarded(column, _FORMULA)
        for name, column in table.items()
    ]
    safe = pd.concat(columns, axis=1).set_axis(
        _guarded(table.columns.to_series(), _FORMULA), axis=1
    )
    with atomic_path(path) as partial:
        # The byte-order mark tells Excel the encoding. Cells are quoted for the characters of the
        # line ending alone, and what follows a bare carriage return would start a row.
        safe.to_csv(partial, index=False, encoding="utf-8-sig", lineterminator="\r\n")


def unguarded(cell: str) -> str:
    """A cell as it was before `write_csv` kept it from running as a formula."""
    return re.sub(f"^'(?={_FORMULA})", "", cell)


def _guarded(column: pd.Series, pattern: str) -> pd.Series:
    if column.dtype.kind in "biuf":
        return column
    risky = re.compile(pattern).match
    cells = [f"'{cell}" if isinstance(cell, str) and risky(cell) else cell for cell in column]
    return pd.Series(cells, column.index, dtype=object)
