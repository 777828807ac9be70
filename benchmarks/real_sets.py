"""The public sets with real label noise, as a user would bring them."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from benchmarks.common import realised_pi

SCORED = ["cifar10n", "cifar10h", "labelme", "agnews_crowd", "youtube_rules", "hausa"]
JUDGED = ["llmjudge", "triviaqa_judges", "xstest", "summeval", "cebab", "pandalm"]
CROWDS = ["sentiment", "rte", "zencrowd", "dog", "tweets", "web"]
REAL = [*SCORED, *JUDGED, *CROWDS, "trec_rules", "noisebench", "mmlu_redux"]
# The model's terms were chosen without these.
LATER = ["wmt_ted", "hanna", "arena", "chexpert_checks", "drug_labels", "oslo_land", "pico_tokens"]
SCORED_LATER = ["chexpert_checks", "drug_labels"]
GRADED = ["llmjudge", "summeval", "web"]
# Sets that share their rows, or the study that labelled them.
RELATIVES = {"cifar10h": "cifar10n", "cifar10_test": "cifar10n", "cebab": "summeval"}
MOST_ROWS = 6000
FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)
QUICK = {"draws": 250, "random_seed": 0, "progressbar": False}


@dataclass(frozen=True)
class Case:
    """Class numbers by row. `votes` has a column for each other labeller, and -1 for no answer."""

    name: str
    given: np.ndarray
    true: np.ndarray
    n_classes: int
    scores: np.ndarray | None = None
    votes: np.ndarray | None = None
    by: np.ndarray | None = None

    @property
    def family(self):
        return RELATIVES.get(self.name, self.name)

    @property
    def rate(self):
        return float(np.mean(self.given != self.true))

    def pi(self, rows=slice(None)):
        return realised_pi(self.given[rows], self.true[rows], self.n_classes)

    @property
    def shares(self):
        """The same evidence for tools that take only scores: the scores, or else vote shares."""
        if self.scores is not None:
            return self.scores
        counts = (self.votes[..., None] == np.arange(self.n_classes)).sum(axis=1) + 0.5
        return counts / counts.sum(axis=1, keepdims=True)

    @property
    def doubt(self):
        return 1 - self.shares[np.arange(len(self.given)), self.given]

    @property
    def arguments(self):
        """The evidence, as `decontaminate` takes it."""
        votes = None if self.votes is None else pd.DataFrame(self.votes).where(self.votes >= 0)
        return {"scores": self.scores, "votes": votes, "ordered": self.name in GRADED}


@cache
def arrays_of(options, name):
    """A set's arrays, cut to a fixed random choice of rows."""
    arrays = options.load(name)
    n_rows = len(arrays["true"])
    kept = np.sort(np.random.default_rng(0).permutation(n_rows)[:MOST_ROWS])
    return {key: a[kept] if len(a) == n_rows else a for key, a in arrays.items()}


@cache
def features_of(options, name):
    arrays = arrays_of(options, name)
    if "judge_scores" in arrays:
        return np.nan_to_num(stats.zscore(arrays["judge_scores"], nan_policy="omit"))
    if "X" not in arrays and "proba" not in arrays:
        words = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)
        return words.fit_transform(arrays["text"])
    features = arrays["X"].astype(float) if "X" in arrays else np.log(arrays["proba"] + 1e-6)
    features = features - features.mean(axis=0)
    return features / np.linalg.norm(features, axis=1, keepdims=True)


def unaided(options, name, labels="noisy"):
    """The labels alone."""
    arrays = arrays_of(options, name)
    given, true = (arrays[key].astype(int) for key in (labels, "true"))
    return Case(name, given, true, len(arrays["classes"]), by=arrays.get("group"))


def scored(options, name, labels):
    scorer, features = LogisticRegression(alpha=0.3, max_iter=500), features_of(options, name)
    return cross_val_predict(scorer, features, labels, cv=FOLDS, method="predict_proba")


def with_scores(options, case):
    published = arrays_of(options, case.name).get("proba")
    scores = scored(options, case.name, case.given) if published is None else published
    return replace(case, scores=scores.astype(float))


def answers_of(options, name):
    arrays = arrays_of(options, name)
    return arrays["answers" if "answers" in arrays else "predictions"].astype(int)


def with_votes(options, case, answers=None):
    """Add the other labellers' answers, less the one that is the label."""
    votes = answers_of(options, case.name) if answers is None else answers.astype(int)
    if case.name in ("trec_rules", "mmlu_redux"):
        return replace(case, votes=votes)
    same = votes == case.given[:, None]
    if same.all(axis=0).any():
        return replace(case, votes=np.delete(votes, same.all(axis=0).argmax(), axis=1))
    drawn = (same * np.random.default_rng(0).random(same.shape)).argmax(axis=1)
    rows = np.flatnonzero(same.any(axis=1))
    votes[rows, drawn[rows]] = -1
    return replace(case, votes=votes)


@cache
def real_case(options, name):
    """Scores where a set has features or only text, and otherwise the other labellers' votes."""
    return (with_scores if name in SCORED + SCORED_LATER else with_votes)(
        options, unaided(options, name)
    )


def audited(fit, case, n, seed, target="noise_rate"):
    """The fit after an audit of `n` rows, and the plan."""
    plan = fit.plan_audit(n, target=target, random_seed=seed)
    verified = pd.Series(case.true[plan.rows], plan.rows)
    return fit.update(verified, random_seed=seed, progressbar=False), plan
