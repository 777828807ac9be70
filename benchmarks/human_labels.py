"""Labels made by people.

Six public sets whose labels come from crowds or rules, and whose true classes are known. All use
the default options. True classes reach a fit only as the verified rows of an audit.

- **Scores** are the published ones for `cifar10h` and `cifar10_test`. The rest are five-fold
  logistic regressions on the given labels, over the features or over TF-IDF of the text.
  cleanlab gets the same scores.
- **Classifiers** are the scorer's top class, 25 nearest neighbours, and naive Bayes, all out of
  fold on the given labels. For `cifar10h` the last two read the logarithms of the scores.
- **`wrong_region`** is simulated: two Gaussian classes, and a rule that gives the wrong label to
  all of class 0 beyond a threshold in a third feature. Boosted trees learn the rule.
- **Audits** verify 200 rows from `plan_audit`. "Alone" is 200 random rows with no model, averaged
  over 200 draws. PPI is `ppi-python` on such rows, with the given labels as its predictions.
- Error is the mean over labels of the total variation in Π. Intervals are 90%, with a slack of
  0.002. Ratios in the last line of a table are geometric means over the six real sets.

The priors of the hard-cases layer were chosen with these same sets in view, so the figures are
not those of held-out data.
"""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd
from cleanlab.rank import get_label_quality_scores
from ppi_py import ppi_mean_ci
from scipy.special import ndtri
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier

import bayes_decontam as bd
from benchmarks.common import (
    cleanlab_pi,
    covers,
    flat_draws,
    geometric_mean,
    interval,
    pi_error,
    realised_pi,
    width,
)

REAL = ["cifar10n", "cifar10h", "sentiment", "labelme", "agnews_crowd", "youtube_rules"]
AUDITED = 200
FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)


@dataclass(frozen=True)
class Case:
    given: np.ndarray
    true: np.ndarray
    scores: np.ndarray
    predictions: dict

    @property
    def rate(self):
        return float(np.mean(self.given != self.true))

    def pi(self, rows=slice(None)):
        return realised_pi(self.given[rows], self.true[rows], self.scores.shape[1])

    def right(self, name):
        return (self.predictions[name] == self.true).astype(float)

    def random_audits(self):
        rng = np.random.default_rng(0)
        return [rng.choice(len(self.true), AUDITED, replace=False) for _ in range(200)]


def real_case(arrays):
    given, scores = arrays["noisy"].astype(int), arrays.get("proba")
    if "text" in arrays:
        words = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)
        features, bayes, penalty = words.fit_transform(arrays["text"]), MultinomialNB(), 0.3
    else:
        features = arrays["X"].astype(float) if scores is None else np.log(scores + 1e-6)
        features = features - features.mean(axis=0)
        features /= np.linalg.norm(features, axis=1, keepdims=True)
        bayes, penalty = GaussianNB(), 0.3
    if scores is None:
        scorer = LogisticRegression(alpha=penalty, max_iter=500)
        scores = cross_val_predict(scorer, features, given, cv=FOLDS, method="predict_proba")
    neighbours = KNeighborsClassifier(25, metric="cosine")
    predictions = {
        "scorer": scores.argmax(axis=1),
        "neighbours": cross_val_predict(neighbours, features, given, cv=FOLDS),
        "naive Bayes": cross_val_predict(bayes, features, given, cv=FOLDS),
    }
    return Case(given, arrays["true"].astype(int), scores, predictions)


def wrong_region():
    rng = np.random.default_rng(0)
    true = rng.integers(2, size=5000)
    features = rng.standard_normal((len(true), 3))
    features[:, 0] += 4 * true
    given = np.where(features[:, 2] > 0.5, 1, true)
    scorer = HistGradientBoostingClassifier(max_depth=3, random_state=0)
    scores = cross_val_predict(scorer, features, given, cv=FOLDS, method="predict_proba")
    return Case(given, true, scores, {})


def audited(fit, case, seed, target="noise_rate"):
    plan = fit.plan_audit(AUDITED, target=target, random_seed=seed)
    verified = pd.Series(case.true[plan.rows], plan.rows)
    return fit.update(verified=verified, random_seed=seed, progressbar=False), plan


def unverified(fit, case):
    narrow, wide = (
        flat_draws(fit.idata, "noise_rate", each) for each in ("posterior", "hard_cases")
    )
    return {
        "true rate": case.rate,
        "class-conditional": "{:.3f} to {:.3f}".format(*interval(narrow)),
        "range": "{:.3f} to {:.3f}".format(*interval(wide)),
        "holds": covers(wide, case.rate),
        "width": width(wide),
    }


def rate_audit(fit, case, seed):
    updated, plan = audited(fit, case, seed)
    rate, pi = (flat_draws(updated.idata, name) for name in ("noise_rate", "pi"))
    row = {
        "rate covered": covers(rate, case.rate),
        "rate width": width(rate),
        "forecast": plan.expected_width,
        "diagonal covered": covers(np.diagonal(pi, axis1=1, axis2=2), np.diag(case.pi())),
        "error": pi_error(pi.mean(axis=0), case.pi()),
    }
    if case.predictions:
        accuracy = flat_draws(updated.evaluate(case.predictions, random_seed=seed), "accuracy")
        truth = np.array([case.right(name).mean() for name in case.predictions])
        row |= {"accuracy covered": covers(accuracy, truth), "accuracy width": width(accuracy)}
    return row


