"""Results in plain words."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from bayes_decontam._base.verdicts import Checks
from bayes_decontam.model.assumptions import ASSUMPTIONS
from bayes_decontam.results.summary import interval

if TYPE_CHECKING:
    from bayes_decontam.results.fit import Fit

_MOST_LABELS = 12


def percent_range(variable: xr.DataArray) -> str:
    """The 90% interval of one share, as "12.3% to 15.0%"."""
    lower, upper = interval(variable)
    return f"{float(lower):.1%} to {float(upper):.1%}"


def share_in_words(draws: xr.DataArray) -> str:
    """The mean and 90% interval of one share, as "13.6% (12.3% to 15.0%)"."""
    return f"{float(draws.mean()):.1%} ({percent_range(draws)})"


def answer(fit: Fit) -> list[str]:
    """The paragraphs that answer "how wrong are my labels?", with what each rests on."""
    narrow = fit.posterior_under("class-conditional")["noise_rate"]
    wide = fit.posterior_under("hard-cases")["noise_rate"]
    n_verified = fit.data.n_verified
    if not fit.data.informative and not n_verified:
        return [
            "These data do not identify the noise: the scores say nothing usable about the "
            f"labels. The range of {percent_range(narrow)} wrong labels is the prior's alone. "
            "Mend the scores, or verify some rows."
        ]
    if_narrow = (
        f"If {ASSUMPTIONS['class-conditional']} (class-conditional noise), "
        f"{float(narrow.median()):.1%} of the labels are wrong (90% interval "
        f"{percent_range(narrow)})."
    )
    if_wide = f"If {ASSUMPTIONS['hard-cases']} (hard cases), as when people or rules made them, "
    if n_verified:
        if_wide += (
            f"{float(wide.median()):.1%} are wrong (90% interval {percent_range(wide)}), given "
            f"the {n_verified:,} verified rows."
        )
    else:
        if_wide += (
            f"the range is {percent_range(wide)}. Even that misses a mistake so regular that the "
            "scorer learns it too. Only verified rows can tell: plan an audit."
        )
    if fit.noise == "class-conditional":
        return [if_narrow, if_wide]
    return [f"{if_wide} This fit uses hard cases" + _why_hard_cases(fit)]


def _why_hard_cases(fit: Fit) -> str:
    asked = fit.assumptions.noise == "hard-cases"
    return ", as asked." if asked else ", since it has verified rows."


def heading(fit: Fit) -> str:
    """What was fitted, in one line."""
    return (
        f"{fit.data.counts.sum():,} rows, {len(fit.classes)} classes; {fit.noise} noise, "
        f"{fit.support} Π, sampled by {fit.idata.attrs['method']}."
    )


def label_lines(fit: Fit) -> list[str]:
    """One line for each of the worst labels."""
    posterior = fit.posterior_under(fit.noise)
    contamination = posterior["contamination"]
    pi = posterior["pi"].mean(("chain", "draw")).to_numpy()
    medians = contamination.median(("chain", "draw")).to_numpy()
    hard_cases = fit.posterior_under("hard-cases")["contamination"]
    lines = []
    for label in np.argsort(-medians, kind="stable")[:_MOST_LABELS]:
        name = fit.classes[int(label)]
        if fit.assumptions.pure[label]:
            lines.append(f"{name}: pure, as stated")
            continue
        spans = percent_range(contamination[..., label])
        if fit.noise == "class-conditional":
            spans += f"; hard cases {percent_range(hard_cases[..., label])}"
        line = f"{name}: {medians[label]:.1%} wrong ({spans})"
        others = np.where(np.arange(len(pi)) == label, 0, pi[label])
        if len(pi) > 2 and medians[label] > 0.01 and others.max() > 0.6 * others.sum():
            line += f", mostly {fit.classes[int(others.argmax())]}"
        lines.append(line)
    if len(pi) > _MOST_LABELS:
        lines.append(f"and {len(pi) - _MOST_LABELS} labels with less noise: see summary()")
    return lines


def describe(fit: Fit) -> str:
    """The printout of a fit."""
    paragraphs = [textwrap.fill(text, 96) for text in [heading(fit), *answer(fit)]]
    if fit.data.informative or fit.data.n_verified:
        paragraphs.append("\n  ".join(["By label:", *label_lines(fit)]))
    # With nothing verified, the answer has already said what that check would.
    said = () if fit.data.n_verified else ("verified_rows",)
    checks = Checks(verdict for verdict in fit.verdicts if verdict.name not in said)
    return "\n\n".join([*paragraphs, "\n".join(verdict_lines(checks))])


def verdict_lines(checks: Checks) -> list[str]:
    """The end of a printout: whether any check failed, then the failures and the notes."""
    state = "No check failed." if checks.ok else "Doubt this answer. Failed checks come first:"
    notes = [verdict for verdict in checks.values() if verdict.status == "note"]
    return [state] + [
        textwrap.fill(f"[{v.status}] {v}", 96, initial_indent="  ", subsequent_indent="    ")
        for v in [*checks.failed, *notes]
    ]
