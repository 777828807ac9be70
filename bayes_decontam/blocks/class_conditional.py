"""The blocks of the class-conditional model: Π, the ladders, and their likelihood."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_decontam.data import Data

type Tensor = Any

# Keeps I − N invertible, and logarithms finite.
_MOST_NOISE = 0.999
_TINY = 1e-12
# With fewer classes, independent shares can line up with the spill unaided.
_FLOOR_FROM = 6
# A hard wall would make the chains diverge.
_BOUND_SOFTNESS = 0.02
LEAK_SCALE = 2.0
"""How far a leaking class's ladder strays from the others, in their usual deviations."""


def coordinates(data: Data) -> dict[str, Any]:
    """The ``coords`` of a model for these data."""
    by_class = dict.fromkeys(["given", "true", "other", "ladder"], data.classes)
    return by_class | {"rung": np.arange(data.cells.n_rungs)}


def pooled_shares(name: str, *, upper: Tensor = 1.0, stated: Tensor | None = None) -> Tensor:
    """One share in (0, `upper`) for each label, partly pooled and able to reach zero.

    The shares are pooled on the log-log scale, where 0.002 is as far below 0.05 as 0.25 is
    above it. On the logit scale zero is so far off that clean labels could never be believed.

    Parameters
    ----------
    name : str
        The prefix of the variables' names.
    upper : array of shape (given,), optional
        Where the prior is truncated.
    stated : array of shape (given,), optional
        A share to expect, or 0. Such a label is not pooled: it gets a broad prior
        around that share, which `stated_beliefs` may then narrow.
    """
    level = pm.Normal(f"{name}_level", -0.6, 0.75)
    spread = pm.LogNormal(f"{name}_spread", np.log(0.2), 0.4)
    if stated is not None:
        level = pt.where(stated > 0, _log_log(stated), level)
        spread = pt.where(stated > 0, 0.7, spread)
    latent = pm.Truncated(
        f"{name}_log_log", pm.Logistic.dist(level, spread), upper=_log_log(upper), dims="given"
    )
    return pt.exp(-pt.exp(-latent))


def _log_log(share: Tensor) -> Tensor:
    return -pt.log(-pt.log(pt.clip(share, _TINY, _MOST_NOISE)))


def off_diagonal_shares(name: str, n_classes: int, *, lean: Tensor | None = None) -> Tensor:
    """A square matrix with zero diagonal whose rows sum to 1, as even or sparse as the data say.

    `lean`, with one entry a column, is added to every row's logits.
    """
    if n_classes == 2:
        return pt.as_tensor(1.0 - np.eye(2))
    unevenness = pm.LogNormal(f"{name}_unevenness", np.log(1.4), 0.25)
    # Scaled afterwards, or thousands of logits would hold their own scale still.
    logits = pm.ZeroSumNormal(f"{name}_logit", 1.4, shape=(n_classes, n_classes - 1))
    logits = unevenness / 1.4 * logits
    if lean is not None:
        # A row's entries skip its own column, so those from the diagonal on lie one further right.
        before_diagonal = np.tri(n_classes, n_classes - 1, -1)
        logits += before_diagonal * lean[:-1] + (1 - before_diagonal) * lean[1:]
    shares = pt.special.softmax(logits, axis=-1)
    # Laid end to end, the off-diagonal entries come in runs of n between the diagonal's.
    runs = pt.concatenate([pt.zeros((n_classes - 1, 1)), shares.reshape((-1, n_classes))], axis=1)
    return pt.concatenate([runs.ravel(), pt.zeros(1)]).reshape((n_classes, n_classes))


def _wrong_shares(name: str, n_classes: int, strays: Tensor | None, lean: Tensor | None) -> Tensor:
    """How each label's noise is divided: in its own way, and partly as a floor that all share.

    Noise that goes where the scores stray looks like impurity. Independent shares are so unlikely
    to line up that way that their number would outweigh the prior that impurity runs out.
    """
    own = off_diagonal_shares(name, n_classes, lean=lean)
    if strays is None or n_classes < _FLOOR_FROM:
        return own
    # One weight for all: weights by label or by class mix slowly, and diverge on millions of rows.
    weight = pt.sigmoid(pm.Normal(f"{name}_floor", -1, 2))
    return (1 - weight) * own + weight * strays / strays.sum(axis=1, keepdims=True)


