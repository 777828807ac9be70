"""Data with a known mixing matrix, for trying and testing the method."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from bayes_decontam._base.arrays import FloatArray, IntArray, Seed, softmax
from bayes_decontam._base.limits import MAX_SCORES
from bayes_decontam._base.verdicts import InputError
from bayes_decontam.algebra import nu_from_pi, pi_from_nu, theta_from_pi

T_DEGREES_OF_FREEDOM = 4

type Tails = Literal["normal", "t", "laplace"]


@dataclass(frozen=True, eq=False, repr=False)
class NewRows:
    """Fresh rows with no labels.

    Attributes
    ----------
    features : array of shape (rows, features)
    true : array of shape (rows,)
    scores : array of shape (rows, given)
        What the simulation's ideal scorer says of them.
    """

    features: FloatArray
    true: IntArray
    scores: FloatArray


@dataclass(frozen=True, eq=False, repr=False)
class Population:
    """Classes of one shape, each with a mean and a spread."""

    means: FloatArray
    spreads: FloatArray
    tails: Tails

    def draw(self, true: IntArray, rng: np.random.Generator) -> FloatArray:
        """Draw the features of rows of these classes."""
        scale = self.spreads[true]
        if self.tails == "t":
            scale = scale * np.sqrt(
                T_DEGREES_OF_FREEDOM / rng.chisquare(T_DEGREES_OF_FREEDOM, len(true))
            )
        shape = len(true), self.means.shape[1]
        features = (
            rng.laplace(size=shape) if self.tails == "laplace" else rng.standard_normal(shape)
        )
        features *= scale[:, None]
        features += self.means[true]
        return features

    def class_probabilities(self, features: FloatArray, prevalence: FloatArray) -> FloatArray:
        """P(true class | features), with shape (rows, true)."""
        with np.errstate(divide="ignore"):
            log_weight = np.log(prevalence) - self.means.shape[1] * np.log(self.spreads)
        return softmax(log_weight - self._energy(features))

    def _energy(self, features: FloatArray) -> FloatArray:
        """How far each class's log density at each row lies below its peak."""
        if self.tails == "laplace":
            from scipy.spatial.distance import cdist

            return np.asarray(cdist(features, self.means, "cityblock") / self.spreads)
        squared = features @ (-2 * self.means.T)
        squared += np.einsum("rf,rf->r", features, features)[:, None]
        squared += (self.means**2).sum(axis=1)
        squared /= self.spreads**2
        if self.tails == "t":
            power = T_DEGREES_OF_FREEDOM + self.means.shape[1]
            squared = power * np.log1p(squared / T_DEGREES_OF_FREEDOM)
        return squared / 2


