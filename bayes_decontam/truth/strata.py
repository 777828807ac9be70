"""Rows that a model need not tell apart, and the imputation of their true classes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam._base.grouping import cross_table, group, in_order, summing
from bayes_decontam._base.limits import MANY_CLASSES
from bayes_decontam._base.shortlists import Shortlist
from bayes_decontam.data import UNVERIFIED
from bayes_decontam.truth import logit

_LARGE_BATCH = 12_000_000


@dataclass(frozen=True, eq=False)
class Strata:
    """Groups of items, which are rows, or else cells of rows with one label.

    Attributes
    ----------
    member : array of shape (items,)
        Each item's stratum.
    first : array of shape (strata,)
        The item that stands for each stratum.
    unverified : array of shape (strata,)
        The number of rows whose true class is unknown.
    known : array of shape (strata, true)
        The verified rows.
    """

    member: IntArray
    first: IntArray
    unverified: FloatArray
    known: FloatArray

    @classmethod
    def collect(
        cls,
        keys: Sequence[IntArray],
        verified: IntArray,
        sizes: FloatArray,
        n_true: int,
        *,
        along: FloatArray | None = None,
        run: int = 1,
    ) -> Self:
        """Group items, each of `sizes` rows, by their keys.

        With `along`, each group is sorted by it and cut into runs, for which the middle stands.
        """
        member, first = group(keys)
        if along is not None:
            order = in_order(member, along)
            starts = np.flatnonzero(np.diff(member[order], prepend=-1))
            place = np.arange(len(order)) - starts[member[order]]
            begins = place % run == 0
            member[order] = np.cumsum(begins) - 1
            starts = np.flatnonzero(begins)
            # A run of even length has two middles, which take turns.
            turn = np.arange(len(starts)) % 2
            ends = np.append(starts[1:], len(order)) - 1
            first = order[(starts + ends + turn) // 2]
        checked = verified != UNVERIFIED
        known = cross_table(
            member[checked], verified[checked], (len(first), n_true), sizes[checked]
        )
        return cls(member, first, np.bincount(member, sizes * ~checked), known)

    @property
    def sizes(self) -> FloatArray:
        """The number of rows in each stratum."""
        return np.asarray(self.unverified + self.known.sum(axis=1))


@dataclass(frozen=True, eq=False)
class Beliefs:
    """What a noise model holds about the true classes of the unverified rows, draw by draw.

    Attributes
    ----------
    strata : Strata
    typical : array of shape (strata, true)
        A central value of the probabilities.
    by_row : callable
        Returns that central value for every row, with shape (rows, true).
    draw : callable
        From a slice of the draws to P(true | stratum), with shape (strata, true, batch).
    n_draws, chains : int
        The chains are laid end to end.
    design_effect : float
    shortlist : Shortlist
        The classes that ``true`` runs over, by item. `tabulate` needs them to be all.
    """

    strata: Strata
    typical: FloatArray
    by_row: Callable[[], FloatArray]
    draw: Callable[[slice], FloatArray]
    n_draws: int
    chains: int
    design_effect: float
    shortlist: Shortlist

    def batches(self) -> Iterator[FloatArray]:
        """All the draws, a few at a time."""
        # Drawn one by one, the terms of many classes would be read from memory again for each.
        most = _LARGE_BATCH if self.typical.shape[1] > MANY_CLASSES else logit.BATCH_ENTRIES
        return map(self.draw, logit.batches(self.n_draws, self.typical.size, most))

    def mean(self) -> FloatArray:
        """The posterior mean of P(true | row), with shape (rows, true)."""
        total = sum(batch.sum(axis=2) for batch in self.batches())
        factor, probabilities = total / (self.typical + logit.TINY), self.by_row()
        for at in logit.batches(*probabilities.shape):
            moved = probabilities[at] * factor[self.strata.member[at]] + logit.TINY
            probabilities[at] = moved / moved.sum(axis=1, keepdims=True)
        return probabilities

    def labellings(self, verified: IntArray, rng: np.random.Generator) -> Iterator[IntArray]:
        """The true class of every row, once for each draw. Each row moves as its stratum does."""
        by_class = np.ascontiguousarray(self.by_row().T)
        member, checked = self.strata.member, np.flatnonzero(verified != UNVERIFIED)
        for batch in self.batches():
            for probabilities in batch.transpose(2, 1, 0):
                factor = (probabilities / (self.typical.T + logit.TINY)).astype(np.float32)
                reached = np.cumsum(by_class * factor[:, member], axis=0)
                marks = rng.random(len(member), dtype=np.float32) * reached[-1]
                true = self.shortlist.pick((reached[:-1] <= marks).sum(axis=0), rng)
                true[checked] = verified[checked]
                yield true

    def tabulate(
        self,
        keys: Sequence[IntArray],
        n_values: int,
        rng: np.random.Generator,
        *,
        population: bool = False,
        advance: Callable[[int], object] = lambda _: None,
    ) -> FloatArray:
        """Impute the true classes and count them against each key, which the strata respect.

        Returns an array of shape (draws, keys, key's value, true). All keys share each
        imputation, so differences between them are paired. With `population`, a Bayesian
        bootstrap adds the chance in which rows were collected. `advance` is told of the draws
        as they are done.
        """
        n_true, effect = self.typical.shape[1], self.design_effect
        keys = [key[self.strata.first] for key in keys]
        # Strata that lean to the same class are imputed together, which adds little variance.
        sure = (self.typical.max(axis=1) > 0.8).astype(np.int8)
        pool, first = group([*keys, self.typical.argmax(axis=1), sure])
        pooling = summing(pool, len(first), self.strata.unverified)
        sizes = np.bincount(pool, self.strata.unverified)
        known = summing(pool, len(first)) @ self.strata.known
        independent = np.maximum(np.round(sizes / effect), 1).astype(np.int64)
        by_key = sparse.vstack([summing(key[first], n_values) for key in keys], format="csr")

        tables = []
        for probabilities in self.batches():
            pooled = pooling @ probabilities.reshape(len(pool), -1)
            pooled = pooled.reshape(len(first), n_true, -1).transpose(0, 2, 1)
            shares = pooled / (pooled.sum(axis=2, keepdims=True) + logit.TINY) * (1 - 1e-12)
            imputed = rng.multinomial(independent[:, None], shares)
            counts = imputed * (sizes / independent)[:, None, None] + known[:, None, :]
            if population:
                counts = rng.gamma(counts / effect, effect)
            table = by_key @ counts.reshape(len(first), -1)
            tables.append(table.reshape(len(keys), n_values, -1, n_true).transpose(2, 0, 1, 3))
            advance(len(tables[-1]))
        return np.concatenate(tables)
