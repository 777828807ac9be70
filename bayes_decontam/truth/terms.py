"""The truth model's own terms. To add one, yield it from the function for its kind of evidence.

A term's values are a function of any items, which must not hold on to the fit's rows.
"""

from collections.abc import Iterator

import numpy as np

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam._base.grouping import cross_table, summing
from bayes_decontam.data import Data
from bayes_decontam.truth import logit
from bayes_decontam.truth.design import Effect, Entries, Term, Weight
from bayes_decontam.truth.evidence import Evidence, first_guess
from bayes_decontam.truth.tag_terms import tag_terms

_KNOTS = np.linspace(-2, 2, 4)
_SIDES = {"side": ["agrees", "contested"]}
# Groups beyond this many share their levels, which widens an interval by next to nothing.
_GROUP_LEVELS = 256
# An effect by class and by voter, slice or group is left out if it would have more levels.
_MOST_CROSSED_LEVELS = 5000
# A pair of classes earns a level by this many verified rows. One for each wrong label that an
# audit finds would explain it away, and leave the unverified rows looking too clean.
_RECURRING = 3
_RATER_CONTRASTS = 4
# The scales of effects that the public sets say nothing about.
_NEW_CLASS, _GROUP, _CLASSIFIER, _CLASSIFIER_CASE = (2.5, 0.3), (0.7, 0.8), (1.5, 0.3), (0.8, 0.3)
_RARITY, _FAILED, _SLICE_LABEL = (1.7, 0.3), (1.5, 0.3), (0.15, 0.4)
_RATER, _UNRATED, _SYSTEM = (0.4, 0.5), (1.0, 0.3), (0.1, 0.6)
# The means and deviations of weights for ratings and pairs, in log odds for one step.
_RATING, _OVERALL, _STRENGTH = (0.6, 0.6), (0.5, 0.7), (0.8, 0.6)


def terms_for(data: Data, evidence: Evidence) -> list[Term]:
    """The terms that these data have the evidence for."""
    if data.tagged:
        voted = [] if evidence.votes is None else [_votes]
        return [term for kind in (tag_terms, *voted, _classifiers) for term in kind(data, evidence)]
    kinds = (
        _labels,
        _scores,
        _votes,
        _grades,
        _ratings,
        _slices,
        _pairs_of_systems,
        _groups,
        _classifiers,
    )
    return [term for kind in kinds for term in kind(data, evidence)]


def _labels(data: Data, evidence: Evidence) -> Iterator[Term]:
    given, new = list(data.classes), list(data.new_classes)
    n_given, pairs, shares = len(given), _pairs(evidence), _label_shares(data)
    yield Weight("class_conditional", lambda items: np.log(items.informed + 1e-7), (0, 0))
    if evidence.scores is None and evidence.votes is None:
        yield Weight("share", lambda items: _log_by_column(items, shares[None]))
    yield Effect("label", {"given": given}, lambda items: _on_label(items, items.given))

    def by_class(items: Evidence) -> list[Entries]:
        return [Entries.on_every_class(items, np.where(items.classes < n_given, items.classes, -1))]

    def by_new_class(items: Evidence) -> list[Entries]:
        return [Entries.on_every_class(items, items.classes - n_given)]

    def by_pair(items: Evidence) -> list[Entries]:
        return [Entries.on_every_class(items, pairs[items.given[:, None], items.classes])]

    def by_failure(items: Evidence) -> list[Entries]:
        failed = np.asarray(items.failed)[:, None]
        return [Entries.on_every_class(items, np.where(failed, items.classes, -1))]

    def by_rarity(items: Evidence) -> list[Entries]:
        return _on_label(items, 0, np.minimum(np.log(n_given * shares), 0)[items.given])

    yield Effect("class", {"class": given}, by_class)
    # A few slips on a common class swamp a rare label, and leave the common one nearly clean.
    yield Effect("rarity", {}, by_rarity, _RARITY)
    if evidence.failed is not None:
        yield Effect("failed", {"true": list(data.true_classes)}, by_failure, _FAILED)
    if new:
        yield Effect("new_class", {"new_class": new}, by_new_class, _NEW_CLASS)
    in_order = np.argwhere(pairs >= 0)[np.argsort(pairs[pairs >= 0])]
    names = data.true_classes.astype(str)
    yield Effect("pair", {"pair": [f"{names[a]} for {names[b]}" for a, b in in_order]}, by_pair)


