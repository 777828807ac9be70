"""Which labels are wrong, row by row."""

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import FloatArray
from bayes_decontam._base.verdicts import require_one_of
from bayes_decontam.data import UNVERIFIED, Data, Rows
from bayes_decontam.model.assumptions import ASSUMPTIONS, NoiseModel
from bayes_decontam.sampling.draws import Draws
from bayes_decontam.truth import logit
from bayes_decontam.truth.guesses import Guesses, chance_wrong, row_guesses
from bayes_decontam.truth.second_layer import SecondLayer

AVERAGED_DRAWS = 400


def _updated(data: Data, draws: Draws, rows: Rows, guesses: Guesses) -> FloatArray:
    """The guesses for hard cases, moved by the factor by which verified rows move their stratum."""
    if not data.n_verified:
        return guesses.hard_cases
    layer = SecondLayer.from_rows(data, draws, list(rows.predictions.values()), guesses)
    # The fixed seed makes this average a function of the fit.
    coefficients, _ = layer.sample(AVERAGED_DRAWS, np.random.default_rng(0))
    total = sum(batch.sum(axis=2) for batch in layer.beliefs(coefficients).draws)
    factor = total / np.maximum(layer.guess, logit.TINY)
    probabilities = np.empty_like(guesses.hard_cases)
    for at in logit.batches(*probabilities.shape):
        moved = guesses.hard_cases[at] * factor[layer.strata.member[at]]
        probabilities[at] = moved / moved.sum(axis=1, keepdims=True)
    return probabilities


def _reranked(rows: Rows, guesses: Guesses) -> FloatArray:
    """The class-conditional probabilities of error, dealt out in the order of the hard cases.

    On labels made by people, theta is tiny and mostly noise, and alone it ranks the rows badly.
    Where the noise is class-conditional, the two orders hardly differ.
    """
    probabilities = guesses.class_conditional.copy()
    wrong = chance_wrong(probabilities, rows.given)
    doubt = chance_wrong(guesses.hard_cases, rows.given)
    _, rank, ties = np.unique(doubt, return_inverse=True, return_counts=True)
    dealt = (np.add.reduceat(np.sort(wrong), np.cumsum(ties) - ties) / ties)[rank] * (wrong > 0)
    at_label = (np.arange(len(wrong)), rows.given)
    probabilities[at_label] = 0
    probabilities *= (dealt / np.maximum(wrong, logit.TINY))[:, None]
    probabilities[at_label] = 1 - dealt
    return probabilities


def _by_noise(data: Data, draws: Draws, wanted: list[NoiseModel]) -> list[FloatArray]:
    rows = data.require_rows("Finding wrong labels")
    guesses = row_guesses(data, draws, list(rows.predictions.values()))
    checked = np.flatnonzero(rows.verified != UNVERIFIED)
    results = [
        _updated(data, draws, rows, guesses) if noise == "hard-cases" else _reranked(rows, guesses)
        for noise in wanted
    ]
    for probabilities in results:
        probabilities[checked] = 0
        probabilities[checked, rows.verified[checked]] = 1
    return results


def class_probabilities(data: Data, draws: Draws, *, noise: NoiseModel) -> FloatArray:
    """P(true class | row, given label), with shape (rows, true). Verified rows are certain."""
    require_one_of("noise", noise, ASSUMPTIONS)
    return _by_noise(data, draws, [noise])[0]


def label_issues(data: Data, draws: Draws, *, noise: NoiseModel) -> pd.DataFrame:
    """The probability that each label is wrong, and the likeliest true class.

    Returns
    -------
    pandas.DataFrame
        One line for each labelled row, in the order of the input: ``given``, ``p_wrong``,
        ``likeliest`` and ``verified``. Under class-conditional noise, ``p_wrong_hard_cases`` is
        the probability if labels go wrong more often on hard rows.
    """
    rows = data.require_rows("Finding wrong labels")
    require_one_of("noise", noise, ASSUMPTIONS)
    beside: list[NoiseModel] = ["hard-cases"] if noise == "class-conditional" else []
    probabilities, *hard_cases = _by_noise(data, draws, [noise, *beside])
    columns = {
        "given": data.classes[rows.given],
        "p_wrong": chance_wrong(probabilities, rows.given),
        "likeliest": data.classes[probabilities.argmax(axis=1)],
        "verified": rows.verified != UNVERIFIED,
    }
    if hard_cases:
        columns["p_wrong_hard_cases"] = chance_wrong(hard_cases[0], rows.given)
    return pd.DataFrame(columns, rows.index.labelled_names)
