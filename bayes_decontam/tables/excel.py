"""One sheet of an Excel workbook."""

import re
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from shlex import quote
from typing import IO, Any
from xml.etree.ElementTree import fromstring, iterparse
from zipfile import ZipFile

import pandas as pd

from bayes_decontam._base.verdicts import InputError, listing
from bayes_decontam.inputs.spelling import name_key
from bayes_decontam.tables.rows import tabulate
from bayes_decontam.tables.table import Layout, Table

# Stands before the address of a formula that has no value. No cell can hold this character.
_UNCALCULATED = "\x00"
# How a workbook stores control characters, such as the carriage return of a pasted line.
_ESCAPED = re.compile("_x(?!0000)(00[01][0-9A-Fa-f])_")
_STRICT = re.compile(rb"http://purl\.oclc\.org/ooxml/(\w+)/")


def read_excel(path: Path, layout: Layout, expected: str | None) -> Table:
    """Read the values that a sheet shows. A formula with none is refused if its column is used."""
    from openpyxl import load_workbook

    try:
        with _transitional(path) as file, ZipFile(file) as archive:
            book = load_workbook(file, read_only=True, data_only=True, keep_links=False)
            titles = [sheet.title for sheet in book.worksheets]
            shown = [sheet.title for sheet in book.worksheets if sheet.sheet_state == "visible"]
            wanted = name_key(layout.sheet or shown[0])
            title = next((title for title in titles if name_key(title) == wanted), None)
            rows = [] if title is None else _cells(book[title], archive, layout.decimal or ".")
    except Exception as error:
        raise InputError(f"{path} is damaged or is not an Excel workbook ({error}).") from error
    if title is None:
        raise InputError(f"{path} has no sheet {layout.sheet!r}. It has {listing(titles, 20)}.")
    notes = [f"Read the sheet {title!r}, of {listing(titles, 20)}."] if len(titles) > 1 else []
    advice = f"For another of the sheets {listing(titles, 20)}, pass --sheet." if notes else ""
    table = tabulate(path, layout, enumerate(rows, start=1), expected, advice, notes)
    if formulas := [name for name in table.names if name.startswith(_UNCALCULATED)]:
        raise _uncalculated(path, formulas[0], "write the column's name there")

    def load(name: str) -> pd.Series:
        column = table.load(name)
        if (cells := column[column.str.startswith(_UNCALCULATED)]).size:
            flags = f"pass --ignore {quote(name)} or --skip-rows {cells.index[0]}"
            raise _uncalculated(path, cells.iloc[0], flags)
        return column

    return replace(table, load=load)


def _transitional(path: Path) -> IO[bytes]:
    """Open the workbook. A Strict Open XML one gets the usual namespaces, which openpyxl needs."""
    with ZipFile(path) as archive:
        if not _STRICT.search(archive.read("_rels/.rels")):
            return path.open("rb")
        with ZipFile(file := BytesIO(), "w") as copy:
            for name in archive.namelist():
                usual = rb"http://schemas.openxmlformats.org/\1/2006/"
                copy.writestr(name, _STRICT.sub(usual, archive.read(name)))
    return file


def _uncalculated(path: Path, cell: str, otherwise: str) -> InputError:
    return InputError(
        f"The cell {cell.removeprefix(_UNCALCULATED)} of {path} holds a formula with no stored "
        f"value. Recalculate the workbook in a spreadsheet program and save it, or {otherwise}."
    )


def _cells(sheet: Any, archive: ZipFile, decimal: str) -> list[list[str]]:
    from openpyxl.utils import coordinate_to_tuple, range_boundaries

    sheet.reset_dimensions()  # Many programs record them wrongly.
    rows = [[_as_text(cell, decimal) for cell in row] for row in sheet.iter_rows(values_only=True)]
    formulas, merged = _formulas_and_merges(archive, sheet.title)
    for address in formulas:
        row, column = coordinate_to_tuple(address)
        _put(rows[row - 1], column - 1, _UNCALCULATED + address)
    # A merge that only makes a cell wider or taller must add no column and no row.
    used_rows = [any(map(str.strip, cells)) for cells in rows]
    used_columns = {at for cells in rows for at, cell in enumerate(cells) if cell.strip()}
    for left, top, right, bottom in map(range_boundaries, merged):
        if top <= len(rows) and left <= len(rows[top - 1]):
            value = rows[top - 1][left - 1]
            columns = [at for at in range(left - 1, right) if at in used_columns]
            for row in range(top - 1, min(bottom, len(rows))):
                for column in columns if used_rows[row] else ():
                    _put(rows[row], column, value)
    return rows


def _formulas_and_merges(archive: ZipFile, title: str) -> tuple[list[str], list[str]]:
    """The addresses of formulas with no value and of merged cells.

    openpyxl tells neither unless it holds every sheet in memory, twice.
    """
    from openpyxl.packaging.relationship import get_dependents, get_rels_path
    from openpyxl.utils import coordinate_to_tuple, get_column_letter
    from openpyxl.xml.constants import REL_NS

    part = next(get_dependents(archive, "_rels/.rels").find(f"{REL_NS}/officeDocument")).target
    book = fromstring(archive.read(part))
    ids = {sheet.get("name"): sheet.get(f"{{{REL_NS}}}id") for sheet in book.iterfind("*/{*}sheet")}
    sheet = get_dependents(archive, get_rels_path(part)).get(ids[title])
    stored, merged, row = {}, [], 0
    with archive.open(sheet.target) as source:
        for _, element in iterparse(source):
            namespace, _, tag = element.tag.rpartition("}")
            if tag == "mergeCell":
                merged.append(element.attrib["ref"])
            elif tag == "row":
                row, column = int(float(element.get("r", row + 1))), 0
                for cell in element:
                    address = cell.get("r")
                    column = coordinate_to_tuple(address)[1] if address else column + 1
                    if cell.find(namespace + "}f") is not None:
                        value = cell.findtext(namespace + "}v")
                        # Empty text is a value too.
                        is_text = value is not None and cell.get("t") == "str"
                        stored[f"{get_column_letter(column)}{row}"] = value or is_text
                element.clear()
    # XlsxWriter, which pandas may use, stores 0 for each formula and asks for a recalculation.
    # openpyxl reports that request even where the file does not make it.
    asks = any(each.get("fullCalcOnLoad") in ("1", "true") for each in book.iterfind("{*}calcPr"))
    if asks and set(stored.values()) == {"0"}:
        return list(stored), merged
    return [address for address, value in stored.items() if not value], merged


def _put(cells: list[str], column: int, value: str) -> None:
    cells.extend([""] * (column + 1 - len(cells)))
    cells[column] = value


def _as_text(cell: Any, decimal: str) -> str:
    if isinstance(cell, float):
        text = str(int(cell)) if cell.is_integer() else repr(cell)
        return text.replace(".", decimal)
    return "" if cell is None else _ESCAPED.sub(lambda code: chr(int(code[1], 16)), str(cell))
