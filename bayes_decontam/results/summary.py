"""Posterior draws as a table."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd
import xarray as xr

from bayes_decontam._base.verdicts import InputError, listing
from bayes_decontam.sampling.diagnostics import ess_and_rhat


def interval(variable: xr.DataArray, ci_prob: float = 0.9) -> tuple[xr.DataArray, xr.DataArray]:
    """The ends of the central interval of each entry."""
    if not 0 < ci_prob < 1:
        raise InputError(f"ci_prob must lie between 0 and 1, such as 0.9, not {ci_prob!r}.")
    tails = [(1 - ci_prob) / 2, (1 + ci_prob) / 2]
    lower, upper = variable.quantile(tails, dim=("chain", "draw"), skipna=False)
    return lower.drop_vars("quantile"), upper.drop_vars("quantile")


def select(
    posterior: xr.Dataset, var_names: Sequence[str] | str, offered: Sequence[str] | None = None
) -> xr.Dataset:
    """The variables that the user named. A refusal lists those `offered`, or else all."""
    names = [var_names] if isinstance(var_names, str) else list(var_names)
    if unknown := [name for name in names if name not in posterior.data_vars]:
        choices = listing(posterior if offered is None else offered, 20)
        raise InputError(f"The posterior has no {listing(unknown)}. Choose from {choices}.")
    return posterior[names]


def summarise(posterior: xr.Dataset, ci_prob: float = 0.9) -> pd.DataFrame:
    """One row for each entry, named as in ArviZ: mean, sd, lower, upper, ess_bulk and r_hat."""
    tables = []
    for name, variable in posterior.data_vars.items():
        mean = variable.mean(("chain", "draw"))
        lower, upper = interval(variable, ci_prob)
        ess, rhat = ess_and_rhat(variable)
        columns = {"mean": mean, "sd": variable.std(("chain", "draw"))}
        columns |= {"lower": lower, "upper": upper}
        entries = product(*(map(str, mean[dim].to_numpy()) for dim in mean.dims))
        index = [f"{name}[{', '.join(entry)}]" if entry else str(name) for entry in entries]
        flat = {column: np.ravel(values) for column, values in columns.items()}
        tables.append(pd.DataFrame(flat | {"ess_bulk": ess, "r_hat": rhat}, index=index))
    table = pd.concat(tables)
    table.attrs["ci_prob"] = ci_prob
    return table
