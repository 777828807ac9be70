"""What can be saved comes back the same, and a save that fails loses nothing."""

import os
import subprocess
import sys
from dataclasses import replace
from datetime import date
from decimal import Decimal
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xarray as xr

import bayes_decontam as bd
from bayes_decontam.demixing.results import Demixing
from bayes_decontam.storage import files as storage
from bayes_decontam.storage.packing import pack, unpack

FORMAT_1 = Path(__file__).parents[1] / "released" / "two-classes-format-1.nc"


def test_values_come_back_from_a_file(tmp_path):
    days = pd.DatetimeIndex(["2020-01-01", "2020-01-05"], tz="Asia/Tokyo")
    index = pd.MultiIndex.from_arrays([days, pd.Categorical(["b", "a"])], names=["day", None])
    frame = pd.DataFrame({3: [0.5, np.nan], 7: pd.array([None, 1], dtype="Int8")}, index)
    arrays = [np.eye(2, dtype=bool), np.zeros((0, 3), np.float32), np.array([-1], np.int8)]
    plain = {"a/b": (None, True, "猫"), 2: [np.inf], ("x", 1): {}}
    mixed = pd.Index([(1, "a"), 2**70, "b"])
    values = [frame, frame[3], pd.RangeIndex(9, 0, -2, name="n"), plain, arrays, mixed]
    Demixing(xr.DataTree(), (), values).save(tmp_path / "values.nc")
    again = bd.load(tmp_path / "values.nc")._probabilities
    pd.testing.assert_frame_equal(again[0], frame)
    pd.testing.assert_series_equal(again[1], frame[3])
    pd.testing.assert_index_equal(again[2], values[2], exact=True)
    pd.testing.assert_index_equal(again[5], mixed)
    assert again[3] == plain
    for found, array in zip(again[4], arrays, strict=True):
        np.testing.assert_array_equal(found, array, strict=True)


def test_field_that_a_file_lacks_takes_its_default():
    verdict = unpack({"Verdict": {"name": "a", "status": "note", "message": "b"}}, {})
    assert (verdict.name, verdict.remedy) == ("a", "")


def test_format_1_migrates_with_every_field(tmp_path):
    old = bd.load(FORMAT_1)
    old.save(tmp_path / "new.nc")
    assert xr.load_datatree(tmp_path / "new.nc", engine="h5netcdf").attrs["format_version"] == 3
    new, before, after = bd.load(tmp_path / "new.nc"), {}, {}
    assert pack(new, "", after) == pack(old, "", before)
    xr.testing.assert_identical(xr.DataTree.from_dict(after), xr.DataTree.from_dict(before))
    xr.testing.assert_identical(new.idata, old.idata)


def test_only_listed_types_are_saved_and_built(tmp_path, monkeypatch):
    fit, path = bd.load(FORMAT_1), tmp_path / "fit.nc"
    with pytest.raises(TypeError, match="sampling is a <class 'object'>"):
        replace(fit, sampling=object()).save(path)
    for held, message in (
        ({"Future": {}}, "holds a Future.*Upgrade"),
        ({"list": [1]}, "is damaged or is not a saved fit .it holds a list"),
        (None, "is damaged or is not a saved fit"),
    ):
        monkeypatch.setattr(storage, "pack", lambda *_, held=held: held)
        fit.save(path)
        with pytest.raises(bd.InputError, match=rf"fit\.nc {message}"):
            bd.load(path)


def test_any_change_is_refused_before_the_file_is_parsed(tmp_path, monkeypatch):
    path = tmp_path / "fit.nc"
    Demixing(xr.DataTree(), (), np.arange(9)).save(path)
    whole = path.read_bytes()
    monkeypatch.setattr(xr, "load_datatree", lambda *_, **__: pytest.fail("It was parsed."))
    places = [*range(0, len(whole), 37), *range(len(whole) - 100, len(whole))]
    changed = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in places]
    zeroed = [whole[:at] + bytes(512) + whole[at + 512 :] for at in range(0, len(whole), 512)]
    for damaged in {*changed, *zeroed, whole[:-1], whole[:-85], whole + b"\n"} - {whole}:
        path.write_bytes(damaged)
        with pytest.raises(bd.InputError, match=r"fit\.nc is damaged.*checksum"):
            bd.load(path)


def test_arviz_and_xarray_open_a_saved_file(tmp_path):
    fit = bd.load(FORMAT_1)
    fit.save(tmp_path / "fit.nc")
    for opened in az.from_netcdf, xr.open_datatree:
        with opened(tmp_path / "fit.nc") as tree:
            xr.testing.assert_equal(tree["posterior"], fit.idata["posterior"])


DAYS = pd.date_range("2020-01-01", periods=3, tz="Asia/Tokyo")
BINS = pd.cut([1, 5, np.nan], [0, 2, 4, 6])
INDEXES = {
    "bins": pd.Index(BINS),
    "bins of days": pd.Index(pd.cut(DAYS, 2)),
    "bins in a level": pd.MultiIndex.from_arrays([BINS, [DAYS[0], "a", None]]),
    "intervals": pd.interval_range(0, 3),
    "periods": pd.period_range("2020-01", periods=3, freq="M"),
    "categories of numbers": pd.CategoricalIndex([3, 1, 3], [3, 2, 1]),
    "tuples with times": pd.MultiIndex.from_arrays([DAYS, list("abc")]).to_flat_index(),
    "ragged tuples": pd.Index([(DAYS[0],), (1, (date(2020, 1, 1), None)), ()], tupleize_cols=False),
    "many types": pd.Index([DAYS[0], pd.Timestamp(0), Decimal("1.5"), b"a", "a", 2**70, pd.NaT]),
    "Arrow dictionary": pd.Index(
        pd.arrays.ArrowExtensionArray(pa.array("aba").dictionary_encode())
    ),
}


@pytest.mark.parametrize("kind", INDEXES)
def test_any_index_comes_back(kind, tmp_path):
    index = INDEXES[kind].set_names(["row", None][: INDEXES[kind].nlevels])
    Demixing(xr.DataTree(), (), pd.DataFrame({"p": 0.5}, index)).save(tmp_path / "fit.nc")
    again = bd.load(tmp_path / "fit.nc").label_probabilities().index
    if kind == "Arrow dictionary":
        index = index.astype("string")
    pd.testing.assert_index_equal(again, index, exact="equiv")


@pytest.mark.skipif(os.name != "posix", reason="It limits the size of files.")
def test_full_disk_is_an_os_error(tmp_path):
    (tmp_path / "fit.nc").write_text("old")
    script = f"""
import resource, bayes_decontam as bd
fit = bd.load({str(FORMAT_1)!r})
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
try:
    fit.save("fit.nc")
except OSError as error:
    print(error)
"""
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert (run.returncode, run.stdout.split(b"] ")[-1]) == (0, b"File too large: 'fit.nc'\n")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("fit.nc", "old")]
