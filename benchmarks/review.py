"""How quick and how safe a review is.

A simulated checker answers the command's server over HTTP, five rows a second, on 100,000 simulated
rows of two classes with scores. A key's time is that of the reply, which holds the next row and the
interval; it leaves out the browser's drawing. The live interval is compared with a full `update` at
ten-answer steps, wherever it is not marked as rough. Each kill ends a forked process that
writes answers to the sheet without pause, and reports those that it has saved.
"""

import json
import os
import re
import signal
import subprocess
import sys
import time
import traceback
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import Request, urlopen

import numpy as np
import pandas as pd

import bayes_decontam as bd
from bayes_decontam.review.sheet import Line, Sheet
from bayes_decontam.review.stage import stage_of
from bayes_decontam.truth.live import Check
from benchmarks.common import flat_draws, interval


def served(folder, true, n_keys):
    """The seconds to the first row, and for each key its seconds and the state that it gave."""
    command = [
        sys.executable,
        "-m",
        "bayes_decontam",
        "review",
        "fit.nc",
        "rows.csv",
        "--no-browser",
    ]
    start = time.perf_counter()
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = re.search(r"http\S+", process.stdout.readline())[0].replace("?", "message?")

            def send(**message):
                body, headers = json.dumps(message).encode(), {"Content-Type": "application/json"}
                return json.load(urlopen(Request(address, body, headers)))

            state, keys = send(type="state"), []
            first = time.perf_counter() - start
            while len(keys) < n_keys:
                time.sleep(0.2)
                if state["card"] is None:
                    state = send(type="state")
                    continue
                row, start = state["card"]["row"], time.perf_counter()
                state = send(type="answer", row=row, choice=str(true[row]))
                keys.append({"seconds": time.perf_counter() - start} | state)
        finally:
            process.kill()
    return first, pd.DataFrame(keys)


def live_errors(fit, true, n_steps):
    """By step: the larger miss of the live interval's two ends, over the full update's width."""
    rows = fit.plan_audit(100, progressbar=False).rows
    fit = fit.update({row: true[row] for row in rows}, picked="evidence", progressbar=False)
    for _ in range(n_steps):
        stage = stage_of(fit, "measure", "ann", None, {})
        rows = stage.queue[:10]
        live = stage.live.given([Check(row, true[row], "ann") for row in rows])
        fit = fit.update({row: true[row] for row in rows}, picked="evidence", progressbar=False)
        ends = interval(flat_draws(fit.idata, "noise_rate"))
        if live.effective >= 0.5:
            yield np.abs(ends - [live.lower, live.upper]).max() / np.ptp(ends)


def lost_to_kills(path, data, kills):
    """How many answers were reported as saved, and how many of those the sheet lacks."""
    rng, taken = np.random.default_rng(0), []
    for _ in kills:
        reader, writer = os.pipe()
        if not (child := os.fork()):
            try:
                sheet = Sheet(path, data)
                for row in range(len(taken), len(data.verified)):
                    with sheet.editing() as lines:
                        lines[row, "ann"] = Line("0")
                    os.write(writer, b"%d\n" % row)
            finally:
                traceback.print_exc()
                os._exit(1)
        os.close(writer)
        with open(reader) as reports:
            taken.append(int(reports.readline()))
            time.sleep(rng.uniform(0, 0.03))
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
            taken += map(int, reports)
    return len(taken), len(set(taken) - {row for row, _ in Sheet(path, data).lines})


def run(options):
    sim = bd.simulate(2, 50_000, random_seed=0)
    fit = bd.decontaminate(sim.labels, scores=sim.scores, random_seed=0, progressbar=False)
    with TemporaryDirectory() as name:
        folder = Path(name)
        fit.save(folder / "fit.nc")
        texts = pd.DataFrame({"text": [f"The text of row {row}" for row in range(len(sim.labels))]})
        texts.to_csv(folder / "rows.csv", index=False)
        kills = options.replicates(100)
        taken, lost = lost_to_kills(folder / "killed.csv", fit.data, kills)
        errors = list(live_errors(fit, sim.true, len(options.replicates(4))))
        first, keys = served(folder, sim.true, len(options.replicates(100)))
    busy = 1000 * keys["seconds"][keys["working"]]
    lines = {
        "key to the next row while a fit runs, 95% point": (
            "under 100 ms",
            f"{busy.quantile(0.95):.0f} ms, of {len(busy)} keys",
        ),
        "key to an interval that includes it, 95% point": (
            "under 1 s",
            f"{keys['seconds'].quantile(0.95):.2f} s; {keys['rough'].mean():.0%} marked as rough",
        ),
        "live ends against a full update, over its width": (
            "within 0.1",
            f"mean {np.mean(errors):.2f}, largest {max(errors):.2f}, of {len(errors)} steps",
        ),
        "command to the first row, warm": ("under 5 s", f"{first:.1f} s"),
        f"answers lost to {len(kills)} kills": ("none", f"{lost} of {taken:,}"),
        "the machine's load average at the end": ("", f"{os.getloadavg()[0]:.1f}"),
    }
    table = pd.DataFrame.from_dict(lines, orient="index", columns=["target", "measured"])
    return {"Targets": table.rename_axis("what")}
