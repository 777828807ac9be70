"""From a file to a `Table`: finding the header, and lining the rows up under it."""

import codecs
import gzip
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from importlib.util import find_spec, module_from_spec
from itertools import batched, chain, islice
from pathlib import Path
from typing import Any

import pandas as pd

from bayes_decontam._base.verdicts import InputError, listing
from bayes_decontam.inputs.containers import rows_per_chunk
from bayes_decontam.inputs.spelling import name_key
from bayes_decontam.tables.table import Layout, Table

type Record = tuple[int, list[str]]

_SEPARATORS = (",", ";", "\t", "|")
_PREVIEW_LINES = 100
_LONGEST_CELL = 10_000_000


def _own_parser() -> Any:
    """A second instance of the csv module's parser, whose limit on cells is not the host's."""
    spec: Any = find_spec("_csv")
    parser = module_from_spec(spec)
    spec.loader.exec_module(parser)
    parser.field_size_limit(_LONGEST_CELL)
    return parser


_csv = _own_parser()


class TitleError(InputError):
    """The refusal of a file whose header lies lower than stated."""

    def __init__(self, path: Path, header_row: int) -> None:
        super().__init__(
            f"The header of {path} seems to be on line {header_row}, below a title or comments. "
            f"Pass --header-row {header_row}."
        )
        self.header_row = header_row


def read_table(path: Path, layout: Layout, *, expected: str) -> Table:
    """Read a file in the format of its extension; by default as delimited text.

    `expected` names a column that the file must have. It tells the header from a title, and the
    separator from other punctuation.
    """
    if not path.exists() or path.is_dir():
        raise InputError(f"There is no file {path}.")
    suffix = path.suffix.lower()
    if suffix in (".parquet", ".pq"):
        return _read_parquet(path, layout)
    if suffix in (".xlsx", ".xlsm"):
        return _read_excel(path, layout, expected)
    if suffix in (".xls", ".xlsb", ".ods", ".numbers", ".zip", ".npz", ".npy", ".nc", ".json"):
        raise InputError(f"Cannot read {path}. Save the table as CSV, TSV, Parquet or .xlsx.")
    return _read_text(path, layout, expected)


def _read_text(path: Path, layout: Layout, expected: str) -> Table:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    is_utf8 = codecs.lookup(layout.encoding).name == "utf-8"
    encoding = "utf-8-sig" if is_utf8 else layout.encoding
    try:
        with opener(path, "rt", encoding=encoding, newline="") as file:
            preview = list(islice(file, _PREVIEW_LINES + (layout.header_row or 0)))
            separator = layout.separator or _separator(preview, expected)
            # Other spaces stay, so that labels which differ in them are reported.
            padded = separator == " " or re.search(re.escape(separator) + ' +"', "".join(preview))
            records = _records(path, chain(preview, file), separator, bool(padded))
            advice = "If it has a header, pass --separator, --header-row or --encoding."
            return _tabulate(path, layout, records, expected, advice, [])
    except UnicodeError as error:
        raise InputError(
            f"{path} is not text in the encoding {layout.encoding}. Pass its encoding, such as "
            "--encoding cp1252 or --encoding utf-16 (--verified-encoding for an audit sheet)."
        ) from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is damaged ({error}). Restore it.") from error


def _separator(preview: Sequence[str], expected: str) -> str:
    """The separator that sets the expected name apart, or else splits the most cells."""

    def merit(separator: str) -> tuple[int, int]:
        rows = list(_csv.reader(preview, delimiter=separator, skipinitialspace=True))
        header: list[str] = next((cells for cells in rows if _holds(cells, expected)), [])
        return len(header), sum(map(len, rows[:1]))

    return max(_SEPARATORS, key=merit)


def _records(path: Path, lines: Iterable[str], separator: str, padded: bool) -> Iterator[Record]:
    number = 0
    try:
        reader = _csv.reader(lines, delimiter=separator, skipinitialspace=padded, strict=True)
        for number, cells in enumerate(reader, start=1):
            yield number, cells
    except _csv.Error as error:
        raise InputError(
            f"Line {number + 1} of {path} has a stray or unclosed quote ({error}). Enclose the "
            "cell in quotes and double those inside it, or pass the right --separator."
        ) from error


def _read_excel(path: Path, layout: Layout, expected: str) -> Table:
    try:
        with pd.ExcelFile(path, engine="openpyxl") as book:
            titles = [str(title) for title in book.sheet_names]
            shown = [sheet.title for sheet in book.book if sheet.sheet_state == "visible"]
            wanted = name_key(layout.sheet or shown[0])
            title = next((title for title in titles if name_key(title) == wanted), None)
            # Not through pandas, which would turn a cell such as #DIV/0! into a missing value.
            rows = [] if title is None else _cells(book.book[title])
    except Exception as error:
        raise InputError(f"{path} is damaged or is not an Excel workbook ({error}).") from error
    if title is None:
        raise InputError(f"{path} has no sheet {layout.sheet!r}. It has {listing(titles, 20)}.")
    decimal = layout.decimal or "."
    records = enumerate(([_as_text(cell, decimal) for cell in row] for row in rows), start=1)
    notes = [f"Read the sheet {title!r}, of {listing(titles, 20)}."] if len(titles) > 1 else []
    advice = f"For another of the sheets {listing(titles, 20)}, pass --sheet." if notes else ""
    return _tabulate(path, layout, records, expected, advice, notes)


