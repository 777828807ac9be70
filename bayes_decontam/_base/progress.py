"""Progress bars, shown in notebooks and terminals and never in a pipe."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from tqdm import tqdm


def progress(total: int | None, description: str, enabled: bool) -> tqdm[NoReturn]:
    """Open a bar, to be used as a context manager and advanced with ``update``.

    It appears only once the work has taken half a second, and is erased at the end.
    """
    # The text bar: tqdm.auto warns in every notebook that lacks ipywidgets.
    from tqdm import tqdm

    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    return tqdm(
        total=total, desc=description, disable=not (enabled and watched), leave=False, delay=0.5
    )
