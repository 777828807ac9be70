"""A model as machine code that takes its data as arguments, and needs no PyMC to run."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

type Arrays = dict[str, NDArray[Any]]

BATCH = 50
BLOCK = 10


class Executable:
    """A compiled JAX function that can be pickled."""

    def __init__(self, compiled: Any) -> None:
        # Imported here, so that its loss leads to the fallback.
        from jax.experimental import serialize_executable

        self.call = compiled
        self._state = serialize_executable.serialize(compiled)

    def __getstate__(self) -> Any:
        # Serialising a loaded function again would leave its machine code out.
        return self._state

    def __setstate__(self, state: Any) -> None:
        from jax.experimental import serialize_executable

        self._state = code, inputs, outputs = state
        # JAX links LAPACK when it first lowers a call to it; until then a loaded call crashes.
        if b"lapack_" in code:
            jax.jit(jax.lax.linalg.lu).lower(np.eye(2, dtype=np.float32))
        with jax.enable_x64(True):
            self.call = serialize_executable.deserialize_and_load(
                code, inputs, outputs, backend="cpu", execution_devices=[processor()]
            )


def processor() -> Any:
    """The device to run on: these models are too small to gain from an accelerator."""
    return jax.devices("cpu")[0]


@dataclass(frozen=True, eq=False)
class Program:
    """The compiled functions of one model at one shape.

    A position is the flat vector of the unconstrained parameters, the smallest variable first.

    Attributes
    ----------
    default_start : array
        The position of PyMC's initial point.
    n_coupled : int
        How many of the first parameters have their correlations learnt.
    dims : mapping of variable to dimension names
        For each variable that `expand` returns.
    setup : Executable
        (position, data, starting values) -> the position with those values put in, and the
        constants: all that the others need of the data, worked out once.
    density : Executable
        (position, likelihood's weight, constants) -> the gradient, with the log density appended.
    advance : Executable
        (state, whitening, step size, stride, seed, likelihood's weight, constants) -> `BLOCK`
        draws of NUTS with their statistics.
    expand : Executable
        (batch of `BATCH` positions, constants) -> the variables by name, and the log prior.
    """

    default_start: NDArray[np.float64]
    n_coupled: int
    dims: Mapping[str, tuple[str, ...]]
    setup: Executable
    density: Executable
    advance: Executable
    expand: Executable


def describe(arrays: Arrays) -> str:
    """The names, shapes and types of the data: all that a program knows of them."""
    return repr([(name, np.shape(a), str(a.dtype)) for name, a in sorted(arrays.items())])
