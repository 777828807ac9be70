"""Partial labels: each candidate set is a mixture of its own classes, with a flat prior.

`decontaminate_partial` pools the mixtures of the sets instead, which matters when many are rare.
"""

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt

import bayes_decontam as bd
from bayes_decontam import blocks
from bayes_decontam.sampling.nuts import sample_model

# P(second candidate | true class)
COMPANIONS = [[0, 0.7, 0.3], [0.4, 0, 0.6], [0.5, 0.5, 0]]


def partial_label_model(sets, row_set, ladders):
    """`sets` marks the classes in each distinct set, and `row_set` says which set a row has."""
    coords = {"candidate_set": np.arange(len(sets)), "true": np.arange(sets.shape[1])}
    with pm.Model(coords=coords) as model:
        # Normalised exponentials are flat on the simplex of each set's classes.
        weight = pm.Exponential("weight", 1, dims=("candidate_set", "true"))
        log_pi = pt.special.log_softmax(pt.log(weight) + blocks.RULED_OUT * ~sets, axis=1)
        pm.Deterministic("pi", pt.exp(log_pi), dims=("candidate_set", "true"))

        # P(cell | true) is P(true | cell) / P(true), up to a factor that is the same for all.
        log_class = blocks.class_given_cell(ladders)
        class_share = pt.dot(ladders.cell_counts / len(ladders.cell), pt.exp(log_class))
        blocks.sum_out_classes(log_class - pt.log(class_share), log_pi, ladders, row_set)
    return model


def main():
    sim = bd.simulate(random_seed=0)
    companion = bd.plant_flips(sim.true, COMPANIONS, random_seed=1)
    is_class = np.eye(3, dtype=bool)
    sets, row_set = np.unique(is_class[sim.true] | is_class[companion], axis=0, return_inverse=True)
    model = partial_label_model(sets, row_set, blocks.Ladders.from_scores(sim.true_probabilities()))
    idata = sample_model(model, draws=500, random_seed=0)

    table = az.summary(idata, "pi", kind="stats", ci_prob=0.9, round_to=3)
    counts = np.zeros(sets.shape)
    np.add.at(counts, (row_set, sim.true), 1)
    table["actual"] = np.ravel(counts / counts.sum(axis=1, keepdims=True))
    print(table[sets.ravel()].round(3))
    return idata


if __name__ == "__main__":
    main()
