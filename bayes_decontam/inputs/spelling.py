"""The ways in which one label gets written, and the cells that are not one label."""

import ast
import json
import re
import unicodedata
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam._base.limits import MAX_LABEL_LENGTH

# Label Studio keeps an answer under the name of its kind of control.
_ANSWER_KEYS = ("choices", "rating", "number", "taxonomy")
_COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)


def name_key(name: str) -> str:
    """A name, regardless of letter case, spacing and how its accents are encoded."""
    return " ".join(unicodedata.normalize("NFC", name).split()).casefold()


def plain(value: Any) -> bool | int | float | str:
    """A label as a name that survives saving: a number, a boolean or trimmed text."""
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if isinstance(value, bool | int | float):
        return value
    return (value.decode() if isinstance(value, bytes) else str(value)).strip()


def spelling_key(value: Any) -> str:
    """Equal for "Cat" and "cat ", and for 1, 1.0 and "1"."""
    name = plain(value)
    if isinstance(name, float) and name.is_integer():
        name = int(name)
    return name_key(str(name))


def is_blank(value: Any) -> bool:
    """Whether a cell is missing or empty."""
    return plain(value) == "" if isinstance(value, str | bytes) else pd.isna(value) is True


def whole_number(value: Any) -> int | None:
    """The whole number that a label is, or spells."""
    match = re.fullmatch(r"(-?[0-9]{1,18})(?:\.0*)?", spelling_key(value))
    return int(match[1]) if match else None


def is_nan_text(value: Any) -> bool:
    """Whether this is what ``str`` makes of a missing number."""
    return isinstance(value, str | bytes) and spelling_key(value) == "nan"


def choices(cell: Any) -> list[Any] | None:
    """The choices in a list, or in an annotation tool's JSON; None for any other cell."""
    if isinstance(cell, str):
        cell = _parsed(cell.strip())
    if isinstance(cell, Mapping):
        key = next((key for key in _ANSWER_KEYS if key in cell), None)
        if key is None:
            return None
        answers = list(cell[key]) if isinstance(cell[key], _COLLECTIONS) else [cell[key]]
        # An answer in a taxonomy is the path to it.
        return [" > ".join(map(str, a)) if isinstance(a, _COLLECTIONS) else a for a in answers]
    if not isinstance(cell, _COLLECTIONS):
        return None
    inner = [(item, choices(item) if isinstance(item, Mapping) else None) for item in cell]
    return [choice for item, found in inner for choice in ([item] if found is None else found)]


def only_choice(cell: Any) -> Any:
    """The choice in a cell that holds one, None if it holds none, and else the cell itself."""
    found = choices(cell)
    if found is None or len(found) > 1 or not all(map(pd.api.types.is_scalar, found)):
        return cell
    if not found or found[0] is None:
        return None
    return str(found[0]) if isinstance(cell, str) else found[0]


def _parsed(text: str) -> Any:
    if text[:1] + text[-1:] not in ("[]", "{}") or len(text) > MAX_LABEL_LENGTH:
        return None
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        # pandas writes a list to CSV as Python prints it.
        printed = re.fullmatch(r"\[(?:'[^'\\\n\r\0]*'(?:, )?)+\]", text)
        return ast.literal_eval(text) if printed else None


def joined_labels(names: Collection[Any]) -> tuple[list[Any], list[Any]]:
    """The names that are several classes in one, and those that may be.

    "elm#oak" surely is if "elm" and "oak" are among the names. "Paris, Texas" need not be.
    """
    keys = set(map(spelling_key, names))
    sure, possible = [], []
    for name in (name for name in names if isinstance(name, str)):
        key = spelling_key(name)
        joined, loosely = (_parts(key, marks) for marks in ("[#;|,]", "[#;|,/+&]"))
        # Numbers in brackets may be an interval.
        is_list = any(not isinstance(choice, int | float) for choice in choices(name) or ())
        if is_list or (len(joined) > 1 and joined <= keys):
            sure.append(name)
        elif len(_parts(key, "[#;|]")) > 1 or (len(loosely) > 1 and loosely & keys):
            possible.append(name)
    return sure, possible


def _parts(key: str, marks: str) -> set[str]:
    return {part.strip(" '\"") for part in re.split(marks, key.strip("[](){}"))} - {""}
