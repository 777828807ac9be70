"""The truth model's time and memory.

Wall-clock seconds of calls with default options, run twice so that the second compiles nothing.
The base is a fit of 50,000 rows of 10 classes from scores. The judges are simulated: 30 of them
answer 100,000 rows of two classes in 100 slices, of which 200 are verified. The peak is that of the
whole process, compiling included.
"""

import resource
import time

import numpy as np
import pandas as pd

import bayes_decontam as bd

QUIET = {"random_seed": 0, "progressbar": False}


def seconds(call):
    call()
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def run(options):
    sim, rng = bd.simulate(10, 5000, distance=3.5, random_seed=0), np.random.default_rng(0)
    fit = bd.decontaminate(sim.labels, scores=sim.scores, **QUIET)
    rows = fit.plan_audit(200).rows
    true, by = rng.integers(2, size=100_000), rng.integers(100, size=100_000)
    given, *votes = (bd.plant_flips(true, rate, rng) for rate in rng.uniform(0.1, 0.3, 31))
    inputs = {"votes": np.transpose(votes), "by": by, "verified": pd.Series(true[:200])}
    calls = {
        "base": lambda: bd.decontaminate(sim.labels, scores=sim.scores, **QUIET),
        "its update with 200 rows": lambda: fit.update(pd.Series(sim.true[rows], rows), **QUIET),
        "30 judges": lambda: bd.decontaminate(given, **inputs, **QUIET),
    }
    table = pd.Series({name: seconds(call) for name, call in calls.items()}).to_frame("seconds")
    table["over base"] = table["seconds"] / table["seconds"]["base"]
    table["peak GB of the process"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return {"Calls": table.rename_axis("call")}
