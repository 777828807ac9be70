"""An export's bookkeeping is no feature, and only what a person answered is a label."""

import json

import pandas as pd
import pytest
import test_file_formats
from test_file_formats import (
    DOCCANO,
    FRAME,
    MINIMAL,
    ROWS,
    TASKS,
    annotation,
    assert_clean,
    lines,
    task,
    zipped,
)

from bayes_decontam import InputError
from bayes_decontam.cli.arguments import build_parser
from bayes_decontam.cli.crowd_table import CrowdTable
from bayes_decontam.inputs.answers import read_answers

read = test_file_formats.read
FIRST_BLANK = FRAME.assign(label=[None, *FRAME["label"][1:]])
BOX = {"x": 5, "y": 5, "width": 9, "height": 9, "rectanglelabels": ["elm"]}
SPAN = {"start": 0, "end": 4, "text": "a ta", "labels": ["elm"]}


def crowd(path, content, *flags):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return CrowdTable(build_parser().parse_args(["crowd", str(path), "--out", "unused", *flags]))


def unlabelled(row):
    return {"text": row["text"], "girth": row["girth"]}


def test_doccano_spans_are_no_features_of_an_intent(read):
    records = [
        unlabelled(row) | {"id": n, "cats": [row["label"]], "entities": [[0, n, row["label"]]]}
        for n, row in enumerate(ROWS)
    ]
    selection = read("a.jsonl", lines(records), "--label", "cats")
    assert_clean(selection)
    assert selection.roles["left out as the export's own"] == ["id", "entities"]


@pytest.mark.parametrize("idle", ["", "\n", "id,text,label\n"])
def test_an_idle_members_file_is_passed_over(read, tmp_path, idle):
    files = {"admin.csv": idle, "ann.jsonl": lines(DOCCANO), "cy.json": "[]"}
    assert_clean(read("a.zip", zipped(files)))
    assert len(read("a.zip", None, "--skip-rows", "1").labels) == 5
    both = zipped(files | {"bob.jsonl": lines(DOCCANO)})
    answers = crowd(tmp_path / "b.zip", both, "--label", "label").answers
    assert answers["annotator"].tolist() == ["ann"] * 6 + ["bob"] * 6


@pytest.mark.parametrize(
    ("label", "classes"), [("trees", [0, 1]), ("trees-metadata.class-name", ["elm", "oak"])]
)
def test_sagemaker_metadata_are_no_features(read, label, classes):
    records = [
        {"source": row["text"], "trees": n % 2}
        | {"trees-metadata": {"class-name": row["label"], "confidence": n / 9}}
        for n, row in enumerate(ROWS)
    ]
    selection = read("output.manifest", lines(records), "--label", label)
    assert list(selection.arguments["features"]) == ["source"]
    assert selection.labels.tolist() == classes * 3


def prodigy(answers, **same):
    return lines(
        row
        | {"answer": answer, "meta": {"score": n / 9}, "_input_hash": n, "_task_hash": -n}
        | same
        for n, (row, answer) in enumerate(zip(ROWS, answers, strict=True))
    )


@pytest.mark.parametrize("answer", ["reject", "ignore", None, "maybe"])
def test_prodigy_suggestions_are_labels_only_if_accepted(read, answer):
    selection = read("a.jsonl", prodigy([answer, "Accept", *["accept"] * 4]))
    assert_clean(selection, FIRST_BLANK)
    assert "1 row whose 'label' was rejected, ignored or not answered" in selection.describe()


def test_prodigy_answers_about_one_class_are_the_labels(read):
    content = prodigy(["ignore", "reject", "accept", "reject", "accept", "reject"], label="elm")
    assert_clean(read("a.jsonl", content), FIRST_BLANK.replace("oak", "not elm"))
    answers = FIRST_BLANK.replace({"elm": "accept", "oak": "reject"})
    assert_clean(read("a.jsonl", None, "--label", "answer"), answers)


def test_prodigy_sessions_make_a_crowd(tmp_path):
    content = prodigy(["accept"] * 6, _session_id="ann")
    content += prodigy(["reject", *["accept"] * 5], _session_id="bob")
    answers = crowd(tmp_path / "a.jsonl", content, "--label", "label").answers
    assert answers.groupby("annotator").size().to_dict() == {"ann": 6, "bob": 5}
    with pytest.raises(InputError, match=r"--label, among .*'label', 'answer'\."):
        crowd(tmp_path / "a.jsonl", content)


