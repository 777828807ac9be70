"""An interval that follows answers between fits, by reweighting the last fit's draws."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from bayes_decontam._base.arrays import FloatArray, softmax
from bayes_decontam.model.checkers import SHARED_NORMALS, answer_likelihood, errors_of
from bayes_decontam.model.coefficients import NUMPY
from bayes_decontam.sampling.draws import thinning
from bayes_decontam.truth.aims import Aim
from bayes_decontam.truth.classes import TrueClasses
from bayes_decontam.truth.forecast import Planner

_ENDS = (0.05, 0.5, 0.95)
# Fewer effective draws would give an interval that is narrow by accident.
_FEWEST_DRAWS = 40


class Quantity(NamedTuple):
    """What an audit aims at.

    Attributes
    ----------
    values : array of shape (kinds, parts, draws)
        As in `Planner`. The least certain of them is the one that counts.
    influence : callable
        As `Planner.influence`.
    sure : float or None
        As in `Quantities`.
    """

    values: FloatArray
    influence: Callable[[int], tuple[int, FloatArray]]
    sure: float | None = None


class Check(NamedTuple):
    """One answer, by the positions of its row and its class."""

    row: int
    true: int
    checker: str


class Estimate(NamedTuple):
    """A 90% interval, the share of the draws that still count, and P(the quantity >= 0)."""

    lower: float
    median: float
    upper: float
    effective: float
    holds: float = 0.0

    @property
    def width(self) -> float:
        """From end to end."""
        return self.upper - self.lower


def quantity_of(truth: TrueClasses, rate: FloatArray, aim: Aim) -> Quantity:
    """The target in the draws of ``truth.model()``. `rate` is the posterior's noise rate."""
    model, rng = truth.model(), np.random.default_rng([truth.sampling.seed, 4])
    if aim.target not in ("noise_rate", "second-look"):
        planner = Planner(model, aim, rng)
        return Quantity(planner.quantities.values, planner.influence, planner.quantities.sure)
    if truth.totals is not model or not _drawn_with(rate.ravel(), truth):
        # The rate is of other draws, so its values go to this model's by their order.
        right = Planner(model, Aim(), rng).quantities.values[0, 0]
        rate = np.quantile(rate, (np.argsort(np.argsort(-right)) + 0.5) / len(right))
    items = model.evidence
    label, total = items.column(items.given), float(items.sizes.sum())
    columns = np.arange(items.classes.shape[1])[None]
    return Quantity(rate.reshape(1, 1, -1), lambda row: (0, (columns != label[row]) / total))


def _drawn_with(rate: FloatArray, truth: TrueClasses) -> bool:
    """False for a fit that an earlier release saved, whose draws are not made again."""
    own = truth.model().drawn.rates[0]
    own = own[thinning(len(own), truth.sampling.chains, len(rate))]
    return len(own) == len(rate) and bool(np.cov(own, rate)[0, 1] > own.std() * rate.std() / 2)


class LiveInterval:
    """Each answer weighs a draw by its chance, and moves the draw's total by its surprise."""

    def __init__(self, truth: TrueClasses, quantity: Quantity) -> None:
        self._model, self._quantity = truth.model(), quantity
        drawn = self._model.drawn.coefficients
        self._drawn = drawn[thinning(len(drawn), truth.sampling.chains, quantity.values.shape[-1])]
        self._effects: dict[Check, tuple[FloatArray, int, FloatArray]] = {}

    def can_follow(self, check: Check) -> bool:
        """False for a new class, and for the first second look: both change the model."""
        data = self._model.data
        return check.true < len(data.true_classes) and bool(data.rows.verified[check.row] < 0)

    def given(self, checks: Collection[Check]) -> Estimate:
        """The least certain quantity, after these further answers."""
        values, logs = self._quantity.values.astype(float), np.zeros(len(self._drawn))
        for check in checks:
            if check not in self._effects:
                self._effects[check] = self._effect(check)
            log, part, shift = self._effects[check]
            logs += log
            values[:, part] += shift
        if len(self._model.readings) > 1:
            # The answers are not evidence under every reading, so only a full fit may narrow it.
            logs[:] = 0
        effective = _effective(logs)
        while _effective(logs) < min(_FEWEST_DRAWS, len(logs) / 2):
            logs *= 0.8
        ends = np.quantile(
            values.reshape(-1, len(logs)),
            _ENDS,
            axis=1,
            weights=softmax(logs, axis=0),
            method="inverted_cdf",
        )
        lower, median, upper = map(float, ends[:, np.ptp(ends, axis=0).argmax()])
        holds = float((values >= 0).all(axis=(0, 1)) @ softmax(logs, axis=0))
        return Estimate(lower, median, upper, effective / len(logs), holds)

    def _effect(self, check: Check) -> tuple[FloatArray, int, FloatArray]:
        """By draw: the answer's log probability, and the shift of the quantities of its part."""
        item = self._model.evidence.take(np.array([check.row]))
        design = self._model.terms.design(item)
        before = softmax(design.logits(self._drawn), axis=1)[0].astype(float) + 1e-30
        answer = np.eye(len(before))[item.column(np.array([check.true]))][..., None]
        after = before * answer[0]
        if item.checkers is not None:
            voters, normal = list(item.checkers.voters), self._drawn.checker_normal
            own = 0 * normal[0]
            if check.checker in voters:
                own = normal[SHARED_NORMALS + voters.index(check.checker)]
            errors = errors_of(np.vstack([normal, own]), NUMPY)
            earlier = item.said().sum(axis=0, keepdims=True)
            before, after = (
                before * answer_likelihood(errors, said, design.is_label, before[None], NUMPY)[0]
                for said in (np.dstack([earlier, 0 * answer]), np.dstack([earlier, answer]))
            )
        part, gains = self._quantity.influence(check.row)
        surprise = after / after.sum(axis=0) - before / before.sum(axis=0)
        log = np.log(after.sum(axis=0) / before.sum(axis=0))
        return log, part, item.sizes[0] * gains @ surprise


def _effective(logs: FloatArray) -> float:
    return float(1 / np.sum(softmax(logs, axis=0) ** 2))
