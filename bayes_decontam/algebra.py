"""The algebra of the mixing matrix Π, in plain NumPy.

``pi[..., given, true]`` is P(true class | given label) and ``theta[..., true, given]`` is
P(given label | true class); the rows of both sum to 1. Leading axes, such as chain and draw,
broadcast. The results are those of Blanchard and Scott (2014).
"""

import numpy as np
from numpy.typing import ArrayLike

from bayes_decontam._base.arrays import BoolArray, FloatArray, IntArray
from bayes_decontam._base.verdicts import InputError

TOLERANCE = 1e-9


def pi_from_nu(nu: ArrayLike) -> FloatArray:
    """Build Π = (I − N)⁻¹ diag(1 − κ) from each label's weights on the other labels.

    Parameters
    ----------
    nu : array of shape (..., given, other)
        Non-negative, zero on the diagonal, with row sums κ below 1.

    Returns
    -------
    array of shape (..., given, true)
        Always recoverable; every recoverable Π arises from exactly one `nu`.
    """
    weights = np.asarray(nu, dtype=float)
    identity = np.eye(weights.shape[-1])
    residue_share = 1 - weights.sum(axis=-1)
    pi = np.linalg.inv(identity - weights) * residue_share[..., None, :]
    # Exact zeros come out of the inverse as rounding error of either sign.
    return np.asarray(np.maximum(pi, 0))


def nu_from_pi(pi: ArrayLike) -> tuple[FloatArray, FloatArray]:
    """Read κ and ν off the inverse of Π.

    Parameters
    ----------
    pi : array of shape (..., given, true)
        Invertible. Unless it is recoverable too, some ν are negative or some κ exceed 1.

    Returns
    -------
    kappa : array of shape (..., given)
    nu : array of shape (..., given, other)
    """
    inverse = np.linalg.inv(np.asarray(pi, dtype=float))
    diagonal = np.diagonal(inverse, axis1=-2, axis2=-1)
    nu = np.eye(inverse.shape[-1]) - inverse / diagonal[..., None]
    return nu.sum(axis=-1), nu


def theta_from_pi(pi: ArrayLike, label_share: ArrayLike) -> FloatArray:
    """Turn ``pi[..., given, true]`` into ``theta[..., true, given]`` by Bayes' rule.

    A true class that never occurs is taken to keep its label.
    """
    return _reverse(pi, label_share)


def pi_from_theta(theta: ArrayLike, prevalence: ArrayLike) -> FloatArray:
    """Turn ``theta[..., true, given]`` into ``pi[..., given, true]`` by Bayes' rule.

    A label that is never given is taken to be clean.
    """
    return _reverse(theta, prevalence)


def _reverse(conditional: ArrayLike, marginal: ArrayLike) -> FloatArray:
    joint = np.swapaxes(np.asarray(conditional) * np.asarray(marginal)[..., None], -1, -2)
    total = joint.sum(axis=-1, keepdims=True)
    occurs = total > 0
    return np.where(occurs, joint / np.where(occurs, total, 1), np.eye(*joint.shape[-2:]))


def is_recoverable(pi: ArrayLike, *, tolerance: float = TOLERANCE) -> BoolArray:
    """Test whether Π has an inverse that is positive on its diagonal and nowhere else.

    Parameters
    ----------
    pi : array of shape (..., given, true)
    tolerance : float
        How far below zero a ν may fall through rounding.

    Returns
    -------
    boolean array of shape (...)
    """
    matrices = np.asarray(pi, dtype=float)
    identity = np.eye(matrices.shape[-1])
    invertible = np.asarray(np.linalg.matrix_rank(matrices) == len(identity))
    inverse = np.linalg.inv(np.where(invertible[..., None, None], matrices, identity))
    diagonal = np.diagonal(inverse, axis1=-2, axis2=-1)
    off_diagonal = inverse * (1 - identity)
    signs_hold = (diagonal > 0) & (off_diagonal.max(axis=-1) <= tolerance * diagonal)
    return np.asarray(invertible & signs_hold.all(axis=-1))


