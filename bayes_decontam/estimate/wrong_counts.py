"""From what many classes lose to what their labels hold, by multiple imputation."""

import numpy as np
from scipy.special import betaln, expit

from bayes_decontam._base.arrays import BoolArray, FloatArray, IntArray
from bayes_decontam._base.grouping import group, summing
from bayes_decontam.estimate.flows import Flows

_ENTRIES_AT_ONCE = 250_000
_RAKING_STEPS = 4
# The flows are central values, from a scorer that errs alike on the rows of a class. This is
# the deviation of that error, on the log scale.
_SHARED_ERROR = 0.3
# However alike the labels look, the others count for no more than this many rows of a label's own.
_MOST_POOLED_ROWS = 300
# The prior share of labels that are like no other, and the beta prior on their contamination.
_ODD_SHARE, _ODD = 0.02, (0.5, 1.0)
_LOGITS = np.linspace(-20, 10, 15_000)


def noise_rates(flows: Flows, agreement: FloatArray, rng: np.random.Generator) -> FloatArray:
    """The noise rate that each draw of the agreement implies."""
    strayed = flows.strays.sum(axis=0)
    settled = np.maximum(flows.class_sizes - strayed, 0)
    class_sizes = settled + strayed * shared_error(agreement.shape, rng)
    # The less often a leaking class keeps its label, the larger it must be to fill that label.
    leaky = agreement[:, flows.leaking]
    class_sizes[:, flows.leaking] = flows.class_sizes[flows.leaking] * leaky.mean(axis=0) / leaky
    return np.asarray(np.average(1 - agreement, axis=1, weights=class_sizes))


def widen_towards(rate: FloatArray, other: float) -> FloatArray:
    """The draws, stretched on one side until their interval reaches as far around `other`.

    Either estimate may be the one that errs, so the end that lies away from `other` stays put.
    With a few dozen rows a label, the ladders' own interval can lie wholly below the truth.
    """
    towards = _ranks(rate if other > rate.mean() else -rate)
    return np.asarray(rate * (other / rate.mean()) ** towards**2)


def _ranks(draws: FloatArray) -> FloatArray:
    return np.asarray((draws.argsort().argsort() + 0.5) / len(draws))


def apply_prior(draws: FloatArray, centre: float, precision: float) -> FloatArray:
    """Draws of a share, moved by Bayes' rule to take in a normal belief about its logit.

    Each keeps its rank. A beta distribution stands for the draws, as the belief may lie beyond all.
    """
    mean = float(np.clip(draws.mean(), 1e-9, 1 - 1e-9))
    rows = max(mean * (1 - mean) / (float(draws.var()) + 1e-12) - 1, 0.5)
    log_density = rows * (mean * _LOGITS - np.logaddexp(0, _LOGITS))
    log_density -= precision * (_LOGITS - centre) ** 2 / 2
    weight = np.exp(log_density - log_density.max())
    below = (weight.cumsum() - weight / 2) / weight.sum()
    return np.asarray(expit(np.interp(_ranks(draws), below, _LOGITS)))


