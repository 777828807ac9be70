"""Results in plain words."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from bayes_decontam._base.verdicts import Checks, Verdict, count
from bayes_decontam.model.assumptions import ASSUMPTIONS
from bayes_decontam.results.summary import interval

if TYPE_CHECKING:
    from bayes_decontam.results.about_rows import AboutRows
    from bayes_decontam.results.fit import Fit

_CHECKERS = 5
_READINGS = ("mended", "picked", "only_suspects")
_UNSETTLED = "The computation has not settled, so another run may give other figures."
_MISFIT = "The labels do not behave as class-conditional noise would, so doubt the figures for it."
TECHNICAL = {
    "convergence": _UNSETTLED,
    "truth_convergence": _UNSETTLED,
    "recoverability": _MISFIT,
    "predictive_fit": _MISFIT,
    "ladder_order": _MISFIT,
    "flows": _MISFIT,
    "irreducibility": "The classes overlap so much that wrong labels may pass for hard rows.",
    "prior_sensitivity": "The class-conditional figures lean on assumptions more than on the data.",
}
"""The checks whose messages are for specialists, and what a failure means to everyone else."""


def percent_range(variable: xr.DataArray) -> str:
    """The 90% interval of one share, as "12.3% to 15.0%"."""
    lower, upper = interval(variable)
    return f"{float(lower):.1%} to {float(upper):.1%}"


def share_in_words(draws: xr.DataArray) -> str:
    """The mean and 90% interval of one share, as "13.6% (12.3% to 15.0%)"."""
    return f"{float(draws.mean()):.1%} ({percent_range(draws)})"


def listed(draws: xr.DataArray, order: np.ndarray, most: int = 10) -> list[str]:
    """One line for each of the first entries, in this order, of a vector of shares."""
    names = draws[draws.dims[-1]].to_numpy()
    lines = [f"  {names[at]}: {share_in_words(draws[..., at])}" for at in order[:most]]
    return lines + [f"  and {len(order) - most:,} more"] * (len(order) > most)


def _n_labels(fit: AboutRows) -> int:
    """The rows that the noise rate is a share of: not those on which the judge failed."""
    rows = fit.data.rows
    return int(fit.data.counts.sum() - (0 if rows.failed is None else rows.sizes @ rows.failed))


def answer(fit: Fit) -> list[str]:
    """How many labels are wrong, how sure that is, and what to do next."""
    n_rows, n_verified = _n_labels(fit), fit.data.n_verified
    rate = fit.idata["posterior"].to_dataset()["noise_rate"]
    if fit.data.prior_only:
        cause = "there are no features, scores, usable votes or verified rows"
        if fit.data.scored:
            cause = "the scores say nothing usable about the labels"
        return [
            f"These data do not identify the noise: {cause}. The interval of {percent_range(rate)} "
            "wrong labels is the prior alone.",
            *next_step(fit, rate),
        ]
    lower, upper = (round(float(end) * n_rows) for end in interval(rate))
    found = f"{percent_range(rate)} of the labels are wrong: {lower:,} to {upper:,} of {n_rows:,}."
    guess, assumed = f"The best guess is {float(rate.median()):.1%}.", ASSUMPTIONS[fit.noise]
    if fit.noise == "class-conditional":
        return [
            f"{found} {guess} This 90% interval assumes, as you stated, that {assumed}.",
            *on_verified_rows(fit),
        ]
    if n_verified:
        sure = f"{guess} This 90% interval rests on {count(n_verified, 'verified row')}"
        found = f"{found} {sure}, and allows that {assumed}."
        return [found, *on_verified_rows(fit), *next_step(fit, rate)]
    sure = "No row is verified, so this 90% interval leans on what other data sets were like."
    lines = [f"{found} {sure} It allows that {assumed}.", *next_step(fit, rate)]
    if fit.data.informative:
        narrow = percent_range(fit.posterior_under("class-conditional")["noise_rate"])
        lines.append(
            f"If you know that {ASSUMPTIONS['class-conditional']}, which is seldom true of people, "
            f'judges or rules, noise="class-conditional" gives {narrow}.'
        )
    return lines


def on_readings(fit: AboutRows) -> list[str]:
    """How the verified rows were taken to have been picked, if that is in doubt."""
    return [f"{v.message} {v.remedy}" for v in fit.verdicts if v.name in _READINGS]


def on_verified_rows(fit: AboutRows) -> list[str]:
    """How they were read, how good the checkers are, and the wrong labels that remain."""
    if not fit.data.n_verified:
        return []
    posterior, n_rows = fit.idata["posterior"].to_dataset(), _n_labels(fit)
    lines = on_readings(fit)
    checkers = "Each verified row has one checker, who is taken to be right."
    if (accuracy := posterior.get("checker_accuracy")) is not None:
        worst = accuracy.sortby(accuracy.mean(("chain", "draw"))).isel(checker=slice(_CHECKERS))
        each = (
            f"{own['checker'].item()} {percent_range(own)}"
            for own in worst.transpose("checker", ...)
        )
        checkers = (
            f"The checkers disagree on {count(len(fit.conflicts()), 'row')}, and the interval "
            "allows for their errors, shared ones too. Their accuracy, lowest first: "
            f"{'; '.join(each)}."
        )
    if "remaining_noise_rate" not in posterior:  # Files of formats 1 and 2 lack it.
        return [*lines, checkers]
    lower, upper = (round(float(e) * n_rows) for e in interval(posterior["remaining_noise_rate"]))
    remain = f"Once the verified rows are fixed, {lower:,} to {upper:,} wrong labels remain."
    return [*lines, f"{checkers} {remain}"]


def next_step(fit: AboutRows, rate: xr.DataArray) -> list[str]:
    """The audit to do next, and what it should do for the interval on this rate."""
    size, width = fit._usual_audit
    if not size:
        return []
    lower, upper = interval(rate)
    rows = count(size, "more row" if fit.data.n_verified else "row")
    return [
        f"Next step: verify {rows} that an audit plan picks. That should narrow the "
        f"interval from {100 * float(upper - lower):.1f} points wide to about {100 * width:.1f}."
    ]


def heading(fit: Fit) -> str:
    """What was fitted, in one line."""
    data, rows = fit.data, fit.data.rows
    parts = [f"{data.counts.sum():,} rows", *[f"{len(fit.classes)} classes"] * (not data.step)]
    if rows.votes is not None:
        parts.append(count(len(rows.votes.voters), "other labeller"))
    if data.slices is not None:
        parts.append(count(len(data.slices), "slice"))
    if data.systems is not None:
        parts.append(f"{len(data.systems):,} systems")
    return f"{title(fit)}: {', '.join(parts)}."


def title(fit: Fit) -> str:
    """What the answer is about."""
    if fit._board is not None and len(fit._board) > 1:
        return "Leaderboard"
    return "True scores" if fit.data.stand_in else "Label noise"


def method(fit: Fit) -> str:
    """How it was fitted, for specialists."""
    first = f"{fit.support} Π, {fit.idata.attrs['method']}"
    if fit.noise == "class-conditional":
        return f"The posterior is the class-conditional model's: {first}."
    how = "NUTS on the verified rows" if fit.data.n_verified else "draws from its prior"
    rests = f" It rests on the class-conditional model: {first}." * fit.data.scored
    return f"The posterior is the truth model's, by {how}.{rests}"


def allowed_for(verdicts: Mapping[str, Verdict], names: Iterable[str]) -> dict[str, Verdict]:
    """These doubts about the first stage become notes, as the answer does not assume it."""
    remedy = "That concerns the first stage, which this answer does not assume."
    doubts = [verdicts[name] for name in names if name in verdicts]
    notes = [Verdict(v.name, "note", v.message, remedy) for v in doubts if not v.ok]
    return {**verdicts, **{note.name: note for note in notes}}


def doubts(checks: Checks) -> list[str]:
    """What the failed checks mean, without the specialists' terms."""
    plain = (TECHNICAL.get(v.name, f"{v.message} {v.remedy}".rstrip()) for v in checks.failed)
    return list(dict.fromkeys(plain))


def verdict_lines(checks: Checks) -> list[str]:
    """The end of a printout: the failed checks, and then the notes."""
    notes = [verdict for verdict in checks.values() if verdict.status == "note"]
    # A note may say that something is untested, which must not stand under an all-clear.
    state = "Limits of this answer:" if notes else "No check failed."
    return [state if checks.ok else "Doubt this answer. Failed checks come first:"] + [
        textwrap.fill(f"[{v.status}] {v}", 96, initial_indent="  ", subsequent_indent="    ")
        for v in [*checks.failed, *notes]
    ]
