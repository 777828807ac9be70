"""The truth model's prior.

This benchmark learns the few numbers in `bayes_decontam/model/truth_prior.json`, and rewrites that
file. Other pages use the same procedure with each set and its relatives left out.

- **Cases.** Each real set gives several: its labels with scores, with votes and alone, and where it
  has them, other labellers or the majority as the labels. Related sets share one set's weight.
- **Weights and scales.** The truth model is fitted to 1,500 verified rows of each case, by
  Laplace's approximation, with the scale of each family of effects found by EM. The main weights'
  prior is a normal fitted to those likelihoods by EM. A scale's prior is the log-normal of the
  cases' scales.
- **The noise rate.** Its 5% point is linear in the evidence's disagreement with the labels, and its
  95% point in the evidence's doubt. They are quantile regressions at 2.5% and 97.5%: from so few
  sets, a new one falls outside more often than the fitted ones do.
"""

import json
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy import optimize, sparse, special

import bayes_decontam as bd
from bayes_decontam.model import truth_prior
from bayes_decontam.model.truth_prior import (
    FAMILIES,
    KINDS,
    LEARNT,
    MAIN,
    TruthPrior,
    rate_quantiles,
)
from bayes_decontam.truth import evidence, logit
from bayes_decontam.truth.terms import Terms
from benchmarks import real_sets
from benchmarks.common import on_all_cores
from benchmarks.real_sets import CROWDS, JUDGED, REAL, real_case, unaided, with_scores, with_votes

FITTED_ROWS = 1500
# Enough to let the first fit run, before there is a prior.
FLAT = {
    "mean": [0.0] * (len(MAIN) - 2),
    "covariance": np.eye(len(MAIN) - 2).tolist(),
    "scales": dict.fromkeys(LEARNT, (0.5, 0.5)),
    "rate": [0.0, 0.4, 0.5, 0.2, 1.0],
}


@contextmanager
def using(numbers):
    """Fit with these numbers in place of the package's."""
    with patch.object(truth_prior, "learnt", lambda: TruthPrior(numbers)):
        yield


def relabelled(options, name, labeller):
    """Another judge's whole column as the labels, with the rest as votes."""
    answers = real_sets.answers_of(options, name)
    case, kept = unaided(options, name), answers[:, labeller] >= 0
    votes = np.delete(answers, labeller, axis=1)[kept]
    by = None if case.by is None else case.by[kept]
    return replace(case, given=answers[kept, labeller], true=case.true[kept], votes=votes, by=by)


def by_majority(options, name):
    """The plurality of all the answers as the labels."""
    case = replace(unaided(options, name), votes=real_sets.answers_of(options, name))
    ties = 1e-6 * np.random.default_rng(0).random((len(case.true), case.n_classes))
    return replace(case, given=(case.shares + ties).argmax(axis=1))


