"""The commands, on files whose rows have several tags."""

import json
from unittest import mock

import pandas as pd
import pytest
from command_line import run
from tagged import LISTS, TABLE, TAGS, TRUE, answer, filled

import bayes_decontam as bd
from bayes_decontam.cli import review

FILE = TABLE.assign(topics=LISTS.str.join(";"), secret="private").rename_axis("id")
FLAGS = "--tags", "topics", "--id", "id", "--ignore", "secret", "text", "--show", "text"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """With the file, its fit, a filled sheet, and the update."""
    folder = tmp_path_factory.mktemp("tags")
    FILE.to_csv(folder / "rows.csv")
    assert run("fit", folder / "rows.csv", *FLAGS, "--out", folder / "first") == 0
    assert run("audit", folder / "first", "--rows", 50, "--checker", "Ann") == 0
    filled(pd.read_csv(folder / "first" / "audit-1.csv")).to_csv(folder / "sheet.csv", index=False)
    flags = "--verified", folder / "sheet.csv", "--out", folder / "second"
    assert run("update", folder / "first", *flags) == 0
    return folder


def test_a_saved_fits_sheet_holds_the_rows_text(folder):
    assert run("audit", folder / "second", "--rows", 5) == 0
    for path in folder / "sheet.csv", folder / "second" / "audit-1.csv":
        sheet = pd.read_csv(path)
        assert sheet["text"].tolist() == TABLE["text"][sheet["row"]].tolist()
        assert not {"topics", "secret", "given"} & set(sheet)


def test_corrected_tags_do_not_hide_their_errors_from_a_refit(folder, tmp_path, capsys):
    file, sheet = tmp_path / "new.csv", folder / "sheet.csv"
    assert run("correct", folder / "second", folder / "rows.csv", "--out", file) == 0
    new, rows = pd.read_csv(file, index_col="id"), pd.read_csv(sheet)["row"]
    assert (new.loc[rows, "corrected_science"] == TRUE.loc[rows, "science"]).all()
    assert "secret" not in new

    mended = new.assign(topics=new["corrected"], secret="")
    mended.to_csv(file)
    assert run("fit", file, *FLAGS, "--verified", sheet, "--out", tmp_path / "again") == 0
    again = bd.load(tmp_path / "again" / "fit.nc")
    assert again._table.equals(TAGS[again.tags])
    assert again.data.raters.tolist() == ["other_tags"]
    assert "were put back" in capsys.readouterr().out

    assert run("fit", file, "--tags", "corrected", "--out", tmp_path / "no") == 2
    assert "guesses are no evidence" in capsys.readouterr().err
    mended[list(FILE)].to_csv(file)
    assert run("fit", file, *FLAGS, "--verified", sheet, "--out", tmp_path / "no") == 2
    assert "mended since" in capsys.readouterr().err


def test_update_reads_a_reviews_sheet(folder, tmp_path):
    sheet, rows = tmp_path / "review.csv", []
    with mock.patch.object(review, "host", lambda session, _: rows.append(answer(session))):
        assert run("review", folder / "first", folder / "rows.csv", "--answers", sheet) == 0
    assert run("update", folder / "first", "--verified", sheet, "--out", tmp_path / "new") == 0
    fit = bd.load(tmp_path / "new" / "fit.nc")
    assert fit.label_issues("row").query("verified").index.tolist() == rows
    assert fit.corrected_tags().loc[rows].equals(TRUE.loc[rows, fit.tags])


def test_votes_are_columns_of_tags(tmp_path):
    votes = [json.dumps(list(TRUE.columns[row])) for row in TRUE.to_numpy()]
    FILE.assign(bob=[None] * 100 + votes[100:]).to_csv(tmp_path / "rows.csv")
    assert run("fit", tmp_path / "rows.csv", *FLAGS, "--votes", "bob", "--out", tmp_path) == 0
    fit = bd.load(tmp_path / "fit.nc")
    said = fit.data.rows.votes.table.toarray().reshape(TRUE.shape)
    assert not said[:100].any()
    assert (said[100:] - 1 == TRUE[fit.tags][100:].to_numpy()).all()


