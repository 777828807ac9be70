import pandas as pd
import pytest
from command_line import NAMES

import bayes_decontam as bd


@pytest.fixture(scope="module")
def table(sim):
    columns = {"key": [f"{n:05}" for n in range(len(sim.labels))], "Label": NAMES[sim.labels]}
    columns |= {f"p_{name}": scores for name, scores in zip(NAMES, sim.scores.T, strict=True)}
    for name, rate in (("good", 0.15), ("weak", 0.3)):
        columns[name] = NAMES[bd.plant_flips(sim.true, rate, random_seed=len(columns))]
    return pd.DataFrame(columns)
