"""What the user adds about single rows: classifiers' predictions and verified classes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam.arrays import IntArray
from bayes_decontam.data import UNVERIFIED, Data
from bayes_decontam.inputs.containers import library_of, listing
from bayes_decontam.inputs.labels import BLANK, class_positions
from bayes_decontam.verdicts import InputError, Verdict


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

    Where the scores are most sure of one class and the label names another, the label is
    almost surely a flip, which no classifier can foresee. One that was trained on these rows
    follows the label there all the same.
    """
    rows = data.require_rows("Checking predictions")
    surprising = (rows.rung > data.cells.n_rungs // 2) & (rows.given != rows.ladder)
    suspects = []
    for name, predicted in predictions.items():
        agreement = np.mean(predicted == rows.given)
        followed = predicted[surprising] == rows.given[surprising]
        if agreement > 0.995 or (len(followed) >= 10 and followed.mean() > 0.5):
            suspects.append(f"{name!r} ({agreement:.1%})")
    if not suspects:
        return Verdict("predictions", "pass", "The predictions look out-of-sample.")
    return Verdict(
        "predictions",
        "fail",
        "These predictions agree with the given labels more than out-of-sample ones plausibly "
        f"could: {', '.join(suspects)}. If the classifier was trained on these rows, its risks "
        "are too low.",
        "Pass predictions from cross_val_predict, or from a model trained on other rows.",
    )
