"""From the user's features or scores to ladders, with verdicts on them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import FloatArray, Seed
from bayes_decontam._base.verdicts import InputError, Verdict, listing
from bayes_decontam.cells.reduction import weighting_effect
from bayes_decontam.cells.weak import Ladders
from bayes_decontam.inputs.columns import read_features
from bayes_decontam.inputs.duplicates import copy_numbers, design_effect, group_numbers, row_keys
from bayes_decontam.inputs.leakage import leakage_verdict
from bayes_decontam.inputs.scores import read_scores, refuse_ambiguous_order
from bayes_decontam.problems.weak.labels import WeakLabels

# Standard errors by which scores must follow the evidence, or go against it, to count.
_CLEAR = 4.0
_LEAST_DOUBTFUL_ROWS = 100


@dataclass(frozen=True, eq=False, repr=False)
class Scoring:
    """What the features or scores add to the evidence.

    Attributes
    ----------
    ladders : Ladders or None
        None if there are no scores, or they say nothing about the classes.
    design_effect : float
        How many rows carry the information of one independent row.
    findings : tuple of Verdict
    scores : array of shape (rows, classes), or None
        Those behind the ladders.
    """

    ladders: Ladders | None
    design_effect: float
    findings: tuple[Verdict, ...]
    scores: FloatArray | None = None


def score_rows(
    labels: WeakLabels,
    *,
    features: Any,
    scores: Any,
    estimator: Any,
    groups: Any,
    classes: Any,
    rounds: int,
    random_seed: Seed,
    progressbar: bool,
) -> Scoring:
    """Cross-fit a scorer in up to `rounds` rounds, or read the scores, and place the rows."""
    if features is not None and scores is not None:
        raise InputError("Pass either features or out-of-sample scores, and not both.")
    if estimator is not None and features is None:
        raise InputError("An estimator needs features to learn from. Pass features too.")
    index, votes, weights = labels.index, labels.support, labels.weights
    favourite, sample = votes.argmax(axis=1), weights.sample()
    # A frequency says that a line's rows are independent, though they are alike.
    singles = np.flatnonzero(weights.frequency == 1)
    clusterings = []
    if groups is not None:
        groups = group_numbers(index.select(groups, "groups"), len(votes))
        clusterings.append((groups, weights.unweighted.sample()))

    findings = []
    if features is not None:
        from bayes_decontam.problems.weak.self_training import self_trained_scores

        features = read_features(index.select(features, "features"))
        clusterings.append((copy_numbers(row_keys(features), favourite), singles))
        scores = self_trained_scores(
            features,
            labels,
            rounds=rounds,
            estimator=estimator,
            groups=groups,
            random_seed=random_seed,
            progressbar=progressbar,
        )
        findings.append(leakage_verdict(features, favourite))
    elif scores is not None:
        if classes is None:
            refuse_ambiguous_order(scores, labels.classes)
        scores = read_scores(scores, labels.classes, index)
        clusterings.append((copy_numbers(row_keys(scores), favourite), singles))
        findings.append(_in_sample_verdict(scores[sample], votes[sample]))

    ladders = None
    if scores is not None:
        verdict, usable = _agreement_verdict(
            scores[sample], votes[sample], labels.classes, features is not None
        )
        findings.append(verdict)
        ladders = Ladders.from_scores(scores, weights.mass) if usable else None
    cell = np.zeros_like(favourite) if ladders is None else ladders.cell
    # The cells' own means stand in for calibrated scores.
    effects = (
        design_effect(each[at], favourite[at], np.zeros_like(votes[at]), cell[at])
        for each, at in clusterings
        if len(at)
    )
    by_weights = weights.variance_factor
    if ladders is not None:
        by_weights = weighting_effect(
            weights, favourite, ladders.ladder[cell], ladders.height[cell]
        )
    used = None if ladders is None else scores
    return Scoring(ladders, by_weights * max(effects, default=1.0), tuple(findings), used)


def _agreement_verdict(
    scores: FloatArray, votes: FloatArray, classes: pd.Index, cross_fitted: bool
) -> tuple[Verdict, bool]:
    """Test the covariance of scores and evidence, and say whether to use the scores."""
    seen = votes.any(axis=1)
    scores, votes = scores[seen].astype(float), votes[seen]
    products = (scores - scores.mean(axis=0)) * (votes - votes.mean(axis=0))

    def is_clearly_positive(terms: FloatArray) -> Any:
        return terms.sum(axis=0) > _CLEAR * np.sqrt(np.sum(terms**2, axis=0)) + 1e-9

    # Cross-fitted scores that learnt nothing also run against the rows that they left out.
    reversed_classes = classes[is_clearly_positive(-products) & (not cross_fitted)]
    if len(reversed_classes):
        return Verdict(
            "scores",
            "fail",
            f"The scores for {listing(reversed_classes)} are highest on the rows with the least "
            "support for that class, so the scores were not used.",
            f"Put their columns in the order {listing(classes, 20)}, or name the columns.",
        ), False
    if not is_clearly_positive(products.sum(axis=1)):
        return Verdict(
            "scores",
            "note",
            "The scores tell the classes apart no better than chance, so they were not used.",
        ), False
    return Verdict("scores", "pass", "The scores follow the classes."), True


def _in_sample_verdict(scores: FloatArray, votes: FloatArray) -> Verdict:
    """Scores that put no weight outside a row's evidence have probably seen that evidence."""
    doubtful = votes.any(axis=1) & ~votes.all(axis=1)
    top_is_supported = votes[np.arange(len(votes)), scores.argmax(axis=1)][doubtful] > 0
    if len(top_is_supported) < _LEAST_DOUBTFUL_ROWS or top_is_supported.mean() < 0.999:
        return Verdict("in_sample", "pass", "The scores do not just repeat the rows' own labels.")
    return Verdict(
        "in_sample",
        "fail",
        "The top score falls on one of the row's own labels in nearly every row. If the scores "
        "come from a model trained on these rows, that proves nothing and the result is too "
        "confident.",
        "Pass out-of-sample scores, or pass the features.",
    )