@dataclass(frozen=True, eq=False, repr=False)
class Simulation:
    """Rows with contaminated labels, and the truth about them.

    Attributes
    ----------
    features : array of shape (rows, features)
    labels : array of shape (rows,)
        The given labels, numbered from 0.
    true : array of shape (rows,)
        The true classes.
    pi : array of shape (given, true)
        P(true class | given label) in the population that the rows came from.
    label_share : array of shape (given,)
    population : Population
        The clean classes: ``means``, ``spreads`` and ``tails``.
    """

    features: FloatArray
    labels: IntArray
    true: IntArray
    pi: FloatArray
    label_share: FloatArray
    population: Population

    @property
    def prevalence(self) -> FloatArray:
        """The true class shares in the population."""
        return self.label_share @ self.pi

    @property
    def theta(self) -> FloatArray:
        """P(given label | true class), with shape (true, given)."""
        return theta_from_pi(self.pi, self.label_share)

    @property
    def noise_rate(self) -> float:
        """The share of wrong labels in the population."""
        return float(1 - self.label_share @ np.diag(self.pi))

    @property
    def kappa(self) -> FloatArray:
        """The share of each label's sample that the other samples explain."""
        return nu_from_pi(self.pi)[0]

    @cached_property
    def scores(self) -> FloatArray:
        """The exact P(given label | features), with shape (rows, given)."""
        return self.score(self.features)

    def score(self, features: ArrayLike) -> FloatArray:
        """Compute the exact P(given label | features) of any rows."""
        return self.true_probabilities(features) @ self.theta

    def true_probabilities(
        self, features: ArrayLike | None = None, *, prevalence: ArrayLike | None = None
    ) -> FloatArray:
        """Compute the exact P(true class | features), whose largest entry is Bayes' classifier.

        Parameters
        ----------
        features : array of shape (rows, features), optional
            By default, the simulation's own rows.
        prevalence : array of shape (true,), optional
            The class shares to assume; by default, the population's.
        """
        rows = self.features if features is None else np.asarray(features, dtype=float)
        return self.population.class_probabilities(rows, self._shares(prevalence))

    def new_rows(
        self, n: int, prevalence: ArrayLike | None = None, random_seed: Seed = None
    ) -> NewRows:
        """Draw `n` unlabelled rows from the same classes, with other class shares if given."""
        _refuse_too_many(n, len(self.pi))
        rng = np.random.default_rng(random_seed)
        true = rng.choice(len(self.pi), size=n, p=self._shares(prevalence))
        features = self.population.draw(true, rng)
        return NewRows(features, true, self.score(features))

    def _shares(self, prevalence: ArrayLike | None) -> FloatArray:
        if prevalence is None:
            return self.prevalence
        return _distributions(prevalence, (len(self.pi),), "prevalence")

    def __repr__(self) -> str:
        return (
            f"<Simulation: {len(self.labels):,} rows, {len(self.pi)} classes, "
            f"{self.noise_rate:.1%} of labels wrong>"
        )


def simulate(
    n_classes: int = 3,
    rows_per_label: ArrayLike = 1000,
    *,
    distance: float = 3.0,
    pi: ArrayLike | None = None,
    kappa: tuple[float, float] = (0.05, 0.4),
    tails: Tails = "normal",
    spreads: ArrayLike | None = None,
    random_seed: Seed = None,
) -> Simulation:
    """Simulate rows whose labels are contaminated by a known Π.

    Parameters
    ----------
    n_classes : int
        The number of classes, and of features.
    rows_per_label : int, or one int for each label
    distance : float
        The distance between every pair of class means. At 4 the classes barely touch; at 2
        they overlap heavily.
    pi : array of shape (given, true), optional
        P(true class | given label). By default, a random recoverable matrix.
    kappa : (low, high)
        The range from which each label's κ is drawn when `pi` is not given. It is split among
        the other labels by a flat Dirichlet. ``(0, 0)`` gives clean labels.
    tails : {"normal", "t", "laplace"}
        Gaussian classes, multivariate Student t with four degrees of freedom, or independent
        Laplace features. The last two overlap even in their far tails, so are not irreducible.
    spreads : array of shape (true,), optional
        Each class's scale; by default 1.
    random_seed : int, Generator or RandomState, optional

    Returns
    -------
    Simulation
        Its rows are in random order.

    Examples
    --------
    >>> simulate(3, 100, random_seed=0).scores.shape
    (300, 3)
    """
    if n_classes < 2:
        raise InputError(f"`n_classes` must be at least 2, not {n_classes}.")
    _refuse_too_many(n_classes, n_classes)
    sizes = _positive_per_class(rows_per_label, n_classes, "rows_per_label")
    if np.any(sizes % 1):
        raise InputError(f"`rows_per_label` must be whole numbers, not {rows_per_label!r}.")
    _refuse_too_many(int(sizes.sum()), n_classes)
    if tails not in ("normal", "t", "laplace"):
        raise InputError(f'`tails` must be "normal", "t" or "laplace", not {tails!r}.')
    if not 0 <= distance < np.inf:
        raise InputError(f"`distance` must be finite and not negative, not {distance}.")
    rng = np.random.default_rng(random_seed)
    if pi is None:
        mixing = _random_recoverable(n_classes, kappa, rng)
    else:
        mixing = _distributions(pi, (n_classes, n_classes), "pi")
    population = Population(
        means=np.eye(n_classes) * distance / np.sqrt(2),
        spreads=_positive_per_class(1 if spreads is None else spreads, n_classes, "spreads"),
        tails=tails,
    )
    labels = rng.permutation(np.repeat(np.arange(n_classes), sizes.astype(int)))
    true = _draw_from_rows(mixing, labels, rng)
    features = population.draw(true, rng)
    return Simulation(features, labels, true, mixing, sizes / sizes.sum(), population)


