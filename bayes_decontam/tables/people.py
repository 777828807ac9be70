"""Several files as one crowd, where each holds one person's answers or one project's."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from bayes_decontam._base.verdicts import InputError
from bayes_decontam.tables.table import Table
from bayes_decontam.tables.values import as_text

# Label Studio gives an upload another address in each project.
_UPLOAD = r"^.*/data/upload/\d+/[0-9a-f]{8}-"
_NEARLY_UNIQUE = 0.8


def as_one_crowd(tables: Sequence[Table], label: str, key: str | None) -> list[Table]:
    """The tables, with the same names for the same tasks. `key` is the column of ``--id``."""
    head = tables[0]
    task = head.task if key is None else head.find(key, "--id")
    if task is None:
        raise InputError(
            "With a file for each annotator, name the column that tells the rows with --id. For "
            "files with a line an answer, pass --long ROW ANNOTATOR ANSWER in place of --label."
        )
    annotator, people = head.annotator or "annotator", _people(tables)
    tasks = [_cells(table, table.find(task, "--id")) for table in tables]
    notes = []
    if key is None and task == "id" and (column := _content(tables, tasks, label)):
        contents = [_cells(table, column) for table in tables]
        tasks = _by_content(tasks, contents, people)
        notes.append(f"The files' tasks were matched by {column!r}.")
    who = [
        _cells(table, annotator) if annotator in table.names else pd.Series(person, own.index)
        for table, own, person in zip(tables, tasks, people, strict=True)
    ]
    said = [pd.DataFrame({0: t, 1: w}).drop_duplicates() for t, w in zip(tasks, who, strict=True)]
    # Everyone who runs their own Label Studio is its annotator 1.
    if all(own.nunique() <= 1 for own in who) and pd.concat(said).dropna().duplicated().any():
        who = [pd.Series(person, own.index) for own, person in zip(who, people, strict=True)]
    if all(own.eq(person).all() for own, person in zip(who, people, strict=True)):
        notes.append("Each file is one annotator's, and gives them its name.")
    shared = [name for name in head.names if all(name in table.names for table in tables)]
    return [
        replace(
            table.with_column(task, own).with_column(annotator, by),
            names=list(dict.fromkeys([*shared, task, annotator])),
            task=task,
            annotator=annotator,
            notes=[*table.notes, *(notes if table is head else ())],
        )
        for table, own, by in zip(tables, tasks, who, strict=True)
    ]


def _people(tables: Sequence[Table]) -> list[str]:
    stems = [table.path.stem for table in tables]
    folders = [table.path.resolve().parent.name for table in tables]
    for names in stems, folders:
        if len(set(names)) == len(names):
            return names
    return [f"{stem} {n}" for n, stem in enumerate(stems, start=1)]


def _cells(table: Table, name: str) -> pd.Series:
    return as_text(table.load(name)).str.replace(_UPLOAD, "", regex=True)


def _content(tables: Sequence[Table], tasks: list[pd.Series], label: str) -> str | None:
    """The column that best tells the tasks apart, unless their numbers agree with it."""
    head, ids, shared = tables[0], pd.concat(tasks, ignore_index=True), {}
    for name in head.names:
        own = name in head.bookkeeping or name == head.find(label, "--label")
        if own or not all(name in table.names for table in tables):
            continue
        cells = [_cells(table, name) for table in tables]
        pairs = zip(cells, tasks, strict=True)
        if all(c.nunique() >= _NEARLY_UNIQUE * t.nunique() and not c.hasnans for c, t in pairs):
            shared[name] = pd.concat([c.drop_duplicates() for c in cells]).duplicated().sum()
    if not shared:
        if ids.nunique() == sum(own.nunique() for own in tasks):
            raise InputError("The files share no task number. Name what joins them with --id.")
        return None
    best = max(shared, key=shared.__getitem__)
    content = pd.concat([_cells(table, best) for table in tables], ignore_index=True)
    one_text = content.groupby(ids).nunique().max() == 1
    by_number = pd.concat([own.drop_duplicates() for own in tasks]).duplicated().sum()
    return None if one_text and by_number >= shared[best] else best


def _by_content(
    tasks: list[pd.Series], contents: list[pd.Series], people: list[str]
) -> list[pd.Series]:
    """Each task's number in the first file that has it. Equal contents match in their order."""
    names: dict[tuple[str, int], str] = {}
    renamed: list[pd.Series] = []
    for own, content, person in zip(tasks, contents, people, strict=True):
        first = content[~own.duplicated()]
        keys = zip(first, first.groupby(first).cumcount(), strict=True)
        new = {
            number: names.setdefault(key, f"{person} {number}" if renamed else number)
            for number, key in zip(own.drop_duplicates(), keys, strict=True)
        }
        renamed.append(own.map(new))
    return renamed
