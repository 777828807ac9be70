"""Labels that were mended after their check are put back, if `verified` says what they were."""

import numpy as np
import pandas as pd
import pytest

import bayes_decontam as bd
from bayes_decontam.data.mending import without_doubt_of_mending
from bayes_decontam.data.picking import with_picking

BEFORE = pd.Series(["cat", "dog"] * 20 + [None, "owl"], [f"r{n}" for n in range(42)])
CHECKS = pd.DataFrame(
    {"row": ["r0", "r1", "r2", "r3"], "given": ["cat", "dog"] * 2, "true": ["dog"] * 3 + [None]}
)


def mended(checks=CHECKS):
    return checks.set_index("row")["true"].reindex(BEFORE.index).fillna(BEFORE)


def labels_of(data):
    return data.classes[data.rows.given].tolist()


@pytest.mark.parametrize(
    "checks", [CHECKS, CHECKS.set_index("row"), CHECKS.rename(columns=str.title)]
)
@pytest.mark.parametrize("dtype", ["str", "category"])
def test_the_earlier_labels_are_put_back(checks, dtype):
    today = mended().astype(dtype)
    data = bd.prepare(today, verified=checks)
    assert labels_of(data) == BEFORE.dropna().tolist()
    assert today["r0"] == "dog"
    (note,) = (v for v in data.findings if v.name == "earlier_labels")
    assert note.message.startswith("2 of the labels")


def test_mending_may_end_a_class_or_start_one():
    checks = pd.DataFrame({"row": ["r41", "r0"], "given": ["owl", "cat"], "true": ["cat", "other"]})
    data = bd.prepare(mended(checks), verified=checks)
    assert labels_of(data) == BEFORE.dropna().tolist()
    assert data.new_classes == ("other",)


def test_numbers_are_put_back_in_an_array():
    checks = pd.DataFrame({"row": [0, 0], "checker": ["a", "b"], "given": "0", "true": [0, 1]})
    assert labels_of(bd.prepare(np.array([1, 1, 0, 1]), verified=checks)) == [0, 1, 0, 1]


def test_labels_in_another_order_are_refused():
    with pytest.raises(bd.InputError, match="rows 'r1' are neither those under 'given'"):
        bd.prepare(BEFORE.shift(1, fill_value="cat"), verified=CHECKS)


@pytest.mark.parametrize(("mark", "n_wrong"), [("maybe mended", 0), ("maybe mended first", 20)])
@pytest.mark.parametrize(("stated", "doubted"), [(20, False), (19, True)])
def test_stated_labels_leave_no_doubt_of_mending(stated, doubted, mark, n_wrong):
    true = pd.concat([BEFORE[:20], BEFORE[20 : 20 + n_wrong].map({"cat": "dog", "dog": "cat"})])
    checks = pd.DataFrame({"true": true, "given": BEFORE[:stated]}, true.index)
    data = with_picking(bd.prepare(BEFORE, verified=checks), "auto")
    data = without_doubt_of_mending(data, checks)
    assert list(data.marks) == [mark] * doubted
    assert ("mended" in [v.name for v in data.findings]) == doubted
