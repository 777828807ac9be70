"""Files as people save them give the clean file's columns, or a refusal that names the remedy."""

import csv
import gzip

import numpy as np
import pandas as pd
import pytest

from bayes_decontam import InputError, ParquetScores
from bayes_decontam.cells.score_checks import class_size_verdict
from bayes_decontam.cli.arguments import build_parser
from bayes_decontam.cli.selection import Selection
from bayes_decontam.inputs.labels import encode_labels

LABELS = ["cat", "dög", "cat", "dög", "cat", "dög"]
FEATURES = pd.DataFrame(
    {
        "mass": [1.5, -2.25, 1234.5, 0.125, 40.0, 6.0],
        "count": [950.0, 1050.0, 12.0, 20500.0, 7.0, 3.0],
        "site": ["north", "north", "south", "south", "north", "south"],
    }
)
FRAME = FEATURES.astype({"count": int}).assign(label=LABELS)
CLEAN = FRAME.to_csv(index=False, lineterminator="\n")
HEADER, BODY = CLEAN.split("\n", 1)
GERMAN = (
    "mass;count;site;label\n1,5;950;north;cat\n-2,25;1.050;north;dög\n1.234,5;12;south;cat\n"
    "0,125;20.500;south;dög\n40;7;north;cat\n6;3;south;dög\n"
)


def select(path, *flags):
    arguments = ["fit", str(path), "--label", "label", "--out", "unused", *flags]
    return Selection(build_parser().parse_args(arguments))


@pytest.fixture
def read(tmp_path):
    def read(content, *flags, name="table.csv"):
        if isinstance(content, pd.DataFrame):
            content = content.to_csv(index=False)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return select(tmp_path / name, *flags)

    return read


def assert_clean(selection):
    labels = encode_labels(selection.labels)
    assert list(labels.classes[labels.given]) == LABELS
    pd.testing.assert_frame_equal(selection.arguments["features"], FEATURES, check_dtype=False)
    assert selection.roles["numeric features"] == ["mass", "count"]


SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "quoted": FRAME.to_csv(index=False, quoting=1),
    "spaces after separators": CLEAN.replace(",", ", "),
    "spaces before quotes": FRAME.to_csv(index=False, quoting=1).replace(",", ", "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator below the header": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n"),
    "header in capitals": CLEAN.replace("label", "LABEL"),
    "spaces around names": HEADER.replace(",", " , ") + " \n" + BODY,
    "header repeated": CLEAN.replace("40.0", HEADER + "\n40.0"),
    **{
        f"joined with byte-order marks, quoting {quoting}": "".join(
            "\ufeff" + part.to_csv(index=False, quoting=quoting) for part in (FRAME[:3], FRAME[3:])
        )
        for quoting in (0, 1)
    },
    "index written by pandas": FRAME.to_csv(),
    "signs and exponents": CLEAN.replace("-2.25", "−2.25").replace("1.5", "+15E-1"),
}


@pytest.mark.parametrize("form", SAME)
def test_ordinary_forms_read_as_the_clean_file(read, form):
    assert_clean(read(SAME[form]))


NEED_A_FLAG = {
    "decimal commas": (
        FRAME.to_csv(index=False, sep=";", decimal=","),
        r"'mass' holds '1,5' on line 2.*--decimal ,",
        ["--decimal", ","],
    ),
    "thousands commas": (
        CLEAN.replace("20500", '"20,500"'),
        r"'count' holds '20,500' on line 5.*--thousands ,",
        ["--thousands", ","],
    ),
    "thousands spaces": (
        CLEAN.replace("20500", "20\u00a0500"),
        r"'count' holds .* on line 5.*--thousands ' '",
        ["--thousands", "space"],
    ),
    "both marks": (GERMAN, r"--decimal , --thousands \.", ["--decimal", ",", "--thousands", "."]),
    "units": (
        f"{HEADER}\nkg,pieces,,\n{BODY}",
        r"'mass' holds 'kg' on line 2.*--skip-rows 2",
        ["--skip-rows", "2"],
    ),
    "title": ("Survey, 2024\n\n" + CLEAN, "--header-row 3", ["--header-row", "3"]),
    "comments": ("# a\n# b\n" + CLEAN.replace(",", ";"), "--header-row 3", ["--header-row", "3"]),
    "cp1252": (CLEAN.encode("cp1252"), "not text in.*--encoding", ["--encoding", "cp1252"]),
    "UTF-16": (CLEAN.encode("utf-16"), "not text in.*--encoding", ["--encoding", "utf-16"]),
    "another separator": (CLEAN.replace(",", "  "), "--separator", ["--separator", "space"]),
}


