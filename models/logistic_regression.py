"""A logistic regression on labels of which an unknown share were flipped.

Where the feature leaves no doubt about the class, the labels that disagree show the flip rates.
A plain regression on the same labels finds about a quarter of the slope.
"""

import arviz as az
import numpy as np
import pymc as pm
from scipy.special import expit

import bayes_decontam as bd
from bayes_decontam import blocks
from bayes_decontam.sampling.nuts import sample_model

SLOPE, FLIPS = 3.0, 0.25


def regression_model(x, labels):
    with pm.Model(coords={"true": [0, 1]}) as model:
        logit = pm.Normal("intercept", 0, 2) + pm.Normal("slope", 0, 4) * pm.Data("x", x)
        # Below a half, or the two classes could trade names.
        flip = pm.Uniform("flip", 0, 0.5, dims="true")
        theta = pm.math.stack([[1 - flip[0], flip[0]], [flip[1], 1 - flip[1]]])
        blocks.observe_noisy("y", pm.math.sigmoid(logit), theta, pm.Data("given", labels))
    return model


def main(random_seed=0):
    rng = np.random.default_rng(random_seed)
    x = rng.normal(0, 1.5, 3000)
    true = (rng.random(len(x)) < expit(SLOPE * x)).astype(int)
    model = regression_model(x, bd.plant_flips(true, FLIPS, rng))
    # pm.sample(model=model) serves as well, and takes longer.
    idata = sample_model(model, draws=400, random_seed=rng)

    table = az.summary(idata, ["slope", "flip"], ci_prob=0.9, round_to=3)
    print(table.assign(actual=[SLOPE, FLIPS, FLIPS]))
    return idata


if __name__ == "__main__":
    main()
