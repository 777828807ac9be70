"""Labels of any kind, as positions in a list of classes."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import IntArray
from bayes_decontam._base.limits import MAX_CLASSES, check_classes
from bayes_decontam._base.verdicts import InputError, Verdict, listing
from bayes_decontam.inputs.containers import as_column

BLANK = -1
UNKNOWN = -2
# Each class may come in a few spellings; past this many, merging them is not worth trying.
_MOST_SPELLINGS = 10 * MAX_CLASSES


@dataclass(frozen=True, eq=False)
class Labels:
    """Encoded labels.

    Attributes
    ----------
    classes : pandas.Index
        The class names, sorted unless the user gave an order.
    given : array of shape (labelled rows,)
        Positions in `classes`.
    labelled : array or None
        The positions of the input rows that had a label; None if all did.
    n_rows : int
        The number of input rows.
    findings : tuple of Verdict
        ``blank_labels`` and ``label_spelling``.
    """

    classes: pd.Index
    given: IntArray
    labelled: IntArray | None
    n_rows: int
    findings: tuple[Verdict, ...]


def encode_labels(labels: Any, classes: Any = None) -> Labels:
    """Find the classes, and each row's position among them. Blank labels are left out."""
    column = as_column(labels, "labels")
    codes, values = _factorize(column, "labels")
    names, spelling = find_classes(_tally(codes, values), classes)
    given = _recode(codes, values, names)
    labelled = np.flatnonzero(given != BLANK) if (given == BLANK).any() else None
    if labelled is not None:
        given = given[labelled]
    findings = (blank_verdict(len(column) - len(given)), spelling)
    return Labels(names, given, labelled, len(column), findings)


def tally_labels(labels: Any) -> dict[Any, int]:
    """Count each distinct label, as it is written."""
    return _tally(*_factorize(as_column(labels, "labels"), "labels"))


def find_classes(tally: Mapping[Any, int], classes: Any = None) -> tuple[pd.Index, Verdict]:
    """Turn the count of each distinct label into class names and a verdict on spelling."""
    values = [value for value in tally if not _is_blank(value)]
    _refuse_non_classes(values)
    if classes is None:
        names = _merged_names({value: tally[value] for value in values})
        _refuse_joined_labels(names)
    else:
        names = _listed_names(classes, values)
    check_classes(len(names))
    if len(names) < 2:
        found = f"only one class, {listing(names)}" if len(names) else "no class at all"
        raise InputError(f"The labels hold {found}. Pass rows of at least two classes.")
    return names, _spelling_verdict(values, names)


def class_position(name: Any, classes: pd.Index, what: str) -> int:
    """Return the position of a class that the user named in the argument `what`."""
    (position,) = match_classes([name], classes)
    if position < 0:
        raise InputError(
            f"{listing([name])} in {what} is not a class. Use one of {listing(classes, 20)}."
        )
    return int(position)


def class_positions(values: Any, classes: pd.Index, what: str) -> IntArray:
    """Encode a column of class names. Blanks become -1, and unknown names are refused."""
    codes, distinct = _factorize(as_column(values, what), what)
    unknown = np.flatnonzero(match_classes(distinct, classes) == UNKNOWN)
    if len(unknown):
        raise InputError(
            f"The {what} hold {listing(distinct[i] for i in unknown)}, which no row was given as "
            f"its label. Use the names of the classes: {listing(classes, 20)}."
        )
    return _recode(codes, distinct, classes)


def match_classes(values: list[Any], classes: pd.Index) -> IntArray:
    """The position of each value among the classes, `BLANK` or `UNKNOWN`.

    An exact match comes first; failing that, letter case, surrounding spaces and the
    difference between 1, 1.0 and "1" are ignored where that leaves one candidate.
    """
    exact = {name: position for position, name in enumerate(classes)}
    loose: dict[str, int] = {}
    for name, position in exact.items():
        loose[_spelling_key(name)] = UNKNOWN if _spelling_key(name) in loose else position

    def position_of(value: Any) -> int:
        if _is_blank(value):
            return BLANK
        for form in (value, _plain(value)):
            if form in exact:
                return exact[form]
        return loose.get(_spelling_key(value), UNKNOWN)

    return np.array([position_of(value) for value in values], dtype=np.int16)


def blank_verdict(n_blank: int) -> Verdict:
    """Report how many rows were left out for want of a label."""
    if n_blank == 0:
        return Verdict("blank_labels", "pass", "Every row has a label.")
    rows = (
        "1 row has a blank label and was"
        if n_blank == 1
        else f"{n_blank:,} rows have a blank label and were"
    )
    return Verdict("blank_labels", "note", f"{rows} left out.")


def _factorize(column: pd.Series, what: str) -> tuple[IntArray, list[Any]]:
    try:
        codes, values = pd.factorize(column)
    except (TypeError, NotImplementedError) as error:
        raise _several_labels(what, "lists or sets") from error
    if len(values) > _MOST_SPELLINGS:
        _refuse_fractions(values[:_MOST_SPELLINGS].tolist(), what)
        check_classes(len(values))
    return codes, values.tolist()


