"""Mechanical Turk's batches: a line an assignment, which may answer several items."""

import json
import re
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import pandas as pd

from bayes_decontam._base.verdicts import InputError, count, listing
from bayes_decontam.tables.exports.harness import digest
from bayes_decontam.tables.exports.tool import Tool
from bayes_decontam.tables.table import Table, how_to_skip
from bayes_decontam.tables.values import as_text

QUESTION = "question"
_HIT, _WORKER, _STATUS = "HITId", "WorkerId", "AssignmentStatus"
_PACKED = "Answer.taskAnswers"
_LONGEST_NAME = 250


def may_pack(header: Collection[str], name: str) -> bool:
    """Whether `unpacked` may give a file with this header a column of this name."""
    return name.lower().startswith("answer.") and _PACKED in map(str.strip, header)


def unpacked(table: Table, label: str | None) -> Table:
    """With a column for each field of a crowd-form, which writes them all as JSON in one."""
    if _PACKED not in table.names:
        return table
    forms = []
    for line, cell in as_text(table.load(_PACKED)).fillna("{}").items():
        try:
            parts = json.loads(cell)
            forms.append({name: own for part in parts for name, own in part.items()})
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            raise InputError(
                f"{_PACKED} holds {cell[:60]!r} on line {line}, which is no JSON list of a form's "
                f"fields. Download the batch again, or {how_to_skip(line)}."
            ) from error
    table = replace(table, names=[name for name in table.names if name != _PACKED])
    for name in dict.fromkeys(name for form in forms for name in form):
        fields = [form.get(name) for form in forms]
        options = {option for own in fields if isinstance(own, dict) for option in own}
        cells = [_answer(own, alone=len(options) == 1) for own in fields]
        table = table.with_column(f"Answer.{name}", pd.Series(cells, table.lines, "str"))
    if label is not None:
        table.find(label, "--label")
    return table


def _answer(field: Any, *, alone: bool) -> str:
    """A classifier's label, the options that are ticked, or whether a box on its own is."""
    if isinstance(field, dict) and {type(each) for each in field.values()} == {bool}:
        field = any(field.values()) if alone else [name for name in field if field[name]]
    elif isinstance(field, dict):
        field = field.get("label", field.get("labels", field))
    if isinstance(field, list) and all(isinstance(each, str) for each in field[:1]):
        field = field if len(field) > 1 else "".join(field)
    if field is None or isinstance(field, str):
        return field or ""
    return json.dumps(field, ensure_ascii=False)


def _recognise(table: Table, label: str | None) -> Table | None:
    answers = [name for name in table.names if name.startswith("Answer.")]
    if not (answers and {_HIT, _WORKER, _STATUS} <= set(table.names)):
        return None
    inputs = [name for name in table.names if name.startswith("Input.")]
    rejected = as_text(table.load(_STATUS)) == "Rejected"
    for name in answers:
        # How Mechanical Turk writes a box that was left empty.
        table = table.with_column(name, table.load(name).replace("{}", ""))
    if label is None and (items := _by_item(table, inputs, answers, rejected)):
        return items
    if label in answers:
        table = table.without_labels(label, rejected, "is of a rejected assignment")
    own = [name for name in table.names if name not in inputs]
    return replace(table, bookkeeping=own, answers=answers, task=_HIT, annotator=_WORKER)


def _pairs(inputs: list[str], answers: list[str]) -> dict[str, list[str]]:
    """Each answer's inputs: that of its name, and the others with a number that it alone has."""

    def numbered(names: list[str], like: str) -> list[str]:
        number = re.findall(r"\d+", like)
        return [name for name in names if number and re.findall(r"\d+", name) == number]

    named = {answer: f"Input.{_question(answer)}" for answer in answers}
    free = [name for name in inputs if name not in named.values()]
    pairs = {
        answer: [name] * (name in inputs)
        + (numbered(free, answer) if len(numbered(answers, answer)) == 1 else [])
        for answer, name in named.items()
    }
    return {answer: own for answer, own in pairs.items() if own}


def _question(answer: str) -> str:
    return answer.removeprefix("Answer.").removesuffix(".label")


def _by_item(
    table: Table, inputs: list[str], answers: list[str], rejected: pd.Series
) -> Table | None:
    """A row for each answer. None if a HIT has one item, which its own id then names."""
    if len(pairs := _pairs(inputs, answers)) < 2:
        return None
    others = [name for name in inputs if name not in (own[0] for own in pairs.values())]
    shared = {"annotator": table.load(_WORKER)} | {n: table.load(n) for n in (_HIT, *others)}
    parts = []
    for answer, own in pairs.items():
        cells = pd.concat([as_text(table.load(name)) for name in own], axis=1).fillna("")
        joined = [" | ".join(filter(None, line)) for line in cells.to_numpy()]
        item = {"row": cells[own[0]], "whole": joined}
        parts.append(pd.DataFrame(item | {"answer": table.load(answer), **shared}))
        parts[-1][QUESTION] = _question(answer)
    frame = pd.concat(part[~rejected] for part in parts).sort_index(kind="stable")
    frame.index = pd.Index(frame.index.astype(str) + " under " + frame[QUESTION].to_numpy())
    # One input may not tell the items apart, as a premise does not without its hypothesis.
    if (whole := frame.pop("whole")).nunique() > frame["row"].nunique():
        frame["row"] = whole
    frame = frame[frame["row"] != ""]
    # Inputs that hold classes are earlier labels of a single item.
    if frame["row"].isin(frame["answer"]).mean() > 0.5:
        return None
    long = frame["row"].str.len() > _LONGEST_NAME
    frame.loc[long, "row"] = [f"{n[:_LONGEST_NAME]}… {digest(n)}" for n in frame["row"][long]]
    notes = [*table.notes, f"{table.path} has {len(pairs)} items a HIT. Each answer is a row."]
    if unpaired := [name for name in answers if name not in pairs]:
        notes.append(f"Left out {listing(unpaired)}, which no input pairs with.")
    if rejected.any():
        notes.append(f"Left out {count(rejected.sum(), 'rejected assignment')} of {table.path}.")
    return Table.of(table.path, table.layout, frame, notes=notes, repeats=True)


TOOL = Tool(_recognise)
