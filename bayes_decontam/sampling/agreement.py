"""Sampling the class-conditional model for many classes: NUTS on the agreement, then the flows."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from bayes_decontam._base.arrays import BoolArray, FloatArray, IntArray
from bayes_decontam.data import Data
from bayes_decontam.estimate.flows import Flows, fit_flows
from bayes_decontam.estimate.wrong_counts import (
    apply_prior,
    contamination_draws,
    noise_rates,
    widen_towards,
)
from bayes_decontam.model.assumptions import Assumptions
from bayes_decontam.model.inputs import agreement_inputs, agreement_starts, leaks
from bayes_decontam.model.priors import logit_normal
from bayes_decontam.sampling.built_in import sample_by_shape
from bayes_decontam.sampling.diagnostics import GOOD_ESS, LEAST_ESS, MOST_RHAT, ess_and_rhat
from bayes_decontam.sampling.quantities import DRAW_DIMS, N_RIVALS, flat, quantities_by_label
from bayes_decontam.sampling.settings import Settings

if TYPE_CHECKING:
    import pymc as pm

TWO_RATES = "noise_rate_by_ladders_and_by_rows"
"""An attribute of the posterior."""

_SETTINGS = Settings(windows=(10, 10, 20, 40, 100, 30), target_accept=0.8, max_depth=6)
# A leaking class bends the posterior, and longer steps diverge there.
_WITH_A_LEAK = replace(_SETTINGS, target_accept=0.93, max_depth=7)
# More rows than this would narrow a label's interval by less than the model can vouch for.
_MOST_ROWS = 1_000_000
# Keeps a flow that the blend expects from being all but absent in most draws.
_LEAST_SHAPE = 0.5


def sample_agreement(
    data: Data,
    assumptions: Assumptions,
    *,
    draws: int,
    chains: int,
    seed: int,
    prior_draws: int,
    progressbar: bool,
) -> dict[str, xr.Dataset]:
    """The sampler's groups. They hold ``pi`` up to `MATRIX_CLASSES`, and its margins beyond."""
    inputs, rng = agreement_inputs(data), np.random.default_rng(seed)

    def build() -> pm.Model:
        from bayes_decontam.model.agreement import agreement_model

        return agreement_model(inputs)

    groups = sample_by_shape(
        "agreement",
        build,
        inputs,
        starts=agreement_starts(data),
        var_names=["agreement", "impurity"],
        progressbar=progressbar,
        coords={dim: list(data.classes) for dim in ("true", "ladder")}
        | {"rung": list(range(data.cells.n_rungs))},
        draws=draws,
        chains=chains,
        rng=rng,
        weight=float(data.informative),
        settings=_WITH_A_LEAK if inputs["leaking"].any() else _SETTINGS,
        too_slow=_mixed_slowly,
        prior_draws=prior_draws,
    )
    for name in groups.keys() & {"posterior", "prior"}:
        informed = name == "posterior" and data.informative
        # Strays that carry their ladder's label do not show, so the model's impurity is a net one.
        net = groups[name]["impurity"].astype(np.float32)
        sampled = groups[name].drop_vars("impurity").assign(net_impurity=net)
        groups[name] = _completed(sampled, data, assumptions, informed, rng)
    return groups


def _mixed_slowly(posterior: xr.Dataset) -> bool:
    # Whoever asks for so few draws wants a quick answer.
    if posterior.sizes["chain"] * posterior.sizes["draw"] < 3 * GOOD_ESS:
        return False
    ess, rhat = ess_and_rhat(posterior["agreement"].mean("true"))
    return bool(ess < 1.5 * LEAST_ESS or rhat > (1 + MOST_RHAT) / 2)


def flows_of(
    data: Data,
    agreement: FloatArray,
    impurity: FloatArray,
    at: IntArray | slice = slice(None),
    pure: BoolArray | bool = False,
) -> Flows:
    """The flows among these rows, at the mean of draws of the agreement and the impurity."""
    rows = data.rows
    return fit_flows(
        rows.scores[at],
        rows.given[at],
        rows.ladder[at],
        rows.rung[at],
        _sizes(data)[at],
        agreement=agreement.mean(axis=0),
        impurity=impurity.mean(axis=0),
        leaks=leaks(data),
        pure=pure,
    )


