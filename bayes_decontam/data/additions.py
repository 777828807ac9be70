"""What the user adds about single rows: classifiers' predictions and verified classes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import IntArray
from bayes_decontam._base.verdicts import InputError, Verdict, listing
from bayes_decontam.cells.score_checks import NEAR_PERFECT, class_agreement
from bayes_decontam.data.records import UNVERIFIED, Data
from bayes_decontam.inputs.containers import library_of
from bayes_decontam.inputs.labels import BLANK, class_positions


def encode_predictions(predictions: Any, data: Data) -> dict[str, IntArray]:
    """Return each classifier's predictions for the labelled rows, as positions in the classes.

    `predictions` is a mapping or a frame by name, or one array, which is named "classifier".
    """
    index = data.require_rows("Scoring predictions").index
    if library_of(predictions) == "polars" and hasattr(predictions, "columns"):
        predictions = predictions.to_dict()
    if not isinstance(predictions, Mapping | pd.DataFrame):
        predictions = {"classifier": predictions}
    encoded: dict[str, IntArray] = {}
    for name, values in predictions.items():
        if str(name) in encoded:
            raise InputError(f"Two classifiers are named {str(name)!r}. Rename one of them.")
        what = f"predictions of {str(name)!r}"
        predicted = class_positions(index.select(values, what), data.classes, what)
        if (predicted == BLANK).any():
            raise InputError(
                f"The {what} are blank in rows "
                f"{listing(index.labelled_names[predicted == BLANK])}. Predict a class for "
                "every labelled row."
            )
        encoded[str(name)] = predicted
    if not encoded:
        raise InputError("The predictions name no classifier. Pass at least one.")
    return encoded


def with_verified(data: Data, verified: Any) -> Data:
    """Add verified rows, a mapping or Series from row to true class, to those that `data` has.

    A blank class means that the row has not been checked.
    """
    rows = data.require_rows("Using verified rows")
    if isinstance(verified, Mapping):
        verified = pd.Series(list(verified.values()), index=pd.Index(list(verified)))
    if not isinstance(verified, pd.Series):
        raise InputError(
            "verified must be a mapping or a pandas Series from row to true class, such as "
            f"dict(zip(rows, classes)), not {type(verified).__name__}."
        )
    true = class_positions(verified, data.classes, "verified rows")
    names, true = verified.index[true != BLANK], true[true != BLANK]
    if len(names) == 0:
        return data
    if not names.is_unique:
        raise InputError(
            f"The index of verified holds duplicates ({listing(names[names.duplicated()])}). "
            "Name each row once, by an index without duplicates."
        )
    positions = rows.index.locate(names)
    earlier = rows.verified[positions]
    conflicting = (earlier != UNVERIFIED) & (earlier != true)
    if conflicting.any():
        raise InputError(
            f"Rows {listing(names[conflicting])} were already verified as another class. To "
            "correct them, fit again with the corrected set of verified rows."
        )
    merged = rows.verified.copy()
    merged[positions] = true
    return replace(data, rows=replace(rows, verified=merged))


def predictions_verdict(data: Data, predictions: Mapping[str, IntArray]) -> Verdict:
    """Check that no classifier repeats labels that it could only know from training on them.

    Where the scores are sure of one class and the label names another, the label is mostly a
    flip, which no classifier can foresee. One that was trained on these rows follows the label
    there all the same. So, less often, does one that knows more than the scorer.
    """
    rows = data.require_rows("Checking predictions")
    suspects, doubtful = [], []
    for name, predicted in predictions.items():
        followed, error = _surprises_followed(data, predicted, lowest_z=0.25)
        at_the_top, _ = _surprises_followed(data, predicted, lowest_z=1.25)
        # Knowing more helps less as the scores get surer, whereas remembering does not fade.
        enough = 0.2 if at_the_top > 0.6 * followed else 0.5
        if followed - 2 * error > enough or class_agreement(predicted, rows.given) >= NEAR_PERFECT:
            suspects.append(name)
        elif followed - 2 * error > 0.1:
            doubtful.append(name)
    remedy = "Use predictions from cross_val_predict, or from a model trained on other rows."
    if suspects:
        message = (
            f"The predictions of {listing(suspects)} agree with the given labels far more than "
            "the out-of-sample scores make plausible. If the classifier was trained on these "
            "rows, its risks come out too low."
        )
        otherwise = (
            "If they are, the classifier beats the scorer: pass its probabilities as scores."
        )
        return Verdict("predictions", "fail", message, f"{remedy} {otherwise}")
    if doubtful:
        message = (
            f"The predictions of {listing(doubtful)} repeat some labels that the scores find "
            "unlikely. The classifier knows more than the scorer, or else it was trained on "
            "these rows and its risks come out too low."
        )
        return Verdict("predictions", "note", message, remedy)
    return Verdict("predictions", "pass", "The predictions look out-of-sample.")


def _surprises_followed(data: Data, predicted: IntArray, lowest_z: float) -> tuple[float, float]:
    """The share of surprising labels that are predicted, beyond chance, and its standard error."""
    rows = data.require_rows("Checking predictions")
    sure = (data.cells.z > lowest_z)[rows.rung]
    ladder, given, predicted = rows.ladder[sure], rows.given[sure], predicted[sure]
    surprising = given != ladder
    n_surprises = surprising.sum() / data.design_effect
    if n_surprises < 10:
        return 0.0, 0.0
    # Chance is how often the classifier names that class in the ladder's other rows.
    usual = np.zeros((len(data.classes),) * 2)
    np.add.at(usual, (ladder[~surprising], predicted[~surprising]), 1)
    usual /= usual.sum(axis=1, keepdims=True).clip(min=1)
    gains = (predicted == given)[surprising] - usual[ladder[surprising], given[surprising]]
    return float(gains.mean()), float(gains.std() / np.sqrt(n_surprises))
