"""Annotators' answers, from a long or a wide table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_decontam._base.arrays import BoolArray, FloatArray, IntArray, softmax
from bayes_decontam._base.limits import check_matrix, check_scores
from bayes_decontam._base.verdicts import InputError, Verdict, listing
from bayes_decontam.inputs.containers import as_container, is_sparse
from bayes_decontam.inputs.evidence import normalise
from bayes_decontam.inputs.index import RowIndex
from bayes_decontam.inputs.labels import encode_labels, tally_labels
from bayes_decontam.inputs.spelling import choices, joined_labels
from bayes_decontam.inputs.votes import LONG_COLUMNS, Votes, long_columns
from bayes_decontam.inputs.weights import Weights, read_weights

_LONG_REMEDY = "For one answer a line, name its columns: columns=(row, annotator, answer)."
_RESOLVING_STEPS = 3


@dataclass(frozen=True, eq=False, repr=False)
class Answers:
    """One entry for each answer, sorted by row and annotator.

    Attributes
    ----------
    index : RowIndex
        The names of the rows, some of which may have no answer.
    classes, annotators : pandas.Index
    row, annotator, given : arrays of shape (answers,)
        Positions in `index.names`, `annotators` and `classes`.
    findings : tuple of Verdict
    weights : Weights
    """

    index: RowIndex
    classes: pd.Index
    annotators: pd.Index
    row: IntArray
    annotator: IntArray
    given: IntArray
    findings: tuple[Verdict, ...]
    weights: Weights

    @property
    def code(self) -> IntArray:
        """Each answer's position among the pairs (annotator, given)."""
        return self.annotator * len(self.classes) + self.given

    @cached_property
    def matrix(self) -> sparse.csr_array:
        """Ones at (row, code)."""
        shape = (len(self.index.names), len(self.annotators) * len(self.classes))
        return sparse.csr_array((np.ones(len(self.row)), (self.row, self.code)), shape=shape)

    @property
    def sizes(self) -> FloatArray:
        """How many rows each row counts for."""
        return self.weights.mass

    @property
    def answer_counts(self) -> FloatArray:
        """The number of answers from each annotator, by the rows' weights."""
        return np.bincount(self.annotator, self.sizes[self.row], len(self.annotators))

    @property
    def row_counts(self) -> IntArray:
        """The number of answers for each row."""
        return np.bincount(self.row, minlength=len(self.index.names))

    @cached_property
    def votes(self) -> FloatArray:
        """The share of each row's answers that went to each class."""
        counts = np.zeros((len(self.index.names), len(self.classes)))
        np.add.at(counts, (self.row, self.given), 1)
        return np.asarray(counts / np.maximum(self.row_counts, 1)[:, None])

    @cached_property
    def as_votes(self) -> Votes:
        """The same answers, as the truth model takes them."""
        n_rows = len(self.index.names)
        return Votes.of(self.annotators, n_rows, self.row, self.annotator, self.given)

    @cached_property
    def is_rule(self) -> BoolArray:
        """Which annotators name one class or abstain."""
        return self.as_votes.take(self.weights.unweighted.sample()).one_sided()

    @property
    def rule_classes(self) -> IntArray:
        """The class that each of the rules names."""
        return self.given[np.unique(self.annotator, return_index=True)[1]][self.is_rule]

    @property
    def lacks_silent_rows(self) -> bool:
        """Whether there are rules only, and the rows on which none fired have been left out."""
        return bool(self.is_rule.all() and self.row_counts[self.sizes > 0].all())

    def fired_together(self, most: int) -> tuple[IntArray, FloatArray]:
        """The busiest rules' positions among the rules, and the rows on which each two fire."""
        rules = np.flatnonzero(self.is_rule)
        busiest = np.argsort(-self.answer_counts[rules], kind="stable")[:most]
        fired = self.as_votes.table[:, rules[busiest]].sign().astype(float)
        return busiest, (fired.T @ fired.multiply(self.sizes[:, None])).toarray()

    def of_people(self) -> "Answers":
        """The answers of those who are no rules."""
        kept, place = ~self.is_rule[self.annotator], np.cumsum(~self.is_rule) - 1
        return replace(
            self,
            annotators=self.annotators[~self.is_rule],
            row=self.row[kept],
            annotator=place[self.annotator[kept]],
            given=self.given[kept],
        )

    def patterns(self) -> tuple[IntArray, IntArray]:
        """Number the rows' distinct sets of answers; return those numbers and a row of each."""
        by_row = np.split(self.code, np.cumsum(self.row_counts)[:-1])
        pattern, _ = pd.factorize(np.array([codes.tobytes() for codes in by_row], dtype=object))
        return pattern, np.unique(pattern, return_index=True)[1]

    def resolve(self, rows: IntArray, scores: FloatArray | None) -> FloatArray:
        """Weigh these rows' answers by a few EM steps, in which no other row takes part.

        Rows with no answer get zeros, since they have nothing to teach.
        """
        n_classes = len(self.classes)
        matrix, targets = self.matrix[rows], self.votes[rows]
        answered = targets.any(axis=1, keepdims=True)
        log_prior = 0.0 if scores is None else np.log(scores)
        # Each annotator starts from ten answers a class, of which four in five were right.
        pseudo_counts = np.where(np.eye(n_classes, dtype=bool), 8, 2 / (n_classes - 1))
        for _ in range(_RESOLVING_STEPS):
            counts = (matrix.T @ targets).reshape(-1, n_classes, n_classes).transpose(0, 2, 1)
            # A rule's answers are all alike, and would make it look like a guesser.
            counts[self.is_rule] = 0
            log_theta = np.log(normalise(counts + pseudo_counts))
            targets = answered * softmax(log_prior + log_evidence(matrix, log_theta), axis=1)
        return targets


