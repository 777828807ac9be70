"""Systems, and what each row's true class adds to their scores."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse
from scipy.special import expit

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam._base.grouping import group, summing
from bayes_decontam._base.verdicts import InputError, listing
from bayes_decontam.data import Data
from bayes_decontam.inputs.labels import class_position
from bayes_decontam.inputs.pairs import Pairs, wins_of
from bayes_decontam.inputs.spelling import good_class
from bayes_decontam.sampling.quantities import by_chain
from bayes_decontam.truth.requirements import Requirements
from bayes_decontam.truth.strata import Beliefs

ALL_ROWS = "all rows"
_NEWTON_STEPS = 60
# As if each system had tied once with an average one, so that one which never loses is finite.
_RIDGE = 0.25


@dataclass(frozen=True, eq=False)
class Standings:
    """A system's score is the mean worth of its rows' true classes.

    Attributes
    ----------
    systems : pandas.Index
        The slices, the systems of the pairs, or else `ALL_ROWS`.
    sides : list of (system by row, worth by true class)
        A row has one side, or two if it is a pair. A class that is no grade is worth NaN.
    metric : str
    """

    data: Data
    systems: pd.Index
    sides: list[tuple[IntArray, FloatArray]]
    metric: str

    @classmethod
    def of(cls, data: Data, true_class: Any = None) -> Self:
        """By win rate, the share of `true_class`, the mean grade or the share that passes."""
        rows, classes = data.rows, data.true_classes
        if data.systems is not None and rows.pair is not None:
            if true_class is not None:
                raise InputError("Pairs are ranked by their win rate. Leave true_class out.")
            wins = wins_of(classes)
            return cls(
                data, data.systems, [*zip(rows.pair.T, (wins, 1 - wins), strict=True)], "win rate"
            )
        systems = pd.Index([ALL_ROWS]) if data.slices is None else data.slices
        system = np.zeros(len(rows.given), np.int32) if rows.slice is None else rows.slice
        if true_class is None and data.grades is not None:
            return cls(data, systems, [(system, data.grades)], "mean grade")
        at = (
            good_class(data.classes)
            if true_class is None
            else class_position(true_class, classes, "the call")
        )
        if at is None:
            raise InputError(
                f"Name the class whose share ranks the slices, one of {listing(classes)}. To rank "
                "by mean grade, fit with ordered=True."
            )
        return cls(data, systems, [(system, np.eye(len(classes))[at])], f"share of {classes[at]}")

    @property
    def leagues(self) -> IntArray:
        """By system: a number that those share which can be compared."""
        pair = self.data.rows.pair
        alone = np.zeros(len(self.systems), np.intp)
        return alone if pair is None else Pairs(self.systems, pair).leagues

    def check(self, asked: Requirements) -> None:
        """Refuse comparisons that the data cannot make, and bounds on another scale."""
        worth, leagues = self.sides[0][1], self.leagues
        for contrast, least in zip(asked.contrasts, asked.least, strict=True):
            if np.ptp(leagues[contrast != 0]):
                raise InputError(
                    f"No chain of pairs connects {listing(self.systems[contrast != 0])}, so they "
                    "cannot be compared. Judge some pairs across the parts."
                )
            if self.data.grades is None and abs(least) > np.nanmax(worth):
                raise InputError(
                    f"The {self.metric} lies between 0 and 1, and a requirement has "
                    f"{abs(least):g}. Write a share as 0.8 or 80%."
                )

    def count(self, sizes: FloatArray) -> FloatArray:
        """The sum of these over each system's rows."""
        return np.sum(
            [np.bincount(side, sizes, len(self.systems)) for side, _ in self.sides], axis=0
        )

    def scores(self, true: IntArray, sizes: FloatArray) -> FloatArray:
        """Each system's score if the rows, of these sizes, had these classes."""
        sizes, n = sizes * ~np.isnan(self.sides[0][1])[true], len(self.systems)
        sums = [np.bincount(s, sizes * np.nan_to_num(worth)[true], n) for s, worth in self.sides]
        return np.asarray(np.sum(sums, axis=0) / (self.count(sizes) + 1e-300))

    def drawn(self, beliefs: Beliefs, rng: np.random.Generator) -> FloatArray:
        """The scores in each draw, with shape (draws, systems)."""
        return self._scores_of(*self._tables(beliefs, rng))

    def _tables(self, beliefs: Beliefs, rng: np.random.Generator) -> tuple[FloatArray, IntArray]:
        """The rows of each system or pair by true class, and one row of each."""
        kind, first = group([side for side, _ in self.sides])
        return beliefs.tabulate([kind], len(first), rng)[:, 0], first

    def _scores_of(self, tables: FloatArray, first: IntArray) -> FloatArray:
        sums = np.zeros((2, len(self.systems), len(tables)))
        for side, worth in self.sides:
            by_system = summing(side[first], len(self.systems))
            sums += [
                by_system @ (tables @ each).T for each in (np.nan_to_num(worth), ~np.isnan(worth))
            ]
        return np.asarray(sums[0] / (sums[1] + 1e-300)).T

    def gains(self, contrast: FloatArray, at: IntArray) -> FloatArray:
        """What each true class of these rows adds to a sum of the scores, as (rows, classes)."""
        each = contrast / (self.count(self.data.rows.sizes) + 1e-12)
        parts = (
            np.outer(each[s[at]], np.nan_to_num(w, nan=float(np.nanmean(w)))) for s, w in self.sides
        )
        return np.sum(list(parts), axis=0)

    def of_pairs(self, beliefs: Beliefs, rng: np.random.Generator) -> xr.Dataset:
        """``win_rate``, Bradley and Terry's ``strength``, and ``first_place_bias``."""
        (tables, first), rows = self._tables(beliefs, rng), self.data.rows
        (one, wins), (other, _) = self.sides
        against = summing(one[first], len(self.systems)) - summing(other[first], len(self.systems))
        won, games = tables @ wins, tables[0].sum(axis=1)
        bias = (
            np.average(wins[rows.given], weights=rows.judged_sizes) - won.sum(axis=1) / games.sum()
        )
        variables = {
            "win_rate": (("slice",), self._scores_of(tables, first)),
            "strength": (("slice",), _strengths(against, won.T, games).T),
            "first_place_bias": ((), bias),
        }
        return by_chain(variables, beliefs.chains, {"slice": np.array(list(self.systems))})


def _strengths(against: sparse.csr_array, won: FloatArray, games: FloatArray) -> FloatArray:
    """In log odds, by Newton's steps at the largest curvature, which cannot overshoot."""
    curvature = (against * games @ against.T).toarray() / 4 + _RIDGE * np.eye(against.shape[0])
    inverse, strength = np.linalg.inv(curvature), np.zeros((against.shape[0], won.shape[1]))
    for _ in range(_NEWTON_STEPS):
        surprise = won - games[:, None] * expit(against.T @ strength)
        strength += inverse @ (against @ surprise - _RIDGE * strength)
    return strength