def test_label_studios_unanswered_tasks_are_left_out(tmp_path, capsys):
    def annotation(tags):
        result = [{"from_name": "topics", "value": {"choices": tags}}] * bool(tags)
        return {"id": 1, "completed_by": 1, "result": result}

    lists = [[annotation(tags)] for tags in LISTS] + [[]] * 30
    tasks = [{"id": n, "data": {"text": "Hi"}, "annotations": own} for n, own in enumerate(lists)]
    (file := tmp_path / "export.json").write_text(json.dumps(tasks))
    assert run("fit", file, "--tags", "topics", "--out", tmp_path) == 0
    assert "Left out 30 tasks" in capsys.readouterr().out
    assert run("correct", tmp_path, file, "--out", tmp_path / "new.csv") == 0
    assert pd.read_csv(tmp_path / "new.csv")["p_wrong"].notna().tolist() == list(map(bool, lists))
    tasks[3]["annotations"] *= 2
    file.write_text(json.dumps(tasks))
    assert run("fit", file, "--tags", "topics", "--out", tmp_path / "no") == 2
    assert "several annotations" in capsys.readouterr().err


def test_argillas_responses_are_tags_and_its_suggestions_no_features(tmp_path):
    responses = [None] * 30 + [[tags] for tags in LISTS]
    columns = {"topics.responses": responses, "topics.suggestion": [["sport"]] * 630}
    columns["topics.responses.users"] = [None] * 30 + [["ann"]] * 600
    pd.DataFrame(columns).to_parquet(file := tmp_path / "records.parquet")
    assert run("fit", file, "--tags", "topics.responses", "--out", tmp_path) == 0
    assert bd.load(tmp_path / "fit.nc")._table[TAGS.columns].equals(TAGS.set_axis(range(30, 630)))


def test_a_fit_from_python_refuses_a_reordered_file(tmp_path, capsys):
    bd.decontaminate_tags(LISTS.tolist(), progressbar=False).save(tmp_path / "fit.nc")
    command = "correct", tmp_path, tmp_path / "rows.csv", "--out", tmp_path / "new.csv"
    FILE[::-1].to_csv(tmp_path / "rows.csv")
    assert run(*command) == 2
    assert "in another order" in capsys.readouterr().err
    FILE.to_csv(tmp_path / "rows.csv")
    assert run(*command) == 0


def test_rows_with_no_tags_are_not_lost_as_empty_lines(tmp_path, capsys):
    command = "fit", tmp_path / "rows.csv", "--tags", "topics", "--out", tmp_path
    FILE["topics"].to_csv(tmp_path / "rows.csv", index=False)
    assert run(*command) == 2
    assert "If they are rows with no tags" in capsys.readouterr().err
    FILE["topics"].replace("", "[]").to_csv(tmp_path / "rows.csv", index=False)
    assert run(*command) == 0
    assert bd.load(tmp_path / "fit.nc")._table[TAGS.columns].equals(TAGS.reset_index(drop=True))


def test_refusals(folder, tmp_path, capsys):
    fit, file = folder / "second", tmp_path / "rows.csv"
    FILE.assign(topics="sport").to_csv(file)
    for command, message in [
        (("correct", fit, file, "--out", tmp_path / "new.csv"), "does not have the rows and tags"),
        (("review", fit, folder / "rows.csv", "--show", "txt"), "no column 'txt' for --show"),
        (("fit", file, *FLAGS, "--by", "id", "--out", tmp_path), "--by cannot be used with tags"),
        (("audit", fit, "--width", 0.1), "--width cannot be used with tags"),
        (("update", fit, "--verified", file, "--out", tmp_path), "no column 'row'"),
    ]:
        assert run(*command) == 2
        assert message in capsys.readouterr().err
