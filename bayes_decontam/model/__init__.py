"""PyMC blocks and models, with their assumptions and inputs. PyMC loads on first use."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__, submod_attrs={"label_noise": ["build_model"]}
)
