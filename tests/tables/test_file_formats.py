"""JSON, annotation tools' exports, tabs, workbooks and Parquet give the clean file's rows."""

import csv
import gzip
import io
import json
import re
import tracemalloc
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from bayes_decontam import InputError
from bayes_decontam.cli.arguments import build_parser
from bayes_decontam.cli.selection import Selection
from bayes_decontam.data.preparation import prepare
from bayes_decontam.inputs.answers import read_answers
from bayes_decontam.inputs.labels import encode_labels
from bayes_decontam.tables import Layout, read_table
from bayes_decontam.tables.audit_sheet import read_sheets, write_sheet
from bayes_decontam.tables.values import as_classes
from bayes_decontam.tables.writing import write_csv

FRAME = pd.DataFrame(
    {
        "text": ["a tall tree", "so wide, so old", 'the "best" one', "né ici", "a b", "c d"],
        "girth": [1.5, 2.25, 0.123456789, 4.0, 1e-05, 6.0],
        "label": ["elm", "oak", "elm", "oak", "elm", "oak"],
    }
)
ROWS = FRAME.to_dict("records")
SCORES = pd.DataFrame({"label": FRAME["label"], "elm": [0.75, 0.25] * 3, "oak": [0.25, 0.75] * 3})


@pytest.fixture
def read(tmp_path):
    def read(name, content=None, *flags):
        if isinstance(content, pd.DataFrame):
            content = content.to_csv(index=False)
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        arguments = ["fit", str(tmp_path / name), "--label", "label", "--out", "unused", *flags]
        return Selection(build_parser().parse_args(arguments))

    return read


def assert_clean(selection, frame=FRAME):
    labels = encode_labels(selection.labels)
    assert list(labels.classes[labels.given]) == list(frame["label"].dropna())
    features = selection.arguments["features"]
    pd.testing.assert_frame_equal(features, frame.drop(columns="label"), check_like=True)


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def annotation(number, who, *chosen, **more):
    value = {"choices": list(chosen)}
    result = [{"from_name": "label", "to_name": "text", "type": "choices", "value": value}]
    return {"id": number, "completed_by": who, "result": result, "lead_time": number / 3} | more


def task(number, row, *annotations):
    data = {"text": row["text"], "girth": row["girth"]}
    return {"id": number, "data": data, "annotations": annotations, "predictions": []}


TASKS = [task(n, row, annotation(n + 50, n % 2, row["label"])) for n, row in enumerate(ROWS)]
MINIMAL = [
    row | {"id": n, "annotator": n % 2, "annotation_id": n + 50, "lead_time": n / 3}
    for n, row in enumerate(ROWS)
]
DOCCANO = [
    {"id": n} | row | {"label": [row["label"]], "Comments": []} for n, row in enumerate(ROWS)
]
SAME = {
    "rows.jsonl": lines(ROWS),
    "windows.ndjson": "\ufeff" + lines(ROWS).replace("\n", "\r\n\r\n"),
    "lines.json": lines(ROWS),
    "lines.txt": lines(ROWS),
    "rows.jsonl.gz": gzip.compress(lines(ROWS).encode()),
    "array.json": json.dumps(ROWS, indent=2),
    "joined.jsonl": "\ufeff" + lines(ROWS[:3]) + "\ufeff" + lines(ROWS[3:]),
    **{f"{o}.json": FRAME.to_json(orient=o) for o in ("columns", "index", "split", "table")},
    "lists.json": json.dumps(FRAME.to_dict("list")),
    "studio.json": json.dumps(TASKS),
    "studio-min.json": json.dumps(MINIMAL),
    "studio.csv": pd.DataFrame(MINIMAL).to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC),
    "choices.csv": FRAME.assign(label=[json.dumps({"choices": [x]}) for x in FRAME["label"]]),
    "doccano.jsonl": lines(DOCCANO),
    "doccano.csv": pd.DataFrame(DOCCANO).assign(label=FRAME["label"]),
    "doccano.zip": zipped({"all.jsonl": lines(DOCCANO)}),
    "lists.csv": pd.DataFrame(DOCCANO),
    "lists.parquet": pd.DataFrame(DOCCANO).to_parquet(),
}


@pytest.mark.parametrize("name", SAME)
def test_records_and_exports_read_as_the_clean_file(read, name):
    assert_clean(read(name, SAME[name]))


def test_the_index_in_pandas_json_can_name_the_rows(read):
    frame = FRAME.set_axis(list("fedcba"))
    assert list(read("a.json", frame.to_json(), "--id", "row index").labels.index) == [*"fedcba"]


