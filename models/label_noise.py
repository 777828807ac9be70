"""The class-conditional model, written out: noisy labels in, a posterior over Π out."""

import pymc as pm

import bayes_decontam as bd
from bayes_decontam import blocks


def build(data: bd.Data) -> pm.Model:
    n_classes, n_rungs = len(data.classes), data.cells.n_rungs
    with pm.Model(coords=blocks.coordinates(data)) as model:
        # Inputs in pm.Data are not compiled in, so new data of this shape reuse the compilation.
        counts = pm.Data("counts", data.effective_counts)
        label_share = pm.Data("label_share", data.label_counts / data.label_counts.sum())
        kappa_upper = pm.Data("kappa_upper", data.point_estimate["kappa_upper"].to_numpy())

        spill = blocks.ladder_spill(n_classes)
        kappa = blocks.pooled_shares("kappa", upper=kappa_upper)
        pi = blocks.recoverable_pi(kappa, n_classes, strays=spill.T * label_share)
        impurity = blocks.falling_impurity(
            data.cells.z, n_classes, n_rungs, prevalence=label_share @ pi
        )
        blocks.observe_counts(counts, blocks.theta_from(pi, label_share), impurity, spill)
    return model


def main() -> bd.Fit:
    sim = bd.simulate(random_seed=1)
    data = bd.prepare(sim.labels, features=sim.features, random_seed=1)
    fit = bd.sample(build(data), data, noise="class-conditional", random_seed=1)
    print(fit)
    print(f"The simulated noise rate is {sim.noise_rate:.1%}.")
    return fit


if __name__ == "__main__":
    main()