def _scores(data: Data, evidence: Evidence) -> Iterator[Term]:
    """What the class-conditional model made of the scores, the votes or both."""
    if evidence.labels_alone:
        return
    # The rest of a shortlist count as one class, since the prior was learnt on few classes.
    floor, n_given = 0.02 / evidence.before.shape[1], len(data.classes)

    def guess(items: Evidence) -> FloatArray:
        return np.log(first_guess(items.before, items.after, items.column(items.given)))

    def contested(items: Evidence) -> np.ndarray:
        return np.asarray((items.classes == items.given[:, None]) & items.contested[:, None])

    def by_side(items: Evidence) -> list[Entries]:
        return _on_label(items, items.contested * n_given + items.given)

    yield Weight("guess", guess)
    yield Weight("before", lambda items: np.log(items.before + floor))
    yield Weight("contested", contested)
    if evidence.scores is not None:
        yield Weight("scores", lambda items: np.log(np.asarray(items.scores) + floor))
    yield Effect("doubt", _SIDES | {"knot": range(len(_KNOTS))}, _doubt_curve)
    yield Effect("side", _SIDES | {"given": list(data.classes)}, by_side)


def _doubt_curve(items: Evidence) -> list[Entries]:
    """On each side, a broken line in the rank of doubt."""
    place = np.interp(items.rank, _KNOTS, np.arange(len(_KNOTS)))
    left = np.minimum(place.astype(np.intp), len(_KNOTS) - 2)
    level = items.contested * len(_KNOTS) + left
    return _on_label(items, level, left + 1 - place) + _on_label(items, level + 1, place - left)


def _votes(data: Data, evidence: Evidence) -> Iterator[Term]:
    if evidence.votes is None:
        return
    voters, n_given = {"voter": list(evidence.votes.voters)}, len(data.classes)

    def by_vote(items: Evidence, per_voter: int) -> list[Entries]:
        assert items.votes is not None
        row, voter, named = items.votes.answers
        column, level = items.column(named, row), voter * per_voter + named % per_voter
        return [Entries(row, column, np.where(items.classes[row, column] < 0, -1, level))]

    yield Weight("votes", lambda items: np.log(items.vote_counts + 0.5))
    yield Effect("voter", voters, lambda items: by_vote(items, 1))
    # Only voters who answer many rows meet enough verified ones for an effect by class.
    if evidence.votes.dense and len(evidence.votes.voters) * n_given <= _MOST_CROSSED_LEVELS:
        coords = voters | {"class": list(data.classes)}
        yield Effect("voter_class", coords, lambda items: by_vote(items, n_given))


def _grades(data: Data, evidence: Evidence) -> Iterator[Term]:
    if data.grades is None or len(data.classes) < 3 or data.shortlisted:
        return
    steps = data.steps

    def from_the_votes(items: Evidence) -> FloatArray:
        votes = items.vote_counts
        mean = (votes @ steps + steps[items.given] / 2) / (votes.sum(axis=1) + 0.5)
        return np.asarray((steps - mean[:, None]) ** 2 / 2)

    def by_slice(items: Evidence) -> list[Entries]:
        return [Entries.on_every_class(items, _slice(items)[:, None], steps)]

    yield Weight("distance", lambda items: np.abs(steps - steps[items.given, None]))
    if evidence.votes is not None:
        yield Weight("vote_distance", from_the_votes)
    yield Effect("grade", {}, lambda items: [Entries.on_every_class(items, 0, steps)])
    if data.slices is not None and evidence.slice is not None:
        yield Effect("slice_grade", {"slice": list(data.slices)}, by_slice)


