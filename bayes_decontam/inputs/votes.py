"""The answers of people, judges or rules about the rows, with gaps."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_decontam._base.arrays import BoolArray, FloatArray, IntArray
from bayes_decontam._base.grouping import cross_table
from bayes_decontam._base.limits import MAX_CLASSES
from bayes_decontam._base.shortlists import EMPTY, Shortlist
from bayes_decontam._base.verdicts import InputError, Verdict, listing
from bayes_decontam.inputs.containers import as_container, is_sparse
from bayes_decontam.inputs.index import RowIndex
from bayes_decontam.inputs.labels import UNKNOWN, match_classes
from bayes_decontam.inputs.spelling import is_error

LONG_COLUMNS = (("row", "annotator", "answer"), ("task", "worker", "label"))
MOST_VOTERS = 20_000
# One voter copies another if, over at least this many rows, it differs on at most this share of
# as many as it gives to its rarer classes.
_COPY_ROWS, _COPY_SLIPS = 50, 0.01
# With fewer answers, naming one class only may be chance.
_RULE_ANSWERS = 20
_DENSE = 0.3


@dataclass(frozen=True, eq=False, repr=False)
class Votes:
    """Answers by row and voter.

    Attributes
    ----------
    voters : pandas.Index
    table : sparse array of shape (rows, voters)
        The position of the class that was named, plus one.
    """

    voters: pd.Index
    table: sparse.csr_array

    @classmethod
    def of(
        cls, voters: pd.Index, n_rows: int, row: IntArray, voter: IntArray, named: IntArray
    ) -> Self:
        """Collect answers, each with the positions of its row, its voter and its class."""
        coded = (named + 1).astype(np.int16)
        return cls(voters, sparse.csr_array((coded, (row, voter)), (n_rows, len(voters))))

    @cached_property
    def answers(self) -> tuple[IntArray, IntArray, IntArray]:
        """The row, the voter and the class of each answer."""
        entries = self.table.tocoo()
        return entries.row.astype(np.intp), entries.col.astype(np.intp), entries.data - 1

    def take(self, rows: IntArray | slice) -> "Votes":
        """The answers about some of the rows."""
        return Votes(self.voters, self.table[rows])

    def of_voters(self, voters: IntArray) -> "Votes":
        """The answers of some of the voters, in this order."""
        return Votes(self.voters[voters], self.table[:, voters].sorted_indices())

    def counts(self, n_classes: int) -> FloatArray:
        """The votes for each class, with shape (rows, classes)."""
        row, _, named = self.answers
        size = self.table.shape[0] * n_classes
        counts = np.bincount(row * n_classes + named, minlength=size)
        return counts.reshape(-1, n_classes).astype(np.float32)

    def counts_in(self, shortlist: Shortlist) -> FloatArray:
        """The votes for each listed class, and none for the rest."""
        row, _, named = self.answers
        counts = cross_table(row, shortlist.column(named, row), shortlist.classes.shape)
        return np.asarray(counts * (shortlist.classes != EMPTY), dtype=np.float32)

    def leading(self, n: int) -> IntArray:
        """Each row's `n` classes with the most votes, and `EMPTY` where it has fewer."""
        row, _, named = self.answers
        pairs, votes = np.unique(row * MAX_CLASSES + named, return_counts=True)
        row, named = np.divmod(pairs[np.lexsort((-votes, pairs // MAX_CLASSES))], MAX_CLASSES)
        rank = np.arange(len(row)) - np.searchsorted(row, row)
        classes = np.full((self.table.shape[0], n), EMPTY, dtype=np.int16)
        classes[row[rank < n], rank[rank < n]] = named[rank < n]
        return classes

    @property
    def dense(self) -> bool:
        """Whether each voter answers much of the rows, as a panel of judges does."""
        return bool(self.table.nnz > _DENSE * self.table.shape[0] * self.table.shape[1])

    def one_sided(self) -> BoolArray:
        """Which voters name one class or abstain, as rules do."""
        _, voter, named = self.answers
        pairs = np.unique(named.astype(np.intp) * len(self.voters) + voter)
        n_classes, n_answers = (
            np.bincount(each, minlength=len(self.voters))
            for each in (pairs % len(self.voters), voter)
        )
        plain = (n_classes == 1) & (n_answers >= _RULE_ANSWERS)
        # Among rules, one that seldom fires is a rule too.
        return np.asarray(n_classes == 1 if n_answers @ plain > len(voter) / 2 else plain)


class Lines(NamedTuple):
    """A table of either layout, as one line for each answer that is not blank.

    Attributes
    ----------
    voters : pandas.Index
    row : pandas.Index
        In a wide table the row's position, and in a long one its name.
    voter : array of shape (lines,)
        The position in `voters`.
    answer : pandas.Series
        As it was written.
    """

    voters: pd.Index
    row: pd.Index
    voter: IntArray
    answer: pd.Series

    @classmethod
    def read(cls, table: pd.DataFrame, columns: Sequence[Any] | None) -> "Lines":
        """`columns` name a long table's row, voter and answer, and are None for a wide one."""
        return cls._of_wide(table) if columns is None else cls._of_long(table, list(columns))

    @classmethod
    def _of_wide(cls, table: pd.DataFrame) -> "Lines":
        voters = table.columns.to_flat_index()
        if (repeated := voters.map(str).duplicated()).any():
            raise InputError(f"Several voters are named {listing(voters[repeated])}. Rename them.")
        columns = [column.reset_index(drop=True).dropna() for _, column in table.items()]
        # Mixed types stay as they are: 1 and True are different answers from "1.0".
        alike = len(set(table.dtypes)) == 1
        answer = pd.concat(columns if alike else [column.astype(object) for column in columns])
        voter = np.repeat(np.arange(len(voters)), [len(column) for column in columns])
        return cls(voters, answer.index, voter, answer)

    @classmethod
    def _of_long(cls, table: pd.DataFrame, columns: list[Any]) -> "Lines":
        if len(set(columns)) != 3 or not set(columns) <= set(table.columns):
            raise InputError(
                f"columns must name the row, the annotator and the answer, among "
                f"{listing(table.columns, 20)}, but is {tuple(columns)!r}."
            )
        table = table[columns].set_axis(LONG_COLUMNS[0], axis=1).dropna(subset="answer")
        if (unnamed := table[["row", "annotator"]].isna().any(axis=1)).any():
            raise InputError(
                f"The row or the annotator is blank in lines {listing(table.index[unnamed])} of "
                "the answers. Fill them in, or drop those lines."
            )
        voter, voters = pd.factorize(table["annotator"], sort=True)
        return cls(voters, pd.Index(table["row"]), voter, table["answer"])

    def take(self, at: IntArray | BoolArray) -> "Lines":
        """Some of the lines."""
        return Lines(self.voters, self.row[at], self.voter[at], self.answer.iloc[at])

    def as_votes(self, named: IntArray, row_names: pd.Index) -> Votes:
        """Given each line's class, once `row` holds positions in `row_names`."""
        row = self.row.to_numpy(np.intp)
        votes = Votes.of(self.voters, len(row_names), row, self.voter, named)
        if votes.table.nnz < len(row):
            repeated = pd.MultiIndex.from_arrays([row, self.voter]).duplicated()
            raise InputError(
                f"The annotators {listing(self.voters[pd.unique(self.voter[repeated])])} answered "
                f"more than once for the rows {listing(row_names[pd.unique(row[repeated])])}. A "
                "repeat is not independent evidence: keep one answer of each."
            )
        return votes


def read_votes(
    votes: Any, index: RowIndex, classes: pd.Index, given: IntArray
) -> tuple[Votes | None, Verdict]:
    """Read the votes on labelled rows, from a wide table or a long one.

    Voters that can add nothing are left out, and if that is all of them, there are no votes.
    """
    if isinstance(votes, Mapping):
        columns = {name: np.asarray(index.select(v, "votes")) for name, v in votes.items()}
        votes = pd.DataFrame(columns, index.labelled_names)
    table = as_container(votes, "votes")
    if is_sparse(table) or table.ndim > 2 or 0 in table.shape:
        raise InputError(
            "The votes must be a dense table with a column for each labeller, or one with the "
            "columns row, annotator and answer."
        )
    if long := long_columns(table):
        table = table[~table[long[0]].isin(index.names.difference(index.labelled_names))]
        lines = Lines.read(table, long)
        lines = lines._replace(row=pd.Index(index.locate(lines.row)))
    else:
        lines = Lines.read(pd.DataFrame(index.select(votes, "votes")), None)
    voters = pd.Index([str(name) for name in lines.voters])
    if len(voters) > MOST_VOTERS:
        raise InputError(
            f"The votes name {len(voters):,} labellers, and the limit is {MOST_VOTERS:,}. Give "
            "those with the fewest answers one name."
        )
    named, unread = as_classes(lines.answer, classes)
    kept = named >= 0
    if unread and not kept.any():
        raise InputError(
            f"No vote names a class: the votes hold {listing(unread)}, and the classes are "
            f"{listing(classes, 20)}. Write the votes in the labels' own names."
        )
    read = lines._replace(voters=voters).take(kept).as_votes(named[kept], index.labelled_names)
    idle = _idle_voters(read, given)
    useful = np.setdiff1d(np.arange(len(voters)), list(idle))
    left = read.of_voters(useful) if len(useful) else None
    return left, _verdict(unread, {voters[at]: reason for at, reason in idle.items()})


def long_columns(votes: Any) -> list[str] | None:
    """The columns of the row, the voter and the answer, if this table has a line an answer."""
    names = set(getattr(votes, "columns", ()))
    return next((list(each) for each in LONG_COLUMNS if set(each) <= names), None)


def as_classes(values: pd.Series, classes: pd.Index) -> tuple[IntArray, Counter[Any]]:
    """Each answer's class, or a negative number; and how often each non-class occurs."""
    try:
        codes, distinct = pd.factorize(values)
    except TypeError as error:
        raise InputError("The votes hold lists or sets. Give each vote one class.") from error
    position = match_classes(distinct.tolist(), classes)
    tally = zip(distinct.tolist(), np.bincount(codes).tolist(), position, strict=True)
    unread = {value: n for value, n, at in tally if at == UNKNOWN or (at < 0 and is_error(value))}
    return position[codes], Counter(unread)


def _idle_voters(votes: Votes, given: IntArray) -> dict[int, str]:
    """The voters whose answers say nothing new, and why."""
    row, voter, named = votes.answers
    n_rows, n_voters = votes.table.shape
    n_answers, one_sided = np.bincount(voter, minlength=n_voters), votes.one_sided()
    agreeing = np.bincount(voter, named == given[row], n_voters)
    many = n_answers >= min(_COPY_ROWS, n_rows)
    # A labeller with a small share of the rows may well get all of them right.
    busy = many & (n_answers > n_rows / 4) & ~one_sided
    by_class = sparse.csr_array((np.ones(len(row)), (voter, named)), (n_voters, MAX_CLASSES))
    # Where one class is nearly all, independent voters agree nearly always too.
    slips = _COPY_SLIPS * (n_answers - by_class.max(axis=1).toarray().ravel())
    reasons = {
        "never answers": n_answers == 0,
        "always gives one answer": one_sided & (n_answers >= 0.995 * n_rows),
        "copies the labels": busy & (n_answers - agreeing <= slips),
    }
    idle = {int(at): reason for reason, which in reasons.items() for at in np.flatnonzero(which)}

    judged = many[voter]
    cell = row[judged] * (int(named.max(initial=0)) + 1) + named[judged]
    _, cell = np.unique(cell, return_inverse=True)
    shape = (int(cell.max(initial=0)) + 1, n_voters)
    said = sparse.csr_array((np.ones(len(cell), np.float32), (cell, voter[judged])), shape)
    same = (said.T @ said).tocoo()
    # A rule that fires on part of another's rows knows something of its own.
    larger = np.maximum(n_answers[same.row], n_answers[same.col])
    compared = np.where(busy[same.col], n_answers[same.col], larger)
    rank = np.argsort(np.argsort(-n_answers, kind="stable"))
    copies = (compared - same.data <= slips[same.col]) & (rank[same.row] < rank[same.col])
    for original, copy in zip(same.row[copies], same.col[copies], strict=True):
        idle.setdefault(int(copy), f"copies {listing([votes.voters[original]])}")
    return idle


def _verdict(unread: Counter[Any], idle: Mapping[Any, str]) -> Verdict:
    found = []
    if unread:
        ranked = unread.most_common()
        commonest = (value[:60] if isinstance(value, str) else value for value, _ in ranked)
        found.append(
            f"{unread.total():,} votes name no class, and count as no answer: {listing(commonest)}."
        )
    if idle:
        named = "; ".join(f"{listing([name])} {why}" for name, why in list(idle.items())[:5])
        more = f"; and {len(idle) - 5} more" if len(idle) > 5 else ""
        found.append(f"Voters that add nothing were left out: {named}{more}.")
    if not found:
        return Verdict("votes", "pass", "Every vote names a class, and every voter is used.")
    return Verdict("votes", "note", " ".join(found))
