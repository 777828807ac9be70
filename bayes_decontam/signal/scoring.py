"""How signal-like each event is, by a rule that did not learn from that event.

The package's scorer takes no weights, so it trains on events kept in proportion to theirs. Events
that are all alike, such as those of a histogram's bin, can also speak for each other: they are
dealt into folds, and the counts of the other folds update the scorer's opinion of their bin.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import BoolArray, FloatArray, IntArray
from bayes_decontam._base.grouping import group
from bayes_decontam._base.verdicts import Verdict
from bayes_decontam.cells.balance import balancing_weights
from bayes_decontam.inputs.columns import columns_verdict
from bayes_decontam.inputs.containers import as_frame, is_sparse, take_rows
from bayes_decontam.inputs.duplicates import design_effect
from bayes_decontam.scorer import Scorer, cross_fit
from bayes_decontam.scorer.folds import N_FOLDS
from bayes_decontam.scorer.near_copies import Copies, copies_verdict, find_copies
from bayes_decontam.signal.events import ON, SIGNAL, Events

_MOST_TRAINING_EVENTS = 50_000
# A frequency is expanded for training only, and only this far, as copies teach little.
_MOST_EXPANDED_EVENTS = 5_000
_FEWEST_DISTINCT_ROWS = 10
# How many events of its own a bin needs for their counts to weigh as much as the scorer.
_TRUST_IN_SCORER = 100
_SLICE_COLUMN = "(slice of by)"


@dataclass(frozen=True, eq=False)
class Scored:
    """Scores by piece: a line, or the events of a line that share a fold.

    Attributes
    ----------
    line, frequency, score : arrays of shape (pieces,)
    design_effect : float
        How many rows carry the information of one, where rows are copies.
    blended : bool
        Whether the scores went through a blend that was fitted to these very events.
    findings : tuple of Verdict
    """

    line: IntArray
    frequency: FloatArray
    score: FloatArray
    design_effect: float
    blended: bool
    findings: tuple[Verdict, ...]


def score_events(
    events: Events, estimator: Any, rng: np.random.Generator, progressbar: bool
) -> Scored:
    """Tell the signal sample from the rest, or without one, on from off.

    In the first case no step learns which events are on and which off.
    """
    features, weight, frequency = events.features, events.weight, events.frequency
    copies = find_copies(features, events.sample)
    content: IntArray = pd.factorize(copies.keys)[0]
    if "signal" in events.indexes:
        target = events.sample == SIGNAL
    else:
        target = events.sample == ON
        if len(events.slice_names) > 1:
            # On and off then fall alike among the slices, so that drift teaches nothing.
            weight = weight * balancing_weights(events.sample, events.slice, weight * frequency)
            content = group([content, events.slice])[0]
            if estimator is None and not is_sparse(features):
                features = as_frame(features).assign(**{_SLICE_COLUMN: events.slice})
    chance = np.empty(len(target))
    for side in target, ~target:
        chance[side] = _training_rate(weight[side], frequency[side])
    kept = rng.binomial(frequency.astype(np.int64), np.minimum(chance, 1))
    # Copies are kept together, or one that is left out would meet a model that knows it.
    luck = rng.random(int(copies.sets.max()) + 1)[copies.sets]
    kept = np.where(frequency == 1, luck < chance, kept)
    opinion, scorer = _learn(features, content, copies, target, kept, estimator, rng, progressbar)

    line, fold, size = _deal(frequency, copies.sets, rng)
    mass = size * chance[line]
    cell = content[line] * N_FOLDS + fold

    def in_other_folds(values: FloatArray) -> FloatArray:
        sums = np.bincount(cell, values, (content.max() + 1) * N_FOLDS).reshape(-1, N_FOLDS)
        return np.asarray((sums.sum(axis=1, keepdims=True) - sums).ravel()[cell])

    event = max(np.average(chance[side], weights=frequency[side]) for side in (target, ~target))
    trust = event * min(_TRUST_IN_SCORER, (content.max() + 1) / 2)
    surprise = in_other_folds(mass * (target[line] - opinion[line]))
    score = opinion[line] + surprise / (in_other_folds(mass) + trust)
    effect = _copy_effect(events, copies.sets, opinion)
    findings = [copies_verdict(copies, effect)]
    if scorer is not None and scorer.encoder is not None and scorer.encoder.roles is not None:
        findings.append(columns_verdict(scorer.encoder.roles))
    blended = scorer is not None and estimator is None
    return Scored(line, size, score, effect, blended, tuple(findings))


def _training_rate(weight: FloatArray, frequency: FloatArray) -> FloatArray:
    """Rates in proportion to the weights, which keep about as many events as those are worth."""
    mass = weight * frequency
    most = np.clip(np.count_nonzero(mass), _MOST_EXPANDED_EVENTS, _MOST_TRAINING_EVENTS)
    return np.asarray(weight / np.maximum(mass @ weight / mass.sum(), mass.sum() / most))


def _learn(
    features: Any,
    content: IntArray,
    copies: Copies,
    target: BoolArray,
    kept: IntArray,
    estimator: Any,
    rng: np.random.Generator,
    progressbar: bool,
) -> tuple[FloatArray, Scorer | None]:
    """P(target) for each line, from models that saw no event with that line's content."""
    rows = np.repeat(np.arange(len(kept)), kept)
    seen = content[rows]
    if min(len(np.unique(seen[side])) for side in (target[rows], ~target[rows])) < 2 or (
        len(np.unique(seen)) < _FEWEST_DISTINCT_ROWS
    ):
        return np.full(len(kept), (target @ kept + 0.5) / (len(rows) + 1)), None
    scores, scorer = cross_fit(
        take_rows(features, rows),
        target[rows].astype(np.intp),
        2,
        estimator=estimator,
        groups=seen,
        copies=copies._replace(keys=copies.keys[rows], sets=copies.sets[rows]),
        random_seed=rng,
        progressbar=progressbar,
    )
    by_content = np.full(content.max() + 1, np.nan)
    by_content[seen] = scores[:, 1]
    unseen = np.isnan(by_content)
    if unseen.any():
        first_lines = np.unique(content, return_index=True)[1]
        by_content[unseen] = scorer.score(take_rows(features, first_lines[unseen]))[:, 1]
    return by_content[content], scorer


def _deal(
    frequency: FloatArray, copies: IntArray, rng: np.random.Generator
) -> tuple[IntArray, IntArray, FloatArray]:
    """Deal the events into folds, copies together. Return each piece's line, fold and size."""
    single, several = np.flatnonzero(frequency == 1), np.flatnonzero(frequency > 1)
    folds = rng.integers(N_FOLDS, size=int(copies.max()) + 1)[copies[single]]
    sizes = rng.multinomial(frequency[several].astype(np.int64), np.full(N_FOLDS, 1 / N_FOLDS))
    position, fold = np.nonzero(sizes)
    return (
        np.append(single, several[position]),
        np.append(folds, fold),
        np.append(np.ones(len(single)), sizes[position, fold]),
    )


def _copy_effect(events: Events, copies: IntArray, opinion: FloatArray) -> float:
    """Identical rows count as copies as far as they keep to one sample more than chance allows."""
    rows = np.flatnonzero((events.frequency == 1) & (events.sample != SIGNAL))
    if len(np.unique(copies[rows])) >= 0.999 * len(rows):
        return 1.0
    decile = np.searchsorted(np.quantile(opinion[rows], np.arange(1, 10) / 10), opinion[rows])
    cell = group([decile, events.slice[rows]])[0]
    return design_effect(copies[rows], events.sample[rows], np.full((len(rows), 2), 0.5), cell)
