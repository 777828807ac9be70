"""Each topic's distribution over the words, given the documents' shares."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from bayes_decontam._base.arrays import FloatArray, IntArray, normalise
from bayes_decontam._base.grouping import summing
from bayes_decontam.demixing import simplex
from bayes_decontam.demixing.shares import draw_shares

# Documents are pooled until the table by word is about this large, which bounds the time of a draw.
_POOLED_COUNTS = 400_000
_MOST_GROUPS = 200
_EM_STEPS = 30
_PSEUDOCOUNT = 0.01
# With this part of the shares at zero, the documents alone hold the topics in place.
_ENOUGH_ZEROS = 0.3
# A word of fewer independent counts learns its frequency partly from the other words.
_RARE = 100


def draw_topics(
    table: Any, shares: FloatArray, dispersion: float, rng: np.random.Generator
) -> Iterator[FloatArray]:
    """Yield P(word | topic) for each draw of `shares`, of shape (chain, draw, document, topic).

    `table` is sparse, of shape (document, word), and every word occurs.
    """
    by_word, theta = _regroup(table, shares, rng)
    counts = table.sum(axis=0) / dispersion
    scale = _expected_counts(counts) / counts
    for chain in theta:
        for purity in draw_shares(by_word, chain, dispersion, rng):
            yield normalise((purity + 1e-12) * (rng.gamma(counts, scale) + 1e-300))


def _regroup(
    table: Any, shares: FloatArray, rng: np.random.Generator
) -> tuple[IntArray, FloatArray]:
    """Pool documents of like shares. Give counts (word, group) and draws of P(group | topic)."""
    lengths, mean = table.sum(axis=1), shares.mean(axis=(0, 1), dtype=float)
    # Single words say more than cells do, but a fit to them pushes the documents apart until some
    # lack a topic. That is right only as far as documents do lack topics.
    trust = min(1, (shares == 0).mean(axis=(0, 1))[lengths > 0].mean() / _ENOUGH_ZEROS)
    refined = mean + trust * (_likeliest_shares(table, mean) - mean)

    n_groups = max(min(_POOLED_COUNTS // table.shape[1], _MOST_GROUPS), 3 * mean.shape[1])
    group: IntArray = np.arange(len(mean))
    if len(mean) > n_groups:
        group = simplex.nearest(refined, simplex.cluster_centres(refined, n_groups, rng, lengths))
    by_group = summing(group, int(group.max()) + 1)
    by_group = by_group[np.flatnonzero(by_group @ lengths)]
    # A document's own noise would blur the topics, so a draw passes on only what moves all
    # documents alike: its regression on the mean shares.
    root = np.sqrt(lengths)[:, None]
    moves = (np.linalg.pinv(root * mean) * root.T).astype(np.float32) @ shares
    expected = by_group @ (lengths[:, None] * refined)
    joint = np.maximum(expected @ moves, 1e-6 * expected.sum(axis=1, keepdims=True))
    return (by_group @ table).T.toarray(), normalise(joint, axis=-2).swapaxes(-1, -2)


def _likeliest_shares(table: Any, shares: FloatArray) -> FloatArray:
    """Fit topics to these shares by EM, and then both together."""
    entries, shares = table.tocoo(), shares + 1e-3
    topics = np.outer(table.sum(axis=0) / table.sum(), np.ones(shares.shape[1]))
    for step in range(2 * _EM_STEPS):
        columns = zip(shares.T, topics.T, strict=True)
        fitted = sum(share[entries.row] * topic[entries.col] for share, topic in columns)
        ratios = csr_array((entries.data / fitted, entries.coords), table.shape)
        by_word = topics * (ratios.T @ shares) + _PSEUDOCOUNT
        if step >= _EM_STEPS:
            shares = normalise(shares * (ratios @ topics) + _PSEUDOCOUNT)
        topics = normalise(by_word, axis=0)
    return shares


def _expected_counts(counts: FloatArray) -> FloatArray:
    """Posterior means of Poisson rates, under the prior that fits the rare words best."""
    rare, expected = counts < _RARE, counts.copy()
    seen, which, times = np.unique(counts[rare], return_inverse=True, return_counts=True)
    rates = np.geomspace(counts.min(initial=1) / 4, 2 * _RARE, 150)
    log_likelihood = np.outer(seen, np.log(rates)) - rates
    likelihood = np.exp(log_likelihood - log_likelihood.max(axis=1, keepdims=True))
    prior = np.ones(len(rates))
    for _ in range(2 * _EM_STEPS):
        prior *= (times / (likelihood @ prior)) @ likelihood
    expected[rare] = (likelihood @ (prior * rates) / (likelihood @ prior))[which]
    return expected
