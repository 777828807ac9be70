"""The classifier's verified rows, in forms that survive cross-validation."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import IntArray
from bayes_decontam._base.verdicts import InputError, Verdict, listing
from bayes_decontam.data.verified import answer_lines
from bayes_decontam.inputs.containers import as_column
from bayes_decontam.inputs.labels import BLANK, class_positions, match_classes, tally_labels
from bayes_decontam.inputs.spelling import is_undecided

_ALIGNED = (
    "Pass verified as one entry for each row, blank where unchecked: cross-validation slices that "
    "along with the rows, but cannot renumber a mapping."
)


def row_names(X: Any, y: Any) -> pd.Index | None:
    """The index of the features, or of the labels if a pipeline has made an array of those."""
    return next((v.index for v in (X, y) if isinstance(v, pd.Series | pd.DataFrame)), None)


def read_verified(
    verified: Any, names: pd.Index | None, given: IntArray, classes: pd.Index
) -> tuple[IntArray, list[Verdict]]:
    """Each row's verified class as a position, or `BLANK`, and what was noticed.

    Cross-validation slices an entry for each row, but hands over a mapping whole. So rows that a
    mapping names by index may be absent, whereas positions may have come to mean other rows.
    """
    true = np.full(len(given), BLANK)
    if verified is None:
        return true, []
    if isinstance(verified, pd.DataFrame) and verified.shape[1] > 1:
        verified = _one_answer_a_row(verified)
    if not _is_by_name(verified, names, len(given)):
        column = as_column(verified, "verified classes")
        if len(column) != len(given):
            raise InputError(
                f"verified has {len(column):,} entries for {len(given):,} rows. {_ALIGNED}"
            )
        return _positions(column, classes), []

    by_name = pd.Series(dict(verified)) if isinstance(verified, Mapping) else verified
    found = _positions(by_name, classes)
    keys, found = by_name.index[found != BLANK], found[found != BLANK]
    rows = pd.RangeIndex(len(given)) if names is None else names
    if not (rows.is_unique and keys.is_unique):
        raise InputError(f"The rows' index, or that of verified, holds duplicates. {_ALIGNED}")
    positions = rows.get_indexer(keys)
    absent = positions < 0
    if absent.any() and (names is None or absent.all()):
        raise InputError(
            f"verified names rows {listing(keys[absent])}, which are not among these "
            f"{len(given):,}. {_ALIGNED}"
        )
    true[positions[~absent]] = found[~absent]
    if names is None:
        return true, _misplaced_verdicts(found, given[positions], len(classes))
    message = (
        f"{absent.sum():,} of the {len(keys):,} verified rows are not among the training rows, as "
        f"happens in cross-validation, and were left out: {listing(keys[absent])}."
    )
    return true, [Verdict("verified_rows", "note", message)] if absent.any() else []


def _one_answer_a_row(table: pd.DataFrame) -> pd.Series:
    lines = answer_lines(table)
    if lines["checker"].nunique() > 1:
        raise InputError(
            "The classifier takes one checker's answers, and verified holds several. Settle on one "
            "for each row, or pass them to decontaminate and train on its corrected_labels."
        )
    return lines["true"]


def _positions(answers: pd.Series, classes: pd.Index) -> IntArray:
    """A checker's "can't tell" verifies nothing, unless a class has that name."""
    words = [value for value in tally_labels(answers) if is_undecided(value)]
    words = [w for w, at in zip(words, match_classes(words, classes), strict=True) if at < 0]
    return class_positions(answers.mask(answers.isin(words)), classes, "verified rows")


def _is_by_name(verified: Any, names: pd.Index | None, n_rows: int) -> bool:
    if not isinstance(verified, pd.Series):
        return isinstance(verified, Mapping)
    if len(verified) != n_rows:
        return True
    if names is None:
        # A slice of a longer column keeps its old index.
        return bool(verified.index.isin(range(n_rows)).all())
    return not verified.index.equals(names)


def _misplaced_verdicts(true: IntArray, given: IntArray, n_classes: int) -> list[Verdict]:
    """Classes that land on the wrong rows agree with the labels by chance alone."""
    n_rows = len(true)
    if n_rows < 30:
        return []
    chance = np.mean(np.bincount(given, minlength=n_classes)[true]) / n_rows
    margin = 2 * np.sqrt(chance * (1 - chance) / n_rows)
    if np.mean(true == given) >= chance + margin or chance > 0.8:
        return []
    message = (
        "The verified classes agree with their rows' labels no more than by chance. If the rows "
        "were split or shuffled, the positions in verified now name other rows."
    )
    return [Verdict("verified_rows", "fail", message, _ALIGNED)]
