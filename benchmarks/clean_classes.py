"""Clean distributions, the class shares of new rows, and the class prior of unlabelled data.

Intervals are central 90% ones, and fits use 2 chains of 300 draws.

**Clean distributions and shares.** Three Gaussian classes at distance 3, with 1,000 rows a label
and a new Π in each replicate, with κ from 0.05 to 0.4. The scorer is a cross-fitted logistic
regression. The "seen" feature is one of its inputs. The "unseen" one is twice the class's number
plus standard normal noise, and never reaches the scorer. "Naive" takes the labels at their word.
`quantify` gets 2,000 new rows, whose class shares are drawn from a flat Dirichlet.

**Class prior.** Each data set gives a pure sample of 500 positives (1,000 for magic_gamma), and
an unlabelled sample of 2,000 other rows, of which 20% or 50% are positive. Each class takes its
turn as the positive one, and the scorer is the default. The estimate is the posterior median.
"""

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri
from sklearn.linear_model import LogisticRegression

from bayes_decontam import decontaminate, simulate
from benchmarks.common import Options, covers, flat_draws, width

QUICK = {"draws": 300, "progressbar": False}
PROBABILITY, EDGE = 0.9, 1.0
POSITIVES = {"magic_gamma": 1000, "spambase": 500, "phoneme": 500}
UNLABELLED = 2000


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
    replicates = options.replicates(30)
    lines = pd.DataFrame(line for seed in replicates for line in simulated_replicate(seed))
    by_quantity = lines.groupby("quantity", sort=False)
    table = by_quantity.mean().assign(replicates=len(replicates))
    table["largest error"] = by_quantity["largest error"].max()
    return table


def prior_replicate(arrays, n_positives, positive, prior, seed):
    rng = np.random.default_rng(seed)
    is_positive = arrays["true"] == positive
    positives, negatives = (rng.permutation(np.flatnonzero(m)) for m in (is_positive, ~is_positive))
    n_hidden = round(prior * UNLABELLED)
    # The smaller class cannot always fill its part, so the sample shrinks at the same prior.
    size = min(1, len(negatives) / (UNLABELLED - n_hidden))
    hidden = positives[n_positives:][: round(size * n_hidden)]
    unlabelled = np.append(hidden, negatives[: round(size * (UNLABELLED - n_hidden))])
    samples = {
        "positive": arrays["X"][positives[:n_positives]],
        "unlabelled": arrays["X"][unlabelled],
    }
    fit = decontaminate(samples, pure="positive", random_seed=seed, **QUICK)
    draws = fit.idata["posterior"]["contamination"].sel(given="unlabelled").to_numpy().ravel()
    truth = is_positive[unlabelled].mean()
    error = np.median(draws) - truth
    return {
        "error": abs(error),
        "bias": error,
        "coverage": covers(draws, truth),
        "width": width(draws),
    }


def class_prior(options):
    lines = []
    for name, n_positives in POSITIVES.items():
        arrays = options.load(name)
        for positive in (0, 1):
            case = f"{name}, {arrays['classes'][positive]} positive"
            lines += [
                {"case": case, **prior_replicate(arrays, n_positives, positive, prior, seed)}
                for prior in (0.2, 0.5)
                for seed in options.replicates(2)
            ]
    frame = pd.DataFrame(lines)
    by_case = pd.concat([frame, frame.assign(case="all")]).groupby("case", sort=False)
    return by_case.mean().assign(replicates=by_case.size())


def run(options: Options) -> dict[str, pd.DataFrame]:
    return {
        "Clean distributions and shares (target: coverage 0.85, shares within 0.03)": simulated(
            options
        ),
        "Class prior (target: a mean error of at most 0.03)": class_prior(options),
    }
