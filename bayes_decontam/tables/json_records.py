"""JSON Lines, or a JSON array of objects: a row for each object, and a column for each key."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import batched, chain, islice
from pathlib import Path
from typing import Any

import pandas as pd

from bayes_decontam._base.verdicts import InputError, listing
from bayes_decontam.inputs.spelling import choices, name_key, only_choice
from bayes_decontam.tables.exports import TOOLS
from bayes_decontam.tables.exports.tool import Row
from bayes_decontam.tables.pandas_json import INDEX, frame_rows
from bayes_decontam.tables.rows import EmptyError, holds
from bayes_decontam.tables.table import Layout, Table
from bayes_decontam.tables.values import REGIONS

_RECORDS_PER_CHUNK = 1_000
# Keys that differ from row to row would make a table that grows with the square of the file.
_MOST_CELLS_PER_VALUE = 50
_FEW_CELLS = 1_000_000
_NEXT_VALUE = re.compile(r"\S")


def looks_like_json(first_line: str) -> bool:
    """Whether a file of any name begins as JSON records do."""
    return re.match(r'\s*\[?\s*\{\s*"[^"]*"\s*:', first_line) is not None


def read_json(path: Path, text: str, layout: Layout, expected: str | None) -> Table:
    """Read the records as text cells. In an array, a record's position serves as its line."""
    if layout.header_row:
        raise InputError("--header-row does not apply to a JSON file.")
    names: dict[str, None] = {}
    chunks, n_rows, n_values = [], 0, 0
    skipped, label = set(layout.skip_rows), name_key(expected or "")
    try:
        numbered, answers = _rows(path, _records(path, text), expected)
        records = ((line, record) for line, record in numbered if line not in skipped)
        for batch in batched(records, _RECORDS_PER_CHUNK):
            rows = [dict(_cells(record, "", label, layout.decimal or ".")) for _, record in batch]
            names |= dict.fromkeys(name for row in rows for name in row)
            n_rows, n_values = n_rows + len(rows), n_values + sum(map(len, rows))
            if n_rows * len(names) > max(_FEW_CELLS, _MOST_CELLS_PER_VALUE * n_values):
                raise InputError(
                    f"The records of {path} have {len(names):,} different keys or more, such as "
                    f"{listing(reversed(names), 3)}, but few each. Give them the same keys."
                )
            chunks.append(pd.DataFrame(rows, [line for line, _ in batch], dtype="str"))
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply to be a table.") from error
    if not names:
        raise EmptyError(f"{path} is empty.")
    if not holds(names, expected):
        found = listing((name[:60] for name in names), 30)
        raise InputError(f"{path} has no column {expected!r}. Its records have the keys {found}.")
    return Table.of(path, layout, pd.concat(chunks).fillna(""), row_names=[INDEX], answers=answers)


def _rows(
    path: Path, records: Iterator[tuple[int, Row]], expected: str | None
) -> tuple[Iterable[tuple[int, Row]], Collection[str]]:
    """The numbered rows, and the columns of answers, wherever a tool or pandas has put them."""
    head = list(islice(records, 2))
    records = chain(head, records)
    for tool in TOOLS:
        if head and tool.is_nested(head[0][1]):
            try:
                rows, answers = tool.unnest([record for _, record in records])
            except (KeyError, IndexError, TypeError, AttributeError) as error:
                raise InputError(
                    f"{path} begins as a tool's export, but a record lacks a part ({error!r}). "
                    "Pass the file as the tool wrote it."
                ) from error
            return enumerate(rows, start=1), answers
    if len(head) == 1 and (of_frame := frame_rows(head[0][1], expected)):
        return enumerate(of_frame, start=1), ()
    return records, ()


def _records(path: Path, text: str) -> Iterator[tuple[int, Row]]:
    """Each record with a number of its own, which is its line if it has a line to itself."""
    number = 0
    for line, value in _values(path, text):
        for record in value if isinstance(value, list) else [value]:
            if not isinstance(record, dict):
                raise InputError(
                    f"Line {line} of {path} holds {json.dumps(record)[:60]} in place of an object. "
                    'Write each row as {"column": value, ...}.'
                )
            number = max(number + 1, line)
            yield number, record


def _values(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    decoder, line, counted, end = json.JSONDecoder(), 1, 0, 0
    while start := _NEXT_VALUE.search(text, end):
        line, counted = line + text.count("\n", counted, start.start()), start.start()
        try:
            value, end = decoder.raw_decode(text, counted)
        except ValueError as error:
            raise InputError(
                f"The record that starts on line {line} of {path} is not valid JSON ({error}). "
                "Mend or delete it."
            ) from error
        yield line, value


def _cells(
    record: Mapping[Any, Any], prefix: str, label: str, decimal: str
) -> Iterator[tuple[str, str]]:
    """Objects and lists of numbers spread over columns, such as "probs.cat" and "vector.0"."""
    for key, value in record.items():
        name = prefix + " ".join(_as_text(key, decimal).split())
        is_vector = isinstance(value, list) and len(value) > 1 and all(map(_is_number, value))
        if is_vector and name_key(name) != label:
            yield from _cells(dict(enumerate(value)), f"{name}.", label, decimal)
        elif isinstance(value, dict) and not _is_answer(value, is_label=name_key(name) == label):
            yield from _cells(value, f"{name}.", label, decimal)
        else:
            yield name, _as_text(value, decimal)


def _is_number(value: Any) -> bool:
    return value is None or type(value) in (int, float)


def _is_answer(value: dict[str, Any], *, is_label: bool) -> bool:
    if is_label and re.match(REGIONS, json.dumps(value)):
        return True
    return len(value) == 1 and choices(value) is not None


def _as_text(value: Any, decimal: str) -> str:
    if isinstance(value, list | dict):
        value = only_choice(value)
    if isinstance(value, list | dict):
        value = json.dumps(value, ensure_ascii=False)
    if isinstance(value, str):
        # JSON can hold half of a character, as where an emoji was cut off.
        return value if value.isascii() else value.encode(errors="replace").decode()
    return "" if pd.isna(value) else str(value).replace(".", decimal)
