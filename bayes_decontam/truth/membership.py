"""The true classes of alike rows, draw by draw, under either noise model."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict

import numpy as np
import xarray as xr

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam._base.grouping import group, summing
from bayes_decontam._base.verdicts import Verdict, require_one_of, warn_of_failures
from bayes_decontam.data import UNVERIFIED, Data
from bayes_decontam.estimate.singularity import singularity_verdict
from bayes_decontam.model.assumptions import ASSUMPTIONS, NoiseModel
from bayes_decontam.sampling.draws import Draws
from bayes_decontam.truth import class_conditional
from bayes_decontam.truth.guesses import row_guesses
from bayes_decontam.truth.second_layer import SecondLayer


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
        Each row's group; empty if the data hold only counts.
    """

    def __init__(
        self, data: Data, draws: Draws, noise: NoiseModel, rng: np.random.Generator
    ) -> None:
        require_one_of("noise", noise, ASSUMPTIONS)
        rows = data.rows
        if rows is None:
            ladder, rung, given = np.nonzero(data.counts)
            keys = [ladder, rung, given, np.full(len(given), UNVERIFIED)]
            sizes = data.counts[ladder, rung, given]
        else:
            keys, sizes = [rows.ladder, rows.rung, rows.given, rows.verified], None
        self._draws = draws
        self._layer = _second_layer(data, draws) if noise == "hard-cases" else None
        if self._layer is not None:
            keys.append(self._layer.strata.member)
            self._coefficients = self._layer.sample(len(draws), rng)[0]
        member, first = group([key + 1 for key in keys])
        self.ladder, self.rung, self.given, self.verified, *self._stratum = (
            key[first].astype(np.intp) for key in keys
        )
        self.of_row: IntArray = member[:0] if rows is None else member
        self.sizes = np.bincount(member, sizes).astype(float)
        self.cell = self.ladder * data.cells.n_rungs + self.rung
        self.by_cell = summing(self.cell, data.counts[..., 0].size)

    def perceived(self, at: slice) -> FloatArray:
        """The class-conditional P(class | cell, label), with shape (groups, true, draws)."""
        return class_conditional.given_label(
            class_conditional.mixtures(self._draws, at, self.ladder, self.rung),
            class_conditional.label_likelihood(self._draws.theta[at], self._draws, self.given),
        )

    def probabilities(self, at: slice) -> FloatArray:
        """P(true class | group), with shape (groups, true, draws). Verified rows are certain."""
        if self._layer is None:
            probabilities = self.perceived(at)
        else:
            probabilities = self._layer.probabilities(self._coefficients[:, at])[self._stratum[0]]
        checked = np.flatnonzero(self.verified != UNVERIFIED)
        probabilities[checked] = 0
        probabilities[checked, self.verified[checked]] = 1
        return probabilities

    def cell_sums(self, values: FloatArray) -> FloatArray:
        """Add up an array over its first axis, from groups to cells."""
        sums = self.by_cell @ values.reshape(len(values), -1)
        return np.asarray(sums.reshape(-1, *values.shape[1:]))


def _second_layer(data: Data, draws: Draws) -> SecondLayer:
    if data.rows is None:
        return SecondLayer.from_counts(data, draws)
    predictions = list(data.rows.predictions.values())
    return SecondLayer.from_rows(data, draws, predictions, row_guesses(data, draws, predictions))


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
    groups: Mapping[str, xr.Dataset], noise: NoiseModel, verdicts: Sequence[Verdict]
) -> xr.DataTree:
    """A result that records what it assumes and its verdicts, and warns of those that failed."""
    warn_of_failures(verdicts)
    tree = xr.DataTree.from_dict(groups)
    tree.attrs.update(
        noise=noise,
        assumption=ASSUMPTIONS[noise],
        verdicts=json.dumps([asdict(verdict) for verdict in verdicts]),
    )
    return tree
