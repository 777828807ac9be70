"""Flips in real data.

Planted flips: each class of a clean public set (at most 6,000 rows) loses between 5% and 30% of
its rows to the other labels, in random proportions. The class-conditional model has the features
and the default scorer, and cleanlab the same scores. The truth is the population's Π. The oracle is
the Π counted from every row's true class. Error, coverage and width are as for the simulations.

Published flips: the four CIFAR-10 files of the Confident Learning paper, with its ResNet-50
scores. Their flips are not quite independent of the scores, so only the error is judged, against
the Π among their rows.
"""

import numpy as np
import pandas as pd

import bayes_decontam as bd
from benchmarks.common import cleanlab_pi, covers, flat_draws, pi_error, realised_pi, width

CLEAN_SETS = ["magic_gamma", "spambase", "phoneme", "satimage"]
MOST_ROWS = 6000


def random_theta(n_classes, rng):
    rate = rng.uniform(0.05, 0.3, n_classes)
    theta = np.diag(1 - rate)
    spread = rng.dirichlet(np.ones(n_classes - 1), n_classes)
    theta[~np.eye(n_classes, dtype=bool)] = (rate[:, None] * spread).ravel()
    return theta


def plant(arrays, seed):
    rng = np.random.default_rng(seed)
    rows = rng.permutation(len(arrays["true"]))[:MOST_ROWS]
    true = arrays["true"][rows].astype(int)
    theta = random_theta(len(arrays["classes"]), rng)
    pi = bd.algebra.pi_from_theta(theta, np.bincount(true) / len(true))
    return arrays["X"][rows], bd.plant_flips(true, theta, rng), true, pi


def planted(arrays, seed):
    features, labels, true, pi = plant(arrays, seed)
    fit = bd.decontaminate(labels, features=features, noise="class-conditional", random_seed=seed)
    draws = flat_draws(fit.idata, "pi")
    diagonal = np.einsum("dii->di", draws)
    return {
        "error": pi_error(draws.mean(axis=0), pi),
        "oracle": pi_error(realised_pi(labels, true, len(pi)), pi),
        "cleanlab": pi_error(cleanlab_pi(labels, fit.data.rows.scores), pi),
        "coverage": covers(diagonal, np.diag(pi)),
        "width": width(diagonal),
    }


def published(arrays):
    labels, scores = arrays["noisy"], arrays["proba"]
    pi = realised_pi(labels, arrays["true"], 10)
    fit = bd.decontaminate(labels, scores=scores, noise="class-conditional", random_seed=0)
    return {
        "error": pi_error(flat_draws(fit.idata, "pi").mean(axis=0), pi),
        "cleanlab": pi_error(cleanlab_pi(labels, scores), pi),
        "support": fit.support,
    }


def run(options):
    seeds = options.replicates(8)
    by_set = {
        name: pd.DataFrame([planted(options.load(name), seed) for seed in seeds]).mean()
        for name in CLEAN_SETS
    }
    first = pd.DataFrame(by_set).T.rename_axis("data")
    first.loc["mean"] = first.mean()
    names = [f"cifar10_flips_{rate}_{sparsity}" for rate in (20, 40) for sparsity in ("00", "60")]
    second = pd.DataFrame({name: published(options.load(name)) for name in names}).T
    second.loc["mean"] = [second["error"].mean(), second["cleanlab"].mean(), ""]
    return {
        f"Planted flips, {len(seeds)} replicates a set": first,
        "Published flips": second.rename_axis("data"),
    }
