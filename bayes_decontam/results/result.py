"""What every result does: print, summarise, check, plot, save and load."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd
import xarray as xr

from bayes_decontam._base.verdicts import Checks, InputError, Verdict
from bayes_decontam.results.summary import select, summarise
from bayes_decontam.results.wording import verdict_lines

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from bayes_decontam.results.fit import Fit


class OtherResultError(InputError, AttributeError):
    """A member of one kind of result was asked of another. `hasattr` still says no."""


class Result(ABC):
    """A posterior and the verdicts on it. ``print`` says it in words.

    Each kind is a frozen dataclass, listed in `saved_types.TYPES`. Its fields are what it saves.

    Attributes
    ----------
    idata : xarray.DataTree
        For ArviZ.
    verdicts : tuple of Verdict
    """

    idata: xr.DataTree
    verdicts: tuple[Verdict, ...]

    # The function that returns this kind, and the title of its plot and its report.
    _made_by: ClassVar[str]
    _title: ClassVar[str]
    # How to get from this kind to what only a `Fit` does, if there is a way.
    _way_to_fit: ClassVar[str] = ""

    @property
    @abstractmethod
    def _main_variables(self) -> list[str]:
        """What `summary` and `plot` show by default."""

    @abstractmethod
    def _describe(self) -> list[str]:
        """A heading, and then the answer line by line."""

    def _tables(self) -> dict[str, pd.DataFrame]:
        """Further tables for a report, by the name of their file. Indexes are not written."""
        return {}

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
        return summarise(select(self._posterior, var_names, self._main_variables), ci_prob)

    def plot(self, *, var_names: Sequence[str] | str | None = None) -> Figure:
        """Draw the leaderboard, or else the `summary`, as a matplotlib figure. `plots` has more."""
        from bayes_decontam import plots

        if var_names is None and (board := getattr(self, "_board", None)) is not None:
            return plots.leaderboard(board)
        return plots.summary(self, var_names=var_names)

    def save(self, path: str | PathLike[str]) -> None:
        """Write one netCDF file, whole or not at all. `load` reads it back."""
        from bayes_decontam.storage import files

        files.write(path, self)

    def _main_summary(self, ci_prob: float) -> pd.DataFrame:
        return summarise(self._posterior[self._main_variables], ci_prob)

    @property
    def _posterior(self) -> xr.Dataset:
        return self.idata["posterior"].to_dataset()

    def __repr__(self) -> str:
        return "\n".join([*self._describe(), "", *verdict_lines(self.check())])

    def _repr_html_(self) -> str:
        from bayes_decontam.report.notebook import printout_html

        return printout_html(self._describe(), self.check())

    if not TYPE_CHECKING:  # A type checker would take it to allow every name.

        def __getattr__(self, name):
            if not name.startswith("_") and not hasattr(type(self), name):
                from bayes_decontam.storage.saved_types import TYPES

                kinds = [kind for kind in TYPES if issubclass(kind, Result)]
                if owners := [k for k in kinds if name in (*dir(k), *k.__dataclass_fields__)]:
                    raise OtherResultError(_refusal(name, owners, self))
            return object.__getattribute__(self, name)


@dataclass(frozen=True, eq=False, repr=False)
class RowClasses(Result):
    """A result that holds each row's class probabilities."""

    idata: xr.DataTree
    verdicts: tuple[Verdict, ...]
    _probabilities: pd.DataFrame

    _way_to_fit = (
        "To audit or evaluate its classes, pass label_probabilities().idxmax(axis=1) to "
        "decontaminate as the labels."
    )

    def label_probabilities(self) -> pd.DataFrame:
        """Return P(true class | all that is known of the row), averaged over the posterior.

        Returns
        -------
        pandas.DataFrame
            A row for each input row and a column for each class. ``.idxmax(axis=1)`` gives the
            likeliest classes.
        """
        return self._probabilities.copy()

    def _tables(self) -> dict[str, pd.DataFrame]:
        return {"label_probabilities": probability_table(self._probabilities)}


def probability_table(probabilities: pd.DataFrame) -> pd.DataFrame:
    """Class probabilities for a file: the row, its likeliest class, and ``p_`` for each class."""
    table = probabilities.add_prefix("p_")
    table.insert(0, "likeliest", probabilities.idxmax(axis=1).to_numpy())
    return table.set_axis(table.index.to_flat_index()).reset_index(names="row")


def load(path: str | PathLike[str]) -> Fit | Any:
    """Read a result of any kind that `save` wrote, in this release or an earlier one.

    It does all that a fresh one does, with two exceptions. A `Fit` keeps the default scorer, and
    common linear models and forests, but not a scorer that only a pickle could hold. One from Dask
    collections keeps a sample of its rows, and refuses what needs them all.
    """
    from bayes_decontam.storage import files

    return files.read(path)


def require_kind(result: object, kinds: type[Result] | tuple[type[Result], ...], call: str) -> None:
    """Refuse what `call` does not apply to, and say what does."""
    if isinstance(result, kinds):
        return
    if isinstance(result, Result):
        raise InputError(_refusal(call, kinds if isinstance(kinds, tuple) else [kinds], result))
    raise InputError(
        f"{call} takes a result, not {type(result).__name__}. Pass what a function such as "
        "decontaminate returned, or read a saved file with load."
    )


def _refusal(call: str, owners: Sequence[type[Result]], result: Result) -> str:
    makers = [owner._made_by for owner in owners]
    methods = [name for name, _ in inspect.getmembers(type(result), inspect.isfunction)]
    return (
        f"{call} needs the result of {' or '.join(makers)}, but this is the result of "
        f"{result._made_by}, which has another model. Use write_report, or one of its methods: "
        f"{', '.join(name for name in methods if not name.startswith('_'))}. "
        f"{result._way_to_fit if 'decontaminate' in makers else ''}"
    ).rstrip()
