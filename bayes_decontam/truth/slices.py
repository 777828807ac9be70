"""Slices ranked by the true share of a class, or by their true mean grade."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_decontam._base.arrays import FloatArray, own_rng
from bayes_decontam._base.grouping import cross_table
from bayes_decontam._base.verdicts import InputError, listing, require_one_of
from bayes_decontam.inputs.labels import class_position
from bayes_decontam.sampling.quantities import flat
from bayes_decontam.truth.classes import TrueClasses
from bayes_decontam.truth.evaluation import SCOPES, Scope
from bayes_decontam.truth.ranking import check_ci_prob, ranked
from bayes_decontam.truth.totals import mean_grade


def compare_slices(
    truth: TrueClasses,
    posterior: xr.Dataset,
    true_class: Any,
    *,
    scope: Scope,
    ci_prob: float,
) -> pd.DataFrame:
    """See `Fit.compare_slices`."""
    data, rows = truth.data, truth.data.rows
    check_ci_prob(ci_prob)
    require_one_of("scope", scope, SCOPES)
    if rows.slice is None or data.slices is None:
        raise InputError("This fit has no slices. Fit again with by=, one value for each row.")
    if true_class is None and data.grades is None:
        raise InputError(
            f"Name the class whose share ranks the slices, one of {listing(data.true_classes)}. "
            "To rank by mean grade, fit with ordered=True."
        )

    def measure(counts: FloatArray) -> FloatArray:
        shares = counts / counts.sum(axis=-1, keepdims=True)
        if true_class is None and data.grades is not None:
            dims = ("draw", "slice", "true")[-shares.ndim :]
            return mean_grade(xr.DataArray(shares, dims=dims), data.grades).to_numpy()
        return np.asarray(shares[..., class_position(true_class, data.true_classes, "the call")])

    shape = len(data.slices), len(data.true_classes)
    labels = cross_table(rows.slice, rows.given, shape, rows.sizes)
    sizes, rng = labels.sum(axis=1), own_rng(truth.sampling.seed)
    counts = flat(posterior["prevalence_by"]) * sizes[:, None]
    if scope == "population":
        # A Bayesian bootstrap, with a row more so that a tiny slice is not taken for certain.
        counts = rng.gamma(counts / data.design_effect + 1 / counts.shape[-1])
    names, drawn = data.slices.rename("slice"), measure(counts)
    table = ranked(drawn, measure(labels), names, noise=truth.noise, sign=1, ci_prob=ci_prob)
    verified = np.bincount(rows.slice, truth.data.verified >= 0, len(names))
    table["rows"] = pd.Series(sizes.round().astype(int), names)
    table["verified"] = pd.Series(verified.astype(int), names)
    metric = "mean grade" if true_class is None else f"share of {true_class}"
    table.attrs.update(metric=metric, scope=scope)
    return table