def log_evidence(matrix: sparse.csr_array, log_theta: FloatArray) -> FloatArray:
    """Log P(answers | true) by row, from `Answers.matrix` and log theta[annotator, true, given]."""
    return np.asarray(matrix @ log_theta.transpose(0, 2, 1).reshape(matrix.shape[1], -1))


def read_answers(
    answers: Any,
    *,
    columns: Sequence[Any] | None = None,
    classes: Any = None,
    others: Any = (),
    sample_weight: Any = None,
    frequencies: Any = None,
) -> Answers:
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
    if columns is None:
        columns = long_columns(frame)
    if columns is None:
        index = RowIndex.of((answers, *others), len(frame))
        long, findings = _melt(frame, classes)
    else:
        index, long = _place_rows(frame, columns, others)
        findings = ()
    long, joined = _leave_out_joined(long, index, classes)

    labels = encode_labels(long["answer"], classes)
    check_matrix(
        len(labels.classes), "A crowd's model", "Pass the answers to decontaminate as votes."
    )
    check_scores(len(index.names), len(labels.classes))
    if labels.labelled is not None:
        long = long.iloc[labels.labelled]
    repeated = long[long.duplicated(["row", "annotator"])]
    if len(repeated):
        raise InputError(
            f"The annotators {listing(repeated['annotator'].unique())} answered more than once for "
            f"the rows {listing(index.names[repeated['row'].unique()])}. A repeat is not "
            "independent evidence: keep one answer of each."
        )
    annotator, annotators = pd.factorize(long["annotator"], sort=True)
    annotators = pd.Index(annotators.tolist(), tupleize_cols=False)
    if annotators.dtype == object:
        annotators = annotators.map(str)
    row = long["row"].to_numpy()
    order = np.lexsort((annotator, row))
    spelling = (verdict for verdict in labels.findings if verdict.name == "label_spelling")
    return Answers(
        index,
        labels.classes,
        annotators,
        row[order],
        annotator[order],
        labels.given[order].astype(np.intp),
        (*findings, *joined, *spelling),
        read_weights(index, sample_weight, frequencies),
    )