def recoverable_pi(
    kappa: Tensor, n_classes: int, *, strays: Tensor | None = None, lean: Tensor | None = None
) -> Tensor:
    """Π = (I − N)⁻¹ diag(1 − κ), which takes every recoverable value once and no other.

    With many classes, pass `strays`, of shape (given, true): ``spill.T * label_share``. Part of
    the noise may then go where the scores stray, and will not be taken for impurity.
    `lean`, of shape (true,), is the log of each class's weight in the other labels' noise.
    """
    nu = kappa[:, None] * _wrong_shares("nu", n_classes, strays, lean)
    pi = pt.linalg.inv(np.eye(n_classes) - nu) * (1 - kappa)
    return pm.Deterministic("pi", pi, dims=("given", "true"))


def invertible_pi(
    contamination: Tensor,
    n_classes: int,
    *,
    strays: Tensor | None = None,
    lean: Tensor | None = None,
) -> Tensor:
    """Any Π with this contamination, pair flips included; singular ones have probability 0.

    `strays` and `lean` are as for `recoverable_pi`.
    """
    wrong = contamination[:, None] * _wrong_shares("wrong", n_classes, strays, lean)
    pi = np.eye(n_classes) * (1 - contamination) + wrong
    return pm.Deterministic("pi", pi, dims=("given", "true"))


def leak_lean(leaking: Tensor, n_classes: int) -> Tensor:
    """A `lean` that lets the classes marked 1 make up anything from a part to all of the noise.

    Without it every label would have to single out such a class by chance, and with many labels
    that is less likely than a ladder that never gets any purer.
    """
    return leaking * pm.Normal("leak", np.log(n_classes) + 1, 2.5, dims="true")


def leak_spill_lean(leaking: Tensor) -> Tensor:
    """A `lean` that lets the classes marked 1 stray into other ladders more than the rest do.

    Such a class is larger than its label, and its scores are flat. If it had to stray like any
    other, its rows in the other ladders would make it look small and seldom mislabelled.
    """
    return leaking * pm.Normal("leak_spill", 1.5, 1.5, dims="true")


def common_background_pi(gamma: Tensor, n_classes: int) -> Tensor:
    """π_ℓ = (1 − γ_ℓ) e_ℓ + γ_ℓ c for one ``background`` c, which is always recoverable."""
    background = pm.Dirichlet("background", np.ones(n_classes), dims="true")
    gamma = pm.Deterministic("gamma", gamma, dims="given")
    pi = np.eye(n_classes) * (1 - gamma) + gamma[:, None] * background
    return pm.Deterministic("pi", pi, dims=("given", "true"))


def stated_beliefs(name: str, share: Tensor, centre: Tensor, precision: Tensor) -> None:
    """Weigh the prior by a normal belief on the logit of `share`; zero precision says nothing."""
    logit = pt.log(share + _TINY) - pt.log(1 - share + _TINY)
    pm.Potential(name, -0.5 * pt.sum(precision * (logit - centre) ** 2))


def theta_from(pi: Tensor, label_share: Tensor) -> Tensor:
    """θ, P(given | true), by Bayes' rule."""
    joint = (pi * label_share[:, None]).T
    return joint / joint.sum(axis=1, keepdims=True)


def bound_agreement(theta: Tensor, ceiling: Tensor) -> None:
    """Keep θ's diagonal under `ceiling`, so that a level ladder cannot be read as an impure one."""
    excess = pt.maximum((theta * pt.identity_like(theta)).sum(axis=1) - ceiling, 0)
    pm.Potential("agreement_bound", -0.5 * pt.sum((excess / _BOUND_SOFTNESS) ** 2))


