"""What either kind of fit says of the fraction."""

from dataclasses import dataclass

import numpy as np

from bayes_decontam._base.arrays import FloatArray

SIGMAS = np.linspace(-8, 8, 1601)
"""The levels at which limits are tabulated, as normal scores."""


@dataclass(frozen=True, eq=False)
class Limits:
    """The evidence for a signal, and curves over `SIGMAS`.

    Attributes
    ----------
    significance : float
        The one-sided normal score of the test for no signal.
    quantiles : array of shape (sigmas,)
        Of the distribution that the draws come from.
    lower, upper : arrays of shape (sigmas,)
        The limit at each level; `upper` is None without a signal sample.
    contrast : array of shape (rungs,)
        Up to scale, how far an on event in each rung moves the estimate.
    """

    significance: float
    quantiles: FloatArray
    lower: FloatArray
    upper: FloatArray | None
    contrast: FloatArray
