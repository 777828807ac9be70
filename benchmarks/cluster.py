"""Every row on a cluster.

Simulated rows of 3 classes lie in Parquet files of 250,000 rows. A new local cluster of two worker
processes, with one thread each, reads them. `label_issues` is written back to Parquet, and
`evaluate` judges one classifier's classes. Seconds are CPU seconds, summed over the workers and the
driver, whose process also runs the scheduler. The sampler sees only counts, and is left out.
Memory is the peak of the larger worker, and the most that the driver grew during the step.
Dask joins these files in pairs, and a worker holds about two such partitions at once, so its memory
levels off only from some eight files on. Each size is run once.
"""

import multiprocessing
import tempfile
import threading
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from distributed import Client, LocalCluster

import bayes_decontam as bd
from bayes_decontam.model.assumptions import Assumptions
from bayes_decontam.sampling.inference import Sampling, sample_built_in
from benchmarks.common import flat_draws, interval

NAMES = ["ant", "bee", "cat"]
ROWS_PER_FILE, FILES, BILLION = 250_000, 4, 1_000_000_000


def write_files(folder, n_files):
    sim, names = bd.simulate(random_seed=0), np.array(NAMES)
    folder.mkdir()
    for number in range(n_files):
        rows = sim.new_rows(ROWS_PER_FILE, random_seed=3 * number + 1)
        ids = pd.Index(number * ROWS_PER_FILE + np.arange(ROWS_PER_FILE), name="id")
        pd.DataFrame(rows.scores, ids, NAMES, dtype=np.float32).assign(
            label=names[bd.plant_flips(rows.true, sim.theta, random_seed=3 * number + 2)],
            predicted=names[bd.plant_flips(rows.true, 0.2, random_seed=3 * number + 3)],
        ).to_parquet(folder / f"{number:04}.parquet")


def cpu_seconds(processes):
    return sum(sum(each.cpu_times()[:2]) for each in processes)


@contextmanager
def measured(name, workers, steps):
    driver, done = psutil.Process(), threading.Event()
    processes = [driver, *workers]
    start, before = cpu_seconds(processes), driver.memory_info().rss
    peaks = np.zeros(len(processes))

    def watch():
        while not done.wait(0.05):
            np.maximum(peaks, [each.memory_info().rss for each in processes], out=peaks)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
    steps[name] = {
        "seconds": round(cpu_seconds(processes) - start, 1),
        "worker MB": round(peaks[1:].max() / 1e6),
        "driver MB": round((peaks[0] - before) / 1e6),
    }
    print(name, steps[name], flush=True)


def fitted(data):
    """What `decontaminate` does after `prepare`."""
    sampling, assumptions = Sampling(750, 2, 0), Assumptions.resolve(data)
    sampled = sample_built_in(data, assumptions, sampling, False)
    return bd.Fit.from_sampled(data, assumptions, sampling, sampled)


def load_modules():
    import bayes_decontam.data.dask_counts
    import bayes_decontam.truth.by_partition  # noqa: F401

    return psutil.Process().pid


def answers(fit, evaluation):
    draws = {
        "noise rate": flat_draws(fit.idata, "noise_rate"),
        "noise rate, class-conditional": flat_draws(fit.idata, "noise_rate", "class_conditional"),
        "accuracy": flat_draws(evaluation, "accuracy"),
    }
    return {name: "{:.4f} to {:.4f}".format(*interval(each)) for name, each in draws.items()}


def on_a_cluster(folder):
    warnings.simplefilter("ignore", bd.DecontaminationWarning)
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    http_on_any_port = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(host="127.0.0.1", scheduler_kwargs=http_on_any_port, **options) as cluster,
        Client(cluster) as client,
    ):
        load_modules()
        workers = [psutil.Process(pid) for pid in client.run(load_modules).values()]
        frame, steps = dd.read_parquet(folder), {}
        with measured("prepare", workers, steps):
            data = bd.prepare(frame["label"], scores=frame[NAMES])
        fit = fitted(data)
        with measured("label_issues", workers, steps):
            fit.label_issues().to_parquet(folder.with_suffix(".issues"))
        with measured("evaluate", workers, steps):
            evaluation = fit.evaluate(frame["predicted"])
    return pd.DataFrame(steps).T, answers(fit, evaluation)


def beside_one_process(folder, found):
    frame = pd.read_parquet(folder)
    fit = fitted(bd.prepare(frame["label"], scores=frame[NAMES]))
    intervals = {"Dask": found, "one process": answers(fit, fit.evaluate(frame["predicted"]))}
    ours = pd.read_parquet(folder.with_suffix(".issues"))
    own = fit.label_issues().loc[ours.index]
    gap, top = (ours["p_wrong"] - own["p_wrong"]).abs(), len(own) // 100
    suspects = [each["p_wrong"].nlargest(top).index for each in (ours, own)]
    by_row = {
        "mean difference in p_wrong": gap.mean(),
        "largest difference in p_wrong": gap.max(),
        "share with the same likeliest class": (ours["likeliest"] == own["likeliest"]).mean(),
        "share in common of the 1% most suspect": suspects[0].isin(suspects[1]).mean(),
    }
    return {
        "90% intervals, at the smaller size": pd.DataFrame(intervals).rename_axis("quantity"),
        "Rows, against one process": pd.Series(by_row).rename_axis("measure").to_frame("value"),
    }


def run(options):
    n_files, costs = max(round(FILES * options.scale), 1), {}
    with tempfile.TemporaryDirectory() as temporary:
        for size in 10 * n_files, n_files:
            folder = Path(temporary) / str(size)
            write_files(folder, size)
            # A process of its own, whose memory no earlier step has touched.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                costs[size * ROWS_PER_FILE], found = pool.submit(on_a_cluster, folder).result()
        agreement = beside_one_process(folder, found)
    (few, small), (many, large) = sorted(costs.items())
    slope = (large["seconds"] - small["seconds"]) / (many - few)
    growth = {
        "ratio of seconds": large["seconds"] / small["seconds"],
        "ratio of worker memory": large["worker MB"] / small["worker MB"],
        "seconds a million rows": slope * 1e6,
        "CPU hours for a billion": (large["seconds"] + slope * (BILLION - many)) / 3600,
    }
    by_size = pd.concat({f"{few:,}": small, f"{many:,}": large}, names=["rows", "step"])
    by_size = by_size.astype({"seconds": str, "worker MB": int, "driver MB": int})
    return {
        "Cost": by_size,
        "Ten times the rows": pd.DataFrame(growth).rename_axis("step"),
    } | agreement
