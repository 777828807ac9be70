"""Which labels are wrong and what they should be, row by row."""

from collections.abc import Callable
from itertools import islice
from numbers import Integral

import pandas as pd

from bayes_decontam._base.arrays import FloatArray, Seed, own_rng
from bayes_decontam._base.verdicts import InputError
from bayes_decontam.data import UNVERIFIED, Data
from bayes_decontam.data.sample import require_every_row
from bayes_decontam.model.assumptions import ASSUMPTIONS
from bayes_decontam.truth.classes import TrueClasses
from bayes_decontam.truth.evidence import chance_wrong

MOST_SAMPLED_LABELS = 200_000_000

type Table = Callable[[Data, FloatArray], pd.DataFrame]


def probability_table(data: Data, probabilities: FloatArray) -> pd.DataFrame:
    """P(true class | row, given label), rows by true classes."""
    return pd.DataFrame(probabilities, data.rows.index.labelled_names, data.true_classes)


def issue_table(data: Data, probabilities: FloatArray) -> pd.DataFrame:
    """The probability that each label is wrong, and the likeliest true class."""
    rows = data.rows
    columns = {
        "given": data.labels_at(),
        "p_wrong": chance_wrong(probabilities, rows.given),
        "likeliest": data.true_classes[probabilities.argmax(axis=1)],
        "verified": data.verified != UNVERIFIED,
    }
    table = pd.DataFrame(columns, rows.index.labelled_names)
    if data.stand_in:
        return table.assign(p_wrong=float("nan"))
    if rows.failed is None:
        return table
    return table.assign(p_wrong=table["p_wrong"].mask(rows.failed, 1.0))


def sample_labels(truth: TrueClasses, n: int, seed: Seed) -> pd.DataFrame:
    """`n` labellings of all the rows, each under a posterior draw of its own."""
    rows, chains = require_every_row(truth.data, "Sampling labels"), truth.sampling.chains
    most = min(truth.sampling.draws * chains, MOST_SAMPLED_LABELS // len(rows.given))
    if isinstance(n, bool) or not isinstance(n, Integral) or not 1 <= n <= most:
        raise InputError(
            f"n must be a whole number from 1 to {most:,}, not {n!r}: each labelling takes one "
            f"of the fit's draws, and all may hold {MOST_SAMPLED_LABELS:,} labels."
        )
    rng = own_rng(seed)
    beliefs = truth.beliefs(-(-n // chains) * chains, rng)
    drawn = islice(beliefs.labellings(rows.verified, rng), n)
    table = pd.DataFrame(
        {number: truth.data.true_classes[true] for number, true in enumerate(drawn)},
        rows.index.labelled_names,
    )
    table.attrs = {"noise": truth.noise, "assumption": ASSUMPTIONS[truth.noise]}
    return table.rename_axis(columns="labelling")
