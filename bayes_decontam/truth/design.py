"""What a term of the truth model is, and the terms' values for some items.

P(true = k | item) is a softmax, over the classes k, of the sum of all terms.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bayes_decontam._base.arrays import BoolArray, FloatArray, IntArray, softmax
from bayes_decontam._base.verdicts import InputError, listing
from bayes_decontam.model.checkers import answer_likelihood, errors_of
from bayes_decontam.model.coefficients import NUMPY
from bayes_decontam.truth.evidence import Evidence

# In log odds: beyond the reach of the prior's wildest draws, so that the chance is exactly 0.
_IMPOSSIBLE = np.float32(-1e4)


class Entries(NamedTuple):
    """Each entry adds `value` times the effect of `level` to one item's logit in one column.

    The arrays broadcast against each other. A negative level adds nothing.
    """

    item: IntArray
    column: IntArray
    level: IntArray | int
    value: FloatArray | float = 1.0

    @classmethod
    def on_class(
        cls, items: Evidence, classes: IntArray, level: IntArray | int, value: Any = 1.0
    ) -> "Entries":
        """An entry for one class of each item, such as ``items.given``, its label."""
        return cls(np.arange(len(classes)), items.column(classes), level, value)

    @classmethod
    def on_every_class(cls, items: Evidence, level: IntArray | int, value: Any = 1.0) -> "Entries":
        """An entry for each of ``items.classes``, which has the shape (items, columns)."""
        return cls.on_columns(items, np.where(items.classes >= 0, level, -1), value)

    @classmethod
    def on_columns(cls, items: Evidence, level: IntArray | int, value: Any) -> "Entries":
        """The same, with the column that stands for the rest of very many classes."""
        n_items, width = items.classes.shape
        return cls(np.arange(n_items)[:, None], np.arange(width), level, value)


@dataclass(frozen=True, eq=False)
class Weight:
    """A term that is one coefficient times a measurement of each item and class.

    Attributes
    ----------
    name : str
    values : callable
        From items to an array of shape (items, columns).
    prior : (mean, deviation)
        Of the normal prior, unless one was learnt under this name.
    """

    name: str
    values: Callable[[Evidence], np.ndarray]
    prior: tuple[float, float] = (0.0, 0.3)


@dataclass(frozen=True, eq=False)
class Effect:
    """A term that is a family of coefficients, shrunk to zero by a scale that they share.

    Attributes
    ----------
    name : str
    coords : mapping of dimension to labels
        The family's levels are numbered through these, the last dimension fastest.
    values : callable
        From items to a list of `Entries`. ``items.row`` has the position of each among the fit's
        labelled rows, ``items.given`` that of its label among the classes.
    scale : (median, deviation)
        Of the scale's log-normal prior, unless one was learnt under this name.
    outliers : bool
        Whether one level in five may be unrelated to the others. Verified rows that set a level
        apart are then shrunk far less.
    """

    name: str
    coords: Mapping[str, Sequence[Any]]
    values: Callable[[Evidence], Sequence[Entries]]
    scale: tuple[float, float] = (0.4, 0.5)
    outliers: bool = False

    @property
    def size(self) -> int:
        """The number of levels."""
        return prod(len(labels) for labels in self.coords.values())


type Term = Weight | Effect


@dataclass(frozen=True, eq=False)
class Coefficients:
    """Each array has the draws last, with the chains laid end to end."""

    weights: FloatArray
    effects: FloatArray
    by_label: FloatArray
    checker_normal: FloatArray

    def __len__(self) -> int:
        return int(self.weights.shape[1])

    def __getitem__(self, at: IntArray | slice) -> "Coefficients":
        return Coefficients(*(part[:, at] for part in vars(self).values()))

    def mean(self) -> "Coefficients":
        """The mean, as one draw."""
        return Coefficients(*(part.mean(axis=1, keepdims=True) for part in vars(self).values()))


@dataclass(frozen=True, eq=False)
class Design:
    """The values of the terms for some items.

    Attributes
    ----------
    given : array of shape (items,)
    is_label, offset : arrays of shape (items, columns)
        The offset rules out the other classes of a pure label, those that are no candidates, and
        the empty columns of a list.
    main : array of shape (items, columns, weights)
    effects : sparse array of shape (items * columns, effects)
    answers : (items, `Evidence.said`), or None
        Of checkers who may err.
    """

    given: IntArray
    is_label: BoolArray
    offset: FloatArray
    main: FloatArray
    effects: sparse.csr_array
    answers: tuple[IntArray, FloatArray] | None

    def logits(self, drawn: Coefficients) -> FloatArray:
        """Before any checker's answer, with shape (items, columns, draws)."""
        total = self.effects @ drawn.effects.astype(np.float32)
        total += self.main.reshape(-1, len(drawn.weights)) @ drawn.weights.astype(np.float32)
        total = total.reshape(*self.offset.shape, len(drawn))
        total += self.offset[..., None]
        total[self.is_label] += drawn.by_label[self.given[self.is_label.any(axis=1)]]
        return np.asarray(total)

    def probabilities(self, drawn: Coefficients) -> FloatArray:
        """P(true class | item), with shape (items, columns, draws)."""
        logits = self.logits(drawn)
        if self.answers is not None:
            (at, said), errors = self.answers, errors_of(drawn.checker_normal, NUMPY)
            before = softmax(logits[at], axis=1)
            likelihood = answer_likelihood(errors, said, self.is_label[at], before, NUMPY)
            logits[at] += np.log(likelihood + 1e-300)
        return softmax(logits, axis=1)


