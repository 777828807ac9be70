"""All that is known about each row before it is verified."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from bayes_decontam._base.arrays import BoolArray, FloatArray, IntArray
from bayes_decontam._base.shortlists import Shortlist
from bayes_decontam.data import UNVERIFIED, Data
from bayes_decontam.estimate.flows import Flows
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


class Signals(NamedTuple):
    """How far the evidence is from the labels, from which the prior on the noise rate follows.

    Attributes
    ----------
    disagreement : float
        The share of rows whose evidence favours another class than their label. For votes, it is
        taken on the half of the rows where they are clearest.
    doubt : float
        The mean probability that the evidence leaves to classes other than the label.
    """

    disagreement: float
    doubt: float


@dataclass(frozen=True, eq=False, repr=False)
class Evidence:
    """One entry for each item: a row, or else the rows of one cell and label.

    Attributes
    ----------
    given, verified, sizes : arrays of shape (items,)
    before, after : arrays of shape (items, classes)
        P(true class) under class-conditional noise, before and after seeing the label.
    informed : array of shape (items, classes)
        Like `after`, given the classifiers' predictions too.
    top : array of shape (items,)
        The class that the evidence favours, the label apart.
    rank : array of shape (items,)
        The normal score of the doubt about the label, among the items on its side: those whose
        label is `top`, or the others.
    scores, votes, slice, group, weight
        As in `Rows`, or None.
    classifiers : list of Classifier
    by_cell : bool
        Whether the items are cells.
    shortlist : Shortlist or None
        With very many classes, those that the columns of each item's probabilities and scores
        stand for.
    row_models, consensus
        What was learnt from the rows on the way, by which further rows can be read.
    """

    given: IntArray
    verified: IntArray
    sizes: FloatArray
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
    by_cell: bool = False
    shortlist: Shortlist | None = None
    row_models: Sequence[class_conditional.RowModel] = ()
    consensus: Consensus | None = None

    @property
    def labels_alone(self) -> bool:
        """Whether there are neither scores nor votes."""
        return self.scores is None and self.votes is None

    def column(self, classes: IntArray, at: IntArray | None = None) -> IntArray:
        """The column of one class for each item, or for each of the items `at`."""
        return classes if self.shortlist is None else self.shortlist.column(classes, at)

    def take(self, at: Any) -> "Evidence":
        """Some of the items."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        some: dict[str, Any] = {k: a[at] for k, a in values.items() if isinstance(a, np.ndarray)}
        return replace(
            self,
            votes=None if self.votes is None else self.votes.take(at),
            shortlist=None if self.shortlist is None else self.shortlist.take(at),
            classifiers=[classifier.take(at) for classifier in self.classifiers],
            **some,
        )


def of_rows(
    data: Data,
    slides: Draws | None,
    classifiers: Sequence[Classifier],
    *,
    like: Evidence | None = None,
) -> Evidence:
    """The evidence on every row. `slides` is a posterior that has not seen the verified rows.

    With `like`, nothing is learnt from these rows: they are read as its items were, and ranked
    among them. So each partition of a Dask collection gets the same answer as the whole.
    """
    rows, n_classes = data.require_rows("Inference about single rows"), len(data.classes)
    pair: tuple[FloatArray, FloatArray] | None = None
    told, consensus = None, None
    knowing = [(), classifiers] if classifiers else [()]
    models = []
    if like is not None:
        fitted = zip(like.row_models, knowing, strict=False)
        models, consensus = [each.on(rows, known) for each, known in fitted], like.consensus
    elif slides is not None:
        models = [class_conditional.RowModel(data, slides, known) for known in knowing]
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
    top = rows.given if pair is None else pair[0].argmax(axis=1)
    if pair is None:
        shares = (data.label_counts / data.label_counts.sum()).astype(np.float32)
        before = np.broadcast_to(shares, (len(rows.given), n_classes))
        pair = before, _label_trusted(before, rows.given)
    before, after = pair
    sizes = rows.sizes
    ranked = data.informative or rows.votes is not None
    return Evidence(
        rows.given,
        rows.verified,
        sizes,
        before,
        after,
        informed=after if told is None else told,
        top=top,
        rank=_ranks(before, after, rows.given, top, sizes, like) if ranked else 0 * sizes,
        scores=rows.scores if data.informative else None,
        votes=rows.votes,
        slice=rows.slice,
        group=rows.group,
        classifiers=classifiers,
        weight=rows.weight,
        row_models=models,
        consensus=consensus,
    )


