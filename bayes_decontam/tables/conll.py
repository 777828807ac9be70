"""A CoNLL file, with a word a line, as sentences with a span for each word."""

import json
import re
from bisect import bisect
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path
from statistics import mode

import pandas as pd

from bayes_decontam._base.verdicts import InputError
from bayes_decontam.tables.rows import EmptyError
from bayes_decontam.tables.table import Layout, Table

SUFFIXES = (".conll", ".iob", ".iob2", ".bio")
START = "-DOCSTART-"
_COMMENT = re.compile("# .*=")


def read_conll(path: Path, lines: Iterable[str], layout: Layout) -> Table:
    """The first cell of a line is the word, and the last its label. Blank lines end sentences."""
    cells = {
        n: re.findall(r"[^ \t\r\n]+", line)
        for n, line in enumerate(lines, start=1)
        if n not in layout.skip_rows and not _COMMENT.match(line)
    }
    starts = [0, *(n for n, own in cells.items() if START in own[:1])]
    words = {n: own for n, own in cells.items() if own and own[0] != START}
    if not words:
        raise EmptyError(f"{path} is empty.")
    width = max(mode(map(len, words.values())), 2)
    if odd := next((n for n, own in words.items() if len(own) != width), None):
        raise InputError(
            f"Line {odd} of {path} has {len(words[odd])} cells in place of {width}. Write the "
            f"word first and its label last, or pass --skip-rows {odd}."
        )
    numbered = width > 2 and all(own[0].isdigit() for own in words.values())
    sentences = {}
    for block in (list(own) for is_word, own in groupby(cells, words.__contains__) if is_word):
        text, spans, first = "", [], block[0]
        for n in block:
            word = words[n][numbered]
            spans.append([len(text), len(text) + len(word), words[n][-1]])
            text += word + " "
        # Label Studio writes one start above all its tasks.
        document = starts[bisect(starts, first) - 1] if len(starts) > 2 else first
        places = f"{path.stem}:{first}", f"{path.stem}:{document}"
        sentences[first] = *places, text[:-1], json.dumps(spans)
    names = ["id", "document", "text", "label"]
    frame = pd.DataFrame(list(sentences.values()), list(sentences), names, dtype="str")
    return Table.of(path, layout, frame, split=True)
