"""A review of tags, which asks about the cells of a row one after another."""

import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, cast

import pandas as pd
from pandas.api.types import is_numeric_dtype

from bayes_decontam._base.verdicts import InputError, without_warnings
from bayes_decontam.inputs.spelling import choices, is_blank, spelling_key
from bayes_decontam.results.about_rows import AboutRows
from bayes_decontam.results.fit import Fit
from bayes_decontam.review.cards import Cards, Cell
from bayes_decontam.review.results import write_results
from bayes_decontam.review.session import Session, State
from bayes_decontam.review.sheet import NONE_OF_THESE
from bayes_decontam.tags.reading import read_alike
from bayes_decontam.tags.result import TagFit

_TAG = "(tag)"
_BY_CELL = (
    "This interval takes a row's cells as independent, so it may be too narrow. Quote that of the "
    "finished result."
)


class _TagCards(Cards):
    def front(self, row: int) -> list[Cell]:
        question = f"Should this row have the tag “{self.table[_TAG].iloc[row]}”?"
        return [{"name": "question", "kind": "text", "value": question}, *super().front(row)]

    def back(self, row: int) -> list[Cell]:
        """Nothing, as it would give away the row's further tags."""
        return []


class TagSession(Session):
    """The options are those of `TagFit.review`. A message's ``row`` is the number of a cell."""

    def __init__(
        self,
        fit: TagFit,
        table: Any,
        sheet: str | os.PathLike[str],
        columns: Sequence[Any] | None,
        media: str | os.PathLike[str],
        *,
        n: int,
        telling: Collection[str] = (),
        corrected: Callable[[TagFit], pd.DataFrame] | None = None,
        **options: Any,
    ) -> None:
        self._first, self._tags = fit, fit.tags
        table = pd.DataFrame(fit._index.select(table, "rows to review"))
        self._table_of = corrected or (
            lambda new: with_tags(table, new).reset_index(allow_duplicates=True)
        )
        tagged = [name for name, own in table.items() if self._shows_tags(own)]
        self._refuse_reordered(table.loc[:, table.columns.isin(tagged)])
        telling = [*telling, _TAG, *tagged]
        cells = table.iloc[pd.RangeIndex(len(table)).repeat(len(self._tags))].reset_index(drop=True)
        cells[_TAG] = pd.Categorical(list(self._tags) * len(table))
        cards = _TagCards(fit._data, cells, Path(media), columns, telling)
        n *= len(self._tags) if options.get("job") != "mend" else 1
        with without_warnings():
            super().__init__(fit._cells, cards, Path(sheet), n=n, **options)

    @property
    def fit(self) -> Any:
        """The `TagFit` with every answer on the sheet. This waits for sampling."""
        return self._of(super().fit)

    def _of(self, cells: AboutRows) -> TagFit:
        first = self._first
        return first if cells is first._cells else first.of(cast(Fit, cells), first._index)

    def _shows_tags(self, column: pd.Series) -> bool:
        """Whether a column lists tags, or is named after one, as cat, p_cat and true_cat are."""
        names, title = set(map(spelling_key, self._tags)), spelling_key(column.name)
        endings = tuple(mark + name for name in names for mark in "_ .-:")
        if title in names or (is_numeric_dtype(column) and title.endswith(endings)):
            return True
        # Most rows may have no tag.
        filled = (cell for cell in column.dropna() if not is_blank(cell) and choices(cell) != [])
        firsts = [
            (choices(cell) or re.split(r"[;|,]|#(?=\w)", str(cell)))[0]
            for cell in islice(filled, 200)
        ]
        return sum(spelling_key(first) in names for first in firsts) > len(firsts) / 4

    def _refuse_reordered(self, tagged: pd.DataFrame) -> None:
        """Another labeller could give each tag as often too, but to many of the same rows."""
        given, index = self._first._given, self._first._index
        names = set(map(spelling_key, self._tags))
        flags = tagged.loc[:, [spelling_key(name) in names for name in tagged]]
        forms: list[Any] = [flags, *(own for _, own in tagged.items() if not is_numeric_dtype(own))]
        for own in forms:
            try:
                found = read_alike(own.set_axis(index.names), index, self._tags, "tags") > 0
            except InputError:
                continue
            chance = 2 * given.mean(axis=0) @ (~given).mean(axis=0)
            unrelated = (found != given).sum(axis=1).mean() > 0.75 * chance
            if unrelated and (found.sum(axis=0) == given.sum(axis=0)).all():
                raise InputError(
                    "The table holds the fit's tags in another order, so this is not the fitted "
                    "table. Pass its rows as they were."
                )

    def _answer(self, message: Mapping[str, Any]) -> None:
        if message.get("choice") == NONE_OF_THESE:
            raise InputError("A row has this tag or not. Answer yes, no or can't tell.")
        super()._answer(message)

    def _open_rows(self) -> list[int]:
        if self._stage.job == "measure":
            n_tags, checked = len(self._tags), self._first._checked.ravel()
            rows = dict.fromkeys(cell // n_tags for cell in self._queue)
            cells = (row * n_tags + tag for row in rows for tag in range(n_tags))
            self._queue = [cell for cell in cells if not checked[cell]]
        return super()._open_rows()

    def _state(self, message: Mapping[str, Any]) -> State:
        state = super()._state(message)
        for entry in filter(None, [state["card"], *state["history"]]):
            row, tag = divmod(entry["row"], len(self._tags))
            entry["name"] = f"{self._first._index.names[row]}: {self._tags[tag]}"
        state["cautions"] += [_BY_CELL] * (len(self._tags) > 1)
        return state | {key: state[key].replace(" rows", " cells") for key in ("goal", "found")}

    def _write(self, fit: AboutRows) -> str:
        tagged = self._of(fit)
        return write_results(tagged, self._table_of(tagged), self.sheet.path)


def with_tags(table: pd.DataFrame, fit: TagFit) -> pd.DataFrame:
    """The rows, with the chance of a wrong tag, and each tag corrected and as a probability."""
    parts = [
        fit.label_issues("row")[["p_wrong"]],
        fit.corrected_tags().astype(int).add_prefix("corrected_"),
        fit.label_probabilities().add_prefix("p_true_"),
    ]
    added = pd.concat(parts, axis=1).rename(columns={name: f"{name} (fit)" for name in table})
    return pd.concat([table.set_axis(added.index), added], axis=1)
