"""How an audit is shared out among the rows, and how wide an interval it will leave."""

from collections.abc import Iterator
from itertools import combinations
from typing import Literal

import numpy as np
from scipy.special import ndtri

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam._base.grouping import summing
from bayes_decontam._base.limits import check_matrix
from bayes_decontam.data import UNVERIFIED
from bayes_decontam.model.checkers import errors_of
from bayes_decontam.model.coefficients import NUMPY
from bayes_decontam.truth.margins import margins
from bayes_decontam.truth.model import TruthModel

type Target = Literal[
    "noise_rate", "compare", "slices", "prevalence", "precision", "recall", "second-look"
]

OF_A_CLASS = ("prevalence", "precision", "recall")

# Draws are thinned to this many entries of Π, and the forecast takes every fourth.
_BUDGET, _FEWEST_DRAWS, _DRAWS, _FORECAST_STEP = 400_000, 60, 400, 4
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

    Each quantity is the share of a part's rows whose true class is the first of a pair, less the
    share for the second if there is one. The parts are the slices, or else there is one. A class's
    precision and recall are such shares to first order, with a weight for each stratum.

    Attributes
    ----------
    current_width : float
        Of the least certain quantity: `width`, if the posterior has told it from all its draws.
    n_candidates, n_open_rows : int
        The unverified items that bear on the target, and the rows that they stand for.
    member : array of shape (items,)
        Each item's stratum.
    keys : list of arrays of shape (items,)
        What an audit should be spread over, besides the labels.
    values : array of shape (pairs, parts, draws)
        The quantities, in evenly thinned draws.
    """

    def __init__(
        self,
        model: TruthModel,
        target: Target,
        rng: np.random.Generator,
        width: float | None = None,
        true_class: int = 0,
        checker: str | None = None,
    ) -> None:
        n_draws = int(np.clip(_BUDGET // len(model.data.true_classes) ** 2, _FEWEST_DRAWS, _DRAWS))
        items, beliefs = model.evidence, model.beliefs([], n_draws)
        strata, n_true = beliefs.strata, beliefs.typical.shape[1]
        self.member, self._unverified = strata.member, strata.unverified
        self._design_effect = beliefs.design_effect
        part: IntArray = np.zeros(len(strata.first), np.intp)
        self._pairs: list[tuple[IntArray, IntArray | None]]
        self.keys: list[IntArray] = []
        self._weight, total = np.ones(len(part)), strata.sizes.sum()
        self._sign = np.ones(len(part))
        if target in OF_A_CLASS:
            check_matrix(
                len(model.data.true_classes), f'target="{target}"', "Plan for the noise rate."
            )
            named = (items.given == true_class).astype(np.intp)
            missed, hits = beliefs.tabulate([named], 2, rng)[:, 0, :, true_class].T
            named, true = named[strata.first], hits + missed + 1e-12
            shares = {"prevalence": true / total, "recall": hits / true}
            share = shares.get(target, hits / max(strata.sizes @ named, 1e-12))
            if target == "precision":
                self._weight = named * total / max(strata.sizes @ named, 1e-12)
            if target == "recall":
                self._weight = np.abs(named - np.median(share)) * total / np.median(true)
                self._sign = 2.0 * named - 1
            counts, self._pairs = total * share[None, None], [(part + true_class, None)]
        elif target == "slices" and items.slice is not None:
            check_matrix(
                len(model.data.true_classes), 'target="slices"', "Plan for the noise rate."
            )
            self.keys, part = [items.slice], items.slice[strata.first]
            tables = beliefs.tabulate(self.keys, int(part.max()) + 1, rng)[:, 0]
            counts = tables.transpose(2, 1, 0)
            self._pairs = [(0 * part + true, None) for true in range(n_true)]
        else:
            if target == "compare":
                self.keys = [classifier.predicted for classifier in items.classifiers]
            keys = self.keys or [items.given]
            if not model.data.shortlisted:
                hits = np.trace(beliefs.tabulate(keys, n_true, rng), axis1=2, axis2=3).T[:, None]
            else:
                hits = margins(model.data, beliefs, keys, rng).hits.sum(axis=(2, 3)).T[:, None]
            first = [items.column(key)[strata.first] for key in keys]
            counts, self._pairs = hits, [(first[0], None)]
            if target == "compare":
                counts = np.array([a - b for a, b in combinations(hits, 2)] or 0 * hits)
                self._pairs = list(combinations(first, 2)) or [(first[0], first[0])]
        self._part, self._by_part = part, summing(part, int(part.max()) + 1)
        part_sizes = np.bincount(part, strata.sizes) + 1e-12
        self._weight /= part_sizes[part]
        self.values = counts / part_sizes[:, None]
        self._widths = np.ptp(np.quantile(self.values, [0.05, 0.95], axis=2), axis=0)
        self.current_width = width or float(self._widths.max())

        # No number of further rows would show the errors that checkers share.
        self._shared = 0.0
        if items.checkers is not None:
            errors = errors_of(model.drawn.coefficients.checker_normal, NUMPY)
            self._shared = float(errors.misled(np.median(model.drawn.rates[0])).var())

        self._probabilities = beliefs.draw(slice(None, None, _FORECAST_STEP))
        variance = sum(np.median(each, axis=1) for each in self._variances())
        bears = (variance > 1e-20) & (strata.unverified > 0)
        if model.data.shortlisted and target == "noise_rate":
            # The prior never saw so many classes, so the evidence as it stands has half the say.
            right = items.informed[strata.first, 0]
            variance = (variance + right * (1 - right)) / 2
        self._priority = np.sqrt(variance + _SURPRISE_VARIANCE) * bears * self._weight
        if target == "compare":
            (own,) = self._variances([(self._pairs[0][0], None)])
            priority = np.sqrt(own.mean(axis=1) * (own.mean(axis=1) > 1e-20)) * ~bears
            wanted = strata.unverified @ self._priority * _UNANIMOUS_SHARE / (1 - _UNANIMOUS_SHARE)
            self._priority += priority * wanted / max(strata.unverified @ priority, 1e-12)
        self._priority *= strata.unverified > 0
        if target in ("noise_rate", "prevalence", "recall"):
            given, mass = items.given[strata.first], self._priority * strata.unverified
            by_label = np.bincount(given, mass)
            least = _EVEN_SHARE * mass.sum() / len(by_label)
            self._priority *= np.maximum(least / np.where(by_label > 0, by_label, np.inf), 1)[given]
        self._open = items.sizes
        if not items.by_cell:
            is_open = (model.data.verified == UNVERIFIED) & ~model.data.seen_by(checker)
            self._open = items.sizes * is_open
            self._priority *= np.bincount(self.member, self._open) > 0
        candidates = self._open * (self._priority > 0)[self.member]
        self.n_candidates = int(np.count_nonzero(candidates))
        self.n_open_rows = round(float(candidates.sum()))

    def _variances(
        self, pairs: list[tuple[IntArray, IntArray | None]] | None = None
    ) -> Iterator[FloatArray]:
        """For each pair, the variance of one row's contribution, with shape (strata, draws)."""
        each = np.arange(len(self._probabilities))
        for first, second in pairs or self._pairs:
            gain, loss = self._probabilities[each, first].astype(float), np.zeros(1)
            if second is not None:
                differ = (first != second)[:, None]
                gain, loss = gain * differ, self._probabilities[each, second] * differ
            yield np.maximum(gain + loss - (gain - loss) ** 2, 0)

    def influence(self, item: int) -> tuple[int, FloatArray]:
        """An item's part, and what a row of it adds to each quantity, by (pairs, columns)."""
        at, columns = self.member[item], np.eye(self._probabilities.shape[1])
        gains = [columns[a[at]] - (0 if b is None else columns[b[at]]) for a, b in self._pairs]
        return int(self._part[at]), np.array(gains) * self._sign[at] * self._weight[at]

    def inclusion(self, n: int) -> FloatArray:
        """Each row's chance of being picked, which follows its weight too."""
        return _capped(self._priority[self.member] * self._open, np.ones(len(self._open)), n)

    def widths(self, audit_sizes: IntArray) -> FloatArray:
        """The median, 10% and 90% points of the width after audits of these rising sizes."""
        chance = np.array([_capped(self._priority, self._unverified, n) for n in audit_sizes]).T
        left = self._unverified[:, None] * (1 - chance)
        spread = np.divide(left * (1 - chance), chance, out=np.zeros_like(left), where=chance > 0)
        least_certain = np.unravel_index(self._widths.argmax(), self._widths.shape)
        (variance,) = self._variances([self._pairs[least_certain[0]]])
        in_part = self._by_part[[least_certain[1]]].toarray().T
        variance = variance * in_part * self._weight[:, None] ** 2
        values = self.values[least_certain[0]]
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
