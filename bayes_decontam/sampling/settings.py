"""The sampler's settings."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Self

from bayes_decontam._base.verdicts import InputError

DRAWS = 750
MOST_CHAINS = 256
MOST_DRAWS = 1_000_000
"""In all chains together."""
# Past this many parameters, a dense mass matrix costs more than the gradient.
MOST_COUPLED = 500
NO_START = (
    "The model's density is zero or undefined where the chains start. Find the cause with "
    "model.debug(), and mend the prior or its initial values."
)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How NUTS is run.

    Attributes
    ----------
    windows : tuple of int
        The draws in each window of the warm-up.
    target_accept : float
    max_depth : int
        The most doublings of a trajectory.
    stride : int
        The transitions made for each draw that is kept.
    extensions : int
        How often chains that mix slowly may double their length.
    emphasis : float
        How much faster than the rest the coupled parameters move.
    costly_draws : bool
        Whether the variables that are kept take as long to compute as the density.
    """

    windows: tuple[int, ...]
    target_accept: float
    max_depth: int = 8
    stride: int = 1
    extensions: int = 2
    emphasis: float = 1.0
    costly_draws: bool = False

    def for_prior(self) -> Self:
        """A shorter warm-up, as a prior is near to a standard normal already."""
        return replace(self, windows=self.windows[:4], target_accept=min(self.target_accept, 0.8))


def nuts_settings(n_parameters: int) -> Settings:
    """The settings for a model of this size."""
    # A gradient takes microseconds, so care costs nothing.
    if n_parameters <= 150:
        windows = (10, 10, 20, 40, 80, 160, 400, 80)
        return Settings(windows=windows, target_accept=0.98, stride=3, extensions=3)
    if n_parameters <= 5000:
        return Settings(windows=(10, 10, 20, 40, 80, 160, 320, 60), target_accept=0.9)
    # A gradient takes milliseconds. Steps are short because there are so many parameters, so a
    # few of them can take longer ones at little cost to the energy.
    short = (10, 10, 20, 20, 80, 40)
    return Settings(windows=short, target_accept=0.75, max_depth=5, extensions=1, emphasis=1.5)


def check_sizes(draws: int, chains: int) -> None:
    """Refuse a number of draws or chains that cannot be sampled."""
    for name, value in {"draws": draws, "chains": chains}.items():
        if not isinstance(value, Integral) or value < 1:
            raise InputError(f"{name} must be a positive whole number, not {value!r}.")
    if chains > MOST_CHAINS:
        raise InputError(f"chains is {chains:,}, and the limit is {MOST_CHAINS}. Four are plenty.")
    if int(draws) * int(chains) > MOST_DRAWS:
        raise InputError(
            f"draws is {draws:,} and chains is {chains}, and the limit on their product is "
            f"{MOST_DRAWS:,}. A few thousand draws are enough for any interval."
        )
