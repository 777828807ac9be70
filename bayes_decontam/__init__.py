"""Bayesian decontamination of noisy labels.

Start with `decontaminate`. The public names stand in ``__init__.pyi``, and load on first use.
"""

import lazy_loader

__version__ = "0.3.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
