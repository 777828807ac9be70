"""From the sampler's output to the groups and verdicts of a result."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import xarray as xr

from bayes_decontam._base.arrays import FloatArray
from bayes_decontam._base.limits import check_matrix
from bayes_decontam._base.verdicts import Verdict, count
from bayes_decontam.data import UNVERIFIED, Data
from bayes_decontam.estimate.naming import naming_verdicts
from bayes_decontam.estimate.reversals import reversal_verdict
from bayes_decontam.estimate.singularity import singularity_verdict
from bayes_decontam.model.assumptions import Assumptions
from bayes_decontam.results import checks, predictive
from bayes_decontam.results.wording import allowed_for
from bayes_decontam.sampling.agreement import TWO_RATES
from bayes_decontam.sampling.diagnostics import convergence_verdict
from bayes_decontam.sampling.draws import thinning
from bayes_decontam.sampling.inference import Sampling, prior_draws_for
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
    truth_model_totals,
    with_class_conditional_totals,
    with_remaining,
)
from bayes_decontam.truth.verified_check import (
    UNTESTED,
    class_conditional_verdict,
    predictive_groups,
    truth_model_verdict,
)

type Groups = dict[str, xr.Dataset]

_FIRST = "class_conditional"
_SHARED = {
    *("prior", "observed_data", "posterior_predictive", "constant_data"),
    *("log_prior", "log_likelihood", "sample_stats"),
}
# The first stage's variables that say nothing true of another noise model.
_CLASS_CONDITIONAL = ("kappa", "nu", "impurity", "spill", "agreement", "net_impurity")
# The checks of that model's assumptions, on which the truth model's answer does not depend.
_OF_CLASS_CONDITIONAL_NOISE = (
    *("verified_rows", "predictive_fit", "ladder_order"),
    *("irreducibility", "prior_sensitivity", "flows"),
)
_OF_ONE_RUN = ("earlier_prior", "only_suspects", "verified_fit")
_PRIOR_ONLY = Verdict(
    "signal",
    "fail",
    "There are no features, scores, usable votes or verified rows, so this answer is the prior: "
    "what labels of other data sets were like.",
    "Verify some rows; plan_audit picks them.",
)


def first_stage(
    data: Data, assumptions: Assumptions, sampled: Mapping[str, xr.Dataset], seed: int
) -> tuple[Groups, list[Verdict]]:
    """The class-conditional model's groups, and the checks of it."""
    if not data.scored:
        return {}, list(data.findings)
    groups = dict(sampled)
    label_share = data.label_counts / data.label_counts.sum()
    diagonal_only = by_agreement(groups["posterior"])
    if not diagonal_only:
        check_matrix(len(data.classes), "A model of your own", "Use decontaminate.")
    for name in () if data.shortlisted else groups.keys() & {"posterior", "prior"}:
        if assumptions.support == "invertible" and not diagonal_only:
            groups[name] = ordered_by_trace(groups[name])
        groups[name] = with_quantities(groups[name], label_share, data.classes)
    posterior = groups["posterior"]
    diagonals = as_diagonals(posterior)
    draws = diagonals if diagonal_only else as_draws(posterior, assumptions.pure)
    for name, group in predictive.predictive_groups(
        data, draws, np.random.default_rng(seed)
    ).items():
        # A user's model may observe more than the labels.
        groups[name] = group.assign(sampled.get(name, {}))
    idata = xr.DataTree.from_dict(groups)
    verdicts = [
        # Imputed contamination would look converged whatever the chains did.
        convergence_verdict(
            idata, ["agreement" if diagonal_only else "contamination", "noise_rate"]
        ),
    ]
    if not (diagonal_only and assumptions.support == "recoverable"):
        verdicts.append(assumptions.support_verdict)
    if diagonal_only and (option := assumptions.needs_full_model(data)):
        verdicts.append(checks.set_aside_verdict(option))
    if data.informative:
        replicated = groups["posterior_predictive"]["labels"]
        verdicts += [
            checks.predictive_verdict(*predictive.counts_and_chances(data, draws), replicated),
            reversal_verdict(data.independent_counts, data.classes),
        ]
        if not data.shortlisted:
            pi = flat(posterior["pi"])
            verdicts.append(singularity_verdict(pi, data.classes))
            # Labels that are nearly the same mixture tie too, which needs no second warning.
            if verdicts[-1].ok:
                verdicts += naming_verdicts(pi, data.classes)
        verdicts.append(checks.irreducibility_verdict(data, diagonals))
        if diagonal_only:
            verdicts.append(checks.flows_verdict(*sampled["posterior"].attrs[TWO_RATES]))
            verdicts.append(checks.contraction_verdict(idata))
        # Draws from another sampler may come without their prior density.
        elif "log_prior" in groups:
            verdicts.append(checks.sensitivity_verdict(idata))
    return groups, [*verdicts, *data.findings]


