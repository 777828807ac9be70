"""Events ranked among the off events of their own slice, and counted in rungs of that rank.

A background event's rank is uniform, whatever its slice, the score and the size of the off
sample. So the slices pool into one histogram for each sample, with a flat background.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam.signal.events import OFF, ON, SIGNAL, Events
from bayes_decontam.signal.scoring import Scored

# Asymptotic tests hold down to about this many expected events.
_EVENTS_IN_TOP_RUNG = 3
_EVENTS_IN_BOTTOM_RUNG = 50
_LOG_ODDS_PER_RUNG = 0.7


class Histogram(NamedTuple):
    """A sample's share in each rung, whose variance is that of ``Poisson(share / unit) * unit``."""

    share: FloatArray
    unit: FloatArray

    @property
    def counts(self) -> FloatArray:
        """The unweighted counts that would be as informative."""
        return self.share / self.unit


@dataclass(frozen=True, eq=False)
class Ranks:
    """The samples by rung, from the least signal-like to the most.

    Attributes
    ----------
    on, off, signal : Histogram
        `signal` is None without such a sample.
    score : array of shape (rungs,)
        The mean score of on and off events, less the median of their slice's off events.
    rung : array of shape (lines,)
        Where each line falls, or -1 if it was not compared.
    slice_share : array of shape (slices,)
        Of the compared on events.
    signal_share : array of shape (slices,)
        A rough estimate of how the signal falls among the slices.
    """

    on: Histogram
    off: Histogram
    signal: Histogram | None
    score: FloatArray
    rung: IntArray
    slice_share: FloatArray
    signal_share: FloatArray

    @property
    def histograms(self) -> dict[str, Histogram]:
        """Those of the samples that there are, by name."""
        named = {"on": self.on, "off": self.off, "signal": self.signal}
        return {name: each for name, each in named.items() if each is not None}


class _Sorted:
    """Pieces in order of their scores, with running sums of weight, its square, and the score."""

    def __init__(self, pieces: IntArray, scored: Scored, weight: FloatArray) -> None:
        self.pieces = pieces[np.argsort(scored.score[pieces], kind="stable")]
        self.score = scored.score[self.pieces]
        weight = weight[scored.line[self.pieces]]
        mass = weight * scored.frequency[self.pieces]
        weight, mass = weight / mass.sum(), mass / mass.sum()
        moments = np.array([mass, mass * weight, mass * self.score])
        self.sums = np.pad(moments.cumsum(axis=1), ((0, 0), (1, 0)))
        self.unit = float(mass @ weight)

    def below(self, scores: FloatArray) -> FloatArray:
        """The sums below each of the sorted scores and up to it, in turn, from none to all."""
        ends = np.column_stack(
            [self.score.searchsorted(scores), self.score.searchsorted(scores, "right")]
        )
        return self.sums[:, np.concatenate([[0], ends.ravel(), [len(self.score)]])]


class _Reference:
    """The off events of one slice, among which others are ranked."""

    def __init__(self, off: _Sorted) -> None:
        self.scores = np.unique(off.score)
        # A new event adds itself to the ranks, and a tie spreads over all those that it shares.
        mass = off.below(self.scores)[0]
        self.low, self.high = mass[:-1] / (1 + off.unit), (mass[1:] + off.unit) / (1 + off.unit)
        self.median = off.score[off.sums[0, 1:].searchsorted(0.5)]

    def by_rung(self, sample: _Sorted, edges: FloatArray) -> FloatArray:
        """The sample's three sums in each rung."""
        moments = np.diff(sample.below(self.scores))
        moments[2] -= self.median * moments[0]
        below = [
            moments @ ((edge - self.low) / (self.high - self.low)).clip(0, 1) for edge in edges
        ]
        return np.diff(below, axis=0).T

    def rank(self, scores: FloatArray) -> FloatArray:
        """The middle of the ranks that each score may take."""
        place = self.scores.searchsorted(scores) + self.scores.searchsorted(scores, "right")
        return np.asarray((self.low + self.high)[place] / 2)


