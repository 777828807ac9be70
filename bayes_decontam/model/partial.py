"""The partial-label model: each candidate set is a mixture of its own classes only."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_decontam.blocks import Tensor
from bayes_decontam.blocks.weak import (
    RULED_OUT,
    class_given_cell,
    helmert,
    partly_pooled,
    sum_out_classes,
)
from bayes_decontam.cells.weak import Ladders
from bayes_decontam.inputs.candidates import Candidates

# A row's information on its set's log odds.
INFORMATION_PER_ROW = 0.25
_USUAL_SPREAD = 0.7


def set_preferences(candidates: Candidates) -> Tensor:
    """Add ``preference[candidate_set, true]``, the logits of each group's mixture.

    They vary by ``spread`` about the classes' ``popularity``. A group of m classes has m - 1
    free contrasts; entries for classes outside it mean nothing.
    """
    members = candidates.group_members
    sizes = members.sum(axis=1)
    n_groups, widest = len(members), int(sizes.max())
    contrasts = helmert(widest)[1:]
    members_first = np.argsort(~members, axis=1, kind="stable")[:, :widest]
    group, contrast = np.nonzero(np.arange(widest - 1) < sizes[:, None] - 1)
    free = pm.Data("free_contrasts", group * (widest - 1) + contrast)

    popularity = pm.ZeroSumNormal("popularity", sigma=1.5, dims="true")
    expected = pt.dot(popularity[pm.Data("members_first", members_first)], contrasts.T).ravel()
    own = partly_pooled(
        "own_contrasts",
        expected[free],
        pm.LogNormal("spread", np.log(_USUAL_SPREAD), 0.5),
        INFORMATION_PER_ROW * (candidates.group_counts / sizes)[group],
        _USUAL_SPREAD,
    )
    padded = pt.inc_subtensor(pt.zeros(n_groups * (widest - 1))[free], own)
    by_slot = pt.dot(padded.reshape((n_groups, widest - 1)), contrasts).ravel()
    slot = np.maximum(members.cumsum(axis=1) - 1, 0) + widest * np.arange(n_groups)[:, None]
    preference = by_slot[pm.Data("slot", slot)]
    return pm.Deterministic("preference", preference, dims=("candidate_set", "true"))


def build_partial_model(
    candidates: Candidates, ladders: Ladders | None, *, design_effect: float = 1.0
) -> pm.Model:
    """Build the model P(cell | set) = Σ_true pi[set, true] P(cell | true).

    P(cell | true) comes from P(true | cell) and the cells' shares by Bayes' rule.
    """
    coords = {"candidate_set": candidates.group_names, "true": candidates.classes}
    ladders = ladders and ladders.with_spare_cells()
    with pm.Model(coords=coords) as model:
        group = pm.Data("set_group", candidates.group)
        excluded = pm.Data("set_excludes", (~candidates.sets).astype(float))
        log_pi = pt.special.log_softmax(
            set_preferences(candidates)[group] + RULED_OUT * excluded, axis=1
        )
        share = candidates.set_counts / candidates.group_counts[candidates.group]
        pi = pt.inc_subtensor(
            pt.zeros(candidates.group_members.shape)[group],
            pm.Data("set_share_of_group", share)[:, None] * pt.exp(log_pi),
        )
        pm.Deterministic("pi", pi, dims=("candidate_set", "true"))

        log_class = class_given_cell(ladders)
        counts = np.ones(1) if ladders is None else ladders.cell_counts
        class_share = pt.dot(pm.Data("cell_share", counts / counts.sum()), pt.exp(log_class))
        sum_out_classes(
            log_class - pt.log(class_share),
            log_pi,
            ladders,
            candidates.row_set,
            design_effect=design_effect,
            sizes=candidates.weights.mass,
        )
    return model
