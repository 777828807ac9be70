"""Topic modelling, as the demixing of documents."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_decontam._base.arrays import Seed, normalise, own_rng
from bayes_decontam._base.progress import progress
from bayes_decontam._base.verdicts import InputError, Verdict, listing, warn_of_failures
from bayes_decontam.demixing import checks, corners
from bayes_decontam.demixing.pooling import Pools, pool
from bayes_decontam.demixing.posterior import sample_ladders
from bayes_decontam.demixing.results import Topics
from bayes_decontam.demixing.shares import draw_shares
from bayes_decontam.demixing.word_counts import WordCounts, read_word_counts
from bayes_decontam.demixing.words import draw_topics
from bayes_decontam.sampling.diagnostics import convergence_verdict
from bayes_decontam.sampling.quantities import by_chain
from bayes_decontam.sampling.settings import check_sizes

MAX_TOPICS = 30
MAX_POSTERIOR_VALUES = 250_000_000
_DOCUMENTS_CHECKED = 24
_WORDS_CHECKED = 20


def topics(
    counts: Any,
    *,
    n_topics: int,
    vocabulary: Any = None,
    sample_weight: Any = None,
    frequencies: Any = None,
    draws: int = 500,
    chains: int = 2,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> Topics:
    """Find the topics that documents are mixed from, and each document's shares of them.

    It assumes separability: each topic has anchor words, which no other topic uses. No document
    has to be near to a single topic, and there may be as few documents as topics.

    Parameters
    ----------
    counts : array, sparse matrix or DataFrame of shape (documents, words)
        Whole counts, such as scikit-learn's ``CountVectorizer`` gives.
    n_topics : int
        From 2 to 30, and at most the number of documents.
    vocabulary : list of shape (words,), or mapping from word to column, optional
        By default a DataFrame's columns, or else the column numbers.
    sample_weight, frequencies : arrays of shape (documents,), optional
        How much each document counts in ``prevalence``, and how many copies of it there are. A
        copy says nothing new about the topics. A document with a 0 is treated as empty.
    draws, chains, random_seed, progressbar
        As for `decontaminate`, but `draws` is 500 by default.

    Returns
    -------
    Topics

    Raises
    ------
    InputError
        If there are more topics than documents, or the documents cannot be told apart.
    """
    corpus = read_word_counts(counts, vocabulary, sample_weight, frequencies)
    lengths, frequency = corpus.lengths, corpus.frequency
    for totals, what in ((lengths, "documents with words"), (frequency, "words in use")):
        n_topics = checks.read_class_count(n_topics, "n_topics", int(np.sum(totals > 0)), what)
    check_sizes(draws, chains)
    _check_size(corpus, n_topics, chains * draws)
    rng = own_rng(random_seed)
    pools = pool(corpus.table, n_topics, rng)
    effective = pools.counts / pools.dispersion
    found = checks.distinct_mixtures(effective)
    checks.refuse_identical(found, "documents")
    verdicts = [checks.mixtures_verdict(found, n_topics, "n_topics", "documents")]
    groups = pd.RangeIndex(effective.shape[-1])
    sampled = sample_ladders(
        effective, pools.z, groups, draws=draws, chains=chains, rng=rng, progressbar=progressbar
    )
    ladders = sampled["posterior"].to_dataset()
    idata = xr.DataTree.from_dict(
        {
            "posterior": _posterior(corpus, pools, ladders, rng, progressbar),
            "sample_stats": sampled["sample_stats"].to_dataset(),
            "observed_data": xr.Dataset(
                {"word_count": ("word", frequency), "length": ("document", lengths)},
                coords=corpus.coords,
            ),
        }
    )
    watched = idata.isel(
        word=np.argsort(-frequency)[:_WORDS_CHECKED],
        document=np.argsort(-lengths)[:_DOCUMENTS_CHECKED],
    )
    verdicts += [
        convergence_verdict(watched, ["prevalence", "shares", "topics"]),
        checks.irreducibility_verdict(ladders, "topic", "words"),
        _topic_count_verdict(pools, n_topics),
        corners.coverage_verdict(pools),
        _empty_documents_verdict(corpus.documents[lengths == 0]),
    ]
    warn_of_failures(verdicts)
    return Topics(idata, tuple(verdicts))


def _posterior(
    corpus: WordCounts,
    pools: Pools,
    ladders: xr.Dataset,
    rng: np.random.Generator,
    progressbar: bool,
) -> xr.Dataset:
    """Draw the documents' shares given each draw of the corners, and the topics given those."""
    dispersion = corners.share_dispersion(pools, rng)
    profiles = corners.cells_by_topic(pools, ladders, dispersion, rng)
    chains, draws, n_topics, _ = profiles.shape
    lengths, used = corpus.lengths, corpus.frequency > 0
    shares = np.empty((chains, draws, len(lengths), n_topics), dtype=np.float32)
    words = np.zeros((chains * draws, n_topics, len(used)), dtype=np.float32)
    with progress(2 * chains * draws, "Topics", progressbar) as bar:
        for chain in range(chains):
            mixes = draw_shares(pools.by_document, profiles[chain], dispersion, rng)
            for draw, mix in enumerate(mixes):
                shares[chain, draw] = mix.T
                bar.update()
        for at, each in enumerate(
            draw_topics(corpus.table[:, used], shares, pools.dispersion, rng)
        ):
            words[at][:, used] = each
            bar.update()
    by_draw = shares.reshape(chains * draws, -1, n_topics)
    prevalence = normalise(corpus.weight * lengths).astype(np.float32) @ by_draw
    variables = {
        "topics": (("topic", "word"), words),
        "shares": (("document", "topic"), by_draw),
        "prevalence": (("topic",), prevalence.astype(float)),
    }
    return by_chain(variables, chains, corpus.coords)


def _check_size(corpus: WordCounts, n_topics: int, n_draws: int) -> None:
    if n_topics > MAX_TOPICS:
        raise InputError(f"n_topics is {n_topics}, and the limit is {MAX_TOPICS}. Ask for fewer.")
    n_documents, n_words = corpus.table.shape
    # The sampler's working arrays weigh as much as a few draws for each topic.
    size = (n_draws + 4 * n_topics) * n_topics * (n_documents + n_words)
    if size > MAX_POSTERIOR_VALUES:
        raise InputError(
            f"{n_draws:,} draws of {n_topics} topics over {n_words:,} words and {n_documents:,} "
            f"documents take {size:,} values, and the limit is {MAX_POSTERIOR_VALUES:,}. Drop "
            "rare words, as CountVectorizer's min_df does, or lower draws."
        )


def _topic_count_verdict(pools: Pools, n_topics: int) -> Verdict:
    """Real text always has finer topics, so finding them is a note and not a failure."""
    if checks.distinct_mixtures(pools.by_document / pools.dispersion) <= n_topics:
        return Verdict("topic_count", "pass", f"The documents show no more than {n_topics} topics.")
    return Verdict(
        "topic_count",
        "note",
        f"The documents differ in more ways than {n_topics} topics explain. The intervals take "
        "the rest for noise, and are wider for it.",
        "Try more topics.",
    )


def _empty_documents_verdict(empty: pd.Index) -> Verdict:
    if len(empty) == 0:
        return Verdict("empty_documents", "pass", "Every document has words.")
    message = (
        f"Documents {listing(empty)} have no words that count, so their shares come from the prior."
    )
    return Verdict("empty_documents", "note", message)
