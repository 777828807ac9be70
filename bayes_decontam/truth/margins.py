"""Imputed classes on shortlists, counted without a table of classes by classes."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam._base.grouping import cross_table, summing
from bayes_decontam._base.progress import progress
from bayes_decontam._base.shortlists import EMPTY
from bayes_decontam._base.verdicts import InputError
from bayes_decontam.data import UNVERIFIED, Data
from bayes_decontam.truth.classes import TrueClasses
from bayes_decontam.truth.classifiers import Classifier
from bayes_decontam.truth.strata import Beliefs

_MOST_VALUES = 40_000
_EVALUATED_DRAWS = 200


class Margins(NamedTuple):
    """What is needed of a table that counts rows by a key's class and by their true class.

    Attributes
    ----------
    hits, named : arrays of shape (draws, keys, slice, class)
        The diagonal, and the totals by the key's class.
    true : array of shape (draws, 1, slice, class)
        The totals by true class.
    rivals : array of shape (draws, class, rival)
        The entries that were asked for, of the first key's table.
    """

    hits: FloatArray
    named: FloatArray
    true: FloatArray
    rivals: FloatArray

    def measures(self, by_slice: bool) -> dict[str, FloatArray]:
        """What `evaluation.measures` gives, but for the confusion matrix."""
        found = _measures(*(each.sum(axis=2) for each in self[:3]))
        if by_slice:
            found |= {f"{name}_by": each for name, each in _measures(*self[:3]).items()}
        return found


def _measures(hits: FloatArray, named: FloatArray, true: FloatArray) -> dict[str, FloatArray]:
    total = named.sum(axis=-1, keepdims=True) + 1e-300
    # A class with no rows in a draw is given the predictions of all the rows.
    recall = np.where(true > 1e-9, np.minimum(hits / (true + 1e-300), 1), named / total)
    return {
        "risk": 1 - recall,
        "accuracy": np.minimum(hits.sum(axis=-1) / total[..., 0], 1),
        "precision": hits / np.maximum(named, 1e-300),
        "recall": recall,
        "f1": 2 * hits / np.maximum(named + true, 1e-300),
    }


def against_labels(data: Data, keys: Sequence[IntArray]) -> Margins:
    """One draw, in which every label is right."""
    rows = data.rows
    part = 0 * rows.given if rows.slice is None else rows.slice
    shape = 1 if data.slices is None else len(data.slices), len(data.true_classes)
    hits = [cross_table(part, key, shape, rows.sizes * (key == rows.given)) for key in keys]
    named = [cross_table(part, key, shape, rows.sizes) for key in keys]
    true = cross_table(part, rows.given, shape, rows.sizes)
    return Margins(np.array([hits]), np.array([named]), true[None, None], np.empty((1, 0, 0)))


def check_size(data: Data, n_keys: int = 1) -> None:
    """Refuse more totals than a draw should hold."""
    n_slices = 1 if data.slices is None else len(data.slices)
    if (size := n_keys * n_slices * len(data.true_classes)) > _MOST_VALUES:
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
    """As `Beliefs.tabulate`. `rivals`, of shape (class, rival), names true classes."""
    check_size(data, len(keys))
    rows, strata, effect = data.rows, beliefs.strata, data.design_effect
    shortlist, checked = beliefs.shortlist, np.flatnonzero(rows.verified != UNVERIFIED)
    shares, n_true = shortlist.shares, len(shortlist.shares)
    n_slices = 1 if data.slices is None else len(data.slices)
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
        by_rival.reshape(len(hits), *rivals.shape).astype(float),
    )


def listed_evaluation(
    truth: TrueClasses,
    classifiers: Sequence[Classifier],
    rng: np.random.Generator,
    population: bool,
) -> tuple[dict[str, FloatArray], dict[str, FloatArray]]:
    """The measures of predicted classes: draw by draw, and against the labels."""
    data, keys = truth.data, [each.predicted for each in classifiers]
    check_size(data, len(keys))
    beliefs = truth.beliefs(_EVALUATED_DRAWS, rng, classifiers=classifiers)
    with progress(beliefs.n_draws, "Imputing classes", truth.progressbar) as bar:
        found = margins(data, beliefs, keys, rng, population=population, advance=bar.update)
    naive = against_labels(data, keys).measures(data.slices is not None)
    return found.measures(data.slices is not None), {name: each[0] for name, each in naive.items()}
