"""A crowd's answers: votes with no labels beside them, so they name the classes and the rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import BoolArray, FloatArray, IntArray
from bayes_decontam._base.limits import check_matrix, check_scores
from bayes_decontam._base.verdicts import InputError, Verdict, listing
from bayes_decontam.inputs.containers import as_container, is_sparse
from bayes_decontam.inputs.index import RowIndex
from bayes_decontam.inputs.labels import encode_labels, tally_labels
from bayes_decontam.inputs.spelling import choices, joined_labels
from bayes_decontam.inputs.votes import Lines, Votes, long_columns
from bayes_decontam.inputs.weights import Weights, read_weights


@dataclass(frozen=True, eq=False, repr=False)
class Crowd:
    """The votes of a crowd, with the names of their rows and classes.

    Attributes
    ----------
    index : RowIndex
        The names of the rows, some of which may have no answer.
    classes : pandas.Index
    votes : Votes
    findings : tuple of Verdict
    weights : Weights
    """

    index: RowIndex
    classes: pd.Index
    votes: Votes
    findings: tuple[Verdict, ...]
    weights: Weights

    @property
    def annotators(self) -> pd.Index:
        """Their names."""
        return self.votes.voters

    @property
    def answer_counts(self) -> FloatArray:
        """The number of answers from each annotator, by the rows' weights."""
        return np.asarray(self.weights.mass @ self.votes.table.sign(), dtype=float)

    @property
    def row_counts(self) -> IntArray:
        """The number of answers for each row."""
        return np.diff(self.votes.table.indptr)

    @cached_property
    def support(self) -> FloatArray:
        """The share of each row's answers that went to each class; zeros if it has none."""
        counts = self.votes.counts(len(self.classes)).astype(float)
        return np.asarray(counts / np.maximum(self.row_counts, 1)[:, None])

    @cached_property
    def is_rule(self) -> BoolArray:
        """Which annotators name one class or abstain."""
        return self.votes.take(self.weights.unweighted.sample()).one_sided()

    @property
    def rule_classes(self) -> IntArray:
        """The class that each of the rules names."""
        _, annotator, named = self.votes.answers
        return named[np.unique(annotator, return_index=True)[1]][self.is_rule]

    @property
    def lacks_silent_rows(self) -> bool:
        """Whether there are rules only, and the rows on which none fired have been left out."""
        return bool(self.is_rule.all() and self.row_counts[self.weights.mass > 0].all())

    @cached_property
    def people(self) -> "Crowd":
        """Those who are no rules."""
        votes = self.votes.of_voters(np.flatnonzero(~self.is_rule))
        return Crowd(self.index, self.classes, votes, self.findings, self.weights)


def read_answers(
    answers: Any,
    *,
    columns: Sequence[Any] | None = None,
    classes: Any = None,
    others: Any = (),
    sample_weight: Any = None,
    frequencies: Any = None,
) -> Crowd:
    """Read a long table of (row, annotator, answer), or a wide one of rows by annotators.

    `others` are the features and scores, which supply the rows of a long table.
    """
    table = as_container(answers, "answers")
    if is_sparse(table) or table.ndim != 2 or 0 in table.shape:
        raise InputError(
            "The answers must be a dense table with a column for each annotator, or one with a "
            "line for each answer. For a single column of labels, use decontaminate."
        )
    frame = pd.DataFrame(table)
    columns = long_columns(frame) if columns is None else columns
    lines, gaps = Lines.read(frame, columns), list[Verdict]()
    if columns is None:
        index = RowIndex.of((answers, *others), len(frame))
        if classes is None:
            _refuse_identifiers(frame)
        lines, gaps = _without_minus_one(lines, frame.size, classes)
    else:
        index = _rows_of_long(frame[columns[0]], others)
        lines = lines._replace(row=pd.Index(index.names.get_indexer(lines.row)))
    lines, joined = _without_joined(lines, index, classes)

    labels = encode_labels(lines.answer, classes)
    check_matrix(
        len(labels.classes), "A crowd's model", "Pass the answers to decontaminate as votes."
    )
    check_scores(len(index.names), len(labels.classes))
    if labels.labelled is not None:
        lines = lines.take(labels.labelled)
    # Sorted, and without those who never answer, so that both layouts give the same crowd.
    annotator, names = pd.factorize(lines.voters[lines.voter], sort=True)
    names = pd.Index(names.tolist(), tupleize_cols=False)
    lines = lines._replace(voters=names.map(str) if names.dtype == object else names)
    votes = lines._replace(voter=annotator).as_votes(labels.given, index.names)
    spelling = (verdict for verdict in labels.findings if verdict.name == "label_spelling")
    weights = read_weights(index, sample_weight, frequencies)
    return Crowd(index, labels.classes, votes, (*gaps, *joined, *spelling), weights)