def contamination_draws(
    flows: Flows,
    cell: tuple[IntArray, IntArray, IntArray],
    sizes: FloatArray,
    agreement: FloatArray,
    impurity: FloatArray,
    rate: FloatArray,
    label_share: FloatArray,
    rng: np.random.Generator,
    *,
    pure: BoolArray,
    unpooled: BoolArray,
) -> FloatArray:
    """Each label's contamination in the population, for each draw of agreement and impurity.

    `cell` holds the ladder, rung and label of the rows behind `flows`. The flows only share
    each draw's noise `rate` out among the labels that are not `pure`.
    """
    contamination, mixed = np.zeros(agreement.shape), ~pure
    if not label_share[mixed].any():
        return contamination
    rate = np.minimum(rate, 0.99 * label_share[mixed].sum())
    member, first = group(cell)
    ladder, rung, given = (key[first].astype(np.intp) for key in cell)
    rows = np.bincount(member, sizes) + 1e-12
    wrong = np.bincount(member, sizes * flows.after[:, 1:].sum(axis=1)) / rows
    wrong = np.clip(wrong, 1e-7, 1 - 1e-7)
    by_label = summing(given, len(label_share), rows)

    def odds_at(agreement: FloatArray, impurity: FloatArray) -> FloatArray:
        """How the odds of a wrong label depend on the draw, with shape (cells, draws)."""
        stray = np.clip(impurity.transpose(1, 2, 0)[ladder, rung], 1e-6, 1 - 1e-6)
        odds, loss = stray / (1 - stray), 1 - agreement.T[ladder] + 1e-6
        return np.where((given == ladder)[:, None], odds, loss / odds).astype(np.float32)

    central = odds_at(agreement.mean(axis=0, keepdims=True), impurity.mean(axis=0, keepdims=True))
    factor = ((wrong / (1 - wrong))[:, None] / central).astype(np.float32)
    counts, step = [], max(1, _ENTRIES_AT_ONCE // len(rows))
    for at in (slice(start, start + step) for start in range(0, len(rate), step)):
        odds = factor * odds_at(agreement[at], impurity[at])
        odds *= shared_error((len(label_share), odds.shape[1]), rng)[given]
        chance = _raked(odds, (rows / rows.sum()).astype(np.float32), rate[at])
        mean, variance = by_label @ chance + 1e-9, by_label @ (chance * (1 - chance)) + 1e-12
        counts.append(rng.gamma(mean**2 / variance, variance / mean).T)
    label_rows = by_label.sum(axis=1)[mixed]
    wrong_rows = np.minimum(np.vstack(counts)[:, mixed], label_rows)
    drawn = _pooled(wrong_rows, label_rows, unpooled[mixed], rng)
    drawn = np.clip(drawn, 1e-12, 1 - 1e-9).T
    contamination[:, mixed] = _raked(drawn / (1 - drawn), label_share[mixed], rate).T
    return contamination


def shared_error(shape: tuple[int, ...], rng: np.random.Generator) -> FloatArray:
    """Factors with a mean of 1, for what the flows may have wrong about a whole class or label."""
    return rng.lognormal(-(_SHARED_ERROR**2) / 2, _SHARED_ERROR, shape).astype(np.float32)


def at_rates(
    probabilities: FloatArray, label: IntArray, sizes: FloatArray, rates: FloatArray
) -> FloatArray:
    """Probabilities of shape (items, columns, draws), moved to each draw's noise rate.

    `label` is the column of each item's label.
    """
    own, moved = (np.arange(len(label)), label), probabilities.copy()
    moved[own] = 0
    others = moved.sum(axis=1) + np.float32(1e-12)
    wrong = _raked(others / (probabilities[own] + np.float32(1e-12)), sizes / sizes.sum(), rates)
    moved *= (wrong / others)[:, None]
    moved[own] = 1 - wrong
    return moved


def _raked(odds: FloatArray, shares: FloatArray, rate: FloatArray) -> FloatArray:
    """Chances (items, draws) whose odds are a multiple of these, and whose mean is `rate`."""
    for _ in range(_RAKING_STEPS):
        chance = odds / (1 + odds)
        mean = shares @ chance
        slope = mean - shares @ chance**2 + 1e-12
        # Newton's step on the log of the mean, which is near to linear for small rates too.
        step = np.clip(np.log((rate + 1e-12) / (mean + 1e-12)) * mean / slope, -2, 2)
        odds = odds * np.exp(step).astype(odds.dtype)
    return np.asarray(odds / (1 + odds))


def _pooled(
    wrong: FloatArray, rows: FloatArray, unpooled: BoolArray, rng: np.random.Generator
) -> FloatArray:
    """A beta-binomial draw for each set of counts (draws, labels), with a prior learnt from it."""
    expected = _by_size(wrong.mean(axis=0), rows)
    expected = expected * wrong.sum(axis=1, keepdims=True) / (expected @ rows)
    expected = np.clip(expected, 1e-6, 0.99)
    seen = np.count_nonzero(rows)
    variance = rows * expected * (1 - expected) + 1e-9
    misfit = ((wrong - rows * expected) ** 2 / variance).sum(axis=1)
    misfit *= seen / rng.chisquare(seen, len(wrong))
    alike = (misfit - seen) / max(float(rows.sum() - seen), 1.0)
    strength = 1 / np.clip(alike, 1 / _MOST_POOLED_ROWS, 0.5)[:, None] - 1
    usual, right = (strength * expected, strength * (1 - expected)), rows - wrong
    fits = [betaln(a + wrong, b + right) - betaln(a, b) for a, b in (usual, _ODD)]
    odd = rng.random(wrong.shape) < expit(fits[1] - fits[0] + np.log(_ODD_SHARE))
    a, b = (np.where(odd | unpooled, *pair) for pair in zip(_ODD, usual, strict=True))
    return np.asarray(rng.beta(a + wrong, b + right))


def _by_size(wrong: FloatArray, rows: FloatArray) -> FloatArray:
    """A logistic regression on the log of a label's size: the same inflow swamps a rare label."""
    size = np.log(rows + 1)
    terms = np.column_stack([np.ones(len(rows)), size - size.mean()])
    # A label counts for a few rows at most, as labels differ by more than chance.
    weight = np.minimum(rows, 20)
    observed, coefficients = wrong / np.maximum(rows, 1e-9), np.zeros(2)
    for _ in range(20):
        chance = expit(terms @ coefficients)
        curvature = terms.T * (weight * chance * (1 - chance)) @ terms + np.diag([1e-6, 4])
        slope = terms.T @ (weight * (observed - chance)) - [0, 4 * coefficients[1]]
        coefficients += np.clip(np.linalg.solve(curvature, slope), -1, 1)
    return np.asarray(expit(terms @ coefficients))
