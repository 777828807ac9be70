"""Real crowds and rules.

`decontaminate_crowd` gets the answers alone, for at most 6,000 rows, with the defaults and a
[prior](truth_prior.md) learnt without the set. Intervals are 90%, with no slack, on the share of
all answers that is wrong. "Independent" is the crowd model's interval.

"Right" is the share of rows whose likeliest class is the true one, with nothing verified. Majority
vote counts a tie as a random pick among the tied classes. Dawid-Skene is crowd-kit's, with 100
iterations. "Crowd model" is the same share under `noise="class-conditional"`. The weights in the
vote of rules were chosen with `trec_rules` in view. Audits verify 100 rows from `plan_audit`.
"""

import numpy as np
import pandas as pd
from crowdkit.aggregation import DawidSkene

import bayes_decontam as bd
from benchmarks.common import flat_draws, holds, interval, tables_by_set
from benchmarks.real_sets import CROWDS, answers_of, audited, unaided
from benchmarks.truth_prior import held_out

SETS = [*CROWDS, "labelme", "trec_rules"]


def majority_vote(answers, true):
    votes = np.stack([np.sum(answers == k, axis=1) for k in range(true.max() + 1)], axis=1)
    tied = votes == votes.max(axis=1, keepdims=True)
    return np.mean(tied[np.arange(len(true)), true] / tied.sum(axis=1))


def dawid_skene(answers, true):
    task, worker = np.nonzero(answers >= 0)
    long = pd.DataFrame({"task": task, "worker": worker, "label": answers[task, worker]})
    return np.mean(DawidSkene(n_iter=100).fit_predict(long).sort_index().to_numpy() == true)


def measured(options, name):
    case, answers = unaided(options, name), answers_of(options, name)
    rate = np.mean((answers != case.true[:, None])[answers >= 0])
    table = pd.DataFrame(answers).where(answers >= 0)
    fit = bd.decontaminate_crowd(table, random_seed=0, progressbar=False)
    after = [audited(fit, case, 100, seed)[0] for seed in options.replicates(2)]
    rivals = majority_vote(answers, case.true), dawid_skene(answers, case.true)
    classes = {
        "majority vote": rivals[0],
        "Dawid-Skene": rivals[1],
        "the better": max(rivals),
        "crowd model": np.mean(fit.data.rows.crowd.argmax(axis=1) == case.true),
        "right": np.mean(fit.corrected_labels() == case.true),
        "failed checks": ", ".join(verdict.name for verdict in fit.check().failed),
    }
    ends = interval(flat_draws(fit.idata, "noise_rate"))
    independent = interval(flat_draws(fit.idata, "noise_rate", "class_conditional"))
    found = np.transpose([interval(flat_draws(each.idata, "noise_rate")) for each in after])
    rates = {
        "true rate": rate,
        "independent": "{:.3f} to {:.3f}".format(*independent),
        "interval": "{:.3f} to {:.3f}".format(*ends),
        "holds": float(holds(ends, rate)),
        "width": np.ptp(ends),
        "audits": str(len(after)),
        "covered after": holds(found, rate).mean(),
        "width after": np.ptp(found, axis=0).mean(),
    }
    return {"The likeliest class": classes, "Wrong answers": rates}


def run(options):
    return tables_by_set(held_out(options, SETS, measured))
