"""Whether the features and scores say too little about the given tags, or too much."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from bayes_decontam._base.arrays import BoolArray, FloatArray
from bayes_decontam._base.verdicts import Verdict, listing

_FEWEST_CELLS, _MOST_ROWS = 20, 20_000
# An area under the ROC curve, and a number of its standard errors above chance.
_NEAR_PERFECT, _BEYOND_CHANCE = 0.998, 2
_LEAKING = (
    "The {} all but repeat the tags {}. If they were made from those tags, or fitted to these "
    "very rows, they hide the errors.",
    "Pass out-of-sample scores, as from cross_val_predict, and no feature that copies a tag.",
)
_SILENT = (
    "The {} do no better than chance on the tags {}.",
    "Check the order of their rows and columns, and that a higher score means present.",
)


def guess_verdicts(
    guesses: Mapping[str, FloatArray], given: BoolArray, tags: pd.Index
) -> Iterator[Verdict]:
    """A failure if most of the tags that can be judged are affected, and else a note."""
    at = np.random.default_rng(0).permutation(len(given))[:_MOST_ROWS]
    given = given[at]
    present, absent = given.sum(axis=0), (~given).sum(axis=0)
    judged, pairs = np.minimum(present, absent) >= _FEWEST_CELLS, np.maximum(present * absent, 1)
    error = np.sqrt((len(at) + 1) / (12 * pairs))
    for what, guess in guesses.items():
        ranks = [rankdata(own)[has].sum() for own, has in zip(guess[at].T, given.T, strict=True)]
        area = (ranks - present * (present + 1) / 2) / pairs
        for name, affected, (message, remedy) in [
            ("leakage", judged & (area >= _NEAR_PERFECT), _LEAKING),
            ("signal", judged & (area < 0.5 + _BEYOND_CHANCE * error), _SILENT),
        ]:
            if affected.any():
                most = 2 * affected.sum() > judged.sum()
                found = message.format(what, listing(tags[affected]))
                yield Verdict(f"{what}_{name}", "fail" if most else "note", found, remedy)
