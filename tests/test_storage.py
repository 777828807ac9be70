"""What can be saved comes back the same, and a save that fails loses nothing."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayes_decontam as bd
from bayes_decontam.results.packing import pack, unpack
from bayes_decontam.results.partial import PartialFit

FORMAT_1 = Path(__file__).parent / "released" / "two-classes-format-1.nc"


def test_values_come_back_from_a_file(tmp_path):
    days = pd.DatetimeIndex(["2020-01-01", "2020-01-05"], tz="Asia/Tokyo")
    index = pd.MultiIndex.from_arrays([days, pd.Categorical(["b", "a"])], names=["day", None])
    frame = pd.DataFrame({3: [0.5, np.nan], 7: pd.array([None, 1], dtype="Int8")}, index)
    arrays = [np.eye(2, dtype=bool), np.zeros((0, 3), np.float32), np.array([-1], np.int8)]
    plain = {"a/b": (None, True, "猫"), 2: [np.inf], ("x", 1): {}}
    mixed = pd.Index([(1, "a"), 2**70, "b"])
    values = [frame, frame[3], pd.RangeIndex(9, 0, -2, name="n"), plain, arrays, mixed]
    PartialFit(xr.DataTree(), (), values).save(tmp_path / "values.nc")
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
    assert xr.load_datatree(tmp_path / "new.nc", engine="h5netcdf").attrs["format_version"] == 2
    new, before, after = bd.load(tmp_path / "new.nc"), {}, {}
    assert pack(new, "", after) == pack(old, "", before)
    xr.testing.assert_identical(xr.DataTree.from_dict(after), xr.DataTree.from_dict(before))
    xr.testing.assert_identical(new.idata, old.idata)


def test_only_listed_types_are_saved_and_built(tmp_path):
    fit, path = bd.load(FORMAT_1), tmp_path / "fit.nc"
    with pytest.raises(TypeError, match="sampling is a <class 'object'>"):
        replace(fit, sampling=object()).save(path)
    fit.save(path)
    with h5py.File(path, "r+") as file:
        file.attrs["bayes_decontam"] = json.dumps({"Future": {}})
    with pytest.raises(bd.InputError, match=r"fit\.nc holds a Future.*Upgrade"):
        bd.load(path)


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
