"""Which rows to verify, and how far that will narrow the answer."""

from dataclasses import dataclass
from itertools import combinations
from numbers import Integral, Real
from typing import Literal

import numpy as np
import pandas as pd
from scipy import linalg, special

from bayes_decontam._base.arrays import BoolArray, FloatArray, IntArray, Seed, own_rng
from bayes_decontam._base.progress import progress
from bayes_decontam._base.verdicts import InputError, Verdict, require_one_of, warn_of_failures
from bayes_decontam.data import UNVERIFIED, Data, Rows
from bayes_decontam.sampling.draws import Draws
from bayes_decontam.truth import logit
from bayes_decontam.truth.guesses import chance_wrong, row_guesses
from bayes_decontam.truth.second_layer import SCENARIOS, SecondLayer

type Target = Literal["noise_rate", "compare"]
type Status = Literal["planned", "met", "out-of-reach"]

SUBJECTS = {"noise_rate": "the noise rate", "compare": "the least certain difference in accuracy"}
# Draws are thinned to this many probabilities in all, within the bounds on their number.
MOST_ENTRIES = 40_000_000
FEWEST_DRAWS, MOST_DRAWS = 200, 600
FORECAST_DRAWS = 9
FORECAST_SIZES = 20
# Rows that look safe still get their share, in case the scores have learnt the errors.
SURPRISE_VARIANCE = 0.02
# Rows on which all classifiers agree say nothing of their differences, but without a few of them
# each one's own accuracy would rest on the prior.
UNANIMOUS_SHARE = 0.15
# Past this share of the rows that could be checked, an audit is a relabelling.
LARGEST_SHARE = 0.9


@dataclass(frozen=True, eq=False, repr=False)
class AuditPlan:
    """Rows to verify. Widths are those of 90% intervals under hard cases.

    Attributes
    ----------
    rows : pandas.Index
        The rows, named as `verified` takes them, in random order.
    given : pandas.Index
        Their given labels.
    target : {"noise_rate", "compare"}
    status : {"planned", "met", "out-of-reach"}
        A target that is met has no rows. One out of reach has all the rows that bear on it.
    current_width, expected_width : float
        The width now, and its forecast once the rows are verified.
    forecast : pandas.DataFrame
        ``expected_width`` against the number of rows ``n``.
    message : str
        The plan in words.
    """

    rows: pd.Index
    given: pd.Index
    target: Target
    status: Status
    current_width: float
    expected_width: float
    forecast: pd.DataFrame
    message: str

    def sheet(self) -> pd.DataFrame:
        """A table to fill in, with the columns ``row``, ``given`` and a blank ``true``."""
        return pd.DataFrame({"row": self.rows.to_flat_index(), "given": self.given, "true": None})

    def __repr__(self) -> str:
        return self.message


