"""A review's answers, in a plain sheet that several reviews may write to at once."""

import csv
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from filelock import FileLock

from bayes_decontam._base.verdicts import InputError
from bayes_decontam.data import Data
from bayes_decontam.tables.audit_sheet import row_key
from bayes_decontam.tables.writing import write_csv

CANT_TELL, NONE_OF_THESE = "can't tell", "none of these"
_COLUMNS = ["row", "key", "checker", "true", "remark"]
_LOCK_SECONDS = 10


class Line(NamedTuple):
    """What a checker wrote of a row."""

    true: str
    remark: str = ""


type Lines = dict[tuple[int, str], Line]
"""By the row's position and the checker, oldest first."""


class Sheet:
    """`lines` is only ever replaced, and only by what is on the disk."""

    def __init__(self, path: Path, data: Data) -> None:
        self.path, self._data = path.resolve(), data
        if not self.path.parent.is_dir() or self.path.is_dir():
            raise InputError(
                f"Cannot keep answers in {path}. Name a CSV file in a folder that exists."
            )
        self.lines: Lines = {}
        self._lock = FileLock(self.path.with_name(f".{self.path.name}.lock"), _LOCK_SECONDS)
        self._seen = b""
        self._names: dict[int, tuple[str, str]] = {}
        self.refresh()

    def refresh(self) -> None:
        """Take in what others have written."""
        content = self.path.read_bytes() if self.path.exists() else None
        # If the file is gone, the next answer writes it again, whole.
        if content is not None and content != self._seen:
            self.lines, self._seen = self._parsed(content), content

    @contextmanager
    def editing(self) -> Iterator[Lines]:
        """Yield the latest lines to change. They are on the disk when the block ends."""
        with self._lock:
            self.refresh()
            yield (lines := dict(self.lines))
            cells = [(*self._named(row), who, *line) for (row, who), line in lines.items()]
            table = pd.DataFrame(cells, columns=_COLUMNS, dtype=object)
            write_csv(table, self.path, read_back=("row", "checker", "true"))
            self.lines, self._seen = lines, self.path.read_bytes()

    def _named(self, row: int) -> tuple[str, str]:
        if row not in self._names:
            # Indexing would give NumPy's scalars, which print differently inside a tuple.
            (name,) = self._data.rows.index.labelled_names[row : row + 1]
            self._names[row] = str(name), row_key(name, self._data.labels_at([row])[0])
        return self._names[row]

    def _parsed(self, content: bytes) -> Lines:
        try:
            header, *records = list(csv.reader(io.StringIO(content.decode("utf-8-sig"), ""))) or [
                _COLUMNS
            ]
        except (UnicodeError, csv.Error):
            header, records = [], []
        if header != _COLUMNS:
            raise InputError(
                f"{self.path} is not the sheet of a review, which is a UTF-8 CSV file with the "
                f"columns {','.join(_COLUMNS)}. Save it as one, or name a new file."
            )
        lines: Lines = {}
        position = {name: row for row, (name, _) in self._names.items()}
        for number, record in enumerate(records, 2):
            name, key, checker, true, remark, *_ = (c.removeprefix("'") for c in record + [""] * 5)
            if not true.strip():
                continue
            if name not in position:
                names = self._data.rows.index.labelled_names
                position = {str(each): row for row, each in enumerate(names)}
            if name not in position or self._named(position[name])[1] != key or not checker:
                raise InputError(
                    f"Line {number} of {self.path} is not a checker's answer on a row and label of "
                    "this fit. Use the fit that the sheet was made with, or name a new file."
                )
            lines[position[name], checker] = Line(true, remark)
        return lines
