"""Risks and comparisons of classifiers, against the true classes of a simulation."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from bayes_decontam._base.verdicts import DecontaminationWarning, InputError
from bayes_decontam.data.additions import with_verified
from bayes_decontam.simulation import plant_flips
from bayes_decontam.truth.evaluation import compare, evaluate

FLIPS = {"noise": "class-conditional", "random_seed": 0}


@pytest.fixture(scope="module")
def draws(fit):
    return fit.draws.thinned(400)


@pytest.fixture(scope="module")
def classifiers(sim):
    blurred = sim.features + np.random.default_rng(1).normal(0, 1.5, sim.features.shape)
    return {
        "weak": blurred.argmax(axis=1),
        "scorer": sim.scores.argmax(axis=1),
        "informed": plant_flips(sim.true, 0.04, random_seed=2),
    }


@pytest.mark.parametrize("name", ["weak", "scorer", "informed"])
def test_the_true_confusion_matrix_is_recovered(sim, fit, draws, classifiers, name):
    tree = evaluate(fit.data, draws, classifiers[name], **FLIPS)
    truth = metrics.confusion_matrix(sim.true, classifiers[name], normalize="true")
    confusion, risk = tree["posterior"]["confusion"], tree["posterior"]["risk"]
    assert confusion.dims == ("chain", "draw", "true", "predicted")
    assert ((risk >= 0) & (risk <= 1)).all()
    mean, sd = confusion.mean(("chain", "draw")), confusion.std(("chain", "draw"))
    assert (abs(mean - truth) < 3 * sd + 0.003).all()
    assert sd.max() < 0.05
    assert abs(mean - truth).max() < abs(tree["observed_data"]["confusion"] - truth).max() / 2


@pytest.mark.parametrize("noise", ["class-conditional", "hard-cases"])
def test_with_every_row_verified_the_measures_are_scikit_learns(sim, fit, classifiers, noise):
    data, predicted = with_verified(fit.data, pd.Series(sim.true)), classifiers["weak"]
    last = evaluate(data, fit.draws.thinned(10), predicted, noise=noise)["posterior"].isel(
        chain=-1, draw=-1
    )
    expected = metrics.precision_recall_fscore_support(sim.true, predicted, average=None)
    for name, values in zip(["precision", "recall", "f1"], expected, strict=False):
        np.testing.assert_allclose(last[name], values)
    assert last["accuracy"] == pytest.approx(np.mean(predicted == sim.true))


def test_a_constant_classifier_has_risks_of_zero_and_one(sim, fit, draws):
    posterior = evaluate(fit.data, draws, np.ones_like(sim.true), **FLIPS)["posterior"]
    assert (posterior["risk"] == np.array([1, 0, 1])).all()
    assert all(np.isfinite(values).all() for values in posterior.data_vars.values())


def test_the_population_and_the_hard_cases_widen_the_interval(fit, draws, classifiers):
    rows, population = (
        evaluate(fit.data, draws, classifiers["weak"], scope=scope, **FLIPS)
        for scope in ("rows", "population")
    )
    narrowest = rows["posterior"]["accuracy"].std()
    assert population["posterior"]["accuracy"].std() > 1.05 * narrowest
    assert rows["hard_cases"]["accuracy"].std() > 1.5 * narrowest


def test_compare_ranks_by_the_truth_and_pairs_its_differences(sim, fit, draws, classifiers):
    twin = classifiers["informed"].copy()
    twin[:30] = (twin[:30] + 1) % 3
    entries = classifiers | {"twin": twin}
    table = compare(fit.data, draws, entries, **FLIPS)
    accuracy = pd.Series({name: np.mean(each == sim.true) for name, each in entries.items()})
    assert list(table.index) == list(accuracy.sort_values(ascending=False).index)
    np.testing.assert_allclose(
        table["difference"], (accuracy - accuracy.max())[table.index], atol=0.03
    )
    assert table["p_best"].sum() == pytest.approx(1)
    line = table.loc["twin"]
    assert line.difference_upper - line.difference_lower < (line.upper - line.lower) / 2
    assert "hard_cases_lower" in table
    assert "true class alone" in table.attrs["assumptions"]


def test_equal_classifiers_tie_and_the_lowest_risk_wins(fit, draws, classifiers):
    entries = {"weak": classifiers["weak"], "a": classifiers["scorer"], "b": classifiers["scorer"]}
    table = compare(fit.data, draws, entries, metric="max_risk", **FLIPS)
    assert table["p_best"].to_dict() == {"a": 0.5, "b": 0.5, "weak": 0}


def test_the_fits_classifiers_are_found_by_name(fit, classifiers):
    data = replace(fit.data, rows=replace(fit.data.rows, predictions=classifiers))
    few = fit.draws.thinned(10)
    assert list(evaluate(data, few, **FLIPS)["posterior"]["classifier"]) == list(classifiers)
    assert "classifier" not in evaluate(data, few, "weak", **FLIPS)["posterior"].dims
    with pytest.raises(InputError, match="no classifier named 'best'"):
        evaluate(data, few, "best", **FLIPS)


def test_predictions_that_copy_the_labels_warn(sim, fit):
    with pytest.warns(DecontaminationWarning, match="trained on these rows"):
        tree = evaluate(fit.data, fit.draws.thinned(10), sim.labels, **FLIPS)
    assert json.loads(tree.attrs["verdicts"])[0]["status"] == "fail"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "auc"}, "metric must be one of"),
        ({"scope": "all"}, "scope must be one of"),
        ({"ci_prob": 90}, "between 0 and 1"),
        ({"predictions": None}, "holds no predictions"),
        ({"predictions": np.zeros(3000, dtype=int)}, "two or more"),
        ({"predictions": {str(i): np.zeros(3000, dtype=int) for i in range(31)}}, "limit is 30"),
    ],
)
def test_compare_refuses(fit, classifiers, options, message):
    with pytest.raises(InputError, match=message):
        compare(fit.data, fit.draws, **({"predictions": classifiers} | options), **FLIPS)
