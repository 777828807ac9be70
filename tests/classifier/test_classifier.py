import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import check_estimator

import bayes_decontam as bd
from bayes_decontam._base.verdicts import Verdict
from bayes_decontam.classifier import DecontaminatedClassifier, decontaminated_scorer

pytestmark = pytest.mark.filterwarnings("ignore:convergence")

NAMES = np.array(["ant", "bee", "cat"])
PI = [[0.9, 0.05, 0.05], [0.35, 0.6, 0.05], [0.2, 0.05, 0.75]]


@pytest.fixture(scope="module")
def skewed():
    return bd.simulate(3, [2000, 1300, 700], distance=3, pi=PI, random_seed=0)


@pytest.fixture(scope="module")
def clean(skewed):
    return skewed.new_rows(40_000, random_seed=1)


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    """Its cache lets all tests of the same rows share one run of the sampler."""
    memory = str(tmp_path_factory.mktemp("fits"))
    options = {"scorer": LogisticRegression(), "draws": 1000, "memory": memory, "random_state": 0}
    return DecontaminatedClassifier(LogisticRegression(), noise="class-conditional", **options)


@pytest.fixture(scope="module")
def train(skewed, template):
    def train(**options):
        return clone(template).set_params(**options).fit(skewed.features, NAMES[skewed.labels])

    return train


def risks(model, rows):
    wrong = model.predict(rows.features) != NAMES[rows.true]
    return pd.Series(wrong).groupby(rows.true).mean().to_numpy()


def risk_draws(model):
    return model.risks_.posterior["risk"].to_numpy().reshape(-1, 3)


@pytest.mark.parametrize("estimator", [LogisticRegression(), LinearSVC()])
def test_it_nears_the_bayes_risk_where_noisy_training_does_not(skewed, clean, train, estimator):
    model = train(estimator=estimator)
    exact = skewed.true_probabilities(clean.features)
    best = np.mean(exact.argmax(axis=1) == clean.true)
    naive = clone(estimator).fit(skewed.features, skewed.labels)
    assert naive.score(clean.features, clean.true) < best - 0.007
    assert model.score(clean.features, NAMES[clean.true]) > best - 0.004
    assert np.abs(model.predict_proba(clean.features) - exact).mean() < 0.025


def test_it_knows_its_own_risks_and_survives_pickling(clean, train):
    model = pickle.loads(pickle.dumps(train()))
    draws = risk_draws(model)
    assert np.all(np.abs(draws.mean(axis=0) - risks(model, clean)) < 3 * draws.std(axis=0))
    assert list(model.decontamination_.classes) == list(NAMES)


def test_by_default_its_risks_allow_for_errors_that_depend_on_the_row(skewed, clean, train):
    model = pickle.loads(pickle.dumps(train(noise="auto")))
    assert model.decontamination_.noise == model.risks_.attrs["noise"] == "hard-cases"
    lower, upper = np.quantile(risk_draws(model), [0.05, 0.95], axis=0)
    assert np.all((lower < risks(model, clean)) & (risks(model, clean) < upper))
    assert np.all(risk_draws(model).std(axis=0) > risk_draws(train()).std(axis=0))
    best = np.mean(skewed.true_probabilities(clean.features).argmax(axis=1) == clean.true)
    assert model.score(clean.features, NAMES[clean.true]) > best - 0.004


def test_by_default_a_limit_holds_under_the_wider_posterior(clean, train):
    limited = {"objective": "neyman-pearson", "risk_limits": {"ant": 0.2}}
    model = train(noise="auto", **limited)
    assert np.mean(risk_draws(model)[:, 0] <= 0.2) >= 0.9
    assert risks(model, clean)[0] < risks(train(**limited), clean)[0] <= 0.2
    with pytest.warns(bd.DecontaminationWarning, match="cannot be met.*noise='class-conditional'"):
        train(noise="auto", objective="neyman-pearson", risk_limits=dict.fromkeys(NAMES, 0.02))


