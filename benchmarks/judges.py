"""One judge, no features.

The six sets of [real labels](real_labels.md) that a language model judged, each with its slices,
and with a prior learnt without it. A fit gets the judge's labels, the slices, and the true classes
of 200 random rows. Intervals are 90%, with no slack, on the share of every class (of two, the
second). The interval score is the width plus twenty times any miss.

The peer is GLIDE's PPI++ with the judge as its proxy, on the verified rows of each slice, clipped
to [0, 1]. Where it refuses, as when they are all alike, it gets Clopper and Pearson's interval.
"""

import numpy as np
import pandas as pd

import bayes_decontam as bd
from benchmarks import peers
from benchmarks.common import flat_draws, holds, interval, interval_score, tables_by_set
from benchmarks.real_sets import JUDGED, QUICK, unaided
from benchmarks.truth_prior import held_out


def audit(case, seed):
    """Our intervals, the peer's and the truth, by slice and then overall."""
    verified = np.random.default_rng(seed).permutation(len(case.true)) < 200
    known = pd.Series(case.true)[verified]
    fit = bd.decontaminate(case.given, **case.arguments, by=case.by, verified=known, **QUICK)
    classes = range(case.n_classes == 2, case.n_classes)
    parts = [case.by == each for each in np.unique(case.by)] + [np.ones_like(verified)]
    draws = [flat_draws(fit.idata, "prevalence_by"), flat_draws(fit.idata, "prevalence")[:, None]]
    rival = [
        [
            peers.ppi(1.0 * (case.true[p] == c), 1.0 * (case.given[p] == c), verified[p])
            for c in classes
        ]
        for p in parts
    ]
    truth = [[np.mean(case.true[part] == c) for c in classes] for part in parts]
    return interval(np.hstack(draws)[..., classes]), np.moveaxis(rival, 2, 0), truth


def compared(ours, rival, truth):
    scores = [interval_score(each, truth).mean() for each in (ours, rival)]
    return {
        "audits": str(len(truth)),
        "covered": holds(ours, truth).mean(),
        "width": np.ptp(ours, axis=0).mean(),
        "PPI++ covered": holds(rival, truth).mean(),
        "PPI++ width": np.ptp(rival, axis=0).mean(),
        "ratio of scores": scores[0] / scores[1],
    }


def measured(options, name):
    case = unaided(options, name)
    ours, rival, truth = zip(*(audit(case, seed) for seed in options.replicates(10)), strict=True)
    ours, rival, truth = np.stack(ours, axis=1), np.stack(rival, axis=1), np.array(truth)
    return {
        "Each slice's shares": compared(ours[:, :, :-1], rival[:, :, :-1], truth[:, :-1]),
        "The overall shares": compared(ours[:, :, -1], rival[:, :, -1], truth[:, -1]),
    }


def run(options):
    return tables_by_set(held_out(options, JUDGED, measured))
