"""From the sampler's output to the groups and verdicts of a result."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import xarray as xr

from bayes_decontam._base.limits import check_matrix
from bayes_decontam._base.verdicts import Verdict
from bayes_decontam.data import Data
from bayes_decontam.estimate.naming import naming_verdicts
from bayes_decontam.estimate.reversals import reversal_verdict
from bayes_decontam.estimate.singularity import singularity_verdict
from bayes_decontam.model.assumptions import Assumptions
from bayes_decontam.results import checks
from bayes_decontam.results.predictive import counts_and_chances, predictive_groups
from bayes_decontam.results.wording import overruled
from bayes_decontam.sampling.agreement import TWO_RATES
from bayes_decontam.sampling.diagnostics import convergence_verdict
from bayes_decontam.sampling.quantities import (
    as_diagonals,
    as_draws,
    by_agreement,
    flat,
    ordered_by_trace,
    with_quantities,
)
from bayes_decontam.truth.classes import TrueClasses
from bayes_decontam.truth.totals import (
    hard_case_totals,
    listed_totals,
    with_class_conditional_totals,
)
from bayes_decontam.truth.verified_check import UNTESTED, listed_verified_verdict, verified_verdict

type Groups = dict[str, xr.Dataset]

# Doubts about the class-conditional model, which this many verified rows can overrule.
_OVERRULED = ("predictive_fit", "ladder_order", "irreducibility", "prior_sensitivity", "flows")
_ENOUGH_VERIFIED = 100
_PRIOR_ONLY = Verdict(
    "signal",
    "fail",
    "There are no features, scores, usable votes or verified rows, so this answer is the prior: "
    "what labels of other data sets were like.",
    "Verify some rows; plan_audit picks them.",
)
_SECOND_LAYER = ("hard_cases", "truth", "truth_sample_stats")


def first_layer(
    data: Data, assumptions: Assumptions, sampled: Mapping[str, xr.Dataset], seed: int
) -> tuple[Groups, list[Verdict]]:
    """The class-conditional model's groups, and the checks of it."""
    if not data.scored:
        return {}, list(data.findings)
    groups = dict(sampled)
    label_share = data.label_counts / data.label_counts.sum()
    light = by_agreement(groups["posterior"])
    if not light:
        check_matrix(len(data.classes), "A model of your own", "Use decontaminate.")
    for name in () if data.shortlisted else groups.keys() & {"posterior", "prior"}:
        if assumptions.support == "invertible" and not light:
            groups[name] = ordered_by_trace(groups[name])
        groups[name] = with_quantities(groups[name], label_share, data.classes)
    posterior = groups["posterior"]
    diagonals = as_diagonals(posterior)
    draws = diagonals if light else as_draws(posterior, assumptions.pure)
    for name, group in predictive_groups(data, draws, np.random.default_rng(seed)).items():
        # A user's model may observe more than the labels.
        groups[name] = group.assign(sampled.get(name, {}))
    idata = xr.DataTree.from_dict(groups)
    verdicts = [
        # Imputed contamination would look converged whatever the chains did.
        convergence_verdict(idata, ["agreement" if light else "contamination", "noise_rate"]),
    ]
    if not (light and assumptions.support == "recoverable"):
        verdicts.append(assumptions.support_verdict)
    if light and (option := assumptions.needs_full_model(data)):
        verdicts.append(checks.set_aside_verdict(option))
    if data.informative:
        replicated = groups["posterior_predictive"]["labels"]
        verdicts += [
            checks.predictive_verdict(*counts_and_chances(data, draws), replicated),
            reversal_verdict(data.independent_counts, data.classes),
        ]
        if not data.shortlisted:
            pi = flat(posterior["pi"])
            verdicts.append(singularity_verdict(pi, data.classes))
            # Labels that are nearly the same mixture tie too, which needs no second warning.
            if verdicts[-1].ok:
                verdicts += naming_verdicts(pi, data.classes)
        verdicts.append(checks.irreducibility_verdict(data, diagonals))
        if light:
            verdicts.append(checks.flows_verdict(*sampled["posterior"].attrs[TWO_RATES]))
            verdicts.append(checks.contraction_verdict(idata))
        # Draws from another sampler may come without their prior density.
        elif "log_prior" in groups:
            verdicts.append(checks.sensitivity_verdict(idata))
    return groups, [*verdicts, *data.findings]


def first_layer_of(idata: xr.DataTree, data: Data) -> Groups:
    """The class-conditional model's groups in a finished result."""
    first = {k: node.to_dataset() for k, node in idata.children.items() if k not in _SECOND_LAYER}
    first["posterior"] = first.pop("class_conditional", first["posterior"])
    return first if data.scored else {}


def second_layer(
    truth: TrueClasses, first: Groups, earlier: Iterable[Verdict]
) -> tuple[Groups, tuple[Verdict, ...]]:
    """Add the truth model. The noise model in use becomes the posterior, beside the other."""
    data, groups = truth.data, dict(first)
    if data.shortlisted:
        hard_cases = listed_totals(truth, first.get("posterior"))
    else:
        hard_cases = hard_case_totals(truth)
    if first:
        slides = with_class_conditional_totals(first["posterior"], truth)
        groups["posterior" if truth.noise == "class-conditional" else "class_conditional"] = slides
    groups |= {name: hard_cases for name, noise in truth.reported.items() if noise == "hard-cases"}
    if sampled := truth.totals.sampled:
        groups |= {"truth": sampled["posterior"], "truth_sample_stats": sampled["sample_stats"]}
        groups.setdefault("sample_stats", sampled["sample_stats"])

    verdicts = {verdict.name: verdict for verdict in [*earlier, *data.findings]}
    verdicts |= {verdict.name: verdict for verdict in _on_verified_rows(truth, hard_cases)}
    if not data.scored:
        verdicts.pop("signal", None)
        verdicts |= {"signal": _PRIOR_ONLY} if data.prior_only else {}
    if truth.noise == "hard-cases" and data.n_verified:
        allowed = ["verified_rows", *(_OVERRULED if data.n_verified >= _ENOUGH_VERIFIED else ())]
        verdicts = overruled(verdicts, allowed)
    if not np.isnan(beliefs := truth.assumptions.beliefs).all():
        pi = flat(groups["posterior"]["pi"])[..., : len(beliefs)]
        verdicts["beliefs"] = checks.beliefs_verdict(data, pi, beliefs)
    return groups, tuple(verdicts.values())


def _on_verified_rows(truth: TrueClasses, hard_cases: xr.Dataset) -> list[Verdict]:
    data = truth.data
    if not data.n_verified:
        return [UNTESTED]
    (converged,) = truth.totals.verdicts(hard_cases["noise_rate"])
    if truth.slides is not None:
        return [verified_verdict(data, truth.slides), converged]
    if truth.diagonals is not None:
        return [listed_verified_verdict(truth), converged]
    found = Verdict(UNTESTED.name, "pass", f"{data.n_verified:,} verified rows inform the answer.")
    return [found, replace(converged, name="convergence")]
