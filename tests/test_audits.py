"""Hard cases, verified rows, audits and label issues, against known true classes."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.metrics import roc_auc_score

import bayes_decontam as bd
from bayes_decontam._base.verdicts import DecontaminationWarning, InputError
from bayes_decontam.data.additions import with_verified
from bayes_decontam.simulation import plant_flips
from bayes_decontam.truth.audit import plan_audit
from bayes_decontam.truth.evaluation import compare
from bayes_decontam.truth.hard_cases import joint_draws
from bayes_decontam.truth.label_issues import class_probabilities, label_issues
from bayes_decontam.truth.verified_check import verified_verdict

pytestmark = pytest.mark.filterwarnings("ignore::bayes_decontam.DecontaminationWarning")


@pytest.fixture(scope="module")
def human():
    """A labeller who sees the features through noise, and so errs on the hard rows."""
    rng = np.random.default_rng(0)
    true = rng.integers(3, size=3000)
    features = 2.5 * np.eye(3)[true] + rng.standard_normal((3000, 3))
    given = (features + rng.normal(0, 0.8, features.shape)).argmax(axis=1)
    fit = bd.decontaminate(given, scores=softmax(2 * features, axis=1), random_seed=0)
    return SimpleNamespace(
        data=fit.data, draws=fit.draws.thinned(500), true=true, given=given, features=features
    )


def verify(data, true, rows):
    return with_verified(data, pd.Series(true[rows], rows))


def rates(data, draws, **options):
    joint = joint_draws(data, draws, random_seed=0, **options)
    return 1 - np.trace(joint, axis1=1, axis2=2) / joint.sum(axis=(1, 2))


def holds(drawn, truth, level=0.9):
    lower, upper = np.quantile(drawn, [(1 - level) / 2, (1 + level) / 2])
    return lower <= truth <= upper


def width(drawn):
    return np.ptp(np.quantile(drawn, [0.05, 0.95]))


def test_the_range_holds_what_the_class_conditional_model_misses(human):
    truth = np.mean(human.given != human.true)
    flips_alone = 1 - np.trace(human.draws.pi, axis1=1, axis2=2) / 3
    assert np.quantile(flips_alone, 0.99) < truth
    drawn = rates(replace(human.data, rows=None), human.draws)
    assert holds(drawn, truth)
    assert width(drawn) < 0.3


def test_the_range_also_holds_independent_flips(sim, fit):
    assert holds(rates(fit.data, fit.draws), np.mean(sim.labels != sim.true))


def test_audits_cover_beat_random_rows_and_meet_their_forecast(human):
    truth = np.mean(human.given != human.true)
    plans = [plan_audit(human.data, human.draws, 200, random_seed=seed) for seed in range(12)]
    drawn = [rates(verify(human.data, human.true, plan.rows), human.draws) for plan in plans]
    assert all(plan.rows.nunique() == 200 for plan in plans)
    assert sum(holds(each, truth) for each in drawn) >= 9
    achieved = np.mean([width(each) for each in drawn])
    assert achieved < 3.29 * np.sqrt(truth * (1 - truth) / 200)
    assert np.mean([plan.expected_width for plan in plans]) == pytest.approx(achieved, rel=0.3)


def test_the_most_suspicious_rows_do_not_inflate_the_rate(human):
    suspicious = np.argsort(human.data.rows.scores[np.arange(3000), human.given])[:100]
    wrong = human.given != human.true
    assert wrong[suspicious].mean() > 5 * wrong.mean()
    assert holds(rates(verify(human.data, human.true, suspicious), human.draws), wrong.mean())


def test_verified_rows_overrule_scores_that_learnt_the_errors(human):
    true = np.where((human.given == 0) & (human.features[:, 0] > 3), 1, human.given)
    rows = plan_audit(human.data, human.draws, 300, random_seed=0).rows
    joint = joint_draws(verify(human.data, true, rows), human.draws, random_seed=0).mean(axis=0)
    np.testing.assert_allclose(joint, pd.crosstab(human.given, true), atol=90)
    assert joint[0, 1] > 200


@pytest.mark.parametrize("n", [5, 300])
def test_finding_nothing_wrong_leaves_some_width(human, n):
    rows = plan_audit(human.data, human.draws, n, random_seed=0).rows
    drawn = rates(verify(human.data, human.given, rows), human.draws)
    assert width(drawn) > 0.5 / n
    assert n == 5 or np.quantile(drawn, 0.05) < 0.003


def test_a_pure_label_is_never_wrong_and_never_audited(human):
    draws = replace(human.draws, pure=np.array([True, False, False]))
    assert joint_draws(human.data, draws)[:, 0, 1:].max() < 0.01
    assert 0 not in plan_audit(human.data, draws, 100).given
    issues = label_issues(human.data, draws, noise="class-conditional")
    assert (issues.loc[human.given == 0, ["p_wrong", "p_wrong_hard_cases"]] == 0).all(axis=None)


def test_a_stated_belief_narrows_the_range(human):
    joint = joint_draws(human.data, human.draws, beliefs={1: (0.2, 0.25)}, random_seed=0)
    np.testing.assert_allclose(joint.sum(axis=2).mean(axis=0), np.bincount(human.given), atol=0.1)
    contamination = 1 - joint[:, 1, 1] / joint[:, 1].sum(axis=1)
    np.testing.assert_allclose(np.quantile(contamination, [0.05, 0.95]), [0.2, 0.25], atol=0.015)


def test_a_second_audit_takes_new_rows_and_reaches_a_target_width(human):
    first = plan_audit(human.data, human.draws, 100, random_seed=0)
    data = verify(human.data, human.true, first.rows)
    second = plan_audit(data, human.draws, width=0.03, random_seed=0)
    assert second.status == "planned"
    assert second.rows.intersection(first.rows).empty
    assert second.forecast["expected_width"].is_monotonic_decreasing
    sheet = second.sheet()
    assert sheet["true"].isna().all()
    assert (sheet["given"] == human.given[sheet["row"]]).all()
    achieved = width(rates(verify(data, human.true, second.rows), human.draws))
    assert achieved == pytest.approx(0.03, rel=0.3)


def test_a_target_that_is_met_or_out_of_reach_says_so(human):
    met = plan_audit(human.data, human.draws, width=0.9)
    assert (met.status, len(met.rows)) == ("met", 0)
    assert "already met" in repr(met)
    with pytest.warns(DecontaminationWarning, match="out of reach"):
        assert plan_audit(human.data, human.draws, width=1e-5).status == "out-of-reach"
    everything = plan_audit(human.data, human.draws, 5000)
    assert everything.rows.nunique() == 3000
    assert "Only 3,000" in everything.message
    done = verify(human.data, human.true, everything.rows)
    assert plan_audit(done, human.draws, 10).status == "met"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either n"),
        ({"n": 10, "width": 0.1}, "either n"),
        ({"n": 0.05}, "whole number"),
        ({"width": float("nan")}, "above 0"),
        ({"n": 10, "target": "risk"}, "target must be one of"),
        ({"n": 10, "target": "compare"}, "two or more classifiers"),
    ],
)
def test_plan_audit_refuses(human, options, message):
    with pytest.raises(InputError, match=message):
        plan_audit(human.data, human.draws, **options)


def test_an_audit_for_comparing_finds_a_classifier_that_beats_the_scorer(human):
    entries = {"scorer": human.features.argmax(axis=1), "better": plant_flips(human.true, 0.02, 0)}
    data = replace(human.data, rows=replace(human.data.rows, predictions=entries))
    rows = plan_audit(data, human.draws, 100, target="compare", random_seed=0).rows
    assert np.mean(entries["scorer"][rows] != entries["better"][rows]) > 0.8
    table = compare(verify(data, human.true, rows), human.draws, noise="hard-cases", random_seed=0)
    gap = np.mean(entries["scorer"] == human.true) - np.mean(entries["better"] == human.true)
    assert table.loc["better", "p_best"] > 0.99
    assert table.loc["scorer", "difference"] == pytest.approx(gap, abs=0.015)
    assert table.loc["scorer", "naive"] > table.loc["better", "naive"]

    data = verify(data, human.true, rows)
    data = verify(data, human.true, plan_audit(data, human.draws, 200, random_seed=0).rows)
    table = compare(data, human.draws, noise="hard-cases", random_seed=0)
    accuracy = np.mean(entries["better"] == human.true)
    assert table.loc["better", "mean"] == pytest.approx(accuracy, abs=0.012)


def test_label_issues_match_the_exact_probabilities_of_independent_flips(sim, fit):
    joint = sim.true_probabilities() * sim.theta[:, sim.labels].T
    exact = joint / joint.sum(axis=1, keepdims=True)
    exact_wrong, wrong = 1 - exact[np.arange(3000), sim.labels], sim.labels != sim.true
    issues = label_issues(fit.data, fit.draws, noise="class-conditional")
    assert np.abs(issues["p_wrong"] - exact_wrong).mean() < 0.04
    assert roc_auc_score(wrong, issues["p_wrong"]) > roc_auc_score(wrong, exact_wrong) - 0.01
    assert np.mean(issues["likeliest"] == exact.argmax(axis=1)) > 0.97
    assert issues["p_wrong"].nunique() > 2900


def test_label_issues_follow_the_verified_rows(human):
    rows = plan_audit(human.data, human.draws, 400, random_seed=0).rows
    data, wrong = verify(human.data, human.true, rows), human.given != human.true
    issues = label_issues(data, human.draws, noise="hard-cases")
    assert (issues["p_wrong"][rows] == wrong[rows]).all()
    assert (issues["likeliest"][rows] == human.true[rows]).all()
    likely = issues["p_wrong"] > 0.3
    for part, tolerance in ((~likely, 0.025), (likely & ~issues["verified"], 0.1)):
        assert issues["p_wrong"][part].mean() == pytest.approx(wrong[part].mean(), abs=tolerance)
    probabilities = class_probabilities(data, human.draws, noise="hard-cases")
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)


def test_verified_rows_contradict_hard_cases_but_not_independent_flips(sim, fit, human):
    assert verified_verdict(fit.data, fit.draws).status == "note"
    suspicious = np.argsort(sim.scores[np.arange(3000), sim.labels])[:200]
    for rows in (np.arange(200), suspicious):
        assert verified_verdict(verify(fit.data, sim.true, rows), fit.draws).status == "pass"
    verdict = verified_verdict(verify(human.data, human.true, np.arange(300)), human.draws)
    assert verdict.status == "fail"
    assert "hard-cases" in verdict.remedy
