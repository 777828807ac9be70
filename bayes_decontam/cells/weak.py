"""The cells of crowds and partial labels, and the distinct pairs of cell and evidence."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam._base.grouping import summing
from bayes_decontam.cells.ladders import cut_ladders

RUNG_EDGES = np.linspace(-2.25, 2.25, 10)
RUNG_STEP = float(RUNG_EDGES[1] - RUNG_EDGES[0])
N_RUNGS = len(RUNG_EDGES) + 1
# Below this a score says only that the scorer never met the class or rounded it away.
SCORE_FLOOR = 1e-7
# In units of the mean gap. An outlier could otherwise round a probability down to zero.
_WIDEST_GAP = 10
# Lengths are rounded up to a multiple of this, or of an eighth of themselves or so.
_LEAST_STEP = 64


@dataclass(frozen=True, eq=False, repr=False)
class Ladders:
    """Rows by top class (the ladder), rank of its score (the rung), and runner-up.

    Attributes
    ----------
    cell : array of shape (rows,)
        Each row's cell.
    ladder, rung : arrays of shape (cells,)
        Each cell's top class, and its rung from the least confident to the most.
    row_gaps : array of shape (rows, classes)
        How far each class's log score lies below the runner-up's, in units of the mean gap.
    sizes : array of shape (rows,), or None
        How many rows each counts for, if not one.
    """

    cell: IntArray
    ladder: IntArray
    rung: IntArray
    row_gaps: FloatArray
    sizes: FloatArray | None = None

    @classmethod
    def from_scores(cls, scores: FloatArray, sizes: FloatArray | None = None) -> Ladders:
        """Place rows by probabilities of shape (rows, classes), which need not be calibrated."""
        n_rows, n_classes = scores.shape
        top = scores.argmax(axis=1)
        others = np.log(np.maximum(scores, SCORE_FLOOR, dtype=float))
        others[np.arange(n_rows), top] = -np.inf

        _, rung = cut_ladders(top, -logsumexp(others, axis=1), n_classes, RUNG_EDGES, sizes)

        gaps = others - others.max(axis=1, keepdims=True)
        gaps[np.arange(n_rows), top] = 0
        if gaps.any():
            gaps = np.maximum(gaps / -_mean_gap(gaps, sizes), -_WIDEST_GAP)

        code = (top * N_RUNGS + rung) * n_classes + others.argmax(axis=1)
        _, first, cell = np.unique(code, return_index=True, return_inverse=True)
        return cls(cell, top[first], rung[first].astype(np.intp), gaps, sizes)

    @property
    def cell_counts(self) -> FloatArray:
        """The number of rows in each cell."""
        return np.bincount(self.cell, self.sizes, len(self.ladder)).astype(float)

    @property
    def cell_gaps(self) -> FloatArray:
        """The mean of `row_gaps` in each cell, of shape (cells, classes)."""
        totals = summing(self.cell, len(self.ladder), self.sizes) @ self.row_gaps
        return np.asarray(totals / np.maximum(self.cell_counts, 1e-300)[:, None])

    @property
    def runner_up(self) -> IntArray:
        """Each cell's second class."""
        gaps = self.cell_gaps
        gaps[np.arange(len(gaps)), self.ladder] = -np.inf
        return np.asarray(gaps.argmax(axis=1))

    @property
    def height(self) -> FloatArray:
        """The normal score of each cell's rung."""
        return (self.rung - (N_RUNGS - 1) / 2) * RUNG_STEP

    def with_spare_cells(self) -> Ladders:
        """The same rows, with empty cells added; see `padded`."""
        return replace(self, ladder=padded(self.ladder), rung=padded(self.rung))


def _mean_gap(gaps: FloatArray, sizes: FloatArray | None) -> float:
    total, number = np.average([gaps.sum(axis=1), np.sum(gaps < 0, axis=1)], 1, sizes)
    return float(total / number) if number else -1.0


def padded(values: np.ndarray, filler: int = 0) -> np.ndarray:
    """Lengthen to a round size, so that data of about one size share a compiled model."""
    step = max(_LEAST_STEP, 2 ** len(values).bit_length() // 8)
    return np.pad(values, (0, -len(values) % step), constant_values=filler)


def tally(
    ladders: Ladders | None, pattern: IntArray, sizes: FloatArray | None = None
) -> tuple[IntArray, IntArray, FloatArray]:
    """Return the cell, the pattern and the number of rows of each pair that occurs."""
    cell = np.zeros_like(pattern) if ladders is None else ladders.cell
    n_patterns = int(pattern.max()) + 1
    pairs, pair = np.unique(cell * n_patterns + pattern, return_inverse=True)
    return pairs // n_patterns, pairs % n_patterns, np.bincount(pair, sizes).astype(float)
