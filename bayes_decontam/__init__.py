"""Bayesian decontamination of noisy labels.

Start with `decontaminate`. The public names stand in ``__init__.pyi``, and load on first use.
"""

import os

import lazy_loader

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# Modules that have moved are still found under their released names.
__path__.append(os.path.join(os.path.dirname(__file__), "_moved"))
