"""The conditional logit and the imputation, against slow and obvious references."""

import numpy as np
from scipy import sparse, special

from bayes_decontam._base.grouping import group
from bayes_decontam.truth import logit
from bayes_decontam.truth.strata import Beliefs, Strata


def test_information_is_the_curvature_of_the_log_likelihood():
    rng = np.random.default_rng(0)
    features = sparse.csr_array(rng.normal(size=(15, 4)))
    base, sizes = rng.dirichlet(np.ones(3), 5)[..., None], np.arange(1.0, 6)

    def expected_features(coefficients):
        probabilities = logit.tilt(base, features, coefficients)
        return features.T @ (sizes[:, None, None] * probabilities).reshape(15, -1)

    at = rng.normal(size=(4, 1))
    numerical = (expected_features(at + 1e-6 * np.eye(4)) - expected_features(at)) / 1e-6
    exact = logit.information(features, logit.tilt(base, features, at)[..., 0], sizes)
    np.testing.assert_allclose(exact, numerical, atol=1e-4)


def test_the_sampler_matches_quadrature_when_no_row_is_wrong():
    def objective(x):
        height = -200 * np.logaddexp(0, x[0] - 3) - x[0] ** 2 / 18
        return height, -200 * special.expit(x - 3) - x / 9

    def curvature(x):
        return 200 * special.expit(x - 3) * special.expit(3 - x) + 1 / 9

    mode = logit.find_mode(objective, curvature, np.zeros((1, 1)))
    rng = np.random.default_rng(0)
    drawn = logit.sample_near_mode(objective, mode, curvature(mode), 20_000, 1, rng)
    grid = np.linspace(-20, 5, 5000)
    cumulative = np.cumsum(special.softmax(objective(grid[None])[0]))
    levels = [0.05, 0.5, 0.95]
    exact = np.interp(levels, cumulative, grid)
    np.testing.assert_allclose(np.quantile(drawn, levels), exact, atol=0.2)
    laplace = mode.item() + special.ndtri(levels) / np.sqrt(curvature(mode).item())
    assert np.abs(laplace - exact).min() > 0.3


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
    strata = Strata.collect(given, given, given, [], verified, np.ones(1000), 2)
    typical = np.array([[0.8, 0.2]])
    beliefs = Beliefs(strata, typical, [np.repeat(typical[..., None], 4000, axis=2)])
    rng = np.random.default_rng(0)
    for design_effect in (1, 4):
        wrong = beliefs.tabulate([strata.given], design_effect, rng)[:, 0, 0, 1]
        np.testing.assert_allclose(wrong.mean(), 100 + 180, rtol=0.01)
        np.testing.assert_allclose(wrong.var(), design_effect * 900 * 0.16, rtol=0.1)
