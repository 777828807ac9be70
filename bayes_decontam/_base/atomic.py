"""Writing a file, or a set of files, whole or not at all.

Files are written to ``new`` in a hidden staging folder. To replace a set, the earlier files move
to ``old``, ``old`` is renamed ``replaced``, and the new files move in. So old and new never lie
side by side, and wherever a kill falls, the next write can go back or forward to a whole set.
A run holds the ``lock`` in its staging folder for as long as it lives.
"""

import os
import secrets
import shutil
import signal
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from bayes_decontam._base.verdicts import InputError

_PREFIX = ".partial-decontam-"
# The lock is held, or the file system has no locks.
_NO_LOCK = (OSError, NotImplementedError)
# On Windows 0o700 is an owner-only ACL, which files would keep when they move out.
_PRIVATE = 0o777 if os.name == "nt" else 0o700
_MOST_WAITS = 600


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which replaces `path`, or its target, if the block completes."""
    target = Path(os.path.realpath(path))
    _require_file(target)
    with _staging(target.parent) as staging:
        partial = staging / "new" / path.name
        try:
            yield partial
            _finish(partial, target)
        except OSError as error:
            if error.errno and error.filename is None:  # A full disk names no file.
                error.filename = str(path)
            raise
        os.replace(partial, target)


@contextmanager
def atomic_files(folder: Path, names: Collection[str], remedy: str | None = None) -> Iterator[Path]:
    """Yield a place to write these files, which move to `folder` only if the block completes.

    An earlier file that has no successor is removed, since it would pass for a part of the set.
    With a `remedy`, the option that would allow it, nothing is replaced: the write is refused.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder for the results.")
    for name in names:
        _require_file(folder / name)
    refuse_overwrite(folder, names, remedy)
    folder.mkdir(parents=True, exist_ok=True)
    with _staging(folder) as staging, ExitStack() as links:
        for name in names:
            (staging / f"claims {name}").touch()
        yield staging / "new"
        linked = set()
        for file in list((staging / "new").iterdir()):
            if (folder / file.name).is_symlink():  # Its target may lie on another disk.
                shutil.move(file, links.enter_context(atomic_path(folder / file.name)))
                linked.add(file.name)
            else:
                _finish(file, folder / file.name)
        _take_turn(staging)
        _refuse_earlier(folder, names, remedy)
        with uninterrupted():
            for name in set(names) - linked:
                with suppress(FileNotFoundError):
                    (folder / name).rename(staging / "old" / name)
            links.close()
            (staging / "old").rename(staging / "replaced")


def refuse_overwrite(folder: Path, names: Collection[str], remedy: str | None) -> None:
    """Given a remedy, refuse a folder that holds any of these files, or is about to."""
    clear_leftovers(folder)
    _refuse_earlier(folder, names, remedy)
    runs = list(folder.glob(f"{_PREFIX}*"))
    if remedy and any(os.path.exists(run / f"claims {name}") for run in runs for name in names):
        raise InputError(f"Another run is writing to {folder}. Write elsewhere, or pass {remedy}.")


def clear_leftovers(folder: Path) -> None:
    """Finish or undo what killed runs left in a folder."""
    for staging in folder.glob(f"{_PREFIX}*"):
        with suppress(*_NO_LOCK):
            with FileLock(staging / "lock", timeout=0):
                _settle(staging)
                shutil.rmtree(staging, ignore_errors=True)
            staging.rmdir()  # Windows deletes the lock only as it is released.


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


def _require_file(path: Path) -> None:
    if path.exists() and not path.is_file():
        kind = "a folder" if path.is_dir() else "not a plain file"
        raise InputError(f"{path} is {kind}. Move it, or write elsewhere.")


def _refuse_earlier(folder: Path, names: Collection[str], remedy: str | None) -> None:
    if remedy and (earlier := [name for name in names if (folder / name).exists()]):
        raise InputError(
            f"{folder} holds earlier results ({', '.join(earlier)}). Write elsewhere, or pass "
            f"{remedy}."
        )


@contextmanager
def _staging(folder: Path) -> Iterator[Path]:
    clear_leftovers(folder)
    while True:
        staging, held = folder / f"{_PREFIX}{secrets.token_hex(6)}", ExitStack()
        staging.mkdir()
        try:
            held.enter_context(FileLock(staging / "lock", timeout=0))
        except Timeout:  # Until it is locked, another run may clear it as a leftover.
            continue
        except _NO_LOCK:
            pass
        with suppress(FileNotFoundError), held:
            (staging / "new").mkdir(_PRIVATE)
            held = held.pop_all()
            break
    try:
        yield staging
    finally:
        with uninterrupted():
            with held:
                _settle(staging)
                _sync(folder)
            shutil.rmtree(staging, ignore_errors=True)


def _take_turn(staging: Path) -> None:
    """Make ``old`` once no other run is moving files. Of two that try at once, both step back."""
    for _ in range(_MOST_WAITS):
        (staging / "old").mkdir(_PRIVATE)
        runs = set(staging.parent.glob(f"{_PREFIX}*")) - {staging}
        moving = [run for run in runs for step in ("old", "replaced") if os.path.exists(run / step)]
        if not moving:
            return
        (staging / "old").rmdir()
        time.sleep(secrets.randbelow(100) / 1000)
        clear_leftovers(staging.parent)
    raise InputError(f"Another run is stuck in {moving[0]}. End it, or remove that folder.")


def _finish(file: Path, earlier: Path) -> None:
    """Put a file on the disk, open to the same people as the one that it will replace."""
    with file.open("r+b") as written:
        os.fsync(written.fileno())
    with suppress(OSError, AttributeError):  # It is new, or the system has no groups.
        os.chown(file, -1, earlier.stat().st_gid)
    with suppress(OSError):
        shutil.copymode(earlier, file)


def _sync(folder: Path) -> None:
    with suppress(OSError), ExitStack() as opened:  # Windows cannot open a folder.
        opened.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
        os.fsync(descriptor)


def _settle(staging: Path) -> None:
    """Move in the new files if all the old ones are out, and otherwise move those back."""
    for file in (staging / ("new" if (staging / "replaced").exists() else "old")).glob("*"):
        if not (target := staging.parent / file.name).exists():
            file.rename(target)
