"""A folder holds all old or all new results, wherever a run is stopped."""

import os
import signal
import subprocess
import sys
import weakref
from itertools import count
from pathlib import Path

import pytest
import xarray as xr

import bayes_decontam as bd
from bayes_decontam._base.atomic import atomic_files, atomic_path, clear_leftovers
from bayes_decontam._base.verdicts import InputError

OLD = {"a": "old", "b": "old", "mine": "mine"}
NEW = {"a": "new", "c": "new", "mine": "mine"}
MOVES = 6  # Three names out, the commit, and two files in.
KILLED = """
import os, sys
from pathlib import Path
from bayes_decontam._base.atomic import atomic_files
rename, left = Path.rename, iter(range(int(sys.argv[1])))
Path.rename = lambda *paths: os._exit(9) if next(left, None) is None else rename(*paths)
with atomic_files(Path.cwd(), "abc") as staging:
    for name in "ac":
        (staging / name).write_text("new")
"""


@pytest.fixture(autouse=True)
def _hear_ctrl_c():
    """A shell's background jobs start deaf to it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture
def folder(tmp_path):
    for name, text in OLD.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def held(folder):
    return {path.name: path.is_file() and path.read_text() for path in folder.iterdir()}


def write_new(folder):
    with atomic_files(folder, "abc") as staging:
        for name in "ac":
            (staging / name).write_text("new")


@pytest.mark.parametrize("move", range(MOVES))
def test_ctrl_c_between_moves_leaves_one_whole_set(folder, monkeypatch, move):
    rename, moves = Path.rename, count()

    def interrupted(*paths):
        if next(moves) == move:
            signal.raise_signal(signal.SIGINT)
        return rename(*paths)

    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write_new(folder)
    assert held(folder) == (OLD if move < 4 else NEW)


@pytest.mark.parametrize("move", range(MOVES))
def test_kill_never_mixes_sets_and_the_next_run_mends_it(folder, move):
    killed = subprocess.run([sys.executable, "-c", KILLED, str(move)], cwd=folder)
    assert killed.returncode == 9
    assert not {"old", "new"} <= set(held(folder).values())
    with atomic_path(folder / "next") as partial:
        partial.write_text("next")
    assert held(folder) == (OLD if move < 4 else NEW) | {"next": "next"}


def test_live_run_and_the_users_folders_are_left_alone(folder):
    (folder / ".partial-mine").mkdir()
    with atomic_files(folder, "a") as staging:
        (staging / "a").write_text("new")
        clear_leftovers(folder)
    assert held(folder) == OLD | {"a": "new", ".partial-mine": False}
    os.mkdir(folder / "c")
    with pytest.raises(InputError, match="c is a folder"):
        write_new(folder)


def test_ctrl_c_in_a_finaliser_is_not_lost(tmp_path, monkeypatch):
    def serialise(*_, **__):
        weakref.finalize(set(), signal.raise_signal, signal.SIGINT)
        return b"new"

    fit = bd.load(Path(__file__).parent / "released" / "two-classes-format-1.nc")
    (tmp_path / "fit.nc").write_text("old")
    monkeypatch.setattr(xr.DataTree, "to_netcdf", serialise)
    with pytest.raises(KeyboardInterrupt):
        fit.save(tmp_path / "fit.nc")
    assert (tmp_path / "fit.nc").read_text() == "old"
