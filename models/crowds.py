"""A crowd with one answer a row, in which each annotator has one accuracy and errs at random.

`decontaminate_crowd` gives each annotator a whole noise matrix.
"""

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt

import bayes_decontam as bd
from bayes_decontam import blocks
from bayes_decontam.sampling.nuts import sample_model

ACCURACIES = np.array([0.95, 0.9, 0.8, 0.7, 0.5])


def crowd_model(annotator, given, n_classes, ladders):
    coords = {"annotator": np.arange(annotator.max() + 1), "true": np.arange(n_classes)}
    with pm.Model(coords=coords) as model:
        typical, spread = pm.Normal("typical", 1.5, 1), pm.Gamma("spread", 2, 3)
        skill = pm.Normal("skill", typical, spread, dims="annotator")
        accuracy = pm.Deterministic("accuracy", pm.math.sigmoid(skill), dims="annotator")

        # A row's pattern is its (annotator, given); each is a row of P(given | true).
        right, is_right = accuracy[:, None, None], np.eye(n_classes)
        evidence = right * is_right + (1 - right) * (1 - is_right) / (n_classes - 1)
        log_evidence = pt.log(evidence).reshape((-1, n_classes))
        pattern = annotator * n_classes + given
        blocks.sum_out_classes(blocks.class_given_cell(ladders), log_evidence, ladders, pattern)
    return model


def main():
    rng = np.random.default_rng(0)
    sim = bd.simulate(random_seed=rng)
    answers = np.array([bd.plant_flips(sim.true, 1 - accuracy, rng) for accuracy in ACCURACIES])
    annotator = rng.integers(len(ACCURACIES), size=len(sim.true))
    given = answers[annotator, np.arange(len(annotator))]
    model = crowd_model(annotator, given, 3, blocks.Ladders.from_scores(sim.true_probabilities()))
    idata = sample_model(model, draws=500, random_seed=rng)

    table = az.summary(idata, "accuracy", ci_prob=0.9, round_to=3)
    print(table.assign(actual=ACCURACIES))
    return idata


if __name__ == "__main__":
    main()
