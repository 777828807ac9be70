"""Verified rows: the answers of one checker, which are taken as true, or of several."""

from collections.abc import Mapping
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam._base.limits import check_classes
from bayes_decontam._base.verdicts import InputError, Verdict, listing
from bayes_decontam.data.additions import with_finding
from bayes_decontam.data.records import UNDECIDED, UNNAMED, UNVERIFIED, Data
from bayes_decontam.data.sample import is_sample, singled_out
from bayes_decontam.inputs.containers import library_of
from bayes_decontam.inputs.labels import (
    BLANK,
    UNKNOWN,
    class_positions,
    find_classes,
    match_classes,
    tally_labels,
)
from bayes_decontam.inputs.pairs import swapped, wins_of
from bayes_decontam.inputs.ratings import numbers, on_grid, rounded_fairly
from bayes_decontam.inputs.spelling import (
    checker_of,
    grade,
    is_error,
    is_remark,
    is_undecided,
    name_key,
    only_choice,
    whole_number,
)
from bayes_decontam.inputs.votes import LONG_COLUMNS

MOST_CHECKERS = 256
_MOST_STEPS, _MOST_ALIKE = 30, 10
# The names that a long table may have for the row, the checker and the answer.
_LONG = list(zip(("row", "checker", "true"), *LONG_COLUMNS, strict=True))
_ROW_NAMES = ("id", "index", "row_id", "idx")
_NOTES = ("note", "comment", "remark")


def with_verified(data: Data, verified: Any) -> Data:
    """Add verified rows to those that `data` has. A blank class means that nobody has checked."""
    data, lines = _coded(*_rounded(data, _at_twins(data, answer_lines(verified))))
    if lines.empty:
        return data
    lines = lines if data.twins is None else _once_a_pair(data.twins, lines)
    rows, names = data.rows, lines.index[lines["true"] >= 0].unique()
    if is_sample(data):
        rows = singled_out(rows, names)
    else:
        lines.index = rows.index.labelled_names[rows.index.locate(lines.index)]
    refuse_several_rows(data, rows.index.locate(names))
    checks = _merged(data.answers, lines)
    n_answers = (checks >= 0).sum(axis=1)
    certain = np.full(len(rows.given), UNVERIFIED, rows.verified.dtype)
    if n_answers.max() < 2:
        true = checks[n_answers > 0].max(axis=1)
        certain[rows.index.locate(true.index)] = true
    elif is_sample(data):
        raise InputError("A fit from Dask takes one answer a row. Settle on one for each.")
    return replace(data, rows=replace(rows, verified=certain), checks=checks)


def answer_lines(verified: Any) -> pd.DataFrame:
    """A line for each answer, indexed by its row: ``checker``, ``true`` and any ``given``."""
    table = _as_table(verified)
    if table.columns.empty or not table.columns.map(str).is_unique:
        raise InputError("verified needs a column for each checker, each with a name of its own.")
    named = {name_key(str(name)): name for name in table}
    row, checker, true = (next((named[n] for n in names if n in named), None) for names in _LONG)
    if row is not None:
        table = table.drop(columns=row).set_axis(pd.Index(table[row].tolist()))
    elif (ids := [named[n] for n in _ROW_NAMES if n in named]) and _is_unnamed(table, ids[0]):
        raise InputError(
            f"verified has a column {ids[0]!r}, and its index only counts its lines. If that "
            "column names the rows, rename it to 'row'. If the index does, drop the column."
        )
    given = {"given": table[named["given"]].to_numpy(object)} if "given" in named else {}
    table = table.drop(columns=[named[name] for name in ("given", "key") if name in named])
    whose: dict[Any, Any] = {name: checker_of(name) for name in table if checker_of(name)}
    if true is not None and (checker is not None or "true" in named):
        who = UNNAMED if checker is None else table[checker].astype("str").fillna(UNNAMED).array
        whose = {true: who, **whose}
    if not whose and (table.columns.empty or ("label" in named and table.shape[1] > 1)):
        raise InputError(
            f"verified has the columns {listing(named.values())}, and labels are no checker's "
            "answers. Name the labels 'given', and the answers 'true' or after their checkers."
        )
    parts: list[pd.DataFrame] = [
        table[name].astype(object).to_frame("true").assign(checker=who, **given)
        for name, who in (whose or {name: str(name) for name in table}).items()
    ]
    return pd.concat(parts)


