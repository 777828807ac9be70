"""The entry point for crowds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from scipy import sparse

from bayes_decontam._base.arrays import FloatArray, Seed, integer_seed, normalise, own_rng, softmax
from bayes_decontam._base.verdicts import Verdict, require_one_of
from bayes_decontam.data.additions import pairing_findings, with_order
from bayes_decontam.data.picking import Picked, check_picked
from bayes_decontam.inputs.answers import Crowd, read_answers
from bayes_decontam.model.assumptions import ASSUMPTIONS, Noise
from bayes_decontam.problems.crowds.checks import (
    identification_verdict,
    independence_verdict,
    people_misfit,
    rules_misfit,
)
from bayes_decontam.problems.crowds.rules import vote_of_rules
from bayes_decontam.problems.weak.first_stage import (
    check_storage,
    class_probabilities,
    draw_prevalence,
    for_truth_model,
    thin,
)
from bayes_decontam.problems.weak.scoring import Scoring, score_rows
from bayes_decontam.results.crowd import CrowdFit as CrowdFit
from bayes_decontam.sampling.diagnostics import convergence_verdict
from bayes_decontam.sampling.inference import Sampling
from bayes_decontam.sampling.quantities import DRAW_DIMS, flat

_ROUNDS = 3


def decontaminate_crowd(
    answers: Any,
    *,
    features: Any = None,
    scores: Any = None,
    columns: Sequence[Any] | None = None,
    estimator: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    frequencies: Any = None,
    classes: Any = None,
    ordered: Any = False,
    verified: Any = None,
    picked: Picked = "auto",
    noise: Noise = "auto",
    draws: int = 500,
    chains: int = 2,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> CrowdFit:
    """Find each annotator's noise matrix and each row's class.

    The crowd model assumes that, given a row's true class, its answers are independent of each
    other and of its features, and that the typical annotator is better than chance. With features
    or scores one answer a row is enough; without them, some rows need three. An annotator that
    names one class or abstains is a rule, whose firing is the evidence.

    Annotators do share mistakes, so that model is only the first stage, and the answer is the
    truth model's, which allows for those. Verified rows narrow it.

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
    groups, sample_weight, frequencies
        As for `decontaminate`.
    classes : sequence, optional
        The class names, in the order of the columns of array scores. Sorted by default.
    ordered : bool or sequence, default False
        Whether the classes are grades, or the grades from lowest to highest.
    verified : mapping or Series of row to true class, optional
        Gold questions, or the rows of an audit.
    picked : {"auto", "random", "evidence", "true-class"}, default "auto"
        How they were chosen, as for `Fit.update`.
    noise : {"auto", "class-conditional", "hard-cases"}, default "auto"
        "class-conditional" makes the crowd model the whole answer, which is
        sharp, and holds only if its assumptions do. The others give the truth model's.
    draws, chains, random_seed, progressbar
        As for `decontaminate`, but `draws` is 500 by default.

    Returns
    -------
    CrowdFit

    Examples
    --------
    >>> fit = decontaminate_crowd(answers, features=X)  # doctest: +SKIP
    >>> fit.idata["posterior"]["theta"].sel(annotator="ann")  # doctest: +SKIP
    """
    require_one_of("noise", noise, ("auto", *ASSUMPTIONS))
    check_picked(picked)
    crowd = read_answers(
        answers,
        columns=columns,
        classes=classes,
        others=(features, scores),
        sample_weight=sample_weight,
        frequencies=frequencies,
    )
    n_annotators, n_classes = len(crowd.annotators), len(crowd.classes)
    check_storage(
        n_annotators * n_classes**2,
        draws,
        chains,
        f"The noise matrices of {n_annotators:,} annotators and {n_classes} classes",
        "merge rare classes, or give the annotators with the fewest answers one name",
    )
    sampling, rng = Sampling(draws, chains, integer_seed(random_seed)), own_rng(random_seed)
    scoring = score_rows(
        crowd,
        features=features,
        scores=scores,
        estimator=estimator,
        groups=groups,
        classes=classes,
        rounds=_ROUNDS,
        random_seed=rng,
        progressbar=progressbar,
    )

    from bayes_decontam.model.crowds import build_crowd_model
    from bayes_decontam.sampling.nuts import sample_model

    model = build_crowd_model(crowd, scoring.ladders, design_effect=scoring.design_effect)
    idata = sample_model(
        model, draws=draws, chains=chains, random_seed=rng, progressbar=progressbar
    )
    verdicts = (*_complete(idata, crowd, scoring, rng), *scoring.findings, *crowd.findings)
    probabilities = _row_probabilities(thin(idata["posterior"].to_dataset()), crowd, scoring)
    data = for_truth_model(crowd, scoring, probabilities, groups, verified, picked)
    data = with_order(data, None, ordered)
    paired = {"groups": groups, "sample_weight": sample_weight, "frequencies": frequencies}
    verdicts += (
        *pairing_findings(data, answers, scores if features is None else features, paired),
    )
    return CrowdFit.from_sampled(idata, verdicts, data, sampling, progressbar, noise)


def _complete(
    idata: xr.DataTree, crowd: Crowd, scoring: Scoring, rng: np.random.Generator
) -> list[Verdict]:
    """Add the quantities that need the cells' shares, on which the model itself conditions."""
    posterior, ladders = idata["posterior"].to_dataset(), scoring.ladders
    counts = np.ones(1) if ladders is None else ladders.cell_counts / scoring.design_effect
    by_cell = class_probabilities(posterior, ladders, by_row=False)
    prevalence = draw_prevalence(posterior, counts, by_cell, rng)
    right = np.zeros((*prevalence.shape[:2], len(crowd.annotators)))
    if not crowd.is_rule.all():
        theta = posterior["theta"].to_numpy()
        right[..., ~crowd.is_rule] = np.einsum("cdatt,cdt->cda", theta, prevalence)
    if crowd.is_rule.any():
        posterior, right[..., crowd.is_rule] = _with_rules(posterior, crowd, prevalence)
    noise_rate = 1 - np.average(right, axis=2, weights=crowd.answer_counts)
    posterior = posterior.assign(
        prevalence=prevalence,
        accuracy=(("chain", "draw", "annotator"), right),
        noise_rate=(("chain", "draw"), noise_rate),
    )
    idata["posterior"] = posterior
    idata["constant_data"] = xr.Dataset(
        {"answers": ("annotator", crowd.answer_counts.round().astype(int))},
        {"annotator": posterior["annotator"]},
    )
    few, effect = thin(posterior), scoring.design_effect
    return [
        convergence_verdict(idata, ["noise_rate", "prevalence", "accuracy"]),
        identification_verdict(crowd, ladders),
        independence_verdict(
            people_misfit(few, crowd, ladders, effect), rules_misfit(few, crowd, effect)
        ),
    ]


