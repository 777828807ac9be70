"""The layer from the class that a labeller perceived to the true class.

The labels say nothing about this layer. It starts from a central guess for each row, and wide
priors tilt that guess by the row's label, level of doubt and predictions. Verified rows alone
move the tilt. The model conditions on all that may have picked them, so they need not be random.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, special

from bayes_decontam.arrays import FloatArray, IntArray
from bayes_decontam.data import UNVERIFIED, Data
from bayes_decontam.draws import Draws
from bayes_decontam.truth import class_conditional, logit
from bayes_decontam.truth.strata import Beliefs, Strata, summing

# The central guess: the share of perceptions that say no more than the scores do, and the share
# that are wrong however easy the row looks.
GUESSED = 0.4
FLAT_ERROR = 0.01

# Levels of doubt, as normal scores of a row's rank among the rows on its side: those whose label
# agrees with their ladder, then those whose label does not.
DOUBT = np.linspace(-2.5, 2.5, 11)

# Prior deviations on the logit scale; pairs hold the agreeing side, then the disagreeing one.
SIDE_SD = (1.7, 1.2)
SLOPE_SD = 0.4
WIGGLE_SD = 0.5
LADDER_SD = 1.0
CLASSIFIER_SD = 1.0

# How far classes differ from each other is learnt: these are the scales, and their prior.
CLASS_SCALES = np.array([0.3, 0.7, 1.5, 3.0])
CLASS_SCALE_PRIOR = np.array([0.35, 0.35, 0.22, 0.08])


def central_guess(
    before: FloatArray, after: FloatArray, given: IntArray, draws: Draws
) -> FloatArray:
    """P(true class) under hard cases, from P(perceived class) before and after seeing the label."""
    is_given = np.eye(len(draws.pure), dtype=bool)[given]
    others = np.sqrt(before) * ~is_given
    others /= others.sum(axis=1, keepdims=True)
    guess = (1 - FLAT_ERROR) * ((1 - GUESSED) * after + GUESSED * before) + FLAT_ERROR * others
    guess = (1 - FLAT_ERROR) * guess + FLAT_ERROR * is_given
    return np.where(draws.pure[given, None], is_given, guess)


def chance_wrong(probabilities: FloatArray, given: IntArray) -> FloatArray:
    """The probability of any class but the given one; summed, so that small ones stay exact."""
    is_other = np.arange(probabilities.shape[1]) != given[:, None]
    return np.asarray(np.minimum(probabilities.sum(axis=1, where=is_other, dtype=float), 1))


def row_guesses(data: Data, draws: Draws, predictions: Sequence[IntArray]) -> FloatArray:
    """The central guess for every row, with shape (rows, true)."""
    model = class_conditional.RowModel(data, draws, predictions)
    guesses = np.empty(model.rows.scores.shape, dtype=np.float32)
    for at in logit.batches(*guesses.shape):
        guesses[at] = central_guess(*model.probabilities(at), model.rows.given[at], draws)
    return guesses


def _doubt_levels(doubt: FloatArray, disagrees: IntArray, sizes: FloatArray) -> IntArray:
    level = np.empty(len(doubt), dtype=np.intp)
    for side in (0, 1):
        at = np.flatnonzero(disagrees == side)
        tied = np.unique(doubt[at], return_inverse=True)[1]
        mass = np.bincount(tied, sizes[at])
        score = special.ndtri((np.cumsum(mass) - mass / 2) / max(mass.sum(), 1))
        level[at] = side * len(DOUBT) + np.digitize(score, (DOUBT[1:] + DOUBT[:-1]) / 2)[tied]
    return level


@dataclass(frozen=True, eq=False)
class SecondLayer:
    """The model of the true classes by stratum.

    Attributes
    ----------
    strata : Strata
    guess : array of shape (strata, true)
        The central guess.
    first_layer : Draws
    """

    strata: Strata
    guess: FloatArray
    first_layer: Draws

    @classmethod
    def from_rows(
        cls, data: Data, draws: Draws, predictions: Sequence[IntArray], guesses: FloatArray
    ) -> "SecondLayer":
        """Build it from `row_guesses`, so that it knows the verified rows and the predictions."""
        rows = data.require_rows("Inference about single rows")
        sizes = np.ones(len(guesses))
        return cls._pool(guesses, rows.given, rows.ladder, predictions, rows.verified, sizes, draws)

    @classmethod
    def from_counts(cls, data: Data, draws: Draws) -> "SecondLayer":
        """Build it from the cells alone, which serves when nothing is verified."""
        ladder, rung, given = np.nonzero(data.counts)
        before = class_conditional.mean_mixture(draws)[ladder, rung] + 1e-12
        theta = draws.theta.mean(axis=0, keepdims=True)
        likelihood = class_conditional.label_likelihood(theta, draws, given)[..., 0]
        after = class_conditional.given_label(before, likelihood)
        guesses = central_guess(before, after, given, draws)
        sizes = data.counts[ladder, rung, given].astype(float)
        return cls._pool(guesses, given, ladder, [], np.full(len(given), UNVERIFIED), sizes, draws)

    @classmethod
    def _pool(
        cls,
        guesses: FloatArray,
        given: IntArray,
        ladder: IntArray,
        predictions: Sequence[IntArray],
        verified: IntArray,
        sizes: FloatArray,
        draws: Draws,
    ) -> "SecondLayer":
        level = _doubt_levels(chance_wrong(guesses, given), given != ladder, sizes)
        strata = Strata.collect(given, ladder, level, predictions, verified, sizes, len(draws.pure))
        total = summing(strata.member, len(strata.given), sizes.astype(guesses.dtype)) @ guesses
        total = total.astype(float)
        return cls(strata, total / total.sum(axis=1, keepdims=True), draws)

    @cached_property
    def _guessed_joint(self) -> FloatArray:
        """The expected counts by given label and true class."""
        by_label = summing(self.strata.given, self.guess.shape[1])
        return np.asarray(
            by_label @ (self.strata.unverified[:, None] * self.guess + self.strata.known)
        )

    def _first_layer_covariance(self) -> FloatArray:
        """How unsure the first layer leaves each label's log odds of being wrong."""
        right = np.diagonal(self.first_layer.pi, axis1=1, axis2=2)
        guessed = (np.diag(self._guessed_joint) + 0.5) / (self._guessed_joint.sum(axis=1) + 1)
        shift = (right - right.mean(axis=0)) / np.maximum(guessed * (1 - guessed), 0.01)
        return np.asarray(shift.T @ shift / len(shift))

    @cached_property
    def _terms(self) -> list[tuple[logit.Features, FloatArray, FloatArray]]:
        """Blocks of features, with the fixed and the scaled part of their prior covariance."""
        given, ladder = self.strata.given, self.strata.ladder
        n_classes = self.guess.shape[1]
        disagrees = (given != ladder).astype(np.intp)

        def fixed(
            block: logit.Features, covariance: FloatArray
        ) -> tuple[logit.Features, FloatArray, FloatArray]:
            return block, covariance, np.zeros_like(covariance)

        def scaled(
            block: logit.Features, sd: float
        ) -> tuple[logit.Features, FloatArray, FloatArray]:
            identity = np.eye(block.shape[1])
            return block, 0 * identity, sd**2 * identity

        shape = SLOPE_SD**2 * np.outer(DOUBT, DOUBT)
        shape += WIGGLE_SD**2 * np.exp(-np.abs(DOUBT[:, None] - DOUBT) / 1.5)
        pair = logit.pair_terms(self._guessed_joint)
        both_sides = np.ones((2, 2))
        terms = [
            fixed(
                logit.votes(given, self.strata.level, 2 * len(DOUBT), n_classes),
                linalg.block_diag(*(sd**2 + shape for sd in SIDE_SD)),
            ),
            fixed(logit.votes(ladder, disagrees - 1, 1, n_classes), np.array([[LADDER_SD**2]])),
            (
                logit.votes(given, disagrees * n_classes + given, 2 * n_classes, n_classes),
                np.kron(both_sides, self._first_layer_covariance()),
                np.kron(0.4**2 * both_sides + 0.4**2 * np.eye(2), np.eye(n_classes)),
            ),
            scaled(
                logit.indicators(np.tile(np.arange(n_classes), (len(given), 1)), n_classes), 0.3
            ),
            scaled(logit.indicators(pair[given], pair.max() + 1), 0.7),
        ]
        for predicted in self.strata.predictions:
            # Where a classifier leaves the ladder, both its class and the ladder's are free to
            # gain or lose, so neither it nor the scorer is favoured.
            dissents = predicted != ladder
            case = np.where(dissents, disagrees + (predicted == given), logit.ABSENT)
            side = np.where(dissents, disagrees, logit.ABSENT)
            for voted, term, n_terms in ((predicted, case, 3), (ladder, side, 2)):
                covariance = CLASSIFIER_SD**2 * (0.5 + 0.5 * np.eye(n_terms))
                terms.append(fixed(logit.votes(voted, term, n_terms, n_classes), covariance))
        return terms

    @cached_property
    def features(self) -> logit.Features:
        """The features of the tilt, with one line for each stratum and true class."""
        return logit.join([block for block, _, _ in self._terms])

    def prior_covariance(self, class_scale: float) -> FloatArray:
        """The covariance of the coefficients, whose prior mean is zero."""
        blocks = (fixed + class_scale**2 * scaled for _, fixed, scaled in self._terms)
        return np.asarray(linalg.block_diag(*blocks))

    def probabilities(self, coefficients: FloatArray) -> FloatArray:
        """P(true class | stratum), with shape (strata, true, batch)."""
        return logit.tilt(self.guess[..., None], self.features, coefficients)

    def sample(self, n_draws: int, rng: np.random.Generator) -> tuple[FloatArray, FloatArray]:
        """Draw the coefficients, of shape (terms, draws), and each draw's class scale."""
        if self.strata.known.any():
            fits = [_VerifiedFit(self, scale) for scale in CLASS_SCALES]
            weights = special.softmax(np.log(CLASS_SCALE_PRIOR) + [f.log_evidence for f in fits])
            shares = rng.multinomial(n_draws, weights)
            parts = [fit.sample(n, rng) for fit, n in zip(fits, shares, strict=True) if n]
        else:
            shares = rng.multinomial(n_draws, CLASS_SCALE_PRIOR)
            roots = (np.linalg.cholesky(self.prior_covariance(scale)) for scale in CLASS_SCALES)
            parts = [
                root @ rng.standard_normal((len(root), n))
                for root, n in zip(roots, shares, strict=True)
            ]
        order = rng.permutation(n_draws)
        return np.hstack(parts)[:, order], np.repeat(CLASS_SCALES, shares)[order]

    def beliefs(self, coefficients: FloatArray) -> Beliefs:
        """P(true class | stratum) for each draw of the coefficients."""
        pieces = logit.batches(coefficients.shape[1], self.guess.size)
        typical = self.probabilities(coefficients.mean(axis=1, keepdims=True))[..., 0]
        draws = (self.probabilities(coefficients[:, at]) for at in pieces)
        return Beliefs(self.strata, typical, draws)


