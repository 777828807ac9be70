"""What kind of feature each column is."""

import datetime
from typing import Any, Literal

import numpy as np
import pandas as pd

from bayes_decontam._base.verdicts import InputError, Verdict, listing
from bayes_decontam.inputs.containers import as_container, as_frame, is_sparse

type Role = Literal["numeric", "categorical", "text", "date", "identifier", "constant"]

LEFT_OUT = ("date", "identifier", "constant")

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_DATE = (
    r"(?i)(?:[a-z]{3,9},? )?"
    r"(?:\d{4}[-/.]\d{1,2}[-/.]\d{1,2}|\d{1,2}[-/.]\d{1,2}[-/.](?:\d{4}|\d{2})|\d{4}-[01]\d"
    rf"|(?:{_DAY}[- ]?)?{_MONTH}[- ,]*\d{{2,4}}|{_MONTH} {_DAY},? \d{{4}})"
    r"(?:[T ,]+\d{1,2}:\d{2}.*)?"
)


def read_features(features: Any) -> Any:
    """Return features as pandas, a CSR matrix or an array. One number a row becomes a column."""
    features = as_container(features, "features")
    if 0 in features.shape:
        raise InputError(f"The features are empty: their shape is {features.shape}.")
    if isinstance(features, pd.DataFrame) and not features.columns.is_unique:
        repeated = features.columns[features.columns.duplicated()]
        raise InputError(f"Several features are named {listing(repeated)}. Rename them.")
    if features.ndim == 1 and not is_sparse(features) and features.dtype.kind in "biuf":
        return features.to_frame() if isinstance(features, pd.Series) else features[:, None]
    return features


def column_roles(frame: Any) -> dict[Any, Role]:
    """Say how the default scorer reads each column.

    Returns
    -------
    dict
        By column name: ``"numeric"``, ``"categorical"`` or ``"text"`` for a column that is
        used, and ``"date"``, ``"identifier"`` or ``"constant"`` for one that is left out.
    """
    return {name: _role(column) for name, column in as_frame(read_features(frame)).items()}


def columns_verdict(roles: dict[Any, Role]) -> Verdict:
    """Name the columns that vary, but that the default scorer leaves out."""
    by_role = {
        role: [name for name in roles if roles[name] == role] for role in ("date", "identifier")
    }
    left_out = [f"{listing(names, 10)} as {role}s" for role, names in by_role.items() if names]
    if not left_out:
        return Verdict("feature_columns", "pass", "The scorer used every feature that varies.")
    return Verdict(
        "feature_columns",
        "note",
        f"The scorer left out {' and '.join(left_out)}.",
        "To use such a column, convert it to numbers; one stray word keeps it from being numeric.",
    )


def as_numbers(column: pd.Series) -> pd.Series:
    """A column as floats, with NaN for anything that is not a finite number."""
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    numbers = pd.to_numeric(column, errors="coerce").astype(float)
    # Larger values, such as a sentinel for "no reading", would overflow when squared.
    return numbers.where(np.isfinite(numbers)).clip(-1e100, 1e100)


def _role(column: pd.Series) -> Role:
    present = column.dropna()
    if present.empty:
        return "constant"
    if column.dtype.kind in "biufm":
        varies = len(present) < len(column) or present.min() != present.max()
        return "numeric" if varies else "constant"
    if isinstance(present.iloc[0], datetime.date | datetime.time | pd.Period):
        return "date"
    if pd.api.types.is_list_like(present.iloc[0]):
        raise InputError(
            f"The feature {column.name!r} holds several values in a cell. Spread them over "
            "columns, for instance with np.stack."
        )
    values = pd.Series(present.astype(str).unique()).str.strip()
    values = values[values != ""]
    if len(values) < 2 and (values.empty or len(present) == len(column)):
        return "constant"
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "categorical"
    if pd.to_numeric(values, errors="coerce").notna().all():
        return "numeric"
    if values.str.fullmatch(_DATE).mean() > 0.9:
        return "date"
    repeats = len(values) <= max(20, len(present) / 20) and len(values) < len(present) / 2
    # Scripts without spaces, such as Chinese, count as several words.
    if not repeats and values.str.contains("\\s|[\u0e00-\u9fff]").mean() > 0.5:
        return "text"
    return "identifier" if len(values) > 0.9 * len(present) else "categorical"
