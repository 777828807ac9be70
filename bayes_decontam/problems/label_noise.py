"""The main job: from labels to a `Fit`."""

from typing import Any

from bayes_decontam._base.arrays import Seed, integer_seed
from bayes_decontam._base.limits import check_draws
from bayes_decontam.data.mending import without_doubt_of_mending
from bayes_decontam.data.picking import Picked, check_picked, with_picking
from bayes_decontam.data.preparation import prepare
from bayes_decontam.model.assumptions import Assumptions, Noise, Support, check_options
from bayes_decontam.model.priors import Prior
from bayes_decontam.results.fit import Fit
from bayes_decontam.sampling.inference import Sampling, sample_built_in
from bayes_decontam.sampling.settings import DRAWS
from bayes_decontam.truth.margins import check_size


def decontaminate(
    labels: Any,
    *,
    features: Any = None,
    scores: Any = None,
    votes: Any = None,
    ratings: Any = None,
    pairs: Any = None,
    by: Any = None,
    ordered: Any = None,
    estimator: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    frequencies: Any = None,
    classes: Any = None,
    predictions: Any = None,
    support: Support = "auto",
    noise: Noise = "auto",
    verified: Any = None,
    picked: Picked = "auto",
    pure: Any = None,
    prior: Prior | None = None,
    draws: int = DRAWS,
    chains: int = 2,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> Fit:
    """Infer how each label is contaminated, from the labels and all else that is known of the rows.

    Features, scores, votes and verified rows each narrow the answer. With none, it is the prior.

    Parameters
    ----------
    labels : array-like of shape (rows,), or mapping of label to features
        The given labels. Blank ones are left out. With a mapping, `by`, `sample_weight` and
        `frequencies` may be mappings too. Without features or scores, they may be a judge's scores
        such as 0 to 1, or None if there are `ratings`.
    features : array, sparse matrix or DataFrame of shape (rows, features), optional
        A scorer is cross-fitted on them.
    scores : array or DataFrame of shape (rows, classes), optional
        Out-of-sample probabilities of the given label. An array's columns are in the order of
        `classes`, and a DataFrame's are matched by name. A Parquet file, a memory-mapped array
        or a Dask collection is read in chunks. With Dask scores, or Dask labels and no scores,
        `votes`, `by`, `predictions` and `verified` may be Dask collections too.
        A sparse matrix may hold only each row's top probabilities; what they leave over is shared
        evenly among the other classes.
    votes : DataFrame or array of shape (rows, labellers), optional
        Other labellers' answers, in the labels' own names and missing where there is none: people,
        judges or rules. Or a long table with the columns ``row``, ``annotator`` and ``answer``.
        It does not repeat `labels`.
    ratings : DataFrame or array of shape (rows, judges), optional
        Numbers from judges or metrics, on any scale and with gaps. Without labels, the verified
        rows say what is measured: a class, a grade, or a number, which gives ``mean_grade``.
    pairs : DataFrame or array of shape (rows, 2), optional
        The two systems of each verdict, which is "first", "second" or "tie". The posterior then
        holds ``win_rate``, ``strength`` and ``first_place_bias``. With `groups` as the question,
        both orders of a pair are one row.
    by : array-like of shape (rows,), optional
        Each row's slice, such as the system that was judged. The posterior then holds
        ``prevalence_by`` and ``noise_rate_by``, partly pooled. Where the labels were sampled
        unevenly across the slices, as under drifting run conditions, like is compared with like.
    ordered : bool or sequence, optional
        Whether the classes are grades, or the grades from lowest to highest. By default an ordered
        categorical is, and so are numbers with halves, and 3 to 11 whole numbers in a row unless
        they start at 0. The posterior then holds ``mean_grade``.
    estimator : scikit-learn classifier, optional
        The scorer to cross-fit in place of the default.
    groups : array-like of shape (rows,), optional
        Rows of one group share a fold, and are not counted as independent.
    sample_weight : array-like of shape (rows,), optional
        Event weights, such as those of a simulation. Their scale does not matter.
    frequencies : array-like of shape (rows,), optional
        How many independent rows each line stands for, as in a histogram.
    classes : sequence, optional
        The classes in order; by default sorted.
    predictions : mapping of name to array-like of shape (rows,), optional
        Classifiers' out-of-sample classes or probabilities, for audits and `Fit.label_issues` to
        use, and for `Fit.evaluate` and `Fit.compare` by default. At most 30.
    support : {"auto", "recoverable", "invertible"}, default "auto"
        Where the prior on Π lies. "auto" is recoverable unless the data reject that.
    noise : {"auto", "class-conditional", "hard-cases"}, default "auto"
        Whether wrong labels depend on the true class alone, or may be commoner on hard rows.
        "auto" is "hard-cases": the truth model, which rests on Blanchard and Scott's but allows
        for both. "class-conditional" makes theirs the whole answer, which is much sharper, and
        holds only if the errors ignore the features, as those of an impure source do.
    verified : mapping or Series of row to true class, or DataFrame, optional
        A row is an index label for pandas input, and a position otherwise. A class that no
        row was given becomes a true class. A DataFrame has a column for each checker, or the
        columns ``row``, ``true`` and perhaps ``checker``. Once a row has two answers, the model
        allows for the checkers' errors. A column ``given`` has the labels as they were when
        checked, and these take the place of any that were mended since.
    picked : {"auto", "random", "evidence", "true-class"}, default "auto"
        How the verified rows were chosen: at random; by labels, scores or all else that the fit
        sees, as an audit plan does; or so many of each true class. With "auto", the interval spans
        the readings that fit if the rows look unlike a random sample, or all agree with their
        labels as mended rows would.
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
    check_picked(picked)
    sampling = Sampling(draws, chains, integer_seed(random_seed))
    data = prepare(
        labels,
        features=features,
        scores=scores,
        votes=votes,
        ratings=ratings,
        pairs=pairs,
        by=by,
        ordered=ordered,
        estimator=estimator,
        groups=groups,
        sample_weight=sample_weight,
        frequencies=frequencies,
        classes=classes,
        predictions=predictions,
        verified=verified,
        random_seed=random_seed,
        progressbar=progressbar,
    )
    # The class-conditional model takes verified rows at face value, or refuses them.
    picked = "evidence" if (noise, picked) == ("class-conditional", "auto") else picked
    data = without_doubt_of_mending(with_picking(data, picked, verified=verified), verified)
    check_draws(draws * chains, len(data.classes))
    check_size(data)
    assumptions = Assumptions.resolve(data, support=support, noise=noise, pure=pure, prior=prior)
    sampled = sample_built_in(data, assumptions, sampling, progressbar) if data.scored else {}
    return Fit.from_sampled(data, assumptions, sampling, sampled, progressbar=progressbar)
