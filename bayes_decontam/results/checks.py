"""Checks of the class-conditional model's assumptions against its own posterior."""

import numpy as np
import xarray as xr
from scipy.special import xlogy

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam._base.limits import FULL_MODEL_CLASSES
from bayes_decontam._base.verdicts import Verdict, listing
from bayes_decontam.data import Data
from bayes_decontam.estimate.leaks import agreement_ceiling
from bayes_decontam.estimate.tails import tail_overlap
from bayes_decontam.model.inputs import handful_labels, leaks
from bayes_decontam.sampling.draws import Diagonals
from bayes_decontam.sampling.measures import power_sensitivity

_IRREDUCIBLE, _SENSITIVITY = "irreducibility", "prior_sensitivity"
_VERIFY = "Verified rows make this matter less."
_VERIFY_LEAK = "Verify rows that score highly for such a class but have other labels."
_TOO_ALIKE = "The draws are too few or too alike to weigh the prior."
# With enough rows any gap is significant; a share must also be off by this much.
_LEAST_GAP = 0.005
# A point, and a tenth of the noise rate: about what the intervals by label allow for.
_FLOWS_GAP = 0.01, 0.1


def predictive_verdict(counts: IntArray, chances: FloatArray, replicated: xr.DataArray) -> Verdict:
    """Compare the deviance of the counts with that of their replicates, drawn with `chances`."""
    expected = counts.sum(axis=-1, keepdims=True) * chances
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
        f"Rely on the truth model, not on the class-conditional model. {_VERIFY}",
    )


def irreducibility_verdict(data: Data, draws: Diagonals) -> Verdict:
    """Whether the top rungs level off and are pure, which is all that tells noise from overlap."""
    doubts = [
        doubt
        for check in (_impure_tops, _above_the_ceiling, _heavy_tails, _leak_allowed_for)
        if (doubt := check(data, draws))
    ]
    clear = "Every ladder levels off, so each class has rows of its own."
    # The first failure, or else the first note.
    return min(doubts, key=lambda doubt: doubt.ok, default=Verdict(_IRREDUCIBLE, "pass", clear))


def _impure_tops(data: Data, draws: Diagonals) -> Verdict | None:
    # `class_sizes` speaks for a class of a handful of rows.
    top = np.median(draws.impurity[:, :, -1], axis=0) * ~handful_labels(data)
    if top.max() <= 0.02:
        return None
    serious = top.max() > 0.08
    impure = top > (0.08 if serious else 0.02)
    remedy = f"Use better features or a better scorer. {_VERIFY}"
    if (suspects := impure & leaks(data)).any():
        remedy = (
            f"Either {listing(data.classes[suspects])} is hard to recognise, or it leaks into many "
            f"labels and the noise is understated. {_VERIFY_LEAK}"
        )
    return Verdict(
        _IRREDUCIBLE,
        "fail" if serious else "note",
        f"The ladders of {listing(data.classes[impure])} have not "
        f"levelled off: up to {top.max():.0%} of a top rung is of other classes. Overlap is then "
        "hard to tell from noise, and the answer leans on the prior.",
        remedy,
    )


def _above_the_ceiling(data: Data, draws: Diagonals) -> Verdict | None:
    agreement = np.quantile(draws.agreement, 0.05, axis=0)
    too_clean = agreement > agreement_ceiling(data.effective_counts) + _LEAST_GAP
    if not too_clean.any():
        return None
    return Verdict(
        _IRREDUCIBLE,
        "fail",
        f"The ladders of {listing(data.classes[too_clean])} level off with more wrong labels "
        "than the posterior allows: it takes them for overlap, and may understate the noise.",
        f"Check anything passed as pure or prior. {_VERIFY_LEAK}",
    )


def _heavy_tails(data: Data, draws: Diagonals) -> Verdict | None:
    sizes = data.independent_counts.sum(axis=(1, 2))
    ends = np.quantile(draws.contamination, [0.05, 0.95], axis=0)
    lower, upper = np.average(ends, axis=1, weights=data.label_counts)
    # Overlap can only be mistaken for noise that was found, and wide intervals absorb a little.
    mistaken = min(tail_overlap(data.cells.cuts, data.cells.edges, sizes), float(lower))
    if mistaken <= max((upper - lower) / 4, _LEAST_GAP):
        return None
    return Verdict(
        _IRREDUCIBLE,
        "fail",
        "The scores have heavy tails. If the classes do too, they overlap even among their "
        "surest rows, and some right labels are counted as wrong.",
        f"Take the noise as an upper limit, unless the surest rows are clear cases. {_VERIFY}",
    )


