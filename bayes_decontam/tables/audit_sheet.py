"""The sheet of an audit: written to be filled in, and read back after a spreadsheet saved it."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd

from bayes_decontam._base.limits import check_label_lengths
from bayes_decontam._base.verdicts import InputError, listing
from bayes_decontam.inputs.labels import BLANK, find_classes, match_classes, tally_labels
from bayes_decontam.inputs.spelling import bare, is_error, is_undecided, name_key
from bayes_decontam.tables.files import read_table
from bayes_decontam.tables.rows import TitleError
from bayes_decontam.tables.table import Layout
from bayes_decontam.tables.values import as_text
from bayes_decontam.tables.writing import write_csv

# What people write about a label, in place of its true class.
_REMARK = re.compile(
    r"(?i)\W*(ok(ay)?|(in)?correct|right|wrong|yes|no|true|false|same|good|fine|(dis)?agreed?"
    r"|unsure|not sure|unclear|skip(ped)?|todo|n/?a)\W*"
)


def write_sheet(sheet: pd.DataFrame, folder: Path) -> Path:
    """Write a sheet under the next free number: an earlier one may hold somebody's work."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = (folder / f"audit-{number}.csv" for number in count(1))
    path = next(path for path in paths if not path.exists())
    write_csv(sheet, path, read_back=("row", "given"))
    return path


def read_sheets(
    paths: Sequence[Path],
    labels: pd.Series,
    *,
    classes: pd.Index | None = None,
    encoding: str = "utf-8",
) -> tuple[pd.Series, list[str]]:
    """Return the true class by row, and a line about each sheet.

    `labels` holds the given label by row name. Lines with no answer under ``true`` are not yet
    checked. ``attrs["planned"]`` says whether every sheet has an audit's column of labels.
    """
    known = find_classes(tally_labels(labels))[0] if classes is None else classes
    names = _Names(known)
    found: dict[Any, Any] = {}
    notes, planned = [], True
    for path in paths:
        cells = _cells(path, encoding)
        answers, planned = cells["true"].dropna(), planned and "given" in cells
        check_label_lengths(answers, f"the column 'true' of {path}")
        filled = cells.loc[answers.index].fillna("")
        filled = filled[match_classes(list(map(_unguarded, answers)), known) != BLANK]
        if filled.empty:
            raise InputError(f"The column 'true' of {path} is empty. Fill in the true classes.")
        rows = _row_names(filled["row"], labels.index)
        for line, cell in filled.to_dict("index").items():
            where, row = f"Line {line} of {path}", rows.match(cell["row"])
            true = _class(cell["true"], names, known)
            if row is None:
                raise InputError(
                    f"{where} names the row {cell['row']!r}, which the data do not have. Use the "
                    "file and the --id that the sheet was made from."
                )
            if true is None:
                true = _new_class(_unguarded(cell["true"]), names, where)
            if cell.get("given") and not _is_label(cell["given"], labels.at[row], names, known):
                raise InputError(
                    f"{where} says that row {cell['row']} has the label {cell['given']!r}, but "
                    f"the data say {listing([labels.at[row]])}. Use the file that the sheet was "
                    "made from, with its rows in the same order, and write only under 'true'."
                )
            if _key(bare(found.setdefault(row, true))) != _key(bare(true)):
                raise InputError(
                    f"{where} gives {cell['true']!r} for row {cell['row']}, which an earlier "
                    f"line or sheet gives as {listing([found[row]])}. Settle on one."
                )
        notes.append(f"{path}: {len(filled):,} of {len(cells):,} rows are verified.")
        if errors := [cell for cell in answers.drop(filled.index) if is_error(cell)]:
            notes[-1] += (
                f" {listing(set(errors))} was read as not checked ({len(errors):,} in all)."
            )
    verified = pd.Series(list(found.values()), pd.Index(list(found)), dtype=object)
    verified.attrs["planned"] = planned
    return verified, notes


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
    if alike or len(text) < 2 or not any(map(str.isalnum, text)) or _REMARK.fullmatch(text):
        raise InputError(
            f"{where} gives {text!r} as the true class. Write one of {listing(names.exact, 20)}, "
            "or leave the cell empty. A class that no row was given needs a name unlike theirs."
        )
    return text


def _cells(path: Path, encoding: str) -> pd.DataFrame:
    try:
        table = read_table(path, Layout(encoding=encoding), expected="true")
    except TitleError as title:
        # A sheet's columns are known, so instructions above them leave nothing in doubt.
        layout = Layout(encoding=encoding, header_row=title.header_row)
        table = read_table(path, layout, expected="true")
    wanted = ["row", "true", *(["given"] if "given" in map(name_key, table.names) else [])]
    return pd.DataFrame({c: as_text(table.load(table.find(c, "--verified"))) for c in wanted})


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


def _row_names(cells: pd.Series, index: pd.Index) -> _Names:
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
