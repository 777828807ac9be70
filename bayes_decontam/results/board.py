"""The leaderboard that a fit of several systems leads with, as a table and in words."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayes_decontam._base.verdicts import InputError, chance, count, listing, without_warnings
from bayes_decontam.results import wording
from bayes_decontam.results.summary import interval

if TYPE_CHECKING:
    from bayes_decontam.results.fit import Fit

_FEWEST_ROWS = 25


def board_of(fit: Fit) -> pd.DataFrame | None:
    """`compare_slices` with ``to_verify``, or None if nothing says what a good score is."""
    try:
        with without_warnings():
            table = fit.compare_slices()
    except InputError:
        return None
    checked = table["verified"] > 0
    usual = max(table["verified"][checked].median() if checked.any() else 0, _FEWEST_ROWS)
    table["to_verify"] = np.minimum(int(usual), table["rows"]) * ~checked
    return table


def answer(fit: Fit) -> list[str]:
    """The leaderboard in words, or else the noise. Labels made from numbers have no noise."""
    table, data = fit._board, fit.data
    if table is None and not data.stand_in:
        return wording.answer(fit)
    if table is None:
        shares = fit._posterior["prevalence"]
        each = (
            f"{s['true'].item()} {wording.percent_range(s)}" for s in shares.transpose("true", ...)
        )
        lines = [f"The true shares are: {'; '.join(each)}."]
    else:
        lines = _leaders(table)
    if data.n_verified:
        lines.append(f"The 90% intervals rest on {count(data.n_verified, 'verified row')}.")
        if table is not None and len(wanted := table["to_verify"][table["to_verify"] > 0]):
            lines[-1] += (
                f" None is of {listing(wanted.index)}, which the judge may treat differently. "
                f"Verify about {wanted.max():,} rows of each such system, to put it on the same "
                "footing as the rest."
            )
    else:
        basis = "are the prior alone" if data.prior_only else "lean on other data sets"
        lines.append(
            f"No row is verified, so the 90% intervals {basis}. Next step: verify the rows that an "
            "audit plan picks."
        )
    if "first_place_bias" in fit._posterior:
        lower, upper = (100 * float(end) for end in interval(fit._posterior["first_place_bias"]))
        lines.append(f"The judge adds {lower:+.1f} to {upper:+.1f} points to whichever is first.")
    return lines + (wording.on_readings(fit) if data.stand_in else [])


def in_its_place(fit: Fit) -> list[str]:
    """How slices get a leaderboard, if they have none."""
    if fit._board is not None or fit.data.n_slices < 2 or fit.data.shortlisted:
        return []
    return [
        "No class is plainly the good one, so the slices have no leaderboard. Pass that class to "
        "compare_slices, or fit with the classes from worst to best in ordered (--ordered)."
    ]


def on_noise(fit: Fit) -> list[str]:
    """What follows a leaderboard: how often the judge is wrong."""
    return [] if fit._board is None or fit.data.stand_in else wording.answer(fit)


def _leaders(table: pd.DataFrame) -> list[str]:
    metric, lines = table.attrs["metric"], []
    spans = shown(table, len(table))["90% interval"].to_numpy()
    for at in np.flatnonzero(~table.get("part", 0 * table["rows"]).duplicated()).tolist():
        found = f"true {metric} is {spans[at]}."
        if len(table) == 1:
            return [f"The {found}"]
        where = f" in part {table['part'].iloc[at]}" if "part" in table else ""
        sure = chance(table["p_best"].iloc[at])
        lines.append(
            f"{table.index[at]} leads{where}, and the probability that it is best is {sure}. "
            f"Its {found}"
        )
    return lines


def shown(table: pd.DataFrame, most: int) -> pd.DataFrame:
    """The first lines, as text."""
    top = table.head(most)
    form = ("{:.2f}" if table.attrs["metric"] == "mean grade" else "{:.1%}").format
    ranks = zip(top["rank_lower"], top["rank_upper"], strict=True)
    columns = {
        "system": top.index.map(str),
        "part": top.get("part"),
        "rank": [f"{a}" if a == b else f"{a} to {b}" for a, b in ranks],
        f"true {table.attrs['metric']}": top["mean"].map(form),
        "90% interval": top["lower"].map(form) + " to " + top["upper"].map(form),
        "judge says": top["naive"].map(form, "ignore") if top["naive"].notna().any() else None,
        "rows": top["rows"].map("{:,}".format),
        "verified": top["verified"].map(lambda n: f"{n:,}" if n else "none"),
    }
    cells = pd.DataFrame({name: list(own) for name, own in columns.items() if own is not None})
    return cells.fillna("").astype(str)


def printed(table: pd.DataFrame, most: int) -> str:
    """The same, in columns."""
    cells = shown(table, most)
    lines: list[list[str]] = [list(cells.columns), *cells.to_numpy().tolist()]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    texts = [
        "  ".join([name.ljust(widths[0]), *map(str.rjust, rest, widths[1:])])
        for name, *rest in lines
    ]
    more = [f"and {len(table) - most:,} more: see compare_slices()"] * (len(table) > most)
    return "\n".join(texts + more)
