"""Which labels are wrong and what they should be, row by row."""

from collections.abc import Callable
from itertools import islice
from numbers import Integral

import numpy as np
import pandas as pd
from scipy import special

from bayes_decontam._base.arrays import FloatArray, IntArray, Seed, own_rng
from bayes_decontam._base.verdicts import InputError
from bayes_decontam.data import UNVERIFIED, Data, Rows
from bayes_decontam.data.sample import require_every_row
from bayes_decontam.model.assumptions import ASSUMPTIONS, NoiseModel
from bayes_decontam.truth import logit
from bayes_decontam.truth.classes import TrueClasses
from bayes_decontam.truth.evidence import chance_wrong

MOST_SAMPLED_LABELS = 200_000_000

# From the probabilities, and those under hard cases if they are reported too.
type Table = Callable[[Data, FloatArray, FloatArray | None], pd.DataFrame]


def doubts(wrong: FloatArray, hard_cases: FloatArray, given: IntArray) -> FloatArray:
    """The log odds of an error under both noise models, added up."""
    both = np.clip([chance_wrong(hard_cases, given), wrong], 1e-12, 1 - 1e-7)
    return np.asarray(special.logit(both).sum(axis=0))


def dealt_out(doubt: FloatArray, wrong: FloatArray, sizes: FloatArray) -> FloatArray:
    """The chances `wrong`, given to the rows in order of doubt. Their total stays the same."""
    if not len(doubt):
        return wrong
    sizes, order = np.maximum(sizes, sizes.mean() / 1000, dtype=float), np.argsort(wrong)
    rank = np.unique(doubt, return_inverse=True)[1]
    ends, tied = (
        np.append(0, np.cumsum(each)) for each in (sizes[order], np.bincount(rank, sizes))
    )
    totals = np.interp(tied, ends, np.append(0, np.cumsum((wrong * sizes)[order])))
    return np.asarray(np.clip(np.diff(totals) / np.diff(tied), wrong.min(), wrong.max())[rank])


def reranked(
    probabilities: FloatArray,
    hard_cases: FloatArray,
    rows: Rows,
    deal: Callable[[FloatArray, FloatArray, FloatArray], FloatArray] = dealt_out,
) -> FloatArray:
    """The class-conditional probabilities of error, dealt out in an order that both models set.

    On labels made by people, theta is tiny and mostly noise, and alone it ranks the rows badly.
    """
    given = rows.given
    wrong = chance_wrong(probabilities, given)
    # Verified rows and pure labels are certain, and stay so.
    is_open, dealt = (wrong > 0) & (wrong < 1), wrong.copy()
    doubt = doubts(wrong, hard_cases, given)
    dealt[is_open] = deal(doubt[is_open], wrong[is_open], rows.sizes[is_open])
    at_label = (np.arange(len(wrong)), given)
    probabilities[at_label] = 0
    probabilities *= (dealt / np.maximum(wrong, logit.TINY))[:, None]
    probabilities[at_label] = 1 - dealt
    return probabilities


def without_dust(probabilities: FloatArray) -> FloatArray:
    """Zero what is too small for the model's own precision to tell from a zero that was stated."""
    probabilities[probabilities < 1e-20] = 0
    return probabilities


def by_row(truth: TrueClasses, table: Table) -> pd.DataFrame:
    """The table for every row, from the probabilities under the fit's noise model."""
    rows = truth.data.require_rows("Finding wrong labels")
    found = hard_cases = without_dust(truth.probabilities("hard-cases"))
    if rows.crowd is not None and not truth.data.n_verified:
        found = rows.crowd.copy()
    elif truth.noise != "hard-cases":
        found = reranked(truth.probabilities(truth.noise), hard_cases, rows)
    return table(truth.data, found, hard_cases if "hard_cases" in truth.reported else None)


def probability_table(data: Data, probabilities: FloatArray, _: object) -> pd.DataFrame:
    """P(true class | row, given label), rows by true classes. Verified rows are certain."""
    names = data.require_rows("Finding wrong labels").index.labelled_names
    return pd.DataFrame(probabilities, names, data.true_classes)


def issue_table(
    data: Data, probabilities: FloatArray, hard_cases: FloatArray | None
) -> pd.DataFrame:
    """The probability that each label is wrong, and the likeliest true class."""
    rows = data.require_rows("Finding wrong labels")
    columns = {
        "given": data.classes[rows.given],
        "p_wrong": chance_wrong(probabilities, rows.given),
        "likeliest": data.true_classes[probabilities.argmax(axis=1)],
        "verified": rows.verified != UNVERIFIED,
    }
    if hard_cases is not None:
        columns["p_wrong_hard_cases"] = chance_wrong(hard_cases, rows.given)
    return pd.DataFrame(columns, rows.index.labelled_names)


def sample_labels(truth: TrueClasses, n: int, noise: NoiseModel, seed: Seed) -> pd.DataFrame:
    """`n` labellings of all the rows, each under a posterior draw of its own."""
    rows, chains = require_every_row(truth.data, "Sampling labels"), truth.sampling.chains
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
