"""The rows likeliest to be wrong, in bounded memory."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import FloatArray, own_rng
from bayes_decontam.data import Data
from bayes_decontam.data.sample import is_sample, taken
from bayes_decontam.results.about_rows import AboutRows
from bayes_decontam.tags.result import TagFit
from bayes_decontam.truth.label_issues import issue_table

SCORES_PER_BLOCK = 5_000_000


def likeliest_wrong(fit: AboutRows, most: int, context: pd.DataFrame | None) -> pd.DataFrame:
    """The top of `label_issues` as a work list: verified rows last, and `context` beside each.

    Millions of rows are dealt at random into blocks, each of which stands for the whole.
    """
    rows = fit.data.rows
    if is_sample(fit.data):
        return _top_of_partitions(fit._by_row(_issues), most)
    # With very many classes, a block would have too few rows of each to stand for the whole.
    whole = rows.crowd is not None or fit.data.shortlisted
    n_blocks = 1 if whole else -(-rows.scores.size // SCORES_PER_BLOCK)
    block_of = own_rng(0).integers(max(n_blocks, 1), size=len(rows.given), dtype=np.int16)
    verified, counted = fit.data.seen_by(), rows.sizes > 0
    tops: list[pd.DataFrame] = []
    for block in range(max(n_blocks, 1)):
        # Every block learns from all the verified rows, and lists only its own.
        at = np.flatnonzero((block_of == block) | verified)
        part: Any = fit
        if n_blocks > 1:
            part = replace(part, data=replace(fit.data, rows=taken(rows, at)))
        issues = part._by_row(_issues).set_axis(at)[(block_of[at] == block) & counted[at]]
        both = pd.concat([*tops, issues])
        tops = [_top(both, most)]
    (top,) = tops
    top.insert(0, "row", rows.index.labelled_names[top.index].to_flat_index())
    return beside(top, None if context is None else context.iloc[top.index])


def likeliest_wrong_tags(
    fit: TagFit, most: int, context: pd.DataFrame | None
) -> dict[str, pd.DataFrame]:
    """The same for cells, and for whole rows."""
    tables = {}
    cells = fit.label_issues().reset_index("tag")
    for name, issues in ("label_issues", cells), ("row_issues", fit.label_issues("row")):
        at = np.lexsort([-issues["p_wrong"], issues["verified"]])[:most]
        rows = at // (len(issues) // len(fit._index.names))
        top = issues.iloc[at].set_axis(fit._index.names[rows].to_flat_index())
        tables[name] = beside(
            top.reset_index(names="row"), None if context is None else context.iloc[rows]
        )
    return tables


def _issues(data: Data, probabilities: FloatArray) -> pd.DataFrame:
    """`label_issues`, with the class that a row would have if its label were wrong.

    Where the doubt is spread over several classes, a label can be probably wrong and still be the
    likeliest class, which tells a checker nothing.
    """
    table = issue_table(data, probabilities)
    is_other = np.arange(probabilities.shape[1]) != data.rows.given[:, None]
    is_other |= data.placeholders[:, None]
    highest = probabilities.max(axis=1, where=is_other, initial=0)
    other = data.true_classes[(is_other & (probabilities == highest[:, None])).argmax(axis=1)]
    names = np.where(highest > 0, other.astype(object), np.nan)
    return table.assign(likeliest_other=pd.Series(names, table.index, object))


def _top(issues: pd.DataFrame, most: int) -> pd.DataFrame:
    return issues.sort_values(["verified", "p_wrong"], ascending=[True, False]).head(most)


def _top_of_partitions(issues: Any, most: int) -> pd.DataFrame:
    from dask.dataframe.dispatch import make_meta

    top: pd.DataFrame = issues.reduction(_top, meta=make_meta(issues), most=most).compute()
    return top.set_axis(top.index.to_flat_index()).reset_index(names="row")


def beside(table: pd.DataFrame, context: pd.DataFrame | None) -> pd.DataFrame:
    """The table with the user's columns for the same rows, renamed where they would clash."""
    table = table.reset_index(drop=True)
    if context is None:
        return table
    clashing = {name: f"{name} (file)" for name in context if str(name).casefold() in table}
    return pd.concat([table, context.rename(columns=clashing).reset_index(drop=True)], axis=1)
