"""A review of tags: a row on the page is all its cells in the fit and on the sheet."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, cast

import pandas as pd
from pandas.api.types import is_float_dtype, is_numeric_dtype

from bayes_decontam._base.verdicts import InputError, without_warnings
from bayes_decontam.data import Data
from bayes_decontam.inputs.index import RowIndex
from bayes_decontam.inputs.spelling import choices, is_blank, spelling_key
from bayes_decontam.results.about_rows import AboutRows
from bayes_decontam.results.fit import Fit
from bayes_decontam.review.cards import SNIFFED_ROWS, Cards
from bayes_decontam.review.session import Session, State
from bayes_decontam.review.sheet import CANT_TELL, Line, Sheet
from bayes_decontam.tables.values import as_text
from bayes_decontam.tags.reading import read_alike
from bayes_decontam.tags.result import TagFit
from bayes_decontam.tags.sheets import key_of
from bayes_decontam.tags.totals import ABSENT, ANSWERS, PRESENT

_BETWEEN = r"""[][{}();|,'"]+|#(?=\w)"""
_BY_CELL = (
    "This interval takes a row's cells as independent, so it may be too narrow. Quote that of the "
    "finished result."
)


class _TagSheet(Sheet):
    _subject = ("row", "tag")

    def __init__(self, path: Path, fit: TagFit) -> None:
        self._fit, self._key = fit, cache(partial(key_of, fit._table))
        self._tags = {str(tag): at for at, tag in enumerate(fit.tags)}
        super().__init__(path, fit.data)

    @property
    def names(self) -> pd.Index:
        return self._fit._index.names

    def _name(self, row: int) -> tuple[str, ...]:
        row, tag = divmod(row, len(self._tags))
        return str(*self.names[row : row + 1]), str(self._fit.tags[tag]), self._key(row)

    def _position(self, line: dict[str, str]) -> int:
        return self._rows[line["row"]] * len(self._tags) + self._tags[line["tag"]]


class _TagCards(Cards):
    def __init__(self, fit: TagFit, *arguments: Any) -> None:
        self._fit = fit
        super().__init__(fit.data, *arguments)
        refuse_reordered(self.table, fit)

    def _index_of(self, data: Data) -> RowIndex:
        return self._fit._index

    def _tells(self, column: pd.Series) -> bool:
        return _shows_tags(column, self._fit)


def _shows_tags(column: pd.Series, fit: TagFit) -> bool:
    """Whether a column lists tags, or is named after one, as cat, p_cat and true_cat are."""
    title, tags = spelling_key(column.name), set(map(spelling_key, fit.tags))
    endings = tuple(mark + name for name in tags for mark in "_ .-:")
    # A file's cells are text, whatever they hold.
    start = as_text(column.head(SNIFFED_ROWS)).dropna()
    numbers = pd.to_numeric(start, errors="coerce")
    flags = numbers.notna() | start.str.fullmatch("true|false|y(es)?|no?", case=False)
    if 2 * flags.sum() >= len(flags) and (title in tags or title.endswith(endings)):
        return True
    if is_float_dtype(column):
        return bool(numbers.between(0, 1).all())
    # Most rows may have no tag.
    filled = (cell for cell in column.dropna() if not is_blank(cell) and choices(cell) != [])
    starts = (re.split(_BETWEEN, str(cell)[:300])[:4] for cell in islice(filled, SNIFFED_ROWS))
    tagged = [not tags.isdisjoint(map(spelling_key, start)) for start in starts]
    return sum(tagged) > len(tagged) / 4


def refuse_reordered(table: pd.DataFrame, fit: TagFit) -> None:
    """Another labeller could give each tag as often too, but to many of the same rows."""
    given, index, tags = fit._given, fit._index, set(map(spelling_key, fit.tags))
    flags = table.loc[:, [spelling_key(name) in tags for name in table]]
    lists = (own for _, own in table.items() if not is_numeric_dtype(own) and _shows_tags(own, fit))
    forms: list[Any] = [flags, *lists]
    for own in forms:
        try:
            found = read_alike(own.set_axis(index.names), index, fit.tags, "tags") > 0
        except InputError:
            continue
        chance = 2 * given.mean(axis=0) @ (~given).mean(axis=0)
        unrelated = (found != given).sum(axis=1).mean() > 0.75 * chance
        if unrelated and (found.sum(axis=0) == given.sum(axis=0)).all():
            raise InputError(
                "The table holds the fit's tags in another order, so this is not the fitted "
                "table. Pass its rows as they were."
            )


class TagSession(Session):
    """The options are those of `TagFit.review`.

    An answer lists the tags that are ``ticked``. Its ``choice`` is "no" or "can't tell", for the
    others. A card lists those too, and the ``closed`` ones, which the fit holds already.
    """

    def __init__(
        self,
        fit: TagFit,
        table: Any,
        sheet: str | os.PathLike[str],
        columns: Sequence[Any] | None,
        media: str | os.PathLike[str],
        *,
        telling: Collection[str] = (),
        **options: Any,
    ) -> None:
        self._first, self._per_row = fit, len(fit.tags)
        self._tags, self._checked = list(map(str, fit.tags)), fit._checked.ravel()
        cards = _TagCards(fit, table, Path(media), columns, telling)
        with without_warnings():
            super().__init__(fit._cells, cards, _TagSheet(Path(sheet), fit), **options)

    def _result(self, fit: AboutRows) -> Any:
        first = self._first
        return first if fit is first._cells else first.of(cast(Fit, fit), first._index)

    def _items(self, row: int) -> list[int]:
        again, own = self._job == "second-look", self._lines(row)
        return [c for c in super()._items(row) if again or c in own or not self._checked[c]]

    def _said(self, row: int, message: Mapping[str, Any]) -> dict[int, str]:
        ticked, rest = message.get("ticked"), message.get("choice")
        known = isinstance(ticked, list) and all(tag in self._tags for tag in ticked)
        if ticked is None or not known or rest not in (ABSENT, CANT_TELL):
            return {}
        return {cell: PRESENT if self._tag(cell) in ticked else rest for cell in self._items(row)}

    def _tag(self, cell: int) -> str:
        return self._tags[cell % self._per_row]

    def _lines(self, row: int) -> dict[int, Line]:
        cells = range(row * self._per_row, (row + 1) * self._per_row)
        return {c: line for c in cells if (line := self.sheet.lines.get((c, self._checker)))}

    def _ticked(self, row: int) -> list[str]:
        return [self._tag(cell) for cell, line in self._lines(row).items() if line.true == PRESENT]

    def _line(self, row: int) -> Line | None:
        if not (lines := list(self._lines(row).values())):
            return None
        said = self._ticked(row)
        if any(line.true == CANT_TELL for line in lines):
            said.append(f"{CANT_TELL} the rest" if said else CANT_TELL)
        return Line(_in_words(said), lines[0].remark)

    def _card(self, row: int) -> State:
        asked = set(map(self._tag, self._items(row)))
        closed = [tag for tag in self._tags if tag not in asked]
        return super()._card(row) | {"ticked": self._ticked(row), "closed": closed}

    def _entry(self, row: int) -> State:
        lines, given = self._lines(row), self._first.data.rows.given
        label = _in_words([self._tag(cell) for cell in lines if given[cell]])
        wrong = any(line.true == ANSWERS[1 - given[cell]] for cell, line in lines.items())
        card = super()._card(row)
        return {"row": row, "name": card["name"], "label": label, "wrong": wrong, **card["answer"]}

    def _state(self, message: Mapping[str, Any]) -> State:
        state = super()._state(message)
        state["cautions"] += [_BY_CELL] * (self._per_row > 1)
        state["subject"] = "the share of wrong cells"
        return state | {"kind": "tags", "classes": self._tags}


def _in_words(tags: list[str]) -> str:
    return ", ".join(tags) or "no tags"
