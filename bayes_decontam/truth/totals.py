"""The totals that follow from the true classes: Π, and the shares and noise of each slice."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam.data import UNVERIFIED, Data
from bayes_decontam.sampling.quantities import DRAW_DIMS, N_RIVALS, quantities, quantities_by_label
from bayes_decontam.truth.classes import TrueClasses
from bayes_decontam.truth.margins import Margins, margins
from bayes_decontam.truth.sampling_error import sampled_beliefs, with_sampling_error
from bayes_decontam.truth.strata import Beliefs

# Draws are thinned to this many entries of Π in all, and to this many of Π by slice.
_BUDGET, _SLICE_BUDGET, _FEWEST_DRAWS = 400_000, 3_000_000, 200
_LISTED_DRAWS = 400
# The class-conditional model fits a tilt in each draw, on at most this many probabilities in all.
_TILTED_ENTRIES = 6_000_000
# A hundredth of a row, so that no mixture is undefined and no class impossible.
_PSEUDO_ROWS = 0.01


def truth_model_totals(truth: TrueClasses, first: xr.Dataset | None = None) -> xr.Dataset:
    """The truth model's posterior. With very many classes, Π's rivals are those of `first`."""
    if truth.data.shortlisted:
        return _listed_totals(truth, first)
    data, model, pure = truth.data, truth.totals, truth.assumptions.pure
    rng = np.random.default_rng([truth.sampling.seed, 2])
    n_given, n_true = len(data.classes), len(data.true_classes)
    n_slices = 1 if data.slices is None else len(data.slices)
    most = min(_BUDGET // n_given**2, _SLICE_BUDGET // (n_slices * n_given**2))
    beliefs = model.beliefs([], max(most, _FEWEST_DRAWS))
    items = model.evidence
    if not items.by_cell:
        beliefs = with_sampling_error(beliefs, data.rows, rng)
    by_slice = _tabulate(beliefs, items.given, items.slice, (n_slices, n_given), rng)
    joint = by_slice.sum(axis=1)
    is_label = np.eye(n_given, n_true)
    joint += _PSEUDO_ROWS * (is_label + ~pure[:, None] / n_true)
    pi = _by_chain(joint / joint.sum(axis=-1, keepdims=True), beliefs.chains)
    label_share = data.label_counts / data.label_counts.sum()
    posterior = quantities(pi, label_share, data.classes, data.true_classes)
    return _with_slices(posterior, data, _by_chain(_slice_totals(by_slice), beliefs.chains))


def _listed_totals(truth: TrueClasses, first: xr.Dataset | None) -> xr.Dataset:
    data, model = truth.data, truth.totals
    rng, items = np.random.default_rng([truth.sampling.seed, 2]), model.evidence
    n_given, n_true = len(data.classes), len(data.true_classes)
    if first is None:
        expected = items.shortlist.table(items.given, items.sizes[:, None] * model.typical_rows())
        rivals = np.argsort(np.eye(n_true) * expected.max() * 2 - expected, kind="stable")
        rivals = rivals[:, :N_RIVALS]
    else:
        named = data.true_classes.get_indexer(pd.Index(first["rival_class"].to_numpy().ravel()))
        rivals = np.pad(named.reshape(n_given, -1), ((0, n_true - n_given), (0, 0)))
    found = margins(data, model.beliefs([], _LISTED_DRAWS), [items.given], rng, rivals=rivals)
    hits, rows, true = (each.sum(axis=(1, 2)) for each in found[:3])
    contamination = np.maximum(rows - hits, 0) / (rows + _PSEUDO_ROWS)
    lost, chains = np.maximum(true - hits, 0) + _PSEUDO_ROWS / n_true, truth.sampling.chains
    pi_rival = (found.rivals / (rows[..., None] + _PSEUDO_ROWS))[:, :n_given]
    posterior = quantities_by_label(
        _by_chain(contamination[:, :n_given], chains),
        _by_chain(lost, chains),
        _by_chain(pi_rival, chains),
        rivals[:n_given],
        data.label_counts / data.label_counts.sum(),
        data.true_classes,
    )
    return _with_slices(posterior, data, _by_chain(_listed_slices(found), chains))


def _listed_slices(found: Margins) -> FloatArray:
    """As `_slice_totals`."""
    return np.stack([found.true[:, 0], found.hits[:, 0]], axis=2)


def _slice_totals(tables: FloatArray) -> FloatArray:
    """The rows of each true class, and those rightly labelled, as (draws, slice, 2, true)."""
    is_label = np.eye(*tables.shape[-2:])
    return np.stack([tables.sum(axis=2), np.einsum("dsgt,gt->dst", tables, is_label)], axis=2)


def with_class_conditional_totals(posterior: xr.Dataset, truth: TrueClasses) -> xr.Dataset:
    """The class-conditional posterior, with the totals by slice and the mean grade."""
    data, rows = truth.data, truth.data.rows
    if data.slices is None:
        return _with_slices(posterior, data, None)
    rng = np.random.default_rng([truth.sampling.seed, 3])
    n_strata = min(len(rows.given), len(data.slices) * int(np.count_nonzero(data.counts)))
    most = max(_TILTED_ENTRIES // (n_strata * len(data.classes)), _FEWEST_DRAWS)
    beliefs = sampled_beliefs(truth.under("class-conditional"), most, rng, [])
    shape = len(data.slices), len(data.classes)
    if data.shortlisted:
        tables = _listed_slices(margins(data, beliefs, [rows.given], rng))
    else:
        tables = _slice_totals(_tabulate(beliefs, rows.given, rows.slice, shape, rng))
    tables = _by_chain(tables, beliefs.chains)
    # Where the draws were thinned, each stands for its neighbours too.
    nearest = np.linspace(0, tables.shape[1] - 1, posterior.sizes["draw"]).round().astype(int)
    return _with_slices(posterior, data, tables[:, nearest])


def _tabulate(
    beliefs: Beliefs,
    given: IntArray,
    part: IntArray | None,
    shape: tuple[int, int],
    rng: np.random.Generator,
) -> FloatArray:
    """Counts of shape (draws, slice, given, true)."""
    key = given if part is None else part.astype(np.intp) * shape[1] + given
    tables = beliefs.tabulate([key], shape[0] * shape[1], rng)
    return tables.reshape(len(tables), *shape, -1)


def _by_chain(draws: FloatArray, chains: int) -> FloatArray:
    return draws.reshape(chains, -1, *draws.shape[1:])


def _with_slices(posterior: xr.Dataset, data: Data, tables: FloatArray | None) -> xr.Dataset:
    shares: Mapping[str, str] = {"mean_grade": "prevalence"}
    if tables is not None and data.slices is not None:
        true, right = tables[..., 0, :], tables[..., 1, :].sum(axis=-1)
        sizes = true.sum(axis=-1) + 1e-300
        posterior = posterior.assign(
            prevalence_by=((*DRAW_DIMS, "slice", "true"), true / sizes[..., None]),
            noise_rate_by=((*DRAW_DIMS, "slice"), np.maximum(1 - right / sizes, 0)),
        ).assign_coords(slice=np.array(list(data.slices)))
        shares = {**shares, "mean_grade_by": "prevalence_by"}
    if data.grades is None:
        return posterior
    grades = data.grades[: posterior.sizes["true"]]
    return posterior.assign({name: mean_grade(posterior[v], grades) for name, v in shares.items()})


def with_remaining(posterior: xr.Dataset, data: Data) -> xr.Dataset:
    """Add the share of all labels that will still be wrong once the verified ones are fixed."""
    rows = data.rows
    found = rows.sizes @ ((rows.verified != UNVERIFIED) & (rows.verified != rows.given))
    remaining = (posterior["noise_rate"] - float(found / rows.sizes.sum())).clip(min=0)
    return posterior.assign(remaining_noise_rate=remaining)


def mean_grade(shares: xr.DataArray, grades: FloatArray) -> xr.DataArray:
    """The mean over the dimension ``true``, among the classes that are grades."""
    graded = shares.isel(true=~np.isnan(grades))
    values = xr.DataArray(grades[~np.isnan(grades)], dims="true")
    return (graded * values).sum("true") / (graded.sum("true") + 1e-300)
