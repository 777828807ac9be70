"""Labels as tools export them: lists, JSON cells, joined names, and marks for no answer."""

import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import pytest

from bayes_decontam._base.verdicts import Checks, InputError
from bayes_decontam.data.preparation import prepare
from bayes_decontam.inputs.answers import read_answers
from bayes_decontam.inputs.candidates import read_candidates
from bayes_decontam.inputs.labels import BLANK, class_positions, encode_labels
from bayes_decontam.inputs.score_names import named_classes
from bayes_decontam.inputs.scores import encode_scored_labels
from bayes_decontam.simulation import simulate

SIM = simulate(3, 100, random_seed=0)
TREES = pd.Index(["elm", "oak"])


def reading(source):
    return Checks(source.findings)["label_spelling"]


@pytest.mark.parametrize(
    "cells",
    [
        [["oak"], ["elm"], [], ["oak"]],
        pd.Series([np.array(["oak"]), np.array(["elm"]), None, "oak"]),
        pd.Series([("oak",), ("elm",), (), ("oak",)]),
        [{"oak"}, {"elm"}, set(), {"oak"}],
        [{"choices": ["oak"]}, {"choices": ["elm"]}, {"choices": []}, "oak"],
        ['["oak"]', '["elm"]', "[]", "oak"],
        ["['oak']", "['elm']", "[]", "['oak']"],
        ['{"choices": ["oak"]}', "elm", "", '[{"choices": ["oak"]}]'],
    ],
)
def test_a_cell_with_one_choice_is_that_class(cells):
    for classes in None, TREES:
        labels = encode_labels(cells, classes)
        assert list(labels.classes) == ["elm", "oak"]
        assert (labels.given.tolist(), labels.labelled.tolist()) == ([1, 0, 1], [0, 1, 3])
    assert class_positions(cells, TREES, "votes").tolist() == [1, 0, BLANK, 1]


@pytest.mark.parametrize(
    "cell",
    ["elm#oak", "oak; Elm", "elm|oak", '["elm", "ash"]', "['a', 'b']", '{"choices": ["a", "b"]}'],
)
def test_joined_labels_are_refused_unless_listed(cell):
    with pytest.raises(InputError, match="several classes in one cell") as refusal:
        encode_labels(["elm", "oak", cell])
    assert repr(cell) in str(refusal.value)
    assert len(encode_labels(["elm", "oak", cell], ["elm", "oak", cell]).classes) == 3


@pytest.mark.parametrize("cell", ["elm#ash", "ash|yew", "elm/oak", "elm, ash"])
def test_labels_that_may_be_joined_are_named(cell):
    assert repr(cell) in reading(encode_labels(["elm", "oak", cell])).message


def test_names_with_such_marks_stay_classes():
    names = ["C", "C#", "C++", "[0, 5]", "[5, 10]", "[other]", "I/O"]
    labels = encode_labels(names)
    assert sorted(labels.classes) == sorted(names)
    assert reading(labels).status == "pass"


@pytest.mark.parametrize(
    ("names", "mark"),
    [
        ([0, 1, 2], -1),
        ([0.0, 1.0, 2.0], -1.0),
        (["0", "1", "2"], "-1"),
        ([7, 8, 9], -1),
        ([8.0, 8.5, 9.0], -1.0),
        *((["a", "b", "c"], mark) for mark in ("nan", "#N/A", "#DIV/0!", "#WERT!", "Err:502")),
    ],
)
def test_no_answer_is_the_same_at_every_entry_point(names, mark):
    labels = np.array([*names, mark])[np.where(np.arange(300) % 7, SIM.labels, 3)]
    answered = labels != mark
    expected = prepare(labels[answered], scores=SIM.scores[answered])
    crowd = pd.DataFrame({"row": range(300), "annotator": "ann", "answer": labels})
    plain, lazy, answers, candidates = (
        prepare(labels, scores=SIM.scores),
        prepare(labels, scores=da.from_array(SIM.scores, chunks=(110, 3))),
        read_answers(crowd),
        read_candidates([[names[0], label] for label in labels.tolist()]),
    )
    for source in plain, lazy, answers, candidates:
        assert list(source.classes) == names
        assert f"{mark!r} was read as no answer" in reading(source).message
    assert "(43 in all)" in reading(plain).message
    np.testing.assert_array_equal(plain.counts, expected.counts)
    np.testing.assert_array_equal(lazy.counts, expected.counts)
    assert answers.row_counts.sum() == answered.sum()
    assert (class_positions(labels, plain.classes, "votes") != BLANK).tolist() == answered.tolist()
    listed = encode_labels(labels, [mark, *names])
    assert listed.labelled is None
    assert f"{mark!r} was read as a class" in reading(listed).message


@pytest.mark.parametrize("names", [[-1, 1], [-1, 0], [-2, -1, 0, 1], [-1, -0.5, 0, 1]])
def test_minus_one_is_a_class_beside_one_other_or_a_negative_one(names):
    assert list(encode_labels(names).classes) == names