def _is_unnamed(table: pd.DataFrame, ids: Any) -> bool:
    counting = pd.RangeIndex(len(table))
    return table.index.equals(counting) and not pd.Index(table[ids]).equals(counting)


def _as_table(verified: Any) -> pd.DataFrame:
    if library_of(verified) == "dask" and hasattr(verified, "dropna"):
        verified = (
            verified.dropna(how="all") if verified.ndim == 2 else verified.dropna()
        ).compute()
    if isinstance(verified, Mapping):
        verified = pd.Series(list(verified.values()), index=pd.Index(list(verified)))
    if isinstance(verified, pd.Series):
        verified = verified.to_frame("true")
    if not isinstance(verified, pd.DataFrame):
        raise InputError(
            "verified must be a mapping or a pandas Series from row to true class, such as "
            "dict(zip(rows, classes)), or a pandas DataFrame with a column for each checker, not "
            f"{type(verified).__name__}."
        )
    return verified


def _at_twins(data: Data, lines: pd.DataFrame) -> pd.DataFrame:
    """An answer on a pair's other order goes to the row that stands for both."""
    if data.twins is None:
        return lines
    twin = lines.index.isin(data.twins.index)
    moved = lines[twin].assign(true=swapped(lines["true"][twin]))
    return pd.concat([lines[~twin], moved.set_axis(pd.Index(data.twins[moved.index].tolist()))])


def _once_a_pair(twins: pd.Series, lines: pd.DataFrame) -> pd.DataFrame:
    """A checker's answers on a pair's two orders are one. A verdict stands over "can't tell"."""
    said = lines[["checker", "true"]].assign(row=lines.index.to_flat_index())
    decided = said.groupby(["row", "checker"], sort=False)["true"].transform("max") >= 0
    kept = (~said.duplicated() & ((said["true"] >= 0) | ~decided)).to_numpy()
    twice = said["row"][kept][said[kept].duplicated(["row", "checker"]).to_numpy()]
    if len(differing := twins[twins.isin(twice)]):
        raise InputError(
            f"The rows {listing(zip(differing, differing.index, strict=True))} are one pair in its "
            "two orders, and one checker's answers on them name different winners. Keep one "
            "answer, or write 'tie'. If two people answered, give each a column."
        )
    return lines[kept]


def _rounded(data: Data, lines: pd.DataFrame) -> tuple[Data, pd.DataFrame]:
    """Where the truth is a number, each answer goes to the grid."""
    if data.step is None:
        return data, lines
    true = lines["true"].to_numpy(object, copy=True)
    values = numbers(lines["true"].mask(lines["true"].map(is_undecided)), "verified rows")
    known = ~np.isnan(values)
    row = data.rows.index.locate(lines.index[known])
    true[known] = grid = rounded_fairly(values[known], data.step, row)
    return with_grid(data, grid), lines.assign(true=true)


def with_grid(data: Data, values: FloatArray) -> Data:
    """Make a true class of every step from the least of these and the classes to the greatest."""
    assert data.step is not None
    multiples = np.round(np.append(values, data.true_classes) / data.step)
    if np.ptp(multiples) > _MOST_STEPS:
        raise InputError(
            f"The verified numbers run from {values.min():g} to {values.max():g}, and the fit's "
            f"scale from {data.classes.min():g} to {data.classes.max():g}. Use one scale for all."
        )
    grid = on_grid(np.arange(multiples.min(), multiples.max() + 1), data.step).tolist()
    new = [value for value in grid if value not in data.true_classes]
    return replace(data, new_classes=(*data.new_classes, *new)) if new else data


