"""Clean distributions, class shares and class priors.

Intervals are central 90% ones, and fits have `noise="class-conditional"` and 2 chains of 300 draws.

**Clean distributions and shares.** Three Gaussian classes at distance 3, with 1,000 rows a label
and a new Π in each replicate, with κ from 0.05 to 0.4. The scorer is a cross-fitted logistic
regression. The "seen" feature is one of its inputs. The "unseen" one is twice the class's number
plus standard normal noise, and never reaches the scorer. "Naive" takes the labels at their word.
`quantify` gets 2,000 new rows, whose class shares are drawn from a flat Dirichlet.

**Class prior.** Each class of each data set takes its turn as the positive one. The scorer is the
default, and the estimate is the posterior median. In a single sample of at most 6,000 rows, half
of the positives are labelled, and the prior is their share of all rows. Case-control data are
smaller: 500 positives (1,000 for magic_gamma), and about 2,000 other rows of which 20% or 50% are
positive, which is the prior. BBE (Garg et al., 2021) and DEDPUL (Ivanov, 2020) get the same scores.
Both are written anew in `benchmarks/peers.py`, DEDPUL without its last smoothing step.
"""

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri
from sklearn.linear_model import LogisticRegression

from bayes_decontam import decontaminate, simulate
from benchmarks import peers
from benchmarks.common import Options, covers, flat_draws, width

QUICK = {"noise": "class-conditional", "draws": 300, "progressbar": False}
PROBABILITY, EDGE = 0.9, 1.0
POSITIVES = {"magic_gamma": 1000, "spambase": 500, "phoneme": 500}
UNLABELLED, MOST_ROWS = 2000, 6000


def judged(draws, naive, truth):
    errors = np.abs(np.median(draws, axis=0) - truth)
    return {
        "coverage": covers(draws, truth),
        "width": width(draws),
        "error": errors.mean(),
        "largest error": errors.max(),
        "naive error": np.abs(naive - truth).mean(),
    }


def simulated_replicate(seed):
    sim, rng = simulate(random_seed=seed), np.random.default_rng(1000 + seed)
    fit = decontaminate(
        sim.labels, features=sim.features, estimator=LogisticRegression(), random_seed=seed, **QUICK
    )
    features = {
        "seen": (sim.features[:, 0], sim.population.means[:, 0]),
        "unseen": (rng.normal(2 * sim.true), 2 * np.arange(3)),
    }
    for kind, (values, means) in features.items():
        clean = fit.clean_distribution(values, quantiles=[PROBABILITY], bins=[EDGE, EDGE + 1])
        truths = {
            "mean": ("mean", means),
            "quantile": (f"{PROBABILITY} quantile", means + ndtri(PROBABILITY)),
            "cdf": (f"CDF at {EDGE:g}", ndtr(EDGE - means)),
        }
        for name, (title, truth) in truths.items():
            draws = flat_draws(clean, name)
            naive = clean["observed_data"][name].to_numpy()
            if name != "mean":
                draws, naive = draws[..., 0], naive[..., 0]
            yield {"quantity": f"{title}, {kind} feature", **judged(draws, naive, truth)}
    shares = rng.dirichlet(np.ones(3))
    new = fit.quantify(features=sim.new_rows(2000, shares, rng).features, progressbar=False)
    naive = new["observed_data"]["prevalence"].to_numpy()
    yield {"quantity": "shares of new rows", **judged(flat_draws(new, "prevalence"), naive, shares)}


def simulated(options):
    replicates = options.replicates(40)
    lines = pd.DataFrame(line for seed in replicates for line in simulated_replicate(seed))
    by_quantity = lines.groupby("quantity", sort=False)
    table = by_quantity.mean().assign(replicates=len(replicates))
    table["largest error"] = by_quantity["largest error"].max()
    return table


def judged_prior(X, labelled, truth, variable, seed):
    labels = np.where(labelled, "positive", "negative")
    fit = decontaminate(labels, features=X, pure="positive", random_seed=seed, **QUICK)
    posterior = fit.idata["posterior"].to_dataset().sel(given="negative", true="positive")
    draws = posterior[variable].to_numpy().ravel()
    error, scores = np.median(draws) - truth, fit.data.rows.scores[:, 1].astype(float)
    rivals = {"BBE": peers.best_bin, "DEDPUL": peers.dedpul} if variable == "pi" else {}
    return {
        "error": abs(error),
        **{k: abs(f(scores[labelled], scores[~labelled]) - truth) for k, f in rivals.items()},
        "bias": error,
        "coverage": covers(draws, truth),
        "width": width(draws),
    }


def single_sample(name, X, is_positive, seed):
    rng = np.random.default_rng(seed)
    rows = rng.permutation(len(X))[:MOST_ROWS]
    labelled = is_positive[rows] & (rng.random(len(rows)) < 0.5)
    yield judged_prior(X[rows], labelled, is_positive[rows].mean(), "prevalence", seed)


def case_control(name, X, is_positive, seed):
    rng, n_labelled = np.random.default_rng(seed), POSITIVES[name]
    positives, negatives = (rng.permutation(np.flatnonzero(m)) for m in (is_positive, ~is_positive))
    for prior in (0.2, 0.5):
        size = min(UNLABELLED, len(negatives) / (1 - prior))
        kept = positives[: n_labelled + round(prior * size)]
        rows = np.append(kept, negatives[: round((1 - prior) * size)])
        labelled = np.arange(len(rows)) < n_labelled
        yield judged_prior(X[rows], labelled, is_positive[rows[~labelled]].mean(), "pi", seed)


def class_prior(options, sampling):
    lines = []
    for name in POSITIVES:
        arrays = options.load(name)
        for positive in (0, 1):
            for seed in options.replicates(3):
                results = sampling(name, arrays["X"], arrays["true"] == positive, seed)
                lines += [{"data": name, **result} for result in results]
    frame = pd.DataFrame(lines)
    by_data = pd.concat([frame, frame.assign(data="all")]).groupby("data", sort=False)
    return by_data.mean().assign(fits=by_data.size())


def run(options: Options) -> dict[str, pd.DataFrame]:
    return {
        "Simulations (targets: coverage of 0.85, shares within 0.03)": simulated(options),
        "Class prior, single sample (target: error of 0.03)": class_prior(options, single_sample),
        "Class prior, case-control (target: error of 0.03)": class_prior(options, case_control),
    }
