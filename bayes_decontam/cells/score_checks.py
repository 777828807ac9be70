"""Checks that the scores and labels can support an answer."""

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import BoolArray, FloatArray, IntArray, own_rng
from bayes_decontam._base.limits import MANY_CLASSES
from bayes_decontam._base.verdicts import Verdict, listing
from bayes_decontam.cells.calibration import Calibration

FEWEST_ROWS = 20
"""Below this many independent rows, the prior says more about a class than its rows do."""

NEAR_PERFECT = 0.99

_CHECKED_ROWS = 10_000
_MOST_CHECKED_SCORES = 20_000_000
_CLEAR_Z = 3.5


def score_verdicts(
    scores: FloatArray,
    given: IntArray,
    classes: pd.Index,
    calibration: Calibration,
    design_effect: float,
    *,
    cross_fitted: bool,
) -> tuple[Verdict, Verdict, Verdict]:
    """The verdicts ``signal``, ``score_order`` and ``out_of_sample``, from raw scores."""
    kept = evenly_by_label(given, len(classes), _CHECKED_ROWS)
    scores, given = scores[kept], given[kept]
    # A floor keeps a few scores of zero from outweighing all other rows.
    floor = max(float(np.quantile(scores.min(axis=1), 0.2)), calibration.floor)
    logs = np.log(np.maximum(scores, floor), dtype=float)
    columns: IntArray = np.arange(len(classes))
    if not cross_fitted:
        columns = _best_columns(logs, given, design_effect)
    return (
        _signal_verdict(logs[:, columns], given, design_effect),
        _order_verdict(columns, classes),
        _out_of_sample_verdict(scores, given, calibration, cross_fitted),
    )


def class_size_verdict(label_counts: IntArray, classes: pd.Index, design_effect: float) -> Verdict:
    """Name the classes with too few rows to speak for themselves."""
    tiny = np.flatnonzero(label_counts / design_effect < FEWEST_ROWS)
    if len(tiny) == 0:
        return Verdict("class_sizes", "pass", f"Every label has at least {FEWEST_ROWS} rows.")
    named = ", ".join(
        f"{listing([classes[at]])} ({label_counts[at]} row{'s' * int(label_counts[at] != 1)})"
        for at in tiny[:10]
    )
    more = f" and {len(tiny) - 10} more" if len(tiny) > 10 else ""
    remedy = "Add rows, or correct the label if it is a slip."
    if len(classes) > 2:
        remedy = "Correct or drop such rows if they are slips, merge rare classes, or add rows."
    return Verdict(
        "class_sizes",
        "fail",
        f"The answer for {named}{more} is driven by the prior or by chance: fewer than "
        f"{FEWEST_ROWS} independent rows have the label.",
        remedy,
    )


def handfuls(label_counts: IntArray | FloatArray) -> BoolArray:
    """The labels with too few rows to be learnt, where two others have ten times as many.

    Among many classes a long tail is no slip, so there half of the labels must have that many.
    """
    many = len(label_counts) > MANY_CLASSES
    usual = np.median(label_counts) if many else np.sort(label_counts)[-2]
    return np.asarray(label_counts < min(FEWEST_ROWS, usual / 10))


def class_agreement(predicted: IntArray, given: IntArray) -> float:
    """The share of a label's rows that are predicted as it, averaged over the labels.

    Plain agreement would be 99.8% for any classifier when 0.2% of the rows are positive.
    """
    label_counts = np.bincount(given)
    second_largest = np.sort(label_counts)[-2:].min()
    judged = label_counts >= np.clip(second_largest, 1, FEWEST_ROWS)
    return float(np.mean(np.bincount(given, predicted == given)[judged] / label_counts[judged]))


