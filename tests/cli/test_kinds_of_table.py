"""Each kind of table from end to end: features, judges, crowds and counts."""

import numpy as np
import pandas as pd
import pytest
from command_line import NAMES, results, run, run_without_pictures, width

import bayes_decontam as bd
from bayes_decontam.results.agreement import in_words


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


def test_a_crowd_of_grades_has_an_ordinal_alpha(table, tmp_path, capsys):
    table[["Label", "good", "weak"]].to_csv(tmp_path / "wide.csv", index=False)
    flags = "--ordered", *NAMES, "--draws", 200, "--out", tmp_path
    assert run_without_pictures("crowd", tmp_path / "wide.csv", *flags) == 0
    assert "krippendorff_alpha, ordinal" in capsys.readouterr().out
    assert bd.load(tmp_path / "fit.nc").data.scale == tuple(NAMES)


def test_the_terminal_says_when_agreement_is_of_a_sample():
    line = {"among": "annotators", "first": None, "statistic": "fleiss_kappa", "level": "nominal"}
    line |= {"value": 0.5, "lower": None}
    assert "at most 10,000 rows, picked at random" in in_words([line | {"rows": 10_000}])[-1]
    assert "random" not in in_words([line | {"rows": 9_999}])[-1]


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
    more = ["--long", "key", "worker", "said", "--draws", 200, "--out", tmp_path / "again"]
    assert run_without_pictures("crowd", tmp_path / "corrected.csv", *more) == 0
    assert results(tmp_path / "again")["verified_rows"] == 100


def test_a_crowds_sheet_outlives_its_majorities(table, sim, tmp_path, capsys):
    def crowd(answers, name, *flags):
        answers.to_csv(path := tmp_path / f"{name}.csv", index=False)
        return run_without_pictures("crowd", path, "--draws", 200, "--out", tmp_path / name, *flags)

    wide, path = table[["Label", "good", "weak"]], tmp_path / "sheet.csv"
    early = wide.assign(good=wide["good"].where(wide.index % 2 == 0))
    assert crowd(early, "early", "--audit", 100) == 0
    printed = capsys.readouterr().out
    assert "interval on the majority's noise rate" in printed
    assert "--show" not in printed
    sheet = pd.read_csv(tmp_path / "early/audit-1.csv")
    sheet.assign(true=NAMES[sim.true[sheet["row"]]]).to_csv(path, index=False)
    assert crowd(wide, "later", "--verified", path) == 0
    before, after = (bd.load(tmp_path / name / "fit.nc").data for name in ("early", "later"))
    moved = (before.rows.given != after.rows.given) & (after.rows.given != sim.true)
    assert moved[sheet["row"]].any()
    assert after.n_verified == 100
    again = "--verified", path, "--out", tmp_path / "again"
    assert run_without_pictures("update", tmp_path / "later", *again) == 0
    shifted = wide.iloc[np.r_[:1500, 1501 : len(wide), 1500]]
    assert crowd(shifted, "shifted", "--verified", path) == 2
    assert "in the same order" in capsys.readouterr().err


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
