"""The default answer holds, and every query agrees with it."""

import arviz as az
import numpy as np
import pytest
from truths import QUICK, ends, holds, known

import bayes_decontam as bd

pytestmark = pytest.mark.filterwarnings("ignore::bayes_decontam.DecontaminationWarning")


def test_the_default_holds_what_the_class_conditional_model_misses(human):
    assert np.quantile(human.fit.idata["class_conditional"]["noise_rate"], 0.99) < human.rate
    assert holds(human.fit.summary().loc["noise_rate", ["lower", "upper"]].to_numpy(), human.rate)
    assert np.ptp(ends(human.fit)) < 0.6


def test_the_default_narrows_where_the_errors_are_plainly_random():
    sim = bd.simulate(distance=4, random_seed=1)
    fit = bd.decontaminate(sim.labels, scores=sim.scores, **QUICK)
    assert holds(ends(fit), np.mean(sim.labels != sim.true))
    assert np.ptp(ends(fit)) < 0.25
    assert np.mean(fit.corrected_labels() != sim.true) < np.mean(sim.labels != sim.true) / 3


def test_the_lower_end_opens_where_a_weak_scorer_makes_kappa_overstate():
    rng = np.random.default_rng(0)
    true = rng.integers(2, size=3000)
    # A seventh of the rows look like the other class, and the scorer cannot tell.
    looks = true ^ (rng.random(3000) < 0.14)
    chance = 1 / (1 + np.exp(-1.6 * (rng.normal(size=3000) + 0.8 * (2 * looks - 1))))
    given = true ^ (rng.random(3000) < 0.04)
    fit = bd.decontaminate(given, scores=chance, **QUICK)
    assert fit.idata["class_conditional"]["noise_rate"].median() > 0.1
    assert holds(ends(fit), np.mean(given != true))


def test_kappa_is_not_believed_where_the_classes_never_part():
    rng = np.random.default_rng(3)
    true = rng.random(4000) < 0.15
    chance = 1 / (1 + np.exp(1.7 - 0.5 * (rng.normal(size=4000) + 0.6 * true)))
    given = true ^ (rng.random(4000) < 0.048)
    fit = bd.decontaminate(given, scores=chance, **QUICK)
    assert fit.idata["class_conditional"]["noise_rate"].median() > 0.15
    assert holds(ends(fit), np.mean(given != true))


@pytest.mark.parametrize("n_verified", [0, 200])
def test_all_queries_agree_with_the_posterior(human, n_verified):
    fit = human.fit.update(known(human.true, np.arange(n_verified)))
    rate = fit.idata["posterior"]["noise_rate"].to_numpy()
    # Other strata and fewer draws stand for the same rows.
    close = {"abs": 0.1 * rate.std() + 0.003}
    assert fit.label_issues()["p_wrong"].mean() == pytest.approx(rate.mean(), **close)
    drawn = fit.sample_labels(400).ne(human.given, axis=0).mean()
    assert drawn.mean() == pytest.approx(rate.mean(), **close)
    assert drawn.std() == pytest.approx(rate.std(), rel=0.2)
    shares = fit.idata["posterior"]["prevalence"].mean(("chain", "draw"))
    np.testing.assert_allclose(fit.label_probabilities().mean(), shares, atol=close["abs"])
    assert fit.plan_audit(50).current_width == pytest.approx(np.ptp(ends(fit)))
    issues = fit.label_issues()
    assert (issues["likeliest"] != issues["given"])[issues["p_wrong"] > 2 / 3].all()
    assert "hard_cases" not in fit.idata.children
    assert not [name for name in (*issues, *fit.summary()) if "hard_cases" in name]


def test_the_labels_are_as_accurate_as_the_noise_rate_says(human):
    accuracy = human.fit.evaluate(human.given)["posterior"]["accuracy"]
    np.testing.assert_allclose(1 - np.quantile(accuracy, [0.95, 0.05]), ends(human.fit), atol=0.02)


def test_a_stated_belief_reaches_the_rows_too(human):
    fit = bd.decontaminate(human.given, prior=bd.Prior(contamination={1: (0.2, 0.25)}), **QUICK)
    # The belief is about the source, to which a thousand rows add a deviation of 0.013.
    np.testing.assert_allclose(ends(fit, "contamination")[:, 1], [0.194, 0.256], atol=0.01)
    wrong = fit.label_issues()["p_wrong"][human.given == 1]
    assert wrong.mean() == pytest.approx(0.225, abs=0.005)


def test_class_conditional_noise_is_the_whole_answer_when_it_is_stated(sim, fit):
    stated = bd.decontaminate(
        sim.labels, scores=sim.scores, noise="class-conditional", random_seed=0
    )
    assert "class_conditional" not in stated.idata.children
    assert stated.idata["posterior"]["pi"].equals(fit.idata["class_conditional"]["pi"])
    assert stated.model().observed_RVs[0].name == "labels"
    assert holds(ends(stated), np.mean(sim.labels != sim.true))

    joint = sim.true_probabilities() * sim.theta[:, sim.labels].T
    exact = joint / joint.sum(axis=1, keepdims=True)
    assert np.abs(stated.label_probabilities() - exact).mean(axis=None) < 0.03


def test_a_trees_groups_belong_to_its_posteriors_draws(human):
    assert az.loo(human.fit.idata).n_samples == 400
    assert az.psense_summary(human.fit.idata, var_names="noise_rate")["prior"].item() > 0.1

    rows = np.arange(200)
    tree = human.fit.update(known(human.true, rows)).idata
    np.testing.assert_array_equal(tree["observed_data"]["verified"], human.true[rows])
    assert az.loo(tree).n_data_points == 200
    sensitivity = az.psense_summary(tree, var_names="noise_rate")
    assert sensitivity["likelihood"].item() > max(0.05, sensitivity["prior"].item())
    replicated = (tree["posterior_predictive"]["verified"] != human.given[rows]).sum("verified_row")
    assert (
        np.corrcoef(replicated.values.ravel(), tree["posterior"]["noise_rate"].values.ravel())[0, 1]
        > 0.4
    )
    assert tree["prior"]["noise_rate"].std() > 3 * tree["posterior"]["noise_rate"].std()


def test_a_thinned_posterior_loses_none_of_the_first_stages_draws(sim):
    fit = bd.decontaminate(sim.labels, scores=sim.scores, by=np.arange(3000) % 500, random_seed=0)
    draws = {name: node.sizes.get("draw") for name, node in fit.idata.children.items()}
    assert draws["posterior"] == draws["log_likelihood"] == draws["log_prior"] < 750
    assert draws["class_conditional"] == draws["class_conditional_sample_stats"] == 750


def test_a_belief_that_cannot_act_is_not_ignored_in_silence(human):
    fit = bd.decontaminate(human.given, prior=bd.Prior(pi={(0, 1): (0.2, 0.3)}), **QUICK)
    assert "no effect" in fit.check()["beliefs"].message


def test_the_predictive_check_fails_on_errors_that_no_term_describes(human):
    rows = np.arange(250)
    assert human.fit.update(known(human.true, rows)).check()["verified_fit"].ok
    # The labels are wrong in one narrow band of doubt, between safer and less safe rows.
    items = human.fit._truth.model().evidence.take(rows)
    order = np.lexsort((items.rank, items.contested))
    true = human.given.copy()
    true[order[100:125]] = (true[order[100:125]] + 1) % 3
    assert not human.fit.update(known(true, rows)).check()["verified_fit"].ok
