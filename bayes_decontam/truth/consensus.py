"""What the votes say of each row's class, if voters err independently of each other."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayes_decontam._base.arrays import FloatArray, IntArray, softmax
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

    def evidence(self, row: IntArray, voter: IntArray, named: IntArray, n_rows: int) -> FloatArray:
        n_classes = len(self.by_class)
        total = np.bincount(
            row * n_classes + named, self.by_answer[voter, named], n_rows * n_classes
        )
        return np.asarray(total.reshape(n_rows, n_classes) + self.by_class)


class Consensus(NamedTuple):
    """What Dawid and Skene's EM learnt of the voters, which serves for any rows.

    A voter has two rates for each class: of naming it when it is true, and when it is not. For a
    voter that names one class or abstains, abstaining is evidence too. `scored` is P(true class)
    from the scores, before and after seeing the label. Without it the label is one more voter,
    and the classes' shares are learnt.
    """

    voters: _Weights
    discount: float
    labeller: _Weights | None
    shares: FloatArray

    @classmethod
    def fit(
        cls, votes: Votes, given: IntArray, sizes: FloatArray, n_classes: int, scored: _Pair | None
    ) -> "Consensus":
        """Learn the rates from these lines, each of `sizes` rows."""
        n_rows = len(given)
        voters = _Voters(*votes.answers, votes.one_sided(), sizes, n_classes)
        rows = np.arange(n_rows)
        labeller = _Voters(rows, 0 * rows, given, np.zeros(1, dtype=bool), sizes, n_classes)
        after = votes.counts(n_classes) + 0.01
        after[rows, given] += 1
        after /= after.sum(axis=1, keepdims=True)
        discount = min(1.0, np.sqrt(_INDEPENDENT_VOTERS * n_rows / max(votes.table.nnz, 1)))

        def given_truth(truth: FloatArray) -> Consensus:
            own = labeller.weights(truth) if scored is None else None
            return cls(
                voters.weights(truth), discount, own, np.average(truth, axis=0, weights=sizes)
            )

        for _ in range(_STEPS - 1):
            after = softmax(given_truth(after)._logits(votes, given, scored)[1])
        return given_truth(after)

    def probabilities(self, votes: Votes, given: IntArray, scored: _Pair | None) -> _Pair:
        """P(true class) by row, before and after seeing its label."""
        before, after = self._logits(votes, given, scored)
        return softmax(before).astype(np.float32), softmax(after).astype(np.float32)

    def _logits(self, votes: Votes, given: IntArray, scored: _Pair | None) -> _Pair:
        from_votes = self.discount * self.voters.evidence(*votes.answers, len(given))
        if scored is not None:
            return np.log(scored[0] + 1e-9) + from_votes, np.log(scored[1] + 1e-9) + from_votes
        assert self.labeller is not None
        rows, before = np.arange(len(given)), np.log(self.shares + 1e-9) + from_votes
        return before, before + self.labeller.evidence(rows, 0 * rows, given, len(given))


def consensus_of(
    votes: Votes, sizes: FloatArray, n_classes: int, scores: FloatArray | None
) -> FloatArray:
    """P(true class) by row from votes that have no label beside them, and any scores."""
    majority = votes.counts(n_classes).argmax(axis=1)
    before = np.ones((len(majority), n_classes)) if scores is None else scores
    scored = before, before
    fitted = Consensus.fit(votes, majority, sizes, n_classes, scored)
    return fitted.probabilities(votes, majority, scored)[1]


class _Voters:
    def __init__(
        self,
        row: IntArray,
        voter: IntArray,
        named: IntArray,
        one_sided: np.ndarray,
        sizes: FloatArray,
        n_classes: int,
    ) -> None:
        shape, self._sizes = (len(sizes), n_classes), sizes.astype(float)
        self._entry, self._pair = row * shape[1] + named, voter * shape[1] + named
        self._one_sided, self._shape = one_sided[:, None], (len(one_sided), shape[1])
        self._answered = sparse.csr_array(
            (np.ones(len(row), np.float32), (voter, row)), (len(one_sided), shape[0])
        )
        self._said = self._by_pair(self._sizes[row])

    def _by_pair(self, values: FloatArray) -> FloatArray:
        return np.bincount(self._pair, values, self._shape[0] * self._shape[1]).reshape(self._shape)

    def weights(self, truth: FloatArray) -> _Weights:
        """From the rates that fit `truth`."""
        n_classes, weight = truth.shape[1], _PRIOR_ANSWERS
        truth = truth * self._sizes[:, None]
        right = self._by_pair(truth.ravel()[self._entry])
        answers = self._said.sum(axis=1, keepdims=True)
        # A rule is asked about every row.
        asked = np.where(self._one_sided, self._sizes.sum(), answers)
        of_class = np.where(self._one_sided, truth.sum(axis=0), self._answered @ truth)
        common = (right.sum() + 1) / (answers.sum() + 2)
        accuracy = (right.sum(axis=1, keepdims=True) + weight * common) / (answers + weight)
        firing = answers / np.maximum(asked, 1)
        hit = (right + weight * accuracy * firing) / (of_class + weight)
        stray = weight * (1 - accuracy) * firing / (n_classes - 1)
        false = (self._said - right + stray) / (asked - of_class + weight)
        hit, false = (np.clip(rate, 1e-6, 1 - 1e-6) for rate in (hit, false))
        silent = np.where(self._one_sided & (self._said > 0), np.log((1 - hit) / (1 - false)), 0)
        return _Weights(np.log(hit / false) - silent, silent.sum(axis=0))
