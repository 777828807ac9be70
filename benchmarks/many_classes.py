"""Many classes.

Times are CPU seconds of whole processes that start from scores and print the fit, with default
options. A cold process compiles its model, and a warm one has new data and finds it in the cache.

The 100 classes are Gaussians at distance 4.5, with the Π and label counts of the CIFAR-100N labels
of Wei et al. In the other simulations, each label is 5% to 35% wrong: four fifths of that comes
from three rivals, and the rest from all classes. Scores are exact unless a line says otherwise.
Errors are against the population: the mean absolute error of a label's contamination, and the mean
total variation of a row of Π. Intervals are 90% ones, and coverage has a slack of 0.002.
The "least error" is that of Bayes' rule with every row's true class and the range of 5% to 35%
known. Errors and intervals are the class-conditional model's.
"""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import binom
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import cross_val_predict

import bayes_decontam as bd
from bayes_decontam.model.assumptions import Assumptions
from bayes_decontam.results.assembly import first_stage
from bayes_decontam.sampling.inference import Sampling, sample_built_in
from benchmarks.common import (
    cleanlab_pi,
    covers,
    flat_draws,
    pi_error,
    realised_pi,
    width,
)
from benchmarks.speed import saved, ten_classes


def shown(line):
    print(line, file=sys.stderr, flush=True)
    return line


def with_rivals(n_classes, rows_per_label, distance, seed):
    rng = np.random.default_rng([seed, 1])
    wrong, pi = rng.uniform(0.05, 0.35, n_classes), np.empty((n_classes, n_classes))
    for label, share in enumerate(wrong):
        pi[label] = 0.2 * share / (n_classes - 1)
        rivals = rng.choice(np.delete(np.arange(n_classes), label), 3, replace=False)
        pi[label, rivals] += 0.8 * share * rng.dirichlet(np.ones(3))
        pi[label, label] = 1 - share
    return bd.simulate(n_classes, rows_per_label, distance=distance, pi=pi, random_seed=seed)


def like_cifar(options, seed):
    human = options.load("cifar100n_labels")
    pi = realised_pi(human["noisy"], human["true"], 100)
    return bd.simulate(100, np.bincount(human["noisy"]), distance=4.5, pi=pi, random_seed=seed)


def judged(contamination, sim, peer):
    truth, rate = 1 - np.diag(sim.pi), contamination @ sim.label_share
    return {
        "coverage": covers(contamination, truth),
        "width": width(contamination),
        "error": np.abs(contamination.mean(axis=0) - truth).mean(),
        "cleanlab's": np.abs(1 - np.diag(peer) - truth).mean(),
        "rate covered": covers(rate, sim.noise_rate),
        "rate's width": width(rate),
    }


def whole_process(sim, folder):
    path = saved(sim, folder)
    command = [sys.executable, "-m", "benchmarks.jobs.many_classes", path]
    cache = {"BAYES_DECONTAM_CACHE": str(folder / "models")}
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(command, env=os.environ | cache, check=True, capture_output=True)
    with np.load(folder / "result.npz") as result:
        line = {
            "CPU seconds": sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before,
            "peak GB": float(result["peak"]) / 1e9,
            "failed checks": ", ".join(result["failed"]) or "none",
        }
        return shown(line), result["contamination"]


def cost(options):
    """The times, and how right the same fits of 1,000 classes are."""
    problems = {
        "10": lambda seed: ten_classes(50_000, seed),
        "100": lambda seed: like_cifar(options, seed),
        "1,000": lambda seed: with_rivals(1000, 50, 6, seed),
    }
    times, thousand = {}, []
    with tempfile.TemporaryDirectory() as folder:
        for name, simulate in problems.items():
            for seed, cache in enumerate(["cold", "warm"]):
                sim = simulate(seed)
                times[name, cache], contamination = whole_process(sim, Path(folder))
                if name == "1,000":
                    thousand.append(on_few_rows(contamination, sim))
        for seed in options.replicates(3)[2:]:
            sim = problems["1,000"](seed)
            thousand.append(on_few_rows(whole_process(sim, Path(folder))[1], sim))
    table = pd.DataFrame(times).T.rename_axis(["classes", "cache"])
    table.insert(1, "over 10, warm", table["CPU seconds"] / times["10", "warm"]["CPU seconds"])
    return table, pd.DataFrame(thousand).rename_axis("replicate")


def error_on_rows(contamination, sim):
    realised = 1 - np.diag(realised_pi(sim.labels, sim.true, len(sim.pi)))
    return np.abs(contamination - realised).mean()


def least_error(sim):
    """The error of the posterior median, for one who knows the true classes and the prior."""
    shares = np.linspace(0.05, 0.35, 301)
    rows, wrong = (np.bincount(sim.labels, each) for each in (None, sim.labels != sim.true))
    below = binom.pmf(wrong[:, None], rows[:, None], shares).cumsum(axis=1)
    median = shares[(below > below[:, -1:] / 2).argmax(axis=1)]
    return np.abs(median - (1 - np.diag(sim.pi))).mean()


def on_few_rows(contamination, sim):
    peer = cleanlab_pi(sim.labels, sim.scores)
    line = judged(contamination, sim, peer) | {
        "least error": least_error(sim),
        "error on these rows": error_on_rows(contamination.mean(axis=0), sim),
        "cleanlab's on these rows": error_on_rows(1 - np.diag(peer), sim),
    }
    return shown(line)


def class_conditional(data, seed=0):
    """The class-conditional model's groups and checks, without the time that a `Fit` takes."""
    assumptions = Assumptions.resolve(data)
    sampled = sample_built_in(data, assumptions, Sampling(750, 2, seed), False)
    groups, verdicts = first_stage(data, assumptions, sampled, seed)
    return groups, {verdict.name: verdict for verdict in verdicts}


def summarised(groups, checks, sim, peer):
    pi = flat_draws(groups, "pi")
    line = judged(flat_draws(groups, "contamination"), sim, peer)
    line |= {
        "error of Π": pi_error(pi.mean(axis=0), sim.pi),
        "cleanlab's Π": pi_error(peer, sim.pi),
    }
    return shown(line | {"converged": float(checks["convergence"].ok)})


def hundred_classes(options):
    def replicate(seed):
        sim = like_cifar(options, seed)
        data = bd.prepare(sim.labels, scores=sim.scores)
        return summarised(*class_conditional(data), sim, cleanlab_pi(sim.labels, sim.scores))

    lines = options.repeat(10, replicate)
    return pd.DataFrame(lines).mean().to_frame(len(lines)).T.rename_axis("replicates")


def against_the_full_model(options):
    sim, lines = with_rivals(32, 300, 4, 0), {}
    learner = LinearDiscriminantAnalysis()
    learnt = cross_val_predict(learner, sim.features, sim.labels, method="predict_proba")
    data, peer = bd.prepare(sim.labels, scores=learnt), cleanlab_pi(sim.labels, learnt)
    lines["default"] = summarised(*class_conditional(data), sim, peer)
    full = bd.sample(
        bd.build_model(data), data, noise="class-conditional", random_seed=0, progressbar=False
    )
    lines["full"] = summarised(full.idata, full.check(), sim, peer)
    return pd.DataFrame(lines).T.rename_axis("model")


def run(options):
    times, thousand = cost(options)
    both = against_the_full_model(options)
    return {
        "Time and memory on 50,000 rows": times,
        "Contamination of 1,000 classes with 50 rows a label, at distance 6": thousand,
        "100 classes with 500 rows a label": hundred_classes(options),
        "Against NUTS on all of Π: 32 classes of 300 rows, with cross-fitted scores": both,
    }
