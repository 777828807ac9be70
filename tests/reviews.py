"""A small table to review, and a session driven as a page would drive it."""

import numpy as np
import pandas as pd

from bayes_decontam.review.cards import Cards
from bayes_decontam.review.session import Session

N_ROWS = 2000
_RNG = np.random.default_rng(0)
_IS_DOG = _RNG.random(N_ROWS) < 0.5
TRUE = np.where(_IS_DOG, "dog", "cat")
LABELS = np.where(_IS_DOG ^ (_RNG.random(N_ROWS) < 0.15), "dog", "cat")
TABLE = pd.DataFrame(
    {"text": [f"<b>Animal</b>\nnumber {n}" for n in range(N_ROWS)], "label": LABELS}
)


def session_of(fit, sheet, table=TABLE, checker="ann", **options):
    return Session(fit, Cards(fit.data, table, sheet.parent), sheet, checker=checker, **options)


def look(session):
    return session.handle({"type": "state"})


def settled(session):
    """The state once no fit is due."""
    while (state := look(session))["working"]:
        session.wait()
    return state


def answer(session, choice=None, **more):
    """Answer the row on the screen, by default rightly."""
    row = (look(session)["card"] or settled(session)["card"])["row"]
    return session.handle({"type": "answer", "row": row, "choice": choice or str(TRUE[row])} | more)


def saved(sheet):
    return pd.read_csv(sheet, keep_default_na=False)
