"""One judge, no features.

The six sets of [real labels](real_labels.md) that a language model judged, each with its slices,
and with a prior learnt without it. A fit gets the judge's labels, the slices, and the true classes
of 200 random rows. Intervals are 90%, with no slack, on the share of every class (of two, the
second). The interval score is the width plus twenty times any miss.

The peer is GLIDE's PPI++ with the judge as its proxy, on the verified rows of each slice, clipped
to [0, 1]. Where it refuses, as when they are all alike, it gets Clopper and Pearson's interval.

**The lenient judge** is simulated: eight systems of 500 rows with pass rates from 0.35 to 0.7, and
a judge that errs on a tenth of the rows, and passes 20 points too many of the third system's. 400
random rows are verified.

**Imputation** is simulated too: 3,000 rows from a logistic regression with a slope of 3, and 25% of
the labels flipped. The regression is fitted to 20 labellings, pooled by Rubin's rules. With nothing
verified, the fit has `noise="class-conditional"`.
"""

from functools import partial

import numpy as np
import pandas as pd
from scipy import special, stats
from sklearn.linear_model import LogisticRegression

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


def lenient(seed):
    rng = np.random.default_rng(seed)
    system = np.repeat(np.arange(8), 500)
    true = rng.random(len(system)) < np.linspace(0.35, 0.7, 8)[system]
    given = true ^ (rng.random(len(system)) < 0.1)
    failed = np.flatnonzero((system == 2) & ~given)
    given[rng.choice(failed, 100, replace=False)] = True
    verified = pd.Series(true).sample(400, random_state=rng)
    fit = bd.decontaminate(given, by=system, verified=verified, **QUICK)
    ends = interval(flat_draws(fit.idata, "prevalence_by")[..., 1])
    held = holds(ends, true.reshape(8, -1).mean(axis=1))
    return {
        "it is covered": held[2],
        "width": np.ptp(ends[:, 2]),
        "the others": held[np.arange(8) != 2].mean(),
    }


def imputed_slope(n_verified, seed):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((3000, 1))
    true = rng.random(3000) < special.expit(3 * x[:, 0])
    given = true ^ (rng.random(3000) < 0.25)
    noise = "auto" if n_verified else "class-conditional"
    fit = bd.decontaminate(given, features=x, noise=noise, **QUICK)
    if n_verified:
        rows = fit.plan_audit(n_verified).rows
        fit = fit.update(pd.Series(true[rows], rows))
    slopes, variances, design = [], [], np.column_stack([x, np.ones(3000)])
    for _, labels in fit.sample_labels(20).items():
        model = LogisticRegression(alpha=1e-6).fit(x, labels)
        weights = model.predict_proba(x).prod(axis=1)
        slopes.append(model.coef_.item())
        variances.append(np.linalg.inv(design.T * weights @ design)[0, 0])
    half = stats.t.ppf(0.95, 19) * np.sqrt(np.mean(variances) + 1.05 * np.var(slopes, ddof=1))
    return {
        "covered": abs(np.mean(slopes) - 3) <= half,
        "slope": np.mean(slopes),
        "width": 2 * half,
    }


def averaged(rows):
    return {"replicates": str(len(rows)), **pd.DataFrame(rows).mean()}


def measured(options, name):
    case = unaided(options, name)
    ours, rival, truth = zip(*(audit(case, seed) for seed in options.replicates(10)), strict=True)
    ours, rival, truth = np.stack(ours, axis=1), np.stack(rival, axis=1), np.array(truth)
    return {
        "Each slice's shares": compared(ours[:, :, :-1], rival[:, :, :-1], truth[:, :-1]),
        "The overall shares": compared(ours[:, :, -1], rival[:, :, -1], truth[:, -1]),
    }


def run(options):
    slopes = {n: averaged(options.repeat(10, partial(imputed_slope, n))) for n in (0, 200)}
    return tables_by_set(held_out(options, JUDGED, measured)) | {
        "A judge that is lenient to one system": pd.DataFrame(
            [averaged(options.repeat(10, lenient))]
        ),
        "An imputed slope of 3": pd.DataFrame(slopes.values(), pd.Index(slopes, name="verified")),
    }
