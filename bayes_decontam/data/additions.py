"""What the user adds about single rows: verified classes, slices, text and the grades' order."""

from collections.abc import Mapping
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_list_like, is_numeric_dtype

from bayes_decontam._base.arrays import IntArray
from bayes_decontam._base.limits import check_classes
from bayes_decontam._base.verdicts import InputError, Verdict, listing
from bayes_decontam.data.records import UNVERIFIED, Data
from bayes_decontam.data.sample import is_sample, require_every_row, singled_out
from bayes_decontam.inputs.containers import as_column, library_of
from bayes_decontam.inputs.index import RowIndex
from bayes_decontam.inputs.labels import (
    BLANK,
    UNKNOWN,
    class_positions,
    find_classes,
    match_classes,
    tally_labels,
)
from bayes_decontam.inputs.pairing import pairing_verdicts
from bayes_decontam.inputs.spelling import (
    grade,
    is_error,
    is_undecided,
    name_key,
    only_choice,
    whole_number,
)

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


def with_verified(data: Data, verified: Any) -> Data:
    """Add verified rows, a mapping or Series from row to true class, to those that `data` has.

    A blank class means that the row has not been checked.
    """
    rows = data.rows
    if library_of(verified) == "dask" and hasattr(verified, "dropna"):
        verified = verified.dropna().compute()
    if isinstance(verified, Mapping):
        verified = pd.Series(list(verified.values()), index=pd.Index(list(verified)))
    if not isinstance(verified, pd.Series):
        raise InputError(
            "verified must be a mapping or a pandas Series from row to true class, such as "
            f"dict(zip(rows, classes)), not {type(verified).__name__}."
        )
    data, verified = _without_undecided(data, verified)
    tally = tally_labels(verified)
    data = _with_new_classes(data, tally)
    if errors := [value for value in tally if is_error(value) and value not in data.true_classes]:
        n_rows = sum(tally[value] for value in errors)
        message = f"{listing(errors)} in verified was read as not checked ({n_rows:,} in all)."
        data = with_finding(data, Verdict("verified_cells", "note", message))
    true = class_positions(verified, data.true_classes, "verified rows")
    names, true = verified.index[true != BLANK], true[true != BLANK]
    if len(names) == 0:
        return data
    if not names.is_unique:
        raise InputError(
            f"The index of verified holds duplicates ({listing(names[names.duplicated()])}). "
            "Name each row once, by an index without duplicates."
        )
    if is_sample(data):
        rows = singled_out(rows, names)
    positions = rows.index.locate(names)
    refuse_several_rows(data, positions)
    earlier = rows.verified[positions]
    conflicting = (earlier != UNVERIFIED) & (earlier != true)
    if conflicting.any():
        raise InputError(
            f"Rows {listing(names[conflicting])} were already verified as another class. To "
            "correct them, fit again with the corrected set of verified rows."
        )
    merged = rows.verified.copy()
    merged[positions] = true
    return replace(data, rows=replace(rows, verified=merged))


def _without_undecided(data: Data, verified: pd.Series) -> tuple[Data, pd.Series]:
    """Mark the rows whose checker could not tell, unless that answer is one of the classes."""
    words = [value for value in tally_labels(verified) if is_undecided(value)]
    position = match_classes(words, data.true_classes)
    words = [word for word, at in zip(words, position, strict=True) if at == UNKNOWN]
    if not words:
        return data, verified
    undecided = verified.isin(words)
    data = data.marking("undecided", verified.index[undecided])
    message = (
        f"{listing(words)} is no class ({data.marks['undecided'].nunique():,} in all). Such "
        "rows count as unverified, and no audit plan picks them again."
    )
    remedy = "If such rows are a class of their own, give it another name, such as 'ambiguous'."
    return with_finding(data, Verdict("undecided", "note", message, remedy)), verified[~undecided]


def refuse_several_rows(data: Data, positions: IntArray | slice) -> None:
    """Refuse to verify lines that stand for several rows, which need not share a true class."""
    rows = data.rows
    if rows.frequency is None or is_sample(data):
        return
    if len(several := rows.index.labelled_names[positions][rows.frequency[positions] > 1]):
        raise InputError(
            f"Only single rows can be verified, and the lines {listing(several)} stand for "
            "several. Give each row that you check a line of its own, with a frequency of 1."
        )


def _with_new_classes(data: Data, tally: dict[Any, int]) -> Data:
    """Make a true class of each one that verified rows name and no row was given."""
    position = match_classes(list(tally), data.true_classes)
    unknown = {
        value: n for (value, n), at in zip(tally.items(), position, strict=True) if at == UNKNOWN
    }
    if not unknown:
        return data
    unused = [name_key(str(name)) for at, name in enumerate(data.classes) if at not in position]
    respelt = any(get_close_matches(name_key(str(name)), unused, cutoff=0.75) for name in unknown)
    if respelt or (len(unknown) > 1 and not (position >= 0).any()):
        raise InputError(
            f"The verified rows hold {listing(unknown)}, in place of some classes. Use the names "
            f"of the classes: {listing(data.classes, 20)}."
        )
    new = (*data.new_classes, *_class_names(unknown, data))
    check_classes(len(data.classes) + len(new))
    message = f"No row was given {listing(new)}, which verified rows name: each is a true class."
    verdict = Verdict("new_classes", "note", message, "If one is a slip, correct it and fit again.")
    return with_finding(replace(data, new_classes=new), verdict)


def _class_names(tally: dict[Any, int], data: Data) -> list[Any]:
    """Names for new classes, read as labels are: one spelling each, and no joined labels."""
    numbered = is_numeric_dtype(data.classes)
    names = [grade(value) or whole_number(value) if numbered else None for value in tally]
    texts = {
        str(only_choice(value)): n
        for (value, n), number in zip(tally.items(), names, strict=True)
        if number is None
    }
    known = dict.fromkeys(map(str, data.true_classes), 1)
    spelled = [name for name in find_classes(known | texts)[0] if name not in known]
    return [*sorted({number for number in names if number is not None}), *spelled]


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


def with_context(data: Data, columns: Any) -> Data:
    """Keep the start of these columns' cells, to show beside rows that should be checked."""
    cells = require_every_row(data, "Showing columns").index.select(columns, "columns to show")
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
