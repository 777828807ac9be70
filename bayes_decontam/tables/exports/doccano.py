"""doccano's exports of classes and intents, alone or as a file for each member."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from bayes_decontam._base.verdicts import InputError, listing
from bayes_decontam.tables.exports.tool import Tool
from bayes_decontam.tables.table import Layout, Table

_ANNOTATOR = "annotator"
# One person marks the spans and the intent, so either gives the other away.
_OWN = ("id", _ANNOTATOR, "Comments", "cats", "entities", "relations")


def _recognise(table: Table, _label: str | None) -> Table | None:
    names = set(table.names)
    answers = names & {"label", "labels", "cats", "entities"}
    if not ("id" in names and answers and names & {"text", "data", "filename"}):
        return None
    annotator = _ANNOTATOR if _ANNOTATOR in names else None
    return replace(table, bookkeeping=_OWN, answers=answers, task="id", annotator=annotator)


def by_annotator(path: Path, tables: Sequence[Table], layout: Layout) -> Table:
    """Stack the files of a zip, each of which is named after its annotator."""
    files = [table.path.name for table in tables]
    if not all(_recognise(table, None) and _ANNOTATOR not in table.names for table in tables):
        raise InputError(
            f"{path} holds several tables ({listing(files)}). Unpack it, and pass one."
        )
    frame = pd.concat(t.with_column(_ANNOTATOR, t.path.stem).frame() for t in tables).fillna("")
    frame.index = pd.RangeIndex(1, len(frame) + 1)
    notes = [f"Read {listing(files)} as one table, with each file's name under {_ANNOTATOR!r}."]
    notes += [note for table in tables for note in table.notes]
    return Table.of(path, layout, frame[~frame.index.isin(layout.skip_rows)], notes=notes)


TOOL = Tool(_recognise)
