"""The forms in which tools and libraries hand over tags."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.preprocessing import MultiLabelBinarizer

import bayes_decontam as bd
from bayes_decontam.tags.reading import read_alike, read_tags, read_verified
from bayes_decontam.tags.result import TagPlan
from bayes_decontam.tags.sheets import read_answers

ROWS = [["a", "b c"], [], ["b c"], ["a"]]
EXPECTED = {"a": [True, False, False, True], "b c": [True, False, True, False]}


@pytest.mark.parametrize(
    "form",
    [
        list(map(set, ROWS)),
        pd.Series(map(np.array, ROWS)),
        pl.Series(ROWS),
        [[own] for own in ROWS],
        [str(set(own)) for own in ROWS],
        [str(tuple(own)) for own in ROWS],
        [str(np.array(own)) for own in ROWS],
        ["{a,b c}", "{}", '{"b c"}', "{a}"],
        ["[a, b c]", "[]", "[b c]", "[a]"],
        ["#a #b c", "", "#b c", "#a"],
    ],
)
def test_lists_as_they_are_held_and_printed(form):
    assert read_tags(form, None)[0].to_dict("list") == EXPECTED


@pytest.mark.parametrize("sparse", [False, True])
def test_a_binarizers_output(sparse):
    binarizer = MultiLabelBinarizer(sparse_output=sparse)
    table, _ = read_tags(binarizer.fit_transform(ROWS), binarizer.classes_)
    assert table.to_dict("list") == EXPECTED


@pytest.mark.filterwarnings("ignore::bayes_decontam.DecontaminationWarning")
def test_a_picture_of_many_tags_has_each_kind_of_share():
    tags = pd.DataFrame(np.random.default_rng(0).random((100, 40)) < 0.2).add_prefix("t")
    (ax,) = bd.decontaminate_tags(tags, draws=100, random_seed=0, progressbar=False).plot().axes
    drawn = [label.get_text() for label in ax.get_yticklabels()]
    assert len(drawn) == 40
    assert {"prevalence[t0]", "missed[t0]", "spurious[t0]"} <= set(drawn)


def test_numbers_as_numpy_prints_them():
    table, _ = read_tags(["[1 2]", "[2]", "[]"], None)
    assert table.to_numpy().tolist() == [[True, True], [False, True], [False, False]]


@pytest.mark.parametrize("several", ["Paris, Texas;news", '{"choices": ["Paris, Texas", "news"]}'])
def test_a_comma_may_be_part_of_a_name(several):
    assert list(read_tags([several, "Paris, Texas", ""], None)[0]) == ["Paris, Texas", "news"]


@pytest.mark.parametrize(
    ("form", "message"),
    [
        (["clear road", "clear water", "clear road water", "road water", "clear"], "not by spaces"),
        (['{"a": true, "b": false}', '{"a": false, "b": true}'], "hold objects"),
        ([[["a"]], [["a"], ["b"]], None], "rows 1, 2 have none or several"),
    ],
)
def test_forms_that_would_be_misread_are_refused(form, message):
    with pytest.raises(bd.InputError, match=message):
        read_tags(form, None)


def test_a_column_of_booleans_is_one_tag():
    table, index = read_tags(ROWS, None)
    assert read_verified(table["b c"][1:3], index, table.columns).to_dict() == {3: False, 5: True}


def test_a_tag_is_read_without_the_guard_against_formulas():
    assert list(read_tags(["'@a;b", "b;@a", "'@a"], None)[0]) == ["@a", "b"]


def test_a_sheet_finds_rows_of_several_levels():
    names = pd.MultiIndex.from_product([[1, 2], ["x", "y"]])
    table, index = read_tags(pd.Series(ROWS, names), None)
    sheet = TagPlan(names[2:], table[2:]).sheet().assign(true_a=1)
    for form in sheet, sheet.astype({"row": str}):
        assert read_answers(form, index, table)["cell"].tolist() == [4, 6]


def test_a_row_that_a_voter_skipped_is_no_vote_for_no_tags():
    table, index = read_tags(ROWS, None)
    votes = read_alike([["a"], None, [], {"choices": ["b c"]}], index, table.columns, "votes")
    np.testing.assert_array_equal(votes, [[1, 0], [np.nan, np.nan], [0, 0], [0, 1]])


@pytest.mark.parametrize(
    "column",
    [[True, False], np.array([True, False]), pd.Series([1, 0]), pd.Series(["Yes", "no"], name="a")],
)
def test_one_column_of_answers_is_one_tag_in_any_argument(column):
    table, index = read_tags(column, None)
    assert table.to_numpy().tolist() == [[True], [False]]
    assert read_alike(column, index, pd.Index(["spam"]), "votes").tolist() == [[1], [0]]
    scores = read_alike(np.array([0.75, 0.25]), index, table.columns, "scores", scores=True)
    assert scores.tolist() == [[0.75], [0.25]]


def test_scores_as_nested_lists_and_as_scikit_learn_gives_them():
    (table, index), scores = read_tags(ROWS, None), np.arange(8).reshape(4, 2) / 8
    for form in scores.tolist(), [np.column_stack([1 - own, own]) for own in scores.T]:
        assert (read_alike(form, index, table.columns, "scores", scores=True) == scores).all()


def test_ticks_with_blanks_for_the_absent_tags_are_refused():
    given, index = read_tags(ROWS * 3, None)
    true = given.assign(a=True).astype(int)
    sheet = TagPlan(given.index, given).sheet().assign(**true.add_prefix("true_"))
    ticks = true.where(true > 0)
    for form in ticks, sheet.replace(0, None), [true[:2], ticks[2:]]:
        with pytest.raises(bd.InputError, match="Write 0 where"):
            read_answers(form, index, given)
    assert len(read_answers(ticks, index, given, "true-class")) == 18
    for only in given, ~given:
        assert len(read_answers(ticks.where(only), index, given)) > 5
