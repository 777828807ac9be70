"""The model that a fit returns, under PyMC's own samplers."""

from pathlib import Path

import numpy as np
import pymc as pm
import pytest
from scipy.special import logit, logsumexp
from truths import QUICK, ends, known, truth_of_data

import bayes_decontam as bd
from bayes_decontam.model.coefficients import NORMALS, NUMPY, scenario_log_chances

pytestmark = pytest.mark.filterwarnings("ignore::bayes_decontam.DecontaminationWarning")
PLAIN = {"mode": "FAST_COMPILE"}


def test_pymc_and_numpy_give_a_row_the_same_probabilities():
    rng = np.random.default_rng(0)
    given, true, by, predicted = rng.integers(3, size=(4, 300))
    data = bd.prepare(
        given,
        votes=rng.integers(3, size=(300, 4)),
        by=by,
        groups=np.arange(300) // 5,
        predictions={"a": np.where(by > 0, given, predicted)},
        verified=dict(enumerate(true[:40])),
    )
    model = truth_of_data(data, bd.Prior(contamination={1: (0.1, 0.3)})).model()
    free = model.prior.draw(3, rng)
    design = model.terms.design(model.evidence.take(np.arange(40)))
    by_scenario = scenario_log_chances(free["rate"], model.prior.arrays, NUMPY)
    for scenario, own in enumerate(by_scenario):
        drawn, _ = model.prior.coefficients(free | {"scenario": np.full((1, 3), scenario)})
        own += np.log(design.probabilities(drawn)[range(40), true[:40]]).sum(axis=0)

    built = model.as_pymc([])
    likelihood = built.compile_logp(built.observed_RVs, **PLAIN)
    for draw in range(3):
        point = {name: free[name][:, draw].astype(float) for name in NORMALS if len(free[name])}
        point |= {"rate_logodds__": logit(free["rate"][:, draw]), "chance_normal": np.zeros(3)}
        assert likelihood(point) == pytest.approx(logsumexp(by_scenario[:, draw]), rel=1e-4)


def test_its_prior_is_the_answer_with_nothing_verified(human):
    model = human.fit.model()
    assert all(rv.name in model.named_vars_to_dims for rv in model.free_RVs)
    prior = pm.sample_prior_predictive(
        1000, model, var_names=["noise_rate", "contamination"], random_seed=0, compile_kwargs=PLAIN
    )["prior"]
    # The share of draws under each of the fit's quantiles has a deviation of 0.016 at most.
    levels = np.array([0.05, 0.3, 0.5, 0.7, 0.95])
    cuts = np.quantile(human.fit.idata["posterior"]["noise_rate"], levels)
    below = (prior["noise_rate"].to_numpy().reshape(-1, 1) <= cuts).mean(axis=0)
    np.testing.assert_allclose(below, levels, atol=0.05)
    assert prior["contamination"].dims == ("chain", "draw", "given")


def test_pm_sample_gives_the_answer_with_verified_rows():
    rng = np.random.default_rng(0)
    true = rng.integers(2, size=600)
    given = true ^ (rng.random(600) < 0.2)
    fit = bd.decontaminate(given, verified=known(true, np.arange(150)), random_seed=0)
    found = pm.sample(
        400,
        tune=300,
        chains=2,
        cores=1,
        nuts_sampler="pymc",
        model=fit.model(),
        random_seed=0,
        quiet=True,
    )["posterior"]["noise_rate"]
    np.testing.assert_allclose(
        np.quantile(found, [0.05, 0.95]), ends(fit), atol=0.12 * np.ptp(ends(fit))
    )


def test_a_crowds_model_has_the_rate_of_its_majority():
    saved = Path(__file__).parents[1] / "released" / "0b58224" / "crowd.nc"
    assert "earlier_prior" in bd.load(saved).check()
    crowd = bd.load(saved).update({})
    assert "earlier_prior" not in crowd.check()
    prior = pm.sample_prior_predictive(
        400, crowd.model(), ["majority_noise_rate"], random_seed=0, compile_kwargs=PLAIN
    )["prior"]["majority_noise_rate"]
    middle = float(crowd.idata["posterior"]["majority_noise_rate"].median())
    assert float((prior < middle).mean()) == pytest.approx(0.5, abs=0.15)


def test_bad_terms_are_refused():
    fit = bd.decontaminate([0, 1] * 30, **QUICK)
    with pytest.raises(bd.InputError, match="Effect or Weight"):
        fit.model(["length"])
    with pytest.raises(bd.InputError, match="term named 'label'"):
        fit.model([bd.Effect("label", {}, lambda items: [])])
    with pytest.raises(bd.InputError, match="finite values"):
        fit.model(bd.Weight("flat", lambda items: np.ones(len(items.row))))
    with pytest.raises(bd.InputError, match="other labels"):
        fit.model(bd.Effect(name, {"given": [1, 0]}, lambda items: []) for name in "ab")
    by_row = bd.Effect(
        "odd", {"parity": [0]}, lambda i: [bd.Entries.on_class(i, i.given, i.row % 2)]
    )
    with pytest.raises(bd.InputError, match="more levels"):
        fit.model([by_row])
