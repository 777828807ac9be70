"""A review in a notebook."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import anywidget

from bayes_decontam.results.about_rows import AboutRows
from bayes_decontam.review.cards import Cards
from bayes_decontam.review.session import Session

_STATIC = Path(__file__).parent / "static"


class Review(anywidget.AnyWidget):
    """The widget that `Fit.review` returns. It stores no row in the notebook."""

    _esm = (_STATIC / "review.js").read_text(encoding="utf-8")
    _css = (_STATIC / "review.css").read_text(encoding="utf-8")

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.on_msg(self._reply)

    @classmethod
    def of(
        cls,
        fit: AboutRows,
        table: Any,
        sheet: str | os.PathLike[str],
        columns: Sequence[Any] | None,
        media: str | os.PathLike[str],
        **options: Any,
    ) -> Self:
        """See `Fit.review`."""
        return cls(
            Session(fit, Cards(fit.data, table, Path(media), columns), Path(sheet), **options)
        )

    @property
    def fit(self) -> AboutRows:
        """The fit, updated with every answer so far. Reading it waits for any sampling."""
        return self._session.fit

    def _reply(self, _: Any, request: dict[str, Any], __: Any) -> None:
        self.send({"id": request["id"], "state": self._session.handle(request["message"])})