def evenly_by_label(given: IntArray, n_classes: int, n_rows: int) -> IntArray:
    """Thin each label to an equal share of `n_rows`, but to no fewer than 200 rows.

    With hundreds of classes the floor is lower, as each row has so many scores.
    """
    most = max(min(200, _MOST_CHECKED_SCORES // n_classes**2), n_rows // n_classes)
    share_kept = most / np.bincount(given, minlength=n_classes).clip(min=1)
    return np.flatnonzero(own_rng(0).random(len(given)) < share_kept[given])


def _best_columns(logs: FloatArray, given: IntArray, design_effect: float) -> IntArray:
    """For each label, the column that goes with it: its own, unless another clearly does.

    If scores are probabilities of the given label, then handing the columns round any cycle of
    labels lowers the sum of the labels' mean log scores, by a sum of Kullback-Leibler
    divergences. That holds for any noise, label shares, class weights and temperature.
    """
    columns = np.arange(logs.shape[1])
    # Cross-validation scores a class of a few rows below chance, so those are not judged.
    judged = np.flatnonzero(np.bincount(given, minlength=len(columns)) >= 10)
    if len(judged) < 2:
        return columns
    by_label = [logs[given == label][:, judged] for label in judged]
    means = np.array([rows.mean(axis=0) for rows in by_label])
    lifts = means - means.mean(axis=0)
    if (lifts.argmax(axis=1) == np.arange(len(judged))).all():
        return columns

    from scipy.optimize import linear_sum_assignment

    _, best = linear_sum_assignment(means, maximize=True)
    for cycle in _cycles(best):
        gains = [by_label[at][:, best[at]] - by_label[at][:, at] for at in cycle]
        variance = design_effect * sum(gain.var() / len(gain) for gain in gains)
        if sum(gain.mean() for gain in gains) > _CLEAR_Z * np.sqrt(variance) + 1e-6:
            columns[judged[cycle]] = judged[best[cycle]]
    return columns


def _cycles(permutation: IntArray) -> list[list[int]]:
    cycles = []
    moved = set(np.flatnonzero(permutation != np.arange(len(permutation))).tolist())
    while moved:
        cycle = [moved.pop()]
        while (following := int(permutation[cycle[-1]])) in moved:
            moved.remove(following)
            cycle.append(following)
        cycles.append(cycle)
    return cycles


def _order_verdict(columns: IntArray, classes: pd.Index) -> Verdict:
    moved = np.flatnonzero(columns != np.arange(len(columns)))
    if len(moved) == 0:
        return Verdict("score_order", "pass", "No score column goes with another's label.")
    pairs = "; ".join(
        f"the column taken for {listing([classes[columns[label]]])} goes with the label "
        f"{listing([classes[label]])}"
        for label in moved[:6]
    )
    return Verdict(
        "score_order",
        "fail",
        "The score columns seem to be swapped or in the wrong order, so that they agree with "
        f"the labels worse than chance would: {pairs}. The result cannot be trusted.",
        "Pass classes in the order of the columns, or a DataFrame with a column named after "
        "each class. A single column must be the probability of the second class.",
    )


def _signal_verdict(logs: FloatArray, given: IntArray, design_effect: float) -> Verdict:
    """A permutation test of each row's score for its own label, in its normal approximation."""
    shares = np.bincount(given, minlength=logs.shape[1]) / len(given)
    centred = logs - (logs @ shares)[:, None]
    centred -= centred.mean(axis=0)
    spread = np.sqrt(design_effect * (centred**2).sum(axis=0) @ shares)
    constant = spread < 1e-6 * np.sqrt(len(given))
    if not constant and centred[np.arange(len(given)), given].sum() > _CLEAR_Z * spread:
        return Verdict("signal", "pass", "The scores tell the labels apart.")
    found = "are constant" if constant else "predict the labels no better than chance"
    return Verdict(
        "signal",
        "fail",
        f"The scores {found}, so the data do not identify the noise: a posterior reflects the "
        "prior, and a point estimate means nothing.",
        "Check that rows and labels line up, then use more informative features or more rows.",
    )


def _out_of_sample_verdict(
    scores: FloatArray, given: IntArray, calibration: Calibration, cross_fitted: bool
) -> Verdict:
    agreement = max(class_agreement(s.argmax(axis=1), given) for s in (scores, calibration(scores)))
    if agreement >= NEAR_PERFECT:
        found = f"The scores agree with {agreement:.1%} of the labels"
    elif not cross_fitted and calibration.power > 1.5 and _top_agreement(scores, given) > 0.98:
        # A model that has half learnt its training labels is right more often than it claims.
        found = "The surest scores agree with almost every label, more often than they claim to"
    else:
        return Verdict("out_of_sample", "pass", "The scores look out-of-sample.")
    if cross_fitted:
        cause = "the labels were computed from these features, by a model or a rule"
        remedy = "Leave out the features that the labels came from, or verify some rows."
    else:
        cause = "the scores are in-sample, or the labels are the model's own predictions"
        remedy = "Pass out-of-sample scores (cross_val_predict) or features, or verify some rows."
    return Verdict(
        "out_of_sample",
        "fail",
        f"{found}. Near-perfect agreement proves nothing: the labels may be clean, but it also "
        f"happens when {cause}.",
        remedy,
    )


def _top_agreement(scores: FloatArray, given: IntArray) -> float:
    """How often a class's highest scores, a fifth as many as its rows, carry its label."""
    hits = []
    for label, count in enumerate(np.bincount(given)):
        if count >= FEWEST_ROWS:
            column = scores[:, label]
            hits.append(given[column >= np.sort(column)[-(count // 5)]] == label)
    return float(np.concatenate(hits).mean()) if hits else 0.0
