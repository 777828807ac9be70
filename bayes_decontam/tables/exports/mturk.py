"""Mechanical Turk's batches: a line an assignment, which may answer several items."""

import re
from dataclasses import replace

import pandas as pd

from bayes_decontam.tables.exports.tool import Tool
from bayes_decontam.tables.table import Table
from bayes_decontam.tables.values import as_text

QUESTION = "question"
_HIT, _WORKER, _STATUS = "HITId", "WorkerId", "AssignmentStatus"


def _recognise(table: Table, label: str | None) -> Table | None:
    answers = [name for name in table.names if name.startswith("Answer.")]
    if not (answers and {_HIT, _WORKER, _STATUS} <= set(table.names)):
        return None
    inputs = [name for name in table.names if name.startswith("Input.")]
    rejected = as_text(table.load(_STATUS)) == "Rejected"
    if label is None and (pairs := _pairs(inputs, answers)):
        return _by_item(table, pairs, [n for n in inputs if n not in pairs.values()], rejected)
    if label in answers:
        table = table.without_labels(label, rejected, "is of a rejected assignment")
    own = [name for name in table.names if name not in inputs]
    return replace(table, bookkeeping=own, answers=answers, task=_HIT, annotator=_WORKER)


def _pairs(inputs: list[str], answers: list[str]) -> dict[str, str]:
    """Each answer's input: that of its name, or else the only one with its number."""

    def numbered(names: list[str], like: str) -> list[str]:
        number = re.findall(r"\d+", like)
        return [name for name in names if number and re.findall(r"\d+", name) == number]

    named = {answer: f"Input.{_question(answer)}" for answer in answers}
    return {answer: name for answer, name in named.items() if name in inputs} or {
        answer: alike[0]
        for answer in answers
        if len(alike := numbered(inputs, answer)) == len(numbered(answers, answer)) == 1
    }


def _question(answer: str) -> str:
    return answer.removeprefix("Answer.").removesuffix(".label")


def _by_item(table: Table, pairs: dict[str, str], others: list[str], rejected: pd.Series) -> Table:
    shared = {"annotator": table.load(_WORKER)} | {n: table.load(n) for n in (_HIT, *others)}
    parts = [
        pd.DataFrame({"row": as_text(table.load(item)), "answer": table.load(answer), **shared})
        .assign(**{QUESTION: _question(answer)})[~rejected]
        .dropna(subset="row")
        for answer, item in pairs.items()
    ]
    frame = pd.concat(parts).sort_index(kind="stable")
    frame.index = pd.Index(frame.index.astype(str) + " under " + frame[QUESTION].to_numpy())
    notes = [*table.notes, f"{table.path} has {len(pairs)} items a HIT. Each answer is a row."]
    if rejected.any():
        notes.append(f"Left out {rejected.sum():,} rejected assignments of {table.path}.")
    return Table.of(table.path, table.layout, frame, notes=notes, repeats=True)


TOOL = Tool(_recognise)
