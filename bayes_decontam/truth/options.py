"""The two noise models by name, and the check of an option's value."""

from collections.abc import Collection
from typing import Literal

from bayes_decontam.verdicts import InputError

type Noise = Literal["class-conditional", "hard-cases"]

ASSUMPTIONS = {
    "class-conditional": "the chance of a wrong label depends on the true class alone",
    "hard-cases": "labels may go wrong more often on the rows that are hard to classify",
}


def require_one_of(option: str, value: object, choices: Collection[str]) -> None:
    """Refuse a value that is not among the choices."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{option} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
