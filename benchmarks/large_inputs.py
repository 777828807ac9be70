"""Time and memory of `prepare`.

Ten Gaussian classes at distance 3.5; all times are CPU seconds. The point estimate, which includes
`prepare` and its checks, runs beside cleanlab's `estimate_joint` on the same scores: as a call
(best of five), and as a whole process with its imports (best of three). From Parquet, each size
runs once in a new process that also reads the labels; its time leaves out the imports, and its peak
resident memory includes them.
"""

import os
import subprocess
import sys
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
from cleanlab.count import estimate_joint
from pyarrow import parquet

from bayes_decontam import prepare, simulate
from benchmarks.common import Options

N_CLASSES = 10
ROWS_PER_GROUP = 1_000_000
LOAD = "import sys, numpy as np; labels, scores = np.load(sys.argv[1]).values()"
WHOLE_PROCESSES = {
    "point estimate": (
        "import bayes_decontam as bd; bd.prepare(labels, scores=scores).point_estimate"
    ),
    "cleanlab": "from cleanlab.count import estimate_joint; estimate_joint(labels, scores)",
}
FROM_PARQUET = """
import sys, time
import pandas as pd, psutil, threading
from bayes_decontam import prepare

process, peak = psutil.Process(), 0

def watch():
    global peak
    while True:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.002)

threading.Thread(target=watch, daemon=True).start()
start = time.process_time()
prepare(pd.read_parquet(sys.argv[1], columns=["label"]), scores=sys.argv[1])
print(time.process_time() - start, peak)
"""


def simulated(n_rows, seed, pi=None):
    return simulate(N_CLASSES, n_rows // N_CLASSES, distance=3.5, pi=pi, random_seed=seed)


def point_estimate(labels, scores):
    return prepare(labels, scores=scores).point_estimate


def in_memory(n_rows):
    sim = simulated(n_rows, 0)
    jobs = {
        "point estimate": partial(point_estimate, sim.labels, sim.scores),
        "cleanlab": partial(estimate_joint, sim.labels, sim.scores),
    }
    seconds = {
        name: min(timeit.repeat(job, timer=time.process_time, number=1, repeat=5))
        for name, job in jobs.items()
    }
    return {"rows": f"{n_rows:,}", **seconds}


def children_seconds():
    times = os.times()
    return times.children_user + times.children_system


def whole_process(n_rows):
    sim = simulated(n_rows, 0)
    row = {"rows": f"{n_rows:,}"}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "scores.npz"
        np.savez(path, sim.labels, sim.scores)
        for name, code in WHOLE_PROCESSES.items():
            job = partial(subprocess.check_call, [sys.executable, "-c", f"{LOAD}; {code}", path])
            row[name] = min(timeit.repeat(job, timer=children_seconds, number=1, repeat=3))
    return row


def row_group(seed, pi):
    sim = simulated(ROWS_PER_GROUP, seed, pi)
    columns = {f"p{label}": column for label, column in enumerate(sim.scores.T)}
    return pyarrow.table({"label": sim.labels, **columns})


def from_parquet(n_groups):
    pi = simulated(10_000, 0).pi
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "scores.parquet"
        with parquet.ParquetWriter(path, row_group(0, pi).schema) as writer:
            for seed in range(n_groups):
                writer.write_table(row_group(seed, pi))
        output = subprocess.check_output([sys.executable, "-c", FROM_PARQUET, path])
    seconds, peak = map(float, output.split())
    return {"rows": f"{n_groups * ROWS_PER_GROUP:,}", "seconds": seconds, "peak GB": peak / 1e9}


def run(options: Options) -> dict[str, pd.DataFrame]:
    return {
        "Seconds for a call": pd.DataFrame(map(in_memory, [50_000, 1_000_000])),
        "Seconds for a whole process": pd.DataFrame(map(whole_process, [50_000, 1_000_000])),
        "From Parquet": pd.DataFrame(map(from_parquet, [1, len(options.replicates(10))])),
    }