def cases(options):
    yield from (real_case(options, name) for name in REAL)
    yield from (unaided(options, name) for name in REAL)
    for name, labels in [
        ("cifar10n", "noisy_aggre"),
        ("cifar10n", "noisy_worst"),
        ("cifar10_test", "noisy"),
        ("labelme", "noisy_mv"),
        ("sentiment", "noisy"),
        ("sentiment", "noisy_mv"),
        ("trec_rules", "noisy"),
        ("cebab", "noisy"),
    ]:
        yield with_scores(options, unaided(options, name, labels))
    yield with_votes(options, unaided(options, "labelme"))
    yield from (by_majority(options, name) for name in [*CROWDS, "llmjudge", "triviaqa_judges"])
    for name in [*JUDGED, "noisebench"]:
        columns = real_sets.answers_of(options, name)
        others = np.flatnonzero((columns != unaided(options, name).given[:, None]).any(axis=0))
        for labeller in others[:: -(-len(others) // 2)]:
            case = relabelled(options, name, labeller)
            if len(np.unique(case.given)) == case.n_classes:
                yield case


@dataclass(frozen=True)
class Fitted:
    """What one case says: the main weights' likelihood as a normal, the scales and the rate."""

    family: str
    kind: str
    precision: np.ndarray
    pull: np.ndarray
    scales: dict
    signals: tuple
    rate: float


def design_of(case, at):
    with using(dict.fromkeys(KINDS, FLAT)):
        fit = bd.decontaminate(
            case.given, **case.arguments, by=case.by, draws=100, random_seed=0, progressbar=False
        )
    data, pure = fit.data, fit.assumptions.pure
    items = evidence.of_rows(data, fit.draws if data.informative else None, [])
    terms = Terms(data, items, pure)
    return terms.design(at), terms.family, *evidence.signals(data, pure).popitem()


def fit_case(case):
    at = np.random.default_rng(0).permutation(len(case.true))[:FITTED_ROWS]
    design, family, kind, signals = design_of(case, at)
    used = np.unique(design.effects.indices)
    main = np.delete(design.main, MAIN.index("slides"), axis=2)
    n_main, family = main.shape[2], family[used]
    features = logit.join([sparse.csr_array(main.reshape(-1, n_main)), design.effects[:, used]])
    features, seen = features.astype(float), np.eye(case.n_classes)[case.true[at]]
    scale, position = np.full(len(FAMILIES), 0.4), np.zeros((features.shape[1], 1))

    def probabilities(coefficients):
        return logit.tilt(np.ones((*seen.shape, 1)), features, coefficients)[..., 0]

    def objective(coefficients):
        chance, pull = probabilities(coefficients), precision[:, None] * coefficients
        height = np.sum(seen * np.log(chance + 1e-300)) - np.vdot(pull, coefficients) / 2
        return np.array([height]), features.T @ (seen - chance).reshape(-1, 1) - pull

    def curvature(coefficients):
        chance = probabilities(coefficients)
        means = logit.gram(logit.unit_sums(features, chance), np.ones(len(chance)))
        return logit.gram(features, chance.ravel()) - means + np.diag(precision)

    for _ in range(5):
        precision = np.concatenate([[0.01], np.full(n_main - 1, 0.5), scale[family] ** -2.0])
        position = logit.find_mode(objective, curvature, position)
        covariance = np.linalg.inv(curvature(position))
        # MacKay's update, held towards the start by the weight of one effect.
        known = np.bincount(family, 1 - (precision * np.diag(covariance))[n_main:], len(FAMILIES))
        squares = np.bincount(family, position[n_main:, 0] ** 2, len(FAMILIES))
        scale = np.sqrt((squares + 0.4**2) / (known + 1))
    posterior = np.linalg.inv(covariance[1:n_main, 1:n_main])
    scales = {FAMILIES[each]: scale[each] for each in np.unique(family)}
    likelihood = posterior - np.diag(precision[1:n_main])
    pull = posterior @ position[1:n_main, 0]
    return Fitted(case.family, kind, likelihood, pull, scales, signals, case.rate)


@cache
def fitted_cases(options):
    return on_all_cores(fit_case, cases(options))


def set_weights(fitted):
    sizes = Counter(each.family for each in fitted)
    return np.array([1 / sizes[each.family] for each in fitted])


def weight_prior(fitted):
    """By EM, with two more sets' worth of independent weights, since the sets are few."""
    weights, size = set_weights(fitted), len(MAIN) - 2
    mean, covariance = np.zeros(size), np.eye(size)
    for _ in range(60):
        inverse = np.linalg.inv(covariance)
        spreads = np.linalg.inv([each.precision + inverse for each in fitted])
        centres = np.matvec(spreads, [each.pull + inverse @ mean for each in fitted])
        mean = weights @ centres / weights.sum()
        scatter = spreads + (centres - mean)[:, None] * (centres - mean)[..., None]
        covariance = (np.tensordot(weights, scatter, 1) + 2 * 0.3**2 * np.eye(size)) / (
            weights.sum() + 2
        )
    return {"mean": mean.round(3).tolist(), "covariance": covariance.round(4).tolist()}


def scale_prior(fitted, everywhere):
    scales = {}
    for name in LEARNT:
        telling = [each for each in fitted if name in each.scales]
        telling = telling or [each for each in everywhere if name in each.scales]
        logs, weights = np.log([each.scales[name] for each in telling]), set_weights(telling)
        centre = np.average(logs, weights=weights)
        deviation = np.sqrt(np.average((logs - centre) ** 2, weights=weights) + 0.3**2)
        # The effects' long tails add to their variance.
        tails = np.sqrt(np.expm1(2 * truth_prior.TAIL**2) / 2) / truth_prior.TAIL
        scales[name] = [round(np.exp(centre) / tails, 3), round(deviation, 2)]
    return scales


def rate_prior(fitted):
    rate, weights = np.array([each.rate for each in fitted]), set_weights(fitted)
    disagreement, doubt = np.transpose([each.signals for each in fitted])
    # Each rate stands for others like it, so that one extreme set does not fix an end.
    jitter = special.ndtri((np.arange(15)[:, None] + 0.5) / 15)
    rates = special.expit(special.logit(rate) + 0.2 * jitter)

    def loss(numbers):
        levels = np.array([0.025, 0.5, 0.975])[:, None, None]
        over = rates - rate_quantiles(numbers, disagreement, doubt)[:, None]
        return np.sum(np.maximum(levels * over, (levels - 1) * over) @ weights)

    # Labels that agree with all the evidence may be clean, whatever the sets were like.
    bounds = [(0, 0.02), (0, 1), (0.2, 0.8), (0.05, 0.8), (0, 2)]
    best = optimize.differential_evolution(loss, bounds, rng=0, tol=1e-4, polish=False)
    return best.x.round(3).tolist()


@cache
def learn(options, without=None):
    """The prior's numbers, from all the cases but those of one family."""
    everywhere = [each for each in fitted_cases(options) if each.family != without]
    numbers = {}
    for kind in KINDS:
        fitted = [each for each in everywhere if each.kind == kind]
        numbers[kind] = weight_prior(fitted) | {
            "scales": scale_prior(fitted, everywhere),
            "rate": rate_prior(fitted),
        }
    return numbers


def held_out(options, names, measure):
    """`measure(options, name)` by name, with a prior that has not seen the set or its relatives."""

    def with_prior(name, prior):
        with using(prior):
            return measure(options, name)

    priors = [learn(options, unaided(options, name).family) for name in names]
    return dict(zip(names, on_all_cores(with_prior, names, priors), strict=True))


def run(options):
    numbers = learn(options)
    lines = [f' "{kind}": {json.dumps(each)}' for kind, each in numbers.items()]
    path = Path(truth_prior.__file__).with_suffix(".json")
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
    kinds = Counter(each.kind for each in fitted_cases(options))
    ends = ["lower", "by disagreement", "median's place", "upper", "by doubt"]
    rates = {
        k: {"cases": str(kinds[k]), **dict(zip(ends, n["rate"], strict=True))}
        for k, n in numbers.items()
    }
    return {"The prior on the noise rate": pd.DataFrame(rates).T.rename_axis("evidence")}
