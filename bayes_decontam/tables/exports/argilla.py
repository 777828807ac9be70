"""Argilla 2's records, nested or flattened, with a row for each person who answered."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam._base.verdicts import InputError, count
from bayes_decontam.inputs.spelling import choices
from bayes_decontam.tables.exports.tool import Row, Tool
from bayes_decontam.tables.table import Table

_RESPONSES, _ANNOTATOR = ".responses", "annotator"
# A question's lists, which have an entry for each person.
_LISTS = (_RESPONSES, f"{_RESPONSES}.users", f"{_RESPONSES}.status")
_OWN = ("id", "status", "_server_id", "metadata", _ANNOTATOR)


def _recognise(table: Table, _label: str | None) -> Table | None:
    answers = [n for n in table.names if n.endswith(_RESPONSES) and f"{n}.users" in table.names]
    if not answers:
        return None
    people: list[dict[str, Row]] = [{} for _ in table.lines]
    unfinished = set()
    for name in answers:
        for at, value, user, status in _responses(table, name):
            if status in ("draft", "discarded"):
                unfinished.add((at, user))
            else:
                people[at].setdefault(user, {_ANNOTATOR: user})[name] = _as_text(value)
    rows = [row for own in people for row in own.values() or [{}]]
    said = pd.DataFrame(rows, range(1, len(rows) + 1), [*answers, _ANNOTATOR], "str")
    record = np.repeat(range(table.n_rows), [len(own) or 1 for own in people])
    names = [n for n in table.names if not n.endswith(_LISTS[1:]) and n != _ANNOTATOR]
    own = [n for n in names if n.split(".")[0] in _OWN or "suggestion" in n.split(".")[1:]]
    note = f"Left out {count(len(unfinished), 'draft or discarded response')}."
    return replace(
        table,
        names=[*names, _ANNOTATOR],
        lines=said.index,
        load=lambda n: said[n] if n in said else table.load(n).iloc[record].set_axis(said.index),
        index=table.index if len(record) == table.n_rows else None,
        streams=table.streams and len(record) == table.n_rows,
        bookkeeping=[*own, *answers, _ANNOTATOR],
        answers=answers,
        task="id" if "id" in names else None,
        annotator=_ANNOTATOR,
        notes=[*table.notes, *[note] * bool(unfinished)],
    )


def _responses(table: Table, name: str) -> Iterator[tuple[int, Any, str, Any]]:
    """Each one's record, value, user and status. Nested records have no status."""
    columns = [table.load(n) for n in (name, f"{name}.users", f"{name}.status") if n in table.names]
    for at, cells in enumerate(zip(*columns, strict=True)):
        try:
            values, users, *status = map(_as_list, cells)
            listed = zip(values, users, status[0] if status else users, strict=True)
            yield from ((at, *each) for each in listed)
        except (ValueError, TypeError) as error:
            raise InputError(
                f"Line {table.lines[at]} of {table.path} does not list a response under {name!r} "
                "for each user. Export Argilla's records as JSON or Parquet."
            ) from error


def _as_list(cell: Any) -> Any:
    if isinstance(cell, str) and cell:
        return choices(cell) or json.loads(cell)
    return cell if isinstance(cell, list | np.ndarray) else ()


def _as_text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, default=lambda each: each.tolist())


def _is_record(record: Row) -> bool:
    nested = all(
        isinstance(record.get(key), dict) for key in ("fields", "responses", "suggestions")
    )
    return nested or any(key.endswith(_LISTS[1]) for key in record)


def _flattened(record: Row) -> Row:
    """As Argilla flattens it, but with the lists as text, which keeps each in one cell."""
    row = dict(record)
    if "fields" in row and "responses" in row:
        row |= row.pop("fields")
        row |= {f"{name}.suggestion": own for name, own in row.pop("suggestions").items()}
        for name, own in row.pop("responses").items():
            row[name + _LISTS[0]] = [each["value"] for each in own]
            row[name + _LISTS[1]] = [each["user_id"] for each in own]
    return row | {key: _as_text(own) for key, own in row.items() if key.endswith(_LISTS)}


def _unnest(records: Sequence[Row]) -> tuple[list[Row], tuple[()]]:
    return list(map(_flattened, records)), ()


TOOL = Tool(_recognise, _is_record, _unnest)
