"""Event weights, and the number of rows that each line stands for."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import BoolArray, FloatArray
from bayes_decontam._base.verdicts import InputError, listing
from bayes_decontam.inputs.index import RowIndex

MOST_ROWS = 10**12
"""The largest sum of frequencies. Beyond it, double precision blurs a likelihood."""


@dataclass(frozen=True, eq=False)
class Weights:
    """How much each line of a sample counts.

    Attributes
    ----------
    weight : array of shape (lines,)
        The weight of each of the line's rows. The mean over all rows is 1.
    frequency : array of shape (lines,)
        How many independent rows the line stands for; 0 where the weight is.
    """

    weight: FloatArray
    frequency: FloatArray

    @property
    def mass(self) -> FloatArray:
        """Each line's sum of weights."""
        return self.weight * self.frequency

    @property
    def effective_size(self) -> float:
        """How many rows of equal weight would be as informative (Kish)."""
        return float(self.mass.sum() ** 2 / (self.mass @ self.weight))


def read_weights(
    index: RowIndex, sample_weight: Any = None, frequencies: Any = None, *, of: str = ""
) -> Weights:
    """Check both arguments, align them with the labelled rows, and remove the weights' scale.

    `of` names the sample in a refusal, where there are several.
    """
    sample = f" of {of!r}" if of else ""
    weight = _numbers(sample_weight, index, f"sample_weight{sample}")
    what = f"frequencies{sample}"
    frequency = _numbers(frequencies, index, what)
    remedy = "A frequency is a count of rows; pass weights as sample_weight."
    _refuse(frequency % 1 != 0, index, f"{what} holds fractions", remedy)
    if frequency.max() > MOST_ROWS or frequency.sum() > MOST_ROWS:
        raise InputError(f"The {what} add up to more than the limit of {MOST_ROWS:,}. {remedy}")
    counted = (weight > 0) & (frequency > 0)
    if not counted.any():
        raise InputError(
            f"No row{sample} counts: each has a sample_weight or a frequency of 0. Give some "
            "rows a positive one."
        )
    frequency, weight = frequency * counted, weight * counted / weight[counted].max()
    weight /= weight @ frequency / frequency.sum()
    # Rounded, so that weights in other units give the very same result under one seed.
    return Weights(weight.astype(np.float32).astype(float), frequency)


def _numbers(values: Any, index: RowIndex, what: str) -> FloatArray:
    if values is None:
        return np.ones(len(index.labelled_names))
    selected = index.select(values, f"values of {what}")
    if selected.shape[1:] not in ((), (1,)):
        raise InputError(f"{what} must hold one number a row, but has shape {selected.shape}.")
    column = pd.Series(np.ravel(selected))
    _refuse(column.isna().to_numpy(), index, f"{what} is missing", "Fill it in, or drop the rows.")
    if column.dtype.kind in "cmM":
        raise InputError(f"{what} must hold real numbers, not {column.dtype}.")
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    _refuse(np.isnan(numbers), index, f"{what} is not a number", "Correct it, or drop the rows.")
    _refuse(np.isinf(numbers), index, f"{what} is infinite", "Correct it, or drop the rows.")
    _refuse(
        numbers < 0,
        index,
        f"{what} is negative",
        "A sample must be a distribution: pass rows from before any subtraction, or reweight "
        "them so that none is negative.",
    )
    return numbers


def _refuse(faulty: BoolArray, index: RowIndex, fault: str, remedy: str) -> None:
    if faulty.any():
        rows = listing(index.labelled_names[faulty])
        raise InputError(f"{fault} in {faulty.sum():,} of the rows ({rows}). {remedy}")
