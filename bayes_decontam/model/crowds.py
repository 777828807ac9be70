"""The crowd model: a partly pooled noise matrix for each person, and firing rates for rules."""

from collections.abc import Sized

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from scipy.special import logit

from bayes_decontam.blocks import Tensor
from bayes_decontam.blocks.weak import (
    class_given_cell,
    helmert,
    partly_pooled,
    sum_out_classes,
)
from bayes_decontam.cells.weak import Ladders, padded
from bayes_decontam.inputs.answers import Crowd

# The variance of an answer's being right, which is its information on the log odds.
INFORMATION_PER_ANSWER = 0.12


def annotator_noise(crowd: Crowd) -> Tensor:
    """Add ``theta[annotator, true, given]`` to the current model, and return its logarithm.

    The log odds of each wrong answer against the right one vary about those of
    ``typical_theta`` on three levels, each with its own ``spread``: an annotator's care overall,
    their care with one true class, and one confusion of theirs. The levels are separate
    coordinates of an orthogonal basis, so that none can stand in for another.
    """
    n_classes = len(crowd.classes)
    shape = (n_classes, n_classes - 1)
    level = np.full(shape, 2)
    level[:, 0], level[0, 0] = 1, 0
    # A coordinate of this size moves the log odds that it covers by one.
    unit = np.sqrt([n_classes * (n_classes - 1), n_classes - 1, 1])[level]
    off_diagonal = np.stack([np.delete(np.eye(n_classes), k, axis=0) for k in range(n_classes)])
    to_given = helmert(n_classes - 1) @ off_diagonal

    def log_theta(coordinates: Tensor) -> Tensor:
        by_class = pt.matmul(helmert(n_classes).T, coordinates)
        log_odds = pt.sum(by_class[..., None] * to_given, axis=-2)
        return pt.special.log_softmax(log_odds, axis=-1)

    # The typical annotator is right about four times in five, whatever the number of classes.
    centre = np.where(level == 0, -1.5 - np.log(n_classes - 1), 0)
    width = np.array([1.0, 0.8, 1.25])[level]
    typical = unit * pm.Normal("typical_log_odds", centre, width, shape=shape)
    spread = pm.Gamma("spread", 2, 3, dims="level")
    information = INFORMATION_PER_ANSWER * crowd.answer_counts[:, None, None] / level.size
    own = partly_pooled("own_log_odds", typical / unit, spread[level], information * unit**2, 0.6)

    pm.Deterministic("typical_theta", pt.exp(log_theta(typical)), dims=("true", "given"))
    result = log_theta(unit * own)
    pm.Deterministic("theta", pt.exp(result), dims=("annotator", "true", "given"))
    return result


def rule_firing(crowd: Crowd) -> Tensor:
    """Add ``firing[rule, true]``, the chance that a rule fires, and return its log odds.

    A rule is expected to fire far less often on other classes than on the one it names.
    """
    n_classes, n_rows = len(crowd.classes), crowd.weights.mass.sum()
    is_other = 1 - np.eye(n_classes)[crowd.rule_classes]
    counts = crowd.answer_counts[crowd.is_rule]
    # The rate over all classes is well known, so it is the coordinate, and the rest tilt about it.
    rate = pm.Data("rule_rate_log_odds", logit((counts + 0.5) / (n_rows + 1)))
    overall = pm.Normal("rule_log_odds", rate, 1.5, dims="rule")[:, None]
    gap = pm.Normal("typical_gap", 2 + np.log(n_classes - 1), 0.5)
    gap += pm.Normal("gap_by_rule", 0, 1, dims="rule")[:, None]
    tilt = pm.Normal("gap_by_class", 0, 0.7, dims=("rule", "true")) - gap * is_other
    log_odds = overall + pt.special.log_softmax(tilt, axis=1) + np.log(n_classes)
    pm.Deterministic("firing", pt.sigmoid(log_odds), dims=("rule", "true"))
    return log_odds


def build_crowd_model(
    crowd: Crowd, ladders: Ladders | None, *, design_effect: float = 1.0
) -> pm.Model:
    """Build the model: given the true class, answers are independent of each other and the cell."""
    n_classes, is_rule, people = len(crowd.classes), crowd.is_rule, crowd.people
    coords: dict[str, Sized] = {
        "annotator": people.annotators,
        "rule": crowd.annotators[is_rule],
        "true": crowd.classes,
        "given": crowd.classes,
        "level": ["annotator", "class", "confusion"],
    }
    row, annotator, given = crowd.votes.answers
    # The people's lines come first, one for each answer that they may give, and then the rules'.
    of_person = (np.cumsum(~is_rule) - 1)[annotator] * n_classes + given
    of_rule = (np.cumsum(is_rule) - 1)[annotator] + len(people.annotators) * n_classes
    line = np.where(is_rule[annotator], of_rule, of_person)
    # Rows with the same answers share a pattern, for which the first of them stands.
    by_row = np.split(line, np.cumsum(crowd.row_counts)[:-1])
    pattern, _ = pd.factorize(np.array([lines.tobytes() for lines in by_row], dtype=object))
    first_rows = np.unique(pattern, return_index=True)[1]
    kept = np.isin(row, first_rows)
    # Spare answers go to a spare pattern, which no row has.
    n_patterns = len(padded(np.arange(len(first_rows) + 1)))
    answer_pattern = padded(pattern[row[kept]], n_patterns - 1)
    ladders = ladders and ladders.with_spare_cells()
    with pm.Model(coords={dim: names for dim, names in coords.items() if len(names)}) as model:
        by_answer, log_evidence = [], pt.zeros((n_patterns, n_classes))
        if not is_rule.all():
            by_answer.append(annotator_noise(people).transpose(0, 2, 1).reshape((-1, n_classes)))
        if is_rule.any():
            by_answer.append(rule_firing(crowd))
            silence = -pt.softplus(by_answer[-1]).sum(axis=0)
            log_evidence += silence - pt.log1mexp(silence) if crowd.lacks_silent_rows else silence
        log_evidence = pt.inc_subtensor(
            log_evidence[pm.Data("answer_pattern", answer_pattern)],
            pt.concatenate(by_answer)[pm.Data("answer_code", padded(line[kept]))],
        )
        sum_out_classes(
            class_given_cell(ladders),
            log_evidence,
            ladders,
            pattern,
            design_effect=design_effect,
            sizes=crowd.weights.mass,
        )
    return model
