"""Heavy tails, stray labels and pair flips.

The fit has `noise="class-conditional"`. Error, coverage and width are as for
[the simulations](accuracy.md), and κ̂ is the error of `fit.point_estimate`. Scores come from a
cross-validated logistic regression, except where the default scorer is named.

- Tails: 3 classes of 1,000 rows at distance 3. "Covered or warned" counts an interval that holds
  the truth, or whose fit has a failed check.
- Stray label: 2 classes of 750 rows at distance 3, where one row gets a third label. Only the two
  real labels are measured.
- Pair flips: that share of each label is of the next class, with 1,000 rows a label at distance
  3.5. The error is that of `estimate_pi`.
"""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict

import bayes_decontam as bd
from benchmarks.common import covers, flat_draws, pi_error, width

FIRST_SEED = 2000


def linear_scores(features, labels):
    folds = KFold(5, shuffle=True, random_state=0)
    return cross_val_predict(
        LogisticRegression(), features, labels, method="predict_proba", cv=folds
    )


def fitted(seed, *, default_scorer=False, stray=False, **case):
    sim = bd.simulate(random_seed=seed, **case)
    real = len(sim.pi)
    labels = np.append(real, sim.labels[1:]) if stray else sim.labels
    options = (
        {"features": sim.features}
        if default_scorer
        else {"scores": linear_scores(sim.features, labels)}
    )
    fit = bd.decontaminate(labels, noise="class-conditional", random_seed=seed, **options)
    draws = flat_draws(fit.idata, "pi")[:, :real, :real]
    diagonal = np.einsum("dii->di", draws)
    coverage = covers(diagonal, np.diag(sim.pi))
    return {
        "error": pi_error(draws.mean(axis=0), sim.pi),
        "κ̂": pi_error(fit.point_estimate["pi"][:real, :real], sim.pi),
        "coverage": coverage,
        "width": width(diagonal),
        "a check failed": not fit.check().ok,
        "covered or warned": coverage if fit.check().ok else 1.0,
    }


def pair_flips(seed, *, n_classes, share):
    same = np.eye(n_classes)
    pi = (1 - share) * same + share * np.roll(same, 1, axis=1)
    sim = bd.simulate(n_classes, distance=3.5, pi=pi, random_seed=seed)
    scores = linear_scores(sim.features, sim.labels)
    estimate = bd.estimate_pi(sim.labels, scores=scores)
    return {
        "error": pi_error(estimate["pi"], pi),
        "κ̂": pi_error(bd.prepare(sim.labels, scores=scores).point_estimate["pi"], pi),
        "warned": "recoverability" in estimate.attrs["failed_checks"],
    }


def run(options):
    def means(measure, full, **case):
        runs = pd.DataFrame(options.repeat(full, lambda seed: measure(FIRST_SEED + seed, **case)))
        return runs.mean().to_dict() | {"replicates": len(runs)}

    def table(rows):
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("case")

    tails = {
        f"{tails}{name}": means(fitted, 30, tails=tails, default_scorer=bool(name))
        for name in ("", ", default scorer")
        for tails in ("normal", "t", "laplace")
    }
    strays = {
        name: means(fitted, 30, n_classes=2, rows_per_label=750, stray=stray)
        for name, stray in {"without it": False, "with it": True}.items()
    }
    flips = {
        f"{n_classes} classes, {share:.0%}": means(pair_flips, 30, n_classes=n_classes, share=share)
        for n_classes in (3, 5)
        for share in (0.2, 0.38, 0.45)
    }
    return {
        "Tails": table(tails).drop(columns="κ̂"),
        "One stray label": table(strays).drop(columns="covered or warned"),
        "`estimate_pi` under pair flips": table(flips),
    }
