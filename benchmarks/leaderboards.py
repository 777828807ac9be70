"""Leaderboards.

Intervals are 90%, with no slack, from two chains of 250 draws. The truth is each system's score on
all its rows, and the interval score is the width plus twenty times any miss. Each set is fitted
with a [prior](truth_prior.md) learnt without it. The priors on ratings and pairs are stated.

- **Pass rates** have 200 random verified rows. `triviaqa_judges` has its other judges as votes, and
  `wmt_ted` and `hanna` all their scorers as ratings. **Win rates** on `arena` have 500. PPI++ is
  GLIDE's, by system, with the mean of all the judges' verdicts as its proxy, clipped to [0, 1].
- **Mean scores** are those of the people's own numbers, from ratings alone and 200 random rows.
  CJE (`cje-eval`) gets the mean rank of the ratings, and the questions. Its intervals are for new
  questions, so ours are also given for `scope="population"`. Differences are of all pairs.
- **A new system** is each in turn, added by `extend` to 200 verified rows of the others.
- **The best system.** Eight simulated systems answer 1,000 questions, with pass rates from 0.4 to
  0.65 and then 0.72, under a judge that errs on 15%. After 50 random rows, rounds of 50 go on until
  one system is best with a probability of 0.9, or until 1,000 rows.
- **A requirement** that the best of those passes 0.02 more than it does, after 300 planned rows.
- **Scale** is a warm fit of 100 systems by 10,000 questions with 5 judges and 200 verified rows, in
  CPU seconds, over those of a warm fit of 50,000 rows of 10 classes from scores.
"""

import logging
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import combinations
from multiprocessing import get_context

import numpy as np
import pandas as pd
from cje import analyze_dataset

import bayes_decontam as bd
from benchmarks import peers
from benchmarks.common import flat_draws, holds, interval, interval_score, with_summary
from benchmarks.real_sets import QUICK
from benchmarks.truth_prior import held_out

PASSING, SCORING, AUDITS = ["triviaqa_judges", "wmt_ted", "hanna"], ["wmt_ted", "hanna"], 10


def random_rows(n_rows, n, seed):
    return np.random.default_rng(seed).permutation(n_rows) < n


def judges(arrays):
    """The arguments for a set's verdicts, each with an entry for every row."""
    found = {"labels": pd.Series(arrays["noisy"]), "by": pd.Series(arrays["group"])}
    found["groups"] = pd.Series(arrays["item"])
    if "judge_scores" in arrays:
        return found | {"ratings": pd.DataFrame(arrays["judge_scores"])}
    return found | {"votes": pd.DataFrame(arrays["answers"]).where(arrays["answers"] >= 0)}


def against(ours, rival, truth, name):
    """Each has the ends on its second axis, after the audits."""
    ours, rival = np.moveaxis(ours, 1, 0), np.moveaxis(rival, 1, 0)
    return {
        "audits": str(ours.shape[1]),
        "covered": holds(ours, truth).mean(),
        "width": np.ptp(ours, axis=0).mean(),
        f"{name} covered": holds(rival, truth).mean(),
        f"{name} width": np.ptp(rival, axis=0).mean(),
        "ratio": interval_score(ours, truth).mean() / interval_score(rival, truth).mean(),
    }


def ranks_hold(table, truth):
    true = pd.Series(truth).rank(ascending=False)[table.index.astype(int)].to_numpy()
    return np.mean((table["rank_lower"] - 0.5 <= true) & (true <= table["rank_upper"] + 0.5))


def pass_rates(options, name, seeds=None):
    arrays = options.load(name)
    true, systems = arrays["true"], [arrays["group"] == s for s in np.unique(arrays["group"])]
    proxy = np.nanmean(np.where(arrays["answers"] < 0, np.nan, arrays["answers"]), axis=1)
    truth, ours, rival, ranks = np.array([true[s].mean() for s in systems]), [], [], []
    for seed in seeds or options.replicates(AUDITS):
        seen = random_rows(len(true), 200, seed)
        verified = pd.Series(true)[seen]
        fit = bd.decontaminate(**judges(arrays), verified=verified, picked="random", **QUICK)
        ours.append(interval(flat_draws(fit.idata, "prevalence_by")[..., 1]))
        rival.append(np.transpose([peers.ppi(1.0 * true[s], proxy[s], seen[s]) for s in systems]))
        ranks.append(ranks_hold(fit.compare_slices(1), truth))
    return against(ours, rival, truth, "PPI++") | {"ranks held": np.mean(ranks)}


