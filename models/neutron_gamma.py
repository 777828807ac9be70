"""A gamma source and a neutron source, neither pure, with what a physicist knows as the prior."""

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayes_decontam as bd
from bayes_decontam import blocks


def two_source_model(data):
    """For the labels ("gamma", "neutron"), in that order."""
    with pm.Model(coords=blocks.coordinates(data)) as model:
        # Only background neutrons reach the gamma run, but a neutron source emits gammas too.
        neutron_fraction = pm.Beta("neutron_fraction", [1, 4], [15, 2], dims="given")
        rows = pt.stack([1 - neutron_fraction, neutron_fraction], axis=1)
        pi = pm.Deterministic("pi", rows, dims=("given", "true"))
        label_share = data.label_counts / data.label_counts.sum()
        theta = blocks.theta_from(pi, label_share)
        impurity = blocks.falling_impurity(
            data.cells.z, 2, data.cells.n_rungs, prevalence=label_share @ pi
        )
        blocks.observe_counts(data.effective_counts, theta, impurity, blocks.ladder_spill(2))
    return model


def main():
    rng = np.random.default_rng(0)
    pulses = bd.simulate_pulses({"gamma": 0.04, "neutron": 0.7}, random_seed=rng)
    scorer = make_pipeline(StandardScaler(), LogisticRegression())
    data = bd.prepare(pulses.labels, features=pulses.features, estimator=scorer, random_seed=rng)
    fit = bd.sample(
        two_source_model(data), data, noise="class-conditional", draws=500, random_seed=rng
    )
    print(fit.summary(var_names="neutron_fraction").assign(actual=[0.04, 0.7]).round(3))

    tail = pulses.features["tail_fraction"]
    clean = az.summary(fit.clean_distribution(tail), "mean", kind="stats", ci_prob=0.9, round_to=3)
    print(clean.assign(actual=tail.groupby(pulses.true).mean().to_numpy()).round(3))

    run = bd.simulate_pulses({"run": 0.15}, 5000, random_seed=rng)
    shares = az.summary(fit.quantify(features=run.features), kind="stats", ci_prob=0.9, round_to=3)
    print(shares.assign(actual=[0.85, 0.15]))
    return fit


if __name__ == "__main__":
    main()
