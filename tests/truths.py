"""What the tests of the truth model share."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.stats import binom

from bayes_decontam.model.assumptions import Assumptions
from bayes_decontam.sampling.inference import Sampling
from bayes_decontam.sampling.quantities import flat
from bayes_decontam.truth.classes import TrueClasses

QUICK = {"draws": 200, "random_seed": 0}


def truth_of(fit, data=None, noise="class-conditional", draws=400):
    """The fit's class-conditional draws, beside other data or under the other noise model."""
    assumptions = replace(fit.assumptions, noise=noise)
    sampling = replace(fit.sampling, draws=draws // 2)
    return TrueClasses(data or fit.data, fit.draws.thinned(draws), assumptions, sampling)


def truth_of_data(data, prior=None):
    """For data without scores, before anything is sampled."""
    return TrueClasses(data, None, Assumptions.resolve(data, prior=prior), Sampling(500, 2, 0))


def known(true, rows):
    return pd.Series(true[rows], rows)


def ends(fit, name="noise_rate", level=0.9):
    """The central interval of the posterior."""
    drawn = flat(fit.idata["posterior"][name])
    return np.quantile(drawn, [(1 - level) / 2, (1 + level) / 2], axis=0)


def holds(interval, truth):
    return (interval[0] <= truth) & (truth <= interval[1])


def assert_covered(held):
    """Intervals that hold nine times in ten fail this once in a hundred runs."""
    assert np.sum(held) >= binom.ppf(0.01, np.size(held), 0.9)