def _leave_out_joined(
    long: pd.DataFrame, index: RowIndex, classes: Any
) -> tuple[pd.DataFrame, tuple[Verdict, ...]]:
    """Drop a few answers that tick several classes. If most do, they stay, to be refused."""
    answer = long["answer"]
    several = pd.Series(False, answer.index)
    if answer.dtype == object:
        several = answer.map(lambda a: not isinstance(a, str) and len(choices(a) or ()) > 1)
    listed = [] if classes is None else list(classes)
    joined, _ = joined_labels(tally_labels(answer.mask(several)))
    several |= answer.mask(several).isin([name for name in joined if name not in listed])
    if not 0 < several.sum() <= answer.count() / 2:
        return long, ()
    message = (
        f"Answers that name several classes ({several.sum():,}), such as "
        f"{listing(answer[several].head(1))}, were left out of the rows "
        f"{listing(index.names[long['row'][several].unique()])}."
    )
    remedy = "If that is a class of its own, list all the classes in classes."
    return long[~several], (Verdict("several_classes", "note", message, remedy),)


def _melt(wide: pd.DataFrame, classes: Any) -> tuple[pd.DataFrame, tuple[Verdict, ...]]:
    if not wide.columns.is_unique:
        repeated = wide.columns[wide.columns.duplicated()]
        raise InputError(f"Several annotators are named {listing(repeated)}. Rename them.")
    if classes is None:
        _refuse_identifiers(wide)
    row, column = np.nonzero(wide.notna().to_numpy())
    answer = pd.Series(wide.to_numpy()[row, column]).infer_objects()
    if answer.dtype.kind == "f" and (answer % 1 == 0).all():
        answer = answer.astype(int)
    long = pd.DataFrame({"row": row, "annotator": wide.columns.to_flat_index()[column]})
    long["answer"] = answer
    if classes is None:
        # -1 marks the gaps only if nothing else does, and if it leaves two classes.
        unmarked = len(answer) == wide.size and answer.dtype.kind == "i"
        minus_one_is_gap = unmarked and answer.min() == -1 and answer.nunique() > 2
    else:
        minus_one_is_gap = -1 not in list(classes)
    if not (minus_one_is_gap and (answer == -1).any()):
        return long, ()
    remedy = "If it is a class, list it in classes."
    return long[answer != -1], (Verdict("gaps", "note", "-1 was read as no answer.", remedy),)


def _refuse_identifiers(wide: pd.DataFrame) -> None:
    """Refuse a column of row names, which would otherwise pass for an annotator's answers."""
    distinct = wide.astype("str").nunique()  # As text, since a cell may be a list.
    runner_up = np.sort(distinct)[-2] if len(distinct) > 1 else len(wide)
    if distinct.max() > max(20, 2 * runner_up) and distinct.min() > 0:
        name = distinct.idxmax()
        if wide[name].notna().all():
            raise InputError(
                f"The column {name!r} holds {distinct.max():,} different values, so it looks like "
                f"row names and not answers. Make it the index. {_LONG_REMEDY}"
            )


def _place_rows(
    frame: pd.DataFrame, columns: Sequence[Any], others: Any
) -> tuple[RowIndex, pd.DataFrame]:
    """Name the rows after the features or scores, or else after the table's own row column."""
    if len(set(columns)) != 3 or not set(columns) <= set(frame.columns):
        raise InputError(
            f"columns must name the row, the annotator and the answer, among "
            f"{listing(frame.columns, 20)}, but is {columns!r}."
        )
    long = frame[list(columns)].set_axis(LONG_COLUMNS[0], axis=1)
    unnamed = long[["row", "annotator"]].isna().any(axis=1)
    if unnamed.any():
        raise InputError(
            f"The row or the annotator is blank in lines {listing(long.index[unnamed])} of the "
            "answers. Fill them in, or drop those lines."
        )
    source = next((values for values in others if values is not None), None)
    if source is None:
        names = pd.Index(pd.factorize(long["row"], sort=True)[1].tolist(), name=columns[0])
        index = RowIndex(names, None, by_label=True)
    else:
        index = RowIndex.of((source,), as_container(source, "features or scores").shape[0])
    if not index.names.is_unique:
        raise InputError(
            "The answers cannot name rows of the features or scores, whose index holds duplicates "
            f"({listing(index.names[index.names.duplicated()].unique())}). Keep one line a row."
        )
    positions = index.names.get_indexer(pd.Index(long["row"]))
    if (positions < 0).any():
        raise InputError(
            f"The answers name rows that the features or scores lack: "
            f"{listing(long['row'][positions < 0].unique())}. Pass a DataFrame indexed by those "
            "names, or name each row by its position, from 0."
        )
    return index, long.assign(row=positions)
