"""Sampling a model on the fast path, or else with ``pm.sample``."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from textwrap import shorten
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from bayes_decontam._base.verdicts import InputError, Verdict, warn_of_failures
from bayes_decontam.sampling.settings import check_sizes

if TYPE_CHECKING:
    import pymc as pm

    from bayes_decontam.sampling.nuts import Sampler
    from bayes_decontam.sampling.program import Arrays


@dataclass(frozen=True, kw_only=True)
class Run:
    """What to sample, whichever sampler does it.

    Attributes
    ----------
    starts : mapping of name to array
        Starting values of some free variables, on their own scale.
    coords : mapping of dimension to labels
    var_names : collection of str, or None
        The free and deterministic variables to keep, or None for all.
    draws, chains, rng, progressbar
    weight : {1, 0}
        0 switches the likelihood off.
    too_slow : callable
        As for `Sampler.run`.
    prior_draws : int
        How many further draws to make without the likelihood.
    """

    starts: Arrays
    coords: Mapping[str, Any]
    var_names: Collection[str] | None
    draws: int
    chains: int
    rng: np.random.Generator
    progressbar: bool
    weight: float = 1.0
    too_slow: Callable[[xr.Dataset], bool] = lambda _: False
    prior_draws: int = 0

    def __post_init__(self) -> None:
        check_sizes(self.draws, self.chains)

    def on_model(self, model: pm.Model) -> dict[str, xr.Dataset]:
        """Sample any model. Its compiled parts are cached, but it is translated each time."""

        def compiled() -> Sampler:
            from bayes_decontam.sampling.nuts import Sampler
            from bayes_decontam.sampling.translate import model_data, translate

            program = translate(model, self.starts, self.var_names)
            return Sampler(program, model_data(model), self.starts)

        return self.on(compiled, lambda: model)

    def on(
        self, compiled: Callable[[], Sampler], build: Callable[[], pm.Model]
    ) -> dict[str, xr.Dataset]:
        """The groups posterior, sample_stats and log_prior, and prior if it was asked for.

        If `compiled` fails, ``pm.sample`` runs on the model from `build`, and the attribute
        ``fallback`` of sample_stats says why.
        """
        try:
            sampler = compiled()
        except (InputError, MemoryError):
            raise
        # An operation without a JAX form, or a change inside JAX, may raise anything.
        except Exception as error:
            reason = shorten(f"{type(error).__name__}: {error}", 200)
        else:
            return self._fast(sampler)
        from bayes_decontam.sampling.fallback import sample_with_pymc

        model = build()
        notice = f"The slower pm.sample is used, as JAX could not compile the model ({reason})."
        warn_of_failures([Verdict("sampler", "fail", notice)])
        groups = sample_with_pymc(model, self)
        groups["sample_stats"].attrs["fallback"] = notice
        return groups

    def _fast(self, sampler: Sampler) -> dict[str, xr.Dataset]:
        groups = sampler.run(
            self.coords,
            draws=self.draws,
            chains=self.chains,
            rng=self.rng,
            progressbar=self.progressbar,
            weight=self.weight,
            too_slow=self.too_slow,
        )
        if self.prior_draws:
            groups["prior"] = sampler.run_prior(self.coords, draws=self.prior_draws, rng=self.rng)
        return groups
