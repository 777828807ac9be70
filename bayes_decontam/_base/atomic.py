"""Writing a file, or a set of files, whole or not at all.

Files are written to ``new`` in a hidden staging folder. To replace a set, the earlier files move
to ``old``, ``old`` is renamed ``replaced``, and the new files move in. So old and new never lie
side by side, and wherever a kill falls, the next write can go back or forward to a whole set.
"""

import os
import shutil
import signal
import threading
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import mkdtemp

from filelock import FileLock

from bayes_decontam._base.verdicts import InputError

_PREFIX = ".partial-decontam-"
# The lock is held, or the file system has no locks.
_NO_LOCK = (OSError, NotImplementedError)


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which replaces `path` only if the block completes."""
    with _staging(path.parent) as staging:
        partial = staging / "new" / path.name
        try:
            yield partial
        except OSError as error:
            if error.errno and error.filename is None:  # A full disk names no file.
                error.filename = str(path)
            raise
        os.replace(partial, path)


@contextmanager
def atomic_files(folder: Path, names: Collection[str]) -> Iterator[Path]:
    """Yield a place to write these files, which move to `folder` only if the block completes.

    An earlier file that has no successor is removed, since it would pass for a part of the set.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder for the results.")
    for name in names:
        if (folder / name).is_dir():
            raise InputError(f"{folder / name} is a folder. Move it, or name another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    with _staging(folder) as staging:
        yield staging / "new"
        (staging / "old").mkdir()
        for name in names:
            with suppress(FileNotFoundError):
                (folder / name).rename(staging / "old" / name)
        (staging / "old").rename(staging / "replaced")


def clear_leftovers(folder: Path) -> None:
    """Finish or undo what killed runs left in a folder. A live run holds its lock."""
    for staging in folder.glob(f"{_PREFIX}*"):
        with suppress(*_NO_LOCK):
            if any(staging.glob("*/")):  # Its folders are made only once it is locked.
                with FileLock(staging / "lock", timeout=0):
                    _settle(staging)
                shutil.rmtree(staging)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put off a Ctrl-C until the block ends. It only ever reaches the main thread."""
    handler, heard = signal.getsignal(signal.SIGINT), []
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGINT, lambda *arguments: heard.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if heard:
            handler(*heard[0])


@contextmanager
def _staging(folder: Path) -> Iterator[Path]:
    clear_leftovers(folder)
    staging, held = Path(mkdtemp(dir=folder, prefix=_PREFIX)), ExitStack()
    try:
        with suppress(*_NO_LOCK):
            held.enter_context(FileLock(staging / "lock", timeout=0))
        (staging / "new").mkdir()
        yield staging
    finally:
        with uninterrupted():
            with held:
                _settle(staging)
            shutil.rmtree(staging, ignore_errors=True)


def _settle(staging: Path) -> None:
    """Move in the new files if all the old ones are out, and otherwise move those back."""
    for file in (staging / ("new" if (staging / "replaced").exists() else "old")).glob("*"):
        if not (target := staging.parent / file.name).exists():
            file.rename(target)
