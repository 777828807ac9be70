"""Classifiers judged on real labels.

The sets, priors and intervals are those of [real labels](real_labels.md), with scores from features
or text. Every classifier is out of fold.

- **The imitator** is the scorer, which learnt from the given labels. Its rival is the same learner
  on the true classes. `p_best` is that of the worse of the two, with nothing verified.
- **Accuracy** has its interval, with nothing verified, for five classifiers that `evaluate`
  gets one at a time: the imitator, its rival, 25 nearest neighbours, naive Bayes, and the true
  classes with 5% of flips. "Together" passes all five at once. The first six sets informed the
  [prior on classifiers](../truth-model.md#prior), and all but the last two did for "together".
- **Paired differences** are among the scorer, the neighbours and naive Bayes, after 200 rows from
  `plan_audit(target="compare")`. PPI++ is GLIDE's, on 200 random rows among those where the three
  disagree.
"""

from itertools import combinations

import numpy as np
from sklearn.model_selection import cross_val_predict
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier

import bayes_decontam as bd
from benchmarks import peers
from benchmarks.common import flat_draws, holds, interval, tables_by_set
from benchmarks.real_sets import (
    FOLDS,
    QUICK,
    SCORED_LATER,
    audited,
    features_of,
    scored,
    unaided,
    with_scores,
)
from benchmarks.truth_prior import held_out

SETS = ["labelme", "agnews_crowd", "youtube_rules", "hausa", "sentiment", "trec_rules"]
ACCURACY_ALONE = ["cifar10n", "cebab", "rte", "zencrowd", "pandalm", *SCORED_LATER]


def classifiers(options, case):
    features = features_of(options, case.name)
    bayes = GaussianNB() if isinstance(features, np.ndarray) else MultinomialNB()
    learners = {"neighbours": KNeighborsClassifier(25, metric="cosine"), "naive Bayes": bayes}
    return {"scorer": case.scores.argmax(axis=1)} | {
        name: cross_val_predict(learner, features, case.given, cv=FOLDS)
        for name, learner in learners.items()
    }


def imitation(fit, case, rival):
    rivals = {"imitator": case.scores.argmax(axis=1), "rival": rival}
    accuracy = {name: np.mean(each == case.true) for name, each in rivals.items()}
    worse = fit.compare(rivals).loc[min(accuracy, key=accuracy.get)]
    return accuracy | {"p_best": worse["p_best"]}


def accuracies(fit, case, predictions):
    def ends(passed):
        return interval(flat_draws(fit.evaluate(passed, random_seed=0), "accuracy"))

    truth = np.array([np.mean(each == case.true) for each in predictions.values()])
    alone, together = np.transpose([ends(each) for each in predictions.values()]), ends(predictions)
    return {
        "covered": holds(alone, truth).mean(),
        "width": np.ptp(alone, axis=0).mean(),
        "covered together": holds(together, truth).mean(),
        "width together": np.ptp(together, axis=0).mean(),
    }


def differences(fit, case, predictions, seeds):
    right = np.array([each == case.true for each in predictions.values()], dtype=float)
    agrees = np.array([each == case.given for each in predictions.values()], dtype=float)
    pairs, ends = list(combinations(range(len(right)), 2)), []
    for seed in seeds:
        updated, _ = audited(fit, case, 200, seed, "compare")
        drawn = flat_draws(updated.evaluate(), "accuracy")
        ends.append(interval(np.transpose([drawn[:, a] - drawn[:, b] for a, b in pairs])))
    ends, truth = np.moveaxis(ends, 1, 0), [np.mean(right[a] - right[b]) for a, b in pairs]
    disputed = np.ptp(list(predictions.values()), axis=0) > 0
    rival = np.mean(
        [
            np.ptp(peers.paired(right[a] - right[b], agrees[a] - agrees[b], disputed, 200, seed))
            for a, b in pairs
            for seed in range(20)
        ]
    )
    width = np.ptp(ends, axis=0).mean()
    covered = holds(ends, np.array(truth)).mean()
    return {"audits": str(len(seeds)), "covered": covered, "width": width, "ratio": width / rival}


def measured(options, name):
    case, seeds = with_scores(options, unaided(options, name)), options.replicates(10)
    predictions = classifiers(options, case)
    fit = bd.decontaminate(case.given, scores=case.scores, **QUICK)
    rival = scored(options, name, case.true).argmax(axis=1)
    better = {"rival": rival, "95% right": bd.plant_flips(case.true, 0.05, random_seed=0)}
    unverified = {"Accuracy, with nothing verified": accuracies(fit, case, predictions | better)}
    if name in ACCURACY_ALONE:
        return unverified
    informed = bd.decontaminate(case.given, scores=case.scores, predictions=predictions, **QUICK)
    return {
        "An imitator of the labeller, with nothing verified": imitation(fit, case, rival),
        **unverified,
        "Paired differences in accuracy": differences(informed, case, predictions, seeds),
    }


def run(options):
    return tables_by_set(held_out(options, SETS + ACCURACY_ALONE, measured))
