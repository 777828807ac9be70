"""Add a term to the truth model, the PyMC model behind every fit.

A judge passes long answers too readily, and the fit was not told the lengths. One `Effect` lets
the verified rows measure that, on top of all the terms and the prior that the fit has already.
"""

import numpy as np

import bayes_decontam as bd
from bayes_decontam.sampling.nuts import sample_model

N_ROWS, N_VERIFIED, PASS = 4000, 400, 1
LENGTHS = ["short", "medium", "long"]


def simulated():
    rng = np.random.default_rng(0)
    length, true = rng.integers(3, size=N_ROWS), rng.integers(2, size=N_ROWS)
    given = np.where(rng.random(N_ROWS) < 0.08, 1 - true, true)
    given[(length == 2) & (rng.random(N_ROWS) < 0.6)] = PASS
    return given, length, true


def by_length(length):
    """For each length, what it adds to the log odds that the answer truly passes."""

    def values(items):
        passes = np.full(len(items.row), PASS)
        return [bd.Entries.on_class(items, passes, level=length[items.row])]

    return bd.Effect("length", {"length": LENGTHS}, values, scale=(0.7, 0.5))


def main():
    given, length, true = simulated()
    fit = bd.decontaminate(given, verified=dict(enumerate(true[:N_VERIFIED])), random_seed=0)
    idata = sample_model(fit.model([by_length(length)]), draws=300, random_seed=0)

    posterior = idata["posterior"]
    print(posterior["length_effect"].mean(("chain", "draw")).to_series().round(2))
    print("wrong labels:", posterior["noise_rate"].quantile([0.05, 0.95]).to_numpy().round(3))
    print("true:        ", np.mean(given != true))
    return idata


if __name__ == "__main__":
    main()
