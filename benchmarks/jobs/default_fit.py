"""A default fit. It saves the draws of Π, and its own peak memory, beside its input."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import bayes_decontam as bd

path = Path(sys.argv[1])
if path.suffix == ".parquet":
    labels, scores = pd.read_parquet(path, columns=["label"]), path
else:
    labels, scores = np.load(path).values()
fit = bd.decontaminate(labels, scores=scores, random_seed=0)
print(fit)
# Linux's getrusage would count the parent's memory too.
peak_kb = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
convergence = fit.check()["convergence"].message
np.savez(path.with_name("result"), pi=fit.draws.pi, peak=peak_kb * 1024, convergence=convergence)