def test_each_objective_wins_on_its_own_measure(skewed, clean, train):
    by_objective = {
        objective: risks(train(objective=objective), clean)
        for objective in ("accuracy", "balanced", "minmax")
    }
    accuracy, balanced, minmax = by_objective.values()
    assert accuracy @ skewed.prevalence < balanced @ skewed.prevalence
    assert balanced.mean() < accuracy.mean()
    assert minmax.max() < accuracy.max() - 0.03


def test_costs_are_by_true_class_and_matched_by_name(skewed, clean, train):
    costs = np.array([[0, 1, 1], [1, 0, 1], [20, 5, 0]])
    model = train(objective="cost", cost_matrix=costs)
    predicted = np.searchsorted(NAMES, model.predict(clean.features))
    ideal = (skewed.true_probabilities(clean.features) @ costs).argmin(axis=1)
    assert costs[clean.true, predicted].mean() < 1.08 * costs[clean.true, ideal].mean()
    shuffled = pd.DataFrame(costs, NAMES, NAMES).iloc[[1, 2, 0], [2, 0, 1]]
    by_name = train(objective="cost", cost_matrix=shuffled)
    np.testing.assert_array_equal(by_name.decision_costs_, model.decision_costs_)


@pytest.mark.parametrize("limits", [{"ant": 0.04}, {"ant": 0.2, "cat": 0.15}])
def test_limits_hold_with_the_stated_probability_and_little_to_spare(clean, train, limits):
    model = train(objective="neyman-pearson", risk_limits=limits)
    at, most = np.searchsorted(NAMES, list(limits)), list(limits.values())
    assert 0.9 <= (risk_draws(model)[:, at] <= most).all(axis=1).mean() < 0.97
    assert np.all(risks(model, clean)[at] <= most)
    assert model.checks_["risk_limits"].ok


def test_limits_that_cannot_be_met_are_reported(train):
    with pytest.warns(bd.DecontaminationWarning, match="cannot be met"):
        model = train(objective="neyman-pearson", risk_limits=dict.fromkeys(NAMES, 0.02))
    assert not model.checks_.ok
    with pytest.raises(bd.InputError, match=r"'cat' cannot be met.*rows"):
        train(objective="neyman-pearson", risk_limits={"cat": 1e-4})


def test_prevalence_moves_the_probabilities_to_other_class_shares(skewed, train):
    shares = [0.1, 0.1, 0.8]
    new = skewed.new_rows(10_000, shares, random_seed=2)
    model = train(prevalence=dict(zip(NAMES, shares, strict=True)))
    np.testing.assert_allclose(model.predict_proba(new.features).mean(axis=0), shares, atol=0.02)


def test_weights_undo_a_biased_sample(skewed, clean, template):
    kept = (skewed.true != 0) | (np.arange(len(skewed.true)) % 4 == 0)
    weight = np.where(skewed.true == 0, 4, 1)[kept]
    model = clone(template).fit(skewed.features[kept], skewed.labels[kept], sample_weight=weight)
    shares = model.predict_proba(clean.features).mean(axis=0)
    # These rows leave a share a posterior deviation of 0.04; without weights it is off by 0.33.
    np.testing.assert_allclose(shares, skewed.prevalence, atol=2.58 * 0.04)
    assert model.score(clean.features, clean.true) > 0.88


def test_a_histogram_needs_no_expanding(skewed, clean, template):
    binned = np.column_stack([np.round(2 * skewed.features) / 2, skewed.labels])
    lines, counts = np.unique(binned, axis=0, return_counts=True)
    model = clone(template).fit(lines[:, :-1], lines[:, -1].astype(int), frequencies=counts)
    assert model.decontamination_.data.counts.sum() == len(binned)
    shares = model.predict_proba(clean.features).mean(axis=0)
    np.testing.assert_allclose(shares, skewed.prevalence, atol=0.05)
    assert model.score(clean.features, clean.true) > 0.88


