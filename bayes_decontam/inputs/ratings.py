"""Numbers from judges and metrics, on any scale and with gaps."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam._base.verdicts import InputError, Verdict, listing
from bayes_decontam.inputs.index import RowIndex
from bayes_decontam.inputs.spelling import is_blank, is_failure, is_no_answer

MOST_RATERS = 256
_USUAL_SCALES = (0, 1), (1, 5), (0, 10), (0, 100)
_MOST_STEPS = 10
_GOLDEN = (5**0.5 - 1) / 2


def as_table(ratings: Any) -> Any:
    """A mapping from each judge to its ratings as a table, and all else as it is."""
    return pd.DataFrame(ratings) if isinstance(ratings, Mapping) else ratings


def read_ratings(ratings: Any, index: RowIndex) -> tuple[pd.DataFrame, Verdict]:
    """A column of numbers for each judge that tells rows apart, with NaN where it gave none."""
    table = pd.DataFrame(index.select(ratings, "ratings")).reset_index(drop=True)
    if table.shape[1] > MOST_RATERS or not table.columns.map(str).is_unique:
        raise InputError(f"ratings takes up to {MOST_RATERS} columns, each with its own name.")
    table = pd.DataFrame(
        {str(name): numbers(own, f"ratings of {name}") for name, own in table.items()}
    )
    if len(constant := table.columns[table.nunique() < 2]):
        message = f"The ratings of {listing(constant)} are all alike, and were left out."
        return table.drop(columns=constant), Verdict("ratings", "note", message)
    return table, Verdict("ratings", "pass", "Every column of ratings is used.")


def numbers(column: pd.Series, what: str) -> FloatArray:
    """NaN stands for a blank, and for a judge that failed."""
    found = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    words = column[np.isnan(found)].dropna().unique()
    if stray := [w for w in words if not (is_blank(w) or is_no_answer(w) or is_failure(w))]:
        raise InputError(f"The {what} hold {listing(stray, 3)}. Write numbers, or leave a gap.")
    return np.where(np.isfinite(found), found, np.nan)


def normal_scores(ratings: FloatArray, toward: FloatArray | None = None) -> FloatArray:
    """Each column by its ranks, and turned so that it rises with `toward`, or with the others."""
    table = pd.DataFrame(ratings)
    scores = ndtri(((table.rank() - 0.5) / table.count()).to_numpy(np.float32))
    scores = (scores - np.nanmean(scores, axis=0)) / (np.nanstd(scores, axis=0) + 1e-9)
    filled = np.nan_to_num(scores)
    if toward is None:
        lean = np.linalg.eigh(filled.T @ filled)[1][:, -1]
        # Most columns run the right way; of two that differ, the first.
        lean *= np.sign(np.sign(lean).sum() + np.sign(lean[0]) / 2)
    else:
        lean = (toward - toward.mean()) @ filled
    return np.asarray(np.where(lean < 0, -scores, scores))


def mean_score(scores: FloatArray) -> FloatArray:
    """The mean of each row's `normal_scores`, with a deviation of 1. A row with none has 0."""
    mean = np.nansum(scores, axis=1) / np.maximum(np.isfinite(scores).sum(axis=1), 1)
    return np.asarray(mean / (mean.std() + 1e-9), dtype=np.float32)


def grid_step(values: FloatArray) -> float:
    """A round step that cuts the scale of these numbers into ten parts at most."""
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    low, high = next((s for s in _USUAL_SCALES if s[0] <= low and high <= s[1]), (low, high))
    least = max(high - low, 1e-9) / _MOST_STEPS
    steps = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(least))
    return float(f"{steps[steps >= least * 0.999][0]:.1g}")


def rounded_fairly(values: FloatArray, step: float, row: IntArray) -> FloatArray:
    """To one of the two nearest multiples of `step`, with the odds that keep every mean."""
    chance = 1e-6 + (1 - 2e-6) * (row * _GOLDEN % 1)
    return on_grid(np.floor(values / step + chance), step)


def on_grid(multiples: Any, step: float) -> FloatArray:
    """These multiples of `step`, without the last digits' error that would tell equals apart."""
    return np.asarray(np.round(np.asarray(multiples) * step, 12) + 0.0)
