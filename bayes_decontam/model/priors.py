"""What the user believes before seeing the data."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import logit, ndtri

from bayes_decontam._base.arrays import FloatArray
from bayes_decontam._base.verdicts import InputError
from bayes_decontam.inputs.labels import class_position

type Interval = tuple[float, float]

STRUCTURES = ("general", "common-background")


@dataclass(frozen=True, kw_only=True)
class Prior:
    """Beliefs about the noise. Each is a range that holds the truth with probability 90%.

    Parameters
    ----------
    contamination : mapping of label to (low, high), optional
        The share of that label's rows that are wrong. A `low` of 0 means "at most `high`".
    pi : mapping of (given label, true class) to (low, high), optional
        The share of that label's rows that belong to that class. Off the diagonal, it informs
        the class-conditional model only.
    structure : {"general", "common-background"}, default "general"
        With a common background, every label is contaminated by the same mixture of classes,
        each to its own degree. The posterior then also holds ``background`` and ``gamma``.

    Examples
    --------
    >>> prior = Prior(contamination={"gamma": (0.05, 0.2)})
    """

    contamination: Mapping[Hashable, Interval] = field(default_factory=dict)
    pi: Mapping[tuple[Hashable, Hashable], Interval] = field(default_factory=dict)
    structure: Literal["general", "common-background"] = "general"

    def __post_init__(self) -> None:
        if self.structure not in STRUCTURES:
            raise InputError(f"structure must be one of {STRUCTURES}, not {self.structure!r}.")
        for argument, beliefs in {"contamination": self.contamination, "pi": self.pi}.items():
            if not isinstance(beliefs, Mapping):
                raise InputError(f"{argument} must be a mapping to ranges, not {beliefs!r}.")
            for key, interval in beliefs.items():
                if argument == "pi" and not (isinstance(key, tuple) and len(key) == 2):
                    raise InputError(f"A key of pi is (given label, true class), not {key!r}.")
                ends = np.asarray(interval)
                numeric = ends.shape == (2,) and ends.dtype.kind in "fiu"
                if not (numeric and 0 <= ends[0] < ends[1] <= 1):
                    raise InputError(
                        f"The belief about {key!r} is {interval!r}. Give two shares with "
                        "0 <= low < high <= 1, such as (0.05, 0.2). For no contamination at all, "
                        "use pure."
                    )

    def intervals(self, classes: pd.Index) -> FloatArray:
        """The beliefs as an array of shape (given, true, 2), with NaN where there is none.

        The diagonal holds those about the contamination, 1 − π_ℓℓ.
        """
        table = np.full((len(classes), len(classes), 2), np.nan)
        for (given, true), (low, high) in self.pi.items():
            row, column = (class_position(name, classes, "the prior") for name in (given, true))
            table[row, column] = (1 - high, 1 - low) if row == column else (low, high)
        for label, interval in self.contamination.items():
            row = class_position(label, classes, "the prior")
            table[row, row] = interval
        for row, label in enumerate(classes):
            least = np.nansum(np.delete(table[row, :, 0], row))
            if least >= np.fmin(table[row, row, 1], 1):
                raise InputError(
                    f"The beliefs about {label!r} contradict each other: other classes make up "
                    f"at least {least:.0%} of it, more than its contamination allows. Widen one."
                )
        return table


def logit_normal(intervals: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The centre and precision on the logit scale of each 90% interval; zeros for NaN."""
    low, high = intervals[..., 0], intervals[..., 1]
    # An end at 0 or 1 has no logit: stop a thirtieth of the way short of it.
    low, high = (
        logit(np.where(low == 0, high / 30, low)),
        logit(np.minimum(high, 29 / 30 + low / 30)),
    )
    deviation = (high - low) / (2 * ndtri(0.95))
    return np.nan_to_num((low + high) / 2), np.nan_to_num(deviation**-2)
