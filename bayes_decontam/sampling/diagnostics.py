"""Whether the sampler can be trusted."""

from collections.abc import Iterable

import numpy as np
import xarray as xr

from bayes_decontam._base.arrays import FloatArray
from bayes_decontam._base.verdicts import Verdict
from bayes_decontam.sampling.measures import bulk_ess, rank_rhat

GOOD_ESS, GOOD_RHAT = 400, 1.01
LEAST_ESS, MOST_RHAT = 100, 1.05


def ess_and_rhat(variable: xr.DataArray) -> tuple[FloatArray, FloatArray]:
    """Bulk ESS and R-hat of each entry, flattened; NaN for constants, and R-hat for one chain."""
    ordered = variable.transpose(..., "chain", "draw").to_numpy()
    entries = ordered.reshape(-1, *ordered.shape[-2:])
    ess, rhat = np.full((2, len(entries)), np.nan)
    varies = np.ptp(entries, axis=(1, 2)) > 1e-12
    if varies.any() and entries.shape[2] >= 4:
        with np.errstate(invalid="ignore", divide="ignore"):
            ess[varies] = bulk_ess(entries[varies])
            if entries.shape[1] > 1:
                rhat[varies] = rank_rhat(entries[varies])
    return ess, rhat


def convergence_verdict(idata: xr.DataTree, var_names: Iterable[str]) -> Verdict:
    """Judge R-hat and bulk ESS of these variables, and the divergences."""
    posterior = idata["posterior"].to_dataset()
    measured = [ess_and_rhat(posterior[name]) for name in var_names]
    all_ess, all_rhat = (np.concatenate(parts) for parts in zip(*measured, strict=True))
    known = "sample_stats" in idata.children
    statistics = idata["sample_stats"].to_dataset() if known else xr.Dataset()
    none = np.zeros((posterior.sizes["chain"], posterior.sizes["draw"]), dtype=bool)
    diverging = np.asarray(statistics.get("diverging", none))
    ess = np.nan_to_num(np.fmin.reduce(all_ess), nan=diverging.size)
    rhat = np.fmax.reduce(all_rhat)
    message = (
        f"R-hat is {'undefined' if np.isnan(rhat) else f'at most {rhat:.3f}'}, bulk ESS is at "
        f"least {ess:.0f}"
    )
    if "diverging" in statistics:
        message += f", and {diverging.sum()} of {diverging.size} draws diverged"
    message = f"{message}. {statistics.attrs.get('fallback', '')}".rstrip()
    remedy = "Sample again with more draws, and at least two chains."
    if diverging.any():
        remedy = "Divergences mean that part of the posterior was missed; more draws do not help."
        remedy += " Try another seed, and trust the answer only if the two agree."
    if rhat > MOST_RHAT or ess < LEAST_ESS or diverging.mean() > 0.01:
        return Verdict("convergence", "fail", f"The chains have not converged. {message}", remedy)
    if not rhat <= GOOD_RHAT or ess < GOOD_ESS or diverging.any():
        return Verdict("convergence", "note", message, remedy)
    return Verdict("convergence", "pass", message)
