"""Dask labels and scores meet row by row, however they are cut, or are refused."""

from itertools import pairwise

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from bayes_decontam._base.verdicts import InputError
from bayes_decontam.data.dask_pairs import paired_partitions
from bayes_decontam.data.preparation import prepare
from bayes_decontam.simulation import simulate

# Each label is its row's score, so a wrong pair shows.
ROWS = pd.DataFrame({"label": np.arange(60) * 7, "score": np.arange(60) * 7})


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="sync"):
        yield


def cut(values, *cuts, restart=False):
    parts = [values.iloc[start:end] for start, end in pairwise([0, *cuts, len(values)])]
    return dd.from_map(lambda part: part.reset_index(drop=restart) if restart else part, parts)


def pairs(labels, scores):
    parts = dask.compute(*paired_partitions({"labels": labels, "scores": scores}))
    given, scored = ([part[what] for part in parts] for what in ("labels", "scores"))
    return list(zip(np.concatenate(given), pd.concat(scored)["score"], strict=True))


def assert_paired(labels, scores):
    assert sorted(pairs(labels, scores)) == [(value, value) for value in ROWS["score"]]


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("cuts", [(), (20, 40), (25,), (0, 5, 5, 50, 60)])
def test_an_index_that_names_the_rows_pairs_them(cuts, shuffled):
    labels = ROWS["label"].sample(frac=1, random_state=0) if shuffled else ROWS["label"]
    assert_paired(cut(labels, *cuts), cut(ROWS[["score"]], 20, 40))
    assert_paired(cut(labels, 20, 40), cut(ROWS[["score"]], *cuts))


@pytest.mark.parametrize("cuts", [(), (21, 40), (30,), (20, 40, 50)])
def test_an_index_that_restarts_at_other_rows_is_refused_with_a_remedy_that_works(cuts):
    labels = cut(ROWS["label"], *cuts, restart=True)
    scores = cut(ROWS[["score"]], 20, 40, restart=True)
    with pytest.raises(InputError, match=r"restarts in each partition.*to_dask_array"):
        pairs(labels, scores)
    assert_paired(labels.to_dask_array(), scores)


def test_an_index_that_restarts_at_the_same_rows_pairs_them():
    labels, scores = (cut(ROWS[name], 20, 40, restart=True) for name in ("label", ["score"]))
    assert_paired(labels, scores)
    assert_paired(labels.repartition(npartitions=2), scores)


def test_columns_of_one_folder_stay_together(tmp_path):
    wide = ROWS.assign(**{f"x{k}": 0.5 for k in range(12)})
    cut(wide, *range(5, 60, 5), restart=True).to_parquet(tmp_path, write_index=False)
    frame = dd.read_parquet(tmp_path)
    assert_paired(frame["label"], frame.drop(columns="label"))
    assert_paired(frame["label"], frame[["score"]])


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("filesystem", ["fsspec", "arrow"])
def test_two_readings_of_one_folder_stay_together(tmp_path, named, filesystem):
    wide = ROWS.assign(**{f"x{k}": 0.5 for k in range(12)})
    cut(wide, *range(5, 60, 5), restart=not named).to_parquet(tmp_path, write_index=named)
    labels, scores = (
        dd.read_parquet(tmp_path, columns=columns, filesystem=filesystem)
        for columns in (["label"], ["score", "x0", "x1", "x2", "x3"])
    )
    assert_paired(labels["label"], scores)


TIMES = pd.date_range("2020-01-01", periods=60, freq="7ms", unit="us")
NUMBERS = pd.Index(np.arange(-30, 30))


@pytest.mark.parametrize(
    ("names", "dtype"),
    [
        (TIMES, "datetime64[ns]"),
        (TIMES, "timestamp[ms][pyarrow]"),
        (TIMES, "category"),
        (TIMES.tz_localize("UTC"), "datetime64[ns, Asia/Tokyo]"),
        (TIMES - TIMES[0], "timedelta64[ns]"),
        *((NUMBERS, dtype) for dtype in ("int8", "float32", "Int64", "category")),
        *((NUMBERS.astype(str), dtype) for dtype in ("string[pyarrow]", "category")),
    ],
    ids=lambda each: str(getattr(each, "dtype", each)),
)
def test_equal_names_of_different_types_pair(names, dtype):
    labels = ROWS["label"].set_axis(names.astype(dtype)).sample(frac=1, random_state=0)
    assert_paired(cut(labels, 25), cut(ROWS[["score"]].set_axis(names), 20, 40))


def test_dask_still_tells_which_frames_share_their_partitions():
    """It has no public name for that."""
    from dask.dataframe.dask_expr._expr import are_co_aligned

    frame = cut(ROWS, 20, 40)
    assert are_co_aligned(frame["label"].expr, (frame[["score"]] + 1).expr)
    assert not are_co_aligned(frame["label"].expr, cut(ROWS, 21, 40).expr)


def test_rows_that_only_one_side_has():
    labels, scores = cut(ROWS["label"].iloc[10:], 30), cut(ROWS[["score"]], 20, 40)
    found = [(given, score) for given, score in pairs(labels, scores) if pd.notna(given)]
    assert sorted(found) == [(value, value) for value in ROWS["score"][10:]]
    with pytest.raises(InputError, match="lacks rows of the labels"):
        pairs(cut(ROWS["label"], 30), cut(ROWS[["score"]].iloc[10:], 20))
    frame = cut(ROWS, 20, 40, restart=True)
    renumbered = frame["label"][frame["label"] % 2 == 1].reset_index(drop=True)
    with pytest.raises(InputError, match="partition"):
        pairs(renumbered, frame[["score"]])


def test_further_columns_follow_the_labels_and_scores():
    frame = cut(ROWS, 20, 40)
    inputs = {"labels": frame["label"], "scores": frame[["score"]], "votes": cut(ROWS, 7)}
    for by in ROWS["label"].to_numpy(), cut(ROWS["label"].iloc[::-1], 30):
        parts = dask.compute(*paired_partitions(inputs | {"by": by}))
        assert sum(len(part["by"]) for part in parts) == len(ROWS)
        for part in parts:
            assert list(part["by"]) == list(part["votes"]["label"]) == list(part["labels"])
    with pytest.raises(InputError, match="the labels have no index to be matched by"):
        paired_partitions(inputs | {"labels": ROWS["label"].to_numpy(), "by": by})


def test_a_column_of_scores_for_minus_one_makes_it_a_class():
    sim = simulate(3, 100, random_seed=0)
    data = prepare(sim.labels - 1, scores=cut(pd.DataFrame(sim.scores), 120))
    assert list(data.classes) == [-1, 0, 1]
