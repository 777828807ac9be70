"""Labels of any kind, as positions in a list of classes."""

import reprlib
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import IntArray
from bayes_decontam._base.limits import MAX_CLASSES, check_classes, check_label_lengths
from bayes_decontam._base.verdicts import InputError, Verdict, listing
from bayes_decontam.inputs.containers import as_column
from bayes_decontam.inputs.spelling import (
    bare,
    class_key,
    grade,
    is_blank,
    is_boolean,
    is_no_answer,
    joined_labels,
    only_choice,
    plain,
    spelling_key,
    whole_number,
)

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
    """Find the classes, and each row's position among them.

    Rows with no answer are left out: see `find_classes`.
    """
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
    """Turn the count of each distinct label into class names, and say how they were read.

    Blanks are no answer. Unless `classes` lists them, so are the text "nan", a spreadsheet's
    errors, and -1 beside two or more numbers that are not negative.
    """
    values = [value for value in tally if not is_blank(only_choice(value))]
    if classes is None:
        answers = [value for value in values if not is_no_answer(only_choice(value))]
        if _minus_one_abstains(map(only_choice, answers)):
            answers = [value for value in answers if whole_number(only_choice(value)) != -1]
        counts: Counter[Any] = Counter()
        for value, name in zip(answers, _of_one_type(map(only_choice, answers)), strict=True):
            counts[name] += tally[value]
        names = _merged_names(counts)
        joined, doubtful = joined_labels(names)
        if joined:
            otherwise = " If that is a class of its own, list it in classes."
            raise _several_labels("labels", listing(joined, 3), otherwise)
    else:
        names, doubtful = _listed_names(classes, values), []
    check_classes(len(names))
    if len(names) < 2:
        found = f"only one class, {listing(names)}" if len(names) else "no class at all"
        raise InputError(f"The labels hold {found}. Pass rows of at least two classes.")
    return names, _reading_verdict(tally, names, doubtful, listed=classes is not None)


def class_position(name: Any, classes: pd.Index, what: str) -> int:
    """Return the position of a class that the user named in the argument `what`."""
    (position,) = match_classes([name], classes)
    if position < 0:
        raise InputError(
            f"{listing([name])} in {what} is not a class. Use one of {listing(classes, 20)}."
        )
    return int(position)


