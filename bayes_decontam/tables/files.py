"""From a file to a `Table`, by the reader for its format."""

import codecs
import gzip
import io
import zipfile
import zlib
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from bayes_decontam._base.verdicts import InputError
from bayes_decontam.tables import exports
from bayes_decontam.tables.delimited import read_delimited
from bayes_decontam.tables.excel import read_excel
from bayes_decontam.tables.json_records import looks_like_json, read_json
from bayes_decontam.tables.parquet import read_parquet
from bayes_decontam.tables.table import Layout, Table

_JSON = (".json", ".jsonl", ".ndjson")
_FORMATS = "CSV, TSV, JSON Lines, Parquet or .xlsx"


def read_table(path: Path, layout: Layout, *, expected: str | None = None) -> Table:
    """Read a file in the format of its extension; by default as delimited text.

    `expected` names a column that the file must have, such as the labels. It tells the header from
    a title, and the separator from other punctuation.
    """
    if not path.exists() or path.is_dir():
        raise InputError(f"There is no file {path}.")
    return exports.recognised(_read(path, layout, expected))


def _read(path: Path, layout: Layout, expected: str | None) -> Table:
    suffix = path.suffix.lower()
    if suffix in (".parquet", ".pq"):
        return read_parquet(path, layout)
    if suffix in (".xlsx", ".xlsm"):
        return read_excel(path, layout, expected)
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
    is_utf8 = codecs.lookup(layout.encoding).name == "utf-8"
    with io.TextIOWrapper(file, "utf-8-sig" if is_utf8 else layout.encoding, newline="") as text:
        first = text.readline()
        if path.name.lower().removesuffix(".gz").endswith(_JSON) or looks_like_json(first):
            return read_json(path, first + text.read(), layout, expected)
        return read_delimited(path, chain([first], text), layout, expected)


def _read_archive(path: Path, layout: Layout, expected: str | None) -> Table:
    """Read a zip file as doccano exports it: one table, or one for each annotator."""
    tables = []
    with zipfile.ZipFile(path) as archive:
        names = [
            name
            for name in sorted(archive.namelist())
            if name.lower().endswith((*_JSON, ".csv", ".tsv")) and Path(name).name[0] != "."
        ]
        # The lines of several files are counted as those of the one table that they make.
        each = layout if len(names) == 1 else replace(layout, skip_rows=())
        for name in names:
            try:
                file = archive.open(name)
            except RuntimeError as error:
                raise InputError(f"Cannot open {path} ({error}). Unpack it first.") from error
            with file:
                tables.append(_read_text(Path(f"{path}/{name}"), file, each, expected))
    if not tables:
        raise InputError(f"{path} holds no CSV or JSON file. Pass the table as {_FORMATS}.")
    return tables[0] if len(tables) == 1 else exports.by_annotator(path, tables, layout)
