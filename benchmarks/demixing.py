"""Demixing and topics.

`demix` sees 5 samples of 3,000 rows from 3 unit Gaussians at distance 4, with the default scorer.
Each sample's shares are uniform over those with no class above 60%. The error is the mean total
variation between the rows of the estimated and the true Π, after matching the classes; the target
is .03. Coverage and width are those of the 90% intervals on all entries of Π.

For topics, each document joins AG News articles, drawn with replacement from the four classes in
Dirichlet(α) shares: α = 0.3 gives many nearly pure documents, and α = 4 none. The vocabulary is
the 3,000 commonest words after English stop words. A true topic is a class's word frequencies over
all 7,600 articles, and the error is the mean total variation after matching. The target is to be
closer than scikit-learn's LDA (batch, up to 100 iterations) and NMF (with either loss). Coverage
and width are those of the 90% intervals on the documents' shares of words.
"""

import warnings

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array
from sklearn.decomposition import NMF, LatentDirichletAllocation
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import CountVectorizer

from bayes_decontam.problems.demixing.samples import demix
from bayes_decontam.problems.demixing.topics import topics
from bayes_decontam.simulation import simulate
from benchmarks.common import covers, flat_draws, pi_error, width

# Documents, articles in each, and α.
CORPORA = [(4, 2000, 1.0), (20, 400, 1.0), (20, 400, 4.0), (200, 40, 1.0), (200, 40, 0.3)]


def matching(estimate, truth):
    """The order of the estimate's rows that is closest to the truth's."""
    return linear_sum_assignment(np.abs(truth[:, None] - estimate).sum(axis=-1))[1]


def topic_error(weights, truth):
    estimate = weights / weights.sum(axis=1, keepdims=True)
    return pi_error(estimate[matching(estimate, truth)], truth)


def demix_once(seed):
    rng = np.random.default_rng([1, seed])
    candidates = rng.dirichlet(np.ones(3), size=100)
    pi = candidates[candidates.max(axis=1) <= 0.6][:5]
    classes = simulate(3, 1, distance=4, random_seed=rng)
    samples = {name: classes.new_rows(3000, row, rng).features for name, row in enumerate(pi)}
    result = demix(samples, n_classes=3, draws=500, random_seed=rng, progressbar=False)
    draws = flat_draws(result.idata, "pi")
    draws = draws[..., matching(draws.mean(axis=0).T, pi.T)]
    return {
        "error": pi_error(draws.mean(axis=0), pi),
        "coverage": covers(draws, pi),
        "width": width(draws),
        "checks pass": result.check().ok,
    }


def topics_once(by_class, n_documents, n_articles, alpha, seed):
    rng = np.random.default_rng([n_documents, seed])
    picks = rng.multinomial(n_articles, rng.dirichlet(np.full(4, alpha), size=n_documents))
    parts = np.array(
        [
            rng.multinomial(number, np.full(articles.shape[0], 1 / articles.shape[0])) @ articles
            for articles, number in zip(by_class, picks.T, strict=True)
        ]
    )
    counts = csr_array(parts.sum(axis=0))
    shares = (parts.sum(axis=2) / parts.sum(axis=(0, 2))).T
    truth = np.array([articles.sum(axis=0) / articles.sum() for articles in by_class])

    result = topics(counts, n_topics=4, draws=300, random_seed=rng, progressbar=False)
    found = flat_draws(result.idata, "topics").mean(axis=0)
    share_draws = flat_draws(result.idata, "shares")[..., matching(found, truth)]
    rivals = {
        "LDA": LatentDirichletAllocation(4, max_iter=100, evaluate_every=10, random_state=seed),
        "NMF": NMF(4, max_iter=500, random_state=seed),
        "NMF, KL": NMF(
            4, beta_loss="kullback-leibler", solver="mu", max_iter=500, random_state=seed
        ),
    }
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        errors = {name: topic_error(r.fit(counts).components_, truth) for name, r in rivals.items()}
    return {
        "error": topic_error(found, truth),
        **errors,
        "coverage": covers(share_draws, shares),
        "width": width(share_draws),
        "checks pass": result.check().ok,
    }


def averaged(results):
    return {"replicates": len(results), **pd.DataFrame(results).mean()}


def run(options):
    demixed = [demix_once(seed) for seed in options.replicates(10)]
    worst = {"worst error": max(each["error"] for each in demixed)}
    news = options.load("agnews_topics")
    vectorizer = CountVectorizer(stop_words="english", max_features=3000)
    articles = csr_array(vectorizer.fit_transform(news["text"]))
    by_class = [articles[news["true"] == topic] for topic in range(4)]
    corpora = [
        {"documents": corpus[0], "articles each": corpus[1], "α": f"{corpus[2]:g}"}
        | averaged([topics_once(by_class, *corpus, seed) for seed in options.replicates(2)])
        for corpus in CORPORA
    ]
    return {"demix": pd.DataFrame([averaged(demixed) | worst]), "topics": pd.DataFrame(corpora)}
