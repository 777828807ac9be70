"""A cache of compiled models, in memory and on disk. A fault in it costs time only."""

import contextlib
import hashlib
import os
import pickle
import platform
import zlib
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from bayes_decontam import __version__
from bayes_decontam._base.atomic import atomic_path
from bayes_decontam._base.verdicts import InputError

# Raise it if entries may have been stored under the wrong key, so that none is used again.
_KEY_FORMAT = "2"
_MEGABYTES = "1000"
# A model takes up to five entries.
_MOST_IN_MEMORY = 200
_ENTRY = "[0-9a-f]" * 64 + ".bin"

_in_memory: dict[str, Any] = {}


def cache_folder() -> Path:
    """``BAYES_DECONTAM_CACHE`` if it is set, or else the user's cache folder."""
    return Path(os.environ.get("BAYES_DECONTAM_CACHE") or user_cache_path("bayes-decontam"))


def _most_bytes() -> int:
    megabytes = os.environ.get("BAYES_DECONTAM_CACHE_MB") or _MEGABYTES
    if not megabytes.isdecimal():
        raise InputError(f"BAYES_DECONTAM_CACHE_MB must be a whole number, not {megabytes!r}.")
    return int(megabytes) * 1_000_000


@cache
def _environment() -> str:
    """All that a compiled model depends on besides its description."""
    # XLA compiles for the processor as LLVM sees it.
    from llvmlite import binding  # type: ignore[import-untyped]

    libraries = "blackjax", "jax", "jaxlib", "numpy", "pymc", "pytensor", "scipy"
    parts = [_KEY_FORMAT, __version__, *map(version, libraries)]
    parts += [binding.get_process_triple(), binding.get_host_cpu_name()]
    # LLVM cannot list the features of every processor.
    with contextlib.suppress(RuntimeError):
        parts.append(binding.get_host_cpu_features().flatten())
    return "\n".join([*parts, platform.python_version(), os.environ.get("XLA_FLAGS", "")])


def cached[T](description: str, build: Callable[[], T]) -> T:
    """Return what `build` returned for this description, building it if need be."""
    key = hashlib.sha256((_environment() + description).encode()).hexdigest()
    found: T | None = _in_memory.get(key)
    if found is None:
        found = _in_memory[key] = _from_disk(cache_folder() / f"{key}.bin", build)
        for oldest in list(_in_memory)[:-_MOST_IN_MEMORY]:
            _in_memory.pop(oldest, None)
    return found


def _from_disk[T](path: Path, build: Callable[[], T]) -> T:
    most_bytes = _most_bytes()
    try:
        # zlib's checksum keeps damaged machine code from ever being loaded.
        found: T = pickle.loads(zlib.decompress(path.read_bytes()))
    except Exception:
        found = build()
        with contextlib.suppress(OSError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with atomic_path(path) as partial:
                partial.write_bytes(zlib.compress(pickle.dumps(found), level=1))
            _trim(path.parent, most_bytes)
    else:
        with contextlib.suppress(OSError):
            os.utime(path)
    return found


def _trim(folder: Path, most_bytes: int) -> None:
    """Remove the entries that were used longest ago, and never another file."""
    entries = {path: path.stat() for path in folder.glob(_ENTRY)}
    for path in sorted(entries, key=lambda path: -entries[path].st_mtime_ns):
        most_bytes -= entries[path].st_size
        if most_bytes < 0:
            path.unlink(missing_ok=True)
