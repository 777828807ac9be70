"""Verified rows, audits and label issues, against known true classes."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from truths import QUICK, assert_covered, ends, holds, known, truth_of

import bayes_decontam as bd
from bayes_decontam._base.verdicts import DecontaminationWarning, InputError
from bayes_decontam.data.verified import with_verified
from bayes_decontam.simulation import plant_flips
from bayes_decontam.truth.evaluation import compare
from bayes_decontam.truth.totals import with_class_conditional_totals
from bayes_decontam.truth.verified_check import class_conditional_verdict

pytestmark = pytest.mark.filterwarnings("ignore::bayes_decontam.DecontaminationWarning")


def audited(fit, true, n, seed=0, **options):
    return fit.update(known(true, fit.plan_audit(n, random_seed=seed, **options).rows))


def test_the_default_also_holds_independent_flips(sim, fit):
    assert holds(ends(fit), np.mean(sim.labels != sim.true))


def test_audits_cover_beat_random_rows_and_meet_their_forecast(human):
    plans = [human.fit.plan_audit(200, random_seed=seed) for seed in range(10)]
    found = np.transpose([ends(human.fit.update(known(human.true, plan.rows))) for plan in plans])
    assert all(plan.rows.nunique() == 200 for plan in plans)
    assert_covered(holds(found, human.rate))
    achieved = np.ptp(found, axis=0).mean()
    assert achieved < 3.29 * np.sqrt(human.rate * (1 - human.rate) / 200)
    assert np.mean([plan.expected_width for plan in plans]) == pytest.approx(achieved, rel=0.3)


def test_where_flips_are_independent_an_audit_keeps_what_the_scores_knew(sim, fit):
    updated = audited(fit, sim.true, 200)
    assert holds(ends(updated, level=0.99), np.mean(sim.labels != sim.true))
    assert np.ptp(ends(updated)) < 0.6 * 3.29 * np.sqrt(0.2 * 0.8 / 200)
    assert updated.check()["truth_convergence"].ok


def test_the_truth_model_has_diagnostics_of_its_own_that_can_fail(human):
    hasty = replace(human.fit, sampling=replace(human.fit.sampling, draws=20))
    checks = audited(hasty, human.true, 100).check()
    assert checks["convergence"].ok
    assert not checks["truth_convergence"].ok


def test_verified_rows_count_once(human):
    rows = known(human.true, np.arange(100))
    once = human.fit.update(rows)
    assert once.update(rows).summary().equals(once.summary())
    assert once.idata["class_conditional"].equals(human.fit.idata["class_conditional"])


def test_the_most_suspicious_rows_do_not_inflate_the_rate(human):
    suspicious = np.argsort(human.scores[np.arange(3000), human.given])[:100]
    assert np.mean((human.given != human.true)[suspicious]) > 5 * human.rate
    assert holds(ends(human.fit.update(known(human.true, suspicious))), human.rate)


def test_verified_rows_overrule_scores_that_learnt_the_errors(human):
    true = np.where((human.given == 0) & (human.features[:, 0] > 3), 1, human.given)
    # One audit meets about 28 of these errors, which leaves their number a deviation of 54.
    fits = [audited(human.fit, true, 500, seed) for seed in range(3)]
    pi = np.mean([fit.idata["posterior"]["pi"].mean(("chain", "draw")) for fit in fits], axis=0)
    joint = pi * np.bincount(human.given)[:, None]
    np.testing.assert_allclose(joint, pd.crosstab(human.given, true), atol=90)
    assert joint[0, 1] > 200


@pytest.mark.parametrize("n", [5, 250])
def test_finding_nothing_wrong_leaves_some_width(human, n):
    lower, upper = ends(audited(human.fit, human.given, n))
    assert upper - lower > 0.5 / n
    assert n == 5 or lower < 0.003


def test_a_true_class_that_no_row_was_given(human):
    true = np.where(human.features.max(axis=1) < 1.5, "none of these", human.true)
    fit = human.fit.update(known(true, np.arange(250)))
    assert list(fit.true_classes) == [0, 1, 2, "none of these"]
    assert holds(ends(fit, "prevalence", 0.99)[:, 3], np.mean(true == "none of these"))
    chance = fit.label_probabilities()["none of these"]
    assert roc_auc_score(true[250:] == "none of these", chance[250:]) > 0.7
    assert "none of these: " in str(fit)


def test_class_conditional_totals_by_slice_pass_over_a_new_class(sim, fit):
    rows = replace(fit.data.rows, slice=np.arange(len(sim.labels)) % 2)
    data = replace(fit.data, rows=rows, slices=pd.Index(["a", "b"]))
    first = fit.posterior_under("class-conditional")
    plain, with_new = (
        with_class_conditional_totals(first, fit._truth.given(each, fit.sampling))
        for each in (data, with_verified(data, dict.fromkeys(range(100), "none of these")))
    )
    assert with_new.equals(plain)


def test_pure_labels_are_right_in_the_wildest_draw_too():
    labels = np.repeat([0, 1, 2], [2000, 5, 5])
    fit = bd.decontaminate(labels, pure=[0, 1, 2], random_seed=0)
    assert fit.idata["posterior"]["noise_rate"].max() == pytest.approx(0, abs=1e-12)


def test_a_pure_label_is_never_wrong_and_never_audited(human):
    assumptions = replace(human.fit.assumptions, pure=np.array([True, False, False]))
    fit = replace(human.fit, assumptions=assumptions)
    assert 0 not in fit.plan_audit(100).given
    assert (fit.label_issues().loc[human.given == 0, "p_wrong"] == 0).all()
    assert ends(audited(fit, human.true, 100), "contamination")[1, 0] < 1e-4


def test_a_second_audit_takes_new_rows_and_reaches_a_target_width(human):
    first = audited(human.fit, human.true, 100)
    second = first.plan_audit(width=0.05)
    assert second.status == "planned"
    assert not first.label_issues()["verified"][second.rows].any()
    assert second.forecast["expected_width"].is_monotonic_decreasing
    sheet = second.sheet(blind=False)
    assert sheet["true"].isna().all()
    assert (sheet["given"] == human.given[sheet["row"]]).all()
    achieved = np.ptp(ends(first.update(known(human.true, second.rows))))
    assert achieved == pytest.approx(0.05, rel=0.3)


def test_a_target_that_is_met_or_out_of_reach_says_so(human):
    met = human.fit.plan_audit(width=0.9)
    assert (met.status, len(met.rows)) == ("met", 0)
    assert "already met" in repr(met)
    with pytest.warns(DecontaminationWarning, match="out of reach"):
        assert human.fit.plan_audit(width=1e-5).status == "out-of-reach"
    everything = human.fit.plan_audit(5000)
    assert everything.rows.nunique() == 3000
    assert "Only 3,000" in everything.message


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either n"),
        ({"n": 10, "width": 0.1}, "either n"),
        ({"n": 0.05}, "whole number"),
        ({"width": float("nan")}, "above 0"),
        ({"n": 10, "target": "risk"}, "target must be one of"),
        ({"n": 10, "target": "compare"}, "two or more classifiers"),
        ({"n": 10, "target": "slices"}, "needs slices"),
    ],
)
def test_plan_audit_refuses(human, options, message):
    with pytest.raises(InputError, match=message):
        human.fit.plan_audit(**options)


@pytest.mark.parametrize("flipped", [0.04, 0.3])
def test_the_default_holds_a_lone_classifier_that_knows_more_than_the_scores(human, flipped):
    predicted = plant_flips(human.true, flipped, 0)
    drawn = human.fit.evaluate(predicted, random_seed=0)["posterior"]["accuracy"]
    assert holds(np.quantile(drawn, [0.05, 0.95]), np.mean(predicted == human.true))


def test_an_imitator_of_the_labeller_does_not_win_until_an_audit_says_so(human):
    imitator = plant_flips(human.given, 0.04, 1)
    entries = {"imitator": imitator, "better": plant_flips(human.true, 0.04, 0)}
    fit = bd.decontaminate(human.given, scores=human.scores, predictions=entries, **QUICK)
    before = fit.compare().loc["imitator"]
    assert compare(truth_of(fit)).loc["imitator", "p_best"] > 0.9 > before["p_best"]

    gap, held = np.mean(imitator == human.true) - np.mean(entries["better"] == human.true), []
    for seed in range(5):
        rows = fit.plan_audit(150, target="compare", random_seed=seed).rows
        assert np.mean(imitator[rows] != entries["better"][rows]) > 0.8
        table = fit.update(known(human.true, rows)).compare()
        assert table.loc["better", "p_best"] > 0.99
        held.append(
            holds(table.loc["imitator", ["difference_lower", "difference_upper"]].to_numpy(), gap)
        )
    assert_covered(held)
    assert table.loc["imitator", "naive"] > table.loc["better", "naive"]


def test_label_issues_match_the_exact_probabilities_of_independent_flips(sim, fit, stated):
    joint = sim.true_probabilities() * sim.theta[:, sim.labels].T
    exact = joint / joint.sum(axis=1, keepdims=True)
    exact_wrong, wrong = 1 - exact[np.arange(3000), sim.labels], sim.labels != sim.true
    assert np.abs(stated.label_issues()["p_wrong"] - exact_wrong).mean() < 0.04
    assert np.mean(stated.corrected_labels() == exact.argmax(axis=1)) > 0.97
    # The default ranks as well, though it allows for more errors.
    issues = fit.label_issues()
    assert roc_auc_score(wrong, issues["p_wrong"]) > roc_auc_score(wrong, exact_wrong) - 0.01
    assert issues["p_wrong"].nunique() > 2900
    assert fit.corrected_labels().equals(issues["likeliest"])


def test_label_issues_follow_the_verified_rows(human):
    fit, wrong = audited(human.fit, human.true, 250), human.given != human.true
    issues = fit.label_issues()
    rows = issues["verified"]
    assert (issues["p_wrong"][rows] == wrong[rows]).all()
    assert (issues["likeliest"][rows] == human.true[rows]).all()
    likely = issues["p_wrong"] > 0.3
    for part, tolerance in ((~likely, 0.025), (likely & ~rows, 0.1)):
        assert issues["p_wrong"][part].mean() == pytest.approx(wrong[part].mean(), abs=tolerance)
    np.testing.assert_allclose(fit.label_probabilities().sum(axis=1), 1, atol=1e-5)

    labellings = fit.sample_labels(200)
    assert labellings[rows].eq(human.true[rows], axis=0).all(axis=None)
    # Each has a rate of its own, where draws from the mean probabilities would all have one.
    rates = labellings.ne(human.given, axis=0).mean()
    assert rates.std() == pytest.approx(fit.summary().loc["noise_rate", "sd"], rel=0.25)


def test_verified_rows_contradict_hard_cases_but_not_independent_flips(sim, fit, human):
    assert fit.check()["verified_rows"].status == "note"
    suspicious = np.argsort(sim.scores[np.arange(3000), sim.labels])[:200]
    for rows in (np.arange(200), suspicious):
        data = with_verified(fit.data, known(sim.true, rows))
        assert class_conditional_verdict(truth_of(fit, data)).status == "pass"
    data = with_verified(human.fit.data, known(human.true, np.arange(300)))
    verdict = class_conditional_verdict(truth_of(human.fit, data))
    assert verdict.status == "fail"
    assert "noise" in verdict.remedy
