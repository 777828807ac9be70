"""Labels, scores, row names, predictions and verified rows, as users write them."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from bayes_decontam._base.verdicts import Checks, InputError
from bayes_decontam.data.predictions import read_predictions
from bayes_decontam.data.preparation import prepare
from bayes_decontam.data.verified import with_verified
from bayes_decontam.inputs.labels import class_position, encode_labels
from bayes_decontam.inputs.scores import read_scores
from bayes_decontam.simulation import simulate

SIM = simulate(3, 300, random_seed=0)
LABELS, SCORES = np.asarray(SIM.labels), np.asarray(SIM.scores)
PAIR = simulate(2, 300, random_seed=1)
NAMES = np.array(["ant", "bee", "cat"])
N = len(LABELS)


@pytest.fixture(scope="module")
def plain():
    return prepare(LABELS, scores=SCORES)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (NAMES[LABELS], list(NAMES)),
        (NAMES[LABELS].tolist(), list(NAMES)),
        (NAMES[LABELS].astype("S"), list(NAMES)),
        (pd.Categorical(NAMES[LABELS], ["unused", "cat", "bee", "ant"]), list(NAMES)),
        (pl.Series(NAMES[LABELS]), list(NAMES)),
        (pl.Series(NAMES[LABELS]).cast(pl.Categorical), list(NAMES)),
        (pd.cut(LABELS * 5, [-1, 2, 9, 20]), ["(-1, 2]", "(2, 9]", "(9, 20]"]),
        (LABELS.astype(float), [0.0, 1.0, 2.0]),
        (LABELS.astype(np.float16), [0.0, 1.0, 2.0]),
        (LABELS + 1, [1, 2, 3]),
        (np.array([-1, 7, 1000])[LABELS], [-1, 7, 1000]),
        (pd.array(LABELS, dtype="Int64"), [0, 1, 2]),
        (LABELS[:, None], [0, 1, 2]),
        (pd.DataFrame({"y": LABELS}), [0, 1, 2]),
    ],
)
def test_labels_of_any_kind_give_the_same_counts_under_their_own_names(plain, labels, classes):
    data = prepare(labels, scores=SCORES)
    np.testing.assert_array_equal(data.counts, plain.counts)
    assert [(type(c), c) for c in data.classes] == [(type(c), c) for c in pd.Index(classes)]


def test_booleans_stay_booleans_beside_blanks():
    encoded = encode_labels([True, None, False, True])
    assert encoded.classes.dtype == bool
    assert encoded.given.tolist() == [1, 0, 1]


@pytest.mark.parametrize("blank", [None, np.nan, pd.NA, "", "  "])
def test_blank_labels_are_left_out_and_counted(blank):
    labels, scores = NAMES[LABELS].tolist(), SCORES.copy()
    labels[::100] = [blank] * 9
    scores[0] = np.nan
    kept = np.arange(N) % 100 > 0
    data = prepare(labels, scores=scores, predictions=NAMES[SIM.true], verified={1: "cat"})
    np.testing.assert_array_equal(data.counts, prepare(LABELS[kept], scores=SCORES[kept]).counts)
    np.testing.assert_array_equal(data.rows.predictions["classifier"], SIM.true[kept])
    assert data.rows.verified[0] == 2
    assert "9 rows" in Checks(data.findings)["blank_labels"].message


def test_spellings_merge_and_na_is_a_class():
    encoded = encode_labels(["Cat", "cat ", "cat", "cat", " NA", "None", "null"])
    assert list(encoded.classes) == ["NA", "None", "cat", "null"]
    assert encoded.given.tolist() == [2, 2, 2, 2, 0, 1, 3]
    verdict = Checks(encoded.findings)["label_spelling"]
    assert verdict.status == "note"
    assert "'Cat'" in verdict.message


def test_listed_classes_may_differ_only_in_case():
    assert encode_labels(["b", "B", "b "], classes=["b", "B"]).given.tolist() == [0, 1, 0]


def test_a_comma_in_a_class_name_is_not_several_labels():
    assert len(encode_labels(["Paris, Texas", "Paris", "=猫<b>"]).classes) == 3


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([["a"], ["a", "b"]], "decontaminate_partial"),
        (pd.Series([["a"], ["a", "b"]]), "several classes in one cell"),
        (pd.Series([("a", "b"), ("b", "c")]), "several classes in one cell"),
        ([{"a"}, {"a", "b"}], "several classes in one cell"),
        (["a", "b", "a, b"], "several classes in one cell"),
        (np.eye(3), "one value for each row"),
        ([0.5, 1.0, 2.25], "continuous"),
        (np.linspace(0, 1, 5000), "continuous"),
        ([0, 1, np.inf], "continuous"),
        (["a", "A"], "only one class"),
        ([None, None], "no class"),
        ([], "no class"),
        ([1, "a"], "mix text"),
        ("label", "must be an array"),
    ],
)
def test_labels_that_are_not_classes_are_refused(labels, message):
    with pytest.raises(InputError, match=message):
        encode_labels(labels)


def test_numbers_stored_as_text_need_a_stated_column_order():
    sim = simulate(12, 60, distance=5, random_seed=0)
    text, names = sim.labels.astype(str), [str(k) for k in range(12)]
    for unnamed in sim.scores, pd.DataFrame(sim.scores):
        with pytest.raises(InputError, match="numbers stored as text"):
            prepare(text, scores=unnamed)
    expected = prepare(sim.labels, scores=sim.scores).rows.ladder
    for options in (
        {"scores": sim.scores, "classes": names},
        {"scores": pd.DataFrame(sim.scores, columns=names)},
    ):
        data = prepare(text, **options)
        np.testing.assert_array_equal(data.classes[data.rows.ladder].astype(int), expected)


@pytest.mark.parametrize(
    "scores",
    [
        pd.DataFrame(SCORES, columns=NAMES)[["cat", "ant", "bee"]],
        pd.DataFrame(SCORES[:, ::-1], columns=["p_cat", "p_bee", "p_ant"]),
        pl.DataFrame(SCORES[:, ::-1], schema=["cat", "bee", "ant"]),
        pd.DataFrame(SCORES),
        SCORES.tolist(),
    ],
)
def test_score_columns_match_by_name_or_else_by_order(plain, scores):
    np.testing.assert_array_equal(prepare(NAMES[LABELS], scores=scores).counts, plain.counts)


def test_classes_give_the_order_of_columns_and_results(plain):
    data = prepare(NAMES[LABELS], scores=SCORES[:, ::-1], classes=NAMES[::-1])
    assert list(data.classes) == ["cat", "bee", "ant"]
    np.testing.assert_array_equal(data.counts[::-1, :, ::-1], plain.counts)


@pytest.mark.parametrize(
    "column",
    [PAIR.scores[:, 1], PAIR.scores[:, [1]], pd.Series(PAIR.scores[:, 0], name="no")],
)
def test_one_column_is_the_second_class_unless_named_after_the_first(column):
    np.testing.assert_allclose(read_scores(column, pd.Index(["no", "yes"])), PAIR.scores, atol=1e-6)


@pytest.mark.parametrize("rounded", [SCORES.astype(np.float16), SCORES.round(2)])
def test_rounding_error_is_accepted(rounded):
    np.testing.assert_allclose(read_scores(rounded, pd.Index(NAMES)), SCORES, atol=0.015)


def with_row(values):
    scores = SCORES.copy()
    scores[17] = values
    return scores


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scores": with_row(np.nan)}, "NaN or infinity, in rows 17"),
        ({"scores": with_row([np.inf, -np.inf, 0])}, "NaN or infinity, in rows 17"),
        ({"scores": with_row([0.5, 0.5, 0.5])}, "not probabilities in rows 17"),
        ({"scores": with_row([1.5, -0.5, 0])}, "not probabilities in rows 17"),
        ({"scores": np.log(SCORES)}, "softmax"),
        ({"scores": SCORES[:-1]}, "899 rows but the labels have 900"),
        ({"scores": SCORES[:, :2]}, "2 columns but the labels have 3"),
        ({"scores": np.full((N, 3), "high")}, "must be numbers"),
        ({"scores": pd.DataFrame(SCORES, columns=["x", "y", "z"])}, "no column for 'ant'"),
        ({"scores": pd.DataFrame(SCORES, columns=NAMES).assign(dog=0.0)}, "label 'dog'"),
        ({"scores": SCORES, "classes": [*NAMES, "dog"]}, "label 'dog'"),
        ({"scores": SCORES, "classes": NAMES[:2]}, "'cat', which classes lacks"),
        ({"scores": SCORES, "features": SIM.features}, "features cannot be used"),
        ({"estimator": object()}, "no features to fit it on"),
        ({"scores": SCORES, "groups": np.zeros(N)}, "one group"),
        ({"scores": SCORES, "groups": [None, *range(N - 1)]}, "blank in rows 0"),
        ({"scores": SCORES, "predictions": np.full(N, "dog")}, "'dog'"),
        ({"scores": SCORES, "predictions": [None, *NAMES[LABELS[1:]]]}, "blank in rows 0"),
        ({"scores": SCORES, "predictions": 2 * SCORES}, "sum to 1"),
        ({"scores": SCORES, "verified": {0: "dog", 1: "fox"}}, "'dog'"),
        ({"scores": SCORES, "verified": {N: "ant"}}, "No labelled row is named 900"),
        ({"scores": SCORES, "verified": {-1: "ant"}}, "No labelled row is named -1"),
        ({"scores": SCORES, "verified": ["ant"]}, "mapping"),
        ({"scores": SCORES, "verified": pd.Series(["ant", "bee"], [3, 3])}, "duplicates"),
    ],
)
def test_refusals_name_the_cause(options, message):
    with pytest.raises(InputError, match=message):
        prepare(NAMES[LABELS], **options)


def test_the_users_scores_are_not_overwritten():
    scores = SCORES.astype(np.float32)
    prepare(LABELS, scores=scores)
    np.testing.assert_array_equal(scores, SCORES.astype(np.float32))


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([f"row {k}" for k in range(N)]),
        pd.Index(np.arange(N)[::-1] * 2),
        pd.date_range("2020-01-01", periods=N, tz="UTC"),
        pd.Index([datetime.date(2020, 1, 1) + datetime.timedelta(k) for k in range(N)]),
        pd.MultiIndex.from_product([list("abc"), range(N // 3)]),
    ],
)
def test_pandas_input_is_aligned_by_index_and_keeps_it(plain, index):
    data = prepare(
        pd.Series(LABELS, index),
        scores=pd.DataFrame(SCORES, index).sample(frac=1, random_state=0),
        predictions=pd.DataFrame({"a": SIM.true}, index).sample(frac=1, random_state=1),
        verified={index[5]: 2},
    )
    pd.testing.assert_index_equal(data.rows.index.names, index)
    np.testing.assert_array_equal(data.rows.rung, plain.rows.rung)
    np.testing.assert_array_equal(data.rows.predictions["a"], SIM.true)
    assert np.flatnonzero(data.rows.verified >= 0).tolist() == [5]
    for stranger in 1, "nobody", ("x", 1, 2):
        with pytest.raises(InputError, match="No labelled row"):
            with_verified(data, {stranger: 0})


def test_indexes_that_cannot_be_aligned_are_refused():
    labels = pd.Series(LABELS, np.arange(N) + 1)
    with pytest.raises(InputError, match=r"lacks 1 of the labels' rows \(900\)"):
        prepare(labels, scores=pd.DataFrame(SCORES))
    labels.index = np.arange(N) // 2
    with pytest.raises(InputError, match="duplicates"):
        prepare(labels, scores=pd.DataFrame(SCORES))
    with pytest.raises(InputError, match="duplicates"):
        prepare(labels, scores=SCORES, verified={0: 1})


def test_polars_is_matched_by_position_whatever_the_labels_index(plain):
    labels = pd.Series(LABELS, np.arange(N)[::-1])
    data = prepare(labels, scores=pl.DataFrame(SCORES), predictions=pl.DataFrame({"a": SIM.true}))
    np.testing.assert_array_equal(data.counts, plain.counts)
    np.testing.assert_array_equal(data.rows.predictions["a"], SIM.true)


def test_verified_rows_add_up_and_blanks_are_unchecked(plain):
    data = with_verified(with_verified(plain, {0: 1}), pd.Series({0: 1.0, 4: 2.0, 5: np.nan}))
    assert data.rows.verified[:6].tolist() == [1, -1, -1, -1, 2, -1]
    assert plain.n_verified == 0
    with pytest.raises(InputError, match="Rows 4 were already verified"):
        with_verified(data, {4: 0})


def test_predictions_may_be_of_one_class_or_written_differently(plain):
    encoded, _ = read_predictions({"one": np.ones(N), "text": LABELS.astype(str)}, plain)
    assert set(encoded["one"]) == {1}
    np.testing.assert_array_equal(encoded["text"], LABELS)


def test_class_position_lists_the_classes_when_it_refuses():
    assert class_position("Bee ", pd.Index(NAMES), "pure") == 1
    with pytest.raises(InputError, match=r"'dog' in pure .* 'ant', 'bee', 'cat'"):
        class_position("dog", pd.Index(NAMES), "pure")
