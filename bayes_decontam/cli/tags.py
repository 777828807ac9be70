"""The commands' own steps, where a row has several tags."""

import re
from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam._base.verdicts import InputError, count, listing
from bayes_decontam.cli.columns import Columns
from bayes_decontam.cli.corrected_file import FITTED_LABEL
from bayes_decontam.cli.evidence import Evidence
from bayes_decontam.cli.outputs import Outcome, publish, with_source
from bayes_decontam.inputs.spelling import name_key
from bayes_decontam.report.contents import source_of
from bayes_decontam.review.tags import TagSession, refuse_reordered
from bayes_decontam.tables import Table
from bayes_decontam.tables.audit_sheet import open_sheet
from bayes_decontam.tables.values import as_text, regions
from bayes_decontam.tags.fit import decontaminate_tags
from bayes_decontam.tags.lists import as_lists
from bayes_decontam.tags.reading import read_alike, read_tags
from bayes_decontam.tags.result import TagFit

# The flags that have no meaning for tags, by the name of their option.
_REFUSED = (
    *("label", "predictions", "groups", "sample_weight", "frequencies", "ratings", "pairs", "by"),
    *("ordered", "pure", "require", "verified_column", "systems", "width", "true_class"),
    *("audit_width", "audit_target", "audit_class", "audit_label_studio"),
)


def refuse_other_flags(options: Namespace) -> None:
    """None may be ignored in silence."""
    used = [name for name in _REFUSED if getattr(options, name, None)]
    usual = {"noise": "auto", "support": "auto", "target": "noise_rate"}
    used += [name for name, value in usual.items() if getattr(options, name, value) != value]
    if used:
        short = (n.removeprefix("audit_") if options.command == "audit" else n for n in used)
        flags = ", ".join("--" + name.replace("true_", "").replace("_", "-") for name in short)
        raise InputError(f"{flags} cannot be used with tags. Leave that out.")


class _TagFile(Evidence):
    """Its `given` tags, and the other `arguments` of `decontaminate_tags`."""

    def __init__(self, options: Namespace) -> None:
        super().__init__(options, None)
        self.name_rows_unless_ignored(options)
        names = [self.claim(n, "--tags", "tags") for n in self.matching(options.tags, "--tags")]
        self.given = _given(self, names, options.classes or None)
        untagged = np.sum(~self.given.any(axis=1))
        self.notes.append(f"Found the tags {listing(self.given, 30)}. {untagged:,} rows have none.")
        voters = self.matching(options.votes, "--votes")
        votes = self.cells(self.claim(name, "--votes", "votes") for name in voters)
        if len(names) == 1 and len(self.table.names) == 1 + len(voters):
            _refuse_empty_lines(self.table)
        self.arguments: dict[str, Any] = {"votes": dict(votes.items())}
        self.choose_shown(options)
        others = self._others(options)
        if options.scores:
            self.arguments["scores"] = self._scores(others)
        else:
            categorical = self.matching(options.categorical, "--categorical")
            self.arguments["features"] = self._features(others, categorical)

    def _scores(self, names: list[str]) -> pd.DataFrame:
        """A column's name ends in its tag, as p_cat does, and the longest such tag is meant."""
        found, tags = {}, self.given.columns
        for name in names:
            fits = [tag for tag in tags if re.search(_ending(tag), name_key(name))]
            if not fits or (tag := max(fits, key=lambda each: len(str(each)))) in found:
                raise InputError(
                    f"With --scores, each other column is named after a tag of its own, as "
                    f"p_{tags[0]} is, but {name!r} is not. Name the scores with --columns."
                )
            found[tag] = self.read_numbers(self.claim(name, "--scores", "scores"))
        return pd.DataFrame(found, self.index)


def fit(options: Namespace) -> Outcome:
    """The command ``fit``."""
    refuse_other_flags(options)
    file = _TagFile(options)
    print(file.describe())
    verified = _sheets(options) or None

    def work() -> TagFit:
        fit = decontaminate_tags(
            file.given,
            **file.arguments,
            verified=verified,
            picked=options.picked,
            draws=options.draws,
            chains=options.chains,
            random_seed=options.seed,
        )
        return with_source(fit, file, file.cells(file.shown_columns), options)

    return publish(work, options, file.cells(file.sheet_columns))


