"""The truth model and the imputation, against slow and obvious references."""

import numpy as np
import pytest
from bayes_decontam.truth.coefficients import Coefficients

import bayes_decontam as bd
from bayes_decontam._base.grouping import group
from bayes_decontam.model.assumptions import Assumptions
from bayes_decontam.model.truth import truth_model
from bayes_decontam.sampling.inference import Sampling
from bayes_decontam.truth.classes import TrueClasses
from bayes_decontam.truth.strata import Beliefs, Strata
from bayes_decontam.truth.totals import hard_case_totals


def test_the_pymc_model_and_the_imputation_give_a_row_the_same_probabilities():
    rng = np.random.default_rng(0)
    given, true, by = rng.integers(3, size=(3, 300))
    votes = rng.integers(3, size=(300, 4))
    data = bd.prepare(given, votes=votes, by=by, verified=dict(enumerate(true[:40])))
    model = TrueClasses(data, None, Assumptions.resolve(data), Sampling(10, 2, 0)).hard_cases()
    design = model.terms.design(np.arange(40))
    inputs, seen = model.prior.model_inputs(design, true[:40])
    built = truth_model(inputs)
    point = {name: rng.normal(size=value.shape) for name, value in built.initial_point().items()}
    wanted = built.replace_rvs_by_values([built[n] for n in ("weights", "effects", "by_label")])
    wanted.append(built.observedlogp)
    weights, found, by_label, in_pymc = built.compile_fn(
        wanted, inputs=built.value_vars, mode="FAST_COMPILE"
    )(point)
    effects = np.zeros(len(model.terms.family))
    effects[seen] = found[: len(seen)]
    drawn = Coefficients(weights[:, None], effects[:, None], by_label[:, None])
    in_numpy = np.log(drawn.probabilities(design)[np.arange(40), true[:40], 0]).sum()
    assert in_numpy == pytest.approx(in_pymc, rel=1e-4)


def test_prior_draws_have_the_noise_rates_that_were_learnt():
    rng = np.random.default_rng(0)
    data = bd.prepare(rng.integers(3, size=3000))
    truth = TrueClasses(data, None, Assumptions.resolve(data), Sampling(500, 2, 0))
    rates = np.quantile(hard_case_totals(truth)["noise_rate"], [0.05, 0.5, 0.95])
    np.testing.assert_allclose(rates, truth.totals.prior.rate_quantiles, atol=0.01)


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
        beliefs = Beliefs(strata, typical, None, lambda at: drawn[..., at], 4000, 2, design_effect)
        wrong = beliefs.tabulate([given], 1, rng)[:, 0, 0, 1]
        np.testing.assert_allclose(wrong.mean(), 100 + 180, rtol=0.01)
        np.testing.assert_allclose(wrong.var(), design_effect * 900 * 0.16, rtol=0.1)
