"""Weights on the classes that even out their risks, or keep them under limits.

Both objectives are met by predicting the class with the largest weighted probability, so the
search is over one weight for each class.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam._base.verdicts import InputError, Verdict, listing
from bayes_decontam.sampling.quantities import flat

# From a rule's costs to the posterior of its risks on the held-out rows.
type Evaluate = Callable[[FloatArray], xr.DataTree]

_SWEEPS = 15
_MINMAX_ROUNDS, _LIMIT_ROUNDS = 3, 8
# The search stops once every limit is met with no more than this share of it to spare.
_CLOSE_ENOUGH = 0.03
_USELESS_RISK = 0.95
_SMALLEST = 1e-100


def decide(probabilities: FloatArray, costs: FloatArray) -> IntArray:
    """The class with the least expected cost, for costs of shape (true, predicted)."""
    # As gains, a huge weight on one class cannot round away the differences between the others.
    return np.asarray((probabilities @ (costs.max(axis=1, keepdims=True) - costs)).argmax(axis=1))


def costs_of(class_weights: FloatArray) -> FloatArray:
    """The costs under which missing a class costs its weight."""
    return class_weights[:, None] * (1 - np.eye(len(class_weights)))


class HeldOut:
    """Held-out probabilities, and a quick estimate of any rule's risks on those rows.

    Both arguments have shape (rows, true). `membership` has seen the rows' labels.
    """

    def __init__(self, probabilities: FloatArray, membership: FloatArray) -> None:
        self.probabilities = probabilities
        self._logs = np.log(np.maximum(probabilities, _SMALLEST))
        self._shares = (membership + _SMALLEST) / (membership + _SMALLEST).sum(axis=0)

    def risks(self, weights: FloatArray) -> FloatArray:
        """Each class's risk under these class weights."""
        predicted = decide(self.probabilities, costs_of(weights))
        hits = self._shares[np.arange(len(predicted)), predicted]
        return np.asarray(np.maximum(1 - np.bincount(predicted, hits, len(weights)), 0))

    def evened(self, scale: FloatArray) -> FloatArray:
        """The weights that minimise the largest ratio of a class's risk to its `scale`."""
        tried = [1 / np.maximum(self.probabilities.mean(axis=0), _SMALLEST)]
        ratios = [self.risks(tried[0]) / scale]
        for _ in range(_SWEEPS):
            level = np.average(ratios[-1], weights=scale)
            # Half steps, as each class's gain is another's loss.
            tried.append(np.sqrt(tried[-1] * self._sweep(tried[-1], level * scale)))
            ratios.append(self.risks(tried[-1]) / scale)
        return np.asarray(tried[np.max(ratios, axis=1).argmin()])

    def limited(self, targets: FloatArray) -> FloatArray:
        """The least weights that bring risks to their targets. Classes with NaN keep equal ones."""
        if not np.isnan(targets).any():
            return self.evened(targets)
        weights: FloatArray = np.ones(len(targets))
        for _ in range(_SWEEPS if np.isfinite(targets).sum() > 1 else 1):
            weights = self._sweep(weights, targets)
        return weights

    def _sweep(self, weights: FloatArray, targets: FloatArray) -> FloatArray:
        """Give each class in turn the least weight at which its risk is within its target."""
        offsets = np.log(weights)
        for true in np.flatnonzero(np.isfinite(targets)):
            rivals = np.delete(self._logs + offsets, true, axis=1).max(axis=1)
            needed = rivals - self._logs[:, true]
            caught = np.clip(1 - targets[true], 0, 1)
            least = np.quantile(
                needed, caught, weights=self._shares[:, true], method="inverted_cdf"
            )
            offsets[true] = least + 1e-6
        return np.asarray(np.maximum(np.exp(offsets - offsets.max()), _SMALLEST))


def _risk_draws(posterior: xr.DataTree) -> FloatArray:
    return flat(posterior["posterior"].to_dataset()["risk"])


def minmax(held_out: HeldOut, evaluate: Evaluate) -> tuple[FloatArray, xr.DataTree]:
    """The costs with the least expected worst risk, and their risks' posterior.

    The quick estimate is smooth but biased, so the posterior corrects its scale class by class.
    """
    scale, tried = np.ones(held_out.probabilities.shape[1]), []
    for _ in range(_MINMAX_ROUNDS):
        weights = held_out.evened(scale)
        costs = costs_of(weights)
        posterior = evaluate(costs)
        risks = _risk_draws(posterior)
        tried.append((risks.max(axis=1).mean(), costs, posterior))
        scale = (held_out.risks(weights) + 0.005) / (risks.mean(axis=0) + 0.005)
    return min(tried, key=lambda entry: entry[0])[1:]