def comparison_audit(fit, case, seed):
    updated, _ = audited(fit, case, seed, "compare")
    accuracy = flat_draws(updated.evaluate(case.predictions, random_seed=seed), "accuracy")
    truth = np.array([case.right(name).mean() for name in case.predictions])
    first, second = np.triu_indices(len(truth), 1)
    differences, true_differences = (
        accuracy[:, first] - accuracy[:, second],
        truth[first] - truth[second],
    )
    return {
        "covered": covers(differences, true_differences),
        "width": width(differences),
        "each accuracy covered": covers(accuracy, truth),
        # The scorer comes first, so a positive bias would favour it.
        "bias to scorer": float((differences.mean(axis=0) - true_differences)[first == 0].mean()),
    }


def ppi_width(case):
    widths = []
    for name, predicted in case.predictions.items():
        right, seems_right = case.right(name), (predicted == case.given).astype(float)
        for rows in case.random_audits()[:30]:
            rest = np.delete(seems_right, rows)
            lower, upper = ppi_mean_ci(right[rows], seems_right[rows], rest, alpha=0.1)
            widths.append((upper - lower).item())
    return np.mean(widths)


def random_difference_width(case):
    gaps = [case.right(a) - case.right(b) for a, b in combinations(case.predictions, 2)]
    spread = np.mean([gap[rows].std(ddof=1) for gap in gaps for rows in case.random_audits()])
    return 2 * ndtri(0.95) * spread / np.sqrt(AUDITED)


def ranking(fit, case):
    wrong, issues = case.given != case.true, fit.label_issues()
    quality = get_label_quality_scores(case.given, case.scores.astype(float))
    after_audit = audited(fit, case, 0)[0].label_issues()
    unseen = ~after_audit["verified"].to_numpy()
    return {
        "cleanlab": average_precision_score(wrong, -quality),
        "class-conditional": average_precision_score(wrong, issues["p_wrong"]),
        "hard cases": average_precision_score(wrong, issues["p_wrong_hard_cases"]),
        "true rate": case.rate,
        "mean p, class-conditional": issues["p_wrong"].mean(),
        "mean p, hard cases": issues["p_wrong_hard_cases"].mean(),
        "mean p after an audit": after_audit["p_wrong"].mean(),
        "calibration error after an audit": calibration_error(
            after_audit["p_wrong"].to_numpy()[unseen], wrong[unseen]
        ),
    }


def calibration_error(probability, happened):
    tenths = np.array_split(np.argsort(probability), 10)
    return np.mean([abs(probability[rows].mean() - happened[rows].mean()) for rows in tenths])


def with_summary(rows):
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("set")
    real = table.loc[REAL].select_dtypes("number")
    table.loc["six real sets"] = {
        name: geometric_mean(column) if name.startswith("ratio") else column.mean()
        for name, column in real.items()
    }
    return table.fillna("")


def averaged(audit, fit, case, seeds):
    means = pd.DataFrame([audit(fit, case, seed) for seed in seeds]).mean()
    return {"audits": str(len(seeds)), **means}


def nearly_clean(options, seeds):
    arrays = options.load("cifar10_test")
    case = Case(arrays["noisy"], arrays["true"], arrays["proba"], {})
    fit = bd.decontaminate(case.given, scores=case.scores, random_seed=0, progressbar=False)
    rates = [flat_draws(audited(fit, case, seed)[0].idata, "noise_rate") for seed in seeds]
    lower, upper = np.transpose([interval(rate) for rate in rates])
    reached = np.mean((lower <= case.rate) & (case.rate <= upper))
    row = {"true rate": case.rate, "lower": lower.mean(), "upper": upper.mean()}
    return pd.DataFrame(
        [{name: f"{value:.4f}" for name, value in row.items()} | {"reached, no slack": reached}]
    )


def run(options):
    cases = {name: real_case(options.load(name)) for name in REAL} | {
        "wrong_region": wrong_region()
    }
    ranges, rates, accuracies, comparisons, rankings = {}, {}, {}, {}, {}
    for name, case in cases.items():
        seeds = options.replicates(10 if case.scores.shape[1] > 4 else 20)
        fit = bd.decontaminate(case.given, scores=case.scores, random_seed=0, progressbar=False)
        ranges[name] = unverified(fit, case)
        row = averaged(rate_audit, fit, case, seeds)
        accuracy = {key: row.pop(f"accuracy {key}", None) for key in ("covered", "width")}
        rival = pi_error(cleanlab_pi(case.given, case.scores), case.pi())
        alone = np.mean([pi_error(case.pi(rows), case.pi()) for rows in case.random_audits()])
        rates[name] = row | {
            "cleanlab": rival,
            "alone": alone,
            "ratio to cleanlab": row["error"] / rival,
            "ratio to alone": row["error"] / alone,
        }
        if name not in REAL:
            continue
        rankings[name] = ranking(fit, case)
        rival = ppi_width(case)
        accuracies[name] = accuracy | {"PPI width": rival, "ratio": accuracy["width"] / rival}
        # The same as a new fit with `predictions`, which do not enter the sampler.
        told = replace(fit.data.rows, predictions=case.predictions)
        fit = replace(fit, data=replace(fit.data, rows=told))
        row, alone = averaged(comparison_audit, fit, case, seeds), random_difference_width(case)
        best = max(case.predictions, key=lambda each, case=case: case.right(each).mean())
        comparisons[name] = row | {
            "width alone": alone,
            "ratio": row["width"] / alone,
            "best": best,
        }
    return {
        "The noise rate with nothing verified": with_summary(ranges),
        "The noise rate and Π after an audit": with_summary(rates),
        "The accuracy of each classifier after the same audits": with_summary(accuracies),
        'Paired differences in accuracy with target="compare"': with_summary(comparisons),
        "The nearly clean cifar10_test after an audit": nearly_clean(
            options, options.replicates(10)
        ),
        "Wrong labels by row: average precision, then calibration": with_summary(rankings),
    }
