import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from bayes_decontam._base.verdicts import DecontaminationWarning, InputError
from bayes_decontam.algebra import is_recoverable
from bayes_decontam.data.preparation import prepare
from bayes_decontam.estimate.kappa import point_estimate
from bayes_decontam.problems.mixture_proportion import estimate_kappa
from bayes_decontam.simulation import simulate


def estimate_of(sim):
    return prepare(sim.labels, scores=sim.scores).point_estimate


def kappa_of(sample, components):
    learner = LinearDiscriminantAnalysis()
    return estimate_kappa(sample, components, estimator=learner, random_seed=0)


def samples_of(nu, rows, seed=0):
    pi = np.vstack([[1 - sum(nu), *nu], np.eye(len(nu) + 1)[1:]])
    sim = simulate(len(pi), rows, distance=4, pi=pi, random_seed=seed)
    sample, *components = (sim.features[sim.labels == label] for label in range(len(pi)))
    return sample, components


def test_pure_ladders_give_pi_exactly_under_the_users_names():
    pi = simulate(4, 1, random_seed=0).pi
    counts = np.round(1e7 * pi.T[:, None, :] * np.ones((1, 11, 1))).astype(int)
    found = point_estimate(counts, pd.Index(list("abcd")))
    np.testing.assert_allclose(found["pi"], pi, atol=1e-5)
    assert found["pi"].sel(given="b", true="d") == pytest.approx(pi[1, 3], abs=1e-5)


def test_error_in_pi_falls_with_the_rows():
    def error(rows):
        sims = [simulate(3, rows, distance=3.5, random_seed=seed) for seed in range(4)]
        return np.mean([np.abs(estimate_of(s)["pi"] - s.pi).sum() / 6 for s in sims])

    assert error(30_000) < min(0.01, error(300) / 3)


@pytest.mark.parametrize(("n_classes", "distance"), [(2, 3), (3, 1), (3, 6), (10, 4)])
def test_bound_holds_and_is_of_use(n_classes, distance):
    sims = [simulate(n_classes, 500, distance=distance, random_seed=s) for s in range(12)]
    slack = np.array([estimate_of(sim)["kappa_upper"] - sim.kappa for sim in sims])
    assert np.mean(slack >= 0) >= 0.95
    assert slack.mean() < (0.25 if distance > 1 else 0.75)


def test_bound_lies_above_the_plain_linear_programme():
    sim = simulate(4, 2000, random_seed=0)
    data = prepare(sim.labels, scores=sim.scores)
    shares = np.cumsum(data.counts[:, ::-1], axis=1).reshape(-1, 4) / 2000
    for label, upper in enumerate(data.point_estimate["kappa_upper"]):
        solved = linprog(-np.ones(3), np.delete(shares, label, axis=1), shares[:, label])
        assert -solved.fun <= upper


def test_any_counts_give_a_finite_recoverable_estimate():
    rng = np.random.default_rng(0)
    tables = [np.zeros((3, 11, 3), dtype=int), np.full((4, 11, 4), 7), np.ones((2, 1, 2), int)]
    for _ in range(300):
        n = rng.integers(2, 7)
        present = (rng.random((n, 1, 1)) < 0.8) * (rng.random((n, 11, 1)) < rng.random())
        tables.append(rng.poisson(present * rng.choice([0.05, 1, 500], size=n)))
    for counts in tables:
        found = point_estimate(counts, pd.RangeIndex(len(counts)))
        assert is_recoverable(found["pi"], tolerance=1e-6)
        assert (found["kappa"] < 1).all()
        assert (found["kappa"] <= found["kappa_upper"]).all()
        assert (found["kappa_upper"] <= 1).all()
        np.testing.assert_allclose(found["nu"].sum("other"), found["kappa"], atol=1e-12)


@pytest.mark.parametrize("nu", [[0.3], [0.0], [0.1, 0.35], [0.2, 0.0, 0.5], [0.4, 0.6]])
def test_estimate_kappa_finds_each_weight(nu):
    found = kappa_of(*samples_of(nu, 8000))
    np.testing.assert_allclose(found.nu, nu, atol=0.03)
    assert sum(nu) <= found.upper <= sum(nu) + 0.1
    assert f"kappa = {found.kappa:.3f}" in repr(found)


def test_components_that_are_alike_share_their_weight():
    sample, (component,) = samples_of([0.3], 6000)
    found = kappa_of(sample, [component[:3000], component[3000:]])
    assert found.kappa == pytest.approx(0.3, abs=0.04)


def test_a_sample_is_wholly_explained_by_its_own_kind():
    rows = np.random.default_rng(0).normal(size=(4000, 2))
    found = kappa_of(rows[:2000], [rows[2000:]])
    assert found.kappa > 0.85
    assert found.upper == 1


def test_a_tiny_sample_warns_and_bounds_nothing():
    with pytest.warns(DecontaminationWarning, match="class_sizes"):
        found = kappa_of(*samples_of([0.3], 6))
    assert found.upper == 1


def test_bad_arguments_are_refused_by_name():
    sample, components = samples_of([0.3], 50)
    with pytest.raises(InputError, match="must be a list"):
        estimate_kappa(sample, components[0])
    with pytest.raises(InputError, match="confidence"):
        estimate_kappa(sample, components, confidence=95)
    with pytest.raises(InputError, match=r"components\[0\]"):
        estimate_kappa(sample, [components[0][:, :1]])