def _ratings(data: Data, evidence: Evidence) -> Iterator[Term]:
    if data.raters is None or evidence.rating is None:
        return
    steps = data.steps

    def beside_mean(items: Evidence) -> FloatArray:
        return np.asarray(np.nan_to_num(items.ratings - np.asarray(items.rating)[:, None]))

    # Verified rows can tell only the few main ways in which raters differ.
    left = beside_mean(evidence)
    contrasts = np.linalg.eigh(left.T @ left)[1][:, -_RATER_CONTRASTS:] / np.sqrt(len(data.raters))

    def by_contrast(items: Evidence) -> list[Entries]:
        each = enumerate((beside_mean(items) @ contrasts).T)
        return [Entries.on_every_class(items, n, np.outer(own, steps)) for n, own in each]

    def unrated(items: Evidence) -> list[Entries]:
        gaps = np.isnan(np.asarray(items.ratings)).mean(axis=1)
        level = np.where(gaps > 0, 0 if items.slice is None else _slice(items), -1)
        return [Entries.on_every_class(items, level[:, None], np.outer(gaps, steps))]

    yield Weight("rating", lambda items: np.outer(np.asarray(items.rating), steps), _RATING)
    if len(data.raters) > 1:
        yield Effect("raters", {"contrast": range(contrasts.shape[1])}, by_contrast, _RATER)
    if np.isnan(np.asarray(evidence.ratings)).any():
        coords = {} if data.slices is None else {"slice": list(data.slices)}
        yield Effect("unrated", coords, unrated, _UNRATED)
    if evidence.slice is not None:
        # A judge that tells single answers apart poorly may still tell systems apart well.
        means = np.bincount(evidence.slice, evidence.rating) / (np.bincount(evidence.slice) + 5)
        yield Weight("slice_rating", lambda items: np.outer(means[_slice(items)], steps), _OVERALL)


def _pairs_of_systems(data: Data, evidence: Evidence) -> Iterator[Term]:
    if data.systems is None or evidence.pair is None:
        return
    steps, n_systems = data.steps, len(data.systems)
    # The judges' mean verdict, less their liking for a place, as a strength for each system.
    said = steps[evidence.given] * evidence.may_be_wrong
    if evidence.votes is not None:
        counts = evidence.vote_counts
        said = (said + counts @ steps) / (counts.sum(axis=1) + 1)
    first, second = (summing(side, n_systems) for side in evidence.pair.T)
    against = first - second
    precision = (against @ against.T).toarray() + np.eye(n_systems)
    judged = np.linalg.solve(precision, against @ (said - said.mean()))

    def lead(items: Evidence) -> FloatArray:
        return np.outer(judged[items.pair] @ [1, -1], steps)

    def by_system(items: Evidence) -> list[Entries]:
        sides = zip(np.asarray(items.pair, np.intp).T, (steps, -steps), strict=True)
        return [Entries.on_every_class(items, side[:, None], own) for side, own in sides]

    yield Weight("judged_strength", lead, _STRENGTH)
    yield Effect("system", {"slice": list(data.systems)}, by_system, _SYSTEM)


def _slices(data: Data, evidence: Evidence) -> Iterator[Term]:
    if data.slices is None or evidence.slice is None:
        return
    slices, n_true, shares = list(data.slices), len(data.true_classes), _label_shares(data)
    # The labels' shares in each slice, drawn towards those of all rows.
    own = cross_table(evidence.slice, evidence.given, (len(slices), len(shares)), evidence.sizes)
    own += 5 * shares + 0.1
    own /= own.sum(axis=1, keepdims=True)

    def lift(items: Evidence) -> FloatArray:
        return _log_by_column(items, own[items.slice]) - _log_by_column(items, shares[None])

    def by_class(items: Evidence) -> list[Entries]:
        return [Entries.on_every_class(items, _slice(items)[:, None] * n_true + items.classes)]

    def by_label(items: Evidence) -> list[Entries]:
        return _on_label(items, _slice(items) * len(shares) + items.given)

    yield Weight("slice_share", lift)
    yield Effect("slice", {"slice": slices}, lambda items: _on_label(items, _slice(items)))
    if len(slices) * n_true <= _MOST_CROSSED_LEVELS:
        yield Effect("slice_class", {"slice": slices, "true": list(data.true_classes)}, by_class)
        coords = {"slice": slices, "given": list(data.classes)}
        yield Effect("slice_label", coords, by_label, _SLICE_LABEL, outliers=True)


