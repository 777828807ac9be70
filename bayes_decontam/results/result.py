"""What the results of demixing, topics, partial labels and crowds have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd
import xarray as xr

from bayes_decontam._base.verdicts import Checks, Verdict
from bayes_decontam.results.summary import select, summarise
from bayes_decontam.results.wording import percent_range, verdict_lines


@dataclass(frozen=True, eq=False, repr=False)
class Result(ABC):
    """A posterior and the verdicts on it, under the names that `Fit` gives them."""

    idata: xr.DataTree
    verdicts: tuple[Verdict, ...]

    def check(self) -> Checks:
        """A verdict for each check, by name. ``.ok`` is true if none failed."""
        return Checks(self.verdicts)

    def summary(
        self, ci_prob: float = 0.9, *, var_names: Sequence[str] | str | None = None
    ) -> pd.DataFrame:
        """Tabulate the posterior.

        Parameters
        ----------
        ci_prob : float, default 0.9
            The probability of the central intervals.
        var_names : str or sequence of str, optional
            By default the main variables, which the class's docstring lists.

        Returns
        -------
        pandas.DataFrame
            Columns ``mean``, ``sd``, ``lower``, ``upper``, ``ess_bulk`` and ``r_hat``.
        """
        if var_names is None:
            return self._main_summary(ci_prob)
        return summarise(select(self._posterior, var_names), ci_prob)

    @abstractmethod
    def _main_summary(self, ci_prob: float) -> pd.DataFrame:
        """The table that `summary` gives by default."""

    @abstractmethod
    def _describe(self) -> list[str]:
        """A heading, and then the answer line by line."""

    @property
    def _posterior(self) -> xr.Dataset:
        return self.idata["posterior"].to_dataset()

    def __repr__(self) -> str:
        return "\n".join([*self._describe(), "", *verdict_lines(self.check())])

    def _repr_html_(self) -> str:
        from bayes_decontam.report.notebook import printout_html

        return printout_html(self._describe(), self.check())


def share_in_words(draws: xr.DataArray) -> str:
    """The mean and 90% interval of one share, as "13.6% (12.3% to 15.0%)"."""
    return f"{float(draws.mean()):.1%} ({percent_range(draws)})"
