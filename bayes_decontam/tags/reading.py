"""Tables of booleans and lists of tags, as arrays of rows by tags."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_float_dtype, is_scalar

from bayes_decontam._base.arrays import FloatArray
from bayes_decontam._base.verdicts import InputError, listing
from bayes_decontam.inputs.containers import as_container, is_sparse
from bayes_decontam.inputs.index import RowIndex
from bayes_decontam.inputs.spelling import (
    bare,
    choices,
    is_blank,
    is_no_answer,
    is_undecided,
    plain,
    spelling_key,
)
from bayes_decontam.tags.lists import lists_of

MOST_TAGS, MOST_CELLS = 1000, 20_000_000
_WORDS = dict.fromkeys(("1", "1.0", "true", "yes", "y"), 1.0)
_WORDS |= dict.fromkeys(("0", "0.0", "false", "no", "n"), 0.0)


def read_tags(tags: Any, classes: Any) -> tuple[pd.DataFrame, RowIndex]:
    """The given tags, as booleans."""
    names = None if classes is None else _names(classes)
    table = _table(tags, names, "tags")
    if names is not None:
        table = _in_order(table, names, "tags", whole=True)
    table = table.set_axis(_names(table.columns), axis=1)
    _check_size(*table.shape)
    values = _answers(table, "tags")
    if np.isnan(values).any():
        raise InputError(
            f"The tags {listing(table.columns[np.isnan(values).any(axis=0)])} have blank cells. "
            "Fill them with 0 if that means absent, or leave those rows out."
        )
    if not values.any() or values.all():
        raise InputError("No row has a tag, or every row has all. Pass tags that tell rows apart.")
    index = RowIndex.of([tags], len(table))
    return pd.DataFrame(values > 0, index.names, table.columns), index


def read_alike(
    values: Any, index: RowIndex, tags: pd.Index, what: str, *, scores: bool = False
) -> FloatArray:
    """Another table of the same rows and tags, with NaN for a gap."""
    if scores and isinstance(values, list | tuple) and values and np.ndim(values[0]):
        # scikit-learn's predict_proba gives an array of rows by absent and present for each tag.
        by_tag = np.ndim(values[0]) == 2
        lines = np.transpose([np.asarray(each)[:, -1] for each in values]) if by_tag else values
        values = pd.DataFrame(lines).to_numpy()
    table = _in_order(_table(values, tags, what, gaps=True), tags, what, whole=False)
    table = index.select(table if hasattr(values, "iloc") else table.to_numpy(), what)
    if not scores:
        return _answers(pd.DataFrame(table), what)
    try:
        return pd.DataFrame(table).to_numpy(np.float32, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"The {what} must be numbers, one for each row and tag.") from error


def read_verified(verified: Any, index: RowIndex, tags: pd.Index) -> pd.Series:
    """Whether each verified cell is present, by its number: row * tags + tag."""
    what = "verified tags"
    if isinstance(verified, Mapping):
        verified = pd.Series(verified, dtype=object)
    table = _in_order(_table(verified, tags, what, gaps=True), tags, what, whole=False)
    if hasattr(verified, "iloc"):
        rows = index.locate(table.index)
    else:
        index.check_length(len(table), what)
        rows = np.arange(len(table))
    answers = _answers(table, what)
    line, tag = np.nonzero(~np.isnan(answers))
    return pd.Series(answers[line, tag] > 0, rows[line] * len(tags) + tag)


def _is_gap(cell: Any) -> bool:
    return is_blank(cell) or is_no_answer(cell) or is_undecided(cell)


def _check_size(n_rows: int, n_tags: int) -> None:
    if n_tags > MOST_TAGS or n_rows * n_tags > MOST_CELLS:
        raise InputError(
            f"{n_rows:,} rows by {n_tags:,} tags is past the limits of {MOST_TAGS:,} tags and "
            f"{MOST_CELLS:,} cells. Fit the commoner tags, or a random sample of the rows."
        )


def _names(names: Any) -> pd.Index:
    """Numbers or else text, which a file can hold."""
    found = pd.Index([plain(name) for name in names])
    found = found if found.dtype.kind == "i" else found.astype(str)
    if (repeated := found.map(spelling_key).duplicated()).any():
        raise InputError(f"The tags {listing(found[repeated])} occur twice. Name each once.")
    return found


def _table(values: Any, tags: pd.Index | None, what: str, gaps: bool = False) -> pd.DataFrame:
    if isinstance(values, list | tuple):
        flags = [isinstance(row, list | tuple | np.ndarray) and len(row) for row in values]
        # Equally long lists of 0 and 1 are a table; numbered tags would not repeat in a row.
        if len(set(flags)) == 1 and flags[0] > 1 and _are_flags(values):
            values = np.array(values)
        else:
            values = pd.Series(values, dtype=object)
    values = as_container(values, what)
    if is_sparse(values):
        _check_size(*values.shape)
        values = values.toarray()
    if values.ndim == 1:
        column = pd.Series(values)
        name = column.name if tags is None or len(tags) > 1 else tags[0]
        if (tags is None or name in tags) and _is_one_tag(column):
            return column.to_frame(name)
        return _from_lists(column, tags, what, gaps)
    if values.ndim != 2:
        raise InputError(f"The {what} must be a table of rows by tags, or a list for each row.")
    table = pd.DataFrame(values)
    if tags is None or isinstance(values, pd.DataFrame):
        return table
    if table.shape[1] != len(tags):
        raise InputError(
            f"The {what} have {table.shape[1]} columns for {len(tags)} tags. Pass one for each, "
            "or a DataFrame whose columns name them."
        )
    return table.set_axis(tags, axis=1)


def _are_flags(rows: Any) -> bool:
    cells = (cell for row in rows for cell in row)
    return all(is_scalar(cell) and (pd.isna(cell) or cell in (0, 1)) for cell in cells)


def _is_one_tag(column: pd.Series) -> bool:
    """Whether it holds answers or scores, and so no names of tags."""
    if is_float_dtype(column) and (column % 1 > 0).any():
        return True
    return all(_is_gap(cell) or (is_scalar(cell) and bare(cell) in _WORDS) for cell in column)


def _from_lists(cells: pd.Series, tags: pd.Index | None, what: str, gaps: bool) -> pd.DataFrame:
    """A list holds all of a row's tags. A mapping of tag to boolean speaks only of its own.

    A blank cell is a row with no tags, or with `gaps` one of which nothing is said.
    """
    blank = np.array([_is_gap(cell) for cell in cells], dtype=bool)
    said = cells[~blank]
    if len(said) and all(isinstance(c, Mapping) and choices(c) is None for c in said):
        return pd.DataFrame([{} if _is_gap(cell) else cell for cell in cells], cells.index)
    known = {spelling_key(tag): tag for tag in (() if tags is None else tags)}
    lists = pd.Series(lists_of(cells, known, what, blank & gaps), dtype=object).explode().dropna()
    if not all(map(is_scalar, lists)):
        raise InputError(f"The {what} hold objects, spans or nested lists. Pass the tags' names.")
    named = {name: known.setdefault(spelling_key(name), plain(name)) for name in lists.unique()}
    names = pd.Index(sorted(known.values(), key=lambda name: (isinstance(name, str), name)))
    _check_size(len(cells), len(names))
    table = np.zeros((len(cells), len(names)), dtype=bool)
    table[lists.index, names.get_indexer(pd.Index(lists.map(named)))] = True
    found = pd.DataFrame(table, cells.index, names)
    return found.astype(float).mul(np.where(blank, np.nan, 1), axis=0) if gaps else found


def _in_order(table: pd.DataFrame, tags: pd.Index, what: str, *, whole: bool) -> pd.DataFrame:
    keys, own = tags.map(spelling_key), _names(table.columns).map(spelling_key)
    if len(unknown := table.columns[~own.isin(keys)]):
        raise InputError(
            f"The {what} name {listing(unknown)}, but the fit's tags are {listing(tags, 20)}. "
            "Mend the spelling, or list every tag in classes when you fit."
        )
    table = table.set_axis(own, axis=1).reindex(columns=keys, fill_value=0 if whole else np.nan)
    return table.set_axis(tags, axis=1)


def _answers(table: pd.DataFrame, what: str) -> FloatArray:
    """1, 0 or NaN."""
    found = np.empty(table.shape, dtype=np.float32)
    for at, (tag, column) in enumerate(table.items()):
        codes, written = pd.factorize(column.astype(str) if column.dtype == object else column)
        if stray := [w for w in written if bare(w) not in _WORDS and not _is_gap(w)]:
            raise InputError(
                f"The {what} hold {listing(stray, 3)} under {tag!r}. Write 1 or 0, true or false, "
                "or yes or no. Pass lists of tags as one Series, and probabilities as scores "
                "or cut at a threshold."
            )
        found[:, at] = np.array([*(_WORDS.get(bare(w), np.nan) for w in written), np.nan])[codes]
    return found