@dataclass(frozen=True, eq=False)
class RiskLimits:
    """Limits on the risks, NaN for none, and the probability with which all must hold."""

    limits: FloatArray
    confidence: float
    classes: pd.Index

    def meet(
        self, held_out: HeldOut, class_sizes: FloatArray, evaluate: Evaluate
    ) -> tuple[FloatArray, xr.DataTree, Verdict]:
        """The costs that use up the limits, their risks' posterior, and the verdict.

        The quick estimate proposes a rule, the posterior says how far it is from the limits, and
        the targets move by that much.
        """
        self._refuse_too_few_rows(class_sizes)
        named = np.isfinite(self.limits)
        level = 1 - (1 - self.confidence) / named.sum()
        targets, tried = 0.7 * (self.limits - 1 / class_sizes), []
        step, last_gap = np.full(len(named), 0.8), np.zeros(len(named))
        for attempt in range(_LIMIT_ROUNDS):
            costs = costs_of(held_out.limited(targets))
            posterior = evaluate(costs)
            risks = _risk_draws(posterior)
            # A threshold is pushed right up to the next row that it would miss, so that row counts.
            # Wrong labels leave fewer effective rows, each of which counts for more.
            one_row = np.maximum(1 / class_sizes, risks.var(axis=0) / self.limits)
            used = (np.quantile(risks, level, axis=0, method="higher") + one_row) / self.limits
            met = used[named].max() <= 1
            merit = used[named].mean() if met else -used[named].max()
            tried.append((merit, costs, posterior, risks))
            if met and (named.all() or used[named].min() > 1 - _CLOSE_ENOUGH):
                break
            # Each miss aims lower, so that the search does not hover just above a limit.
            aim = 1 - _CLOSE_ENOUGH / 2 * (1 if met else 1 + attempt)
            gap = np.nan_to_num(aim - used)
            # Steps grow until they cross a limit, and then close in on it.
            step *= np.where(gap * last_gap < 0, 0.5, np.where(gap * last_gap > 0, 1.5, 1))
            targets, last_gap = np.clip(targets + step * gap * self.limits, targets / 5, 1), gap
        _, costs, posterior, risks = max(tried, key=lambda entry: entry[0])
        return costs, posterior, self._verdict(risks, posterior.attrs["noise"])

    def _refuse_too_few_rows(self, class_sizes: FloatArray) -> None:
        needed = np.maximum(np.log1p(-self.confidence) / np.log1p(-self.limits), 2 / self.limits)
        if (class_sizes < needed).any():
            true = int(np.argmax(class_sizes < needed))
            raise InputError(
                f"The risk limit of {self.limits[true]:g} on {listing([self.classes[true]])} "
                f"cannot be met with probability {self.confidence:.0%}: that takes at least "
                f"{needed[true]:,.0f} rows of the class, and there are about "
                f"{class_sizes[true]:,.0f}. Raise the limit, or add rows."
            )

    def _verdict(self, risks: FloatArray, noise: str) -> Verdict:
        named = np.isfinite(self.limits)
        chance = (risks[:, named] <= self.limits[named]).all(axis=1).mean()
        typical = risks.mean(axis=0)
        subject = f"The risk limits on {listing(self.classes[named])}"
        remedy = "Raise the limits, or use better features, a better estimator or more rows."
        if noise == "hard-cases":
            remedy += (
                " Verified rows narrow the risks. So does noise='class-conditional', if you know "
                "that wrong labels depend on the true class alone."
            )
        if chance < self.confidence:
            found = ", ".join(f"{risk:.3f}" for risk in typical[named])
            message = (
                f"{subject} cannot be met with probability {self.confidence:.0%}. The nearest "
                f"rule, which is in use, has risks of {found} and meets them with {chance:.0%}."
            )
            return Verdict("risk_limits", "fail", message, remedy)
        if (lost := ~named & (typical > _USELESS_RISK)).any():
            message = (
                f"{subject} cannot be met except by missing nearly every row of "
                f"{listing(self.classes[lost])}."
            )
            return Verdict("risk_limits", "fail", message, remedy)
        return Verdict("risk_limits", "pass", f"{subject} hold with probability {chance:.0%}.")
