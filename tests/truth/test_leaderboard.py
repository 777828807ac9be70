"""Leaderboards and decisions against known truth, and as they are shown."""

import json

import numpy as np
import pandas as pd
import pytest
from command_line import results, run_without_pictures
from reviews import answer, look, session_of, settled
from truths import QUICK

import bayes_decontam as bd

pytestmark = pytest.mark.filterwarnings("ignore::bayes_decontam.DecontaminationWarning")

N = 2000
RATES = {"old": 0.6, "new": 0.8, "<b>$weak$": 0.3, "=near": 0.58}
SYSTEM = np.repeat(list(RATES), N // 4)
QUESTION = np.tile(np.arange(N // 4), 4)
_RNG = np.random.default_rng(0)
_PASSES = _RNG.random(N // 4)[QUESTION] < pd.Series(SYSTEM).map(RATES).to_numpy()
TRUE = pd.Series(np.where(_PASSES, "correct", "incorrect"))
FAILED = _RNG.random(N) < 0.05
VERDICTS = pd.Series(np.where(_PASSES | (_RNG.random(N) < 0.25), "correct", "incorrect"))
VERDICTS[FAILED] = "error"
CHECKED = _RNG.choice(N, 200, replace=False)
SCORE = pd.Series(np.clip(_RNG.normal(pd.Series(SYSTEM).map(RATES) * 70, 12), 0, 100).round())
JUDGED_SCORE = np.clip((SCORE + _RNG.normal(15, 8, N)) // 5 * 5, 0, 100)
TEXT = pd.DataFrame({"text": [f"answer {n}" for n in range(N)]})


def assert_near(table, truth):
    """Twice a 90% interval, which a right model all but never misses."""
    assert (abs(table["mean"] - truth[table.index]) < table["upper"] - table["lower"]).all()


@pytest.fixture(scope="module")
def fit():
    return bd.decontaminate(VERDICTS, by=SYSTEM, verified=TRUE[CHECKED], **QUICK)


@pytest.fixture(scope="module")
def scored():
    return bd.decontaminate(JUDGED_SCORE, by=SYSTEM, **QUICK)


@pytest.fixture(scope="module")
def graded():
    return bd.decontaminate(np.clip(SCORE // 20 + 1, 1, 5).astype(int), by=SYSTEM, **QUICK)


def test_the_leaderboard_allows_for_a_lenient_judge_that_sometimes_fails(fit):
    table, truth = fit.compare_slices(), pd.Series(_PASSES).groupby(SYSTEM).mean()
    assert_near(table, truth)
    assert (table["upper"] - table["lower"]).max() < 0.2
    assert table["naive"].iloc[-1] > table["upper"].iloc[-1]
    assert table[["rank_lower", "rank_upper"]].to_numpy().tolist() == [
        [1, 1],
        [2, 3],
        [2, 3],
        [4, 4],
    ]
    assert table["rows"].sum() == N
    assert "error" not in fit.true_classes
    beats = fit.compare_slices(pairwise=True)
    assert beats.loc["new", "old"] > 0.95 > beats.loc["old", "=near"] > 0.05


def test_a_failed_row_shows_no_label(fit):
    assert fit.label_issues()["given"].isna().tolist() == FAILED.tolist()
    sheet = fit.plan_audit(200).sheet(blind=False)
    assert FAILED[sheet["row"]].any()
    assert sheet["given"].isna().tolist() == FAILED[sheet["row"]].tolist()


def test_decisions(fit):
    assert fit.decide(["new >= old", ">= 10%"])
    assert fit.decide("old >= 0.8").answer == "no"
    close = fit.decide("old >= =near")
    assert close.answer == "cannot tell"
    assert close.rows_needed > 0
    assert not close
    picked = SYSTEM[fit.plan_audit(require="old >= =near").rows]
    assert set(picked) == {"old", "=near"}
    with pytest.raises(bd.InputError, match="or 80%"):
        fit.decide("new >= 80")
    with pytest.raises(bd.InputError, match="'newer', which is no system"):
        fit.decide("newer >= old")


def test_every_display_leads_with_the_leaderboard(fit, tmp_path):
    text = str(fit)
    assert text.startswith("Leaderboard")
    assert text.index("new leads") < text.index("are wrong")
    assert "true share of correct" in text
    page = bd.write_report(fit, tmp_path).read_text(encoding="utf-8")
    for html in (page, fit._repr_html_()):
        assert "<b>$weak" not in html
        assert html.index("&lt;b&gt;$weak") < html.index("are wrong")
    assert results(tmp_path)["leaderboard"][0]["slice"] == "new"
    assert "'=near" in pd.read_csv(tmp_path / "leaderboard.csv")["slice"].tolist()
    assert fit.plot().axes[0].get_yticklabels()[-1].get_text() == r"<b>\$weak\$"


def test_classes_with_no_best_have_no_leaderboard():
    animals = np.resize(["cat", "dog", "cow"], N)
    fit = bd.decontaminate(animals, by=SYSTEM, votes={"other": np.sort(animals)}, **QUICK)
    assert str(fit).startswith("Label noise: 2,000 rows, 3 classes, 1 other labeller, 4 slices.")
    assert "(--ordered)" in str(fit)
    with pytest.raises(bd.InputError, match="Name the class"):
        fit.compare_slices()


def test_a_rare_grade_is_only_noted(graded):
    assert graded.check()["class_sizes"].status == "note"


def test_a_system_is_added_to_a_saved_fit_and_verified_later(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = bd.load(tmp_path / "fit.nc")
    assert str(loaded) == str(fit)
    more = loaded.extend(VERDICTS[:500], by=["next"] * 500, progressbar=False)
    before = more.compare_slices()
    assert_near(before.loc[["next"]], pd.Series({"next": _PASSES[:500].mean()}))
    assert "None is of 'next'" in more._describe()[2]
    assert "Verify about" in more._describe()[2]
    after = more.update(TRUE[:56].set_axis(range(N, N + 56)), progressbar=False).compare_slices()
    assert (before.loc["next", "verified"], after.loc["next", "verified"]) == (0, 56)
    assert np.ptp(after.loc["next", ["lower", "upper"]]) < np.ptp(
        before.loc["next", ["lower", "upper"]]
    )


def test_shared_questions_pair_the_differences_on_new_questions():
    def width(**groups):
        fit = bd.decontaminate(TRUE, by=SYSTEM, verified=TRUE, picked="random", **groups, **QUICK)
        line = fit.compare_slices(scope="population").loc["old"]
        return line["difference_upper"] - line["difference_lower"]

    assert width(groups=QUESTION) < 0.8 * width()


def test_scores_give_a_true_mean_through_the_command_line(scored, tmp_path, capsys):
    scored.save(tmp_path / "fit.nc")
    assert run_without_pictures("audit", tmp_path, "--rows", 150) == 0
    sheet = pd.read_csv(tmp_path / "audit-1.csv")
    sheet.assign(true=SCORE[sheet["row"]].to_numpy()).to_csv(tmp_path / "done.csv", index=False)
    flags = "--verified", tmp_path / "done.csv", "--out", tmp_path / "out"
    assert run_without_pictures("update", tmp_path, *flags, "--require", "new >= 70") == 4
    assert "labels are wrong" not in capsys.readouterr().out
    found = results(tmp_path / "out")
    table = pd.DataFrame(found["leaderboard"]).set_index("slice")
    assert_near(table, SCORE.groupby(SYSTEM).mean())
    assert (table["upper"] - table["lower"]).max() < 8
    assert table.loc["new", "naive"] == pytest.approx(JUDGED_SCORE[SYSTEM == "new"].mean())
    assert "label_issues" not in found["tables"]
    assert "noise_rate" not in json.dumps(found["summary"])


def test_ratings_alone_have_no_raw_rate_and_a_system_without_them_is_wider():
    rating = pd.Series(_PASSES + np.random.default_rng(1).normal(0, 0.3, N)).mask(SYSTEM == "old")
    fit = bd.decontaminate(
        None, ratings={"loss": -rating}, by=SYSTEM, verified=TRUE[CHECKED], **QUICK
    )
    table = fit.compare_slices()
    assert_near(table, pd.Series(_PASSES).groupby(SYSTEM).mean())
    assert (table["upper"] - table["lower"]).idxmax() == "old"
    assert table["naive"].isna().all()
    assert "judge says" not in str(fit)


def test_pairs_give_win_rates_and_the_liking_for_first_place():
    rng, strength = np.random.default_rng(2), np.array([1.0, 0.0, -1.0])
    one = rng.integers(3, size=N)
    other = (one + rng.integers(1, 3, N)) % 3
    won = rng.logistic(size=N) < strength[one] - strength[other]
    said = won | (rng.random(N) < 0.3)
    true, labels = (pd.Series(np.where(each, "first", "second")) for each in (won, said))
    pairs = pd.DataFrame(np.array(list("abc"))[np.column_stack([one, other])])
    fit = bd.decontaminate(labels, pairs=pairs, verified=true[CHECKED], **QUICK)
    table = fit.compare_slices()
    assert_near(table, pd.Series([*won, *~won]).groupby([*pairs[0], *pairs[1]]).mean())
    assert table["strength"].tolist() == pytest.approx(strength, abs=0.35)
    bias = fit.summary(var_names="first_place_bias")
    assert_near(bias, pd.Series({"first_place_bias": said.mean() - won.mean()}))
    assert bias["lower"].item() > 0.05
    assert "whichever is first" in fit._describe()[-1]


def test_unconnected_systems_are_not_compared_and_a_pair_is_shown_side_by_side(tmp_path):
    pairs = pd.DataFrame([["a", "b"], ["c", "d"]] * (N // 2), columns=["model_a", "model_b"])
    fit = bd.decontaminate(np.where(_PASSES, "first", "second"), pairs=pairs, **QUICK)
    assert fit.compare_slices()["rank_upper"].max() == 2
    assert "No chain" in str(fit)
    assert np.isnan(fit.compare_slices(pairwise=True).loc["a", "c"])
    with pytest.raises(bd.InputError, match="No chain of pairs connects 'a', 'c'"):
        fit.decide("a >= c")
    table = pairs.assign(answer_a="One.", answer_b="Two.", question="Why?")
    state = look(session_of(fit, tmp_path / "checks.csv", table))
    assert state["classes"] == ["first", "second", "tie"]
    shown = [(cell["value"], cell.get("side")) for cell in state["card"]["cells"]]
    assert shown == [("Why?", None), ("One.", "first"), ("Two.", "second")]


@pytest.mark.parametrize(("rival", "code"), [("<b>$weak$", 0), ("new", 4), ("=near", 5)])
def test_exit_codes_tell_the_answers_apart(rival, code, tmp_path):
    gold = TRUE.where(TRUE.index.isin(CHECKED))
    pd.DataFrame({"verdict": VERDICTS, "system": SYSTEM, "gold": gold}).to_csv(
        tmp_path / "in.csv", index=False
    )
    flags = "--label", "verdict", "--by", "system", "--verified-column", "gold", "--out", tmp_path
    asked = "--require", f"old >= {rival}", "--require", "old >= 0.1"
    assert run_without_pictures("fit", tmp_path / "in.csv", *flags, *asked) == code
    sheets = [len(pd.read_csv(path)) for path in tmp_path.glob("audit-*.csv")]
    assert sheets == [results(tmp_path)["decision"]["rows_needed"]] * (code == 5)
    if code == 5:
        pd.DataFrame({"verdict": VERDICTS[:500], "system": "next"}).to_csv(
            run := tmp_path / "run.csv", index=False
        )
        flags = "--out", tmp_path / "later", "--require", "next >= old"
        assert run_without_pictures("add", tmp_path, run, *flags) == 5
        assert run_without_pictures("audit", tmp_path / "later", *flags[2:]) == 0
        assert len(list(tmp_path.glob("later/audit-*.csv"))) == 2


def test_a_review_stops_only_once_its_goal_is_settled(fit, scored, tmp_path):
    def met(fit, **goal):
        return settled(session_of(fit, tmp_path / "checks.csv", TEXT, **goal))["met"]

    assert met(fit, target="best")
    assert met(fit, require="old >= new")
    assert not met(fit, require="old >= =near")
    assert not met(scored, target="best")


def test_the_scores_of_grades_are_means_and_their_slices_shares(graded, tmp_path):
    table = graded.compare_slices()
    means, shares = (graded.plan_audit(50, target=each) for each in ("scores", "slices"))
    assert means.current_width == pytest.approx((table["upper"] - table["lower"]).max(), rel=0.25)
    assert "share of a class" in shares.message
    state = look(session_of(graded, tmp_path / "checks.csv", TEXT, target="scores", width=1.5))
    assert not state["share"]
    assert "points" not in state["goal"]
    graded.save(tmp_path / "fit.nc")
    assert run_without_pictures("audit", tmp_path, "--width", 1, "--target", "scores") == 0
    assert run_without_pictures("audit", tmp_path, "--width", 1, "--target", "slices") == 2


def test_a_review_of_ratings_with_whole_answers_narrows_the_mean(tmp_path):
    grades = np.clip(SCORE // 30 + 1, 1, 3)
    fit = bd.decontaminate(None, ratings=JUDGED_SCORE, by=SYSTEM, verified=grades[CHECKED], **QUICK)
    state = look(session_of(fit, tmp_path / "checks.csv", TEXT, width=0.5))
    assert state["goal"].endswith("score of a system is no wider than 0.5.")


def test_a_review_takes_a_number_for_a_score(scored, tmp_path):
    session = session_of(scored, tmp_path / "checks.csv", TEXT)
    assert "no number" in answer(session, "good")["error"]
    state = answer(session, "73.5")
    assert state["kind"] == "number"
    assert not state["share"]
    assert (state["history"][0]["true"], state["history"][0]["label"]) == ("73.5", "")
    assert session.fit.data.n_verified == 1
    session.wait()
