"""Chains of NUTS that run side by side, and learn the shape of the posterior together."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from threading import Event
from typing import Any

import jax
import numpy as np
from joblib import cpu_count

from bayes_decontam._base.arrays import FloatArray, integer_seed
from bayes_decontam._base.blas import one_blas_thread
from bayes_decontam._base.verdicts import InputError
from bayes_decontam.sampling.program import BLOCK, Arrays, Program, processor
from bayes_decontam.sampling.settings import NO_START, Settings
from bayes_decontam.sampling.whitening import Whitening

_FIRST_STEP_SIZE = 0.1


@dataclass
class _Chain:
    """`gradient` is in whitened coordinates, and `position` in the model's."""

    position: FloatArray
    lp: np.float64
    gradient: FloatArray
    step_size: float
    rng: np.random.Generator


class Chains:
    """Chains on a compiled model. Their draws do not depend on the number of cores.

    `arguments` are the likelihood's weight and the constants, and `on_draws` is told of progress.
    """

    def __init__(
        self,
        program: Program,
        arguments: tuple[Any, Any],
        starts: Sequence[FloatArray],
        settings: Settings,
        rng: np.random.Generator,
        on_draws: Callable[[int], object],
    ) -> None:
        self._program, self._arguments = program, arguments
        self._settings, self._on_draws = settings, on_draws
        with jax.enable_x64(True):
            results = np.array([program.density.call(start, *arguments) for start in starts])
        if not np.isfinite(results).all():
            raise InputError(NO_START)
        self._whitening = Whitening.first_guess(results[:, :-1], program.n_coupled)
        self._chains = [
            _Chain(start, result[-1], self._whitening.slope(result[:-1]), _FIRST_STEP_SIZE, stream)
            for start, result, stream in zip(starts, results, rng.spawn(len(starts)), strict=True)
        ]

    def warm_up(self) -> None:
        """Tune the whitening window by window, and then the step size alone."""
        *windows, last = self._settings.windows
        with one_blas_thread():
            for draws in windows:
                self._learn_from(self._run(draws, stride=1, tune=True))
        self._run(last, stride=1, tune=True)

    def draw(self, draws: int, stride: int) -> Arrays:
        """Positions and statistics by (chain, draw). A draw is the last of `stride` transitions."""
        return self._run(draws, stride=stride, tune=False)

    def _learn_from(self, window: Arrays) -> None:
        offsets, gradients = (np.concatenate(window[name]) for name in ("offset", "gradient"))
        fitted = Whitening.fit(offsets, gradients, self._program.n_coupled)
        correction = Whitening(self._settings.emphasis * fitted.matrix, fitted.scale)
        self._whitening = self._whitening.refined(correction)
        for chain in self._chains:
            chain.gradient = correction.slope(chain.gradient)

    def _run(self, draws: int, *, stride: int, tune: bool) -> Arrays:
        with jax.enable_x64(True):
            whitening = jax.device_put((self._whitening.matrix, self._whitening.scale), processor())
        abandoned = Event()
        # Filled in place, since joining blocks would hold the largest array three times.
        positions = np.empty((len(self._chains), draws, self._program.default_start.size))

        def run(chain: _Chain, own_positions: FloatArray) -> Arrays:
            blocks: list[Arrays] = []
            while len(blocks) * BLOCK < draws and not abandoned.is_set():
                block = self._advance(chain, whitening, stride)
                if tune:
                    # A block's offsets count from its own first position.
                    block["offset"] = block["offset"] + (blocks[-1]["offset"][-1] if blocks else 0)
                    chain.step_size *= self._correction(block["acceptance_rate"], len(blocks))
                else:
                    del block["offset"], block["gradient"]
                filled = own_positions[len(blocks) * BLOCK :][:BLOCK]
                filled[:] = block.pop("position")[: len(filled)]
                self._on_draws(len(filled))
                blocks.append(block)
            return {name: np.concatenate([b[name] for b in blocks])[:draws] for name in blocks[0]}

        with ThreadPoolExecutor(min(len(self._chains), cpu_count())) as pool:
            try:
                runs = [pool.submit(run, *own) for own in zip(self._chains, positions, strict=True)]
                # Ctrl-C cannot end an unlimited wait once a library such as Polars handles it too.
                while wait(runs, timeout=0.1).not_done:
                    pass
            finally:
                # After Ctrl-C the threads must stop too.
                abandoned.set()
        results = [finished.result() for finished in runs]
        statistics = {name: np.stack([result[name] for result in results]) for name in results[0]}
        return statistics | {"position": positions}

    def _advance(self, chain: _Chain, whitening: Any, stride: int) -> Arrays:
        state = chain.position, chain.lp, chain.gradient
        options = np.float64(chain.step_size), np.int64(stride), np.int64(integer_seed(chain.rng))
        with jax.enable_x64(True):
            result = self._program.advance.call(state, whitening, *options, *self._arguments)
        block = {name: np.asarray(values) for name, values in result.items()}
        chain.position, chain.lp, chain.gradient = (
            block[name][-1] for name in ("position", "lp", "gradient")
        )
        return block | {"step_size": np.full(BLOCK, chain.step_size)}

    def _correction(self, acceptance: FloatArray, blocks_so_far: int) -> float:
        """The factor on the step size. The chance of rejection grows about as its square."""
        excess = (1 - acceptance.mean()) / (1 - self._settings.target_accept)
        factor = 0.1 if acceptance.mean() < 0.05 else np.clip((excess + 1e-9) ** -0.4, 0.3, 2.5)
        # The corrections fade, so that the step size settles.
        return float(factor ** (2 / (2 + blocks_so_far)))


def thinned_together(earlier: Arrays, later: Arrays) -> Arrays:
    """Every second draw of two runs of equal length, with the divergences of all."""
    pairs = {
        name: np.concatenate([a, later[name]], axis=1).reshape(*a.shape[:2], 2, *a.shape[2:])
        for name, a in earlier.items()
    }
    kept = {name: np.ascontiguousarray(a[:, :, 1]) for name, a in pairs.items()}
    return kept | {"diverging": pairs["diverging"].any(axis=2)}
