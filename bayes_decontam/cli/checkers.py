"""Whose answers each sheet holds, such that no answer counts twice."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from itertools import count
from numbers import Real
from pathlib import Path
from typing import Any

import pandas as pd

from bayes_decontam._base.verdicts import InputError, listing
from bayes_decontam.data.records import UNDECIDED, UNNAMED, UNVERIFIED, Data
from bayes_decontam.inputs.spelling import bare, is_undecided, name_key
from bayes_decontam.results.about_rows import AboutRows

# A saved fit keeps `Checkers.owners` in this attribute, as JSON.
OWNERS = "sheets"


def answers_by_checker(data: Data) -> dict[str, dict[Any, Any]]:
    """What each of a fit's checkers said of each row."""
    return {
        str(checker): {
            row: "can't tell" if code == UNDECIDED else data.true_classes[code]
            for row, code in codes[codes != UNVERIFIED].items()
        }
        for checker, codes in data.answers.items()
    }


class Checkers:
    """The answers so far, starting with those of an `earlier` fit, to which sheets are added.

    A sheet that names no checker is a further one's only if it contradicts each such sheet whose
    rows it shares. Mere agreement is what a copy would show.

    Attributes
    ----------
    classes : pandas.Index
        Empty where the answers are free, as beside scores.
    numbers : bool
        Whether any number is an answer.
    owners : dict
        The checker of each sheet that named none, by a digest of its path.
    notes : list of str
    """

    def __init__(self, classes: pd.Index, earlier: AboutRows | None = None) -> None:
        data = None if earlier is None else earlier.data
        # Labels that were made from scores say nothing of what a checker may answer.
        made = data is not None and data.stand_in and (data.step or not data.n_verified)
        self.classes = pd.Index([]) if made else classes
        self.numbers = self.classes.empty or (data is not None and data.scale is not None)
        self._step = data and data.step
        attrs = {} if earlier is None else earlier.idata.attrs
        self.owners: dict[str, str] = json.loads(attrs.get(OWNERS, "{}"))
        self.notes: list[str] = []
        self._said = {} if earlier is None else answers_by_checker(earlier.data)

    def add(self, sheets: Sequence[pd.DataFrame]) -> pd.DataFrame:
        """The lines of these sheets that are new, each with its checker."""
        first: dict[Any, Any] = {}
        written = pd.concat(sheets)[["row", "true"]].to_numpy()
        several = not all(self._agree(first.setdefault(row, true), true) for row, true in written)
        # Named sheets go first, so that a copy without the names is known for one.
        in_order = sorted(sheets, key=lambda sheet: bool(sheet["checker"].isna().any()))
        lines = pd.concat([self._new_lines(sheet, several) for sheet in in_order])
        return lines.drop_duplicates(["row", "checker"], keep="last")

    def _new_lines(self, sheet: pd.DataFrame, several: bool) -> pd.DataFrame:
        path, nameless = sheet["path"].iloc[0], sheet["checker"].isna()
        if nameless.any():
            sheet = sheet.fillna({"checker": self._owner(path, sheet[nameless], several)})
        elif _digest(path) in self.owners:
            raise InputError(
                f"The fit holds {path} from before it named its checkers, so its answers would "
                "count twice. Run fit again, with all the sheets."
            )
        sheet = sheet.assign(checker=sheet["checker"].map(self.spelling))
        new = [self._is_new(line) for line in sheet.to_dict("records")]
        if repeats := len(new) - sum(new):
            self.notes.append(f"{path}: {repeats:,} answers were known already, and count once.")
            if nameless.any():
                self.notes[-1] += " If they are another person's, add a column 'checker'."
        return sheet[new]

    def spelling(self, checker: str) -> str:
        """The name as it was first written."""
        alike = (name for name in self._said if name_key(name) == name_key(checker))
        name = next(alike, checker)
        self._said.setdefault(name, {})
        return name

    def _is_new(self, line: Mapping[Any, Any]) -> bool:
        said, row, true = self._said[line["checker"]], line["row"], line["true"]
        if row not in said or (self._undecided(said[row]) and not self._undecided(true)):
            said[row] = true
            return True
        if not self._agree(said[row], true):
            raise InputError(
                f"Line {line['line']} of {line['path']} gives {listing([true])} for row {row}, "
                f"which the same checker gave as {listing([said[row]])}. If two people answered, "
                "name them in a column 'checker'. Otherwise settle on one, and run fit with all "
                "the sheets."
            )
        return False

    def _owner(self, path: Path, lines: pd.DataFrame, several: bool) -> str:
        if _digest(path) in self.owners:
            return self.owners[_digest(path)]
        answers = list(zip(lines["row"], lines["true"], strict=True))
        for checker, said in self._said.items():
            shared = [self._agree(said[row], true) for row, true in answers if row in said]
            # A named checker who agrees on only a part of the rows took a second look at them.
            nameless = checker in (UNNAMED, *self.owners.values())
            if all(shared) and len(shared) >= (1 if nameless else len(answers)):
                return checker
            several |= not all(shared)
        owner = UNNAMED
        if several:
            taken = {name_key(name) for name in self._said}
            numbered = (f"{path.stem} ({number})" for number in count(2))
            owner = path.stem
            while name_key(owner) in taken:
                owner = next(numbered)
            self.notes.append(f"{path} is read as the work of one checker, {owner!r}.")
        self.owners[_digest(path)] = owner
        return owner

    def _agree(self, one: Any, other: Any) -> bool:
        if self._step and isinstance(one, Real) and isinstance(other, Real):
            # The fit holds numbers rounded.
            return abs(float(one) - float(other)) < self._step * 0.999
        return bare(one) == bare(other) or self._undecided(one) or self._undecided(other)

    def _undecided(self, answer: Any) -> bool:
        return is_undecided(answer) and answer not in self.classes


def _digest(path: Path) -> str:
    """A saved fit may be shared, and its author's folders are nobody else's business."""
    return hashlib.sha256(bytes(path.resolve())).hexdigest()[:16]
