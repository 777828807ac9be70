"""The default scorer.

The model learns the noise from the rows that each ladder ranks highest, so a scorer is judged by
their impurity: the share, averaged over the ladders, of the top fifth of a ladder whose true class
is not the ladder's. Beside it stand scikit-learn's logistic regression on standardised features
and its gradient boosting, both with default settings and on the same folds. Sets without noisy
labels of their own get 20% of flips. Each set runs once; seconds are CPU
seconds, summed over threads, for the default scorer.
"""

import time

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bayes_decontam import plant_flips, prepare
from benchmarks.common import Options, on_all_cores

TABLES = ["magic_gamma", "spambase", "phoneme", "satimage", "letter", "cifar10n"]
PEERS = {
    "logistic": make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
    "boosting": HistGradientBoostingClassifier(),
}


def impurity(data, true):
    rows = data.rows
    ratios = rows.scores / data.cells.label_share
    height = ratios.max(axis=1) / ratios.sum(axis=1)
    shares = []
    for ladder in np.unique(rows.ladder):
        members = np.flatnonzero(rows.ladder == ladder)
        top = members[height[members] >= np.quantile(height[members], 0.8)]
        shares.append(np.mean(true[top] != ladder))
    return float(np.mean(shares))


def measure(name, arrays):
    true = arrays["true"]
    given = arrays["noisy"] if "noisy" in arrays else plant_flips(true, 0.2, random_seed=0)
    start = time.process_time()
    data = prepare(given, features=arrays["X"], random_seed=0, progressbar=False)
    row = {"data": name, "rows": len(true), "seconds": time.process_time() - start}
    row["default"] = impurity(data, true)
    for peer, estimator in PEERS.items():
        data = prepare(
            given, features=arrays["X"], estimator=estimator, random_seed=0, progressbar=False
        )
        row[peer] = impurity(data, true)
    return row


def run(options: Options) -> dict[str, pd.DataFrame]:
    rows = on_all_cores(measure, TABLES, map(options.load, TABLES))
    return {"Impurity of the top fifth": pd.DataFrame(rows)}