def rank_events(events: Events, scored: Scored) -> Ranks:
    """Rank within each slice that holds both on and off events, and pool those slices."""
    weight, sample, slices = events.weight, events.sample[scored.line], events.slice[scored.line]
    order = np.lexsort((sample, slices))
    keys = (3 * slices + sample)[order]

    def pieces(number: int, name: int) -> IntArray:
        return order[slice(*keys.searchsorted([3 * number + name, 3 * number + name + 1]))]

    share = events.slice_shares(ON) * (events.slice_shares(OFF) > 0)
    share /= share.sum()
    compared: list[int] = np.flatnonzero(share).tolist()
    members = [[_Sorted(pieces(s, k), scored, weight) for k in (ON, OFF)] for s in compared]
    has_signal = "signal" in events.indexes
    if has_signal:
        whole = _Sorted(np.flatnonzero(sample == SIGNAL), scored, weight)
        for number, row in zip(compared, members, strict=True):
            own = pieces(number, SIGNAL)
            row.append(_Sorted(own, scored, weight) if len(own) else whole)
    units = np.array([[each.unit for each in row] for row in members])
    edges = _edges(1 / (share[compared] ** 2 @ units[:, :SIGNAL]).max() / scored.design_effect)
    rank = np.full(len(sample), np.nan)
    sums = []
    for row in members:
        reference = _Reference(row[OFF])
        sums.append([reference.by_rung(each, edges) for each in row])
        for each in row[:SIGNAL]:
            rank[each.pieces] = reference.rank(each.score)
    mass, squares, score = np.moveaxis(np.array(sums), 2, 0)

    mixing = np.tile(share[compared, None], units.shape[1])
    signal_share = np.zeros(len(share))
    signal_share[compared] = _signal_shares(share[compared], mass, units, edges)
    variance_mixing = mixing**2
    if has_signal:
        mixing[:, SIGNAL] = signal_share[compared]
        # Slices that borrow the whole signal sample share its errors.
        borrows = np.array([row[SIGNAL] is whole for row in members])
        shared = np.where(borrows, mixing[:, SIGNAL] @ borrows, mixing[:, SIGNAL])
        variance_mixing[:, SIGNAL] = mixing[:, SIGNAL] * shared
    shares, score = (np.einsum("sk,skr->kr", mixing, each) for each in (mass.clip(min=0), score))
    # One more event of the typical weight gives an empty rung a unit too.
    typical = (variance_mixing * units).sum(axis=0)[:, None]
    unit = (np.einsum("sk,skr->kr", variance_mixing, squares) + typical**2) / (shares + typical)
    histograms = [
        Histogram(*each) for each in zip(shares, unit * scored.design_effect, strict=True)
    ]
    return Ranks(
        histograms[ON],
        Histogram(np.diff(edges), histograms[OFF].unit),
        histograms[SIGNAL] if has_signal else None,
        (score / typical)[:SIGNAL].sum(axis=0) / (shares / typical)[:SIGNAL].sum(axis=0),
        _line_rungs(rank, scored, edges, len(weight)),
        share,
        signal_share,
    )


def _edges(n_events: float) -> FloatArray:
    """Ranks at even steps of their log odds, from 0 to 1. One half is always among them."""
    down, up = (
        int(np.log(max(n_events / fewest - 1, 1)) / _LOG_ODDS_PER_RUNG)
        for fewest in (_EVENTS_IN_BOTTOM_RUNG, _EVENTS_IN_TOP_RUNG)
    )
    return np.concatenate([[0], expit(_LOG_ODDS_PER_RUNG * np.arange(-down, up + 1)), [1]])


def _signal_shares(
    share: FloatArray, mass: FloatArray, units: FloatArray, edges: FloatArray
) -> FloatArray:
    """The slices' shares of the signal, from each one's excess in the upper half of the ranks.

    The slices' fractions are shrunk to their mean, as if they varied by as much as it.
    """
    lead = mass[:, :, edges[:-1] >= 0.5].sum(axis=2) - 0.5
    excess = lead[:, ON]
    gain = lead[:, SIGNAL] if lead.shape[1] > SIGNAL else np.full(len(share), 0.5)
    if min(share @ excess, share @ gain) <= 0:
        return share
    mean = share @ excess / (share @ gain)
    noise = (units[:, ON] + units[:, OFF]) / 4
    fractions = mean + mean**2 * gain * (excess - mean * gain) / ((mean * gain) ** 2 + noise)
    signal = share * fractions.clip(0.01 * mean, None)
    return np.asarray(signal / signal.sum())


def _line_rungs(rank: FloatArray, scored: Scored, edges: FloatArray, n_lines: int) -> IntArray:
    ranked = np.isfinite(rank)
    line, size = scored.line[ranked], scored.frequency[ranked]
    total = np.bincount(line, size, n_lines)
    mean = np.bincount(line, size * rank[ranked], n_lines) / total.clip(min=1)
    return np.where(total > 0, edges[1:-1].searchsorted(mean), -1)
