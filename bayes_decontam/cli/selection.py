"""Which columns of a file are used, and as what."""

from argparse import Namespace
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import BoolArray
from bayes_decontam._base.verdicts import InputError, count
from bayes_decontam.cli.evidence import Evidence
from bayes_decontam.cli.judge_columns import (
    are_scores,
    read_rating,
    read_scores,
    with_implied_flags,
)
from bayes_decontam.cli.label_column import LabelColumn
from bayes_decontam.cli.score_columns import probabilities, score_columns
from bayes_decontam.inputs.labels import find_classes, tally_labels
from bayes_decontam.inputs.scores import ParquetScores, classes_with_minus_one
from bayes_decontam.inputs.spelling import bare, is_failure, is_verdict
from bayes_decontam.tables import Layout
from bayes_decontam.tables.exports.tokens import DOCUMENT, SENTENCE, WORDS
from bayes_decontam.tables.values import as_text
from bayes_decontam.tables.winners import as_winners


class Selection(Evidence):
    """A file, read as the flags of ``fit`` say.

    Attributes
    ----------
    labels : pandas.Series
        By row name, as are the other columns. All blank, unless `labelled`.
    classes : pandas.Index
        Empty for scores, for ratings alone, and for rows that are added to a fit.
    arguments : dict
        The other data, as keywords of `decontaminate`.
    verified : pandas.Series or None
        From a column of the file.
    """

    def __init__(
        self, options: Namespace, like: Mapping[str, Any] | None = None, taken: Collection[str] = ()
    ) -> None:
        super().__init__(options, options.label, like, taken)
        options = with_implied_flags(options, self, self._named(options.ignore), like)
        self.arguments: dict[str, Any] = {"classes": options.classes or None}
        self._score_columns: list[str] = []
        self.labelled = options.label is not None
        if self.labelled:
            label = self.claim(options.label, "--label", "label")
            self.put_back_labels(label)
        self.name_rows_unless_ignored(options)
        if options.pairs:
            self._read_pairs(options.pairs)
        self.labels, self.classes = pd.Series(np.nan, self.index), pd.Index([])
        if self.labelled:
            self._read_labels(label, options, added=like is not None)
        if (groups := options.groups or self._repeated_tasks()) is not None:
            column = self.table.load(self.claim(groups, "--groups", "groups"))
            self.arguments["groups"] = as_text(column).set_axis(self.index)
        readers = {"predictions": self.read_classes, "votes": self.read_votes}
        for role, read in (readers | {"ratings": self._read_rating}).items():
            if names := self.matching(getattr(options, role), f"--{role}"):
                claimed = [self.claim(name, f"--{role}", role) for name in names]
                if role != "ratings":
                    self._as_winners(claimed)
                self.arguments[role] = {name: read(name) for name in claimed}
        for role in "sample_weight", "frequencies":
            if (name := getattr(options, role)) is not None:
                name = self.claim(name, f"--{role}".replace("_", "-"), role.replace("_", " "))
                self.arguments[role] = self.read_numbers(name)
        if options.by is not None:
            self.arguments["by"] = self.read_classes(self.claim(options.by, "--by", "slices"))
        if options.ordered is not None:
            self.arguments["ordered"] = options.ordered or True
        self.verified = self._read_verified(options.verified_column)
        if self.verified is not None and self.labelled:
            labelled = self.labels.notna().to_numpy()
            if len(self.classes):
                labelled = self._label_column.rows_of(self.classes) | self._failed()
            kept = self.verified.index.isin(self.index[labelled])
            if not kept.all():
                self.notes.append(f"Left out {count(np.sum(~kept), 'verified row')} with no label.")
            self.verified = self.verified[kept]
        self.choose_shown(options)
        ignored = set(self.matching(options.ignore, "--ignore"))
        judged = bool(self.table.log or options.ratings or options.pairs or self.classes.empty)
        judged |= bool(options.by and not options.categorical and self._are_verdicts())
        if self.table.log or self.table.of_tokens:
            text = list(self.table.log.text) if self.table.log else [SENTENCE]
            text = [name for name in text if name not in ignored]
            self.sheet_columns = self.sheet_columns or self.shown_columns or text
            self.shown_columns = self.shown_columns or text
        if like is not None:
            self.shown_columns = [n for n in like.get("shown", ()) if n in self.table.names]

        if judged and options.scores and self.classes.empty:
            raise InputError("--scores needs a --label that holds classes. Pass --ratings instead.")
        others = self._others(options, judged and not options.scores)
        if options.scores:
            self.arguments["scores"] = self._scores(others, options.classes)
        else:
            categorical = self.matching(options.categorical, "--categorical")
            categorical += WORDS if self.table.of_tokens else ()
            self.arguments["features"] = self._features(others, categorical)

    def source(self) -> dict[str, Any]:
        """What a report says about the input, and what it takes to read a new batch alike."""
        plain, log = asdict(Layout()), self.table.log
        layout = {k: v for k, v in asdict(self.table.layout).items() if v and v != plain[k]}
        return super().source() | {
            "score_columns": self._score_columns,
            "files": self.systems,
            "layout": {k: v for k, v in layout.items() if k != "skip_rows"},
            "shown": self.shown_columns,
            "judge": log and log.judge,
        }

    def _read_pairs(self, names: Sequence[str]) -> None:
        sides = [self.claim(name, "--pairs", "pairs") for name in names]
        self.arguments["pairs"] = self.cells(sides).apply(as_text)
        self._as_winners(self.roles.get("label", ()))

    def _as_winners(self, names: Sequence[str]) -> None:
        if (pairs := self.arguments.get("pairs")) is not None:
            for name in names:
                self.table = self.table.with_column(name, as_winners(self.table.load(name), pairs))

    def _read_labels(self, name: str, options: Namespace, *, added: bool) -> None:
        of_systems = bool(options.by or options.ratings)
        numbers = None if options.classes or options.scores else read_scores(self.table, name)
        if numbers is not None and (added or are_scores(numbers, of_systems, options.columns)):
            self.labels = numbers.set_axis(self.index)
            return
        self._label_column = LabelColumn(self.table, name, options.classes)
        self.notes += self._label_column.notes
        self.labels = self._label_column.cells.set_axis(self.index)
        if numbers is not None and numbers.dtype == object and self._failed().any():
            # The word for a failure would make text of the grades beside it.
            self.labels = numbers.set_axis(self.index)
        if not added:
            tally = tally_labels(self.labels)
            verdicts = {label: n for label, n in tally.items() if not is_failure(label)}
            judged = len(verdicts) > 1 and all(map(is_verdict, verdicts))
            self.classes, _ = find_classes(verdicts if judged else tally, self.arguments["classes"])

    def _are_verdicts(self) -> bool:
        """Yes and no may be anybody's classes, unless a judge failed beside them."""
        words = {"pass", "passed", "correct"} & set(map(bare, self.classes))
        return all(map(is_verdict, self.classes)) and bool(words or self._failed().any())

    def _failed(self) -> BoolArray:
        return self.labels.isin(list(filter(is_failure, self.labels.unique()))).to_numpy()

    def _read_rating(self, name: str) -> pd.Series:
        return read_rating(self.table, name).set_axis(self.index)

    def _read_verified(self, wanted: str | None) -> pd.Series | None:
        if wanted is None:
            return None
        name = self.table.find(wanted, "--verified-column")
        self._as_winners([name])
        verified = self.read_verified(name)
        numbers = read_scores(self.table, name) if self.classes.empty else None
        return verified if numbers is None else numbers.set_axis(self.index).dropna()

    def _repeated_tasks(self) -> str | None:
        """The column of an export that ties several annotations to one task, if any does."""
        if self.table.of_tokens and DOCUMENT not in self.claimed:
            return DOCUMENT
        task = self.table.task
        if task is None or self.table.annotator is None or task in self.claimed:
            return None
        tasks = as_text(self.table.load(task))
        if tasks.is_unique or tasks.hasnans:
            return None
        self.notes.append(f"Each row is one annotation, of {tasks.nunique():,} tasks in all.")
        return task

    def _scores(self, names: Sequence[str], listed: Sequence[str]) -> Any:
        header, written = pd.DataFrame(columns=list(names)), tally_labels(self.labels)
        if not listed and (extended := classes_with_minus_one(header, self.classes, written)):
            self.arguments["classes"], self.classes = extended, pd.Index(extended)
        columns = score_columns(
            self.table, names, self._label_column, self.classes, listed=bool(listed)
        )
        self._score_columns = sorted(columns, key=lambda n: list(self.classes).index(columns[n]))
        self.roles["scores"] = [
            name if name == str(of) else f"{name} (for {of})" for name, of in columns.items()
        ]
        if others := [name for name in names if name not in columns]:
            self.roles["left out as no class's scores"] = others
        if self.table.streams:
            # The labels come from the same file, whatever names the rows.
            return ParquetScores(self.table.path, list(columns), use_index=False)
        scores = {of: probabilities(self.table, name) for name, of in columns.items()}
        return pd.DataFrame(scores).set_axis(self.index)
