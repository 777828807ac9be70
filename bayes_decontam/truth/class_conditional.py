"""True classes under class-conditional noise, finer than the cells that the model saw.

A row's own scores and the classifiers' predictions may know more than its cell does. They tilt
the cell's mixture of classes, by as much as the given labels bear out through theta.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam._base.grouping import cross_table
from bayes_decontam.data import Data, Rows
from bayes_decontam.sampling.draws import Draws
from bayes_decontam.truth import logit
from bayes_decontam.truth.strata import Beliefs, Strata

# The few coefficients of the tilt by row need no more rows than this.
MOST_FITTED_ROWS = 10_000
SMALLEST_SHARE = 1e-6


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
class _LabelFit:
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


def _shared_terms(
    mixture: FloatArray, ladder: IntArray, predictions: Sequence[IntArray]
) -> list[tuple[logit.Features, float]]:
    """Blocks of features that rows and strata both have, each with its prior's deviation."""
    n_units, n_classes = mixture.shape
    everywhere = np.zeros(n_units, dtype=np.intp)
    terms = [
        (logit.measurement(np.log(mixture + SMALLEST_SHARE)), 0.3),
        (logit.votes(ladder, everywhere, 1, n_classes), 1.0),
        (logit.indicators(np.tile(np.arange(n_classes), (n_units, 1)), n_classes), 0.5),
    ]
    for predicted in predictions:
        terms.append((logit.votes(predicted, everywhere, 1, n_classes), 3.0))
        terms.append((logit.votes(predicted, predicted, n_classes, n_classes), 1.0))
    return terms


def _stack(terms: list[tuple[logit.Features, float]]) -> tuple[logit.Features, FloatArray]:
    prior_sd = np.concatenate([np.full(block.shape[1], sd) for block, sd in terms])
    return logit.join([block for block, _ in terms]), prior_sd[:, None]


class RowModel:
    """P(true class | a row's scores and predictions), at the posterior mean."""

    def __init__(self, data: Data, draws: Draws, predictions: Sequence[IntArray]) -> None:
        self.rows: Rows = data.require_rows("Inference about single rows")
        self._draws, self._predictions = draws, predictions
        self._theta = draws.theta.mean(axis=0, keepdims=True)
        self.mixture = mean_mixture(draws)

        n_rows = len(self.rows.given)
        n_fitted = min(n_rows, MOST_FITTED_ROWS)
        # Evenly through the cells, so that the order of the input does not matter.
        order = np.lexsort((self.rows.scores[:, 0], self.rows.rung, self.rows.given))
        fitted = order[np.linspace(0, n_rows - 1, n_fitted).astype(int)]
        mixture, features, prior_sd = self._design(fitted)
        weights = np.full((n_fitted, 1), 1 / data.design_effect)
        prior_mean = np.zeros_like(prior_sd)
        fit = _LabelFit(mixture, self._likelihood(fitted), weights, features, prior_mean, prior_sd)
        self._coefficients = fit.mode()

    def _design(self, at: IntArray | slice) -> tuple[FloatArray, logit.Features, FloatArray]:
        ladder = self.rows.ladder[at].astype(np.intp)
        mixture = self.mixture[ladder, self.rows.rung[at]]
        own_scores = np.log(self.rows.scores[at].astype(float) + SMALLEST_SHARE)
        terms = _shared_terms(mixture, ladder, [each[at] for each in self._predictions])
        terms.append((logit.measurement(own_scores), 1.0))
        return mixture[..., None], *_stack(terms)

    def _likelihood(self, at: IntArray | slice) -> FloatArray:
        return label_likelihood(self._theta, self._draws, self.rows.given[at])

    def probabilities(self, at: IntArray | slice) -> tuple[FloatArray, FloatArray]:
        """P(true class) of some rows, of shape (rows, true), before and after seeing the label."""
        mixture, features, _ = self._design(at)
        before = logit.tilt(mixture, features, self._coefficients)
        return before[..., 0], given_label(before, self._likelihood(at))[..., 0]


def stratify(data: Data, predictions: Sequence[IntArray]) -> Strata:
    """Group the rows by cell, label and predictions."""
    rows = data.require_rows("Evaluating a classifier")
    sizes, n_classes = np.ones(len(rows.given)), len(data.classes)
    return Strata.collect(
        rows.given, rows.ladder, rows.rung, predictions, rows.verified, sizes, n_classes
    )


def beliefs(
    strata: Strata, draws: Draws, design_effect: float, rng: np.random.Generator
) -> Beliefs:
    """P(true class | stratum) in each draw, with a tilt fitted to that draw's theta.

    The terms for each predicted class make the imputed classes reproduce the table of predictions
    against given labels. That keeps a classifier which knows more than the scorer covered.
    """
    n_classes = len(draws.pure)
    mixture = mean_mixture(draws)[strata.ladder, strata.level]
    terms = _shared_terms(mixture, strata.ladder, strata.predictions)
    for predicted in strata.predictions:
        pair = logit.pair_terms(cross_table(predicted, strata.given, (n_classes, n_classes)))
        terms.append((logit.indicators(pair[predicted], pair.max() + 1), 1.0))
    features, prior_sd = _stack(terms)

    weights = strata.sizes[:, None] / design_effect
    likelihood = label_likelihood(draws.theta.mean(axis=0, keepdims=True), draws, strata.given)
    central = _LabelFit(
        mixture[..., None], likelihood, weights, features, np.zeros_like(prior_sd), prior_sd
    )
    mode = central.mode()
    curvature = central.curvature(mode)

    def by_draw() -> Iterator[FloatArray]:
        for at in logit.batches(len(draws), mixture.size):
            size = at.stop - at.start
            # Random weights and prior means turn each optimum into a posterior draw.
            fit = _LabelFit(
                mixtures(draws, at, strata.ladder, strata.level),
                label_likelihood(draws.theta[at], draws, strata.given),
                rng.gamma(weights, size=(len(weights), size)),
                features,
                prior_sd * rng.standard_normal((len(prior_sd), size)),
                prior_sd,
            )
            coefficients, _ = logit.climb(fit, np.tile(mode, size), curvature, steps=8)
            yield given_label(logit.tilt(fit.mixture, features, coefficients), fit.likelihood)

    typical = given_label(logit.tilt(central.mixture, features, mode), likelihood)
    return Beliefs(strata, typical[..., 0], by_draw())
