"""Cells: the ladder of a row's top class, and the rung of its rank in that ladder."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam._base.limits import MANY_CLASSES, MATRIX_CLASSES
from bayes_decontam.cells.calibration import Calibration
from bayes_decontam.cells.ranking import Ranking, best_refit, heavily_chained, label_likelihood
from bayes_decontam.cells.score_checks import handfuls

_LOWEST_CUT = -2.25
# Calibration has one parameter a class; more rows than this would only cost time.
_CALIBRATION_ROWS_PER_CLASS = 1000
_LEAST_CALIBRATION_ROWS = 10_000
_MOST_CALIBRATION_SCORES = 10_000_000


def rung_edges(rows_per_ladder: float) -> FloatArray:
    """The normal scores at which a ladder is cut.

    Each tenfold growth in rows adds two rungs and leaves a quarter of the share in the top one.
    Its share then tends to zero while its count grows, which is what consistency needs.
    """
    level = max(0, int(np.log10(max(rows_per_ladder, 1) / 400)))
    highest_cut = -ndtri(ndtr(_LOWEST_CUT) / 4**level)
    return np.linspace(_LOWEST_CUT, highest_cut, 10 + 2 * level)


def rung_scores(edges: FloatArray) -> FloatArray:
    """The normal score of each rung's middle row."""
    shares = np.concatenate([[0], ndtr(edges), [1]])
    return np.asarray(ndtri((shares[1:] + shares[:-1]) / 2))


