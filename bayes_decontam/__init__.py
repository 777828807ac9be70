"""Bayesian decontamination of noisy labels.

Start with `decontaminate`. Names load on first use, so importing the package is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bayes_decontam.api import decontaminate, sample
    from bayes_decontam.data import Data
    from bayes_decontam.fit import Fit, load
    from bayes_decontam.model import build_model
    from bayes_decontam.preparation import prepare
    from bayes_decontam.priors import Prior
    from bayes_decontam.simulation import plant_flips, simulate
    from bayes_decontam.verdicts import DecontaminationWarning, InputError

_HOMES = {
    "Data": "data",
    "DecontaminationWarning": "verdicts",
    "Fit": "fit",
    "InputError": "verdicts",
    "Prior": "priors",
    "build_model": "model",
    "decontaminate": "api",
    "load": "fit",
    "plant_flips": "simulation",
    "prepare": "preparation",
    "sample": "api",
    "simulate": "simulation",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