def _tally(codes: IntArray, values: list[Any]) -> dict[Any, int]:
    return dict(zip(values, np.bincount(codes + 1)[1:].tolist(), strict=True))


def _recode(codes: IntArray, values: list[Any], classes: pd.Index) -> IntArray:
    # pandas codes a missing value as -1, which picks the entry appended here.
    return np.append(match_classes(values, classes), np.int16(BLANK))[codes]


def _is_blank(value: Any) -> bool:
    return _plain(value) == "" if isinstance(value, str | bytes) else pd.isna(value) is True


def _plain(value: Any) -> bool | int | float | str:
    """A label as a name that survives saving: a number, a boolean or trimmed text."""
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if isinstance(value, bool | int | float):
        return value
    return (value.decode() if isinstance(value, bytes) else str(value)).strip()


def _spelling_key(value: Any) -> str:
    name = _plain(value)
    if isinstance(name, float) and name.is_integer():
        name = int(name)
    return str(name).casefold()


def _merged_names(tally: Mapping[Any, int]) -> pd.Index:
    """Sorted class names, each in its commonest spelling."""
    commonest: dict[str, Any] = {}
    for value in sorted(tally, key=lambda value: (-tally[value], str(value))):
        commonest.setdefault(_spelling_key(value), value)
    # The intervals of pandas.cut sort by value, before they become text.
    order = sorted(
        commonest.values(),
        key=lambda value: value if isinstance(value, pd.Interval) else _plain(value),
    )
    return pd.Index([_plain(value) for value in order])


def _listed_names(classes: Any, values: list[Any]) -> pd.Index:
    listed = as_column(classes, "classes").tolist()
    check_classes(len(listed))
    _refuse_non_classes(listed)
    names = pd.Index([_plain(name) for name in listed])
    if not names.is_unique:
        raise InputError(f"classes lists {listing(names[names.duplicated()])} twice. List it once.")
    positions = match_classes(values, names)
    if (positions == UNKNOWN).any():
        absent = (value for value, at in zip(values, positions, strict=True) if at == UNKNOWN)
        raise InputError(f"The labels hold {listing(absent)}, which classes lacks. List them all.")
    unused = names.delete(positions)
    if len(unused):
        raise unlabelled_classes(unused)
    return names


def unlabelled_classes(names: Any) -> InputError:
    """The refusal of classes that no row was given."""
    return InputError(
        f"No row has the label {listing(names)}, so nothing can be learnt about it. Remove it "
        "from classes and from the score columns, and divide each row of scores by its sum."
    )


def _refuse_non_classes(values: list[Any]) -> None:
    if any(isinstance(value, tuple | frozenset) for value in values):
        raise _several_labels("labels", "tuples")
    _refuse_fractions(values, "labels")
    text = [value for value in values if isinstance(_plain(value), str)]
    if 0 < len(text) < len(values):
        numbers = (value for value in values if not isinstance(_plain(value), str))
        raise InputError(
            f"The labels mix text ({listing(text)}) with numbers ({listing(numbers)}). Convert "
            "them to one type, for instance with .astype(str)."
        )


def _refuse_fractions(values: list[Any], what: str) -> None:
    fractions = [v for v in values if isinstance(v, float | np.floating) and not v.is_integer()]
    if fractions:
        raise InputError(
            f"The {what} look continuous ({listing(fractions, 3)}), but must name classes. Cut "
            "a measurement into classes first, or convert class names to text."
        )


def _refuse_joined_labels(names: pd.Index) -> None:
    """Refuse text such as "cat, dog" when "cat" and "dog" are classes themselves."""
    keys = {_spelling_key(name) for name in names}
    for name in names:
        parts = {
            part.strip(" '\"") for part in re.split("[,;|]", _spelling_key(name).strip("[](){}"))
        }
        if len(parts) > 1 and parts <= keys:
            raise _several_labels(
                "labels", repr(name), " If that is a class of its own, list it in classes."
            )


def _several_labels(what: str, example: str, otherwise: str = "") -> InputError:
    return InputError(
        f"The {what} hold several classes in one cell ({example}). Give each row one class, or "
        f"use decontaminate_partial for sets of candidates.{otherwise}"
    )


def _spelling_verdict(values: list[Any], classes: pd.Index) -> Verdict:
    spellings = defaultdict(list)
    for value, position in zip(values, match_classes(values, classes), strict=True):
        spellings[position].append(value)
    merged = [
        f"{listing(sorted(forms, key=str))} as {listing([classes[position]])}"
        for position, forms in sorted(spellings.items())
        if len(forms) > 1
    ]
    if not merged:
        return Verdict("label_spelling", "pass", "Each class is spelled in one way.")
    return Verdict(
        "label_spelling",
        "note",
        "Labels that differ only in letter case or surrounding spaces were read as one class: "
        f"{'; '.join(merged)}.",
        "If letter case tells classes apart, list each of them in classes.",
    )
