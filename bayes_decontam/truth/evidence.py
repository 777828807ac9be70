"""All that is known about each row before it is verified."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtri

from bayes_decontam._base.arrays import BoolArray, FloatArray, IntArray, softmax
from bayes_decontam._base.shortlists import AllClasses, Shortlist
from bayes_decontam.data import UNVERIFIED, Data
from bayes_decontam.estimate.flows import Flows
from bayes_decontam.inputs.ratings import mean_score, normal_scores
from bayes_decontam.inputs.votes import Votes
from bayes_decontam.sampling.draws import Draws
from bayes_decontam.truth import class_conditional
from bayes_decontam.truth.classifiers import Classifier
from bayes_decontam.truth.consensus import Consensus
from bayes_decontam.truth.listed import listed_probabilities

# The share of a labeller's perceptions that say no more than the other evidence does.
_GUESSED = 0.4
# The share of labels that are wrong however easy the row looks, and of those right however odd.
_FLAT = 0.01


@dataclass(frozen=True, eq=False, repr=False)
class Evidence:
    """One entry for each item: a row, or else the rows of one cell and label.

    Attributes
    ----------
    given, verified, sizes : arrays of shape (items,)
    row : array of shape (items,)
        The item's position, which for a row is that among the fit's labelled rows.
    shortlist : Shortlist
        The classes that the columns of each item's probabilities and scores stand for.
    before, after : arrays of shape (items, classes)
        P(true class) under class-conditional noise, before and after seeing the label.
    informed : array of shape (items, classes)
        Like `after`, given the classifiers' predictions too.
    top : array of shape (items,)
        The class that the evidence favours, the label apart.
    rank : array of shape (items,)
        The normal score of the doubt about the label, among the items on its side: those whose
        label is `top`, or the others.
    scores, votes, slice, group, weight, candidates, pair, failed
        As in `Rows`, or None.
    ratings, rating : arrays of shape (items, raters) and (items,), or None
        The normal scores of the ratings, turned to rise with `Data.steps`, and their mean.
    classifiers : list of Classifier
    checkers : Votes or None
        As in `Data`. No term may read it, nor `verified`.
    by_cell : bool
        Whether the items are cells.
    row_models, consensus
        What was learnt from the rows on the way, by which further rows can be read.
    """

    given: IntArray
    verified: IntArray
    sizes: FloatArray
    row: IntArray
    shortlist: Shortlist
    before: FloatArray
    after: FloatArray
    informed: FloatArray
    top: IntArray
    rank: FloatArray
    scores: FloatArray | None = None
    votes: Votes | None = None
    slice: IntArray | None = None
    group: IntArray | None = None
    classifiers: Sequence[Classifier] = ()
    weight: FloatArray | None = None
    candidates: BoolArray | None = None
    pair: IntArray | None = None
    failed: BoolArray | None = None
    ratings: FloatArray | None = None
    rating: FloatArray | None = None
    checkers: Votes | None = None
    by_cell: bool = False
    row_models: Sequence[class_conditional.RowModel] = ()
    consensus: Consensus | None = None

    @property
    def labels_alone(self) -> bool:
        """Whether there are no scores, votes or ratings."""
        return self.scores is None and self.votes is None and self.ratings is None

    @property
    def classes(self) -> IntArray:
        """The class in each column, with shape (items, columns)."""
        return self.shortlist.classes

    @property
    def contested(self) -> BoolArray:
        """Whether the evidence favours another class than the label."""
        return np.asarray(self.given != self.top)

    @property
    def may_be_wrong(self) -> BoolArray:
        """Whether there is a label, and another class is possible."""
        if self.failed is not None:
            return ~self.failed
        if self.candidates is None:
            return np.ones(len(self.given), dtype=bool)
        return np.asarray(self.candidates.sum(axis=1) > 1)

    @cached_property
    def vote_counts(self) -> FloatArray:
        """The votes for each column."""
        assert self.votes is not None
        return self.votes.counts_in(self.shortlist)

    @property
    def checked(self) -> IntArray:
        """The items for which a checker has named a class."""
        if self.checkers is None:
            return np.flatnonzero(self.verified != UNVERIFIED)
        return np.flatnonzero(np.diff(self.checkers.table.indptr))

    def said(self) -> FloatArray:
        """1 for each answer of the `checkers`, with shape (checked items, columns, checkers)."""
        assert self.checkers is not None
        (row, checker, named), checked = self.checkers.answers, self.checked
        said = np.zeros((len(checked), self.classes.shape[1], len(self.checkers.voters)))
        said[np.searchsorted(checked, row), self.column(named, row), checker] = 1
        return said

    def column(self, classes: IntArray, at: IntArray | None = None) -> IntArray:
        """The column of one class for each item, or for each of the items `at`."""
        return self.shortlist.column(classes, at)

    def take(self, at: Any) -> "Evidence":
        """Some of the items."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        some: dict[str, Any] = {k: a[at] for k, a in values.items() if isinstance(a, np.ndarray)}
        return replace(
            self,
            votes=None if self.votes is None else self.votes.take(at),
            checkers=None if self.checkers is None else self.checkers.take(at),
            shortlist=self.shortlist.take(at),
            classifiers=[classifier.take(at) for classifier in self.classifiers],
            **some,
        )


