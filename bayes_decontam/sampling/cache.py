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

from bayes_decontam._base.atomic import atomic_path

_in_memory: dict[str, Any] = {}


def cache_folder() -> Path:
    """``BAYES_DECONTAM_CACHE`` if it is set, or else the user's cache folder."""
    return Path(os.environ.get("BAYES_DECONTAM_CACHE") or user_cache_path("bayes-decontam"))


@cache
def _environment() -> str:
    """All that a compiled model depends on besides its description."""
    parts = [version(name) for name in ("blackjax", "jax", "jaxlib", "pymc", "pytensor")]
    # Machine code must not travel to another processor through a shared home folder.
    parts += [platform.node(), platform.machine(), platform.python_version()]
    return "\n".join([*parts, os.environ.get("XLA_FLAGS", "")])


def cached[T](description: str, build: Callable[[], T]) -> T:
    """Return what `build` returned for this description, building it if need be."""
    key = hashlib.sha256((_environment() + description).encode()).hexdigest()
    if key not in _in_memory:
        path = cache_folder() / f"{key}.bin"
        try:
            # zlib's checksum keeps damaged machine code from ever being loaded.
            _in_memory[key] = pickle.loads(zlib.decompress(path.read_bytes()))
        except Exception:
            _in_memory[key] = build()
            with contextlib.suppress(OSError):
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                with atomic_path(path) as partial:
                    partial.write_bytes(zlib.compress(pickle.dumps(_in_memory[key]), level=1))
    found: T = _in_memory[key]
    return found
