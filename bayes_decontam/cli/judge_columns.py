"""The flags that a log implies, and the columns of judges as numbers."""

from argparse import Namespace
from collections.abc import Collection, Mapping
from typing import Any

import pandas as pd

from bayes_decontam._base.verdicts import InputError, listing
from bayes_decontam.cli.columns import Columns
from bayes_decontam.data.judged import as_scores
from bayes_decontam.inputs.spelling import bare, is_failure, is_no_answer
from bayes_decontam.tables import Table
from bayes_decontam.tables.exports.harness import FAILED, PAIR, QUESTION, ROW, SYSTEM
from bayes_decontam.tables.values import as_feature, as_numbers, as_text

# What a further scorer's verdict is worth, where it cannot be a vote.
_WORTH = {"p": "0.5", "tie": "0.5"}
_WORTH |= dict.fromkeys(("c", "true", "pass", "yes", "first"), "1")
_WORTH |= dict.fromkeys(("i", "false", "fail", "no", "second"), "0")
_SINGLE = ("label", "id", "by", "groups", "verified_column", "sample_weight", "frequencies")
_SEVERAL = ("votes", "ratings", "pairs", "predictions", "columns")


def with_implied_flags(
    options: Namespace, file: Columns, private: Collection[str], like: Mapping[str, Any] | None
) -> Namespace:
    """The options, with what a log says for each flag that is missing and whose column is free."""
    table, flags = file.table, Namespace(**vars(options))
    if like is not None:
        return _as_fitted(flags, table, like["columns"])
    named = [name for flag in _SINGLE if (name := getattr(flags, flag))]
    named += [name for flag in _SEVERAL for name in getattr(flags, flag) or ()]
    used = {*private, *file.matching(named, "--ignore")} if table.log or flags.systems else set()
    free = set(table.names) - used
    if (table.log or flags.systems) and not (flags.by or flags.pairs):
        flags.by = SYSTEM if SYSTEM in free else None
        flags.pairs = PAIR if table.log and set(PAIR) <= free else None
    if table.log is None:
        if flags.label is None and not flags.ratings:
            raise InputError(
                f"{table.path} is no log of a known harness, so name its labels with --label, or "
                f"its judges' numbers with --ratings. Its columns are {listing(table.names, 30)}."
            )
        return flags
    flags.id = flags.id or (ROW if ROW in free else None)
    flags.groups = flags.groups or (QUESTION if QUESTION in free else None)
    verdicts = [name for name in table.log.verdicts if name in free]
    if flags.label is None and verdicts and not (flags.ratings and table.log.verdicts[0] in used):
        flags.label = verdicts.pop(0)
    if flags.label is None and not flags.ratings:
        raise InputError("The log's verdicts all have other uses. Name one with --label.")
    labels = _said(table, table.find(flags.label, "--label")) if flags.label else pd.Series([])
    graded = labels.nunique() > 2 and as_numbers(labels, table.layout).notna().all()
    if graded and flags.ordered is None:
        flags.ordered = []
    ignored = file.matching(flags.ignore, "--ignore")
    votes, ratings = [], []
    for name in (name for name in verdicts if name not in ignored):
        said = _said(table, name)
        if len(said) and not graded and said.isin(labels).mean() > 0.9 and said.nunique() <= 4:
            votes.append(name)
        elif as_numbers(_worth(said), table.layout).notna().all() and _adds(said, labels):
            ratings.append(name)
    flags.votes, flags.ratings = flags.votes or votes, flags.ratings or ratings
    return flags


def _as_fitted(flags: Namespace, table: Table, roles: Mapping[str, list[str]]) -> Namespace:
    """New rows may lack a further judge, or anybody's checks."""
    for flag in "votes", "ratings":
        setattr(flags, flag, [name for name in roles.get(flag, ()) if name in table.names])
    checked = (n for n in roles.get("verified", ()) if n in table.names)
    flags.verified_column = next((n for n in checked if as_text(table.load(n)).count()), None)
    if flags.systems and flags.by != SYSTEM and not table.log:
        raise InputError(f"--systems fills a column {SYSTEM!r}, which is not this fit's --by.")
    return flags


def are_scores(numbers: pd.Series, of_systems: bool, features: Collection[str]) -> bool:
    """Whether labels are a judge's scores. Codes such as 1.1 and 1.2 may be classes."""
    known = numbers[numbers != FAILED].dropna().astype(float)
    if features or as_scores(known, of_systems) is None:
        return False
    bounded = known.between(0, 1).all() or (known.between(0, 100).all() and known.nunique() > 11)
    return of_systems or bool(bounded)


def read_rating(table: Table, name: str) -> pd.Series:
    """A judge's numbers, with a gap where it failed."""
    cells = table.load(name)
    if cells.dtype.kind in "biuf":
        return cells.astype(float)
    said = _said(table, name)
    said = _worth(said, table.layout.decimal) if table.log else said
    numbers = as_feature(said, table.layout) if len(said) else said.astype(float)
    if numbers is None or (numbers.dtype.kind != "f" and numbers.count()):
        raise InputError(
            f"The column {name!r} of {table.path} holds no numbers, so it cannot be in --ratings. "
            "Pass a judge's verdicts with --votes."
        )
    return numbers.astype(float).reindex(cells.index)


def read_scores(table: Table, name: str) -> pd.Series | None:
    """A column of numbers, with "error" where the judge failed; None for any other."""
    cells = table.load(name)
    if cells.dtype.kind in "iuf":
        return cells
    said = _said(table, name)
    numbers = as_numbers(said, table.layout)
    if numbers.empty or numbers.hasnans:
        return None
    failed = as_text(cells).notna() & ~cells.index.isin(said.index)
    if (numbers % 1 == 0).all() and numbers.abs().max() < 2**53:
        numbers = numbers.astype("Int64")
    numbers = numbers.reindex(cells.index)
    return numbers.astype(object).mask(failed, FAILED) if failed.any() else numbers


def _said(table: Table, name: str) -> pd.Series:
    text = as_text(table.load(name)).dropna()
    words = text[~text.str.fullmatch(r"[-\d.,]+")].unique()
    return text[~text.isin([word for word in words if is_failure(word) or is_no_answer(word)])]


def _worth(said: pd.Series, decimal: str | None = None) -> pd.Series:
    worth = {word: text.replace(".", decimal or ".") for word, text in _WORTH.items()}
    return said.map({cell: worth.get(bare(cell), cell) for cell in said.unique()}).astype("str")


def _adds(said: pd.Series, labels: pd.Series) -> bool:
    """Whether a score is more than a constant, or the verdict as a number."""
    return said.nunique() > 1 and (
        labels.nunique() != 2 or said.groupby(labels).nunique().max() > 1
    )