def falling_impurity(
    z: Tensor,
    n_ladders: int,
    n_rungs: int,
    *,
    prevalence: Tensor | None = None,
    leaking: Tensor | None = None,
) -> Tensor:
    """The share of other classes in each cell, with shape (ladder, rung).

    This is joint irreducibility as a prior. The logit falls with the rung's normal score `z`,
    ever faster up to the middle, and the logarithm of its slope takes a random walk that the
    ladders partly share. Where the labels level off, the impurity must have run out; where they
    do not, the posterior is wide.

    Pass the true class shares as `prevalence` unless they are known to be similar. A rare class's
    ladder is mostly of other classes, which would otherwise pass for wrong labels. The ladders of
    classes marked 1 in `leaking` may differ more from the rest, since their scores are flat.
    """
    shared = pm.Normal("impurity_shared", shape=n_rungs)
    # The ladders' mean belongs to the shared part, or the two would trade off along a ridge.
    own = pm.ZeroSumNormal("impurity_own", shape=(n_rungs, n_ladders)).T
    if leaking is not None:
        own *= 1 + (LEAK_SCALE - 1) * leaking[:, None]
    return impurity_curves(z, shared, own, n_ladders, n_rungs, prevalence)


def impurity_curves(
    z: Tensor,
    shared: Tensor,
    own: Tensor,
    n_ladders: int,
    n_rungs: int,
    prevalence: Tensor | None = None,
) -> Tensor:
    """`falling_impurity`, from the standard normal steps that ladders share and those they own."""
    step = z[1:] - z[:-1]
    both = np.sqrt(1 + 1 / n_ladders) * shared + own
    if prevalence is None:
        start = 0.8 * both[:, :1]
    else:
        # At a ladder's foot the scores favour no class, so the odds are those in the population.
        rarity = pt.log((1 - prevalence + _TINY) / ((n_ladders - 1) * prevalence + _TINY))
        start = rarity[:, None] + 0.5 * both[:, :1]
    # The long left tail lets a weak scorer be just that, and not proof of heavy noise.
    strength = np.hypot(0.35, 0.3 / np.sqrt(n_ladders)) * shared[1] - 0.3 * pt.softplus(
        -2.5 * shared[1]
    )
    first_slope = strength + 0.3 * own[:, 1:2]
    # The foot is cut off at the border with other ladders, which crowds its ranks together.
    steepening = 0.35 * step[1:] * (z[1:-1] < -0.1)
    turns = steepening + 0.2 * pt.sqrt(step[1:]) * both[:, 2:]
    running_total = np.triu(np.ones((n_rungs - 1, n_rungs - 1)))
    slope = pt.exp(pt.concatenate([first_slope, turns], axis=1) @ running_total)
    logit = pt.concatenate([start, start - (slope * step) @ running_total], axis=1)
    return pm.Deterministic("impurity", pt.sigmoid(logit), dims=("ladder", "rung"))


def ladder_spill(n_classes: int, *, lean: Tensor | None = None) -> Tensor:
    """Which classes make up each ladder's impurity, with shape (ladder, true).

    `lean`, of shape (true,), is the log of each class's weight in the other ladders.
    """
    spill = off_diagonal_shares("spill", n_classes, lean=lean)
    return pm.Deterministic("spill", spill, dims=("ladder", "true"))


def observe_counts(counts: Tensor, theta: Tensor, impurity: Tensor, spill: Tensor) -> None:
    """The likelihood: each cell's labels are multinomial, from a mixture of θ's rows."""
    stray = impurity[:, :, None]
    probability = (1 - stray) * theta[:, None, :] + stray * (spill @ theta)[:, None, :]
    pm.Multinomial(
        "labels",
        n=counts.sum(axis=-1),
        # Off both 0 and 1: past either, by rounding, the density is zero and chains diverge.
        p=(1 - 1000 * _TINY) * probability + _TINY,
        observed=counts,
        dims=("ladder", "rung", "given"),
    )


def observe_verified(
    theta: Tensor,
    impurity: Tensor,
    spill: Tensor,
    *,
    ladder: Tensor,
    rung: Tensor,
    given: Tensor,
    true: Tensor,
    tilt: Tensor,
) -> None:
    """The likelihood of verified rows' true classes, given all that may have picked the rows.

    `tilt`, with shape (rows, true), is how far a row's own scores depart from its cell's.
    """
    stray = impurity[ladder, rung][:, None]
    mixture = (1 - stray) * pt.identity_like(spill)[ladder] + stray * spill[ladder]
    weight = (mixture * theta.T[given] + _TINY) * tilt
    pm.Categorical("verified", p=weight / weight.sum(axis=1, keepdims=True), observed=true)
