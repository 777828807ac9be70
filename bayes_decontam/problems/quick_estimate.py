"""The point estimate of Π alone, straight from scores."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam._base.limits import MANY_CLASSES, check_matrix
from bayes_decontam._base.verdicts import Verdict, warn_of_failures
from bayes_decontam.cells.calibration import Calibration
from bayes_decontam.cells.ladders import (
    count_cells,
    cut_ladders,
    rung_edges,
    rung_scores,
    whole_rows,
)
from bayes_decontam.cells.ranking import Ranking, best_refit, heavily_chained
from bayes_decontam.cells.reduction import weighting_effect
from bayes_decontam.cells.score_checks import (
    class_size_verdict,
    evenly_by_label,
    handfuls,
    score_verdicts,
)
from bayes_decontam.estimate.kappa import invertible_estimate, point_estimate
from bayes_decontam.estimate.recoverability import rejects_recoverability
from bayes_decontam.inputs.containers import row_chunks
from bayes_decontam.inputs.index import RowIndex
from bayes_decontam.inputs.scores import encode_scored_labels, read_scores
from bayes_decontam.inputs.weights import Weights, weights_of_labels

_SAMPLED_ROWS = 2000


def estimate_pi(
    labels: Any,
    *,
    scores: Any,
    classes: Any = None,
    sample_weight: Any = None,
    frequencies: Any = None,
) -> xr.Dataset:
    """Estimate Π in milliseconds, with no sampling and no interval.

    This is the estimator of `Fit.point_estimate`, on cells that are quicker to cut: the scores
    are calibrated and checked on a sample of the rows, and ranked as they are. It presumes that
    rows are independent and that Π is recoverable. If the data reject that, as they do for flips
    between pairs of classes, it warns, and reads a rougher ``pi`` off the surest rows; that
    ``pi`` no longer follows from ``kappa`` and ``nu``.

    Parameters
    ----------
    labels, scores, classes, sample_weight, frequencies
        As for `prepare`, but for mappings of labels and Dask collections.

    Returns
    -------
    xarray.Dataset
        ``pi[given, true]``, ``kappa[given]``, ``nu[given, other]`` and the 95% bound
        ``kappa_upper[given]``. Its attributes ``failed_checks`` and ``notes`` hold a line each
        for what was found. If the scores have no signal or are out of order, the estimates are
        NaN and the bound is 1.

    Warns
    -----
    DecontaminationWarning
        For each check that fails.

    Examples
    --------
    >>> sim = bd.simulate(random_seed=0)
    >>> bd.estimate_pi(sim.labels, scores=sim.scores)["pi"]
    """
    encoded = encode_scored_labels(labels, scores, classes)
    given, names = encoded.given, encoded.classes
    check_matrix(len(names), "estimate_pi", "Use decontaminate.")
    index = RowIndex.of((labels, scores), encoded.n_rows, encoded.labelled)
    scores = read_scores(scores, names, index)
    weights = weights_of_labels(encoded, index, sample_weight, frequencies)

    kept = np.arange(len(given)) if weights is None else weights.sample(given)
    kept = kept[evenly_by_label(given[kept], len(names), _SAMPLED_ROWS)]
    sample = scores[kept], given[kept]
    calibration = Calibration.fit(*sample)
    sizes = np.bincount(given[kept], minlength=len(names))
    handful = handfuls(sizes)
    plain = Ranking.plain((sizes + 0.5) / (sizes + 0.5).sum(), handful)
    count = partial(_counts, scores, given, calibration, weights)
    counts = count(plain)
    signal, order, out_of_sample = score_verdicts(
        *sample, names, calibration, 1.0, cross_fitted=False
    )
    usable = signal.ok and order.ok
    testable = usable and len(names) <= MANY_CLASSES
    rejected = testable and rejects_recoverability(counts)
    chained = testable and heavily_chained(counts)
    if rejected or chained:
        # Under pair flips a label's score peaks between two classes.
        _, refitted = best_refit(count, calibration(sample[0]), sample[1], handful, chained=chained)
        rejected = rejected or rejects_recoverability(refitted)
    verdicts = [
        signal,
        order,
        out_of_sample,
        class_size_verdict(counts.sum(axis=(0, 1)), names, 1.0),
        _recoverability_verdict(len(names), rejected=rejected),
        *encoded.findings,
    ]
    warn_of_failures(verdicts)
    estimate = point_estimate(counts, names)
    if not usable:
        estimate = xr.full_like(estimate, np.nan)
        estimate["kappa_upper"][:] = 1
    if rejected:
        estimate["pi"][:] = invertible_estimate(refitted)
    for attribute, status in {"failed_checks": "fail", "notes": "note"}.items():
        estimate.attrs[attribute] = "\n".join(str(v) for v in verdicts if v.status == status)
    return estimate


def _counts(
    scores: FloatArray,
    given: IntArray,
    calibration: Calibration,
    weights: Weights | None,
    ranking: Ranking,
) -> IntArray:
    """Count independent rows by cell, with a `ranking` of the calibrated scores."""
    n_classes = scores.shape[1]
    # Calibrating and ranking are both linear in the log scores, so one pass does both.
    offset = ranking.weights @ calibration.bias + ranking.offset
    ranking = Ranking(calibration.power * ranking.weights, offset)
    ladder, height = np.empty(len(given), np.int16), np.empty(len(given), np.float32)
    for rows in row_chunks(*scores.shape):
        floored = np.maximum(scores[rows], calibration.floor, out=scores[rows])
        ladder[rows], height[rows] = ranking(floored)
    mass = None if weights is None else weights.mass
    edges = rung_edges((len(given) if weights is None else weights.effective_size) / n_classes)
    _, rung = cut_ladders(ladder, height, n_classes, edges, mass)
    shape = (n_classes, len(edges) + 1, n_classes)
    if weights is None:
        return count_cells(ladder, rung, given, shape)
    effect = weighting_effect(weights, given, ladder, rung_scores(edges)[rung])
    return whole_rows(count_cells(ladder, rung, given, shape, weights.mass / effect))


def _recoverability_verdict(n_classes: int, *, rejected: bool) -> Verdict:
    name, remedy = "recoverability", "Use decontaminate, which allows for any invertible Π."
    if n_classes > MANY_CLASSES:
        message = (
            f"With more than {MANY_CLASSES} classes Π is seldom recoverable, which this estimate "
            "presumes, and that cannot be tested."
        )
        return Verdict(name, "fail", message, remedy)
    if rejected:
        message = (
            "The data reject that Π is recoverable, as they do for flips between pairs of classes. "
            "κ and ν then misstate the noise, and Π is only read off the surest rows."
        )
        return Verdict(name, "fail", message, remedy)
    return Verdict(name, "pass", "The data do not reject that Π is recoverable.")