def _groups(data: Data, evidence: Evidence) -> Iterator[Term]:
    """The errors that rows of one group share, and those that go with a row's weight."""
    groups, n_given = {"group": range(_GROUP_LEVELS)}, len(data.classes)

    def by_group(items: Evidence, per_group: int) -> list[Entries]:
        group = np.asarray(items.group, dtype=np.intp) % _GROUP_LEVELS
        return _on_label(items, group * per_group + items.given % per_group)

    def by_weight(items: Evidence) -> list[Entries]:
        return _on_label(items, 0, np.log(np.asarray(items.weight) + 0.2))

    if evidence.group is not None:
        yield Effect("group", groups, lambda items: by_group(items, 1), _GROUP)
    crossed = n_given * _GROUP_LEVELS <= _MOST_CROSSED_LEVELS and not data.stand_in
    if evidence.group is not None and crossed:
        coords = groups | {"given": list(data.classes)}
        yield Effect("group_label", coords, lambda items: by_group(items, n_given), _GROUP)
    if evidence.weight is not None:
        # Heavy rows may be wrong more often than the light ones that an audit also meets.
        yield Effect("event_weight", {}, by_weight, _CLASSIFIER_CASE)


def _classifiers(data: Data, evidence: Evidence) -> Iterator[Term]:
    if not evidence.classifiers:
        return
    each, n_true = {"classifier": range(len(evidence.classifiers))}, len(data.true_classes)
    cases = [
        *("with the evidence", "with both", "alone", "with the label"),
        *("against the evidence", "against both"),
        *("log probability", "probability", "bend"),
    ]

    def on_prediction(items: Evidence, per_classifier: int) -> list[Entries]:
        predicted = [classifier.predicted.astype(np.intp) for classifier in items.classifiers]
        return [
            Entries.on_class(items, own, number * per_classifier + own % per_classifier)
            for number, own in enumerate(predicted)
        ]

    def by_case(items: Evidence) -> list[Entries]:
        entries = []
        for number, classifier in enumerate(items.classifiers):
            first, predicted = number * len(cases), classifier.predicted
            dissents, backs = predicted != items.top, predicted == items.given
            # Where it leaves the evidence, both classes may gain or lose, so neither is favoured.
            against = np.where(dissents, first + 4 + ~items.contested, -1)
            entries.append(Entries.on_class(items, predicted, first + 2 * dissents + backs))
            entries.append(Entries.on_class(items, items.top, against))
            curves = enumerate(classifier.curves(items.shortlist), first + 6)
            entries += [Entries.on_columns(items, level, curve) for level, curve in curves]
        return entries

    yield Effect("classifier", each, lambda items: on_prediction(items, 1), _CLASSIFIER)
    yield Effect("classifier_case", each | {"case": cases}, by_case, _CLASSIFIER_CASE)
    coords = each | {"true": list(data.true_classes)}
    yield Effect("classifier_class", coords, lambda items: on_prediction(items, n_true))


def _on_label(
    items: Evidence, level: IntArray | int, value: FloatArray | float = 1.0
) -> list[Entries]:
    return [Entries.on_class(items, items.given, level, value)]


def _slice(items: Evidence) -> IntArray:
    return np.asarray(items.slice, dtype=np.intp)


def _label_shares(data: Data) -> FloatArray:
    counts = data.label_counts + 0.5
    return np.asarray(counts / counts.sum())


def _log_by_column(items: Evidence, shares: FloatArray) -> FloatArray:
    """From shares with a column for each label. A class that no row was given takes the least."""
    by_column = items.shortlist.gather(shares)
    return np.log(np.maximum(by_column, shares.min(axis=1, keepdims=True)))


def _pairs(items: Evidence) -> IntArray:
    """The level of each pair (given, true), for the pairs that are likeliest to occur."""
    mass = items.shortlist.table(items.given, items.sizes[:, None] * items.before)
    checked = items.verified >= 0
    found = cross_table(items.given[checked], items.verified[checked], mass.shape)
    return logit.pair_terms(mass + len(items.given) * found * (found >= _RECURRING))
