"""True classes under class-conditional noise, finer than the cells that the model saw.

A row's own scores and the classifiers' predictions may know more than its cell does. They tilt
the cell's mixture of classes, by as much as the given labels bear out through theta.
"""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass

import numpy as np

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam._base.grouping import cross_table, summing
from bayes_decontam._base.shortlists import AllClasses
from bayes_decontam.data import Data, Rows
from bayes_decontam.estimate.wrong_counts import at_rates
from bayes_decontam.sampling.draws import Draws
from bayes_decontam.truth import logit
from bayes_decontam.truth.classifiers import Classifier
from bayes_decontam.truth.strata import Beliefs, Strata

# The few coefficients of the tilt by row need no more rows than this.
MOST_FITTED_ROWS = 10_000
SMALLEST_SHARE = 1e-6
# Slices get terms by class unless those would be more than this.
MOST_SLICE_TERMS = 2000


def mean_mixture(draws: Draws) -> FloatArray:
    """The posterior mean of P(true class | cell), with shape (ladder, rung, true)."""
    spilled = draws.impurity.transpose(1, 2, 0) @ draws.spill.transpose(1, 0, 2) / len(draws)
    own_class = np.eye(len(draws.pure))[:, None, :]
    return np.asarray((1 - draws.impurity.mean(axis=0))[..., None] * own_class + spilled + 1e-12)


def mixtures(draws: Draws, at: slice, ladder: IntArray, rung: IntArray) -> FloatArray:
    """P(true class | cell) for some cells in some draws, with shape (cells, true, draws)."""
    impurity = draws.impurity[at].transpose(1, 2, 0)[ladder, rung]
    mixture = impurity[:, None, :] * draws.spill[at].transpose(1, 2, 0)[ladder]
    mixture[np.arange(len(ladder)), ladder] = 1 - impurity
    return np.asarray(mixture + 1e-12)


def label_likelihood(theta: FloatArray, draws: Draws, given: IntArray) -> FloatArray:
    """P(each unit's label | true class), with shape (units, true, draws), from draws of theta."""
    possible = np.eye(len(draws.pure), dtype=bool) | ~draws.pure
    return np.asarray(((theta + 1e-12) * possible).transpose(2, 1, 0)[given])


def given_label(prior: FloatArray, likelihood: FloatArray) -> FloatArray:
    """Bayes' rule over the classes on the second axis."""
    joint = prior * likelihood
    return np.asarray(joint / joint.sum(axis=1, keepdims=True))


@dataclass(frozen=True, eq=False)
class LabelFit:
    """The log posterior of a tilt, seen through noisy labels. Arrays end in a batch axis."""

    mixture: FloatArray
    likelihood: FloatArray
    weights: FloatArray
    features: logit.Features
    prior_mean: FloatArray
    prior_sd: FloatArray

    def __call__(self, coefficients: FloatArray) -> tuple[FloatArray, FloatArray]:
        prior = logit.tilt(self.mixture, self.features, coefficients)
        residual = prior * self.likelihood
        evidence = residual.sum(axis=1) + logit.TINY
        residual /= evidence[:, None]
        residual -= prior
        residual *= self.weights[:, None]
        standard = (coefficients - self.prior_mean) / self.prior_sd
        height = (self.weights * np.log(evidence)).sum(axis=0) - (standard**2).sum(axis=0) / 2
        slope = self.features.T @ residual.reshape(-1, residual.shape[2])
        return height, slope - standard / self.prior_sd

    def curvature(self, coefficients: FloatArray) -> FloatArray:
        # The outer product of the scores, unlike a mixture's Hessian, is positive everywhere.
        prior = logit.tilt(self.mixture, self.features, coefficients)
        residual = (given_label(prior, self.likelihood) - prior)[..., 0]
        scores = logit.unit_sums(self.features, residual)
        precision = np.diag(self.prior_sd[:, 0] ** -2.0)
        return np.asarray(logit.gram(scores, self.weights[:, 0]) + precision)

    def mode(self) -> FloatArray:
        return logit.find_mode(self, self.curvature, self.prior_mean)


type _Terms = list[tuple[logit.Features, float]]


