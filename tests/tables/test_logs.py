"""Evaluation harnesses' logs, read with no flags.

Inspect 0.3.299 and promptfoo 0.121.20 wrote the files in `logs/`, with mock and echo models.
Inspect's were saved again without their transcripts and tracebacks.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from bayes_decontam import InputError
from bayes_decontam.cli.arguments import build_parser
from bayes_decontam.cli.selection import Selection

LOGS = Path(__file__).parent / "logs"
SMALL, LARGE, PROMPTFOO = LOGS / "small.eval", LOGS / "large.json", LOGS / "promptfoo.json.gz"


def read(*arguments):
    return Selection(build_parser().parse_args(["fit", *map(str, arguments), "--out", "out"]))


def lines(path, records):
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join(map(json.dumps, records)), encoding="utf-8")
    return path


def test_inspect():
    file = read(SMALL, LARGE)
    assert file.arguments["by"].value_counts().to_dict() == {
        "mockllm/small": 12,
        "mockllm/large": 6,
    }
    assert file.arguments["groups"].nunique() == 6
    assert file.labels.filter(like="large").tolist() == list("CCICCI")
    assert file.labels.index[file.labels.isna()].str.contains("small . sums 5").tolist() == [1, 1]
    assert "2 rows" in file.describe()
    assert list(file.arguments["votes"]) == ["scores.includes.value"]
    assert list(file.arguments["ratings"]) == ["scores.f1.value"]
    assert file.arguments["features"] is None
    shown = file.cells(file.shown_columns).loc["mockllm/small | sums 2 | epoch 2"]
    assert shown.tolist() == ["What is 2 + 2?", "4", "4 or 52"]
    assert set(read(LARGE).index) < set(file.index)


def test_flags_win():
    file = read(SMALL, "--label", "scores.f1.value", "--by", "repeat", "--ignore", "output")
    assert float(file.labels.iloc[1]) == 0.5
    assert set(file.arguments["by"]) == {"epoch 1", "epoch 2"}
    assert list(file.arguments["ratings"]) == ["scores.match.value", "scores.includes.value"]
    assert file.shown_columns == ["input", "target"]
    assert not {"votes", "ratings"} & read(SMALL, "--ignore", "*").arguments.keys()


def test_promptfoo_tells_a_providers_error_from_a_graders():
    file = read(PROMPTFOO)
    assert file.labels.value_counts().to_dict() == {"pass": 3, "fail": 4, "error": 4}
    assert file.arguments["by"][file.labels.isna()].tolist() == ["flaky with long"]
    assert (file.arguments["by"].nunique(), file.arguments["groups"].nunique()) == (4, 3)
    assert list(file.arguments["ratings"]) == ["score", "namedScores.length"]


def test_a_second_log_of_one_model_is_a_further_run_unless_it_is_named(tmp_path):
    again = tmp_path / "again.json"
    again.write_text(LARGE.read_text() + "\n")
    assert read(LARGE, again).index[6] == "mockllm/large | sums 1 | epoch 1 | run 2"
    assert read(LARGE, again, "--systems", "old", "new").index[6] == "new | sums 1 | epoch 1"


def test_lm_eval(tmp_path):
    def sample(doc, kind):
        asked = {f"gen_args_{n}": {"arg_0": "Sky?", "arg_1": w} for n, w in enumerate([" a", " b"])}
        replies = [["-2.5", "False"], ["-0.5", "True"]]
        own = {"filter": kind, "metrics": ["acc"], "acc": float(doc % 2), "target": "1"}
        return {"doc_id": doc, "doc": {}, "arguments": asked, "filtered_resps": replies} | own

    path = tmp_path / "org__tiny" / "samples_arc_easy_2025-01-02T03-04-05.678.jsonl"
    file = read(
        lines(path, [sample(doc, kind) for kind in ("strict", "loose") for doc in range(4)])
    )
    assert file.labels.to_dict() == {f"org/tiny | arc_easy {n}": n % 2 for n in range(4)}
    assert list(file.arguments["votes"]) == ["acc,loose"]
    assert file.cells(["output"]).iloc[0, 0] == "1: b"


def test_mt_bench_grades_of_two_judges(tmp_path):
    records = [
        {"question_id": q, "turn": 2, "model": "m", "judge": [judge, f"single-{q}"], "score": score}
        for judge, scores in {"big": [10, 8.5, -1, 3, 3], "little": [9, 9, 2, -1, 4]}.items()
        for q, score in enumerate(scores)
    ]
    file = read(lines(tmp_path / "single.jsonl", records))
    assert file.labels.tolist() == [10, 8.5, "error", 3, 3]
    assert file.index[0] == "m | 0 | turn 2"
    assert file.arguments["ordered"]
    assert file.arguments["ratings"]["score (little)"].fillna(0).tolist() == [9, 9, 2, 0, 4]


@pytest.mark.parametrize("form", ["jsonl", "csv"])
def test_mt_bench_pairs(tmp_path, form):
    winners = ["model_1", "model_2", "tie", "error"]
    games = {"g1_winner": winners, "g2_winner": winners[::-1]}
    table = pd.DataFrame(
        {"question_id": range(4), "turn": 1, "model_1": "x", "model_2": "y"} | games
    )
    table.to_csv(tmp_path / "pair.csv", index=False)
    lines(tmp_path / "pair.jsonl", table.to_dict("records"))
    file = read(tmp_path / f"pair.{form}")
    assert file.labels.tolist() == ["first", "second", "tie", "error"]
    assert file.arguments["votes"]["g2_winner"].tolist() == ["error", "tie", "second", "first"]
    assert file.arguments["pairs"].loc["x v y | 0, turn 1"].tolist() == ["x", "y"]


@pytest.mark.parametrize("preferences", [[1, 2, 0, None, 1], [1.01, 1.9, 1.5, None, 1.2]])
def test_alpaca_eval(tmp_path, preferences):
    sides = {"generator_1": "x", "generator_2": "y", "output_1": "a", "output_2": "b"}
    records = [
        sides | {"instruction": f"Do {n}", "preference": p} for n, p in enumerate(preferences)
    ]
    (tmp_path / "annotations.json").write_text(json.dumps(records, indent=2))
    file = read(tmp_path / "annotations.json")
    assert file.labels.tolist() == ["first", "second", "tie", "error", "first"]
    assert file.shown_columns == ["instruction", "output_1", "output_2"]
    if preferences[0] != 1:
        assert file.arguments["ratings"]["p_first"].iloc[0] == pytest.approx(0.99)


def test_refusals(tmp_path):
    (cut := tmp_path / "cut.eval").write_bytes(SMALL.read_bytes()[:2000])
    (plain := tmp_path / "plain.csv").write_text("a,b,won\nx,y,0\ny,x,1\n")
    unscored = lines(tmp_path / "u.json", [{"eval": {"task": "t", "model": "m"}}])
    for arguments, message in [
        ([cut], "is damaged"),
        ([unscored], "no scored samples"),
        ([SMALL, shutil.copy(SMALL, tmp_path)], "would count twice"),
        ([SMALL, PROMPTFOO], "No one scorer"),
        ([SMALL, plain], "same columns"),
        ([SMALL, LARGE, "--systems", "a"], "a name for each"),
        ([plain], "--label"),
        ([plain, "--ratings", "a"], "holds no numbers"),
        ([plain, "--label", "won", "--pairs", "a", "b"], "0 but no 2"),
    ]:
        with pytest.raises(InputError, match=message):
            read(*arguments)
