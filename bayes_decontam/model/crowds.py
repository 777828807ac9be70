"""The crowd model: a partly pooled noise matrix for each annotator."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_decontam.cells.weak import Ladders
from bayes_decontam.inputs.answers import Answers
from bayes_decontam.model.blocks import Tensor
from bayes_decontam.model.blocks.weak import (
    class_given_cell,
    helmert,
    partly_pooled,
    sum_out_classes,
)

# The variance of an answer's being right, which is its information on the log odds.
INFORMATION_PER_ANSWER = 0.12


def annotator_noise(answers: Answers) -> Tensor:
    """Add ``theta[annotator, true, given]`` to the current model, and return its logarithm.

    The log odds of each wrong answer against the right one vary about those of
    ``typical_theta`` on three levels, each with its own ``spread``: an annotator's care overall,
    their care with one true class, and one confusion of theirs. The levels are separate
    coordinates of an orthogonal basis, so that none can stand in for another.
    """
    n_classes = len(answers.classes)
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
    information = INFORMATION_PER_ANSWER * answers.answer_counts[:, None, None] / level.size
    own = partly_pooled(
        "own_log_odds", typical / unit, spread[level], information * (0.6 * unit) ** 2
    )

    pm.Deterministic("typical_theta", pt.exp(log_theta(typical)), dims=("true", "given"))
    result = log_theta(unit * own)
    pm.Deterministic("theta", pt.exp(result), dims=("annotator", "true", "given"))
    return result


def build_crowd_model(
    answers: Answers, ladders: Ladders | None, *, design_effect: float = 1.0
) -> pm.Model:
    """Build the model: given the true class, answers are independent of each other and the cell."""
    n_classes = len(answers.classes)
    coords = {
        "annotator": answers.annotators,
        "true": answers.classes,
        "given": answers.classes,
        "level": ["annotator", "class", "confusion"],
    }
    pattern, first_rows = answers.patterns()
    kept = np.isin(answers.row, first_rows)
    with pm.Model(coords=coords) as model:
        by_answer = annotator_noise(answers).transpose(0, 2, 1).reshape((-1, n_classes))
        log_evidence = pt.inc_subtensor(
            pt.zeros((len(first_rows), n_classes))[
                pm.Data("answer_pattern", pattern[answers.row[kept]])
            ],
            by_answer[pm.Data("answer_code", answers.code[kept])],
        )
        sum_out_classes(
            class_given_cell(ladders), log_evidence, ladders, pattern, design_effect=design_effect
        )
    return model
