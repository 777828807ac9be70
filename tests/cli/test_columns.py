"""How flags choose a file's columns, and how their cells are read."""

import pandas as pd
import pytest
from command_line import run

import bayes_decontam as bd
from bayes_decontam.cli.arguments import build_parser
from bayes_decontam.cli.checkers import Checkers
from bayes_decontam.cli.crowd_table import CrowdTable
from bayes_decontam.cli.selection import Selection
from bayes_decontam.cli.verified_rows import with_sheets
from bayes_decontam.data import preparation
from bayes_decontam.inputs.answers import read_answers


@pytest.mark.parametrize(
    ("cells", "flags", "classes"),
    [
        (["7", "10", "8.5", "-1", "#N/A", "**7**"], [], [7, 8.5, 10]),
        (["7", "10", "8,5", "8,0"], ["--decimal", ","], [7, 8, 8.5, 10]),
        (["7", "10", "8.5", "#N/A"], ["--classes", "7", "8.5", "10"], ["7", "8.5", "10"]),
        (["1", "2", "#DIV/0!", "\u200b", "2\u200b"], [], [1, 2]),
        (["TRUE", "1", "FALSE", "FALSE"], [], [0, 1]),
        (["pass", "Pass.", "**fail**", "fail", "#N/A"], [], ["fail", "pass"]),
    ],
)
def test_a_files_labels_and_answers_are_read_as_in_python(tmp_path, cells, flags, classes):
    path = tmp_path / "d.tsv"
    pd.DataFrame({"y": cells * 2, "z": cells[0]}).to_csv(path, sep="\t", index=False)
    parse = build_parser().parse_args
    file = Selection(parse(["fit", str(path), "--label", "y", *flags, "--out", "out"]))
    assert list(bd.prepare(file.labels, classes=file.arguments["classes"]).classes) == classes
    crowd = CrowdTable(parse(["crowd", str(path), *flags, "--out", "out"]))
    assert list(read_answers(crowd.answers, classes=file.arguments["classes"]).classes) == classes


def test_too_many_classifiers_are_refused_before_the_scorer(sim, tmp_path, capsys, monkeypatch):
    monkeypatch.delattr(preparation, "cross_fit")
    predictions = {f"model{n}": sim.labels for n in range(31)}
    rows = pd.DataFrame({"y": sim.labels, "x": sim.features[:, 0], **predictions})
    rows.to_csv(tmp_path / "d.csv", index=False)
    flags = ["--label", "y", "--predictions", "model*", "--out", tmp_path / "out"]
    assert run("fit", tmp_path / "d.csv", *flags) == 2
    assert "31 classifiers were passed, and the limit is 30" in capsys.readouterr().err


def test_spaces_around_the_names_of_rows_and_annotators_mean_nothing(tmp_path):
    path = tmp_path / "long.csv"
    path.write_text("row,annotator,answer\nt1,ann,a\nt1 , bob,b\nt2,bob,a\n", encoding="utf-8")
    answers = CrowdTable(build_parser().parse_args(["crowd", str(path), "--out", "out"])).answers
    assert answers["row"].tolist() == ["t1", "t1", "t2"]
    assert answers["annotator"].tolist() == ["ann", "bob", "bob"]


def test_a_sheet_that_overrides_the_verified_column_says_where(tmp_path, capsys):
    path, sheet = tmp_path / "d.csv", tmp_path / "sheet.csv"
    path.write_text("y,gold\na,a\na,B\nb,b\nb,other\na,nan\nb,a\n", encoding="utf-8")
    sheet.write_text("row,true\n0,b\n1,b\n3,Other\n4,a\n", encoding="utf-8")
    flags = ["--label", "y", "--verified-column", "gold", "--verified", str(sheet), "--out", "out"]
    options = build_parser().parse_args(["fit", str(path), *flags])
    file = Selection(options)
    lines = with_sheets(options, file.labels, Checkers(file.classes), file).lines
    verified = lines.set_index("row")["true"]
    assert verified.to_dict() == {0: "b", 1: "b", 2: "b", 3: "Other", 4: "a", 5: "a"}
    assert "disagree on 1 of the rows (0)" in file.source()["notes"][-1]
    assert file.notes[-1] in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flags", "refusal"),
    [
        (["--id", "nope"], "no column 'nope' for --id"),
        (["--ignore", "nope"], "no column 'nope' for --ignore"),
        (["--columns", "nope"], "no column 'nope' for --columns"),
        (["--id", "time"], "Leave out --id"),
        (["--ignore", "answer"], "Leave out --ignore"),
        (["--columns", "time"], "Leave out --columns"),
        (["--id", "row", "--ignore", "time"], None),
    ],
)
def test_a_long_table_heeds_the_flags_that_choose_columns(tmp_path, flags, refusal):
    path = tmp_path / "long.csv"
    path.write_text("row,annotator,answer,time\nt1,ann,a,1\nt1,bob,b,2\n", encoding="utf-8")
    options = build_parser().parse_args(["crowd", str(path), *flags, "--out", "out"])
    if refusal is None:
        assert CrowdTable(options).roles["left out as asked"] == ["time"]
    else:
        with pytest.raises(bd.InputError, match=refusal):
            CrowdTable(options)


def test_a_wildcard_may_find_nothing_left_to_ignore(tmp_path):
    path = tmp_path / "d.csv"
    path.write_text("y\na\nb\na\n", encoding="utf-8")

    def select(*flags):
        command = ["fit", str(path), "--label", "y", *flags, "--out", "out"]
        return Selection(build_parser().parse_args(command))

    assert select("--ignore", "*").arguments["features"] is None
    with pytest.raises(bd.InputError, match="no column 'x\\*'"):
        select("--ignore", "x*")
    with pytest.raises(bd.InputError, match="only columns that have another use"):
        select("--votes", "*")
