"""How far the other tags, the features, the scores and the votes move each cell's log odds."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import expit, logit
from sklearn.utils.extmath import randomized_svd

from bayes_decontam._base.arrays import BoolArray, FloatArray, IntArray
from bayes_decontam.inputs.containers import is_sparse
from bayes_decontam.scorer.encoding import Encoder
from bayes_decontam.tags.flips import Curve

_FOLDS, _MOST_COLUMNS, _CALIBRATING_ROWS, _MOST_LIFT = 5, 300, 20_000, 8.0
# The log odds that a given tag usually adds.
_LABEL_WEIGHT = 1.5
# The flips' rates are rough, so the curve that has them gets only this share of the say.
_FLIPPED = 1 / 3
_PENALTIES = np.geomspace(1, 1e4, 5)


def guesses_of(
    given: BoolArray, features: Any, scores: FloatArray | None, rng: np.random.Generator
) -> dict[str, FloatArray]:
    """What the ``features`` and the ``scores``, if any, say of each cell."""
    guesses = {} if features is None else {"features": _ridge(given, Encoder.fit(features)[1], rng)}
    if scores is not None:
        finite = scores[np.isfinite(scores)]
        scores = scores.clip(finite.min(initial=0), finite.max(initial=1))
        if not ((scores < 0) | (scores > 1)).any():
            scores = logit(scores.clip(1e-4, 1 - 1e-4))
        guesses["scores"] = centred(scores)
    return guesses


def lifts_of(
    given: BoolArray, guesses: list[FloatArray], rng: np.random.Generator
) -> dict[str, FloatArray]:
    """That of the ``row``'s own guesses, if any, and what the ``other_tags`` add to it.

    Where the errors look like random ``flips``, the log odds that follow from those come too.
    """
    every = [*guesses, _from_other_tags(given, rng)]
    some = rng.permutation(len(given))[:_CALIBRATING_ROWS]
    own = np.zeros(given.shape, np.float32)
    if guesses:
        own = _lift(_plain_curves(guesses, given, some), guesses, given)
    plain = _plain_curves(every, given, some)
    added = _lift(plain, every, given) - own
    # One labeller made all the tags, and a tag that follows from others is no surer for it. So
    # they only tell the cells of one tag and label apart.
    for side in (given, ~given):
        added -= side * ((added * side).sum(axis=0) / np.maximum(side.sum(axis=0), 1))
    if not guesses:
        return {"other_tags": added}
    lifts = {"other_tags": added, "row": _balanced(own, given, some)}
    flips = _under_flips(plain, every, given, some)
    return lifts if flips is None else lifts | {"flips": flips}


def centred(guess: FloatArray) -> FloatArray:
    """A gap then says nothing."""
    counts = np.maximum(np.isfinite(guess).sum(axis=0), 1)
    return np.asarray(np.nan_to_num(guess - np.nansum(guess, axis=0) / counts))


def _from_other_tags(given: BoolArray, rng: np.random.Generator) -> FloatArray:
    """An out-of-fold ridge regression of each tag on the others, all in one inverse."""
    tags = _standardised(given)
    gram, found = tags.T @ tags, np.empty_like(tags)
    for held in np.array_split(rng.permutation(len(tags)), _FOLDS):
        inverse = np.linalg.inv(gram - tags[held].T @ tags[held] + 30 * np.eye(len(gram)))
        found[held] = tags[held] @ (np.eye(len(gram)) - inverse / np.diag(inverse))
    return found


def _balanced(lift: FloatArray, given: BoolArray, some: IntArray) -> FloatArray:
    """Shifted so that the prior's centre still has as many cells missed as spurious.

    Evidence that was fitted to the given tags cannot say that a tag is given too seldom.
    """
    signs, shift = 1 - 2.0 * given[some], np.zeros(given.shape[1])
    logits = lift[some] + logit((given.sum(axis=0) + 1) / (len(given) + 2)) / 2
    for step in 2.0 ** -np.arange(-1, 7):
        surplus = (signs * expit(signs * (logits + shift) - _LABEL_WEIGHT)).sum(axis=0)
        shift -= step * np.sign(surplus)
    return np.asarray(lift + shift * lift.any(axis=0), dtype=np.float32)


def _ridge(given: BoolArray, matrix: Any, rng: np.random.Generator) -> FloatArray:
    """Out of fold, with the penalty that predicts all the tags best."""
    if matrix.shape[1] > _MOST_COLUMNS:
        left, sizes, _ = randomized_svd(matrix, _MOST_COLUMNS, n_iter=2, random_state=0)
        matrix = left * sizes
    x = np.asarray(matrix.toarray() if is_sparse(matrix) else matrix, dtype=float)
    x = x - x.mean(axis=0)
    x, y = x / (x.std() + 1e-9), _standardised(given)
    gram, moments = x.T @ x, x.T @ y
    folds = np.array_split(rng.permutation(len(y)), _FOLDS)
    rests = [(gram - x[at].T @ x[at], moments - x[at].T @ y[at]) for at in folds]

    def predicted(penalty: float) -> FloatArray:
        found = np.empty_like(y)
        for at, (own, right) in zip(folds, rests, strict=True):
            found[at] = x[at] @ np.linalg.solve(own + penalty * np.eye(len(own)), right)
        return found

    return min(map(predicted, _PENALTIES), key=lambda found: float(np.sum((found - y) ** 2)))


def _plain_curves(guesses: list[FloatArray], given: BoolArray, some: IntArray) -> list[Curve]:
    """A logistic regression of each tag on its guesses."""
    return [Curve.fit(x[some], y[some], flipped=False) for x, y in _by_tag(guesses, given)]


def _lift(curves: list[Curve], guesses: list[FloatArray], given: BoolArray) -> FloatArray:
    """Their log odds, less each tag's own."""
    lift = np.empty(given.shape, dtype=np.float32)
    for tag, (x, labels) in enumerate(_by_tag(guesses, given)):
        weights = curves[tag].weights
        base = logit((labels.sum() + 0.5) / (len(labels) + 1))
        # Out of fold, a guess that knows nothing runs slightly the wrong way.
        lift[:, tag] = x @ weights - base if weights[1:].max() > 0 else 0
    return lift.clip(-_MOST_LIFT, _MOST_LIFT)


def _under_flips(
    curves: list[Curve], guesses: list[FloatArray], given: BoolArray, some: IntArray
) -> FloatArray | None:
    """Each cell's log odds if the errors are random flips, where Akaike's criterion finds them."""
    log_odds, gain = np.empty(given.shape, dtype=np.float32), 0.0
    for tag, (x, labels) in enumerate(_by_tag(guesses, given)):
        plain, flipped = curves[tag], Curve.fit(x[some], labels[some], flipped=True)
        gain += flipped.log_likelihood - plain.log_likelihood - 2
        with_flips, without = flipped.log_odds(x, labels), x @ plain.weights
        log_odds[:, tag] = _FLIPPED * with_flips + (1 - _FLIPPED) * without
    return log_odds.clip(-2 * _MOST_LIFT, 2 * _MOST_LIFT) if gain > 0 else None


def _by_tag(guesses: list[FloatArray], given: BoolArray) -> Iterator[tuple[FloatArray, BoolArray]]:
    for tag, labels in enumerate(given.T):
        own = _standardised(np.column_stack([each[:, tag] for each in guesses]))
        yield np.column_stack([np.ones(len(own)), own]), labels


def _standardised(columns: Any) -> FloatArray:
    shifted = np.asarray(columns, dtype=float) - np.mean(columns, axis=0)
    return np.asarray(shifted / (shifted.std(axis=0) + 1e-9))
