"""The estimate of κ without sampling.

`estimate_kappa` sees a sample from (1 − κ) G + ν₁ H₁ + ν₂ H₂ and one from each H, all the same
size, with the default scorer. The three classes are unit Gaussians at distance 3, and each ν is
uniform on 0.05 to 0.35. The error is |ν̂₁ − ν₁| + |ν̂₂ − ν₂|, and the slack is how far the 95%
bound lies above κ. The targets are an error of at most .02 at 32,000 rows, at most a third of
the error at 500 rows, and a bound that holds 95% of the time.

The second table is for `fit.point_estimate`, from exact scores, with κ uniform on 0.05 to 0.4.
Its error is the mean total variation between the rows of the estimated and the true Π. Those of
`estimate_pi` and of cleanlab stand beside it.
"""

from functools import partial

import numpy as np
import pandas as pd

from bayes_decontam.data.preparation import prepare
from bayes_decontam.problems.mixture_proportion import estimate_kappa
from bayes_decontam.problems.quick_estimate import estimate_pi
from bayes_decontam.simulation import simulate
from benchmarks.common import cleanlab_pi, pi_error

REPLICATES = {500: 60, 4000: 30, 32_000: 12}
MATRICES = [(2, 3, 1000), (3, 4, 1000), (3, 3, 1000), (3, 2, 1000), (3, 3, 10_000), (10, 3.5, 1000)]


def two_components(rows, seed):
    rng = np.random.default_rng([rows, seed])
    nu = rng.uniform(0.05, 0.35, size=2)
    pi = np.vstack([[1 - nu.sum(), *nu], np.eye(3)[1:]])
    sim = simulate(3, rows, distance=3, pi=pi, random_seed=rng)
    sample, *components = (sim.features[sim.labels == label] for label in range(3))
    found = estimate_kappa(sample, components, random_seed=rng, progressbar=False)
    return {
        "summed error": np.abs(found.nu - nu).sum(),
        "bias of κ̂": found.kappa - nu.sum(),
        "bound holds": found.upper >= nu.sum(),
        "slack": found.upper - nu.sum(),
    }


def whole_matrix(n_classes, distance, rows, seed):
    sim = simulate(n_classes, rows, distance=distance, random_seed=seed)
    found = prepare(sim.labels, scores=sim.scores).point_estimate
    slack = found["kappa_upper"].to_numpy() - sim.kappa
    return {
        "error": pi_error(found["pi"], sim.pi),
        "estimate_pi": pi_error(estimate_pi(sim.labels, scores=sim.scores)["pi"], sim.pi),
        "cleanlab": pi_error(cleanlab_pi(sim.labels, sim.scores), sim.pi),
        "bound holds": np.mean(slack >= 0),
        "slack": slack.mean(),
    }


def averaged(results):
    return {"replicates": len(results), **pd.DataFrame(results).mean()}


def run(options):
    by_size = [
        {"rows a sample": rows} | averaged(options.repeat(full, partial(two_components, rows)))
        for rows, full in REPLICATES.items()
    ]
    by_case = [
        dict(zip(["classes", "distance", "rows a label"], case, strict=True))
        | averaged(options.repeat(20, partial(whole_matrix, *case)))
        for case in MATRICES
    ]
    return {"Two components": pd.DataFrame(by_size), "The whole matrix": pd.DataFrame(by_case)}
