"""Sets whose wrong labels are planted at random, for the prior to learn what those look like."""

from dataclasses import replace

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import cross_val_predict

import bayes_decontam as bd
from benchmarks.real_sets import FOLDS, Case, arrays_of, scored, unaided

TABLES = ["magic_gamma", "spambase", "phoneme", "satimage"]
CLEAN = [*TABLES, "fashion_mnist", "agnews_topics"]
# Real errors that the features explain, under a layer of random ones.
LAYERED = ["youtube_rules", "hausa", "agnews_crowd", "cifar10n"]


def flipped(labels, n_classes, rate, rng):
    """Each class loses about this share of its rows, to the other labels in random proportions."""
    lost = rate * rng.uniform(0.6, 1.4, n_classes)
    theta = np.diag(1 - lost)
    spread = rng.dirichlet(np.full(n_classes - 1, 3), n_classes)
    theta[~np.eye(n_classes, dtype=bool)] = (lost[:, None] * spread).ravel()
    return bd.plant_flips(labels, theta, rng)


def with_flips(options, name, rate, seed=0, linear=False):
    """A clean set, or a real one, with flips on top and scores that were learnt from them."""
    arrays = arrays_of(options, name)
    case = unaided(options, name, "true" if name in CLEAN else "noisy")
    given = flipped(case.given, case.n_classes, rate, np.random.default_rng(seed))
    if name in TABLES and not linear:
        trees = HistGradientBoostingClassifier(max_iter=40, max_depth=5, random_state=0)
        scores = cross_val_predict(trees, arrays["X"], given, cv=FOLDS, method="predict_proba")
    else:
        scores = scored(options, name, given)
    return replace(case, given=given, scores=scores, by=None)


def simulated(n_classes, distance, seed):
    """Normal classes at this distance, under class-conditional noise."""
    sim = bd.simulate(n_classes, distance=distance, random_seed=seed)
    return Case("simulated", sim.labels, sim.true, n_classes, sim.scores)


def cases(options):
    for seed, name in enumerate(CLEAN):
        yield from (with_flips(options, name, rate, seed) for rate in (0, 0.08, 0.25))
    yield from (with_flips(options, name, 0.05, linear=True) for name in TABLES)
    yield from (with_flips(options, name, rate) for name in LAYERED for rate in (0.1, 0.3))
    shapes = [(n_classes, distance) for n_classes in (2, 3, 5) for distance in (1.5, 2.5, 3.5, 5)]
    yield from (simulated(*shape, seed) for seed, shape in enumerate(shapes, 1000))