class _Planner:
    """Neyman allocation over the strata, and forecasts from the Fisher information."""

    def __init__(
        self, layer: SecondLayer, target: Target, design_effect: float, rng: np.random.Generator
    ) -> None:
        self.layer, self._design_effect = layer, design_effect
        strata = layer.strata
        self._n_rows = strata.sizes.sum()
        # The target is the share of rows whose true class is the first of a pair, less the share
        # for the second, if there is one.
        self._contrasts: list[tuple[IntArray, IntArray | None]] = [(strata.given, None)]
        keys = [strata.given]
        if target == "compare":
            self._contrasts, keys = list(combinations(strata.predictions, 2)), strata.predictions

        n_draws = int(np.clip(MOST_ENTRIES // layer.guess.size, FEWEST_DRAWS, MOST_DRAWS))
        self._coefficients, self._scenarios = layer.sample(n_draws, rng)
        tables = layer.beliefs(self._coefficients).tabulate(keys, design_effect, rng)
        hits = np.trace(tables, axis1=2, axis2=3).T / self._n_rows
        values = [a - b for a, b in combinations(hits, 2)] if target == "compare" else hits
        lower, upper = np.quantile(values, [0.05, 0.95], axis=1)
        self.current_width = float(np.max(upper - lower))

        variances = np.hstack(
            [
                sum(self._moments(batch, *contrast)[1] for contrast in self._contrasts)
                for batch in layer.beliefs(self._coefficients[:, : n_draws // 3]).draws
            ]
        )
        variance = variances.mean(axis=1)
        bears = (variance > 0) & (strata.unverified > 0)
        self._priority = np.sqrt(variance + SURPRISE_VARIANCE) * bears
        if target == "compare":
            self._priority += self._unanimous_priority(~bears)
        self.n_candidates = int(strata.unverified[self._priority > 0].sum())
        # A few draws, spread from the easiest world to the hardest, stand for all of them.
        difficulty = np.argsort(strata.unverified @ variances)
        spread = (np.arange(FORECAST_DRAWS) + 0.5) / FORECAST_DRAWS
        self._typical_draws = difficulty[(spread * len(difficulty)).astype(int)]

    def _unanimous_priority(self, unanimous: BoolArray) -> FloatArray:
        """A share of the audit for the rows on which all classifiers agree."""
        strata = self.layer.strata
        _, variance = self._moments(self.layer.guess[..., None], strata.predictions[0], None)
        priority = np.sqrt(variance[:, 0]) * unanimous * (strata.unverified > 0)
        wanted = strata.unverified @ self._priority * UNANIMOUS_SHARE / (1 - UNANIMOUS_SHARE)
        return np.asarray(priority * wanted / max(strata.unverified @ priority, 1e-12))

    @staticmethod
    def _moments(
        probabilities: FloatArray, first: IntArray, second: IntArray | None
    ) -> tuple[FloatArray, FloatArray]:
        """The mean and variance of one row's contribution, with shape (strata, batch)."""
        each = np.arange(len(first))
        gain, loss = probabilities[each, first], np.zeros(1)
        if second is not None:
            differ = (first != second)[:, None]
            gain, loss = gain * differ, probabilities[each, second] * differ
        return gain - loss, np.maximum(gain + loss - (gain - loss) ** 2, 0)

    def inclusion(self, n: int) -> FloatArray:
        """Each stratum's chance of being picked: in proportion to its priority, and at most 1."""
        chance = np.zeros(len(self._priority))
        sizes, free = self.layer.strata.unverified, self._priority > 0
        while free.any():
            left = n - sizes[~free] @ chance[~free]
            chance[free] = self._priority[free] * left / (sizes[free] @ self._priority[free])
            if chance.max() <= 1:
                break
            chance = np.minimum(chance, 1)
            free &= chance < 1
        return chance

    def widths(self, audit_sizes: IntArray, progressbar: bool) -> FloatArray:
        """The forecast width after audits of these sizes, which rise."""
        strata = self.layer.strata
        left = strata.unverified * (1 - np.array([self.inclusion(n) for n in audit_sizes]))
        variances = []
        with progress(FORECAST_DRAWS, "Forecasting", progressbar) as bar:
            for draw in self._typical_draws:
                variances.append(self._variances(draw, audit_sizes, left))
                bar.update()
        widths = 2 * special.ndtri(0.95) * np.sqrt(variances).mean(axis=0).max(axis=1)
        return np.minimum.accumulate(np.minimum(widths / self._n_rows, self.current_width))

    def _variances(self, draw: int, audit_sizes: IntArray, left: FloatArray) -> FloatArray:
        """The posterior variances, of shape (sizes, contrasts), if one draw were the truth."""
        layer, strata = self.layer, self.layer.strata
        batch = layer.probabilities(self._coefficients[:, [draw]])
        probabilities = batch[..., 0]
        precision = np.linalg.inv(layer.prior(SCENARIOS[self._scenarios[draw]])[1])
        precision += logit.information(layer.features, probabilities, strata.known.sum(axis=1))
        shares = strata.unverified * self._priority / (strata.unverified @ self._priority)
        gains, directions = linalg.eigh(
            logit.information(layer.features, probabilities, shares), precision
        )
        remaining = 1 / (1 + audit_sizes[:, None] * np.maximum(gains, 0))

        one_hot, variances = np.eye(probabilities.shape[1]), []
        for first, second in self._contrasts:
            mean, variance = self._moments(batch, first, second)
            value = one_hot[first] - (0 if second is None else one_hot[second])
            slopes = left @ logit.unit_sums(layer.features, probabilities * (value - mean))
            of_rates = ((slopes @ directions) ** 2 * remaining).sum(axis=1)
            variances.append(of_rates + self._design_effect * left @ variance[:, 0])
        return np.transpose(variances)


def _check_request(rows: Rows, n: int | None, width: float | None, target: Target) -> None:
    require_one_of("target", target, SUBJECTS)
    if (n is None) == (width is None):
        raise InputError("Pass either n, the number of rows to verify, or a target width.")
    if n is not None and (isinstance(n, bool) or not isinstance(n, Integral) or n < 1):
        raise InputError(
            f"n must be a whole number of rows, at least 1, not {n!r}. For a target width, "
            "pass width=."
        )
    if width is not None and not (isinstance(width, Real) and width > 0):
        raise InputError(f"width must be a share above 0, such as 0.05, not {width!r}.")
    if target == "compare" and len(rows.predictions) < 2:
        raise InputError(
            'target="compare" needs two or more classifiers in the fit, and it holds '
            f'{len(rows.predictions)}. Fit with predictions={{"a": a, "b": b}}.'
        )


def _systematic_sample(
    chance: FloatArray, order: IntArray, n: int, rng: np.random.Generator
) -> IntArray:
    """Pick `n` rows with these chances, evenly along `order`."""
    order = order[chance[order] > 0]
    reached = np.cumsum(chance[order])
    marks = (rng.uniform(0.001, 0.999) + np.arange(n)) * reached[-1] / n
    return np.asarray(order[np.searchsorted(reached, marks)])


def plan_audit(
    data: Data,
    draws: Draws,
    n: int | None = None,
    *,
    width: float | None = None,
    target: Target = "noise_rate",
    random_seed: Seed = None,
    progressbar: bool = True,
) -> AuditPlan:
    """Pick the rows whose true classes would narrow the answer most.

    Rows that are already verified count as known and are not picked again, so audits can be
    repeated.

    Parameters
    ----------
    data : Data
    draws : Draws
    n : int, optional
        The number of rows to verify.
    width : float, optional
        In place of `n`: the width that the 90% interval should come down to.
    target : {"noise_rate", "compare"}
        What to narrow: the noise rate, and with it Π, or the differences in accuracy between the
        classifiers in the fit.
    random_seed : int or Generator, optional
    progressbar : bool
    """
    rows, rng = data.require_rows("Planning an audit"), own_rng(random_seed)
    _check_request(rows, n, width, target)
    predictions = list(rows.predictions.values())
    guesses = row_guesses(data, draws, predictions)
    layer = SecondLayer.from_rows(data, draws, predictions, guesses)
    planner = _Planner(layer, target, data.design_effect, rng)
    most, current = planner.n_candidates, planner.current_width

    sizes, widths = np.array([0]), np.array([current])
    if most:
        grid = [*np.geomspace(min(5, most), most, FORECAST_SIZES), LARGEST_SHARE * most, n or most]
        audit_sizes = np.unique(np.clip(np.round(grid), 1, most).astype(int))
        sizes = np.append(0, audit_sizes)
        widths = np.append(current, planner.widths(audit_sizes, progressbar))
    # Between the sizes of the grid, the square of the width is close to linear.
    curve = np.sqrt(np.interp(np.arange(most + 1), sizes, widths**2))
    status, size, message = _decide(curve, n, width, SUBJECTS[target])

    picked = np.array([], dtype=np.intp)
    if size:
        chance = planner.inclusion(size)[layer.strata.member] * (rows.verified == UNVERIFIED)
        doubt = chance_wrong(guesses.hard_cases, rows.given)
        by_pattern = predictions if target == "compare" else []
        order = np.lexsort((doubt, rows.given, *by_pattern, rows.given != rows.ladder))
        picked = rng.permutation(_systematic_sample(chance, order, size, rng))
    names = rows.index.labelled_names[picked]
    rows.index.locate(names)  # refuses names that could not be read back
    if status == "out-of-reach":
        warn_of_failures([Verdict("audit", "fail", message)])
    forecast = pd.DataFrame({"n": sizes, "expected_width": widths})
    given = data.classes[rows.given[picked]]
    return AuditPlan(names, given, target, status, current, float(curve[size]), forecast, message)


def _decide(
    curve: FloatArray, n: int | None, width: float | None, subject: str
) -> tuple[Status, int, str]:
    """Settle the size of the audit, from the forecast width for every size."""
    most = len(curve) - 1
    now = f"The 90% interval on {subject} is {curve[0]:.3f} wide."
    if most == 0:
        return "met", 0, f"{now} The target is already met: no unverified row bears on it."
    if width is None:
        size = min(n or most, most)
        only = f" Only {most:,} unverified rows bear on it." if size != n else ""
    elif curve[0] <= width:
        return "met", 0, f"{now} The target of {width:g} is already met."
    else:
        size, only = int(np.argmax(curve <= max(width, curve[-1]))), ""
        if size > LARGEST_SHARE * most:
            return (
                "out-of-reach",
                most,
                f"{now} A width of {width:g} is out of reach of a sample: it takes nearly all "
                f"{most:,} unverified rows that bear on it. Half of them would give about "
                f"{curve[most // 2]:.3f}.",
            )
    plan = f"Verifying these {size:,} rows should bring it to about {curve[size]:.3f}."
    return "planned", size, f"{now}{only} {plan}"