@pytest.mark.parametrize("form", NEED_A_FLAG)
def test_refusal_names_the_flag_that_reads_the_file(read, form):
    content, message, flags = NEED_A_FLAG[form]
    with pytest.raises(InputError, match=message):
        read(content)
    assert_clean(read(content, *flags))


def test_dots_that_may_mark_thousands_are_not_guessed(read):
    content = CLEAN.replace("1050", "1.050").replace("20500", "20.500")
    with pytest.raises(InputError, match=r"'count' holds '1\.050' on line 3.*--thousands \."):
        read(content)
    assert read(content, "--decimal", ".").arguments["features"]["count"][1] == 1.05


def test_stray_word_is_refused_until_it_is_explained(read):
    content = CLEAN.replace("0.125", "broken")
    with pytest.raises(InputError, match=r"'mass' holds 'broken' on line 5.*--missing=broken"):
        read(content)
    selection = read(content, "--missing=broken")
    assert selection.arguments["features"]["mass"].isna().tolist() == [0, 0, 0, 1, 0, 0]
    assert "Missing values: 'mass' (1)" in selection.describe()
    assert "mass" in read(content, "--categorical", "mass").roles["categorical features"]


@pytest.mark.parametrize("form", ["{} kg", "{}%", "${}", "({})"])
def test_decorated_numbers_never_pass_for_categories(read, form):
    with pytest.raises(InputError, match="'count' holds"):
        read(FRAME.assign(count=FRAME["count"].map(form.format)))


@pytest.mark.parametrize(
    "versions", [["1.2.3", "1.10.0", "2.0"], ["beta", "beta", "beta", "1.0", "2.0"]]
)
def test_versions_that_are_mostly_not_numbers_are_categories(read, versions):
    table = pd.DataFrame({"label": LABELS * 5, "version": np.resize(versions, 30)})
    assert read(table).roles["categorical features"] == ["version"]


@pytest.mark.parametrize("cells", [["?"] * 35 + list(range(25)), ["1.234.567", "2.000.000"] * 30])
def test_sparse_or_grouped_measurements_are_not_versions(read, cells):
    with pytest.raises(InputError, match="'x' holds"):
        read(pd.DataFrame({"label": LABELS * 10, "x": cells}))


def test_two_matching_headers_need_the_exact_name(read):
    twice = FRAME.rename(columns={"label": "Label"}).assign(LABEL="x")
    with pytest.raises(InputError, match="'Label', 'LABEL'"):
        read(twice)
    assert_clean(read(twice, "--label", "Label"))


def test_spellings_of_a_label_are_one_class_and_reported(read):
    labels = encode_labels(read(FRAME.assign(label=[*LABELS[:4], " CAT", "dög "])).labels)
    assert list(labels.classes[labels.given]) == LABELS
    assert "' CAT', 'cat' as 'cat'; 'dög', 'dög ' as 'dög'" in labels.findings[1].message


def test_na_none_and_null_are_classes(read):
    labels = encode_labels(read(FRAME.assign(label=["NA", "None", "null", "", "nan", " "])).labels)
    assert list(labels.classes) == ["NA", "None", "null"]
    assert labels.labelled.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("written", "classes"),
    [
        (["10", "2", "-2", "2.0", "", "+2"], [-2, 2, 10]),
        (["007", "7", "007", "7", "7", "7"], ["007", "7"]),
        (["1.1", "1.10", "1.2", "1.1", "1.1", "1.2"], ["1.1", "1.10", "1.2"]),
    ],
)
def test_labels_are_numbers_only_if_nothing_is_lost(read, written, classes):
    assert list(encode_labels(read(FRAME.assign(label=written)).labels).classes) == classes


def test_a_measurement_is_not_taken_for_classes(read):
    table = pd.DataFrame({"label": np.linspace(0, 1, 60), "x": range(60)})
    with pytest.raises(InputError, match="continuous"):
        encode_labels(read(table).labels)


def test_closing_row_of_totals_is_named_as_a_class_with_one_row(read):
    content = CLEAN + "1279.875,22522,,Total\n"
    selection = read(content)
    assert "'Total' has one row" in selection.describe()
    assert "--skip-rows 8" in selection.describe()
    labels = encode_labels(selection.labels)
    verdict = class_size_verdict(np.bincount(labels.given), labels.classes, 1.0)
    assert "'Total' (1 row)" in verdict.message
    assert_clean(read(content, "--skip-rows", "8"))


@pytest.mark.parametrize(
    "spelling",
    ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y", "%Y%m%d", "%FT%TZ"],
)
def test_dates_are_left_out_by_name(read, spelling):
    seen = pd.date_range("2024-01-05", periods=6, freq="9D").strftime(spelling)
    selection = read(FRAME.assign(seen=seen))
    assert_clean(selection)
    assert "left out as dates: 'seen'" in selection.describe()


