"""A fit's answer by label, class and slice, as the printout and the pages show it."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from bayes_decontam._base.arrays import IntArray
from bayes_decontam.results import board, wording
from bayes_decontam.results.summary import interval
from bayes_decontam.sampling.quantities import DRAW_DIMS

if TYPE_CHECKING:
    from bayes_decontam.results.fit import Fit

_PRINTED_LINES, _PRINTED_SYSTEMS = 12, 30


@dataclass(frozen=True)
class Line:
    """One entry, with its interval."""

    name: Any
    rows: int | None
    span: str
    remark: str


@dataclass(frozen=True)
class Section:
    """The highest entries of one variable, out of `n_lines`."""

    title: str
    lines: list[Line]
    n_lines: int


def sections(fit: Fit, most: int) -> list[Section]:
    """Nothing if the answer is the prior's alone, since details of it would mislead."""
    if fit.data.prior_only:
        return []
    data, posterior = fit.data, fit.idata["posterior"].to_dataset()

    def section(title: str, name: str, sizes: IntArray | None = None, **at: int) -> Section:
        draws = posterior[name].isel(at)
        if draws.ndim == len(DRAW_DIMS):
            draws = draws.expand_dims(entry=["all rows"], axis=-1)
        names = draws[draws.dims[-1]].to_numpy()
        form = "{:.2f} to {:.2f}" if "grade" in name else "{:.1%} to {:.1%}"
        ends = np.transpose(interval(draws))
        remarks = _remarks(fit, posterior) if name == "contamination" else [""] * len(names)
        # Rounded, or the last bits of a sum would order ties otherwise in a loaded fit.
        order = np.argsort(-draws.mean(DRAW_DIMS).to_numpy().round(9), kind="stable")
        lines = [
            Line(
                names[entry],
                None if sizes is None else int(sizes[entry]),
                form.format(*ends[entry]),
                remarks[entry],
            )
            for entry in order[:most]
        ]
        return Section(title, lines, len(names))

    if data.stand_in:
        return [] if data.step else [section("True class shares", "prevalence")]
    judged = np.bincount(data.rows.given, data.rows.sizes * data.placeholders, len(data.classes))
    found = [
        section("Wrong, by label", "contamination", data.label_counts - judged.astype(int)),
        section("True class shares", "prevalence"),
    ]
    if "mean_grade" in posterior:
        found.append(section("True mean grade", "mean_grade"))
    if data.rows.slice is not None:
        sizes = np.bincount(data.rows.slice, data.rows.sizes).round().astype(int)
        if fit._board is None and len(fit.classes) == 2:
            title = f"True share of {fit.classes[1]}, by slice"
            found.append(section(title, "prevalence_by", sizes, true=1))
        found.append(section("Wrong, by slice", "noise_rate_by", sizes))
    return found


def _remarks(fit: Fit, posterior: xr.Dataset) -> list[str]:
    """For each label: that it is pure, or the class that most of its wrong rows belong to."""
    wrong = posterior["contamination"].mean(DRAW_DIMS).to_numpy()
    if "pi" in posterior:
        pi = posterior["pi"].mean(DRAW_DIMS).to_numpy()
        others = pi * (1 - np.eye(*pi.shape))
        names = np.broadcast_to(fit.true_classes.to_numpy(), pi.shape)
    else:
        others = posterior["pi_rival"].mean(DRAW_DIMS).to_numpy()
        names = posterior["rival_class"].to_numpy()
    one_class = (len(fit.true_classes) > 2) & (wrong > 0.01) & (others.max(axis=1) > 0.6 * wrong)
    mostly = [f"mostly {own[at]}" for own, at in zip(names, others.argmax(axis=1), strict=True)]
    remarks = np.where(fit.assumptions.pure, "pure, as stated", np.where(one_class, mostly, ""))
    return list(remarks)


def printout(fit: Fit) -> str:
    """The verdict first, then the breakdown, and last what is for specialists."""
    doubts = [f"Doubt this answer. {doubt}" for doubt in wording.doubts(fit.check())]
    verdict = [wording.heading(fit), *board.answer(fit), *doubts * (not fit.data.prior_only)]
    paragraphs = [textwrap.fill(text, 96) for text in verdict]
    if fit._board is not None:
        paragraphs.append(board.printed(fit._board, _PRINTED_SYSTEMS))
    paragraphs += [
        textwrap.fill(text, 96) for text in board.on_noise(fit) + board.in_its_place(fit)
    ]
    for section in sections(fit, _PRINTED_LINES):
        lines = [_printed(line) for line in section.lines]
        if section.n_lines > len(lines):
            lines.append(f"and {section.n_lines - len(lines):,} more: see summary()")
        paragraphs.append("\n  ".join([f"{section.title}:", *lines]))
    details = [f"For specialists. {wording.method(fit)}", *wording.verdict_lines(fit.check())]
    return "\n\n".join([*paragraphs, "\n".join(details)])


def _printed(line: Line) -> str:
    return f"{line.name}: {line.span}{f', {line.remark}' * bool(line.remark)}"
