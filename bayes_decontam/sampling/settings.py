"""The sampler's settings."""

from numbers import Integral

from bayes_decontam.verdicts import InputError


def check_sizes(draws: int, chains: int) -> None:
    """Refuse a number of draws or chains that cannot be sampled."""
    for name, value in {"draws": draws, "chains": chains}.items():
        if not isinstance(value, Integral) or value < 1:
            raise InputError(f"{name} must be a positive whole number, not {value!r}.")
