"""Risks from noisy labels.

Three Gaussian classes at distance 3, with 1,000 rows a label and each κ uniform on 0.05 to 0.4.
The scorer is a five-fold logistic regression. The fit never sees the classifiers:

- **scorer** predicts the scorer's top class;
- **weaker** is the nearest class mean after noise of deviation 1.5 is added to the features;
- **96% right** is the true class, replaced by another at random in 4% of the rows. It knows more
  than the features do.

The truth is each class's risk among the rows, or in 200,000 new rows for the population.
Intervals are 90%, with a slack of 0.002. "Naive error" is that of the risks against the given
labels. The fit has `noise="class-conditional"`, but for the columns "by default".
"""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict

import bayes_decontam as bd
from bayes_decontam.simulation import plant_flips, simulate
from benchmarks.common import covers, flat_draws, width


def classifiers(sim, rows, scores, rng):
    blurred = rows.features + 1.5 * rng.standard_normal(rows.features.shape)
    return {
        "scorer": scores.argmax(axis=1),
        "weaker": (blurred @ sim.population.means.T).argmax(axis=1),
        "96% right": plant_flips(rows.true, 0.04, rng),
    }


def risks(predicted, true):
    return np.bincount(true, predicted != true) / np.bincount(true)


def replicate(seed):
    sim, rng = simulate(distance=3, random_seed=seed), np.random.default_rng([seed, 1])
    folds, scorer = KFold(5, shuffle=True, random_state=seed), LogisticRegression()
    scores = cross_val_predict(scorer, sim.features, sim.labels, cv=folds, method="predict_proba")
    new = sim.new_rows(200_000, random_seed=rng)
    new_scores = scorer.fit(sim.features, sim.labels).predict_proba(new.features)
    predictions = classifiers(sim, sim, scores, rng)
    targets = {
        "rows": (predictions, sim.true),
        "population": (classifiers(sim, new, new_scores, rng), new.true),
    }
    fits = [
        bd.decontaminate(sim.labels, scores=scores, noise=noise, random_seed=seed)
        for noise in ("class-conditional", "auto")
    ]
    for scope, (predicted, true) in targets.items():
        for name in predictions:
            tree, default = (
                fit.evaluate(predictions[name], scope=scope, random_seed=seed) for fit in fits
            )
            drawn, by_default = flat_draws(tree, "risk"), flat_draws(default, "risk")
            truth = risks(predicted[name], true)
            yield {
                "scope": scope,
                "classifier": name,
                "true risk": truth.mean(),
                "in [0, 1]": float(np.mean((drawn >= 0) & (drawn <= 1))),
                "covered": covers(drawn, truth),
                "width": width(drawn),
                "error": np.abs(drawn.mean(axis=0) - truth).mean(),
                "naive error": np.abs(tree["observed_data"]["risk"].to_numpy() - truth).mean(),
                "covered by default": covers(by_default, truth),
                "width by default": width(by_default),
            }


def run(options):
    runs = options.repeat(50, lambda seed: list(replicate(seed)))
    rows = pd.DataFrame([row for each in runs for row in each])
    table = rows.groupby(["scope", "classifier"], sort=False).mean()
    return {f"Risk of each true class, {len(runs)} replicates of 3 classes": table}
