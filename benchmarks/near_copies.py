"""Near copies.

Each replicate draws 400 rows of three Gaussian classes in six columns, flips 20% of the labels, and
copies rows together with their labels. The default scorer gets no `groups`. Coverage is that of the
originals' share of wrong labels by the 90% interval of the noise rate, with a slack of 0.002.
`found` is the share of all rows that were taken for near copies. The classes have unit variance,
and the nearest other original lies about 1.3 away: a jitter of 0.3 puts copies nearly as far apart.
"""

import numpy as np
import pandas as pd

from bayes_decontam import decontaminate, plant_flips
from bayes_decontam.scorer.near_copies import find_copies
from benchmarks.common import Options, covers, flat_draws, width

ROWS = 400
# By case: how many rows each original becomes, and what is done to them.
CASES = {
    "no copies": (1, lambda x, rng: x),
    "5 copies, jittered by 0.01": (5, lambda x, rng: rng.normal(x, 0.01)),
    "5 copies, jittered by 0.15": (5, lambda x, rng: rng.normal(x, 0.15)),
    "5 copies, jittered by 0.3": (5, lambda x, rng: rng.normal(x, 0.3)),
    "3 copies, rescaled": (3, lambda x, rng: x * rng.uniform(0.8, 1.25, (len(x), 1))),
    "4 copies, running number": (4, lambda x, rng: np.column_stack([x, np.arange(len(x))])),
}


def measure(case, seed):
    rng = np.random.default_rng(seed)
    true = rng.integers(3, size=ROWS)
    given = plant_flips(true, 0.2, random_seed=rng)
    n_copies, change = CASES[case]
    features = change(rng.normal(3 * np.eye(3, 6)[true]).repeat(n_copies, axis=0), rng)
    labels = given.repeat(n_copies)
    fit = decontaminate(labels, features=features, random_seed=seed, progressbar=False)
    rate = flat_draws(fit.idata, "noise_rate")
    return {
        "case": case,
        "coverage": covers(rate, np.mean(given != true)),
        "width": width(rate),
        "check fails": not fit.check()["copies"].ok,
        "design effect": fit.data.design_effect,
        "found": find_copies(features, labels).n_near / len(labels),
    }


def run(options: Options) -> dict[str, pd.DataFrame]:
    seeds = options.replicates(20)
    rows = pd.DataFrame([measure(case, seed) for case in CASES for seed in seeds])
    table = rows.groupby("case", sort=False).mean().assign(replicates=len(seeds))
    return {"The noise rate": table}
