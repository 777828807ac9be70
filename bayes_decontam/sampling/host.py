"""Compiling without changing the process that the package runs in."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from tempfile import TemporaryDirectory
from threading import RLock
from types import ModuleType

import jax
import pytensor

_BACKEND = "pytensor.link.jax.dispatch"

# PyTensor's settings are the whole process's, and so are the warning filters that it edits.
_lock = RLock()
_own_backend: dict[str, ModuleType] = {}


@contextmanager
def tidy_pytensor(**flags: str) -> Iterator[None]:
    """Use PyTensor in one thread at a time, and remove the source files that it leaves behind."""
    with _lock, pytensor.config.change_flags(**flags), ExitStack() as stack:
        if not pytensor.config.generated_src_dir:
            folder = stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True))
            stack.enter_context(pytensor.config.change_flags(generated_src_dir=folder))
        yield


@contextmanager
def jax_backend() -> Iterator[None]:
    """Have PyTensor's JAX backend loaded, and double precision on in this thread.

    Importing the backend turns double precision on for the whole process, and that is undone.
    The import is forgotten too: a host that uses the backend later counts on that effect, and
    would otherwise sample in single precision unawares.
    """
    with tidy_pytensor(), ExitStack() as stack:
        if _BACKEND not in sys.modules:
            stack.callback(_forget_backend)
            sys.modules.update(_own_backend)
            # Not jax.config.jax_enable_x64, which a thread may have overridden for itself.
            was_on = jax.enable_x64.get_global()
            try:
                import_module(_BACKEND)
            finally:
                jax.config.update("jax_enable_x64", was_on)
        with jax.enable_x64(True):
            yield


def _forget_backend() -> None:
    names = [name for name in list(sys.modules) if name.startswith(_BACKEND)]
    _own_backend.update({name: sys.modules.pop(name) for name in names})
    parent, _, child = _BACKEND.rpartition(".")
    vars(import_module(parent)).pop(child, None)
