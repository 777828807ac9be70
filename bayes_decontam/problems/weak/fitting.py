"""The first stage, for crowds and for partial labels alike: from weak labels to rows' classes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from bayes_decontam._base.arrays import FloatArray, Seed, own_rng
from bayes_decontam._base.verdicts import InputError, Verdict
from bayes_decontam.data import Data
from bayes_decontam.data.picking import Picked, check_picked, with_picking
from bayes_decontam.data.verified import with_verified
from bayes_decontam.problems.weak.labels import WeakLabels, as_data
from bayes_decontam.problems.weak.posterior import thin
from bayes_decontam.problems.weak.scoring import Scoring, score_rows
from bayes_decontam.sampling.settings import check_sizes

if TYPE_CHECKING:
    import pymc as pm

MAX_STORED_VALUES = 100_000_000


def sample_first_stage[L: WeakLabels](
    labels: L,
    build: Callable[[L, Scoring], pm.Model],
    complete: Callable[[xr.DataTree, L, Scoring, np.random.Generator], list[Verdict]],
    weigh: Callable[[xr.Dataset, L, Scoring], FloatArray],
    *,
    groups: Any,
    verified: Any,
    picked: Picked = "auto",
    draws: int,
    chains: int,
    random_seed: Seed,
    progressbar: bool,
    **scoring_options: Any,
) -> tuple[xr.DataTree, tuple[Verdict, ...], Data]:
    """Score the rows, sample the model that `build` gives, and find each row's class.

    `complete` adds what the model leaves out to the sampled groups, and checks them. `weigh` gives
    P(class | scores, labels) by row, as a mean over some draws. Return the groups, the
    verdicts, and the rows with those probabilities.
    """
    check_picked(picked)
    rng = own_rng(random_seed)
    scoring = score_rows(
        labels, groups=groups, random_seed=rng, progressbar=progressbar, **scoring_options
    )

    from bayes_decontam.sampling.nuts import sample_model

    model = build(labels, scoring)
    idata = sample_model(
        model, draws=draws, chains=chains, random_seed=rng, progressbar=progressbar
    )
    verdicts = (*complete(idata, labels, scoring, rng), *scoring.findings, *labels.findings)
    probabilities = weigh(thin(idata["posterior"].to_dataset()), labels, scoring)
    data = as_data(labels, probabilities, scoring.scores, groups)
    data = replace(data, design_effect=scoring.design_effect)
    if verified is not None:
        # These labels are the fit's own, so nobody can have mended them.
        data = with_picking(with_verified(data, verified), picked, data)
    return idata, verdicts, data


def check_storage(values_per_draw: int, draws: int, chains: int, what: str, remedy: str) -> None:
    """Refuse a posterior that is too large to hold, before any work is done."""
    check_sizes(draws, chains)
    if values_per_draw * draws * chains > MAX_STORED_VALUES:
        raise InputError(
            f"{what} make {values_per_draw * draws * chains:,} values in {chains * draws:,} draws, "
            f"and the limit is {MAX_STORED_VALUES:,}. Ask for fewer draws, or {remedy}."
        )
