"""Rows of text cells as a `Table`: finding the header, and lining the rows up under it."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import batched, islice
from pathlib import Path

import pandas as pd

from bayes_decontam._base.verdicts import InputError, listing
from bayes_decontam.inputs.containers import rows_per_chunk
from bayes_decontam.inputs.spelling import name_key
from bayes_decontam.tables.exports.mturk import may_pack
from bayes_decontam.tables.table import Layout, Table

type Record = tuple[int, list[str]]

PREVIEW_LINES = 100


class EmptyError(InputError):
    """The refusal of a file with no rows."""


class TitleError(InputError):
    """The refusal of a file whose header lies lower than stated."""

    def __init__(self, path: Path, header_row: int) -> None:
        super().__init__(
            f"The header of {path} seems to be on line {header_row}, below a title or comments. "
            f"Pass --header-row {header_row}."
        )
        self.header_row = header_row


def holds(cells: Collection[str], name: str | None) -> bool:
    """Whether these cells can be a header that has this name."""
    if name is None:
        return any(map(str.strip, cells))
    return name_key(name) in map(name_key, cells) or may_pack(cells, name)


def tabulate(
    path: Path,
    layout: Layout,
    records: Iterable[Record],
    expected: str | None,
    advice: str,
    notes: list[str],
) -> Table:
    """Find the header, and collect the rows below it. `advice` ends the refusal of a header."""
    skipped = set(layout.skip_rows)
    kept = (
        (line, cells)
        for line, cells in records
        if line >= (layout.header_row or 1) and line not in skipped and any(map(str.strip, cells))
    )
    header = _header(path, kept, expected, advice)
    names = [name or f"column {n}" for n, name in enumerate(header, start=1)]
    refuse_repeated(path, names)
    chunks = [
        pd.DataFrame([cells for _, cells in rows], [line for line, _ in rows], names, dtype="str")
        for rows in batched(_under_header(path, kept, header, notes), rows_per_chunk(len(names)))
    ]
    if not chunks:
        raise EmptyError(f"{path} has a header but no rows.")
    frame = pd.concat(chunks)
    unnamed = [name for name, written in zip(names, header, strict=True) if not written]
    empty = [name for name in unnamed if (frame[name].str.strip() == "").all()]
    return Table.of(path, layout, frame.drop(columns=empty), row_names=unnamed, notes=notes)


def _header(path: Path, records: Iterator[Record], expected: str | None, advice: str) -> list[str]:
    first = next(records, None)
    if first is None:
        raise EmptyError(f"{path} is empty. {advice}".strip())
    header = [" ".join(cell.split()) for cell in first[1]]
    while not header[-1]:
        header.pop()
    if holds(header, expected):
        return header
    for line, cells in islice(records, PREVIEW_LINES):
        if holds(cells, expected):
            raise TitleError(path, line)
    raise InputError(
        f"{path} has no column {expected!r}. Line {first[0]} names "
        f"{listing((name[:60] for name in header), 30)}. {advice}".strip()
    )


def _under_header(
    path: Path, records: Iterable[Record], header: list[str], notes: list[str]
) -> Iterator[Record]:
    """Give each row as many cells as the header has."""
    width, names, short = len(header), set(header), []
    for line, cells in records:
        if any(map(str.strip, cells[width:])):
            raise InputError(
                f"Line {line} of {path} has {len(cells)} cells, but the header has {width} names. "
                "Name every column and quote the cells that hold the separator, or pass "
                f"--separator or --skip-rows {line}. If it is the header, below a title, pass "
                f"--header-row {line}."
            )
        if len(cells) < width:
            short.append(line)
        elif cells[0].strip() in names and set(map(str.strip, cells[:width])) == names:
            if list(map(str.strip, cells[:width])) != header:
                raise InputError(
                    f"Line {line} of {path} repeats the header in another order. Give the joined "
                    "files the same order of columns."
                )
            notes.append(f"Line {line} repeats the header and was left out.")
            continue
        yield line, cells[:width] + [""] * (width - len(cells))
    if short and path.suffix.lower() not in (".xlsx", ".xlsm"):
        notes.append(f"Lines {listing(short)} end early. Their last cells were read as empty.")


def refuse_repeated(path: Path, names: Sequence[str]) -> None:
    """Refuse columns that share a name."""
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Several columns of {path} are named {listing(repeated)}. Rename them.")
