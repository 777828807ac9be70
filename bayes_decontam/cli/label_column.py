"""A file's labels, with the lines that they are on."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import BoolArray, IntArray
from bayes_decontam._base.verdicts import InputError, listing
from bayes_decontam.inputs.labels import UNKNOWN, match_classes, tally_labels
from bayes_decontam.inputs.spelling import is_failure, joined_labels
from bayes_decontam.tables import Table
from bayes_decontam.tables.table import how_to_skip
from bayes_decontam.tables.values import as_classes


class LabelColumn:
    """The labels in one column, of which `listed` names all the classes if it is not empty.

    Attributes
    ----------
    cells : pandas.Series
        By line. Cells that join several classes are blank.
    notes : list of str
    """

    def __init__(self, table: Table, name: str, listed: Sequence[str]) -> None:
        self.cells = as_classes(table.load(name), table.layout)
        if self.cells.isna().all():
            raise InputError(f"The column {name!r} of {table.path} is empty. Name another --label.")
        self.notes: list[str] = []
        self._path = table.path
        self._leave_out_joined(listed)
        if listed:
            written = [label for label in tally_labels(self.cells) if not is_failure(label)]
            positions = match_classes(written, pd.Index(listed))
            if unknown := [w for w, at in zip(written, positions, strict=True) if at == UNKNOWN]:
                raise InputError(
                    f"{self.locate(unknown)}, which --classes lacks. Correct the label if it is "
                    "mistyped, or list it."
                )
        last = self.cells.iloc[-1]
        if not (table.streams or table.log) and pd.notna(last) and (self.cells == last).sum() == 1:
            self.notes.append(
                f"The class {listing([last])} has one row, the last. If that holds totals or a "
                f"note, {how_to_skip(self.cells.index[-1])}."
            )

    def rows_of(self, names: Collection[Any]) -> BoolArray:
        """Which rows have one of these labels, in any spelling."""
        return self._positions(names) >= 0

    def counts(self, classes: pd.Index) -> IntArray:
        """The number of rows with each label."""
        positions = self._positions(classes)
        return np.bincount(positions[positions >= 0], minlength=len(classes))

    def locate(self, names: Collection[Any]) -> str:
        """The start of a sentence that says where these labels are."""
        found = self.cells[self.rows_of(names)]
        lines = f"Line {found.index[0]}" if len(found) == 1 else f"Lines {listing(found.index)}"
        verb = "has" if len(found) == 1 else "have"
        return f"{lines} of {self._path} {verb} the label {listing(found.unique())}"

    def _positions(self, names: Collection[Any]) -> IntArray:
        codes, written = pd.factorize(self.cells)
        return np.append(match_classes(written.tolist(), pd.Index(list(names))), UNKNOWN)[codes]

    def _leave_out_joined(self, listed: Sequence[str]) -> None:
        """An export is hard to edit, so a few such cells are left out and counted."""
        joined = [name for name in joined_labels(tally_labels(self.cells))[0] if name not in listed]
        rows = self.cells.isin(joined)
        if not rows.any():
            return
        found = f"{self.locate(joined)}, with several classes in one cell."
        otherwise = (
            "If that is a class of its own, list all the classes with --classes. If a row may "
            "have several, pass --tags in place of --label."
        )
        if rows.sum() > self.cells.count() / 2:
            raise InputError(f"{found} Most rows do, but each needs one class. {otherwise}")
        self.notes.append(f"{found} Such rows ({rows.sum():,}) were left out. {otherwise}")
        self.cells = self.cells.mask(rows)
