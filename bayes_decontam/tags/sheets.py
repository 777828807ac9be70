"""Verified tags, from a table or from the sheet of an audit or a review, as answers on cells."""

from typing import Any

import pandas as pd

from bayes_decontam._base.verdicts import InputError, listing
from bayes_decontam.data.records import UNNAMED
from bayes_decontam.inputs.index import RowIndex
from bayes_decontam.inputs.spelling import name_key, spelling_key
from bayes_decontam.tables.audit_sheet import row_key, row_names
from bayes_decontam.tables.values import as_text
from bayes_decontam.tags.reading import read_verified

TRUE = "true_"
_FEWEST_TICKS = 5


def label_of(given: pd.DataFrame, row: int) -> str:
    """All the tags of the row at this position, as the one label that its key stands for."""
    return "; ".join(sorted(map(str, given.columns[given.iloc[row].to_numpy()]), key=name_key))


def read_answers(
    verified: Any, index: RowIndex, given: pd.DataFrame, picked: str = "auto"
) -> pd.DataFrame:
    """A line for each ``cell`` and ``checker``, with whether the tag is ``present``.

    `verified` may be a list of sheets.
    """
    several = isinstance(verified, list) and {type(each) for each in verified} == {pd.DataFrame}
    parts = [
        read_verified(table, index, given.columns).to_frame("present").assign(checker=checker)
        for each in (verified if several else [verified])
        for checker, table in _by_checker(each, index, given)
    ]
    for part in parts if picked != "true-class" else ():
        # Given tags alone, or missing ones alone, may well be all that was looked at.
        mixed = len(set(given.to_numpy().flat[part.index.to_numpy(int)])) == 2
        if mixed and len(part) >= _FEWEST_TICKS and part["present"].all():
            raise InputError(
                f"{len(part):,} verified cells say that a tag is present, and none beside them "
                "that one is absent. A blank is no answer, so the tags would seem far too common. "
                "Write 0 where a row should not have a tag. If only true tags were collected, "
                'fit with picked="true-class".'
            )
    return counted_once([part.reset_index(names="cell") for part in parts], given)


def counted_once(answers: list[pd.DataFrame], given: pd.DataFrame) -> pd.DataFrame:
    """All these lines, with one answer of a checker for a cell."""
    lines = pd.concat(answers, ignore_index=True)
    checkers = lines["checker"].groupby(lines["checker"].map(name_key)).transform("first")
    lines = lines.assign(checker=checkers).drop_duplicates()
    if len(clash := lines["cell"][lines.duplicated(["cell", "checker"])].to_numpy()):
        raise InputError(
            f"The rows {listing(given.index[clash // given.shape[1]].unique())} were verified "
            "before, with other tags. Keep one answer, and update the fit from before both. If "
            "two people answered, name them in a sheet's column 'checker'."
        )
    return lines


def _by_checker(verified: Any, index: RowIndex, given: pd.DataFrame) -> list[tuple[str, Any]]:
    """A sheet becomes a table of rows by tags for each checker."""
    columns = list(map(spelling_key, verified)) if isinstance(verified, pd.DataFrame) else []
    tags = {spelling_key(tag): tag for tag in given}
    if "row" not in columns or set(columns) <= set(tags):
        return [(UNNAMED, verified)]
    sheet = verified.set_axis(columns, axis=1)
    sheet = sheet[as_text(sheet["row"]).notna()].reset_index(drop=True)
    if {"tag", "true"} <= set(columns):
        named = sheet.assign(tag=_unguarded(sheet["tag"]).map(spelling_key))
        answers = named.pivot(columns="tag", values="true")
    else:
        answers = sheet.filter(regex=f"^{TRUE}").rename(columns=lambda n: n.removeprefix(TRUE))
    if answers.empty:
        raise InputError(
            f"The sheet has no answers under a column such as {TRUE}{given.columns[0]}. Pass that "
            "of an audit or a review of tags, or a table whose index names the rows."
        )
    answers.index = _checked_rows(sheet, index, given)
    checkers = _unguarded(sheet.get("checker", pd.Series(None, sheet.index))).fillna(UNNAMED)
    return [(str(who), own) for who, own in answers.groupby(checkers.to_numpy(), sort=False)]


def _checked_rows(sheet: pd.DataFrame, index: RowIndex, given: pd.DataFrame) -> pd.Index:
    """The rows' names. Their tags must be those that the sheet was made for."""
    written = pd.Series(list(map(str, sheet["row"])))
    names = row_names(written, index.names)
    rows = index.locate(name if (name := names.match(n)) is not None else n for n in written)
    keys = as_text(sheet.get("key", pd.Series(None, sheet.index))).str.lower()
    if "given" in sheet:
        shown = _unguarded(sheet["given"]).fillna("")
        keys = pd.Series(list(map(row_key, index.names[rows], shown)))
    stated = keys.str.fullmatch(r"k[0-9a-f]{8}", na=False)
    if changed := [
        index.names[row]
        for row, key in dict.fromkeys(zip(rows[stated], keys[stated], strict=True))
        if key != key_of(given, row)
    ]:
        raise InputError(
            f"The rows {listing(changed)} had other tags when this sheet was made. It is of "
            "another table or order of rows, or those tags were mended since, which would hide "
            "their errors. Use it with the tags as they were; correct then mends them."
        )
    return index.names[rows]


def key_of(given: pd.DataFrame, row: int) -> str:
    """Stands for the name and the tags of the row at this position."""
    # Indexing would give NumPy's scalars, which print differently inside a tuple.
    (name,) = given.index[row : row + 1]
    return row_key(name, label_of(given, row))


def _unguarded(cells: pd.Series) -> pd.Series:
    return as_text(cells).str.removeprefix("'")
