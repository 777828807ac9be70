"""A folder holds all old or all new results, wherever a run is stopped."""

import os
import signal
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from threading import Barrier

import pytest
import xarray as xr

import bayes_decontam as bd
from bayes_decontam._base import atomic
from bayes_decontam._base.atomic import atomic_files, atomic_path, clear_leftovers
from bayes_decontam._base.verdicts import InputError
from bayes_decontam.cli import main

SAVED = Path(__file__).parents[1] / "released" / "two-classes-format-1.nc"
OLD = {"a": "old", "b": "old", "mine": "mine"}
NEW = {"a": "new", "c": "new", "mine": "mine"}
MOVES = 6  # Three names out, the commit, and two files in.
posix = pytest.mark.skipif(os.name != "posix", reason="It needs modes and links.")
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
    assert held(folder) == NEW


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


def write_one(folder):
    with atomic_path(folder / "a") as partial:
        partial.write_text("new")


@posix
@pytest.mark.parametrize("write", [write_one, write_new])
def test_private_file_stays_private(folder, write):
    (folder / "a").chmod(0o600)
    write(folder)
    assert (held(folder)["a"], (folder / "a").stat().st_mode & 0o777) == ("new", 0o600)
    (folder / "a").unlink()
    write(folder)
    assert (folder / "a").stat().st_mode == (folder / "mine").stat().st_mode


@posix
@pytest.mark.parametrize("write", [write_one, write_new])
def test_link_stays_and_its_target_changes(folder, tmp_path_factory, write):
    target = (folder / "a").rename(tmp_path_factory.mktemp("elsewhere") / "target")
    target.chmod(0o640)
    (folder / "a").symlink_to(target)
    write(folder)
    assert (folder / "a").readlink() == target
    assert (held(target.parent), target.stat().st_mode & 0o777) == ({"target": "new"}, 0o640)


@posix
def test_link_that_cannot_be_followed_loses_nothing(folder):
    (folder / "c").symlink_to(folder / "absent" / "c")
    with pytest.raises(FileNotFoundError, match="absent"):
        write_new(folder)
    assert held(folder) == OLD | {"c": False}
    os.mkfifo(folder / "absent")
    with pytest.raises(InputError, match="not a plain file"), atomic_path(folder / "absent"):
        pass


@posix
@pytest.mark.parametrize("write", [write_one, write_new])
def test_file_reaches_the_disk_before_its_name_does(folder, monkeypatch, write):
    synced = {}
    monkeypatch.setattr(os, "fsync", lambda at: synced.update({os.fstat(at).st_ino: held(folder)}))
    write(folder)
    assert synced[(folder / "a").stat().st_ino]["a"] == "old"
    assert synced[folder.stat().st_ino]["a"] == "new"


def test_second_run_is_refused_before_its_work(tmp_path):
    with atomic_files(tmp_path, "ab", "--overwrite"):
        refused = pytest.raises(InputError, match=r"Another run is writing.*--overwrite")
        with refused, atomic_files(tmp_path, "bc", "--overwrite"):
            pytest.fail("It started.")
        with atomic_files(tmp_path, "c", "--overwrite") as staging:
            (staging / "c").write_text("other")
    assert held(tmp_path) == {"c": "other"}


def test_commands_and_reports_leave_another_runs_folder_alone(tmp_path, capsys):
    with atomic_files(tmp_path, ["report.html"]):
        for command in ["demo"], ["report", str(SAVED)]:
            assert main([*command, "--out", str(tmp_path)]) == 2
            assert "Another run is writing" in capsys.readouterr().err
        with pytest.raises(InputError, match=r"Another run is writing.*overwrite=True"):
            bd.write_report(bd.load(SAVED), tmp_path)
    assert held(tmp_path) == {}


@pytest.mark.parametrize(("remedy", "n_written"), [("--overwrite", 1), (None, 4)])
def test_runs_that_start_together_leave_one_set(tmp_path, monkeypatch, remedy, n_written):
    monkeypatch.setattr(atomic, "refuse_overwrite", lambda *_: None)  # None saw another start.
    ready = Barrier(4, timeout=60)

    def run(text):
        with atomic_files(tmp_path, "abc", remedy) as staging:
            for name in "abc":
                (staging / name).write_text(text)
            ready.wait()

    with ThreadPoolExecutor(4) as pool:
        errors = {text: pool.submit(run, text) for text in "wxyz"}
    errors = {text: future.exception() for text, future in errors.items()}
    written = [text for text, error in errors.items() if error is None]
    assert len(written) == n_written
    assert all("holds earlier results" in str(error) for error in errors.values() if error)
    assert held(tmp_path) in [dict.fromkeys("abc", text) for text in written]


def test_empty_leftovers_are_cleared(folder):
    for name in "12":
        (folder / f".partial-decontam-{name}").mkdir()
    (folder / ".partial-decontam-2" / "lock").touch()
    write_new(folder)
    assert held(folder) == NEW


def test_ctrl_c_in_a_finaliser_is_not_lost(tmp_path, monkeypatch):
    def serialise(*_, **__):
        weakref.finalize(set(), signal.raise_signal, signal.SIGINT)
        return b"new"

    fit = bd.load(SAVED)
    (tmp_path / "fit.nc").write_text("old")
    monkeypatch.setattr(xr.DataTree, "to_netcdf", serialise)
    with pytest.raises(KeyboardInterrupt):
        fit.save(tmp_path / "fit.nc")
    assert (tmp_path / "fit.nc").read_text() == "old"
