"""The layer from the class that a labeller perceived to the true class.

The labels say nothing about this layer. It starts from a central guess for each row, and wide
priors tilt that guess by the row's label, level of doubt and predictions. Verified rows alone
move the tilt. The model conditions on all that may have picked them, so they need not be random.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam._base.grouping import summing
from bayes_decontam.data import UNVERIFIED, Data
from bayes_decontam.sampling.draws import Draws
from bayes_decontam.truth import logit
from bayes_decontam.truth.guesses import Guesses, cell_guesses, chance_wrong
from bayes_decontam.truth.strata import Beliefs, Strata

# Levels of doubt, as normal scores of a row's rank among the rows on its side: those whose label
# agrees with their ladder, then those whose label does not.
DOUBT = np.linspace(-2.5, 2.5, 11)

# Prior deviations on the logit scale.
SLOPE_SD, WIGGLE_SD = 0.35, 0.4
FLIPS_SD, LADDER_SD, CLASSIFIER_SD = 0.05, 0.9, 1.0
LABEL_SD, TRUE_CLASS_SD, PAIR_SD = 0.4, 0.3, 0.7
# A labeller's errors blur the scores, so the ladder's class is true more often than they say,
# unless a classifier dissents. This is the prior mean of both effects.
LADDER_LIFT = 0.7


class Scenario(NamedTuple):
    """One normal component of the prior, on the logit scale.

    Attributes
    ----------
    weight : float
    flips : (float, float)
        For each side, 1 centres it on class-conditional noise and 0 on the guess for hard cases.
    shift : float
        The mean change in the odds of error among labels that agree with the scores.
    rate_sd : float
        How far the odds of error on each side may stray.
    class_scale : float
        How far the classes may differ from each other.
    row_scale : float
        How far doubt and predictions may move a row.
    """

    weight: float
    flips: tuple[float, float]
    shift: float
    rate_sd: float
    class_scale: float
    row_scale: float = 1.0


# The narrow components set the range. The wide ones let verified rows overrule it, down to zero.
SCENARIOS = (
    Scenario(0.09, (1, 1), 0.0, 0.3, 0.3, row_scale=0.3),
    Scenario(0.06, (0, 1), -2.0, 1.3, 0.3),
    Scenario(0.275, (0, 0), -0.55, 0.7, 0.3),
    Scenario(0.29, (0, 0), -0.65, 0.7, 0.7),
    Scenario(0.17, (0, 0), -1.1, 0.7, 1.5),
    Scenario(0.07, (0, 0), -2.0, 2.5, 0.7),
    Scenario(0.03, (0, 0), -1.5, 1.5, 3.0),
    Scenario(0.015, (0, 0), -2.0, 1.0, 6.0),
)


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
    guess, flips : arrays of shape (strata, true)
        The central guesses under hard cases and under class-conditional noise.
    first_layer : Draws
    """

    strata: Strata
    guess: FloatArray
    flips: FloatArray
    first_layer: Draws

    @classmethod
    def from_rows(
        cls, data: Data, draws: Draws, predictions: Sequence[IntArray], guesses: Guesses
    ) -> "SecondLayer":
        """Build it from `row_guesses`, so that it knows the verified rows and the predictions."""
        rows = data.require_rows("Inference about single rows")
        sizes = np.ones(len(rows.given))
        return cls._pool(guesses, rows.given, rows.ladder, predictions, rows.verified, sizes, draws)

    @classmethod
    def from_counts(cls, data: Data, draws: Draws) -> "SecondLayer":
        """Build it from the cells alone, which serves when nothing is verified."""
        ladder, rung, given = np.nonzero(data.counts)
        guesses = cell_guesses(draws, ladder, rung, given)
        sizes = data.counts[ladder, rung, given].astype(float)
        return cls._pool(guesses, given, ladder, [], np.full(len(given), UNVERIFIED), sizes, draws)

    @classmethod
    def _pool(
        cls,
        guesses: Guesses,
        given: IntArray,
        ladder: IntArray,
        predictions: Sequence[IntArray],
        verified: IntArray,
        sizes: FloatArray,
        draws: Draws,
    ) -> "SecondLayer":
        level = _doubt_levels(chance_wrong(guesses.hard_cases, given), given != ladder, sizes)
        strata = Strata.collect(given, ladder, level, predictions, verified, sizes, len(draws.pure))

        def averaged(probabilities: FloatArray) -> FloatArray:
            adding = summing(strata.member, len(strata.given), sizes.astype(probabilities.dtype))
            total = (adding @ probabilities).astype(float)
            return np.asarray(total / total.sum(axis=1, keepdims=True))

        return cls(strata, averaged(guesses.hard_cases), averaged(guesses.class_conditional), draws)

    @cached_property
    def _first_layer_covariance(self) -> FloatArray:
        """How unsure the first layer leaves each label's log odds of being wrong."""
        given, sizes, n_classes = self.strata.given, self.strata.sizes, self.guess.shape[1]
        right = np.diagonal(self.first_layer.pi, axis1=1, axis2=2)
        wrong = chance_wrong(self.guess, given)
        response = np.bincount(given, sizes * wrong * (1 - wrong), n_classes)
        response = (response + 0.25) / (np.bincount(given, sizes, n_classes) + 1)
        shift = (right - right.mean(axis=0)) / np.maximum(response, right.std(axis=0) / 2)
        return np.asarray(shift.T @ shift / len(shift))

    @cached_property
    def _pairs(self) -> IntArray:
        """The term of each (given, true) pair of classes."""
        expected = self.strata.unverified[:, None] * self.guess + self.strata.known
        return logit.pair_terms(summing(self.strata.given, self.guess.shape[1]) @ expected)

    @cached_property
    def features(self) -> logit.Features:
        """The features of the tilt, in the order of `prior`."""
        given, ladder, level = self.strata.given, self.strata.ladder, self.strata.level
        n_classes = self.guess.shape[1]
        disagrees = (given != ladder).astype(np.intp)
        towards_flips = np.log((self.flips + 1e-6) / (self.guess + 1e-6))
        contested = np.any([ladder != each for each in self.strata.predictions], axis=0)
        blocks = [
            # Lowering the given class raises the odds that the label is wrong.
            -logit.votes(given, level, 2 * len(DOUBT), n_classes),
            logit.measurement(towards_flips * (1 - disagrees[:, None])),
            logit.measurement(towards_flips * disagrees[:, None]),
            logit.votes(ladder, np.where(disagrees, 0, logit.ABSENT), 1, n_classes),
            logit.votes(ladder, np.where(contested, disagrees, logit.ABSENT), 2, n_classes),
            logit.votes(given, disagrees * n_classes + given, 2 * n_classes, n_classes),
            logit.indicators(np.tile(np.arange(n_classes), (len(given), 1)), n_classes),
            logit.indicators(self._pairs[given], self._pairs.max() + 1),
        ]
        for predicted in self.strata.predictions:
            # Where a classifier leaves the ladder, both its class and the ladder's are free to
            # gain or lose, so neither it nor the scorer is favoured.
            dissents = predicted != ladder
            case = np.where(dissents, disagrees + (predicted == given), logit.ABSENT)
            side = np.where(dissents, disagrees, logit.ABSENT)
            blocks.append(logit.votes(predicted, case, 3, n_classes))
            blocks.append(logit.votes(ladder, side, 2, n_classes))
            # One that proves right when it dissents also vouches for the rows where it does not.
            anywhere = np.full(len(given), 0 if dissents.any() else logit.ABSENT)
            blocks.append(logit.votes(predicted, anywhere, 1, n_classes))
        return logit.join(blocks)

    def prior(self, scenario: Scenario) -> tuple[FloatArray, FloatArray]:
        """The mean, of shape (terms, 1), and the covariance of the coefficients."""
        n_classes, n_levels = self.guess.shape[1], len(DOUBT)
        by_doubt = SLOPE_SD**2 * np.outer(DOUBT, DOUBT)
        by_doubt += WIGGLE_SD**2 * np.exp(-np.abs(DOUBT[:, None] - DOUBT) / 1.5)
        by_doubt = scenario.row_scale**2 * by_doubt + scenario.rate_sd**2
        by_label = (scenario.class_scale * LABEL_SD) ** 2 * np.eye(n_classes)
        classifier_sd = scenario.row_scale * CLASSIFIER_SD
        by_classifier = [classifier_sd**2 * (1 + np.eye(size)) / 2 for size in (3, 2)]
        by_classifier.append(np.array([[classifier_sd**2 / max(len(self.strata.predictions), 1)]]))
        covariance = linalg.block_diag(
            by_doubt,
            by_doubt,
            FLIPS_SD**2 * np.eye(2),
            (scenario.row_scale * LADDER_SD) ** 2 * np.eye(3),
            np.kron(np.ones((2, 2)), self._first_layer_covariance + by_label)
            + np.kron(np.eye(2), by_label),
            (scenario.class_scale * TRUE_CLASS_SD) ** 2 * np.eye(n_classes),
            (scenario.class_scale * PAIR_SD) ** 2 * np.eye(self._pairs.max() + 1),
            *by_classifier * len(self.strata.predictions),
        )
        mean = np.zeros((len(covariance), 1))
        lift = LADDER_LIFT * (1 - scenario.flips[1])
        leading = [*np.repeat([scenario.shift, 0], n_levels), *scenario.flips, lift, -lift, -lift]
        mean[: len(leading), 0] = leading
        return mean, covariance

    def probabilities(self, coefficients: FloatArray) -> FloatArray:
        """P(true class | stratum), with shape (strata, true, batch)."""
        return logit.tilt(self.guess[..., None], self.features, coefficients)

    def sample(self, n_draws: int, rng: np.random.Generator) -> tuple[FloatArray, IntArray]:
        """Draw the coefficients, of shape (terms, draws), and each draw's place in `SCENARIOS`."""
        kind = _VerifiedFit if self.strata.known.any() else _Prior
        components = [kind(self, scenario) for scenario in SCENARIOS]
        weights = np.log([each.weight for each in SCENARIOS]) + [c.log_evidence for c in components]
        shares = rng.multinomial(n_draws, special.softmax(weights))
        parts = [each.sample(n, rng) for each, n in zip(components, shares, strict=True) if n]
        order = rng.permutation(n_draws)
        return np.hstack(parts)[:, order], np.repeat(np.arange(len(shares)), shares)[order]

    def beliefs(self, coefficients: FloatArray) -> Beliefs:
        """P(true class | stratum) for each draw of the coefficients."""
        pieces = logit.batches(coefficients.shape[1], self.guess.size)
        typical = self.probabilities(coefficients.mean(axis=1, keepdims=True))[..., 0]
        draws = (self.probabilities(coefficients[:, at]) for at in pieces)
        return Beliefs(self.strata, typical, draws)


