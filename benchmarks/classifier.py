"""Classifiers of the true classes.

`DecontaminatedClassifier` is set against the same learner trained on noisy and on clean labels.
Every figure is measured on clean test rows. Fits have `noise="class-conditional"` and 2 chains of
300 draws. To save time the learners are cheap, and on simulations the scorer is a logistic
regression too.

**Consistency.** Three Gaussian classes at distance 2.5 with one fixed Π, in which 10%, 35% and
25% of the labels' rows are wrong. The learner is a logistic regression, and the figure is its
error above that of Bayes' classifier on the same 200,000 test rows.

**Minmax.** The same classes, with 3,000, 1,500 and 600 rows a label, of which 10%, 43% and 25%
are wrong. The baselines use balanced class weights.

**Accuracy.** 30% of each class's labels are flipped to the next class. Each data set gives at
most 6,000 training rows and 5,000 test rows, standardised, in one split. The scorer is the
default. "Won back" is the share of the gap between noisy and clean training that is closed.
cleanlab's `CleanLearning` wraps the same learner.

**Neyman-Pearson.** 1,000 rows a label, a limit on one class's risk, and a confidence of 90%.
Each Gaussian replicate draws a new Π, with κ from 0.05 to 0.4. The pulses are those of
`simulate_pulses`, with the default scorer. "Naive" puts the threshold where the limit is met on
the given labels.
"""

import tempfile
from functools import partial

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bayes_decontam import plant_flips, simulate
from bayes_decontam.classifier import DecontaminatedClassifier
from bayes_decontam.simulation.pulses import simulate_pulses
from benchmarks.common import Options, on_all_cores

OPTIONS = {"noise": "class-conditional", "draws": 300}
SKEWED_PI = [[0.9, 0.05, 0.05], [0.3, 0.65, 0.05], [0.2, 0.05, 0.75]]
MINMAX_PI = [[0.9, 0.07, 0.03], [0.35, 0.57, 0.08], [0.15, 0.1, 0.75]]


def linear(seed, **options):
    learner = LogisticRegression()
    return DecontaminatedClassifier(
        learner, scorer=learner, random_state=seed, **OPTIONS, **options
    )


def class_risks(predicted, true):
    return pd.Series(predicted != true).groupby(true).mean()