def first_stage_of(idata: xr.DataTree) -> Groups:
    """The first stage's groups in a finished result, under their plain names."""
    groups = {name: node.to_dataset() for name, node in idata.children.items()}
    if _FIRST not in groups:
        return groups if idata.attrs.get("noise") == "class-conditional" else {}
    first = {"posterior": groups.pop(_FIRST)}
    own = {k.removeprefix(f"{_FIRST}_"): v for k, v in groups.items() if _FIRST in k}
    shared = {"constant_data"} if "truth_sample_stats" in groups else _SHARED
    for name in groups.keys() & shared:
        of_truth = [k for k in groups[name].data_vars if str(k).startswith("truth_")]
        if (group := groups[name].drop_vars(of_truth)).data_vars:
            first[name] = group
    return first | own


def with_truth_model(
    first: Groups, truth: TrueClasses, totals_of: Callable[[TrueClasses], xr.Dataset]
) -> tuple[Groups, list[Verdict]]:
    """A tree whose posterior is the truth model's, and the checks of that model.

    The groups that ArviZ reads all belong to the posterior's draws. Those of the first stage that
    do not get a prefix.
    """
    model, sampling, totals = truth.totals, truth.sampling, totals_of(truth)
    drawn = model.drawn
    posterior = totals.assign_coords(draw=thinning(sampling.draws, 1, totals.sizes["draw"]))
    at_its_draws = partial(_at_draws_of, posterior, sampling)
    posterior = posterior.assign(at_its_draws(model.checker_accuracy()))
    log_prior = drawn.log_prior.rename({name: f"truth_{name}" for name in drawn.log_prior})
    own = {"posterior": posterior, "truth": drawn.parameters, "log_prior": at_its_draws(log_prior)}
    if drawn.sample_stats is None:
        return _sharing_draws(own, first, truth), []

    own |= {"sample_stats": at_its_draws(drawn.sample_stats)}
    own |= {"truth_sample_stats": drawn.sample_stats, "prior": totals_of(_unverified(truth))}
    verdicts = model.verdicts(totals["noise_rate"])
    if model.at_face_value:
        predicted = predictive_groups(model, np.random.default_rng([sampling.seed, 4]))
        own |= {name: at_its_draws(group) for name, group in predicted.items()}
        verdicts = [truth_model_verdict(model, predicted["posterior_predictive"]), *verdicts]
    return own | {_prefixed(name): group for name, group in first.items()}, verdicts


def _sharing_draws(own: Groups, first: Groups, truth: TrueClasses) -> Groups:
    """With nothing verified, each draw goes with the first stage's draw of its number."""
    if not first:
        return own
    posterior = own["posterior"]
    shared = {name: _at_draws_of(posterior, truth.sampling, each) for name, each in first.items()}
    further = [k for k in first["posterior"] if k not in (*posterior, *_CLASS_CONDITIONAL)]
    shared["posterior"] = posterior.assign(shared["posterior"][further])
    shared["log_prior"] = own["log_prior"].assign(shared.get("log_prior", {}))
    if "prior" in first:
        # The truth model's prior is this very answer.
        most = prior_draws_for(truth.data) // posterior.sizes["chain"]
        shared["prior"] = posterior.isel(draw=thinning(posterior.sizes["draw"], 1, most))
    # A group that was replaced or thinned is also kept whole.
    for name, group in first.items():
        thinned = shared[name].sizes.get("draw") != group.sizes.get("draw")
        if thinned or name in ("posterior", "prior"):
            shared[_prefixed(name)] = group
    return own | shared