def test_day_numbers_are_dates_only_under_such_a_name(read):
    days = 45296 + np.arange(6)
    roles = read(FRAME.assign(visit_date=days, salary=days)).roles
    assert roles["left out as dates"] == ["visit_date"]
    assert "salary" in roles["numeric features"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", HEADER + "\n", "a header but no rows"),
        ("a.csv", CLEAN.replace("label", "class"), "no column 'label'.*'class'"),
        ("a.csv", CLEAN.replace("count", "mass"), "Several columns.*'mass'"),
        ("a.csv", CLEAN.replace("0.125", "0,125"), "Line 5 .* has 5 cells"),
        ("a.csv", CLEAN.replace("0.125", '"0.125'), "Line 5 .* quote"),
        ("a.csv", CLEAN + "count,mass,site,label\n1,2,north,cat\n", "Line 8 .* another order"),
        ("a.csv", "label,x\n,1\n,2\n", "column 'label' .* is empty"),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:40], "damaged"),
        ("a.parquet", CLEAN, "not a Parquet file"),
        ("a.xlsx", CLEAN, "not an Excel workbook"),
        ("a.xls", CLEAN, "Save the table as"),
    ],
    ids=lambda value: str(value)[:20] if isinstance(value, str) else "bytes",
)
def test_unusable_files_are_refused(read, name, content, message):
    with pytest.raises(InputError, match=message):
        read(content, name=name)


def test_other_formats_read_as_the_clean_file(read, tmp_path):
    assert_clean(read(gzip.compress(CLEAN.encode()), name="a.csv.gz"))
    dated = FRAME.assign(seen=pd.date_range("2024-01-05", periods=6))
    dated.to_parquet(tmp_path / "a.parquet")
    assert_clean(select(tmp_path / "a.parquet"))
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"about": ["a survey"]}).to_excel(book, sheet_name="Cover")
        dated.to_excel(book, sheet_name="Data", index=False, startrow=1, startcol=1)
    with pytest.raises(InputError, match="'Cover', 'Data', pass --sheet"):
        select(tmp_path / "a.xlsx")
    assert_clean(select(tmp_path / "a.xlsx", "--sheet", "data"))


def test_numbers_stored_as_text_in_parquet_are_checked_too(tmp_path):
    FRAME.assign(mass=["1,5"] * 5 + ["2"]).to_parquet(tmp_path / "a.parquet")
    with pytest.raises(InputError, match="--decimal ,"):
        select(tmp_path / "a.parquet")


def test_flags_give_each_column_its_use(read):
    table = FRAME.assign(key=list("abcdef"), who=list("xxyyzz"), pred_a=LABELS, pred_b="cat")
    flags = ["--id", "key", "--groups", "WHO", "--predictions", "pred_*", "--ignore", "s*"]
    selection = read(table, *flags)
    assert list(selection.arguments["features"]) == ["mass", "count"]
    assert list(selection.arguments["predictions"]) == ["pred_a", "pred_b"]
    assert selection.arguments["groups"]["c"] == "y"
    assert "left out as asked: 'site'" in selection.describe()
    assert list(read(table, "--columns", "count").arguments["features"]) == ["count"]
    with pytest.raises(InputError, match="repeats itself on lines 3, 5, 7"):
        read(table, "--id", "who")
    with pytest.raises(InputError, match="both --label and --columns"):
        read(table, "--columns", "label")


def test_scores_are_matched_by_name_or_by_a_stated_order(read, tmp_path):
    table = pd.DataFrame({"label": LABELS, "p_dög": 0.25, "p_cat": 0.75})
    assert read(table, "--scores").arguments["scores"]["cat"][0] == 0.75
    unnamed = table.set_axis(["label", "first", "second"], axis=1)
    with pytest.raises(InputError, match="--classes"):
        read(unnamed, "--scores")
    selection = read(unnamed, "--scores", "--classes", "dög", "cat")
    assert selection.arguments["scores"]["cat"][0] == 0.75
    assert "'first (for dög)'" in selection.describe()

    table.to_parquet(tmp_path / "a.parquet")
    streamed = select(tmp_path / "a.parquet", "--scores").arguments["scores"]
    assert streamed == ParquetScores(tmp_path / "a.parquet", ["p_dög", "p_cat"], use_index=False)


def test_long_cells_are_read_whatever_the_hosts_limit_which_stays(read):
    content = FRAME.assign(note="word " * 40_000).to_csv(index=False)
    assert csv.field_size_limit() < 200_000
    assert_clean(read(content, "--ignore", "note"))
    with pytest.raises(csv.Error, match="field limit"):
        list(csv.reader(content.splitlines()))
