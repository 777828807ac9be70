"""The consistent estimate of κ, ν and Π from counts by cell, with no sampling.

Label ℓ's sample is a mixture of its clean class and the other samples, so every set C obeys
Σ_j ν_ℓj P̃_j(C) ≤ P̃_ℓ(C), with equality where the clean class is absent (Blanchard and Scott,
2014). The sets searched here are the nested top sets of each ladder.
"""

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import betaincinv, ndtri

from bayes_decontam._base.arrays import BoolArray, FloatArray, IntArray, normalise
from bayes_decontam._base.limits import check_matrix
from bayes_decontam.algebra import max_trace_order, pi_from_nu, pi_from_theta

LARGEST_KAPPA = 0.99
# Strict, or a small top set that was lucky would win, and inverting θ magnifies its error.
_TOP_SET_ALPHA = 1e-4


def point_estimate(counts: IntArray, classes: pd.Index) -> xr.Dataset:
    """Estimate Π from counts by cell, presuming that it is recoverable.

    Parameters
    ----------
    counts : array of shape (ladder, rung, given)
        Rung 0 holds the lowest scores of a ladder, and the last rung the purest rows.
    classes : pandas.Index

    Returns
    -------
    xarray.Dataset
        ``pi[given, true]``, ``kappa[given]``, ``nu[given, other]`` and the upper 95% confidence
        bound ``kappa_upper[given]``. Whatever the counts, `pi` is recoverable and
        ``kappa <= kappa_upper <= 1``. Classes that overlap bias `kappa` upwards; the bound
        holds regardless.
    """
    check_matrix(len(classes), "The point estimate", "Use the posterior of decontaminate.")
    kappa, nu, upper = decompose(counts, confidence=0.95, largest=LARGEST_KAPPA)
    names = pd.Index(classes).to_numpy()
    return xr.Dataset(
        {
            "pi": (("given", "true"), pi_from_nu(nu)),
            "kappa": ("given", kappa),
            "nu": (("given", "other"), nu),
            "kappa_upper": ("given", upper),
        },
        coords={"given": names, "true": names, "other": names},
    )


def invertible_estimate(counts: IntArray) -> FloatArray:
    """Read θ off the top of each ladder, and turn it into ``pi[given, true]``.

    This does not presume recoverability, and so serves flips between pairs of classes. The
    ladders must rank by true class, as `Ranking.noise_corrected` does.
    """
    ladders = np.arange(len(counts))
    inside = np.cumsum(counts[:, ::-1], axis=1)
    surely_own, _ = _rough_bounds(inside[ladders, :, ladders], inside.sum(axis=2), _TOP_SET_ALPHA)
    # An empty ladder's class keeps its label.
    top = inside[ladders, surely_own.argmax(axis=1)] + 1e-6 * np.eye(len(counts))
    theta = normalise(top)
    label_counts = counts.sum(axis=(0, 1))
    class_sizes = np.linalg.lstsq(theta.T, label_counts)[0]
    # Near a singular θ the solution is wild, so it may not stray far from the ladders' sizes.
    ladder_sizes = counts.sum(axis=(1, 2)) + 1
    pi = pi_from_theta(theta, np.clip(class_sizes, ladder_sizes / 2, 2 * ladder_sizes))
    return pi[:, max_trace_order(pi)]


