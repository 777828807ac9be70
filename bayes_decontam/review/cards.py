"""What the page shows of a row: before it is answered, and after."""

import base64
import mimetypes
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_float_dtype, is_numeric_dtype, is_scalar

from bayes_decontam._base.verdicts import InputError, listing
from bayes_decontam.data import Data
from bayes_decontam.data.sample import require_every_row
from bayes_decontam.inputs.index import RowIndex
from bayes_decontam.inputs.labels import match_classes
from bayes_decontam.inputs.spelling import is_verdict, only_choice

type Cell = dict[str, str]

_MOST_COLUMNS, _MOST_CHARACTERS, _MOST_BYTES = 40, 100_000, 20_000_000
SNIFFED_ROWS = 200
_SIDES = ("a", "b"), ("1", "2"), ("first", "second"), ("left", "right")
_SCORE = re.compile(r"(?i)score|logit|prob|confiden|log.?odds")
_REASONS = re.compile(r"(?i)judg|verdict|reasoning|rationale|explanation|critique|justif")
_ADDRESS = re.compile(r"https?://\S+")
_MEDIA = re.compile(r"(?i).{1,1000}\.(png|jpe?g|gif|webp|avif|bmp|svg|wav|mp3|ogg|opus|flac|m4a)")


def _side_by_side(cells: list[Cell]) -> list[Cell]:
    """Mark the two answers of a pair, if their names tell, as answer_a and answer_b do."""
    named, sides = {cell["name"].casefold(): cell for cell in cells}, []
    for name, cell in named.items():
        for one, other in _SIDES:
            twin = re.sub(rf"(?<![a-z]){one}(?![a-z0-9])", other, name)
            if twin != name and twin in named:
                sides += [cell | {"side": "first"}, named[twin] | {"side": "second"}]
    paired = {cell["name"] for cell in sides}
    return [cell for cell in cells if cell["name"] not in paired] + sides


class Cards:
    """The user's table, in the order of the fit's labelled rows.

    Unless `columns` are chosen, those that are `telling`, or look it, wait for the answer.
    """

    def __init__(
        self,
        data: Data,
        table: Any,
        media: Path,
        columns: Sequence[Any] | None = None,
        telling: Collection[str] = (),
    ) -> None:
        rows = require_every_row(data, "A review")
        self.table = pd.DataFrame(self._index_of(data).select(table, "rows to review"))
        self._data, self._media = data, media.resolve()
        if not self._media.is_dir():
            raise InputError(f"There is no folder {media}. Name the one with the images or audio.")
        if not self.table.columns.is_unique:
            raise InputError("Some columns of the table share a name. Give each its own.")
        named = {*telling, *rows.predictions, *(() if rows.votes is None else rows.votes.voters)}
        named |= set(() if data.raters is None else data.raters)
        hidden = [name for name, own in self.table.items() if self._tells(own) or name in named]
        if columns is None:
            columns = [name for name in self.table if name not in hidden]
        self._shown = [columns] if isinstance(columns, str) else list(columns)
        if lacking := [name for name in self._shown if name not in self.table]:
            raise InputError(
                f"The table has no column {listing(lacking)}. It has {listing(self.table, 30)}."
            )
        if not self._shown:
            raise InputError(
                "The table has nothing to judge a row by, only labels, scores and votes. Add its "
                "text or the path of its image, or name the columns to show."
            )
        self._hidden = [name for name in hidden if name not in self._shown]

    def _index_of(self, data: Data) -> RowIndex:
        return data.rows.index

    def _tells(self, column: pd.Series) -> bool:
        """Whether a column looks like classes or scores. Reordered labels are refused."""
        data = self._data
        classes, given = data.classes, data.rows.given
        if is_numeric_dtype(column) and (data.stand_in or _SCORE.search(str(column.name))):
            return True
        if _REASONS.search(str(column.name)) and all(map(is_verdict, classes)):
            return True
        # A system's name would sway the checker of a pair.
        if data.systems is not None and column.astype("str").isin(data.systems).all():
            return True
        cells = map(only_choice, column.dropna().head(SNIFFED_ROWS))
        start = [each for each in cells if is_scalar(each)]
        if (
            start
            and np.mean(match_classes([str(each)[:300] for each in start], classes) >= 0) > 0.8
        ):
            codes, values = pd.factorize(column.astype("str"))
            found = np.append(match_classes(values.tolist(), classes), -1)[codes]
            # Another labeller could have the same counts too, but would agree more than chance.
            chance = np.sum((np.bincount(given) / len(given)) ** 2)
            unrelated = np.mean(found == given) < chance + (1 - chance) / 4
            if unrelated and np.array_equal(np.sort(found), np.sort(given)):
                raise InputError(
                    f"The column {column.name!r} holds the fit's labels in another order, so this "
                    "is not the fitted table. Pass its rows as they were, or drop that column."
                )
            return True
        return is_float_dtype(column) and bool(column.dropna().between(0, 1).all())

    def front(self, row: int) -> list[Cell]:
        """The cells to judge a row by. Media travel inside them, so no address serves a file."""
        cells = self._texts(row, self._shown)
        for cell in cells:
            if _ADDRESS.fullmatch(cell["value"]):
                cell["kind"] = "link"
            elif _MEDIA.fullmatch(cell["value"]):
                cell |= self._embedded(cell["value"])
        return cells if self._data.systems is None else _side_by_side(cells)

    def back(self, row: int) -> list[Cell]:
        """What would have swayed the checker."""
        return self._texts(row, self._hidden)

    def _texts(self, row: int, names: Sequence[Any]) -> list[Cell]:
        cells = []
        for name in names[:_MOST_COLUMNS]:
            value = self.table[name].iloc[row]
            text = f"{value:.6g}" if isinstance(value, float | np.floating) else str(value)
            text = "" if is_scalar(value) and pd.isna(value) else text
            cut = text[:_MOST_CHARACTERS] + " […]" * (len(text) > _MOST_CHARACTERS)
            cells.append({"name": str(name), "kind": "text", "value": cut})
        return cells

    def _embedded(self, name: str) -> Cell:
        kind = mimetypes.guess_type(name)[0] or "audio/*"
        kind = f"image/{name[-4:].lower()}" if name.lower().endswith(("webp", "avif")) else kind
        try:
            path = (self._media / name).resolve()
            if not path.is_relative_to(self._media):
                cause = f"it lies outside {self._media}. Name its folder as media."
            elif not path.is_file():
                cause = f"there is no such file in {self._media}. Name its folder as media."
            elif path.stat().st_size > _MOST_BYTES:
                cause = f"it is larger than {_MOST_BYTES // 10**6} MB. Make a smaller copy."
            else:
                source = f"data:{kind};base64,{base64.b64encode(path.read_bytes()).decode()}"
                return {"kind": kind.partition("/")[0], "source": source}
        except (OSError, ValueError) as error:
            cause = f"{error}."
        return {"kind": "missing", "value": f"{name} is not shown: {cause}"}