class _VerifiedFit:
    """The posterior of the coefficients at one class scale, given the verified rows."""

    def __init__(self, layer: SecondLayer, class_scale: float) -> None:
        seen = layer.strata.known.any(axis=1)
        self._known = layer.strata.known[seen]
        self._sizes = self._known.sum(axis=1)
        self._guess = layer.guess[seen][..., None]
        self._features = layer.features[np.flatnonzero(np.repeat(seen, layer.guess.shape[1]))]
        self._transposed = self._features.T.tocsr()
        self._observed = (self._transposed @ self._known.ravel())[:, None]
        self._precision = np.linalg.inv(layer.prior_covariance(class_scale))

        self._mode = logit.find_mode(self, self._curvature, np.zeros_like(self._observed))
        self._curvature_at_mode = self._curvature(self._mode)
        shrinkage = (
            np.linalg.slogdet(self._precision)[1] - np.linalg.slogdet(self._curvature_at_mode)[1]
        )
        self.log_evidence = float(self(self._mode)[0][0] + shrinkage / 2)

    def __call__(self, coefficients: FloatArray) -> tuple[FloatArray, FloatArray]:
        probabilities = logit.tilt(self._guess, self._features, coefficients)
        found = self._known > 0
        pull = self._precision @ coefficients
        height = self._known[found] @ np.log(probabilities[found] + logit.TINY)
        probabilities *= self._sizes[:, None, None]
        expected = self._transposed @ probabilities.reshape(self._known.size, -1)
        return height - (coefficients * pull).sum(axis=0) / 2, self._observed - expected - pull

    def _curvature(self, coefficients: FloatArray) -> FloatArray:
        probabilities = logit.tilt(self._guess, self._features, coefficients)[..., 0]
        return self._precision + logit.information(self._features, probabilities, self._sizes)

    def sample(self, n_draws: int, rng: np.random.Generator) -> FloatArray:
        return logit.sample_near_mode(
            self, self._mode, self._curvature_at_mode, n_draws, self._known.size, rng
        )
