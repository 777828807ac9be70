"""What the votes say of each row's class, if voters err independently of each other."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_decontam._base.arrays import BoolArray, FloatArray, IntArray, softmax
from bayes_decontam._base.grouping import cross_table
from bayes_decontam._base.shortlists import EMPTY, AllClasses, Shortlist
from bayes_decontam.inputs.votes import Votes

_STEPS = 12
# Each voter starts from this many answers of the common accuracy, and each class from as many.
_PRIOR_ANSWERS = 5.0
# Voters share their errors, so beyond this many on a row they add ever less.
_INDEPENDENT_VOTERS = 8

type _Pair = tuple[FloatArray, FloatArray]


class _Weights(NamedTuple):
    """The log likelihood that each (voter, class) adds, and that each class starts from."""

    by_answer: FloatArray
    by_class: FloatArray

    def evidence(self, votes: Votes, shortlist: Shortlist) -> FloatArray:
        row, voter, named = votes.answers
        added = self.by_answer[voter, named]
        total = cross_table(row, shortlist.column(named, row), shortlist.classes.shape, added)
        return np.where(shortlist.classes == EMPTY, 0, total + self.by_class[shortlist.classes])


class Consensus(NamedTuple):
    """What Dawid and Skene's EM learnt of the voters, which serves for any rows.

    A voter has two rates for each class: of naming it when it is true, and when it is not. For a
    voter that names one class or abstains, abstaining is evidence too. `scored` is P(true class)
    from the scores, before and after seeing the label. Without it the label is one more voter,
    and the classes' shares are learnt. Probabilities have the columns of `shortlist`, or else one
    for each class.
    """

    voters: _Weights
    discount: float
    labeller: _Weights | None
    shares: FloatArray

    @classmethod
    def fit(
        cls,
        votes: Votes,
        given: IntArray | None,
        sizes: FloatArray,
        n_classes: int,
        scored: _Pair | None,
        shortlist: Shortlist | None = None,
    ) -> "Consensus":
        """Learn the rates from these lines, each of `sizes` rows. `given` or `scored` is needed."""
        n_rows = len(sizes)
        shortlist = shortlist or AllClasses.for_items(n_rows, np.ones(n_classes))
        voters, labels = _Voters(votes, votes.one_sided(), sizes, shortlist), _as_votes(given)
        after = votes.counts_in(shortlist) + 0.01
        labeller = None
        if labels is not None:
            after += labels.counts_in(shortlist)
            if scored is None:
                labeller = _Voters(labels, np.zeros(1, dtype=bool), sizes, shortlist)
        after /= after.sum(axis=1, keepdims=True)
        discount = min(1.0, np.sqrt(_INDEPENDENT_VOTERS * n_rows / max(votes.table.nnz, 1)))

        def given_truth(truth: FloatArray) -> Consensus:
            truth = truth * sizes.astype(float)[:, None]
            by_class = _by_class(truth, shortlist)
            own = None if labeller is None else labeller.weights(truth, by_class)
            shares = by_class.sum(axis=0) / sizes.sum()
            return cls(voters.weights(truth, by_class), discount, own, shares)

        for _ in range(_STEPS - 1):
            after = softmax(given_truth(after)._logits(votes, labels, scored, shortlist)[1])
        return given_truth(after)

    def probabilities(
        self,
        votes: Votes,
        given: IntArray | None,
        scored: _Pair | None,
        shortlist: Shortlist | None = None,
    ) -> _Pair:
        """P(true class) by row, before and after seeing its label."""
        shortlist = shortlist or AllClasses.for_items(votes.table.shape[0], self.shares)
        before, after = self._logits(votes, _as_votes(given), scored, shortlist)
        return softmax(before).astype(np.float32), softmax(after).astype(np.float32)

    def _logits(
        self, votes: Votes, labels: Votes | None, scored: _Pair | None, shortlist: Shortlist
    ) -> _Pair:
        from_votes = self.discount * self.voters.evidence(votes, shortlist)
        from_votes[shortlist.sizes == 0] = -np.inf
        if scored is not None:
            return np.log(scored[0] + 1e-9) + from_votes, np.log(scored[1] + 1e-9) + from_votes
        assert self.labeller is not None
        assert labels is not None
        before = np.log(shortlist.gather(self.shares[None]) + 1e-9) + from_votes
        return before, before + self.labeller.evidence(labels, shortlist)


def _as_votes(given: IntArray | None) -> Votes | None:
    if given is None:
        return None
    rows = np.arange(len(given))
    return Votes.of(pd.Index(["label"]), len(rows), rows, 0 * rows, given)


def _by_class(truth: FloatArray, shortlist: Shortlist) -> FloatArray | sparse.csr_array:
    """With a column for every class. What a shortlist leaves to the rest is spread too thin."""
    if isinstance(shortlist, AllClasses):
        return truth
    row, column = np.nonzero(shortlist.classes != EMPTY)
    shape = len(truth), len(shortlist.shares)
    return sparse.csr_array((truth[row, column], (row, shortlist.classes[row, column])), shape)


class _Voters:
    def __init__(
        self, votes: Votes, one_sided: BoolArray, sizes: FloatArray, shortlist: Shortlist
    ) -> None:
        row, self._voter, self._named = votes.answers
        self._entry = row, shortlist.column(self._named, row)
        self._listed = shortlist.classes[self._entry] != EMPTY
        self._one_sided, self._shape = one_sided[:, None], (len(one_sided), len(shortlist.shares))
        self._answered = votes.table.sign().T.astype(np.float32).tocsr()
        self._said, self._n_rows = self._by_pair(sizes[row]), sizes.sum(dtype=float)

    def _by_pair(self, values: FloatArray) -> FloatArray:
        return cross_table(self._voter, self._named, self._shape, values)

    def weights(self, truth: FloatArray, by_class: FloatArray | sparse.csr_array) -> _Weights:
        """From the rates that fit each line's rows of each true class, by column and by class."""
        n_classes, weight = self._shape[1], _PRIOR_ANSWERS
        right = self._by_pair(truth[self._entry] * self._listed)
        answers = self._said.sum(axis=1, keepdims=True)
        # A rule is asked about every row.
        asked = np.where(self._one_sided, self._n_rows, answers)
        seen = self._answered @ by_class
        seen = seen.toarray() if isinstance(seen, sparse.csr_array) else seen
        of_class = np.where(self._one_sided, by_class.sum(axis=0), seen)
        common = (right.sum() + 1) / (answers.sum() + 2)
        accuracy = (right.sum(axis=1, keepdims=True) + weight * common) / (answers + weight)
        firing = answers / np.maximum(asked, 1)
        hit = (right + weight * accuracy * firing) / (of_class + weight)
        stray = weight * (1 - accuracy) * firing / (n_classes - 1)
        false = (self._said - right + stray) / (asked - of_class + weight)
        hit, false = (np.clip(rate, 1e-6, 1 - 1e-6) for rate in (hit, false))
        silent = np.where(self._one_sided & (self._said > 0), np.log((1 - hit) / (1 - false)), 0)
        return _Weights(np.log(hit / false) - silent, silent.sum(axis=0))
