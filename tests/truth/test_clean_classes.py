import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr, ndtri
from truths import truth_of

import bayes_decontam as bd
from bayes_decontam.data.verified import with_verified
from bayes_decontam.truth.clean import clean_distribution, clean_weights
from bayes_decontam.truth.quantification import quantify

DRAWS = ("chain", "draw")
UNSEEN_MEANS = np.array([0.0, 4.0, 8.0])


@pytest.fixture(scope="module")
def unseen(sim):
    return np.random.default_rng(7).normal(UNSEEN_MEANS[sim.true])


def describe(fit, values, data=None, noise="class-conditional", **options):
    return clean_distribution(truth_of(fit, data, noise, 300), values, random_seed=0, **options)


def shares_of(fit, data=None, noise="class-conditional", **new):
    return quantify(truth_of(fit, data, noise, 1000), random_seed=0, **new)


def assert_near(variable, truth, widest_sd):
    sd = variable.std(DRAWS).to_numpy()
    assert np.all(np.abs(variable.mean(DRAWS).to_numpy() - truth) < 3 * sd + 0.005)
    assert sd.max() < widest_sd


def test_a_feature_that_the_scorer_relied_on(sim, fit):
    result = describe(fit, sim.features[:, 0], quantiles=[0.25, 0.75], bins=[0.0, 1.0, 2.0])
    means = sim.population.means[:, :1]
    assert_near(result.posterior["mean"], means[:, 0], 0.12)
    assert_near(result.posterior["quantile"], means + ndtri([0.25, 0.75]), 0.16)
    assert_near(result.posterior["cdf"], ndtr([0, 1, 2] - means), 0.05)
    naive = pd.Series(sim.features[:, 0]).groupby(sim.labels).mean()
    np.testing.assert_allclose(result.observed_data["mean"], naive)


def test_an_unseen_feature_is_right_where_probability_weights_are_not(sim, fit, unseen):
    probabilities = fit.label_probabilities().to_numpy()
    pulled_together = unseen @ probabilities / probabilities.sum(axis=0)
    mean = describe(fit, unseen).posterior["mean"]
    assert_near(mean, UNSEEN_MEANS, 0.35)
    errors = [np.abs(each - UNSEEN_MEANS).sum() for each in (mean.mean(DRAWS), pulled_together)]
    assert errors[0] < 0.6 * errors[1]


def test_intervals_hold_sampling_error_and_widen_for_dependent_rows(sim, fit):
    noise = np.random.default_rng(0).normal(size=len(sim.true))
    sd = describe(fit, noise).posterior["mean"].std(DRAWS)
    assert np.all(sd > 0.9 / np.sqrt(np.bincount(sim.true)))
    dependent = describe(fit, noise, replace(fit.data, design_effect=4.0))
    np.testing.assert_allclose(dependent.posterior["mean"].std(DRAWS) / sd, 2, rtol=0.2)


@pytest.mark.parametrize("noise", ["class-conditional", "hard-cases"])
def test_every_draw_is_a_distribution(fit, unseen, noise):
    posterior = describe(fit, unseen, noise=noise).posterior
    assert posterior["histogram"].min() >= 0
    np.testing.assert_allclose(posterior["histogram"].sum("bin"), 1, atol=0.03)
    assert 0 <= posterior["cdf"].min() <= posterior["cdf"].max() <= 1
    assert posterior["quantile"].diff("probability").min() >= 0


def test_quantiles_of_a_discrete_feature_are_among_its_values(sim, fit):
    quantiles = describe(fit, sim.features[:, 0] > 1).posterior["quantile"]
    assert set(np.unique(quantiles)) == {0, 1}


def test_a_table_adds_a_feature_dimension(sim, fit, unseen):
    table = describe(fit, pd.DataFrame({"seen": sim.features[:, 0], "unseen": unseen}))
    alone = describe(fit, unseen)
    for name in ("mean", "quantile", "histogram"):
        np.testing.assert_allclose(
            table.posterior[name].sel(feature="unseen"), alone.posterior[name], atol=1e-9
        )
    np.testing.assert_allclose(table.constant_data["edges"][:, 1], alone.posterior["edge"])


