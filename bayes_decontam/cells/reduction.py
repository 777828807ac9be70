"""The steps from raw scores to counts, shared by one process and a Dask cluster.

Cells and checks need only a sample of the rows; counting then goes chunk by chunk.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from bayes_decontam._base.arrays import FloatArray, IntArray, own_rng
from bayes_decontam.cells.ladders import Cells
from bayes_decontam.inputs.containers import row_chunks
from bayes_decontam.inputs.duplicates import design_effect
from bayes_decontam.inputs.weights import Weights

_ROWS_SEARCHED_FOR_COPIES = 50_000


class Clustered(NamedTuple):
    """Rows with the number of the cluster that each belongs to, out of `scale` times as many."""

    clusters: IntArray
    scores: FloatArray
    given: IntArray
    scale: float = 1.0


def sample_positions(n_rows: int, n_classes: int) -> IntArray:
    """The sorted positions of the rows that cut the ladders: all, unless there are very many.

    No seed enters, so that two fits of the same scores share their cells.
    """
    size = min(max(n_rows // 10, 200_000), 1_000_000, max(20_000_000 // n_classes, 50 * n_classes))
    if n_rows <= size:
        return np.arange(n_rows)
    # One row from each stretch serves sorted rows better than a simple random sample.
    starts = np.linspace(0, n_rows, size + 1).astype(np.int64)
    return own_rng(0).integers(starts[:-1], starts[1:])


def copy_sample(keys: IntArray, n_rows: int) -> IntArray:
    """Positions picked by their keys, so that a row's copies are picked with it.

    `keys` may be those of a part of the `n_rows` rows.
    """
    one_in = -(-n_rows // _ROWS_SEARCHED_FOR_COPIES)
    picked = np.flatnonzero(keys <= np.iinfo(np.uint64).max // one_in)
    # Only a vast tie picks far more than its share, and ties are not copies.
    return picked if len(picked) <= 5 * len(keys) / one_in + 1000 else picked[:0]


def fit_cells(
    scores: FloatArray, given: IntArray, n_rows: int, clusterings: Iterable[Clustered]
) -> tuple[Cells, float]:
    """Return cells as fine as the independent rows warrant, and the design effect.

    `scores` and `given` are a sample of the `n_rows` rows.
    """
    cells = Cells.fit(scores, given, n_rows)
    effect = max(_design_effect(cells, rows) for rows in clusterings)
    if effect > 1:
        cells = Cells.fit(scores, given, round(n_rows / effect))
    return cells, effect


def calibrate_and_count(
    cells: Cells, scores: FloatArray, given: IntArray
) -> tuple[IntArray, IntArray, IntArray]:
    """Overwrite raw scores with calibrated ones; return the ladders, the rungs and the counts."""
    ladder, rung = np.empty(len(given), np.int16), np.empty(len(given), np.int8)
    counts = cells.count(ladder[:0], rung[:0], given[:0])
    for rows in row_chunks(*scores.shape):
        scores[rows] = calibrated = cells.calibration(scores[rows])
        ladder[rows], rung[rows] = cells.place(calibrated)
        counts += cells.count(ladder[rows], rung[rows], given[rows])
    return ladder, rung, counts


def weighting_effect(weights: Weights, given: IntArray, ladder: IntArray, z: FloatArray) -> float:
    """By how much the weights inflate the variance of a count.

    They may be heavier in one label, or among the surest rows of a ladder, where they cost most.
    """
    effect = weights.variance_factor
    for part, mass in (given, weights.mass), (ladder, weights.mass * (z > 0.5)):
        total, squares = np.bincount(part, mass), np.bincount(part, mass * weights.weight)
        local = squares[total > 0] / total[total > 0]
        effect = max(effect, float(np.quantile(local, 0.9)) if len(local) else 1)
    return effect


def _design_effect(cells: Cells, rows: Clustered) -> float:
    n_clusters = np.count_nonzero(np.bincount(rows.clusters))
    if n_clusters >= 0.999 * len(rows.clusters):
        return 1.0
    scores = rows.scores.copy()
    ladder, rung, _ = calibrate_and_count(cells, scores, rows.given)
    cell = ladder.astype(np.intp) * cells.n_rungs + rung
    return 1 + (design_effect(rows.clusters, rows.given, scores, cell) - 1) * rows.scale
