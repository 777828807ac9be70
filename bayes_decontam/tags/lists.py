"""The ways in which a row's tags get written in one cell."""

import json
import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import BoolArray
from bayes_decontam._base.verdicts import InputError, listing
from bayes_decontam.inputs.spelling import choices, is_blank, is_no_answer, spelling_key

# The first that occurs joins the tags, so a comma may be part of a name. The # of "C#" is too.
_MARKS = r"[;|]", r"#(?=\w)", ","
# What Python, NumPy and databases print for a list, a set or a tuple.
_PRINTED = re.compile(r"""(?s)\[[^][]*\]|\{[^:]*\}|(set)?\((['"].*|[\d, ]*)\)""")
_OBJECT = re.compile(r"""\{["'][^"']*["']:""")
_PRINTED_NAME = re.compile(r"""'([^']*)'|"([^"]*)"|(\d+(?=[\d\s]*$)|[^,\s][^,]*)""")
# What keeps a spreadsheet from running a cell of ours.
_GUARD = re.compile(r"^'(?=[=+\-@])")


def lists_of(
    cells: pd.Series, known: Collection[str], what: str, gaps: BoolArray
) -> list[list[Any]]:
    """The tags in each cell. `known` has the `spelling_key` of each tag that is named already."""
    lists = [[] if gap else _listed(cell) for cell, gap in zip(cells, gaps, strict=True)]
    if any(own and _is_response(own[0]) for own in lists):
        if len(others := cells.index[~gaps & [len(own or ()) != 1 for own in lists]]):
            raise InputError(
                f"The {what} hold lists of responses, and the rows {listing(others)} have none or "
                "several. Leave out the rows with none, and pass further people's as votes."
            )
        lists = [own and _listed(own[0]) for own in lists]
    texts = {
        cell
        for cell, own in zip(cells, lists, strict=True)
        if own is None and isinstance(cell, str) and not is_no_answer(cell)
    }
    # Label Studio writes a list for several tags and a text for one.
    marks = [] if any(lists) else [m for m in _MARKS if any(re.search(m, t) for t in texts)]
    if not (marks or known or any(lists)):
        _refuse_spaces(texts)
    parts = {text: [_GUARD.sub("", text)] for text in texts}
    if marks:
        joined = (text for text in texts if spelling_key(text) not in known)
        parts |= {text: re.split(marks[0], parts[text][0]) for text in joined}
    for at, cell in enumerate(cells):
        if lists[at] is None:
            lists[at] = parts.get(cell, [cell]) if isinstance(cell, str) else [cell]
    return [[n for n in own or () if not (is_blank(n) or is_no_answer(n))] for own in lists]


def as_lists(table: pd.DataFrame) -> list[str]:
    """Each row's tags in JSON, which holds any name."""
    return [json.dumps(table.columns[row].tolist(), ensure_ascii=False) for row in table.to_numpy()]


def _listed(cell: Any) -> list[Any] | None:
    found = choices(cell)
    if found is None and isinstance(cell, str) and _OBJECT.match(cell):
        return [{}]  # Refused later, as any object is.
    if found is None and isinstance(cell, str) and _PRINTED.fullmatch(text := cell.strip()):
        names = _PRINTED_NAME.findall(text.removeprefix("set")[1:-1])
        return ["".join(name) for name in names]
    return found


def _is_response(item: Any) -> bool:
    """Argilla has a list of tags for each person. A span is a list too, but has numbers."""
    return isinstance(item, list | np.ndarray) and all(isinstance(name, str) for name in item)


def _refuse_spaces(texts: set[str]) -> None:
    """Each combination would pass for a tag, and there are more of those than of words."""
    if len({word for text in texts for word in text.split()}) < sum(map(bool, texts)):
        raise InputError(
            f"No row has two tags, and {max(sorted(texts), key=len)!r} looks like several. Join "
            "them by ';' and not by spaces, or else list every tag in classes."
        )
