"""A review's answers, in a plain sheet that several reviews may write to at once."""

import csv
import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from filelock import FileLock

from bayes_decontam._base.verdicts import InputError
from bayes_decontam.data import Data
from bayes_decontam.data.picking import sheet_key
from bayes_decontam.tables.writing import write_csv

CANT_TELL, NONE_OF_THESE = "can't tell", "none of these"
_LOCK_SECONDS = 10


class Line(NamedTuple):
    """What a checker wrote of a row."""

    true: str
    remark: str = ""


type Lines = dict[tuple[int, str], Line]
"""By the row's position and the checker, oldest first."""


class Sheet:
    """`lines` is only ever replaced, and only by what is on the disk."""

    # What a line is about, before its key.
    _subject: tuple[str, ...] = ("row",)

    def __init__(self, path: Path, data: Data) -> None:
        self.path, self._data = path.resolve(), data
        if not self.path.parent.is_dir() or self.path.is_dir():
            raise InputError(
                f"Cannot keep answers in {path}. Name a CSV file in a folder that exists."
            )
        self.lines: Lines = {}
        self._lock = FileLock(self.path.with_name(f".{self.path.name}.lock"), _LOCK_SECONDS)
        self._seen = b""
        self._columns = [*self._subject, "key", "checker", "true", "remark"]
        self._named = cache(self._name)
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
            table = pd.DataFrame(cells, columns=self._columns, dtype=object)
            write_csv(table, self.path, read_back=(*self._subject, "checker", "true"))
            self.lines, self._seen = lines, self.path.read_bytes()

    @property
    def names(self) -> pd.Index:
        """Those of the table's rows."""
        return self._data.rows.index.labelled_names

    def subject_of(self, row: int) -> str:
        """What the sheet calls this row of the fit."""
        return ", ".join(self._named(row)[:-1])

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {str(name): row for row, name in enumerate(self.names)}

    def _name(self, row: int) -> tuple[str, ...]:
        """The `_subject` and the key."""
        # Indexing would give NumPy's scalars, which print differently inside a tuple.
        (name,) = self.names[row : row + 1]
        return str(name), sheet_key(self._data, name, self._data.labels_at([row])[0])

    def _position(self, line: dict[str, str]) -> int:
        return self._rows[line["row"]]

    def _parsed(self, content: bytes) -> Lines:
        try:
            records = list(csv.reader(io.StringIO(content.decode("utf-8-sig"), "")))
        except (UnicodeError, csv.Error):
            records = [[]]
        if records and records[0] != self._columns:
            raise InputError(
                f"{self.path} is not the sheet of a review, which is a UTF-8 CSV file with the "
                f"columns {','.join(self._columns)}. Save it as one, or name a new file."
            )
        lines: Lines = {}
        for number, record in enumerate(records[1:], 2):
            cells = [cell.removeprefix("'") for cell in record] + [""] * len(self._columns)
            line = dict(zip(self._columns, cells, strict=False))
            if not line["true"].strip():
                continue
            try:
                row = self._position(line)
            except KeyError:
                row = None
            if row is None or self._named(row)[-1] != line["key"] or not line["checker"]:
                raise InputError(
                    f"Line {number} of {self.path} is not a checker's answer on a row and label of "
                    "this fit. Use the fit that the sheet was made with, or name a new file."
                )
            lines[row, line["checker"]] = Line(line["true"], line["remark"])
        return lines
