"""Several files as one table, in which a log's rows keep their names when a file is added."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from bayes_decontam._base.verdicts import InputError, count, listing
from bayes_decontam.tables.exports.harness import FAILED, JUDGE, PAIR, QUESTION, REPEAT, ROW, SYSTEM
from bayes_decontam.tables.table import Log, Table


def with_system(table: Table, name: str) -> Table:
    """The table with its system renamed, or with a name before each of its several."""
    column = PAIR[1] if table.log and SYSTEM not in table.names else SYSTEM
    if column in table.names and (own := table.load(column)).nunique() > 1:
        return table.with_column(column, f"{name} " + own.astype("str"))
    return table.with_column(column, name)


def stacked(tables: Sequence[Table], taken: Collection[str] = ()) -> Table:
    """The tables' rows in turn. No row of a log gets a name that is `taken`."""
    head = tables[0]
    for table in tables[1:]:
        _refuse_unlike(head, table)
    table = head if len(tables) == 1 else _joined(tables)
    logs = [each.log for each in tables if each.log]
    if not logs:
        return table
    verdicts = list(dict.fromkeys(name for log in logs for name in log.verdicts))
    shared = [name for name in verdicts if all(name in log.verdicts for log in logs)]
    if not shared:
        raise InputError(
            f"No one scorer judged all of {table.path}: they have {listing(verdicts)}. Fit the "
            "files of each scorer apart."
        )
    text = list(dict.fromkeys(name for log in logs for name in log.text))
    return _named(table, list(dict.fromkeys([shared[0], *verdicts])), text, set(taken))


def _refuse_unlike(head: Table, table: Table) -> None:
    differing = set(head.names) ^ set(table.names)
    if head.log and table.log:
        differing &= {SYSTEM, *PAIR}
    if differing:
        raise InputError(
            f"Only one of {head.path} and {table.path} has the columns "
            f"{listing(sorted(differing))}. Pass files with the same columns, or logs of one kind."
        )


def _joined(tables: Sequence[Table]) -> Table:
    # Messages quote a cell's line, which must then tell its file.
    places = [table.lines.astype(str) + f" in {table.path}" for table in tables]
    index = places[0].append(places[1:])

    def load(name: str) -> pd.Series:
        parts = [t.load(name) if name in t.names else pd.Series("", t.lines) for t in tables]
        if len({part.dtype for part in parts}) > 1:
            parts = [part.astype("str") for part in parts]
        column: pd.Series = pd.concat(parts)
        return column.set_axis(index).rename(name)

    stored = [table.index for table in tables if table.index is not None]
    return replace(
        tables[0],
        path=Path(listing([table.path.name for table in tables], 3).replace("'", "")),
        names=list(dict.fromkeys(name for table in tables for name in table.names)),
        lines=index,
        load=load,
        index=stored[0].append(stored[1:]) if len(stored) == len(tables) else None,
        notes=list(dict.fromkeys(note for table in tables for note in table.notes)),
        streams=False,
    )


def _named(table: Table, verdicts: list[str], text: list[str], taken: set[str]) -> Table:
    frame, notes = table.frame(), list(table.notes)
    if SYSTEM not in frame and (alone := frame[PAIR[0]] == frame[PAIR[1]]).any():
        notes.append(f"Left out {count(alone.sum(), 'row')} in which a system meets itself.")
        frame = frame[~alone]
    who = frame[SYSTEM] if SYSTEM in frame else frame[PAIR[0]] + " v " + frame[PAIR[1]]
    names = who + " | " + frame[QUESTION]
    if REPEAT in frame:
        names += (" | " + frame[REPEAT]).where(frame[REPEAT] != "", "")
    judges = frame[JUDGE] if JUDGE in frame else pd.Series("", frame.index)
    frame[ROW] = names
    for _, own in names.groupby(judges):
        frame.loc[own.index, ROW] = _numbered(own, set(taken))
    if repeats := (frame[ROW] != names).sum():
        notes.append(
            f"A system's question repeats in {count(repeats, 'row')}, read as further runs. If a "
            "file is of another system, name each file's with --systems."
        )
    if judges.nunique() > 1:
        frame, verdicts = _by_judge(frame, verdicts)
        notes.append(
            f"The verdicts are those of {judges.iloc[0]!r}, and a row that it did not judge counts "
            "as its failure. Each further judge has columns of its own."
        )
    frame.insert(0, ROW, frame.pop(ROW))
    log = Log(verdicts, text, next(iter(judges), ""))
    return Table.of(
        table.path, table.layout, frame, row_names=table.row_names, log=log, notes=notes
    )


def _numbered(names: pd.Series, taken: set[str]) -> list[str]:
    found = []
    for plain in names:
        name, run = plain, 1
        while name in taken:
            run += 1
            name = f"{plain} | run {run}"
        taken.add(name)
        found.append(name)
    return found


def _by_judge(frame: pd.DataFrame, verdicts: list[str]) -> tuple[pd.DataFrame, list[str]]:
    """One row for all the judges of an answer."""
    rows = frame.drop_duplicates(ROW).drop(columns=JUDGE)
    names: list[str] = []
    for judge, own in frame.set_index(ROW).groupby(JUDGE, sort=False):
        suffix = f" ({judge})" if names else ""
        for name in verdicts:
            rows[name + suffix] = rows[ROW].map(own[name]).fillna(FAILED)
            names.append(name + suffix)
    return rows, names
