"""The mixture in each candidate set, from the true classes that the truth model imputes."""

import numpy as np
import xarray as xr

from bayes_decontam._base.arrays import BoolArray, IntArray, normalise
from bayes_decontam._base.grouping import cross_table
from bayes_decontam.sampling.quantities import by_chain
from bayes_decontam.truth.classes import TrueClasses

# Draws are thinned to this many probabilities in all.
_BUDGET, _FEWEST_DRAWS = 200_000_000, 200


def set_totals(truth: TrueClasses, members: xr.DataArray) -> xr.Dataset:
    """``pi`` and ``prevalence`` of the population, and the ``noise_rate`` of these rows.

    `members` marks the classes of each set, and lastly those of the pooled sets.
    """
    data, rows, sets = truth.data, truth.data.rows, members.to_numpy()
    assert rows.candidates is not None
    rng, effect = np.random.default_rng([truth.sampling.seed, 2]), data.design_effect
    row_set, sizes = set_of_each(rows.candidates, sets), rows.sizes.astype(float)
    beliefs = truth.beliefs(max(_BUDGET // rows.candidates.size, _FEWEST_DRAWS), rng)
    joint, wrong = [], []
    for true in beliefs.labellings(rows.verified, rng):
        # A Bayesian bootstrap, for the chance in which rows were collected.
        counts = cross_table(row_set, true, sets.shape, sizes) / effect
        joint.append(sets * rng.gamma(counts + 1 / sets.sum(axis=1, keepdims=True)))
        wrong.append(np.average(true != rows.given, weights=sizes))
    variables = {
        "pi": (("candidate_set", "true"), normalise(np.array(joint))),
        "prevalence": (("true",), normalise(np.sum(joint, axis=1))),
        "noise_rate": ((), np.array(wrong)),
    }
    return by_chain(variables, beliefs.chains).assign_coords(members.coords)


def set_of_each(candidates: BoolArray, sets: BoolArray) -> IntArray:
    """Each row's position in `sets`. The last pools those that are not listed before it."""
    listed = {members.tobytes(): at for at, members in enumerate(sets[:-1])}
    return np.array([listed.get(own.tobytes(), len(sets) - 1) for own in candidates])
