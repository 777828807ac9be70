"""Checks that the scores and labels can support an answer."""

import numpy as np
import pandas as pd

from bayes_decontam.arrays import FloatArray, IntArray
from bayes_decontam.calibration import Calibration
from bayes_decontam.inputs.containers import listing
from bayes_decontam.verdicts import Verdict

FEWEST_ROWS = 20
"""Below this many independent rows, the prior says more about a class than its rows do."""

_CHECKED_ROWS = 10_000
_CLEAR_Z = 3.5
_NEAR_PERFECT = 0.99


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
    kept = _evenly_by_label(given, len(classes))
    scores, given = scores[kept], given[kept]
    # A floor keeps a few scores of zero from outweighing all other rows.
    floor = max(float(np.quantile(scores[:, ::-1].min(axis=1), 0.2)), calibration.floor)
    logs = np.log(np.maximum(scores, floor), dtype=float)
    columns = np.arange(len(classes))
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
    return Verdict(
        "class_sizes",
        "fail",
        f"The answer for {named}{more} is driven by the prior: fewer than {FEWEST_ROWS} "
        "independent rows have the label.",
        "Correct or drop such rows if the label is a slip, merge rare classes, or add rows.",
    )


def _evenly_by_label(given: IntArray, n_classes: int) -> IntArray:
    """A subsample that thins the common labels and keeps the rare ones whole."""
    most = max(200, _CHECKED_ROWS // n_classes)
    share_kept = most / np.bincount(given, minlength=n_classes).clip(min=1)
    return np.flatnonzero(np.random.default_rng(0).random(len(given)) < share_kept[given])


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
        f"The scores {found}, so the data do not identify the noise: the answer reflects the "
        "prior.",
        "Check that rows and labels line up, then use more informative features or more rows.",
    )


def _out_of_sample_verdict(
    scores: FloatArray, given: IntArray, calibration: Calibration, cross_fitted: bool
) -> Verdict:
    label_counts = np.bincount(given)

    def mean_recall(probabilities: FloatArray) -> float:
        # By label, or 0.2% positives would make any scores agree 99.8% of the time.
        hits = np.bincount(given, probabilities.argmax(axis=1) == given)
        judged = label_counts >= min(FEWEST_ROWS, np.sort(label_counts)[-2:].min().clip(min=1))
        return float(np.mean(hits[judged] / label_counts[judged]))

    agreement = max(mean_recall(scores), mean_recall(calibration(scores)))
    if agreement < _NEAR_PERFECT:
        return Verdict(
            "out_of_sample",
            "pass",
            f"The scores agree with {agreement:.1%} of a typical class's labels.",
        )
    if cross_fitted:
        cause = "the labels were computed from these features, by a model or a rule"
        remedy = "Leave out the features that the labels came from, or verify some rows."
    else:
        cause = "the scores are in-sample, or the labels are the model's own predictions"
        remedy = "Pass out-of-sample scores (cross_val_predict) or features, or verify some rows."
    return Verdict(
        "out_of_sample",
        "fail",
        f"The scores agree with {agreement:.1%} of the labels. Near-perfect agreement proves "
        f"nothing: the labels may be clean, but it also happens when {cause}.",
        remedy,
    )
