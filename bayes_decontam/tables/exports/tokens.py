"""Texts with spans as a row a token, and that table when it is read again."""

import ast
import json
import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam._base.verdicts import InputError, listing
from bayes_decontam.inputs.spelling import name_key
from bayes_decontam.tables.exports.tool import Tool
from bayes_decontam.tables.table import Table
from bayes_decontam.tables.values import BOXES, as_text, regions

SENTENCE, DOCUMENT, _PLACE = "sentence", "document", "place"
WORDS = ("token", "token before", "token after")
_FEATURES = (*WORDS, SENTENCE)
_OWN = (_PLACE, DOCUMENT, "start", "end", *_FEATURES)
_OUTSIDE = "O"
# Scripts without spaces get a token a character. \w would split words at their combining marks.
_ALONE = r"!-/:-@\[-`{-~¡«»¿।\u2010-\u205e\u3000-\u30ff\u3400-\u9fff\uff01-\uff0f\uff1a-\uff1f"
_TOKEN, _WORD = re.compile(rf"[^\s{_ALONE}]+|\S"), re.compile("[^ ]+")
_BREAK = re.compile(r"(?<=[.!?])\s+(?=[A-Z])|\n|(?<=。)")
# Characters on each side of a token, which then fits in the 300 that a fit keeps of a cell.
_AROUND = 120


def _recognise(table: Table, _label: str | None) -> Table | None:
    if not set(_OWN) <= set(table.names):
        return None
    own = [name for name in table.names if name not in _FEATURES]
    annotator = "annotator" if "annotator" in table.names else None
    return replace(table, bookkeeping=own, task=_PLACE, annotator=annotator, of_tokens=True)


def as_tokens(table: Table, label: str | None) -> Table:
    """An export whose labels are spans, with a row a token. Any other table stays as it is."""
    if label is None or table.task != "id" or name_key(label) not in map(name_key, table.names):
        return table
    cells = table.load(label := table.find(label, "--label"))
    marked = regions(cells).astype("str")
    if marked.empty or marked.str.contains(BOXES).any():
        return table
    source, ids = _text_column(table), as_text(table.load("id"))
    texts = table.load(source).astype("str").fillna("")
    if "annotation_id" in table.names:
        texts = texts.where(as_text(table.load("annotation_id")).notna(), "")
    found: list[tuple[Any, ...]] = []
    for at, (line, cell) in enumerate(cells.items()):
        text = texts.iloc[at]
        try:
            spans = [_span(each, text) for each in _listed(cell)] if text else []
        except (ValueError, SyntaxError, TypeError, LookupError, AttributeError) as error:
            raise InputError(
                f"Line {line} of {table.path} has a {label!r} that is no list of named spans "
                f"within its {source!r}. Mend it, or leave it out with --skip-rows."
            ) from error
        found += [(at, *token) for token in _tokens(text, spans, table.split)]
    if not found:
        raise InputError(f"The column {source!r} of {table.path} has no text. Export it too.")
    frame = pd.DataFrame(found, columns=["at", label, "start", "end", *_FEATURES])
    of_text = frame.pop("at").to_numpy()
    frame = frame.astype("str")
    frame[_PLACE] = ids.to_numpy()[of_text] + ":" + frame["start"]
    frame[DOCUMENT] = (table.load(DOCUMENT) if table.split else ids).to_numpy()[of_text]
    frame.index = pd.Index(cells.index.astype(str)[of_text] + " at " + frame["start"].to_numpy())
    dropped = (label, source, DOCUMENT) if table.split else (label, source)
    kept = {f"data.{n}" if n in _OWN else n: n for n in table.names if n not in dropped}

    def load(name: str) -> pd.Series:
        if name in kept:
            return table.load(kept[name]).iloc[of_text].set_axis(frame.index).rename(name)
        return frame[name]

    notes = [f"Each row is a token, of {len(set(of_text)):,} texts."]
    if unmarked := len(set(of_text)) - len(marked):
        notes.append(f"{unmarked:,} texts have no span, so their tokens are all {_OUTSIDE!r}.")
    if (nested := frame[label] == "").any():
        notes.append(
            f"Left out {nested.sum():,} tokens in spans of several classes: lines "
            f"{listing(frame.index[nested])}."
        )
    names = [*_OWN, label, *kept]
    tokens = replace(table, names=names, lines=frame.index, load=load, index=None, streams=False)
    return _recognise(replace(tokens, notes=[*table.notes, *notes]), label) or tokens


def _text_column(table: Table) -> str:
    """The column ``text``, or else the one with the most text."""
    free = [name for name in table.names if name not in table.bookkeeping] or ["id"]
    return max(free, key=lambda n: (n == "text", table.load(n).astype("str").str.len().sum()))


def _listed(cell: Any) -> list[Any]:
    if isinstance(cell, str) and cell.strip():
        try:
            cell = json.loads(cell)
        except ValueError:
            cell = ast.literal_eval(cell)
    if isinstance(cell, dict):
        return [cell]
    return list(cell) if isinstance(cell, list | tuple | np.ndarray) else []


def _span(span: Any, text: str) -> tuple[int, int, set[str]]:
    if not isinstance(span, dict):
        span = dict(zip(("start", "end", "label"), span, strict=True))
    start, end = (span.get(side, span.get(f"{side}_offset")) for side in ("start", "end"))
    if (quoted := span.get("text")) and text[start:end] != quoted:
        # A browser counts an emoji as two characters.
        units = text.encode("utf-16-le")
        before = len(units[: 2 * start].decode("utf-16-le", "ignore"))
        if text.startswith(quoted, before):
            start, end = before, before + len(quoted)
    if not (0 <= start < end <= len(text) and text[start:end]):
        raise ValueError(span)
    return start, end, set(map(str, span["labels"] if "labels" in span else [span["label"]]))


def _tokens(text: str, spans: list[tuple[int, int, set[str]]], split: bool) -> list[Any]:
    """Spans do not cut tokens, so all who marked a text get the same ones."""
    matches = list((_WORD if split else _TOKEN).finditer(text))
    words = ["", *(match[0] for match in matches), ""]
    starts, ends = np.array([match.span() for match in matches], int).reshape(-1, 2).T
    classes: list[set[str]] = [set() for _ in matches]
    for start, end, names in spans:
        for n in range(np.searchsorted(ends, start, "right"), np.searchsorted(starts, end)):
            classes[n] |= names
    edges = np.array([0, *(() if split else (m.end() for m in _BREAK.finditer(text))), len(text)])
    rows = []
    for n, (start, end, names) in enumerate(zip(starts, ends, classes, strict=True)):
        sentence = np.searchsorted(edges, start, "right")
        left, right = max(edges[sentence - 1], start - _AROUND), min(edges[sentence], end + _AROUND)
        shown = f"{text[left:start]}[[{words[n + 1]}]]{text[end:right]}".strip()
        label = "" if len(names) > 1 else next(iter(names), _OUTSIDE)
        rows.append((label, start, end, words[n + 1], words[n], words[n + 2], shown))
    return rows


TOOL = Tool(_recognise)
