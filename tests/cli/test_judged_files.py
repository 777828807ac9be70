"""Fits of logs, scores, ratings and pairs, through every later command."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command_line import run_without_pictures as run

import bayes_decontam as bd
from bayes_decontam.cli import review

LOGS = Path(__file__).parents[1] / "tables" / "logs"


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    for name in "ab":
        score = rng.random(60).round(3)
        table = pd.DataFrame({"q": range(60), "text": [f"{name} says {n}" for n in range(60)]})
        table = table.assign(score=score, percent=(score * 20).round() * 5, x=name, y="c")
        table["bleu"] = (score + rng.random(60)).round(2).astype(str)
        table["won"] = rng.choice(["model_1", "c", "tie"], 60)
        table.loc[3, ["bleu", "won"]] = "error"
        table.to_csv(f"{name}.csv", sep=";", decimal=".", index=False)


def test_a_log_is_added_and_then_corrected_and_reviewed(monkeypatch, capsys):
    small, large = LOGS / "small.eval", LOGS / "large.json"
    assert run("fit", small, "--out", "one") == 0
    assert run("add", "one", large, "--systems", "next", "--out", "two") == 0
    data = bd.load("two/fit.nc").data
    assert set(data.slices) == {"mockllm/small", "next"}
    assert data.context["input"].iloc[-1] == "What is 6 + 6?"
    assert run("correct", "two", small, large, "--out", "rows.csv") == 0
    assert pd.read_csv("rows.csv")["corrected"].count() == 16
    sessions = []
    monkeypatch.setattr(review, "host", lambda session, _: sessions.append(session))
    assert run("review", "two", large, small) == 0
    assert [cell["name"] for cell in sessions[0]._cards.front(0)] == ["input", "target", "output"]
    assert run("add", "two", large, "--out", "three") == 2
    assert "already" in capsys.readouterr().err


@pytest.mark.parametrize(
    "flags",
    [
        "--label score --by x",
        "--label percent --ratings bleu --by x --show text",
        "--ratings score bleu --by x --groups q",
        "--label won --pairs x y --groups q",
    ],
)
def test_tables_of_numbers_or_pairs_are_added(flags):
    assert run("fit", "a.csv", *flags.split(), "--out", "one") == 0
    assert run("add", "one", "b.csv", "--out", "two") == 0
    data = bd.load("two/fit.nc").data
    assert len(data.rows.given) == 120
    assert (data.step is None) == ("--pairs" in flags)
    assert run("correct", "two", "a.csv", "b.csv", "--out", "rows.csv") == 0
    assert run("correct", "two", "b.csv", "a.csv", "--out", "other.csv") == 2


def test_a_sheet_of_scores_takes_any_number():
    flags = "a.csv", "b.csv", "--label", "score", "--systems", "old", "new"
    assert run("fit", *flags, "--audit", 20, "--out", "one") == 0
    sheet = pd.read_csv("one/audit-1.csv").assign(true=np.linspace(0.013, 0.987, 20))
    sheet.to_csv("sheet.csv", index=False)
    assert run("update", "one", "--verified", "sheet.csv", "--out", "two") == 0
    assert run("update", "two", "--verified", "sheet.csv", "--out", "same") == 0
    assert run("fit", *flags, "--verified", "sheet.csv", "--out", "anew") == 0
    for folder in "two", "same", "anew":
        assert bd.load(f"{folder}/fit.nc").data.n_verified == 20
