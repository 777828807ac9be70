"""The truth model's time and memory.

Wall-clock seconds of calls with default options, run twice so that the second compiles nothing.
The base is a fit of 50,000 rows of 10 classes from scores. Voters and classifiers are simulated,
and each answers all of 10,000 rows. Every call but the base has 200 verified rows. The peak is that
of the whole process, compiling included.
"""

import resource
import time
from types import SimpleNamespace

import numpy as np
import pandas as pd

import bayes_decontam as bd

QUIET = {"random_seed": 0, "progressbar": False}


def seconds(call):
    call()
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def panel(n_classes, n_voters, rng):
    true = rng.integers(n_classes, size=10_000)
    rates = rng.uniform(0.1, 0.3, n_voters + 1)
    given, *votes = (bd.plant_flips(true, rate, rng) for rate in rates)
    votes = pd.DataFrame(np.transpose(votes)).add_prefix("voter ")
    return SimpleNamespace(given=given, votes=votes, verified=pd.Series(true[:200]))


def run(options):
    sim, rng = bd.simulate(10, 5000, distance=3.5, random_seed=0), np.random.default_rng(0)
    fit = bd.decontaminate(sim.labels, scores=sim.scores, **QUIET)
    rows = fit.plan_audit(200).rows
    forty, voters = panel(40, 50, rng), panel(2, 200, rng)
    waiting = bd.decontaminate(forty.given, votes=forty.votes, **QUIET)
    rivals = panel(3, 30, rng)
    calls = {
        "base": lambda: bd.decontaminate(sim.labels, scores=sim.scores, **QUIET),
        "its update": lambda: fit.update(pd.Series(sim.true[rows], rows), **QUIET),
        "an update of 40 classes and 50 voters": lambda: waiting.update(forty.verified, **QUIET),
        "a fit of 200 voters": lambda: bd.decontaminate(
            voters.given, votes=voters.votes, verified=voters.verified, **QUIET
        ),
        "a fit of 30 classifiers": lambda: bd.decontaminate(
            rivals.given, predictions=rivals.votes, verified=rivals.verified, **QUIET
        ),
    }
    table = pd.Series({name: seconds(call) for name, call in calls.items()}).to_frame("seconds")
    table["over base"] = table["seconds"] / table["seconds"]["base"]
    table["peak GB of the process"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return {"Calls": table.rename_axis("call")}
