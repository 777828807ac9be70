"""Labels that were mended after they were checked, put back so that the checks are evidence."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import BoolArray, IntArray
from bayes_decontam._base.verdicts import InputError, Verdict, listing
from bayes_decontam.data.records import DOUBTS_OF_MENDING, Data
from bayes_decontam.data.verified import answer_lines
from bayes_decontam.inputs.containers import as_column
from bayes_decontam.inputs.index import RowIndex
from bayes_decontam.inputs.labels import BLANK, UNKNOWN, Labels, match_classes


def as_checked(
    labels: Any, today: Labels, index: RowIndex, verified: Any
) -> tuple[pd.Series, Verdict] | None:
    """The labels with those in the column ``given`` of `verified` put back, if any differ."""
    if (lines := _answered(verified, today.classes)) is None:
        return None
    at = index.locate(lines["row"])
    now = today.given[at]
    changed = _differs(lines["given"], now, today.classes)
    if not changed.any():
        return None
    mended = at[match_classes(lines["true"].tolist(), today.classes) == now]
    if (foreign := changed & ~np.isin(at, mended)).any():
        raise InputError(
            f"The labels of the rows {listing(lines['row'][foreign].unique())} are neither those "
            "under 'given' in verified nor a checker's answer. Pass the labels that were checked, "
            "mended or not, with their rows named and ordered as they were."
        )
    at, first = np.unique(at[changed], return_index=True)
    earlier = lines["given"][changed].iloc[first].tolist()
    column = as_column(labels, "labels").astype(object)
    # A label keeps the type of the others, unless mending left no row with it.
    column.iloc[at if today.labelled is None else today.labelled[at]] = [
        name if position == UNKNOWN else today.classes[position]
        for name, position in zip(earlier, match_classes(earlier, today.classes), strict=True)
    ]
    message = (
        f"{len(at):,} of the labels were mended after their check, and were put back for this fit. "
        "It describes the labels as they were, and remaining_noise_rate describes today's, with "
        "all the verified rows fixed."
    )
    return column, Verdict("earlier_labels", "note", message)


def refuse_mended(data: Data, verified: Any, remedy: str) -> None:
    """Refuse rows whose labels were others at their check, where they cannot be put back."""
    if (lines := _answered(verified, data.classes)) is None:
        return
    now = data.rows.given[data.rows.index.locate(lines["row"])]
    if (changed := _differs(lines["given"], now, data.classes)).any():
        raise InputError(
            f"The labels of the rows {listing(lines['row'][changed].unique())} have changed since "
            f"they were checked. {remedy}"
        )


def without_doubt_of_mending(data: Data, verified: Any) -> Data:
    """Rows that all agree with their labels were not mended, if `verified` states those labels."""
    lines = _answered(verified, data.classes)
    doubt = next((mark for mark in DOUBTS_OF_MENDING if mark in data.marks), None)
    if lines is None or doubt is None:
        return data
    if not set(data.marks[doubt]) <= set(lines["row"][lines["given"].notna()]):
        return data
    marks = {mark: names for mark, names in data.marks.items() if mark != doubt}
    return replace(
        data, marks=marks, findings=tuple(v for v in data.findings if v.name != "mended")
    )


def _answered(verified: Any, classes: pd.Index) -> pd.DataFrame | None:
    """The lines with an answer, of a table that states the labels."""
    if not isinstance(verified, pd.DataFrame) or verified.shape[1] < 2:
        return None
    if "given" not in (lines := answer_lines(verified)):
        return None
    lines = lines.assign(row=lines.index.to_flat_index())
    lines = lines[match_classes(lines["true"].tolist(), classes) != BLANK]
    return None if lines.empty else lines


def _differs(stated: pd.Series, now: IntArray, classes: pd.Index) -> BoolArray:
    earlier = match_classes(stated.tolist(), classes)
    return np.asarray((earlier != BLANK) & (earlier != now))
