"""Checks that the scores and labels can support an answer."""

import numpy as np
import pandas as pd
from scipy.special import pdtr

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
# A label counts as unlikely below each of these probabilities in turn.
_UNLIKELY = (0.01, 0.02, 0.03, 0.05)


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
    before, after = (np.bincount(each, minlength=len(classes)) for each in (given, given[kept]))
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
        _out_of_sample_verdict(
            scores, given, calibration, (after + 0.5) / (before + 0.5), design_effect, cross_fitted
        ),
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
    from scipy.sparse.csgraph import connected_components

    _, best = linear_sum_assignment(means, maximize=True)
    _, cycle_of = connected_components(np.eye(len(best))[best])
    for number in np.flatnonzero(np.bincount(cycle_of) > 1):
        cycle = np.flatnonzero(cycle_of == number)
        gains = [by_label[at][:, best[at]] - by_label[at][:, at] for at in cycle]
        variance = design_effect * sum(gain.var() / len(gain) for gain in gains)
        if sum(gain.mean() for gain in gains) > _CLEAR_Z * np.sqrt(variance) + 1e-6:
            columns[judged[cycle]] = judged[best[cycle]]
    return columns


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
    scores: FloatArray,
    given: IntArray,
    calibration: Calibration,
    share_kept: FloatArray,
    design_effect: float,
    cross_fitted: bool,
) -> Verdict:
    """Fail on the marks of training, and only note what out-of-sample scores can show as well."""
    name, calibrated = "out_of_sample", calibration(scores)
    agreement = max(class_agreement(s.argmax(axis=1), given) for s in (scores, calibrated))
    passed = Verdict(name, "pass", "The scores look out-of-sample.")
    remedy = "Pass out-of-sample scores (cross_val_predict) or features, or verify some rows."
    if agreement >= NEAR_PERFECT:
        cause = "the scores are in-sample, or the labels are the model's own predictions"
        if cross_fitted:
            cause = "the labels were computed from these features, by a model or a rule"
            remedy = "Leave out the features that the labels came from, or verify some rows."
        return Verdict(
            name,
            "note" if cross_fitted or _rejects_some_labels(scores, given) else "fail",
            f"The scores agree with {agreement:.1%} of the labels. Near-perfect agreement proves "
            f"nothing: the labels may be clean, but it also happens when {cause}.",
            remedy,
        )
    # A model that has partly learnt its training labels is right more often than it claims.
    if cross_fitted or calibration.power < 1.25:
        return passed
    calibrated *= share_kept.astype(calibrated.dtype)
    calibrated /= calibrated.sum(axis=1, keepdims=True)
    if missing := _missing_unlikely_labels(calibrated, given, design_effect):
        message = f"{missing} That is the mark of a model that was trained on these labels."
        return Verdict(name, "fail", message, remedy)
    if calibration.power > 1.5 and _top_agreement(scores, given) > 0.98:
        return Verdict(
            name,
            "note",
            "The scores are under-confident, and the surest agree with almost every label. That "
            "is harmless if they are out-of-sample, as a regularised model's often look like this.",
            "If the model was trained on these rows, use cross_val_predict.",
        )
    return passed


def _rejects_some_labels(scores: FloatArray, given: IntArray) -> bool:
    """Whether a fair share of the disagreements are firm. A model narrowly misses what it saw."""
    odds = scores[np.arange(len(given)), given] / scores.max(axis=1)
    return bool(np.sum(odds < 0.1) >= max(3, np.sum(odds < 1) / 5))


def _missing_unlikely_labels(
    calibrated: FloatArray, given: IntArray, design_effect: float
) -> str | None:
    """Say so, if far fewer rows have an unlikely label than the calibrated scores predict.

    Training lifts each row's own label out of the tail, which no temperature imitates. Scores that
    are out-of-sample have about as many such rows as they predict, and on real data mostly more.
    """
    own = calibrated[np.arange(len(given)), given]
    for limit in _UNLIKELY:
        found, expected = np.sum(own < limit), calibrated.sum(where=calibrated < limit, dtype=float)
        if found < expected / 6 and pdtr(found / design_effect, expected / design_effect) < 0.005:
            return (
                f"About {expected:.0f} of the {len(given):,} rows checked should have a label that "
                f"the recalibrated scores put below {limit:.0%}, and the count is {found}."
            )
    return None


def _top_agreement(scores: FloatArray, given: IntArray) -> float:
    """How often a class's highest scores, a fifth as many as its rows, carry its label."""
    hits = []
    for label, count in enumerate(np.bincount(given)):
        if count >= FEWEST_ROWS:
            column = scores[:, label]
            hits.append(given[column >= np.sort(column)[-(count // 5)]] == label)
    return float(np.concatenate(hits).mean()) if hits else 0.0