def update(earlier: TagFit, options: Namespace) -> Outcome:
    """The command ``update``."""
    if options.picked == "true-class":
        raise InputError("For rows picked by their true tags, pass the sheets to fit instead.")
    return publish(lambda: earlier.update(_sheets(options)), options)


def fitted_file(fit: TagFit, options: Namespace) -> Columns:
    """The file, with its rows named as the fit names them. Any but the fitted one is refused."""
    source, names = source_of(fit), fit._index.names
    roles, file = source.get("columns", {}), Columns(options, None)
    if not source.get("by_position"):
        file.name_rows(roles.get("row id", [None])[0])
    given = fit._table.reindex(file.index)
    if "tags" in roles:
        given = _given(
            file, [file.table.find(name, "the tags") for name in roles["tags"]], fit.tags
        )
    if len(given) != len(names) or not given.reindex(names).equals(fit._table):
        raise InputError(
            f"{file.table.path} does not have the rows and tags of this fit. Pass the file that "
            "was fitted, with the same layout flags."
        )
    if "tags" not in roles:
        refuse_reordered(file.cells(file.free).loc[names], fit)
    return file


def added_to_file(fit: TagFit, file: Columns) -> pd.DataFrame:
    """For each line of the fitted file, its corrected tags and their probabilities."""
    added = fit._corrections().assign(**{FITTED_LABEL: as_lists(fit._table)})
    return added.astype(object).reindex(file.index).infer_objects()


def session(fit: TagFit, options: Namespace, **review: Any) -> TagSession:
    """A review, with what `review.arguments` gave."""
    return TagSession(fit, n=options.rows or 50, **review)


def _given(file: Columns, names: list[str], classes: Any) -> pd.DataFrame:
    """The tags of the rows that anybody answered, before any were replaced by a fit's guesses."""
    cells, first = file.cells(names), names[0]
    if file.table.annotator is not None:
        answered = as_text(file.table.load(file.table.annotator)).notna().to_numpy()
        if not answered.all():
            file.notes.append(f"Left out {count(np.sum(~answered), 'task')} that nobody answered.")
        cells = cells[answered]
    if file.table.annotator and file.table.task:
        tasks = file.cells([file.table.task]).loc[cells.index, file.table.task]
        if tasks.duplicated().any():
            raise InputError(
                f"The tasks {listing(tasks[tasks.duplicated()].unique())} have several "
                "annotations, which would count as rows of their own. Export one for each task."
            )
    if regions(cells[first]).size:
        raise InputError(f"The column {first!r} holds boxes or spans. Pass spans as --label.")
    given, index = read_tags(cells if len(names) > 1 else cells[first], classes)
    if FITTED_LABEL in file.added:
        earlier = file.cells(file.added[name] for name in (FITTED_LABEL, "corrected"))
        fitted, guess = (
            read_alike(own, index, given.columns, "earlier tags") for _, own in earlier.items()
        )
        if (replaced := (given == guess) & (guess != fitted)).any(axis=None):
            file.notes.append(
                f"{replaced.sum(axis=None):,} cells had given way to an earlier fit's guess, and "
                "were put back. The answer describes the tags as they were."
            )
        given ^= replaced
    return given


def _refuse_empty_lines(table: Table) -> None:
    """Where a file holds nothing but lists of tags, those may be the rows with none."""
    if table.lines.dtype.kind == "i":
        every = pd.RangeIndex(table.lines[0], table.lines[-1])
        if len(empty := every.difference([*table.lines, *table.layout.skip_rows])):
            raise InputError(
                f"Lines {listing(empty)} of {table.path} are empty. If they are rows with no tags, "
                "write [] in them, or add a column that names the rows. If not, delete them."
            )


def _ending(tag: Any) -> str:
    return rf"(?<![^\W_]){re.escape(name_key(str(tag)))}$"


def _sheets(options: Namespace) -> list[pd.DataFrame]:
    tables = (open_sheet(path, options.verified_encoding) for path in options.verified)
    return [
        pd.DataFrame({name: own.load(name) for name in [own.find("row", "--verified"), *own.names]})
        for own in tables
    ]
