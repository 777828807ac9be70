"""What the reader of one tool's exports provides."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from bayes_decontam.tables.table import Table

type Row = dict[str, Any]


@dataclass(frozen=True)
class Tool:
    """A reader of one tool's exports.

    Attributes
    ----------
    recognise : callable
        From a table and the name of its column of labels, if any: the table with the tool's own
        columns marked, and with no label that is not an answer. None for another tool's table.
    is_nested : callable
        Whether a JSON file that begins with this record needs `unnest`.
    unnest : callable
        From all of that file's records: its rows, and the names of the columns of answers.
    """

    recognise: Callable[[Table, str | None], Table | None]
    is_nested: Callable[[Row], bool] = lambda _: False
    unnest: Callable[[Sequence[Row]], tuple[Iterable[Row], Collection[str]]] = lambda r: (r, ())
