"""The error that comes of holding only a sample of the rows, as a fit from Dask collections does.

The draws are dealt among bootstrap replicates of the sample, so an interval holds this error too.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, repeat
from typing import Any

import numpy as np

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam._base.grouping import summing
from bayes_decontam.data import Rows
from bayes_decontam.data.sample import NAMED, SampleIndex
from bayes_decontam.truth.classes import TrueClasses
from bayes_decontam.truth.classifiers import Classifier
from bayes_decontam.truth.strata import Beliefs

# The replicates hold this many probabilities in all, within the bounds on their number.
_MOST_ENTRIES, _FEWEST_REPLICATES, _MOST_REPLICATES = 30_000_000, 12, 48


@dataclass(frozen=True, eq=False)
class _Resampled(Beliefs):
    """Beliefs whose draws take the replicates in turn.

    Attributes
    ----------
    sizes : array of shape (replicates, lines)
        The rows that each line stands for.
    gained : array of shape (replicates, strata)
        By how many rows that makes each of the beliefs' strata larger.
    """

    sizes: FloatArray
    gained: FloatArray

    def tabulate(
        self, keys: Sequence[IntArray], n_values: int, rng: np.random.Generator, **options: Any
    ) -> FloatArray:
        tables = super().tabulate(keys, n_values, rng, **options)
        by_key = [summing(key[self.strata.first], n_values) for key in keys]
        for replicate, gained in enumerate(self.gained):
            moved = [each @ (gained[:, None] * self.typical) for each in by_key]
            tables[replicate :: len(self.gained)] += np.stack(moved)
        return np.maximum(tables, 0, out=tables)


def sampled_beliefs(
    truth: TrueClasses,
    most_draws: int,
    rng: np.random.Generator,
    classifiers: Sequence[Classifier],
) -> Beliefs:
    """`truth.beliefs`, with the error of the sample if the rows are one."""
    rows = truth.data.rows

    def typical_given(sizes: FloatArray) -> FloatArray:
        data = replace(truth.data, rows=replace(rows, frequency=sizes))
        other = TrueClasses(data, truth.first, truth.assumptions, truth.sampling)
        return other.beliefs(most_draws, rng, classifiers=classifiers).typical

    beliefs = truth.beliefs(most_draws, rng, classifiers=classifiers)
    # That model fits a tilt to the labels, which magnifies the sample's error as it undoes theirs.
    refit = typical_given if truth.noise == "class-conditional" else None
    return with_sampling_error(beliefs, rows, rng, refit)


def with_sampling_error(
    beliefs: Beliefs,
    rows: Rows,
    rng: np.random.Generator,
    refit: Callable[[FloatArray], FloatArray] | None = None,
) -> Beliefs:
    """Beliefs about these rows. `refit` gives the central probabilities for other line sizes."""
    if not isinstance(rows.index, SampleIndex) or rows.frequency is None:
        return beliefs
    n = int(np.clip(_MOST_ENTRIES // beliefs.typical.size, _FEWEST_REPLICATES, _MOST_REPLICATES))
    own = rows.sizes.astype(float)
    sizes = np.array([_bootstrap(rows.index, own, rng) for _ in range(n)])
    gained = np.array([np.bincount(beliefs.strata.member, each - own) for each in sizes])
    parts = vars(beliefs).copy()
    # No stratum gains a row where the sample was stratified as finely as the beliefs are.
    if refit is not None and np.abs(gained).max() > 0.01:
        factors = np.empty((*beliefs.typical.shape, n), np.float32)
        for replicate, each in enumerate(sizes):
            factors[..., replicate] = (refit(each) + 1e-20) / (beliefs.typical + 1e-20)

        def draw(at: slice) -> FloatArray:
            moved = beliefs.draw(at) * factors[..., np.arange(beliefs.n_draws)[at] % n]
            return np.asarray(moved / moved.sum(axis=1, keepdims=True))

        parts["draw"] = draw
    return _Resampled(**parts, sizes=sizes, gained=gained)


def sizes_by_draw(beliefs: Beliefs, rows: Rows) -> Iterator[FloatArray]:
    """The rows that each line stands for, in one draw after another."""
    if isinstance(beliefs, _Resampled):
        return cycle(beliefs.sizes)
    return repeat(rows.sizes.astype(float))


def _bootstrap(index: SampleIndex, sizes: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Each stratum keeps its exact size, and one that is held whole stays as it is."""
    stratum = index.stratum - NAMED
    n_lines = np.bincount(stratum)[stratum]
    # Lines differ from their own mean by less than from their stratum's.
    variance = np.maximum(1 - 1 / sizes, 1e-12) * n_lines / np.maximum(n_lines - 1, 1)
    drawn = sizes * (rng.gamma(1 / variance, variance) + 1e-12)
    held, wanted = (np.bincount(stratum, each)[stratum] for each in (drawn, sizes))
    return np.asarray(drawn * wanted / held)
