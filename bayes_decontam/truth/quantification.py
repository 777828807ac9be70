"""New rows: their true class shares, and each one's class probabilities."""

import json
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import chdtrc

from bayes_decontam._base.arrays import FloatArray, Seed, own_rng
from bayes_decontam._base.grouping import cross_table, summing
from bayes_decontam._base.progress import progress
from bayes_decontam._base.verdicts import InputError, Verdict, listing, warn_of_failures
from bayes_decontam.cells.reduction import calibrate_and_count
from bayes_decontam.data import UNVERIFIED, Data, Rows
from bayes_decontam.inputs.index import RowIndex
from bayes_decontam.inputs.labels import BLANK, class_positions
from bayes_decontam.inputs.scores import read_scores
from bayes_decontam.sampling.quantities import by_chain
from bayes_decontam.truth import logit
from bayes_decontam.truth.class_conditional import RowModel
from bayes_decontam.truth.classes import TrueClasses
from bayes_decontam.truth.membership import Membership, checked_tree, separation_verdict

# Draws are thinned to this many probabilities in all, within the bounds on their number.
_BUDGET = 2_000_000
_FEWEST_DRAWS, _MOST_DRAWS = 200, 2000
# The prior on the shares is worth one row, whatever the number of classes.
_PRIOR_ROWS = 1.0
_MOST_EM_STEPS = 2000
_ROWS_TO_TRUST_SHARES = 100


def quantify(
    truth: TrueClasses, *, scores: Any = None, features: Any = None, random_seed: Seed = None
) -> xr.DataTree:
    """See `Fit.quantify`."""
    data, rng = truth.data, own_rng(random_seed)
    draws = truth.require_draws("Scoring new rows")
    rows = _new_rows(data, scores, features)
    counts, classes = _count(data, rows), np.array(list(data.true_classes))
    prevalence, drift = _shares(Membership(truth, _n_draws(data)), counts, truth, rng)
    drawn = {"prevalence": (("true",), prevalence)}
    groups = {"posterior": by_chain(drawn, draws.chains, {"true": classes})}
    naive = np.bincount(rows.scores.argmax(axis=1), minlength=len(classes)) / len(rows.scores)
    groups["observed_data"] = xr.Dataset(
        {
            "counts": (("ladder", "rung"), counts.reshape(len(data.classes), -1).astype(int)),
            "prevalence": ("true", naive),
        },
        {"ladder": data.classes.to_numpy(), "rung": range(data.cells.n_rungs), "true": classes},
    )
    return checked_tree(groups, truth, [separation_verdict(data, draws), drift])


def score_batch(
    truth: TrueClasses, *, scores: Any = None, features: Any = None, labels: Any = None
) -> pd.DataFrame:
    """See `Fit.score_batch`."""
    data, draws = truth.data, truth.require_draws("Scoring new rows")
    rows, (n_given, n_true) = (
        _new_rows(data, scores, features),
        (len(data.classes), len(data.true_classes)),
    )
    members = Membership(truth, _FEWEST_DRAWS)
    shares, drift = _shares(members, _count(data, rows), truth, own_rng(truth.sampling.seed))
    every = logit.batches(len(members.draws), len(members.sizes) * n_true)
    mean = np.asarray(sum(members.probabilities(at).sum(axis=2) for at in every))
    mean /= len(members.draws)
    by_label = summing(members.cell * n_given + members.given, data.counts.size, members.sizes)
    joint = (by_label @ mean).reshape(-1, n_given, n_true)
    # A row more in each cell, like those of its ladder, serves the cells that the fit left empty.
    by_ladder = joint.reshape(n_given, -1, n_given, n_true).sum(axis=1) + 1e-3
    by_ladder /= by_ladder.sum(axis=(1, 2), keepdims=True)
    joint += np.repeat(by_ladder, data.cells.n_rungs, axis=0)

    cell = rows.ladder.astype(np.intp) * data.cells.n_rungs + rows.rung
    probabilities = joint.sum(axis=1)[cell]
    if labels is not None:
        given = class_positions(rows.index.select(labels, "labels"), data.classes, "labels")
        probabilities[given != BLANK] = joint[cell, given][given != BLANK]
    if data.informative:
        # Within its cell, a row leans as its own scores do.
        model = RowModel(replace(data, rows=replace(data.rows, slice=None)), draws, [])
        for at in logit.batches(*probabilities.shape):
            in_cell = model.mixture[rows.ladder[at], rows.rung[at]]
            probabilities[at, :n_given] *= (model.unlabelled(rows, at) + 1e-3) / (in_cell + 1e-3)
    # A batch of a few rows says little about its own class shares.
    before = joint.sum(axis=(0, 1)) / joint.sum()
    trust = len(cell) / (len(cell) + _ROWS_TO_TRUST_SHARES)
    probabilities *= trust * shares.mean(axis=0) / before + 1 - trust
    verdicts = [separation_verdict(data, draws), drift, _same_shares_verdict(shares, before, data)]
    warn_of_failures(verdicts)
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    table = pd.DataFrame(probabilities, rows.index.names, data.true_classes)
    table.attrs = {"noise": truth.noise, "verdicts": json.dumps([asdict(v) for v in verdicts])}
    return table


