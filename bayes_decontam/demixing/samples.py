"""Demixing samples of rows."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import FloatArray, IntArray, Seed, own_rng
from bayes_decontam._base.grouping import cross_table
from bayes_decontam._base.limits import check_matrix
from bayes_decontam._base.verdicts import warn_of_failures
from bayes_decontam.cells.ladders import rung_edges
from bayes_decontam.data.sample import require_every_row
from bayes_decontam.demixing import checks, purity, simplex
from bayes_decontam.demixing.posterior import class_probabilities, sample_ladders
from bayes_decontam.demixing.ranking import place_rows
from bayes_decontam.demixing.results import Demixing
from bayes_decontam.demixing.scoring import score_samples
from bayes_decontam.sampling.diagnostics import convergence_verdict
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
    pure: Any = None,
    by: Any = None,
    sample_weight: Any = None,
    frequencies: Any = None,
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
    pure : name or sequence of names, optional
        Samples that are known to hold a single class each, such as a background run.
    by : array of shape (rows,), mapping or str, optional
        A condition that drifts between the samples. Every sample is weighted to the same mix of
        its values, and a continuous one is cut into narrow ranges.
    sample_weight : the same, optional
        Each row's weight. The scale within a sample does not matter.
    frequencies : the same, optional
        How many independent rows each line stands for, as in a histogram.

        For each of these three, a mapping goes from a sample's name to its values, and a str
        names a column of the features, which is then no feature.
    groups, draws, chains, random_seed, progressbar
        As for `decontaminate`, but `draws` is 1,000 by default.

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
    data = score_samples(
        mixture_ids,
        features,
        scores,
        {"by": by, "sample_weight": sample_weight, "frequencies": frequencies},
        estimator=estimator,
        groups=groups,
        random_seed=rng,
        progressbar=progressbar,
    )
    rows, n_samples = require_every_row(data, "demix"), len(data.classes)
    check_matrix(n_samples, "demix", "Pool some of the samples.")
    n_classes = checks.read_class_count(n_classes, "n_classes", n_samples, "samples")
    is_pure = purity.read_pure(pure, data.classes)
    worth = rows.sizes.astype(float) / data.design_effect
    found = _distinct_mixtures(rows.scores, rows.given, worth, n_classes, rng)
    checks.refuse_identical(found, "samples")
    edges = rung_edges(worth.sum() / n_classes)
    cell, counts = place_rows(rows.scores, rows.given, worth, n_classes, edges, rng)
    # The regions can find any number of mixtures, but the few ladders see a faint one sooner.
    found = max(found, checks.distinct_mixtures(counts.sum(axis=1)))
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
    posterior = idata["posterior"].to_dataset()
    if is_pure.any():
        posterior, verdict = purity.define_by_pure(posterior, is_pure)
        idata["posterior"] = posterior
        verdicts.append(verdict)
    needless = purity.needless_ladders(posterior, is_pure)
    verdicts += [
        convergence_verdict(idata, ["pi"]),
        checks.irreducibility_verdict(posterior, "class", "rows", needless),
        *data.findings,
    ]
    warn_of_failures(verdicts)
    probabilities = class_probabilities(posterior)[cell, rows.given]
    names = rows.index.labelled_names, pd.RangeIndex(n_classes, name="true")
    lines = pd.DataFrame({"cell": cell, "sample": rows.given, "worth": worth})
    return Demixing(idata, tuple(verdicts), pd.DataFrame(probabilities, *names), rows.index, lines)


def _distinct_mixtures(
    scores: FloatArray, sample: IntArray, worth: FloatArray, asked: int, rng: np.random.Generator
) -> int:
    """How many mixtures the samples show, over regions of the scores."""
    points, n_samples = simplex.as_points(scores, worth), scores.shape[1]
    n_regions = min(_REGIONS_PER_SAMPLE * n_samples, int(worth.sum() // _ROWS_PER_REGION))
    centres = simplex.cluster_centres(points, max(n_regions, asked + 1), rng, worth)
    region = simplex.nearest(points, centres)
    return checks.distinct_mixtures(cross_table(region, sample, (len(centres), n_samples), worth))
