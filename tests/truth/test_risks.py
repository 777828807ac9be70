"""Risks and comparisons of classifiers, against the true classes of a simulation."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from truths import truth_of

import bayes_decontam as bd
from bayes_decontam._base.verdicts import DecontaminationWarning, InputError
from bayes_decontam.data.sample import taken
from bayes_decontam.data.verified import with_verified
from bayes_decontam.simulation import plant_flips
from bayes_decontam.truth.evaluation import compare, evaluate


@pytest.fixture(scope="module")
def flips(fit):
    return truth_of(fit)


@pytest.fixture(scope="module")
def classifiers(sim):
    blurred = sim.features + np.random.default_rng(1).normal(0, 1.5, sim.features.shape)
    return {
        "weak": blurred.argmax(axis=1),
        "scorer": sim.scores.argmax(axis=1),
        "informed": plant_flips(sim.true, 0.04, random_seed=2),
    }


@pytest.mark.parametrize("name", ["weak", "scorer", "informed"])
def test_the_true_confusion_matrix_is_recovered(sim, flips, classifiers, name):
    tree = evaluate(flips, classifiers[name], random_seed=0)
    truth = metrics.confusion_matrix(sim.true, classifiers[name], normalize="true")
    confusion, risk = tree["posterior"]["confusion"], tree["posterior"]["risk"]
    assert confusion.dims == ("chain", "draw", "true", "predicted")
    assert ((risk >= 0) & (risk <= 1)).all()
    mean, sd = confusion.mean(("chain", "draw")), confusion.std(("chain", "draw"))
    assert (abs(mean - truth) < 3 * sd + 0.003).all()
    assert sd.max() < 0.05
    assert abs(mean - truth).max() < abs(tree["observed_data"]["confusion"] - truth).max() / 2


@pytest.mark.filterwarnings("ignore:truth_convergence")
@pytest.mark.parametrize("noise", ["class-conditional", "hard-cases"])
def test_with_every_row_verified_the_measures_are_scikit_learns(sim, fit, classifiers, noise):
    data, predicted = with_verified(fit.data, pd.Series(sim.true)), classifiers["weak"]
    few = 200
    data = replace(data, rows=taken(data.rows, np.arange(few)))
    true, predicted = sim.true[:few], predicted[:few]
    found = evaluate(truth_of(fit, data, noise, draws=10), predicted)
    last = found["posterior"].isel(chain=-1, draw=-1)
    expected = metrics.precision_recall_fscore_support(true, predicted, average=None)
    for name, values in zip(["precision", "recall", "f1"], expected, strict=False):
        np.testing.assert_allclose(last[name], values)
    assert last["accuracy"] == pytest.approx(np.mean(predicted == true))


def test_a_constant_classifier_has_risks_of_zero_and_one(sim, flips):
    posterior = evaluate(flips, np.ones_like(sim.true), random_seed=0)["posterior"]
    assert (posterior["risk"] == np.array([1, 0, 1])).all()
    assert all(np.isfinite(values).all() for values in posterior.data_vars.values())


def test_the_population_and_the_default_widen_the_interval(fit, flips, classifiers):
    rows, population = (
        evaluate(flips, classifiers["weak"], scope=scope, random_seed=0)
        for scope in ("rows", "population")
    )
    narrowest = rows["posterior"]["accuracy"].std()
    assert population["posterior"]["accuracy"].std() > 1.05 * narrowest
    assert fit.evaluate(classifiers["weak"])["posterior"]["accuracy"].std() > 1.5 * narrowest


def test_compare_ranks_by_the_truth_and_pairs_its_differences(sim, flips, classifiers):
    twin = classifiers["informed"].copy()
    twin[:30] = (twin[:30] + 1) % 3
    entries = classifiers | {"twin": twin}
    table = compare(flips, entries, random_seed=0)
    accuracy = pd.Series({name: np.mean(each == sim.true) for name, each in entries.items()})
    assert list(table.index) == list(accuracy.sort_values(ascending=False).index)
    np.testing.assert_allclose(
        table["difference"], (accuracy - accuracy.max())[table.index], atol=0.03
    )
    assert table["p_best"].sum() == pytest.approx(1)
    line = table.loc["twin"]
    assert line.difference_upper - line.difference_lower < (line.upper - line.lower) / 2
    assert "true class alone" in table.attrs["assumptions"]


def test_equal_classifiers_tie_and_the_lowest_risk_wins(flips, classifiers):
    entries = {"weak": classifiers["weak"], "a": classifiers["scorer"], "b": classifiers["scorer"]}
    table = compare(flips, entries, metric="max_risk", random_seed=0)
    assert table["p_best"].to_dict() == {"a": 0.5, "b": 0.5, "weak": 0}


def test_the_fits_classifiers_are_found_by_name(fit, classifiers):
    data = replace(fit.data, rows=replace(fit.data.rows, predictions=classifiers))
    few = truth_of(fit, data, draws=10)
    assert list(evaluate(few, random_seed=0)["posterior"]["classifier"]) == list(classifiers)
    assert "classifier" not in evaluate(few, "weak", random_seed=0)["posterior"].dims
    with pytest.raises(InputError, match="no classifier named 'best'"):
        evaluate(few, "best", random_seed=0)


def test_predictions_that_copy_the_labels_warn(sim, fit):
    with pytest.warns(DecontaminationWarning, match="trained on these rows"):
        tree = evaluate(truth_of(fit, draws=10), sim.labels, random_seed=0)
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
        fit.compare(**({"predictions": classifiers} | options), random_seed=0)


def test_an_imitator_of_the_labeller_is_not_sure_to_beat_a_model_that_knows_better():
    rng = np.random.default_rng(0)
    true = rng.integers(4, size=2000)
    given = np.where(rng.random(2000) < 0.5, (true + 1) % 4, true)
    imitator = bd.plant_flips(given, 0.1, random_seed=1)
    fit = bd.decontaminate(given, votes={"twin": imitator}, random_seed=0)
    rivals = {"imitator": imitator, "better": bd.plant_flips(true, 0.1, random_seed=2)}
    assert fit.compare(rivals).loc["imitator", "p_best"] < 0.9
    guessed = fit.compare({"imitator": imitator, "guess": rng.permutation(true)})
    assert guessed.loc["guess", "upper"] < 0.6


@pytest.mark.filterwarnings("ignore::bayes_decontam.DecontaminationWarning")
def test_rivals_that_all_see_through_the_noise_keep_their_intervals():
    rng = np.random.default_rng(0)
    true = rng.integers(4, size=2000)
    given = bd.plant_flips(true, 0.3, random_seed=0)
    rivals = {f"model {n}": bd.plant_flips(true, 0.1, random_seed=n) for n in range(1, 6)}
    fit = bd.decontaminate(given, random_seed=0)
    table = fit.compare(rivals)
    for name, predicted in rivals.items():
        assert table.loc[name, "lower"] < np.mean(predicted == true) < table.loc[name, "upper"]
    # They move the rate's prior about, and leave its interval where it was.
    told = bd.decontaminate(given, predictions=rivals, random_seed=0)
    upper = (each.summary().loc["noise_rate", "upper"] for each in (fit, told))
    assert np.isclose(*upper, atol=0.03)
