"""The columns beside a file's labels or tags: those to fit by, and those to show."""

from argparse import Namespace
from collections.abc import Sequence

import pandas as pd

from bayes_decontam._base.verdicts import InputError, count, listing
from bayes_decontam.cli.columns import Columns
from bayes_decontam.inputs.columns import LEFT_OUT, column_roles
from bayes_decontam.inputs.spelling import name_key
from bayes_decontam.tables.values import as_feature, as_text


class Evidence(Columns):
    """A file that ``fit`` reads.

    Attributes
    ----------
    sheet_columns, shown_columns : list of str
        For an audit sheet, and for the report's list of rows in place of the text features.
    """

    def name_rows_unless_ignored(self, options: Namespace) -> None:
        """A stored index is a column too, and the rows' names are in most outputs."""
        if options.id is not None or not self._named(options.ignore) & set(self.table.row_names):
            self.name_rows(options.id)

    def choose_shown(self, options: Namespace) -> None:
        """Set `sheet_columns` and `shown_columns`."""
        self.sheet_columns = self._to_show(options.audit_columns, "--audit-columns", options.ignore)
        ignored = set(self.matching(options.ignore, "--ignore"))
        self.shown_columns = self._to_show(options.show, "--show", options.ignore) or [
            name for name in self.sheet_columns if name not in ignored
        ]

    def _named(self, patterns: Sequence[str]) -> set[str]:
        """The columns that these name outright, with no wildcard."""
        keys = set(map(name_key, patterns))
        return {name for name in self.table.names if name_key(name) in keys}

    def _to_show(self, patterns: Sequence[str], flag: str, ignore: Sequence[str]) -> list[str]:
        """A wildcard does not bring back a column that was left out by name."""
        private = self._named(ignore) - self._named(patterns)
        return [name for name in self.matching(patterns, flag) if name not in private]

    def _others(self, options: Namespace, judged: bool = False) -> list[str]:
        """The columns that remain for features or scores."""
        ignored = set(self.matching(options.ignore, "--ignore"))
        chosen = self.matching(options.columns, "--columns")
        if used := [name for name in chosen if name in self.claimed]:
            raise InputError(
                f"The column {used[0]!r} is named by both {self.claimed[used[0]]} and --columns. "
                "Give it one use."
            )
        free = self.free
        unasked = dict.fromkeys(self.table.row_names, "as an index")
        unasked |= dict.fromkeys(self.table.bookkeeping, "as the export's own")
        if judged:
            # What a judge read is no evidence beside its verdict, and would bar adding rows.
            unasked = dict.fromkeys(free, "of the fit") | unasked
        names = chosen or [name for name in free if name not in unasked]
        kept = dict.fromkeys(name for name in names if name not in ignored)
        for name in free:
            if name not in kept:
                reason = "as asked" if chosen or name in ignored else unasked[name]
                self.roles[f"left out {reason}"].append(name)
        if options.scores and not kept:
            raise InputError(
                f"{self.table.path} has no column left for scores. Its columns are "
                f"{listing(self.table.names, 30)}."
            )
        return list(kept)

    def _features(self, names: Sequence[str], categorical: Sequence[str]) -> pd.DataFrame | None:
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
            self.notes.append("No column serves as a feature.")
            return None
        if gaps := [f"{name!r} ({n:,})" for name, c in features.items() if (n := c.isna().sum())]:
            more = f" and {count(len(gaps) - 10, 'more column')}" if len(gaps) > 10 else ""
            self.notes.append(f"Missing values: {', '.join(gaps[:10])}{more}.")
        return pd.DataFrame(features).set_axis(self.index)
