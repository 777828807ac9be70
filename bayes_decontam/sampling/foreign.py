"""Reading draws that come from a user's own model or sampler."""

from collections.abc import Collection, Mapping

import numpy as np
import xarray as xr

from bayes_decontam._base.verdicts import InputError, listing
from bayes_decontam.data import Data
from bayes_decontam.sampling.quantities import DRAW_DIMS, quantities

type Groups = dict[str, xr.Dataset]

REQUIRED = {"pi": ("given", "true"), "impurity": ("ladder", "rung"), "spill": ("ladder", "true")}
DESCRIBED = ("labels", "verified")
"""The observed variables of the blocks, whose groups a fit makes itself."""
# Loose enough for a sampler in single precision.
_TOLERANCE = 1e-4


def part_of(group: xr.Dataset, name: str, names: Collection[str]) -> xr.Dataset:
    """What one of several data sets shares with the others, and its own under plain names."""
    prefix, others = f"{name}::", tuple(f"{other}::" for other in names if other != name)
    everything = {str(key) for key in (*group.variables, *group.dims)}
    own = {key: key.removeprefix(prefix) for key in everything if key.startswith(prefix)}
    group = group.drop_vars([key for key in group.variables if str(key).startswith(others)])
    shared = {plain: f"shared_{plain}" for plain in own.values() if plain in everything}
    return group.rename(shared).rename(own)


def checked(group: xr.Dataset, data: Data) -> xr.Dataset:
    """Draws with the required variables, and the classes in the order of these data."""
    if not all(group.sizes.get(dim) for dim in DRAW_DIMS):
        raise InputError("The draws must have the dimensions chain and draw, and not be empty.")
    for name, dims in REQUIRED.items():
        if name not in group or set(group[name].dims) != {*DRAW_DIMS, *dims}:
            raise InputError(
                f"The draws must hold {name!r} with dims={dims}. The functions in "
                "bayes_decontam.blocks define all three of pi, impurity and spill."
            )
        group = group.assign({name: group[name].transpose(*DRAW_DIMS, *dims).astype(float)})
    if group.sizes["rung"] != data.cells.n_rungs:
        raise InputError("The draws' rungs are not those of these data. Pass the model's own data.")
    for dim in [dim for dim in ("given", "true", "ladder", "other") if dim in group.dims]:
        group = _in_class_order(group, dim, data)
    for name in REQUIRED:
        draws = group[name].to_numpy()
        if not (np.abs(draws - 0.5) <= 0.5 + _TOLERANCE).all():
            raise InputError(f"The draws of {name!r} must all lie between 0 and 1.")
        if name != "impurity" and np.abs(draws.sum(axis=-1) - 1).max() > _TOLERANCE:
            raise InputError(f"The draws of {name!r} must sum to 1 over true. Are they transposed?")
    return _renumbered(group.assign_coords(rung=np.arange(data.cells.n_rungs)))


def _renumbered(group: xr.Dataset) -> xr.Dataset:
    """With chains and draws first and counted from 0, however they were selected."""
    index = {dim: np.arange(group.sizes[dim]) for dim in DRAW_DIMS if dim in group.dims}
    return group.transpose(*index, ...).assign_coords(index)


def _in_class_order(group: xr.Dataset, dim: str, data: Data) -> xr.Dataset:
    # As text, since samplers and files change the type of a label.
    found, wanted = ([str(name) for name in names] for names in (group[dim].values, data.classes))
    if sorted(found) == sorted(wanted):
        group = group.isel({dim: [found.index(name) for name in wanted]})
    elif found != [str(position) for position in range(len(wanted))]:
        raise InputError(
            f"The draws' classes along {dim!r} are {listing(found)}, but the data's are "
            f"{listing(wanted)}. Build the model with coords=blocks.coordinates(data)."
        )
    return group.assign_coords({dim: np.array(list(data.classes))})


def _name_clashes(posterior: xr.Dataset, data: Data) -> Mapping[str, str]:
    """New names for the variables that share one with a quantity of a fit, but not its values."""
    label_share = data.label_counts / data.label_counts.sum()
    derived = quantities(posterior["pi"].to_numpy(), label_share, data.classes)
    return {
        str(name): f"model_{name}"
        for name, ours in derived.items()
        if name in posterior
        and (
            posterior[name].shape != ours.shape or not np.allclose(posterior[name], ours, atol=1e-6)
        )
    }


def as_sampled(groups: Groups, data: Data) -> tuple[Groups, Mapping[str, str]]:
    """The groups that a fit is made from, and the variables that had to take another name."""
    posterior = checked(groups["posterior"], data)
    renamed = _name_clashes(posterior, data)
    sampled = {"posterior": posterior}
    if REQUIRED.keys() <= groups.get("prior", xr.Dataset()).keys():
        sampled["prior"] = checked(groups["prior"], data)
    for name, group in sampled.items():
        sampled[name] = group.rename({old: new for old, new in renamed.items() if old in group})
    for name in groups.keys() & {"sample_stats", "log_prior", "log_likelihood"}:
        try:
            kept = groups[name].sel({dim: groups["posterior"][dim] for dim in DRAW_DIMS})
        except KeyError:
            raise InputError(f"The group {name} lacks draws of the posterior. Drop it.") from None
        sampled[name] = _renumbered(kept)
    if "observed_data" in groups:
        sampled["observed_data"] = groups["observed_data"]
    for name in sampled.keys() & {"log_likelihood", "observed_data"}:
        sampled[name] = _users_own(sampled[name])
    return sampled, renamed


def _users_own(observed: xr.Dataset) -> xr.Dataset:
    """Without the variables that a fit describes itself, and clear of its dimensions."""
    own = observed[[name for name in observed.data_vars if name not in DESCRIBED]]
    return own.rename({dim: f"model_{dim}" for dim in ("batch", "entry") if dim in own.dims})
