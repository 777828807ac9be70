"""A file of a crowd's answers: a column for each annotator, or a line for each answer."""

from argparse import Namespace
from typing import Any

import pandas as pd

from bayes_decontam._base.verdicts import InputError, count, listing
from bayes_decontam.cli.columns import Columns
from bayes_decontam.inputs.spelling import name_key
from bayes_decontam.inputs.votes import LONG_COLUMNS
from bayes_decontam.tables.exports.mturk import QUESTION
from bayes_decontam.tables.exports.tokens import DOCUMENT, SENTENCE


class CrowdTable(Columns):
    """A file, read as the flags of ``crowd`` say.

    Attributes
    ----------
    answers : pandas.DataFrame
        As `decontaminate_crowd` takes them.
    verified : pandas.Series or None
        From a column of the file, or its gold questions.
    groups : pandas.Series or None
        Each token's document.
    shown : pandas.DataFrame or None
        Each token's sentence.
    """

    def __init__(self, options: Namespace) -> None:
        label = None if options.long else options.label
        answers = options.long[2] if options.long else label
        self._reading = {"crowd": {"answers": answers, "label": label, "id": options.id}}
        super().__init__(options, answers, self._reading)
        long = options.long or self._long_columns(options.label)
        private = set(map(name_key, options.ignore)) & set(map(name_key, self.table.row_names))
        if not long and (options.id is not None or not private):
            self.name_rows(options.id)
        self.verified = self.read_verified(options.verified_column)
        if options.gold:
            self.verified = self._gold(options.gold)
        self.answers = self._long(long) if long else self._wide(options)
        self.groups = self.shown = None
        if long:
            self._check_flags_of_long(options)
        if long and self.table.of_tokens:
            first = self.answers["row"].drop_duplicates()
            by_row = self.cells([DOCUMENT, SENTENCE]).loc[first.index].set_axis(pd.Index(first))
            self.groups = by_row[DOCUMENT]
            if SENTENCE not in self.matching(options.ignore, "--ignore"):
                self.shown = by_row[[SENTENCE]]

    def source(self) -> dict[str, Any]:
        """What a report says about the input, and what it takes to read an export alike."""
        shown = {} if self.shown is None else {"shown": list(self.shown)}
        return super().source() | shown | (self._reading if self.table.task else {})

    def _gold(self, stated: list[str]) -> pd.Series:
        """By line, the true class of a gold question: as stated, or in a column of inputs."""
        if not self.table.repeats or self.verified is not None:
            raise InputError(
                "--gold is for a Mechanical Turk batch whose answers pair with its inputs, with no "
                "--label, --long or --verified-column. For any other file, pass --verified-column."
            )
        asked, parts = self.cells([QUESTION])[QUESTION], []
        for name, _, true in (each.partition("=") for each in stated):
            if not true or name not in set(asked):
                raise InputError(
                    f"--gold needs NAME=CLASS or NAME=Input.COLUMN, with a name among "
                    f"{listing(asked.unique(), 30)}, but got {name!r}."
                )
            if true.startswith("Input."):
                classes = self.read_classes(self.table.find(true, "--gold")).astype(object)
            else:
                classes = pd.Series(true, self.index, object)
            parts.append(classes[asked == name].dropna())
        gold: pd.Series = pd.concat(parts)
        return gold

    def earlier_answers(self) -> pd.DataFrame:
        answers = super().earlier_answers()
        if "row" not in self.roles:
            return answers
        names = self.read_names(self.roles["row"][0])
        return answers.assign(row=names[answers["row"].tolist()].to_numpy()).drop_duplicates()

    def _long_columns(self, label: str | None) -> list[str] | None:
        task, annotator = self.table.task, self.table.annotator
        if task is not None and annotator is not None:
            own = set(self.table.bookkeeping) - set(self.table.answers)
            names = [name for name in self.table.names if name not in own]
            if label is None:
                raise InputError(
                    f"Name the export's answers with --label, among {listing(names, 30)}."
                )
            return [task, annotator, label]
        if label is not None:
            raise InputError(
                f"{self.table.path} is no export that names its tasks and annotators. For a line "
                "an answer, name the columns with --long ROW ANNOTATOR ANSWER."
            )
        keys = set(map(name_key, self.table.names))
        return next((list(names) for names in LONG_COLUMNS if keys >= set(names)), None)

    def _long(self, names: list[str]) -> pd.DataFrame:
        readers = self.read_names, self.read_names, self.read_classes
        roles = zip(LONG_COLUMNS[0], names, readers, strict=True)
        table = pd.DataFrame({r: read(self.claim(name, "--long", r)) for r, name, read in roles})
        if self.table.repeats:
            said = table[table["answer"].notna() & (table["answer"] != "")]
            again = said.index[said.duplicated(["row", "annotator"])]
            table["answer"] = table["answer"].mask(~table.index.isin(said.index.difference(again)))
            if len(again):
                self.notes.append(
                    f"Left out {count(len(again), 'answer')} to items met a second time."
                )
        if self.verified is not None:
            # Each of a row's lines may repeat its true class.
            pairs = table.loc[self.verified.index].assign(true=self.verified)[["row", "true"]]
            answered = pairs["row"].isin(table.dropna(subset="answer")["row"])
            self.verified = pairs[answered].drop_duplicates().set_index("row")["true"]
        return table.dropna(subset="answer")

    def _check_flags_of_long(self, options: Namespace) -> None:
        """Three columns say it all, so flags that choose columns may only agree with them."""
        row, annotator, answer = used = [self.roles[role][0] for role in LONG_COLUMNS[0]]
        ignored = self.matching(options.ignore, "--ignore")
        at_odds = {
            "--id": options.id is not None and self.table.find(options.id, "--id") != row,
            "--ignore": any(name in used for name in ignored),
            "--columns": any(n not in used for n in self.matching(options.columns, "--columns")),
        }
        if flags := " and ".join(flag for flag, odd in at_odds.items() if odd):
            raise InputError(
                f"{self.table.path} has a line for each answer: {row!r} names the row, "
                f"{annotator!r} the annotator and {answer!r} the answer. Leave out {flags}, or "
                "name other columns with --long ROW ANNOTATOR ANSWER."
            )
        if left_out := [name for name in ignored if name not in self.claimed]:
            self.roles["left out as asked"] = left_out

    def _wide(self, options: Namespace) -> pd.DataFrame:
        left_out = {*self.matching(options.ignore, "--ignore"), *self.table.row_names}
        names = self.matching(options.columns, "--columns") or self.free
        names = [self.claim(n, "--columns", "annotators") for n in names if n not in left_out]
        answers = pd.DataFrame({name: self.read_classes(name) for name in names}, self.index)
        distinct = answers.nunique()
        if len(names) < 2 or distinct.max() > max(20, 3 * distinct.median()):
            raise InputError(
                f"Not all of the columns {listing(distinct.sort_values().index[::-1], 10)} hold "
                "two or more annotators' answers. Choose them with --columns, --ignore or --id. "
                "For a line an answer, pass --long ROW ANNOTATOR ANSWER."
            )
        return answers
