"""AlpacaEval's annotations. A preference is 1, 2 or 0 in version 1, and 1 to 2 in version 2."""

import numpy as np
import pandas as pd

from bayes_decontam.tables.exports import harness
from bayes_decontam.tables.exports.tool import Tool
from bayes_decontam.tables.table import Table
from bayes_decontam.tables.values import as_numbers

_TIE = 1.5


def _recognise(table: Table, _label: str | None) -> Table | None:
    if not harness.has_columns(table, "instruction", "generator_1", "generator_2", "preference"):
        return None
    preference = as_numbers(table.load("preference"), table.layout).replace(0, _TIE)
    preference = preference.where(preference.between(1, 2))
    winner = pd.Series(np.sign(preference - _TIE)).map({-1: "first", 0: "tie", 1: "second"})
    verdicts = {"preference": winner}
    if (preference % 0.5 > 0).any():
        verdicts["p_first"] = (
            (2 - preference).astype("str").str.replace(".", table.layout.decimal or ".")
        )
    judge = {"judge": table.load("annotator")} if "annotator" in table.names else {}
    return harness.as_log(
        table,
        list(verdicts),
        ("instruction", "output_1", "output_2"),
        first=table.load("generator_1"),
        second=table.load("generator_2"),
        question=table.load("instruction").map(harness.digest),
        **verdicts,
        **judge,
    )


TOOL = Tool(_recognise)
