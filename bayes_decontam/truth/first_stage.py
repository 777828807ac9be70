"""What the truth model's prior takes from the first stage: the class-conditional fit, or votes."""

import numpy as np
from scipy import special

from bayes_decontam._base.arrays import BoolArray, FloatArray, IntArray
from bayes_decontam.data import Data
from bayes_decontam.model.truth_prior import Signals
from bayes_decontam.sampling.draws import Draws, FirstStage
from bayes_decontam.truth.evidence import Evidence, chance_wrong

_MOST_DIRECTIONS = 16
# Three answers a row, the label included, say who errs if the errors are independent.
_IDENTIFYING_VOTES = 2
# In log odds. No real noise is class-conditional to a finer degree.
_LEAST_HALF_WIDTH = 0.3
# The first stage sees only cells, so it may be too sure of single rows, or not sure enough.
_SHARPNESS_DEVIATION = 0.6
# The shares of other classes in a top rung at which `irreducibility` is a note, and fails.
_TOP_IMPURITY = 0.02, 0.08


def identified(data: Data, first: FirstStage | None) -> bool:
    """Whether the evidence would tell the noise, if that were class-conditional."""
    rows = data.rows
    resolved = rows.candidates is not None or (rows.crowd is not None and data.informative)
    return (first is not None or _voted(data) or resolved) and not data.new_classes


def _voted(data: Data) -> bool:
    votes, n_rows = data.rows.votes, len(data.rows.given)
    return votes is not None and votes.table.nnz >= _IDENTIFYING_VOTES * n_rows


def rates(items: Evidence, first: FirstStage, settled: BoolArray) -> FloatArray:
    """By draw, the class-conditional noise rate among the labels that are not `settled`."""
    rows = np.bincount(items.given, items.sizes, len(settled)) * ~settled + 1e-12
    return np.asarray(first.contamination @ rows / rows.sum())


def rate_interval(items: Evidence, first: FirstStage | None, settled: BoolArray) -> FloatArray:
    """The 90% interval of that rate."""
    if first is None or items.votes is not None:
        wrong, sizes = _wrong(items), _open_sizes(items, settled)
        ends, doubtful = np.full(2, np.average(wrong, weights=sizes)), sizes @ _spread(wrong)
        # A shift in the rows' log odds moves only the doubtful ones.
        slope = doubtful / (sizes.sum() * _spread(ends[0]) + 1e-12)
        half_width = float(special.ndtri(0.95) * np.sqrt(_variance_from_votes(doubtful)) * slope)
    else:
        half_width, ends = 0.0, np.quantile(rates(items, first, settled), [0.05, 0.95])
    ends = special.logit(np.clip(ends, 1e-6, 1 - 1e-6))
    half_width = max(half_width, float(np.ptp(ends)) / 2, _LEAST_HALF_WIDTH)
    return np.asarray(special.expit(ends.mean() + np.array([-half_width, half_width])))


def uncertainty(data: Data, items: Evidence, first: FirstStage | None) -> FloatArray:
    """A root of the covariance of the labels' log odds and, lastly, the classes' sharpness."""
    n_classes = len(data.classes)
    if data.shortlisted:
        # So many labels' own errors cancel, and what they share is in the rate.
        return np.append(np.zeros(n_classes), _SHARPNESS_DEVIATION)[:, None]
    rows = np.bincount(items.given, items.sizes, n_classes)
    variance = np.bincount(items.given, items.sizes * _spread(_wrong(items)), n_classes) + 0.25
    if not isinstance(first, Draws):
        return _root(np.diag(np.append(_variance_from_votes(variance), 0)))
    right = 1 - first.contamination
    response = np.maximum(variance / (rows + 1), right.std(axis=0) / 2)
    # More noise goes with sharper classes, which take a part of the shift in the rate.
    sharpness = _sharpness(first, data.counts.sum(axis=2))[:, None]
    own = np.arange(len(items.given)), items.given
    logs = np.log(items.before + 0.02 / n_classes)
    gain = items.sizes * items.after[own] * (logs[own] - (items.after * logs).sum(axis=1))
    gain = np.bincount(items.given, gain, n_classes) / (rows + 1)
    shift = np.hstack([(right - right.mean(axis=0) - sharpness * gain) / response, sharpness])
    return _root(shift.T @ shift / len(shift))


def _root(covariance: FloatArray) -> FloatArray:
    covariance[-1, -1] += _SHARPNESS_DEVIATION**2
    values, vectors = np.linalg.eigh(covariance)
    return np.asarray((vectors * np.sqrt(np.maximum(values, 0)))[:, -_MOST_DIRECTIONS:])


