"""The classes that each row may belong to: all of them or, where they are very many, a few."""

from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Self

import numpy as np

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam._base.grouping import cross_table, summing

EMPTY = -1
_REDRAWS = 20


@dataclass(frozen=True, eq=False, repr=False)
class Shortlist:
    """The classes that each item may well belong to, and a last column for all the rest.

    Probabilities that go with it have the shape of `classes`. The last column's is that of the
    rest together.

    Attributes
    ----------
    classes : array of shape (items, columns)
        `EMPTY` in the last column, and wherever an item has fewer classes than columns.
    shares : array of shape (classes,)
        In proportion to which the rest divide what falls to them.
    """

    classes: IntArray
    shares: FloatArray

    @classmethod
    def of(cls, wanted: IntArray, n_listed: int, shares: FloatArray) -> Self:
        """List each item's first distinct classes in `wanted`, of shape (items, any)."""
        listed = np.full((len(wanted), n_listed + 1), EMPTY, dtype=np.int16)
        filled = np.zeros(len(wanted), dtype=np.intp)
        for column in wanted.T:
            new = np.flatnonzero((listed != column[:, None]).all(axis=1) & (filled < n_listed))
            listed[new, filled[new]] = column[new]
            filled[new] += 1
        return cls(listed, shares)

    def take(self, at: IntArray | slice) -> "Shortlist":
        """The lists of some of the items."""
        return Shortlist(self.classes[at], self.shares)

    @cached_property
    def sizes(self) -> FloatArray:
        """How many classes each column stands for."""
        sizes = (self.classes != EMPTY).astype(np.float32)
        sizes[:, -1] = len(self.shares) - sizes.sum(axis=1)
        return np.asarray(sizes)

    def column(self, classes: IntArray, at: IntArray | None = None) -> IntArray:
        """The column of one class for each item, or for each of the items `at`."""
        found = (self.classes if at is None else self.classes[at]) == classes[:, None]
        found[:, -1] = True
        return np.asarray(found.argmax(axis=1))

    def each(self, probabilities: FloatArray) -> FloatArray:
        """The mean probability of a column's classes."""
        return np.asarray(probabilities / np.maximum(self.sizes, 1))

    def gather(self, table: FloatArray) -> FloatArray:
        """From probabilities with a column for every class, for each item or for all alike."""
        listed = (self.classes != EMPTY) & (self.classes < table.shape[1])
        values = np.take_along_axis(table, np.where(listed, self.classes, 0), axis=1) * listed
        values[:, -1] = np.maximum(1 - values.sum(axis=1), 0)
        return np.asarray(values)

    def moved(self, probabilities: FloatArray, other: "Shortlist") -> FloatArray:
        """The same probabilities, by the columns of other lists for the same items."""
        each = self.each(probabilities)
        columns = np.transpose([self.column(classes) for classes in other.classes.T[:-1]])
        listed = np.take_along_axis(each, columns, axis=1) * other.sizes[:, :-1]
        # Summed from its parts, since 1 less the others would lose a small rest to rounding.
        left = self.sizes.copy()
        for column, size in zip(columns.T, other.sizes.T, strict=False):
            left[np.arange(len(left)), column] -= size
        return np.column_stack([listed, (each * left).sum(axis=1)])

    def spread(self, probabilities: FloatArray) -> FloatArray:
        """With a column for every class."""
        rest = probabilities[:, -1] / (self.gather(self.shares[None])[:, -1] + 1e-12)
        table = np.outer(rest.astype(np.float32), self.shares.astype(np.float32))
        item, column = np.nonzero(self.classes != EMPTY)
        table[item, self.classes[item, column]] = probabilities[item, column]
        return table

    def table(self, key: IntArray, values: FloatArray) -> FloatArray:
        """The sums of values by one class for each item, and by listed class."""
        item, column = np.nonzero(self.classes != EMPTY)
        shape = len(self.shares), len(self.shares)
        return cross_table(key[item], self.classes[item, column], shape, values[item, column])

    def pick(self, column: IntArray, rng: np.random.Generator) -> IntArray:
        """The class in one column of each item. For the last column, one of the rest is drawn."""
        picked = self.classes[np.arange(len(column)), column]
        left = np.flatnonzero(picked == EMPTY)
        for attempt in count():
            # A class that holds most of the rows is on most lists, and must not stall the draw.
            shares = self.shares if attempt < _REDRAWS else None
            picked[left] = rng.choice(len(self.shares), len(left), p=shares)
            left = left[(self.classes[left] == picked[left, None]).any(axis=1)]
            if not len(left):
                break
        return np.asarray(picked)


class AllClasses(Shortlist):
    """Lists that hold every class, in order, and so have no column for the rest."""

    @classmethod
    def for_items(cls, n_items: int, shares: FloatArray) -> Self:
        """The lists of so many items, which take no memory."""
        return cls(np.broadcast_to(np.arange(len(shares)), (n_items, len(shares))), shares)

    def take(self, at: IntArray | slice) -> Shortlist:
        return self.for_items(len(self.classes[at, 0]), self.shares)

    @cached_property
    def sizes(self) -> FloatArray:
        return np.broadcast_to(np.float32(1), self.classes.shape)

    def column(self, classes: IntArray, at: IntArray | None = None) -> IntArray:
        return classes

    def gather(self, table: FloatArray) -> FloatArray:
        return np.pad(table, ((0, 0), (0, len(self.shares) - table.shape[1])))

    def spread(self, probabilities: FloatArray) -> FloatArray:
        return probabilities

    def table(self, key: IntArray, values: FloatArray) -> FloatArray:
        return self.gather(summing(key, len(self.shares)) @ values)

    def pick(self, column: IntArray, rng: np.random.Generator) -> IntArray:
        return column


def largest(table: FloatArray, n: int) -> IntArray:
    """The columns of each row's `n` largest values, largest first; `EMPTY` for those of zero."""
    top = np.argpartition(table, -n, axis=1)[:, -n:]
    values = np.take_along_axis(table, top, axis=1)
    order = np.argsort(-values, axis=1, kind="stable")
    return np.take_along_axis(np.where(values > 0, top, EMPTY), order, axis=1).astype(np.int16)
