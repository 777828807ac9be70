"""Text cells as numbers, classes and categories.

The default scorer takes text, so a column of numbers that was read as text would pass for a
category and quietly weaken the answer. A column that is nearly numbers is therefore refused.
"""

import json
import re
import shlex
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from bayes_decontam._base.limits import MAX_LABEL_LENGTH, check_label_lengths
from bayes_decontam._base.verdicts import InputError
from bayes_decontam.inputs.columns import column_roles
from bayes_decontam.inputs.spelling import choices, only_choice, plain, stands_among_numbers
from bayes_decontam.tables.table import Layout, how_to_skip

_MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "inf", "-inf")
_SPACES = " \u00a0\u202f"
# Digits with any marks between them, and perhaps a currency, a bound or a unit around them.
_NUMBER_LIKE = (
    rf"[-+(<>~'$€£¥{_SPACES}]*[.,]?\d[\d.,'’_{_SPACES}]*(?:[eEdD][-+]?\d+)?[^\d\s]{{0,5}}"
)
# Ordinals, and versions such as 1.10.2, whose dots cannot mark thousands.
_NOT_NUMBER = r"\d+(?:st|nd|rd|th)|.*\d\.\d{1,2}\.\d.*"
_MOST_CATEGORIES = 20
_COMPACT_DATE = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])(?:T?\d{6}Z?)?"
_DATE_NAME = r"(?i)(?<![a-z])(?:date|datetime|timestamp)(?![a-z])|_at$"
_MOST_FRACTIONAL_CLASSES = 30
# [[start, end, name], ...], or objects that say where they lie.
REGIONS = (
    r"""\[\s*"?[\[(]\d+,\s*\d+,\s*\\?["']|"""
    r"""(?:\[\s*"?)?\{(?:.*[{ ,])?["'](?:start|start_offset|startOffset|x|left|points|rle)["']:"""
)
BOXES = r"""[{ ,]["'](?:x|left|points|rle)["']:"""


def as_text(column: pd.Series) -> pd.Series:
    """Cells as text without surrounding spaces. Empty ones are missing."""
    text = column.astype("str").str.strip()
    return text.mask(text == "")


def regions(column: pd.Series) -> pd.Series:
    """The cells that hold boxes or spans."""
    return column[column.astype("str").str.match(f"(?:{REGIONS})")]


def as_classes(column: pd.Series, layout: Layout) -> pd.Series:
    """Cells as class names. A list with one choice is that choice, and "007" is not 7."""
    if column.dtype == object and infer_dtype(column) in ("mixed", "string"):
        column = column.map(_choice_as_text, na_action="ignore").astype("str")
    if not _is_text(column):
        return column
    if (marked := regions(column)).size:
        if marked.str.contains(BOXES).any():
            raise InputError(
                f"{_cell(marked)}: boxes or other regions of an image, which are not read. Name a "
                "column with one class for the whole row, or write a line for each box."
            )
        raise InputError(
            f"{_cell(marked)}: spans, which are read only as the --label of an export of doccano "
            "or Label Studio. Pass that, a CoNLL file, or a table with a line for each token."
        )
    if (lengths := column.str.len()).max() > MAX_LABEL_LENGTH:
        long = column[lengths > MAX_LABEL_LENGTH]
        check_label_lengths(long, f"the column {column.name!r}, on line {long.index[0]},")
    codes, written = pd.factorize(column)
    merged, written = pd.factorize(pd.Series(map(only_choice, written), dtype="str"))
    codes = np.append(merged, -1)[codes]
    names = as_text(pd.Series(written)).str.replace("−", "-")
    decimal = re.escape(layout.decimal or ".")
    whole = rf"[-+]?(?:0|[1-9]\d{{0,17}})(?:[.{decimal}]0*)?"
    pointed = names.str.replace(layout.decimal or ".", ".")
    odd = pointed.fillna("0").map(stands_among_numbers).astype(bool)
    if names[~odd].dropna().str.fullmatch(whole).all():
        integers = names.str.extract(r"(-?\d+)", expand=False).astype("Int64")
        if odd.any():
            # Kept as it is written, so that the result says how it was read.
            integers = integers.astype(object).mask(odd, pointed)
        return pd.Series(integers.array.take(codes, allow_fill=True), column.index)
    if len(names) > _MOST_FRACTIONAL_CLASSES and _are_numbers(names.dropna(), layout).all():
        numbers = _parse(names, layout)
        if (numbers % 1 > 0).any():
            # As numbers, so that a measurement is refused for what it is.
            return pd.Series(numbers.array.take(codes, allow_fill=True), column.index)
    return pd.Series(pd.Categorical.from_codes(codes, pd.Index(written)), column.index)


def as_numbers(column: pd.Series, layout: Layout) -> pd.Series:
    """The cells that are numbers, and NaN for all others."""
    text = as_text(column).str.replace("−", "-")
    return _parse(text.where(_are_numbers(text, layout)), layout)


