"""A column that is left out reaches no output."""

import pandas as pd
import pytest
from command_line import run, run_without_pictures

import bayes_decontam as bd
from bayes_decontam.cli.arguments import build_parser
from bayes_decontam.cli.crowd_table import CrowdTable
from bayes_decontam.cli.selection import Selection


@pytest.fixture
def private_rows(table):
    notes = {
        name: [f"a {name.upper()} remark, number {n} of many" for n in range(len(table))]
        for name in ("secret", "public")
    }
    return table[["Label", "p_NA", "p_cat", "p_dog"]].assign(**notes)


@pytest.mark.parametrize("name", ["rows.csv", "indexed.parquet"])
def test_an_ignored_column_is_in_no_output_of_any_command(private_rows, name, tmp_path, capsys):
    path, out = tmp_path / name, tmp_path / "out"
    if name == "rows.csv":
        private_rows.to_csv(path, index=False)
    else:
        private_rows.set_index("secret").to_parquet(path)
    flags = ["--label", "Label", "--scores", "--ignore", "secret", "public", "--show", "public"]
    flags += ["--audit", 20, "--draws", 200, "--out", out]
    assert run_without_pictures("fit", path, *flags) == 0
    assert "The outputs hold text from the columns 'Label', 'public'." in capsys.readouterr().out
    assert run("audit", out, "--rows", 10) == 0
    for command in "correct", "score":
        assert run(command, out, path, "--out", out / f"{command}.csv") == 0
    assert "SECRET" not in capsys.readouterr().out
    assert not [file.name for file in out.iterdir() if b"SECRET" in file.read_bytes()]
    assert list(bd.load(out / "fit.nc").data.context) == ["public"]
    for shown in "report.html", "label_issues.csv", "audit-2.csv", "correct.csv":
        assert b"PUBLIC" in (out / shown).read_bytes()
    assert run("correct", out, path, "--show", "secret", "--out", tmp_path / "all.csv") == 0
    assert b"SECRET" in (tmp_path / "all.csv").read_bytes()


@pytest.mark.parametrize(
    ("flags", "shown", "on_sheet"),
    [
        (["--ignore", "secret"], [], []),
        (["--columns", "p_*"], [], []),
        (["--ignore", "secret", "p_*", "--show", "*c*"], ["p_cat", "public"], []),
        (["--ignore", "*", "--show", "secret"], ["secret"], []),
        (
            ["--ignore", "secret", "--audit-columns", "secret", "public"],
            ["public"],
            ["secret", "public"],
        ),
    ],
)
def test_only_a_flag_shows_what_is_left_out(private_rows, flags, shown, on_sheet, tmp_path):
    private_rows.head(50).to_csv(tmp_path / "d.csv", index=False)
    command = ["fit", str(tmp_path / "d.csv"), "--label", "Label", *flags, "--out", "out"]
    file = Selection(build_parser().parse_args(command))
    assert (file.shown_columns, file.sheet_columns) == (shown, on_sheet)


def test_a_crowds_ignored_index_does_not_name_its_rows(tmp_path):
    answers = pd.DataFrame({"Email": ["x@a", "y@a"], "ann": ["a", "b"], "bob": ["a", "a"]})
    answers.set_index("Email").to_parquet(tmp_path / "d.parquet")
    command = ["crowd", str(tmp_path / "d.parquet"), "--ignore", "email", "--out", "out"]
    assert list(CrowdTable(build_parser().parse_args(command)).answers.index) == [0, 1]
