"""Positive and unlabelled data: one label is pure, so one number describes all the noise.

`decontaminate(..., pure="positive")` fits the same structure under the package's own prior.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

import bayes_decontam as bd
from bayes_decontam import blocks


def positive_unlabelled_model(data):
    """For the labels ("positive", "unlabelled"), in that order."""
    with pm.Model(coords=blocks.coordinates(data)) as model:
        class_prior = pm.Beta("class_prior", 1, 2)
        rows = pt.stack([pt.as_tensor([1.0, 0.0]), pt.stack([class_prior, 1 - class_prior])])
        pi = pm.Deterministic("pi", rows, dims=("given", "true"))
        label_share = data.label_counts / data.label_counts.sum()
        theta = blocks.theta_from(pi, label_share)
        impurity = blocks.falling_impurity(
            data.cells.z, 2, data.cells.n_rungs, prevalence=label_share @ pi
        )
        blocks.observe_counts(data.effective_counts, theta, impurity, blocks.ladder_spill(2))
    return model


def main():
    sim = bd.simulate(2, [500, 3000], pi=[[1, 0], [0.3, 0.7]], random_seed=0)
    labels = np.array(["positive", "unlabelled"])[sim.labels]
    data = bd.prepare(labels, scores=sim.scores)
    model = positive_unlabelled_model(data)
    fit = bd.sample(model, data, noise="class-conditional", draws=500, random_seed=0)

    print(fit.summary(var_names="class_prior").assign(actual=sim.pi[1, 0]).round(3))
    return fit


if __name__ == "__main__":
    main()
