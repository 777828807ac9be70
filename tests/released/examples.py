"""A small saved result of each further kind. Run on a release, it adds them to its record.

python tests/released/examples.py tests/released/COMMIT
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import bayes_decontam as bd

SIM = bd.simulate(rows_per_label=100, random_seed=0)
NAMES = pd.Index(["elm", "fir", "oak"])


def answers(result):
    """Numbers that a result must give again once it is loaded."""
    found = {"summary": result.summary()["mean"]}
    if hasattr(result, "label_probabilities"):
        found["label_probabilities"] = result.label_probabilities()[:10]
    if isinstance(result, bd.Fit) and result.data.scorer is not None:
        found["score_batch"] = result.score_batch(features=SIM.features[:10])
    return {name: np.asarray(values).tolist() for name, values in found.items()}


def examples():
    """Each result, after its name."""
    rng, quick = np.random.default_rng(0), {"draws": 50, "random_seed": 0}
    labels = pd.Series(NAMES[SIM.labels], [f"tree {n}" for n in range(len(SIM.labels))])
    verified = pd.Series(NAMES[SIM.true], labels.index)[::6]
    votes = {who: NAMES[bd.plant_flips(SIM.true, 0.2, rng)] for who in ("ann", "bob", "cy")}
    votes = pd.DataFrame(votes, labels.index)
    by = rng.choice(["north", "south"], len(labels))
    yield "features", bd.decontaminate(labels, features=SIM.features, **quick)
    yield "votes", bd.decontaminate(labels, votes=votes, by=by, verified=verified, **quick)
    yield "crowd", (crowd := bd.decontaminate_crowd(votes, **quick))
    yield "crowd-verified", crowd.update(verified, random_seed=0)
    candidates = list(map(set, votes.to_numpy()))
    yield "partial", bd.decontaminate_partial(candidates, scores=SIM.scores, **quick)
    yield "demixing", bd.demix(SIM.labels, scores=SIM.scores, n_classes=3, **quick)
    words = np.hstack([np.eye(3) / 4, 0.75 * rng.dirichlet([9] * 30, 3)])
    counts = rng.multinomial(5000, (0.4 * np.eye(3) + 0.2) @ words)
    yield "topics", bd.topics(counts, n_topics=3, **quick)
    on, off = rng.normal(size=(2, 600, 2))
    on[:150] += 3
    yield "signal", bd.signal_fraction(on, off, random_seed=0)


def record(folder):
    warnings.simplefilter("ignore", bd.DecontaminationWarning)
    found = {}
    for name, result in examples():
        result.save(folder / f"{name}.nc")
        found[name] = answers(result)
    (folder / "answers.json").write_text(json.dumps(found) + "\n", "utf-8")


if __name__ == "__main__":
    record(Path(sys.argv[1]))
