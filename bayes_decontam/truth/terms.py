"""The terms of the truth model: P(true = k | row) is a softmax over k of their weighted sum."""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from bayes_decontam._base.arrays import BoolArray, FloatArray, IntArray
from bayes_decontam._base.grouping import cross_table, summing
from bayes_decontam._base.shortlists import EMPTY
from bayes_decontam.data import Data
from bayes_decontam.model.truth_prior import FAMILIES, MAIN
from bayes_decontam.truth import logit
from bayes_decontam.truth.classifiers import Classifier
from bayes_decontam.truth.evidence import Evidence, first_guess

_KNOTS = np.linspace(-2, 2, 4)
# Groups beyond this many share their terms, which widens an interval by next to nothing.
_GROUP_TERMS = 256
# By-class terms of voters and slices are left out when they would be more than this.
_MOST_CROSSED_TERMS = 5000
_RULED_OUT = -60.0
# A pair of classes earns a term by this many verified rows. A term for each wrong label that an
# audit finds would explain it away, and leave the unverified rows looking too clean.
_RECURRING = 3

type _Block = tuple[str, logit.Features]


@dataclass(frozen=True, eq=False)
class Design:
    """The values of the terms for some items.

    Attributes
    ----------
    given, label : arrays of shape (items,)
        The label, and its place along ``true``. The two differ for items with shortlists.
    offset : array of shape (items, true)
        Rules out the other classes of a pure label, and the empty columns of a shortlist.
    main : array of shape (items, true, main terms)
    effects : sparse array of shape (items * true, effects)
    """

    given: IntArray
    label: IntArray
    offset: FloatArray
    main: FloatArray
    effects: logit.Features

    def logits(self, weights: FloatArray, effects: FloatArray) -> FloatArray:
        """Of shape (items, true, batch), for coefficients that have the batch last."""
        total = self.effects @ effects.astype(np.float32)
        total += self.main.reshape(len(total), -1) @ weights.astype(np.float32)
        return np.asarray(total.reshape(*self.offset.shape, -1) + self.offset[..., None])