def _with_rules(
    posterior: xr.Dataset, crowd: Crowd, prevalence: xr.DataArray
) -> tuple[xr.Dataset, FloatArray]:
    """The posterior with the rules among the annotators, and the share of their right answers."""
    firing, own = posterior["firing"].to_numpy(), np.eye(len(crowd.classes))[crowd.rule_classes]
    fired = firing * prevalence.to_numpy()[:, :, None]
    if crowd.lacks_silent_rows:
        fired /= 1 - np.prod(1 - firing, axis=2, keepdims=True)
    theta = np.zeros((*firing.shape[:2], len(crowd.annotators), *own.shape[1:] * 2))
    theta[:, :, crowd.is_rule] = own[:, None]
    if crowd.is_rule.all():
        typical = np.einsum("cdrt,rg->cdtg", firing, own)
        posterior["typical_theta"] = (*DRAW_DIMS, "true", "given"), normalise(typical)
    else:
        theta[:, :, ~crowd.is_rule] = posterior["theta"]
    names = {"annotator": crowd.annotators.to_numpy(), "given": posterior["true"].to_numpy()}
    posterior = posterior.drop_dims("annotator", errors="ignore").assign_coords(names)
    posterior["theta"] = (*DRAW_DIMS, "annotator", "true", "given"), theta
    return posterior, (fired * own).sum(axis=3) / fired.sum(axis=3)


def _row_probabilities(posterior: xr.Dataset, crowd: Crowd, scoring: Scoring) -> FloatArray:
    """P(true | answers, scores), as a mean over the draws."""
    misfit = rules_misfit(posterior, crowd, scoring.design_effect)
    if misfit and misfit.size > 1:
        return vote_of_rules(crowd, scoring.ladders)
    total = np.zeros(crowd.support.shape)
    by_scores = class_probabilities(posterior, scoring.ladders, by_row=True)
    thetas, is_rule = flat(posterior["theta"]), crowd.is_rule
    firings = flat(posterior["firing"]) if is_rule.any() else thetas[:, :0, 0]
    (row, annotator, given), n_classes = crowd.votes.answers, len(crowd.classes)
    shape = len(crowd.index.names), len(crowd.annotators) * n_classes
    said = sparse.csr_array((np.ones(len(row)), (row, annotator * n_classes + given)), shape)
    for theta, firing, prior in zip(thetas, firings, by_scores, strict=True):
        log_theta, quiet = np.log(theta + 1e-300), np.log1p(1e-12 - firing)
        log_theta[is_rule] = (np.log(firing + 1e-300) - quiet)[..., None]
        silence = quiet.sum(axis=0)
        if crowd.lacks_silent_rows:
            silence -= np.log(-np.expm1(silence))
        from_answers = said @ log_theta.transpose(0, 2, 1).reshape(-1, n_classes)
        total += softmax(np.log(prior) + silence + from_answers, axis=1)
    return total / len(thetas)
