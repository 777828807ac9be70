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
    explained : float
        For scores, the share of the disagreement that class-conditional noise explains.
    trust : float
        For scores, from 0 where the classes overlap too much to tell noise, to 1.
    """

    disagreement: Any
    doubt: Any
    explained: Any = 0.0
    trust: Any = 1.0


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
        """The 90% interval of the noise rate if errors depend on the row."""
        each = [rate_interval(self.numbers[kind]["rate"], own) for kind, own in signals.items()]
        # The sharper evidence has the say.
        return np.asarray(np.min(each, axis=0))


def randomness(signals: Signals) -> Any:
    """From 0 to 1: how clearly the errors that the scores show are random ones."""
    return signals.trust * np.interp(signals.explained, (0.2, 0.6), (0, 1))


def class_conditional_chance(signals: Mapping[str, Signals]) -> float:
    """The prior probability that the class-conditional model is right as it stands."""
    if (scores := signals.get("scores")) is None:
        return 0.2
    return float(0.2 * scores.trust + 0.4 * randomness(scores))


def rate_interval(fitted: Sequence[float], signals: Signals) -> FloatArray:
    """The lower end follows the disagreement, and the upper end the doubt or else κ̂."""
    lowest, lower_slope, highest, upper_slope, hidden = fitted
    disagreement, random = signals.disagreement, randomness(signals)
    # The evidence may be right wherever it disagrees, and share some errors besides.
    upper = np.maximum(highest + upper_slope * signals.doubt, 1.2 * disagreement + 0.02)
    upper += random * (np.minimum(disagreement + hidden, upper) - upper)
    upper = np.minimum(upper, 0.95)
    lower = signals.trust * (lowest + lower_slope * disagreement)
    return np.array([np.clip(lower, 0.002, 0.7 * upper), upper])


@cache
def learnt() -> TruthPrior:
    """The prior that ``python -m benchmarks truth_prior`` wrote."""
    text = files("bayes_decontam.model").joinpath("truth_prior.json").read_text(encoding="utf-8")
    return TruthPrior(json.loads(text))
