import numpy as np
import pytest
from scipy.special import ndtr, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

import bayes_decontam as bd
from bayes_decontam.cells.calibration import Calibration
from bayes_decontam.cells.ladders import Cells, cut_ladders, rung_edges
from bayes_decontam.estimate.recoverability import rejects_recoverability
from bayes_decontam.estimate.reversals import reversed_runs, without_reversals

PAIR_FLIPS = 0.62 * np.eye(3) + 0.38 * np.roll(np.eye(3), 1, axis=1)


def place(scores, labels):
    cells = Cells.fit(scores, labels)
    return cells.place(cells.calibration(scores))


@pytest.mark.parametrize(
    ("power", "weights"), [(4.0, [1, 1, 1]), (1.0, [1, 5, 20]), (0.3, [3, 1, 1])]
)
def test_calibration_undoes_temperature_and_class_weights(power, weights):
    sim = bd.simulate(rows_per_label=[6000, 3000, 1000], random_seed=0)
    distorted = softmax(power * np.log(sim.scores) + np.log(weights), axis=1)
    assert np.abs(Calibration.fit(distorted, sim.labels)(distorted) - sim.scores).max() < 0.04
    same = np.equal(place(distorted, sim.labels), place(sim.scores, sim.labels)).all(axis=0)
    assert same.mean() > 0.995


def test_rungs_hold_their_normal_shares(sim):
    ladder, rung = place(sim.scores, sim.labels)
    expected = np.diff([0, *ndtr(rung_edges(1000)), 1])
    np.testing.assert_allclose(
        np.bincount(rung[ladder == 0]) / np.sum(ladder == 0), expected, atol=0.003
    )


def test_top_rung_shrinks_in_share_and_grows_in_rows():
    rows = 10.0 ** np.arange(3, 9)
    share = np.array([1 - ndtr(rung_edges(n)[-1]) for n in rows])
    assert (np.diff(share) < 0).all()
    assert (np.diff(share * rows) > 0).all()
    assert len(rung_edges(1e6)) > len(rung_edges(1e3)) == 10


def test_tied_scores_take_their_middle_rank():
    scores = np.repeat([[0.9, 0.1], [0.1, 0.9]], 500, axis=0)
    _, rung = place(scores, np.repeat([0, 1], 500))
    assert set(rung) == {5}


def test_a_weight_counts_as_that_many_rows():
    rng = np.random.default_rng(0)
    ladder, height, weights = rng.integers(3, size=300), rng.normal(size=300), rng.poisson(2, 300)
    _, rung = cut_ladders(ladder, height.round(1), 4, rung_edges(100), weights)
    rows = np.repeat(np.arange(300), weights)
    _, repeated = cut_ladders(ladder[rows], height.round(1)[rows], 4, rung_edges(100))
    np.testing.assert_array_equal(rung[rows], repeated)
    assert set(repeated) == set(range(11))


def test_linear_scorer_under_pair_flips_still_puts_pure_rows_on_top():
    sim = bd.simulate(pi=PAIR_FLIPS, distance=3.5, random_seed=0)
    scores = cross_val_predict(
        LogisticRegression(), sim.features, sim.labels, method="predict_proba"
    )
    ladder, rung = place(scores, sim.labels)
    assert np.mean((ladder == sim.true)[rung >= 5]) > 0.99


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("pi", "rejected"), [(None, False), (np.eye(3), False), (PAIR_FLIPS, True)]
)
def test_recoverability_is_rejected_only_when_false(pi, rejected, seed):
    sim = bd.simulate(pi=pi, random_seed=seed)
    assert rejects_recoverability(bd.prepare(sim.labels, scores=sim.scores).counts) == rejected


def test_only_a_reversed_run_is_merged(sim):
    counts = bd.prepare(sim.labels, scores=sim.scores).counts
    assert reversed_runs(counts) == []
    counts[1, 8:] = counts[1, 8:, ::-1][:, [1, 0, 2]]
    merged = without_reversals(counts)
    assert [ladder for ladder, _ in reversed_runs(counts)] == [1]
    assert merged[1, -1].sum() == 0
    np.testing.assert_array_equal(merged.sum(axis=1), counts.sum(axis=1))
    np.testing.assert_array_equal(merged[[0, 2]], counts[[0, 2]])
