"""One class leaks into every label.

A tenth of every label is of the first class, with 500 rows a label at distance 4.5. Even noise adds
20%. Scores come from a cross-validated logistic regression, and the class-conditional model has its
defaults. Error, coverage and width are as for [the simulations](accuracy.md), and κ̂ is the error
of `point_estimate`. The labels share one leak, so a fit's intervals tend to hold or miss together.
"""

from functools import partial

import numpy as np
import pandas as pd

import bayes_decontam as bd
from benchmarks.common import covers, flat_draws, pi_error, width
from benchmarks.hard_classes import FIRST_SEED, linear_scores
from benchmarks.many_classes import class_conditional


def replicate(n_classes, even, seed):
    same = np.eye(n_classes)
    pi = (1 - even) * same + even * (1 - same) / (n_classes - 1) + 0.1 * (same[0] - same)
    sim = bd.simulate(n_classes, 500, distance=4.5, pi=pi, random_seed=FIRST_SEED + seed)
    data = bd.prepare(sim.labels, scores=linear_scores(sim.features, sim.labels))
    groups, checks = class_conditional(data, seed)
    draws = flat_draws(groups, "pi")
    diagonal = np.einsum("dii->di", draws)
    return {
        "error": pi_error(draws.mean(axis=0), pi),
        "κ̂": pi_error(data.point_estimate["pi"], pi),
        "coverage": covers(diagonal, np.diag(pi)),
        "width": width(diagonal),
        "failed": [name for name, verdict in checks.items() if not verdict.ok],
    }


def run(options):
    lines = {}
    for n_classes in 5, 10, 20, 50:
        for even in 0, 0.2:
            runs = pd.DataFrame(options.repeat(30, partial(replicate, n_classes, even)))
            failed = runs.pop("failed").explode().value_counts()
            lines[str(n_classes), f"{even:.0%}"] = runs.mean().to_dict() | {
                "failed checks": ", ".join(f"{k} in {n}" for k, n in failed.items()) or "none"
            }
    table = pd.DataFrame.from_dict(lines, orient="index").rename_axis(["classes", "even noise"])
    return {f"{len(runs)} replicates a line": table}
