"""Time and memory.

Wall-clock seconds of whole processes that start from scores, imports included, with default
options. Jobs that take under 15 seconds are run three times, and the best counts. The baseline is
the same kind of model written plainly, and sampled by nutpie with Numba as one chain of 300 + 500
draws; cleanlab's job is `find_label_issues`. [Many classes](many_classes.md) have their own page.
Errors and intervals are the class-conditional model's.
"""

import os
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
from cleanlab.count import estimate_joint
from pyarrow import parquet

import bayes_decontam as bd
from benchmarks.common import covers, pi_error, width


def seconds(job, path, *, once=False):
    """Time a job whose caches lie beside its input."""
    caches = {
        "BAYES_DECONTAM_CACHE": str(path.with_name("models")),
        "PYTENSOR_FLAGS": f"base_compiledir={path.with_name(job)}",
    }
    command = [sys.executable, "-m", f"benchmarks.jobs.{job}", path]
    times = []
    while len(times) < (1 if once or min(times, default=0) > 15 else 3):
        start = time.perf_counter()
        subprocess.run(command, env=os.environ | caches, check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return min(times)


def saved(sim, folder):
    np.savez(folder / "input.npz", sim.labels, sim.scores)
    return folder / "input.npz"


def three_classes(folder):
    rows = {}
    for seed, title in enumerate(["empty caches", "new process, new data"]):
        path = saved(bd.simulate(random_seed=seed), folder)
        ours, baseline = (seconds(job, path, once=not seed) for job in ("default_fit", "baseline"))
        peer = seconds("label_issues", path)
        rows[title] = {"fit": ours, "baseline": baseline, "cleanlab": peer}
        rows[title] |= {"fit over baseline": ours / baseline, "fit over cleanlab": ours / peer}
    return pd.DataFrame(rows).T.rename_axis("3 classes, 3,000 rows")


def ten_classes(n_rows, seed=0):
    pi = bd.simulate(10, 1, random_seed=0).pi
    return bd.simulate(10, n_rows // 10, distance=3.5, pi=pi, random_seed=seed)


def as_parquet(folder, millions):
    def table(seed):
        sim = ten_classes(1_000_000, seed)
        return pyarrow.table(
            {"label": sim.labels} | {f"p{k}": p for k, p in enumerate(sim.scores.T)}
        )

    with parquet.ParquetWriter(folder / "input.parquet", table(0).schema) as writer:
        for seed in range(millions):
            writer.write_table(table(seed))
    return folder / "input.parquet"


def large_fit(path, pi, *, compiled):
    if compiled:
        seconds("default_fit", path, once=True)
    elapsed = seconds("default_fit", path, once=True)
    with np.load(path.with_name("result.npz")) as result:
        diagonal = np.einsum("dii->di", result["pi"])
        return {
            "seconds": elapsed,
            "peak GB": float(result["peak"]) / 1e9,
            "error": pi_error(result["pi"].mean(axis=0), pi),
            "coverage": covers(diagonal, np.diag(pi)),
            "width": width(diagonal),
            "convergence": str(result["convergence"]),
        }


def large_problems(folder, options):
    rows = {}
    for n_rows in (50_000, 1_000_000):
        sim = ten_classes(n_rows)
        rows[f"10 classes, {n_rows:,} rows"] = large_fit(saved(sim, folder), sim.pi, compiled=True)
    millions = len(options.replicates(10))
    title = f"10 classes, {millions},000,000 rows from Parquet, compiling included"
    rows[title] = large_fit(as_parquet(folder, millions), sim.pi, compiled=False)
    table = pd.DataFrame(rows).T.rename_axis("problem")
    table.insert(1, "over the first", table["seconds"] / table["seconds"].iloc[0])
    return table


def point_estimate():
    sim = ten_classes(50_000)
    calls = {
        "estimate_pi": lambda: bd.estimate_pi(sim.labels, scores=sim.scores),
        "cleanlab's estimate_joint": lambda: estimate_joint(sim.labels, sim.scores),
        "prepare, then point_estimate": lambda: (
            bd.prepare(sim.labels, scores=sim.scores).point_estimate
        ),
    }
    # In turns, so that a slow spell of the machine falls on all.
    times = [{k: timeit.timeit(f, number=3) / 3 for k, f in calls.items()} for _ in range(30)]
    return 1000 * pd.DataFrame(times).median().to_frame("median milliseconds").rename_axis("call")


def run(options):
    with tempfile.TemporaryDirectory() as folder:
        first = three_classes(Path(folder))
        large = large_problems(Path(folder), options)
    return {
        "The first result": first,
        "Large problems, one run each": large,
        "The point estimate alone, as a call: 10 classes, 50,000 rows": point_estimate(),
    }
