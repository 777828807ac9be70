"""Several files as one crowd, where each holds one person's answers or one project's."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from bayes_decontam._base.verdicts import InputError, listing
from bayes_decontam.tables.table import Table
from bayes_decontam.tables.values import as_text

# Label Studio gives an upload another address in each project.
_UPLOAD = r"^.*/data/upload/\d+/[0-9a-f]{8}-"
_TASK = "id"


def as_one_crowd(tables: Sequence[Table], label: str, key: str | None) -> list[Table]:
    """The tables, with the same names for the same tasks. `key` is the column of ``--id``."""
    head = tables[0]
    task = head.task if key is None else head.find(key, "--id")
    if task is None:
        raise InputError(
            "With a file for each annotator, name the column that tells the rows with --id. For "
            "files with a line an answer, pass --long ROW ANNOTATOR ANSWER in place of --label."
        )
    annotator, label = head.annotator or "annotator", head.find(label, "--label")
    shared = [name for name in head.names if all(name in table.names for table in tables)]
    numbered = key is None and task == _TASK
    own = (*head.bookkeeping, annotator, label)
    imported = [name for name in shared if numbered and name not in own]
    files = dict(zip(_people(tables), tables, strict=True))
    parts = {}
    for person, table in files.items():
        cells = {name: _cells(table, name) for name in (task, *imported)}
        who = _cells(table, annotator) if annotator in table.names else person
        parts[person] = pd.DataFrame(cells | {annotator: who})
    lines, notes = pd.concat(parts).droplevel(1), []
    if columns := _content(lines.fillna(""), imported) if numbered else []:
        lines[task] = _by_content(lines.fillna(""), columns)
        notes.append(f"The files' tasks were matched by {listing(columns)}.")
    if lines[annotator].groupby(level=0).nunique().max() <= 1:
        if key is None and not _in_common(lines[[task]]):
            raise InputError(
                f"The files share no task, going by {listing(columns or [task])}. Name "
                "the column that joins them with --id."
            )
        # Everyone who runs their own Label Studio is its annotator 1.
        if _in_common(lines[[task, annotator]].dropna()):
            lines[annotator] = lines.index
    if (lines[annotator] == lines.index).all():
        notes.append("Each file is one annotator's, and gives them its name.")
    joined = []
    for person, table in files.items():
        part = replace(table, names=shared, task=task, annotator=annotator)
        for name in task, annotator:
            part = part.with_column(name, lines.loc[[person], name].set_axis(table.lines))
        answers = table.load(table.find(label, "--label"))
        joined.append(replace(part.with_column(label, answers), notes=[*table.notes, *notes]))
    return joined


def _people(tables: Sequence[Table]) -> list[str]:
    stems = [table.path.stem for table in tables]
    folders = [table.path.resolve().parent.name for table in tables]
    for names in stems, folders:
        if len(set(names)) == len(names):
            return names
    return [f"{stem} {n}" for n, stem in enumerate(stems, start=1)]


def _cells(table: Table, name: str) -> pd.Series:
    cells = as_text(table.load(table.find(name, "--id"))).str.normalize("NFC")
    # pandas writes 1.0 for 1 in a column with gaps.
    return cells.str.replace(_UPLOAD, "", regex=True).str.replace(r"^(\d+)\.0$", r"\1", regex=True)


def _in_common(lines: pd.DataFrame) -> int:
    """How often a file has a line that an earlier file has. The index names the files."""
    return len(lines.reset_index().drop_duplicates()) - len(lines.drop_duplicates())


def _content(lines: pd.DataFrame, imported: list[str]) -> list[str]:
    """The columns that best tell the tasks apart, or none if their numbers do as well."""
    if not imported:
        raise InputError(
            "The files share no imported column. If their numbers agree, pass --id id."
        )
    n_tasks = lines[_TASK].groupby(level=0).nunique()
    apart = (lines[imported].groupby(level=0).nunique().div(n_tasks, axis=0) >= 0.5).all()
    ranked = sorted(imported, key=lambda name: (not apart[name], -_in_common(lines[[name]])))
    best = ranked[:1]
    # A further column may be the second half of a task, or a person's other answer.
    for name in ranked[1:]:
        if _in_common(lines[[*best, name]]) > _in_common(lines[best]):
            best.append(name)
    same_content = not lines[[_TASK, *best]].drop_duplicates()[_TASK].duplicated().any()
    if same_content and _in_common(lines[[_TASK]]) >= _in_common(lines[best]):
        return []
    if 2 * len(lines[best].drop_duplicates()) < n_tasks.max():
        raise InputError(
            f"The files number their tasks differently, and {listing(best)} repeats too often to "
            "join them. Name the column that joins them with --id."
        )
    return best


def _by_content(lines: pd.DataFrame, columns: list[str]) -> pd.Series:
    """Each task's number in the first file that has it. Equal contents match in their order."""
    person, number = lines.index.to_series(), lines[_TASK]
    content = lines.groupby(columns).ngroup()
    turn = lines.groupby([person, number], sort=False).ngroup().groupby([person, content])
    names = number.where(person == person.iloc[0], person + " " + number)
    return names.groupby([content, turn.rank(method="dense")]).transform("first")
