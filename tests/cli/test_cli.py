"""The commands from end to end."""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import bayes_decontam as bd
from bayes_decontam.cli import commands, main
from bayes_decontam.cli.arguments import build_parser
from bayes_decontam.cli.crowd_table import CrowdTable
from bayes_decontam.cli.selection import Selection
from bayes_decontam.data import preparation
from bayes_decontam.inputs.answers import read_answers
from bayes_decontam.report import page

NAMES = np.array(["NA", "cat", "dog"])


def run(*arguments):
    return main([str(argument) for argument in arguments])


def run_without_pictures(*arguments):
    """Drawing is most of a report's cost, so each kind of fit is drawn only once."""
    with mock.patch.object(page, "_figures", return_value=()):
        return run(*arguments)


def results(folder):
    return json.loads((folder / "results.json").read_text(encoding="utf-8"))


def width(folder):
    rate = results(folder)["summary"][0]
    return rate["upper"] - rate["lower"]


@pytest.fixture(scope="module")
def table(sim):
    columns = {"key": [f"{n:05}" for n in range(len(sim.labels))], "Label": NAMES[sim.labels]}
    columns |= {f"p_{name}": scores for name, scores in zip(NAMES, sim.scores.T, strict=True)}
    for name, rate in (("good", 0.15), ("weak", 0.3)):
        columns[name] = NAMES[bd.plant_flips(sim.true, rate, random_seed=len(columns))]
    return pd.DataFrame(columns)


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


def test_features_in_a_csv_become_a_posterior_that_recovers_the_flips(sim, tmp_path, capsys):
    table = pd.DataFrame(sim.features).add_prefix("x").assign(label=sim.labels + 1)
    table["day"] = pd.date_range("2024-01-01", periods=len(table))
    table.to_csv(tmp_path / "rows.csv", index=False)
    flags = ["--label", "label", "--noise", "class-conditional", "--draws", 200]
    flags += ["--out", tmp_path / "a/b"]
    assert run("fit", tmp_path / "rows.csv", *flags) == 0
    printed = capsys.readouterr()
    assert "numeric features: 'x0', 'x1', 'x2'" in printed.out
    assert "left out as dates: 'day'" in printed.out
    assert printed.err == ""
    fit = bd.load(tmp_path / "a/b/fit.nc")
    assert list(fit.classes) == [1, 2, 3]
    np.testing.assert_allclose(fit.draws.pi.mean(axis=0), sim.pi, atol=0.08)
    assert [line["class"] for line in results(tmp_path / "a/b")["summary"][:4]] == [None, 1, 2, 3]
    written = pd.read_csv(tmp_path / "a/b/pi.csv")["mean"]
    np.testing.assert_allclose(written, sim.pi.ravel(), atol=0.08)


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
    monkeypatch.delattr(commands, "decontaminate")
    assert run(*fit_command, *flags, "--out", tmp_path / "new") == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "new").exists()


def test_earlier_results_outlast_a_refusal_and_ctrl_c(fit_command, fit, out, tmp_path, monkeypatch):
    def interrupted_after_saving(*_, **__):
        raise KeyboardInterrupt

    copy_of_fit = replace(fit, idata=fit.idata.copy())
    copy = shutil.copytree(out, tmp_path / "copy")
    monkeypatch.setattr(commands, "decontaminate", lambda *_, **__: copy_of_fit)
    monkeypatch.setattr(commands.files, "write_report", interrupted_after_saving)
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


def test_a_saved_fit_scores_a_batch_from_features_and_warns_of_drift(sim, tmp_path, capsys):
    def save(rows, name, **more):
        frame = pd.DataFrame(rows.features).add_prefix("x").assign(**more)
        frame.to_csv(tmp_path / name, index=False)
        return tmp_path / name

    fitted, out = save(sim, "old.csv", label=NAMES[sim.labels]), tmp_path / "scored.csv"
    flags = ["--label", "label", "--draws", 200, "--out", tmp_path]
    assert run_without_pictures("fit", fitted, *flags) == 0
    for shares, code in ((None, 0), ([0.8, 0.1, 0.1], 3)):
        new = sim.new_rows(1000, shares, random_seed=1)
        flags = ["--out", out, "--overwrite", "--strict"]
        assert run("score", tmp_path, save(new, "new.csv"), *flags) == code
        found = pd.read_csv(out, keep_default_na=False)["corrected"]
        bayes = np.mean(sim.true_probabilities(new.features).argmax(axis=1) == new.true)
        assert np.mean(found == NAMES[new.true]) > bayes - 0.02
    assert "drifted" in capsys.readouterr().out


def test_judges_in_json_lines_need_no_features(table, sim, tmp_path, capsys):
    rows = table[["Label", "good", "weak"]].assign(system=np.arange(3000) % 3)
    rows["person"] = pd.Series(NAMES[sim.true[:200]])
    rows.loc[0, "Label"], rows.loc[1, "weak"] = None, "I cannot grade this. " * 100
    rows.to_json(tmp_path / "rows.jsonl", orient="records", lines=True)
    flags = ["--votes", "good", "weak", "--by", "system", "--verified-column", "person"]
    flags += ["--label", "Label", "--audit", 30, "--audit-target", "slices", "--draws", 200]
    assert run_without_pictures("fit", tmp_path / "rows.jsonl", *flags, "--out", tmp_path) == 0
    found = results(tmp_path)
    assert found["verified_rows"] == 199
    assert found["summary"][0]["mean"] == pytest.approx(np.mean(sim.labels != sim.true), abs=0.04)
    assert {line["slice"] for line in found["slices"]} == {0, 1, 2}
    assert "Wrong, by slice" in capsys.readouterr().out


