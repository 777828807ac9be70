"""The named quantities that follow from draws of Π."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from bayes_decontam import algebra
from bayes_decontam._base.arrays import BoolArray, FloatArray, IntArray
from bayes_decontam.sampling.draws import Diagonals, Draws

DRAW_DIMS = ("chain", "draw")
N_RIVALS = 3
"""Where Π is too large to keep, so many of its entries are kept for each label."""


def quantities(
    pi: FloatArray, label_share: FloatArray, classes: pd.Index, true_classes: pd.Index | None = None
) -> xr.Dataset:
    """All that follows from draws of shape (chain, draw, given, true).

    ``kappa`` and ``nu`` exist on the recoverable set only, and are left out if a draw leaves it.
    """
    contamination = np.maximum(1 - np.diagonal(pi, axis1=-2, axis2=-1), 0)
    variables = {
        "pi": (("given", "true"), pi),
        "contamination": (("given",), contamination),
        "theta": (("true", "given"), algebra.theta_from_pi(pi, label_share)),
        "prevalence": (("true",), label_share @ pi),
        "noise_rate": ((), contamination @ label_share),
    }
    # One draw settles it cheaply for most posteriors that are not recoverable.
    if (
        pi.shape[-1] == len(classes)
        and algebra.is_recoverable(pi[0, 0])
        and algebra.is_recoverable(pi).all()
    ):
        kappa, nu = algebra.nu_from_pi(pi)
        variables["kappa"] = (("given",), np.maximum(kappa, 0))
        variables["nu"] = (("given", "other"), np.maximum(nu, 0))
    coords = {"chain": np.arange(pi.shape[0]), "draw": np.arange(pi.shape[1])}
    coords |= {dim: np.array(list(classes)) for dims, _ in variables.values() for dim in dims}
    if true_classes is not None:
        coords["true"] = np.array(list(true_classes))
    return xr.Dataset({k: ((*DRAW_DIMS, *dims), a) for k, (dims, a) in variables.items()}, coords)


def quantities_by_label(
    contamination: FloatArray,
    lost: FloatArray,
    pi_rival: FloatArray,
    rival: IntArray,
    label_share: FloatArray,
    true_classes: pd.Index,
) -> xr.Dataset:
    """The same where Π is too large to keep, from draws of shape (chain, draw, ...).

    `lost` is in proportion to the wrongly labelled rows of each true class. `pi_rival` holds the
    entries of Π in the columns that `rival`, of shape (given, rival), names.
    """
    names, n_given = np.array(list(true_classes)), len(label_share)
    rate = contamination @ label_share
    prevalence = lost * (rate / (lost.sum(axis=-1) + 1e-300))[..., None]
    prevalence[..., :n_given] += label_share * (1 - contamination)
    variables = {
        "contamination": (("given",), contamination),
        "prevalence": (("true",), prevalence),
        "noise_rate": ((), rate),
        "pi_rival": (("given", "rival"), pi_rival),
    }
    coords = {"chain": np.arange(rate.shape[0]), "draw": np.arange(rate.shape[1])}
    coords |= {"given": np.array(list(true_classes[:n_given])), "true": names}
    coords |= {"rival": np.arange(rival.shape[1])}
    return xr.Dataset(
        {k: ((*DRAW_DIMS, *dims), a) for k, (dims, a) in variables.items()}, coords
    ).assign_coords(rival_class=(("given", "rival"), names[rival]))


def with_quantities(sampled: xr.Dataset, label_share: FloatArray, classes: pd.Index) -> xr.Dataset:
    """A model's variables, after those that follow from its ``pi``."""
    derived = quantities(sampled["pi"].to_numpy(), label_share, classes)
    return derived.assign({k: sampled[k] for k in sampled.data_vars if k not in derived})


def flat(variable: xr.DataArray) -> FloatArray:
    """The draws of a variable, with the chains laid end to end."""
    return np.asarray(variable).reshape(-1, *variable.shape[2:])


def by_chain(
    variables: Mapping[str, tuple[tuple[str, ...], NDArray[Any]]],
    chains: int,
    coords: Mapping[str, Any] | None = None,
) -> xr.Dataset:
    """A group from each variable's own dims and its draws, with the chains laid end to end."""
    group = xr.Dataset(
        {
            name: ((*DRAW_DIMS, *dims), drawn.reshape(chains, -1, *drawn.shape[1:]))
            for name, (dims, drawn) in variables.items()
        }
    )
    named = coords or {}
    return group.assign_coords({d: named.get(str(d), range(n)) for d, n in group.sizes.items()})


def as_draws(posterior: xr.Dataset, pure: BoolArray) -> Draws:
    """The class-conditional posterior as plain arrays."""
    pi, theta, impurity, spill = (flat(posterior[k]) for k in ("pi", "theta", "impurity", "spill"))
    return Draws(
        pi, theta, impurity, spill, pure, posterior.sizes["chain"], by_agreement(posterior)
    )


def by_agreement(posterior: xr.Dataset) -> bool:
    """Whether these draws are from the model for many classes."""
    return "net_impurity" in posterior


def as_diagonals(posterior: xr.Dataset) -> Diagonals:
    """What every class-conditional posterior has, however many the classes."""
    if by_agreement(posterior):
        agreement, impurity = flat(posterior["agreement"]), flat(posterior["net_impurity"])
    else:
        agreement = np.diagonal(flat(posterior["theta"]), axis1=1, axis2=2)
        impurity = flat(posterior["impurity"])
    return Diagonals(
        flat(posterior["contamination"]), agreement, impurity, posterior.sizes["chain"]
    )


def ordered_by_trace(sampled: xr.Dataset) -> xr.Dataset:
    """Name each draw's true classes so that Π has the largest trace.

    The ladders move with their classes only in name: ladder ℓ may then be mostly of another
    class, which shows as an impurity near 1.
    """
    pi, impurity, spill = (flat(sampled[k]).copy() for k in ("pi", "impurity", "spill"))
    identity = np.eye(pi.shape[-1])
    unsure = np.flatnonzero((pi.argmax(axis=-1) != np.arange(len(identity))).any(axis=-1))
    for draw, order in zip(unsure, algebra.max_trace_order(pi[unsure]), strict=True):
        stray = impurity[draw][..., None]
        mixture = ((1 - stray) * identity[:, None] + stray * spill[draw][:, None])[..., order]
        others = mixture * (1 - identity[:, None])
        pi[draw] = pi[draw][:, order]
        impurity[draw] = others.sum(axis=-1)
        spill[draw] = others.sum(axis=1) / others.sum(axis=(1, 2))[:, None]
    arrays = {"pi": pi, "impurity": impurity, "spill": spill}
    return sampled.assign(
        {k: sampled[k].copy(data=a.reshape(sampled[k].shape)) for k, a in arrays.items()}
    )
