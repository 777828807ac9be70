"""The columns that ``correct`` adds to a file, and what they mean when it is read again."""

import pandas as pd

from bayes_decontam.inputs.spelling import bare
from bayes_decontam.tables import Table
from bayes_decontam.tables.values import as_text

FITTED_LABEL, VERIFIED_BY, PROBABILITY = "fitted_label", "verified_by_", "p_true_"
PLANNED = "verified_as_planned"
# Our columns take this ending where the user has one of the same name.
OURS = " (fit)"


def added_columns(table: Table) -> dict[str, str]:
    """The file's names for the columns that ``correct`` added, by their plain names."""
    found = {
        name.removesuffix(OURS): name
        for name in table.names
        if name + OURS not in table.names
        and (
            name.removesuffix(OURS) in ("p_wrong", "corrected", FITTED_LABEL)
            or name.startswith(PROBABILITY)
        )
    }
    if not ({"p_wrong", "corrected"} <= set(found) and any(PROBABILITY in n for n in found)):
        return {}
    # A column of the user's own may be named like these, but would stand before ours.
    ours = table.names[table.names.index(found["p_wrong"]) :]
    return found | {
        n.removesuffix(OURS): n for n in ours if n.startswith((VERIFIED_BY, PLANNED, "corrected_"))
    }


def with_fitted_labels(table: Table, label: str, added: dict[str, str]) -> tuple[Table, int]:
    """Put back the labels that gave way to the fit's guess or a checker's answer; count them."""
    if FITTED_LABEL not in added:
        return table, 0
    now, fitted = as_text(table.load(label)), as_text(table.load(added[FITTED_LABEL]))
    sources = [added[name] for name in added if name == "corrected" or name.startswith(VERIFIED_BY)]
    written, replaced = _keys(now), pd.Series(False, now.index)
    for name in sources:
        replaced |= written == _keys(as_text(table.load(name)))
    replaced &= fitted.notna() & (written != _keys(fitted))
    if not replaced.any():
        return table, 0
    return table.with_column(label, now.mask(replaced, fitted)), int(replaced.sum())


def _keys(cells: pd.Series) -> pd.Series:
    return cells.map({cell: bare(cell) for cell in cells.dropna().unique()}).astype("str")
