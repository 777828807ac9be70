"""The classifier reads a checker's sheet as `decontaminate` does."""

import numpy as np
import pandas as pd
import pytest

from bayes_decontam import InputError
from bayes_decontam.classifier.verified import read_verified
from bayes_decontam.inputs.labels import BLANK


def read(verified):
    return read_verified(verified, None, np.array([0, 1, 0]), pd.Index(["a", "b"]))[0].tolist()


def test_a_sheet_names_its_rows_and_a_checker_may_not_tell():
    sheet = pd.DataFrame({"row": [2, 0], "true": ["b", "can't tell"]})
    assert read(sheet) == read(["unsure", None, "b"]) == [BLANK, BLANK, 1]


def test_several_checkers_are_refused_with_a_remedy():
    with pytest.raises(InputError, match="pass them to decontaminate"):
        read(pd.DataFrame({"ann": ["a"], "bob": ["b"]}))
