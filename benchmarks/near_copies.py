"""Near copies.

Each replicate draws 400 rows of three Gaussian classes in six columns, flips 20% of the labels, and
copies rows together with their labels. The default scorer gets no `groups`. Coverage is that of the
originals' share of wrong labels by the class-conditional 90% interval, with a slack of 0.002.
`found` is the share of all rows that were taken for near copies. The classes have unit variance,
and the nearest other original lies about 1.3 away: a jitter of 0.3 puts copies nearly as far apart.

The sweep varies the columns, the jitter and the number of copies. "Silent" is the share of fits
whose interval misses while the `copies` check holds.

Without copies, each replicate takes up to 4,000 rows of a public set, with planted flips or its
real labels. The spambase and phoneme tables hold near copies of their own.
"""

from functools import partial
from itertools import product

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
SWEEP = {6: (0.4, 0.5, 0.7), 50: (0.5, 0.7, 1.0)}
PLANTED = ("magic_gamma", "spambase", "phoneme", "satimage", "letter")
REAL = ("cifar10n", "labelme", "agnews_crowd")


def measure(n_copies, change, seed, n_columns=6):
    rng = np.random.default_rng(seed)
    true = rng.integers(3, size=ROWS)
    given = plant_flips(true, 0.2, random_seed=rng)
    originals = rng.normal(3 * np.eye(3, n_columns)[true])
    features, labels = change(originals.repeat(n_copies, axis=0), rng), given.repeat(n_copies)
    fit = decontaminate(labels, features=features, noise="class-conditional", random_seed=seed)
    rate = flat_draws(fit.idata, "noise_rate")
    coverage, ok = covers(rate, np.mean(given != true)), fit.check()["copies"].ok
    return {
        "coverage": coverage,
        "width": width(rate),
        "check fails": not ok,
        "silent": ok and not coverage,
        "design effect": fit.data.design_effect,
        "found": find_copies(features, labels).n_near / len(labels),
    }


def swept(n_columns, jitter, n_copies, seed):
    return measure(n_copies, lambda x, rng: rng.normal(x, jitter), seed, n_columns)


def uncopied(arrays, rate, seed):
    rng = np.random.default_rng(seed)
    rows = rng.permutation(len(arrays["true"]))[:4000]
    true = arrays["true"][rows].astype(int)
    given = arrays["noisy"][rows] if rate is None else plant_flips(true, rate, random_seed=rng)
    features = arrays["X"][rows] if "X" in arrays else pd.Series(arrays["text"][rows])
    copies = find_copies(features, given.astype(int))
    return {"check fails": copies.blurred, "found": copies.n_near / len(rows)}


def run(options: Options) -> dict[str, pd.DataFrame]:
    def means(function, full, *case):
        runs = pd.DataFrame(options.repeat(full, partial(function, *case)))
        return runs.mean().to_dict() | {"replicates": len(runs)}

    cases = [{"case": name} | means(measure, 20, *case) for name, case in CASES.items()]
    sweep = [
        {"columns": n_columns, "jitter": jitter, "copies": n_copies}
        | means(swept, 4, n_columns, jitter, n_copies)
        for n_columns, jitters in SWEEP.items()
        for jitter, n_copies in product(jitters, (2, 5))
    ]
    public = [
        {"data": name, "labels": "real" if rate is None else f"{rate:.0%} flips"}
        | means(uncopied, 3, options.load(name), rate)
        for name, rate in [*product(PLANTED, (0, 0.05, 0.2)), *product(REAL, [None])]
    ]
    return {
        "The noise rate": pd.DataFrame(cases),
        "A sweep": pd.DataFrame(sweep),
        "Without copies": pd.DataFrame(public),
    }
