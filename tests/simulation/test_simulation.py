import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist

from bayes_decontam._base.verdicts import InputError
from bayes_decontam.algebra import is_recoverable
from bayes_decontam.simulation import plant_flips, simulate


def test_rows_follow_the_stated_population():
    sim = simulate(3, [20_000, 30_000, 10_000], distance=2.5, random_seed=0)
    means = [sim.features[sim.true == k].mean(axis=0) for k in range(3)]
    assert np.bincount(sim.labels).tolist() == [20_000, 30_000, 10_000]
    assert is_recoverable(sim.pi)
    assert np.all((sim.kappa >= 0.05) & (sim.kappa <= 0.4))
    assert np.mean(sim.labels != sim.true) == pytest.approx(sim.noise_rate, abs=0.01)
    np.testing.assert_allclose(pdist(means), 2.5, atol=0.05)
    realised = pd.crosstab(sim.labels, sim.true, normalize="index")
    np.testing.assert_allclose(realised, sim.pi, atol=0.015)


@pytest.mark.parametrize(
    "shape",
    [
        {},
        {"tails": "t"},
        {"spreads": [0.6, 1, 1.7]},
        {"tails": "laplace", "spreads": [0.6, 1, 1.7]},
    ],
)
def test_probabilities_are_calibrated(shape):
    sim = simulate(3, [40_000, 20_000, 10_000], distance=2, random_seed=1, **shape)
    for probabilities, outcome in ((sim.scores, sim.labels), (sim.true_probabilities(), sim.true)):
        for rows in np.array_split(np.argsort(probabilities[:, 1]), 7):
            expected = probabilities[rows, 1].mean()
            assert np.mean(outcome[rows] == 1) == pytest.approx(expected, abs=0.02)


def test_new_rows_take_other_class_shares():
    sim = simulate(random_seed=0)
    new = sim.new_rows(20_000, [0.7, 0.3, 0], random_seed=0)
    np.testing.assert_allclose(np.bincount(new.true) / 20_000, [0.7, 0.3], atol=0.015)
    guessed = sim.true_probabilities(new.features, prevalence=[0.7, 0.3, 0]).argmax(axis=1)
    assert np.mean(guessed == new.true) > 0.92


def test_clean_labels_and_repeatable_seeds():
    first, second = (simulate(kappa=(0, 0), random_seed=3) for _ in range(2))
    np.testing.assert_array_equal(first.labels, first.true)
    np.testing.assert_array_equal(first.features, second.features)


def test_planted_flips_follow_a_matrix_or_a_rate():
    true, theta = np.repeat([0, 1], 20_000), [[0.9, 0.1], [0.3, 0.7]]
    realised = pd.crosstab(true, plant_flips(true, theta, 0), normalize="index")
    np.testing.assert_allclose(realised, theta, atol=0.015)
    assert np.mean(plant_flips(true, 0.2, 0) != true) == pytest.approx(0.2, abs=0.01)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"n_classes": 1}, "n_classes"),
        ({"rows_per_label": [5, 5]}, "rows_per_label"),
        ({"rows_per_label": 10**9}, "limit"),
        ({"pi": np.ones((3, 3))}, "sum to 1"),
        ({"kappa": (0.5, 1)}, "kappa"),
        ({"tails": "cauchy"}, "tails"),
    ],
)
def test_bad_options_are_refused_by_name(options, cause):
    with pytest.raises(InputError, match=cause):
        simulate(**options)
