import pytest
from reviews import TABLE

import bayes_decontam as bd


@pytest.fixture(scope="session")
def base():
    return bd.decontaminate(TABLE["label"], draws=200, random_seed=0)


@pytest.fixture
def sheet(tmp_path):
    return tmp_path / "checks.csv"