def _cells(sheet: Any) -> list[tuple[Any, ...]]:
    sheet.reset_dimensions()  # Many programs record them wrongly.
    return list(sheet.iter_rows(values_only=True))


def _as_text(cell: Any, decimal: str) -> str:
    if isinstance(cell, float):
        text = str(int(cell)) if cell.is_integer() else repr(cell)
        return text.replace(".", decimal)
    return "" if cell is None else str(cell)


def _holds(cells: Iterable[str], name: str) -> bool:
    return name_key(name) in map(name_key, cells)


def _tabulate(
    path: Path,
    layout: Layout,
    records: Iterable[Record],
    expected: str,
    advice: str,
    notes: list[str],
) -> Table:
    skipped = set(layout.skip_rows)
    kept = (
        (line, cells)
        for line, cells in records
        if line >= (layout.header_row or 1) and line not in skipped and any(map(str.strip, cells))
    )
    header = _header(path, kept, expected, advice)
    names = [name or f"column {n}" for n, name in enumerate(header, start=1)]
    _refuse_repeated(path, names)
    chunks = [
        pd.DataFrame([cells for _, cells in rows], [line for line, _ in rows], names, dtype="str")
        for rows in batched(_under_header(path, kept, header, notes), rows_per_chunk(len(names)))
    ]
    if not chunks:
        raise InputError(f"{path} has a header but no rows.")
    frame = pd.concat(chunks)
    unnamed = [name for name, written in zip(names, header, strict=True) if not written]
    empty = [name for name in unnamed if (frame[name].str.strip() == "").all()]
    return Table(
        path=path,
        layout=layout,
        names=[name for name in names if name not in empty],
        n_rows=len(frame),
        load=lambda name: frame[name],
        row_names=unnamed,
        notes=notes,
    )


def _header(path: Path, records: Iterator[Record], expected: str, advice: str) -> list[str]:
    first = next(records, None)
    if first is None:
        raise InputError(f"{path} is empty. {advice}".strip())
    header = [" ".join(cell.split()) for cell in first[1]]
    while not header[-1]:
        header.pop()
    if _holds(header, expected):
        return header
    for line, cells in islice(records, _PREVIEW_LINES):
        if _holds(cells, expected):
            raise TitleError(path, line)
    raise InputError(
        f"{path} has no column {expected!r}. Line {first[0]} names "
        f"{listing((name[:60] for name in header), 30)}. {advice}".strip()
    )


def _under_header(
    path: Path, records: Iterable[Record], header: list[str], notes: list[str]
) -> Iterator[Record]:
    """Give each row as many cells as the header has."""
    width, short = len(header), []
    for line, cells in records:
        if any(map(str.strip, cells[width:])):
            raise InputError(
                f"Line {line} of {path} has {len(cells)} cells, but the header has {width} names. "
                "Name every column and quote the cells that hold the separator, or pass "
                f"--separator, --header-row or --skip-rows {line}."
            )
        if len(cells) < width:
            short.append(line)
        elif cells[0].strip() == header[0] and list(map(str.strip, cells[:width])) == header:
            notes.append(f"Line {line} repeats the header and was left out.")
            continue
        yield line, cells[:width] + [""] * (width - len(cells))
    if short and path.suffix.lower() not in (".xlsx", ".xlsm"):
        notes.append(f"Lines {listing(short)} end early. Their last cells were read as empty.")


def _refuse_repeated(path: Path, names: Sequence[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Several columns of {path} are named {listing(repeated)}. Rename them.")


def _read_parquet(path: Path, layout: Layout) -> Table:
    import pyarrow
    from pyarrow import parquet

    if layout.header_row or layout.skip_rows:
        raise InputError("--header-row and --skip-rows do not apply to a Parquet file.")
    damaged = f"{path} is damaged or is not a Parquet file"
    try:
        with pyarrow.OSFile(str(path)) as file:
            metadata = parquet.read_metadata(file)
        schema = metadata.schema.to_arrow_schema()
    except (OSError, pyarrow.ArrowException) as error:
        raise InputError(f"{damaged} ({error}).") from error
    _refuse_repeated(path, schema.names)
    if metadata.num_rows == 0:
        raise InputError(f"{path} has a header but no rows.")

    def load(name: str) -> pd.Series:
        try:
            with pyarrow.OSFile(str(path)) as file:
                values = parquet.ParquetFile(file).read([name])[name]
        except (OSError, pyarrow.ArrowException) as error:
            raise InputError(f"{damaged} ({error}).") from error
        if pyarrow.types.is_decimal(values.type):
            values = values.cast("float64")
        column: pd.Series = values.to_pandas()
        return column.set_axis(pd.RangeIndex(1, len(column) + 1)).rename(name)

    index = (schema.pandas_metadata or {}).get("index_columns", [])
    return Table(
        path=path,
        layout=layout,
        names=schema.names,
        n_rows=metadata.num_rows,
        load=load,
        row_names=[name for name in index if isinstance(name, str)],
        streams=True,
    )
