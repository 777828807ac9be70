"""The commands from end to end, on one table of scores."""

import re
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from command_line import NAMES, results, run, run_without_pictures, width

from bayes_decontam.cli import labels, outputs


@pytest.fixture(scope="module")
def fit_command(table, tmp_path_factory):
    path = tmp_path_factory.mktemp("input") / "scores.csv"
    table.to_csv(path, index=False)
    return ["fit", path, "--label", "label", "--id", "key", "--scores", "--columns", "p_*"]


@pytest.fixture(scope="module")
def out(fit_command, tmp_path_factory):
    folder = tmp_path_factory.mktemp("out")
    more = ["--predictions", "good", "weak", "--audit", 150, "--audit-columns", "good"]
    assert run_without_pictures(*fit_command, *more, "--draws", 200, "--out", folder) == 0
    return folder


@pytest.fixture
def filled_sheet(out, sim, tmp_path):
    """The sheet as a spreadsheet in a German locale would save it."""
    sheet = pd.read_csv(out / "audit-1.csv", dtype=str, keep_default_na=False)
    sheet["true"] = NAMES[sim.true[sheet["row"].str.lstrip("'").astype(int)]]
    sheet.sort_values("true").to_csv(tmp_path / "filled.csv", sep=";", index=False)
    return tmp_path / "filled.csv"


@pytest.mark.parametrize("flags", [["--help"], ["--version"], ["fit", "--help"]])
def test_help_loads_nothing_heavy(flags):
    command = [sys.executable, "-X", "importtime", "-m", "bayes_decontam", *flags]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "bayes-decontam" in done.stdout
    loaded = set(re.findall(r"\| +(\w+)", done.stderr))
    assert "argparse" in loaded
    assert not loaded & {"pymc", "arviz", "jax", "numpy", "pandas", "matplotlib", "sklearn"}


def test_predictions_are_evaluated_and_compared(out):
    best, other = results(out)["comparison"]
    assert (best["classifier"], other["classifier"]) == ("good", "weak")
    assert best["naive"] < 0.78
    assert best["lower"] < 0.85 < best["upper"]
    assert other["difference_lower"] < -0.15 < other["difference_upper"]


def test_report_rebuilds_the_same_files_from_the_saved_fit(out, tmp_path):
    assert run("report", out) == 2
    assert run_without_pictures("report", out / "fit.nc", "--out", tmp_path) == 0
    for name in ("results.json", "risks.csv", "comparison.csv", "label_issues.csv"):
        assert (tmp_path / name).read_bytes() == (out / name).read_bytes()
    assert results(tmp_path)["source"]["columns"]["row id"] == ["key"]


def test_fit_reads_back_its_sheet(fit_command, out, filled_sheet, sim, tmp_path):
    flags = ["--verified", filled_sheet, "--draws", 200, "--out", tmp_path]
    assert run_without_pictures(*fit_command, *flags) == 0
    after = results(tmp_path)
    assert (after["noise"], after["verified_rows"]) == ("hard-cases", 150)
    assert width(tmp_path) < width(out) / 2
    assert after["summary"][0]["mean"] == pytest.approx(np.mean(sim.labels != sim.true), abs=0.05)


def test_audits_can_be_repeated_from_a_saved_fit(out, filled_sheet, tmp_path, capsys):
    assert run("update", out, "--verified", filled_sheet, "--out", tmp_path) == 0
    assert results(tmp_path)["verified_rows"] == 150
    assert run("audit", tmp_path, "--width", 0.9) == 0
    assert "already met" in capsys.readouterr().out
    assert run("audit", tmp_path, "--rows", 40, "--target", "compare") == 0
    first, second = (pd.read_csv(f / "audit-1.csv", dtype=str)["row"] for f in (out, tmp_path))
    assert len(second) == 40
    assert not second.isin(first).any()


def test_failed_check_changes_the_exit_code_only_under_strict(table, tmp_path, capsys):
    swapped = table.rename(columns={"p_cat": "p_dog", "p_dog": "p_cat"})
    swapped.to_parquet(tmp_path / "scores.parquet")
    flags = ["--label", "label", "--scores", "--columns", "p_*", "--draws", 50]
    assert run("fit", tmp_path / "scores.parquet", *flags, "--out", tmp_path, "--strict") == 3
    assert "score_order" in capsys.readouterr().err
    assert not results(tmp_path)["ok"]
    assert "Doubt this answer" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert not (tmp_path / "label_issues.csv").exists()
    assert run_without_pictures("report", tmp_path, "--overwrite") == 0


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--label", "colour"], "no column 'colour'"),
        (["--pure", "bird"], "'bird' in --pure"),
        (["--audit", "9", "--audit-target", "compare"], "two or more columns"),
        (["--audit-target", "compare"], "--audit or --audit-width"),
        (["--verified", "absent.csv"], "no file absent.csv"),
        (["--thousands", "."], "both the decimal mark and"),
    ],
)
def test_bad_input_is_refused_before_the_work(
    fit_command, flags, message, tmp_path, capsys, monkeypatch
):
    monkeypatch.delattr(labels, "decontaminate")
    assert run(*fit_command, *flags, "--out", tmp_path / "new") == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "new").exists()


def test_earlier_results_outlast_a_refusal_and_ctrl_c(fit_command, fit, out, tmp_path, monkeypatch):
    def interrupted_after_saving(*_, **__):
        raise KeyboardInterrupt

    copy_of_fit = replace(fit, idata=fit.idata.copy())
    copy = shutil.copytree(out, tmp_path / "copy")
    monkeypatch.setattr(labels, "decontaminate", lambda *_, **__: copy_of_fit)
    monkeypatch.setattr(outputs.files, "write_report", interrupted_after_saving)
    assert run(*fit_command, "--out", copy) == 2
    assert run(*fit_command, "--out", copy, "--overwrite") == 130
    assert {p.name: p.read_bytes() for p in copy.iterdir()} == {
        p.name: p.read_bytes() for p in out.iterdir()
    }


def test_demo_finds_the_planted_noise(capsys):
    assert run("demo") == 0
    planted, inferred = re.search(r"all +([\d.]+)% +([\d.]+)%", capsys.readouterr().out).groups()
    assert float(planted) > 10
    assert float(inferred) == pytest.approx(float(planted), abs=3)


def test_the_users_table_comes_back_with_corrected_labels(out, fit_command, table, sim, tmp_path):
    path = tmp_path / "corrected.csv"
    assert run("correct", out, fit_command[1], "--out", path) == 0
    written = pd.read_csv(path, dtype={"key": str}, keep_default_na=False)
    pd.testing.assert_frame_equal(written[table.columns], table)
    assert np.mean(written["corrected"] == NAMES[sim.true]) > np.mean(sim.labels == sim.true) + 0.1
    np.testing.assert_allclose(written.filter(like="p_true_").sum(axis=1), 1, atol=1e-5)
    assert run("correct", out, fit_command[1], "--out", path) == 2
    table.assign(Label=table["good"]).to_csv(tmp_path / "other.csv", index=False)
    assert run("correct", out, tmp_path / "other.csv", "--out", path, "--overwrite") == 2
