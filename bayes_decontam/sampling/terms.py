"""Which terms of a PyMC model's density are its prior, and which its likelihood."""

from collections.abc import Collection
from copy import copy
from typing import Any

import pymc as pm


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