def class_positions(values: Any, classes: pd.Index, what: str) -> IntArray:
    """Encode a column of class names. No answer becomes `BLANK`, and unknown names are refused."""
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

    An exact match comes first; failing that, letter case and spacing are ignored, and then all
    that `class_key` ignores, where that leaves one candidate. A list with one choice is that
    choice. -1, the text "nan" and a spreadsheet's errors are `BLANK` unless they are classes.
    """
    exact = {name: position for position, name in enumerate(classes)}
    keys = spelling_key, class_key(classes)
    loose: dict[tuple[Any, str], int] = {}
    for name, position in exact.items():
        for spelled in ((key, key(name)) for key in keys):
            loose[spelled] = UNKNOWN if spelled in loose else position

    def position_of(value: Any) -> int:
        if is_blank(value):
            return BLANK
        for form in (value, plain(value)):
            if isinstance(form, Hashable) and form in exact:
                return exact[form]
        if (choice := only_choice(value)) is not value:
            return position_of(choice)
        for key in keys:
            if (key, key(value)) in loose:
                return loose[key, key(value)]
        return BLANK if whole_number(value) == -1 or is_no_answer(value) else UNKNOWN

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
        if column.dtype == object:
            # First, because pandas reads the whole text again for each row that shares it.
            check_label_lengths(set(column.to_numpy()), f"the {what}")
        codes, values = pd.factorize(column)
    except (TypeError, NotImplementedError):
        cells = [cell if isinstance(cell, str) else only_choice(cell) for cell in column]
        if lists := [cell for cell in cells if not isinstance(cell, Hashable)]:
            raise _several_labels(what, reprlib.repr(lists[0])) from None
        check_label_lengths(cells, f"the {what}")
        codes, values = pd.factorize(pd.Series(cells, dtype=object))
    if len(values) > _MOST_SPELLINGS:
        _refuse_fractions(values[:_MOST_SPELLINGS].tolist(), what)
        check_classes(len(values))
    distinct = values.tolist()
    check_label_lengths(map(only_choice, distinct), f"the {what}")
    return codes, distinct


def _tally(codes: IntArray, values: list[Any]) -> dict[Any, int]:
    return dict(zip(values, np.bincount(codes + 1)[1:].tolist(), strict=True))


def _recode(codes: IntArray, values: list[Any], classes: pd.Index) -> IntArray:
    # pandas codes a missing value as -1, which picks the entry appended here.
    return np.append(match_classes(values, classes), np.int16(BLANK))[codes]


def _minus_one_abstains(values: Iterable[Any]) -> bool:
    """Whether these are -1 and two or more class numbers or grades that are not negative."""
    numbers = {
        bare(value) == "true" if is_boolean(value) else grade(value) or whole_number(value)
        for value in values
    }
    return len(numbers) > 2 and [n for n in numbers if n is None or n < 0] == [-1]


def _merged_names(tally: Mapping[Any, int]) -> pd.Index:
    """Sorted class names, each in its commonest spelling without decoration, if it has one."""

    def rank(value: Any) -> tuple[bool, int, str]:
        decorated = bare(value) != spelling_key(value) or not str(plain(value)).isprintable()
        return decorated, -tally[value], str(value)

    key = class_key(tally)
    commonest: dict[str, Any] = {}
    for value in sorted(tally, key=rank):
        commonest.setdefault(key(value), value)
    # The intervals of pandas.cut sort by value, before they become text.
    order = sorted(
        commonest.values(),
        key=lambda value: value if isinstance(value, pd.Interval) else plain(value),
    )
    return pd.Index([plain(value) for value in order])


def _listed_names(classes: Any, values: list[Any]) -> pd.Index:
    listed = as_column(classes, "classes").tolist()
    check_classes(len(listed))
    check_label_lengths(listed, "classes")
    # Text stays as it is listed, since classes is how to keep TRUE and 1 apart.
    written = listed if all(isinstance(name, str) for name in listed) else _of_one_type(listed)
    names = pd.Index([plain(name) for name in written])
    if not names.is_unique:
        raise InputError(f"classes lists {listing(names[names.duplicated()])} twice. List it once.")
    positions = match_classes(values, names)
    answers = (value for value, at in zip(values, positions, strict=True) if at != BLANK)
    _of_one_type(only_choice(value) for value in answers if not is_no_answer(value))
    if (positions == UNKNOWN).any():
        absent = (value for value, at in zip(values, positions, strict=True) if at == UNKNOWN)
        raise InputError(f"The labels hold {listing(absent)}, which classes lacks. List them all.")
    unused = names.delete(positions[positions != BLANK])
    if len(unused):
        raise unlabelled_classes(unused)
    return names


def unlabelled_classes(names: Any) -> InputError:
    """The refusal of classes that no row was given."""
    return InputError(
        f"No row has the label {listing(names)}, so nothing can be learnt about it. Remove it "
        "from classes and from the score columns, and divide each row of scores by its sum."
    )


def _of_one_type(labels: Iterable[Any]) -> list[Any]:
    """The labels, as numbers if they spell numbers in several ways. Non-classes are refused."""
    values = list(labels)
    if any(isinstance(value, tuple | frozenset) for value in values):
        raise _several_labels("labels", "tuples")
    _refuse_fractions(values, "labels")
    if len({(isinstance(plain(value), str), is_boolean(value)) for value in values}) > 1:
        numbers = list(map(grade, map(class_key(values), values)))
        if None not in numbers:
            return numbers
    text = [value for value in values if isinstance(plain(value), str)]
    if 0 < len(text) < len(values):
        others = (value for value in values if not isinstance(plain(value), str))
        raise InputError(
            f"The labels mix text ({listing(text)}) with numbers ({listing(others)}). Convert "
            "them to one type, for instance with .astype(str)."
        )
    return values


def _refuse_fractions(values: list[Any], what: str) -> None:
    """Halves beside whole numbers are grades, and any other fraction is a measurement."""
    fractions = [v for v in values if isinstance(v, float | np.floating) and not v.is_integer()]
    if fractions and (None in map(grade, fractions) or len(fractions) == len(values)):
        raise InputError(
            f"The {what} look continuous ({listing(fractions, 3)}), but must name classes. Cut "
            "a measurement into classes first, or convert class names to text."
        )


def _several_labels(what: str, example: str, otherwise: str = "") -> InputError:
    return InputError(
        f"The {what} hold several classes in one cell ({example}). Give each row one class, or "
        "use decontaminate_partial for sets of candidates, or decontaminate_tags (--tags) if a "
        f"row may have several.{otherwise}"
    )


def _reading_verdict(
    tally: Mapping[Any, int], classes: pd.Index, doubtful: list[Any], *, listed: bool
) -> Verdict:
    """Name each label that was not simply taken as it is written."""
    values = [value for value in tally if not is_blank(only_choice(value))]
    spellings = defaultdict(list)
    for value, position in zip(values, match_classes(values, classes), strict=True):
        spellings[position].append(value)
    skipped = sorted(spellings.pop(BLANK, []), key=str)
    merged = [
        f"{listing(sorted(forms, key=str))} as {listing([classes[position]])}"
        for position, forms in sorted(spellings.items())
        if len(forms) > 1
    ]
    numbers = set(map(whole_number, classes))
    # Beside a single class, -1 is plainly the other one.
    kept = [c for c in classes if is_no_answer(c) or (whole_number(c) == -1 and len(classes) > 2)]
    found, remedies = [], []
    if skipped:
        found.append(
            f"{listing(skipped)} was read as no answer, as where a labeller abstains "
            f"({sum(tally[value] for value in skipped):,} in all)."
        )
        remedies.append("If it is a class, list it with the others in classes.")
    if kept:
        found.append(f"{listing(kept)} was read as a class.")
        remedies.append("If it marks where a labeller abstains, leave those labels blank.")
    if doubtful:
        found.append(f"Labels that may join several classes were read as one: {listing(doubtful)}.")
        remedies.append("If they do, give each row one class, or leave its label blank.")
    if merged:
        found.append(f"Several spellings were read as one class: {'; '.join(merged)}.")
        remedies.append("If they are different classes, list each of them in classes.")
    if not found:
        return Verdict("label_spelling", "pass", "Each class is spelled in one way.")
    message, remedy = " ".join(found), " ".join(remedies)
    # -1, 0 and 1 are as often negative, neutral and positive.
    if not listed and numbers == {0, 1} and -1 in map(whole_number, map(only_choice, skipped)):
        remedy += " If 0 and 1 are the only classes, list just those."
        return Verdict("label_spelling", "fail", message, remedy)
    return Verdict("label_spelling", "note", message, remedy)
