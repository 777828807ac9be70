"""Fits of logs, scores, ratings and pairs, through every later command."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command_line import run_without_pictures as run
from reviews import look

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


def test_a_log_is_added_and_then_corrected_and_reviewed(sessions, capsys):
    small, large = LOGS / "small.eval", LOGS / "large.json"
    assert run("fit", small, "--out", "one") == 0
    assert run("add", "one", large, "--systems", "next", "--out", "two") == 0
    data = bd.load("two/fit.nc").data
    assert set(data.slices) == {"mockllm/small", "next"}
    assert data.context["input"].iloc[-1] == "What is 6 + 6?"
    assert run("correct", "two", small, large, "--out", "rows.csv") == 0
    assert pd.read_csv("rows.csv")["corrected"].count() == 16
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


def verdicts(path, systems, words, **more):
    rng, n_rows = np.random.default_rng(0), 60 * len(systems)
    table = pd.DataFrame({"system": np.repeat(systems, 60), "judge": rng.choice(words, n_rows)})
    table["text"] = [f"This is the answer to question {n}" for n in range(n_rows)]
    table.assign(**more).to_csv(path, index=False)
    return "fit", path, "--label", "judge", "--by", "system", "--out", "one"


@pytest.fixture
def sessions(monkeypatch):
    found = []
    monkeypatch.setattr(review, "host", lambda session, _: found.append(session))
    return found


@pytest.mark.parametrize("words", [["pass", "fail"], ["yes", "no", "error"]])
def test_a_table_of_verdicts_keeps_its_failed_rows_and_takes_a_leaner_run(words, sessions, capsys):
    fit = verdicts("old.csv", ["a", "b"], words, second=words[:2] * 60, judge_reasoning="Good.")
    verdicts("new.csv", ["c"], words)
    assert run(*fit, "--votes", "second", "--audit", 5) == 0
    assert "fit with --show" in capsys.readouterr().out
    assert run("add", "one", "new.csv", "--out", "two") == 0
    assert len(bd.load("two/fit.nc").data.rows.given) == 180
    assert run("correct", "two", "old.csv", "new.csv", "--out", "rows.csv") == 0
    assert pd.read_csv("rows.csv")["second"].count() == 120
    assert run("review", "two", "old.csv", "new.csv") == 0
    assert [cell["name"] for cell in look(sessions[0])["card"]["cells"]] == ["system", "text"]


@pytest.mark.filterwarnings("ignore:signal")
def test_the_class_that_counts_is_asked_for_and_heeded(sessions, capsys):
    assert run(*verdicts("old.csv", ["a", "b"], ["toxic", "clean"]), "--ignore", "text") == 0
    for aim in ("--target", "best"), ("--require", "a >= 0.5"):
        assert run("audit", "one", *aim) == 2
        assert "--require-class" in capsys.readouterr().err
        assert run("audit", "one", *aim, "--require-class", "clean") == 0
    assert run("review", "one", "old.csv", "--target", "best", "--require-class", "clean") == 0
    leader = bd.load("one/fit.nc").compare_slices("clean").index[0]
    assert f"that {leader} is the best" in look(sessions[0])["goal"]


def test_a_width_is_on_the_scale_of_the_scores():
    assert run("fit", "a.csv", "--label", "percent", "--audit-width", 8, "--out", "one") == 0
    assert 0 < len(pd.read_csv("one/audit-1.csv")) < 60


def test_a_pairs_systems_wait_for_the_answer(sessions):
    table = pd.read_csv("a.csv", sep=";").assign(x="alpha", y="beta", won=["A", "B"] * 30)
    table.assign(q="alpha v beta " + table["q"].astype(str)).to_csv("pairs.csv", index=False)
    flags = "--label", "won", "--pairs", "x", "y", "--id", "q", "--out", "one"
    assert run("fit", "pairs.csv", *flags) == 0
    assert run("review", "one", "pairs.csv", "--show", "text") == 0
    assert "alpha" not in str(look(sessions[0])["card"])
