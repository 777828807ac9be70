"""The steps from evidence to a result, for crowds and for partial labels alike."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from bayes_decontam._base.arrays import FloatArray, Seed, own_rng
from bayes_decontam._base.verdicts import InputError, Verdict, warn_of_failures
from bayes_decontam.inputs.evidence import Evidence
from bayes_decontam.problems.weak.posterior import class_probabilities, thin
from bayes_decontam.problems.weak.scoring import Scoring, score_rows
from bayes_decontam.results.result import Result
from bayes_decontam.sampling.settings import check_sizes

if TYPE_CHECKING:
    import pymc as pm

MAX_STORED_VALUES = 100_000_000


def fit_evidence[E: Evidence, R: Result](
    make: Callable[[xr.DataTree, tuple[Verdict, ...], FloatArray, Scoring], R],
    evidence: E,
    build: Callable[[E, Scoring], pm.Model],
    complete: Callable[[xr.DataTree, E, Scoring, np.random.Generator], list[Verdict]],
    weigh: Callable[[xr.Dataset, E, Iterator[FloatArray]], Iterator[FloatArray]],
    *,
    draws: int,
    chains: int,
    random_seed: Seed,
    progressbar: bool,
    **scoring_options: Any,
) -> R:
    """Score the rows, sample the model that `build` gives, and find each row's class.

    `complete` adds what the model leaves out to the sampled groups, and checks them. `weigh` turns
    each draw's P(class | scores) into P(class | scores, evidence), whose mean `make` gets.
    """
    rng = own_rng(random_seed)
    scoring = score_rows(evidence, random_seed=rng, progressbar=progressbar, **scoring_options)

    from bayes_decontam.sampling.nuts import sample_model

    model = build(evidence, scoring)
    idata = sample_model(
        model, draws=draws, chains=chains, random_seed=rng, progressbar=progressbar
    )
    verdicts = (*complete(idata, evidence, scoring, rng), *scoring.findings, *evidence.findings)
    few = thin(idata["posterior"].to_dataset())
    by_scores = class_probabilities(few, scoring.ladders, by_row=True)
    total = np.asarray(sum(weigh(few, evidence, by_scores)))
    result = make(idata, verdicts, total / (few.sizes["chain"] * few.sizes["draw"]), scoring)
    warn_of_failures(result.verdicts)
    return result


def check_storage(values_per_draw: int, draws: int, chains: int, what: str, remedy: str) -> None:
    """Refuse a posterior that is too large to hold, before any work is done."""
    check_sizes(draws, chains)
    if values_per_draw * draws * chains > MAX_STORED_VALUES:
        raise InputError(
            f"{what} make {values_per_draw * draws * chains:,} values in {chains * draws:,} draws, "
            f"and the limit is {MAX_STORED_VALUES:,}. Ask for fewer draws, or {remedy}."
        )
