import itertools

import numpy as np
import pytest
from scipy.optimize import nnls

from bayes_decontam import algebra
from bayes_decontam._base.verdicts import InputError


def random_nu(rng, n_classes, leading=()):
    nu = rng.dirichlet(np.ones(n_classes), size=(*leading, n_classes))
    return nu * (1 - np.eye(n_classes))


def random_pi(rng, n_classes):
    """Matrices on both sides of the boundary of the recoverable set."""
    return np.array([rng.dirichlet(2 + rng.choice([1, 15]) * row) for row in np.eye(n_classes)])


def decomposes_around_own_class(pi):
    """Condition (a): each row is its own vertex plus a convex combination of the other rows."""
    for label, vertex in enumerate(np.eye(len(pi))):
        weights, misfit = nnls(np.vstack([vertex, np.delete(pi, label, axis=0)]).T, pi[label])
        if misfit > 1e-9 or weights[0] <= 0:
            return False
    return True


def residues_are_vertices(pi):
    """Condition (c)."""
    return all(
        np.allclose(algebra.residue(pi[label], np.delete(pi, label, axis=0)), vertex, atol=1e-7)
        for label, vertex in enumerate(np.eye(len(pi)))
    )


@pytest.mark.parametrize("n_classes", [2, 3, 4])
def test_three_conditions_for_recoverability_agree(n_classes):
    rng = np.random.default_rng(n_classes)
    matrices = [random_pi(rng, n_classes) for _ in range(80)]
    matrices += list(algebra.pi_from_nu(random_nu(rng, n_classes, (20,))))
    by_inverse = algebra.is_recoverable(matrices).tolist()
    assert by_inverse == [decomposes_around_own_class(pi) for pi in matrices]
    assert by_inverse == [residues_are_vertices(pi) for pi in matrices]
    assert 20 <= sum(by_inverse) < len(matrices)


def test_two_classes_are_recoverable_when_their_errors_sum_below_one():
    for a, b in itertools.product([0, 0.25, 0.5, 0.75, 1], repeat=2):
        assert algebra.is_recoverable([[1 - a, a], [b, 1 - b]]) == (a + b < 1)


def test_a_common_background_is_recoverable():
    rng = np.random.default_rng(0)
    gamma, background = rng.uniform(0, 0.95, (50, 5, 1)), rng.dirichlet(np.ones(5), (50, 1))
    assert algebra.is_recoverable((1 - gamma) * np.eye(5) + gamma * background).all()


@pytest.mark.parametrize("n_classes", [2, 3, 12])
def test_nu_and_pi_invert_each_other_over_draws(n_classes):
    nu = random_nu(np.random.default_rng(0), n_classes, (2, 7))
    pi = algebra.pi_from_nu(nu)
    kappa, recovered = algebra.nu_from_pi(pi)
    np.testing.assert_allclose(pi.sum(axis=-1), 1)
    np.testing.assert_allclose(recovered, nu, atol=1e-9)
    np.testing.assert_allclose(kappa, nu.sum(axis=-1))
    np.testing.assert_allclose(pi[1, 3], algebra.pi_from_nu(nu[1, 3]))


def test_theta_follows_bayes_rule():
    joint = np.random.default_rng(0).dirichlet(np.ones(9), size=4).reshape(4, 3, 3)
    label_share, prevalence = joint.sum(axis=2), joint.sum(axis=1)
    pi = joint / label_share[:, :, None]
    theta = algebra.theta_from_pi(pi, label_share)
    assert theta[2, 0, 1] == pytest.approx(joint[2, 1, 0] / prevalence[2, 0])
    np.testing.assert_allclose(algebra.pi_from_theta(theta, prevalence), pi)


def test_a_class_that_never_occurs_keeps_its_label():
    np.testing.assert_allclose(algebra.theta_from_pi(np.eye(2), [1, 0]), np.eye(2))


def test_max_trace_order_matches_brute_force():
    matrices = np.random.default_rng(0).dirichlet(np.ones(4), size=(10, 4))
    for pi, order in zip(matrices, algebra.max_trace_order(matrices), strict=True):
        best = max(np.trace(pi[:, each]) for each in itertools.permutations(range(4)))
        assert np.trace(pi[:, order]) == pytest.approx(best)


def test_kappa_star_of_one_component_is_the_least_ratio():
    rng = np.random.default_rng(0)
    mixtures, component = rng.dirichlet(np.ones(6), size=5), rng.dirichlet(np.ones(6))
    kappa, _ = algebra.kappa_star(mixtures, [component])
    np.testing.assert_allclose(kappa, (mixtures / component).min(axis=1))


def test_residues_of_separable_mixtures_are_the_clean_classes():
    rng = np.random.default_rng(0)
    clean = np.hstack([0.2 * np.eye(3), 0.8 * rng.dirichlet(np.ones(5), size=3)])
    nu = random_nu(rng, 3)
    mixed = algebra.pi_from_nu(nu) @ clean
    np.testing.assert_allclose(algebra.kappa_star(mixed[0], mixed[1:])[1], nu[0, 1:], atol=1e-8)
    np.testing.assert_allclose(algebra.residue(mixed[0], mixed[1:]), clean[0], atol=1e-8)


def test_a_mixture_of_the_components_has_no_residue():
    assert np.isnan(algebra.residue([0.5, 0.5], np.eye(2))).all()


def test_kappa_star_refuses_counts():
    with pytest.raises(InputError, match="sum to 1"):
        algebra.kappa_star([3, 4], [[0.5, 0.5]])


def test_risk_formula_undoes_the_mixing():
    rng = np.random.default_rng(0)
    nu, confusion = random_nu(rng, 4, (6,)), rng.dirichlet(np.ones(4), size=4)
    risk = algebra.decontaminated_risk(nu, algebra.pi_from_nu(nu) @ confusion)
    np.testing.assert_allclose(risk, np.tile(1 - np.diag(confusion), (6, 1)))
