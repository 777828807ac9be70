"""The user's names for the rows."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import IntArray
from bayes_decontam._base.verdicts import InputError, listing
from bayes_decontam.inputs.containers import as_container, is_sparse, take_rows
from bayes_decontam.inputs.parquet import as_parquet_scores, stored_index


@dataclass(frozen=True, eq=False)
class RowIndex:
    """Links the rows that the user passed to the labelled rows that a fit holds.

    Attributes
    ----------
    names : pandas.Index
        The names of all input rows: their pandas index, or else their positions.
    labelled : array of shape (labelled rows,) or None
        The positions of the rows that had a label; None if all did.
    by_label : bool
        Whether the names came from a pandas index, so that pandas input is aligned with it.
    """

    names: pd.Index
    labelled: IntArray | None
    by_label: bool

    @classmethod
    def of(cls, inputs: Iterable[Any], n_rows: int, labelled: IntArray | None = None) -> "RowIndex":
        """Name the rows after the first pandas object, or stored index, among the inputs."""
        for values in inputs:
            if isinstance(values, pd.Series | pd.DataFrame) and len(values) == n_rows:
                return cls(values.index, labelled, by_label=True)
            if (file := as_parquet_scores(values)) and file.use_index:
                stored = stored_index(file.path)
                if stored is not None and len(stored) == n_rows:
                    return cls(stored, labelled, by_label=True)
        return cls(pd.RangeIndex(n_rows), labelled, by_label=False)

    @cached_property
    def labelled_names(self) -> pd.Index:
        """The names of the rows that had a label."""
        return self.names if self.labelled is None else self.names[self.labelled]

    def select(self, values: Any, what: str) -> Any:
        """Like `align`, but a frame stays a frame."""
        has_index = self.by_label and isinstance(values, pd.Series | pd.DataFrame)
        values = as_container(values, what)
        if has_index and not values.index.equals(self.names):
            if values.index.equals(self.labelled_names):
                return values
            remedy = "pass .to_numpy() to match the rows by position"
            return values.iloc[self.positions_in(values.index, what, remedy)]
        if self.labelled is not None and values.shape[0] == len(self.labelled):
            return values
        self.check_length(values.shape[0], what)
        return values if self.labelled is None else take_rows(values, self.labelled)

    def align(self, values: Any, what: str) -> Any:
        """Return an array with the values of the labelled rows, in their order.

        pandas input is matched by index if the rows have one, and all else by position.
        `what` names the values in a refusal.
        """
        selected = self.select(values, what)
        return selected if is_sparse(selected) else np.asarray(selected)

    def check_length(self, n_rows: int, what: str) -> None:
        """Refuse values that do not have one entry for each input row."""
        if n_rows != len(self.names):
            raise InputError(
                f"The {what} have {n_rows:,} rows but the labels have {len(self.names):,}. "
                "Pass one row for each label, in the same order."
            )

    def locate(self, row_names: Any) -> IntArray:
        """Return the positions among the labelled rows of the rows with these names."""
        if not self.names.is_unique:
            raise InputError(
                "Rows cannot be named, because the index holds duplicates "
                f"({listing(self.names[self.names.duplicated()].unique())}). Call "
                "reset_index(drop=True) on the input and fit again."
            )
        wanted = row_names if isinstance(row_names, pd.Index) else pd.Index(list(row_names))
        positions = _positions(self.labelled_names, wanted)
        if (positions < 0).any():
            kind = (
                "its index label" if self.by_label else f"its position, 0 to {len(self.names) - 1}"
            )
            raise InputError(
                f"No labelled row is named {listing(wanted[positions < 0])}. A row is named by "
                f"{kind}, and rows with a blank label are not part of the fit."
            )
        return positions

    def positions_in(self, other: pd.Index, what: str, otherwise: str) -> IntArray:
        """Where each labelled row stands in another index. `otherwise` is a second remedy."""
        remedy = f"Give both the same index, or {otherwise}."
        if not (self.names.is_unique and other.is_unique):
            raise InputError(
                f"The {what} and the labels have different indexes, which cannot be aligned "
                f"because they hold duplicates. {remedy}"
            )
        positions = _positions(other, self.labelled_names)
        if (positions < 0).any():
            raise InputError(
                f"The index of the {what} lacks {np.sum(positions < 0):,} of the labels' rows "
                f"({listing(self.labelled_names[positions < 0])}). {remedy}"
            )
        return positions


def _positions(names: pd.Index, wanted: pd.Index) -> IntArray:
    """Where each wanted name stands, or -1."""
    if names.nlevels != wanted.nlevels and wanted.nlevels > 1:
        return np.full(len(wanted), -1)
    return names.get_indexer(wanted)