def win_rates(options, name, seeds=None):
    arrays, worth = options.load(name), np.array([1, 0, 0.5])
    words, first, second = arrays["classes"], arrays["first"], arrays["second"]
    votes = pd.DataFrame(words[arrays["answers"]]).where(arrays["answers"] >= 0)
    proxy = np.nanmean(np.where(arrays["answers"] < 0, np.nan, worth[arrays["answers"]]), axis=1)
    systems = [(first == s, (first == s) | (second == s)) for s in range(len(arrays["groups"]))]

    def own(values, leads, plays):
        return np.where(leads, values, 1 - values)[plays]

    wins = worth[arrays["true"]]
    truth, ours, rival, ranks = np.array([own(wins, *s).mean() for s in systems]), [], [], []
    pairs = pd.DataFrame({"first": first, "second": second}).map("{:02d}".format)
    fit = bd.decontaminate(words[arrays["noisy"]], votes=votes, pairs=pairs, **QUICK)
    for seed in seeds or options.replicates(AUDITS):
        seen = random_rows(len(wins), 500, seed)
        checked = fit.update(pd.Series(words[arrays["true"]])[seen], progressbar=False)
        ours.append(interval(flat_draws(checked.idata, "win_rate")))
        found = [peers.ppi(own(wins, *s), own(proxy, *s), seen[s[1]]) for s in systems]
        rival.append(np.transpose(found))
        ranks.append(ranks_hold(checked.compare_slices(), truth))
    return against(ours, rival, truth, "PPI++") | {"ranks held": np.mean(ranks)}


def by_cje(arrays, seen, pairs):
    logging.getLogger("cje").setLevel(logging.ERROR)
    true = arrays["true_score"].astype(float)
    low, span = true.min(), np.ptp(true)
    table = pd.DataFrame(
        {
            "prompt_id": arrays["item"].astype(str),
            "judge_score": pd.DataFrame(arrays["judge_scores"]).rank(pct=True).mean(axis=1),
            "oracle_label": np.where(seen, (true - low) / span, np.nan),
        }
    )
    draws = {f"{s:02d}": own.to_dict("records") for s, own in table.groupby(arrays["group"])}
    found = analyze_dataset(fresh_draws_data=draws)
    compared = [found.compare_policies(a, b, alpha=0.1) for a, b in pairs]
    differences = [[each[end] for each in compared] for end in ("ci_lower", "ci_upper")]
    return low + span * np.array(found.confidence_interval(0.1)), span * np.array(differences)


def mean_scores(options, name, seeds=None):
    arrays = options.load(name)
    true, arguments = (
        pd.Series(arrays["true_score"], dtype=float),
        judges(arrays) | {"labels": None},
    )
    truth = true.groupby(arrays["group"]).mean().to_numpy()
    pairs = list(combinations(range(len(truth)), 2))
    (one, other), found = np.transpose(pairs), []
    for seed in seeds or options.replicates(AUDITS):
        seen = random_rows(len(true), 200, seed)
        fit = bd.decontaminate(**arguments, verified=true[seen], picked="random", **QUICK)
        drawn = flat_draws(fit.idata, "mean_grade_by")
        wider = fit.compare_slices(scope="population").sort_index()[["lower", "upper"]].T
        ours = interval(drawn), interval(drawn[:, one] - drawn[:, other]), wider.to_numpy()
        found.append((*ours, *by_cje(arrays, seen, pairs)))
    means, differences, wider, their_means, their_differences = zip(*found, strict=True)
    return {
        "means": against(means, their_means, truth, "CJE"),
        "means, for new questions": against(wider, their_means, truth, "CJE"),
        "differences": against(differences, their_differences, truth[one] - truth[other], "CJE"),
    }