def _n_draws(data: Data) -> int:
    return int(np.clip(_BUDGET // data.counts.size, _FEWEST_DRAWS, _MOST_DRAWS))


def _new_rows(data: Data, scores: Any, features: Any) -> Rows:
    """The new rows in their cells, with calibrated scores and no labels."""
    if (scores is None) == (features is None):
        raise InputError("Pass either the new rows' scores or their features.")
    passed = scores if features is None else features
    if features is not None:
        if data.scorer is None:
            raise InputError(
                "This fit has no scorer for features: it was made from scores, or saved by a "
                "release that did not keep the scorer. Pass scores from the model that scored "
                "the fit's rows, or fit again from features."
            )
        scores = data.scorer.score(features)
    scores = read_scores(scores, data.classes)
    ladder, rung, _ = calibrate_and_count(data.cells, scores, np.zeros(len(scores), np.int16))
    unknown = np.full(len(scores), UNVERIFIED, np.int16)
    return Rows(RowIndex.of([passed], len(scores)), unknown, scores, ladder, rung, unknown)


def _count(data: Data, rows: Rows) -> FloatArray:
    """The rows in each cell, flattened."""
    return cross_table(rows.ladder, rows.rung, data.counts.shape[:2]).ravel()


def _shares(
    members: Membership, counts: FloatArray, truth: TrueClasses, rng: np.random.Generator
) -> tuple[FloatArray, Verdict]:
    """Draws of the new rows' class shares, and whether only those have changed."""
    n_draws, n_true, parts = len(members.draws), len(truth.data.true_classes), []
    with progress(n_draws, "Quantifying", truth.progressbar) as bar:
        for at in logit.batches(n_draws, len(members.sizes) * n_true):
            profiles = _class_profiles(members, at, truth.data.design_effect, rng)
            shares = _fit_shares(profiles, counts, rng)
            parts.append((shares, np.einsum("dct,dt->dc", profiles, shares)))
            bar.update(len(shares))
    prevalence, expected = (np.concatenate(each) for each in zip(*parts, strict=True))
    return prevalence, _same_classes_verdict(counts, expected, n_true)


def _same_shares_verdict(shares: FloatArray, before: FloatArray, data: Data) -> Verdict:
    lower, upper = np.quantile(shares, [0.005, 0.995], axis=0)
    moved = (lower > before + 0.05) | (upper < before - 0.05)
    if not moved.any():
        return Verdict("same_shares", "pass", "The classes' shares are about those of the fit.")
    return Verdict(
        "same_shares",
        "fail",
        f"The batch has drifted: the share of {listing(data.true_classes[moved])} is more than "
        "five points from that in the fit. The probabilities allow for the new shares.",
        "If the change is a surprise, check where the batch came from.",
    )


def _class_profiles(
    members: Membership, at: slice, design_effect: float, rng: np.random.Generator
) -> FloatArray:
    """P(cell | true class), with shape (draws, cell, true), sampling error included."""
    expected = members.sizes[:, None, None] * members.probabilities(at) / design_effect
    # The floor leaves room for new rows in a cell that no row of the fit reached.
    mass = rng.gamma(members.cell_sums(expected)) + 1e-6
    return np.ascontiguousarray((mass / mass.sum(axis=0)).transpose(2, 0, 1))


def _fit_shares(profiles: FloatArray, counts: FloatArray, rng: np.random.Generator) -> FloatArray:
    """One draw of the shares for each draw of the profiles, with shape (draws, true).

    Each is the mixture's maximum likelihood under random weights on the rows and on the prior.
    The new rows do not feed back into the profiles, so a changed class cannot bend the fit.
    """
    n_draws, n_cells, n_classes = profiles.shape
    weights = rng.gamma(counts, size=(n_draws, n_cells))
    prior = rng.gamma(_PRIOR_ROWS / n_classes, size=(n_draws, n_classes))
    shares = np.full((n_draws, n_classes), 1 / n_classes)
    for _ in range(_MOST_EM_STEPS):
        fitted = (profiles @ shares[..., None])[..., 0]
        assigned = shares * ((weights / fitted)[:, None, :] @ profiles)[:, 0] + prior
        previous, shares = shares, assigned / assigned.sum(axis=1, keepdims=True)
        if np.abs(shares - previous).max() < 1e-5:
            break
    return shares


def _same_classes_verdict(counts: FloatArray, expected: FloatArray, n_classes: int) -> Verdict:
    """Whether some mixture of the fit's classes explains the new rows' cells."""
    n_rows = counts.sum()
    gaps = counts - n_rows * expected.mean(axis=0)
    variance = n_rows * expected.mean(axis=0) + n_rows**2 * expected.var(axis=0) + 1
    p_value = chdtrc(len(counts) - n_classes, (gaps**2 / variance).sum())
    misplaced = np.abs(gaps).sum() / (2 * n_rows)
    name = "same_classes"
    if p_value >= 0.001:
        return Verdict(name, "pass", "The new rows look like a mixture of the fit's classes.")
    found = f"No mixture of the fit's classes accounts for {misplaced:.0%} of the new rows"
    # With enough rows every model is rejected, so the size of the misfit decides.
    if misplaced < 0.03:
        return Verdict(name, "note", f"{found}, which is little.")
    return Verdict(
        name,
        "fail",
        f"{found}, so more than the shares has changed, and they may be far off.",
        "Check that the same model scored both sets, and look for drift or a new class.",
    )
