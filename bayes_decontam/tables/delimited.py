"""CSV, TSV and other text with a separator between the cells."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

from bayes_decontam._base.verdicts import InputError, listing
from bayes_decontam.tables.rows import PREVIEW_LINES, Record, holds, tabulate
from bayes_decontam.tables.table import Layout, Table

_SEPARATORS = (",", ";", "\t", "|")
_LONGEST_CELL = 10_000_000


def read_delimited(path: Path, lines: Iterator[str], layout: Layout, expected: str | None) -> Table:
    """Read lines that still have their endings."""
    # The limit is the whole process's, so it is put back.
    limit = csv.field_size_limit(_LONGEST_CELL)
    try:
        return _read(path, lines, layout, expected)
    finally:
        csv.field_size_limit(limit)


def _read(path: Path, lines: Iterator[str], layout: Layout, expected: str | None) -> Table:
    preview = list(islice(lines, PREVIEW_LINES + (layout.header_row or 0)))
    lines = chain(preview, lines)
    candidates = [layout.separator] if layout.separator else _SEPARATORS
    separator, header = _separator(candidates, preview[(layout.header_row or 1) - 1 :], expected)
    # Other spaces stay, so that labels which differ in them are reported.
    padded = separator == " " or re.search(re.escape(separator) + ' +"', "".join(preview))
    dialect: dict[str, Any]
    dialect = {"delimiter": separator, "skipinitialspace": bool(padded), "strict": True}
    notes: list[str] = []
    rows: Iterable[list[str]]
    if layout.quotes == "text":
        rows = csv.reader(lines, **dialect, quoting=csv.QUOTE_NONE)
    elif layout.quotes is None and separator == "\t" and header:
        rows = _tab_separated(path, list(lines), dialect, header, notes)
    else:
        rows = csv.reader(lines, **dialect)
    advice = "If it has a header, pass --separator, --header-row or --encoding."
    if path.suffix.lower() in (".txt", ".tsv"):
        advice += " If it has a word and its tag on each line, rename it to end in .conll."
    return tabulate(path, layout, _numbered(path, rows), expected, advice, notes)


def _separator(
    candidates: Sequence[str], preview: Sequence[str], expected: str | None
) -> tuple[str, list[str]]:
    """The separator that sets the expected name apart, or else splits the most, and its header."""

    def split(separator: str) -> tuple[list[str], int]:
        starts = (line[: _LONGEST_CELL // PREVIEW_LINES] for line in preview[1:])
        lines = chain((line[: _LONGEST_CELL // 2] for line in preview[:1]), starts)
        rows = [
            next(csv.reader([line], delimiter=separator, skipinitialspace=True)) for line in lines
        ]
        return next((cells for cells in rows if holds(cells, expected)), []), sum(
            map(len, rows[:1])
        )

    splits = {separator: split(separator) for separator in candidates}
    best = max(splits, key=lambda separator: (len(splits[separator][0]), splits[separator][1]))
    return best, splits[best][0]


def _numbered(path: Path, rows: Iterable[list[str]]) -> Iterator[Record]:
    number = 0
    try:
        for number, cells in enumerate(rows, start=1):
            yield number, cells
    except csv.Error as error:
        where = f"Line {number + 1} of {path}"
        if "field limit" in str(error):
            raise InputError(
                f"{where} has a cell of more than {_LONGEST_CELL:,} characters, which is the "
                "limit. Shorten it, or close its quote."
            ) from error
        raise InputError(
            f"{where} has a stray or unclosed quote ({error}). Enclose the cell in quotes and "
            "double those inside it, or pass the right --separator. If quotes enclose no cells in "
            "this file, pass --quotes text."
        ) from error


def _tab_separated(
    path: Path, lines: list[str], dialect: dict[str, Any], header: list[str], notes: list[str]
) -> Iterator[list[str]]:
    """Rows in which a quote is text wherever it would otherwise break or merge whole rows.

    Spreadsheets quote tab-separated cells as in CSV, and most other programs do not.
    """
    widths = range(len(header) - (not header[-1].strip()), len(header) + 2)

    def is_row(cells: list[str]) -> bool:
        return len(cells) in widths and not any(map(str.strip, cells[len(header) :]))

    as_text, ambiguous, enclosing, number, at = [], [], [], 0, 0
    while at < len(lines):
        number, failure = number + 1, None
        reader = csv.reader((lines[n] for n in range(at, len(lines))), **dialect)
        try:
            cells = next(reader)
        except csv.Error as error:
            cells, failure = [], error
        taken = lines[at : at + reader.line_num]
        literal = _literal_cells(taken[0]) if '"' in taken[0] or failure else cells
        merges = any(is_row(_literal_cells(line)) for line in taken[1:])
        if is_row(literal) and (failure or merges or not is_row(cells)):
            as_text.append(number)
            ambiguous += [number] if is_row(cells) else []
            cells, taken = literal, taken[:1]
        elif failure:
            raise failure
        elif len(taken) > 1 or len(literal) > len(cells):
            enclosing.append(number)
        at += len(taken)
        yield cells
    if ambiguous and enclosing:
        raise InputError(
            f"Quotes enclose a cell on line {enclosing[0]} of {path}, but on line {ambiguous[0]} "
            "they would merge what look like whole rows. Pass --quotes enclose or --quotes text."
        )
    if as_text:
        notes.append(
            f"Quotes on lines {listing(as_text)} were read as text. If they enclose cells, pass "
            "--quotes enclose."
        )


def _literal_cells(line: str) -> list[str]:
    """Cut at every tab. Only quotes around the whole of a cell are dropped."""
    cells = line.rstrip("\r\n").split("\t")
    return [c[1:-1] if len(c) > 1 and c[0] == c[-1] == '"' else c for c in cells]
