"""Array types, the conversions of seeds, and a quick softmax."""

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


def softmax(logits: FloatArray, axis: int = -1) -> FloatArray:
    """Normalised exponentials; several times quicker than SciPy's on short axes."""
    weights = np.exp(logits - logits.max(axis=axis, keepdims=True))
    weights /= weights.sum(axis=axis, keepdims=True)
    return np.asarray(weights)


def normalise(weights: FloatArray, axis: int = -1) -> FloatArray:
    """Scale an axis to sum to 1."""
    return np.asarray(weights / weights.sum(axis=axis, keepdims=True))
