"""From a PyMC model that the user built or changed, or from its draws, to a `Fit`."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, overload

import numpy as np
import xarray as xr

from bayes_decontam._base.arrays import Seed, integer_seed
from bayes_decontam._base.verdicts import InputError, Verdict, listing, warn_of_failures
from bayes_decontam.data import Data
from bayes_decontam.model.assumptions import RECORD, Assumptions, Noise, check_options
from bayes_decontam.results.assembly import first_stage_of
from bayes_decontam.results.fit import Fit
from bayes_decontam.sampling import foreign
from bayes_decontam.sampling.diagnostics import convergence_verdict
from bayes_decontam.sampling.inference import Sampling
from bayes_decontam.sampling.quantities import DRAW_DIMS, flat
from bayes_decontam.sampling.settings import DRAWS

if TYPE_CHECKING:
    import pymc as pm

# Larger variables, such as one value for each row, take too long to check.
_MOST_CHECKED_ENTRIES = 1000
_MISLED = Verdict(
    "likelihood",
    "fail",
    "The scores are unusable, yet these draws rest on them, and may show noise that is not there.",
    "Mend the scores, or use bayes_decontam.sample, which leaves such counts out.",
)


@overload
def sample(model: pm.Model, data: Data, **options: Any) -> Fit: ...
@overload
def sample(model: pm.Model, data: Mapping[str, Data], **options: Any) -> dict[str, Fit]: ...
def sample(  # type: ignore[misc]
    model: pm.Model,
    data: Data | Mapping[str, Data],
    *,
    noise: Noise | None = None,
    draws: int = DRAWS,
    chains: int = 2,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> Fit | dict[str, Fit]:
    """Sample a model from `build_model`, or your own, and return the usual result.

    Parameters
    ----------
    model : pymc.Model
        It must define ``pi`` (given, true), ``impurity`` (ladder, rung) and ``spill`` (ladder,
        true), as the functions in `bayes_decontam.blocks` do. If JAX cannot compile it,
        ``pm.sample`` is used, with a warning.
    data : Data, or mapping of name to Data
        What the model was built from. Each name of a mapping is that of a `blocks.DataSet`.
    noise : {"auto", "class-conditional", "hard-cases"}, optional
        By default what `build_model` was told, or "auto" for your own model. "class-conditional"
        makes the model's draws the ``posterior``. Otherwise they are the group
        ``class_conditional``, which the truth model starts from.
    draws, chains, random_seed, progressbar
        As for `decontaminate`.

    Returns
    -------
    Fit, or dict of name to Fit
        Its class-conditional posterior also holds the model's other variables, as does
        ``posterior`` while no row is verified. Its ``log_likelihood`` holds the model's other
        observed variables.
    """
    sampling = Sampling(draws, chains, integer_seed(random_seed), own_model=True)
    sets = _data_sets(data)
    from bayes_decontam.sampling import own

    known = own.data_groups(model)
    assumed = {name: _assumptions(_part(known, name, sets), sets[name], noise) for name in sets}
    groups = own.sample_own(model, sets, sampling, progressbar) | known
    fits = {n: _fit(_part(groups, n, sets), sets[n], assumed[n], sampling) for n in sets}
    return fits[""] if isinstance(data, Data) else fits


@overload
def from_idata(idata: xr.DataTree | xr.Dataset, data: Data, **options: Any) -> Fit: ...
@overload
def from_idata(
    idata: xr.DataTree | xr.Dataset, data: Mapping[str, Data], **options: Any
) -> dict[str, Fit]: ...
def from_idata(  # type: ignore[misc]
    idata: xr.DataTree | xr.Dataset,
    data: Data | Mapping[str, Data],
    *,
    noise: Noise | None = None,
    random_seed: Seed = None,
) -> Fit | dict[str, Fit]:
    """Turn draws from any sampler into the usual result, and run its checks.

    Parameters
    ----------
    idata : xarray.DataTree, or its posterior
        Draws of a model that `sample` would take. The groups ``sample_stats``, ``prior``,
        ``log_prior`` and ``log_likelihood`` are used if they are there, and ``constant_data``
        tells what `build_model` assumed. It is left unchanged. Of a fit's own ``idata``, the
        class-conditional draws are read.
    data, noise
        As for `sample`.
    random_seed : int or numpy.random.Generator, optional
        For all that the fit draws at random.

    Returns
    -------
    Fit, or dict of name to Fit

    Examples
    --------
    >>> idata = pm.sample(model=bd.build_model(data), target_accept=0.95)
    >>> fit = bd.from_idata(idata, data)
    """
    sets, seed = _data_sets(data), integer_seed(random_seed)
    groups = _groups_of(idata)
    if noise is None and idata.attrs.get("noise") == "class-conditional":
        noise = "class-conditional"  # A fit's own tree, whose draws may have seen verified rows.
    if "log_prior" in groups:
        terms = groups["log_prior"].values()
        total = sum(term.sum([dim for dim in term.dims if dim not in DRAW_DIMS]) for term in terms)
        groups["log_prior"] = xr.Dataset({"parameters": total})
    fits = {}
    for name, own in sets.items():
        part = _part(groups, name, sets)
        posterior = foreign.checked(part["posterior"], own)
        sampling = Sampling(posterior.sizes["draw"], posterior.sizes["chain"], seed, own_model=True)
        doubts = [] if own.informative else [_MISLED]
        fits[name] = _fit(part, own, _assumptions(part, own, noise), sampling, doubts)
    return fits[""] if isinstance(data, Data) else fits


def _groups_of(idata: Any) -> foreign.Groups:
    if isinstance(idata, xr.DataTree) and "class_conditional" in idata.children:
        first = first_stage_of(idata)
        draws = first["posterior"].sizes["draw"]
        # A large fit has thinned the groups that this posterior shares with the truth model's.
        return {
            k: v for k, v in first.items() if k == "prior" or v.sizes.get("draw", draws) == draws
        }
    if isinstance(idata, xr.DataTree) and "posterior" in idata.children:
        return {name: node.to_dataset() for name, node in idata.children.items()}
    if isinstance(idata, xr.DataTree | xr.Dataset) and idata.data_vars:
        return {"posterior": idata if isinstance(idata, xr.Dataset) else idata.to_dataset()}
    raise InputError("idata must be an xarray.DataTree with a posterior, as pm.sample returns.")


def _data_sets(data: Any) -> dict[str, Data]:
    """The data sets by name. A lone one has the name "", as a PyMC model does."""
    if isinstance(data, Data):
        return {"": data}
    items = data.items() if isinstance(data, Mapping) else ()
    if not items or not all(k and isinstance(k, str) and isinstance(v, Data) for k, v in items):
        raise InputError(
            "data must come from bayes_decontam.prepare, or be a mapping of names to such data."
        )
    return dict(data)


def _part(groups: foreign.Groups, name: str, names: Collection[str]) -> foreign.Groups:
    return {
        k: foreign.part_of(group, name, names) if name else group for k, group in groups.items()
    }


def _assumptions(groups: foreign.Groups, data: Data, noise: Noise | None) -> Assumptions:
    """What a model assumed, once its constant and observed data are seen to fit `data`."""
    record: Any = groups.get("constant_data", xr.Dataset()).get(RECORD, [])
    assumptions = Assumptions.from_record(record) or replace(
        Assumptions.resolve(data),
        support="custom",
        support_verdict=Verdict("recoverability", "note", "The prior on Π is the model's own."),
    )
    if noise is not None:
        check_options("auto", noise, None)
        assumptions = replace(assumptions, noise=noise)
    if "observed_data" in groups:
        _check_observed(groups["observed_data"], data, assumptions)
    return assumptions


def _check_observed(observed: xr.Dataset, data: Data, assumptions: Assumptions) -> None:
    in_likelihood = bool(data.n_verified) and assumptions.noise_for(data) == "class-conditional"
    if in_likelihood != ("verified" in observed):
        raise InputError(
            "Verified rows belong in the model's likelihood under noise='class-conditional', and "
            "only then. Give build_model the same noise, or use blocks.observe_verified."
        )
    if "labels" not in observed:
        return
    # The predictive groups of a fit hold the counts along one dimension.
    counts = observed["labels"].to_numpy().ravel()
    if not any(np.array_equal(counts, n.ravel()) for n in (data.effective_counts, data.counts)):
        raise InputError("The model observes other counts than these data's. Build it again.")
    for name, values in observed.items():
        if np.array_equal(values, data.rows.given):
            raise InputError(
                f"The model observes each label twice, in the counts and in {name!r}, which makes "
                "every interval too narrow. Prepare the data from other rows than those."
            )


def _fit(
    groups: foreign.Groups,
    data: Data,
    assumptions: Assumptions,
    sampling: Sampling,
    doubts: Collection[Verdict] = (),
) -> Fit:
    sampled, renamed = foreign.as_sampled(groups, data)
    # The draws show which labels a model holds to be pure, however it was written.
    pi = np.vstack([flat(sampled[name]["pi"]) for name in sampled.keys() & {"posterior", "prior"}])
    pure = np.diagonal(pi, axis1=1, axis2=2).min(axis=0) > 1 - 1e-12
    assumptions = replace(assumptions, pure=pure)
    assumptions.check_verified(data)
    fit = Fit.from_sampled(data, assumptions, sampling, sampled)
    verdicts = [*doubts, _all_variables_verdict(sampled["posterior"])]
    if renamed:
        message = (
            f"The model's own {listing(renamed)} differs from what a fit derives from pi under "
            f"that name, so it is kept as {listing(renamed.values())}."
        )
        verdicts.append(Verdict("names", "note", message, "Give it another name in the model."))
        warn_of_failures([replace(verdicts[-1], status="fail")])
    # One warning of chains that have not converged is enough.
    converged = fit.check()["convergence"].ok
    warn_of_failures(verdicts if converged else doubts)
    return replace(fit, verdicts=(*fit.verdicts, *verdicts))


def _all_variables_verdict(posterior: xr.Dataset) -> Verdict:
    """A user's slope must have converged too, and not only the noise."""
    most = _MOST_CHECKED_ENTRIES * posterior.sizes["chain"] * posterior.sizes["draw"]
    names = [
        str(name)
        for name, draws in posterior.items()
        if name == "pi" or (draws.dims[:2] == DRAW_DIMS and draws.size <= most)
    ]
    verdict = convergence_verdict(xr.DataTree.from_dict({"posterior": posterior}), names)
    return replace(verdict, name="model_convergence")
