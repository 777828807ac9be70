"""The user's classifiers as evidence on the true classes."""

from dataclasses import dataclass

import numpy as np

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam._base.shortlists import Shortlist
from bayes_decontam.data import Rows

_SMALLEST = 1e-4
_LEVELS = 6


@dataclass(frozen=True, eq=False)
class Classifier:
    """Each row's predicted class and, if it gave them, its probabilities (rows, classes)."""

    predicted: IntArray
    probabilities: FloatArray | None = None

    def take(self, at: IntArray | slice) -> "Classifier":
        """Its predictions for some of the rows."""
        some = None if self.probabilities is None else self.probabilities[at]
        return Classifier(self.predicted[at], some)

    def equals(self, other: "Classifier") -> bool:
        """Whether the two predict alike."""
        same = np.array_equal(np.asarray(self.probabilities), np.asarray(other.probabilities))
        return same and np.array_equal(self.predicted, other.predicted)

    def likeness(self) -> list[IntArray]:
        """What rows must share to count as alike: the prediction, and roughly its confidence."""
        if self.probabilities is None:
            return [self.predicted]
        confidence = self.probabilities.max(axis=1)
        cuts = np.quantile(confidence, np.arange(1, _LEVELS) / _LEVELS)
        return [self.predicted, np.searchsorted(cuts, confidence)]

    def curves(self, shortlist: Shortlist) -> list[FloatArray]:
        """Functions of the probabilities, each (rows, columns), whose sums can recalibrate them."""
        if self.probabilities is None:
            return []
        padded = shortlist.each(shortlist.gather(self.probabilities))
        return [np.log(padded + _SMALLEST) / 2, 2 * padded, 4 * padded * (1 - padded) * padded]


def classifiers_of(rows: Rows) -> dict[str, Classifier]:
    """The classifiers that were passed to the fit, by name."""
    return {
        name: Classifier(predicted, rows.probabilities.get(name))
        for name, predicted in rows.predictions.items()
    }


def distinct(classifiers: list[Classifier]) -> list[Classifier]:
    """Without repeats, since equal predictions are one piece of evidence."""
    return [
        each
        for number, each in enumerate(classifiers)
        if not any(each.equals(earlier) for earlier in classifiers[:number])
    ]
