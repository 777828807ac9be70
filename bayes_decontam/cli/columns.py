"""A file's columns, as flags claim them for one use each."""

import re
import shlex
import textwrap
from argparse import Namespace
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import pandas as pd

from bayes_decontam._base.limits import MAX_LABEL_LENGTH
from bayes_decontam._base.verdicts import InputError, listing
from bayes_decontam.cli.corrected_file import (
    PLANNED,
    VERIFIED_BY,
    added_columns,
    with_fitted_labels,
)
from bayes_decontam.cli.input_files import read_files
from bayes_decontam.inputs.spelling import name_key
from bayes_decontam.tables.values import as_classes, as_feature, as_text

ADDED_ROLE = "left out as added by correct"
_MOST_PRINTED_NAMES = 60


class Columns:
    """The files that the options name. `expected` is a column that each must have.

    `like` is the `source` of a fit that they belong to, and `taken` the names of its other rows.

    Attributes
    ----------
    index : pandas.Index
        The rows' names.
    claimed : dict
        The flag that named each column.
    roles : dict of list
        The columns' names, by what they are read as.
    added : dict
        The columns that ``correct`` added, by their plain names. No flag can claim them.
    notes : list of str
    """

    def __init__(
        self,
        options: Namespace,
        expected: str | None,
        like: Mapping[str, Any] | None = None,
        taken: Collection[str] = (),
    ) -> None:
        self.table, self.systems = read_files(options, expected, like or {}, taken)
        self.roles: dict[str, list[str]] = defaultdict(list)
        self.notes = list(self.table.notes)
        self.added = added_columns(self.table)
        self.claimed: dict[str, str] = dict.fromkeys(self.added.values(), "the command correct")
        if self.added:
            self.roles[ADDED_ROLE] = list(self.added.values())
        self.index: pd.Index = pd.RangeIndex(self.table.n_rows)

    def name_rows(self, column: str | None) -> None:
        """Name the rows by this column, or else by an index that the file stores."""
        if column is not None:
            self.index = self._row_names(self.claim(column, "--id", "row id"))
        elif self.table.index is not None:
            self._take_stored_index(self.table.index)

    @property
    def free(self) -> list[str]:
        """The columns that no flag has claimed."""
        return [name for name in self.table.names if name not in self.claimed]

    def cells(self, names: Iterable[str]) -> pd.DataFrame:
        """These columns as the file has them, by row name."""
        return pd.DataFrame({n: self.table.load(n).set_axis(self.index) for n in names}, self.index)

    def source(self) -> dict[str, Any]:
        """What a report says about the input."""
        return {"file": self.table.path.name, "columns": dict(self.roles), "notes": self.notes}

    def describe(self) -> str:
        """Which columns are used as what, for the terminal."""
        lines = [f"Read {self.table.n_rows:,} rows of {self.table.path}."]
        for role, names in self.roles.items():
            count = f" ({len(names):,})" if len(names) > 3 else ""
            line = f"{role}{count}: {listing(names, _MOST_PRINTED_NAMES)}"
            lines.append(textwrap.fill(line, 96, initial_indent="  ", subsequent_indent="    "))
        return "\n".join([*lines, *self.notes])

    def claim(self, wanted: str, flag: str, role: str) -> str:
        """Find a column, and record its use."""
        name = self.table.find(wanted, flag)
        if name in self.added.values():
            raise InputError(
                f"The column {name!r} was added by the command correct, and an earlier fit's "
                f"guesses are no evidence. For {flag}, name a column that the file had before."
                + " Its verified rows are read without any flag."
                * (role != "tags")
            )
        if name in self.claimed:
            raise InputError(
                f"The column {name!r} is named by both {self.claimed[name]} and {flag}. Give it "
                "one use."
            )
        self.claimed[name] = flag
        self.roles[role].append(name)
        return name

    def matching(self, patterns: Iterable[str], flag: str) -> list[str]:
        """The columns with these names, in which * stands for anything."""
        names = []
        for pattern in patterns:
            wildcard = re.escape(name_key(pattern)).replace(r"\*", ".*")
            matches = [n for n in self.table.names if re.fullmatch(wildcard, name_key(n))]
            if not matches and flag == "--ignore" and self.added:
                continue  # The command correct has left it out.
            if "*" not in pattern or pattern in self.table.names:
                matches = []
            free = [name for name in matches if name not in self.claimed]
            # With nothing left to leave out, --ignore has its way already.
            if matches and not free and flag != "--ignore":
                raise InputError(
                    f"{flag} {shlex.quote(pattern)} matches only columns that have another use "
                    f"({listing(matches)}). Name other columns, or leave {flag} out."
                )
            names += free if matches else [self.table.find(pattern, flag)]
        return list(dict.fromkeys(names))

    def _row_names(self, name: str) -> pd.Index:
        column = self.table.load(name)
        ids = column if column.dtype.kind in "iu" else as_text(column)
        if (unusable := ids.isna() | ids.duplicated()).any():
            raise InputError(
                f"The column {name!r} cannot name the rows: it is blank or repeats itself on "
                f"lines {listing(ids.index[unusable])}. For several rows of one subject, pass "
                f"--groups {shlex.quote(name)} in place of --id."
            )
        names: pd.Index = pd.Index(ids)
        return names

    def read_classes(self, name: str) -> pd.Series:
        """A column of class names, by row name."""
        return as_classes(self.table.load(name), self.table.layout).set_axis(self.index)

    def read_names(self, name: str) -> pd.Series:
        """A column that names rows or annotators, in which surrounding spaces mean nothing."""
        names = self.read_classes(name)
        return as_text(names) if names.dtype == "category" else names

    def read_votes(self, name: str) -> pd.Series:
        """The same, where a judge may have written an essay, which is no answer."""
        cells = self.table.load(name)
        if cells.dtype == "str":
            cells = cells.str[:MAX_LABEL_LENGTH]
        return as_classes(cells, self.table.layout).set_axis(self.index)

    def read_numbers(self, name: str) -> pd.Series:
        """A column in the file's notation for numbers. Other cells stay, to be refused by row."""
        cells = self.table.load(name)
        numbers = as_feature(cells, self.table.layout)
        return (cells if numbers is None else numbers).set_axis(self.index)

    def read_verified(self, name: str | None) -> pd.Series | None:
        """The true classes in a column that is blank for the rows that nobody checked."""
        if name is None:
            return None
        return self._filled(self.claim(name, "--verified-column", "verified"))

    def _filled(self, name: str) -> pd.Series:
        return self.read_classes(name)[as_text(self.table.load(name)).notna().to_numpy()].dropna()

    def put_back_labels(self, name: str) -> None:
        """Undo what was copied over the labels from the columns that ``correct`` added."""
        self.table, n_rows = with_fitted_labels(self.table, name, self.added)
        if n_rows:
            self.notes.append(
                f"{n_rows:,} of the labels had given way to an earlier fit's guess or a checker's "
                "answer, and were put back. The answer describes the labels as they were."
            )

    def earlier_answers(self) -> pd.DataFrame:
        """The checkers' answers that ``correct`` wrote, as a long table."""
        planned = self._filled(self.added[PLANNED]) if PLANNED in self.added else ()
        answers = [
            (row, plain.removeprefix(VERIFIED_BY), true, row in planned)
            for plain, name in self.added.items()
            if plain.startswith(VERIFIED_BY)
            for row, true in self._filled(name).items()
        ]
        return pd.DataFrame(answers, columns=["row", "checker", "true", "planned"], dtype=object)

    def _take_stored_index(self, index: pd.Index) -> None:
        # As text, other names come back from an audit sheet as they went.
        names = index if index.dtype.kind in "iu" else pd.Index([_row_name(n) for n in index])
        if names.is_unique and not names.hasnans:
            self.index = names
            self.notes.append("The rows are named by the index that the file stores.")
        else:
            self.notes.append(
                "The file's index is blank or repeats itself, so the rows are named by their "
                "position, from 0."
            )


def _row_name(name: Any) -> str:
    return " | ".join(map(str, name)) if isinstance(name, tuple) else str(name)
