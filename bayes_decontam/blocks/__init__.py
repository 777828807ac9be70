"""The PyMC blocks that the models are built from. Call them inside a ``pm.Model``.

The model needs the coordinates ``given``, ``true``, ``ladder`` and ``rung``, which
`coordinates` provides. Array arguments may be NumPy arrays or ``pm.Data``.
For crowds and partial labels, `class_given_cell` and `sum_out_classes` need only ``true``, and take
the rows' cells as `Ladders`.
"""

from bayes_decontam.blocks.class_conditional import (
    Tensor,
    common_background_pi,
    coordinates,
    falling_impurity,
    invertible_pi,
    ladder_spill,
    observe_counts,
    observe_verified,
    off_diagonal_shares,
    pooled_shares,
    recoverable_pi,
    stated_beliefs,
    theta_from,
)
from bayes_decontam.blocks.data_sets import DataSet
from bayes_decontam.blocks.demixing import flat_theta
from bayes_decontam.blocks.regression import observe_noisy
from bayes_decontam.blocks.truth import (
    add_effects,
    departure,
    observe_true_classes,
    pooled_effects,
)
from bayes_decontam.blocks.weak import RULED_OUT, class_given_cell, sum_out_classes
from bayes_decontam.cells.weak import Ladders

__all__ = [
    "RULED_OUT",
    "DataSet",
    "Ladders",
    "Tensor",
    "add_effects",
    "class_given_cell",
    "common_background_pi",
    "coordinates",
    "departure",
    "falling_impurity",
    "flat_theta",
    "invertible_pi",
    "ladder_spill",
    "observe_counts",
    "observe_noisy",
    "observe_true_classes",
    "observe_verified",
    "off_diagonal_shares",
    "pooled_effects",
    "pooled_shares",
    "recoverable_pi",
    "stated_beliefs",
    "sum_out_classes",
    "theta_from",
]
