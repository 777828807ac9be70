"""How good predicted probabilities are, against one labelling of the rows after another."""

import numpy as np

from bayes_decontam._base.arrays import FloatArray, IntArray

THRESHOLDS = np.arange(1, 20) / 20
BIN_EDGES = np.arange(11) / 10
COORDS = {"threshold": THRESHOLDS, "bin": (BIN_EDGES[1:] + BIN_EDGES[:-1]) / 2}
OVERALL = ("log_loss", "brier")
BY_CLASS = {
    "roc_auc": (),
    "average_precision": (),
    "calibration": ("bin",),
    "precision_at": ("threshold",),
    "recall_at": ("threshold",),
    "false_positive_rate_at": ("threshold",),
}
"""Each class against the rest, with the further dimensions. Of two classes, only the second."""

_SMALLEST = 1e-15


class ProbabilityMeasures:
    """Sorts the probabilities once, so that each labelling takes one pass."""

    def __init__(self, probabilities: FloatArray, n_true: int, sizes: FloatArray) -> None:
        self._probabilities = np.pad(probabilities, ((0, 0), (0, n_true - probabilities.shape[1])))
        self._squares = (self._probabilities.astype(float) ** 2).sum(axis=1)
        self._binary = n_true == 2
        positives = [1] if self._binary else range(n_true)
        self._curves = [_Curve(self._probabilities[:, each], each, sizes) for each in positives]

    @property
    def mean_predicted(self) -> FloatArray:
        """The mean probability in each bin of the calibration curve, or NaN."""
        means = np.array([curve.mean_predicted for curve in self._curves])
        return means[0] if self._binary else means

    def __call__(self, true: IntArray, weights: FloatArray) -> dict[str, FloatArray]:
        """Every measure, as scikit-learn defines it."""
        own = self._probabilities[np.arange(len(true)), true].astype(float)
        shares = weights / weights.sum()
        by_class = [curve(true, weights) for curve in self._curves]
        return {
            "log_loss": -shares @ np.log(np.maximum(own, _SMALLEST)),
            "brier": shares @ (self._squares - 2 * own + 1) / (1 + self._binary),
        } | {
            name: values[0] if self._binary else np.array(values)
            for name, values in zip(BY_CLASS, zip(*by_class, strict=True), strict=True)
        }


class _Curve:
    """One class against the rest."""

    def __init__(self, probability: FloatArray, positive: int, sizes: FloatArray) -> None:
        levels, self._level = np.unique(-probability, return_inverse=True)
        self._positive, levels = positive, -levels
        # Single precision must not put 0.7 under the threshold 0.7.
        self._above = np.searchsorted(-levels, 1e-7 - THRESHOLDS, side="right")
        self._bin = np.digitize(levels, BIN_EDGES[1:-1] + 1e-7)
        sizes = np.bincount(self._level, sizes)
        self.mean_predicted = self._by_bin(sizes * levels, sizes)

    def _by_bin(self, values: FloatArray, sizes: FloatArray) -> FloatArray:
        return _ratio(*(np.bincount(self._bin, a, len(BIN_EDGES) - 1) for a in (values, sizes)))

    def __call__(self, true: IntArray, weights: FloatArray) -> tuple[FloatArray, ...]:
        sizes = np.bincount(self._level, weights)
        hits = np.bincount(self._level, weights * (true == self._positive))
        found, called = np.cumsum(hits), np.cumsum(sizes)
        positives, negatives = found[-1], called[-1] - found[-1]
        found_at, called_at = (np.append(0, each)[self._above] for each in (found, called))
        return (
            _ratio((sizes - hits) @ (found - hits / 2), positives * negatives),
            _ratio(hits @ (found / np.maximum(called, 1e-300)), positives),
            self._by_bin(hits, sizes),
            _ratio(found_at, called_at),
            _ratio(found_at, positives),
            _ratio(called_at - found_at, negatives),
        )


def _ratio(numerator: FloatArray, denominator: FloatArray) -> FloatArray:
    """NaN where there is nothing to count."""
    return np.asarray(numerator / np.where(denominator > 1e-9, denominator, np.nan))
