"""Several tags a row.

`chexpert_tags` has the tags of a labeller of reports, with models' outputs as features. `ecg_tags`
has medical students' tags, with a network's probabilities as scores. The same rows were also tagged
by residents, and by radiologists who had no vote in the true tags. For planted flips, scikit-learn
simulates 2,000 texts with 10 tags, and so many of the present and of the absent cells are flipped.

An audit verifies all the tags of 100 rows, and there are ten a line. PPI++ gets the same random
rows, and as its proxy the given tag, or its mean with the probability that cleanlab gets. That is
the network's, or an out-of-fold logistic regression's. Intervals are 90% ones with no slack, and a
ratio is the geometric mean over the tags of our interval score over PPI++'s. `evaluate` judges the
classifier that those probabilities make.

The learnt prior never saw these sets, but for the same CheXpert studies in `chexpert_checks`. But
the stated scales of the tags' own terms, and how evidence enters, were settled on these rows, with
other audits, and on other seeds of the simulation. So the figures on real sets flatter. Only the
third radiologist's tags were not looked at.
"""

import subprocess
import sys

import numpy as np
import pandas as pd
from cleanlab.multilabel_classification.rank import get_label_quality_scores_per_class
from sklearn.datasets import make_multilabel_classification
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import average_precision_score, f1_score
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import scale

import bayes_decontam as bd
from benchmarks.common import flat_draws, geometric_mean, holds, interval, interval_score
from benchmarks.peers import ppi

AUDITS, ROWS = 10, 100
AUDITED = ["chexpert_tags", "ecg_tags", "radiologist 3", "planted 5%, 5%"]
LARGE = """
import resource, time, numpy as np, bayes_decontam as bd
rng = np.random.default_rng(0)
topic = rng.integers(20, size=(100_000, 1))
tags = rng.random((100_000, 100), np.float32) < np.where(topic == np.arange(100) % 20, 0.5, 0.01)
bd.decontaminate_tags(tags, random_seed=0).label_issues("row")
print(time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6)
"""


def sets(options):
    chest, heart = (options.load(name) for name in ("chexpert_tags", "ecg_tags"))
    features, scores = {"features": chest["X"]}, {"scores": heart["proba"]}
    yield "chexpert_tags", chest["true"], chest["noisy"], features
    for n in range(3):
        yield f"radiologist {n + 1}", chest["true"], chest["tag_checks"][..., n], features
    yield "ecg_tags", heart["true"], heart["noisy"], scores
    for n in (1, 2):
        name = heart["labellers"][n].replace("_", " ")
        yield name, heart["true"], heart["tag_answers"][..., n], scores
    for seed, rates in enumerate([(0.15, 0.02), (0.05, 0.05), (0.1, 0.1), (0.3, 0.0)], 11):
        words, true = make_multilabel_classification(
            2000, 60, n_classes=10, n_labels=1, length=100, random_state=seed
        )
        flipped = np.random.default_rng(seed).random(true.shape) < np.where(true, *rates)
        yield "planted {:.0%}, {:.0%}".format(*rates), true, true ^ flipped, {"features": words}


def probabilities(given, evidence):
    if "scores" in evidence:
        return evidence["scores"].astype(float)
    x = scale(evidence["features"].astype(float))
    model = LogisticRegressionCV(alphas=[300, 30, 3], cv=3, scoring="neg_log_loss")
    guess = np.tile(given.mean(axis=0), (len(x), 1))
    for tag in np.flatnonzero(given.sum(axis=0) >= 5):
        guess[:, tag] = cross_val_predict(model, x, given[:, tag], method="predict_proba")[:, 1]
    return guess


def ends(fit, name):
    return fit.summary(var_names=name)[["lower", "upper"]].to_numpy().T


