"""The rows likeliest to be wrong, in bounded memory."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import IntArray, own_rng
from bayes_decontam.data import UNVERIFIED, Rows
from bayes_decontam.inputs.index import RowIndex
from bayes_decontam.results.fit import Fit

SCORES_PER_BLOCK = 5_000_000


def likeliest_wrong(fit: Fit, most: int) -> pd.DataFrame:
    """The top of `Fit.label_issues`, with the rows' names in the column ``row``.

    Millions of rows are dealt at random into blocks, each of which stands for the whole.
    """
    rows = fit.data.require_rows("Finding wrong labels")
    n_blocks = -(-rows.scores.size // SCORES_PER_BLOCK)
    block_of = own_rng(0).integers(n_blocks, size=len(rows.given), dtype=np.int16)
    verified = rows.verified != UNVERIFIED
    tops: list[pd.DataFrame] = []
    for block in range(n_blocks):
        # Every block learns from all the verified rows, and lists only its own.
        at = np.flatnonzero((block_of == block) | verified)
        issues = replace(fit, data=replace(fit.data, rows=_take(rows, at))).label_issues()
        tops = [pd.concat([*tops, issues[block_of[at] == block]]).nlargest(most, "p_wrong")]
    (top,) = tops
    return top.set_axis(top.index.to_flat_index()).reset_index(names="row")


def _take(rows: Rows, at: IntArray) -> Rows:
    return Rows(
        index=RowIndex(rows.index.labelled_names[at], None, rows.index.by_label),
        given=rows.given[at],
        scores=rows.scores[at],
        ladder=rows.ladder[at],
        rung=rows.rung[at],
        verified=rows.verified[at],
        predictions={name: predicted[at] for name, predicted in rows.predictions.items()},
    )