def max_trace_order(pi: ArrayLike) -> IntArray:
    """Find the order of the true classes that puts the most weight on the diagonal.

    Parameters
    ----------
    pi : array of shape (..., given, true)

    Returns
    -------
    integer array of shape (..., true)
        For one matrix, ``pi[:, order]`` has the largest trace of any order of its columns.
    """
    from scipy.optimize import linear_sum_assignment

    matrices = np.asarray(pi, dtype=float)
    flat = matrices.reshape(-1, *matrices.shape[-2:])
    orders = [linear_sum_assignment(matrix, maximize=True)[1] for matrix in flat]
    return np.reshape(orders, matrices.shape[:-1])


def kappa_star(mixture: ArrayLike, components: ArrayLike) -> tuple[FloatArray, FloatArray]:
    """Compute exactly the largest share of a discrete distribution that others can explain.

    Parameters
    ----------
    mixture : array of shape (..., outcomes)
    components : array of shape (..., components, outcomes)

    Returns
    -------
    kappa : array of shape (...)
        The largest Σν for which ``mixture - nu @ components`` is nowhere negative.
    nu : array of shape (..., components)
        Weights that attain it.
    """
    from scipy.optimize import linprog

    target, parts = np.asarray(mixture, dtype=float), np.asarray(components, dtype=float)
    for name, values in (("mixture", target), ("components", parts)):
        if not (np.all(values >= 0) and np.allclose(values.sum(axis=-1), 1)):
            raise InputError(f"`{name}` must be non-negative and sum to 1 along the last axis.")
    leading = np.broadcast_shapes(target.shape[:-1], parts.shape[:-2])
    target = np.broadcast_to(target, (*leading, target.shape[-1]))
    parts = np.broadcast_to(parts, (*leading, *parts.shape[-2:]))
    nu = np.empty(parts.shape[:-1])
    for at in np.ndindex(leading):
        nu[at] = linprog(-np.ones(nu.shape[-1]), A_ub=parts[at].T, b_ub=target[at]).x
    return nu.sum(axis=-1), nu


def residue(mixture: ArrayLike, components: ArrayLike) -> FloatArray:
    """Compute what is left of a discrete distribution once `kappa_star` of it is removed.

    Parameters
    ----------
    mixture : array of shape (..., outcomes)
    components : array of shape (..., components, outcomes)

    Returns
    -------
    array of shape (..., outcomes)
        A distribution, or NaN where the components explain the whole mixture. If several ν
        attain κ*, it is the residue of one of them.
    """
    _, nu = kappa_star(mixture, components)
    explained = np.einsum("...c,...co->...o", nu, np.asarray(components, dtype=float))
    left = np.maximum(np.asarray(mixture, dtype=float) - explained, 0)
    total = left.sum(axis=-1, keepdims=True)
    return np.asarray(left / np.where(total > TOLERANCE, total, np.nan))


def decontaminated_risk(nu: ArrayLike, noisy_confusion: ArrayLike) -> FloatArray:
    """Compute each true class's risk, R_ℓ = (R̃_ℓℓ − Σ_j ν_ℓj R̃_jℓ) / (1 − κ_ℓ).

    Parameters
    ----------
    nu : array of shape (..., given, other)
    noisy_confusion : array of shape (..., given, predicted)
        P(predicted class | given label), so that R̃_jℓ is one minus its entry (j, ℓ).

    Returns
    -------
    array of shape (..., true)
        Exact for exact inputs. It is not clipped, so estimated inputs can put it outside [0, 1].
    """
    weights = np.asarray(nu, dtype=float)
    noisy_risk = 1 - np.asarray(noisy_confusion, dtype=float)
    own = np.diagonal(noisy_risk, axis1=-2, axis2=-1)
    borrowed = np.einsum("...lj,...jl->...l", weights, noisy_risk)
    return np.asarray((own - borrowed) / (1 - weights.sum(axis=-1)))
