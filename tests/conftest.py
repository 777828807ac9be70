import os

import matplotlib
import matplotlib.pyplot as plt
import pandas as pd
import pytest

import bayes_decontam as bd

matplotlib.use("agg")


def pytest_configure(config):
    # The tests share their compiled models, and leave the user's own cache alone.
    os.environ.setdefault("BAYES_DECONTAM_CACHE", str(config.rootpath / ".model_cache"))


@pytest.fixture(scope="module", autouse=True)
def _no_figures_left():
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def sim():
    return bd.simulate(random_seed=0)


@pytest.fixture(scope="session")
def fit(sim):
    return bd.decontaminate(sim.labels, scores=sim.scores, random_seed=0)


@pytest.fixture(scope="session")
def awkward_fit(sim):
    """A fit with two classifiers, whose names a page, a plot or a spreadsheet might act on."""
    names = pd.Index(["$x^$", '<b>"猫",</b>', "=_a"])
    return bd.decontaminate(
        names[sim.labels],
        scores=pd.DataFrame(sim.scores, columns=names),
        predictions={
            "<i>$good^$": names[bd.plant_flips(sim.true, 0.15, random_seed=1)],
            "_weak": names[bd.plant_flips(sim.true, 0.3, random_seed=2)],
        },
        draws=400,
        random_seed=0,
    )