def test_a_crowd_is_fitted_alike_from_a_wide_and_a_long_file(table, sim, tmp_path, capsys):
    wide = table[["key", "Label", "good", "weak"]]
    wide.to_csv(tmp_path / "wide.csv", index=False)
    wide.melt("key", None, "Worker", "said").to_csv(tmp_path / "long.csv", index=False)
    flags = {"wide": ["--id", "key"], "long": ["--long", "key", "worker", "said"]}
    for name, own in flags.items():
        more = ["--draws", 200, "--audit", 100, "--out", tmp_path / name]
        assert run("crowd", tmp_path / f"{name}.csv", *own, *more) == 0
    assert results(tmp_path / "wide")["summary"] == results(tmp_path / "long")["summary"]
    more = ["--noise", "class-conditional", "--draws", 200, "--out", tmp_path / "sharp"]
    assert run("crowd", tmp_path / "wide.csv", "--id", "key", *more) == 0
    assert width(tmp_path / "sharp") < width(tmp_path / "wide") / 4

    wide.assign(good=wide["weak"]).to_csv(tmp_path / "other.csv", index=False)
    for name, code in (("other.csv", 2), ("wide.csv", 0)):
        assert (
            run("correct", tmp_path / "wide", tmp_path / name, "--out", tmp_path / "a.csv") == code
        )

    sheet = pd.read_csv(tmp_path / "long/audit-1.csv", dtype=str, keep_default_na=False)
    sheet["true"] = NAMES[sim.true[sheet["row"].str.lstrip("'").astype(int)]]
    sheet.to_csv(tmp_path / "filled.csv", index=False)
    flags = ["--verified", tmp_path / "filled.csv", "--out", tmp_path / "after"]
    assert run("update", tmp_path / "long", *flags) == 0
    assert width(tmp_path / "after") < width(tmp_path / "long") / 2

    # A column that calls every row of the sheet "cat" gives way to it.
    gold = np.where(wide["key"].isin(sheet["row"].str.lstrip("'")), "cat", "")
    wide.assign(gold=gold).drop(columns="key").to_csv(tmp_path / "gold.csv", index=False)
    numbered = sheet.assign(row=sheet["row"].str.lstrip("'").astype(int))
    numbered[["row", "true"]].to_csv(tmp_path / "numbered.csv", index=False)
    flags = ["--verified", tmp_path / "numbered.csv", "--verified-column", "gold", "--draws", 200]
    assert run("crowd", tmp_path / "gold.csv", *flags, "--out", tmp_path / "both") == 0
    assert f"disagree on {(sheet['true'] != 'cat').sum()} of" in capsys.readouterr().out
    flags = [tmp_path / "long.csv", "--out", tmp_path / "corrected.csv"]
    assert run("correct", tmp_path / "after", *flags) == 0
    corrected = pd.read_csv(tmp_path / "corrected.csv", keep_default_na=False)["corrected"]
    assert np.mean(corrected == np.tile(NAMES[sim.true], 3)) > 0.88


def test_a_table_of_counts_is_fitted_as_its_rows(tmp_path, capsys):
    path = tmp_path / "counts.csv"
    path.write_text("kind,judge,n,w\na,a,700,1\na,b,100,1\nb,a,50,3\nb,b,150,3\n", encoding="utf-8")
    command = ["fit", path, "--label", "kind", "--votes", "judge", "--frequencies", "n"]
    assert run_without_pictures(*command, "--sample-weight", "w", "--out", tmp_path / "out") == 0
    assert list(bd.load(tmp_path / "out" / "fit.nc").data.label_counts) == [571, 429]

    path.write_text("kind,judge,n\na,a,700\na,b,-1\nb,a,50\nb,b,150\n", encoding="utf-8")
    assert run(*command, "--out", tmp_path / "other") == 2
    assert "frequencies is negative" in capsys.readouterr().err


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


@pytest.mark.parametrize(
    ("header", "flags", "doubted"),
    [
        ("row,note,true", [], True),
        ("row,given,true", [], False),
        ("row,note,true", ["--picked", "random"], False),
    ],
)
def test_rows_that_all_agree_may_have_been_mended(tmp_path, header, flags, doubted):
    labels = ["pass", "fail"] * 100
    (tmp_path / "d.csv").write_text("\n".join(["y", *labels]), encoding="utf-8")
    lines = [header, *(f"{n},{y},{y}" for n, y in enumerate(labels[:30])), "30,pass,can't tell"]
    (tmp_path / "sheet.csv").write_text("\n".join(lines), encoding="utf-8")
    flags = [
        *flags,
        "--verified",
        tmp_path / "sheet.csv",
        "--draws",
        200,
        "--out",
        tmp_path / "out",
    ]
    assert run_without_pictures("fit", tmp_path / "d.csv", "--label", "y", *flags) == 0
    found = results(tmp_path / "out")
    assert found["verified_rows"] == 30
    assert ("mended" in [check["name"] for check in found["checks"]]) == doubted


def test_a_sheet_that_overrides_the_verified_column_says_where(tmp_path, capsys):
    path, sheet = tmp_path / "d.csv", tmp_path / "sheet.csv"
    path.write_text("y,gold\na,a\na,B\nb,b\nb,other\na,nan\nb,a\n", encoding="utf-8")
    sheet.write_text("row,true\n0,b\n1,b\n3,Other\n4,a\n", encoding="utf-8")
    flags = ["--label", "y", "--verified-column", "gold", "--verified", str(sheet), "--out", "out"]
    options = build_parser().parse_args(["fit", str(path), *flags])
    file = Selection(options)
    verified = commands._verified(options, file.labels, file.classes, file)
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