class _Prior:
    """The coefficients in one scenario, when nothing is verified."""

    log_evidence = 0.0

    def __init__(self, layer: SecondLayer, scenario: Scenario) -> None:
        self._mean, self._covariance = layer.prior(scenario)

    def sample(self, n_draws: int, rng: np.random.Generator) -> FloatArray:
        noise = rng.standard_normal((len(self._mean), n_draws))
        return np.asarray(self._mean + np.linalg.cholesky(self._covariance) @ noise)


class _VerifiedFit(_Prior):
    """The coefficients in one scenario, given the verified rows."""

    def __init__(self, layer: SecondLayer, scenario: Scenario) -> None:
        super().__init__(layer, scenario)
        seen = layer.strata.known.any(axis=1)
        self._known = layer.strata.known[seen]
        self._sizes = self._known.sum(axis=1)
        self._guess = layer.guess[seen][..., None]
        self._features = layer.features[np.flatnonzero(np.repeat(seen, layer.guess.shape[1]))]
        self._transposed = self._features.T.tocsr()
        self._observed = (self._transposed @ self._known.ravel())[:, None]
        self._precision = np.linalg.inv(self._covariance)

        self._mode = logit.find_mode(self, self._curvature, self._mean)
        self._curvature_at_mode = self._curvature(self._mode)
        shrinkage = (
            np.linalg.slogdet(self._precision)[1] - np.linalg.slogdet(self._curvature_at_mode)[1]
        )
        self.log_evidence = float(self(self._mode)[0][0] + shrinkage / 2)

    def __call__(self, coefficients: FloatArray) -> tuple[FloatArray, FloatArray]:
        probabilities = logit.tilt(self._guess, self._features, coefficients)
        found = self._known > 0
        departure = coefficients - self._mean
        pull = self._precision @ departure
        height = self._known[found] @ np.log(probabilities[found] + logit.TINY)
        probabilities *= self._sizes[:, None, None]
        expected = self._transposed @ probabilities.reshape(self._known.size, -1)
        return height - (departure * pull).sum(axis=0) / 2, self._observed - expected - pull

    def _curvature(self, coefficients: FloatArray) -> FloatArray:
        probabilities = logit.tilt(self._guess, self._features, coefficients)[..., 0]
        return self._precision + logit.information(self._features, probabilities, self._sizes)

    def sample(self, n_draws: int, rng: np.random.Generator) -> FloatArray:
        return logit.sample_near_mode(
            self, self._mode, self._curvature_at_mode, n_draws, self._known.size, rng
        )
