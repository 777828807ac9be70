"""The sampler's settings."""

from numbers import Integral
from typing import Any

from bayes_decontam.verdicts import InputError

DRAWS = 750
PRIOR_SETTINGS = {"tune": 60, "maxdepth": 4}


def nuts_settings(n_parameters: int) -> dict[str, Any]:
    """nutpie's options for a model of this size."""
    # A gradient takes milliseconds here, so trajectories are cut short.
    if n_parameters > 5000:
        return {"tune": 200, "target_accept": 0.8, "maxdepth": 5}
    # Small models take 15 steps a draw either way, so their smaller steps are free.
    settings = {"tune": 300, "target_accept": 0.95 if n_parameters < 100 else 0.9, "maxdepth": 8}
    # Learning correlations halves the steps, until there are far more parameters than draws.
    if n_parameters > 400:
        return settings
    return settings | {"adaptation": "low_rank", "mass_matrix_eigval_cutoff": 2.0}


def check_sizes(draws: int, chains: int) -> None:
    """Refuse a number of draws or chains that cannot be sampled."""
    for name, value in {"draws": draws, "chains": chains}.items():
        if not isinstance(value, Integral) or value < 1:
            raise InputError(f"{name} must be a positive whole number, not {value!r}.")
