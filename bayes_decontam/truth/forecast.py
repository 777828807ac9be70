"""How an audit is shared out among the rows, and how wide an interval it will leave."""

import numpy as np
from scipy.special import ndtri

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam.data import UNVERIFIED
from bayes_decontam.model.checkers import errors_of
from bayes_decontam.model.coefficients import NUMPY
from bayes_decontam.truth.aims import Aim, Target, quantities_of
from bayes_decontam.truth.model import TruthModel
from bayes_decontam.truth.strata import Strata

# Draws are thinned to this many entries of Π, and the forecast takes every fourth.
_BUDGET, _FEWEST_DRAWS, _DRAWS, _FORECAST_STEP = 400_000, 60, 400, 4
_DECIDING_DRAWS = 2000
# Rows that look safe still get their share, in case the evidence shares the labels' errors.
_SURPRISE_VARIANCE = 0.005
# Rows on which all classifiers agree say nothing of their differences, but without a few of them
# each one's own accuracy would rest on the prior.
_UNANIMOUS_SHARE = 0.15
# Every label gets at least this part of an even share of the rows, or a rare one is never seen.
_EVEN_SHARE = 1 / 3
_WIDTH_IN_DEVIATIONS = 2 * ndtri(0.95)


class Planner:
    """Neyman allocation over the strata, and forecasts from the variance of such a sample.

    Attributes
    ----------
    quantities : Quantities
        In evenly thinned draws.
    current_width : float
        Of the least certain quantity: `width`, if the posterior has told it from all its draws.
    n_candidates, n_open_rows : int
        The unverified items that bear on the target, and the rows that they stand for.
    member : array of shape (items,)
        Each item's stratum.
    """

    def __init__(
        self,
        model: TruthModel,
        aim: Aim,
        rng: np.random.Generator,
        width: float | None = None,
        checker: str | None = None,
    ) -> None:
        data, items = model.data, model.evidence
        most = _DRAWS if aim.target not in ("best", "decision") else _DECIDING_DRAWS
        n_draws = int(np.clip(_BUDGET // len(data.true_classes) ** 2, _FEWEST_DRAWS, most))
        beliefs = model.beliefs([], n_draws)
        self.quantities, strata = quantities_of(aim, model, beliefs, rng), beliefs.strata
        self.member, self._unverified = strata.member, strata.unverified
        self._design_effect = beliefs.design_effect
        self._widths = np.ptp(np.quantile(self.quantities.values, [0.05, 0.95], axis=2), axis=0)
        self.current_width = width or float(self._widths.max())
        # No number of further rows would show the errors that checkers share.
        self._shared = 0.0
        if items.checkers is not None:
            errors = errors_of(model.drawn.coefficients.checker_normal, NUMPY)
            self._shared = float(errors.misled(np.median(model.drawn.rates[0])).var())
        step = max(_FORECAST_STEP, beliefs.n_draws * _FORECAST_STEP // _DRAWS)
        self._probabilities = beliefs.draw(slice(None, None, step))

        self._priority = self._priorities(aim.target, model, strata)
        self._open = items.sizes
        if not items.by_cell:
            self._open = items.sizes * ((data.verified == UNVERIFIED) & ~data.seen_by(checker))
        self._priority *= np.bincount(self.member, self._open) > 0
        candidates = self._open * (self._priority > 0)[self.member]
        self.n_candidates = int(np.count_nonzero(candidates))
        self.n_open_rows = round(float(candidates.sum()))

    def _priorities(self, target: Target, model: TruthModel, strata: Strata) -> FloatArray:
        items, variance, reach = model.evidence, np.zeros(len(strata.first)), np.zeros(1)
        for gain in (each() for each in self.quantities.gains):
            variance += np.median(self._variance(gain), axis=1)
            reach = np.maximum(reach, np.ptp(gain, axis=1))
        bears = (variance > 1e-20 * reach**2) & (strata.unverified > 0)
        if model.data.shortlisted and target == "noise_rate":
            # The prior never saw so many classes, so the evidence as it stands has half the say.
            right = items.informed[strata.first, 0]
            variance = (variance + right * (1 - right) * reach**2) / 2
        priority = np.sqrt(variance + _SURPRISE_VARIANCE * reach**2) * bears
        if target == "compare":
            first = items.column(items.classifiers[0].predicted)[strata.first]
            own = self._variance(np.eye(self._probabilities.shape[1])[first]).mean(axis=1)
            unanimous = np.sqrt(own * (own > 1e-20)) * ~bears
            wanted = strata.unverified @ priority * _UNANIMOUS_SHARE / (1 - _UNANIMOUS_SHARE)
            priority += unanimous * wanted / max(strata.unverified @ unanimous, 1e-12)
        if target in ("noise_rate", "prevalence", "recall"):
            given, mass = items.given[strata.first], priority * strata.unverified
            by_label = np.bincount(given, mass)
            least = _EVEN_SHARE * mass.sum() / len(by_label)
            priority *= np.maximum(least / np.where(by_label > 0, by_label, np.inf), 1)[given]
        return np.asarray(priority)

    def _variance(self, gain: FloatArray) -> FloatArray:
        """Of what one row adds, with shape (strata, draws)."""
        variance = np.zeros(self._probabilities.shape[::2])
        at = np.flatnonzero(gain.any(axis=1))
        mean, square = np.array([gain[at], gain[at] ** 2])[:, :, None] @ self._probabilities[at]
        variance[at] = np.maximum(square - mean**2, 0)[:, 0]
        return variance

    def influence(self, item: int) -> tuple[int, FloatArray]:
        """An item's part, and what a row of it adds to each quantity, by (kinds, columns)."""
        at = self.member[item]
        return int(self.quantities.part[at]), np.array([g()[at] for g in self.quantities.gains])

    def inclusion(self, n: int) -> FloatArray:
        """Each row's chance of being picked, which follows its weight too."""
        return _capped(self._priority[self.member] * self._open, np.ones(len(self._open)), n)

    def widths(self, audit_sizes: IntArray) -> FloatArray:
        """The median, 10% and 90% points of the width after audits of these rising sizes."""
        chance = np.array([_capped(self._priority, self._unverified, n) for n in audit_sizes]).T
        left = self._unverified[:, None] * (1 - chance)
        spread = np.divide(left * (1 - chance), chance, out=np.zeros_like(left), where=chance > 0)
        least_certain = np.unravel_index(self._widths.argmax(), self._widths.shape)
        variance = self._variance(self.quantities.gains[least_certain[0]]())
        variance *= (self.quantities.part == least_certain[1])[:, None]
        values = self.quantities.values[least_certain[0]]
        own = values[least_certain[1]]
        # What the slices have in common, the whole audit settles.
        known = (own - values.mean(axis=0) * (len(values) > 1)).var()
        # The unknown rates, and then the chance in the rows that are left.
        of_rates = np.maximum(
            known - self._design_effect * self._unverified @ variance, 0.2 * known
        )
        sampled = spread.T @ variance
        of_rates = sampled * of_rates / np.maximum(sampled + of_rates, 1e-300)
        widths = _WIDTH_IN_DEVIATIONS * np.sqrt(
            self._shared + of_rates + self._design_effect * left.T @ variance
        )
        summary = np.quantile(widths, [0.5, 0.1, 0.9], axis=1)
        return np.minimum.accumulate(np.minimum(summary, self.current_width), axis=1)


def _capped(priority: FloatArray, sizes: FloatArray, n: int) -> FloatArray:
    """Chances that pick `n` rows: in proportion to the priority, and at most 1."""
    chance, free = np.zeros(len(priority)), priority > 0
    while free.any():
        left = n - sizes[~free] @ chance[~free]
        chance[free] = priority[free] * left / (sizes[free] @ priority[free])
        if chance.max() <= 1:
            break
        chance = np.minimum(chance, 1)
        free &= chance < 1
    return chance
