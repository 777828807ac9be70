"""Candidate sets from lists or a boolean matrix, with the rare ones pooled."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import BoolArray, FloatArray, IntArray, normalise
from bayes_decontam._base.limits import check_matrix, check_scores
from bayes_decontam._base.verdicts import InputError, Verdict, listing
from bayes_decontam.inputs.containers import as_container, is_sparse
from bayes_decontam.inputs.index import RowIndex
from bayes_decontam.inputs.labels import encode_labels, match_classes
from bayes_decontam.inputs.weights import Weights, read_weights

RARE_SETS = "rare sets"
LEAST_ROWS_PER_SET = 5
MOST_MIXTURE_ENTRIES = 20_000


@dataclass(frozen=True, eq=False, repr=False)
class Candidates:
    """The distinct candidate sets, commonest first. A *group* is a common set, or all rare ones.

    Attributes
    ----------
    index : RowIndex
    classes : pandas.Index
    sets : boolean array of shape (sets, classes)
    row_set : array of shape (rows,)
        Each row's position in `sets`.
    findings : tuple of Verdict
    weights : Weights
    """

    index: RowIndex
    classes: pd.Index
    sets: BoolArray
    row_set: IntArray
    findings: tuple[Verdict, ...]
    weights: Weights

    @cached_property
    def set_counts(self) -> FloatArray:
        """The number of rows with each set, by their weights, and never quite zero."""
        return np.maximum(np.bincount(self.row_set, self.weights.mass), 1e-9)

    @cached_property
    def group(self) -> IntArray:
        """Each set's group."""
        n_common = int(np.sum(self.set_counts >= LEAST_ROWS_PER_SET))
        last = min(n_common, MOST_MIXTURE_ENTRIES // len(self.classes))
        return np.minimum(np.arange(len(self.sets)), last)

    @property
    def group_counts(self) -> FloatArray:
        """The number of rows in each group."""
        return np.bincount(self.group, self.set_counts)

    @cached_property
    def group_members(self) -> BoolArray:
        """The classes that each group may hold, of shape (groups, classes)."""
        return np.asarray(np.logical_or.reduceat(self.sets, np.unique(self.group), axis=0))

    @property
    def n_pooled(self) -> int:
        """The number of sets that share the last group."""
        sharing = int(np.sum(self.group == self.group[-1]))
        return sharing if sharing > 1 else 0

    @property
    def group_names(self) -> list[str]:
        """Names such as ``"{cat, dog}"``. A class whose own name holds a comma is quoted."""
        text = np.array([repr(name) if "," in str(name) else str(name) for name in self.classes])
        names = ["{" + ", ".join(text[members]) + "}" for members in self.group_members]
        return [*names[:-1], RARE_SETS] if self.n_pooled else names

    @property
    def support(self) -> FloatArray:
        """Equal shares for each row's candidates, of shape (rows, classes)."""
        return normalise(self.sets.astype(float))[self.row_set]


def read_candidates(
    candidates: Any,
    *,
    classes: Any = None,
    others: Any = (),
    sample_weight: Any = None,
    frequencies: Any = None,
) -> Candidates:
    """Read a collection of class names for each row, or a boolean matrix of rows by classes.

    The first pandas object among `candidates` and `others` names the rows.
    """
    table = candidates
    if not isinstance(table, list | tuple) or _is_boolean_rows(table):
        table = as_container(table, "candidates")
    if isinstance(table, pd.DataFrame) and table.shape[1] == 1:
        table = table.iloc[:, 0]
    is_matrix = getattr(table, "ndim", 1) > 1
    n_rows = table.shape[0] if is_matrix else len(table)
    if n_rows == 0:
        raise InputError("The candidates have no rows. Pass one set of classes for each row.")
    index = RowIndex.of((candidates, *others), n_rows)
    names, matrix, findings = (_read_matrix if is_matrix else _read_lists)(table, classes)

    sizes = matrix.sum(axis=1)
    if (sizes == 0).any():
        raise InputError(
            f"The candidate set is empty in rows {listing(index.names[sizes == 0])}. Each set "
            "must hold the row's true class: list every class for a row of which nothing is "
            "known, or leave the row out."
        )
    if sizes.max() == 1:
        raise InputError(
            "Every row has one candidate, so there is nothing to resolve. If those labels may "
            "be wrong, use decontaminate."
        )
    weights = read_weights(index, sample_weight, frequencies)
    sets, row_set = np.unique(matrix, axis=0, return_inverse=True)
    order = np.argsort(-np.bincount(row_set, weights.mass), kind="stable")
    return Candidates(index, names, sets[order], np.argsort(order)[row_set], findings, weights)


def _is_boolean_rows(rows: list[Any] | tuple[Any, ...]) -> bool:
    return all(
        isinstance(row, list | tuple | np.ndarray)
        and len(row) > 0
        and all(isinstance(value, bool | np.bool_) for value in row)
        for row in rows
    )


def _read_lists(rows: Any, classes: Any) -> tuple[pd.Index, BoolArray, tuple[Verdict, ...]]:
    lists = [list(row) if pd.api.types.is_list_like(row) else [row] for row in rows]
    names = [name for row in lists for name in row]
    if len({len(row) for row in lists}) == 1 and len(lists[0]) > 2 and set(names) <= {0, 1}:
        raise InputError(
            "The candidates are lists of zeros and ones, but lists hold class names. If they "
            "mark the classes, pass np.array(candidates, dtype=bool)."
        )
    labels = encode_labels(names, classes)
    check_matrix(len(labels.classes), "The model of partial labels")
    check_scores(len(lists), len(labels.classes))
    row = np.repeat(np.arange(len(lists)), [len(row) for row in lists])
    matrix = np.zeros((len(lists), len(labels.classes)), dtype=bool)
    matrix[row if labels.labelled is None else row[labels.labelled], labels.given] = True
    spelling = tuple(verdict for verdict in labels.findings if verdict.name == "label_spelling")
    return labels.classes, matrix, spelling


def _read_matrix(table: Any, classes: Any) -> tuple[pd.Index, BoolArray, tuple[Verdict, ...]]:
    n_rows, n_classes = table.shape[:2]
    check_matrix(n_classes, "The model of partial labels")
    check_scores(n_rows, n_classes)
    values = table.toarray() if is_sparse(table) else np.asarray(table)
    if values.ndim > 2 or pd.isna(values).any() or not np.isin(values, (0, 1)).all():
        raise InputError(
            "A table of candidates must hold only True and False, or 1 and 0, with a column for "
            "each class. If it holds class names, pass a list of them for each row: .tolist()."
        )
    unnamed = range(n_classes) if classes is None else classes
    columns: list[Any] = list(table.columns if isinstance(table, pd.DataFrame) else unnamed)
    # A column named -1 is a class, where a label would be no answer.
    listed = sorted(columns) if classes is None and -1 in columns else classes
    names = encode_labels(columns, listed).classes
    if len(names) != n_classes or len(columns) != n_classes:
        raise InputError(
            f"The candidates have {n_classes} columns but the classes are {listing(names, 20)}. "
            "Give each column a name of its own."
        )
    return names, values[:, np.argsort(match_classes(columns, names))].astype(bool), ()
