"""Training on real labels.

The [real sets](real_labels.md) with features or text, split once into 70% for training and 30% for
testing against the true classes. Every method gets the true classes of the same 200 random training
rows; the baselines have those rows' labels corrected.

The learner is a logistic regression. "Tuned" picks its penalty by five-fold log loss on the given
labels, and cleanlab's `CleanLearning` wraps that tuned learner. `DecontaminatedClassifier` has its
default learner, the tuned one as its scorer, and a [prior](truth_prior.md) learnt without the set.
"""

import numpy as np
from cleanlab.classification import CleanLearning
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

import bayes_decontam as bd
from benchmarks.common import with_summary
from benchmarks.real_sets import FOLDS, features_of, unaided
from benchmarks.truth_prior import held_out

SETS = ["cifar10n", "labelme", "agnews_crowd", "youtube_rules", "hausa", "sentiment", "trec_rules"]


def accuracies(options, name):
    case, features = unaided(options, name), features_of(options, name)
    order = np.random.default_rng(0).permutation(len(case.true))
    train, test = np.split(order, [int(0.7 * len(order))])
    X, given, true = features[train], case.given[train], case.true[train]
    mended = np.append(true[:200], given[200:])
    grid = {"alpha": np.geomspace(0.01, 10, 7)}
    search = GridSearchCV(LogisticRegression(max_iter=500), grid, scoring="neg_log_loss", cv=FOLDS)
    tuned = search.fit(X, mended).best_estimator_
    theirs = CleanLearning(clone(tuned), seed=0, find_label_issues_kwargs={"n_jobs": 1})
    ours = bd.DecontaminatedClassifier(scorer=tuned, draws=250, random_state=0)
    ours.fit(X, given, verified=dict(enumerate(true[:200])))
    models = {"tuned": tuned, "cleanlab": theirs.fit(X, mended), "decontaminated": ours}
    return {k: np.mean(m.predict(features[test]) == case.true[test]) for k, m in models.items()}


def run(options):
    return {"Accuracy": with_summary(held_out(options, SETS, accuracies))}
