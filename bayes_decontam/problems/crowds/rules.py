"""A vote with fixed weights, for rules that copy or exclude each other.

A model that learns from how rules coincide bends its classes to fit such rules: one class comes to
mean "these fired". The weights here are not fitted to any guess at the classes.
"""

import numpy as np
from scipy.special import expit

from bayes_decontam._base.arrays import FloatArray, IntArray, softmax
from bayes_decontam._base.grouping import cross_table, summing
from bayes_decontam.cells.weak import Ladders
from bayes_decontam.inputs.answers import Crowd

_MOST_RULES_COMPARED = 2000


def fired_together(crowd: Crowd, most: int) -> tuple[IntArray, FloatArray]:
    """The busiest rules' positions among the rules, and the rows on which each two fire."""
    rules = np.flatnonzero(crowd.is_rule)
    busiest = np.argsort(-crowd.answer_counts[rules], kind="stable")[:most]
    fired = crowd.votes.table[:, rules[busiest]].sign().astype(float)
    return busiest, (fired.T @ fired.multiply(crowd.weights.mass[:, None])).toarray()


def vote_of_rules(crowd: Crowd, ladders: Ladders | None) -> FloatArray:
    """P(true class | row). People among the rules count as right four times in five."""
    weights = np.full(len(crowd.annotators), np.log(4 * (len(crowd.classes) - 1)))
    weights[crowd.is_rule] = _rule_weights(crowd)
    row, annotator, named = crowd.votes.answers
    logits = cross_table(row, named, crowd.support.shape, weights[annotator])
    if ladders is not None:
        by_cell = summing(ladders.cell, len(ladders.ladder), crowd.weights.mass) @ softmax(logits)
        logits += np.log(by_cell + 1)[ladders.cell]
    return softmax(logits)


def _rule_weights(crowd: Crowd) -> FloatArray:
    """The log likelihood ratio of each rule's firing, under the crowd model's prior alone.

    A rule that fires on most rows cannot be specific to its class. Copies share one weight.
    """
    n_classes, counts = len(crowd.classes), crowd.answer_counts[crowd.is_rule]
    rate = (counts + 0.5) / (crowd.weights.mass.sum() + 1)
    grid = np.linspace(-30, 15, 451)
    own, other = expit(grid + 2 + np.log(n_classes - 1)), expit(grid)
    weights = np.interp(rate, (own + (n_classes - 1) * other) / n_classes, np.log(own / other))

    busiest, both = fired_together(crowd, _MOST_RULES_COMPARED)
    overlap = both / np.maximum(np.diag(both) + np.diag(both)[:, None] - both, 1e-9)
    named = crowd.rule_classes[busiest]
    weights[busiest] /= np.maximum(np.sum(overlap**2 * (named == named[:, None]), axis=1), 1)
    return np.asarray(weights)
