"""Refusals, warnings, and the verdicts that a result stores."""

import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Literal, SupportsInt

_WARNING = ContextVar("warning", default=True)


class InputError(ValueError):
    """Input that cannot be used. The message names the cause and the remedy."""


class DecontaminationWarning(UserWarning):
    """A result that should not be taken at face value."""


@dataclass(frozen=True)
class Verdict:
    """The outcome of one check.

    Attributes
    ----------
    name : str
        The check, as a stable identifier such as ``"convergence"``.
    status : {"pass", "note", "fail"}
        A note is a limit worth knowing, which issues no warning.
    message : str
        What was found.
    remedy : str
        What to do about it, if anything.
    """

    name: str
    status: Literal["pass", "note", "fail"]
    message: str
    remedy: str = ""

    @property
    def ok(self) -> bool:
        """False if the check failed."""
        return self.status != "fail"

    def __str__(self) -> str:
        return f"{self.name}: {self.message} {self.remedy}".rstrip()


class Checks(Mapping[str, Verdict]):
    """Verdicts by name. ``ok`` is true when none failed."""

    def __init__(self, verdicts: Iterable[Verdict]) -> None:
        self._verdicts = {verdict.name: verdict for verdict in verdicts}

    def __getitem__(self, name: str) -> Verdict:
        return self._verdicts[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._verdicts)

    def __len__(self) -> int:
        return len(self._verdicts)

    @property
    def failed(self) -> list[Verdict]:
        """The verdicts of the checks that failed."""
        return [verdict for verdict in self.values() if not verdict.ok]

    @property
    def ok(self) -> bool:
        """True if no check failed."""
        return not self.failed

    def __repr__(self) -> str:
        return "\n".join(f"[{verdict.status}] {verdict}" for verdict in self.values())


def warn_of_failures(verdicts: Iterable[Verdict]) -> None:
    """Issue one warning for each failed verdict, pointing at the caller's own code."""
    package = (str(Path(__file__).parents[1]),)
    for verdict in verdicts:
        if not verdict.ok and _WARNING.get():
            warnings.warn(str(verdict), DecontaminationWarning, skip_file_prefixes=package)


@contextmanager
def without_warnings() -> Iterator[None]:
    """For a caller that shows the verdicts itself. Unlike a filter, this spares other threads."""
    token = _WARNING.set(False)
    try:
        yield
    finally:
        _WARNING.reset(token)


def chance(probability: float) -> str:
    """Rounding must not turn a probability into a certainty."""
    if 0.01 <= probability <= 0.99:
        return f"{probability:.0%}"
    return "under 1%" if probability < 0.01 else "over 99%"


def count(n: SupportsInt, noun: str) -> str:
    """As "1 row" or "1,200 rows"."""
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def listing(names: Iterable[Any], most: int = 5) -> str:
    """Quote the first few names for a message."""
    first = [n.item() if type(n).__module__ == "numpy" else n for n in islice(names, most + 1)]
    return ", ".join(map(repr, first[:most])) + (", ..." if len(first) > most else "")


def require_one_of(option: str, value: object, choices: Collection[str]) -> None:
    """Refuse a value that is not among the choices."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{option} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