def signals(
    data: Data, items: Evidence, first: FirstStage | None, settled: BoolArray
) -> dict[str, Signals]:
    """The signals of each kind of evidence, among the labels that are not `settled`."""
    if items.candidates is not None:
        # False candidates that resemble their rows can leave the first stage sure and yet wrong,
        # and no check can tell. So none of its doubt counts as random error.
        doubt = np.average(_wrong(items), weights=_open_sizes(items, settled))
        return {"scores": Signals(doubt, doubt)}
    if data.informative and data.rows.crowd is not None and not _voted(data):
        # A row's one answer is its label, so only the scores speak, through the crowd model.
        random = float(np.average(_wrong(items), weights=_open_sizes(items, settled)))
        return {"scores": _of_scores(data, settled)._replace(random=random)}
    found = {}
    if data.informative:
        random = 0.0 if first is None else _surely_random(items, first, settled)
        found["scores"] = _of_scores(data, settled)._replace(random=random)
    if items.votes is not None and not data.tagged:
        # Many people who each see a few rows share far fewer errors than judges or rules do.
        panel = items.votes.dense or items.votes.one_sided().mean() > 0.5
        found["panel" if panel else "crowd"] = _of_votes(data, items, settled)
    shares = data.label_counts / data.label_counts.sum()
    return found or {"labels": Signals(0.0, float(1 - shares @ shares))}


def _surely_random(items: Evidence, first: FirstStage, settled: BoolArray) -> float:
    """The lower end of κ̂'s rate, as far as the ladders level off and so tell noise from overlap."""
    impurity = np.median(first.impurity[:, :, -1], axis=0).mean()
    believed = np.interp(impurity, _TOP_IMPURITY, (1, 0))
    return float(believed * np.quantile(rates(items, first, settled), 0.05))


def _of_scores(data: Data, settled: BoolArray) -> Signals:
    if data.shortlisted:
        # A cell has too few rows to show how its labels fall, so the ladders pool theirs.
        sizes, agreeing = (each.sum(axis=0) for each in data.agreement_counts)
        sure = np.sum(agreeing**2 / np.maximum(sizes, 1))
        return Signals(1 - agreeing.sum() / sizes.sum(), float(1 - sure / sizes.sum()))
    counts = data.counts.reshape(-1, len(settled))
    others = np.maximum(counts.sum(axis=1, keepdims=True) - 1, 1)
    beaten = counts < counts.max(axis=1, keepdims=True)
    doubt, weights = 1 - np.maximum(counts - 1, 0) / others, counts * ~settled + 1e-12
    return Signals(np.average(beaten, weights=weights), np.average(doubt, weights=weights))


def _of_votes(data: Data, items: Evidence, settled: BoolArray) -> Signals:
    votes = items.vote_counts
    own = votes[np.arange(len(votes)), items.column(items.given)]
    # Among very many classes a vote is for the label or against it. Voters often stray there, so
    # it takes more than one to outvote the label.
    n_sides, lead = (2, 1) if data.shortlisted else (len(settled), 0)
    # Few votes leave doubt, as if two more had been cast evenly.
    doubt = 1 - (own + 2 / n_sides) / (votes.sum(axis=1) + 2)
    second, most = np.partition(votes, -2, axis=1)[:, -2:].T
    margin = (most - second) / (votes.sum(axis=1) + 1)
    weights = items.sizes * ~settled[items.given] + 1e-12
    outvoted = np.average(own + lead < most, weights=weights * (margin >= np.median(margin)))
    return Signals(outvoted, np.average(doubt, weights=weights))


def _open_sizes(items: Evidence, settled: BoolArray) -> FloatArray:
    return np.asarray(items.sizes * (~settled[items.given] & items.may_be_wrong) + 1e-12)


def _wrong(items: Evidence) -> FloatArray:
    return chance_wrong(items.after, items.column(items.given))


def _spread(chance: FloatArray) -> FloatArray:
    return chance * (1 - chance)


def _variance_from_votes(doubtful: FloatArray) -> FloatArray:
    """Votes fix the rows' log odds about as well as a third of the doubtful rows would."""
    return 0.05 + 3 / (doubtful + 0.25)


def _sharpness(draws: Draws, cell_sizes: IntArray) -> FloatArray:
    """By draw, the share by which the doubtful cells' log odds exceed those of the mean."""
    mean = np.clip(draws.impurity.mean(axis=0), 1e-9, 1 - 1e-9)
    odds = special.logit(mean)
    weights = cell_sizes * mean * (1 - mean) * odds
    drawn = special.logit(np.clip(draws.impurity, 1e-4, 1 - 1e-4))
    slope = np.tensordot(drawn, weights) / (np.sum(weights * odds) + 1)
    return np.asarray(slope - slope.mean())