class Terms:
    """Lays out the terms for these data, and gives their values for any of the items."""

    def __init__(self, data: Data, evidence: Evidence, pure: BoolArray) -> None:
        self._data, self._evidence, self._pure = data, evidence, pure
        self.n_true, self._n_given = len(data.true_classes), len(data.classes)
        self.n_columns = self.n_true if evidence.shortlist is None else evidence.before.shape[1]
        # Only voters who answer many rows meet enough verified ones for terms by class.
        self._dense = evidence.votes is not None and evidence.votes.dense
        blocks = self._blocks(evidence.take(slice(1)))
        self.family = np.repeat(
            [FAMILIES.index(name) for name, _ in blocks], [block.shape[1] for _, block in blocks]
        )

    def on(self, evidence: Evidence) -> "Terms":
        """The same layout, for other items. It keeps none of the rows that it was laid out for."""
        other = copy(self)
        other._data, other._evidence = replace(self._data, rows=None), evidence
        return other

    def design(self, at: IntArray | slice) -> Design:
        """The values for these items."""
        items = self._evidence.take(at)
        label = items.column(items.given)
        is_label = np.arange(self.n_columns) == label[:, None]
        offset = np.float32(_RULED_OUT) * (self._pure[items.given, None] & ~is_label)
        if items.shortlist is not None:
            offset[items.shortlist.sizes == 0] = _RULED_OUT
        main = np.zeros((*is_label.shape, len(MAIN)), dtype=np.float32)
        for name, values in self._main(items, is_label).items():
            # A class that no row was given has no evidence, and looks like the least likely one.
            main[..., MAIN.index(name)] = values.min(axis=1, keepdims=True)
            main[:, : values.shape[1], MAIN.index(name)] = values
        effects = logit.join([block for _, block in self._blocks(items)]).astype(np.float32)
        return Design(items.given, label, offset, main, effects)

    def _main(self, items: Evidence, is_label: BoolArray) -> dict[str, np.ndarray]:
        # The rest of a shortlist count as one class, since the prior was learnt on few classes.
        floor, shares, listed = 0.02 / items.before.shape[1], self._label_shares, items.shortlist

        def by_column(table: FloatArray) -> FloatArray:
            return table if listed is None else listed.gather(table) + 1e-12

        main: dict[str, np.ndarray] = {"label": is_label, "slides": np.log(items.informed + 1e-7)}
        if items.labels_alone:
            main["share"] = np.log(by_column(shares[None]))
        else:
            guess = first_guess(items.before, items.after, items.column(items.given))
            main["guess"] = np.log(guess)
            main["before"] = np.log(items.before + floor)
            main["contested"] = is_label & (items.given != items.top)[:, None]
        if items.scores is not None:
            main["scores"] = np.log(items.scores + floor)
        if items.slice is not None:
            in_slice = by_column(self._slice_shares[items.slice])
            main["slice_share"] = np.log(in_slice / by_column(shares[None]))
        votes = None
        if items.votes is not None:
            votes = (
                items.votes.counts(self.n_true) if listed is None else items.votes.counts_in(listed)
            )
            main["votes"] = np.log(votes + 0.5)
        if (steps := self._steps) is not None:
            main["distance"] = np.abs(steps - steps[items.given, None])
            if votes is not None:
                mean_vote = (votes @ steps + steps[items.given] / 2) / (votes.sum(axis=1) + 0.5)
                main["vote_distance"] = (steps - mean_vote[:, None]) ** 2 / 2
        return main

    def _blocks(self, items: Evidence) -> list[_Block]:
        given, n_given, n_true = items.given.astype(np.intp), self._n_given, self.n_true
        contested = (given != items.top).astype(np.intp)
        label, width = items.column(given), self.n_columns
        every_class = self._classes_of(items)
        present = every_class != EMPTY

        def on_label(term: IntArray, n_terms: int) -> logit.Features:
            return logit.votes(label, term, n_terms, width)

        by_class = logit.indicators(every_class, n_true)
        pair = np.where(present, self._pairs[given[:, None], every_class], logit.ABSENT)
        blocks = [
            ("label", on_label(given, n_given)),
            ("class", by_class[:, :n_given]),
            ("new_class", by_class[:, n_given:]),
            ("pair", logit.indicators(pair, self._pairs.max() + 1)),
        ]
        if not items.labels_alone:
            blocks.append(("doubt", self._doubt_curve(items, contested)))
            blocks.append(("side", on_label(2 * given + contested, 2 * n_given)))
        if (steps := self._steps) is not None:
            blocks.append(("class", logit.measurement(steps[every_class])))
        if items.votes is not None:
            row, _, named = items.votes.answers
            on_list = present[row, items.column(named, row)]
            row, voter, named = (each[on_list] for each in items.votes.answers)
            entry, n_voters = row * width + items.column(named, row), len(items.votes.voters)
            blocks.append(("voter", _ones(entry, voter, (every_class.size, n_voters))))
            if n_voters * n_given <= _MOST_CROSSED_TERMS and self._dense:
                shape = (every_class.size, n_voters * n_given)
                blocks.append(("voter_class", _ones(entry, voter * n_given + named, shape)))
        if items.slice is not None:
            part, n_slices = items.slice.astype(np.intp), len(self._slice_shares)
            blocks.append(("slice", on_label(part, n_slices)))
            if n_slices * n_true <= _MOST_CROSSED_TERMS:
                crossed = np.where(present, part[:, None] * n_true + every_class, logit.ABSENT)
                blocks.append(("slice_class", logit.indicators(crossed, n_slices * n_true)))
            if steps is not None:
                slopes = logit.indicators(part[:, None] + 0 * every_class, n_slices)
                slopes.data = steps[every_class].ravel()
                blocks.append(("slice_class", slopes))
        if items.group is not None:
            unit = items.group.astype(np.intp) % _GROUP_TERMS
            blocks.append(("group", on_label(unit, _GROUP_TERMS)))
            if n_given * _GROUP_TERMS <= _MOST_CROSSED_TERMS:
                blocks.append(("group", on_label(unit * n_given + given, _GROUP_TERMS * n_given)))
        if items.weight is not None:
            # Heavy rows may be wrong more often than the light ones that an audit also meets.
            heaviness = np.log(items.weight + 0.2)[:, None] * (every_class == given[:, None])
            blocks.append(("classifier_case", logit.measurement(heaviness)))
        for classifier in items.classifiers:
            blocks += self._classifier_blocks(classifier, items)
        return blocks

    def _classes_of(self, items: Evidence) -> IntArray:
        """The class in each column, with shape (items, columns)."""
        if items.shortlist is None:
            return np.tile(np.arange(self.n_true), (len(items.given), 1))
        return items.shortlist.classes.astype(np.intp)

    def _doubt_curve(self, items: Evidence, contested: IntArray) -> logit.Features:
        """On each side, a broken line in the rank of doubt."""
        place = np.interp(items.rank, _KNOTS, np.arange(len(_KNOTS)))
        left = np.minimum(place.astype(np.intp), len(_KNOTS) - 2)
        entry = np.tile(np.arange(len(place)) * self.n_columns + items.column(items.given), 2)
        term = np.tile(contested * len(_KNOTS), 2) + np.concatenate([left, left + 1])
        values = np.concatenate([left + 1 - place, place - left])
        shape = (len(place) * self.n_columns, 2 * len(_KNOTS))
        return sparse.csr_array((values, (entry, term)), shape)

    def _classifier_blocks(self, classifier: Classifier, items: Evidence) -> list[_Block]:
        predicted, width = classifier.predicted.astype(np.intp), self.n_columns
        column, curves = items.column(predicted), classifier.curves(width, items.shortlist)
        dissents = predicted != items.top
        # Where it leaves the evidence, both classes may gain or lose, so neither is favoured.
        case = 2 * dissents + (predicted == items.given)
        side = np.where(dissents, items.top == items.given, logit.ABSENT)
        return [
            ("classifier", logit.votes(column, 0 * predicted, 1, width)),
            ("classifier_case", logit.votes(column, case, 4, width)),
            ("classifier_case", logit.votes(items.column(items.top), side, 2, width)),
            ("class", logit.votes(column, predicted, self.n_true, width)),
            *(("classifier_case", logit.measurement(each)) for each in curves),
        ]

    @cached_property
    def _label_shares(self) -> FloatArray:
        counts = self._data.label_counts + 0.5
        return np.asarray(counts / counts.sum())

    @cached_property
    def _slice_shares(self) -> FloatArray:
        """The labels' shares in each slice, drawn towards those of all rows."""
        items = self._evidence
        assert items.slice is not None
        shape = int(items.slice.max()) + 1, self._n_given
        counts = cross_table(items.slice, items.given, shape, items.sizes)
        counts = counts + 5 * self._label_shares + 0.1
        return np.asarray(counts / counts.sum(axis=1, keepdims=True))

    @cached_property
    def _steps(self) -> FloatArray | None:
        """Each class's rank as a grade, counted from the middle, on a scale of five at most."""
        grades = self._data.grades
        if grades is None or self._n_given < 3 or self._data.shortlisted:
            return None
        rank = np.argsort(np.argsort(grades)).astype(float)
        graded = ~np.isnan(grades)
        return np.asarray((rank - rank[graded].mean()) * graded * min(1, 4 / (graded.sum() - 1)))

    @cached_property
    def _pairs(self) -> IntArray:
        """The term of each pair (given, true), for the pairs that are likeliest to occur."""
        items = self._evidence
        mass = np.zeros((self.n_true, self.n_true))
        if items.shortlist is None:
            by_label = summing(items.given, self._n_given, items.sizes)
            mass[: self._n_given, : self._n_given] = by_label @ items.before
        else:
            mass += items.shortlist.table(items.given, items.sizes[:, None] * items.before)
        checked = items.verified >= 0
        found = cross_table(items.given[checked], items.verified[checked], mass.shape)
        return logit.pair_terms(mass + len(items.given) * found * (found >= _RECURRING))


def _ones(entry: IntArray, term: IntArray, shape: tuple[int, int]) -> logit.Features:
    return sparse.csr_array((np.ones(len(entry)), (entry, term)), shape)
