"""A file's columns by name, and how the file is laid out."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from bayes_decontam._base.verdicts import InputError, count, listing
from bayes_decontam.inputs.spelling import name_key


@dataclass(frozen=True, kw_only=True)
class Layout:
    """The flags of the same names. None leaves a choice to the reader; lines count from 1."""

    separator: str | None = None
    quotes: Literal["enclose", "text"] | None = None
    decimal: str | None = None
    thousands: str | None = None
    encoding: str = "utf-8"
    header_row: int | None = None
    skip_rows: Collection[int] = ()
    sheet: str | None = None
    missing: Collection[str] = ()
    class_numbers: bool = False

    def __post_init__(self) -> None:
        if self.thousands == (self.decimal or "."):
            raise InputError(
                f"{self.thousands!r} cannot be both the decimal mark and the thousands mark. "
                "Pass --decimal with the other one."
            )


@dataclass(frozen=True)
class Log:
    """A harness's columns of verdicts, the main one first, and of text; and the judge's name."""

    verdicts: Sequence[str]
    text: Sequence[str]
    judge: str = ""


@dataclass(frozen=True, eq=False, kw_only=True)
class Table:
    """A table whose columns are loaded on request.

    Attributes
    ----------
    names : sequence of str
        The columns, without surrounding spaces.
    lines : pandas.Index
        Where each row is in the file.
    load : callable
        Gives a column as it is stored, by line: text, unless the file is Parquet.
    row_names : collection of str
        The columns that only name the rows, such as the index that pandas writes.
    index : pandas.Index or None
        The names of the rows, where a Parquet file stores them.
    bookkeeping : collection of str
        The columns that an annotation tool added, which are no features.
    answers : collection of str
        Those that are known to hold annotators' work.
    task, annotator : str or None
        In such an export, the columns that say what was labelled and by whom. With a column of
        labels they make a long table of answers, a row for each annotation.
    repeats : bool
        Whether the tool may put an item to one annotator again, as it does a gold question.
    split, of_tokens : bool
        Whether spaces alone part the tokens of its texts, and whether each row is a token.
    log : Log or None
        For an evaluation harness's log, none of whose columns is a feature.
    notes : sequence of str
        What the reader decided or passed over.
    streams : bool
        Whether the file is Parquet, from which scores can be read in chunks.
    """

    path: Path
    layout: Layout
    names: Sequence[str]
    lines: pd.Index
    load: Callable[[str], pd.Series]
    row_names: Collection[str] = ()
    index: pd.Index | None = None
    bookkeeping: Collection[str] = ()
    answers: Collection[str] = ()
    task: str | None = None
    annotator: str | None = None
    repeats: bool = False
    split: bool = False
    of_tokens: bool = False
    log: Log | None = None
    notes: Sequence[str] = ()
    streams: bool = False

    @classmethod
    def of(cls, path: Path, layout: Layout, frame: pd.DataFrame, **more: Any) -> "Table":
        """The table of a frame whose index holds the lines."""
        names, load = list(frame.columns), frame.__getitem__
        return cls(path=path, layout=layout, names=names, lines=frame.index, load=load, **more)

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return len(self.lines)

    def frame(self) -> pd.DataFrame:
        """All the columns."""
        return pd.DataFrame({name: self.load(name) for name in self.names})

    def find(self, wanted: str, flag: str) -> str:
        """The column of this name, or else the only one that matches it in any letter case."""
        if wanted in self.names:
            return wanted
        matches = [name for name in self.names if name_key(name) == name_key(wanted)]
        if len(matches) > 1:
            raise InputError(
                f"{flag} {wanted} matches the columns {listing(matches)} of {self.path}. Spell "
                "it exactly as one of them."
            )
        if not matches:
            raise InputError(
                f"{self.path} has no column {wanted!r} for {flag}. Its columns are "
                f"{listing(self.names, 30)}."
            )
        return matches[0]

    def with_column(self, name: str, cells: pd.Series | str) -> "Table":
        """The table with a further column, or with these cells in place of a column's own."""
        column, names = pd.Series(cells, self.lines, name=name), dict.fromkeys([*self.names, name])
        return replace(self, names=[*names], load=lambda n: column if n == name else self.load(n))

    def without_labels(self, name: str, rows: pd.Series, reason: str) -> "Table":
        """The table with a column blank in these rows, and a note that counts them."""
        cells = self.load(name)
        lines = cells.index[rows & (cells.astype("str").fillna("") != "")]
        if lines.empty:
            return self
        note = f"Left out {count(len(lines), 'row')} whose {name!r} {reason}: "
        note += f"line{'s' * (len(lines) > 1)} {listing(lines)}."
        return replace(self.with_column(name, cells.mask(rows)), notes=[*self.notes, note])


def how_to_skip(place: Any) -> str:
    """For an entry of `Table.lines`, which may name a file, and a token or item within the line."""
    line, *_ = str(place).split()
    # The flag would skip that line of every file.
    file = re.search(r" in (.*?)( at \d+)?$", str(place))
    return f"delete line {line} of {file[1]}" if file else f"pass --skip-rows {line}"
