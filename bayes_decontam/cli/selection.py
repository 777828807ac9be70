"""Which columns of a file are used, and as what."""

import re
import shlex
import textwrap
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam._base.verdicts import InputError, listing
from bayes_decontam.inputs.columns import LEFT_OUT, column_roles
from bayes_decontam.inputs.labels import find_classes, tally_labels
from bayes_decontam.inputs.score_names import named_classes
from bayes_decontam.inputs.scores import ParquetScores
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
        self.labels = self._classes(label)
        self._note_a_closing_row(label)
        if options.groups is not None:
            groups = self.table.load(self._claim(options.groups, "--groups", "groups"))
            self.arguments["groups"] = as_text(groups).set_axis(self._index)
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
        names = chosen or [name for name in free if name not in self.table.row_names]
        kept = dict.fromkeys(name for name in names if name not in ignored)
        for name in free:
            if name not in kept:
                reason = "as asked" if chosen or name in ignored else "as an index"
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

    def _note_a_closing_row(self, label: str) -> None:
        last = self.labels.iloc[-1]
        if not self.table.streams and pd.notna(last) and (self.labels == last).sum() == 1:
            line = self.table.load(label).index[-1]
            self.notes.append(
                f"The class {listing([last])} has one row, the last. If that holds totals or a "
                f"note, pass --skip-rows {line}."
            )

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
        classes, _ = find_classes(tally_labels(self.labels), listed or None)
        positions = named_classes(names, classes)
        if len(names) == 1 and len(classes) == 2:
            positions = np.array([0 if positions[0] == 0 else 1])
        elif listed and len(names) == len(classes) and (positions < 0).all():
            positions = np.arange(len(classes))
        elif sorted(positions) != list(range(len(classes))):
            raise InputError(
                f"--scores needs one column named after each of the classes {listing(classes, 20)}"
                f", and no others, but the columns are {listing(names, 30)}. Choose them with "
                "--columns or --ignore. If they have other names, list the classes in their order "
                "with --classes."
            )
        self.roles["scores"] = [
            name if name == str(of) else f"{name} (for {of})"
            for name, of in zip(names, classes[positions], strict=True)
        ]
        if self.table.streams:
            return ParquetScores(self.table.path, names)
        return pd.concat(map(self._probabilities, names), axis=1, keys=classes[positions])

    def _probabilities(self, name: str) -> pd.Series:
        column = as_feature(self.table.load(name), self.table.layout)
        if column is None or column.dtype.kind != "f":
            raise InputError(f"The column {name!r} holds no numbers, so it cannot hold scores.")
        return column.set_axis(self._index)