def of_rows(
    data: Data,
    draws: Draws | None,
    classifiers: Sequence[Classifier],
    *,
    like: Evidence | None = None,
) -> Evidence:
    """The evidence on every row. `draws` is a posterior that has not seen the verified rows.

    With `like`, nothing is learnt from these rows: they are read as its items were, and ranked
    among them. So each partition of a Dask collection gets the same answer as the whole.
    """
    rows, n_classes = data.rows, len(data.classes)
    pair: tuple[FloatArray, FloatArray] | None = None
    told, consensus = None, None
    knowing = [(), classifiers] if classifiers else [()]
    models = []
    if like is not None:
        fitted = zip(like.row_models, knowing, strict=False)
        models, consensus = [each.on(rows, known) for each, known in fitted], like.consensus
    elif draws is not None:
        models = [class_conditional.RowModel(data, draws, known) for known in knowing]
    if models:
        pair = models[0].all_rows()
        if classifiers:
            told = models[1].all_rows()[1]
    elif data.informative:
        pair = rows.scores, _label_trusted(rows.scores, rows.given)
    if rows.votes is not None:
        consensus = consensus or Consensus.fit(rows.votes, rows.given, rows.sizes, n_classes, pair)
        alone, pair = pair, consensus.probabilities(rows.votes, rows.given, pair)
        if alone is not None and told is not None:
            told = pair[1] * (told + 1e-9) / (alone[1] + 1e-9)
            told /= told.sum(axis=1, keepdims=True)
        if rows.crowd is not None:
            pair = pair[0], rows.crowd.astype(np.float32)
    scores = rows.scores if data.informative else None
    if rows.candidates is not None and rows.crowd is not None:
        # The first stage has weighed all there is, and the label is only its likeliest class.
        scores = rows.crowd.astype(np.float32)
        pair = scores, scores
    ratings = rating = None
    if rows.ratings is not None:
        ratings = rows.ratings
        # The lifts of tags are on one scale already.
        if not data.tagged:
            ratings = normal_scores(ratings, data.steps[rows.given])
        rating = mean_score(ratings)
        if pair is None:
            logits = np.log(data.label_counts + 0.5) + np.outer(rating, data.steps[:n_classes])
            before = softmax(logits).astype(np.float32)
            pair = before, _label_trusted(before, rows.given)
    top = rows.given if pair is None else pair[0].argmax(axis=1)
    if pair is None:
        shares = (data.label_counts / data.label_counts.sum()).astype(np.float32)
        before = np.broadcast_to(shares, (len(rows.given), n_classes))
        pair = before, _label_trusted(before, rows.given)
    before, after = pair
    if rows.failed is not None:
        after = np.where(rows.failed[:, None], before, after)
    sizes = rows.sizes
    ranked = any(each is not None for each in (scores, rows.votes, ratings))
    return Evidence(
        rows.given,
        rows.verified,
        sizes,
        *_layout(data, len(sizes)),
        before,
        after,
        informed=after if told is None else told,
        top=top,
        rank=_ranks(before, after, rows.given, top, sizes, like) if ranked else 0 * sizes,
        scores=scores,
        votes=rows.votes,
        slice=rows.slice,
        group=rows.group,
        classifiers=classifiers,
        weight=rows.weight,
        candidates=rows.candidates,
        pair=rows.pair,
        failed=rows.failed,
        ratings=ratings,
        rating=rating,
        checkers=data.checkers,
        row_models=models,
        consensus=consensus,
    )


