"""What the results of partial labels and of crowds have in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Integral

import numpy as np
import pandas as pd
import xarray as xr

from bayes_decontam.verdicts import Checks, InputError

MAX_STORED_VALUES = 100_000_000
_DOUBT = 0.9


@dataclass(frozen=True, eq=False, repr=False)
class WeakFit(ABC):
    """A posterior, the verdicts on it, and each row's class probabilities."""

    idata: xr.DataTree
    _checks: Checks
    _probabilities: pd.DataFrame

    def check(self) -> Checks:
        """Return a verdict for each check; ``.ok`` is true if none failed."""
        return self._checks

    def label_probabilities(self) -> pd.DataFrame:
        """Return P(true class | all that is known of the row), averaged over the posterior.

        Returns
        -------
        pandas.DataFrame
            A row for each input row and a column for each class. ``.idxmax(axis=1)`` gives the
            likeliest classes.
        """
        return self._probabilities.copy()

    @abstractmethod
    def summary(self, ci_prob: float = 0.9) -> pd.DataFrame:
        """Tabulate the posterior, with central intervals of this probability."""

    @abstractmethod
    def _describe(self) -> list[str]:
        """The lines of the printout that are particular to the model."""

    @property
    def _posterior(self) -> xr.Dataset:
        return self.idata["posterior"].to_dataset()

    def __repr__(self) -> str:
        confidence = self._probabilities.to_numpy().max(axis=1)
        shares = self._posterior["prevalence"]
        lines = [
            *self._describe(),
            "True class shares:",
            *listed_estimates(shares, np.argsort(-shares.mean(("chain", "draw")).to_numpy())),
            f"If the model holds, the likeliest class is right for {confidence.mean():.1%} of the "
            f"rows; for {np.sum(confidence < _DOUBT):,} its probability is under {_DOUBT:.0%}.",
            "Ranges are 90% intervals. "
            + ("All checks passed." if self._checks.ok else "Do not take this at face value:"),
            *(f"  [{v.status}] {v}" for v in self._checks.values() if v.status != "pass"),
        ]
        return "\n".join(lines)


def estimate(draws: xr.DataArray) -> str:
    """A share in words: its mean and its central 90%."""
    lower, upper = np.quantile(draws, [0.05, 0.95])
    return f"{float(draws.mean()):.1%} ({lower:.1%} to {upper:.1%})"


def listed_estimates(draws: xr.DataArray, order: np.ndarray, most: int = 10) -> list[str]:
    """One line for each of the first entries, in this order, of a vector of shares."""
    names = draws[draws.dims[-1]].to_numpy()
    lines = [f"  {names[at]}: {estimate(draws[..., at])}" for at in order[:most]]
    return lines + [f"  and {len(order) - most:,} more"] * (len(order) > most)


def check_storage(values_per_draw: int, draws: int, chains: int, what: str, remedy: str) -> None:
    """Refuse a posterior that is too large to hold, before any work is done."""
    for name, value in {"draws": draws, "chains": chains}.items():
        if not isinstance(value, Integral) or value < 1:
            raise InputError(f"{name} must be a positive whole number, not {value!r}.")
    if values_per_draw * draws * chains > MAX_STORED_VALUES:
        raise InputError(
            f"{what} make {values_per_draw * draws * chains:,} values in {chains * draws:,} draws, "
            f"and the limit is {MAX_STORED_VALUES:,}. Ask for fewer draws, or {remedy}."
        )