def test_positive_and_unlabelled_rows(template):
    sim = bd.simulate(2, [3000, 1000], pi=[[0.75, 0.25], [0, 1]], random_seed=0)
    model = clone(template).set_params(pure=1, prevalence=0).fit(sim.features, sim.labels)
    contamination = model.decontamination_.idata.posterior["contamination"]
    assert contamination.sel(given=1).max() < 1e-9
    assert contamination.sel(given=0).mean() == pytest.approx(0.25, abs=0.04)
    new = sim.new_rows(20_000, [0.75, 0.25], random_seed=1)
    assert model.predict_proba(new.features)[:, 1].mean() == pytest.approx(0.25, abs=0.03)
    assert model.score(new.features, new.true) > 0.935


def test_a_frame_with_text_reaches_a_pipeline(skewed, clean, template):
    def frame(features):
        return pd.DataFrame(features, columns=[*"xyz"]).assign(
            side=np.where(features[:, 0] > 1, "far", "near")
        )

    encoder = make_column_transformer((OneHotEncoder(), ["side"]), remainder=StandardScaler())
    pipeline = make_pipeline(encoder, LogisticRegression())
    model = clone(template).set_params(estimator=pipeline, scorer=pipeline)
    model.fit(frame(skewed.features), skewed.labels)
    assert model.score(frame(clean.features), clean.true) > 0.88


def test_a_grid_search_ranks_by_the_true_classes():
    # Most rows of class 0 are labelled 1, so agreeing with the labels means missing that class.
    sim = bd.simulate(2, [2000, 8000], distance=3, pi=[[1, 0], [0.35, 0.65]], random_seed=0)
    fit = bd.decontaminate(sim.labels, scores=sim.scores, draws=300, random_seed=0)
    grid = {"class_weight": [None, {0: 4, 1: 1}]}
    naive, ours = (
        GridSearchCV(LogisticRegression(), grid, scoring=scoring).fit(sim.features, sim.labels)
        for scoring in (None, pickle.loads(pickle.dumps(decontaminated_scorer(fit))))
    )
    new = sim.new_rows(20_000, random_seed=1)
    actual = [search.best_estimator_.score(new.features, new.true) for search in (naive, ours)]
    assert actual[1] > actual[0] + 0.1
    assert ours.best_score_ == pytest.approx(actual[1], abs=0.04)


def test_it_works_in_a_pipeline_in_a_grid_search(sim, fit, template):
    search = GridSearchCV(
        make_pipeline(StandardScaler(), template),
        {"decontaminatedclassifier__estimator__alpha": [1.0, 2.0]},
        scoring=decontaminated_scorer(fit, "balanced_accuracy"),
        cv=2,
        refit=False,
        error_score="raise",
    )
    assert search.fit(sim.features, sim.labels).best_score_ > 0.83


def test_the_scorer_warns_once_verified_rows_contradict_what_it_assumes(sim, fit):
    rows = np.flatnonzero(sim.scores.argmax(axis=1) == sim.labels)[:100]
    with warnings.catch_warnings(action="ignore"):
        borne_out = fit.update(pd.Series(sim.true[rows], rows))
        contradicted = fit.update(pd.Series((sim.true[rows] + rows % 2) % 3, rows))
    with warnings.catch_warnings(action="error"):
        decontaminated_scorer(fit)
        decontaminated_scorer(borne_out)
    with pytest.warns(bd.DecontaminationWarning, match="which the verified rows contradict"):
        decontaminated_scorer(contradicted)


