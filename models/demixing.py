"""Three classes in five unlabelled samples, none of them over 60% pure.

`demix` fits this model, checks it, and lets the ladders' sizes be uncertain too.
"""

import numpy as np
import pymc as pm

import bayes_decontam as bd
from bayes_decontam import blocks
from bayes_decontam.cells import rung_edges
from bayes_decontam.demixing import simplex
from bayes_decontam.sampling.nuts import sample_model

PI = np.array([[6, 3, 1], [1, 6, 3], [3, 1, 6], [5, 1, 4], [4, 4, 2]]) / 10


def demixing_model(counts, z):
    n_classes, n_rungs, n_samples = counts.shape
    sizes = {"true": n_classes, "ladder": n_classes, "rung": n_rungs, "given": n_samples}
    with pm.Model(coords={dim: np.arange(size) for dim, size in sizes.items()}) as model:
        impurity = blocks.falling_impurity(z, n_classes, n_rungs)
        spill = blocks.ladder_spill(n_classes)
        theta = blocks.flat_theta(counts, impurity, spill, n_classes)
        blocks.observe_counts(counts, theta, impurity, spill)

        # Each class has its own ladder's rows, less the strays there, plus its strays elsewhere.
        strays = (counts.sum(axis=-1) * impurity).sum(axis=1)
        joint = theta.T * (counts.sum(axis=(1, 2)) - strays + strays @ spill)
        pm.Deterministic("pi", joint / joint.sum(axis=1, keepdims=True), dims=("given", "true"))
    return model


def main():
    rng = np.random.default_rng(0)
    classes = bd.simulate(distance=4, random_seed=rng)
    features = np.vstack([classes.new_rows(2000, shares, rng).features for shares in PI])
    sample = np.repeat(np.arange(5), 2000)
    true_probabilities = classes.true_probabilities(features, prevalence=PI.mean(axis=0))
    theta = bd.algebra.theta_from_pi(PI, np.full(5, 0.2))
    scores = true_probabilities @ theta  # P(sample | features)

    edges = rung_edges(len(scores) / 3)
    cell = simplex.place(simplex.class_coordinates(simplex.as_points(scores), 3, rng), edges)
    counts = np.zeros((3, len(edges) + 1, 5), dtype=int)
    np.add.at(counts, (*np.divmod(cell, len(edges) + 1), sample), 1)
    model = demixing_model(counts, simplex.rung_scores(edges))
    idata = sample_model(model, draws=300, random_seed=rng)

    print("Posterior mean:", idata["posterior"]["pi"].mean(("chain", "draw")).values.round(2))
    print("Actual:", PI)
    return idata


if __name__ == "__main__":
    main()
