"""Which columns of a file are used, and as what."""

import re
import shlex
import textwrap
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import fields
from typing import Any

import pandas as pd

from bayes_decontam._base.verdicts import InputError, listing
from bayes_decontam.cli.label_column import LabelColumn
from bayes_decontam.cli.score_columns import probabilities, score_columns
from bayes_decontam.inputs.columns import LEFT_OUT, column_roles
from bayes_decontam.inputs.labels import find_classes, tally_labels
from bayes_decontam.inputs.scores import ParquetScores, classes_with_minus_one
from bayes_decontam.inputs.spelling import name_key
from bayes_decontam.tables import Layout, Table, read_table
from bayes_decontam.tables.values import as_classes, as_feature, as_text

_MOST_PRINTED_NAMES = 60


class Selection:
    """A file, read as the flags of ``fit`` say.

    Attributes
    ----------
    labels : pandas.Series
        By row name, as are the other columns.
    classes : pandas.Index
    arguments : dict
        The other data, as keywords of `decontaminate`.
    roles : dict of list
        The columns' names, by what they are read as.
    notes : list of str
    """

    def __init__(self, options: Namespace) -> None:
        layout = Layout(**{field.name: getattr(options, field.name) for field in fields(Layout)})
        self.table: Table = read_table(options.file, layout, expected=options.label)
        self.roles: dict[str, list[str]] = defaultdict(list)
        self.notes = list(self.table.notes)
        self.arguments: dict[str, Any] = {"classes": options.classes or None}
        self._claimed: dict[str, str] = {}
        self._index: pd.Index = pd.RangeIndex(self.table.n_rows)

        label = self._claim(options.label, "--label", "label")
        if options.id is not None:
            self._index = self._row_names(self._claim(options.id, "--id", "row id"))
        elif self.table.index is not None:
            self._take_stored_index(self.table.index)
        self._label_column = LabelColumn(self.table, label, options.classes)
        self.notes += self._label_column.notes
        self.labels = self._label_column.cells.set_axis(self._index)
        self.classes, _ = find_classes(tally_labels(self.labels), self.arguments["classes"])
        if (groups := options.groups or self._repeated_tasks()) is not None:
            column = self.table.load(self._claim(groups, "--groups", "groups"))
            self.arguments["groups"] = as_text(column).set_axis(self._index)
        if options.predictions:
            names = self._matching(options.predictions, "--predictions")
            claimed = [self._claim(name, "--predictions", "predictions") for name in names]
            self.arguments["predictions"] = {name: self._classes(name) for name in claimed}
        self._sheet_columns = self._matching(options.audit_columns, "--audit-columns")

        others = self._others(options)
        if options.scores:
            self.arguments["scores"] = self._scores(others, options.classes)
        else:
            categorical = self._matching(options.categorical, "--categorical")
            self.arguments["features"] = self._features(others, categorical)

    def source(self) -> dict[str, Any]:
        """What a report says about the input."""
        return {"file": self.table.path.name, "columns": dict(self.roles), "notes": self.notes}

    def describe(self) -> str:
        """Which columns are used as what, for the terminal."""
        lines = [f"Read {self.table.n_rows:,} rows of {self.table.path}."]
        for role, names in self.roles.items():
            count = f" ({len(names):,})" if len(names) > 3 else ""
            line = f"{role}{count}: {listing(names, _MOST_PRINTED_NAMES)}"
            lines.append(textwrap.fill(line, 96, initial_indent="  ", subsequent_indent="    "))
        return "\n".join([*lines, *self.notes])

    def for_sheet(self, rows: pd.Index) -> pd.DataFrame:
        """The cells of these rows that go on an audit sheet."""
        positions = self._index.get_indexer(rows)
        cells = {name: self.table.load(name).iloc[positions] for name in self._sheet_columns}
        return pd.DataFrame(cells).reset_index(drop=True)

    def _claim(self, wanted: str, flag: str, role: str) -> str:
        name = self.table.find(wanted, flag)
        if name in self._claimed:
            raise InputError(
                f"The column {name!r} is named by both {self._claimed[name]} and {flag}. Give it "
                "one use."
            )
        self._claimed[name] = flag
        self.roles[role].append(name)
        return name

    def _matching(self, patterns: Iterable[str], flag: str) -> list[str]:
        names = []
        for pattern in patterns:
            wildcard = re.escape(name_key(pattern)).replace(r"\*", ".*")
            matches = []
            if "*" in pattern and pattern not in self.table.names:
                free = (name for name in self.table.names if name not in self._claimed)
                matches = [name for name in free if re.fullmatch(wildcard, name_key(name))]
            names += matches or [self.table.find(pattern, flag)]
        return list(dict.fromkeys(names))

    def _others(self, options: Namespace) -> list[str]:
        """The columns that remain for features or scores."""
        ignored = set(self._matching(options.ignore, "--ignore"))
        chosen = self._matching(options.columns, "--columns")
        if used := [name for name in chosen if name in self._claimed]:
            raise InputError(
                f"The column {used[0]!r} is named by both {self._claimed[used[0]]} and --columns. "
                "Give it one use."
            )
        free = [name for name in self.table.names if name not in self._claimed]
        unasked = dict.fromkeys(self.table.row_names, "as an index")
        unasked |= dict.fromkeys(self.table.bookkeeping, "as the export's own")
        names = chosen or [name for name in free if name not in unasked]
        kept = dict.fromkeys(name for name in names if name not in ignored)
        for name in free:
            if name not in kept:
                reason = "as asked" if chosen or name in ignored else unasked[name]
                self.roles[f"left out {reason}"].append(name)
        if not kept:
            raise InputError(
                f"{self.table.path} has no column left for features or scores. Its columns are "
                f"{listing(self.table.names, 30)}."
            )
        return list(kept)

    def _row_names(self, name: str) -> pd.Index:
        column = self.table.load(name)
        ids = column if column.dtype.kind in "iu" else as_text(column)
        if (unusable := ids.isna() | ids.duplicated()).any():
            raise InputError(
                f"The column {name!r} cannot name the rows: it is blank or repeats itself on "
                f"lines {listing(ids.index[unusable])}. For several rows of one subject, pass "
                f"--groups {shlex.quote(name)} in place of --id."
            )
        names: pd.Index = pd.Index(ids)
        return names

    def _classes(self, name: str) -> pd.Series:
        return as_classes(self.table.load(name), self.table.layout).set_axis(self._index)

    def _take_stored_index(self, index: pd.Index) -> None:
        # As text, other names come back from an audit sheet as they went.
        names = index if index.dtype.kind in "iu" else pd.Index([_row_name(n) for n in index])
        if names.is_unique and not names.hasnans:
            self._index = names
            self.notes.append("The rows are named by the index that the file stores.")
        else:
            self.notes.append(
                "The file's index is blank or repeats itself, so the rows are named by their "
                "position, from 0."
            )

    def _repeated_tasks(self) -> str | None:
        """The column of an export that ties several annotations to one task, if any does."""
        task = self.table.task
        if task is None or self.table.annotator is None or task in self._claimed:
            return None
        tasks = as_text(self.table.load(task))
        if tasks.is_unique or tasks.hasnans:
            return None
        self.notes.append(f"Each row is one annotation, of {tasks.nunique():,} tasks in all.")
        return task

    def _features(self, names: Sequence[str], categorical: Sequence[str]) -> pd.DataFrame:
        features = {}
        for name in names:
            cells = self.table.load(name)
            column = (
                as_text(cells).astype("category")
                if name in categorical
                else as_feature(cells, self.table.layout)
            )
            role = "date" if column is None else column_roles(column.to_frame())[name]
            if column is None or role in LEFT_OUT:
                self.roles[f"left out as {role}s"].append(name)
                continue
            self.roles[f"{role} features"].append(name)
            features[name] = column
        if not features:
            raise InputError(
                f"The columns {listing(names, 30)} are all dates, identifiers or constant. Add "
                "features or scores that tell the classes apart."
            )
        if gaps := [f"{name!r} ({n:,})" for name, c in features.items() if (n := c.isna().sum())]:
            more = f" and {len(gaps) - 10:,} more columns" if len(gaps) > 10 else ""
            self.notes.append(f"Missing values: {', '.join(gaps[:10])}{more}.")
        return pd.DataFrame(features).set_axis(self._index)

    def _scores(self, names: Sequence[str], listed: Sequence[str]) -> Any:
        header, written = pd.DataFrame(columns=list(names)), tally_labels(self.labels)
        if not listed and (extended := classes_with_minus_one(header, self.classes, written)):
            self.arguments["classes"], self.classes = extended, pd.Index(extended)
        columns = score_columns(
            self.table, names, self._label_column, self.classes, listed=bool(listed)
        )
        self.roles["scores"] = [
            name if name == str(of) else f"{name} (for {of})" for name, of in columns.items()
        ]
        if others := [name for name in names if name not in columns]:
            self.roles["left out as no class's scores"] = others
        if self.table.streams:
            # The labels come from the same file, whatever names the rows.
            return ParquetScores(self.table.path, list(columns), use_index=False)
        scores = {of: probabilities(self.table, name) for name, of in columns.items()}
        return pd.DataFrame(scores).set_axis(self._index)


def _row_name(name: Any) -> str:
    return " | ".join(map(str, name)) if isinstance(name, tuple) else str(name)