def coverage(fit, true, given):
    truths = {
        "prevalence": true.mean(axis=0),
        "missed": (true & ~given).sum(axis=0) / true.sum(axis=0),
        "spurious": (given & ~true).sum(axis=0) / given.sum(axis=0),
        "noise_rate": (true != given).mean(),
        "wrong_rows": (true != given).any(axis=1).mean(),
    }
    line = {f"{k} covered": holds(ends(fit, k), truth).mean() for k, truth in truths.items()}
    return line | {"prevalence width": np.ptp(ends(fit, "prevalence"), axis=0).mean()}


def audited(fit, true, given, guess, seeds):
    lines, scores = [], []
    for seed in seeds:
        verified = np.random.default_rng(seed).permutation(len(true)) < ROWS
        after = fit.update(pd.DataFrame(true)[verified], random_seed=seed, progressbar=False)
        found = [ends(after, "prevalence")] + [
            np.transpose([ppi(1.0 * t, p, verified) for t, p in zip(true.T, proxy.T, strict=True)])
            for proxy in (1.0 * given, (given + guess) / 2)
        ]
        scores.append([interval_score(each, true.mean(axis=0)) for each in found])
        lines.append(coverage(after, true, given) | {"converged": after.check()["convergence"].ok})
    ours, *theirs = np.mean(scores, axis=0)
    names = "ratio, given tag as proxy", "ratio, mean as proxy"
    ratios = {name: geometric_mean(ours / each) for name, each in zip(names, theirs, strict=True)}
    return pd.DataFrame(lines).mean().to_dict() | ratios


def planned(fit, true, given, predicted, seeds):
    lines = []
    for seed in seeds:
        rows = fit.plan_audit(ROWS, random_seed=seed).rows
        after = fit.update(pd.DataFrame(true).loc[rows], random_seed=seed, progressbar=False)
        lines.append(line := coverage(after, true, given))
        tree = after.evaluate(predicted, random_seed=seed, progressbar=False)
        for average in ("micro", "macro"):
            found = interval(flat_draws(tree, f"{average}_f1"))
            truth = f1_score(true, predicted, average=average, zero_division=0)
            line |= {f"{average} F1 covered": holds(found, truth)}
            line |= {f"{average} F1 width": np.ptp(found)}
    return pd.DataFrame(lines).mean().to_dict()


def ranking(fit, true, given, guess):
    wrong, lists = true != given, [np.flatnonzero(row).tolist() for row in given]
    quality = get_label_quality_scores_per_class(lists, guess)
    ours = fit.label_issues()["p_wrong"]
    return {
        "wrong cells": wrong.mean(),
        "ours": average_precision_score(wrong.ravel(), ours),
        "cleanlab": average_precision_score(wrong.ravel(), -quality.ravel()),
    }


def run(options):
    unverified, verified, by_plan, ranked = {}, {}, {}, {}
    seeds = options.replicates(AUDITS)
    for name, true, given, evidence in sets(options):
        true, given = true > 0, given > 0
        fit = bd.decontaminate_tags(given, **evidence, draws=500, random_seed=0, progressbar=False)
        guess = probabilities(given, evidence)
        unverified[name] = coverage(fit, true, given)
        ranked[name] = ranking(fit, true, given, guess)
        if name in AUDITED:
            verified[name] = audited(fit, true, given, guess, seeds)
        if name in AUDITED[:2]:
            by_plan[name] = planned(fit, true, given, guess > 0.5, seeds)
    large = subprocess.run([sys.executable, "-c", LARGE], capture_output=True, check=True).stdout
    cost = dict(zip(("CPU seconds", "peak GB"), map(float, large.split()), strict=True))
    tables = {
        "100 random rows verified": verified,
        "100 planned rows verified": by_plan,
        "Nothing verified": unverified,
        "Average precision on wrong cells, with nothing verified": ranked,
        "A fresh process, with nothing verified": {"100,000 rows by 100 tags": cost},
    }
    return {k: pd.DataFrame(lines).T.rename_axis("set") for k, lines in tables.items()}
