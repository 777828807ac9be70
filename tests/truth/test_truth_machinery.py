"""The truth model and the imputation, against slow and obvious references."""

import numpy as np
import pytest
from scipy.stats import beta
from truths import truth_of_data

import bayes_decontam as bd
from bayes_decontam._base.grouping import group
from bayes_decontam.truth.prior import beta_with
from bayes_decontam.truth.strata import Beliefs, Strata
from bayes_decontam.truth.totals import truth_model_totals


@pytest.mark.parametrize("interval", [(0.002, 0.9), (0.0001, 0.004), (0.19, 0.21), (0.6, 0.95)])
def test_a_beta_prior_has_the_interval_that_it_was_given(interval):
    np.testing.assert_allclose(beta.ppf([0.05, 0.95], *beta_with(interval)), interval, rtol=1e-3)


def test_every_draw_has_the_noise_rate_that_was_drawn_for_it():
    rng = np.random.default_rng(0)
    true = rng.integers(3, size=6000)
    votes = np.transpose([bd.plant_flips(true, 0.2, rng) for _ in range(4)])
    truth = truth_of_data(bd.prepare(bd.plant_flips(true, 0.2, rng), votes=votes))
    free = truth.totals.prior.draw(1000, np.random.default_rng([0, 1]))
    rates = truth_model_totals(truth)["noise_rate"].to_numpy().ravel()
    assert np.ptp(free["rate"]) > 0.3
    # The chance in 6,000 rows gives about 0.004, and a reference of 128 about 0.012.
    assert np.sqrt(np.mean((rates - free["rate"][0]) ** 2)) < 0.017


def test_grouping_survives_keys_whose_combinations_overflow():
    rng = np.random.default_rng(0)
    keys = [np.tile(rng.integers(256, size=50), 2) for _ in range(20)]
    keys[0] = np.repeat([0, 1], 50)
    member, first = group(keys)
    assert len(first) == 100
    assert len(set(member)) == 100


def test_imputation_keeps_verified_rows_and_widens_with_duplicates():
    given, verified = np.zeros(1000, dtype=int), np.full(1000, -1)
    verified[:100] = 1
    strata = Strata.collect([given], verified, np.ones(len(given)), 2)
    typical, rng = np.array([[0.8, 0.2]]), np.random.default_rng(0)
    drawn = np.repeat(typical[..., None], 4000, axis=2)
    for design_effect in (1, 4):
        beliefs = Beliefs(
            strata, typical, None, lambda at: drawn[..., at], 4000, 2, design_effect, None
        )
        wrong = beliefs.tabulate([given], 1, rng)[:, 0, 0, 1]
        np.testing.assert_allclose(wrong.mean(), 100 + 180, rtol=0.01)
        np.testing.assert_allclose(wrong.var(), design_effect * 900 * 0.16, rtol=0.1)
