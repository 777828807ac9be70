"""A weighted vote, for crowds whose answers are not independent given the class.

The crowd model learns from how answers coincide. Where they coincide for other reasons than the
class, it bends its classes to fit: one of them comes to mean "hard", or "these rules fired". A vote
has too little freedom for that.
"""

import numpy as np
from scipy.special import expit, logit

from bayes_decontam._base.arrays import FloatArray, softmax
from bayes_decontam._base.grouping import summing
from bayes_decontam.cells.weak import Ladders
from bayes_decontam.inputs.answers import Answers
from bayes_decontam.inputs.evidence import normalise
from bayes_decontam.problems.crowds.checks import Misfit

# Run to the end, EM would hand all the weight to those who copy each other.
_STEPS = 3
# Each person starts from this many answers of the whole crowd's accuracy.
_POOLED_ANSWERS = 10
_MOST_RULES_COMPARED = 2000


def share_of_vote(people: Misfit | None, rules: Misfit | None) -> float:
    """The vote's share in the rows' probabilities. It starts at the most misfit that chance gives.

    People's answers still tell the crowd model much, so it keeps half. All that it knows of rules
    is how they fire together, which is the very thing that it then has wrong.
    """
    for_people = np.interp(people.size, (0.25, 0.75), (0, 0.5)) if people else 0
    # The worst of many pairs lies further out by chance.
    return float(max(for_people, np.interp(rules.size, (0.6, 1), (0, 1)) if rules else 0))


def weighted_vote(answers: Answers, ladders: Ladders | None) -> FloatArray:
    """P(true class | row), if each annotator has one weight and all mistakes are alike."""
    n_rows, n_classes = answers.votes.shape
    row, annotator, sizes = answers.row, answers.annotator, answers.sizes
    counts, of_rules = answers.answer_counts, _rule_weights(answers)
    found = normalise(answers.votes + 1e-3)
    for _ in range(_STEPS):
        right = np.bincount(annotator, sizes[row] * found[row, answers.given], len(counts))
        common = (right.sum() + 1) / (counts.sum() + 2)
        weights = logit((right + _POOLED_ANSWERS * common) / (counts + _POOLED_ANSWERS))
        weights += np.log(n_classes - 1)
        weights[answers.is_rule] = of_rules
        entry = row * n_classes + answers.given
        logits = np.bincount(entry, weights[annotator], found.size).reshape(n_rows, n_classes)
        if ladders is not None:
            by_cell = summing(ladders.cell, len(ladders.ladder), sizes) @ found
            logits += np.log(by_cell + 1)[ladders.cell]
        found = softmax(logits, axis=1)
    return found


def _rule_weights(answers: Answers) -> FloatArray:
    """The log likelihood ratio of each rule's firing, under the crowd model's prior alone.

    A rule that fires on most rows cannot be specific to its class. Copies share one weight.
    """
    n_classes, counts = len(answers.classes), answers.answer_counts[answers.is_rule]
    rate = (counts + 0.5) / (answers.sizes.sum() + 1)
    grid = np.linspace(-30, 15, 451)
    own, other = expit(grid + 2 + np.log(n_classes - 1)), expit(grid)
    weights = np.interp(rate, (own + (n_classes - 1) * other) / n_classes, np.log(own / other))

    busiest, both = answers.fired_together(_MOST_RULES_COMPARED)
    overlap = both / np.maximum(np.diag(both) + np.diag(both)[:, None] - both, 1e-9)
    named = answers.rule_classes[busiest]
    weights[busiest] /= np.maximum(np.sum(overlap**2 * (named == named[:, None]), axis=1), 1)
    return np.asarray(weights)
