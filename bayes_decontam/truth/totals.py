"""The totals that follow from the true classes: Π, and the shares and noise of each slice."""

from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from bayes_decontam._base.arrays import FloatArray, IntArray, normalise
from bayes_decontam.data import UNVERIFIED, Data
from bayes_decontam.sampling.quantities import (
    DRAW_DIMS,
    N_RIVALS,
    by_chain,
    quantities,
    quantities_by_label,
)
from bayes_decontam.truth.classes import TrueClasses
from bayes_decontam.truth.margins import Margins, margins
from bayes_decontam.truth.model import TruthModel
from bayes_decontam.truth.sampling_error import sampled_beliefs, with_sampling_error
from bayes_decontam.truth.standings import Standings

# Draws are thinned to this many entries of Π in all, and to this many of Π by slice.
_BUDGET, _SLICE_BUDGET, _FEWEST_DRAWS = 400_000, 3_000_000, 200
_LISTED_DRAWS = 400
# The class-conditional model fits a tilt in each draw, on at most this many probabilities in all.
_TILTED_ENTRIES = 6_000_000
# A hundredth of a row, so that no mixture is undefined and no class impossible.
_PSEUDO_ROWS = 0.01


def truth_model_totals(truth: TrueClasses, first: xr.Dataset | None = None) -> xr.Dataset:
    """The truth model's posterior. With very many classes, Π's rivals are those of `first`."""
    data, model = truth.data, truth.totals
    rng, n_given = np.random.default_rng([truth.sampling.seed, 2]), len(data.classes)
    most = max(min(_BUDGET, _SLICE_BUDGET // data.n_slices) // n_given**2, _FEWEST_DRAWS)
    if data.systems is not None:
        most = max(_SLICE_BUDGET // len(data.systems) ** 2, _FEWEST_DRAWS)
    beliefs = model.beliefs([], _LISTED_DRAWS if data.shortlisted else most)
    if not model.evidence.by_cell:
        beliefs = with_sampling_error(beliefs, data.rows, rng)
    rivals = _rivals(model, first) if data.shortlisted else None
    keys, rows = [model.evidence.given], data.rows
    if rows.failed is not None:
        # A second table counts these rows alone under the label that keeps their place.
        keys.append(np.where(rows.failed, rows.given, 1 - np.sign(rows.given[rows.failed][0])))
    found = margins(data, beliefs, keys, rng, rivals=rivals)
    if rivals is None:
        posterior = _with_all_of_pi(found, truth, beliefs.chains)
    else:
        posterior = _with_rivals(found, rivals, data, beliefs.chains)
    if data.systems is not None:
        posterior = posterior.assign(Standings.of(data).of_pairs(beliefs, rng))
    return _with_grades(_with_slices(posterior, data, found), data)


def _with_all_of_pi(found: Margins, truth: TrueClasses, chains: int) -> xr.Dataset:
    assert found.table is not None
    data, pure = truth.data, truth.assumptions.pure
    n_given, n_true = len(data.classes), len(data.true_classes)
    joint = found.table[:, 0, :n_given].reshape(chains, -1, n_given, n_true)
    joint = joint + _PSEUDO_ROWS * (np.eye(n_given, n_true) + ~pure[:, None] / n_true)
    rows, counts, true = data.rows, 1.0 * data.label_counts, joint.sum(axis=2)
    if rows.failed is not None:
        kept = rows.given[rows.failed][0]
        joint[:, :, kept] -= found.table[:, 1, kept].reshape(chains, -1, n_true)
        counts = np.bincount(rows.given, rows.judged_sizes, n_given)
    pi = normalise(np.maximum(joint, 0))
    posterior = quantities(pi, counts / counts.sum(), data.classes, data.true_classes)
    if rows.failed is None:
        return posterior
    return posterior.assign(prevalence=posterior["prevalence"].copy(data=normalise(true)))


def _rivals(model: TruthModel, first: xr.Dataset | None) -> IntArray:
    """The true classes whose entries of Π are kept, with shape (true, rival)."""
    items, classes = model.evidence, model.data.true_classes
    if first is None:
        expected = items.shortlist.table(items.given, items.sizes[:, None] * model.typical_rows())
        rivals = np.argsort(np.eye(len(classes)) * expected.max() * 2 - expected, kind="stable")
        return rivals[:, :N_RIVALS]
    names = first["rival_class"].to_numpy()
    rivals = classes.get_indexer(pd.Index(names.ravel())).reshape(names.shape)
    return np.pad(rivals, ((0, len(classes) - len(names)), (0, 0)))


def _with_rivals(found: Margins, rivals: IntArray, data: Data, chains: int) -> xr.Dataset:
    assert found.rivals is not None
    n_given, n_true = len(data.classes), len(data.true_classes)
    hits, rows, true = (each.sum(axis=(1, 2)).reshape(chains, -1, n_true) for each in found[:3])
    contamination = np.maximum(rows - hits, 0) / (rows + _PSEUDO_ROWS)
    pi_rival = found.rivals.reshape(*rows.shape, -1) / (rows[..., None] + _PSEUDO_ROWS)
    return quantities_by_label(
        contamination[:, :, :n_given],
        np.maximum(true - hits, 0) + _PSEUDO_ROWS / n_true,
        pi_rival[:, :, :n_given],
        rivals[:n_given],
        data.label_counts / data.label_counts.sum(),
        data.true_classes,
    )


def with_class_conditional_totals(posterior: xr.Dataset, truth: TrueClasses) -> xr.Dataset:
    """The class-conditional posterior, with the totals by slice and the mean grade."""
    data, rows = truth.data, truth.data.rows
    if data.new_classes:
        # That model has no class but the labels', so to it such rows are unverified.
        verified = np.where(rows.verified < len(data.classes), rows.verified, UNVERIFIED)
        data = replace(data, rows=replace(rows, verified=verified), new_classes=())
        truth = truth.given(data, truth.sampling)
    if data.slices is not None:
        rng = np.random.default_rng([truth.sampling.seed, 3])
        n_strata = min(len(rows.given), data.n_slices * int(np.count_nonzero(data.counts)))
        most = max(_TILTED_ENTRIES // (n_strata * len(data.classes)), _FEWEST_DRAWS)
        beliefs = sampled_beliefs(truth.under("class-conditional"), most, rng, [])
        posterior = _with_slices(posterior, data, margins(data, beliefs, [rows.given], rng))
    return _with_grades(posterior, data)


def _with_slices(posterior: xr.Dataset, data: Data, found: Margins) -> xr.Dataset:
    if data.slices is None:
        return posterior
    true, right = found.true[:, 0], found.hits[:, 0].sum(axis=-1)
    sizes = judged = true.sum(axis=-1) + 1e-300
    if (rows := data.rows).failed is not None:
        kept = rows.given[rows.failed][0]
        right = right - found.hits[:, 1, :, kept]
        judged = np.maximum(sizes - found.named[:, 1, :, kept], 1e-9)
    variables = {
        "prevalence_by": (("slice", "true"), true / sizes[..., None]),
        "noise_rate_by": (("slice",), np.clip(1 - right / judged, 0, 1)),
    }
    totals = by_chain(variables, posterior.sizes["chain"], {"slice": np.array(list(data.slices))})
    # Where the draws were thinned, each stands for its neighbours too.
    nearest = np.linspace(0, totals.sizes["draw"] - 1, posterior.sizes["draw"]).round().astype(int)
    return posterior.assign(totals.isel(draw=nearest).drop_vars([*DRAW_DIMS, "true"]))


def _with_grades(posterior: xr.Dataset, data: Data) -> xr.Dataset:
    if data.grades is None:
        return posterior
    grades = data.grades[: posterior.sizes["true"]]
    shares = {"mean_grade": "prevalence", "mean_grade_by": "prevalence_by"}
    return posterior.assign(
        {name: mean_grade(posterior[of], grades) for name, of in shares.items() if of in posterior}
    )


def with_remaining(posterior: xr.Dataset, truth: TrueClasses, of: str = "noise_rate") -> xr.Dataset:
    """Add the share of all labels that will still be wrong once the verified ones are fixed."""
    rows = truth.data.rows
    at = np.flatnonzero(truth.data.verified != UNVERIFIED)
    at = at if rows.failed is None else at[~rows.failed[at]]
    gain = 1.0 * (rows.verified[at] != rows.given[at])
    if truth.data.checkers is not None:
        # Each gets its likeliest class, which may be wrong too.
        chances = truth.probabilities()[at]
        gain = chances.max(axis=1) - chances[np.arange(len(at)), rows.given[at]]
    judged = rows.sizes.sum() - (0 if rows.failed is None else rows.sizes @ rows.failed)
    remaining = posterior[of] - float(rows.sizes[at] @ gain / judged)
    return posterior.assign(remaining_noise_rate=remaining.clip(min=0))


def mean_grade(shares: xr.DataArray, grades: FloatArray) -> xr.DataArray:
    """The mean over the dimension ``true``, among the classes that are grades."""
    graded = shares.isel(true=~np.isnan(grades))
    values = xr.DataArray(grades[~np.isnan(grades)], dims="true")
    return (graded * values).sum("true") / (graded.sum("true") + 1e-300)
