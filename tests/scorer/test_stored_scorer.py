"""A scorer survives as plain arrays, and one that cannot says why."""

import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from bayes_decontam import InputError
from bayes_decontam.scorer import Scorer, cross_fit
from bayes_decontam.scorer.plain_models import Forest

RNG = np.random.default_rng(0)
LABELS = RNG.integers(3, size=200)
POINTS = RNG.normal(np.eye(3)[LABELS])
STORED = Path(__file__).parent / "stored"


def stored(features, labels=LABELS, **options):
    _, scorer = cross_fit(features, labels, labels.max() + 1, random_seed=0, **options)
    return scorer, Scorer.from_bytes(scorer.to_bytes())


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "estimator", [LogisticRegression(), make_pipeline(StandardScaler(), LinearSVC())]
)
def test_a_users_linear_model_is_stored(estimator, n_classes):
    scorer, copy = stored(POINTS, LABELS % n_classes, estimator=estimator)
    assert scorer.why_not_stored is copy.why_not_stored is None
    np.testing.assert_allclose(copy.score(2 * POINTS), scorer.score(2 * POINTS), atol=1e-9)
    with pytest.raises(InputError, match="missing"):
        copy.score([[0, np.nan, 0]])


def test_a_users_forest_is_stored_with_its_way_for_missing_values():
    gappy = np.where(RNG.random(POINTS.shape) < 0.2, np.nan, POINTS)
    scorer, copy = stored(gappy, estimator=RandomForestClassifier(3))
    np.testing.assert_allclose(copy.score(gappy[:, ::-1]), scorer.score(gappy[:, ::-1]), atol=1e-6)


def test_names_that_are_not_text_and_new_categories():
    def table(shift):
        kinds = [f"k{k % 220 + shift}" for k in range(600)]
        return pd.DataFrame({7: np.tile(POINTS[:, 0], 3) + np.arange(600), ("a", 1): kinds})

    scorer, copy = stored(table(0), np.tile(LABELS, 3))
    new = table(100)
    np.testing.assert_allclose(copy.score(new.iloc[:, ::-1]), scorer.score(new), atol=1e-5)


class Altered(LogisticRegression):
    pass


@pytest.mark.parametrize("last", [KNeighborsClassifier(), Altered()])
def test_any_other_estimator_is_left_out_by_name(last):
    scorer, copy = stored(POINTS, estimator=make_pipeline(StandardScaler(), last))
    assert type(last).__name__ in scorer.why_not_stored
    assert copy.why_not_stored == scorer.why_not_stored
    with pytest.raises(InputError, match=type(last).__name__):
        copy.score(POINTS)


@pytest.mark.parametrize("forest", [RandomForestClassifier, ExtraTreesClassifier])
@pytest.mark.parametrize("names", [np.arange(3), np.array(["elm", "fir", "oak"])])
def test_a_forest_that_splits_by_category_is_left_out(forest, names):
    table = pd.DataFrame({"kind": names[LABELS], "size": POINTS[:, 0]})
    scorer, copy = stored(table, LABELS % 2, estimator=forest(3, categorical_features=[0]))
    assert np.mean(scorer.score(table).argmax(axis=1) == LABELS % 2) > 0.9
    assert copy.why_not_stored == scorer.why_not_stored
    with pytest.raises(InputError, match="would give other scores"):
        copy.score(table)


@pytest.mark.parametrize("forest", [RandomForestClassifier, ExtraTreesClassifier])
def test_such_a_forest_in_an_earlier_file_refuses_to_score(forest):
    fitted = forest(3, categorical_features=[0]).fit(LABELS[:, None], LABELS == 1)
    with pytest.raises(InputError, match="lost its splits"):
        Forest.of(fitted)(LABELS[:, None])


def test_a_model_that_predicts_in_a_new_way_is_left_out(monkeypatch):
    usual = LogisticRegression.predict_proba
    monkeypatch.setattr(LogisticRegression, "predict_proba", lambda self, x: usual(self, 1.1 * x))
    _, copy = stored(POINTS, estimator=LogisticRegression())
    assert "would give other scores" in copy.why_not_stored


def test_trees_are_stored_unless_scikit_learn_renames_their_arrays(monkeypatch):
    assert stored(POINTS)[1].why_not_stored is None
    monkeypatch.setattr(Forest, "of", lambda forest: forest.estimators_[0].tree_.renamed)
    assert "this version of scikit-learn" in stored(POINTS)[1].why_not_stored


def archive(description):
    np.savez(file := io.BytesIO(), description=description)
    return file.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        b"",
        (STORED / "scorer.npz").read_bytes()[:-100],
        archive(np.array([{}], dtype=object)),
        archive(np.frombuffer(json.dumps({"@": ["Newer", {}]}).encode(), np.uint8)),
    ],
    ids=["empty", "cut short", "pickled", "unknown part"],
)
def test_unreadable_bytes_fail_only_in_use_and_are_kept(content):
    scorer = Scorer.from_bytes(content)
    assert scorer.to_bytes() == content
    with pytest.raises(InputError, match="stored scorer is damaged"):
        scorer.score(POINTS)


def test_a_scorer_in_the_first_format_still_gives_its_scores():
    table = pd.read_csv(STORED / "scored.csv")
    scores = Scorer.from_bytes((STORED / "scorer.npz").read_bytes()).score(table)
    np.testing.assert_allclose(scores[:, 1], table["score"], atol=1e-5)


def test_opening_needs_no_scikit_learn():
    code = (
        "import sys; from bayes_decontam.scorer import Scorer; Scorer.from_bytes(b''); "
        "assert 'sklearn' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
