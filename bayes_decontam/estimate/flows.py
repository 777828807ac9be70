"""Where many classes lose their rows to, given how many each loses and how pure its ladder is.

A row is of its ladder's class, or else it is a stray. Which class a stray is of, and which label a
lost row gets, are each a blend of three guesses: what the scores say, what the other rows did,
and the shares of the labels. EM fits the blends, with each row left out of its own guess.

A class that leaks into every label has flat scores, so most of its rows are strays that no guess
finds. Its size follows from its label instead: the rows that kept it, over the chance of that.
"""

from dataclasses import dataclass

import numpy as np

from bayes_decontam._base.arrays import BoolArray, FloatArray, IntArray, normalise
from bayes_decontam._base.grouping import summing
from bayes_decontam._base.shortlists import EMPTY, Shortlist, largest
from bayes_decontam.inputs.containers import row_chunks

_LISTED = 6
_ROUNDS = 12
_MOST_IMPURE = 0.999
# A rung counts this many times as much as the one below, in what is usual for a pure class.
_SURER = 4.0
_RIDGE = 1e-5
# What is left of a flow into a pure label. Zero would leave 0/0 where all the others are pure.
_CLOSED = 1e-9
_MOST_LEAKS = 4
_MOST_LEAKED_STRAYS = 0.9


@dataclass(frozen=True, eq=False, repr=False)
class Flows:
    """Central values, at one value of the agreement and the impurity.

    Attributes
    ----------
    shortlist : Shortlist
        Each row's label comes first.
    before, after : arrays of shape (rows, columns)
        P(true class), before and after seeing the label.
    class_sizes : array of shape (true,)
    lost : array of shape (true, given)
        The expected rows of each class with each wrong label.
    strays : array of shape (ladder, true)
        The expected rows of other classes in each ladder.
    stretch : array of shape (ladder,)
        The impurity over the part of it that shows, as some strays carry the ladder's label.
    leaking : array of shape (leaks,)
        The classes whose size follows from their agreement.
    """

    shortlist: Shortlist
    before: FloatArray
    after: FloatArray
    class_sizes: FloatArray
    lost: FloatArray
    strays: FloatArray
    stretch: FloatArray
    leaking: IntArray


def fit_flows(
    scores: FloatArray,
    given: IntArray,
    ladder: IntArray,
    rung: IntArray,
    sizes: FloatArray,
    *,
    agreement: FloatArray,
    impurity: FloatArray,
    leaks: BoolArray | bool = False,
    pure: BoolArray | bool = False,
) -> Flows:
    """Share each row out among its likeliest classes.

    Parameters
    ----------
    scores : array of shape (rows, classes)
    given, ladder, rung, sizes : arrays of shape (rows,)
        `sizes` is how many rows each stands for.
    agreement : array of shape (true,)
        θ's diagonal.
    impurity : array of shape (ladder, rung)
        As far as it shows in the labels.
    leaks : array of shape (true,), optional
        The classes that may leak into every label.
    pure : array of shape (given,), optional
        The labels that hold no wrong rows.
    """
    n_classes = scores.shape[1]
    given, ladder = given.astype(np.intp), ladder.astype(np.intp)
    usual = _usual_scores(scores, ladder, sizes * _SURER ** rung.astype(float))
    shares = normalise(np.bincount(given, sizes, n_classes) + 0.5)
    leaking = np.argsort(-shares * leaks / agreement)[: min(int(np.sum(leaks)), _MOST_LEAKS)]
    shortlist, unmixed = _unmixed_scores(scores, given, ladder, usual, shares, leaking)
    listed = shortlist.classes[:, :-1] != EMPTY
    true = np.where(listed, shortlist.classes[:, :-1], 0).astype(np.intp)
    is_ladder, is_label = (listed & (true == each[:, None]) for each in (ladder, given))
    open_labels = np.where(pure, _CLOSED, np.ones(n_classes))
    usual = _off_diagonal_shares((usual + 1e-9 * shares) * open_labels)

    strays = _Blend(ladder[:, None], true, listed & ~is_ladder, unmixed, shares, sizes)
    may_be_lost = listed & ~is_label & (open_labels[given, None] == 1)
    inflow = shares * open_labels / (shares @ open_labels)
    lost = _Blend(true, given[:, None], may_be_lost, usual[true, given[:, None]], inflow, sizes)
    # `leaked` is the share of the strays that each class has on top of the blend.
    stretch, leaked = np.ones(n_classes), np.zeros(n_classes)
    wrong = usual * (1 - agreement[:, None])
    for _ in range(_ROUNDS):
        stray = np.minimum(impurity[ladder, rung] * stretch[ladder], _MOST_IMPURE)[:, None]
        extra = leaked[true] * (listed & ~is_ladder)
        blended = strays.chances() * (1 - extra.sum(axis=1, keepdims=True))
        among = blended + extra
        rest = np.maximum(1 - among.sum(axis=1, keepdims=True), 1e-6)
        before = np.hstack([stray * among + (1 - stray) * is_ladder, stray * rest])
        own = np.where(is_label, agreement[true], (1 - agreement[true]) * lost.chances())
        after = before * (np.column_stack([own, (shares @ wrong)[given]]) + 1e-12)
        after[:, 1:] *= open_labels[given, None] == 1
        after /= after.sum(axis=1, keepdims=True)

        by_blend = after[:, :-1] * (blended / (among + 1e-30))
        strays.learn(by_blend, unlisted=after[:, -1] / rest[:, 0])
        lost.learn(after[:, :-1])
        unlisted = np.bincount(ladder, sizes * after[:, -1], n_classes)
        found = shortlist.table(ladder, sizes[:, None] * after)
        spilled = (found + (unlisted[:, None] + 1) * shares) * (1 - np.eye(n_classes))
        class_sizes = found.sum(axis=0) + (unlisted.sum() + 1) * shares
        missing = np.bincount(given, sizes * after[:, 0], n_classes) / agreement - class_sizes
        leaked[leaking] = np.maximum(leaked + missing / spilled.sum(), 0)[leaking]
        leaked /= max(leaked.sum() / _MOST_LEAKED_STRAYS, 1)
        wrong = _off_diagonal_shares(lost.table(usual)) * (1 - agreement[:, None])
        hidden = (_off_diagonal_shares(spilled) * wrong.T).sum(axis=1) / agreement
        stretch = 1 / (1 - np.minimum(hidden, 0.5))
    before, after = before.astype(np.float32), after.astype(np.float32)
    lost_rows = class_sizes[:, None] * wrong
    return Flows(shortlist, before, after, class_sizes, lost_rows, spilled, stretch, leaking)


