"""A sheet's lines as evidence: which of them are new to a fit, and the fit that includes them."""

import numpy as np
import pandas as pd

from bayes_decontam._base.verdicts import InputError
from bayes_decontam.data import Data
from bayes_decontam.data.records import UNDECIDED, UNNAMED, UNVERIFIED
from bayes_decontam.inputs.labels import match_classes
from bayes_decontam.inputs.pairs import WINS
from bayes_decontam.inputs.spelling import bare, is_undecided, name_key
from bayes_decontam.results.about_rows import AboutRows
from bayes_decontam.review.sheet import NONE_OF_THESE, Lines, Sheet

type Said = dict[tuple[int, str], str]
"""The class that a checker named, by the row's position and the checker."""


def as_number(text: object) -> float | None:
    """A finite number, or None."""
    number = pd.to_numeric(str(text), errors="coerce")
    return float(number) if np.isfinite(number) else None


def choices_of(data: Data) -> tuple[str, list[str]]:
    """The kind of answer, and the classes on offer. A person may say what the judge never does."""
    classes = [str(each) for each in data.true_classes if each != NONE_OF_THESE]
    if data.systems is not None:
        named = {bare(each): each for each in classes}
        return "pair", [named.get(word, word) for word in WINS]
    if data.grades is None or any(as_number(each) is None for each in data.classes):
        return "class", classes
    grades = data.grades[np.isfinite(data.grades)]
    low, high = min(float(grades.min()), 1), float(grades.max())
    # Grades are typed unless each can be its own key, with 0 for 10.
    if data.step or (grades % 1).any() or low < 0 or high - low > 9:
        return "number", classes
    return "class", [str(each) for each in range(int(low), int(high) + 1)]


def check_number(data: Data, typed: object) -> None:
    """Refuse what is no number, or far off the grades. Scores may have a scale of their own."""
    number, most = as_number(typed), np.nanmax(np.abs(np.asarray(data.grades)))
    if number is None or (not data.step and abs(number) > 3 * most):
        raise InputError(f"{typed!r} is no number on this scale. Type one like {most:g}.")


def code_in(data: Data, true: str) -> int:
    """A class's position, `UNDECIDED`, or a position past the classes. Numbers take the nearest."""
    if data.step and (number := as_number(true)) is not None:
        distance = np.abs(data.true_classes.to_numpy(float) - number)
        return int(distance.argmin()) if distance.min() < data.step else len(distance)
    at = int(match_classes([true], data.true_classes)[0])
    return at if at >= 0 else UNDECIDED if is_undecided(true) else len(data.true_classes)


class Base:
    """The fit that a review starts from. It may hold some of the sheet already."""

    def __init__(self, fit: AboutRows, sheet: Sheet, second_look: bool) -> None:
        self.fit, self._sheet, answers, lines = fit, sheet, fit.data.answers, sheet.lines
        self._codes = {str(name): at for at, name in enumerate(fit.true_classes)}
        rows = fit.data.rows.index.locate(answers.index).tolist()
        self._held = {
            (row, name_key(str(checker))): code
            for checker, codes in answers.items()
            for row, code in zip(rows, codes.tolist(), strict=True)
            if code != UNVERIFIED
        }
        # Answers that were passed without their names would agree with the sheet on every row.
        nameless = name_key(UNNAMED)
        for checker in set() if second_look else {who for _, who in lines}:
            copies = {
                (row, name_key(who)): self.code(line.true)
                for (row, who), line in lines.items()
                if who == checker and (row, nameless) in self._held
            }
            if all(self._held[row, nameless] == code for (row, _), code in copies.items()):
                self._held = copies | self._held

    def code(self, true: str) -> int:
        """A class's position, `UNDECIDED`, or a position past the fit's classes."""
        if true not in self._codes:
            self._codes[true] = code_in(self.fit.data, true)
        return self._codes[true]

    def holds(self, row: int, checker: str) -> bool:
        """Whether the fit has this checker's answer, which then cannot change."""
        return bool(self._held) and (row, name_key(checker)) in self._held

    def new(self, lines: Lines) -> Said:
        """The answers that the fit lacks."""
        said = {}
        for (row, checker), line in lines.items():
            held = self._held.get((row, name_key(checker))) if self._held else None
            if held is None or held == UNDECIDED != self.code(line.true):
                said[row, checker] = line.true
            elif held != self.code(line.true) and not self._rounds_to(line.true, held):
                raise InputError(
                    f"The fit holds another answer of {checker} for the row "
                    f"{self._sheet.subject_of(row)} than the sheet does. Review the fit from "
                    "before that answer was added."
                )
        return said

    def _rounds_to(self, true: str, held: int) -> bool:
        step, number = self.fit.data.step, as_number(true)
        return bool(
            step and number is not None and abs(number - self.fit.true_classes[held]) < step
        )

    def updated(self, said: Said) -> AboutRows:
        """The fit with these answers too."""
        if not said:
            return self.fit
        names = self.fit.data.rows.index.labelled_names[[row for row, _ in said]]
        classes = {} if self.fit.data.step else dict(enumerate(self.fit.true_classes))
        true = [classes.get(self.code(text), text) for text in said.values()]
        lines = pd.DataFrame(
            {"checker": [who for _, who in said], "true": true}, names, dtype=object
        )
        fit = self.fit.update(lines, picked="evidence", progressbar=False)
        # The command line's record of the file and its columns.
        fit.idata.attrs = self.fit.idata.attrs | fit.idata.attrs
        return fit