def test_nested_values_become_columns(read):
    records = [
        {"label": n % 2, "p": {"0": 0.25, "1": 0.75}, "vector": [n, n / 2], "cut": "\ud83d"}
        for n in range(4)
    ]
    selection = read("a.jsonl", lines(records), "--scores", "--columns", "p.*")
    assert selection.arguments["scores"].iloc[0].to_dict() == {0: 0.25, 1: 0.75}
    assert read("a.jsonl").roles["numeric features"] == ["vector.0", "vector.1"]


def test_skipped_and_unanswered_tasks_have_no_label_whatever_was_imported(read):
    skipped = task(0, ROWS[0], annotation(1, 1, "oak", was_cancelled=True))
    tasks = [skipped, task(1, ROWS[1]), *TASKS[2:]]
    tasks = [each | {"data": each["data"] | {"label": "ash"}} for each in tasks]
    selection = read("a.json", json.dumps(tasks))
    assert_clean(selection, FRAME.assign(label=[None, None, *FRAME["label"][2:]]))
    assert "data.label" in selection.table.names


@pytest.mark.parametrize("name", ["studio.json", "doccano.zip"])
def test_several_annotators_make_a_long_table(read, tmp_path, name):
    both = [
        task(n, row, annotation(n, {"email": "ann"}, row["label"]), annotation(n + 9, "bob", "elm"))
        for n, row in enumerate(ROWS)
    ]
    files = {
        "ann.jsonl": lines(DOCCANO),
        "bob.jsonl": lines(r | {"label": ["elm"]} for r in DOCCANO),
    }
    selection = read(name, json.dumps(both) if name == "studio.json" else zipped(files))
    assert selection.arguments["groups"].value_counts().tolist() == [2] * 6
    assert set(selection.arguments["features"]) == {"text", "girth"}

    table = read_table(tmp_path / name, Layout())
    columns = (table.task, table.annotator, "label")
    long = pd.DataFrame({c: as_classes(table.load(c), table.layout) for c in columns})
    answers = read_answers(long, columns=columns)
    assert list(answers.annotators) == ["ann", "bob"]
    assert (answers.votes.table.toarray().T - 1).tolist() == [[0, 1] * 3, [0] * 6]


@pytest.mark.parametrize("cell", ["elm#oak", '{"choices": ["elm", "oak"]}', '["elm", "ash"]'])
def test_joined_labels_are_left_out_by_line(read, cell):
    selection = read("a.csv", FRAME.assign(label=[cell, *FRAME["label"][1:]]))
    assert_clean(selection, FRAME.assign(label=[None, *FRAME["label"][1:]]))
    assert re.search(rf"Line 2 .*{re.escape(cell)}.*\(1\) were left out", selection.describe())
    assert len(read("a.csv", None, "--classes", "elm", "oak", cell).classes) == 3
    with pytest.raises(InputError, match="Most rows"):
        read("a.csv", FRAME.assign(label=[cell] * 4 + ["elm", "oak"]))


@pytest.mark.parametrize("mark", ["nan", "-1"])
def test_no_answer_among_class_numbers(read, mark):
    labels = encode_labels(read("a.csv", FRAME.assign(label=[mark, 0, 1, 2, 10, ""])).labels)
    assert list(labels.classes) == [0, 1, 2, 10]
    assert "read as no answer" in labels.findings[1].message


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", "", "is empty"),
        ("a.jsonl", lines(ROWS)[:-9], "line 6 .* not valid JSON"),
        ("a.jsonl", lines([*ROWS, 5]), "Line 7 .* in place of an object"),
        ("a.jsonl", lines([{"kind": "elm"}]), "no column 'label'.*'kind'"),
        ("a.jsonl", lines({"label": 1, f"k{n}": 1} for n in range(2000)), "different keys"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.zip", "label", "damaged"),
        ("a.zip", zipped({"a.csv": "label\n1", "b.csv": "label\n2"}), "several tables"),
    ],
    ids=range(8),
)
def test_unusable_records_are_refused(read, name, content, message):
    with pytest.raises(InputError, match=message):
        read(name, content)


@pytest.mark.parametrize(
    ("length", "message"),
    [(5_000_000, "'label', on line 4, has 5,000,000 characters"), (10_000_001, "Line 4 .* limit")],
)
def test_a_huge_cell_among_the_labels_is_refused_by_line(read, length, message):
    content = b"x,label\n1,a\n2,b\n3," + b"c" * length + b"\n" + b"4,a\n" * 500
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message) as refusal:
            read("a.csv", content)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 20 * length
    assert len(str(refusal.value)) < 400


def tabs(frame):
    return "".join("\t".join(map(str, row)) + "\n" for row in [frame.columns, *frame.to_numpy()])


