"""The entry point for crowds."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import xarray as xr

from bayes_decontam._base.arrays import FloatArray, Seed, softmax
from bayes_decontam._base.verdicts import Verdict
from bayes_decontam.inputs.answers import Answers, log_evidence, read_answers
from bayes_decontam.problems.crowds.checks import (
    SHARED_ERRORS,
    identification_verdict,
    independence_verdict,
)
from bayes_decontam.problems.weak.fitting import check_storage, fit_evidence
from bayes_decontam.problems.weak.posterior import class_probabilities, draw_prevalence, thin
from bayes_decontam.problems.weak.scoring import Scoring
from bayes_decontam.results.weak import CrowdFit as CrowdFit
from bayes_decontam.sampling.diagnostics import convergence_verdict
from bayes_decontam.sampling.quantities import flat

_ROUNDS = 3


def decontaminate_crowd(
    answers: Any,
    *,
    features: Any = None,
    scores: Any = None,
    columns: Sequence[Any] | None = None,
    estimator: Any = None,
    groups: Any = None,
    classes: Any = None,
    draws: int = 500,
    chains: int = 2,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> CrowdFit:
    """Find each annotator's noise matrix and each row's class.

    The model assumes that, given a row's true class, its answers are independent of each other
    and of its features, and that the typical annotator is better than chance. With features or
    scores one answer a row is enough; without them, some rows need three.

    Parameters
    ----------
    answers : DataFrame or array
        Wide: a row for each row and a column for each annotator, with gaps as NaN, None or empty
        text, or else all as -1 beside two or more classes. Long: a line for each answer;
        see `columns`.
    features : array, sparse matrix or DataFrame, optional
        One row for each row. A long table names its rows by their pandas index, or else by
        their positions. Rows with no answer are classified from their features.
    scores : array or DataFrame of shape (rows, classes), optional
        In place of `features`: class probabilities from a model that never saw the row's own
        answers. Columns are in the order of `classes`, or are matched by name.
    columns : (row, annotator, answer), optional
        The columns of a long table. Not needed if they are called ``row``, ``annotator`` and
        ``answer``, or ``task``, ``worker`` and ``label``.
    estimator : scikit-learn classifier, optional
        The learner to fit to the features. It does best if it takes ``sample_weight``.
    groups : array of shape (rows,), optional
        Rows of one group, such as a subject, share a fold and count as dependent.
    classes : sequence, optional
        The class names, in the order of the columns of array scores. Sorted by default.
    draws, chains : int
        The draws in each chain, and the number of chains.
    random_seed : int, Generator or RandomState, optional
    progressbar : bool

    Returns
    -------
    CrowdFit

    Examples
    --------
    >>> fit = decontaminate_crowd(answers, features=X)  # doctest: +SKIP
    >>> fit.idata["posterior"]["theta"].sel(annotator="ann")  # doctest: +SKIP
    """
    table = read_answers(answers, columns=columns, classes=classes, others=(features, scores))
    n_annotators, n_classes = len(table.annotators), len(table.classes)
    check_storage(
        n_annotators * n_classes**2,
        draws,
        chains,
        f"The noise matrices of {n_annotators:,} annotators and {n_classes} classes",
        "merge rare classes, or give the annotators with the fewest answers one name",
    )
    return fit_evidence(
        CrowdFit,
        table,
        _build,
        _complete,
        _weigh,
        features=features,
        scores=scores,
        estimator=estimator,
        groups=groups,
        classes=classes,
        rounds=_ROUNDS,
        draws=draws,
        chains=chains,
        random_seed=random_seed,
        progressbar=progressbar,
    )


def _build(answers: Answers, scoring: Scoring) -> Any:
    from bayes_decontam.model.crowds import build_crowd_model

    return build_crowd_model(answers, scoring.ladders, design_effect=scoring.design_effect)


def _complete(
    idata: xr.DataTree, answers: Answers, scoring: Scoring, rng: np.random.Generator
) -> list[Verdict]:
    """Add the quantities that need the cells' shares, on which the model itself conditions."""
    posterior, ladders = idata["posterior"].to_dataset(), scoring.ladders
    counts = np.ones(1) if ladders is None else ladders.cell_counts / scoring.design_effect
    by_cell = class_probabilities(posterior, ladders, by_row=False)
    prevalence = draw_prevalence(posterior, counts, by_cell, rng)
    accuracy = np.einsum("cdatt,cdt->cda", posterior["theta"].to_numpy(), prevalence)
    noise_rate = 1 - np.average(accuracy, axis=2, weights=answers.answer_counts)
    idata["posterior"] = posterior.assign(
        prevalence=prevalence,
        accuracy=(("chain", "draw", "annotator"), accuracy),
        noise_rate=(("chain", "draw"), noise_rate),
    )
    idata["constant_data"] = xr.Dataset(
        {"answers": ("annotator", answers.answer_counts)}, {"annotator": posterior["annotator"]}
    )
    return [
        convergence_verdict(idata, ["noise_rate", "prevalence", "accuracy"]),
        identification_verdict(answers, ladders),
        independence_verdict(thin(posterior), answers, ladders, rng),
        SHARED_ERRORS,
    ]


def _weigh(
    posterior: xr.Dataset, answers: Answers, by_scores: Iterator[FloatArray]
) -> Iterator[FloatArray]:
    for theta, prior in zip(flat(posterior["theta"]), by_scores, strict=True):
        yield softmax(np.log(prior) + log_evidence(answers.matrix, np.log(theta)), axis=1)
