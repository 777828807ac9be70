"""A CoNLL file, with a word a line, as sentences with a span for each word."""

import json
import re
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path

import pandas as pd

from bayes_decontam._base.verdicts import InputError
from bayes_decontam.tables.rows import EmptyError
from bayes_decontam.tables.table import Layout, Table

SUFFIXES = (".conll", ".iob", ".bio")
_COMMENT = re.compile(r"# [\w.]+ = ")


def read_conll(path: Path, lines: Iterable[str], layout: Layout) -> Table:
    """The first cell of a line is the word, and the last its label. Blank lines end sentences."""
    numbered = (
        (n, re.findall(r"[^ \t\r\n]+", line))
        for n, line in enumerate(lines, start=1)
        if n not in layout.skip_rows and not _COMMENT.match(line)
    )
    sentences, document, width = {}, None, None
    for _, block in groupby(numbered, lambda line: bool(line[1]) and line[1][0] != "-DOCSTART-"):
        text, spans, first = "", [], 0
        for n, cells in block:
            if cells[:1] == ["-DOCSTART-"]:
                document = f"{path.stem}:{n}"
            elif cells:
                width, first = width or max(len(cells), 2), first or n
                if len(cells) != width:
                    raise InputError(
                        f"Line {n} of {path} has {len(cells)} cells in place of {width}. Write the "
                        f"word first and its label last, or pass --skip-rows {n}."
                    )
                spans.append([len(text), len(text) + len(cells[0]), cells[-1]])
                text += cells[0] + " "
        if spans:
            name = f"{path.stem}:{first}"
            sentences[first] = name, document or name, text[:-1], json.dumps(spans)
    if not sentences:
        raise EmptyError(f"{path} is empty.")
    names = ["id", "document", "text", "label"]
    frame = pd.DataFrame(list(sentences.values()), list(sentences), names, dtype="str")
    return Table.of(path, layout, frame, split=True)
