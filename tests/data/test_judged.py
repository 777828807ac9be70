"""Scores, ratings, pairs and failed judges, as they are read. Nothing here samples."""

import numpy as np
import pandas as pd
import pytest

import bayes_decontam as bd
from bayes_decontam.data.extension import extended
from bayes_decontam.inputs.spelling import good_class

N = 600
SYSTEM = np.tile(["a", "b", "c"], N // 3)
NOISE = np.random.default_rng(0).random(N)
VERDICTS = pd.Series(np.where(NOISE < 0.6, "pass", "fail"))
FAILED = np.arange(N) % 20 == 0


def cycled(values):
    return pd.Series(np.resize(np.array(values, dtype=object), N)).infer_objects()


def finding(data, name):
    return next(str(each) for each in data.findings if each.name == name)


@pytest.mark.parametrize(
    ("classes", "word"),
    [
        (["fail", "pass"], "error"),
        (["fail", "pass"], "$ERROR$"),
        (["fail", "pass"], "#N/A"),
        ([1, 2, 3, 4, 5], -1),
        ([1, 2, 3, 4, 5], "error"),
        (["helpful", "useless"], "#N/A"),
    ],
)
def test_a_failed_judge_is_no_class_and_its_rows_stay_when_rows_are_added(classes, word):
    labels = cycled(classes).astype(object).mask(np.arange(N) % 21 == 0, word)
    data = bd.prepare(labels, by=SYSTEM)
    assert list(data.classes) == classes
    assert data.rows.failed.tolist() == (labels == word).tolist()
    assert "29 rows" in finding(data, "failed_judge")
    assert data.labels_at().isna().tolist() == (labels == word).tolist()
    more = bd.prepare(**extended(data, None, labels=cycled(classes), by=["d"] * N))
    assert (list(more.classes), more.rows.failed.sum()) == (classes, 29)


def test_error_is_a_class_among_log_levels_or_if_it_is_listed():
    assert "error" in bd.prepare(cycled(["info", "warning", "error", "debug"]), by=SYSTEM).classes
    data = bd.prepare(VERDICTS.mask(FAILED, "error"), classes=["fail", "pass", "error"])
    more = bd.prepare(**extended(data, None, labels=VERDICTS))
    assert "error" in more.classes
    assert more.rows.failed is None


@pytest.mark.parametrize("by", [None, SYSTEM])
@pytest.mark.parametrize("numbers", [range(20), range(1, 101), [*range(9), *range(12, 30)]])
def test_class_numbers_stay_classes(numbers, by):
    data = bd.prepare(cycled(numbers), by=by)
    assert list(data.classes) == list(numbers)
    assert data.scale is None


def test_classes_that_were_declared_unordered_stay_so_when_rows_are_added():
    data = bd.prepare(labels := cycled([1, 2, 3]), ordered=False)
    assert bd.prepare(**extended(data, None, labels=labels)).scale is None


@pytest.mark.parametrize(
    ("scores", "step"),
    [
        (NOISE, 0.1),
        (np.round(NOISE * 20) * 5, 10),
        (cycled(range(101)), 10),
        (cycled(range(70, 99)), 10),
    ],
)
def test_scores_are_numbers_in_order(scores, step):
    data = bd.prepare(scores, by=SYSTEM)
    assert data.step == step
    assert data.grades[data.rows.given].mean() == pytest.approx(np.mean(scores), abs=step / 10)
    assert "ordered=False" in finding(data, "scores")


def test_grades_with_a_few_halves_keep_their_order():
    assert bd.prepare(cycled([1, 2, 3, 4, 5] * 9 + [3.5])).scale == (1, 2, 3, 3.5, 4, 5)


def test_failures_among_scores_stay_when_rows_are_added():
    data = bd.prepare(pd.Series(NOISE, dtype=object).mask(FAILED, "error"), by=SYSTEM)
    more = bd.prepare(**extended(data, None, labels=NOISE, by=["d"] * N))
    assert (len(more.rows.given), more.rows.failed.sum(), more.step) == (2 * N, 30, 0.1)


def added(old, new, **options):
    data = bd.prepare(cycled(old), by=SYSTEM, verified=cycled(old)[:40], **options)
    return bd.prepare(**extended(data, None, labels=cycled(new), by=["d"] * N))


@pytest.mark.parametrize("new", [[1], [2, 3.5], [5, 9, "error"]])
def test_a_run_may_hold_a_grade_that_the_fit_never_had(new):
    more = added([2, 3, 4, 5], new)
    assert list(more.scale) == sorted({2, 3, 4, 5, *new} - {"error"})
    assert more.grades[more.verified[:4]].tolist() == [2, 3, 4, 5]


def test_a_run_may_hold_a_further_class_or_only_the_worst_score():
    assert "partial" in added(["pass", "fail"], ["PASS", "partial"]).classes
    assert added(range(0, 101, 5), [0]).step == 10
    assert "top" in added(["low", "mid"], ["top"], ordered=["low", "mid", "top"]).classes


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        (["pass", "fail"], ["yes", "no"], "'yes', 'no', and the fit's are 'fail', 'pass'"),
        (["pass", "fail"], ["yes", "fail"], "'yes', and"),
        (["pass", "fail"], [1, 0], "1, 0, and"),
        (["toxic", "clean"], ["safe", "unsafe"], "'safe', 'unsafe'"),
        ([0, 1], [1, 2, 3], "2, 3, and"),
        ([2, 3, 4, 5], ["pass", "fail"], "'pass', 'fail', and the fit's are numbers from 2 to 5"),
        ([2, 3, 4, 5], [5, 80], "80, and"),
        ([2, 3, 4, 5], [0.1, 0.9], "0.1, 0.9"),
        (range(0, 101, 5), [0.1, 0.9], "0.1, 0.9"),
        ([0.1, 0.5, 0.9], [10, 90], "10, 90"),
    ],
)
def test_a_run_in_other_words_or_on_another_scale_is_refused(old, new, named):
    with pytest.raises(bd.InputError, match=f"new labels hold {named}.*write the new labels as"):
        added(old, new)


