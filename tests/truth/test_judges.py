"""Labels with no features: votes, slices, grades and groups, against known true classes."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from truths import QUICK, assert_covered, ends, holds, known

import bayes_decontam as bd

SYSTEM = np.repeat(list("ABCDEFGH"), 500)
VERDICT = np.array(["fail", "pass"])


def judged(seed):
    """Eight systems, and a judge that passes 20 points too many of the third one's answers."""
    rng = np.random.default_rng(seed)
    true = rng.random(4000) < np.repeat(np.linspace(0.35, 0.7, 8), 500)
    given = true ^ (rng.random(4000) < 0.1)
    given[rng.choice(np.flatnonzero((SYSTEM == "C") & ~given), 100, replace=False)] = True
    return VERDICT[true * 1], VERDICT[given * 1], rng.choice(4000, 250, replace=False)


def lenient_fit(seed):
    true, given, rows = judged(seed)
    return bd.decontaminate(given, by=SYSTEM, verified=known(true, rows), **QUICK), true


@pytest.fixture(scope="module")
def lenient():
    return lenient_fit(0)


@pytest.fixture(scope="module")
def panel():
    rng = np.random.default_rng(0)
    true = rng.integers(2, size=2000)
    answers = {name: VERDICT[bd.plant_flips(true, 0.12, rng)] for name in "abcde"}
    votes = pd.DataFrame(answers).mask(rng.random((2000, 5)) < 0.2)
    return VERDICT[true], VERDICT[bd.plant_flips(true, 0.2, rng)], votes


def test_labels_alone_are_the_prior_and_say_so(tmp_path):
    with pytest.warns(bd.DecontaminationWarning, match="this answer is the prior"):
        fit = bd.decontaminate(judged(0)[1], **QUICK)
    assert "the prior alone" in " ".join(str(fit).split())
    assert np.ptp(ends(fit)) > 0.4
    assert fit.summary()["r_hat"].isna().all()
    assert fit.plan_audit(100).rows.nunique() == 100
    assert "the prior alone" in bd.write_report(fit, tmp_path).read_text("utf-8")
    with pytest.raises(bd.InputError, match="without features or scores"):
        fit.quantify(scores=np.full((5, 2), 0.5))


def test_slices_are_covered_and_a_lenient_judge_is_caught():
    held, lowered = [], []
    for seed in range(6):
        fit, true = lenient_fit(seed)
        shares = ends(fit, "prevalence_by")[..., 1]
        held.append(holds(shares, np.mean(true.reshape(8, -1) == "pass", axis=1)))
        lowered.append(np.mean(judged(seed)[1][SYSTEM == "C"] == "pass") - shares[:, 2].mean())
        # About 31 verified rows a system would give this width on their own.
        assert np.ptp(shares, axis=0).mean() < 0.75 * 3.29 * 0.5 / np.sqrt(31)
    assert_covered(held)
    assert np.mean(lowered) > 0.1


def test_a_slice_that_verified_rows_set_far_apart_is_hardly_shrunk():
    # Each system has 20 verified rows of each label. C's passes are wrong on 12, and all else on 2.
    place, passed = np.arange(4000) % 250, np.arange(4000) % 500 < 250
    wrong = place < np.where((SYSTEM == "C") & passed, 12, 2)
    verified = known(VERDICT[1 * (passed ^ wrong)], np.flatnonzero(place < 20))
    fit = bd.decontaminate(VERDICT[1 * passed], by=SYSTEM, verified=verified, **QUICK)
    # Its own rows say .25, with a deviation of .064, and the other systems' say .5.
    assert fit.idata["posterior"]["prevalence_by"][..., 2, 1].median() < 0.25 + 0.064


def test_slices_are_ranked_with_paired_differences(lenient):
    fit, _ = lenient
    table = fit.compare_slices("pass")
    assert table["naive"].idxmax() in "CH"
    assert table.index[0] in "GH"
    assert table["p_best"].sum() == pytest.approx(1)
    assert table.loc["A", "difference_upper"] < 0
    assert (table["rows"] == 500).all()
    assert table["verified"].sum() == 250
    assert "Slices by true share of pass" in bd.plots.comparison(table).get_suptitle()
    pd.testing.assert_frame_equal(fit.compare_slices(), table)