class Terms:
    """The terms of one model, in order. It holds no rows, so it can be sent to workers."""

    def __init__(self, terms: Sequence[Term], pure: BoolArray) -> None:
        self.weights = [term for term in terms if isinstance(term, Weight)]
        self.effects = [term for term in terms if isinstance(term, Effect)]
        self._pure, names = pure, [term.name for term in terms]
        if repeated := {name for name in names if names.count(name) > 1}:
            raise InputError(f"The model has a term named {listing(repeated)}. Use another name.")
        sizes = [effect.size for effect in self.effects]
        self.family = np.repeat(np.arange(len(sizes)), sizes)
        self.starts = np.cumsum([0, *sizes])[:-1]

    def design(self, items: Evidence) -> Design:
        """The values for these items."""
        width = items.classes.shape[1]
        is_label = np.arange(width) == items.column(items.given)[:, None]
        impossible = (self._pure[items.given, None] & ~is_label) | (items.shortlist.sizes == 0)
        if items.failed is not None:
            is_label[items.failed] = impossible[items.failed] = False
        if items.candidates is not None:
            impossible |= ~items.candidates
        main = np.empty((*is_label.shape, len(self.weights)), dtype=np.float32)
        for number, weight in enumerate(self.weights):
            values = np.asarray(weight.values(items))
            if values.ndim != 2 or not np.isfinite(values).all():
                raise InputError(f"{weight.name} must give finite values, by item and by class.")
            # A class that no row was given has no evidence, and looks like the least likely one.
            main[..., number] = values.min(axis=1, keepdims=True)
            main[:, : values.shape[1], number] = values
        parts = []
        for effect, start in zip(self.effects, self.starts, strict=True):
            for entries in effect.values(items):
                item, column, level, value = map(np.ravel, np.broadcast_arrays(*entries))
                if not np.isfinite(value).all():
                    raise InputError(f"{effect.name} must give finite values.")
                if level.max(initial=0) >= effect.size:
                    raise InputError(f"{effect.name} has more levels than its coords. Add them.")
                at = level >= 0
                parts.append((value[at], item[at] * width + column[at], start + level[at]))
        value, entry, term = map(np.concatenate, zip(*parts, strict=True))
        shape = is_label.size, len(self.family)
        effects = sparse.csr_array((value.astype(np.float32), (entry, term)), shape)
        offset = _IMPOSSIBLE * impossible
        answers = None if items.checkers is None else (items.checked, items.said())
        return Design(items.given, is_label, offset, main, effects, answers)
