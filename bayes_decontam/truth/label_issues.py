"""Which labels are wrong, row by row."""

import numpy as np
import pandas as pd

from bayes_decontam.arrays import FloatArray
from bayes_decontam.data import UNVERIFIED, Data, Rows
from bayes_decontam.draws import Draws
from bayes_decontam.truth import logit
from bayes_decontam.truth.class_conditional import RowModel
from bayes_decontam.truth.options import ASSUMPTIONS, Noise, require_one_of
from bayes_decontam.truth.second_layer import SecondLayer, chance_wrong, row_guesses

AVERAGED_DRAWS = 400


def _class_conditional(data: Data, draws: Draws, rows: Rows) -> FloatArray:
    model = RowModel(data, draws, list(rows.predictions.values()))
    probabilities = np.empty(rows.scores.shape, dtype=np.float32)
    for at in logit.batches(*probabilities.shape):
        probabilities[at] = model.probabilities(at)[1]
    return probabilities


def _hard_cases(data: Data, draws: Draws, rows: Rows) -> FloatArray:
    predictions = list(rows.predictions.values())
    probabilities = row_guesses(data, draws, predictions)
    if not data.n_verified:
        return probabilities
    # Each row moves by the factor by which the verified rows move its stratum. The fixed seed
    # makes this average a function of the fit.
    layer = SecondLayer.from_rows(data, draws, predictions, probabilities)
    coefficients, _ = layer.sample(AVERAGED_DRAWS, np.random.default_rng(0))
    total = sum(batch.sum(axis=2) for batch in layer.beliefs(coefficients).draws)
    factor = total / np.maximum(layer.guess, logit.TINY)
    for at in logit.batches(*probabilities.shape):
        moved = probabilities[at] * factor[layer.strata.member[at]]
        probabilities[at] = moved / moved.sum(axis=1, keepdims=True)
    return probabilities


def class_probabilities(data: Data, draws: Draws, *, noise: Noise) -> FloatArray:
    """P(true class | row, given label), with shape (rows, true). Verified rows are certain."""
    require_one_of("noise", noise, ASSUMPTIONS)
    rows = data.require_rows("Finding wrong labels")
    probabilities = (_hard_cases if noise == "hard-cases" else _class_conditional)(
        data, draws, rows
    )
    checked = np.flatnonzero(rows.verified != UNVERIFIED)
    probabilities[checked] = 0
    probabilities[checked, rows.verified[checked]] = 1
    return probabilities


def label_issues(data: Data, draws: Draws, *, noise: Noise) -> pd.DataFrame:
    """The probability that each label is wrong, and the likeliest true class.

    Returns
    -------
    pandas.DataFrame
        One line for each labelled row, in the order of the input: ``given``, ``p_wrong``,
        ``likeliest`` and ``verified``. Under class-conditional noise, ``p_wrong_hard_cases`` is
        the probability if labels go wrong more often on hard rows.
    """
    rows = data.require_rows("Finding wrong labels")
    probabilities = class_probabilities(data, draws, noise=noise)
    columns = {
        "given": data.classes[rows.given],
        "p_wrong": chance_wrong(probabilities, rows.given),
        "likeliest": data.classes[probabilities.argmax(axis=1)],
        "verified": rows.verified != UNVERIFIED,
    }
    if noise == "class-conditional":
        hard_cases = class_probabilities(data, draws, noise="hard-cases")
        columns["p_wrong_hard_cases"] = chance_wrong(hard_cases, rows.given)
    return pd.DataFrame(columns, rows.index.labelled_names)