def new_systems(options, name):
    arrays, found = options.load(name), []
    true, arguments = pd.Series(arrays["true"]), judges(arrays)
    for system in np.unique(arrays["group"]):
        new = arrays["group"] == system
        old = {key: each[~new] for key, each in arguments.items()}
        verified = true[~new].sample(200, random_state=int(system))
        fit = bd.decontaminate(**old, verified=verified, picked="random", **QUICK)
        fit = fit.extend(**{key: each[new] for key, each in arguments.items()})
        found.append([*fit.compare_slices(1).loc[system, ["lower", "upper"]], true[new].mean()])
    *ends, truth = np.transpose(found)
    covered, width = holds(ends, truth).mean(), np.ptp(ends, axis=0).mean()
    return {"systems": str(len(truth)), "covered": covered, "width": width}


def simulated(seed):
    rng, system = np.random.default_rng([3, seed]), np.repeat(np.arange(8), 1000)
    true = rng.random(len(system)) < np.append(np.linspace(0.4, 0.65, 7), 0.72)[system]
    labels = true ^ (rng.random(len(system)) < 0.15)
    return bd.decontaminate(labels, by=system, **QUICK), pd.Series(true), system


def best_system(aimed, seed):
    fit, true, system = simulated(seed)
    order = true.sample(1000, random_state=seed).index
    rows = order[:50]
    while True:
        fit = fit.update(true[rows], picked="evidence")
        chances, n = fit.compare_slices()["p_best"], fit.data.n_verified
        if chances.max() >= 0.9 or n >= len(order):
            return {"rows": n, "right": chances.idxmax() == true.groupby(system).mean().idxmax()}
        rows = fit.plan_audit(50, target="best", random_seed=n).rows if aimed else order[n:][:50]


def false_yes(seed):
    fit, true, system = simulated(seed)
    require = f"7 >= {true[system == 7].mean() + 0.02}"
    return fit.update(true[fit.plan_audit(300, require=require).rows]).decide(require).answer


def at_scale():
    rng, sim = np.random.default_rng(0), bd.simulate(10, 5000, distance=3.5, random_seed=0)
    system, question = np.divmod(np.arange(1_000_000), 10_000)
    true = rng.random(len(system)) < np.linspace(0.3, 0.8, 100)[system]
    label, *votes = (true ^ (rng.random(len(true)) < 0.15) for _ in range(5))
    beside = {"votes": pd.DataFrame(np.transpose(votes)), "by": system, "groups": question}
    verified, seconds = pd.Series(true).sample(200, random_state=0), []
    large = partial(bd.decontaminate, label, **beside, verified=verified, random_seed=0)
    for call in [
        large,
        partial(bd.decontaminate, sim.labels, scores=sim.scores, random_seed=0),
    ] * 2:
        start = time.process_time()
        call(progressbar=False)
        seconds.append(time.process_time() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return {"CPU seconds": seconds[2], "over base": seconds[2] / seconds[3], "peak GB": peak}


def run(options):
    rates = held_out(options, PASSING, pass_rates)
    scores = held_out(options, SCORING, mean_scores)
    scores = {f"{name}, {what}": own for name in scores for what, own in scores[name].items()}
    audits = {"aimed at the best": True, "random": False}
    best = {k: pd.DataFrame(options.repeat(10, partial(best_system, v))) for k, v in audits.items()}
    best = {name: {"replicates": str(len(own)), **own.mean()} for name, own in best.items()}
    answers = pd.Series(options.repeat(20, false_yes)).value_counts()
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        scale = pool.submit(at_scale).result()
    return {
        "Pass rates": with_summary(rates),
        "Win rates": with_summary(held_out(options, ["arena"], win_rates)).iloc[:1],
        "Mean scores": with_summary(scores),
        "A new system with no verified rows": with_summary(held_out(options, PASSING, new_systems)),
        "The best system": pd.DataFrame(best).T.rename_axis("audit"),
        "A requirement that is false by 0.02": answers.rename_axis("answer").to_frame("replicates"),
        "Scale": pd.DataFrame([scale]),
    }
