"""What checkers write, and the tables that hold it, are not taken for more than they say."""

import numpy as np
import pandas as pd
import pytest
from truths import QUICK, ends, holds

import bayes_decontam as bd

pytestmark = pytest.mark.filterwarnings("ignore::bayes_decontam.DecontaminationWarning")

LABELS = pd.Series(["cat", "dog"] * 20)
GOLD = LABELS[:12].mask(LABELS.index[:12] < 2, "dog")


def with_answer(answer):
    return bd.prepare(LABELS, verified={0: "cat", 1: "dog", 2: answer})


@pytest.mark.parametrize(
    "answer", ["Can't tell (blurry)", "unsure, maybe dog", "hard to tell", "no idea", "can´t say"]
)
def test_a_checker_may_say_why_they_cannot_tell(answer):
    data = with_answer(answer)
    assert (data.n_verified, data.new_classes) == (2, ())


@pytest.mark.parametrize("answer", ["ok", "Correct", "n/a", "-", "cat?", "cat/dog", "not checked"])
def test_a_remark_is_no_true_class(answer):
    with pytest.raises(bd.InputError, match="Give each row's true class"):
        with_answer(answer)


@pytest.mark.parametrize("answer", ["wild cat", "none of these", "skip-gram", "not an animal"])
def test_other_names_are_true_classes(answer):
    assert with_answer(answer).new_classes == (answer,)


@pytest.mark.parametrize(
    "column", [{"done": True}, {"checker": "Ann"}, {"Notes": ["blurry", *[None] * 11]}]
)
def test_a_column_that_names_no_class_is_no_checker(column):
    with pytest.raises(bd.InputError, match="names none of the classes"):
        bd.prepare(LABELS, verified=pd.DataFrame({"gold": GOLD} | column))


@pytest.mark.parametrize(
    ("columns", "checkers"),
    [
        ({"species": LABELS[:12], "true_Ann": GOLD, "key": "k0123abcd"}, ["Ann"]),
        ({"true": GOLD, "true_Bob": GOLD}, ["(unnamed)", "Bob"]),
        ({"true": GOLD, "checker": ["Ann", "ann ", "Bob"] * 4}, ["Ann", "Bob"]),
    ],
)
def test_a_table_names_its_checkers_as_a_sheet_does(columns, checkers):
    assert list(bd.prepare(LABELS, verified=pd.DataFrame(columns)).answers) == checkers


def test_the_labels_passed_as_a_checker_do_not_outvote_the_real_one():
    rng = np.random.default_rng(0)
    true = pd.Series(rng.integers(2, size=3000))
    given = true ^ (rng.random(3000) < 0.15)
    table = pd.DataFrame({"species": given, "gold": true})[:250]
    fit = bd.decontaminate(given, **QUICK).update(table)
    assert "name it 'given'" in fit.check()["mended"].remedy
    assert holds(ends(fit), np.mean(given != true))
