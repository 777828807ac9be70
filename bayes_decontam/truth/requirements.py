"""What must hold of the systems' scores, and whether it does."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import FloatArray
from bayes_decontam._base.verdicts import InputError, listing

type Answer = Literal["yes", "no", "cannot tell"]

SURE, SURE_OF_BEST = 0.95, 0.9
"""The probability that settles a requirement, and that of being the best."""
FEWEST_VERIFIED = 25
"""With fewer, the answer is mostly what other data sets were like, which settles nothing."""

_NUMBER = r"(?:\d+\.?\d*|\.\d+)%?"
_FORMS = "'new >= 0.8', 'new >= old - 0.02', or '>= 0.8' for every system"


class Requirements(NamedTuple):
    """Each holds if ``contrast @ scores >= least``."""

    contrasts: FloatArray
    least: FloatArray
    sure: float = SURE

    @classmethod
    def read(cls, require: str | Sequence[str], systems: pd.Index) -> Self:
        """From one or more texts such as "new >= old - 0.02"."""
        texts = [require] if isinstance(require, str) else list(require)
        if not texts or not all(isinstance(text, str) for text in texts):
            raise InputError(f"require must be text, such as {_FORMS}.")
        parts = [_read(text, [str(name) for name in systems]) for text in texts]
        contrasts, least = map(np.concatenate, zip(*parts, strict=True))
        return cls(contrasts, least)

    @classmethod
    def best(cls, scores: FloatArray) -> Self:
        """That the system which is best in most of these draws is no worse than any other."""
        if (n_systems := scores.shape[1]) < 2:
            raise InputError('target="best" needs two or more systems. Fit with by= or pairs=.')
        leader, each = np.bincount(scores.argmax(axis=1)).argmax(), np.eye(n_systems)
        contrasts = each[leader] - np.delete(each, leader, axis=0)
        return cls(contrasts, np.zeros(n_systems - 1), SURE_OF_BEST)

    def margins(self, scores: FloatArray) -> FloatArray:
        """By how much each holds, with shape (draws, requirements)."""
        return np.asarray(scores @ self.contrasts.T - self.least + 1e-12)

    def in_doubt(self, scores: FloatArray) -> FloatArray:
        """One contrast that weighs each system as far as it may change the outcome."""
        margins = self.margins(scores)
        decisive = margins == margins.min(axis=1, keepdims=True)
        doubt = (decisive * (0.02 + (margins < 0))).mean(axis=0)
        signs = np.sign(doubt @ self.contrasts)
        return np.asarray(signs * np.sqrt(doubt @ self.contrasts**2 / doubt.sum()))


def answer_of(probability: float, sure: float = SURE) -> Answer:
    """From the probability that the requirements hold."""
    return "yes" if probability >= sure else "no" if probability <= 1 - SURE else "cannot tell"


def _read(text: str, names: list[str]) -> tuple[FloatArray, FloatArray]:
    # A system's name may itself hold a sign, as the slice "<10 words" does.
    named = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    match = re.fullmatch(rf"({named}|.*?)\s*([<>]=?|[≤≥])(.*)", text.strip(), re.DOTALL)
    if match is None:
        raise InputError(f"The requirement {text!r} compares nothing. Write it as {_FORMS}.")
    left, right, each = match[1].strip(), match[3].strip(), np.eye(len(names))

    def system(name: str) -> FloatArray:
        if name not in names:
            raise InputError(
                f"The requirement {text!r} names {name!r}, which is no system or number. The "
                f"systems are {listing(names, 20)}. Write it as {_FORMS}."
            )
        return each[[names.index(name)]]

    contrasts, number = system(left) if left else each, "0"
    if re.fullmatch(f"-?{_NUMBER}", right) and right not in names:
        number = right
    else:
        offset = re.fullmatch(rf"(.*?)\s*([-+])\s*({_NUMBER})", right)
        if offset and right not in names:
            right, number = offset[1], offset[2] + offset[3]
        contrasts = contrasts - system(right)
        contrasts = contrasts[contrasts.any(axis=1)]
    if not len(contrasts):
        raise InputError(f"The requirement {text!r} compares a system with itself. Name another.")
    sign = -1 if match[2][0] in "<≤" else 1
    least = float(number.removesuffix("%")) / (100 if number.endswith("%") else 1)
    return sign * contrasts, np.full(len(contrasts), sign * least)


@dataclass(frozen=True, repr=False)
class Decision:
    """Whether requirements hold. It is true only if the answer is "yes".

    Attributes
    ----------
    answer : {"yes", "no", "cannot tell"}
        Yes at a probability of 0.95, and no at 0.05.
    probability : float
        That all the requirements hold.
    rows_needed : int
        About how many more verified rows would settle it.
    message : str
    """

    answer: Answer
    probability: float
    rows_needed: int
    message: str

    def __bool__(self) -> bool:
        return self.answer == "yes"

    def __repr__(self) -> str:
        return self.message
