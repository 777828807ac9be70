"""How good a crowd's annotators are, against the true classes that the truth model imputes."""

import numpy as np
import xarray as xr

from bayes_decontam._base.arrays import normalise
from bayes_decontam.sampling.quantities import by_chain
from bayes_decontam.truth.classes import TrueClasses

# Draws are thinned to this many imputed classes and answers in all.
_BUDGET, _FEWEST_DRAWS = 200_000_000, 200
# Each annotator starts from this many answers a class, which are like the whole crowd's.
_POOLED_ANSWERS = 2.0


def annotator_totals(truth: TrueClasses) -> xr.Dataset:
    """The crowd model's main variables under the truth model, and ``majority_noise_rate``."""
    data, rows = truth.data, truth.data.rows
    assert rows.votes is not None
    rng, is_rule = np.random.default_rng([truth.sampling.seed, 2]), rows.votes.one_sided()
    row, voter, named = rows.votes.answers
    shape = len(rows.votes.voters), len(data.true_classes), len(data.classes)
    most = max(_BUDGET // (len(row) + len(rows.given) * shape[1]), _FEWEST_DRAWS)
    sizes = rows.sizes.astype(float)
    # Weighted answers say less than as many plain ones.
    worth = sizes[row] / (1 if rows.weight is None else np.average(rows.weight, weights=sizes))
    beliefs, drawn = truth.beliefs(most, rng), []
    for true in beliefs.labellings(rows.verified, rng):
        entry = np.ravel_multi_index((voter, true[row], named), shape)
        counts = np.bincount(entry, worth, np.prod(shape)).reshape(shape)
        typical = normalise(counts.sum(axis=0) + 0.5)
        possible = ~is_rule[:, None, None] | counts.any(axis=1, keepdims=True)
        theta = rng.gamma(counts + _POOLED_ANSWERS * typical) + 1e-12
        right, answered = np.trace(counts, axis1=1, axis2=2), counts.sum(axis=(1, 2))
        common = (right.sum() + 0.5) / (worth.sum() + 1)
        pooled = shape[1] * _POOLED_ANSWERS * np.array([[common], [1 - common]])
        drawn.append(
            {
                "noise_rate": 1 - right.sum() / worth.sum(),
                "majority_noise_rate": np.average(true != rows.given, weights=sizes),
                "prevalence": np.bincount(true, sizes, shape[1]) / sizes.sum(),
                "typical_theta": typical,
                "theta": normalise(theta * possible),
                "accuracy": rng.beta(*(pooled + np.array([right, answered - right]))),
            }
        )
    dims = {
        "prevalence": ("true",),
        "typical_theta": ("true", "given"),
        "theta": ("annotator", "true", "given"),
        "accuracy": ("annotator",),
    }
    names = {"annotator": rows.votes.voters, "true": data.true_classes, "given": data.classes}
    variables = {
        name: (dims.get(name, ()), np.array([each[name] for each in drawn])) for name in drawn[0]
    }
    return by_chain(variables, beliefs.chains, {k: np.array(list(v)) for k, v in names.items()})
