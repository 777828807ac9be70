"""One real set, before and after an audit.

People labelled the news articles of `agnews_crowd`. The scores, the prior and the 6,000 rows are as
for [real labels](real_labels.md). One audit verifies 200 rows from `plan_audit`. Intervals are 90%.

![The share of wrong labels, before and after the audit, beside the truth](example.png)
"""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import bayes_decontam as bd
from bayes_decontam.plots import style
from benchmarks.common import flat_draws, interval
from benchmarks.real_sets import arrays_of, audited, real_case
from benchmarks.truth_prior import held_out

NAME = "agnews_crowd"
PICTURE = Path(__file__).parent.parent / "docs" / "benchmarks" / "example.png"


def ends(fit):
    draws = [flat_draws(fit.idata, name) for name in ("noise_rate", "contamination")]
    return interval(np.column_stack(draws))


def draw(names, truth, intervals):
    figure = Figure(figsize=(6.8, 2.9), layout="constrained")
    ax, lines = figure.subplots(), np.arange(len(names))
    looks = [(-0.15, style.ORANGE, 2), (0.15, style.BLUE, 4)]
    for (label, found), (shift, colour, width) in zip(intervals.items(), looks, strict=True):
        ax.hlines(lines + shift, *found, color=colour, linewidth=width, label=label)
    ax.vlines(truth, lines - 0.35, lines + 0.35, color=style.INK, label="the truth")
    ax.set(yticks=lines, yticklabels=names, xlim=(0, None), ylim=(len(names) - 0.5, -0.5))
    ax.set_title("Wrong labels among 6,000 news articles that a crowd labelled", fontsize=11)
    ax.xaxis.set_major_formatter("{x:.0%}")
    ax.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(PICTURE, dpi=110)


def before_and_after(options, name):
    case = real_case(options, name)
    fit = bd.decontaminate(case.given, scores=case.scores, random_seed=0, progressbar=False)
    after, _ = audited(fit, case, 200, seed=0)
    return {"nothing verified": ends(fit), "200 rows verified": ends(after)}


def run(options):
    case, intervals = real_case(options, NAME), held_out(options, [NAME], before_and_after)[NAME]
    names = ["all labels", *arrays_of(options, NAME)["classes"]]
    truth = np.append(case.rate, 1 - np.diag(case.pi()))
    draw(names, truth, intervals)
    table = {k: [f"{a:.3f} to {b:.3f}" for a, b in found.T] for k, found in intervals.items()}
    return {"Wrong labels": pd.DataFrame({"true": truth} | table, pd.Index(names, name="label"))}
