"""Bayesian decontamination of noisy labels.

Start with `decontaminate`. The public names stand in ``__init__.pyi``, and load on first use.
"""

import importlib
import os

import lazy_loader

__version__ = "0.3.0"
_attribute, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
# lazy_loader would look for these among the attributes of folders that do not import them.
_MODULES = {"algebra": ".estimate.algebra", "blocks": ".model.blocks"}


def __getattr__(name: str) -> object:
    if name in _MODULES:
        return importlib.import_module(_MODULES[name], __name__)
    return _attribute(name)


# Modules that have moved are still found under their released names.
__path__.append(os.path.join(os.path.dirname(__file__), "_moved"))
