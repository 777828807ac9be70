"""The diagnostics of every fit, against ArviZ's."""

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from bayes_decontam.sampling.measures import bulk_ess, power_sensitivity, rank_rhat


def chains(correlation, n_chains=2, n_draws=751):
    noise = np.random.default_rng(0).standard_normal((12, n_chains, n_draws))
    return np.exp(lfilter([1], [1, -correlation], noise) / 10)


CASES = {
    "independent": chains(0),
    "antithetic": chains(-0.3),
    "slow": chains(0.95, n_chains=4),
    "tied": chains(0.5).round(1),
    "apart": chains(0.5) + np.array([[0], [0.2]]),
    "of unlike spread": chains(0) ** np.array([[1], [3]]),
}


@pytest.mark.parametrize("case", CASES)
def test_ess_and_rhat_are_arvizs(case):
    draws = CASES[case]
    np.testing.assert_allclose(rank_rhat(draws), array_stats.rhat(draws))
    # Where correlation outlasts the chains, ArviZ leaves out the last 3 of their 375 lags.
    np.testing.assert_allclose(bulk_ess(draws), array_stats.ess(draws), rtol=0.01)


@pytest.mark.parametrize("centre", [0, 1, -3])
def test_sensitivity_is_arvizs(centre):
    values = np.random.default_rng(centre + 3).gamma(4, 0.5, 1500)
    log_density = -0.1 * (values - centre) ** 2
    weights = [np.exp(step * log_density)[None] for step in (-0.01, 0.01)]
    expected = array_stats.power_scale_sense(values[None], *weights, 0.99, 1.01)
    assert power_sensitivity(values, log_density) == pytest.approx(expected.item(), rel=0.01)
