"""Several checkers, who err, disagree and cannot tell."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from truths import QUICK, assert_covered, ends, holds

import bayes_decontam as bd
from bayes_decontam.model.checkers import answer_likelihood, errors_of
from bayes_decontam.model.coefficients import NUMPY

pytestmark = pytest.mark.filterwarnings("ignore::bayes_decontam.DecontaminationWarning")


def checked(seed, slips=(0.06, 0.06), wrong=0.03):
    rng = np.random.default_rng(seed)
    true = pd.Series(rng.integers(2, size=3000))
    checks = {f"c{n}": true[:250] ^ (rng.random(250) < slip) for n, slip in enumerate(slips)}
    return true ^ (rng.random(3000) < wrong), true, pd.DataFrame(checks)


@pytest.fixture(scope="module")
def three():
    given, true, checks = checked(0, (0.05, 0.1, 0.25), 0.1)
    return bd.decontaminate(given, verified=checks, **QUICK), true, checks


def test_the_chances_of_all_possible_answers_add_up_to_one():
    errors = errors_of(np.random.default_rng(0).normal(size=(6, 5)), NUMPY)
    # The third checker is silent.
    said = np.array([np.eye(3)[:, [a, b, 0]] * [1, 1, 0] for a, b in product(range(3), repeat=2)])
    is_label = np.tile([False, True, False], (9, 1))
    before = np.broadcast_to([[0.5], [0.3], [0.2]], (9, 3, 5))
    likelihood = answer_likelihood(errors, said, is_label, before, NUMPY)
    np.testing.assert_allclose(likelihood.sum(axis=0), 1)


def test_shared_errors_scale_the_odds_of_finding_an_error_alike_on_all_rows():
    errors = errors_of(3 * np.random.default_rng(0).normal(size=(4, 50)), NUMPY)
    doubt = np.linspace(0.01, 0.99, 9)[:, None]
    found = doubt * (1 - errors.missed_at(doubt))
    np.testing.assert_allclose(found / (1 - found), doubt / (1 - doubt) * (1 - errors.missed))


def test_a_label_that_is_often_wrong_is_not_taken_to_be_always_wrong():
    rng = np.random.default_rng(0)
    given = pd.Series(1 * (np.arange(3000) % 4 == 0))
    true = given ^ (rng.random(3000) < np.where(given, 0.75, 0.05))
    checks = pd.DataFrame({name: true[:250] ^ (rng.random(250) < 0.1) for name in "abc"})
    fit = bd.decontaminate(given, verified=checks, **QUICK)
    confirmed = checks.index[(checks == 1).all(axis=1) & (given[:250] == 1)]
    assert len(confirmed) > 5
    assert fit.label_issues()["p_wrong"][confirmed].max() < 0.14
    # About 60 rows at .75 give an upper end of .84 with no error of the checkers.
    assert ends(fit, "contamination")[1, 1] < 0.89


def test_the_slips_of_checkers_are_not_charged_to_the_labels():
    held = []
    for seed in range(6):
        given, true, checks = checked(seed)
        found = ends(bd.decontaminate(given, verified=checks, **QUICK))
        held.append(holds(found, np.mean(given != true)))
        assert np.ptp(found) < 0.08
    assert_covered(held)
    alone = bd.decontaminate(given, verified=checks[["c0"]], **QUICK)
    assert ends(alone)[0] > np.mean(given != true)
    assert "taken to be right" in " ".join(str(alone).split())


def test_each_checker_has_an_accuracy_and_conflicts_are_listed(three):
    fit, true, checks = three
    # These checkers lack the shared errors that the model allows for. Beside slips on a tenth of
    # the rows, the prior's median for those is .9 * expit(-2.2 - 2) + .1 * expit(-1.7) / 2 = 2%.
    seen = checks.eq(true[:250], axis=0).mean().to_numpy()
    assert holds(ends(fit, "checker_accuracy", 0.99), 0.98 * seen).all()
    assert "lowest first: c2" in " ".join(str(fit).split())
    differ = checks.nunique(axis=1) > 1
    assert fit.conflicts().to_dict() == checks[differ].to_dict()


def test_checked_rows_keep_their_doubt(three, tmp_path):
    fit, true, _ = three
    issues = fit.label_issues()
    assert issues["verified"].sum() == 250
    assert issues["p_wrong"][:250].between(0, 1, inclusive="neither").all()
    assert np.mean(issues["likeliest"][:250] == true[:250]) > 0.93
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(bd.load(tmp_path / "fit.nc").label_issues(), issues)


def test_long_tables_and_later_sheets_are_the_same_checks():
    given, _, checks = checked(1)
    long = checks.melt(var_name="checker", value_name="true", ignore_index=False)
    wide = bd.prepare(given, verified=checks).checks
    pd.testing.assert_frame_equal(
        bd.prepare(given, verified=long.reset_index(names="row")).checks, wide
    )
    later = bd.decontaminate(given, verified=checks[["c0"]], **QUICK).update(checks[["c1"]])
    pd.testing.assert_frame_equal(later.data.checks, wide)
    with pytest.raises(bd.InputError, match="already verified as another class"):
        later.update(1 - checks[["c1"]])


def test_second_looks_go_to_the_answers_that_are_likeliest_to_be_slips():
    given, true, checks = checked(2)
    fit = bd.decontaminate(given, verified=checks[["c0"]], **QUICK)
    rows = fit.plan_audit(30, target="second-look", checker="c1").rows
    assert set(np.flatnonzero((checks["c0"] != true[:250]) & (given == true)[:250])) <= set(rows)
    assert fit.plan_audit(30, target="second-look", checker="c0").status == "met"


def test_a_row_that_one_checker_cannot_tell_may_go_to_another():
    fit = bd.decontaminate([0, 1] * 20, verified=pd.DataFrame({"ann": ["unsure"] * 30}), **QUICK)
    assert len(fit.plan_audit(40, checker="ann").rows) == 10
    assert len(fit.plan_audit(40, checker="bob").rows) == 40


def test_the_class_conditional_model_refuses_checkers_who_may_err(sim):
    checks = pd.DataFrame({"a": sim.true[:20], "b": sim.true[:20]})
    with pytest.raises(bd.InputError, match="Leave noise out"):
        bd.decontaminate(sim.labels, scores=sim.scores, verified=checks, noise="class-conditional")


def test_labels_that_were_mended_to_one_checkers_answers_are_no_evidence():
    given, true, checks = checked(3, wrong=0.2)
    mended = given.copy()
    mended[:250] = checks["c0"]
    fit = bd.decontaminate(mended, verified=checks, **QUICK)
    assert "mended" in fit.check()
    assert holds(ends(fit), np.mean(mended != true))
    stated = bd.prepare(mended, verified=checks.assign(given=given[:250]))
    assert list(stated.answers) == ["c0", "c1"]
    np.testing.assert_array_equal(stated.rows.given, given)


@pytest.mark.parametrize("more", [{}, {"checker": "ann"}])
def test_a_column_of_labels_beside_the_answers_is_no_answer(more):
    sheet = pd.DataFrame({"row": [0, 1], "label": ["a", "b"], "true": ["b", "b"]} | more)
    data = bd.prepare(["a", "b"] * 9, verified=sheet)
    assert data.answers.to_numpy().tolist() == [[1], [1]]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"label": ["a", "b"], "gold": ["b", "b"]}, "Name the labels 'given'"),
        ({"id": [7, 4], "true": ["b", "b"]}, "rename it to 'row'"),
        ({"ann": ["b", "b"], "note": ["blurred", "too dark"]}, "'note' in verified names none"),
    ],
)
def test_a_table_that_would_be_misread_is_refused(columns, message):
    with pytest.raises(bd.InputError, match=message):
        bd.prepare(["a", "b"] * 9, verified=pd.DataFrame(columns))
