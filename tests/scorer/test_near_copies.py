"""Near copies are found, and honest rows that lie close together are left alone."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import KNeighborsClassifier

from bayes_decontam._base.verdicts import Checks
from bayes_decontam.data.preparation import prepare
from bayes_decontam.scorer.near_copies import copies_verdict, find_copies

N = 400
RNG = np.random.default_rng(0)
ORIGINAL = np.tile(np.arange(N), 4)


def flipped(true, rate=0.2):
    return np.where(RNG.random(len(true)) < rate, (true + RNG.integers(1, 3, len(true))) % 3, true)


def points(true, n_columns):
    return 3 * np.eye(3, n_columns)[true] + RNG.normal(size=(len(true), n_columns))


def jittered(values, by):
    return values + RNG.normal(0, by, values.shape)


TRUE = RNG.integers(3, size=N)
GIVEN = flipped(TRUE)[ORIGINAL]
POINTS = points(TRUE, 6)[ORIGINAL]
WORDS = RNG.choice([a + b for a in "abcdefghijklm" for b in "nopqrstuvwxyz"], (N, 15))[ORIGINAL]
COPIES = {
    "jittered": jittered(POINTS, 0.02),
    "jittered in two columns": jittered(POINTS[:, :2], 0.001),
    "jittered much in many columns": jittered(points(TRUE, 100)[ORIGINAL], 0.3),
    "rescaled": POINTS * RNG.uniform(0.5, 2, (4 * N, 1)),
    "rescaled and sparse": sparse.csr_array(POINTS * RNG.uniform(0.5, 2, (4 * N, 1))),
    "running number": pd.DataFrame(POINTS).assign(task=np.arange(4 * N)),
    "number of the copy": pd.DataFrame(POINTS).assign(round=np.arange(4 * N) // N),
    "identifier": pd.DataFrame(POINTS).assign(task=list(map(hex, range(4 * N))), kind=WORDS[:, 0]),
    "text": pd.Series(
        [f"Task {k}: {' '.join(RNG.permutation(w)[1:])}" for k, w in enumerate(WORDS)]
    ),
}


@pytest.mark.parametrize("kind", COPIES)
def test_near_copies_are_found(kind):
    assert adjusted_rand_score(ORIGINAL, find_copies(COPIES[kind], GIVEN).sets) > 0.95


def test_a_few_copies_are_found_among_many_rows_in_any_order():
    true = RNG.integers(3, size=5000)
    original = np.append(np.arange(5000), np.arange(300))
    features, given = jittered(points(true, 6)[original], 0.01), flipped(true)[original]
    sets = find_copies(features, given).sets
    assert adjusted_rand_score(original, sets) > 0.9
    assert adjusted_rand_score(sets[::-1], find_copies(features[::-1], given[::-1]).sets) == 1


MANY = RNG.integers(3, size=4000)
HONEST = {
    "one column": points(MANY, 1),
    "two columns": points(MANY, 2),
    "many columns": points(MANY, 40),
    "coarse": points(MANY, 4).round(),
    "coarse and jittered": jittered(points(MANY, 4).round(), 0.01),
    "coarse with a running number": pd.DataFrame(points(MANY, 4).round()).assign(k=range(4000)),
    "heavy tails": np.exp(3 * points(MANY, 3)),
}


@pytest.mark.parametrize("rate", [0, 0.2])
@pytest.mark.parametrize("kind", HONEST)
def test_honest_rows_are_not_merged(kind, rate):
    assert find_copies(HONEST[kind], flipped(MANY, rate)).n_near == 0


def test_clear_copies_that_no_gap_sets_apart_are_found_by_their_labels():
    copies = find_copies(jittered(POINTS, 0.13), GIVEN)
    assert adjusted_rand_score(ORIGINAL, copies.sets) > 0.9


def test_islands_of_a_real_class_pass_for_copies_only_aloud_and_until_denied():
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(150, 30))
    clean = ((centres[:, 0] > 0) ^ (rng.random(150) < 0.1)).repeat(20).astype(int)
    features = rng.normal(centres.repeat(20, axis=0), 0.8)
    assert find_copies(features, clean).blurred
    assert find_copies(features, clean, groups=np.arange(3000)).n_near == 0


BLURRED = np.random.default_rng(1).normal(POINTS, 0.35)


def test_copies_that_shade_into_other_rows_hide_no_noise_and_fail_the_check():
    data = prepare(GIVEN, features=BLURRED, random_seed=0)
    kept = np.diag(data.point_estimate["pi"]) @ np.bincount(GIVEN) / len(GIVEN)
    # Two standard errors of a share of 0.2 among 400 originals.
    assert 1 - kept == pytest.approx(np.mean(TRUE[ORIGINAL] != GIVEN), abs=0.04)
    assert 2.5 < data.design_effect < 5
    assert Checks(data.findings)["copies"].status == "fail"


def test_guessed_sets_do_not_depend_on_the_order_of_the_rows():
    sets = find_copies(BLURRED, GIVEN).sets
    assert adjusted_rand_score(sets[::-1], find_copies(BLURRED[::-1], GIVEN[::-1]).sets) == 1


@pytest.mark.parametrize(("groups", "ok"), [(ORIGINAL, True), (np.arange(4 * N) % 7, False)])
def test_only_groups_that_hold_the_copies_clear_the_check(groups, ok):
    assert copies_verdict(find_copies(BLURRED, GIVEN, groups), 4.0).ok == ok


def test_a_few_islands_of_a_real_class_are_not_copies():
    rng = np.random.default_rng(0)
    features, given = rng.normal(3 * np.eye(3, 6)[MANY]), MANY.copy()
    for centre in features[:25]:
        given[np.argsort(np.linalg.norm(features - centre, axis=1))[:4]] = 0
    noisy = np.where(rng.random(len(given)) < 0.05, rng.integers(3, size=len(given)), given)
    assert find_copies(features, noisy).n_near == 0


def test_drift_searches_for_copies_once(monkeypatch):
    searches = []

    def counting(*arguments):
        searches.append(arguments)
        return find_copies(*arguments)

    monkeypatch.setattr("bayes_decontam.data.preparation.find_copies", counting)
    rng = np.random.default_rng(0)
    given = np.arange(2000) % 2
    run = rng.random(2000) < 0.2 + 0.6 * given
    features = rng.normal(np.column_stack([2 * given, 2 * run]))
    data = prepare(given, features=features, by=run, estimator=LogisticRegression(), random_seed=0)
    assert data.rows.balance is not None
    assert len(searches) == 1


def test_small_tight_classes_are_not_copies():
    classes = np.repeat(np.arange(60), 15)
    assert find_copies(jittered(RNG.normal(size=(60, 5))[classes], 0.01), classes).n_near == 0


def test_near_copies_share_a_fold_count_once_and_are_named():
    memoriser = KNeighborsClassifier(3)
    data = prepare(GIVEN, features=COPIES["jittered"], estimator=memoriser, random_seed=0)
    assert np.mean(data.rows.scores.argmax(axis=1) == GIVEN) < 0.8
    assert data.design_effect == pytest.approx(4, rel=0.1)
    verdict = Checks(data.findings)["copies"]
    assert verdict.status == "note"
    assert "are near copies" in verdict.message
