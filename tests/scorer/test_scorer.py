"""Folds, column roles, and what the default scorer can learn."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from bayes_decontam._base.verdicts import Checks, InputError
from bayes_decontam.data.preparation import prepare
from bayes_decontam.scorer import Scorer, column_roles, cross_fit, fold_numbers
from bayes_decontam.simulation import simulate

N = 600
RNG = np.random.default_rng(0)
TRUE = RNG.integers(2, size=N)
GIVEN = np.where(RNG.random(N) < 0.2, 1 - TRUE, TRUE)
NOISE = RNG.normal(size=(N, 2))
POINTS = NOISE + np.outer(TRUE, [4, 0])
QUICK = {"estimator": LogisticRegression(), "random_seed": 0}


def sentences(words, separator):
    filler = RNG.choice(list("甲乙丙丁戊己庚辛") if not separator else list("abcdefgh"), (N, 6))
    return [separator.join([*row, words[true]]) for row, true in zip(filler, TRUE, strict=True)]


def wide_sparse():
    columns = np.column_stack([TRUE, RNG.integers(2, 200_000, N)]).ravel()
    return sparse.coo_matrix((np.ones(2 * N), (np.arange(2 * N) // 2, columns)))


FEATURES = {
    "ring": NOISE / np.linalg.norm(NOISE, axis=1, keepdims=True) * (1 + TRUE[:, None]),
    "records": np.rec.fromarrays(POINTS.T, names="x,y"),
    "one column": POINTS[:, 0],
    "category": pd.DataFrame({"kind": pd.Categorical(np.array(["a", "b"])[TRUE])}),
    "missing": pd.DataFrame(
        {"x": np.where(TRUE, np.nan, NOISE[:, 0]), "y": [np.inf, 1e300, *NOISE[2:, 1]]}
    ),
    "strings": sentences(["awful", "lovely"], " "),
    "no spaces": sentences(["很糟糕", "非常好"], ""),
    "text beside numbers": pd.DataFrame(
        {"note": [None, *sentences("xx", " ")[1:]], "x": POINTS[:, 0]}
    ),
    "polars": pl.DataFrame({"x": NOISE[:, 0], "kind": [["a", None][true] for true in TRUE]}),
    "narrow sparse": sparse.csc_matrix(POINTS * [1e-4, 1e4]),
    "wide sparse": wide_sparse(),
}


@pytest.mark.parametrize("kind", FEATURES)
def test_the_default_scorer_learns_the_true_classes_from_noisy_labels(kind):
    scores, scorer = cross_fit(FEATURES[kind], GIVEN, 2, random_seed=0)
    assert np.mean(scores.argmax(axis=1) == TRUE) > 0.93
    again = pickle.loads(pickle.dumps(scorer)).score(FEATURES[kind])
    stored = Scorer.from_bytes(scorer.to_bytes())
    np.testing.assert_allclose(stored.score(FEATURES[kind]), again, atol=1e-5)
    # Lower, as most of these rows now meet a model that has seen their wrong label.
    assert np.mean(again.argmax(axis=1) == TRUE) > 0.75


def test_the_default_scorer_is_nearly_as_good_as_the_best_possible_on_gaussians():
    sim = simulate(3, 500, random_seed=0)
    scores, _ = cross_fit(sim.features, sim.labels, 3, random_seed=0)
    own = (np.arange(len(scores)), sim.labels)
    assert np.log(scores[own]).mean() > np.log(sim.scores[own]).mean() - 0.02


def test_column_roles():
    days = pd.date_range("2021-01-01", periods=N)
    columns = {
        "numeric": [NOISE[:, 0], TRUE == 1, NOISE[:, 0].astype(str), days - days[0]],
        "categorical": [np.array(["New York", "San Jose"])[TRUE], pd.Categorical(TRUE)],
        "text": [FEATURES["strings"]],
        "identifier": [[f"u{k}" for k in range(N)]],
        "constant": [np.ones(N), [None] * N, ["same"] * N],
        "date": [
            days,
            days.date,
            *map(days.strftime, ["%F", "%d/%m/%Y", "%d.%m.%y", "%b %d, %Y", "%d %B %Y", "%FT%TZ"]),
        ],
    }
    frame = {(role, k): c for role, examples in columns.items() for k, c in enumerate(examples)}
    assert column_roles(pd.DataFrame(frame)) == {name: name[0] for name in frame}


def test_dates_and_identifiers_are_left_out_by_name():
    frame = pd.DataFrame(
        {"x": POINTS[:, 0], "day": pd.date_range("2021", periods=N), "id": list(map(hex, range(N)))}
    )
    data = prepare(GIVEN, features=frame, random_seed=0)
    assert data.scorer.encoder.transform(frame).shape == (N, 1)
    message = Checks(data.findings)["feature_columns"].message
    assert "'day' as dates and 'id' as identifiers" in message


def test_folds_are_stratified_and_keep_duplicates_and_groups_together():
    folds = fold_numbers(POINTS, GIVEN, random_seed=0)
    assert (np.ptp(pd.crosstab(folds, GIVEN).to_numpy(), axis=0) <= 1).all()
    assert (folds != fold_numbers(POINTS, GIVEN, random_seed=1)).any()
    groups = np.arange(2 * N) // 3
    folds = fold_numbers(np.tile(POINTS, (2, 1)), np.tile(GIVEN, 2), groups=groups, random_seed=0)
    np.testing.assert_array_equal(folds[:N], folds[N:])
    assert pd.Series(folds).groupby(groups).nunique().max() == 1
    assert len(set(folds)) == 5


@pytest.mark.parametrize("kind", [np.asarray, pd.DataFrame, sparse.csr_array])
def test_a_duplicate_does_not_hand_its_label_to_a_memoriser(kind):
    labels = np.tile(GIVEN, 2)
    features = kind(np.tile(NOISE, (2, 1)))
    scores, _ = cross_fit(features, labels, 2, estimator=KNeighborsClassifier(1), random_seed=0)
    assert np.mean(scores.argmax(axis=1) == labels) < 0.6


def test_sorted_rows_give_exactly_the_result_of_shuffled_ones():
    order = np.argsort(GIVEN)
    shuffled = prepare(GIVEN, features=POINTS, random_seed=0)
    ordered = prepare(GIVEN[order], features=POINTS[order], random_seed=0)
    np.testing.assert_array_equal(ordered.counts, shuffled.counts)
    np.testing.assert_allclose(ordered.rows.scores, shuffled.rows.scores[order], atol=1e-6)


def test_new_rows_are_scored_like_held_out_ones():
    # An average of the folds' forests would be visibly less spread out.
    forest = ExtraTreesClassifier(3)
    scores, scorer = cross_fit(NOISE, GIVEN, 2, estimator=forest, random_seed=0)
    new = scorer.score(np.random.default_rng(1).normal(size=(N, 2)))
    assert new[:, 0].std() == pytest.approx(scores[:, 0].std(), rel=0.1)
    repeated, _ = cross_fit(NOISE, GIVEN, 2, estimator=forest, random_seed=0)
    np.testing.assert_array_equal(repeated, scores)
    assert forest.random_state is None


def test_an_estimator_gets_the_frame_itself_and_may_lack_probabilities():
    frame = pd.DataFrame({"other": "a", "x": POINTS[:, 0]})
    model = make_pipeline(make_column_transformer(("passthrough", ["x"])), LinearSVC())
    scores, scorer = cross_fit(frame, GIVEN, 2, estimator=model, random_seed=0)
    assert np.mean(scores.argmax(axis=1) == TRUE) > 0.93
    np.testing.assert_array_equal(scorer.score(frame[["x", "other"]]), scorer.score(frame))
    with pytest.raises(InputError, match="lack the columns 'x'"):
        scorer.score(frame[["other"]])


@pytest.mark.parametrize("estimator", [LinearRegression(), LogisticRegression, "forest"])
def test_an_estimator_that_is_no_classifier_is_refused(estimator):
    with pytest.raises(InputError, match="predict_proba"):
        prepare(GIVEN, features=POINTS, estimator=estimator)


def test_a_handful_of_rows_gives_finite_scores_and_says_it_is_too_few():
    data = prepare(["a", "a", "a", "b"], features=POINTS[:4], random_seed=0)
    assert np.isfinite(data.rows.scores).all()
    assert not Checks(data.findings)["class_sizes"].ok


@pytest.mark.parametrize("kind", [np.asarray, pd.DataFrame, pl.DataFrame, sparse.csr_array])
def test_one_sample_for_each_label_equals_labels_with_features(kind):
    samples = {"neutron": kind(POINTS[GIVEN == 1]), "gamma": kind(POINTS[GIVEN == 0])}
    data = prepare(samples, **QUICK)
    assert list(data.classes) == ["gamma", "neutron"]
    np.testing.assert_array_equal(
        data.counts, prepare(GIVEN, features=kind(POINTS), **QUICK).counts
    )


def test_samples_that_share_row_names_are_told_apart_by_label():
    samples = {label: pd.DataFrame(POINTS[label == GIVEN]) for label in (0, 1)}
    data = prepare(samples, verified={(1, 0): 0}, **QUICK)
    assert np.flatnonzero(data.rows.verified == 0).tolist() == [len(samples[0])]
    with pytest.raises(InputError, match="same columns"):
        prepare({"a": POINTS, "b": POINTS[:, :1]})


def test_a_script_needs_no_main_guard_and_scores_need_no_scikit_learn(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys, numpy as np\n"
        "from bayes_decontam import prepare\n"
        "y = np.arange(200) % 2\n"
        "x = np.random.default_rng(0).normal(2 * y - 1)\n"
        "prepare(y, scores=1 / (1 + np.exp(-x)))\n"
        "print(sorted({'sklearn', 'scipy.stats', 'dask'} & set(sys.modules)))\n"
        "print(prepare(y, features=x).counts.sum())\n"
    )
    run = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert (run.stdout, run.stderr) == ("[]\n200\n", "")
