"""Event weights, and the number of rows that each line stands for."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import BoolArray, FloatArray, IntArray, own_rng
from bayes_decontam._base.verdicts import InputError, listing
from bayes_decontam.inputs.index import RowIndex
from bayes_decontam.inputs.labels import Labels

MOST_ROWS = 10**12
"""The largest sum of frequencies. Beyond it, double precision blurs a likelihood."""
# Frequencies are expanded to learn from, but only this far, as copies teach little.
_MOST_EXPANDED = 20_000
# The heaviest rows, with this share of the weight, are kept for sure, or few others would be.
_CAPPED_MASS = 0.2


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

    @property
    def variance_factor(self) -> float:
        """How many rows carry the information of one, over the whole sample."""
        return float(self.frequency.sum() / self.effective_size)

    @property
    def unweighted(self) -> "Weights":
        """The frequencies alone."""
        return Weights(np.sign(self.frequency), self.frequency)

    def sample(self, part: IntArray | None = None, keys: IntArray | None = None) -> IntArray:
        """Positions of lines that make a plain sample, for steps that take no weights.

        Rows are kept in proportion to their weights, each at most once, so they stay independent.
        Each `part`, such as a label, keeps about as many as it is worth. No seed enters, and with
        `keys`, a hash of each line's content, neither does the order of the lines.
        """
        part = np.zeros(len(self.weight), np.intp) if part is None else part
        most = max(int(np.count_nonzero(self.frequency)), _MOST_EXPANDED)
        order = np.lexsort((self.weight, part))
        totals = np.bincount(part, self.mass)
        marks = np.cumsum(totals) - _CAPPED_MASS * totals
        heavy = self.weight[order].take(
            np.searchsorted(np.cumsum(self.mass[order]), marks), mode="clip"
        )
        kept = self.frequency * np.minimum(self.weight / (heavy[part] + 1e-300), 1)
        kept *= min(1.0, most / float(kept.sum()))
        # Even steps through the parts leave none of them out by luck.
        if keys is None:
            order = np.lexsort((own_rng(0).random(len(part)), part))
        else:
            order = np.lexsort((self.frequency, self.weight, keys, part))
        times = np.diff(np.floor(np.cumsum(kept[order]) + 0.5), prepend=0).astype(np.intp)
        return np.sort(np.repeat(order, times))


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


def weights_of_labels(
    labels: Labels, index: RowIndex, sample_weight: Any, frequencies: Any, *, apart: bool = False
) -> Weights | None:
    """The weights of labelled rows; None if every row counts once.

    With `apart`, each label is a sample of its own, whose weights have a scale of their own.
    """
    if sample_weight is None and frequencies is None:
        return None
    weights = read_weights(index, sample_weight, frequencies)
    present, mass = (np.bincount(labels.given, each) for each in (None, weights.mass))
    if len(empty := np.flatnonzero((present > 0) & (mass == 0))):
        raise InputError(
            f"No row with the label {listing(labels.classes[empty])} counts: each has a "
            "sample_weight or a frequency of 0. Drop those rows, or give some a positive one."
        )
    if apart:
        scale = (np.bincount(labels.given, weights.frequency) / mass)[labels.given]
        weights = Weights(
            (weights.weight * scale).astype(np.float32).astype(float), weights.frequency
        )
    return None if (weights.weight == 1).all() and (weights.frequency == 1).all() else weights


def stack_by_sample(what: str, values: Any, samples: Mapping[Any, Any], filler: Any = None) -> Any:
    """One value for each row of the stacked samples, from a mapping of sample to values.

    Without a `filler`, every sample needs some. Anything but a mapping is returned as it is.
    """
    if not isinstance(values, Mapping):
        return values
    needed = samples if filler is None else ()
    if odd := [name for name in (*values, *needed) if (name in values) != (name in samples)]:
        raise InputError(
            f"{what} and the samples differ in {listing(odd)}. Give it values for each of "
            f"{listing(samples)}."
        )
    columns = []
    for name, rows in samples.items():
        n_rows = rows.shape[0] if hasattr(rows, "shape") else len(rows)
        own = values[name] if name in values else np.full(n_rows, filler)
        selected = RowIndex.of((rows,), n_rows).align(own, f"values of {what} for {name!r}")
        columns.append(pd.Series(selected.ravel()))
    return pd.concat(columns).to_numpy()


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