class _Blend:
    """P(target | source) for pairs of classes (rows, listed), and the counts behind it."""

    def __init__(
        self,
        source: IntArray,
        target: IntArray,
        used: BoolArray,
        from_scores: FloatArray,
        shares: FloatArray,
        sizes: FloatArray,
    ) -> None:
        self._source, target = np.broadcast_arrays(source, target)
        self._pair, self._used = self._source * len(shares) + target, used
        self._shares, self._sizes = shares, sizes[:, None]
        floor = (shares[target] * used).astype(np.float32)
        self._guesses = np.stack([from_scores * used, floor, floor]).astype(np.float32)
        self._weights = np.full(3, 1 / 3, dtype=np.float32)
        self.counts = np.zeros((len(shares), len(shares)))

    def chances(self) -> FloatArray:
        return np.asarray(np.einsum("g,grc->rc", self._weights, self._guesses))

    def learn(self, after: FloatArray, unlisted: FloatArray | None = None) -> None:
        """One step of EM. `unlisted` is the posterior of the other targets, over their chance."""
        after = after * self._used
        credit = self._sizes * after / (self.chances() + 1e-20)
        earned = np.einsum("rc,grc->g", credit.astype(np.float32), self._guesses)
        if unlisted is not None:
            left = np.maximum(1 - self._guesses.sum(axis=2), 0)
            earned = earned + left @ (self._sizes[:, 0] * unlisted)
        earned = earned * self._weights + 1
        self._weights = (earned / earned.sum()).astype(np.float32)
        counts = np.bincount(self._pair.ravel(), (self._sizes * after).ravel(), self.counts.size)
        self.counts = counts.reshape(self.counts.shape)
        own = np.minimum(self._sizes, 1) * after
        others = np.maximum(counts[self._pair] - own, 0) + self._guesses[2]
        totals = np.maximum(self.counts.sum(axis=1)[self._source] - own, 0) + 1
        self._guesses[1] = self._used * others / totals

    def table(self, from_scores: FloatArray) -> FloatArray:
        """The blend for every pair, with no row left out."""
        counted = (self.counts + self._shares) / (self.counts.sum(axis=1, keepdims=True) + 1)
        first, second, third = self._weights
        return np.asarray(first * from_scores + second * counted + third * self._shares)


def _off_diagonal_shares(table: FloatArray) -> FloatArray:
    return normalise(table * (1 - np.eye(len(table))))


def _usual_scores(scores: FloatArray, ladder: IntArray, weights: FloatArray) -> FloatArray:
    """The mean scores of each ladder, by these weights: the scorer's own view of θ."""
    total = summing(ladder, scores.shape[1], weights.astype(np.float32)) @ scores
    # An empty ladder's class keeps its label.
    return normalise(total + 1e-20 * np.eye(len(total)))


def _unmixed_scores(
    scores: FloatArray,
    given: IntArray,
    ladder: IntArray,
    usual: FloatArray,
    shares: FloatArray,
    leaking: IntArray,
) -> tuple[Shortlist, FloatArray]:
    """Each row's likeliest classes, and the scores' chance of each, given that it is a stray."""
    n_classes = scores.shape[1]
    square = usual @ usual.T
    ridge = _RIDGE * np.median(np.diag(square)) * np.eye(n_classes)
    # Drawn towards the scores as they are, in the directions that the labels cannot tell apart.
    unmix = np.linalg.solve(square + ridge, usual + ridge).T.astype(np.float32)
    n_listed = _LISTED + len(leaking)
    classes = np.empty((len(given), n_listed + 1), dtype=np.int16)
    chances = np.empty((len(given), n_listed), dtype=np.float32)
    for rows in row_chunks(*scores.shape):
        # The floor also keeps the product clear of denormal numbers, which are slow.
        others = np.maximum((scores[rows] + np.float32(1e-12)) @ unmix, np.float32(1e-12))
        others[np.arange(len(others)), ladder[rows]] = 0
        others /= others.sum(axis=1, keepdims=True)
        always = np.tile(leaking, (len(others), 1))
        wanted = np.column_stack([given[rows], ladder[rows], always, largest(others, _LISTED - 1)])
        shortlist = Shortlist.of(wanted, n_listed, shares)
        classes[rows], chances[rows] = shortlist.classes, shortlist.gather(others)[:, :-1]
    return Shortlist(classes, shares), chances