def test_weights_give_the_class_means(fit, unseen):
    draws = range(0, len(fit.draws), len(fit.draws) // 20)
    weights = [clean_weights(truth_of(fit, draws=1500), d) for d in draws]
    np.testing.assert_allclose(weights[0].sum(), 1)
    assert not weights[0].equals(weights[1])
    np.testing.assert_allclose(np.mean([w.T @ unseen for w in weights], 0), UNSEEN_MEANS, atol=0.45)


def test_verifying_every_row_gives_the_true_classes(sim, fit, unseen):
    data = with_verified(fit.data, dict(enumerate(sim.true)))
    weights = clean_weights(truth_of(fit, data, "hard-cases", 8), 0)
    np.testing.assert_allclose(weights.T @ unseen, pd.Series(unseen).groupby(sim.true).mean())


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda v: v[:-1], {}, "2,999 rows"),
        (lambda v: np.where(np.arange(len(v)) == 5, np.nan, v), {}, "rows 5"),
        (lambda v: ["a"] * len(v), {}, "must be numbers"),
        (lambda v: v[:, None, None], {}, "dense table"),
        (lambda v: v, {"quantiles": [50]}, "between 0 and 1"),
        (lambda v: v, {"bins": 0}, "positive whole number"),
        (lambda v: v, {"bins": [2, 1]}, "increasing"),
        (lambda v: v, {"bins": 10**9}, "limit"),
    ],
)
def test_bad_values_are_refused(fit, unseen, change, options, message):
    with pytest.raises(bd.InputError, match=message):
        describe(fit, change(unseen), **options)


def test_a_draw_that_does_not_exist_is_refused(fit):
    with pytest.raises(bd.InputError, match="from 0 to"):
        fit.clean_weights(len(fit.draws))


@pytest.mark.parametrize("shares", [[0.7, 0.2, 0.1], [0.02, 0.08, 0.9], [0.0, 1.0, 0.0]])
def test_quantify_finds_other_class_shares(sim, fit, shares):
    result = shares_of(fit, scores=sim.new_rows(4000, shares, random_seed=1).scores)
    assert_near(result.posterior["prevalence"], shares, 0.03)
    assert {verdict["status"] for verdict in json.loads(result.attrs["verdicts"])} == {"pass"}


def test_quantify_widens_for_few_rows_and_for_hard_cases(sim, fit):
    scores = sim.new_rows(4000, [0.7, 0.2, 0.1], random_seed=1).scores

    def spread(**options):
        return shares_of(fit, **options).posterior["prevalence"].std(DRAWS)[0]

    assert spread(scores=scores[:10]) > 0.1 > 3 * spread(scores=scores)
    assert spread(scores=scores, noise="hard-cases") > 1.5 * spread(scores=scores)


def test_quantify_warns_when_the_classes_have_changed(sim, fit):
    shrunk = 0.6 * sim.new_rows(2000, random_seed=1).features
    with pytest.warns(bd.DecontaminationWarning, match="same_classes"):
        shares_of(fit, scores=sim.score(shrunk))


def test_quantify_refuses_what_it_cannot_score(sim, fit):
    with pytest.raises(bd.InputError, match="no scorer"):
        shares_of(fit, features=sim.features)
    with pytest.raises(bd.InputError, match="either"):
        shares_of(fit)
    with pytest.raises(bd.InputError, match="no rows"):
        shares_of(fit, scores=sim.scores[:0])


def test_default_shares_and_distributions_allow_for_errors_that_depend_on_the_row(sim, fit):
    scores, values = sim.new_rows(4000, [0.7, 0.2, 0.1], random_seed=1).scores, sim.features[:, 0]
    for wide, narrow, name in (
        (fit.quantify(scores=scores), shares_of(fit, scores=scores), "prevalence"),
        (fit.clean_distribution(values), describe(fit, values), "mean"),
    ):
        spread = [each["posterior"][name].std(DRAWS).mean() for each in (wide, narrow)]
        assert spread[0] > 1.5 * spread[1]


def test_a_batch_gets_the_exact_probabilities_and_a_warning_if_it_has_drifted(sim, stated):
    fit = stated
    new = sim.new_rows(2000, random_seed=1)
    exact = sim.true_probabilities(new.features)
    # The raw scores are .091 out. This is .0297, give or take .0004 from the sampler.
    assert np.abs(fit.score_batch(scores=new.scores) - exact).mean(axis=None) < 0.032
    labels = bd.plant_flips(new.true, sim.theta, 0)
    joint = exact * sim.theta[:, labels].T
    labelled = fit.score_batch(scores=new.scores, labels=labels)
    assert np.abs(labelled - joint / joint.sum(axis=1, keepdims=True)).mean(axis=None) < 0.03
    with pytest.warns(bd.DecontaminationWarning, match="drifted"):
        fit.score_batch(scores=sim.new_rows(2000, [0.7, 0.2, 0.1], random_seed=1).scores)
