"""Error and coverage in simulations.

Unit Gaussians with every pair of means at the stated distance; unless stated, 3 classes, distance
3, 1,000 rows a label, and each κ uniform on 0.05 to 0.4. The class-conditional model and
cleanlab's `estimate_joint` have the same scores, from a cross-validated logistic regression.

Error is the mean over labels of the total variation distance between the posterior mean of Π and
the population's Π. Coverage and width are those of the 90% intervals on the diagonal of Π, with a
slack of 0.002. The Student t classes, with 4 degrees of freedom, overlap even in their far tails:
they are not irreducible, so part of that overlap must pass for noise.
"""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

import bayes_decontam as bd
from benchmarks.common import cleanlab_pi, covers, flat_draws, geometric_mean, pi_error, width

CLEAN = "distance 2, clean labels"
CASES = {
    "distance 4": {"distance": 4},
    "distance 3": {},
    "distance 2": {"distance": 2},
    "distance 2, 10,000 rows a label": {"distance": 2, "rows_per_label": 10_000},
    "distance 1.3": {"distance": 1.3},
    CLEAN: {"distance": 2, "pi": np.eye(3)},
    "Student t tails": {"tails": "t"},
    "spreads 0.7, 1 and 1.4": {"spreads": [0.7, 1, 1.4]},
    "150 rows a label": {"rows_per_label": 150},
    "2 classes": {"n_classes": 2},
    "10 classes, distance 3.5": {"n_classes": 10, "distance": 3.5},
}
PAIR_FLIPS = {"distance": 3.5, "pi": 0.62 * np.eye(3) + 0.38 * np.roll(np.eye(3), 1, axis=1)}
_SAME = np.eye(20)
_STRONG, _EVEN = np.roll(_SAME, 1, axis=1), (1 - _SAME) / 19
TWENTY_CLASSES = {
    "20% even": 0.8 * _SAME + 0.2 * _EVEN,
    "20% even, 10% from the next class": 0.7 * _SAME + 0.2 * _EVEN + 0.1 * _STRONG,
}
MEASURES = ["error", "cleanlab", "coverage", "width"]


def replicate(case, seed):
    sim = bd.simulate(random_seed=seed, **case)
    scores = cross_val_predict(
        LogisticRegression(), sim.features, sim.labels, method="predict_proba"
    )
    fit = bd.decontaminate(sim.labels, scores=scores, noise="class-conditional", random_seed=seed)
    draws, rate = flat_draws(fit.idata, "pi"), flat_draws(fit.idata, "noise_rate")
    diagonal = np.einsum("dii->di", draws)
    table = fit.summary(var_names="contamination")
    return {
        "error": pi_error(draws.mean(axis=0), sim.pi),
        "cleanlab": pi_error(cleanlab_pi(sim.labels, scores), sim.pi),
        "coverage": covers(diagonal, np.diag(sim.pi)),
        "width": width(diagonal),
        "a check failed": not fit.check().ok,
        "median noise rate": np.median(rate),
        "interval reaches below 0.002": np.quantile(rate, 0.05) < 0.002,
        "r_hat": table["r_hat"].max(),
        "ess": table["ess_bulk"].min(),
        "diverged": bool(fit.idata["sample_stats"]["diverging"].any()),
    }


def grouped(runs):
    return pd.concat(runs, names=["case", "replicate"]).groupby("case", sort=False)


def case_means(runs):
    by_case = grouped(runs)
    return by_case[[*MEASURES, "a check failed"]].mean().assign(replicates=by_case.size())


def run(options):
    def replicates(case, number):
        seeds = options.replicates(4 if case.get("n_classes", 3) >= 10 else 12)
        return pd.DataFrame([replicate(case, 100 * number + seed) for seed in seeds])

    runs = {name: replicates(case, number) for number, (name, case) in enumerate(CASES.items())}
    pairs = replicates(PAIR_FLIPS, len(CASES))
    twenty = {"n_classes": 20, "rows_per_label": 500, "distance": 4.5}
    structured = {
        name: replicates(twenty | {"pi": pi}, number)
        for number, (name, pi) in enumerate(TWENTY_CLASSES.items(), len(CASES) + 1)
    }
    by_case, means = grouped(runs), case_means(runs)
    everything = pd.concat(runs)
    overall = {
        "error over cleanlab's, geometric mean": geometric_mean(means["error"] / means["cleanlab"]),
        "coverage": everything["coverage"].mean(),
        "width, mean over cases": means["width"].mean(),
        "replicates": len(everything),
    }
    convergence = by_case.agg(
        **{
            "largest R-hat": ("r_hat", "max"),
            "least bulk ESS": ("ess", lambda ess: round(ess.min())),
            "fits with a divergence": ("diverged", "sum"),
        }
    )
    clean = runs[CLEAN][["median noise rate", "interval reaches below 0.002"]].mean()
    return {
        "Overall": pd.DataFrame([overall]),
        "By case": means,
        "Clean labels at distance 2": pd.DataFrame([clean]),
        "Cyclic pair flips of 38% at distance 3.5": pd.DataFrame([pairs[MEASURES].mean()]).assign(
            replicates=len(pairs)
        ),
        "Wrong rows among 20 classes of 500 rows, at distance 4.5": case_means(structured),
        "Convergence on the diagonal of Π, worst over the replicates": convergence,
    }