def _shared_terms(
    rows: Rows,
    at: IntArray | slice,
    mixture: FloatArray,
    classifiers: Sequence[Classifier],
    n_slices: int,
) -> _Terms:
    """Blocks of features that rows and strata both have, each with its prior's deviation."""
    n_units, n_classes = mixture.shape
    everywhere = np.zeros(n_units, dtype=np.intp)
    columns = AllClasses.for_items(n_units, np.ones(n_classes))
    every_class = columns.classes
    terms = [
        (logit.measurement(np.log(mixture + SMALLEST_SHARE)), 0.3),
        (logit.votes(rows.ladder[at], everywhere, 1, n_classes), 1.0),
        (logit.indicators(every_class, n_classes), 0.5),
    ]
    if rows.slice is not None and (size := n_slices * n_classes) <= MOST_SLICE_TERMS:
        terms.append((logit.indicators(rows.slice[at, None] * n_classes + every_class, size), 1.0))
    for classifier in (each.take(at) for each in classifiers):
        predicted = classifier.predicted
        terms.append((logit.votes(predicted, everywhere, 1, n_classes), 3.0))
        terms.append((logit.votes(predicted, predicted, n_classes, n_classes), 1.0))
        terms += [(logit.measurement(curve), 1.5) for curve in classifier.curves(columns)]
    return terms


def _n_slices(rows: Rows) -> int:
    return 0 if rows.slice is None else int(rows.slice.max()) + 1


def _stack(terms: _Terms) -> tuple[logit.Features, FloatArray]:
    prior_sd = np.concatenate([np.full(block.shape[1], sd) for block, sd in terms])
    return logit.join([block for block, _ in terms]), prior_sd[:, None]


class RowModel:
    """P(true class | a row's scores and predictions), at the posterior mean."""

    def __init__(self, data: Data, draws: Draws, classifiers: Sequence[Classifier]) -> None:
        self.rows: Rows = data.rows
        self._draws, self._classifiers = draws, classifiers
        self._theta = draws.theta.mean(axis=0, keepdims=True)
        self.mixture, self._n_slices = mean_mixture(draws), _n_slices(self.rows)

        n_rows = len(self.rows.given)
        n_fitted = min(n_rows, MOST_FITTED_ROWS)
        # Evenly through the cells, so that the order of the input does not matter.
        order = np.lexsort((self.rows.scores[:, 0], self.rows.rung, self.rows.given))
        fitted = order[np.linspace(0, n_rows - 1, n_fitted).astype(int)]
        mixture, features, prior_sd = self._design(self.rows, fitted)
        weights = self.rows.counted_sizes[fitted, None].astype(float)
        # A line that stands for many rows was still seen only once.
        weights /= max(weights.sum() / MOST_FITTED_ROWS, 1) * data.design_effect
        prior_mean = np.zeros_like(prior_sd)
        fit = LabelFit(mixture, self._likelihood(fitted), weights, features, prior_mean, prior_sd)
        self._coefficients = fit.mode()

    def on(self, rows: Rows, classifiers: Sequence[Classifier]) -> "RowModel":
        """The fitted model, for other rows and the same classifiers' predictions of them."""
        other = copy(self)
        other.rows, other._classifiers = rows, classifiers
        # It may be sent to workers, and the means that it needs of the draws are taken already.
        other._draws = self._draws.thinned(1)
        return other

    def _design(
        self, rows: Rows, at: IntArray | slice
    ) -> tuple[FloatArray, logit.Features, FloatArray]:
        mixture = self.mixture[rows.ladder[at], rows.rung[at]]
        own_scores = np.log(rows.scores[at].astype(float) + SMALLEST_SHARE)
        terms = _shared_terms(rows, at, mixture, self._classifiers, self._n_slices)
        terms.append((logit.measurement(own_scores), 1.0))
        return mixture[..., None], *_stack(terms)

    def _likelihood(self, at: IntArray | slice) -> FloatArray:
        return label_likelihood(self._theta, self._draws, self.rows.given[at])

    def unlabelled(self, rows: Rows, at: IntArray | slice) -> FloatArray:
        """P(true class) of some of these rows, old or new, without their labels."""
        mixture, features, _ = self._design(rows, at)
        return logit.tilt(mixture, features, self._coefficients)[..., 0]

    def all_rows(self) -> tuple[FloatArray, FloatArray]:
        """P(true class), of shape (rows, true), before and after seeing the label."""
        before, after = np.empty((2, *self.rows.scores.shape), dtype=np.float32)
        for at in logit.batches(*before.shape):
            before[at] = found = self.unlabelled(self.rows, at)
            after[at] = given_label(found, self._likelihood(at)[..., 0])
        return before, after