def plant_flips(true: ArrayLike, theta: ArrayLike, random_seed: Seed = None) -> IntArray:
    """Corrupt clean labels, independently of the features.

    Parameters
    ----------
    true : array of shape (rows,)
        Classes numbered from 0.
    theta : array of shape (true, given), or float
        P(given label | true class); or the chance that a label is wrong, in which case every
        other label is as likely.
    random_seed : int, Generator or RandomState, optional

    Returns
    -------
    array of shape (rows,)
        The given labels.
    """
    classes, flips = np.asarray(true), np.asarray(theta, dtype=float)
    if classes.ndim != 1 or classes.dtype.kind not in "iu" or not classes.size or classes.min() < 0:
        raise InputError("`true` must be a list of classes numbered from 0.")
    n_classes = max(int(classes.max()) + 1, 2, len(np.atleast_1d(flips)))
    _refuse_too_many(n_classes, n_classes)
    if flips.ndim == 0:
        if not 0 <= flips <= 1:
            raise InputError(f"The rate of flips must lie between 0 and 1, not {flips}.")
        flips = np.where(np.eye(n_classes, dtype=bool), 1 - flips, flips / (n_classes - 1))
    flips = _distributions(flips, (n_classes, n_classes), "theta")
    return _draw_from_rows(flips, classes, np.random.default_rng(random_seed))


def _random_recoverable(
    n_classes: int, kappa: tuple[float, float], rng: np.random.Generator
) -> FloatArray:
    if np.shape(kappa) != (2,) or not 0 <= kappa[0] <= kappa[1] < 1:
        raise InputError(f"`kappa` must be (low, high) with 0 <= low <= high < 1, not {kappa}.")
    totals = rng.uniform(*kappa, size=(n_classes, 1))
    splits = rng.dirichlet(np.ones(n_classes - 1), size=n_classes)
    nu = np.zeros((n_classes, n_classes))
    nu[~np.eye(n_classes, dtype=bool)] = (totals * splits).ravel()
    return pi_from_nu(nu)


def _draw_from_rows(table: FloatArray, rows: IntArray, rng: np.random.Generator) -> IntArray:
    drawn = np.empty(len(rows), dtype=np.int64)
    for row, probabilities in enumerate(table):
        here = rows == row
        drawn[here] = rng.choice(len(probabilities), size=here.sum(), p=probabilities)
    return drawn


def _distributions(values: ArrayLike, shape: tuple[int, ...], name: str) -> FloatArray:
    table = np.asarray(values, dtype=float)
    if table.shape != shape:
        raise InputError(f"`{name}` must have shape {shape} to match the classes: {table.shape}.")
    totals = table.sum(axis=-1, keepdims=True)
    if not (np.all(table >= 0) and np.allclose(totals, 1, atol=1e-4)):
        raise InputError(f"`{name}` must be non-negative and sum to 1 along its last axis.")
    return np.asarray(table / totals)


def _positive_per_class(values: ArrayLike, n_classes: int, name: str) -> FloatArray:
    numbers = np.asarray(values, dtype=float)
    if numbers.shape not in ((), (n_classes,)) or not np.all(np.isfinite(numbers) & (numbers > 0)):
        raise InputError(f"`{name}` must be a positive number, or {n_classes} of them: {values!r}.")
    return np.full(n_classes, numbers)


def _refuse_too_many(n_rows: int, n_classes: int) -> None:
    if n_rows * n_classes > MAX_SCORES:
        raise InputError(
            f"{n_rows:,} rows by {n_classes:,} classes is over the limit of {MAX_SCORES:,} "
            "simulated values. Ask for fewer rows or classes."
        )
