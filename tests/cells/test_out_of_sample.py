"""`out_of_sample` fails on scores that have seen their labels, and on no others."""

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale
from sklearn.tree import DecisionTreeClassifier

import bayes_decontam as bd
from bayes_decontam._base.verdicts import Checks

SIM = bd.simulate(3, 600, random_seed=0)
FLEXIBLE = [
    DecisionTreeClassifier(random_state=0),
    RandomForestClassifier(20, random_state=0),
    RandomForestClassifier(20, min_samples_leaf=3, random_state=0),
    HistGradientBoostingClassifier(max_iter=40, random_state=0),
    KNeighborsClassifier(),
]


def verdict(labels, **options):
    return Checks(bd.prepare(labels, **options).findings)["out_of_sample"]


def under_confident(scores):
    return scores**0.3 / np.sum(scores**0.3, axis=1, keepdims=True)


@pytest.mark.parametrize("model", FLEXIBLE, ids=str)
def test_a_learner_fails_on_its_training_rows_and_passes_on_others(model):
    seen = model.fit(SIM.features, SIM.labels).predict_proba(SIM.features)
    assert verdict(SIM.labels, scores=seen).status == "fail"
    unseen = cross_val_predict(model, SIM.features, SIM.labels, method="predict_proba", cv=2)
    assert verdict(SIM.labels, scores=unseen).status == "pass"


@pytest.mark.parametrize("load", [load_breast_cancer, load_digits])
@pytest.mark.parametrize("flips", [0, 0.2])
@pytest.mark.parametrize("alpha", [30, 1000])
def test_regularised_scores_of_real_features_do_not_fail(load, flips, alpha):
    features, true = load(return_X_y=True)
    labels, model = bd.plant_flips(true, flips, random_seed=0), LogisticRegression(alpha=alpha)
    scores = cross_val_predict(model, scale(features), labels, method="predict_proba")
    assert verdict(labels, scores=scores).ok


@pytest.mark.parametrize(("n_classes", "distance"), [(2, 2), (2, 4), (3, 3), (10, 5)])
def test_under_confident_scores_of_clean_labels_are_only_noted(n_classes, distance):
    sim = bd.simulate(n_classes, distance=distance, pi=np.eye(n_classes), random_seed=0)
    assert verdict(sim.labels, scores=sim.scores).status == "pass"
    assert verdict(sim.labels, scores=under_confident(sim.scores)).status == "note"


def test_a_large_label_that_is_thinned_for_the_check_is_not_missed_among_the_unlikely():
    sim = bd.simulate(2, [60_000, 3000], distance=3, pi=np.eye(2), random_seed=0)
    assert verdict(sim.labels, scores=under_confident(sim.scores)).ok


def test_labels_that_are_the_models_own_predictions_fail():
    found = verdict(SIM.scores.argmax(axis=1), scores=SIM.scores)
    assert found.status == "fail"
    assert "proves nothing" in found.message


def test_near_perfect_scores_that_reject_the_few_wrong_labels_are_only_noted():
    sim = bd.simulate(3, distance=7, pi=np.eye(3), random_seed=0)
    found = verdict(bd.plant_flips(sim.true, 0.004, random_seed=0), scores=sim.scores)
    assert found.status == "note"
    assert "proves nothing" in found.message


def test_scores_that_the_package_cross_fitted_never_fail():
    by_rule = SIM.features[:, 0] + SIM.features[:, 1] > 1
    found = verdict(by_rule, features=SIM.features, estimator=LogisticRegression(alpha=0.01))
    assert found.status == "note"
    assert "computed from these features" in found.message