@pytest.mark.parametrize("order", [["text", "girth", "label"], ["label", "girth", "text"]])
@pytest.mark.parametrize(
    "marks",
    [
        {0: '"tall one', 3: 'about 6"'},
        {0: '"tall one', 1: '"wide one', 5: '"the last'},
        {1: '"so" she said', 4: '6" by 4"'},
    ],
)
def test_quotes_in_tab_separated_cells_lose_no_row(read, marks, order):
    frame = FRAME.assign(text=[marks.get(n, text) for n, text in enumerate(FRAME["text"])])[order]
    for flags in [], ["--quotes", "text"]:
        assert_clean(read("a.tsv", tabs(frame), *flags), frame)
    assert "were read as text" in read("a.tsv").describe()
    quoted = read("b.tsv", frame.to_csv(sep="\t", index=False))
    assert_clean(quoted, frame)
    assert quoted.notes == []


def test_a_quote_that_closes_on_a_short_line_loses_no_row(read):
    content = 'label\ttext\tn\nelm\t"tall\t1\noak\tso so\t2\nelm\tabout 6"\n'
    assert list(read("a.tsv", content).labels) == ["elm", "oak", "elm"]


def test_tab_separated_cells_may_still_be_enclosed(read):
    frame = FRAME[["label", "text"]].assign(text=["two\nlines", "a\ttab", *FRAME["text"][2:]])
    assert_clean(read("a.tsv", frame.to_csv(sep="\t", index=False)), frame)
    frame.loc[5, "text"] = "if x:\n\tpass"
    with pytest.raises(InputError, match="--quotes enclose or --quotes text"):
        read("a.tsv", frame.to_csv(sep="\t", index=False))
    assert_clean(read("a.tsv", None, "--quotes", "enclose"), frame)


def workbook(frame=FRAME, merged=(), stored=None, **cells):
    book = openpyxl.Workbook()
    for row in [list(frame), *frame.to_numpy().tolist()]:
        book.active.append(row)
    for address, value in cells.items():
        book.active[address] = value
    for span in merged:
        book.active.merge_cells(span)
    book.save(buffer := io.BytesIO())
    with zipfile.ZipFile(buffer) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    if stored is not None:
        sheet = "xl/worksheets/sheet1.xml"
        files[sheet] = re.sub(rb"<v ?/>|<v></v>", b"<v>%s</v>" % stored, files[sheet])
    return zipped(files)


def test_formulas_need_a_stored_value_where_they_are_used(read):
    assert_clean(read("a.xlsx", workbook(B5="=2+2", stored=b"4")))
    for stored in None, b"0":
        with pytest.raises(InputError, match=r"cell B5 .* formula .*--ignore girth"):
            read("a.xlsx", workbook(B5="=2+2", stored=stored))
    assert_clean(read("a.xlsx", None, "--ignore", "girth"), FRAME.drop(columns="girth"))
    with pytest.raises(InputError, match="cell C7"):
        read("a.xlsx", workbook(C7="=C5"))
    assert_clean(read("a.xlsx", workbook(B8="=SUM(B2:B7)"), "--skip-rows", "8"))


def rewritten(content, *replacements):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    for pattern, new in replacements:
        assert any(re.search(pattern, part) for part in files.values())
        files = {name: re.sub(pattern, new, part) for name, part in files.items()}
    return zipped(files)


def test_formulas_may_all_give_zero_once_calculated(read):
    saved = rewritten(workbook(B5="=2-2", stored=b"0"), (rb' fullCalcOnLoad="1"', b""))
    assert_clean(read("a.xlsx", saved), FRAME.replace(4.0, 0.0))


def test_a_strict_open_xml_workbook_reads_as_the_usual_one(read):
    frame = FRAME.sort_values("label", ignore_index=True)
    strict = rewritten(
        workbook(frame, merged=["C2:C4"]),
        (
            rb"schemas.openxmlformats.org/(spreadsheetml|officeDocument|drawingml)/2006",
            rb"purl.oclc.org/ooxml/\1",
        ),
        (rb"<workbook ", b'<workbook conformance="strict" '),
    )
    assert_clean(read("a.xlsx", strict), frame)


def test_escaped_carriage_returns_are_no_part_of_a_label(read):
    selection = read("a.xlsx", workbook(C1="label_x000D_", C2="elm_x000D_\n", A2="a_x1024_ b"))
    assert_clean(selection, FRAME.replace("a tall tree", "a_x1024_ b"))


