"""Texts with spans as a row a token, and that table when it is read again."""

import ast
import json
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import BoolArray
from bayes_decontam._base.verdicts import InputError, count, listing
from bayes_decontam.inputs.spelling import name_key
from bayes_decontam.tables.exports.tool import Tool
from bayes_decontam.tables.table import Table, how_to_skip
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
# Label Studio's spans quote their text, with a line break as a backslash and an n.
_QUOTES, _SPACE = r"""["']text["']:""", r"(?:\s|\\n)+"
# A browser counts an emoji as two characters, and a Windows line ending as one.
_MISCOUNTED = re.compile("[\r\U00010000-\U0010ffff]")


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
    source, marks = _marked_texts(table, label, quoted=any(marked.str.contains(_QUOTES)))
    unread, notes = _unread(table, cells.index.isin(marked.index))
    found = [
        (at, *token)
        for at, (text, spans) in enumerate(marks)
        if not unread[at]
        for token in _tokens(text, spans, table.split)
    ]
    frame = pd.DataFrame(found, columns=["at", label, "start", "end", *_FEATURES])
    of_text, ids = frame.pop("at").to_numpy(), as_text(table.load("id"))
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

    notes.append(f"Each row is a token, of {count(len(set(of_text)), 'text')}.")
    if unmarked := sum(not marks[at][1] for at in set(of_text)):
        notes.append(
            f"There is no span in {count(unmarked, 'text')}, whose tokens are all {_OUTSIDE!r}. "
            "If that means unread, export the finished ones alone."
        )
    if (nested := frame[label] == "").any():
        notes.append(
            f"Left out {count(nested.sum(), 'token')} in spans of several classes: lines "
            f"{listing(frame.index[nested])}."
        )
    names = [*_OWN, label, *kept]
    tokens = replace(table, names=names, lines=frame.index, load=load, index=None, streams=False)
    return _recognise(replace(tokens, notes=[*table.notes, *notes]), label) or tokens


def _marked_texts(table: Table, label: str, *, quoted: bool) -> tuple[str, list[Any]]:
    """The column that was marked, and each line's text and spans.

    It is ``text`` or else the longest, unless the spans quote another.
    """
    free = [name for name in table.names if name not in table.bookkeeping] or ["id"]
    texts = {name: table.load(name).astype("str").fillna("") for name in free}
    free.sort(key=lambda name: (name != "text", -texts[name].str.len().sum()))
    fitting = {}
    for name in free if quoted else free[:1]:
        marks = []
        with suppress(ValueError, SyntaxError, TypeError, LookupError, AttributeError):
            for text, cell in zip(texts[name], table.load(label), strict=True):
                marks.append((text, [_span(each, text) for each in _listed(cell)]))
            return name, marks
        fitting[name] = len(marks)
    name = max(fitting, key=fitting.__getitem__)
    line = table.lines[fitting[name]]
    raise InputError(
        f"Line {line} of {table.path} has a {label!r} that is no list of "
        f"named spans within its {name!r}. Mend it, or {how_to_skip(line)}. Spans of a "
        "sound, or of a text that the export only links to, cannot be read."
    )


def _unread(table: Table, marked: BoolArray) -> tuple[BoolArray, list[str]]:
    """The lines whose lack of spans is no answer, and a note on them."""
    if "annotation_id" in table.names:
        unread = as_text(table.load("annotation_id")).isna()
        note = f"Left out {count(unread.sum(), 'text')} that nobody answered."
    else:
        # doccano writes every text into each member's file.
        who = table.load(table.annotator) if table.annotator else pd.Series("", table.lines)
        unread = ~who.isin(who[marked])
        note = f"Left out {listing(who[unread].unique())}, who marked no span at all."
    return unread.to_numpy(), [note] if unread.any() else []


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
        pattern = _SPACE.join(map(re.escape, re.split(_SPACE, quoted)))
        nearest = min(re.finditer(pattern, text), key=lambda match: abs(match.start() - start))
        if abs(nearest.start() - start) > 1 + len(_MISCOUNTED.findall(text)):
            raise ValueError(span)
        start, end = nearest.span()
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
