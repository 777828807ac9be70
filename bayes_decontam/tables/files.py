"""From a file to a `Table`, by the reader for its format."""

import gzip
import io
import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from bayes_decontam._base.verdicts import InputError
from bayes_decontam.tables import conll
from bayes_decontam.tables.delimited import read_delimited
from bayes_decontam.tables.excel import read_excel
from bayes_decontam.tables.exports import doccano, inspect_ai, recognised
from bayes_decontam.tables.json_records import looks_like_json, read_json
from bayes_decontam.tables.parquet import read_parquet
from bayes_decontam.tables.rows import EmptyError
from bayes_decontam.tables.table import Layout, Table
from bayes_decontam.tables.writing import unguarded

_JSON = (".json", ".jsonl", ".ndjson")
_FORMATS = "CSV, TSV, JSON Lines, Parquet or .xlsx"


def read_table(path: Path, layout: Layout, *, expected: str | None = None) -> Table:
    """Read a file in the format of its extension; by default as delimited text.

    `expected` names a column that the file must have, such as the labels. It tells the header from
    a title, and the separator from other punctuation.
    """
    if not path.exists() or path.is_dir():
        raise InputError(f"There is no file {path}.")
    table = _read(path, layout, expected)
    return recognised(_as_before(table) if "p_wrong" in table.names else table, expected)


def _as_before(table: Table) -> Table:
    """A table that we wrote, without the apostrophes that kept cells from running as formulas."""
    names = {unguarded(name): name for name in table.names}

    def load(name: str) -> pd.Series:
        cells = table.load(names[name]).rename(name)
        if cells.dtype != "str" or not (guarded := cells.str.startswith("'")).any():
            return cells
        return cells.mask(guarded, cells[guarded].map(unguarded))

    return replace(table, names=list(names), load=load)


def _read(path: Path, layout: Layout, expected: str | None) -> Table:
    suffix = path.suffix.lower()
    if suffix in (".parquet", ".pq"):
        return read_parquet(path, layout)
    if suffix in (".xlsx", ".xlsm"):
        return read_excel(path, layout, expected)
    if suffix == ".eval":
        return read_json(path, json.dumps(inspect_ai.unzipped(path)), layout, expected)
    if suffix in (".xls", ".xlsb", ".ods", ".numbers", ".npz", ".npy", ".nc"):
        raise InputError(f"Cannot read {path}. Save the table as {_FORMATS}.")
    try:
        if suffix == ".zip":
            return _read_archive(path, layout, expected)
        with gzip.open(path) if suffix == ".gz" else path.open("rb") as file:
            return _read_text(path, file, layout, expected)
    except UnicodeError as error:
        raise InputError(
            f"{path} is not text in the encoding {layout.encoding}. Pass its encoding, such as "
            "--encoding cp1252 or --encoding utf-16 (--verified-encoding for an audit sheet)."
        ) from error
    except (gzip.BadGzipFile, zipfile.BadZipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is damaged ({error}). Restore it.") from error


def _read_text(path: Path, file: Any, layout: Layout, expected: str | None) -> Table:
    with io.TextIOWrapper(file, layout.encoding, newline="") as text:
        # Files that were joined end to end each bring their byte-order mark.
        lines: Iterator[str] = (line.removeprefix("\ufeff") for line in text)
        first = next(lines, "")
        lines = chain([first], lines)
        name = path.name.lower().removesuffix(".gz")
        if name.endswith(conll.SUFFIXES) or first.startswith(conll.START):
            return conll.read_conll(path, lines, layout)
        if name.endswith(_JSON) or looks_like_json(first):
            return read_json(path, "".join(lines), layout, expected)
        return read_delimited(path, lines, layout, expected)


def _read_archive(path: Path, layout: Layout, expected: str | None) -> Table:
    """Read a zip file as doccano exports it: one table, or one for each annotator."""

    def read(name: str, layout: Layout) -> Table:
        try:
            file = archive.open(name)
        except RuntimeError as error:
            raise InputError(f"Cannot open {path} ({error}). Unpack it first.") from error
        with file:
            return _read_text(Path(f"{path}/{name}"), file, layout, expected)

    tables = {}
    with zipfile.ZipFile(path) as archive:
        names = [
            name
            for name in sorted(archive.namelist())
            if name.lower().endswith((*_JSON, ".csv", ".tsv")) and Path(name).name[0] != "."
        ]
        # The lines of several files are counted as those of the one table that they make.
        for name in names if len(names) > 1 else ():
            # A member who labelled nothing has an empty file.
            with suppress(EmptyError):
                tables[name] = read(name, replace(layout, skip_rows=()))
        if len(tables or names) == 1:
            return read(next(iter(tables or names)), layout)
    if not tables:
        raise InputError(f"{path} holds no CSV or JSON file with rows. Pass {_FORMATS}.")
    return doccano.by_annotator(path, list(tables.values()), layout)
