"""Two sites that label in much the same way: the small one borrows strength from the large."""

import numpy as np
import pymc as pm

import bayes_decontam as bd
from bayes_decontam import blocks

# By site: the rows for each label, and each label's contamination.
SITES = {"large": (4000, [0.1, 0.3]), "small": (150, [0.12, 0.27])}


def build(sites: dict[str, bd.Data]) -> pm.Model:
    with pm.Model(coords={"given": [0, 1]}) as model:
        typical = pm.Normal("typical_log_odds", -1, 1, dims="given")
        spread = pm.LogNormal("spread", np.log(0.3), 0.4)
        for name, data in sites.items():
            with blocks.DataSet(name, data):
                log_odds = pm.Normal("log_odds", typical, spread, dims="given")
                pi = blocks.recoverable_pi(pm.math.sigmoid(log_odds), n_classes=2)
                label_share = data.label_counts / data.label_counts.sum()
                theta = blocks.theta_from(pi, label_share)
                impurity = blocks.falling_impurity(
                    data.cells.z, 2, data.cells.n_rungs, prevalence=label_share @ pi
                )
                spill = blocks.ladder_spill(2)
                blocks.observe_counts(data.effective_counts, theta, impurity, spill)
    return model


def main() -> dict[str, bd.Fit]:
    rng = np.random.default_rng(0)
    sites = {}
    for name, (rows, (first, second)) in SITES.items():
        sim = bd.simulate(2, rows, pi=[[1 - first, first], [second, 1 - second]], random_seed=rng)
        sites[name] = bd.prepare(sim.labels, scores=sim.scores)
    fits = bd.sample(build(sites), sites, noise="class-conditional", draws=500, random_seed=rng)
    for name, fit in fits.items():
        table = fit.summary(var_names="contamination").assign(actual=SITES[name][1])
        print(name, table.round(3), sep="\n")
    return fits


if __name__ == "__main__":
    main()
