"""Which columns of a file hold the scores, and for which classes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam._base.verdicts import InputError, listing
from bayes_decontam.cli.label_column import LabelColumn
from bayes_decontam.inputs.labels import unlabelled_classes
from bayes_decontam.inputs.score_names import named_classes
from bayes_decontam.tables import Table
from bayes_decontam.tables.values import as_feature

_SURELY_SHORT = 0.99  # of 1, for the mean of the rows' sums


def score_columns(
    table: Table, names: Sequence[str], labels: LabelColumn, classes: pd.Index, *, listed: bool
) -> dict[str, Any]:
    """The class of each column that holds scores. `listed` classes may give the columns' order."""
    positions = named_classes(names, classes)
    if sorted(positions[positions >= 0]) == list(range(len(classes))):
        named = {name: classes[at] for name, at in zip(names, positions, strict=True) if at >= 0}
        _refuse_another_class(table, list(named), [name for name in names if name not in named])
        return named
    numeric = [name for name in names if _numbers(table, name) is not None] or list(names)
    positions = named_classes(numeric, classes)
    if len(numeric) == 1 and len(classes) == 2:
        return {numeric[0]: classes[0 if positions[0] == 0 else 1]}
    if listed and len(numeric) == len(classes) and (positions < 0).all():
        return dict(zip(numeric, classes, strict=True))
    raise _mismatch(numeric, labels, classes)


def probabilities(table: Table, name: str) -> pd.Series:
    """A column that must hold numbers."""
    column = _numbers(table, name)
    if column is None:
        raise InputError(f"The column {name!r} holds no numbers, so it cannot hold scores.")
    return column


def _numbers(table: Table, name: str) -> pd.Series | None:
    column = as_feature(table.load(name), table.layout)
    return column if column is not None and column.dtype.kind in "iuf" else None


def _refuse_another_class(table: Table, named: Sequence[str], others: Sequence[str]) -> None:
    """Refuse to leave out a column that holds the rest of each row's probability."""
    shares = []
    for name in others:
        try:
            column = _numbers(table, name)
        except InputError:
            continue  # How a note is written does not matter.
        if column is not None and column.between(0, 1).all():
            shares.append(name)
    if shares and sum(probabilities(table, name).mean() for name in named) < _SURELY_SHORT:
        raise unlabelled_classes(shares)


def _mismatch(names: Sequence[str], labels: LabelColumn, classes: pd.Index) -> InputError:
    """Blame the labels where most of them have a column, and else the columns."""
    positions = named_classes(names, classes, partly=True)
    absent = classes.delete(np.unique(positions[positions >= 0]))
    if len(absent) and labels.rows_of(absent).mean() < 0.5:
        return InputError(
            f"{labels.locate(absent)}, for which there is no column of scores among "
            f"{listing(names, 30)}. Correct the label if it is mistyped, or add its column. "
            "For a line of totals, pass --skip-rows."
        )
    rarest = classes[int(labels.counts(classes).argmin())]
    hint = ""
    if len(classes) > max(len(names), 2):
        hint = f" {labels.locate([rarest])}, the rarest label. Check that it is not mistyped."
    return InputError(
        f"--scores needs one column named after each of the classes {listing(classes, 20)}, but "
        f"the columns are {listing(names, 30)}. Choose them with --columns or --ignore. If they "
        f"have other names, list the classes in their order with --classes.{hint}"
    )