def excess_errors(n_rows, seed):
    sim = simulate(3, n_rows // 3, distance=2.5, pi=SKEWED_PI, random_seed=seed)
    test = sim.new_rows(200_000, random_seed=1000 + seed)
    best = np.mean(sim.true_probabilities(test.features).argmax(axis=1) == test.true)
    models = {
        "decontaminated": linear(seed).fit(sim.features, sim.labels),
        "noisy labels": LogisticRegression().fit(sim.features, sim.labels),
        "clean labels": LogisticRegression().fit(sim.features, sim.true),
    }
    excess = {k: best - m.score(test.features, test.true) for k, m in models.items()}
    return {"rows": n_rows, **excess}


def consistency(options):
    lines = []
    for n_rows, replicates in {1000: 8, 10_000: 4, 100_000: 2}.items():
        lines += options.repeat(replicates, partial(excess_errors, n_rows))
    by_size = pd.DataFrame(lines).groupby("rows")
    return by_size.mean().assign(replicates=by_size.size())


def minmax(options):
    def worst_risks(seed):
        sim = simulate(3, [3000, 1500, 600], distance=2.5, pi=MINMAX_PI, random_seed=seed)
        test = sim.new_rows(100_000, random_seed=1000 + seed)
        balanced = LogisticRegression(class_weight="balanced")
        models = {
            "decontaminated": linear(seed, objective="minmax").fit(sim.features, sim.labels),
            "noisy labels": clone(balanced).fit(sim.features, sim.labels),
            "clean labels": clone(balanced).fit(sim.features, sim.true),
        }
        return {
            k: class_risks(m.predict(test.features), test.true).max() for k, m in models.items()
        }

    worst = pd.DataFrame(options.repeat(10, worst_risks))
    gaps = worst.sub(worst["clean labels"], axis=0)
    columns = {"worst risk": worst.mean(), "mean gap": gaps.mean(), "largest gap": gaps.max()}
    return pd.DataFrame(columns).assign(replicates=len(worst)).rename_axis("training")


def accuracy(options, names=("satimage", "letter", "fashion_mnist")):
    from cleanlab.classification import CleanLearning

    learners = {
        "logistic": LogisticRegression(max_iter=300, tol=1e-3),
        "forest": RandomForestClassifier(30, random_state=0),
    }

    def on_set(name):
        arrays, lines = options.load(name), {}
        order = np.random.default_rng(0).permutation(len(arrays["true"]))
        n_train = min(6000, int(0.7 * len(order)))
        train, test = order[:n_train], order[n_train : n_train + 5000]
        X = StandardScaler().fit(arrays["X"][train]).transform(arrays["X"].astype(float))
        true = arrays["true"].astype(int)
        identity = np.eye(true.max() + 1)
        noisy = plant_flips(true[train], 0.7 * identity + 0.3 * np.roll(identity, 1, axis=1), 0)
        with tempfile.TemporaryDirectory() as cache:
            for kind, learner in learners.items():
                ours = DecontaminatedClassifier(learner, memory=cache, random_state=0, **OPTIONS)
                theirs = CleanLearning(
                    clone(learner), seed=0, find_label_issues_kwargs={"n_jobs": 1}
                )
                models = {
                    "noisy labels": clone(learner).fit(X[train], noisy),
                    "cleanlab": theirs.fit(X[train], noisy),
                    "decontaminated": ours.fit(X[train], noisy),
                    "clean labels": clone(learner).fit(X[train], true[train]),
                }
                line = {k: np.mean(m.predict(X[test]) == true[test]) for k, m in models.items()}
                lost = line["clean labels"] - line["noisy labels"]
                line["won back"] = (line["decontaminated"] - line["noisy labels"]) / lost
                line["own estimate"] = float(ours.risks_["posterior"]["accuracy"].mean())
                lines[f"{name}, {kind}"] = line
        return pd.DataFrame(lines).T

    return pd.concat(on_all_cores(on_set, names)).rename_axis("data, learner")


def gaussian_case(seed):
    sim = simulate(2, distance=3, random_seed=seed)
    test = sim.new_rows(100_000, random_seed=1000 + seed)
    model = linear(seed, objective="neyman-pearson", risk_limits={0: 0.05})
    return model, (sim.features, sim.labels), (test.features, test.true)


def pulse_case(seed):
    pulses = simulate_pulses(pulses_per_source=1000, random_seed=seed)
    test = simulate_pulses({"test": 0.3}, 30_000, random_seed=1000 + seed)
    model = DecontaminatedClassifier(
        make_pipeline(StandardScaler(), LogisticRegression()),
        "neyman-pearson",
        risk_limits={"gamma": 0.02},
        random_state=seed,
        **OPTIONS,
    )
    return model, (pulses.features, pulses.labels), (test.features, test.true)


def limited_risks(case, seed):
    model, (X, labels), (X_test, true) = case(seed)
    [(limited, limit)] = model.risk_limits.items()
    risks = class_risks(model.fit(X, labels).predict(X_test), true)
    naive = clone(model.estimator).fit(X, labels == limited)
    cut = np.quantile(naive.decision_function(X)[labels == limited], limit)
    missed = naive.decision_function(X_test)[true != limited] >= cut
    return {
        "limit holds": risks[limited] <= limit,
        "limited risk": risks[limited],
        "other risk": risks.drop(limited).item(),
        "other risk, naive": missed.mean(),
    }


def neyman_pearson(options):
    cases = {"Gaussians, limit 0.05": (gaussian_case, 40), "pulses, limit 0.02": (pulse_case, 60)}
    table = {}
    for name, (case, replicates) in cases.items():
        lines = options.repeat(replicates, partial(limited_risks, case))
        table[name] = {**pd.DataFrame(lines).mean(), "replicates": len(lines)}
    return pd.DataFrame(table).T.astype({"replicates": int}).rename_axis("case")


def run(options: Options) -> dict[str, pd.DataFrame]:
    return {
        "Consistency: error above Bayes' classifier (target: under 0.005)": consistency(options),
        "Minmax (target: a gap of at most 0.03)": minmax(options),
        "Accuracy (target: 70% won back, and no worse than cleanlab)": accuracy(options),
        "Neyman-Pearson (target: the limit holds in 85% of replicates)": neyman_pearson(options),
    }
