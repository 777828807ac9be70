"""Classifiers or slices in order, from draws of one measure."""

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import FloatArray
from bayes_decontam._base.verdicts import InputError
from bayes_decontam.model.assumptions import ASSUMPTIONS, NoiseModel


def check_ci_prob(ci_prob: float) -> None:
    """Refuse an interval's level that is no probability."""
    if not 0 < ci_prob < 1:
        raise InputError(f"ci_prob must lie between 0 and 1, such as 0.9, not {ci_prob!r}.")


def ranked(
    draws: FloatArray,
    naive: FloatArray,
    names: pd.Index,
    *,
    noise: NoiseModel,
    sign: int,
    ci_prob: float,
) -> pd.DataFrame:
    """The table of `Fit.compare`, from draws of shape (draws, names)."""
    order = np.argsort(-sign * draws.mean(axis=0), kind="stable")
    tails, difference = [(1 - ci_prob) / 2, (1 + ci_prob) / 2], draws - draws[:, order[:1]]
    lower, upper = np.quantile(draws, tails, axis=0)
    difference_lower, difference_upper = np.quantile(difference, tails, axis=0)
    # Ties are split.
    wins = sign * draws >= (sign * draws).max(axis=1, keepdims=True) - 1e-12
    columns = {
        "mean": draws.mean(axis=0),
        "lower": lower,
        "upper": upper,
        "p_best": (wins / wins.sum(axis=1, keepdims=True)).mean(axis=0),
        "difference": difference.mean(axis=0),
        "difference_lower": difference_lower,
        "difference_upper": difference_upper,
        "naive": naive,
    }
    table = pd.DataFrame(columns, names).iloc[order]
    table.attrs.update(
        noise=noise, ci_prob=ci_prob, assumptions=f"Assumes that {ASSUMPTIONS[noise]}."
    )
    return table
