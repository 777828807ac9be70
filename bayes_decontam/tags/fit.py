"""From a table of tags to a `TagFit`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import BoolArray, Seed, integer_seed
from bayes_decontam._base.limits import check_draws
from bayes_decontam._base.verdicts import InputError, without_warnings
from bayes_decontam.data.additions import with_finding
from bayes_decontam.data.picking import Picked, check_picked, with_picking
from bayes_decontam.data.preparation import prepare
from bayes_decontam.inputs.columns import read_features
from bayes_decontam.inputs.pairing import pairing_verdicts
from bayes_decontam.model.assumptions import Assumptions
from bayes_decontam.results.fit import Fit
from bayes_decontam.sampling.inference import Sampling
from bayes_decontam.sampling.settings import DRAWS
from bayes_decontam.tags.checks import guess_verdicts
from bayes_decontam.tags.lifts import centred, guesses_of, lifts_of
from bayes_decontam.tags.reading import read_alike, read_tags
from bayes_decontam.tags.result import TagFit, as_answers, as_checks, with_text_of
from bayes_decontam.tags.sheets import read_answers
from bayes_decontam.tags.totals import ANSWERS

# The two-sided 1% point of the normal distribution.
_UNLIKE_RANDOM = 2.58


def decontaminate_tags(
    tags: Any,
    *,
    features: Any = None,
    scores: Any = None,
    votes: Mapping[str, Any] | None = None,
    classes: Any = None,
    verified: Any = None,
    picked: Picked = "auto",
    draws: int = DRAWS,
    chains: int = 2,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> TagFit:
    """Infer how often each tag is missed or spurious, where a row may have several.

    Parameters
    ----------
    tags : table of booleans of shape (rows, tags), or a list of tags for each row
        A row's tags may also be one text, joined by ``;``, ``|``, ``,`` or ``#``.
    features : array, sparse matrix or DataFrame of shape (rows, features), optional
        A linear model of each tag is cross-fitted on them.
    scores : array or DataFrame of shape (rows, tags), optional
        Out-of-sample probabilities or logits, with NaN for a gap. An array's columns are in the
        order of the tags, which for lists is sorted.
    votes : mapping of name to tags, optional
        Other labellers' tags of the same rows. A table may have gaps.
    classes : sequence, optional
        All the tags in order, also any that no row was given.
    verified : DataFrame, or mapping or Series of row to its true tags, optional
        A DataFrame has some of the rows and tags, and is blank where nobody checked. A list
        holds all of a row's true tags. The sheet of an audit or a review will do too.
    picked, draws, chains, random_seed, progressbar
        As for `decontaminate`.

    Returns
    -------
    TagFit

    Examples
    --------
    >>> fit = bd.decontaminate_tags([["cat"], ["cat", "dog"], []], verified={2: ["dog"]})
    >>> fit.summary(var_names="missed")
    """
    check_picked(picked)
    check_draws(draws * chains, len(ANSWERS))
    sampling = Sampling(draws, chains, integer_seed(random_seed))
    table, index = read_tags(tags, classes)
    given, names, rng = table.to_numpy(), table.columns, np.random.default_rng(sampling.seed)
    checked = pd.DataFrame() if verified is None else read_answers(verified, index, table, picked)
    if votes is not None and not isinstance(votes, Mapping):
        raise InputError("votes must map each labeller's name to its tags: {'ann': table}.")
    said = {
        name: read_alike(own, index, names, f"votes of {name}")
        for name, own in (votes or {}).items()
    }
    passed = {"features": features, "scores": scores, "votes": votes}
    if scores is not None:
        scores = read_alike(scores, index, names, "scores", scores=True)
    if features is not None:
        features = read_features(index.select(features, "features"))
    guesses = guesses_of(given, features, scores, rng)

    data = prepare(
        as_answers(given),
        classes=ANSWERS,
        votes=pd.DataFrame({name: as_answers(own) for name, own in said.items()}) if said else None,
        verified=as_checks(checked) if len(checked) else None,
    )
    # Those who copy the tags or each other are gone.
    voters = () if data.rows.votes is None else data.rows.votes.voters
    kept = [centred(own) for name, own in said.items() if str(name) in voters]
    evidence = lifts_of(given, [*guesses.values(), *kept], rng)
    rows = replace(
        data.rows,
        slice=np.tile(np.arange(len(names), dtype=np.int32), len(given)),
        ratings=np.column_stack([each.ravel() for each in evidence.values()]),
    )
    data = replace(data, rows=rows, slices=names, raters=pd.Index(list(evidence)), tagged=True)
    if picked == "auto" and len(checked) and _looks_random(given, checked):
        picked = "random"
    data = with_picking(data, picked)
    data = with_text_of(data, features, index)
    evenest = given[:, given.var(axis=0).argmax()].astype(np.intp)
    for each in *guess_verdicts(guesses, given, names), *pairing_verdicts(passed, index, evenest):
        data = with_finding(data, each)
    with without_warnings():
        assumptions = Assumptions.resolve(data)
        cells = Fit.from_sampled(data, assumptions, sampling, {}, progressbar=progressbar)
    return TagFit.of(cells, index)


def _looks_random(given: BoolArray, checked: pd.DataFrame) -> bool:
    """Judged by whole rows, since their cells would look unlike a sample too often."""
    cells, counts = checked["cell"].to_numpy(), given.sum(axis=1)
    rows = np.unique(cells // given.shape[1])
    gap = abs(counts[rows].mean() - counts.mean()) * np.sqrt(len(rows))
    differs = given.ravel()[cells] != checked["present"]
    return bool(gap <= _UNLIKE_RANDOM * counts.std() and differs.any())
