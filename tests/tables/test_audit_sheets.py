"""An audit sheet comes back whole, whatever a spreadsheet and its user did to it."""

import pandas as pd
import pytest

from bayes_decontam import InputError
from bayes_decontam.tables.audit_sheet import read_sheets, row_key, write_sheet
from bayes_decontam.tables.files import read_table
from bayes_decontam.tables.table import Layout
from bayes_decontam.tables.writing import write_csv

LABELS = pd.Series(["cat", "café"] * 1000)
SHEET = "row,given,true\n1200,cat,café\n3,café,café\n8,cat,\n"


def answers(sheets, column="true"):
    return pd.concat(sheets).set_index("row")[column].to_dict()


@pytest.fixture
def read(tmp_path):
    def read(*contents, labels=LABELS, encoding="utf-8", column="true"):
        paths = [tmp_path / f"{number}.csv" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content.encode(encoding))
        return answers(read_sheets(paths, labels, encoding=encoding)[0], column)

    return read


@pytest.mark.parametrize(
    "content",
    [
        SHEET,
        "\ufeff" + SHEET.replace(",", ";").replace("\n", ";;\r\n"),
        SHEET.upper(),
        SHEET.replace("1200", '"1,200"').replace("3,", "3.00,"),
        SHEET.replace("café\n", " cafe\u0301 \n"),
        "Please fill in by Friday\n\n" + SHEET,
        SHEET.replace("8,cat,", "8,cat,nan"),
        SHEET.replace("8,cat,", "8,cat,#N/A").replace("café\n", "**Café**.\n"),
        "true,remark,row\ncafé,sure,3\ncafé,,1200\n",
    ],
)
def test_saved_forms_give_the_same_rows(read, content):
    assert read(content) == {1200: "café", 3: "café"}


def test_the_data_may_spell_a_label_otherwise_than_the_sheet(read):
    verdicts = pd.Series(["pass", "Pass.", "fail"])
    assert read("row,given,true\n1,pass,fail\n", labels=verdicts) == {1: "fail"}
    assert read("row,true\n0,TRUE\n", labels=pd.Series([0, 1])) == {0: 1}
    assert read("row;given;true\n0;8;8,5\n", labels=pd.Series([8, 8.5])) == {0: 8.5}
    with pytest.raises(InputError, match="'true' as the true class"):
        read("row,true\n0,true\n", labels=pd.Series([1, 2, 3]))


def test_other_encodings_and_workbooks(read, tmp_path):
    assert read(SHEET, encoding="cp1252") == {1200: "café", 3: "café"}
    pd.DataFrame({"row": [2, 4], "true": [1.0, None]}).to_excel(tmp_path / "a.xlsx", index=False)
    verified, (note,) = read_sheets([tmp_path / "a.xlsx"], pd.Series([0, 1, 0, 1, 1]))
    assert answers(verified) == {2: 1}
    assert "1 of 2 rows" in note


def test_names_that_a_spreadsheet_would_rewrite_are_guarded_and_come_back(tmp_path):
    rows = ["007", "7", "1-2", "12345678901234567890", "=A1", "'quoted", "-x"]
    labels = pd.Series(["=1+1", "01", "@home", "01", "=1+1", "@home", "01"], rows)
    path = write_sheet(pd.DataFrame({"row": rows, "given": labels.array, "true": None}), tmp_path)
    written = pd.read_csv(path, dtype=str)
    assert written["row"].str.startswith("'").tolist() == [row != "7" for row in rows]
    assert written["given"].str.startswith("'").all()

    # Typed as 01, a class is saved as 1.
    written.assign(true=["1", "'=1+1", "@home"] + [None] * 3 + ["01"]).to_csv(path, index=False)
    verified, _ = read_sheets([path], labels)
    assert answers(verified) == {"007": "01", "7": "=1+1", "1-2": "@home", "-x": "01"}


def test_a_corrected_file_is_read_as_it_was_written(tmp_path):
    table = pd.DataFrame({"@id": ["@ann", "'tis", "x"], "sign": ["+1", "-1", None], "p_wrong": "0"})
    write_csv(table, tmp_path / "ours.csv")
    read = read_table(tmp_path / "ours.csv", Layout()).frame().replace("", None)
    pd.testing.assert_frame_equal(read.reset_index(drop=True), table)
    (tmp_path / "theirs.csv").write_text("token,tag\n'',quote\n")
    assert read_table(tmp_path / "theirs.csv", Layout()).load("token").tolist() == ["''"]


def test_answers_beside_the_column_true_are_kept_and_counted(tmp_path):
    (tmp_path / "a.csv").write_text("row,true,true_Bob\n0,cat,café\n1,,cat\n2,unsure (dark),\n")
    (lines,), (note,) = read_sheets([tmp_path / "a.csv"], LABELS)
    assert lines["row"].tolist() == [0, 2, 0, 1]
    assert lines["checker"].tolist() == [None, None, "Bob", "Bob"]
    assert "2 of 3 rows" in note


@pytest.mark.parametrize("answer", ["cat or café", "café (I think)", "not a cat", "TBD"])
def test_a_hedge_is_no_new_class(read, answer):
    with pytest.raises(InputError, match="as the true class"):
        read(f"row,true\n0,{answer}\n")


def test_a_new_sheet_never_replaces_an_earlier_one(tmp_path):
    (tmp_path / "audit-1.csv").write_text(SHEET, encoding="utf-8")
    sheet = pd.DataFrame({"row": [5], "given": ["cat"], "true": None})
    assert write_sheet(sheet, tmp_path).name == "audit-2.csv"
    assert (tmp_path / "audit-1.csv").read_text(encoding="utf-8") == SHEET


def test_a_sheet_may_have_a_column_for_each_checker(read):
    sheet = "row,true_Ann,True Bob\n0,cat,\n1,,cat\n"
    assert read(sheet, column="checker") == {0: "Ann", 1: "Bob"}


@pytest.mark.parametrize("column", ["given", "key"])
def test_a_sheet_tells_the_label_from_before_it_was_mended(read, column):
    def sheet(true, label="café"):
        return f"row,true,{column}\n0,{true},{label if column == 'given' else row_key(0, label)}\n"

    assert read(sheet("café", "cat"), column="given") == {0: "cat"}
    assert read(sheet("cat"), column="given") == {0: "café"}
    assert read(sheet("cat"), sheet("café"), column="given") == {0: "café"}
    with pytest.raises(InputError, match=r"Line 2 .* row 0 .* the data say 'cat'"):
        read(sheet("café"))


def test_a_users_own_key_tells_nothing(read):
    assert read("row,true,key\n0,cat,A-17\n", column="given") == {0: None}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (SHEET.replace("1200", "2000"), "Line 2 .* the row '2000'"),
        (SHEET.replace("3,", "4,"), "row 4 has the label 'café', but the data say 'cat'"),
        (SHEET.replace("8,cat,", "8,cat,ok"), "Line 4 .* 'ok' as the true class"),
        (SHEET.replace("8,cat,", "8,cat,cta"), "Line 4 .* 'cta' as the true class"),
        ("row,given,true\n8,cat,\n", "'true' .* is empty"),
        ("given,true\ncat,cat\n", "no column 'row'"),
    ],
)
def test_sheets_that_do_not_fit_the_data_are_refused(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_class_that_no_row_was_given_is_read(read):
    assert read(SHEET.replace("8,cat,", "8,cat,none of these"))[8] == "none of these"
