"""Rows that a model cannot tell apart, and the imputation of their true classes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam._base.grouping import cross_table, group, summing
from bayes_decontam.data import UNVERIFIED


@dataclass(frozen=True, eq=False)
class Strata:
    """Groups of rows with the same label, ladder, level and predictions.

    Attributes
    ----------
    given, ladder : arrays of shape (strata,)
    level : array of shape (strata,)
        The rung, or the level of doubt about the label.
    predictions : list of arrays of shape (strata,)
    unverified : array of shape (strata,)
        The number of rows whose true class is unknown.
    known : array of shape (strata, true)
        The verified rows.
    member : array of shape (items,)
        The stratum of each row or cell that the strata were made from.
    """

    given: IntArray
    ladder: IntArray
    level: IntArray
    predictions: list[IntArray]
    unverified: FloatArray
    known: FloatArray
    member: IntArray

    @classmethod
    def collect(
        cls,
        given: IntArray,
        ladder: IntArray,
        level: IntArray,
        predictions: Sequence[IntArray],
        verified: IntArray,
        sizes: FloatArray,
        n_classes: int,
    ) -> "Strata":
        """Group items that hold `sizes` rows each. A verified item is a single row."""
        member, first = group([given, ladder, level, *predictions])
        checked = verified != UNVERIFIED
        return cls(
            given[first].astype(np.intp),
            ladder[first].astype(np.intp),
            level[first].astype(np.intp),
            [predicted[first].astype(np.intp) for predicted in predictions],
            np.bincount(member, sizes * ~checked),
            cross_table(member[checked], verified[checked], (len(first), n_classes)),
            member,
        )

    @property
    def sizes(self) -> FloatArray:
        """The number of rows in each stratum."""
        return np.asarray(self.unverified + self.known.sum(axis=1))


@dataclass(frozen=True, eq=False)
class Beliefs:
    """What a noise model holds about the true classes of the unverified rows.

    Attributes
    ----------
    strata : Strata
    typical : array of shape (strata, true)
        A central value of the probabilities.
    draws : iterable of arrays of shape (strata, true, batch)
        Posterior draws of P(true | stratum), to be read once.
    """

    strata: Strata
    typical: FloatArray
    draws: Iterable[FloatArray]

    def tabulate(
        self,
        keys: Sequence[IntArray],
        design_effect: float,
        rng: np.random.Generator,
        *,
        population: bool = False,
        advance: Callable[[int], object] = lambda _: None,
    ) -> FloatArray:
        """Impute the true classes and count them against each key, a class for each stratum.

        Returns an array of shape (draws, keys, key's class, true). All keys share each
        imputation, so differences between them are paired. With `population`, a Bayesian
        bootstrap adds the chance in which rows were collected. `advance` is told of the draws
        as they are done.
        """
        n_classes = self.typical.shape[1]
        # Strata that lean to the same class are imputed together, which adds little variance.
        pool, first = group([*keys, self.typical.argmax(axis=1)])
        pooling = summing(pool, len(first), self.strata.unverified)
        sizes = np.bincount(pool, self.strata.unverified)
        known = summing(pool, len(first)) @ self.strata.known
        independent = np.maximum(np.round(sizes / design_effect), 1).astype(np.int64)
        by_key = sparse.vstack([summing(key[first], n_classes) for key in keys], format="csr")

        tables = []
        for probabilities in self.draws:
            pooled = pooling @ probabilities.reshape(len(pool), -1)
            pooled = pooled.reshape(len(first), n_classes, -1).transpose(0, 2, 1)
            shares = pooled / np.maximum(sizes, 1)[:, None, None] * (1 - 1e-12)
            imputed = rng.multinomial(independent[:, None], shares)
            counts = imputed * (sizes / independent)[:, None, None] + known[:, None, :]
            if population:
                counts = rng.gamma(counts / design_effect, design_effect)
            table = by_key @ counts.reshape(len(first), -1)
            tables.append(table.reshape(len(keys), n_classes, -1, n_classes).transpose(2, 0, 1, 3))
            advance(len(tables[-1]))
        return np.concatenate(tables)
