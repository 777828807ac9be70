"""A small table of tags, with its truth, and a review of it driven as a page would drive it."""

import numpy as np
import pandas as pd
from reviews import look, settled
from sklearn.datasets import make_multilabel_classification

NAMES = ["=art", "<b>money</b>", "politics", "science", "sport"]
_, _TRUE = make_multilabel_classification(600, 40, n_labels=1, length=100, random_state=0)
TRUE = pd.DataFrame(_TRUE > 0, [f"r{n}" for n in range(600)], NAMES)
TAGS = TRUE ^ (np.random.default_rng(0).random(TRUE.shape) < np.where(TRUE, 0.2, 0.05))
LISTS = pd.Series([list(TAGS.columns[row]) for row in TAGS.to_numpy()], TAGS.index)
TABLE = pd.DataFrame({"text": "The words of article " + TAGS.index, "topics": LISTS})
QUICK = {"random_seed": 0, "progressbar": False}


def answer(session, **more):
    """Answer the row on the screen, by default rightly. Returns its name."""
    card = look(session)["card"] or settled(session)["card"]
    ticked = list(TRUE.columns[TRUE.iloc[card["row"]]])
    message = {"type": "answer", "row": card["row"], "choice": "no", "ticked": ticked}
    assert "error" not in session.handle(message | more)
    return TRUE.index[card["row"]]


def filled(sheet):
    """An audit's sheet with the right answers."""
    true = TRUE.loc[sheet["row"]].astype(int).add_prefix("true_")
    return sheet.assign(**true.set_axis(sheet.index))
