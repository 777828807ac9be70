"""Type aliases, and the conversions of seeds."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.floating[Any]]
type IntArray = NDArray[np.integer[Any]]
type BoolArray = NDArray[np.bool_]
type Seed = int | np.random.Generator | np.random.RandomState | None


def integer_seed(seed: Seed) -> int:
    """Turn any kind of seed into the integer that NumPy, scikit-learn and JAX all accept."""
    return int(np.random.default_rng(seed).integers(2**31 - 1))


def own_rng(seed: Seed) -> np.random.Generator:
    """A generator that does not repeat ``default_rng(seed)``.

    The user may have planted noise or ordered the rows with that one, and a random sample of rows
    must not be the very rows that it picked.
    """
    return np.random.default_rng(integer_seed(seed))
