"""Numbering items by group, and adding them up."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from bayes_decontam._base.arrays import FloatArray, IntArray


def group(keys: Sequence[IntArray]) -> tuple[IntArray, IntArray]:
    """Number the combinations of the keys; return each item's group and each group's first item."""
    member = np.zeros(len(keys[0]), dtype=np.int64)
    for key in keys:
        radix = int(key.max()) + 1
        if int(member.max()) * radix > 2**60:
            member = np.unique(member, return_inverse=True)[1]
        member = member * radix + key
    _, first, member = np.unique(member, return_index=True, return_inverse=True)
    return member, first


def in_order(member: IntArray, along: FloatArray) -> IntArray:
    """The items by group, and then by `along`. NumPy sorts small integers in linear time."""
    order = np.argsort(along, kind="stable")
    return order[np.argsort(member.astype(np.min_scalar_type(member.max()))[order], kind="stable")]


def summing(member: IntArray, n_groups: int, weights: FloatArray | None = None) -> sparse.csr_array:
    """The matrix that adds items up by group."""
    values = np.ones(len(member)) if weights is None else weights
    return sparse.csr_array((values, (member, np.arange(len(member)))), (n_groups, len(member)))


def cross_table(
    first: IntArray, second: IntArray, shape: tuple[int, int], weights: FloatArray | None = None
) -> FloatArray:
    """Count the pairs of two codes."""
    flat = first.astype(np.int64) * shape[1] + second
    return np.bincount(flat, weights, shape[0] * shape[1]).reshape(shape).astype(float)