def _without_joined(lines: Lines, index: RowIndex, classes: Any) -> tuple[Lines, list[Verdict]]:
    """Drop a few answers that tick several classes. If most do, they stay, to be refused."""
    answer = lines.answer.reset_index(drop=True)
    several = pd.Series(False, answer.index)
    if answer.dtype == object:
        several = answer.map(lambda a: not isinstance(a, str) and len(choices(a) or ()) > 1)
    listed = [] if classes is None else list(classes)
    joined, _ = joined_labels(tally_labels(answer.mask(several)))
    several |= answer.mask(several).isin([name for name in joined if name not in listed])
    if not 0 < several.sum() <= len(answer) / 2:
        return lines, []
    message = (
        f"Answers that name several classes ({several.sum():,}), such as "
        f"{listing(answer[several].head(1))}, were left out of the rows "
        f"{listing(index.names[np.unique(lines.row[several])])}."
    )
    remedy = "If that is a class of its own, list all the classes in classes."
    return lines.take(~several.to_numpy()), [Verdict("several_classes", "note", message, remedy)]


def _without_minus_one(lines: Lines, n_cells: int, classes: Any) -> tuple[Lines, list[Verdict]]:
    """Read a wide table's numbers: whole ones as such, and -1 as a gap if it is no class."""
    answer = pd.Series(np.asarray(lines.answer)).infer_objects()
    if answer.dtype.kind == "f" and (answer % 1 == 0).all():
        answer = answer.astype(int)
    lines = lines._replace(answer=answer)
    if classes is None:
        # -1 marks the gaps only if nothing else does, and if it leaves two classes.
        unmarked = len(answer) == n_cells and answer.dtype.kind == "i"
        is_gap = unmarked and answer.min() == -1 and answer.nunique() > 2
    else:
        is_gap = -1 not in list(classes)
    if not (is_gap and (answer == -1).any()):
        return lines, []
    message, remedy = "-1 was read as no answer.", "If it is a class, list it in classes."
    return lines.take((answer != -1).to_numpy()), [Verdict("gaps", "note", message, remedy)]


def _refuse_identifiers(wide: pd.DataFrame) -> None:
    """Refuse a column of row names, which would otherwise pass for an annotator's answers."""
    distinct = wide.astype("str").nunique()  # As text, since a cell may be a list.
    runner_up = np.sort(distinct)[-2] if len(distinct) > 1 else len(wide)
    if distinct.max() > max(20, 2 * runner_up) and distinct.min() > 0:
        name = distinct.idxmax()
        if wide[name].notna().all():
            raise InputError(
                f"The column {name!r} holds {distinct.max():,} different values, so it looks like "
                "row names and not answers. Make it the index. For one answer a line, name its "
                "columns: columns=(row, annotator, answer)."
            )


def _rows_of_long(named: pd.Series, others: Any) -> RowIndex:
    """The rows of the features or scores, or else those that a long table names."""
    source = next((values for values in others if values is not None), None)
    if source is None:
        names = pd.Index(pd.factorize(named, sort=True)[1].tolist(), name=named.name)
        return RowIndex(names, None, by_label=True)
    index = RowIndex.of((source,), as_container(source, "features or scores").shape[0])
    if not index.names.is_unique:
        raise InputError(
            "The answers cannot name rows of the features or scores, whose index holds duplicates "
            f"({listing(index.names[index.names.duplicated()].unique())}). Keep one line a row."
        )
    wanted = pd.Index(named.dropna())
    if len(lacking := wanted[index.names.get_indexer(wanted) < 0].unique()):
        raise InputError(
            f"The answers name rows that the features or scores lack: {listing(lacking)}. Pass a "
            "DataFrame indexed by those names, or name each row by its position, from 0."
        )
    return index
