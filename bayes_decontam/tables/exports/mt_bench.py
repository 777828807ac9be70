"""MT-Bench's judgments: grades of single answers, or two games for each pair."""

import pandas as pd

from bayes_decontam.tables.exports import harness
from bayes_decontam.tables.exports.tool import Tool
from bayes_decontam.tables.table import Table
from bayes_decontam.tables.winners import as_winners

_GAMES = ("g1_winner", "g2_winner")


def _recognise(table: Table, _label: str | None) -> Table | None:
    if not harness.has_columns(table, "question_id"):
        return None

    def text(name: str, default: str = "") -> pd.Series:
        if name in table.names:
            return table.load(name).astype("str")
        return pd.Series(default, table.lines)

    # The judge is a model and a template, which differs between kinds of question.
    judge = text("judge").str.extract(r"""([^\[("',]+)""", expand=False).fillna("")
    question, turn = text("question_id"), "turn " + text("turn", "1")
    if harness.has_columns(table, "model_1", "model_2", _GAMES[0]):
        games = {name: as_winners(text(name)) for name in _GAMES if name in table.names}
        sides = {"first": text("model_1"), "second": text("model_2")}
        # The turn is part of the question, or two turns could pass for the two orders of a pair.
        about = {"question": question + ", " + turn, "judge": judge}
        return harness.as_log(table, list(games), ["g1_user_prompt"], **games, **sides, **about)
    if harness.has_columns(table, "model", "score", "turn") and {"judge", "judgment"} & {
        *table.names
    }:
        score = text("score").replace(["-1", "-1.0"], harness.FAILED)
        about = {"system": text("model"), "question": question, "repeat": turn, "judge": judge}
        return harness.as_log(table, ["score"], ["user_prompt"], score=score, **about)
    return None


TOOL = Tool(_recognise)
