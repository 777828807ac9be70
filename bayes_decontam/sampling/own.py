"""Sampling a model that the user may have written or changed."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from bayes_decontam._base.verdicts import InputError
from bayes_decontam.data import Data
from bayes_decontam.model.inputs import starting_values
from bayes_decontam.sampling.foreign import DESCRIBED, REQUIRED, Groups
from bayes_decontam.sampling.host import tidy_pytensor
from bayes_decontam.sampling.inference import Sampling, mixed_slowly, prior_draws_for
from bayes_decontam.sampling.runs import Run
from bayes_decontam.sampling.terms import dims_of, model_coords, without


def data_groups(model: pm.Model) -> Groups:
    """The groups constant_data and observed_data, as ``pm.sample`` would give them."""
    if not isinstance(model, pm.model.core.BaseModel):
        raise InputError(f"model must be a pymc.Model, not {type(model).__name__}.")
    with tidy_pytensor():
        observed = pm.backends.arviz.find_observations(model)
    constant = {variable.name: variable.get_value() for variable in model.data_vars}
    return {
        "constant_data": _dataset(model, constant),
        "observed_data": _dataset(model, observed),
    }


def _dataset(model: pm.Model, values: Mapping[str, Any]) -> xr.Dataset:
    group = xr.Dataset({name: (dims_of(model, model[name]), a) for name, a in values.items()})
    return group.assign_coords({k: v for k, v in model_coords(model).items() if k in group.dims})


def sample_own(
    model: pm.Model, sets: Mapping[str, Data], sampling: Sampling, progressbar: bool
) -> Groups:
    """Sample a model of these data sets, by name. A lone one has the name ""."""
    starts: dict[str, Any] = {}
    useless, pis = [], []
    with tidy_pytensor():
        shapes = {rv.name: tuple(rv.shape.eval(mode="FAST_COMPILE")) for rv in model.free_RVs}
    for name, data in sets.items():
        prefix = f"{name}::" if name else ""
        pis.append(_required_names(model, prefix, data)["pi"])
        guesses = {prefix + key: a for key, a in starting_values(data).items()}
        starts |= {key: a for key, a in guesses.items() if shapes.get(key) == a.shape}
        if not data.informative:
            # Useless scores would pass for heavy noise. The user's other evidence still counts.
            useless.append(f"{prefix}labels")
    groups = Run(
        starts=starts,
        coords=model_coords(model),
        var_names=None,
        draws=sampling.draws,
        chains=sampling.chains,
        rng=np.random.default_rng(sampling.seed),
        progressbar=progressbar,
        too_slow=lambda posterior: any(mixed_slowly(posterior[name]) for name in pis),
        prior_draws=min(map(prior_draws_for, sets.values())),
    ).on_model(without(model, useless))
    return groups | _log_likelihood(model, groups["posterior"])


def _required_names(model: pm.Model, prefix: str, data: Data) -> dict[str, str]:
    """What this data set's required variables are called: its own, or ones that it shares."""
    names = {}
    for plain, dims in REQUIRED.items():
        name = names[plain] = prefix + plain if prefix + plain in model.named_vars else plain
        found = model.named_vars_to_dims.get(name, ())
        if tuple(str(dim).removeprefix(prefix) for dim in found) != dims:
            raise InputError(
                f"The model must define {prefix + plain!r} with dims={dims}. The functions in "
                "bayes_decontam.blocks define all three of pi, impurity and spill."
            )
        sizes = [data.cells.n_rungs if dim == "rung" else len(data.classes) for dim in dims]
        if [len(model.coords[dim] or ()) for dim in found] != sizes:
            raise InputError(
                "The model's classes or rungs are not those of these data. Build it from the same "
                "data, with coords=bayes_decontam.blocks.coordinates(data)."
            )
    return names


def _log_likelihood(model: pm.Model, posterior: xr.Dataset) -> Groups:
    """That of each observation of the user's own variables."""
    names = [rv.name for rv in model.observed_RVs if rv.name.split("::")[-1] not in DESCRIBED]
    if not names:
        return {}
    with tidy_pytensor():
        group = pm.compute_log_likelihood(
            xr.DataTree.from_dict({"posterior": posterior}),
            var_names=names,
            extend_inferencedata=False,
            model=model,
            progressbar=False,
        )
    return {"log_likelihood": group.drop_attrs()}