def test_merged_cells_give_their_value_to_each_row_and_add_none(read):
    frame = FRAME.sort_values("label", ignore_index=True)
    selection = read("a.xlsx", workbook(frame, merged=["C1:D1", "C2:D4", "C5:D9"], A12=" "))
    assert_clean(selection, frame)
    assert selection.table.names == list(frame)


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([5, 3, 1, 0, 2, 4]),
        pd.RangeIndex(2, 8),
        pd.Index(list("fedcba"), name="key"),
        pd.MultiIndex.from_product([["x", "y"], range(3)]),
        pd.date_range("2024-01-01", periods=6),
    ],
)
def test_parquet_rows_keep_their_stored_index_through_an_audit(read, tmp_path, index):
    selection = read("a.parquet", FRAME.set_axis(index).to_parquet())
    names = selection.labels.index
    if index.dtype.kind == "i" or index.name:
        assert list(names) == list(index)
    sheet = pd.DataFrame({"row": names[[1]], "given": "oak", "true": "elm"})
    (verified,), _ = read_sheets([write_sheet(sheet, tmp_path)], selection.labels)
    assert names.get_indexer(verified["row"].tolist()).tolist() == [1]
    assert_clean(selection, FRAME.set_axis(names))


def test_parquet_scores_stay_with_their_labels_whatever_names_the_rows(read):
    table = SCORES.assign(key=range(6), note="x").set_axis([1, 0, 3, 2, 5, 4])
    selection = read("a.parquet", table.to_parquet(), "--scores", "--id", "key")
    rows = prepare(selection.labels, **selection.arguments).rows
    assert rows.scores.argmax(axis=1).tolist() == rows.given.tolist()
    repeated = read("a.parquet", table.set_axis([0, 1] * 3).to_parquet(), "--scores")
    assert list(repeated.labels.index) == list(range(6))
    assert "named by their position" in repeated.describe()


@pytest.mark.parametrize(
    ("header", "flags"),
    [
        (["ELM", "Oak"], []),
        (["P_ELM", "P_OAK"], []),
        (["elm (prob)", "oak (prob)"], []),
        (["first", "second"], ["--classes", "elm", "oak"]),
    ],
)
def test_scores_are_found_in_ordinary_files(read, header, flags):
    table = SCORES.set_axis(["label", *header], axis=1).assign(notes=["see 3", *[""] * 5])
    selection = read("a.csv", table, "--scores", *flags)
    pd.testing.assert_frame_equal(selection.arguments["scores"], SCORES[["elm", "oak"]])
    assert "left out as no class's scores: 'notes'" in selection.describe()


@pytest.mark.parametrize("name", ["old  elm", "old\nelm"])
@pytest.mark.parametrize("listed", [False, True])
def test_a_class_with_odd_spacing_finds_its_scores(read, name, listed):
    table = SCORES.replace("elm", name).rename(columns={"elm": name})
    selection = read("a.csv", table, "--scores", *["--classes", name, "oak"] * listed)
    assert selection.arguments["scores"][name][0] == 0.75


@pytest.mark.parametrize(
    ("table", "flags"),
    [
        (SCORES, []),
        (SCORES, ["--classes", "elm", "oak"]),
        (SCORES.rename(columns={"elm": "p_elm", "oak": "p_oak"}), []),
        (SCORES.drop(columns="elm").rename(columns={"oak": "score"}), []),
    ],
)
def test_a_mistyped_label_is_named_by_its_line(read, table, flags):
    mistyped = table.assign(label=table["label"].mask(table.index == 3, "aok"))
    with pytest.raises(InputError, match=r"Line 5 of .* has the label 'aok'.*mistyped"):
        read("a.csv", mistyped, "--scores", *flags)


def test_scores_of_another_class_are_not_taken_for_notes(read):
    assert (
        len(read("a.csv", SCORES.assign(weight=0.5), "--scores").arguments["scores"].columns) == 2
    )
    with pytest.raises(InputError, match="No row has the label 'ash'"):
        read("a.csv", SCORES.assign(elm=SCORES["elm"] - 0.2, ash=0.2), "--scores")
    grades = pd.DataFrame({"label": [-1, 0, 1] * 2, "p_-1": 0.5, "p_0": 0.25, "p_1": 0.25})
    assert read("a.csv", grades, "--scores").arguments["classes"] == [-1, 0, 1]


def test_written_csv_keeps_rows_and_digits(tmp_path):
    notes = ["x\r=1+1", "x\n=1+1", "\r=1+1", "-1.5e-05"]
    numbers = [1234567.891, 0.1 + 0.2, 1e-300, np.nan]
    write_csv(pd.DataFrame({"a\r=b": notes, "n": numbers}), tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["a\r=b", "n"]
    assert [row[0] for row in rows] == ["x\r=1+1", "x\n=1+1", "'\r=1+1", "-1.5e-05"]
    np.testing.assert_array_equal([float(row[1] or "nan") for row in rows], numbers)