def _leak_allowed_for(data: Data, _: Diagonals) -> Verdict | None:
    if not (leaking := leaks(data)).any():
        return None
    return Verdict(
        _IRREDUCIBLE,
        "note",
        f"Even the surest rows of {listing(data.classes[leaking])} carry many other labels, so "
        "the fit allows for a leak into all of them. If such rows only look like that class, "
        "the noise is overstated.",
        _VERIFY_LEAK,
    )


def beliefs_verdict(data: Data, pi: FloatArray, beliefs: FloatArray) -> Verdict:
    """Whether the posterior has left an interval that the user stated; see `Prior.intervals`."""
    believed = np.where(np.eye(len(beliefs)), 1 - pi, pi)
    lower, upper = np.quantile(believed, [0.05, 0.95], axis=0)
    missed = ((upper < beliefs[..., 0]) | (lower > beliefs[..., 1])).any(axis=1)
    if not missed.any():
        return Verdict("beliefs", "pass", "The posterior overlaps every stated interval.")
    return Verdict(
        "beliefs",
        "fail",
        f"The data contradict the stated belief about {listing(data.classes[missed])}, and the "
        "posterior is a compromise between the two.",
        "Fit without that belief to see what the data say.",
    )


def flows_verdict(by_ladders: float, by_rows: float) -> Verdict:
    """Whether the two steps of the model for many classes find about the same noise rate.

    If the flows find another rate than the ladders did, they cannot be trusted to share it out.
    """
    found = f"By the ladders {by_ladders:.1%} of the labels are wrong, and row by row {by_rows:.1%}"
    if abs(by_rows - by_ladders) <= _FLOWS_GAP[0] + _FLOWS_GAP[1] * by_ladders:
        return Verdict("flows", "pass", f"{found}.")
    return Verdict(
        "flows",
        "fail",
        f"{found}, so the shortcut for many classes may have put wrong rows under other labels.",
        f"Rely on the truth model. Up to {FULL_MODEL_CLASSES} classes, "
        "sample(build_model(data), data) does without the shortcut.",
    )


def set_aside_verdict(option: str) -> Verdict:
    """Say that the shortcut for many classes ran without an option that it cannot serve."""
    return Verdict(
        "shortcut",
        "fail",
        f"{option} needs NUTS on all of Π, which may not converge beyond {FULL_MODEL_CLASSES} "
        "classes. So the class-conditional model was fitted without it.",
        "Leave it out, or call sample(build_model(data, ...), data), which needs up to 9 GB.",
    )


def contraction_verdict(idata: xr.DataTree) -> Verdict:
    """In place of `sensitivity_verdict`, which is mostly chance among thousands of parameters."""
    posterior, prior = (float(idata[group]["noise_rate"].std()) for group in ("posterior", "prior"))
    if prior < 1e-12:
        return Verdict(_SENSITIVITY, "note", _TOO_ALIKE)
    found = f"The noise rate's deviation is {posterior / prior:.2f} times that of its prior"
    return _on_the_prior(posterior / prior, found, note_from=0.3)


def sensitivity_verdict(idata: xr.DataTree) -> Verdict:
    """The power-scaling sensitivity of the noise rate to the prior and to the likelihood."""
    rate = idata["posterior"].to_dataset()["noise_rate"].to_numpy().ravel()
    if rate.size < 100 or np.ptp(rate) < 1e-12:
        return Verdict(_SENSITIVITY, "note", _TOO_ALIKE)

    def sensitivity(log_density: xr.DataArray) -> float:
        return power_sensitivity(rate, log_density.to_numpy().ravel())

    prior = sensitivity(idata["log_prior"].to_dataset()["parameters"])
    likelihood = sensitivity(idata["log_likelihood"].to_dataset()["labels"].sum("batch"))
    found = (
        f"The noise rate's sensitivity is {prior:.2f} to the prior and {likelihood:.2f} to the "
        "likelihood"
    )
    return _on_the_prior(prior, found, note_from=0.15)


def _on_the_prior(weight: float, found: str, note_from: float) -> Verdict:
    if weight <= note_from:
        return Verdict(_SENSITIVITY, "pass", f"{found}.")
    return Verdict(
        _SENSITIVITY,
        "fail" if weight > 0.6 else "note",
        f"{found}: the prior has a say in the answer.",
        f"Check any beliefs passed as prior, or add rows. {_VERIFY}",
    )