def test_another_tables_answer_column_is_an_ordinary_one(read):
    frame = FRAME.assign(answer=["yes", "reject"] * 3)
    assert_clean(read("a.csv", frame), frame)


@pytest.mark.parametrize("name", ["a.json", "a.csv"])
def test_an_imported_label_is_no_answer_in_flat_label_studio(read, name):
    records = [ROWS[0] | {"id": 0}, *MINIMAL[1:]]
    selection = read(name, json.dumps(records) if name == "a.json" else pd.DataFrame(records))
    assert_clean(selection, FIRST_BLANK)
    assert "1 row whose 'label' was imported" in selection.describe()


@pytest.mark.parametrize("write", [json.dumps, lines])
def test_full_label_studio_tells_imported_labels_from_answers(read, write):
    tasks = [task(0, ROWS[0]), *TASKS[1:]]
    tasks = [t | {"data": t["data"] | row} for t, row in zip(tasks, ROWS, strict=True)]
    assert_clean(read("a.json", write(tasks), "--ignore", "data.*"), FIRST_BLANK)
    assert_clean(read("a.json", None, "--label", "data.label"))


def test_a_null_result_leaves_the_tasks_other_answers(read):
    first = task(0, ROWS[0], annotation(7, 2, result=None), annotation(8, 1, "elm"))
    labels = read("a.json", json.dumps([first, *TASKS[1:]])).labels
    assert labels.tolist() == ["", *FRAME["label"]]


def marked(name, value):
    tasks = json.loads(json.dumps(TASKS))
    for n, each in enumerate(tasks):
        each["annotations"][0]["result"].append({"from_name": name, "value": value(n)})
    return json.dumps(tasks)


def test_a_persons_other_answers_are_no_features(read):
    assert_clean(read("a.json", marked("kind", lambda n: {"choices": ["ab"[n % 2]]})))
    spans = [row | {"parts": [SPAN | {"end": n % 2}]} for n, row in enumerate(MINIMAL)]
    assert_clean(read("a.json", json.dumps(spans)))


def marks(value):
    return [row | {"marks": value} for row in DOCCANO]


REGIONS = {
    "boxes.json": marked("marks", lambda _: BOX),
    "many.json": json.dumps(marks([BOX] * 50)),
    "boxes.parquet": pd.DataFrame(marks([BOX, BOX])).to_parquet(),
    "boxes.manifest": lines(marks({"annotations": [{"class_id": 0, "left": 3, "top": 4}]})),
}


@pytest.mark.parametrize("name", REGIONS)
def test_boxes_are_refused_as_such(read, name):
    with pytest.raises(InputError, match=r"'marks' holds .* boxes or other.*a line for each box"):
        read(name, REGIONS[name], "--label", "marks")


def test_spans_of_no_known_tool_are_refused_as_such(read):
    with pytest.raises(InputError, match=r"'marks' holds .* spans.*a line for each token"):
        read("a.jsonl", lines(row | {"marks": [SPAN]} for row in ROWS), "--label", "marks")


@pytest.mark.parametrize("cell", ["elm#oak", '["elm", "oak"]', ["elm", "oak"]])
@pytest.mark.parametrize("classes", [None, ["elm", "oak"]])
def test_a_few_double_ticks_in_a_crowd_are_left_out(cell, classes):
    wide = pd.DataFrame({"ann": ["elm", "oak"] * 2, "bob": ["elm", cell, "oak", "oak"]}, [*"abcd"])
    long = wide.reset_index(names="row").melt("row", var_name="annotator", value_name="answer")
    for table in wide, long.set_axis([0, 1] * 4):
        answers = read_answers(table, classes=classes)
        assert list(answers.classes) == ["elm", "oak"]
        assert answers.row_counts.tolist() == [2, 1, 2, 2]
        assert answers.findings[0].message.endswith("left out of the rows 'b'.")


def test_double_ticks_are_a_class_if_listed_and_refused_if_usual():
    wide = pd.DataFrame({"ann": ["elm", "oak", "elm#oak"], "bob": "elm#oak"})
    with pytest.raises(InputError, match="several classes in one cell"):
        read_answers(wide)
    assert read_answers(wide[:2], classes=["elm", "oak", "elm#oak"]).row_counts.sum() == 4
