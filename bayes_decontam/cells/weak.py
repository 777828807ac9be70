"""The cells of crowds and partial labels, and the distinct pairs of cell and evidence."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam.cells.ladders import cut_ladders

RUNG_EDGES = np.linspace(-2.25, 2.25, 10)
RUNG_STEP = float(RUNG_EDGES[1] - RUNG_EDGES[0])
N_RUNGS = len(RUNG_EDGES) + 1
# Below this a score says only that the scorer never met the class or rounded it away.
SCORE_FLOOR = 1e-7
# In units of the mean gap. An outlier could otherwise round a probability down to zero.
_WIDEST_GAP = 10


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
    """

    cell: IntArray
    ladder: IntArray
    rung: IntArray
    row_gaps: FloatArray

    @classmethod
    def from_scores(cls, scores: FloatArray) -> Ladders:
        """Place rows by probabilities of shape (rows, classes), which need not be calibrated."""
        n_rows, n_classes = scores.shape
        top = scores.argmax(axis=1)
        others = np.log(np.maximum(scores, SCORE_FLOOR, dtype=float))
        others[np.arange(n_rows), top] = -np.inf

        _, rung = cut_ladders(top, -logsumexp(others, axis=1), n_classes, RUNG_EDGES)

        gaps = others - others.max(axis=1, keepdims=True)
        gaps[np.arange(n_rows), top] = 0
        if gaps.any():
            gaps = np.maximum(gaps / -gaps[gaps < 0].mean(), -_WIDEST_GAP)

        code = (top * N_RUNGS + rung) * n_classes + others.argmax(axis=1)
        _, first, cell = np.unique(code, return_index=True, return_inverse=True)
        return cls(cell, top[first], rung[first].astype(np.intp), gaps)

    @property
    def cell_counts(self) -> IntArray:
        """The number of rows in each cell."""
        return np.bincount(self.cell)

    @property
    def cell_gaps(self) -> FloatArray:
        """The mean of `row_gaps` in each cell, of shape (cells, classes)."""
        return pd.DataFrame(self.row_gaps).groupby(self.cell).mean().to_numpy()


def tally(ladders: Ladders | None, pattern: IntArray) -> tuple[IntArray, IntArray, IntArray]:
    """Return the cell, the pattern and the number of rows of each pair that occurs."""
    cell = np.zeros_like(pattern) if ladders is None else ladders.cell
    n_patterns = int(pattern.max()) + 1
    pairs, counts = np.unique(cell * n_patterns + pattern, return_counts=True)
    return pairs // n_patterns, pairs % n_patterns, counts
