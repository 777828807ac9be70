"""Features that are not all numbers: encoded for the default estimator, or tried on the user's."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.validation import validate_data

from bayes_decontam._base.arrays import IntArray
from bayes_decontam._base.verdicts import InputError
from bayes_decontam.inputs.containers import as_container, is_sparse, row_chunks, take_rows
from bayes_decontam.scorer.encoding import Encoder

_TRIAL_ROWS = 500
# How NumPy and scikit-learn say that they met text, and a gap.
_TEXT, _GAP = ("could not convert string", "arrays of bytes/strings"), "X contains NaN"


def validated(classifier: Any, features: Any, *, reset: bool) -> Any:
    """Check features as scikit-learn does, but leave frames and text for an encoder to read."""
    is_column = isinstance(features, list | pd.Series | np.ndarray)
    if hasattr(features, "columns") or (is_column and isinstance(next(iter(features), None), str)):
        validate_data(classifier, features, reset=reset, skip_check_array=True)
        return as_container(features, "rows")
    try:
        # Whether missing values are allowed is for the estimator to say.
        return validate_data(
            classifier, features, reset=reset, accept_sparse="csr", ensure_all_finite="allow-nan"
        )
    except ValueError as error:
        if not any(sign in str(error) for sign in _TEXT):
            raise
        raise InputError(
            f"An array of features must hold numbers ({error}). Pass a table with text as a "
            "DataFrame."
        ) from error


def readable_features(
    features: Any, given: IntArray, estimator: Any, *, default: bool
) -> tuple[Any, FunctionTransformer | None]:
    """What the estimator is to train on, and the step that makes it, if one is needed."""
    if _are_plain_numbers(features):
        return features, None
    # An array with gaps stays refused, as the classifier's tags say that it is.
    if default and (hasattr(features, "columns") or features.ndim == 1):
        encoder, encoded = Encoder.fit(features)
        return encoded, FunctionTransformer(encoder.transform)
    _require_readable(estimator, features, given)
    return features, None


def _are_plain_numbers(features: Any) -> bool:
    """Whether a logistic regression can read them as they are: no text, dates or gaps."""
    if is_sparse(features):
        return bool(np.isfinite(features.data).all())
    if features.ndim != 2:
        return False
    chunks = (take_rows(features, rows) for rows in row_chunks(*features.shape))
    try:
        return all(np.isfinite(np.asarray(chunk, float)).all() for chunk in chunks)
    except (TypeError, ValueError):
        return False


def _require_readable(estimator: Any, features: Any, given: IntArray) -> None:
    """Refuse text or gaps that the estimator cannot take, before the noise is inferred."""
    rows = np.arange(0, len(given), -(-len(given) // _TRIAL_ROWS))
    try:
        clone(estimator).fit(take_rows(features, rows), given[rows])
    # A few rows can fail in many ways that all the rows would not.
    except Exception as error:
        if any(sign in str(error) for sign in (*_TEXT, _GAP)):
            raise InputError(
                f"{type(estimator).__name__} cannot read the features: "
                f"{str(error).splitlines()[0].rstrip('.')}. Put it in a pipeline that encodes text "
                "and fills gaps, or leave estimator out and pass a DataFrame."
            ) from error