def _sizes(data: Data) -> FloatArray:
    """How many independent rows each row is worth."""
    return np.asarray(data.rows.counted_sizes / data.design_effect, float)


def _completed(
    sampled: xr.Dataset,
    data: Data,
    assumptions: Assumptions,
    informed: bool,
    rng: np.random.Generator,
) -> xr.Dataset:
    """Add what the labels hold to what the classes lose. With no data, the two are alike."""
    agreement, impurity = flat(sampled["agreement"]), flat(sampled["net_impurity"])
    label_share = data.label_counts / data.label_counts.sum()
    pure, (centre, precision) = assumptions.pure, logit_normal(np.diagonal(assumptions.beliefs).T)
    if informed:
        rows = data.rows
        at: IntArray | slice = slice(None)
        if len(rows.given) > _MOST_ROWS:
            at = np.sort(rng.choice(len(rows.given), _MOST_ROWS, replace=False))
        flows = flows_of(data, agreement, impurity, at, pure)
        cell = rows.ladder[at], rows.rung[at], rows.given[at]
        sizes, rate = _sizes(data)[at], noise_rates(flows, agreement, rng)
        rates = np.array([rate.mean(), np.average(1 - flows.after[:, 0], weights=sizes)])
        sampled = sampled.assign_attrs({TWO_RATES: rates})
        rate, unpooled = widen_towards(rate, rates[1]), (precision > 0) | leaks(data)
        contamination = contamination_draws(
            flows,
            cell,
            sizes,
            agreement,
            impurity,
            rate,
            label_share,
            rng,
            pure=pure,
            unpooled=unpooled,
        )
        gained, strays, stretch = flows.lost.T, flows.strays, flows.stretch
    else:
        contamination, stretch = (1 - agreement) * ~pure, np.ones(len(label_share))
        gained = strays = (1 - np.eye(len(label_share))) * (label_share + 1e-9)
    for label in np.flatnonzero(precision):
        contamination[:, label] = apply_prior(
            contamination[:, label], centre[label], precision[label]
        )

    def by_chain(draws: FloatArray) -> FloatArray:
        return draws.reshape(sampled.sizes["chain"], -1, *draws.shape[1:])

    if data.shortlisted:
        rival = np.argsort(-gained, axis=1, kind="stable")[:, :N_RIVALS]
        heaviest = np.take_along_axis(gained, rival, axis=1)
        parts = np.column_stack([heaviest, gained.sum(axis=1) - heaviest.sum(axis=1)])
        pi_rival: FloatArray = contamination[..., None] * _shares(parts, len(agreement), rng)
        kept = label_share * (1 - contamination)
        lost: FloatArray = kept * (1 - agreement) / np.maximum(agreement, 0.01)
        contamination, lost, pi_rival = map(by_chain, (contamination, lost, pi_rival[..., :-1]))
        found = quantities_by_label(contamination, lost, pi_rival, rival, label_share, data.classes)
        return found.assign(sampled).assign_attrs(sampled.attrs)
    pi, own = _shares(gained, len(agreement), rng), np.arange(len(label_share))
    pi *= contamination[..., None]
    pi[:, own, own] = 1 - contamination
    return sampled.assign_coords(given=list(data.classes)).assign(
        pi=((*DRAW_DIMS, "given", "true"), by_chain(pi)),
        spill=((*DRAW_DIMS, "ladder", "true"), by_chain(_shares(strays, len(pi), rng))),
        impurity=np.minimum(sampled["net_impurity"] * stretch[:, None], 0.999),
    )


def _shares(expected: FloatArray, n_draws: int, rng: np.random.Generator) -> FloatArray:
    """Draws of how each row of a table is divided, as unsure as counts of that size leave it."""
    shape = expected + _LEAST_SHAPE
    drawn = rng.standard_gamma(shape, (n_draws, *shape.shape))
    drawn *= np.maximum(expected, 0) / shape
    drawn /= drawn.sum(axis=-1, keepdims=True) + 1e-300
    return drawn
