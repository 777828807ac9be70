"""The truth model's prior.

This benchmark learns the few numbers in `bayes_decontam/model/truth_prior.json`, and rewrites that
file. Other pages use the same procedure with each set and its relatives left out.

- **Cases.** Each real set gives several: its labels with scores, with votes and alone, and where it
  has them, other labellers or the majority as the labels. Related sets share one set's weight.
- **Weights and scales.** The truth model is fitted to 1,500 verified rows of each case, by
  Laplace's approximation, with the scale of each family of effects found by EM. The weights' prior
  is a normal fitted to those likelihoods by EM. A scale's prior is the log-normal of the cases'.
- **The noise rate** also learns from cases with random errors: six clean public sets with none, 8%
  or 25% of flips, four of them again under a weak linear scorer, four real sets with flips on top,
  and simulated classes. Its 5% point is linear in the evidence's disagreement with the labels and
  in the lower end of κ̂'s noise rate. Its 95% point is linear in the evidence's doubt, and falls to
  the disagreement plus a `hidden` share as κ̂ explains all of it. They are quantile regressions at
  2.5% and 97.5%: from so few sets, a new one falls outside more often than the fitted ones do.
- **Stated bounds.** For scores and for labels alone the 95% point starts at 0.45 at least, and
  `hidden` is 0.05 at least. Those bounds were set with `hausa` and `trec_rules` in view.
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
from bayes_decontam.model.coefficients import TAIL
from bayes_decontam.model.truth_prior import KINDS, Signals, TruthPrior, rate_interval
from bayes_decontam.truth import first_stage, logit
from benchmarks import planted_sets, real_sets
from benchmarks.common import on_all_cores
from benchmarks.real_sets import (
    CROWDS,
    JUDGED,
    LATER,
    QUICK,
    REAL,
    real_case,
    unaided,
    with_scores,
    with_votes,
)

FITTED_ROWS = 1500
# The sets say too little of the other families.
LEARNT = ["label", "class", "pair", "doubt", "side", "voter", "voter_class", "slice", "slice_class"]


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
    yield from (real_case(options, name) for name in REAL + LATER)
    yield from (unaided(options, name) for name in REAL + LATER)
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
    """What one case says: the rate and, if real, the weights' likelihood and the scales."""

    family: str
    kind: str
    signals: Signals
    rate: float
    terms: tuple = ()
    precision: np.ndarray | None = None
    pull: np.ndarray | None = None
    scales: dict | None = None


def first_fit(case):
    return bd.decontaminate(case.given, **case.arguments, by=case.by, **QUICK)


def rate_of(case, model):
    settled = model.prior.assumptions.pure
    signals = first_stage.signals(model.data, model.evidence, model.prior.first, settled)
    return Fitted(case.family, *signals.popitem(), case.rate)


def fit_planted(case):
    return rate_of(case, first_fit(case)._truth.totals)


def fit_case(case):
    model = first_fit(case)._truth.model()
    at = np.random.default_rng(0).permutation(len(case.true))[:FITTED_ROWS]
    design, families = model.terms.design(model.evidence.take(at)), model.terms.effects
    used = np.unique(design.effects.indices)
    # The label's weight takes the place of the class-conditional model's, which is not learnt.
    main, terms = design.main.copy(), tuple(each.name for each in model.terms.weights[1:])
    main[..., 0] = design.is_label
    n_main, family = main.shape[2], model.terms.family[used]
    features = logit.join([sparse.csr_array(main.reshape(-1, n_main)), design.effects[:, used]])
    features, seen = features.astype(float), np.eye(case.n_classes)[case.true[at]]
    scale, position = np.full(len(families), 0.4), np.zeros((features.shape[1], 1))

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
        known = np.bincount(family, 1 - (precision * np.diag(covariance))[n_main:], len(families))
        squares = np.bincount(family, position[n_main:, 0] ** 2, len(families))
        scale = np.sqrt((squares + 0.4**2) / (known + 1))
    posterior = np.linalg.inv(covariance[1:n_main, 1:n_main])
    scales = {families[each].name: scale[each] for each in np.unique(family)}
    likelihood = posterior - np.diag(precision[1:n_main])
    pull = posterior @ position[1:n_main, 0]
    return replace(
        rate_of(case, model), terms=terms, precision=likelihood, pull=pull, scales=scales
    )


@cache
def fitted_cases(options):
    real = on_all_cores(fit_case, cases(options))
    return real + on_all_cores(fit_planted, planted_sets.cases(options))


def set_weights(fitted):
    sizes = Counter(each.family for each in fitted)
    return np.array([1 / sizes[each.family] for each in fitted])


