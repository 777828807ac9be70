import os
import random
import subprocess
import sys

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import bayes_decontam as bd

matplotlib.use("agg")


def pytest_addoption(parser):
    parser.addoption(
        "--quick",
        action="store_true",
        help="skip a test once it samples, saves or starts a program",
    )
    parser.addoption(
        "--stream",
        type=int,
        default=0,
        help="give NUTS and unseeded calls other random numbers, to find tests that pass by luck",
    )


def pytest_configure(config):
    # The tests share their compiled models, and leave the user's own cache alone.
    os.environ.setdefault("BAYES_DECONTAM_CACHE", str(config.rootpath / ".model_cache"))


def pytest_runtest_setup(item):
    # NumPy seeds an unseeded generator from here, so a test that fails will fail again.
    entropy = random.Random(f"{item.nodeid} {item.config.getoption('stream')}")
    np.random.bit_generator.randbits = entropy.getrandbits


@pytest.fixture(scope="session", autouse=True)
def _nuts_takes_another_path(request):
    """As on another processor, whose rounding differs. Stream 0 changes nothing."""
    with pytest.MonkeyPatch.context() as patch:
        if stream := request.config.getoption("stream"):
            patch.setattr("bayes_decontam.sampling.chains._FIRST_STEP_SIZE", 0.1 + stream / 100)
        yield


@pytest.fixture(scope="session", autouse=True)
def _slow_steps_skip_if_quick(request):
    """Tests are sorted by what they do, as markers would go stale."""

    def skip(*_, **__):
        pytest.skip("It samples, saves a result or starts a cluster.")

    def start(process, args, *more, start=subprocess.Popen.__init__, **options):
        # Python, our commands and the browser's driver. Libraries' own small helpers may run.
        if str(args[0]).startswith(sys.prefix):
            pytest.skip("It starts a program.")
        start(process, args, *more, **options)

    with pytest.MonkeyPatch.context() as patch:
        if request.config.getoption("quick"):
            patch.setattr("bayes_decontam.sampling.runs.Run.on", skip)
            patch.setattr("bayes_decontam.sampling.translate.translate", skip)
            patch.setattr("pymc.sample", skip)
            patch.setattr("distributed.LocalCluster.__init__", skip)
            patch.setattr("xarray.DataTree.to_netcdf", skip)
            patch.setattr(subprocess.Popen, "__init__", start)
        yield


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
