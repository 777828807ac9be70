"""Partial labels and crowds.

Fits use the defaults, but simulated candidate sets get one chain. Each is also read under
`noise="class-conditional"`, from the same first stage. "Right" is the share of rows
whose likeliest class is the true one, and "claimed" is the mean probability that the fit gave to
that class. Seconds are CPU seconds for the whole call, with any compiling.

**lost_partial.** The baseline is a logistic regression trained on all rows with equal weights on
their candidates, which then picks its likeliest candidate; its penalty is the best of five by the
true classes, which favours it. The default learner's penalty and number of rounds were chosen with
this data set in view.

**Simulations.** Unit Gaussians at the stated distance, 3,000 rows. Eight annotators have noise
matrices with a diagonal uniform on 0.55 to 0.95 and the rest spread at random. Candidate sets hold
two classes; each class picks its companion with probabilities drawn from a Dirichlet(2). Neither is
drawn from the model's prior. Intervals are 90%, with a slack of 0.002, on the diagonal of `theta`
or the unknown entries of `pi`, against the population's values.
"""

import time
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from bayes_decontam.problems.crowds import decontaminate_crowd
from bayes_decontam.problems.partial import decontaminate_partial
from bayes_decontam.simulation import plant_flips, simulate
from benchmarks.common import Options, covers, flat_draws, width

ROWS = 3000
ANNOTATORS = 8


def fitted(function, labels, seed=0, **inputs):
    """The fit under each noise model, and the seconds that the default took."""
    start = time.process_time()
    fit = function(labels, random_seed=seed, progressbar=False, **inputs)
    seconds, first = round(time.process_time() - start), xr.DataTree.from_dict(fit._first_stage)
    noise = "class-conditional"
    sharp = fit.from_sampled(first, fit.verdicts, fit.data, fit.sampling, False, noise)
    return {"default": fit, noise: sharp}, seconds


def by_row(fit, true):
    probabilities = fit.label_probabilities().to_numpy()
    return {
        "right": np.mean(probabilities.argmax(axis=1) == true),
        "claimed": probabilities.max(axis=1).mean(),
    }


def equal_weights(features, candidates, penalty):
    features = StandardScaler().fit_transform(features)
    rows, labels = np.nonzero(candidates)
    model = LogisticRegression(alpha=penalty, max_iter=1000)
    model.fit(features[rows], labels, sample_weight=1 / candidates.sum(axis=1)[rows])
    return (model.predict_proba(features) * candidates).argmax(axis=1)


def lost(options):
    data = options.load("lost_partial")
    candidates, true = data["candidates"], data["true"]
    baseline = max(
        np.mean(equal_weights(data["X"], candidates, penalty) == true)
        for penalty in (1, 10, 30, 100, 300)
    )
    lines = []
    for seed in options.replicates(1):
        fits, seconds = fitted(decontaminate_partial, candidates, seed, features=data["X"])
        for noise, fit in fits.items():
            failed = ", ".join(verdict.name for verdict in fit.check().failed)
            known = {"seed": seed, "noise": noise, "equal weights": baseline}
            lines.append(known | by_row(fit, true) | {"seconds": seconds, "failed checks": failed})
    return pd.DataFrame(lines)


def keep_answers(answers, per_row, rng):
    ranks = (rng.random(answers.shape) + (answers < 0)).argsort(axis=1).argsort(axis=1)
    return np.where(ranks < per_row, answers, -1)


def clean_rows(n_classes, distance, rng):
    shares = np.linspace(1.3, 0.7, n_classes) / n_classes
    population = simulate(n_classes, distance=distance, random_seed=rng)
    return population.new_rows(ROWS, shares, rng), shares


def simulated_crowd(rng, n_classes, distance, per_row):
    rows, shares = clean_rows(n_classes, distance or 1, rng)
    right = rng.uniform(0.55, 0.95, (ANNOTATORS, n_classes, 1))
    wrong = rng.exponential(size=(ANNOTATORS, n_classes, n_classes)) * (1 - np.eye(n_classes))
    theta = right * np.eye(n_classes) + (1 - right) * wrong / wrong.sum(axis=2, keepdims=True)
    answers = np.column_stack([plant_flips(rows.true, matrix, rng) for matrix in theta])
    answers = keep_answers(answers, per_row, rng)
    features = rows.features if distance else None
    fits, _ = fitted(decontaminate_crowd, answers, rng, features=features)

    def diagonal(fit):
        return np.einsum("datt->dat", flat_draws(fit.idata, "theta"))

    return fits, diagonal, right[..., 0], shares, rows.true


def simulated_sets(rng, n_classes, distance):
    rows, shares = clean_rows(n_classes, distance, rng)
    choice = rng.gamma(2, size=(n_classes, n_classes)) * (1 - np.eye(n_classes))
    choice /= choice.sum(axis=1, keepdims=True)
    candidates = list(zip(rows.true, plant_flips(rows.true, choice, rng), strict=True))
    fits, _ = fitted(decontaminate_partial, candidates, rng, features=rows.features, chains=1)
    joint, pairs = shares[:, None] * choice, list(combinations(range(n_classes), 2))

    def mixtures(fit):
        pi = fit.idata["posterior"]["pi"]
        return np.transpose(
            [np.ravel(pi.sel(candidate_set=f"{{{a}, {b}}}", true=a)) for a, b in pairs]
        )

    truth = [joint[a, b] / (joint[a, b] + joint[b, a]) for a, b in pairs]
    return fits, mixtures, np.array(truth), shares, rows.true


# The replicates, the function, and its arguments.
SIMULATIONS = {
    "crowd, 3 classes, 3 answers a row, no features": (5, simulated_crowd, 3, None, 3),
    "crowd, 3 classes, 1 answer, distance 3": (5, simulated_crowd, 3, 3, 1),
    "pairs of 3 classes, distance 2": (30, simulated_sets, 3, 2),
    "pairs of 5 classes, distance 3": (30, simulated_sets, 5, 3),
}


def simulated(function, settings, seed):
    fits, draws_of, truth, shares, true = function(np.random.default_rng([1, seed]), *settings)

    def measured(fit):
        draws, prevalence = draws_of(fit), flat_draws(fit.idata, "prevalence")
        return {
            "error": np.abs(draws.mean(axis=0) - truth).mean(),
            "coverage": covers(draws, truth),
            "width": width(draws),
            "prevalence: coverage": covers(prevalence, shares),
            "prevalence: width": width(prevalence),
            **by_row(fit, true),
            "checks passed": fit.check().ok,
        }

    return {noise: measured(fit) for noise, fit in fits.items()}


def coverage(options):
    lines = []
    for case, (full, function, *settings) in SIMULATIONS.items():
        runs = options.repeat(full, partial(simulated, function, settings))
        for noise in runs[0]:
            means = pd.DataFrame(each[noise] for each in runs).mean()
            lines.append({"case": case, "noise": noise, "replicates": len(runs), **means})
            print(lines[-1], flush=True)
    return pd.DataFrame(lines)


def run(options: Options) -> dict[str, pd.DataFrame]:
    return {
        "Partial labels: lost_partial": lost(options),
        "Coverage in simulations": coverage(options),
    }