def weight_prior(fitted):
    """By EM, with two more sets' worth of independent weights, since the sets are few."""
    terms = list(dict.fromkeys(name for each in fitted for name in each.terms))
    weights, size = set_weights(fitted), len(terms)
    places = [np.equal.outer(terms, each.terms) for each in fitted]
    precisions = [at @ each.precision @ at.T for at, each in zip(places, fitted, strict=True)]
    pulls = [at @ each.pull for at, each in zip(places, fitted, strict=True)]
    mean, covariance = np.zeros(size), np.eye(size)
    for _ in range(60):
        inverse = np.linalg.inv(covariance)
        spreads = np.linalg.inv(precisions + inverse)
        centres = np.matvec(spreads, pulls + inverse @ mean)
        mean = weights @ centres / weights.sum()
        scatter = spreads + (centres - mean)[:, None] * (centres - mean)[..., None]
        covariance = (np.tensordot(weights, scatter, 1) + 2 * 0.3**2 * np.eye(size)) / (
            weights.sum() + 2
        )
    return {
        "terms": terms,
        "mean": mean.round(3).tolist(),
        "covariance": covariance.round(4).tolist(),
    }


def scale_prior(fitted, everywhere):
    scales = {}
    for name in LEARNT:
        telling = [each for each in fitted if name in each.scales]
        telling = telling or [each for each in everywhere if name in each.scales]
        logs, weights = np.log([each.scales[name] for each in telling]), set_weights(telling)
        centre = np.average(logs, weights=weights)
        deviation = np.sqrt(np.average((logs - centre) ** 2, weights=weights) + 0.3**2)
        # The effects' long tails add to their variance.
        tails = np.sqrt(np.expm1(2 * TAIL**2) / 2) / TAIL
        scales[name] = [round(np.exp(centre) / tails, 3), round(deviation, 2)]
    return scales


def rate_prior(fitted):
    rate, weights = np.array([each.rate for each in fitted]), set_weights(fitted)
    signals = Signals(*np.transpose([each.signals for each in fitted]))
    # Each rate stands for others like it, so that one extreme set does not fix an end.
    jitter = special.ndtri((np.arange(15)[:, None] + 0.5) / 15)
    rates = special.expit(special.logit(rate + 1e-4) + 0.2 * jitter)

    def loss(numbers):
        levels = np.array([0.025, 0.975])[:, None, None]
        over = rates - rate_interval(numbers, signals)[:, None]
        return np.sum(np.maximum(levels * over, (levels - 1) * over) @ weights)

    # Labels that agree with all the evidence may be clean, whatever the sets were like.
    bounds = [(0, 0.02), (0, 1), (0, 0), (0.05, 0.8), (0, 2), (0, 0)]
    if fitted[0].kind in ("scores", "labels"):
        # Nothing here is independent of the labels, so little doubt is little comfort.
        bounds[3] = (0.45, 0.8)
    if fitted[0].kind == "scores":
        bounds[1:3], bounds[5] = [(-2, 1), (0, 3)], (0.05, 0.3)
    best = optimize.differential_evolution(loss, bounds, rng=0, tol=1e-4, polish=False)
    return best.x.round(3).tolist()


@cache
def learn(options, without=()):
    """The prior's numbers, from all the cases but those of these families."""
    everywhere = [each for each in fitted_cases(options) if each.family not in without]
    real = [each for each in everywhere if each.terms]
    numbers = {}
    for kind in KINDS:
        fitted = [each for each in real if each.kind == kind]
        numbers[kind] = weight_prior(fitted) | {
            "scales": scale_prior(fitted, real),
            "rate": rate_prior([each for each in everywhere if each.kind == kind]),
        }
    return numbers


def held_out(options, names, measure, together=False):
    """`measure(options, name)` by name, with a prior that has not seen the set or its relatives.

    With `together`, the prior has seen none of the sets.
    """

    def with_prior(name, prior):
        with using(prior):
            return measure(options, name)

    families = [unaided(options, name).family for name in names]
    priors = [learn(options, tuple(families) if together else (own,)) for own in families]
    return dict(zip(names, on_all_cores(with_prior, names, priors), strict=True))


def run(options):
    numbers = learn(options)
    lines = [f' "{kind}": {json.dumps(each)}' for kind, each in numbers.items()]
    path = Path(truth_prior.__file__).with_suffix(".json")
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
    kinds = Counter(each.kind for each in fitted_cases(options))
    ends = ["lower", "by disagreement", "by κ̂", "upper", "by doubt", "hidden"]
    rates = {
        k: {"cases": str(kinds[k]), **dict(zip(ends, n["rate"], strict=True))}
        for k, n in numbers.items()
    }
    return {"The prior on the noise rate": pd.DataFrame(rates).T.rename_axis("evidence")}
