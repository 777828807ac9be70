"""Demixing and topics.

`demix` sees 5 samples of 3,000 rows from 3 unit Gaussians at distance 4, with the default scorer.
Each sample's shares are uniform over those with no class above 60%. The error is the mean total
variation between the rows of the estimated and the true Π, after matching the classes; the target
is .03. Coverage and width are those of the 90% intervals on all entries of Π, from one chain.

The options use a linear discriminant as the scorer. In *pure*, the last sample holds one class. In
*weights*, rows weigh a log-normal number with σ = 0.5, doubled in one class. In *histogram*, the
features are rounded to whole numbers and counted. In *drift*, one more feature follows a normal
condition whose mean runs from -0.5 to 0.5 over the samples; `by` names that condition. *Mean held*
is the coverage of `clean_distribution` for the class means of a feature that the scorer never saw.

For topics, each document joins AG News articles, drawn with replacement from the four classes in
Dirichlet(α) shares: α = 0.3 gives many nearly pure documents, and α = 4 none. The vocabulary is
the 3,000 commonest words after English stop words. A true topic is a class's word frequencies over
all 7,600 articles, and the error is the mean total variation after matching. The target is to be
closer than scikit-learn's LDA (batch, up to 100 iterations) and NMF (with either loss). Coverage
and width are those of the 90% intervals on the documents' shares of words.
"""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array
from sklearn.decomposition import NMF, LatentDirichletAllocation
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import CountVectorizer

from bayes_decontam.demixing.samples import demix
from bayes_decontam.demixing.topics import topics
from bayes_decontam.simulation import simulate
from benchmarks.common import covers, flat_draws, pi_error, width

REPLICATES = {
    "default scorer": 10,
    "pure": 30,
    "weights": 10,
    "histogram": 5,
    "drift, by": 5,
    "drift, ignored": 2,
}
# Documents, articles in each, and α.
CORPORA = [(4, 2000, 1.0), (20, 400, 1.0), (20, 400, 4.0), (200, 40, 1.0), (200, 40, 0.3)]


def matching(estimate, truth):
    """The order of the estimate's rows that is closest to the truth's."""
    return linear_sum_assignment(np.abs(truth[:, None] - estimate).sum(axis=-1))[1]


def topic_error(weights, truth):
    estimate = weights / weights.sum(axis=1, keepdims=True)
    return pi_error(estimate[matching(estimate, truth)], truth)


def checked(result):
    failed = {verdict.name for verdict in result.check().failed}
    return {"checks pass": not failed, "failed": failed}


def demix_once(seed, case="default scorer"):
    rng = np.random.default_rng([2, seed])
    candidates = rng.dirichlet(np.ones(3), size=100)
    pi = candidates[candidates.max(axis=1) <= 0.6][:5]
    if case == "pure":
        pi[4] = [1, 0, 0]
    classes = simulate(3, 1, distance=4, random_seed=rng)
    parts = [classes.new_rows(3000, row, rng) for row in pi]
    ids, true = np.repeat(np.arange(5), 3000), np.concatenate([part.true for part in parts])
    features = np.vstack([part.features for part in parts])
    options = {} if case == "default scorer" else {"estimator": LinearDiscriminantAnalysis()}
    if case == "pure":
        options["pure"] = 4
    elif case == "weights":
        factor = np.array([2, 1, 1])
        options["sample_weight"] = factor[true] * rng.lognormal(0, 0.5, len(ids))
        pi = pi * factor / (pi @ factor)[:, None]
    elif case == "histogram":
        rows = np.column_stack([ids, features.round() + 0.0])
        lines, options["frequencies"] = np.unique(rows, axis=0, return_counts=True)
        ids, features = lines[:, 0].astype(int), lines[:, 1:]
    elif case.startswith("drift"):
        condition = rng.normal(ids / 4 - 0.5)
        features = np.column_stack([features, rng.normal(condition, 0.1)])
        options["by"] = condition if case == "drift, by" else None
    quiet = {"random_seed": rng, "progressbar": False}
    result = demix(ids, features=features, n_classes=3, draws=500, chains=1, **options, **quiet)
    draws = flat_draws(result.idata, "pi")
    order = matching(draws.mean(axis=0).T, pi.T)
    draws, held = draws[..., order], np.nan
    if case != "histogram":
        clean = result.clean_distribution(rng.normal(true), **quiet)
        held = covers(flat_draws(clean, "mean")[:, order], np.arange(3))
    return {
        "error": pi_error(draws.mean(axis=0), pi),
        "coverage": covers(draws, pi),
        "width": width(draws),
        "mean held": held,
        **checked(result),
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
        **checked(result),
    }


def averaged(name, results):
    table = pd.DataFrame(results)
    failed = ", ".join(sorted(set().union(*table.pop("failed"))))
    row = name | {"replicates": len(results), **table.mean().dropna(), "failed": failed}
    print(row, flush=True)
    return row


def run(options):
    demixed = []
    for case, replicates in REPLICATES.items():
        results = options.repeat(replicates, partial(demix_once, case=case))
        worst = max(each["error"] for each in results)
        demixed.append(averaged({"case": case}, results) | {"worst error": worst})
    news = options.load("agnews_topics")
    vectorizer = CountVectorizer(stop_words="english", max_features=3000)
    articles = csr_array(vectorizer.fit_transform(news["text"]))
    by_class = [articles[news["true"] == topic] for topic in range(4)]
    corpora = [
        averaged(
            {"documents": corpus[0], "articles each": corpus[1], "α": f"{corpus[2]:g}"},
            options.repeat(2, partial(topics_once, by_class, *corpus)),
        )
        for corpus in CORPORA
    ]
    return {"demix": pd.DataFrame(demixed).fillna(""), "topics": pd.DataFrame(corpora)}
