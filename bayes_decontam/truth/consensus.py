"""What the votes say of each row's class, if voters err independently of each other."""

import numpy as np
from scipy import sparse

from bayes_decontam._base.arrays import FloatArray, IntArray, softmax
from bayes_decontam.inputs.votes import Votes

_STEPS = 12
# Each voter starts from this many answers of the common accuracy, and each class from as many.
_PRIOR_ANSWERS = 5.0
# Voters share their errors, so beyond this many on a row they add ever less.
_INDEPENDENT_VOTERS = 8


def consensus(
    votes: Votes,
    given: IntArray,
    n_classes: int,
    scored: tuple[FloatArray, FloatArray] | None = None,
) -> tuple[FloatArray, FloatArray]:
    """P(true class) by row, before and after seeing its label, by Dawid and Skene's EM.

    A voter has two rates for each class: of naming it when it is true, and when it is not. For a
    voter that names one class or abstains, abstaining is evidence too. `scored` is the same pair
    from the scores. Without it the label is one more voter, and the classes' shares are learnt.
    """
    n_rows = len(given)
    voters = _Voters(*votes.answers, votes.one_sided(), (n_rows, n_classes))
    rows = np.arange(n_rows)
    labeller = _Voters(rows, 0 * rows, given, np.zeros(1, dtype=bool), (n_rows, n_classes))
    after = votes.counts(n_classes) + 0.01
    after[rows, given] += 1
    after /= after.sum(axis=1, keepdims=True)
    discount = min(1.0, np.sqrt(_INDEPENDENT_VOTERS * n_rows / max(votes.table.nnz, 1)))
    for _ in range(_STEPS):
        from_votes = discount * voters.evidence(after)
        if scored is None:
            unlabelled = np.log(after.mean(axis=0) + 1e-9) + from_votes
            labelled = unlabelled + labeller.evidence(after)
        else:
            unlabelled, labelled = (np.log(each + 1e-9) + from_votes for each in scored)
        after = softmax(labelled)
    return softmax(unlabelled).astype(np.float32), after.astype(np.float32)


class _Voters:
    def __init__(
        self,
        row: IntArray,
        voter: IntArray,
        named: IntArray,
        one_sided: np.ndarray,
        shape: tuple[int, int],
    ) -> None:
        self._entry, self._pair = row * shape[1] + named, voter * shape[1] + named
        self._one_sided, self._shape = one_sided[:, None], (len(one_sided), shape[1])
        self._answered = sparse.csr_array(
            (np.ones(len(row), np.float32), (voter, row)), (len(one_sided), shape[0])
        )
        self._said = self._by_pair(np.ones(len(row)))

    def _by_pair(self, values: FloatArray) -> FloatArray:
        return np.bincount(self._pair, values, self._shape[0] * self._shape[1]).reshape(self._shape)

    def evidence(self, truth: FloatArray) -> FloatArray:
        """The log likelihood of the answers by row and class, with rates fitted to `truth`."""
        n_classes, weight = truth.shape[1], _PRIOR_ANSWERS
        right = self._by_pair(truth.ravel()[self._entry])
        answers = self._said.sum(axis=1, keepdims=True)
        # A rule is asked about every row.
        asked = np.where(self._one_sided, len(truth), answers)
        of_class = np.where(self._one_sided, truth.sum(axis=0), self._answered @ truth)
        common = (right.sum() + 1) / (answers.sum() + 2)
        accuracy = (right.sum(axis=1, keepdims=True) + weight * common) / (answers + weight)
        firing = answers / np.maximum(asked, 1)
        hit = (right + weight * accuracy * firing) / (of_class + weight)
        stray = weight * (1 - accuracy) * firing / (n_classes - 1)
        false = (self._said - right + stray) / (asked - of_class + weight)
        hit, false = (np.clip(rate, 1e-6, 1 - 1e-6) for rate in (hit, false))
        silent = np.where(self._one_sided & (self._said > 0), np.log((1 - hit) / (1 - false)), 0)
        by_answer = (np.log(hit / false) - silent).ravel()[self._pair]
        total = np.bincount(self._entry, by_answer, truth.size).reshape(truth.shape)
        return np.asarray(total + silent.sum(axis=0))
