"""Parquet files, memory maps and Dask give the answer of plain arrays; limits hold."""

import os
import tracemalloc
from contextlib import suppress

import dask
import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from sklearn.linear_model import LogisticRegression

from bayes_decontam._base.verdicts import InputError
from bayes_decontam.data.preparation import prepare
from bayes_decontam.inputs.scores import ParquetScores
from bayes_decontam.problems.label_noise import decontaminate
from bayes_decontam.simulation import simulate

NAMES = ["ant", "bee", "cat"]


@pytest.fixture(scope="module")
def table():
    """More rows than one chunk or the sample of the cells: sorted, doubled, and some blank."""
    sim = simulate(3, 40_000, random_seed=0)
    frame = pd.DataFrame(sim.scores, columns=NAMES).assign(label=np.array(NAMES)[sim.labels])
    frame = pd.concat([frame, frame]).sort_values("label", kind="stable", ignore_index=True)
    frame.loc[::1000, "label"] = None
    return frame[["cat", "label", "ant", "bee"]]


@pytest.fixture(scope="module")
def expected(table):
    return prepare(table["label"], scores=table[NAMES].to_numpy())


@pytest.fixture(scope="module")
def parquet(table, tmp_path_factory):
    path = tmp_path_factory.mktemp("scores") / "scores.parquet"
    table.to_parquet(path, row_group_size=70_000)
    return path


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    # The scheduler serves health checks even without a dashboard.
    http_on_any_port = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(host="127.0.0.1", scheduler_kwargs=http_on_any_port, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def assert_same(data, expected):
    np.testing.assert_array_equal(data.counts, expected.counts)
    assert data.cells.fingerprint == expected.cells.fingerprint
    assert data.design_effect == pytest.approx(expected.design_effect)
    assert data.findings == expected.findings
    assert list(data.classes) == NAMES


def test_chunks_add_up_to_placing_all_rows_at_once(table, expected):
    cells, scores = expected.cells, table.dropna()[NAMES].to_numpy()
    ladder, rung = cells.place(cells.calibration(scores))
    assert np.abs(cells.count(ladder, rung, expected.rows.given) - expected.counts).sum() <= 4
    assert expected.design_effect == pytest.approx(2, rel=0.02)


def test_parquet_columns_are_found_by_name_or_taken_in_order(table, parquet, expected):
    assert_same(prepare(table["label"], scores=parquet), expected)
    renamed = table["label"].map(dict(zip(NAMES, "xyz", strict=True)))
    data = prepare(renamed, scores=ParquetScores(str(parquet), NAMES))
    np.testing.assert_array_equal(data.counts, expected.counts)


def test_prefixed_parquet_columns_are_found_beside_others(table, expected, tmp_path):
    table.add_prefix("p_").assign(constant=1).to_parquet(tmp_path / "scores.parquet")
    assert_same(prepare(table["label"], scores=tmp_path / "scores.parquet"), expected)


def test_a_bad_parquet_source_is_refused_by_name(table, parquet, tmp_path):
    with pytest.raises(InputError, match="no column 'dog'"):
        prepare(table["label"], scores=ParquetScores(parquet, ["ant", "dog"]))
    with pytest.raises(InputError, match="240,000 rows but the labels have 239,999"):
        prepare(table["label"].iloc[1:], scores=parquet)
    path = tmp_path / "other.parquet"
    with pytest.raises(InputError, match=r"other\.parquet cannot be read"):
        prepare(table["label"], scores=path)
    table.assign(ant=table["ant"].mask(table.index == 200_001)).to_parquet(path)
    with pytest.raises(InputError, match="in rows 200001"):
        prepare(table["label"], scores=path)


def test_an_index_stored_with_the_scores_names_and_aligns_the_rows(table, tmp_path):
    small, path = table.iloc[::250], tmp_path / "scores.parquet"
    expected = prepare(small["label"], scores=small[NAMES], verified={250: "cat"})
    shuffled = small.sample(frac=1, random_state=0)
    shuffled.to_parquet(path)
    aligned = prepare(small["label"], scores=path)
    np.testing.assert_array_equal(aligned.rows.scores, expected.rows.scores)
    named = prepare(shuffled["label"].to_numpy(), scores=path, verified={250: "cat"})
    assert list(named.rows.index.labelled_names[named.rows.verified >= 0]) == [250]
    strangers = shuffled["label"].set_axis(shuffled.index + 1)
    with pytest.raises(InputError, match=r"lacks .*use_index=False"):
        prepare(strangers, scores=path)
    for labels, scores in [
        (strangers, ParquetScores(path, use_index=False)),
        (strangers.reset_index(drop=True), path),
    ]:
        np.testing.assert_array_equal(prepare(labels, scores=scores).counts, expected.counts)


def test_a_read_only_memory_map(table, expected, tmp_path):
    np.save(tmp_path / "scores.npy", table[NAMES].to_numpy())
    scores = np.load(tmp_path / "scores.npy", mmap_mode="r")
    assert_same(prepare(table["label"], scores=scores), expected)


def test_a_dask_frame_is_counted_as_in_one_process(client, parquet, expected):
    frame = dd.read_parquet(parquet, split_row_groups=True)
    assert frame.npartitions > 1
    data = prepare(frame["label"], scores=frame[["cat", "ant", "bee"]])
    assert_same(data, expected)
    assert len(data.rows.given) < len(expected.rows.given) / 2
    assert_same(prepare(frame["label"], scores=frame[NAMES].to_dask_array()), expected)


def test_separate_dask_frames_are_aligned_by_index(client, table):
    small = table.iloc[1::200]
    labels = dd.from_pandas(small["label"].iloc[::-1], npartitions=2, sort=False)
    data = prepare(labels, scores=dd.from_pandas(small[NAMES], npartitions=3))
    np.testing.assert_array_equal(data.counts, prepare(small["label"], scores=small[NAMES]).counts)


@pytest.mark.filterwarnings("ignore:Sending large graph")
def test_dask_arrays_with_unequal_chunks(client, table, expected):
    scores = da.from_array(table[NAMES].to_numpy(), chunks=(90_000, 2))
    labels = table["label"].fillna("").to_numpy(dtype="U3")
    assert_same(prepare(da.from_array(labels, chunks=50_000), scores=scores), expected)
    assert_same(prepare(labels, scores=scores), expected)


def test_dask_refusals(client, table):
    small = table.iloc[::200]
    frame = dd.from_pandas(small, npartitions=3)
    with pytest.raises(InputError, match="groups cannot be used with Dask"):
        prepare(frame["label"], scores=frame[NAMES], groups=frame["label"])
    with pytest.raises(InputError, match="not probabilities"):
        prepare(frame["label"], scores=2 * frame[NAMES])
    with pytest.raises(InputError, match="1,200 rows but the labels have 2"):
        prepare(["ant", "bee"], scores=frame[NAMES])
    with pytest.raises(InputError, match="compute"):
        prepare(small["label"], features=frame[NAMES])


def test_a_worker_that_dies_midway_changes_no_answer(client, tmp_path):
    def partition(number):
        # Whoever removes the file dies, once.
        with suppress(FileNotFoundError):
            if number == 5:
                (tmp_path / "fuse").unlink()
                os._exit(1)
        rng = np.random.default_rng(number)
        true = rng.integers(3, size=15_000)
        answers = {name: (true + (rng.random(len(true)) < 0.15)) % 3 for name in "luvp"}
        return pd.DataFrame(answers, number * len(true) + np.arange(len(true)))

    def answers(frame):
        fit = decontaminate(frame["l"], votes=frame[["u", "v"]], draws=50, random_seed=0)
        return fit, fit.label_issues()

    frame = dd.from_map(partition, range(8), meta=partition(0)[:0])
    with dask.config.set(scheduler="sync"):
        expected, issues = answers(frame)
        expected_issues = issues.compute()
    assert len(expected.data.rows.given) < len(expected_issues)
    before = set(client.run(os.getpid).values())
    fit, issues = answers(frame)
    assert fit.idata["posterior"].equals(expected.idata["posterior"])
    (tmp_path / "fuse").touch()
    pd.testing.assert_frame_equal(issues.compute(), expected_issues)
    client.wait_for_workers(2)
    assert len(before - set(client.run(os.getpid).values())) == 1


def test_folds_run_on_a_dask_cluster(client):
    class Witness(LogisticRegression):
        def fit(self, X, y):
            self.process_ = os.getpid()
            return super().fit(X, y)

    sim = simulate(3, 200, random_seed=0)
    options = {"features": sim.features, "estimator": Witness(), "random_seed": 0}
    with joblib.parallel_config(backend="dask"):
        data = prepare(sim.labels, **options)
    np.testing.assert_array_equal(data.counts, prepare(sim.labels, **options).counts)
    processes = {learner.model.process_ for (learner,) in data.scorer.folds}
    assert processes <= set(client.run(os.getpid).values())


@pytest.mark.parametrize(
    ("n_rows", "n_classes", "message"),
    [(20_000, 20_000, "is 1,200"), (2402, 1201, "is 1,200"), (2_600_000, 200, "500,000,000")],
)
def test_limits_are_refused_before_allocating(n_rows, n_classes, message):
    labels = np.arange(n_rows) % n_classes
    scores = np.broadcast_to(1 / n_classes, (n_rows, n_classes))
    tracemalloc.start()
    try:
        for options in {"scores": scores}, {"features": labels[:, None]}:
            with pytest.raises(InputError, match=message):
                prepare(labels, **options)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 200e6 * n_rows / 2_600_000 + 5e6
