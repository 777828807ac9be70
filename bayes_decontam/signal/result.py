"""The result of looking for a signal."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtr, ndtri

from bayes_decontam._base.arrays import Seed, own_rng
from bayes_decontam._base.verdicts import InputError, Verdict, warn_of_failures
from bayes_decontam.inputs.index import RowIndex
from bayes_decontam.results.result import Result
from bayes_decontam.results.summary import interval
from bayes_decontam.signal.spectrum import read_values, signal_spectrum

_NEEDS_SIGNAL = (
    "An upper limit needs a sample of the signal, since any share of on could be a signal that "
    "looks like the background. Pass one, such as a simulation, as signal=."
)


@dataclass(frozen=True, eq=False, repr=False)
class SignalFraction(Result):
    """How much of the on sample is signal. ``print`` says it in words.

    `summary` lists ``fraction``, and ``count`` if `var_names` asks for it.

    Attributes
    ----------
    idata : xarray.DataTree
        For ArviZ. Its posterior holds ``fraction``, the share of signal in on, and ``count``,
        that share of `n_events`. Without a signal sample both are only of the signal that can be
        told from the background, and so are bounds from below.
    significance : float
        The evidence for any signal, in standard deviations, one-sided.
    n_events : float
        The number of on events that were compared.
    """

    idata: xr.DataTree
    verdicts: tuple[Verdict, ...]
    significance: float
    n_events: float
    _limits: pd.DataFrame
    _indexes: dict[str, RowIndex]
    _lines: dict[str, pd.DataFrame]

    _made_by = "signal_fraction"
    _title = "Signal fraction"

    @property
    def p_value(self) -> float:
        """The chance of so much evidence if there is no signal."""
        return float(ndtr(-self.significance))

    def lower_limit(self, level: float = 0.95) -> float:
        """The fraction is at least this. It is 0 unless `p_value` is below ``1 - level``."""
        sigma = _sigma(level)
        return self._limit("lower", sigma) if self.significance > sigma else 0.0

    def upper_limit(self, level: float = 0.95) -> float:
        """The fraction is at most this, under a flat prior; it is close to the CLs limit.

        Raises
        ------
        InputError
            If there was no signal sample, without which no upper limit holds.
        """
        if not self._has_signal_sample:
            raise InputError(_NEEDS_SIGNAL)
        return self._limit("upper", _sigma(level))

    def summary(
        self, ci_prob: float = 0.9, *, var_names: Sequence[str] | str | None = None
    ) -> pd.DataFrame:
        """Tabulate the fraction or the count, as `Result.summary` does.

        A further column, ``reading``, says what a line can be taken for. Without a signal
        sample nothing bounds the signal from above, so ``upper`` is the whole of on.
        """
        table = super().summary(ci_prob, var_names=var_names)
        if not self._has_signal_sample:
            table["upper"] = table.index.map({"fraction": 1.0, "count": self.n_events})
        table["reading"] = self._reading
        return table

    def spectrum(
        self,
        on: Any,
        off: Any,
        *,
        bins: Any = None,
        ci_prob: float = 0.9,
        random_seed: Seed = 0,
    ) -> pd.DataFrame:
        """Count the signal events in bins of any feature, by subtracting the background from on.

        The feature need not have been fitted. Without a signal sample, the counts leave out any
        part of the signal that is spread like the background.

        Parameters
        ----------
        on, off : arrays of shape (events,)
            The feature's value in each row of those samples.
        bins : int or array of edges, optional
            By default about 20, which fit whole numbers and the bins of a histogram.
        ci_prob : float, default 0.9
        random_seed : int or Generator

        Returns
        -------
        pandas.DataFrame
            A row a bin, from ``left`` to ``right``: the events of ``on``, those expected of the
            ``background``, and the ``signal`` with the ends ``lower`` and ``upper`` of its
            interval. A bin's signal may be negative by chance.
        """
        if self._is_mostly_prior:
            warn_of_failures([self.check()["separation"]])
        values = [
            read_values(each, self._indexes[name], name)
            for name, each in (("on", on), ("off", off))
        ]
        fraction = self._posterior["fraction"].to_numpy().ravel()
        lines = self._lines["on"], self._lines["off"]
        edges, observed, draws = signal_spectrum(
            values, lines, fraction, bins, own_rng(random_seed)
        )
        counts = xr.DataArray(self.n_events * draws[None], dims=("chain", "draw", "bin"))
        lower, upper = (end.to_numpy() for end in interval(counts, ci_prob))
        signal = counts.mean(("chain", "draw")).to_numpy()
        on_counts = self.n_events * observed
        table = pd.DataFrame({"left": edges[:-1], "right": edges[1:], "on": on_counts})
        table = table.assign(background=on_counts - signal, signal=signal, lower=lower, upper=upper)
        table.attrs["ci_prob"] = ci_prob
        return table

    def _limit(self, side: str, sigma: float) -> float:
        return float(np.interp(sigma, self._limits.index, self._limits[side]))

    @property
    def _main_variables(self) -> list[str]:
        return ["fraction"]

    @property
    def _has_signal_sample(self) -> bool:
        return "upper" in self._limits

    @property
    def _is_mostly_prior(self) -> bool:
        return self._has_signal_sample and not self.check()["separation"].ok

    @property
    def _reading(self) -> str:
        if self._is_mostly_prior:
            return "mostly the prior"
        if not self.lower_limit():
            return "no evidence of signal"
        return "measurement" if self._has_signal_sample else "lower bound"

    def _tables(self) -> dict[str, pd.DataFrame]:
        evidence = {name: [getattr(self, name)] for name in ("significance", "p_value", "n_events")}
        limits = pd.DataFrame({"level": [0.68, 0.9, 0.95, 0.99]})
        limits["lower_limit"] = limits["level"].map(self.lower_limit)
        if self._has_signal_sample:
            limits["upper_limit"] = limits["level"].map(self.upper_limit)
        return {"evidence": pd.DataFrame(evidence), "limits": limits.assign(reading=self._reading)}

    def _in_words(self, fraction: float) -> str:
        return f"{100 * fraction:.3g}% ({fraction * self.n_events:,.0f} events)"

    def _describe(self) -> list[str]:
        p_value = f"p = {self.p_value:.2g}" if self.p_value > 1e-15 else "p < 1e-15"
        strength = f"{self.significance:.1f}σ ({p_value})"
        found = self.lower_limit() > 0
        lines = [
            f"The signal among {self.n_events:,.0f} on events.",
            f"An excess of {strength}." if found else f"No evidence of a signal: {strength}.",
        ]
        if self._is_mostly_prior:
            lines.append(
                "These data do not measure the fraction: its posterior is mostly the prior."
            )
        elif self._has_signal_sample and found:
            low, middle, high = self._posterior["fraction"].quantile([0.05, 0.5, 0.95]).to_numpy()
            lines.append(
                f"The signal is {self._in_words(middle)}, with a 90% interval from "
                f"{self._in_words(low)} to {self._in_words(high)}."
            )
        elif self._has_signal_sample:
            lines.append(
                f"The signal is at most {self._in_words(self.upper_limit())}, at the 95% level."
            )
        else:
            if found:
                least = self._in_words(self.lower_limit())
                lines.append(f"The signal is at least {least}, at the 95% level.")
            lines.append(_NEEDS_SIGNAL)
        lines.append(
            "This assumes that off holds no signal, and that the background is the same in on and "
            "off, apart from any condition named with by."
        )
        return [textwrap.fill(line, 96) for line in lines]


def _sigma(level: float) -> float:
    if not isinstance(level, Real) or not 0 < level < 1:
        raise InputError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
    return float(ndtri(level))
