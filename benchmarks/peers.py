"""Other methods, given the same budget and the same evidence."""

import numpy as np
from glide.estimators import PPIMeanEstimator, StratifiedPPIMeanEstimator
from glide.samplers import StratifiedSampler
from scipy.ndimage import median_filter
from scipy.special import logit
from scipy.stats import beta, gaussian_kde, rankdata

STRATA = 4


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
    """GLIDE's stratified sampler and stratified PPI, on quarters of a doubt in [0, 1]."""
    # GLIDE refuses a stratum whose proxy is constant.
    rng = np.random.default_rng(0)
    proxy = proxy + rng.uniform(0, 1e-6, len(proxy))
    strata = (rankdata(proxy, "ordinal") - 1) * STRATA // len(proxy)
    # It allocates by the spread of what it is handed, and Neyman's rule wants a 0/1 outcome's.
    flips = 1.0 * (rng.random(len(proxy)) < proxy.clip(0.05, 0.95))
    try:
        picked = StratifiedSampler().sample(flips, strata, n, random_seed=seed)
    except ValueError:
        picked = StratifiedSampler().sample(proxy, strata, n, "proportional", random_seed=seed)
    seen = np.where(picked, values, np.nan)
    by_stratum = [values[(picked == 1) & (strata == each)] for each in range(STRATA)]
    if not any(map(np.ptp, by_stratum)):
        return _exact(np.full(n, np.mean([each[0] for each in by_stratum])))
    estimate = StratifiedPPIMeanEstimator().estimate
    return _ends(estimate(seen, proxy, strata, confidence_level=0.9))


def ppi(values, proxy, verified, lowest=0):
    """PPI++ for a mean from `lowest` to 1, where the rows in `verified` were drawn at random."""
    try:
        seen = np.where(verified, values, np.nan)
        return _ends(PPIMeanEstimator().estimate(seen, proxy, confidence_level=0.9)).clip(lowest, 1)
    except ValueError:
        return lowest + (1 - lowest) * _exact((values[verified] - lowest) / (1 - lowest))


def paired(values, proxy, disputed, n, seed):
    """PPI++ for a difference in accuracy, on rows where classifiers disagree: elsewhere it is 0."""
    if disputed.sum() <= n:
        return np.full(2, values.mean())
    verified = np.random.default_rng(seed).permutation(disputed.sum()) < n
    return disputed.mean() * ppi(values[disputed], proxy[disputed], verified, lowest=-1)


def best_bin(positive, unlabelled):
    """BBE of Garg et al., 2021: the ratio of shares above the score where its bound is least."""
    cuts = np.unique(positive)
    own, other = (1 - np.sort(s).searchsorted(cuts) / len(s) for s in (positive, unlabelled))
    margin = 1.01 * sum(np.sqrt(np.log(10) / 2 / len(s)) for s in (positive, unlabelled))
    return float((other / own)[np.argmin((other + margin) / own)])


def dedpul(positive, unlabelled):
    """DEDPUL of Ivanov, 2020, with its default widths but without its smoothing of trends."""
    middle = logit((positive.mean() + unlabelled.mean()) / 2)
    positive, unlabelled = logit(positive), np.sort(logit(unlabelled))
    ratio = gaussian_kde(positive, 0.1)(unlabelled) / gaussian_kde(unlabelled, 0.05)(unlabelled)
    ratio = median_filter(ratio.clip(max=50), 11, mode="nearest")
    ratio[unlabelled >= middle] = np.maximum.accumulate(ratio[unlabelled >= middle])
    ratio = median_filter(ratio, len(ratio) // 20 * 2 + 1, mode="nearest")
    priors = np.linspace(0.001, 1, 1000)
    surplus = np.minimum(priors[:, None] * ratio, 1).mean(axis=1) - priors
    # The largest fixed point of EM; failing one, the prior at which the surplus bends most.
    if (surplus > 0).any():
        return float(priors[surplus > 0][-1])
    bends = np.where(surplus[1:-1] > -0.05, np.diff(surplus, 2), 0)
    return float(priors[1 + bends.argmin()])
