"""Word counts pooled into cells of words and groups of documents.

Each occurrence of a word plays the part of a row, and its document that of the row's sample. As
with rows, an occurrence is placed by a fit to the other folds, so that a word which happened to
fall in few documents does not pass for an anchor.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import orthogonal_procrustes
from scipy.sparse import coo_array
from scipy.sparse.linalg import aslinearoperator, svds

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam.cells.ladders import rung_edges
from bayes_decontam.demixing import simplex

N_FOLDS = 5
_LEAST_GROUPS = 24
_CLUSTERS_PER_TOPIC = 8
# The lower half of a ladder is common words, all equally mixed, so it makes a single rung.
_LOWEST_EDGE = -0.5
# Only about the top tenth of a ladder is near its corner.
_CORNER_EDGE = 1.3
# Added to each word's and document's total, so that the rarest do not decide the axes.
_PSEUDOCOUNT = 10.0


@dataclass(frozen=True, eq=False, repr=False)
class Pools:
    """Three margins of the counts by (document, word, cell, group).

    Attributes
    ----------
    counts : array of shape (ladder, rung, group)
    by_word : array of shape (word, group)
    by_document : array of shape (document, ladder * rung)
    z : array of shape (rung,)
        The normal score of each rung.
    dispersion : float
        The variance of the counts over a multinomial's; above 1 when words come in bursts.
    """

    counts: IntArray
    by_word: IntArray
    by_document: IntArray
    z: FloatArray
    dispersion: float


def pool(counts: Any, n_topics: int, rng: np.random.Generator) -> Pools:
    """Pool a sparse table of counts by (document, word)."""
    n_documents, n_words = counts.shape
    frequency, entries = counts.sum(axis=0), counts.tocoo()
    dispersion = _dispersion(counts, n_topics, rng)
    folds = _split(entries, dispersion, rng)
    others = (coo_array((entries.data - fold, entries.coords), counts.shape) for fold in folds)
    maps = [_Correspondence(table, n_topics - 1, rng) for table in others]
    documents = _aligned([each.documents for each in maps], counts.sum(axis=1))
    words = _aligned([each.words for each in maps], frequency)

    used = frequency > 0
    corners = simplex.find_corners(
        words.mean(axis=0)[used], _CLUSTERS_PER_TOPIC * n_topics, _CORNER_EDGE, rng, frequency[used]
    )
    edges = rung_edges(used.sum() / n_topics)
    edges = edges[edges > _LOWEST_EDGE]
    n_cells, n_groups = n_topics * (len(edges) + 1), max(_LEAST_GROUPS, 3 * n_topics)
    if n_documents <= n_groups:
        n_groups, groups = n_documents, [np.arange(n_documents)] * N_FOLDS
    else:
        group_centres = simplex.cluster_centres(documents.mean(axis=0), n_groups, rng)
        groups = [simplex.nearest(positions, group_centres) for positions in documents]

    pooled = np.zeros((n_cells, n_groups), dtype=np.int64)
    by_word = np.zeros((n_words, n_groups), dtype=np.int64)
    by_document = np.zeros((n_documents, n_cells), dtype=np.int64)
    for fold, positions, group in zip(folds, words, groups, strict=True):
        cell = simplex.place(simplex.barycentric(positions, corners), edges, frequency)
        np.add.at(pooled, (cell[entries.col], group[entries.row]), fold)
        np.add.at(by_word, (entries.col, group[entries.row]), fold)
        np.add.at(by_document, (entries.row, cell[entries.col]), fold)
    by_rung = pooled.reshape(n_topics, -1, n_groups)
    return Pools(by_rung, by_word, by_document, simplex.rung_scores(edges), dispersion)


class _Correspondence:
    """Correspondence analysis of a sparse table, which draws rare rows and columns to the middle.

    Attributes
    ----------
    documents, words : arrays of shape (documents, axes) and (words, axes)
    misfit : float
        Pearson's statistic of what the axes leave, over the whole statistic's mean by chance.
    """

    def __init__(self, table: Any, n_axes: int, rng: np.random.Generator) -> None:
        total, lengths, frequency = max(table.sum(), 1), table.sum(axis=1), table.sum(axis=0)
        row_scale, column_scale = np.sqrt(lengths + _PSEUDOCOUNT), np.sqrt(frequency + _PSEUDOCOUNT)
        scaled = (table / row_scale[:, None] / column_scale).tocsr()
        rows, columns = lengths / row_scale, frequency / column_scale / total
        inertia = (
            (scaled**2).sum() - 2 * rows @ scaled @ columns + (rows @ rows) * (columns @ columns)
        )
        if inertia < 1e-12:
            # ARPACK cannot start on a table whose documents are exactly alike.
            left, strength, right = np.zeros((len(rows), 1)), np.zeros(n_axes), np.zeros((1, 1))
        else:
            expected = aslinearoperator(rows[:, None]) @ aslinearoperator(columns[None, :])
            left, strength, right = svds(aslinearoperator(scaled) - expected, n_axes, rng=rng)

        # On an axis of this strength, 1 / strength² occurrences carry as much noise as signal.
        noise = 1 / (strength**2 + 1e-12)
        stretch = np.sqrt(total) * strength
        self.documents = stretch * left * row_scale[:, None] / (lengths[:, None] + noise)
        self.words = stretch * right.T * column_scale[:, None] / (frequency[:, None] + noise)
        by_chance = np.sum(rows / row_scale) * np.sum(columns / column_scale)
        self.misfit = float((inertia - strength @ strength) / max(by_chance, 1e-12))


def _dispersion(counts: Any, n_topics: int, rng: np.random.Generator) -> float:
    """Estimate the dispersion from what the topics leave; with nothing left, assume none."""
    in_use = np.array([np.count_nonzero(counts.sum(axis=axis)) for axis in (0, 1)])
    freedom = np.prod(1 - n_topics / in_use)
    if freedom == 0:
        return 1.0
    return max(1.0, float(_Correspondence(counts, n_topics - 1, rng).misfit / freedom))


def _split(entries: Any, dispersion: float, rng: np.random.Generator) -> list[IntArray]:
    """Deal each count out among the folds, so that the parts are independent.

    For Poisson counts that takes even chances. For negative binomial ones it takes Dirichlet
    chances, which tend to keep a burst in one fold.
    """
    expected = entries.sum(axis=1)[entries.row] / entries.sum() * entries.sum(axis=0)[entries.col]
    concentration = expected / max(dispersion - 1, 1e-6) / N_FOLDS
    left, parts = entries.data, []
    for later_folds in range(N_FOLDS - 1, 0, -1):
        parts.append(rng.binomial(left, rng.beta(concentration, later_folds * concentration)))
        left = left - parts[-1]
    return [*parts, left]


def _aligned(maps: list[FloatArray], weights: FloatArray) -> FloatArray:
    """Rotate each fold's positions on to the first fold's, since axes have no sign or order."""
    root = np.sqrt(weights)[:, None]
    return np.stack([each @ orthogonal_procrustes(root * each, root * maps[0])[0] for each in maps])
