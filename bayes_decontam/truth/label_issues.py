"""Which labels are wrong and what they should be, row by row."""

from itertools import islice
from numbers import Integral

import numpy as np
import pandas as pd
from scipy import special

from bayes_decontam._base.arrays import FloatArray, IntArray, Seed, own_rng
from bayes_decontam._base.verdicts import InputError
from bayes_decontam.data import UNVERIFIED
from bayes_decontam.model.assumptions import ASSUMPTIONS, NoiseModel
from bayes_decontam.truth import logit
from bayes_decontam.truth.classes import TrueClasses
from bayes_decontam.truth.evidence import chance_wrong

MOST_SAMPLED_LABELS = 200_000_000


def _reranked(probabilities: FloatArray, hard_cases: FloatArray, given: IntArray) -> FloatArray:
    """The class-conditional probabilities of error, dealt out in an order that both models set.

    On labels made by people, theta is tiny and mostly noise, and alone it ranks the rows badly.
    """
    wrong = chance_wrong(probabilities, given)
    # Verified rows and pure labels are certain, and stay so.
    open_rows = np.flatnonzero((wrong > 0) & (wrong < 1))
    both = np.clip([chance_wrong(hard_cases, given), wrong], 1e-12, 1 - 1e-7)
    doubt = special.logit(both[:, open_rows]).sum(axis=0)
    _, rank, ties = np.unique(doubt, return_inverse=True, return_counts=True)
    dealt = wrong.copy()
    if len(open_rows):
        totals = np.add.reduceat(np.sort(wrong[open_rows]), np.cumsum(ties) - ties)
        dealt[open_rows] = (totals / ties)[rank]
    at_label = (np.arange(len(wrong)), given)
    probabilities[at_label] = 0
    probabilities *= (dealt / np.maximum(wrong, logit.TINY))[:, None]
    probabilities[at_label] = 1 - dealt
    return probabilities


def _under_both(truth: TrueClasses) -> tuple[FloatArray, FloatArray]:
    """The probabilities under the fit's noise model, and under hard cases."""
    rows = truth.data.require_rows("Finding wrong labels")
    hard_cases = truth.probabilities("hard-cases")
    # Too small for the model's own precision to tell from the zero that was stated.
    hard_cases[hard_cases < 1e-20] = 0
    if rows.crowd is not None and not truth.data.n_verified:
        return rows.crowd.copy(), hard_cases
    if truth.noise == "hard-cases":
        return hard_cases, hard_cases
    return _reranked(truth.probabilities(truth.noise), hard_cases, rows.given), hard_cases


def label_probabilities(truth: TrueClasses) -> pd.DataFrame:
    """P(true class | row, given label), rows by true classes. Verified rows are certain."""
    names = truth.data.require_rows("Finding wrong labels").index.labelled_names
    return pd.DataFrame(_under_both(truth)[0], names, truth.data.true_classes)


def label_issues(truth: TrueClasses) -> pd.DataFrame:
    """The probability that each label is wrong, and the likeliest true class."""
    data, rows = truth.data, truth.data.require_rows("Finding wrong labels")
    probabilities, hard_cases = _under_both(truth)
    columns = {
        "given": data.classes[rows.given],
        "p_wrong": chance_wrong(probabilities, rows.given),
        "likeliest": data.true_classes[probabilities.argmax(axis=1)],
        "verified": rows.verified != UNVERIFIED,
    }
    if "hard_cases" in truth.reported:
        columns["p_wrong_hard_cases"] = chance_wrong(hard_cases, rows.given)
    return pd.DataFrame(columns, rows.index.labelled_names)


def sample_labels(truth: TrueClasses, n: int, noise: NoiseModel, seed: Seed) -> pd.DataFrame:
    """`n` labellings of all the rows, each under a posterior draw of its own."""
    rows, chains = truth.data.require_rows("Sampling labels"), truth.sampling.chains
    most = min(truth.sampling.draws * chains, MOST_SAMPLED_LABELS // len(rows.given))
    if isinstance(n, bool) or not isinstance(n, Integral) or not 1 <= n <= most:
        raise InputError(
            f"n must be a whole number from 1 to {most:,}, not {n!r}: each labelling takes one "
            f"of the fit's draws, and all may hold {MOST_SAMPLED_LABELS:,} labels."
        )
    rng = own_rng(seed)
    beliefs = truth.beliefs(noise, -(-n // chains) * chains, rng)
    drawn = islice(beliefs.labellings(rows.verified, rng), n)
    table = pd.DataFrame(
        {number: truth.data.true_classes[true] for number, true in enumerate(drawn)},
        rows.index.labelled_names,
    )
    table.attrs = {"noise": noise, "assumption": ASSUMPTIONS[noise]}
    return table.rename_axis(columns="labelling")
