"""Candidates in order of merit, with paired differences: classifiers, or slices."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import FloatArray
from bayes_decontam._base.verdicts import InputError
from bayes_decontam.model.assumptions import ASSUMPTIONS
from bayes_decontam.truth.classes import TrueClasses


def check_ci_prob(ci_prob: float) -> None:
    """Refuse what is no probability."""
    if not 0 < ci_prob < 1:
        raise InputError(f"ci_prob must lie between 0 and 1, such as 0.9, not {ci_prob!r}.")


def ranked(
    truth: TrueClasses,
    draws: Mapping[str, FloatArray],
    naive: FloatArray,
    names: pd.Index,
    *,
    sign: int,
    ci_prob: float,
) -> pd.DataFrame:
    """The table of `Fit.compare`, from each reported group's draws of shape (draws, names)."""
    order = np.argsort(-sign * draws["posterior"].mean(axis=0), kind="stable")
    columns = _columns(draws["posterior"], sign, order[0], ci_prob) | {"naive": naive}
    assumptions = f"Assumes that {ASSUMPTIONS[truth.noise]}."
    if "hard_cases" in draws:
        ranges = _columns(draws["hard_cases"], sign, order[0], ci_prob)
        added = {name: ranges.pop(name) for name in ("mean", "difference")}
        columns |= {f"hard_cases_{name}": column for name, column in (ranges | added).items()}
    if truth.noise == "class-conditional":
        columns["class_conditional_p_best"] = columns["p_best"]
        others = "The hard_cases columns"
        if truth.assumptions.leading(truth.data) == "hard-cases":
            columns["p_best"], others = columns["hard_cases_p_best"], f"{others} and p_best"
        assumptions += f" {others} allow instead that {ASSUMPTIONS['hard-cases']}."
    table = pd.DataFrame(columns, names).iloc[order]
    table.attrs.update(
        noise=truth.noise,
        leading_noise=truth.assumptions.leading(truth.data),
        ci_prob=ci_prob,
        assumptions=assumptions,
    )
    return table


def _columns(values: FloatArray, sign: int, best: int, ci_prob: float) -> dict[str, FloatArray]:
    tails = [(1 - ci_prob) / 2, (1 + ci_prob) / 2]
    difference = values - values[:, [best]]
    lower, upper = np.quantile(values, tails, axis=0)
    difference_lower, difference_upper = np.quantile(difference, tails, axis=0)
    # Ties are split.
    wins = sign * values >= (sign * values).max(axis=1, keepdims=True) - 1e-12
    return {
        "mean": values.mean(axis=0),
        "lower": lower,
        "upper": upper,
        "p_best": (wins / wins.sum(axis=1, keepdims=True)).mean(axis=0),
        "difference": difference.mean(axis=0),
        "difference_lower": difference_lower,
        "difference_upper": difference_upper,
    }