def test_a_fit_without_features_saves_and_reports(lenient, tmp_path):
    fit, _ = lenient
    fit.save(tmp_path / "fit.nc")
    loaded = bd.load(tmp_path / "fit.nc")
    assert str(loaded) == str(fit)
    pd.testing.assert_frame_equal(loaded.label_issues(), fit.label_issues())
    page = bd.write_report(loaded, tmp_path / "report")
    assert "true share of pass" in page.read_text("utf-8")
    assert set(pd.read_csv(page.with_name("slices.csv"))["slice"]) == set(SYSTEM)


@pytest.mark.filterwarnings("ignore::bayes_decontam.DecontaminationWarning")
def test_small_and_blank_slices_get_wide_answers_and_their_share_of_an_audit():
    true, given, _ = judged(0)
    by = np.array(["large"] * 3699 + ["small"] * 200 + [None] * 100 + ["single"], dtype=object)
    fit = bd.decontaminate(given, by=by, **QUICK)
    assert np.mean(by[fit.plan_audit(150, target="slices").rows] != "large") > 0.5
    fit = fit.update(known(true, np.arange(0, 3600, 18)))
    width = pd.Series(np.ptp(ends(fit, "noise_rate_by"), axis=0), fit.data.slices)
    assert width["single"] > width["(blank)"] > width["large"]


def test_votes_find_the_wrong_labels_and_narrow_an_audit(panel):
    true, given, votes = panel
    fit, wrong = bd.decontaminate(given, votes=votes, **QUICK), given != true
    assert holds(ends(fit), wrong.mean())
    assert metrics.roc_auc_score(wrong, fit.label_issues()["p_wrong"]) > 0.97
    updated = fit.update(known(true, fit.plan_audit(200).rows))
    assert holds(ends(updated, level=0.99), wrong.mean())
    assert np.ptp(ends(updated)) < 0.5 * 3.29 * np.sqrt(0.2 * 0.8 / 200)

    long = votes.rename_axis("row").reset_index().melt("row", None, "annotator", "answer")
    assert bd.decontaminate(given, votes=long, **QUICK).summary().equals(fit.summary())


def test_voters_that_add_nothing_add_no_confidence(panel):
    _, given, votes = panel
    padded = votes.assign(mute=None, constant="pass", twin=votes["a"], parrot=given)
    padded["b"] = padded["b"].fillna("Error 429")
    fit = bd.decontaminate(given, votes=padded, **QUICK)
    assert fit.summary().equals(bd.decontaminate(given, votes=votes, **QUICK).summary())
    for words in ("'Error 429'", "never answers", "one answer", "copies 'a'", "copies the labels"):
        assert words in fit.check()["votes"].message


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda votes: votes.to_numpy()[:10], "10 rows"),
        (lambda votes: votes.replace({"pass": "yes", "fail": "no"}), "labels' own names"),
        (lambda votes: votes.set_axis(list("aabcd"), axis=1), "Several voters"),
    ],
)
def test_bad_votes_are_refused(panel, change, message):
    with pytest.raises(bd.InputError, match=message):
        bd.decontaminate(panel[1], votes=change(panel[2]))


def test_grades_use_their_order_and_give_a_mean():
    rng = np.random.default_rng(0)
    by = rng.integers(2, size=3000)
    true = 1 + rng.binomial(2, 0.4 + 0.3 * by)
    given = np.clip(true - (rng.random(3000) < 0.4) + (rng.random(3000) < 0.05), 1, 3)
    verified = known(true, np.arange(100))
    fit = bd.decontaminate(given, by=by, verified=verified, **QUICK)
    assert holds(ends(fit, "mean_grade", 0.99), true.mean())
    assert given.mean() < ends(fit, "mean_grade")[0]
    assert list(fit.compare_slices().index) == [1, 0]

    names = pd.CategoricalDtype(["poor", "fair", "good"], ordered=True)
    worded = bd.decontaminate(
        pd.Categorical.from_codes(given - 1, dtype=names),
        by=by,
        verified=verified.map(lambda grade: names.categories[grade - 1]),
        **QUICK,
    )
    np.testing.assert_allclose(ends(worded, "mean_grade"), ends(fit, "mean_grade"), atol=0.04)
    unordered = bd.decontaminate(given, by=by, verified=verified, ordered=False, **QUICK)
    assert "mean_grade" not in unordered.idata["posterior"]
    two_steps = [each.idata["posterior"]["pi"][..., 2, 0].mean() for each in (fit, unordered)]
    assert two_steps[0] < two_steps[1]


