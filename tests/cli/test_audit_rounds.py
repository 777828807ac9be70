"""Audits as people run them: blind sheets, several checkers, and labels that are then mended."""

import numpy as np
import pandas as pd
import pytest
from command_line import results, run, run_without_pictures

import bayes_decontam as bd
from bayes_decontam.cli.checkers import Checkers
from bayes_decontam.tables.audit_sheet import read_sheets

CLASSES = np.array(["fail", "pass"])
RNG = np.random.default_rng(0)
TRUE = RNG.integers(2, size=1000)
ROWS = pd.DataFrame(
    {"y": CLASSES[TRUE ^ (RNG.random(1000) < 0.2)], "given": [f"on day {n}" for n in range(1000)]}
)


def fit(path, out, *flags):
    flags = ["--label", "y", "--ignore", "given", "--draws", 200, "--out", out, *flags]
    return run_without_pictures("fit", path, *flags)


def update(saved, out, *sheets):
    return run_without_pictures("update", saved, "--out", out, "--verified", *sheets)


def filled(sheet, path, slips=0):
    table = pd.read_csv(sheet)
    table["true"] = CLASSES[TRUE[table["row"]] ^ (table.index < slips)]
    table.to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A fit with a sheet, which Ann has filled in, and the fit that holds her answers."""
    home = tmp_path_factory.mktemp("audit")
    ROWS.to_csv(home / "rows.csv", index=False)
    assert fit(home / "rows.csv", home / "first", "--audit", 100, "--show", "y", "given") == 0
    sheet = filled(home / "first/audit-1.csv", home / "ann.csv")
    assert update(home / "first", home / "checked", sheet) == 0
    return home


def assert_same_answer(folder, home):
    ours, theirs = results(folder), results(home / "checked")
    assert (ours["verified_rows"], ours["checkers"]) == (100, [])
    for end in "lower", "upper":
        for line in 0, -1:
            expected = theirs["summary"][line][end]
            assert ours["summary"][line][end] == pytest.approx(expected, abs=0.02)
    assert ours["summary"][-1]["quantity"] == "remaining_noise_rate"


def test_a_sheet_is_blind_unless_asked(home, tmp_path, capsys):
    assert list(pd.read_csv(home / "first/audit-1.csv")) == ["row", "true", "key", "given (file)"]
    flags = ["--rows", 20, "--target", "recall", "--class", "Pass", "--checker", "Bob"]
    assert run("audit", home / "checked", *flags, "--show-label", "--out", tmp_path) == 0
    sheet = pd.read_csv(tmp_path / "audit-1.csv")
    assert sheet["given"].tolist() == ROWS["y"][sheet["row"]].tolist()
    assert set(sheet["checker"]) == {"Bob"}
    assert sheet["key"].notna().all()
    assert "audit DIR --width WIDTH --target recall --class Pass" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--rows", 5, "--target", "recall"], "--class and --target"),
        (["--rows", 5, "--class", "pass"], "--class and --target"),
        (["--rows", 5, "--target", "recall", "--class", "good"], "'good' in the audit's class"),
        (["--width", 0.1, "--target", "second-look"], "with --rows"),
        (["--width", 5], "5 points as 0.05"),
        (["--rows", 5, "--target", "slices", "--require", ">= 0.5"], "--require or at a --target"),
    ],
)
def test_an_audit_that_cannot_be_planned_is_refused(home, flags, message, capsys):
    assert run("audit", home / "checked", *flags) == 2
    assert message in capsys.readouterr().err


def test_old_sheets_serve_beside_a_mended_file(home, tmp_path, capsys):
    sheet, path = pd.read_csv(home / "ann.csv", index_col="row"), tmp_path / "mended.csv"
    ROWS.assign(y=sheet["true"].combine_first(ROWS["y"])).to_csv(path, index=False)
    assert fit(path, tmp_path / "with", "--verified", home / "ann.csv") == 0
    assert "were put back" in " ".join(capsys.readouterr().out.split())
    assert_same_answer(tmp_path / "with", home)
    assert run("correct", tmp_path / "with", path, "--out", tmp_path / "corrected.csv") == 0

    assert fit(path, tmp_path / "without") == 0
    assert update(tmp_path / "without", tmp_path / "later", home / "ann.csv") == 2
    assert "Run fit again, with all the sheets" in capsys.readouterr().err
    ROWS[::-1].to_csv(path, index=False)
    assert fit(path, tmp_path / "reversed", "--verified", home / "ann.csv") == 2
    assert "in the same order" in capsys.readouterr().err


@pytest.mark.parametrize("with_sheet", [False, True])
def test_a_corrected_file_is_fitted_as_the_file_it_came_from(home, with_sheet, tmp_path, capsys):
    path = tmp_path / "corrected.csv"
    assert run("correct", home / "checked", home / "rows.csv", "--out", path) == 0
    table = pd.read_csv(path)
    # Guesses that differ from the labels, as a fit with features would make.
    table.loc[:300, "corrected"] = CLASSES[TRUE[:301]]
    table.assign(y=table["corrected"]).to_csv(path, index=False)
    assert fit(path, tmp_path / "out", *["--verified", home / "ann.csv"] * with_sheet) == 0
    assert "No column serves as a feature" in capsys.readouterr().out
    assert_same_answer(tmp_path / "out", home)
    assert run("correct", tmp_path / "out", path, "--out", tmp_path / "again.csv") == 0
    again = pd.read_csv(tmp_path / "again.csv")
    assert list(again) == list(table.drop(columns="given"))
    assert again["fitted_label"].equals(ROWS["y"])
    assert run("fit", path, "--label", "corrected", "--out", tmp_path / "guesses") == 2
    assert "guesses are no evidence" in capsys.readouterr().err


def test_a_sheet_that_the_fit_holds_is_no_second_checker(home, tmp_path, capsys):
    copy = filled(home / "first/audit-1.csv", tmp_path / "copy.csv")
    assert update(home / "checked", tmp_path / "out", home / "ann.csv", copy, copy) == 0
    assert "100 answers were known already" in capsys.readouterr().out
    assert_same_answer(tmp_path / "out", home)

    assert update(home / "first", tmp_path / "own", copy) == 0
    pd.read_csv(copy).assign(checker="Ann").to_csv(copy, index=False)
    assert update(tmp_path / "own", tmp_path / "named", copy) == 2
    assert "would count twice" in capsys.readouterr().err
    filled(home / "first/audit-1.csv", copy, slips=1)
    assert update(tmp_path / "own", tmp_path / "edited", copy) == 2
    assert "which the same checker gave as" in capsys.readouterr().err


def test_a_second_look_gives_accuracies_and_conflicts(home, tmp_path):
    flags = ["--rows", 30, "--target", "second-look", "--out", tmp_path]
    assert run("audit", home / "checked", *flags) == 0
    sheet = filled(tmp_path / "audit-1.csv", tmp_path / "second.csv", slips=3)
    assert update(home / "checked", tmp_path / "out", sheet) == 0
    found = {line["checker"]: line["answers"] for line in results(tmp_path / "out")["checkers"]}
    assert found == {"(unnamed)": 100, "second": 30}
    conflicts = pd.read_csv(tmp_path / "out/conflicts.csv")
    assert set(conflicts["row"]) == set(pd.read_csv(sheet)["row"][:3])
    assert (conflicts["second"] != conflicts["(unnamed)"]).all()
    assert "Their accuracy" in (tmp_path / "out/report.html").read_text(encoding="utf-8")

    path = tmp_path / "corrected.csv"
    assert run("correct", tmp_path / "out", home / "rows.csv", "--out", path) == 0
    assert fit(path, tmp_path / "again", "--verified", sheet) == 0
    before, after = (bd.load(tmp_path / name / "fit.nc").data.answers for name in ("out", "again"))
    pd.testing.assert_frame_equal(before, after, check_like=True)


@pytest.mark.parametrize(
    ("sheets", "expected"),
    [
        ({"a": "0,x\n1,y", "b": "2,x"}, {"(unnamed)": [0, 1, 2]}),
        ({"a": "0,x\n1,y", "b": "0,y\n1,y"}, {"a": [0, 1], "b": [0, 1]}),
        ({"a": "0,x", "a-later": "0,X\n1,y"}, {"(unnamed)": [0, 1]}),
        ({"a": "0,?", "a-later": "0,x"}, {"(unnamed)": [0]}),
        ({"a": "0,x", "other/a": "0,y"}, {"a": [0], "a (2)": [0]}),
        ({"a": "0,x,Ann\n0,y,Bob", "b": "0,x,ann"}, {"Ann": [0], "Bob": [0]}),
        ({"a": "0,x\n1,y", "b": "0,x,Bob"}, {"(unnamed)": [0, 1], "Bob": [0]}),
        ({"a": "0,x", "named": "0,x,Ann"}, {"Ann": [0]}),
    ],
)
def test_whose_answers_a_sheet_holds(sheets, expected, tmp_path):
    (tmp_path / "other").mkdir()
    paths = [tmp_path / f"{name}.csv" for name in sheets]
    for path, lines in zip(paths, sheets.values(), strict=True):
        path.write_text(f"row,true,checker\n{lines}\n", encoding="utf-8")
    lines = Checkers(pd.Index(["x", "y"])).add(read_sheets(paths, pd.Series(["x", "y", "x"]))[0])
    assert lines.groupby("checker")["row"].agg(list).to_dict() == expected


def test_an_ignored_column_may_be_absent_only_from_a_corrected_file(home, tmp_path, capsys):
    path = tmp_path / "rows.csv"
    assert run("correct", home / "first", home / "rows.csv", "--out", path) == 0
    assert fit(path, tmp_path / "out", "--ignore", "owner", "note_*") == 0
    ROWS.rename(columns={"given": "day"}).to_csv(path, index=False)
    assert fit(path, tmp_path / "refused") == 2
    assert "no column 'given' for --ignore" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("picked", "mark"), [("true-class", "by true class"), ("auto", "maybe by true class")]
)
def test_picked_says_nothing_of_a_plans_rows(home, picked, mark, tmp_path):
    """The gold set is all of one class, so that it raises a doubt where nothing is stated."""
    planned = pd.read_csv(home / "ann.csv").assign(checker="Ann")
    planned.to_csv(sheet := tmp_path / "ann.csv", index=False)
    gold = np.setdiff1d(np.flatnonzero(TRUE), planned["row"])[:60]
    path, corrected = tmp_path / "rows.csv", tmp_path / "corrected.csv"
    ROWS.assign(gold=pd.Series("pass", gold[:50])).to_csv(path, index=False)
    flags = "--verified-column", "gold", "--picked", picked
    assert fit(path, tmp_path / "both", *flags, "--verified", sheet) == 0
    assert run("correct", tmp_path / "both", path, "--out", corrected) == 0
    # The gold set grows in the corrected file.
    pd.read_csv(corrected).assign(gold=pd.Series("pass", gold)).to_csv(corrected, index=False)
    assert fit(corrected, tmp_path / "again", *flags) == 0
    for name, own in ("both", gold[:50]), ("again", gold):
        data = bd.load(tmp_path / name / "fit.nc").data
        assert data.n_verified == 100 + len(own)
        assert {key: sorted(rows) for key, rows in data.marks.items()} == {mark: list(own)}


def test_a_sheet_with_labels_and_no_keys_may_be_a_gold_set(home, tmp_path):
    sheet = pd.read_csv(home / "ann.csv")
    gold = sheet.assign(given=ROWS["y"][sheet["row"]].array).drop(columns="key")
    for name, table, n_marked in ("gold", gold, 100), ("plan", sheet, 0):
        table.to_csv(path := tmp_path / f"{name}.csv", index=False)
        assert update(home / "first", tmp_path / name, path, "--picked", "true-class") == 0
        assert bd.load(tmp_path / name / "fit.nc").data.marked("by true class").sum() == n_marked
