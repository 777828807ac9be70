"""The evidence on very many classes: each row weighs a shortlist of them, and the rest as one."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bayes_decontam._base.arrays import FloatArray
from bayes_decontam._base.grouping import cross_table, summing
from bayes_decontam._base.limits import MATRIX_CLASSES
from bayes_decontam._base.shortlists import Shortlist, largest
from bayes_decontam._base.verdicts import InputError
from bayes_decontam.data import Data, Rows
from bayes_decontam.estimate.flows import Flows
from bayes_decontam.estimate.wrong_counts import at_rates, shared_error
from bayes_decontam.inputs.votes import Votes
from bayes_decontam.truth import logit
from bayes_decontam.truth.class_conditional import LabelFit
from bayes_decontam.truth.classifiers import Classifier
from bayes_decontam.truth.consensus import Consensus
from bayes_decontam.truth.strata import Beliefs, Strata

if TYPE_CHECKING:
    from bayes_decontam.truth.evidence import Evidence

_LISTED, _MOST_VOTED = 7, 3
_MOST_NEW_CLASSES = 20
_MOST_TILTED_ROWS = 100_000


class Listed(NamedTuple):
    """P(true class) by column, as in `Evidence`. Each row's label is its first column."""

    shortlist: Shortlist
    before: FloatArray
    after: FloatArray
    informed: FloatArray


def listed_probabilities(
    data: Data, flows: Flows | None, classifiers: Sequence[Classifier]
) -> Listed:
    """What scores, votes and classifiers say. No verified row has a say in its own list."""
    rows, n_classes = data.rows, len(data.classes)
    mixed = None if rows.votes is None else _mixed_up(rows.votes, rows, n_classes)
    shortlist = _shortlist(data, flows, classifiers, mixed)
    if flows is None:
        before = _normalised(shortlist.gather(shortlist.shares[None]))
        # A label that is right four times in five.
        trust = np.where(np.arange(before.shape[1]) == 0, 4 * (n_classes - 1), 1)
        after = informed = _normalised(before * trust)
    else:
        before, after = (
            _normalised(flows.shortlist.moved(each, shortlist))
            for each in (flows.before, flows.after)
        )
        informed = _tilted(data, shortlist, before, after, classifiers) if classifiers else after
    if rows.votes is not None:
        scored, n_true = None if flows is None else (before, after), len(shortlist.shares)
        consensus = Consensus.fit(rows.votes, rows.given, rows.sizes, n_true, scored, shortlist)
        told = (informed + 1e-9) / (after + 1e-9)
        before, after = consensus.probabilities(rows.votes, rows.given, scored, shortlist)
        informed = _normalised(after * told)
    return Listed(shortlist, before, after, informed)


def beliefs(
    data: Data,
    items: "Evidence",
    strata: Strata,
    rates: FloatArray,
    chains: int,
    rng: np.random.Generator,
) -> Beliefs:
    """Class-conditional beliefs on shortlists: the evidence as it is, at each noise rate."""
    # The strata do not sort by this evidence, so a mean stands for each, and not one row.
    typical = summing(strata.member, len(strata.first), items.sizes + 1e-9) @ items.informed
    typical = _normalised(typical) * (items.informed[strata.first] > 0)
    predicted = [items.column(each.predicted)[strata.first] for each in items.classifiers]

    def draw(at: slice) -> FloatArray:
        tilted = np.repeat(typical[..., None], len(rates[at]), axis=2)
        # The tilt towards each classifier was fitted once, and not to this draw.
        for column in predicted:
            tilted[np.arange(len(column)), column] *= shared_error(tilted.shape[2:], rng)
        by_label = shared_error((len(data.classes), tilted.shape[2]), rng)
        tilted[:, 0] *= by_label[items.given[strata.first]]
        return at_rates(tilted, 0 * strata.first, strata.sizes, rates[at])

    by_row, effect = items.informed.copy, data.design_effect
    return Beliefs(strata, typical, by_row, draw, len(rates), chains, effect, items.shortlist)


def _normalised(weights: FloatArray) -> FloatArray:
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), dtype=np.float32)


def _mixed_up(votes: Votes, rows: Rows, n_classes: int) -> FloatArray:
    """How often two classes stand against each other as a row's label and a vote on it."""
    row, _, named = votes.answers
    table = cross_table(rows.given[row], named, (n_classes, n_classes), rows.sizes[row])
    return np.asarray((table + table.T) * (1 - np.eye(n_classes)))


def _shortlist(
    data: Data, flows: Flows | None, classifiers: Sequence[Classifier], mixed: FloatArray | None
) -> Shortlist:
    """The label, the predictions and any new classes, and then the likeliest others."""
    rows, n_given, n_true = (
        data.rows,
        len(data.classes),
        len(data.true_classes),
    )
    if n_true - n_given > _MOST_NEW_CLASSES:
        raise InputError(
            f"The verified rows hold {n_true - n_given} classes that no row was given, and beyond "
            f"{MATRIX_CLASSES} classes the limit is {_MOST_NEW_CLASSES}. Give them one name."
        )
    new = np.tile(np.arange(n_given, n_true, dtype=np.int16), (len(rows.given), 1))
    wanted = [rows.given, *(each.predicted for each in classifiers), new]
    n_listed = len(classifiers) + new.shape[1] + (1 if flows is None and mixed is None else _LISTED)
    if rows.votes is not None:
        wanted.append(rows.votes.leading(_MOST_VOTED))
    if flows is not None:
        wanted.append(flows.shortlist.classes[:, 1:-1])
    if mixed is not None:
        wanted.append(largest(mixed, _LISTED - 1)[rows.given])
    shares = np.pad(data.label_counts, (0, n_true - n_given)) + 0.5
    return Shortlist.of(np.column_stack(wanted), n_listed, shares / shares.sum())


def _tilted(
    data: Data,
    shortlist: Shortlist,
    before: FloatArray,
    after: FloatArray,
    classifiers: Sequence[Classifier],
) -> FloatArray:
    """`after`, tilted towards the predictions by as much as the labels bear out."""
    rows, width = data.rows, before.shape[1]
    n_rungs, rung = data.cells.n_rungs, rows.rung.astype(np.intp)
    terms = [
        (logit.measurement(np.log(shortlist.each(before) + 1e-9)), 0.3),
        (logit.votes(shortlist.column(rows.ladder), rung, n_rungs, width), 1.0),
    ]
    for classifier in classifiers:
        column = shortlist.column(classifier.predicted)
        case = rung + n_rungs * (classifier.predicted == rows.ladder)
        terms.append((logit.votes(column, 0 * rung, 1, width), 5.0))
        terms.append((logit.votes(column, case, 2 * n_rungs, width), 1.0))
        terms += [(logit.measurement(each), 1.5) for each in classifier.curves(shortlist)]
    features = logit.join([block for block, _ in terms])
    prior_sd = np.concatenate([np.full(block.shape[1], sd) for block, sd in terms])[:, None]
    at = np.linspace(0, len(rung) - 1, min(len(rung), _MOST_TILTED_ROWS)).astype(int)
    fit = LabelFit(
        before[at, :, None].astype(float),
        (after[at] / (before[at] + 1e-30))[..., None],
        rows.counted_sizes[at, None] / data.design_effect,
        features[(at[:, None] * width + np.arange(width)).ravel()],
        0 * prior_sd,
        prior_sd,
    )
    return _normalised(logit.tilt(after[..., None], features, fit.mode())[..., 0])
