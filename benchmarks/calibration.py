"""Simulation-based calibration.

PyMC draws parameters from the prior of the default three-class model, and labels for the cells of
3,000 rows; the package's own sampler then fits those labels. If it is right, the true value's rank
among the posterior draws is uniform. The bound on κ and the label shares depend on the data, so
here they are held at 1 and at a third. The p-value is that of a Kolmogorov-Smirnov test.
"""

import numpy as np
import pandas as pd
import pymc as pm
from scipy.stats import kstest

import bayes_decontam as bd
from bayes_decontam.sampling.nuts import Sampler
from bayes_decontam.sampling.translate import model_data, translate

QUANTITIES = {
    "pi[0, 0]": ("pi", 0, 0),
    "pi[1, 1]": ("pi", 1, 1),
    "pi[2, 2]": ("pi", 2, 2),
    "pi[0, 1]": ("pi", 0, 1),
    "impurity of a top rung": ("impurity", 0, -1),
    "impurity of a middle rung": ("impurity", 1, 5),
    "spill[2, 0]": ("spill", 2, 0),
}


def run(options):
    sim = bd.simulate(random_seed=0)
    model = bd.build_model(bd.prepare(sim.labels, scores=sim.scores))
    pm.set_data({"kappa_upper": np.ones(3)}, model=model)
    replicates = options.replicates(150)
    forward = pm.sample_prior_predictive(
        len(replicates), model=model, random_seed=0, compile_kwargs={"mode": "FAST_COMPILE"}
    )
    program, inputs = translate(model, {}), model_data(model)
    ranks = []
    for replicate in replicates:
        counts = forward["prior_predictive"]["labels"][0, replicate].to_numpy().astype(np.int32)
        rng = np.random.default_rng(replicate)
        sampler = Sampler(program, inputs | {"counts": counts}, {})
        posterior = sampler.run({}, draws=300, chains=1, rng=rng, progressbar=False)["posterior"]
        ranks.append(
            {
                title: np.mean(
                    posterior[name].to_numpy()[0, :, row, column]
                    < forward["prior"][name].to_numpy()[0, replicate, row, column]
                )
                for title, (name, row, column) in QUANTITIES.items()
            }
        )
    ranks = pd.DataFrame(ranks)
    table = pd.DataFrame(
        {
            "mean rank": ranks.mean(),
            "in the central 90%": ((ranks > 0.05) & (ranks < 0.95)).mean(),
            "p-value": ranks.apply(lambda column: kstest(column, "uniform").pvalue),
        }
    )
    return {f"Ranks over {len(ranks)} replicates": table.rename_axis("quantity")}
