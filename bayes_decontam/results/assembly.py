"""From the sampler's output to the groups and verdicts of a result."""

from collections.abc import Iterable, Mapping

import numpy as np
import xarray as xr

from bayes_decontam._base.verdicts import Verdict
from bayes_decontam.data import Data
from bayes_decontam.estimate.reversals import reversal_verdict
from bayes_decontam.estimate.singularity import singularity_verdict
from bayes_decontam.model.assumptions import Assumptions
from bayes_decontam.results import checks
from bayes_decontam.results.predictive import predictive_groups
from bayes_decontam.sampling.diagnostics import convergence_verdict
from bayes_decontam.sampling.draws import Draws
from bayes_decontam.sampling.quantities import (
    as_draws,
    flat,
    ordered_by_trace,
    quantities,
    with_quantities,
)
from bayes_decontam.truth.hard_cases import joint_draws
from bayes_decontam.truth.verified_check import verified_verdict

type Groups = dict[str, xr.Dataset]

# The second layer's cost grows with draws times the square of the classes.
_SECOND_LAYER_BUDGET = 400_000
_LEAST_SECOND_LAYER_DRAWS = 200
# Doubts about the class-conditional model, which this many verified rows can overrule.
_OVERRULED = ("predictive_fit", "ladder_order", "irreducibility", "prior_sensitivity")
_ENOUGH_VERIFIED = 100
_ALLOWED_FOR = "This fit allows for that, through its verified rows."


def first_layer(
    data: Data, assumptions: Assumptions, sampled: Mapping[str, xr.Dataset], seed: int
) -> tuple[Groups, list[Verdict]]:
    """The class-conditional model's groups, and the checks of it."""
    groups = dict(sampled)
    label_share = data.label_counts / data.label_counts.sum()
    for name in groups.keys() & {"posterior", "prior"}:
        if assumptions.support == "invertible":
            groups[name] = ordered_by_trace(groups[name])
        groups[name] = with_quantities(groups[name], label_share, data.classes)
    draws = as_draws(groups["posterior"], assumptions.pure)
    for name, group in predictive_groups(data, draws, np.random.default_rng(seed)).items():
        # A user's model may observe more than the labels.
        groups[name] = group.assign(sampled.get(name, {}))
    idata = xr.DataTree.from_dict(groups)
    verdicts = [
        convergence_verdict(idata, ["contamination", "noise_rate"]),
        assumptions.support_verdict,
    ]
    if data.informative:
        verdicts += [
            checks.predictive_verdict(data, draws, groups["posterior_predictive"]["labels"]),
            reversal_verdict(data.independent_counts, data.classes),
            singularity_verdict(draws.pi, data.classes),
            checks.irreducibility_verdict(data, draws),
        ]
        # Draws from another sampler may come without their prior density.
        if "log_prior" in groups:
            verdicts.append(checks.sensitivity_verdict(idata))
    return groups, [*verdicts, *data.findings]


def second_layer(
    data: Data, assumptions: Assumptions, first: Groups, earlier: Iterable[Verdict], seed: int
) -> tuple[Groups, tuple[Verdict, ...]]:
    """Add the hard cases. The noise model in use becomes the posterior, beside the other."""
    draws = as_draws(first["posterior"], assumptions.pure)
    hard_cases = _hard_cases(data, assumptions, draws, seed)
    verdicts = {verdict.name: verdict for verdict in [*earlier, verified_verdict(data, draws)]}
    if assumptions.noise_for(data) == "class-conditional":
        groups = first | {"hard_cases": hard_cases}
    else:
        groups = first | {"posterior": hard_cases, "class_conditional": first["posterior"]}
        allowed = ["verified_rows", *(_OVERRULED if data.n_verified >= _ENOUGH_VERIFIED else ())]
        for name in verdicts.keys() & allowed:
            if verdicts[name].status != "pass" and data.n_verified:
                verdicts[name] = Verdict(name, "note", verdicts[name].message, _ALLOWED_FOR)
    if not np.isnan(assumptions.beliefs).all():
        pi = flat(groups["posterior"]["pi"])
        verdicts["beliefs"] = checks.beliefs_verdict(data, pi, assumptions.beliefs)
    return groups, tuple(verdicts.values())


def _hard_cases(data: Data, assumptions: Assumptions, draws: Draws, seed: int) -> xr.Dataset:
    n_classes = len(data.classes)
    draws = draws.thinned(max(_SECOND_LAYER_BUDGET // n_classes**2, _LEAST_SECOND_LAYER_DRAWS))
    stated = np.diagonal(assumptions.beliefs).T
    beliefs = {label: (low, high) for label, (low, high) in enumerate(stated) if high > 0}
    joint = joint_draws(data, draws, beliefs=beliefs, random_seed=seed)
    pi = (joint / joint.sum(axis=-1, keepdims=True)).reshape(draws.chains, -1, *joint.shape[1:])
    return quantities(pi, data.label_counts / data.label_counts.sum(), data.classes)
