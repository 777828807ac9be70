"""Checks of the class-conditional model's assumptions against its own posterior."""

import numpy as np
import xarray as xr
from scipy.special import xlogy

from bayes_decontam._base.arrays import FloatArray
from bayes_decontam._base.verdicts import Verdict, listing
from bayes_decontam.data import Data
from bayes_decontam.results.predictive import label_probabilities, replicated_draws
from bayes_decontam.sampling.draws import Draws

_VERIFY = "Verified rows make this matter less."


def predictive_verdict(data: Data, draws: Draws, replicated: xr.DataArray) -> Verdict:
    """Compare the deviance of the counts with that of their posterior predictive replicates."""
    counts = data.effective_counts
    expected = counts.sum(axis=-1, keepdims=True) * label_probabilities(
        replicated_draws(data, draws)
    )
    replicates = replicated.to_numpy().reshape(expected.shape)
    cells = (1, 2, 3)
    floored = np.maximum(expected, 1e-12)
    observed, simulated = (xlogy(n, n / floored).sum(axis=cells) for n in (counts, replicates))
    p_value = np.mean(simulated >= observed)
    gaps = np.abs(counts - expected) - np.abs(replicates - expected)
    misplaced = gaps.sum(axis=cells).mean() / (2 * counts.sum())
    name = "predictive_fit"
    if p_value >= 0.005:
        return Verdict(
            name, "pass", f"The model reproduces the labels by cell (p = {p_value:.2f})."
        )
    found = f"The model misplaces {misplaced:.1%} of the labels beyond chance (p < 0.005)"
    # With enough rows every model is rejected, so the size of the misfit decides.
    if misplaced < 0.01:
        return Verdict(name, "note", f"{found}, which is little.")
    return Verdict(
        name,
        "fail",
        f"{found}, so wrong labels probably depend on the features.",
        f"Rely on the hard-cases range, not on the class-conditional interval. {_VERIFY}",
    )


def irreducibility_verdict(data: Data, draws: Draws) -> Verdict:
    """Whether the top rungs level off, which is all that tells noise from overlap."""
    top = np.median(draws.impurity[:, :, -1], axis=0)
    name = "irreducibility"
    if top.max() <= 0.02:
        return Verdict(name, "pass", "Every ladder levels off, so each class has rows of its own.")
    serious = top.max() > 0.08
    return Verdict(
        name,
        "fail" if serious else "note",
        f"The ladders of {listing(data.classes[top > (0.08 if serious else 0.02)])} have not "
        f"levelled off: up to {top.max():.0%} of a top rung is of other classes. Overlap is then "
        "hard to tell from noise, and the answer leans on the prior.",
        f"Use better features or a better scorer. {_VERIFY}",
    )


def beliefs_verdict(data: Data, pi: FloatArray, beliefs: FloatArray) -> Verdict:
    """Whether the posterior has left a range that the user stated; see `Prior.intervals`."""
    believed = np.where(np.eye(len(beliefs)), 1 - pi, pi)
    lower, upper = np.quantile(believed, [0.05, 0.95], axis=0)
    missed = ((upper < beliefs[..., 0]) | (lower > beliefs[..., 1])).any(axis=1)
    if not missed.any():
        return Verdict("beliefs", "pass", "The posterior overlaps every stated range.")
    return Verdict(
        "beliefs",
        "fail",
        f"The data contradict the stated belief about {listing(data.classes[missed])}, and the "
        "posterior is a compromise between the two.",
        "Fit without that belief to see what the data say.",
    )


def sensitivity_verdict(idata: xr.DataTree) -> Verdict:
    """ArviZ's power-scaling sensitivity of the noise rate to the prior and to the likelihood."""
    from arviz_stats.base import array_stats

    name = "prior_sensitivity"
    rate = idata["posterior"].to_dataset()["noise_rate"].to_numpy().reshape(1, -1)
    if rate.size < 100 or np.ptp(rate) < 1e-12:
        return Verdict(name, "note", "The draws are too few or too alike to weigh the prior.")

    def sensitivity(log_density: xr.DataArray) -> float:
        flat = log_density.to_numpy().ravel()
        lower, upper = (
            np.exp(array_stats.power_scale_lw(flat, alpha=alpha)) for alpha in (0.99, 1.01)
        )
        weights = [(w / w.sum()).reshape(1, -1) for w in (lower, upper)]
        return float(array_stats.power_scale_sense(rate, *weights, 0.99, 1.01))

    prior = sensitivity(idata["log_prior"].to_dataset()["parameters"])
    likelihood = sensitivity(idata["log_likelihood"].to_dataset()["labels"].sum("batch"))
    found = (
        f"The noise rate's sensitivity is {prior:.2f} to the prior and {likelihood:.2f} to the "
        "likelihood"
    )
    if prior <= 0.15:
        return Verdict(name, "pass", f"{found}.")
    return Verdict(
        name,
        "fail" if prior > 0.6 else "note",
        f"{found}: the prior has a say in the answer.",
        f"Check any beliefs passed as prior, or add rows. {_VERIFY}",
    )