def _coded(data: Data, lines: pd.DataFrame) -> tuple[Data, pd.DataFrame]:
    """The lines that are not blank, with each class as its position or as `UNDECIDED`."""
    words = [value for value in tally_labels(lines["true"]) if is_undecided(value)]
    position = match_classes(words, data.true_classes)
    words = [word for word, at in zip(words, position, strict=True) if at == UNKNOWN]
    decided = ~lines["true"].isin(words).to_numpy()
    tally = tally_labels(lines["true"][decided])
    _refuse_remarks(data, lines[decided])
    data = _with_new_classes(data, tally)
    if errors := [value for value in tally if is_error(value) and value not in data.true_classes]:
        n_rows = sum(tally[value] for value in errors)
        message = f"{listing(errors)} in verified was read as not checked ({n_rows:,} in all)."
        data = with_finding(data, Verdict("verified_cells", "note", message))
    if words:
        count = np.sum(~decided) + np.sum(data.answers.to_numpy() == UNDECIDED)
        message = (
            f"{listing(words)} is no class ({count:,} in all). Such an answer verifies nothing, "
            "and no audit plan gives the row to that checker again."
        )
        remedy = "If such rows are a class of their own, give it another name, such as 'ambiguous'."
        data = with_finding(data, Verdict("undecided", "note", message, remedy))
    true = np.full(len(lines), UNDECIDED)
    true[decided] = class_positions(lines["true"][decided], data.true_classes, "verified rows")
    return data, lines.assign(true=true)[(true != BLANK) | ~decided]


def _refuse_remarks(data: Data, lines: pd.DataFrame) -> None:
    """Beside the checkers' columns, one of remarks or texts would make a class of each cell."""
    if lines["checker"].nunique() < 2:
        return
    for checker, answers in lines.groupby("checker", sort=False)["true"]:
        said = tally_labels(answers)
        position = match_classes(list(said), data.true_classes)
        unknown = np.array(list(said.values()))[position == UNKNOWN]
        most = 0 if name_key(str(checker)).removesuffix("s") in _NOTES else _MOST_ALIKE
        if (len(unknown) > 1 or unknown.sum() > most) and not (position >= 0).any():
            raise InputError(
                f"The checker {checker!r} in verified names none of the classes, but "
                f"{listing(said, 3)}. Drop the columns that hold no checker's answers."
            )


def _merged(earlier: pd.DataFrame, lines: pd.DataFrame) -> pd.DataFrame:
    """Rows by checkers. Whoever could not tell may still give an answer later."""
    written = earlier.columns.append(pd.Index(lines["checker"])).unique()
    first: dict[str, str] = {}
    spelt = {name: first.setdefault(name_key(name), name) for name in written}
    lines = lines.assign(checker=lines["checker"].map(spelt))
    checkers = earlier.columns.append(pd.Index(lines["checker"])).unique()
    if len(checkers) > MOST_CHECKERS:
        raise InputError(
            f"verified has {len(checkers):,} checkers, and the limit is {MOST_CHECKERS}. Pass so "
            "many people's answers as votes, or to decontaminate_crowd."
        )
    names = earlier.index.append(lines.index).unique() if len(earlier) else lines.index.unique()
    codes = np.full((len(names), len(checkers)), UNVERIFIED, np.int16)
    codes[: len(earlier), : earlier.shape[1]] = earlier
    at = names.get_indexer(lines.index), checkers.get_indexer(pd.Index(lines["checker"]))
    true = lines["true"].to_numpy()
    if (twice := pd.Index(at[0] * len(checkers) + at[1]).duplicated()).any():
        raise InputError(
            f"The index of verified holds duplicates ({listing(lines.index[twice])}). Name each "
            "row once for each checker, and give each checker a column."
        )
    if (changed := (codes[at] >= 0) & (true >= 0) & (codes[at] != true)).any():
        raise InputError(
            f"Rows {listing(lines.index[changed])} were already verified as another class. To "
            "correct them, fit again with the corrected set of verified rows. If these are "
            "another checker's answers, pass them as a DataFrame with that name as its column."
        )
    codes[at] = np.where(codes[at] >= 0, codes[at], true)
    return pd.DataFrame(codes, names, checkers)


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
    if remarks := [name for name in unknown if is_remark(name, data.classes)]:
        raise InputError(
            f"The verified rows hold {listing(remarks)}. Give each row's true class, such as "
            f'{listing(data.classes, 20)}, or "can\'t tell".'
        )
    new = (*data.new_classes, *_class_names(unknown, data))
    check_classes(len(data.classes) + len(new))
    if data.systems is not None:
        wins_of(pd.Index(new))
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
