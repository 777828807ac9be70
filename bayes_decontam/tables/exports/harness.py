"""What the readers of evaluation harnesses share: one set of columns, whoever wrote the log."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam._base.verdicts import count
from bayes_decontam.tables.table import Log, Table

ROW, SYSTEM, QUESTION, REPEAT, JUDGE = "row", "system", "question", "repeat", "judge"
PAIR = ("first", "second")
# A reader that unnests a log signs its rows in this column, to know them again as a table.
HARNESS = "harness"
# Why a system gave no answer, which leaves nothing to judge.
NO_ANSWER = "provider_error"
FAILED = "error"


def unnested(table: Table, _label: str | None) -> Table | None:
    """The log that a harness's reader unnested, if this is one."""
    if not (table.answers and HARNESS in table.names):
        return None
    return as_log(table, list(table.answers), ("description", "input", "target", "output"))


def has_columns(table: Table, *names: str) -> bool:
    """Whether a flat log has these columns. A sheet or a corrected file may too, and names rows."""
    return set(names) <= set(table.names) and ROW not in table.names


def as_log(
    table: Table, verdicts: Sequence[str], text: Sequence[str], **columns: pd.Series | str
) -> Table:
    """The table with these further columns, and no features. A blank verdict is a failed judge."""
    for name, cells in columns.items():
        table = table.with_column(name, cells)
    lost = table.load(NO_ANSWER) != "" if NO_ANSWER in table.names else np.zeros(table.n_rows, bool)
    for name in verdicts:
        cells = table.load(name).astype("str").fillna("").replace("", FAILED)
        table = table.with_column(name, cells.mask(lost))
    notes = list(table.notes)
    if lost.any():
        rows = count(lost.sum(), "row")
        notes.append(f"Left out {rows} of {table.path} on which the provider failed.")
    return replace(table, log=Log(verdicts, [n for n in text if n in table.names]), notes=notes)


def digest(value: Any) -> str:
    """Names a question by its content, as its position may differ from run to run."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:10]


def written(value: Any) -> str:
    """Any value as one cell."""
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)