def test_constant_ratings_are_left_out_and_stray_words_refused():
    data = bd.prepare(VERDICTS, ratings={"flat": np.ones(N), "good": NOISE})
    assert list(data.raters) == ["good"]
    assert "flat" in finding(data, "ratings")
    with pytest.raises(bd.InputError, match="'high'"):
        bd.prepare(VERDICTS, ratings=pd.Series(NOISE, dtype=object).mask(FAILED, "high"))


def test_ratings_that_run_the_wrong_way_are_turned():
    data = bd.prepare(None, ratings={"loss": NOISE}, verified=VERDICTS[:100])
    assert np.mean(data.classes[data.rows.given] == VERDICTS) > 0.85


def test_labels_made_from_ratings_are_not_checked_for_their_numbers():
    grades = cycled([1] + [2, 3, 4] * 33)
    data = bd.prepare(None, ratings={"score": grades + NOISE}, verified=grades[:100])
    assert data.label_counts.min() < 20
    assert "class_sizes" not in [each.name for each in data.findings]


def test_a_row_stays_whose_first_rating_failed_or_is_just_below_zero():
    score = NOISE - 0.1
    ratings = {"score": pd.Series(score, dtype=object).mask(FAILED, "error"), "loss": -NOISE}
    data = bd.prepare(None, ratings=ratings, by=SYSTEM)
    assert data.grades[data.rows.given] == pytest.approx(score, abs=0.13)
    assert bd.prepare(None, ratings=ratings["score"]).rows.failed.tolist() == FAILED.tolist()


def test_ratings_and_pairs_meet_their_rows_by_index():
    names = pd.Index([f"r{n}" for n in range(N)])
    pairs = pd.DataFrame({"one": SYSTEM, "other": np.roll(SYSTEM, 1)}, names)
    labels = cycled(["first", "second", "tie", "error"]).set_axis(names)
    data = bd.prepare(labels, pairs=pairs[::-1], ratings=pd.Series(NOISE, names)[::-1])
    assert list(data.systems[data.rows.pair[:, 0]]) == list(SYSTEM)
    assert data.rows.ratings[:, 0].tolist() == NOISE.tolist()
    assert data.rows.failed.sum() == N // 4


def test_bad_pairs_are_refused():
    with pytest.raises(bd.InputError, match="rows 1 name one system twice"):
        bd.prepare(["first", "second"], pairs=pd.DataFrame([["a", "b"], ["a", "a"]]))
    with pytest.raises(bd.InputError, match="'first', 'second' or 'tie'"):
        bd.prepare(["left", "right"], pairs=pd.DataFrame([["a", "b"], ["b", "a"]]))


def test_both_orders_are_one_row_also_when_rows_are_added():
    def both(rival):
        pairs = pd.DataFrame([["a", rival], [rival, "a"]] * (N // 2))
        labels = cycled(["first", "second", "second", "second", "second", "first"])
        return {"labels": labels, "pairs": pairs, "groups": np.arange(N) // 2}

    data = bd.prepare(**both("b"), verified=pd.Series({1: "first"}))
    assert len(data.rows.given) == N // 2
    assert data.classes[data.verified[0]] == "second"
    votes = bd.prepare(**extended(data, None, **both("c"))).rows.votes
    assert list(votes.voters) == ["other order"]
    assert votes.table.nnz == N


def test_a_pair_that_is_verified_in_both_orders_has_one_answer_for_each_checker():
    def verified(answers):
        pairs, labels = pd.DataFrame([["a", "b"], ["b", "a"]] * (N // 2)), ["first", "tie", "tie"]
        return bd.prepare(cycled(labels), pairs=pairs, groups=np.arange(N) // 2, verified=answers)

    data = verified({0: "First", 1: "second", 2: "can't tell", 3: "tie"})
    assert list(data.true_classes[data.verified[:2]]) == ["first", "tie"]
    with pytest.raises(bd.InputError, match=r"rows \(2, 3\) are one pair in its two orders"):
        verified({2: "first", 3: "first"})
    two = verified(pd.DataFrame({"ann": {0: "first"}, "bob": {1: "first"}}))
    assert two.checks.loc[0].nunique() == 2


@pytest.mark.parametrize(
    ("classes", "best"),
    [("C I P", 0), ("correct incorrect", 0), ("0 1", 1), ("A B C D", None), ("cat dog", None)],
)
def test_the_class_to_rank_by(classes, best):
    assert good_class(classes.split()) == best
