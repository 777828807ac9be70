"""The main job: from labels to a `Fit`, in one call or from a PyMC model."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_decontam.arrays import Seed, integer_seed
from bayes_decontam.assumptions import Assumptions, Noise, Support, check_options
from bayes_decontam.data import Data
from bayes_decontam.fit import Fit
from bayes_decontam.inference import Sampling, sample_built_in, sample_own
from bayes_decontam.preparation import prepare
from bayes_decontam.priors import Prior
from bayes_decontam.quantities import flat
from bayes_decontam.sampling.settings import DRAWS
from bayes_decontam.verdicts import InputError, Verdict

if TYPE_CHECKING:
    import pymc as pm


def decontaminate(
    labels: Any,
    *,
    features: Any = None,
    scores: Any = None,
    estimator: Any = None,
    groups: Any = None,
    classes: Any = None,
    predictions: Any = None,
    support: Support = "auto",
    noise: Noise = "auto",
    verified: Any = None,
    pure: Any = None,
    prior: Prior | None = None,
    draws: int = DRAWS,
    chains: int = 2,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> Fit:
    """Infer how each label is contaminated, from the labels and either features or scores.

    Parameters
    ----------
    labels : array-like of shape (rows,), or mapping of label to features
        The given labels. Blank ones are left out.
    features : array, sparse matrix or DataFrame of shape (rows, features), optional
        A scorer is cross-fitted on them.
    scores : array or DataFrame of shape (rows, classes), optional
        Out-of-sample probabilities of the given label. An array's columns are in the order of
        `classes`, and a DataFrame's are matched by name. A Parquet file, a memory-mapped array
        or a Dask collection is read in chunks.
    estimator : scikit-learn classifier, optional
        The scorer to cross-fit in place of the default.
    groups : array-like of shape (rows,), optional
        Rows of one group share a fold, and are not counted as independent.
    classes : sequence, optional
        The classes in order; by default sorted.
    predictions : mapping of name to array-like of shape (rows,), optional
        Classifiers' out-of-sample predictions, for audits and `Fit.label_issues` to use, and
        for `Fit.evaluate` and `Fit.compare` by default.
    support : {"auto", "recoverable", "invertible"}, default "auto"
        Where the prior on Π lies. "auto" is recoverable unless the data reject that.
    noise : {"auto", "class-conditional", "hard-cases"}, default "auto"
        Whether wrong labels depend on the true class alone, or may be commoner on hard rows.
        "auto" is hard-cases when there are verified rows.
    verified : mapping or Series of row to true class, optional
        A row is an index label for pandas input, and a position otherwise.
    pure : label or sequence of labels, optional
        Labels known to hold no contamination.
    prior : Prior, optional
    draws, chains : int, default 750 and 2
        Posterior draws in each chain, and chains.
    random_seed : int or numpy.random.Generator, optional
    progressbar : bool, default True
        Progress shows in notebooks and terminals only.

    Returns
    -------
    Fit

    Warns
    -----
    DecontaminationWarning
        For each check that fails; see `Fit.check`.

    References
    ----------
    Blanchard and Scott, "Decontamination of mutually contaminated models", AISTATS 2014.

    Examples
    --------
    >>> sim = bd.simulate(random_seed=0)
    >>> fit = bd.decontaminate(sim.labels, scores=sim.scores, random_seed=0)
    >>> fit.summary().loc["noise_rate", ["lower", "upper"]]
    """
    check_options(support, noise, prior)
    sampling = Sampling(draws, chains, integer_seed(random_seed))
    data = prepare(
        labels,
        features=features,
        scores=scores,
        estimator=estimator,
        groups=groups,
        classes=classes,
        predictions=predictions,
        verified=verified,
        random_seed=random_seed,
        progressbar=progressbar,
    )
    assumptions = Assumptions.resolve(data, support=support, noise=noise, pure=pure, prior=prior)
    sampled = sample_built_in(data, assumptions, sampling, progressbar)
    return Fit.from_sampled(data, assumptions, sampling, sampled)


def sample(
    model: pm.Model,
    data: Data,
    *,
    noise: Noise | None = None,
    draws: int = DRAWS,
    chains: int = 2,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> Fit:
    """Sample a model from `build_model`, or your own, and return the usual result.

    Parameters
    ----------
    model : pymc.Model
        It must be continuous, and define ``pi`` (given, true), ``impurity`` (ladder, rung) and
        ``spill`` (ladder, true), as the functions in `bayes_decontam.blocks` do.
    data : Data
        What the model was built from.
    noise : {"auto", "class-conditional", "hard-cases"}, optional
        By default what `build_model` was told, or "auto" for your own model.
    draws, chains, random_seed, progressbar
        As for `decontaminate`.

    Returns
    -------
    Fit
        Its class-conditional posterior also holds the model's other variables.
    """
    sampling = Sampling(draws, chains, integer_seed(random_seed), own_model=True)
    assumptions = getattr(model, "assumptions", None) or replace(
        Assumptions.resolve(data),
        support="custom",
        support_verdict=Verdict("recoverability", "note", "The prior on Π is the model's own."),
    )
    if noise is not None:
        check_options("auto", noise, None)
        assumptions = replace(assumptions, noise=noise)
    in_likelihood = bool(data.n_verified) and assumptions.noise_for(data) == "class-conditional"
    if in_likelihood != ("verified" in model.named_vars):
        raise InputError(
            "Verified rows belong in the model's likelihood under noise='class-conditional', and "
            "only then. Give build_model the same noise, or use blocks.observe_verified."
        )
    sampled = sample_own(model, data, sampling, progressbar)
    # The draws show which labels a model holds to be pure, however it was written.
    pure = np.diagonal(flat(sampled["prior"]["pi"]), axis1=1, axis2=2).min(axis=0) > 1 - 1e-12
    assumptions = replace(assumptions, pure=pure)
    assumptions.check_verified(data)
    return Fit.from_sampled(data, assumptions, sampling, sampled)
