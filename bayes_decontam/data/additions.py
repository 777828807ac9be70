"""What the user adds about single rows: slices, text and the grades' order."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_list_like, is_numeric_dtype

from bayes_decontam._base.arrays import IntArray
from bayes_decontam._base.verdicts import InputError, Verdict, listing
from bayes_decontam.data.records import Data
from bayes_decontam.data.sample import require_every_row
from bayes_decontam.inputs.containers import as_column
from bayes_decontam.inputs.index import RowIndex
from bayes_decontam.inputs.labels import (
    match_classes,
)
from bayes_decontam.inputs.pairing import pairing_verdicts

MOST_SLICES = 1000
BLANK_SLICE = "(blank)"
_SHOWN_LENGTH = 300
# Whole numbers in a row are taken for grades if there are this many of them.
_GRADE_COUNTS = range(3, 12)


def with_finding(data: Data, verdict: Verdict) -> Data:
    """Add a finding, in place of any earlier one of its name."""
    others = tuple(each for each in data.findings if each.name != verdict.name)
    return replace(data, findings=(*others, verdict))


def pairing_findings(
    data: Data, labels: Any, scored_by: Any, arguments: Mapping[str, Any]
) -> list[Verdict]:
    """A finding if `arguments` may have met the wrong rows, or else none.

    `scored_by` are the features or scores. If they carry a signal, they met the right rows, and so
    did whatever shares their index.
    """
    rows, indexed = data.rows, pd.Series | pd.DataFrame
    vouched = isinstance(scored_by, indexed) and data.informative
    borrowed = not (isinstance(labels, indexed) or vouched)
    return pairing_verdicts(arguments, rows.index, rows.given, borrowed=borrowed)


def read_slices(by: Any, index: RowIndex) -> tuple[IntArray, pd.Index]:
    """Each row's slice, and their names. A blank value is a slice of its own."""
    column = as_column(index.select(by, "values of by"), "values of by")
    try:
        numbers, values = pd.factorize(column, sort=True)
    except TypeError as error:
        raise InputError(
            "The values of by must be names or numbers of one type. Convert them with .astype(str)."
        ) from error
    if len(values) > MOST_SLICES:
        raise InputError(
            f"by has {len(values):,} different values, and the limit is {MOST_SLICES:,}. Bin a "
            "measurement first, or pass subjects and documents as groups."
        )
    names = pd.Index(values.tolist(), tupleize_cols=False)
    if is_numeric_dtype(names) and not is_bool_dtype(names) and (names % 1 == 0).all():
        names = names.astype(int)
    if (numbers < 0).any() or not is_numeric_dtype(names):
        texts = [str(name).strip() or BLANK_SLICE for name in names] + [BLANK_SLICE]
        merged, distinct = pd.factorize(np.array(texts[: len(names) + (numbers < 0).any()]))
        numbers, names = merged[numbers], pd.Index(distinct.tolist())
    return numbers.astype(np.int32), names


def with_context(data: Data, columns: Any, index: RowIndex | None = None) -> Data:
    """Keep the start of these columns' cells, to show beside rows that should be checked."""
    rows = require_every_row(data, "Showing columns")
    cells = (index or rows.index).select(columns, "columns to show")
    frame = pd.DataFrame(cells).rename(columns=lambda name: "text" if name == 0 else str(name))
    starts = {name: _start(column.astype("str")) for name, column in frame.items()}
    return replace(data, context=pd.DataFrame(starts).reset_index(drop=True))


def _start(text: pd.Series) -> pd.Series:
    return text.mask(text.str.len() > _SHOWN_LENGTH, text.str[:_SHOWN_LENGTH] + "…")


def with_order(data: Data, labels: Any, ordered: Any) -> Data:
    """Record the order of the classes, as stated or as the labels' type shows it."""
    dtype = getattr(labels, "dtype", None)
    numbers = is_numeric_dtype(data.classes) and not is_bool_dtype(data.classes)
    if is_list_like(ordered):
        return _with_scale(data, list(ordered))
    if ordered not in (None, True, False):
        raise InputError(
            f"ordered must be True, False or the grades from lowest to highest, not {ordered!r}."
        )
    if ordered is not False and isinstance(dtype, pd.CategoricalDtype) and dtype.ordered:
        return _with_scale(data, dtype.categories.tolist())
    if ordered is None and numbers:
        # Numbers from 0 are mostly mere names, but no name is a half.
        lowest, n_classes = data.classes.min(), len(data.classes)
        in_a_row = data.classes.max() - lowest == n_classes - 1
        halves = (data.classes % 1 > 0).any()
        ordered = halves or (n_classes in _GRADE_COUNTS and in_a_row and lowest > 0)
    if not ordered:
        return data
    values = pd.to_numeric(data.classes.to_series(), errors="coerce")
    if values.notna().all():
        return replace(data, scale=tuple(values.sort_values().index))
    if data.classes.is_monotonic_increasing:
        raise InputError(
            f"The order of the grades {listing(data.classes, 11)} is not known. List them in "
            "ordered, from lowest to highest."
        )
    return replace(data, scale=tuple(data.classes))


def _with_scale(data: Data, grades: list[Any]) -> Data:
    position = match_classes(grades, data.classes)
    if missing := [name for at, name in enumerate(data.classes) if at not in position]:
        raise InputError(f"ordered lacks the labels {listing(missing)}. List every grade.")
    named = zip(grades, position, strict=True)
    return replace(data, scale=tuple(data.classes[at] if at >= 0 else name for name, at in named))
