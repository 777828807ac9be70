"""The rows likeliest to be wrong, in bounded memory."""

from dataclasses import fields, replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import IntArray, own_rng
from bayes_decontam.data import UNVERIFIED, Rows
from bayes_decontam.inputs.index import RowIndex
from bayes_decontam.results.about_rows import AboutRows

SCORES_PER_BLOCK = 5_000_000


def likeliest_wrong(fit: AboutRows, most: int, context: pd.DataFrame | None) -> pd.DataFrame:
    """The top of `label_issues` as a work list: verified rows last, and `context` beside each.

    Millions of rows are dealt at random into blocks, each of which stands for the whole.
    """
    rows = fit.data.require_rows("Finding wrong labels")
    n_blocks = -(-rows.scores.size // SCORES_PER_BLOCK) if rows.crowd is None else 1
    block_of = own_rng(0).integers(max(n_blocks, 1), size=len(rows.given), dtype=np.int16)
    verified = rows.verified != UNVERIFIED
    tops: list[pd.DataFrame] = []
    for block in range(max(n_blocks, 1)):
        # Every block learns from all the verified rows, and lists only its own.
        at = np.flatnonzero((block_of == block) | verified)
        part: Any = fit
        if n_blocks > 1:
            part = replace(part, data=replace(fit.data, rows=_take(rows, at)))
        issues = part.label_issues().set_axis(at)[block_of[at] == block]
        both = pd.concat([*tops, issues])
        tops = [both.sort_values(["verified", "p_wrong"], ascending=[True, False]).head(most)]
    (top,) = tops
    top.insert(0, "row", rows.index.labelled_names[top.index].to_flat_index())
    return beside(top, None if context is None else context.iloc[top.index])


def beside(table: pd.DataFrame, context: pd.DataFrame | None) -> pd.DataFrame:
    """The table with the user's columns for the same rows, renamed where they would clash."""
    table = table.reset_index(drop=True)
    if context is None:
        return table
    taken = {name: f"{name} (file)" for name in context if str(name).casefold() in table}
    return pd.concat([table, context.rename(columns=taken).reset_index(drop=True)], axis=1)


def _take(rows: Rows, at: IntArray) -> Rows:
    values = {field.name: getattr(rows, field.name) for field in fields(rows)}
    some: dict[str, Any] = {k: a[at] for k, a in values.items() if isinstance(a, np.ndarray)}
    for name in ("predictions", "probabilities"):
        some[name] = {key: each[at] for key, each in values[name].items()}
    return replace(
        rows,
        index=RowIndex(rows.index.labelled_names[at], None, rows.index.by_label),
        votes=None if rows.votes is None else rows.votes.take(at),
        **some,
    )