def decompose(
    counts: IntArray, *, confidence: float, largest: float = 1.0
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return each label's κ, at most `largest`, with its ν and its upper confidence bound."""
    inside = np.cumsum(np.asarray(counts, dtype=np.int64)[:, ::-1], axis=1)
    sizes = inside[:, -1].sum(axis=0)
    upper = _kappa_upper(inside, sizes, 1 - confidence)
    nu = _weights(inside, sizes)
    total, cap = nu.sum(axis=1), np.minimum(upper, largest)
    return np.minimum(total, cap), nu * (cap / np.maximum(total, cap))[:, None], upper


def _lower_bound(count: IntArray, size: IntArray, alpha: float) -> FloatArray:
    """Clopper and Pearson's bound, which exceeds a binomial share with chance `alpha` at most."""
    # Tables of many classes repeat a few small counts, and the inverse is slow.
    pairs = count + 1j * size
    distinct, position = np.unique(pairs, return_inverse=True)
    hits, misses = distinct.real, distinct.imag - distinct.real
    bound = np.where(hits > 0, betaincinv(np.maximum(hits, 1), misses + 1, alpha), 0)
    return bound[position].reshape(pairs.shape)


def _upper_bound(count: IntArray, size: IntArray, alpha: float) -> FloatArray:
    """The mirror image of `_lower_bound`."""
    return 1 - _lower_bound(size - count, size, alpha)


def _rough_bounds(count: IntArray, size: IntArray, alpha: float) -> tuple[FloatArray, FloatArray]:
    """Wilson's lower and upper bounds, which are quick, and good enough to choose sets by."""
    z = -ndtri(alpha)
    margin = z * np.sqrt(count * (1 - count / np.maximum(size, 1)) + z**2 / 4)
    centre = count + z**2 / 2
    return (centre - margin) / (size + z**2), (centre + margin) / (size + z**2)


def _weights(inside: IntArray, sizes: IntArray) -> FloatArray:
    """Solve for ν with plain frequencies, on the set of each ladder that bounds select."""
    ladders = np.arange(len(sizes))
    rows = np.maximum(sizes, 1)
    # Bounds at 5% over a ladder's sets. A narrower margin picks small, noisy sets, and
    # the far wider one of `_kappa_upper` picks large, impure ones.
    low, high = _rough_bounds(inside, sizes, 0.05 / inside.shape[1])
    chosen = _tightest_sets(high, low)
    shares = (inside / rows)[ladders, chosen]
    own = shares[ladders, :, ladders]
    active = (shares[:, ladders, ladders] > 0) & ~np.eye(len(sizes), dtype=bool)
    # A negative weight is noise around zero. Its set is dropped along with it, because as a
    # constraint one empty count would force the weights on all the other labels to zero too.
    while True:
        nu = _solve_among(shares, own, active)
        if np.all(nu >= 0):
            return nu
        active &= nu >= 0


def _kappa_upper(inside: IntArray, sizes: IntArray, alpha: float) -> FloatArray:
    if len(sizes) == 2:
        return _bound_from_unions(inside, sizes, alpha)
    return np.minimum(
        _bound_from_ladders(inside, sizes, alpha / 2), _bound_from_unions(inside, sizes, alpha / 2)
    )


def _bound_from_ladders(inside: IntArray, sizes: IntArray, alpha: float) -> FloatArray:
    """Bound the linear programme by a feasible point of its dual, with one set a ladder."""
    n_labels, n_sets, _ = inside.shape
    ladders, others = np.arange(n_labels), ~np.eye(n_labels, dtype=bool)
    each_set = alpha / (2 * n_sets * (n_labels - 1))
    # The exact bounds hold on all sets at once, so any rule may choose among them.
    rough_low, rough_high = _rough_bounds(inside, sizes, each_set)
    chosen = _tightest_sets(rough_high, rough_low)
    high = _upper_bound(inside[ladders, chosen, ladders[:, None]], sizes[:, None], each_set)
    needed, position = np.unique(ladders * n_sets + chosen, return_inverse=True)
    low = _lower_bound(inside.reshape(-1, n_labels)[needed], sizes, each_set / (n_labels - 1))
    shares = low[position.reshape(chosen.shape)]
    active = others & (shares[:, ladders, ladders] > 0)
    prices = np.maximum(_solve_among(shares.swapaxes(1, 2), np.ones(others.shape), active), 0)
    cost = np.sum(prices * high, axis=1)
    cover = np.einsum("lk,lkj->lj", prices, shares).min(axis=1, where=others, initial=np.inf)
    return _ratio_up_to_one(cost, cover)


def _bound_from_unions(inside: IntArray, sizes: IntArray, alpha: float) -> FloatArray:
    """Bound κ on the tops of all the other ladders at once, which pools their small counts."""
    n_labels, n_sets, _ = inside.shape
    labels, others = np.arange(n_labels), ~np.eye(n_labels, dtype=bool)
    unions = inside.sum(axis=0) - inside
    each_set = alpha / (2 * n_sets)
    rough_low, rough_high = _rough_bounds(unions, sizes, each_set)
    rough_cover = rough_low.min(axis=2, where=others[:, None, :], initial=np.inf)
    chosen = (rough_high[labels, :, labels] / np.maximum(rough_cover, 1e-12)).argmin(axis=1)
    counts = unions[labels, chosen]
    low = _lower_bound(counts, sizes, each_set / (n_labels - 1))
    cover = low.min(axis=1, where=others, initial=np.inf)
    return _ratio_up_to_one(_upper_bound(np.diag(counts), sizes, each_set), cover)


def _tightest_sets(high: FloatArray, low: FloatArray) -> IntArray:
    """For each (label, ladder), the set with the least of that label per row of the ladder's."""
    own = np.einsum("ksk->ks", low)
    ratio = high / np.maximum(own, 1e-12)[:, :, None]
    return np.asarray(ratio.argmin(axis=1).T)


def _solve_among(matrices: FloatArray, targets: FloatArray, active: BoolArray) -> FloatArray:
    """Solve a stack of square systems in their active unknowns; the rest are zero."""
    both = active[:, :, None] & active[:, None, :]
    identity = np.eye(active.shape[1])
    # The ridge keeps a system solvable when two samples look exactly alike.
    systems = np.where(both, matrices * (1 + 1e-9 * identity), identity)
    return np.linalg.solve(systems, (targets * active)[..., None])[..., 0] * active


def _ratio_up_to_one(numerator: FloatArray, denominator: FloatArray) -> FloatArray:
    ones = np.ones(numerator.shape)
    return np.asarray(np.divide(numerator, denominator, out=ones, where=denominator > numerator))