@pytest.mark.parametrize(
    ("names", "others"),
    [
        (["fail", "pass"], ["**fail**", "Pass."]),
        (["fail", "pass"], ['"Fail".', "`pass!`"]),
        (["fail", "pass"], ["\u200bfail", "pa\u00adss\ufeff"]),
        ([0, 1], ["FALSE", "True."]),
        ([7, 8.5], ["**7**", "8.50"]),
    ],
)
def test_spellings_are_one_class_at_every_entry_point(names, others):
    clean = pd.Series(names * 20)
    # The other spellings are the commoner, and still do not name or order the classes.
    written = pd.Series(others * 15 + names * 5, dtype=object)
    labels = encode_labels(written)
    assert (list(labels.classes), labels.given.tolist()) == (names, [0, 1] * 20)
    assert repr(others[1]) in reading(labels).message
    data = prepare(clean, votes={"judge": written[::-1].to_numpy()}, verified=written)
    assert data.rows.verified.tolist() == [0, 1] * 20
    assert data.rows.votes.answers[2].tolist() == [1, 0] * 20
    data = prepare(clean, predictions=written)
    assert data.rows.predictions["classifier"].tolist() == [0, 1] * 20
    assert list(read_answers(pd.DataFrame({"ann": clean, "bob": written})).classes) == names


@pytest.mark.parametrize(
    "names",
    [
        ["A", "A*", "A+", "A-", "_a"],
        ["5", "5'", '5"'],
        ["!", "!!", ".", "...", "?"],
        ["250", "250.0", "250.01"],
        ["#win!", "#name", "win"],
        ["1", "2", "true"],
    ],
)
def test_marks_that_mean_something_keep_classes_apart(names):
    assert sorted(encode_labels(names).classes) == sorted(names)


def test_listing_spellings_keeps_them_apart():
    for names in ["pass", "Pass."], ["1", "TRUE"]:
        assert encode_labels(names, names).given.tolist() == [0, 1]


def test_grades_with_a_half_are_numbers_in_order():
    grades = np.array([7, 8, 9, 10] * 20 + [8.5, -1])
    data = prepare(grades, predictions=np.full(82, 8.5), verified={0: 7.5})
    assert data.scale == (7, 8, 8.5, 9, 10)
    assert data.grades.tolist() == [7, 8, 8.5, 9, 10, 7.5]
    assert set(data.rows.predictions["classifier"]) == {2}


def test_spreadsheet_errors_among_votes_and_verified_rows_are_counted():
    labels, cells = ["a", "b"] * 2, pd.Series(["b", "#N/A", "#REF!", "#N/A"])
    data = prepare(labels, votes={"judge": cells.to_numpy()}, verified=cells)
    assert (list(data.true_classes), data.n_verified) == (["a", "b"], 1)
    checks = Checks(data.findings)
    assert "3 votes name no class" in checks["votes"].message
    assert "'#N/A', '#REF!' in verified" in checks["verified_cells"].message
    with pytest.raises(InputError, match="rows 1, 2, 3, or hold a mark such as #N/A"):
        prepare(labels, predictions=cells.to_numpy())


def test_minus_one_beside_zero_and_one_warns_until_it_is_settled():
    labels = SIM.labels - 1
    assert reading(encode_labels(labels)).status == "fail"
    assert reading(encode_labels(labels, [0, 1])).status == "note"
    for scores in SIM.scores, pd.DataFrame(SIM.scores, columns=["p_-1", "p_0", "p_1"]):
        assert list(encode_scored_labels(labels, scores).classes) == [-1, 0, 1]
    assert list(encode_scored_labels(labels, SIM.scores[:, 1:]).classes) == [0, 1]


def test_a_label_of_a_megabyte_is_refused_without_copying_it():
    huge = "x" * 1_000_000
    tracemalloc.start()
    try:
        for labels, options in [
            (["a", huge] * 150, {"scores": SIM.scores}),
            ([["a"], [huge]] * 150, {"scores": SIM.scores}),
            ({"a": SIM.features, huge: SIM.features}, {}),
            (SIM.labels, {"scores": SIM.scores, "classes": ["a", "b", huge]}),
            (SIM.labels, {"scores": SIM.scores, "verified": {0: huge}}),
        ]:
            with pytest.raises(InputError, match=r"1,000,000 characters .{0,70} limit is 1,000"):
                prepare(labels, **options)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 20e6


@pytest.mark.parametrize(
    ("columns", "classes", "positions"),
    [
        (["P_DOG", "P_CAT"], ["cat", "dog"], [1, 0]),
        (["prob(dog)", "prob(cat)", "cat"], ["cat", "dog"], [1, 0, -1]),
        (["p big dog", "p cat"], ["big  dog", "cat"], [0, 1]),
        (["p_B", "p_b"], ["b", "B"], [1, 0]),
        ([f"p_{k}" for k in range(12)], range(12), list(range(12))),
        (["p_cat", "p_dog", "q_cat", "q_dog"], ["cat", "dog"], [-1] * 4),
        (["x0", "x1", "x2"], [1, 2, 3], [-1] * 3),
    ],
)
def test_score_columns_are_found_inside_one_shared_wording(columns, classes, positions):
    assert named_classes(columns, pd.Index(classes)).clip(-1).tolist() == positions
