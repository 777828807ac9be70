"""Prediction-powered intervals from GLIDE, given the same budget and the same evidence."""

import numpy as np
from glide.estimators import PPIMeanEstimator, StratifiedPPIMeanEstimator
from glide.samplers import StratifiedSampler
from scipy.stats import beta, rankdata

STRATA = 5


def _exact(values):
    """GLIDE refuses verified values that are all alike, so those get Clopper and Pearson's ends."""
    hits, n = values.sum(), len(values)
    if n == 0:
        return np.array([0.0, 1.0])
    lower = beta.ppf(0.05, hits, n - hits + 1) if hits else 0.0
    return np.array([lower, beta.ppf(0.95, hits + 1, n - hits) if hits < n else 1.0])


def _ends(result):
    found = result.confidence_interval
    return np.array([found.lower_bound, found.upper_bound])


def stratified(values, proxy, n, seed):
    """The stratified sampler and stratified PPI, on fifths of the proxy."""
    # GLIDE refuses a stratum whose proxy is constant.
    proxy = proxy + np.random.default_rng(0).uniform(0, 1e-6, len(proxy))
    strata = (rankdata(proxy, "ordinal") - 1) * STRATA // len(proxy)
    try:
        picked = StratifiedSampler().sample(proxy, strata, n, random_seed=seed)
    except ValueError:
        picked = StratifiedSampler().sample(proxy, strata, n, "proportional", random_seed=seed)
    seen = np.where(picked, values, np.nan)
    if np.nanmin(seen) == np.nanmax(seen):
        return _exact(values[picked == 1])
    estimate = StratifiedPPIMeanEstimator().estimate
    return _ends(estimate(seen, proxy, strata, confidence_level=0.9))


def ppi(values, proxy, verified):
    """PPI++ for a mean, where the rows marked in `verified` were drawn at random."""
    try:
        seen = np.where(verified, values, np.nan)
        return _ends(PPIMeanEstimator().estimate(seen, proxy, confidence_level=0.9))
    except ValueError:
        return _exact(values[verified].clip(0, 1))
