"""Changing a prior: independent Beta priors on κ, in place of the pooled one."""

import pymc as pm

import bayes_decontam as bd
from bayes_decontam import blocks


def build(data: bd.Data) -> pm.Model:
    with pm.Model(coords=blocks.coordinates(data)) as model:
        # A free variable named kappa starts at the point estimate.
        kappa = pm.Beta("kappa", alpha=2, beta=8, dims="given")
        pi = blocks.recoverable_pi(kappa, n_classes=2)
        label_share = data.label_counts / data.label_counts.sum()
        theta = blocks.theta_from(pi, label_share)
        impurity = blocks.falling_impurity(
            data.cells.z, 2, data.cells.n_rungs, prevalence=label_share @ pi
        )
        blocks.observe_counts(data.effective_counts, theta, impurity, blocks.ladder_spill(2))
    return model


def main() -> bd.Fit:
    sim = bd.simulate(n_classes=2, random_seed=2)
    data = bd.prepare(sim.labels, scores=sim.scores)
    fit = bd.sample(build(data), data, noise="class-conditional", random_seed=2)
    print(fit.summary(var_names="kappa"))
    print(f"The simulated κ is {sim.kappa.round(3)}.")
    return fit


if __name__ == "__main__":
    main()
