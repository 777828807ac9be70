"""A default fit of any size. It saves what it found, and its own peak memory, beside its input."""

import sys
from pathlib import Path

import numpy as np

import bayes_decontam as bd
from benchmarks.common import flat_draws

path = Path(sys.argv[1])
labels, scores = np.load(path).values()
fit = bd.decontaminate(labels, scores=scores, random_seed=0)
print(fit)
# Linux's getrusage would count the parent's memory too.
peak_kb = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
np.savez(
    path.with_name("result"),
    contamination=flat_draws(fit.idata, "contamination", "class_conditional"),
    peak=peak_kb * 1024,
    failed=[verdict.name for verdict in fit.check().failed],
)