def test_verified_rows_from_ten_documents_are_not_taken_for_independent():
    held, widths = [], []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        document, true = np.repeat(np.arange(150), 20), rng.integers(2, size=3000)
        given = true ^ (rng.random(3000) < rng.beta(0.6, 2.4, 150)[document])
        fit = bd.decontaminate(given, groups=document, verified=known(true, range(200)), **QUICK)
        held.append(holds(ends(fit), np.mean(given != true)))
        widths.append(np.ptp(ends(fit)))
    assert_covered(held)
    assert np.mean(widths) > 1.5 * 3.29 * np.sqrt(0.2 * 0.8 / 200)


def test_probabilities_are_judged_against_the_true_classes(lenient):
    fit, true = lenient
    rng, passes = np.random.default_rng(1), true == "pass"
    chance = 1 / (1 + np.exp(-2 * (rng.normal(size=4000) + 2 * passes - 1)))
    found = fit.evaluate(np.column_stack([1 - chance, chance]))
    for name, measure in {
        "roc_auc": metrics.roc_auc_score,
        "average_precision": metrics.average_precision_score,
        "log_loss": metrics.log_loss,
        "brier": metrics.brier_score_loss,
    }.items():
        drawn, naive = found["posterior"][name], float(found["observed_data"][name])
        truth = measure(passes, chance)
        assert drawn.dims == ("chain", "draw")
        assert naive == pytest.approx(measure(judged(0)[1] == "pass", chance), rel=1e-4)
        assert holds(np.quantile(drawn, [0.005, 0.995]), truth)
        assert not holds(np.quantile(drawn, [0.005, 0.995]), naive)
    recall = found["posterior"]["recall_at"].sel(threshold=0.5).mean()
    assert recall == pytest.approx(np.mean(chance[passes] >= 0.5), abs=0.05)
    assert found["posterior"]["accuracy_by"].sizes["slice"] == 8
    assert len(bd.plots.calibration(found).axes) == 1
    assert len(bd.plots.thresholds(found).axes) == 3


def test_grades_are_never_ranked_by_their_spelling():
    assert bd.prepare(["0", "5", "10"] * 9, ordered=True).scale == ("0", "5", "10")
    assert bd.prepare([2, 3, 4] * 9, ordered=list("01234")).grades.tolist() == [2, 3, 4]
    with pytest.raises(bd.InputError, match="from lowest to highest"):
        bd.prepare(["poor", "fair", "good"] * 9, ordered=True)


def test_a_class_spelt_otherwise_throughout_the_verified_rows_is_refused():
    with pytest.raises(bd.InputError, match="'failed'"):
        bd.prepare(["pass", "fail"] * 9, verified={0: "pass", 1: "failed"})


def test_independent_judges_of_a_rare_class_are_no_copies():
    rng = np.random.default_rng(0)
    given, *votes = (rng.random(20_000) < 0.004) & (rng.random((3, 20_000)) < 0.7)
    assert len(bd.prepare(given, votes=np.transpose(votes)).rows.votes.voters) == 2


def test_a_mapping_of_votes_is_aligned_by_index(panel):
    _, given, votes = panel
    shuffled = {"a": votes["a"], "b": votes["b"].sample(frac=1, random_state=0)}
    found, right = (bd.prepare(given, votes=v).rows.votes for v in (shuffled, votes[["a", "b"]]))
    assert (found.table != right.table).nnz == 0
