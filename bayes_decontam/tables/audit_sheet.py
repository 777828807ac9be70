"""The sheet of an audit: written to be filled in, and read back after a spreadsheet saved it."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from difflib import get_close_matches
from itertools import chain, count
from pathlib import Path
from typing import Any

import pandas as pd

from bayes_decontam._base.limits import check_label_lengths
from bayes_decontam._base.verdicts import InputError, listing
from bayes_decontam.inputs.labels import BLANK, find_classes, match_classes, tally_labels
from bayes_decontam.inputs.spelling import (
    bare,
    checker_of,
    is_error,
    is_failure,
    is_remark,
    is_undecided,
    name_key,
)
from bayes_decontam.tables.audit_tasks import with_answers
from bayes_decontam.tables.files import read_table
from bayes_decontam.tables.rows import TitleError
from bayes_decontam.tables.table import Layout, Table
from bayes_decontam.tables.values import as_text
from bayes_decontam.tables.winners import WINNERS
from bayes_decontam.tables.writing import write_csv

# A column of the user's own may be named "key" too. A crowd's has an answer's key after its own.
_KEY = re.compile(r"(k[0-9a-f]{8})(k[0-9a-f]{8})?")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?|\d*[.,]\d+)")


def free_path(folder: Path, suffix: str) -> Path:
    """The next free number for an audit: an earlier one may hold somebody's work."""
    folder.mkdir(parents=True, exist_ok=True)
    stems = (f"audit-{number}" for number in count(1))
    return next(folder / (stem + suffix) for stem in stems if not any(folder.glob(f"{stem}.*")))


def write_sheet(sheet: pd.DataFrame, folder: Path) -> Path:
    """Write a sheet under the next free number."""
    path = free_path(folder, ".csv")
    write_csv(sheet, path, read_back=("row", "given", "checker"))
    return path


def row_key(row: Any, label: Any) -> str:
    """Stands for a row's label on a blind sheet. The letter keeps it text in a spreadsheet."""
    if pd.isna(label):
        return ""
    return "k" + hashlib.sha256(f"{_key(row)}\n{_key(bare(label))}".encode()).hexdigest()[:8]


def read_sheets(
    paths: Sequence[Path],
    labels: pd.Series,
    *,
    classes: pd.Index | None = None,
    encoding: str = "utf-8",
    numbers: bool = False,
    shown_is_planned: bool = True,
    answer_keys: Callable[[Any], list[str]] = lambda _: [],
) -> tuple[list[pd.DataFrame], list[str]]:
    """Return each sheet's answers, and a line about it. `labels` are today's, by row name.

    An answer has a ``row``, ``true``, ``path`` and ``line``. Its ``checker``, and the label that
    was ``given`` when the sheet was planned, are missing where the sheet does not tell. With
    `numbers`, any number is an answer. A line is ``planned`` if it has a key or, with
    `shown_is_planned`, a label, which is all that older plans wrote. A crowd's row may have any
    label, if the line has one of its `answer_keys`.
    """
    known = find_classes(tally_labels(labels))[0] if classes is None else classes
    names = _Names(known)
    read = [_answers(path, labels.index, names, known, encoding, numbers) for path in paths]
    said: dict[Any, list[Any]] = defaultdict(list)
    for line in chain.from_iterable(lines for lines, _ in read):
        said[line["row"]].append(line["true"])
    for line in chain.from_iterable(lines for lines, _ in read):
        row, key = line["row"], _KEY.fullmatch(line.get("key", "").lower())
        line["planned"] = bool(key or (shown_is_planned and line.get("given")))
        if key and key[2] and key[2] in answer_keys(row):
            line["given"] = None
        else:
            line["key"] = key and key[1]
            line["given"] = _label_then(line, labels.at[row], said[row], names, known)
    columns = ["row", "checker", "true", "given", "planned", "path", "line"]
    sheets = [pd.DataFrame(lines, columns=columns, dtype=object) for lines, _ in read]
    return sheets, [note for _, note in read]


def _answers(
    path: Path, index: pd.Index, names: "_Names", classes: pd.Index, encoding: str, numbers: bool
) -> tuple[list[dict[Any, Any]], str]:
    cells = _cells(path, encoding)
    answers = cells.dropna(subset="true")
    check_label_lengths(answers["true"], f"the column 'true' of {path}")
    blank = match_classes(list(map(_unguarded, answers["true"])), classes) == BLANK
    filled = answers[~blank].fillna("")
    if filled.empty:
        raise InputError(f"The column 'true' of {path} is empty. Fill in the true classes.")
    rows, lines = row_names(filled["row"], index), []
    for line, cell in zip(filled.index, filled.to_dict("records"), strict=True):
        where, row = f"Line {line} of {path}", rows.match(cell["row"])
        if row is None:
            raise InputError(
                f"{where} names the row {cell['row']!r}, which the data do not have. Use the "
                "file and the --id that the sheet was made from."
            )
        true, text = _class(cell["true"], names, classes), _unguarded(cell["true"])
        if numbers and _NUMBER.fullmatch(text):
            number = float(text.replace(",", "."))
            true = int(number) if number.is_integer() else number
        elif true is None and len(classes) and classes.isin(WINNERS.values()).all():
            true = WINNERS.get(bare(text)) or _new_class(text, names, where)
        elif true is None:
            # Without classes, the first answers say what they are.
            true = _new_class(text, names, where) if len(classes) else text
        checker = _unguarded(cell.get("checker", "")) or None
        lines.append(
            cell | {"row": row, "true": true, "checker": checker, "path": path, "line": line}
        )
    told = {e["line"] for e in lines if e["true"] in classes or not is_undecided(e["true"])}
    note = f"{path}: {len(told):,} of {cells.index.nunique():,} rows are verified."
    if errors := [cell for cell in answers["true"][blank] if is_error(cell)]:
        note += f" {listing(set(errors))} was read as not checked ({len(errors):,} in all)."
    return lines, note


