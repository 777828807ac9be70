"""Each check on the input fails on what it is for, and passes on what only resembles that."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.tree import DecisionTreeClassifier

from bayes_decontam._base.verdicts import Checks
from bayes_decontam.data.preparation import prepare
from bayes_decontam.inputs.leakage import leakage_verdict
from bayes_decontam.simulation import simulate

SIM = simulate(3, 600, random_seed=0)
N = len(SIM.labels)
QUICK = {"estimator": LogisticRegression(), "random_seed": 0}


def findings(labels, **options):
    return Checks(prepare(labels, **options).findings)


def failures(labels, **options):
    return {verdict.name for verdict in findings(labels, **options).failed}


def normalised(scores):
    return scores / scores.sum(axis=1, keepdims=True)


def test_good_input_passes_every_check():
    checks = findings(SIM.labels, scores=SIM.scores)
    assert {name: verdict.status for name, verdict in checks.items()} == dict.fromkeys(
        [
            *("signal", "score_order", "out_of_sample", "leakage"),
            *("class_sizes", "blank_labels", "label_spelling"),
        ],
        "pass",
    )


@pytest.mark.parametrize("seed", range(5))
def test_unrelated_scores_and_features_carry_no_signal(seed):
    rng = np.random.default_rng(seed)
    assert failures(SIM.labels, scores=rng.permutation(SIM.scores)) == {"signal"}
    assert failures(SIM.labels, features=rng.normal(size=(N, 4)), **QUICK) == {"signal"}


@pytest.mark.parametrize(
    "options", [{"scores": np.tile([0.2, 0.3, 0.5], (N, 1))}, {"features": np.ones((N, 2))}]
)
def test_constant_input_carries_no_signal(options):
    assert failures(SIM.labels, **options) == {"signal"}


def test_weak_scores_still_carry_signal():
    sim = simulate(3, 1000, distance=0.7, random_seed=0)
    assert failures(sim.labels, scores=sim.scores) == set()


@pytest.mark.parametrize("order", [[1, 0], [1, 2, 0], [0, 1, 2, 7, 4, 5, 6, 3, 8, 9]])
def test_swapped_columns_are_named(order):
    sim = simulate(len(order), 200, random_seed=0)
    checks = findings(sim.labels, scores=sim.scores[:, order])
    assert [verdict.name for verdict in checks.failed] == ["score_order"]
    for column, label in enumerate(order):
        named = f"taken for {column} goes with the label {label}" in checks["score_order"].message
        assert named == (column != label)


def test_heavy_pair_flips_are_not_a_swap():
    pi = 0.55 * np.eye(3) + 0.45 * np.roll(np.eye(3), 1, axis=1)
    sim = simulate(3, 1000, pi=pi, distance=3.5, random_seed=0)
    assert failures(sim.labels, scores=sim.scores) == set()


def test_a_rare_class_that_is_never_ranked_first_passes_and_has_a_ladder():
    rng = np.random.default_rng(0)
    labels = np.arange(20_000) < 40
    odds = 0.002 * np.exp(rng.normal(1.5 * labels) * 1.5 - 1.125)
    assert odds.max() < 1.5
    scores = np.minimum(odds / (1 + odds), 0.49)
    data = prepare(labels, scores=scores, predictions=np.zeros_like(labels))
    assert Checks(data.findings).ok
    assert data.counts[1, :, 1].sum() > 20


def test_clean_labels_of_overlapping_classes_pass():
    sim = simulate(3, 600, pi=np.eye(3), random_seed=0)
    assert failures(sim.labels, scores=sim.scores) == set()


@pytest.mark.parametrize("power", [0.4, 1, 6])
def test_class_weights_and_wrong_confidence_change_nothing(power):
    keep = (SIM.labels == 0) | (np.arange(N) % 4 == 0)
    labels, scores = SIM.labels[keep], SIM.scores[keep]
    expected = prepare(labels, scores=scores)
    data = prepare(labels, scores=normalised(scores**power * [1, 9, 3]))
    assert np.abs(data.counts - expected.counts).sum() <= 4
    assert Checks(data.findings).ok


def test_predictions_trained_on_these_rows_are_named():
    model = HistGradientBoostingClassifier(max_iter=60)
    tree = DecisionTreeClassifier(random_state=0)
    predictions = {
        "trained": model.fit(SIM.features, SIM.labels).predict(SIM.features),
        "held out": cross_val_predict(tree, SIM.features, SIM.labels),
        "perfect": SIM.true,
        "constant": np.zeros(N),
    }
    assert np.mean(predictions["trained"] == SIM.labels) < 0.99
    verdict = findings(SIM.labels, scores=SIM.scores, predictions=predictions)["predictions"]
    assert not verdict.ok
    assert [name for name in predictions if f"'{name}'" in verdict.message] == ["trained"]


SORTED = np.sort(SIM.labels)


@pytest.mark.parametrize(
    "column",
    [
        np.arange(N),
        [f"id{k}" for k in range(N)],
        pd.date_range("2020", periods=N),
        np.array([5.0, -1.0, 2.0])[SORTED],
        np.array(["b", "c", "a"])[SORTED],
    ],
)
def test_a_column_that_gives_the_label_away_is_named(column):
    innocent = {"x": SIM.features[np.argsort(SIM.labels), 0], "flat": 1, "gap": np.nan}
    frame = pd.DataFrame({**innocent, "tell": column}).sample(frac=1, random_state=0)
    for rows in frame, frame.sort_index():
        verdict = leakage_verdict(rows, SORTED[rows.index])
        assert not verdict.ok
        assert "The feature 'tell' gives" in verdict.message


def test_a_row_number_of_shuffled_rows_is_harmless():
    assert leakage_verdict(np.arange(N)[:, None], np.random.default_rng(0).permutation(SORTED)).ok


def test_leakage_reaches_the_findings_for_sparse_features_too():
    features = sparse.csr_array(np.column_stack([SIM.features, SIM.labels]))
    assert "The feature 3 " in findings(SIM.labels, features=features, **QUICK)["leakage"].message


def test_a_class_of_one_row_is_named_and_not_copied():
    labels = np.array(["a", "b", "c", "Total"])[np.append(SIM.labels[1:], 3)]
    data = prepare(labels, features=np.roll(SIM.features, -1, axis=0), **QUICK)
    (verdict,) = Checks(data.findings).failed
    assert "'Total' (1 row) is driven by the prior" in verdict.message
    assert data.label_counts[0] == 1
    assert np.isfinite(data.point_estimate["pi"]).all()


@pytest.mark.parametrize("copies", [2, 5, 40])
@pytest.mark.parametrize("source", ["scores", "features"])
def test_repeated_rows_count_once(source, copies):
    options = QUICK if source == "features" else {}
    repeated = {source: np.tile(getattr(SIM, source), (copies, 1))}
    data = prepare(np.tile(SIM.labels, copies), **repeated, **options)
    assert data.design_effect == pytest.approx(copies, rel=0.02)
    assert data.cells.n_rungs == prepare(SIM.labels, scores=SIM.scores).cells.n_rungs


@pytest.mark.parametrize("steps", [1, 5, 30, 100])
def test_tied_scores_of_independent_rows_count_in_full(steps):
    tied = normalised(np.round(SIM.scores * steps) + 0.1)
    assert prepare(SIM.labels, scores=tied).design_effect < 1.1


def test_groups_count_for_as_much_as_their_labels_are_independent():
    rng = np.random.default_rng(0)
    subjects = np.repeat(np.arange(N), 4)
    scores = normalised(SIM.scores[subjects] * rng.uniform(0.9, 1.1, (4 * N, 3)))
    labels = SIM.labels[subjects]
    assert prepare(labels, scores=scores, groups=subjects).design_effect == pytest.approx(4, 0.05)
    assert prepare(labels, scores=scores, groups=rng.permutation(subjects)).design_effect == 1
