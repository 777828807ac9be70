"""What the user adds about single rows: classifiers' predicted classes or probabilities."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam._base.verdicts import InputError, Verdict, listing
from bayes_decontam.cells.score_checks import NEAR_PERFECT, class_agreement
from bayes_decontam.data.records import Data
from bayes_decontam.data.sample import as_simple_sample, is_sample
from bayes_decontam.inputs.containers import as_container, library_of
from bayes_decontam.inputs.labels import BLANK, class_positions, match_classes
from bayes_decontam.inputs.scores import read_scores

MOST_CLASSIFIERS = 30


def is_one_classifier(predictions: Any, classes: pd.Index) -> bool:
    """False for a mapping or a frame by name; a frame of class probabilities is one classifier."""
    if isinstance(predictions, Mapping):
        return False
    if not hasattr(predictions, "columns"):
        return True
    table = as_container(predictions, "predictions")
    if table.shape[1] != len(classes) or not _has_fractions(table):
        return False
    by_class = (match_classes(list(table.columns), classes) >= 0).all()
    return bool(by_class or np.allclose(table.sum(axis=1), 1, atol=0.02))


def _has_fractions(values: Any) -> bool:
    array = np.asarray(values)
    return array.dtype.kind == "f" and bool((array % 1 > 0).any())


def by_classifier(predictions: Any, classes: pd.Index) -> Any:
    """A mapping or a frame by name. One classifier's predictions are named "classifier"."""
    if is_one_classifier(predictions, classes):
        predictions = {"classifier": predictions}
    elif library_of(predictions) == "polars":
        predictions = predictions.to_dict()
    refuse_odd_names([str(name) for name, _ in predictions.items()])
    return predictions


def read_predictions(
    predictions: Any, data: Data
) -> tuple[dict[str, IntArray], dict[str, FloatArray]]:
    """Each classifier's classes for the labelled rows, and the probabilities of those with some."""
    index = data.rows.index
    predictions = by_classifier(predictions, data.classes)
    encoded: dict[str, IntArray] = {}
    probabilities: dict[str, FloatArray] = {}
    for name, values in ((str(name), values) for name, values in predictions.items()):
        selected = index.select(values, f"predictions of {name!r}")
        soft = are_probabilities(selected, data.classes)
        encoded[name], found = read_classifier(
            selected, name, index.labelled_names, data.classes, data.true_classes, soft=soft
        )
        probabilities |= {} if found is None else {name: found}
    return encoded, probabilities


def refuse_odd_names(names: list[str]) -> None:
    """Refuse classifiers that share a name, too many of them, or none at all."""
    if not names:
        raise InputError("The predictions name no classifier. Pass at least one.")
    if len(names) > MOST_CLASSIFIERS:
        raise InputError(
            f"{len(names):,} classifiers were passed, and the limit is {MOST_CLASSIFIERS}. Pass "
            "those that agree most with the labels, and evaluate the others in further calls."
        )
    if repeated := [name for at, name in enumerate(names) if name in names[:at]]:
        raise InputError(f"Two classifiers are named {repeated[0]!r}. Rename one of them.")


def are_probabilities(values: Any, classes: pd.Index) -> bool:
    """Whether one classifier's predictions are probabilities, rather than classes."""
    if values.shape[1:] == (len(classes),):
        return True
    # Among more than two classes, halves are grades.
    return _has_fractions(values) and (len(classes) == 2 or _has_fractions(2 * np.asarray(values)))


def read_classifier(
    values: Any, name: str, rows: pd.Index, classes: pd.Index, true_classes: pd.Index, *, soft: bool
) -> tuple[IntArray, FloatArray | None]:
    """One classifier's classes for the rows so named and, if it is `soft`, its probabilities."""
    what = f"predictions of {name!r}"
    if soft:
        try:
            probabilities = read_scores(values, classes)
        except InputError as error:
            raise InputError(f"The {what} were read as probabilities. {error}") from error
        return probabilities.argmax(axis=1).astype(np.int16), probabilities
    predicted = class_positions(values, true_classes, what)
    if (blank := predicted == BLANK).any():
        raise InputError(
            f"The {what} are blank in rows {listing(rows[blank])}, or hold a mark such as #N/A "
            "or -1. Predict a class for every labelled row."
        )
    return predicted, None


def predictions_verdict(data: Data, predictions: Mapping[str, IntArray]) -> Verdict:
    """Check that no classifier repeats labels that it could only know from training on them.

    Where the scores are sure of one class and the label names another, the label is mostly a
    flip, which no classifier can foresee. One that was trained on these rows follows the label
    there all the same. So, less often, does one that knows more than the scorer.
    """
    if is_sample(data):
        data, at = as_simple_sample(data)
        predictions = {name: predicted[at] for name, predicted in predictions.items()}
    rows = data.rows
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
    rows = data.rows
    if not data.scored:
        return 0.0, 0.0
    sure = (data.cells.z > lowest_z)[rows.rung]
    ladder, given, predicted = rows.ladder[sure], rows.given[sure], predicted[sure]
    surprising = given != ladder
    n_surprises = surprising.sum() / data.design_effect
    if n_surprises < 10:
        return 0.0, 0.0
    # Chance is how often the classifier names that class in the ladder's other rows.
    usual = np.zeros((len(data.true_classes),) * 2)
    np.add.at(usual, (ladder[~surprising], predicted[~surprising]), 1)
    usual /= usual.sum(axis=1, keepdims=True).clip(min=1)
    gains = (predicted == given)[surprising] - usual[ladder[surprising], given[surprising]]
    return float(gains.mean()), float(gains.std() / np.sqrt(n_surprises))
