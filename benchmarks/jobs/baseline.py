"""A ladder model written plainly, and sampled the usual way: nutpie with Numba."""

import sys

import numpy as np
import nutpie
import pymc as pm
import pytensor.tensor as pt

import bayes_decontam as bd

labels, scores = np.load(sys.argv[1]).values()
data = bd.prepare(labels, scores=scores)
counts, step = data.counts, np.diff(data.cells.z)
n, n_rungs, _ = counts.shape


def off_diagonal(values):
    return pt.zeros((n, n))[np.nonzero(1 - np.eye(n))].set(values.ravel())


with pm.Model() as model:
    kappa = pm.math.sigmoid(
        pm.Normal("k", pm.Normal("mu", -1.5, 1.5), pm.Gamma("sd", 3, 4), shape=n)
    )
    nu = kappa[:, None] * off_diagonal(pm.Dirichlet("direction", np.full((n, n - 1), 0.7)))
    pi = pm.Deterministic("pi", pt.linalg.inv(np.eye(n) - nu) * (1 - kappa))
    joint = (pi * data.label_counts[:, None]).T
    theta = joint / joint.sum(axis=1, keepdims=True)
    spill = off_diagonal(pm.Dirichlet("spill", np.ones((n, n - 1))))
    turns = pm.Normal("shared", shape=n_rungs - 1) + pm.Normal("own", shape=(n, n_rungs - 1))
    walk = pt.cumsum(0.35 * np.sqrt(step / 2) * turns, axis=1)
    slope = pt.exp(pm.Normal("slope", np.log(1.3), 0.5, shape=(n, 1)) + walk)
    falls = pt.concatenate([pt.zeros((n, 1)), pt.cumsum(slope * step, axis=1)], axis=1)
    stray = pm.math.sigmoid(pm.Normal("start", shape=(n, 1)) - falls)[:, :, None]
    p = (1 - stray) * theta[:, None] + stray * (spill @ theta)[:, None]
    pm.Multinomial("labels", n=counts.sum(axis=-1), p=p, observed=counts)

compiled = nutpie.compile_pymc_model(model, backend="numba")
nutpie.sample(compiled, chains=1, tune=300, draws=500, seed=0, progress_bar=False)