def of_shortlists(data: Data, flows: Flows | None, classifiers: Sequence[Classifier]) -> Evidence:
    """As `of_rows`, for very many classes."""
    rows = data.require_rows("Inference about single rows")
    shortlist, before, after, informed = listed_probabilities(data, flows, classifiers)
    label, top, rank = 0 * rows.given, 0 * rows.given, 0 * rows.sizes
    if flows is not None or rows.votes is not None:
        top = before[:, :-1].argmax(axis=1)
        rank = _ranks(before, after, label, top, rows.sizes)
    return Evidence(
        rows.given,
        rows.verified,
        rows.sizes,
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
        shortlist=shortlist,
    )


def of_cells(data: Data, slides: Draws | None) -> Evidence:
    """The evidence by cell and label, which is enough for totals while nothing is verified."""
    ladder, rung, given = np.nonzero(data.counts)
    sizes, unverified = data.counts[ladder, rung, given].astype(float), 0 * given + UNVERIFIED
    if slides is None:
        before = np.tile(data.label_counts / sizes.sum(), (len(given), 1))
        after = _label_trusted(before, given)
        return Evidence(
            given, unverified, sizes, before, after, after, given, 0 * sizes, by_cell=True
        )
    before = class_conditional.mean_mixture(slides)[ladder, rung]
    theta = slides.theta.mean(axis=0, keepdims=True)
    likelihood = class_conditional.label_likelihood(theta, slides, given)[..., 0]
    after, top = class_conditional.given_label(before, likelihood), before.argmax(axis=1)
    rank = _ranks(before, after, given, top, sizes)
    return Evidence(
        given, unverified, sizes, before, after, after, top, rank, before @ theta[0], by_cell=True
    )


def signals(data: Data, pure: BoolArray, shortlist: Shortlist | None = None) -> dict[str, Signals]:
    """The signals of each kind of evidence, among the rows whose label may be wrong."""
    found = {}
    if data.informative and shortlist is not None:
        # A cell has too few rows to show how its labels fall, so the ladders pool theirs.
        sizes, agreeing = (each.sum(axis=0) for each in data.agreement_counts)
        sure = np.sum(agreeing**2 / np.maximum(sizes, 1))
        found["scores"] = Signals(1 - agreeing.sum() / sizes.sum(), float(1 - sure / sizes.sum()))
    elif data.informative:
        counts = data.counts.reshape(-1, len(pure))
        others = np.maximum(counts.sum(axis=1, keepdims=True) - 1, 1)
        beaten = counts < counts.max(axis=1, keepdims=True)
        weights = counts * ~pure + 1e-12
        doubt = 1 - np.maximum(counts - 1, 0) / others
        found["scores"] = Signals(_mean(beaten, weights), _mean(doubt, weights))
    if data.rows is not None and data.rows.votes is not None:
        given = data.rows.given
        if shortlist is None:
            votes = data.rows.votes.counts(len(pure))
            own, n_sides, lead = votes[np.arange(len(given)), given], len(pure), 0
        else:
            # Among so many classes a vote is for the label or against it. Voters often stray
            # there, so it takes more than one to outvote the label.
            votes = data.rows.votes.counts_in(shortlist)
            own, n_sides, lead = votes[:, 0], 2, 1
        # Few votes leave doubt, as if two more had been cast evenly.
        doubt = 1 - (own + 2 / n_sides) / (votes.sum(axis=1) + 2)
        second, first = np.partition(votes, -2, axis=1)[:, -2:].T
        margin = (first - second) / (votes.sum(axis=1) + 1)
        weights = data.rows.sizes * ~pure[given] + 1e-12
        clear = weights * (margin >= np.median(margin))
        outvoted = _mean(own + lead < first, clear)
        found[_kind_of(data.rows.votes)] = Signals(outvoted, _mean(doubt, weights))
    shares = data.label_counts / data.label_counts.sum()
    return found or {"labels": Signals(0.0, float(1 - shares @ shares))}


def _kind_of(votes: Votes) -> str:
    """Many people who each see a few rows share far fewer errors than judges or rules do."""
    return "panel" if votes.dense or votes.one_sided().mean() > 0.5 else "crowd"


def _mean(values: FloatArray | BoolArray, weights: FloatArray) -> float:
    return float(np.average(values, weights=weights))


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
