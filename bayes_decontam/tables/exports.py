"""What Label Studio and doccano add to the rows that they export.

Every export becomes a long table, with a row for each annotation.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from bayes_decontam._base.verdicts import InputError, listing
from bayes_decontam.inputs.spelling import choices
from bayes_decontam.tables.table import Layout, Table

_TASK, _ANNOTATOR = "id", "annotator"
_TIMES = ("created_at", "updated_at", "lead_time")
_LABEL_STUDIO = (_TASK, _ANNOTATOR, "annotation_id", *_TIMES, "agreement", "history")
_DOCCANO = (_TASK, _ANNOTATOR, "Comments")


def recognised(table: Table) -> Table:
    """Mark the columns that are a tool's own, if the table is an export."""
    names = set(table.names)
    own: Sequence[str]
    if {_TASK, _ANNOTATOR, "annotation_id"} <= names:
        own = _LABEL_STUDIO
    elif _is_doccano(table):
        own = _DOCCANO
    else:
        return table
    return replace(
        table,
        bookkeeping=[name for name in own if name in names],
        task=_TASK,
        annotator=_ANNOTATOR if _ANNOTATOR in names else None,
    )


def _is_doccano(table: Table) -> bool:
    names = set(table.names)
    return {_TASK, "label"} <= names and not names.isdisjoint({"text", "data", "filename"})


def by_annotator(path: Path, tables: Sequence[Table], layout: Layout) -> Table:
    """Stack doccano's files, each of which is named after its annotator."""
    files = [table.path.name for table in tables]
    if not all(_is_doccano(table) and _ANNOTATOR not in table.names for table in tables):
        raise InputError(
            f"{path} holds several tables ({listing(files)}). Unpack it, and pass one."
        )
    parts = [
        pd.DataFrame({name: table.load(name) for name in table.names}).assign(
            **{_ANNOTATOR: table.path.stem}
        )
        for table in tables
    ]
    frame = pd.concat(parts).fillna("")
    frame.index = pd.RangeIndex(1, len(frame) + 1)
    frame = frame[~frame.index.isin(layout.skip_rows)]
    note = f"Read {listing(files)} as one table, with each file's name under {_ANNOTATOR!r}."
    return Table(
        path=path,
        layout=layout,
        names=list(frame.columns),
        n_rows=len(frame),
        load=lambda name: frame[name],
        notes=[note, *(note for table in tables for note in table.notes)],
    )


def is_task(record: Any) -> bool:
    """Whether this is a task from Label Studio's full JSON."""
    found = record.get("annotations") if isinstance(record, dict) else None
    return (
        isinstance(found, list)
        and isinstance(record.get("data"), dict)
        and all(isinstance(a, dict) and isinstance(a.get("result"), list) for a in found)
    )


def controls(task: Mapping[str, Any]) -> set[str]:
    """The names under which the task was answered."""
    return {name for annotation in task["annotations"] for name, _ in _answers(annotation)}


def _answers(annotation: Mapping[str, Any]) -> Iterator[tuple[str, list[Any]]]:
    for result in annotation["result"]:
        value = result.get("value") if isinstance(result, dict) else None
        if isinstance(value, dict) and "from_name" in result:
            name = str(result["from_name"])
            answers = choices(value) or choices(value.get("text")) or []
            yield f"answer.{name}" if name in _LABEL_STUDIO else name, answers


def annotations(task: Mapping[str, Any], answered: set[str]) -> Iterator[dict[str, Any]]:
    """The task's rows, as JSON-MIN has them. One that nobody answered has a row with no label.

    Imported data under one of the names `answered` get a prefix, so as not to pass for answers.
    """
    finished = [each for each in task["annotations"] if not each.get("was_cancelled")]
    for annotation in finished or [{"result": []}]:
        who = annotation.get("completed_by")
        row = {
            _TASK: task.get("id"),
            _ANNOTATOR: who.get("email", who.get("id")) if isinstance(who, dict) else who,
            "annotation_id": annotation.get("id"),
            **{name: annotation.get(name) for name in _TIMES},
        }
        for name, answers in _answers(annotation):
            row.setdefault(name, []).extend(answers)
        taken = row.keys() | answered
        yield {f"data.{k}" if k in taken else k: v for k, v in task["data"].items()} | row
