"""Verified rows as people collect them.

Intervals are 90%, with no slack, from two chains of 250 draws. The simulations were used to build
the model, on other seeds. Real sets are those of [real labels](real_labels.md), which also has the
audits of 200 rows against GLIDE, and each is fitted with a prior learnt without it.

- **Mended.** 200 of 3,000 labels are checked and fixed. The quantity is `remaining_noise_rate`.
  "Stated" passes the sheet with its earlier labels.
- **Balanced.** 50 true passes and 50 true failures, where 85% pass. The quantity is the pass rate.
  Rogan and Gladen's interval is by the delta method, clipped to [0, 1].
- **Top suspects.** The 200 likeliest errors of 6,000 rows with even flips.
- **Rare class.** 0.5% of 10,000 rows pass, and a plan picks 200. "Stated" aims it at that share.
- **Checkers.** Two simulated ones who each err on 6% check 300 random rows. Of real checkers, the
  first three check 300 planned rows of `chexpert_checks`, and 150 of `drug_labels`. Those two sets
  informed the model of shared errors, so they are no test on new data.
- **Rounds** of 50 planned rows stop at a width of 0.08. GLIDE gets one stratified audit, of the
  least multiple of 50 rows whose mean width is as small, which it could not know beforehand.
- **Few groups.** The 200 verified rows lie in 4 of 40 groups, whose noise rates differ.
- **Lenient judge.** It passes 20 points too many of one of eight systems; 400 random rows.
- **Safest rows.** A fifth of the quarter of rows with the surest scores are of the other class.
- **Imputed slope.** A logistic slope of 3 with 25% of flips, pooled over 20 labellings.
- **ROC AUC** is the scorer's, averaged over the classes, after 200 planned rows.
"""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import bayes_decontam as bd
from benchmarks import peers
from benchmarks import verified_cases as cases
from benchmarks.common import flat_draws, holds, interval
from benchmarks.real_sets import LATER, QUICK, REAL, arrays_of, audited, real_case
from benchmarks.truth_prior import held_out

REPLICATES, GOAL, ROUND = 48, 0.08, 50
PICKING = {
    "mended": cases.mended,
    "balanced": cases.balanced,
    "top suspects": cases.top_suspects,
    "rare class": cases.rare,
}
MISFITS = {
    "few groups": cases.few_groups,
    "lenient judge": cases.lenient,
    "safest rows": cases.safest,
    "imputed slope": cases.imputed_slope,
}
CHECKED_ROWS = {"chexpert_checks": 300, "drug_labels": 150}
AUC_SETS = ["youtube_rules", "chexpert_checks", "agnews_crowd"]


def line(found):
    ends, truth = np.transpose([each[0] for each in found]), np.array([each[1] for each in found])
    return {
        "replicates": str(len(found)),
        "truth": truth.mean(),
        "covered": holds(ends, truth).mean(),
        "width": np.ptp(ends, axis=0).mean(),
    }


def simulated(options, case):
    return line(options.repeat(REPLICATES, lambda seed: case(np.random.default_rng([7, seed]))))


def fitted(options, name):
    case = real_case(options, name)
    return case, bd.decontaminate(case.given, **case.arguments, **QUICK)


def real_checkers(options, name):
    (case, fit), checks = fitted(options, name), pd.DataFrame(arrays_of(options, name)["checks"])
    checks = checks.where(checks >= 0).iloc[:, :3]
    plans = (fit.plan_audit(CHECKED_ROWS[name], random_seed=s) for s in options.replicates(30))
    return line([(cases.ends(fit.update(checks.loc[plan.rows])), case.rate) for plan in plans])


def audits_alone(options, name):
    case, fit = fitted(options, name)
    updated = (audited(fit, case, 200, 100 + seed)[0] for seed in options.replicates(REPLICATES))
    return line([(cases.ends(each), case.rate) for each in updated])


def roc_auc(options, name):
    case, found = real_case(options, name), []
    truth = np.mean([roc_auc_score(case.true == c, s) for c, s in enumerate(case.scores.T)])
    fit = bd.decontaminate(case.given, **case.arguments, predictions={"own": case.scores}, **QUICK)
    for seed in options.replicates(10):
        drawn = flat_draws(audited(fit, case, 200, seed)[0].evaluate(), "roc_auc")
        found.append((interval(drawn.reshape(len(drawn), -1).mean(axis=1)), truth))
    return found


def rounds(options, name):
    (case, first), found = fitted(options, name), []
    wrong = 1.0 * (case.given != case.true)

    def rival_width(n):
        return np.mean([np.ptp(peers.stratified(wrong, case.doubt, n, seed)) for seed in range(20)])

    sizes = range(ROUND, len(wrong), ROUND)
    rival = next((n for n in sizes if rival_width(n) <= GOAL), len(wrong))
    for seed in options.replicates(2):
        fit = first
        while np.ptp(cases.ends(fit)) > GOAL:
            fit, _ = audited(fit, case, ROUND, 1000 * seed + fit.data.n_verified)
        found.append((cases.ends(fit), case.rate, fit.data.n_verified, rival))
    return found


def table(lines, name="case"):
    return pd.DataFrame.from_dict(lines, orient="index").rename_axis(name)


def pooled(by_set):
    return [each for found in by_set.values() for each in found]


def run(options):
    picking = {
        f"{name}{', stated' * stated}": simulated(options, partial(case, stated=stated))
        for name, case in PICKING.items()
        for stated in (False, True)
        # Saying that the evidence picked the suspects changes nothing.
        if not (stated and case is cases.top_suspects)
    }
    picking["balanced, by Rogan and Gladen"] = simulated(options, cases.rogan_gladen)
    checkers = {
        f"two simulated, labels {rate:.0%} wrong": simulated(
            options, partial(cases.two_checkers, label_errors=rate)
        )
        for rate in (0.03, 0.2)
    }
    stopped = pooled(held_out(options, REAL + LATER, rounds))
    ours, rival = np.mean([each[2:] for each in stopped], axis=0)
    rows = {"rows": ours, "GLIDE's rows": rival, "ratio": ours / rival}
    misfits = {name: simulated(options, case) for name, case in MISFITS.items()}
    misfits |= held_out(options, ["cifar10h"], audits_alone)
    misfits["ROC AUC, three real sets"] = line(pooled(held_out(options, AUC_SETS, roc_auc)))
    return {
        "How the rows were picked": table(picking),
        "Checkers who err": table(checkers | held_out(options, list(CHECKED_ROWS), real_checkers)),
        "Rounds on the 28 real sets": pd.DataFrame([line(stopped) | rows]),
        "Where the model is wrong": table(misfits),
    }
