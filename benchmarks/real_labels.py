"""Real labels.

Twenty-eight public sets whose labels come from people, judges or rules, and whose true classes are
known. True classes reach a fit only as the verified rows of an audit. The model's terms and the
form of its [prior](truth_prior.md) were chosen with 21 of them in view, and each of those is fitted
with a prior learnt without it and its relatives. The 7 *later sets* are fitted with a prior learnt
without any of them. Their only say in the model is that `drug_labels`, whose scorer is very weak,
led to believing only the lower end of κ̂, and that `wmt_ted` and `pico_tokens` were among eight sets
on which the sampler and the least width of the first stage's rate were tried.

- **Evidence.** At most 6,000 rows. Eight sets have scores: the published ones for `cifar10h`, and
  otherwise five-fold logistic regressions on the given labels, over features or TF-IDF. The rest
  have the other labellers' votes. Tools that take only scores get vote shares. The grades of
  `llmjudge`, `summeval` and `web` are declared as ordered.
- **Intervals** are 90%, with no slack, from two chains of 250 draws. The interval score is the
  width plus twenty times any miss. Ratios in a last line are geometric means.
- **Audits** verify rows from `plan_audit`. GLIDE gets as many from its stratified sampler, on
  quarters of the evidence's doubt with Neyman's allocation for a 0/1 outcome, and uses stratified
  PPI; its score is a mean over 60 audits.
- **Error** is the mean over labels of the total variation in Π. "Alone" is 200 random rows with no
  model, averaged over 200 draws.
- **Planted flips** are random, and there the class-conditional model is right. Their seeds are not
  those that the prior learnt from. "Corrected" is the share of `corrected_labels()` that is wrong.
"""

import numpy as np
import pandas as pd
from cleanlab.rank import get_label_quality_scores
from sklearn.metrics import average_precision_score, log_loss

import bayes_decontam as bd
from benchmarks import peers, planted_sets
from benchmarks.common import (
    cleanlab_pi,
    flat_draws,
    holds,
    interval,
    interval_score,
    pi_error,
    tables_by_set,
)
from benchmarks.real_sets import LATER, QUICK, REAL, audited, real_case
from benchmarks.truth_prior import held_out

AUDITS = 10


def unverified(fit, case):
    ends, narrow = interval(flat_draws(fit.idata, "noise_rate")), ""
    if fit.data.scored:
        stated = flat_draws(fit.idata, "noise_rate", "class_conditional")
        narrow = "{:.3f} to {:.3f}".format(*interval(stated))
    return {
        "true rate": case.rate,
        "class-conditional": narrow,
        "interval": "{:.3f} to {:.3f}".format(*ends),
        "holds": float(holds(ends, case.rate)),
        "width": np.ptp(ends),
        "score": interval_score(ends, case.rate),
        "corrected": np.mean(fit.corrected_labels() != case.true),
    }


def audits(fit, case, n, seeds):
    """The noise rate against GLIDE's, and the mean Π of each audit."""
    found = [audited(fit, case, n, seed) for seed in seeds]
    ends = np.transpose([interval(flat_draws(each.idata, "noise_rate")) for each, _ in found])
    wrong, doubt = 1.0 * (case.given != case.true), case.doubt
    rival = np.transpose([peers.stratified(wrong, doubt, n, seed) for seed in range(60)])
    score, rival_score = (interval_score(each, case.rate).mean() for each in (ends, rival))
    width = np.ptp(ends, axis=0).mean()
    row = {
        "audits": str(len(found)),
        "covered": holds(ends, case.rate).mean(),
        "width": width,
        "score": score,
        "GLIDE covered": holds(rival, case.rate).mean(),
        "GLIDE score": rival_score,
        "ratio": score / rival_score,
        "ratio of forecast to width": np.mean([plan.expected_width for _, plan in found]) / width,
        "converged": np.mean([converged(each) for each, _ in found]),
    }
    return row, [each for each, _ in found]


def converged(fit):
    return fit.check()["truth_convergence" if fit.data.scored else "convergence"].ok


def pi_errors(updated, case):
    error = np.mean([pi_error(flat_draws(f.idata, "pi").mean(axis=0), case.pi()) for f in updated])
    rng = np.random.default_rng(0)
    random_rows = (rng.choice(len(case.true), 200, replace=False) for _ in range(200))
    alone = np.mean([pi_error(case.pi(rows), case.pi()) for rows in random_rows])
    rival = pi_error(np.nan_to_num(cleanlab_pi(case.given, case.shares)), case.pi())
    return {
        "error": error,
        "cleanlab": rival,
        "alone": alone,
        "ratio to cleanlab": error / rival,
        "ratio to alone": error / alone,
    }


def rankings(fit, updated, case):
    wrong, issues, after = case.given != case.true, fit.label_issues(), updated.label_issues()
    unseen = ~after["verified"].to_numpy()
    return {
        "cleanlab": average_precision_score(
            wrong, -get_label_quality_scores(case.given, case.shares)
        ),
        "average precision": average_precision_score(wrong, issues["p_wrong"]),
        "log loss": log_loss(wrong, issues["p_wrong"]),
        "log loss after an audit": log_loss(wrong[unseen], after["p_wrong"][unseen]),
    }


def planted_once(seed):
    case = planted_sets.simulated(2 + seed % 2, 4, seed)
    fit = bd.decontaminate(case.given, scores=case.scores, **QUICK)
    before, (after, _) = unverified(fit, case), audits(fit, case, 200, [seed])
    return {name: before[name] for name in ("true rate", "holds", "width", "corrected")} | {
        f"{name} after 200 rows": after[name] for name in ("covered", "width", "converged")
    }


def planted(options):
    found = pd.DataFrame(options.repeat(20, planted_once))
    return pd.DataFrame([{"replicates": str(len(found)), **found.mean()}])


def measured(options, name):
    case = real_case(options, name)
    fit = bd.decontaminate(case.given, **case.arguments, **QUICK)
    line, updated = audits(fit, case, 200, options.replicates(AUDITS))
    return {
        "The noise rate with nothing verified": unverified(fit, case),
        "The noise rate after 200 rows": line,
        "Π after 200 rows": pi_errors(updated, case),
        "Wrong labels by row": rankings(fit, updated[0], case),
    }


def run(options):
    tables = tables_by_set(held_out(options, REAL, measured))
    later = held_out(options, LATER, measured, together=True)
    later = {
        f"Later sets: {k[0].lower()}{k[1:]}": v
        for k, v in tables_by_set(later).items()
        if "noise rate" in k
    }
    return tables | later | {"Planted flips, 2 or 3 classes at distance 4": planted(options)}
