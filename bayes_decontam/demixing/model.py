"""The ladder model with as many labels as there are samples, and no label of its own for a class.

Class k is by definition the one that ladder k ends in. That ties every draw of every chain to the
same order of classes, so nothing has to be relabelled afterwards.
"""

import numpy as np
import pymc as pm

from bayes_decontam import blocks
from bayes_decontam._base.arrays import FloatArray, IntArray


def demixing_model(counts: IntArray, z: FloatArray) -> pm.Model:
    """Build the model of counts by (ladder, rung, sample), whose rungs have normal scores `z`."""
    n_classes, n_rungs, n_samples = counts.shape
    sizes = {"true": n_classes, "ladder": n_classes, "rung": n_rungs, "given": n_samples}
    with pm.Model(coords={dim: np.arange(size) for dim, size in sizes.items()}) as model:
        observed = pm.Data("counts", counts)
        impurity = blocks.falling_impurity(pm.Data("z", z), n_classes, n_rungs)
        spill = blocks.ladder_spill(n_classes)
        theta = blocks.flat_theta(observed, impurity, spill, n_classes)
        blocks.observe_counts(observed, theta, impurity, spill)
    return model
