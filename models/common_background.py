"""The common background model, weighed against the general prior by leave-one-out."""

import arviz as az
import numpy as np
import pymc as pm

import bayes_decontam as bd
from bayes_decontam import blocks

BACKGROUND, GAMMA = np.array([0.6, 0.3, 0.1]), np.array([0.3, 0.2, 0.4])


def build(data: bd.Data) -> pm.Model:
    """What ``Prior(structure="common-background")`` gives: π_ℓ = (1 − γ_ℓ) e_ℓ + γ_ℓ c."""
    n_classes = len(data.classes)
    with pm.Model(coords=blocks.coordinates(data)) as model:
        pi = blocks.common_background_pi(blocks.pooled_shares("gamma"), n_classes)
        label_share = data.label_counts / data.label_counts.sum()
        theta = blocks.theta_from(pi, label_share)
        impurity = blocks.falling_impurity(
            data.cells.z, n_classes, data.cells.n_rungs, prevalence=label_share @ pi
        )
        spill = blocks.ladder_spill(n_classes)
        blocks.observe_counts(data.effective_counts, theta, impurity, spill)
    return model


def main() -> bd.Fit:
    sim = bd.simulate(pi=np.diag(1 - GAMMA) + np.outer(GAMMA, BACKGROUND), random_seed=3)
    data = bd.prepare(sim.labels, scores=sim.scores)
    fit = bd.sample(build(data), data, noise="class-conditional", random_seed=3)
    print(fit.summary(var_names="background"))
    print(f"The simulated background is {BACKGROUND}.")

    # The same labels and scores give the same cells, which az.compare needs.
    general = bd.decontaminate(
        sim.labels, scores=sim.scores, noise="class-conditional", random_seed=3
    )
    print(az.compare({"common background": fit.idata, "general": general.idata}))
    return fit


if __name__ == "__main__":
    main()
