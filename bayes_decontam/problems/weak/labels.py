"""Weak labels: what they say of some rows by themselves, and how the truth model takes them."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import FloatArray, IntArray, normalise
from bayes_decontam.data import Data
from bayes_decontam.data.preparation import prepare
from bayes_decontam.inputs.answers import Crowd
from bayes_decontam.inputs.candidates import Candidates
from bayes_decontam.truth.consensus import Consensus

type WeakLabels = Crowd | Candidates

_ROWS_TO_TRUST_A_SET = 200
_RESOLVING_STEPS = 3


def resolve(labels: WeakLabels, rows: IntArray, scores: FloatArray | None) -> FloatArray:
    """Class probabilities of these rows, in which no other row takes part.

    Rows with no answer get zeros, since they have nothing to teach.
    """
    if isinstance(labels, Candidates):
        return _among_candidates(labels, rows, scores)
    votes, n_classes = labels.votes.take(rows), len(labels.classes)
    answered = 1.0 * (labels.row_counts[rows] > 0)
    before = np.ones((len(rows), n_classes)) if scores is None else scores
    consensus = Consensus.fit(votes, None, answered, n_classes, (before, before))
    _, found = consensus.probabilities(votes, None, (before, before))
    return np.asarray(answered[:, None] * normalise(found.astype(float)))


def _among_candidates(labels: Candidates, rows: IntArray, scores: FloatArray | None) -> FloatArray:
    """Share each row among its candidates, by a few EM steps on P(set | true).

    Taking all sets as equally likely would hand a set to the class that is most often a false
    candidate. Estimating P(set | true) from few rows would hand it to the rarest class, so the
    estimate counts only as far as the set is common. For a common set it counts in full: the
    rounds of self-training multiply any shrinkage that is left.
    """
    row_set = labels.row_set[rows]
    members = labels.sets[row_set].astype(float)
    if scores is None:
        return normalise(members)
    counts = np.bincount(row_set, minlength=len(labels.sets))
    trust = np.minimum(counts / _ROWS_TO_TRUST_A_SET, 1)[:, None]
    targets = normalise(members * scores)
    for _ in range(_RESOLVING_STEPS):
        joint = labels.sets.astype(float)
        np.add.at(joint, row_set, targets)
        set_given_true = joint / np.maximum(joint.sum(axis=0), 1)
        targets = normalise(members * scores * (set_given_true**trust)[row_set])
    return targets


def as_data(
    labels: WeakLabels,
    probabilities: FloatArray,
    scores: FloatArray | None = None,
    groups: Any = None,
) -> Data:
    """The rows, each labelled by its majority answer or its likeliest candidate.

    `probabilities` are the first stage's. They settle ties, and rows with no answer.
    """
    given = (labels.support + 1e-6 * probabilities).argmax(axis=1)
    counted = labels.weights.mass > 0
    for outvoted in np.setdiff1d(np.arange(len(labels.classes)), given[counted]):
        # Every label needs a row, which a class that has others can spare.
        spare = counted & (np.bincount(given, counted)[given] > 1)
        given[np.argmax(np.where(spare, probabilities[:, outvoted], -1))] = outvoted
    data = prepare(
        pd.Series(labels.classes[given], labels.index.names),
        # The scores chose the likeliest candidate, so they cannot judge it as well.
        scores=scores if isinstance(labels, Crowd) else None,
        groups=None if groups is None else labels.index.align(groups, "groups"),
        sample_weight=labels.weights.weight,
        frequencies=labels.weights.frequency,
        classes=labels.classes,
    )
    rows = replace(data.rows, index=labels.index, crowd=probabilities)
    if isinstance(labels, Crowd):
        return replace(data, rows=replace(rows, votes=labels.votes))
    return replace(data, rows=replace(rows, candidates=labels.sets[labels.row_set]))
