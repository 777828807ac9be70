import pytest

import bayes_decontam as bd


@pytest.fixture(scope="session")
def sim():
    return bd.simulate(random_seed=0)


@pytest.fixture(scope="session")
def fit(sim):
    return bd.decontaminate(sim.labels, scores=sim.scores, random_seed=0)
