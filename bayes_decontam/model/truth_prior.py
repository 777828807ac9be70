"""The truth model's prior: a few numbers, learnt from public sets with real label noise."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
from scipy.special import expit, logit, ndtri

from bayes_decontam._base.arrays import FloatArray

KINDS = ("scores", "crowd", "panel", "labels")
"""What may stand beside the labels. A panel is the votes of judges, rules or a few people."""

MAIN = (
    "label",
    "slides",
    "guess",
    "before",
    "contested",
    "scores",
    "votes",
    "share",
    "slice_share",
    "distance",
    "vote_distance",
)
"""The main terms. The weight of the first sets the noise rate, and the second is for the slides."""

LEARNT = (
    *("label", "class", "pair", "doubt", "side"),
    *("voter", "voter_class", "slice", "slice_class"),
)
# The median scale and the deviation of its logarithm, for effects that the sets say nothing about.
_STATED = {
    "new_class": (2.5, 0.3),
    "group": (0.7, 0.8),
    "classifier": (1.5, 0.3),
    "classifier_case": (0.8, 0.3),
}
FAMILIES = (*LEARNT, *_STATED)
"""The kinds of smaller effect. Each is shrunk to zero, by a scale that verified rows inform."""

SLIDES_CHANCE = 0.2
"""The prior probability that the noise is class-conditional, where that can be fitted."""
STEEPNESS = 6.0
TAIL = 0.7


@dataclass(frozen=True)
class TruthPrior:
    """The numbers of ``truth_prior.json``, for each of `KINDS`."""

    numbers: Mapping[str, Any]

    def weights(self, kinds: Sequence[str]) -> tuple[FloatArray, FloatArray]:
        """The mean of the main weights, and a root of their covariance."""
        means = np.array([self.numbers[kind]["mean"] for kind in kinds])
        covariance = np.mean([self.numbers[kind]["covariance"] for kind in kinds], axis=0)
        # Between two kinds of evidence, either may be the one to trust.
        covariance += np.cov(means.T, bias=True)
        values, vectors = np.linalg.eigh(covariance)
        root = vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T
        return np.pad(means.mean(axis=0), (2, 0)), np.pad(root, (2, 0))

    def scales(self, kinds: Sequence[str]) -> FloatArray:
        """The mean and deviation of the log scale of each of `FAMILIES`, with shape (2, family)."""
        table = _STATED | {
            name: np.mean([self.numbers[kind]["scales"][name] for kind in kinds], axis=0)
            for name in LEARNT
        }
        median, deviation = np.transpose([table[name] for name in FAMILIES])
        return np.array([np.log(median), deviation])

    def rate_quantiles(self, signals: Mapping[str, tuple[float, float]]) -> FloatArray:
        """The 5%, 50% and 95% points of the noise rate, from each kind's disagreement and doubt."""
        each = [rate_quantiles(self.numbers[kind]["rate"], *pair) for kind, pair in signals.items()]
        # The sharper evidence has the say.
        return np.asarray(np.min(each, axis=0))


def rate_quantiles(fitted: Sequence[float], disagreement: Any, doubt: Any) -> FloatArray:
    """The lower end follows the disagreement, and the upper end the doubt."""
    lowest, lower_slope, middle, highest, upper_slope = fitted
    # The evidence may be right wherever it disagrees, and share some errors besides.
    upper = np.minimum(np.maximum(highest + upper_slope * doubt, 1.2 * disagreement + 0.02), 0.95)
    lower = np.clip(lowest + lower_slope * disagreement, 0.002, 0.7 * upper)
    return np.array([lower, lower + middle * (upper - lower), upper])


def rate_at(quantiles: FloatArray, normal: FloatArray) -> FloatArray:
    """The rates with these normal scores: on each side of the median, the logit is normal."""
    lower, median, upper = logit(quantiles)
    deviation = np.where(normal < 0, median - lower, upper - median) / ndtri(0.95)
    return np.asarray(expit(median + deviation * normal))


@cache
def learnt() -> TruthPrior:
    """The prior that ``python -m benchmarks truth_prior`` wrote."""
    text = files("bayes_decontam.model").joinpath("truth_prior.json").read_text(encoding="utf-8")
    return TruthPrior(json.loads(text))
