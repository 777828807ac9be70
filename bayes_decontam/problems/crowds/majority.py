"""A crowd as the truth model takes it: the majority as the labels, and all answers as votes."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import FloatArray
from bayes_decontam.data import Data
from bayes_decontam.data.additions import with_verified
from bayes_decontam.data.preparation import prepare
from bayes_decontam.inputs.answers import Answers
from bayes_decontam.problems.weak.scoring import Scoring


def majority_data(
    answers: Answers, probabilities: FloatArray, scoring: Scoring, *, groups: Any, verified: Any
) -> Data:
    """`probabilities` are the crowd model's. They settle ties, and rows with no answer."""
    given = (answers.votes + 1e-6 * probabilities).argmax(axis=1)
    counted = answers.sizes > 0
    for outvoted in np.setdiff1d(np.arange(len(answers.classes)), given[counted]):
        # Every label needs a row, which a class that has others can spare.
        spare = counted & (np.bincount(given, counted)[given] > 1)
        given[np.argmax(probabilities[:, outvoted] * spare)] = outvoted
    labels = pd.Series(answers.classes[given], answers.index.names)
    groups = None if groups is None else answers.index.align(groups, "groups")
    data = prepare(
        labels,
        scores=scoring.scores,
        groups=groups,
        sample_weight=answers.weights.weight,
        frequencies=answers.weights.frequency,
        classes=answers.classes,
    )
    rows = replace(
        data.rows,
        index=answers.index,
        votes=answers.as_votes,
        crowd=probabilities,
    )
    data = replace(data, rows=rows, design_effect=scoring.design_effect)
    return data if verified is None else with_verified(data, verified)