def beliefs(
    data: Data,
    draws: Draws,
    classifiers: Sequence[Classifier],
    keys: Sequence[IntArray],
    rng: np.random.Generator,
) -> Beliefs:
    """P(true class | stratum) in each draw, by cell, label, slice, predictions and these keys."""
    rows, n_classes = data.rows, len(draws.pure)
    cell = rows.ladder, rows.rung, rows.given
    keys = [*keys, *(key for each in classifiers for key in each.likeness())]
    keys += [] if rows.slice is None else [rows.slice]
    strata = Strata.collect([*cell, *keys], rows.verified, rows.sizes, n_classes)
    ladder, rung, given = (key[strata.first].astype(np.intp) for key in cell)

    def in_draws(at: slice) -> tuple[FloatArray, FloatArray]:
        return mixtures(draws, at, ladder, rung), label_likelihood(draws.theta[at], draws, given)

    mixture = mean_mixture(draws)[ladder, rung][..., None]
    central = mixture, label_likelihood(draws.theta.mean(axis=0, keepdims=True), draws, given)
    tilted: _Tilted = given_label
    typical = given_label(*central)
    if classifiers or rows.slice is not None:
        weights = np.bincount(strata.member, rows.counted_sizes)[:, None] / data.design_effect
        typical, tilted = _tilt(rows, strata.first, classifiers, central, weights, rng)

    def by_row() -> FloatArray:
        after = RowModel(data, draws, classifiers).all_rows()[1]
        totals = summing(strata.member, len(given)) @ after
        n_rows = np.bincount(strata.member)[:, None]
        after *= (typical[..., 0] * n_rows / (totals + logit.TINY))[strata.member]
        return after

    def draw(at: slice) -> FloatArray:
        drawn = tilted(*in_draws(at))
        if not draws.imputed:
            return drawn
        # Imputed pairs of classes do not trade noise for overlap from draw to draw, as they should.
        rates = np.average(draws.contamination[at], axis=1, weights=data.label_counts)
        return at_rates(drawn, given, strata.sizes, rates)

    return Beliefs(
        strata,
        typical[..., 0],
        by_row,
        draw,
        len(draws),
        draws.chains,
        data.design_effect,
        AllClasses.for_items(len(rows.given), data.label_counts / data.label_counts.sum()),
    )


type _Tilted = Callable[[FloatArray, FloatArray], FloatArray]


def _tilt(
    rows: Rows,
    first: IntArray,
    classifiers: Sequence[Classifier],
    central: tuple[FloatArray, FloatArray],
    weights: FloatArray,
    rng: np.random.Generator,
) -> tuple[FloatArray, _Tilted]:
    """The central probabilities, and a function that fits a tilt to each draw's theta.

    The terms for each predicted class make the imputed classes reproduce the table of predictions
    against given labels. That keeps a classifier which knows more than the scorer covered.
    """
    n_classes = central[0].shape[1]
    terms = _shared_terms(rows, first, central[0][..., 0], classifiers, _n_slices(rows))
    for predicted in (classifier.predicted[first] for classifier in classifiers):
        pair = logit.pair_terms(cross_table(predicted, rows.given[first], (n_classes, n_classes)))
        terms.append((logit.indicators(pair[predicted], pair.max() + 1), 1.0))
    features, prior_sd = _stack(terms)
    overall = LabelFit(*central, weights, features, np.zeros_like(prior_sd), prior_sd)
    mode = overall.mode()
    curvature = overall.curvature(mode)

    def tilted(mixture: FloatArray, likelihood: FloatArray) -> FloatArray:
        size = mixture.shape[2]
        # Random weights and prior means turn each optimum into a posterior draw.
        random_weights = rng.gamma(weights, size=(len(weights), size))
        prior_mean = prior_sd * rng.standard_normal((len(prior_sd), size))
        fit = LabelFit(mixture, likelihood, random_weights, features, prior_mean, prior_sd)
        coefficients, _ = logit.climb(fit, np.tile(mode, size), curvature, steps=8)
        return given_label(logit.tilt(mixture, features, coefficients), likelihood)

    return given_label(logit.tilt(central[0], features, mode), central[1]), tilted
