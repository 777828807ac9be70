"""What the results of partial labels and of crowds have in common."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from bayes_decontam._base.verdicts import InputError
from bayes_decontam.results.result import Result, share_in_words
from bayes_decontam.sampling.quantities import DRAW_DIMS
from bayes_decontam.sampling.settings import check_sizes

MAX_STORED_VALUES = 100_000_000
_DOUBT = 0.9


@dataclass(frozen=True, eq=False, repr=False)
class WeakFit(Result):
    """A result that holds each row's class probabilities."""

    _probabilities: pd.DataFrame

    def label_probabilities(self) -> pd.DataFrame:
        """Return P(true class | all that is known of the row), averaged over the posterior.

        Returns
        -------
        pandas.DataFrame
            A row for each input row and a column for each class. ``.idxmax(axis=1)`` gives the
            likeliest classes.
        """
        return self._probabilities.copy()

    def _class_lines(self) -> list[str]:
        """The lines of the printout on the true classes."""
        confidence = self._probabilities.to_numpy().max(axis=1)
        shares = self._posterior["prevalence"]
        return [
            "True class shares:",
            *listed_estimates(shares, np.argsort(-shares.mean(DRAW_DIMS).to_numpy())),
            f"If the model holds, the likeliest class is right for {confidence.mean():.1%} of the "
            f"rows; for {np.sum(confidence < _DOUBT):,} its probability is under {_DOUBT:.0%}.",
            "Ranges are 90% intervals.",
        ]


def listed_estimates(draws: xr.DataArray, order: np.ndarray, most: int = 10) -> list[str]:
    """One line for each of the first entries, in this order, of a vector of shares."""
    names = draws[draws.dims[-1]].to_numpy()
    lines = [f"  {names[at]}: {share_in_words(draws[..., at])}" for at in order[:most]]
    return lines + [f"  and {len(order) - most:,} more"] * (len(order) > most)


def check_storage(values_per_draw: int, draws: int, chains: int, what: str, remedy: str) -> None:
    """Refuse a posterior that is too large to hold, before any work is done."""
    check_sizes(draws, chains)
    if values_per_draw * draws * chains > MAX_STORED_VALUES:
        raise InputError(
            f"{what} make {values_per_draw * draws * chains:,} values in {chains * draws:,} draws, "
            f"and the limit is {MAX_STORED_VALUES:,}. Ask for fewer draws, or {remedy}."
        )