def of_shortlists(data: Data, flows: Flows | None, classifiers: Sequence[Classifier]) -> Evidence:
    """As `of_rows`, for very many classes."""
    rows = data.rows
    shortlist, before, after, informed = listed_probabilities(data, flows, classifiers)
    label, top, rank = 0 * rows.given, 0 * rows.given, 0 * rows.sizes
    if flows is not None or rows.votes is not None:
        top = before[:, :-1].argmax(axis=1)
        rank = _ranks(before, after, label, top, rows.sizes)
    return Evidence(
        rows.given,
        rows.verified,
        rows.sizes,
        np.arange(len(top), dtype=np.int32),
        shortlist,
        before,
        after,
        informed,
        top=shortlist.classes[np.arange(len(top)), top],
        rank=rank,
        scores=None if flows is None else shortlist.gather(rows.scores),
        votes=rows.votes,
        slice=rows.slice,
        group=rows.group,
        classifiers=classifiers,
        weight=rows.weight,
        checkers=data.checkers,
    )


def of_cells(data: Data, draws: Draws | None) -> Evidence:
    """The evidence by cell and label, which is enough for totals while nothing is verified."""
    ladder, rung, given = np.nonzero(data.counts)
    sizes = data.counts[ladder, rung, given].astype(float)
    known = given, 0 * given + UNVERIFIED, sizes, *_layout(data, len(given))
    if draws is None:
        before = np.tile(data.label_counts / sizes.sum(), (len(given), 1))
        after = _label_trusted(before, given)
        return Evidence(*known, before, after, after, given, 0 * sizes, by_cell=True)
    before = class_conditional.mean_mixture(draws)[ladder, rung]
    theta = draws.theta.mean(axis=0, keepdims=True)
    likelihood = class_conditional.label_likelihood(theta, draws, given)[..., 0]
    after, top = class_conditional.given_label(before, likelihood), before.argmax(axis=1)
    rank = _ranks(before, after, given, top, sizes)
    return Evidence(*known, before, after, after, top, rank, before @ theta[0], by_cell=True)


def _layout(data: Data, n_items: int) -> tuple[IntArray, Shortlist]:
    """The positions of so many items, and a column for each true class."""
    shares = np.pad(data.label_counts, (0, len(data.new_classes))) + 0.5
    return np.arange(n_items, dtype=np.int32), AllClasses.for_items(n_items, shares / shares.sum())


def first_guess(before: FloatArray, after: FloatArray, given: IntArray) -> FloatArray:
    """P(true class) if the class-conditional model describes what the labeller perceived."""
    is_given = np.arange(before.shape[1]) == given[:, None]
    others = np.sqrt(before + 1e-12) * ~is_given
    flat = is_given + others / others.sum(axis=1, keepdims=True)
    return np.asarray((1 - 2 * _FLAT) * ((1 - _GUESSED) * after + _GUESSED * before) + _FLAT * flat)


def chance_wrong(probabilities: FloatArray, given: IntArray) -> FloatArray:
    """The probability of any class but the given one; summed, so that small ones stay exact."""
    is_other = np.arange(probabilities.shape[1]) != given[:, None]
    return np.asarray(np.minimum(probabilities.sum(axis=1, where=is_other, dtype=float), 1))


def _label_trusted(before: FloatArray, given: IntArray) -> FloatArray:
    """`before`, updated by a label that is right four times in five."""
    after = before / np.float32(4 * (before.shape[1] - 1))
    after[np.arange(len(given)), given] = before[np.arange(len(given)), given]
    return np.asarray(after / after.sum(axis=1, keepdims=True))


def _doubt(before: FloatArray, after: FloatArray, given: IntArray) -> FloatArray:
    return (1 - _GUESSED) * chance_wrong(after, given) + _GUESSED * chance_wrong(before, given)


def _ranks(
    before: FloatArray,
    after: FloatArray,
    given: IntArray,
    top: IntArray,
    sizes: FloatArray,
    like: Evidence | None = None,
) -> FloatArray:
    doubt = _doubt(before, after, given)
    rank = np.zeros(len(doubt), dtype=np.float32)
    for agrees in (True, False):
        side = (given == top) == agrees
        if like is None:
            tied = np.unique(doubt[side], return_inverse=True)[1]
            mass = np.bincount(tied, sizes[side]) + 1e-3
            rank[side] = ndtri((np.cumsum(mass) - mass / 2) / mass.sum())[tied]
        elif (peers := (like.given == like.top) == agrees).any():
            theirs = _doubt(like.before[peers], like.after[peers], like.given[peers])
            rank[side] = np.interp(doubt[side], np.sort(theirs), np.sort(like.rank[peers]))
    return rank
