"""BlackJAX's NUTS as one JAX function, so that no gradient passes through Python."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from blackjax.mcmc import hmc, nuts

from bayes_decontam.sampling.program import BLOCK

_BLANK = {
    "acceptance_rate": 0.0,
    "energy": 0.0,
    "n_steps": 0,
    "tree_depth": 0,
    "reached_max_treedepth": False,
    "diverging": False,
}


def block_of_draws(density: Callable[..., Any], max_depth: int) -> Callable[..., Any]:
    """The function that `Program.advance` compiles, for a density like `Program.density`."""
    kernel = nuts.build_kernel()

    def advance(
        state: Any, whitening: Any, step_size: Any, stride: Any, seed: Any, *arguments: Any
    ) -> Any:
        origin, first_lp, first_gradient = state
        matrix, scale = whitening
        coupled = len(matrix)

        def moved(offset: Any) -> Any:
            return origin + jnp.append(offset[:coupled] @ matrix, offset[coupled:] * scale)

        # NUTS moves an offset from the origin, whose posterior is near to a standard normal.
        @jax.custom_jvp
        def log_density(offset: Any) -> Any:
            return density(moved(offset), *arguments)[-1]

        @log_density.defjvp
        def _(primals: Any, tangents: Any) -> Any:
            result = density(moved(*primals), *arguments)
            slope = jnp.append(matrix @ result[:coupled], scale * result[coupled:-1])
            return result[-1], (slope * tangents[0]).sum()

        def draw(current: Any, key: Any) -> Any:
            def transition(number: Any, carried: Any) -> Any:
                current, before = carried
                own_key, mass = jax.random.fold_in(key, number), jnp.ones_like(origin)
                current, info = kernel(own_key, current, log_density, step_size, mass, max_depth)
                return current, {
                    "acceptance_rate": info.acceptance_rate,
                    "energy": info.energy,
                    "n_steps": info.num_integration_steps,
                    "tree_depth": info.num_trajectory_expansions,
                    "reached_max_treedepth": ~(info.is_turning | info.is_divergent),
                    # A transition that is not kept must not hide its divergence.
                    "diverging": before["diverging"] | info.is_divergent,
                }

            current, statistics = jax.lax.fori_loop(0, stride, transition, (current, _BLANK))
            return current, statistics | {
                "position": moved(current.position),
                "offset": current.position,
                "gradient": current.logdensity_grad,
                "lp": current.logdensity,
            }

        # This generator compiles in a third less time than the default.
        keys = jax.random.split(jax.random.key(seed, impl="philox2x32"), BLOCK)
        first = hmc.HMCState(jnp.zeros_like(origin), first_lp, first_gradient)
        return jax.lax.scan(draw, first, keys)[1]

    return advance
