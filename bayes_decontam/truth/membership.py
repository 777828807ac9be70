"""The true classes of alike rows, draw by draw, under either noise model."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict

import numpy as np
import xarray as xr

from bayes_decontam._base.arrays import FloatArray
from bayes_decontam._base.grouping import summing
from bayes_decontam._base.verdicts import Verdict, warn_of_failures
from bayes_decontam.data import UNVERIFIED, Data
from bayes_decontam.estimate.singularity import singularity_verdict
from bayes_decontam.model.assumptions import ASSUMPTIONS
from bayes_decontam.sampling.draws import Draws
from bayes_decontam.truth import class_conditional
from bayes_decontam.truth.classes import TrueClasses
from bayes_decontam.truth.classifiers import Classifier


class Membership:
    """Groups of rows that the noise model cannot tell apart, and their class probabilities.

    Attributes
    ----------
    given, ladder, rung, verified, sizes : arrays of shape (groups,)
    cell : array of shape (groups,)
        The flat position of (ladder, rung).
    by_cell : sparse matrix of shape (cells, groups)
        Adds the groups up by cell.
    of_row : array of shape (rows,)
        Each row's group.
    draws : Draws
        The class-conditional draws, as many as the others.
    """

    def __init__(self, truth: TrueClasses, most_draws: int) -> None:
        data, rows = truth.data, truth.data.rows
        self.draws = truth.require_draws("Unmixing the classes").thinned(most_draws)
        keys = [rows.ladder, rows.rung, rows.given, rows.verified + 1]
        # Under class-conditional noise the cell says all that these tasks use.
        classifiers: Sequence[Classifier] | None = (
            () if truth.noise == "class-conditional" else None
        )
        rng = np.random.default_rng(0)
        self._beliefs = truth.beliefs(most_draws, rng, classifiers=classifiers, keys=keys)
        strata = self._beliefs.strata
        self.ladder, self.rung, self.given, verified = (
            key[strata.first].astype(np.intp) for key in keys
        )
        self.verified, self.sizes, self.of_row = verified - 1, strata.sizes, strata.member
        self.cell = self.ladder * data.cells.n_rungs + self.rung
        self.by_cell = summing(self.cell, data.counts[..., 0].size)

    def perceived(self, at: slice) -> FloatArray:
        """The class-conditional P(class | cell, label), with shape (groups, classes, draws)."""
        return class_conditional.given_label(
            class_conditional.mixtures(self.draws, at, self.ladder, self.rung),
            class_conditional.label_likelihood(self.draws.theta[at], self.draws, self.given),
        )

    def probabilities(self, at: slice) -> FloatArray:
        """P(true class | group), with shape (groups, true, draws). Verified rows are certain."""
        probabilities = self._beliefs.draw(at).astype(float)
        checked = np.flatnonzero(self.verified != UNVERIFIED)
        probabilities[checked] = 0
        probabilities[checked, self.verified[checked]] = 1
        return probabilities

    def cell_sums(self, values: FloatArray) -> FloatArray:
        """Add up an array over its first axis, from groups to cells."""
        sums = self.by_cell @ values.reshape(len(values), -1)
        return np.asarray(sums.reshape(-1, *values.shape[1:]))


def separation_verdict(data: Data, draws: Draws) -> Verdict:
    """Whether the fit tells the classes apart well enough to unmix them."""
    if data.informative:
        return singularity_verdict(draws.pi, data.classes)
    return Verdict(
        "signal",
        "fail",
        "The fit's scores say nothing usable about the labels, so this result rests on the prior.",
        "See the fit's check(), mend the scores and fit again.",
    )


def checked_tree(
    groups: Mapping[str, xr.Dataset], truth: TrueClasses, verdicts: Sequence[Verdict]
) -> xr.DataTree:
    """A result that records what it assumes and its verdicts, and warns of those that failed."""
    warn_of_failures(verdicts)
    tree = xr.DataTree.from_dict(groups)
    tree.attrs.update(
        noise=truth.noise,
        assumption=ASSUMPTIONS[truth.noise],
        verdicts=json.dumps([asdict(verdict) for verdict in verdicts]),
    )
    return tree
