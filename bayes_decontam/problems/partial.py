"""The entry point for partial labels."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_decontam._base.arrays import FloatArray, Seed, integer_seed, normalise, own_rng, softmax
from bayes_decontam._base.verdicts import InputError, Verdict, listing, require_one_of
from bayes_decontam.cells.weak import Ladders
from bayes_decontam.data.picking import Picked, check_picked
from bayes_decontam.inputs.candidates import RARE_SETS, Candidates, read_candidates
from bayes_decontam.inputs.pairing import pairing_verdicts
from bayes_decontam.model.assumptions import ASSUMPTIONS, Noise
from bayes_decontam.problems.weak.first_stage import (
    check_storage,
    class_probabilities,
    draw_prevalence,
    for_truth_model,
    thin,
)
from bayes_decontam.problems.weak.scoring import Scoring, score_rows
from bayes_decontam.results.partial import PartialFit as PartialFit
from bayes_decontam.sampling.diagnostics import convergence_verdict
from bayes_decontam.sampling.inference import Sampling
from bayes_decontam.sampling.quantities import flat

_ROUNDS = 20
# Each fold's candidates shape the other folds' scores, so chance in them can count up to twice.
# In simulations the squared errors are this much larger than with scores from other rows.
_SELF_TRAINING_EFFECT = 1.5


def decontaminate_partial(
    candidates: Any,
    *,
    features: Any = None,
    scores: Any = None,
    estimator: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    frequencies: Any = None,
    classes: Any = None,
    verified: Any = None,
    picked: Picked = "auto",
    noise: Noise = "auto",
    draws: int = 500,
    chains: int = 2,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> PartialFit:
    """Find each row's class among its candidates, and the mixture in each candidate set.

    The rows with one candidate set are a mixture of that set's classes and of no other
    (Katz-Samuels, Blanchard and Scott, 2019). The true class must always be a candidate. The model
    of mixtures also assumes that, given the true class, the set does not depend on the features.

    False candidates are often the classes that a row resembles, so that model is only the first
    stage, and the answer is the truth model's, which allows for that. Verified rows narrow it.

    Parameters
    ----------
    candidates : sequence of collections, or boolean table of shape (rows, classes)
        The class names that each row may have, or a matrix that marks them. A DataFrame's
        columns name the classes.
    features : array, sparse matrix or DataFrame, optional
        One row for each set. Either this or `scores` is needed.
    scores : array or DataFrame of shape (rows, classes), optional
        Class probabilities from a model that never saw the row's own candidates. Columns are
        in the order of `classes`, or are matched by name.
    estimator : scikit-learn classifier, optional
        The learner to fit to the features. It does best if it takes
        ``sample_weight`` and is too smooth to learn its training rows by heart.
    groups, sample_weight, frequencies
        As for `decontaminate`.
    classes : sequence, optional
        The class names, in the order of the columns of any array. Sorted by default.
    verified : mapping or Series of row to true class, optional
        The rows of an audit. Each one's class must be among its candidates.
    picked : {"auto", "random", "evidence", "true-class"}, default "auto"
        How they were chosen, as for `Fit.update`.
    noise : {"auto", "class-conditional", "hard-cases"}, default "auto"
        "class-conditional" makes the model of mixtures the whole answer, which is
        sharp, and holds only if its assumptions do. The others give the truth model's.
    draws, chains, random_seed, progressbar
        As for `decontaminate`, but `draws` is 500 by default.

    Returns
    -------
    PartialFit

    Examples
    --------
    >>> fit = decontaminate_partial([{"cat", "dog"}, {"dog"}, ...], features=X)  # doctest: +SKIP
    >>> fit.corrected_labels()  # doctest: +SKIP
    """
    require_one_of("noise", noise, ("auto", *ASSUMPTIONS))
    check_picked(picked)
    if features is None and scores is None:
        raise InputError(
            "Candidate sets alone cannot say which candidate is right. Pass features, or "
            "out-of-sample scores."
        )
    sets = read_candidates(
        candidates,
        classes=classes,
        others=(features, scores),
        sample_weight=sample_weight,
        frequencies=frequencies,
    )
    check_storage(sets.group_members.size, draws, chains, "The mixtures", "merge rare classes")
    sampling, rng = Sampling(draws, chains, integer_seed(random_seed)), own_rng(random_seed)
    scoring = score_rows(
        sets,
        features=features,
        scores=scores,
        estimator=estimator,
        groups=groups,
        classes=classes,
        rounds=_ROUNDS,
        random_seed=rng,
        progressbar=progressbar,
    )

    from bayes_decontam.model.partial import build_partial_model
    from bayes_decontam.sampling.nuts import sample_model

    effect = scoring.design_effect * (1 if features is None else _SELF_TRAINING_EFFECT)
    model = build_partial_model(sets, scoring.ladders, design_effect=effect)
    idata = sample_model(
        model, draws=draws, chains=chains, random_seed=rng, progressbar=progressbar
    )
    verdicts = (*_complete(idata, sets, scoring, rng), *scoring.findings, *sets.findings)
    beside = {"groups": groups, "sample_weight": sample_weight, "frequencies": frequencies}
    verdicts += (*_pairing(candidates, sets, scoring, beside, features=features, scores=scores),)
    probabilities = _row_probabilities(thin(idata["posterior"].to_dataset()), sets, scoring)
    data = for_truth_model(sets, scoring, probabilities, groups, verified, picked)
    return PartialFit.from_sampled(idata, verdicts, data, sampling, progressbar, noise)


def _pairing(
    candidates: Any, sets: Candidates, scoring: Scoring, beside: dict[str, Any], **scored_by: Any
) -> list[Verdict]:
    """Judge by the sets, since the likeliest candidates follow the scores however those are paired.

    Usable scores met the right rows, and so did whatever shares their index.
    """
    usable = scoring.ladders is not None
    trusted = [candidates, *scored_by.values()] if usable else [candidates]
    borrowed = not any(isinstance(each, pd.Series | pd.DataFrame) for each in trusted)
    arguments = beside if usable else scored_by | beside
    return pairing_verdicts(arguments, sets.index, sets.row_set, borrowed=borrowed)


def _complete(
    idata: xr.DataTree, sets: Candidates, scoring: Scoring, rng: np.random.Generator
) -> list[Verdict]:
    """Add the class shares and the sets to the sampled groups, and check them."""
    posterior, counts = idata["posterior"].to_dataset(), sets.set_counts / scoring.design_effect
    prevalence = draw_prevalence(posterior, counts, _mixtures(posterior, sets), rng)
    idata["posterior"] = posterior.assign(prevalence=prevalence)
    idata["constant_data"] = xr.Dataset(
        {
            "rows": ("candidate_set", sets.group_counts.round().astype(int)),
            "members": (("candidate_set", "true"), sets.group_members),
        },
        coords=posterior["pi"].isel(chain=0, draw=0, drop=True).coords,
    )
    return [
        convergence_verdict(idata, ["pi", "prevalence"]),
        _identification_verdict(sets, scoring.ladders),
        _pooling_verdict(sets),
    ]


def _row_probabilities(posterior: xr.Dataset, sets: Candidates, scoring: Scoring) -> FloatArray:
    """P(true | set, scores) is in proportion to pi times P(scores | true)."""
    total = np.zeros((len(sets.row_set), len(sets.classes)))
    by_scores = class_probabilities(posterior, scoring.ladders, by_row=True)
    for pi, prior in zip(_mixtures(posterior, sets), by_scores, strict=True):
        mean = prior[0] if len(prior) == 1 else np.average(prior, 0, sets.weights.mass)
        total += normalise(pi[sets.row_set] * prior / mean)
    return normalise(total)


def _mixtures(posterior: xr.Dataset, sets: Candidates) -> Iterator[FloatArray]:
    """Yield pi for each draw, with a row for every distinct set, pooled or not."""
    for preference in flat(posterior["preference"]):
        yield softmax(np.where(sets.sets, preference[sets.group], -np.inf), axis=1)


def _identification_verdict(sets: Candidates, ladders: Ladders | None) -> Verdict:
    if ladders is None:
        return Verdict(
            "identification",
            "fail",
            "Without usable scores the data do not identify the mixtures, so the answer is the "
            "prior's.",
            "Pass features or scores that tell the classes apart.",
        )
    _, kind, sizes = np.unique(sets.sets, axis=1, return_inverse=True, return_counts=True)
    inseparable = sets.classes[(sizes[kind] > 1) & sets.sets.any(axis=0)]
    if len(inseparable):
        return Verdict(
            "identification",
            "fail",
            f"The classes {listing(inseparable)} are never candidates without one another, so "
            "the candidate sets cannot tell them apart.",
            "Merge them, or add rows whose sets hold one and not the other.",
        )
    return Verdict("identification", "pass", "The candidate sets tell every two classes apart.")


def _pooling_verdict(sets: Candidates) -> Verdict:
    if not sets.n_pooled:
        return Verdict("rare_sets", "pass", "Each candidate set has a mixture of its own.")
    return Verdict(
        "rare_sets",
        "note",
        f"{sets.n_pooled:,} rare sets, with {sets.group_counts[-1]:,.0f} rows in all, are pooled "
        f"as {RARE_SETS!r}. Each of those rows keeps its own candidates.",
    )
