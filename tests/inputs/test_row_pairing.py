"""Input whose index and order disagree is paired as documented, and never wrongly in silence."""

import json

import numpy as np
import pandas as pd
import pytest

import bayes_decontam as bd
from bayes_decontam.inputs.index import RowIndex
from bayes_decontam.inputs.pairing import pairing_verdicts


@pytest.fixture(scope="module")
def frame(sim):
    """Columns that go with the labels, as each kind of argument may, and one that does not."""
    rng, n_rows = np.random.default_rng(1), len(sim.true)
    return pd.DataFrame(
        {
            "label": sim.labels,
            "predicted": sim.true,
            "subject": np.argsort(np.argsort(sim.true, kind="stable")) // 4,
            "weight": rng.gamma(2 + sim.true),
            "site": np.where(rng.random(n_rows) < 0.3 + 0.2 * sim.true, "north", "south"),
            "unrelated": rng.gamma(2, size=n_rows),
        }
    )


def statuses(labels, index=None, **arguments):
    index = index or RowIndex.of((), len(labels))
    return [verdict.status for verdict in pairing_verdicts(arguments, index, np.asarray(labels))]


@pytest.mark.parametrize("name", ["predicted", "subject", "weight", "site", ["site", "weight"]])
def test_a_shuffled_column_fails_and_a_shuffled_frame_passes(frame, name):
    shuffled = frame.sample(frac=1, random_state=0)
    assert statuses(frame["label"], values=shuffled[name]) == ["fail"]
    assert statuses(shuffled["label"], values=shuffled[name]) == []
    assert statuses(frame["label"], values=frame[name]) == []


def test_a_few_displaced_rows_are_seen(frame):
    order = np.arange(len(frame))
    order[::20] = np.random.default_rng(0).permutation(order[::20])
    assert statuses(frame["label"], values=frame["predicted"].iloc[order]) == ["fail"]


def test_what_the_labels_cannot_settle_is_a_note_unless_another_column_does(frame):
    for seed in range(20):
        shuffled = frame.sample(frac=1, random_state=seed)
        assert statuses(shuffled["label"], a=shuffled["unrelated"]) == ["note"]
    assert statuses(shuffled["label"], a=shuffled["unrelated"], b=shuffled["predicted"]) == []


def test_a_fold_of_a_frame_has_only_one_pairing(frame):
    fold = frame.sample(frac=0.8, random_state=0)
    assert statuses(fold["label"], values=fold["unrelated"]) == []


def test_rows_with_no_label_keep_their_place(frame):
    labelled = np.flatnonzero(np.arange(len(frame)) % 3)
    index, given = RowIndex.of((), len(frame), labelled), frame["label"][labelled]
    for values in frame["predicted"], frame["predicted"][labelled]:
        assert statuses(given, index, values=values.sample(frac=1, random_state=0)) == ["fail"]
        assert statuses(given, index, values=values) == []


def test_a_fresh_index_beside_shuffled_pandas_labels_fails(frame):
    shuffled = frame.sample(frac=1, random_state=0)
    labels, index = shuffled["label"], RowIndex.of([shuffled], len(frame))
    assert statuses(labels, index, values=shuffled["predicted"].reset_index(drop=True)) == ["fail"]
    assert statuses(labels, index, a=frame["predicted"], b=frame["unrelated"]) == []


def test_evaluate_and_compare_warn_and_still_pair_by_position(fit, frame):
    shuffled = frame["predicted"].sample(frac=1, random_state=0)
    with pytest.warns(bd.DecontaminationWarning, match="far better by index"):
        risks = fit.evaluate(shuffled)
    assert float(risks["observed_data"]["accuracy"]) == pytest.approx(
        np.mean(shuffled.to_numpy() == frame["label"])
    )
    with pytest.warns(bd.DecontaminationWarning, match=r"predictions\['shuffled'\]"):
        table = fit.compare({"shuffled": shuffled, "sorted": shuffled.sort_index()})
    for answer in risks, table:
        verdicts = {each["name"]: each["status"] for each in json.loads(answer.attrs["verdicts"])}
        assert verdicts["row_pairing"] == "fail"


@pytest.mark.parametrize(
    "dtype", ["float16", "Float64", "Int64", "category", "str", "object", "Sparse[float]"]
)
def test_a_column_of_any_type_is_judged(frame, dtype):
    values = frame["predicted"].astype(dtype).sample(frac=1, random_state=0)
    assert statuses(frame["label"], values=values) == ["fail"]
    if "loat" in dtype:
        values = frame[["weight"] * 6].astype(dtype).sample(frac=1, random_state=0)
        assert statuses(frame["label"], values=values) == ["fail"]


def test_two_sorted_columns_are_not_taken_for_a_better_pairing(sim):
    order = np.random.default_rng(0).permutation(len(sim.labels))
    frame = pd.DataFrame(sim.scores[order]).assign(label=sim.labels[order])
    site = pd.Series(frame.index // 1000)
    frame = frame.sort_values("label", kind="stable")
    data = bd.prepare(frame["label"], scores=frame[[0, 1, 2]], by=site)
    assert "row_pairing" not in [verdict.name for verdict in data.findings]