@dataclass(frozen=True, eq=False, repr=False)
class Cells:
    """The rule that puts a row of scores in a cell.

    Attributes
    ----------
    calibration : Calibration
        Turns raw scores into probabilities of the given label.
    ranking : Ranking
        Gives each row's top class, and its log odds.
    label_share : array of shape (given,)
    edges : array of shape (rungs - 1,)
        The normal scores of the ranks at which rungs meet.
    cuts : array of shape (ladder, rungs - 1)
        The log odds of the top class at those ranks.
    """

    calibration: Calibration
    ranking: Ranking
    label_share: FloatArray
    edges: FloatArray
    cuts: FloatArray

    @classmethod
    def fit(cls, scores: FloatArray, given: IntArray, n_rows: int | None = None) -> "Cells":
        """Cut the ladders, from all rows or from a random sample of `n_rows` rows."""
        n_seen, n_classes = scores.shape
        wanted = max(_LEAST_CALIBRATION_ROWS, _CALIBRATION_ROWS_PER_CLASS * n_classes)
        if n_classes > MATRIX_CLASSES:
            wanted = max(_LEAST_CALIBRATION_ROWS, _MOST_CALIBRATION_SCORES // n_classes)
        kept: slice | IntArray = slice(None)
        if n_seen > 2 * wanted:
            # Even steps through the rows sorted by label and own score: no luck, no row order.
            order = np.argsort(given + 0.5 * scores[np.arange(n_seen), given].astype(np.float64))
            kept = order[np.linspace(0, n_seen - 1, wanted).astype(int)]
        calibration = Calibration.fit(scores[kept], given[kept])
        label_counts = np.bincount(given, minlength=n_classes) + 0.5
        label_share = label_counts / label_counts.sum()
        edges = rung_edges((n_rows or n_seen) / n_classes)
        calibrated = calibration(scores)

        @cache
        def cut(ranking: Ranking) -> tuple["Cells", IntArray]:
            ladder, height = ranking(calibrated)
            cuts, rung = cut_ladders(ladder, height, n_classes, edges)
            cells = cls(calibration, ranking, label_share, edges, cuts)
            return cells, cells.count(ladder, rung, given)

        handful = handfuls((label_counts - 0.5) * (n_rows or n_seen) / n_seen)
        plain, plain_counts = cut(Ranking.plain(label_share, handful))
        # Two classes have only one ranking, and many have too many weights to learn.
        if n_classes == 2 or n_classes > MANY_CLASSES:
            return plain
        sample, chained = (calibrated[kept], given[kept]), heavily_chained(plain_counts)
        refit, counts = best_refit(lambda each: cut(each)[1], *sample, handful, chained=chained)
        # The cells must tell the labels apart better by more than the free weights would by luck.
        gain = label_likelihood(counts) - label_likelihood(plain_counts)
        return cut(refit)[0] if gain > n_classes**2 else plain

    @classmethod
    def uncut(cls, label_share: FloatArray) -> "Cells":
        """Ladders of one rung, for rows that have no scores."""
        unchanged, no_cuts = Calibration(1.0, 0 * label_share, 0.0), np.empty((len(label_share), 0))
        return cls(unchanged, Ranking.plain(label_share), label_share, np.empty(0), no_cuts)

    @property
    def n_rungs(self) -> int:
        """The number of rungs in each ladder."""
        return len(self.edges) + 1

    @property
    def z(self) -> FloatArray:
        """The normal score of each rung's middle row."""
        return rung_scores(self.edges)

    @property
    def fingerprint(self) -> str:
        """Equal for two fits only if they share their cells, as `az.compare` needs."""
        return hashlib.sha256(self.cuts.tobytes() + self.label_share.tobytes()).hexdigest()[:16]

    def place(self, calibrated: FloatArray) -> tuple[IntArray, IntArray]:
        """Each row's ladder and rung. The last rung is the purest."""
        ladder, height = self.ranking(calibrated)
        rung = np.empty(len(ladder), dtype=np.int8)
        for own, rows in _by_ladder(ladder, len(self.cuts)):
            rung[rows] = _cuts_exceeded(height[rows], self.cuts[own])
        return ladder.astype(np.int16), rung

    def count(self, ladder: IntArray, rung: IntArray, given: IntArray) -> IntArray:
        """The number of rows by (ladder, rung, given)."""
        return count_cells(ladder, rung, given, (len(self.cuts), self.n_rungs, len(self.cuts)))


def count_cells(
    ladder: IntArray,
    rung: IntArray,
    given: IntArray,
    shape: tuple[int, ...],
    mass: FloatArray | None = None,
) -> NDArray[Any]:
    """The number of rows by (ladder, rung, given), or the sum of their `mass`."""
    flat = (ladder.astype(np.intp) * shape[1] + rung) * shape[2] + given
    return np.bincount(flat, mass, np.prod(shape)).reshape(shape)


def whole_rows(table: NDArray[Any]) -> IntArray:
    """Round sums of weights, whose last axis is the label. No label is rounded away."""
    running = table.reshape(-1, table.shape[-1]).cumsum(axis=0)
    running = np.round(running / np.clip(running[-1], 1e-300, 1)).astype(np.int64)
    return np.reshape(np.diff(running, axis=0, prepend=0), table.shape)


def cut_ladders(
    ladder: IntArray,
    height: FloatArray,
    n_ladders: int,
    edges: FloatArray,
    weights: FloatArray | None = None,
) -> tuple[FloatArray, IntArray]:
    """Cut at the ranks with normal scores `edges`. Give cuts (ladder, edges) and rows' rungs.

    A row counts towards the ranks as often as its weight says. Ties take their middle rank.
    """
    cuts, shares = np.full((n_ladders, len(edges)), np.inf), ndtr(edges)
    rung = np.empty(len(ladder), dtype=np.int8)
    for own, rows in _by_ladder(ladder, n_ladders):
        heights = height[rows]
        cuts[own] = _cuts_between(heights, shares, None if weights is None else weights[rows])
        rung[rows] = _cuts_exceeded(heights, cuts[own])
    return cuts, rung


def _by_ladder(ladder: IntArray, n_ladders: int) -> Iterator[tuple[int, IntArray]]:
    """Each ladder that has rows, with their positions."""
    # NumPy sorts small integers in linear time.
    order = np.argsort(ladder.astype(np.min_scalar_type(n_ladders)), kind="stable")
    parts = np.split(order, np.cumsum(np.bincount(ladder))[:-1])
    return ((own, rows) for own, rows in enumerate(parts) if len(rows))


def _cuts_exceeded(heights: FloatArray, cuts: FloatArray) -> IntArray:
    return np.asarray((heights > cuts[:, None]).sum(axis=0, dtype=np.int8))


def _cuts_between(
    heights: FloatArray, shares: FloatArray, weights: FloatArray | None
) -> FloatArray:
    """Cuts in the gaps between distinct heights."""
    if weights is None:
        below = np.arange(len(heights) + 1.0)
    else:
        below = np.append(0.0, np.cumsum(weights[np.argsort(heights)]))
    heights, ranks = np.sort(heights), shares * max(below[-1], 1)
    at_rank = heights[below[:-1].searchsorted(ranks, side="right") - 1]
    first, end = heights.searchsorted(at_rank), heights.searchsorted(at_rank, side="right")
    gap = np.where((below[first] + below[end]) / 2 >= ranks, first, end)
    padded = np.concatenate([[-np.inf], heights, [np.inf]])
    lower, upper = padded[gap], padded[gap + 1]
    middle = (lower + upper) / 2
    # Between neighbouring floats, the middle may round up to a height that must exceed it.
    return np.where((middle == upper) & np.isfinite(upper), lower, middle)
