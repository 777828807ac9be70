"""Imputed classes, counted against labels or predictions, however many the classes."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam._base.grouping import cross_table, summing
from bayes_decontam._base.shortlists import EMPTY
from bayes_decontam._base.verdicts import InputError
from bayes_decontam.data import UNVERIFIED, Data
from bayes_decontam.truth.strata import Beliefs

_MOST_VALUES = 40_000


class Margins(NamedTuple):
    """What is needed of a table that counts rows by slice, by a key's class and by true class.

    Attributes
    ----------
    hits, named, true : arrays of shape (draws, keys, slice, class)
        The diagonal, and the totals by the key's class and by true class. Keys may share `true`.
    table : array of shape (draws, keys, class, true), or None
        Over all the slices. On shortlists it is too large to hold.
    rivals : array of shape (draws, class, rival), or None
        On shortlists, the entries that were asked for, of the first key's table.
    """

    hits: FloatArray
    named: FloatArray
    true: FloatArray
    table: FloatArray | None = None
    rivals: FloatArray | None = None


def against_labels(data: Data, keys: Sequence[IntArray]) -> Margins:
    """One draw, in which every label is right."""
    rows, n_true = data.rows, len(data.true_classes)
    part = 0 * rows.given if rows.slice is None else rows.slice
    shape = data.n_slices, n_true
    hits = [cross_table(part, key, shape, rows.sizes * (key == rows.given)) for key in keys]
    named = [cross_table(part, key, shape, rows.sizes) for key in keys]
    true = cross_table(part, rows.given, shape, rows.sizes)
    found = Margins(np.array([hits]), np.array([named]), true[None, None])
    if data.shortlisted:
        return found
    table = [cross_table(key, rows.given, (n_true, n_true), rows.sizes) for key in keys]
    return found._replace(table=np.array([table]))


def check_size(data: Data, n_keys: int = 1) -> None:
    """Refuse more totals than a draw on shortlists should hold."""
    size = n_keys * data.n_slices * len(data.true_classes)
    if data.shortlisted and size > _MOST_VALUES:
        raise InputError(
            f"Classes times slices times classifiers make {size:,} totals, and the limit is "
            f"{_MOST_VALUES:,}. Merge some slices, or pass fewer classifiers."
        )


def margins(
    data: Data,
    beliefs: Beliefs,
    keys: Sequence[IntArray],
    rng: np.random.Generator,
    *,
    rivals: IntArray | None = None,
    population: bool = False,
    advance: Callable[[int], object] = lambda _: None,
) -> Margins:
    """As `Beliefs.tabulate`, by slice. `rivals`, of shape (class, rival), names true classes."""
    if data.shortlisted:
        return _on_shortlists(data, beliefs, keys, rng, rivals, population, advance)
    n_true = beliefs.typical.shape[1]
    part = 0 if data.rows.slice is None else data.rows.slice.astype(np.intp)
    by_slice = [part * n_true + key.astype(np.intp) for key in keys]
    tables = beliefs.tabulate(
        by_slice, data.n_slices * n_true, rng, population=population, advance=advance
    ).reshape(-1, len(keys), data.n_slices, n_true, n_true)
    hits = np.diagonal(tables, axis1=3, axis2=4)
    return Margins(hits, tables.sum(axis=4), tables.sum(axis=3), tables.sum(axis=2))


def _on_shortlists(
    data: Data,
    beliefs: Beliefs,
    keys: Sequence[IntArray],
    rng: np.random.Generator,
    rivals: IntArray | None,
    population: bool,
    advance: Callable[[int], object],
) -> Margins:
    check_size(data, len(keys))
    rows, strata, effect = data.rows, beliefs.strata, data.design_effect
    shortlist, checked = beliefs.shortlist, np.flatnonzero(rows.verified != UNVERIFIED)
    shares, n_true, n_slices = shortlist.shares, len(shortlist.shares), data.n_slices
    # An entry is one column of a stratum, or one verified row.
    row = np.append(np.repeat(strata.first, beliefs.typical.shape[1]), checked)
    true = np.append(shortlist.classes[strata.first], rows.verified[checked]).astype(np.intp)
    part = 0 * row if rows.slice is None else rows.slice[row].astype(np.intp)

    def by_class(classes: IntArray, counted: FloatArray | None = None) -> sparse.csr_array:
        return summing(part * n_true + classes, n_slices * n_true, counted)

    named = [key[row].astype(np.intp) for key in keys]
    rivals = np.empty((n_true, 0), dtype=np.intp) if rivals is None else rivals
    entry, rank = np.nonzero(rivals[named[0]] == true[:, None])
    at = named[0][entry] * rivals.shape[1] + rank, entry
    sums = [
        sparse.vstack([by_class(each, 1.0 * (each == true)) for each in named], format="csr"),
        sparse.vstack([by_class(each) for each in named], format="csr"),
        by_class(np.maximum(true, 0), 1.0 * (true != EMPTY)),
        sparse.csr_array((np.ones(len(entry)), at), (rivals.size, len(row))),
        summing(part, n_slices, 1.0 * (true == EMPTY)),
    ]
    independent = np.maximum(np.round(strata.unverified / effect), 1).astype(np.int64)
    batches = []
    for probabilities in beliefs.batches():
        chances = probabilities.transpose(2, 0, 1).astype(float)
        chances *= (1 - 1e-12) / chances.sum(axis=2, keepdims=True)
        imputed = rng.multinomial(independent, chances) * (strata.unverified / independent)[:, None]
        known = np.tile(rows.sizes[checked], (len(imputed), 1))
        counts = np.hstack([imputed.reshape(len(imputed), -1), known]).T
        if population:
            counts = rng.gamma(counts / effect, effect)
        batches.append([(each @ counts).T.astype(np.float32) for each in sums])
        advance(len(imputed))
    hits, totals, by_true, by_rival, rest = map(np.vstack, zip(*batches, strict=True))
    # The rest fall on the classes by their shares, and by chance.
    scattered = rng.gamma(rest[..., None] * shares / effect + 1e-3)
    scattered *= rest[..., None] / (scattered.sum(axis=2, keepdims=True) + 1e-300)
    shape = len(hits), -1, n_slices, n_true
    return Margins(
        hits.reshape(shape).astype(float),
        totals.reshape(shape).astype(float),
        by_true.reshape(shape) + scattered[:, None],
        rivals=by_rival.reshape(len(hits), *rivals.shape).astype(float),
    )
