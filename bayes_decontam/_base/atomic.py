"""Writing a file whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which replaces `path` only if the block completes."""
    with TemporaryDirectory(dir=path.parent, prefix=".partial-") as folder:
        partial = Path(folder) / path.name
        try:
            yield partial
        except OSError as error:
            if error.errno and error.filename is None:  # A full disk names no file.
                error.filename = str(path)
            raise
        os.replace(partial, path)
