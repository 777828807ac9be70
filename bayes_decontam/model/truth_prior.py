"""The numbers in the truth model's prior, learnt from public sets whose true classes are known."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np

from bayes_decontam._base.arrays import FloatArray

KINDS = ("scores", "crowd", "panel", "labels")
"""What may stand beside the labels. A panel is the votes of judges, rules or a few people."""


class Signals(NamedTuple):
    """How far the evidence is from the labels, from which the prior on the noise rate follows.

    Attributes
    ----------
    disagreement : float
        The share of rows whose evidence favours another class than their label. For votes, it is
        taken on the half of the rows where they are clearest.
    doubt : float
        The mean probability that the evidence leaves to classes other than the label.
    random : float
        For scores, the part of the disagreement that κ̂ surely explains as random errors.
    """

    disagreement: Any
    doubt: Any
    random: Any = 0.0

    @property
    def explained(self) -> Any:
        """The share of the disagreement that is random errors. The rest is the scorer's own."""
        return np.minimum(self.random / (self.disagreement + 1e-9), 1)


@dataclass(frozen=True)
class TruthPrior:
    """The numbers of ``truth_prior.json``, for each of `KINDS`."""

    numbers: Mapping[str, Any]

    def weights(
        self, kinds: Sequence[str], stated: Mapping[str, tuple[float, float]]
    ) -> tuple[FloatArray, FloatArray]:
        """The mean of these weights, and a root of their covariance.

        `stated` has each one's mean and deviation, which stand where nothing was learnt.
        """
        mean, deviation = np.transpose(list(stated.values()))
        means = np.tile(mean, (len(kinds), 1))
        covariances = np.tile(np.diag(deviation**2), (len(kinds), 1, 1))
        for number, learnt in enumerate(self.numbers[kind] for kind in kinds):
            known = np.isin(list(stated), learnt["terms"])
            at = [learnt["terms"].index(name) for name in stated if name in learnt["terms"]]
            means[number, known] = np.take(learnt["mean"], at)
            covariances[number][np.ix_(known, known)] = np.array(learnt["covariance"])[at][:, at]
        # Between two kinds of evidence, either may be the one to trust.
        covariance = covariances.mean(axis=0) + np.cov(means.T, bias=True)
        values, vectors = np.linalg.eigh(covariance)
        return means.mean(axis=0), vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T

    def log_scale(
        self, kinds: Sequence[str], stated: Mapping[str, tuple[float, float]]
    ) -> FloatArray:
        """The mean and deviation of each family's log scale, with shape (2, families)."""
        by_kind = [
            [self.numbers[kind]["scales"].get(name, scale) for name, scale in stated.items()]
            for kind in kinds
        ]
        median, deviation = np.mean(by_kind, axis=0).T
        return np.array([np.log(median), deviation])

    def rate_interval(self, signals: Mapping[str, Signals]) -> FloatArray:
        """The 90% interval of the noise rate."""
        each = [rate_interval(self.numbers[kind]["rate"], own) for kind, own in signals.items()]
        # The sharper evidence has the say.
        return np.asarray(np.min(each, axis=0))


def class_conditional_chance(explained: float) -> float:
    """The prior probability that the first stage is right as it stands."""
    return float(np.interp(explained, (0.3, 0.8), (0.2, 0.6)))


def rate_interval(fitted: Sequence[float], signals: Signals) -> FloatArray:
    """The upper end follows the doubt, but nears the disagreement as κ̂ explains more of that.

    The lower end follows the disagreement. Of scores it follows κ̂, less the rest of the
    disagreement: a scorer that errs so often may pass as much overlap off as noise.
    """
    lowest, by_disagreement, by_random, highest, by_doubt, hidden = fitted
    # The evidence may be right wherever it disagrees, and share some errors besides.
    upper = np.maximum(highest + by_doubt * signals.doubt, 1.2 * signals.disagreement + 0.02)
    upper = np.minimum(upper + signals.explained * (signals.disagreement + hidden - upper), 0.95)
    lower = lowest + by_disagreement * signals.disagreement + by_random * signals.random
    return np.array([np.clip(lower, 0.002, 0.7 * upper), upper])


@cache
def learnt() -> TruthPrior:
    """The prior that ``python -m benchmarks truth_prior`` wrote."""
    text = files("bayes_decontam.model").joinpath("truth_prior.json").read_text(encoding="utf-8")
    return TruthPrior(json.loads(text))
