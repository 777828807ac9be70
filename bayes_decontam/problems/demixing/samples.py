"""Demixing samples of rows."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_decontam._base.arrays import FloatArray, IntArray, Seed, own_rng
from bayes_decontam._base.verdicts import warn_of_failures
from bayes_decontam.cells.ladders import rung_edges
from bayes_decontam.data.preparation import prepare
from bayes_decontam.data.sample import require_every_row
from bayes_decontam.problems.demixing import checks, simplex
from bayes_decontam.problems.demixing.posterior import composition, sample_ladders
from bayes_decontam.results.demixing import Demixing as Demixing
from bayes_decontam.sampling.diagnostics import convergence_verdict
from bayes_decontam.sampling.quantities import flat
from bayes_decontam.sampling.settings import check_sizes

_REGIONS_PER_SAMPLE = 4
_ROWS_PER_REGION = 100


def demix(
    mixture_ids: Any,
    *,
    n_classes: int,
    features: Any = None,
    scores: Any = None,
    estimator: Any = None,
    groups: Any = None,
    draws: int = 1000,
    chains: int = 2,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> Demixing:
    """Recover the classes, up to order, from unlabelled samples that mix them differently.

    No sample has to be nearly pure. Each class must be the same in every sample, and have a
    region of the features to itself; the matrix of shares must have rank `n_classes`
    (Katz-Samuels, Blanchard and Scott, 2019).

    Parameters
    ----------
    mixture_ids : array of shape (rows,), or mapping
        The sample that each row came from; or a mapping from a sample's name to its features.
    n_classes : int
        At least 2, and at most the number of samples.
    features : array, sparse matrix or DataFrame of shape (rows, features), optional
    scores : array or DataFrame of shape (rows, samples), optional
        In place of features, out-of-sample probabilities of the sample. An array's columns are
        in the sorted order of the samples' names; a DataFrame's match by name.
    estimator : scikit-learn classifier, optional
        Is cross-fitted to predict the sample from the features.
    groups : array of shape (rows,), optional
        Rows of one group, such as a subject, share a fold and count as dependent.
    draws, chains : int
    random_seed : int, Generator or RandomState, optional
    progressbar : bool

    Returns
    -------
    Demixing

    Raises
    ------
    InputError
        If there are more classes than samples, or the samples cannot be told apart.
    """
    check_sizes(draws, chains)
    rng = own_rng(random_seed)
    data = prepare(
        mixture_ids,
        features=features,
        scores=scores,
        estimator=estimator,
        groups=groups,
        random_seed=rng,
        progressbar=progressbar,
    )
    rows, n_samples = require_every_row(data, "demix"), len(data.classes)
    n_classes = checks.read_class_count(n_classes, "n_classes", n_samples, "samples")

    def tally(region: IntArray, n_regions: int) -> FloatArray:
        counts = np.bincount(region * n_samples + rows.given, minlength=n_regions * n_samples)
        return counts.reshape(n_regions, n_samples) / data.design_effect

    points = simplex.as_points(rows.scores)
    n_regions = min(_REGIONS_PER_SAMPLE * n_samples, len(points) // _ROWS_PER_REGION)
    regions = simplex.cluster_centres(points, max(n_regions, n_classes + 1), rng)
    found = checks.distinct_mixtures(tally(simplex.nearest(points, regions), len(regions)))

    edges = rung_edges(len(points) / n_classes)
    cell = simplex.place(simplex.class_coordinates(points, n_classes, rng), edges)
    counts = tally(cell, n_classes * (len(edges) + 1)).reshape(n_classes, -1, n_samples)
    verdicts = [
        checks.mixtures_verdict(found, n_classes, "n_classes", "samples"),
        checks.class_count_verdict(found, n_classes),
    ]
    idata = sample_ladders(
        counts,
        simplex.rung_scores(edges),
        data.classes,
        draws=draws,
        chains=chains,
        rng=rng,
        progressbar=progressbar,
    )
    verdicts += [
        convergence_verdict(idata, ["pi"]),
        checks.irreducibility_verdict(idata["posterior"].to_dataset(), "class", "rows"),
        *data.findings,
    ]
    warn_of_failures(verdicts)
    probabilities = _class_probabilities(idata["posterior"].to_dataset())[cell, rows.given]
    names = rows.index.labelled_names, pd.RangeIndex(n_classes, name="true")
    return Demixing(idata, tuple(verdicts), pd.DataFrame(probabilities, *names))


def _class_probabilities(posterior: xr.Dataset) -> FloatArray:
    """The posterior mean of P(class | cell, sample), with shape (cell, sample, class)."""
    theta = flat(posterior["theta"])
    by_cell = composition(posterior).reshape(len(theta), -1, theta.shape[1])
    total = np.zeros((by_cell.shape[1], theta.shape[2], theta.shape[1]))
    for mixed, profiles in zip(by_cell, theta, strict=True):
        joint = mixed[:, None, :] * profiles.T
        total += joint / joint.sum(axis=-1, keepdims=True)
    return total / len(theta)