def as_feature(column: pd.Series, layout: Layout) -> pd.Series | None:
    """Cells as numbers if that is what they are meant to be, or else as text; None for dates."""
    if not _is_text(column):
        return column
    text = as_text(column)
    text = text.mask(text.isin([word.strip() for word in layout.missing]))
    present = text[~text.str.lower().isin(_MISSING)].dropna().str.replace("−", "-")
    if present.empty:
        return text
    distinct = present.drop_duplicates()
    if distinct.str.fullmatch(_COMPACT_DATE).all():
        return None
    valid = _are_numbers(present, layout)
    if valid.all():
        _refuse_thousands_as_decimals(distinct, layout)
        numbers = _parse(present, layout).reindex(column.index)
        # Spreadsheets count days from 1900 and Unix seconds from 1970.
        counts_time = numbers.min() > 20_000 and re.search(_DATE_NAME, str(column.name))
        return None if counts_time else numbers
    if "date" in column_roles(present.to_frame()).values():
        return None
    like = present.str.fullmatch(_NUMBER_LIKE) & ~present.str.fullmatch(_NOT_NUMBER)
    # Where one word fills most cells, the rest are measurements only if they are too many to name.
    kinds = like[distinct.index]
    if like.mean() > 0.5 or (kinds.mean() > 0.5 and kinds.sum() > _MOST_CATEGORIES):
        raise _not_numbers(present, valid, like, layout)
    return text


def _choice_as_text(cell: Any) -> str | None:
    found = choices(cell)
    if found is not None and len(found) > 1:
        return json.dumps(list(map(str, found)), ensure_ascii=False)
    choice = only_choice(cell)
    return None if choice is None else str(plain(choice))


def _is_text(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.StringDtype)


def _marks(layout: Layout) -> str:
    """The pattern of the thousands mark; any kind of space stands for the others."""
    if layout.thousands is None:
        return ""
    kinds = next((kinds for kinds in (_SPACES, "'’") if layout.thousands in kinds), None)
    return f"[{kinds}]" if kinds else re.escape(layout.thousands)


def _are_numbers(text: pd.Series, layout: Layout) -> pd.Series:
    point = re.escape(layout.decimal or ".")
    digits = r"[0-9]+"
    if mark := _marks(layout):
        digits = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{mark}[0-9]{{2,3}})*{mark}[0-9]{{3}})"
    return text.str.fullmatch(
        rf"[-+]?(?:{digits}(?:{point}[0-9]*)?|{point}[0-9]+)(?:[eE][-+]?[0-9]+)?"
    )


def _parse(text: pd.Series, layout: Layout) -> pd.Series:
    if mark := _marks(layout):
        text = text.str.replace(mark, "", regex=True)
    return text.str.replace(layout.decimal or ".", ".").astype("float64[pyarrow]").astype(float)


def _refuse_thousands_as_decimals(distinct: pd.Series, layout: Layout) -> None:
    """Refuse 950 beside 1.050, where no decimal mark was stated."""
    dotted = distinct[distinct.str.contains(".", regex=False)]
    if layout.decimal or not 0 < len(dotted) < len(distinct):
        return
    if distinct.str.fullmatch(r"-?(?:\d{1,3}|[1-9]\d{0,2}\.\d{3})").all():
        raise InputError(
            f"{_cell(dotted)}, where the dot may mark thousands or decimals. Pass "
            "--decimal , --thousands . for thousands, or --decimal . for decimals."
        )


def _cell(cells: pd.Series) -> str:
    return f"The column {cells.name!r} holds {cells.iloc[0][:60]!r} on line {cells.index[0]}"


def _not_numbers(
    present: pd.Series, valid: pd.Series, like: pd.Series, layout: Layout
) -> InputError:
    name = shlex.quote(str(present.name))
    otherwise = f"If the column is not numbers, pass --categorical {name} or --ignore {name}."
    if (words := present[~like]).size:
        return InputError(
            f"{_cell(words)}, among numbers. If that stands for a missing value, pass "
            f"--missing={shlex.quote(words.iloc[0][:60])}. If the line holds units, totals or a "
            f"note, {how_to_skip(words.index[0])}. {otherwise}"
        )
    remedy = "Write plain numbers, all in one way and without units."
    if notations := list(_notations(present)):
        choice = " (whichever is meant)" if len(notations) > 1 else ""
        remedy = f"Pass {', or else '.join(notations)}{choice} to read it."
    return InputError(f"{_cell(present[~valid])}, which is not a number. {remedy} {otherwise}")


def _notations(text: pd.Series) -> Iterator[str]:
    """For each decimal mark, the fewest flags under which all the cells are numbers."""
    for decimal in ".,":
        for mark in (None, *",. '_".replace(decimal, "")):
            if _are_numbers(text, Layout(decimal=decimal, thousands=mark)).all():
                yield f"--decimal {decimal}" + (f" --thousands {shlex.quote(mark)}" if mark else "")
                break