def test_the_scorers_metrics_match_the_truth(sim, fit):
    model = LogisticRegression(class_weight={0: 4, 1: 1, 2: 1}).fit(sim.features, sim.labels)
    predicted, costs = model.predict(sim.features), np.array([[0, 1, 1], [3, 0, 1], [0.5, 1, 0]])
    by_class = pd.Series(predicted != sim.true).groupby(sim.true).mean()
    truths = {
        "balanced_accuracy": 1 - by_class.mean(),
        "max_risk": -by_class.max(),
        "cost": -costs[sim.true, predicted].mean(),
    }
    for metric, truth in truths.items():
        scorer = decontaminated_scorer(fit, metric, cost_matrix=costs if metric == "cost" else None)
        assert scorer(model, sim.features, sim.labels) == pytest.approx(truth, abs=0.05)
    with pytest.raises(bd.InputError, match="metric must be one of"):
        decontaminated_scorer(fit, "auc")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"objective": "minimax"}, "objective must be one of"),
        ({"objective": "cost"}, "needs cost_matrix"),
        ({"risk_limits": {"ant": 0.1}}, "used only with"),
        ({"objective": "cost", "cost_matrix": np.ones((2, 2))}, "shape"),
        ({"objective": "cost", "cost_matrix": np.eye(3)}, "rather than gains"),
        ({"objective": "neyman-pearson", "risk_limits": {"dog": 0.1}}, "dog"),
        ({"objective": "neyman-pearson", "risk_limits": {"ant": 0}}, "strictly between"),
        ({"objective": "neyman-pearson", "risk_limits": 0.1}, "must map classes"),
        ({"noise": "random"}, "noise must be one of"),
        ({"confidence": 90}, "confidence"),
        ({"prevalence": {"ant": 0.5, "bee": 0.5}}, "every class"),
        ({"estimator": KNeighborsClassifier()}, "no sample_weight"),
    ],
)
def test_bad_options_are_refused(train, options, message):
    with pytest.raises(bd.InputError, match=message):
        train(**options)


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_estimator_checks(template):
    reason = "Event weights have no scale, so they are not repeats; frequencies are."
    repeats = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    check_estimator(
        clone(template).set_params(noise="auto", draws=20, chains=1),
        expected_failed_checks=dict.fromkeys(repeats, reason),
    )


def test_the_default_estimator_reads_text_and_gaps(skewed, clean, template):
    def frame(features):
        table = pd.DataFrame({"x": features[:, 0], "y": features[:, 1]})
        table.loc[::50, "x"] = np.nan
        return table.assign(z=[f"level {z}" for z in (2 * features[:, 2]).round()])

    model = clone(template).set_params(estimator=None, scorer=None)
    model = pickle.loads(pickle.dumps(model.fit(frame(skewed.features), skewed.labels)))
    best = np.mean(skewed.true_probabilities(clean.features).argmax(axis=1) == clean.true)
    assert model.score(frame(clean.features), clean.true) > best - 0.02
    assert "predictions" in model.checks_


@pytest.mark.parametrize(
    ("estimator", "column", "as_array"),
    [(LogisticRegression(), "red", False), (None, "red", True), (None, np.nan, True)],
)
def test_unreadable_features_are_refused_before_the_noise_fit(
    sim, monkeypatch, estimator, column, as_array
):
    monkeypatch.delattr("bayes_decontam.classifier.estimator.decontaminate")
    features = pd.DataFrame(sim.features).rename(columns=str).assign(odd=column)
    with pytest.raises(bd.InputError, match="DataFrame"):
        DecontaminatedClassifier(estimator).fit(
            features.to_numpy() if as_array else features, sim.labels
        )


def test_doubts_about_its_own_risks_are_stored_and_warned_of(train, monkeypatch):
    doubt = Verdict("predictions", "fail", "Too good.", "Cross-validate.")
    monkeypatch.setattr("bayes_decontam.truth.evaluation.predictions_verdict", lambda *_: doubt)
    with pytest.warns(bd.DecontaminationWarning, match="Too good. They are out of fold") as caught:
        model = train(objective="minmax")
    assert not model.checks_["predictions"].ok
    assert sum("Too good" in str(each.message) for each in caught) == 1
