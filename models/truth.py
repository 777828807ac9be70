"""A small truth model: P(true class | row), fitted to the verified rows and applied to the rest.

A judge grades six systems, and is lenient to one. `decontaminate` builds its truth model from the
same blocks, with more terms and a prior learnt from real label sets.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import softmax

from bayes_decontam import blocks
from bayes_decontam.sampling.nuts import sample_model

N_SYSTEMS, ROWS_EACH, LENIENT_TO = 6, 1000, 2


def judge_model(given, system, true):
    """The log odds of a pass: a weight on the judge's verdict, and an effect for each system."""
    n_rows = len(given)
    with pm.Model() as model:
        trust = pm.Normal("trust", 2, 1.5)
        # One family of effects, whose scale is about 0.5 until the verified rows say more.
        log_scale = np.array([[np.log(0.5)], [0.7]])
        effects = blocks.pooled_effects("system", np.zeros(N_SYSTEMS, int), log_scale, N_SYSTEMS)
        pm.Deterministic("leniency", -effects)
        logits = trust * pt.as_tensor(np.eye(2)[given])
        on_pass = 2 * np.arange(n_rows) + 1
        logits = blocks.add_effects(logits, effects, entry=on_pass, term=system, value=1.0)
        blocks.observe_true_classes(logits, true)
    return model


def simulated():
    rng = np.random.default_rng(0)
    system = np.tile(np.arange(N_SYSTEMS), ROWS_EACH)
    true = (rng.random(len(system)) < 0.5).astype(int)
    given = np.where(rng.random(len(system)) < 0.1, 1 - true, true)
    given[(system == LENIENT_TO) & (rng.random(len(system)) < 0.4)] = 1
    return given, system, true


def main():
    given, system, true = simulated()
    seen, rest = slice(600), slice(600, None)
    idata = sample_model(judge_model(given[seen], system[seen], true[seen]), random_seed=0)

    # The other rows are imputed draw by draw, so that the shares carry all the doubt.
    posterior, rng = idata["posterior"].to_dataset(), np.random.default_rng(0)
    logits = posterior["trust"].to_numpy()[..., None, None, None] * np.eye(2)
    logits = logits - posterior["leniency"].to_numpy()[..., None, None] * np.array([0, 1])
    counts = np.bincount(2 * system[rest] + given[rest]).reshape(N_SYSTEMS, 2)
    passes = rng.binomial(counts, softmax(logits, axis=-1)[..., 1]).sum(axis=-1)
    shares = (passes + np.bincount(system[seen], true[seen])) / ROWS_EACH
    idata["posterior"] = posterior.assign(pass_rate=(("chain", "draw", "system"), shares))

    print("judged:  ", np.bincount(system, given) / ROWS_EACH)
    print("inferred:", shares.mean(axis=(0, 1)).round(3))
    print("true:    ", np.bincount(system, true) / ROWS_EACH)
    return idata


if __name__ == "__main__":
    main()
