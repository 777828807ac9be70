"""From a PyTensor graph to a JAX function that XLA can compile into a single kernel.

A small model's gradient takes microseconds, and XLA spends ten times as long scheduling its
steps, unless they are all one kernel. A kernel cannot call BLAS or LAPACK, so small products and
inverses are spelled out here. Any other graph still runs, step by step.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import pytensor.tensor as pt
from jax.experimental.xla_metadata import xla_metadata_call
from pytensor.compile import SharedVariable
from pytensor.compile.mode import JAX
from pytensor.graph import Apply, Constant, FunctionGraph, Op, clone_replace
from pytensor.graph.traversal import graph_inputs
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.linalg import MatrixInverse
from pytensor.tensor.math import Dot

# Calls into this library would split the kernel too.
COMPILER_OPTIONS: dict[str, Any] = {"xla_cpu_experimental_ynn_fusion_type": ""}

_MOST_MULTIPLICATIONS = 20_000
_MOST_INVERTED_ROWS = 16


def as_one_kernel(function: Callable[..., Any]) -> Any:
    """Ask XLA to compile the function as one kernel if it can."""
    return xla_metadata_call(function, xla_cpu_small_call="true", inlineable="false")


def to_jax(inputs: Sequence[Any], outputs: Sequence[Any]) -> Callable[..., Any]:
    """Translate a graph. Shared variables that are not inputs, such as sizes, become constants.

    Call it, and trace its result, under `host.jax_backend`.
    """
    from pytensor.link.jax.dispatch import jax_funcify

    jax_funcify.register(_InJax, lambda op, **_: op.function)
    shared = [leaf for leaf in graph_inputs(outputs) if isinstance(leaf, SharedVariable)]
    frozen = clone_replace(list(outputs), {v: pt.constant(v.get_value()) for v in shared})
    graph = FunctionGraph(list(inputs), frozen, clone=True)
    # JAX cannot raise, so a parameter out of its range gives a density of zero.
    JAX.including("local_check_parameter_to_ninf_switch").optimizer.rewrite(graph)
    replacements: dict[type, Any] = {Dot: _product, MatrixInverse: _inverse}
    for node in graph.toposort():
        if spelled_out := replacements.get(type(node.op)):
            (result,) = node.outputs
            graph.replace(result, Apply(_InJax(spelled_out), node.inputs, [result.type()]).out)
        elif isinstance(node.op, CheckAndRaise) and not _always_fails(node):
            # PyTensor would skip it too, but with a warning.
            graph.replace(node.outputs[0], node.inputs[0])
    function: Callable[..., Any] = jax_funcify(graph)
    return function


def _always_fails(check: Apply) -> bool:
    return any(isinstance(holds, Constant) and not holds.data for holds in check.inputs[1:])


class _InJax(Op):
    """A node that stands for a JAX function."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def perform(self, *_: Any) -> None:
        raise NotImplementedError("This node runs in JAX only.")


def _product(left: Any, right: Any) -> Any:
    if left.size * right.shape[-1] > _MOST_MULTIPLICATIONS:
        return left @ right
    return (left[:, :, None] * right).sum(axis=1)


@jax.custom_vjp
def _inverse(matrix: Any) -> Any:
    """Gauss-Jordan elimination with partial pivoting."""
    size = len(matrix)
    if size > _MOST_INVERTED_ROWS:
        return jnp.linalg.inv(matrix)
    rows = jnp.arange(size)[:, None]
    table = jnp.concatenate([matrix, jnp.eye(size)], axis=1)
    for step in range(size):
        pivot = step + jnp.argmax(jnp.abs(table[step:, step]))
        leading = jax.lax.dynamic_index_in_dim(table, pivot) / table[pivot, step]
        swapped = jnp.where(rows == pivot, table[step], table)
        table = jnp.where(rows == step, leading, swapped - swapped[:, step, None] * leading)
    return table[:, size:]


_inverse.defvjp(
    lambda matrix: (_inverse(matrix),) * 2,
    lambda inverse, slope: (-_product(_product(inverse.T, slope), inverse.T),),
)
