"""The PyMC block for samples that have no label of their own class."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt


def flat_theta(counts: Any, impurity: Any, spill: Any, n_classes: int) -> Any:
    """θ with a flat Dirichlet prior, sampled through what the data fix.

    The counts pin down each ladder's average over the samples, and leave θ and the impurity on a
    curved ridge that NUTS crosses slowly. So the averages are the parameters, and θ is solved for.
    """
    sizes = counts.sum(axis=-1) + 1.0
    stray = (sizes * impurity).sum(axis=1, keepdims=True) / sizes.sum(axis=1, keepdims=True)
    mixing = (1 - stray) * np.eye(n_classes) + stray * spill
    seen = counts.sum(axis=1) + 1.0
    rows = seen.sum(axis=1, keepdims=True)
    error = pt.sqrt(seen) / rows
    average = seen / rows + error * pm.Flat("ladder_average", dims=("ladder", "given"))
    solved = pt.linalg.inv(mixing) @ average
    # Bending at the scale of the sampling error keeps θ positive with no wall to hit.
    bend = 2 * error.mean(axis=0)
    positive = bend * pt.softplus(solved / bend)
    total = positive.sum(axis=1, keepdims=True)
    log_jacobian = -pt.softplus(-solved / bend).sum() - counts.shape[2] * pt.log(
        pt.abs(pt.linalg.det(mixing))
    )
    # The total drops out of θ, so any proper density for it will do.
    free_total = -0.5 * (total - 1) ** 2 * rows - (counts.shape[2] - 1) * pt.log(total)
    pm.Potential("flat_theta", log_jacobian + free_total.sum())
    return pm.Deterministic("theta", positive / total, dims=("true", "given"))
