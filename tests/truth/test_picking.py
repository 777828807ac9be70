"""Verified rows as people collect them: mended, balanced by class, rare or undecided."""

import numpy as np
import pandas as pd
import pytest
from truths import QUICK, assert_covered, ends, holds

import bayes_decontam as bd
from bayes_decontam.data.picking import with_picking

pytestmark = pytest.mark.filterwarnings("ignore::bayes_decontam.DecontaminationWarning")


def judged(seed, n_rows=3000, passing=0.5, passed_if=(0.15, 0.85)):
    rng = np.random.default_rng(seed)
    true = 1 * (rng.random(n_rows) < passing)
    return pd.Series(1 * (rng.random(n_rows) < np.take(passed_if, true))), pd.Series(true)


def balanced(seed):
    given, true = judged(seed, passing=0.85, passed_if=(0.2, 0.9))
    return given, true, true.groupby(true).sample(50, random_state=seed)


def test_mended_rows_are_no_evidence_about_the_others():
    given, true = judged(0)
    checked = true.sample(200, random_state=0)
    before = bd.decontaminate(given, verified=checked, **QUICK)
    given[checked.index] = checked
    left = np.mean(given != true)
    assert holds(ends(before, "remaining_noise_rate", 0.99), left)
    np.testing.assert_allclose(
        ends(before) - ends(before, "remaining_noise_rate"), np.mean(judged(0)[0] != given)
    )

    after = bd.decontaminate(given, verified=checked, **QUICK)
    assert holds(ends(after), left)
    assert ends(after)[0] < 0.01
    assert "mended" in str(after)
    assert ends(bd.decontaminate(given, verified=checked, picked="random", **QUICK))[1] < 0.04

    # Wrong labels among fresh rows settle it.
    fresh = after.update(true[after.plan_audit(50).rows])
    assert holds(ends(fresh, level=0.99), left)
    assert ends(fresh)[0] > 0.05


def test_a_mended_round_does_not_dilute_the_next():
    given, true = judged(0)
    checked = true.sample(250, random_state=0)
    earlier = given[checked.index]
    given[checked.index[:170]] = checked[:170]
    fit = bd.decontaminate(given, verified=checked, **QUICK)
    assert holds(ends(fit), np.mean(given != true))
    assert "The first verified rows" in fit.check()["mended"].message
    assert ends(bd.decontaminate(given, verified=checked, picked="random", **QUICK))[1] < 0.1

    # Rows that were only sorted, the right labels first, still count.
    given[checked.index] = earlier
    in_order = checked[(checked != earlier).sort_values().index]
    assert holds(ends(bd.decontaminate(given, verified=in_order, **QUICK)), np.mean(given != true))
    sheet = pd.DataFrame({"given": given[in_order.index], "true": in_order})
    assert "mended" not in bd.decontaminate(given, verified=sheet, **QUICK).check()


def test_a_gold_set_balanced_by_true_class_is_read_as_such_when_that_is_stated():
    held, widths = [], []
    for seed in range(8):
        given, true, gold = balanced(seed)
        fit = bd.decontaminate(given, verified=gold, picked="true-class", **QUICK)
        held.append(holds(ends(fit, "prevalence")[:, 1], true.mean()))
        widths.append(np.ptp(ends(fit, "prevalence")[:, 1]))
    assert_covered(held)
    # Rogan and Gladen's estimate has a deviation of 0.053 here, by the delta method.
    assert np.mean(widths) < 3.29 * 0.053 * 1.1


@pytest.mark.parametrize("later", [False, True])
def test_where_nobody_says_so_the_interval_spans_both_readings(later, tmp_path):
    given, true, gold = balanced(1)
    fit = bd.decontaminate(given, verified=None if later else gold, **QUICK)
    fit = fit.update(gold) if later else fit
    assert holds(ends(fit, "prevalence", 0.98)[:, 1], true.mean())
    by_label = bd.decontaminate(given, verified=gold, picked="evidence", **QUICK)
    assert ends(fit, "prevalence")[0, 1] < ends(by_label, "prevalence")[1, 1] < true.mean()
    assert 'picked="true-class"' in str(fit)
    with pytest.raises(bd.InputError, match="picked="):
        fit.model()
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(bd.load(tmp_path / "fit.nc").label_issues(), fit.label_issues())