def _prefixed(name: str) -> str:
    return {"posterior": _FIRST, "constant_data": name}.get(name, f"{_FIRST}_{name}")


def _at_draws_of(posterior: xr.Dataset, sampling: Sampling, group: xr.Dataset) -> xr.Dataset:
    """The group, thinned as the posterior was if it has all the sampler's draws."""
    if (group.sizes.get("chain"), group.sizes.get("draw")) != (sampling.chains, sampling.draws):
        return group
    kept = posterior["draw"].to_numpy()
    return group.isel(draw=kept).assign_coords(draw=kept)


def _unverified(truth: TrueClasses) -> TrueClasses:
    data = truth.data
    rows = replace(data.rows, verified=np.full_like(data.rows.verified, UNVERIFIED))
    sampling = Sampling(prior_draws_for(data), 1, truth.sampling.seed)
    return truth.given(replace(data, rows=rows, marks={}, checks=None), sampling)


def still_true(earlier: Iterable[Verdict]) -> list[Verdict]:
    """Without the verdicts on an earlier run of the truth model."""
    return [verdict for verdict in earlier if verdict.name not in _OF_ONE_RUN]


def finished(
    truth: TrueClasses, first: Groups, earlier: Iterable[Verdict]
) -> tuple[Groups, tuple[Verdict, ...]]:
    """The groups and verdicts of a `Fit`, from those of its first stage."""
    data, groups, found = truth.data, dict(first), [*still_true(earlier), *truth.data.findings]
    if first:
        groups["posterior"] = with_class_conditional_totals(first["posterior"], truth)
    if truth.noise == "hard-cases":
        totals_of = partial(truth_model_totals, first=first.get("posterior"))
        groups, own = with_truth_model(groups, truth, totals_of)
        # Without scores, the truth model's are the only chains.
        found += [v if first else replace(v, name=v.name.removeprefix("truth_")) for v in own]
    groups["posterior"] = with_remaining(groups["posterior"], truth)
    verdicts = {verdict.name: verdict for verdict in [*found, _on_verified_rows(truth)]}
    if not data.scored:
        verdicts.pop("signal", None)
        verdicts |= {"signal": _PRIOR_ONLY} if data.prior_only else {}
        if data.grades is not None and (rare := verdicts.get("class_sizes")) and not rare.ok:
            remedy = "A rare grade weighs little in a mean. Correct it only if it is a slip."
            verdicts[rare.name] = replace(rare, status="note", remedy=remedy)
    if truth.noise == "hard-cases":
        verdicts = allowed_for(verdicts, _OF_CLASS_CONDITIONAL_NOISE)
    if not np.isnan(beliefs := truth.assumptions.beliefs).all():
        verdicts["beliefs"] = _beliefs_verdict(data, groups, beliefs)
    return groups, tuple(verdicts.values())


def _beliefs_verdict(data: Data, groups: Groups, beliefs: FloatArray) -> Verdict:
    """A belief is the truth model's prior, so with nothing verified the scores judge it."""
    believed = ~np.isnan(beliefs[..., 0])
    if not data.scored and believed.sum() > believed.trace():
        message = (
            "Beliefs off Π's diagonal had no effect: they act only through features or scores."
        )
        return Verdict("beliefs", "fail", message, "State each label's contamination instead.")
    judge = "posterior" if data.n_verified or _FIRST not in groups else _FIRST
    return checks.beliefs_verdict(data, flat(groups[judge]["pi"])[..., : len(beliefs)], beliefs)


def _on_verified_rows(truth: TrueClasses) -> Verdict:
    if not (n_verified := truth.data.n_verified):
        return UNTESTED
    plain = truth.noise == "class-conditional" or truth.totals.at_face_value
    if truth.first is not None and truth.data.informative and plain:
        return class_conditional_verdict(truth)
    return Verdict(
        UNTESTED.name, "pass", f"The answer rests on {count(n_verified, 'verified row')}."
    )
