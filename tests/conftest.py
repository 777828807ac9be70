import os

import matplotlib
import pytest

import bayes_decontam as bd

matplotlib.use("agg")


def pytest_configure(config):
    # The tests share their compiled models, and leave the user's own cache alone.
    os.environ.setdefault("BAYES_DECONTAM_CACHE", str(config.rootpath / ".model_cache"))


@pytest.fixture(scope="session")
def sim():
    return bd.simulate(random_seed=0)


@pytest.fixture(scope="session")
def fit(sim):
    return bd.decontaminate(sim.labels, scores=sim.scores, random_seed=0)
