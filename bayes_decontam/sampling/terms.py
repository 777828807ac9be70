"""The parts of a PyMC model: its dimensions, its prior and its likelihood."""

from collections.abc import Collection
from copy import copy
from typing import Any

import pymc as pm


def model_coords(model: pm.Model) -> dict[str, list[Any]]:
    """The labels of each dimension that has some."""
    return {name: list(values) for name, values in model.coords.items() if values is not None}


def dims_of(model: pm.Model, variable: Any) -> tuple[str, ...]:
    """A variable's dimensions, with the names that ArviZ gives to those that have none."""
    named = model.named_vars_to_dims.get(variable.name) or [None] * variable.ndim
    return tuple(name or f"{variable.name}_dim_{axis}" for axis, name in enumerate(named))


def likelihood_terms(model: pm.Model) -> list[Any]:
    """The observed variables, and the potentials whose names end in "likelihood"."""
    return [*model.observed_RVs, *(p for p in model.potentials if p.name.endswith("likelihood"))]


def log_prior_of(model: pm.Model, *, jacobian: bool) -> Any:
    """The log density of all other terms, as a function of the value variables."""
    likelihood = set(likelihood_terms(model))
    terms = [term for term in (*model.free_RVs, *model.potentials) if term not in likelihood]
    return model.logp(terms, jacobian=jacobian)


def without(model: pm.Model, names: Collection[str]) -> pm.Model:
    """A model on the same variables, less these terms. Adding to it leaves the original alone."""
    # Model.copy refuses a model that has initial values.
    view = object.__new__(pm.Model)
    vars(view).update(
        {k: copy(v) if isinstance(v, list | dict) else v for k, v in vars(model).items()}
    )
    for terms in (view.observed_RVs, view.potentials):
        for term in [term for term in terms if term.name in names]:
            terms.remove(term)
    return view
