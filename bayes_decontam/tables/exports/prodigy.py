"""Prodigy's JSON Lines, in which a label is a suggestion until the `answer` accepts it."""

from dataclasses import replace

from bayes_decontam.tables.exports.tool import Tool
from bayes_decontam.tables.table import Table
from bayes_decontam.tables.values import as_text

_ANSWERS = ("label", "accept", "answer")
_OWN = (*_ANSWERS, "meta", "options", "spans", "tokens", "score", "priority", "config")


def _recognise(table: Table, label: str | None) -> Table | None:
    names = set(table.names)
    if "answer" not in names or not ("_task_hash" in names or {"text", "label"} <= names):
        return None
    answer = as_text(table.load("answer")).str.lower()
    if answer.isin(["accept", "reject", "ignore"]).sum() <= answer.count() / 2:
        return None
    own = [name for name in names if name.startswith("_") or name.split(".")[0] in _OWN]
    unusable, reason = answer != "accept", "was rejected, ignored or not answered"
    if label == "label" and (asked := as_text(table.load(label))).nunique() == 1:
        # With one class to ask about, a rejection is the other class.
        table = table.with_column(label, asked.mask(answer == "reject", "not " + asked))
        unusable, reason = unusable & (answer != "reject"), "was ignored or not answered"
    elif label == "answer":
        # The suggestion is then part of the question.
        own = [name for name in own if name != "label"]
        unusable, reason = answer == "ignore", "is 'ignore'"
    if label in _ANSWERS:
        table = table.without_labels(label, unusable, reason)
    task = "_task_hash" if label == "answer" else "_input_hash"
    return replace(
        table,
        bookkeeping=own,
        answers=_ANSWERS,
        task=task if task in names else None,
        annotator=next((name for name in ("_annotator_id", "_session_id") if name in names), None),
    )


TOOL = Tool(_recognise)
