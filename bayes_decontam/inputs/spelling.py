"""The ways in which one label gets written, and the cells that are not one label."""

import ast
import json
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam._base.limits import MAX_LABEL_LENGTH

# Label Studio keeps an answer under the name of its kind of control.
_ANSWER_KEYS = ("choices", "rating", "number", "taxonomy")
_COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)
# Soft hyphens, zero-width and direction marks, variation selectors and byte-order marks.
_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe0e\ufe0f\ufeff]")
# Emphasis and quotes count only in pairs, so that A* is not A, nor 5' the same as 5".
_DECORATED = re.compile(r"""([*_`"'])(.*\w.*)\1|[“‘](.+)[”’]|(.*[\w*`"'”’])[.!。]""")
_UNDECIDED = re.compile(
    r"(i |i'm )?((can'?t|can ?not|couldn'?t|(hard|unable|impossible) to)[ _-](tell|say|decide"
    r"|determine)|(don'?t|do not)[ _-]know|no idea|idk|unsure|not[ _-]sure|unclear|uncertain"
    r"|undecided|skip(ped)?|\?+)(( ?[(,;:.?]| [-–—]).*)?"
)
# What people write about a label, in place of its true class.
_REMARK = re.compile(
    r"\W*(ok(ay)?|(in)?correct|right|wrong|yes|no|true|false|same|(dis)?agreed?|todo|tbd|n/?a"
    r"|not (checked|done)|unchecked)?\W*"
)
_HEDGE = re.compile(r"[?/(]|\b(or|not|maybe|perhaps|probably|likely|think)\b")
_FAILURE = re.compile(
    r"[\W_]*((api|judge|pars(e|ing)|format)[ _-]?(error|fail(ed|ure))|error|exception|time[ _-]?out"
    r"|unpars(e?able|ed))[\W_]*"
)
_GOOD = re.compile("pass(ed)?|c(orrect)?|right|y(es)?|true|good|safe|success|win|accept(ed)?")
_BAD = re.compile("fail(ed|ure)?|i(ncorrect)?|wrong|no?|false|bad|unsafe|loss|reject(ed)?|0")
_OTHER_VERDICT = re.compile(
    r"first|second|tie|draw|(model_)?[ab12]|p(artial)?|-?\d+(\.\d*)?(e-\d+)?"
)
_BOOLEANS = {"false": "0", "true": "1"}
# Those of Excel, in its commonest languages, of Google Sheets and of LibreOffice.
_SPREADSHEET_ERROR = re.compile(
    r"#(n/[adb]|nv|getting_data|¿?(name|nom|nome|nombre|naam)\?|¡?(div/0|value|ref|num|null?|spill"
    r"|calc|error|field|blocked|connect|busy|unknown|wert|bezug|zahl|valeur|valore?|nombre)!)"
    r"|err:[57]\d\d"
)


def name_key(name: str) -> str:
    """A name, regardless of letter case, spacing, invisible marks and how accents are encoded."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", name)).split()).casefold()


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


def is_undecided(value: Any) -> bool:
    """Whether a checker wrote that the row's class cannot be told, with or without a reason."""
    return isinstance(value, str) and bool(_UNDECIDED.fullmatch(re.sub("[’´`]", "'", bare(value))))


def is_remark(value: Any, classes: Iterable[Any]) -> bool:
    """Whether an answer that is none of the classes is a remark or a hedge: "ok", "cat or dog"."""
    text = bare(value)
    named = (re.search(rf"(?<!\w){re.escape(bare(name))}(?!\w)", text) for name in classes)
    hedged = _HEDGE.search(text) and any(named)
    return isinstance(value, str) and bool(hedged or _REMARK.fullmatch(text))


def checker_of(column: Any) -> str | None:
    """Whose answers a column such as ``true_Ann`` holds."""
    match = re.fullmatch(r"(?i)true[ _](.+)", str(column))
    return match[1] if match else None


def is_failure(value: Any) -> bool:
    """Whether this is what a harness writes where a judge gave no verdict, such as $ERROR$."""
    return isinstance(value, str) and bool(_FAILURE.fullmatch(name_key(value)))


def is_verdict(value: Any) -> bool:
    """Whether a judge might give this label: a word such as "pass", a winner or a number."""
    return any(words.fullmatch(bare(value)) for words in (_GOOD, _BAD, _OTHER_VERDICT))


def good_class(classes: Collection[Any]) -> int | None:
    """The position of the class that a system should have, if the names say which that is."""
    words = [bare(name) for name in classes]
    good = [at for at, word in enumerate(words) if _GOOD.fullmatch(word)]
    # A lone "C" is as often an option of a quiz as "correct".
    if sum(not (_BAD.fullmatch(word) or word in ("p", "partial")) for word in words) > 1:
        good = [at for at in good if len(words[at]) > 1]
    if not good and len(words) == 2:
        good = [1 - at for at, word in enumerate(words) if _BAD.fullmatch(word)]
    return good[0] if len(good) == 1 else None


def bare(value: Any) -> str:
    """Equal also for "pass", "Pass." and "**pass**", as a language model may write it."""
    text = spelling_key(value).replace("−", "-")
    while match := _DECORATED.fullmatch(text):
        text = (match[2] or match[3] or match[4]).strip()
    return text


def class_key(among: Iterable[Any]) -> Callable[[Any], str]:
    """A function that is equal for all the spellings of one class among these.

    TRUE is 1 unless there are other numbers. "8.0" is "8" unless there are codes such as "8.01".
    """
    numbers = {grade(name) for name in among if not is_boolean(name)}

    def key(value: Any) -> str:
        text = bare(value)
        if numbers <= {None, 0, 1} and text in _BOOLEANS:
            return _BOOLEANS[text]
        return text if None in numbers or (number := grade(text)) is None else str(number)

    return key


def is_blank(value: Any) -> bool:
    """Whether a cell is missing or empty."""
    return not spelling_key(value) if isinstance(value, str | bytes) else pd.isna(value) is True


def is_boolean(value: Any) -> bool:
    """Whether a label is true or false, or spells that."""
    return bare(value) in _BOOLEANS


def whole_number(value: Any) -> int | None:
    """The whole number that a label is, or spells."""
    match = re.fullmatch(r"(-?[0-9]{1,18})(?:\.0*)?", bare(value))
    return int(match[1]) if match else None


def grade(value: Any) -> int | float | None:
    """The whole or half number that a label is, or spells. "007" is a name."""
    match = re.fullmatch(r"(-?(?:0|[1-9][0-9]{0,17}))(?:\.(5?)0*)?", bare(value))
    return None if match is None else float(match[0]) if match[2] else int(match[1])


def is_error(value: Any) -> bool:
    """Whether this is what a spreadsheet writes where a formula failed, such as #N/A."""
    return bool(_SPREADSHEET_ERROR.fullmatch(spelling_key(value)))


def is_no_answer(value: Any) -> bool:
    """Whether this is a spreadsheet's error, or what ``str`` makes of a missing number."""
    return isinstance(value, str | bytes) and (spelling_key(value) == "nan" or is_error(value))


def stands_among_numbers(text: str) -> bool:
    """Whether a cell that is no plain whole number leaves its column one of numbers."""
    if re.fullmatch(r"-?\d+(?:\.0*)?", text):
        return False
    return is_blank(text) or is_no_answer(text) or grade(text) is not None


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