def _label_then(
    line: dict[str, Any], label: Any, answers: list[Any], names: "_Names", classes: pd.Index
) -> Any:
    """The label that a line shows or its key stands for, if today's is that or an answer."""
    row, shown, key = line["row"], line.get("given"), line["key"]
    (now,) = match_classes([label], classes)
    if classes.empty or (now < 0 and is_failure(label)):
        # The fit makes up such a row's label, so the sheet's cannot be compared with it.
        return None
    if shown:
        if _is_label(shown, label, names, classes):
            return label
        then, claim = _class(shown, names, classes), f"has the label {shown!r}"
        then = _unguarded(shown) if then is None else then
    elif key:
        if now >= 0 and row_key(row, classes[now]) == key:
            return label
        then = next((name for name in classes if row_key(row, name) == key), None)
        claim = "has another label, by its key"
    else:
        return None
    if then is None or now < 0 or now not in match_classes(answers, classes):
        raise InputError(
            f"Line {line['line']} of {line['path']} says that row {row} {claim}, but the data say "
            f"{listing([label])}. Use the file that the sheet was made from, with its rows in the "
            "same order and no label changed but to a checker's answer. Write only under 'true'."
        )
    return then


def _class(cell: str, names: "_Names", classes: pd.Index) -> Any:
    """The class that a cell spells, or None."""
    if (name := names.match(cell)) is not None:
        return name
    at = max(match_classes([_unguarded(cell), cell], classes))
    return classes[at] if at >= 0 else None


def _is_label(cell: str, label: Any, names: "_Names", classes: pd.Index) -> bool:
    """The sheet has the class's name, and the data may have another spelling of it."""
    if _key(_unguarded(cell)) == _key(label):
        return True
    ours, theirs = match_classes([_class(cell, names, classes), label], classes)
    return bool(ours == theirs >= 0)


def _new_class(text: str, names: "_Names", where: str) -> str:
    """A class that no row was given, such as "none of these", unless it looks like a slip."""
    if is_undecided(text):
        return text
    alike = get_close_matches(name_key(text), map(name_key, names.exact), cutoff=0.65)
    if alike or len(text) < 2 or bare(text) in ("good", "fine") or is_remark(text, names.exact):
        raise InputError(
            f"{where} gives {text!r} as the true class. Write one of {listing(names.exact, 20)}, "
            'or "can\'t tell". A class that no row was given needs a name unlike theirs.'
        )
    return text


def open_sheet(path: Path, encoding: str) -> Table:
    """A sheet's columns are known, so instructions above them leave nothing in doubt."""
    try:
        return read_table(path, Layout(encoding=encoding), expected="row")
    except TitleError as title:
        layout = Layout(encoding=encoding, header_row=title.header_row)
        return read_table(path, layout, expected="row")


def _cells(path: Path, encoding: str) -> pd.DataFrame:
    """The sheet by line. With a column for each checker, a line comes once for each."""
    table = open_sheet(path, encoding)

    def column(name: str) -> pd.Series:
        return as_text(table.load(table.find(name, "--verified")))

    present = set(map(name_key, table.names))
    cells = pd.DataFrame({c: column(c) for c in ("row", "given", "key", "checker") if c in present})
    if "true" not in present and {"annotator", "annotation_id"} <= set(table.names):
        return with_answers(cells, table)
    parts = [
        cells.assign(true=column(n), checker=who) for n in table.names if (who := checker_of(n))
    ]
    if "true" in present or not parts:
        parts.insert(0, cells.assign(true=column("true")))
    return pd.concat(parts)


class _Names:
    """Finds a name again after a person typed it or a spreadsheet rewrote it."""

    def __init__(self, names: Iterable[Any]) -> None:
        self.exact = {str(name).strip(): name for name in names}
        self._alike: dict[str, list[Any]] = {}
        for name in self.exact.values():
            self._alike.setdefault(_key(name), []).append(name)

    def match(self, cell: str) -> Any:
        """The name that the cell stands for, or None."""
        for text in (_unguarded(cell), cell):
            if text in self.exact:
                return self.exact[text]
        alike = self._alike.get(_key(_unguarded(cell)), [])
        return alike[0] if len({name_key(str(name)) for name in alike}) == 1 else None


def row_names(cells: pd.Series, index: pd.Index) -> _Names:
    """The names in `index` that these cells may stand for."""
    if index.dtype.kind not in "iu":
        return _Names(index)
    # Looking numbers up spares a string for each of millions of rows.
    keys = (_key(_unguarded(cell)) for cell in cells)
    numbers = [int(key) for key in keys if re.fullmatch(r"-?[0-9]{1,18}", key)]
    return _Names(number for number in numbers if number in index)


def _unguarded(cell: str) -> str:
    return cell.removeprefix("'")


def _key(name: Any) -> str:
    """Equal for "Cat" and "cat ", and for 1007, "01007", "1007.0" and "1,007"."""
    text = name_key(str(name))
    if re.fullmatch(r"[1-9][0-9]{0,2}(?:[,.' ][0-9]{3})+", text):
        return re.sub(r"\D", "", text)
    whole = re.fullmatch(r"([-+]?[0-9]{1,30})(?:[.,]0{0,2})?", text)
    return str(int(whole[1])) if whole else re.sub(r"^(\d+),5$", r"\1.5", text)
