"""Mechanical Turk's batches: a line an assignment, which may answer several items."""

import re
from dataclasses import replace

import pandas as pd

from bayes_decontam._base.verdicts import listing
from bayes_decontam.tables.exports.harness import digest
from bayes_decontam.tables.exports.tool import Tool
from bayes_decontam.tables.table import Table
from bayes_decontam.tables.values import as_text

QUESTION = "question"
_HIT, _WORKER, _STATUS = "HITId", "WorkerId", "AssignmentStatus"
_LONGEST_NAME = 250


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
        notes.append(f"Left out {rejected.sum():,} rejected assignments of {table.path}.")
    return Table.of(table.path, table.layout, frame, notes=notes, repeats=True)


TOOL = Tool(_recognise)