def test_random_rows_and_planned_rows_raise_no_doubt():
    given, true, _ = balanced(0)
    fit = bd.decontaminate(given, verified=true.sample(200, random_state=0), **QUICK)
    assert not {"picked", "mended"} & {*fit.update(true[fit.plan_audit(50).rows]).check()}


def test_every_label_gets_a_share_of_an_audit():
    given, _ = judged(0, 10_000, 0.005, (0.02, 0.8))
    assert np.sum(bd.decontaminate(given, **QUICK).plan_audit(200).given == 1) >= 20


@pytest.mark.parametrize("word", ["can't tell", "Can’t tell.", "unsure", "SKIP", "?"])
def test_a_checker_who_cannot_tell_names_no_class(word):
    given, _ = judged(0, 60)
    fit = bd.decontaminate(given, verified=dict.fromkeys(range(30), word), **QUICK)
    assert (list(fit.true_classes), fit.data.n_verified) == ([0, 1], 0)
    assert "30 in all" in fit.check()["undecided"].message
    assert set(fit.plan_audit(60).rows) == set(range(30, 60))


def test_a_class_named_unsure_stays_a_class():
    assert bd.prepare(["sure", "unsure"] * 9, verified={0: "unsure"}).n_verified == 1


def test_bad_requests_are_refused(sim):
    with pytest.raises(bd.InputError, match="picked must be one of"):
        bd.decontaminate(sim.labels, picked="balanced")
    stated = {"verified": {0: 0}, "picked": "true-class", "noise": "class-conditional"}
    with pytest.raises(bd.InputError, match="Leave noise out"):
        bd.decontaminate(sim.labels, scores=sim.scores, **stated)


def test_an_audit_can_aim_at_a_class():
    given, true = judged(0, 10_000, 0.005, (0.02, 0.8))
    fit = bd.decontaminate(given, **QUICK)
    plan = fit.plan_audit(100, target="precision", true_class=1)
    assert set(plan.given) == {1}
    precision = ends(fit.update(true[plan.rows]), "pi", 0.99)[:, 1, 1]
    assert holds(precision, true[given == 1].mean())
    assert np.ptp(precision) < 0.2
    for target in ("prevalence", "recall"):
        plan = fit.plan_audit(200, target=target, true_class=1)
        assert 20 <= np.sum(plan.given == 1) <= 180
        assert plan.expected_width < plan.current_width
    with pytest.raises(bd.InputError, match="true_class goes with"):
        fit.plan_audit(10, target="recall")
    with pytest.raises(bd.InputError, match="Name one of"):
        fit.plan_audit(10, target="recall", true_class="cat")


def test_the_top_suspects_are_not_carried_over_to_the_other_rows(sim, fit):
    rows = fit.label_issues().nlargest(100, "p_wrong").index
    suspects = fit.update(pd.Series(sim.true[rows], rows))
    assert holds(ends(suspects), np.mean(sim.labels != sim.true))
    assert "only_suspects" in suspects.check()
    rows = suspects.plan_audit(100).rows
    assert "only_suspects" not in suspects.update(pd.Series(sim.true[rows], rows)).check()


def test_a_blind_sheet_is_filled_in_and_passed_back():
    given, true = judged(0, 300)
    fit = bd.decontaminate(given, **QUICK)
    sheet = fit.plan_audit(20).sheet()
    assert list(sheet) == ["row", "true"]
    assert fit.update(sheet.assign(true=true[sheet["row"]].to_numpy())).data.n_verified == 20


def test_rows_that_all_agree_or_all_differ_are_noted():
    given, true = judged(0)
    fit = bd.decontaminate(given, **QUICK)
    assert "mended" in fit.update(given[:100]).check()["all_agree"].message
    assert "none_agree" in fit.update(true[true != given][:20]).check()


@pytest.mark.parametrize("sorted_by", ["label", "slice"])
def test_a_table_that_starts_with_its_clean_part_does_not_look_mended(sorted_by):
    rng, late = np.random.default_rng(0), np.arange(400) >= 200
    given = 1 * (late if sorted_by == "label" else rng.random(400) < 0.5)
    true = pd.Series(given ^ (late & (rng.random(400) < 0.3)))
    data = bd.prepare(given, by=late if sorted_by == "slice" else None, verified=true[::2])
    assert not with_picking(data, "auto").marks
