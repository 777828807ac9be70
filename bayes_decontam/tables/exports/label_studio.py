"""Label Studio's JSON, JSON-MIN and CSV, with a row for each annotation."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from bayes_decontam.inputs.spelling import choices
from bayes_decontam.tables.exports.tool import Row, Tool
from bayes_decontam.tables.table import Table
from bayes_decontam.tables.values import as_text, regions

_TASK, _ANNOTATOR, _ANNOTATION = "id", "annotator", "annotation_id"
_TIMES = ("created_at", "updated_at", "lead_time")
_OWN = (_TASK, _ANNOTATOR, _ANNOTATION, *_TIMES, "agreement", "history")


def _recognise(table: Table, label: str | None) -> Table | None:
    if not {_TASK, _ANNOTATOR, _ANNOTATION} <= set(table.names):
        return None
    answers = table.answers
    if not answers:
        # JSON-MIN and CSV write an answer over the imported field of the same name.
        answers = [name for name in table.names if regions(table.load(name)).size]
        if label is not None:
            unanswered = as_text(table.load(_ANNOTATION)).isna()
            table = table.without_labels(label, unanswered, "was imported, and nobody answered")
    # A person's other answers give their label away.
    own = [*_OWN, *answers]
    return replace(table, bookkeeping=own, answers=answers, task=_TASK, annotator=_ANNOTATOR)


def _is_task(record: Row) -> bool:
    found = record.get("annotations")
    return (
        isinstance(found, list)
        and isinstance(record.get("data"), dict)
        and all(isinstance(a, dict) and isinstance(a.get("result", 0), list | None) for a in found)
    )


def _unnest(records: Sequence[Row]) -> tuple[Iterator[Row], set[str]]:
    annotations = (a for task in filter(_is_task, records) for a in task["annotations"])
    controls = {name for annotation in annotations for name, _ in _answers(annotation)}
    rows = (row for r in records for row in (_rows(r, controls) if _is_task(r) else [r]))
    return rows, controls


def _answers(annotation: Row) -> Iterator[tuple[str, list[Any]]]:
    for result in annotation.get("result") or ():
        value = result.get("value") if isinstance(result, dict) else None
        if isinstance(value, dict) and "from_name" in result:
            name, answers = str(result["from_name"]), choices(value)
            if answers is None:
                # A text area has a list under "text". A box or a span stays whole.
                answers = value["text"] if isinstance(value.get("text"), list) else [value]
            yield f"answer.{name}" if name in _OWN else name, answers


def _rows(task: Row, controls: set[str]) -> Iterator[Row]:
    """The task's rows, as JSON-MIN has them. One that nobody answered has a row with no label.

    Imported data under the name of a control get a prefix, so as not to pass for answers.
    """
    finished = [each for each in task["annotations"] if not each.get("was_cancelled")]
    for annotation in finished or [{}]:
        who = annotation.get("completed_by")
        row = {
            _TASK: task.get("id"),
            _ANNOTATOR: who.get("email", who.get("id")) if isinstance(who, dict) else who,
            _ANNOTATION: annotation.get("id"),
            **{name: annotation.get(name) for name in _TIMES},
        }
        for name, answers in _answers(annotation):
            row.setdefault(name, []).extend(answers)
        taken = row.keys() | controls
        yield {f"data.{k}" if k in taken else k: v for k, v in task["data"].items()} | row


TOOL = Tool(_recognise, _is_task, _unnest)
