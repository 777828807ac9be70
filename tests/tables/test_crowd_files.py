"""Mechanical Turk's batches, a file for each person, and Hugging Face's class names."""

import io
import json

import pandas as pd
import pyarrow as pa
import pytest
import test_file_formats
from pyarrow import parquet
from test_exports import crowd
from test_file_formats import annotation, lines

from bayes_decontam import InputError
from bayes_decontam.cli.arguments import build_parser
from bayes_decontam.cli.columns import Columns
from bayes_decontam.cli.crowd_table import CrowdTable

read = test_file_formats.read
BATCH = """HITId,WorkerId,AssignmentStatus,WorkTimeInSeconds,Input.a1,Input.a2,Input.qc,Input.key,\
Answer.a1,Answer.a2,Answer.qc,Answer.comment,Approve,Reject
H1,ann,Approved,9,1.png,2.png,g.png,oak,elm,oak,oak,fun
H1,bob,Submitted,8,1.png,2.png,g.png,oak,oak,oak,elm,
H1,cy,Rejected,1,1.png,2.png,g.png,oak,elm,elm,elm,
H2,ann,Approved,7,3.png,,g.png,oak,elm,,elm,
"""


def said(table):
    answers = table.answers.astype(str)
    return {row: dict(own[["annotator", "answer"]].values) for row, own in answers.groupby("row")}


def options(folder, files, *flags):
    for name, content in files.items():
        (folder / name).write_text(content, encoding="utf-8")
    paths = [str(folder / name) for name in files]
    return build_parser().parse_args(["crowd", *paths, "--out", "unused", *flags])


@pytest.mark.parametrize("gold", ["qc=oak", "qc=Input.key"])
def test_a_batch_has_a_row_for_each_item(tmp_path, gold):
    table = crowd(tmp_path / "a.csv", BATCH, "--gold", gold)
    assert said(table) == {
        "1.png": {"ann": "elm", "bob": "oak"},
        "2.png": {"ann": "oak", "bob": "oak"},
        "3.png": {"ann": "elm"},
        "g.png": {"ann": "oak", "bob": "elm"},
    }
    assert table.verified.to_dict() == {"g.png": "oak"}
    assert "1 rejected assignments" in table.describe()
    assert "1 answers to items met a second time" in table.describe()


def test_answers_pair_with_inputs_by_number(tmp_path):
    content = BATCH.replace("Answer.a", "Answer.tree").replace("Answer.qc", "Answer.other")
    assert list(said(crowd(tmp_path / "a.csv", content))) == ["1.png", "2.png", "3.png"]


def test_gold_questions_that_are_not_there_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"name among 'a1', 'a2', 'qc', but got 'q'"):
        crowd(tmp_path / "a.csv", BATCH, "--gold", "q=oak")
    with pytest.raises(InputError, match="--gold is for a Mechanical Turk batch"):
        crowd(tmp_path / "b.csv", "ann,bob\nelm,oak\n", "--gold", "q=oak")


def test_one_answer_of_a_batch_has_no_bookkeeping_for_features(read):
    found = read("a.csv", BATCH, "--label", "Answer.a1", "--categorical", "Input.a*")
    assert list(found.arguments["features"]) == ["Input.a1", "Input.a2"]
    assert found.labels.isna().tolist() == [False, False, True, False]


def export(project, answers):
    return json.dumps(
        [
            {"id": n, "data": {"image": f"/data/upload/{project}/{project}{n:07x}-{name}.png"}}
            | {"annotations": [annotation(n, 1, answer)]}
            for n, (name, answer) in enumerate(answers.items(), start=1)
        ]
    )


def test_label_studio_exports_are_joined_by_what_was_uploaded(tmp_path):
    files = {
        "ann.json": export(1, {"a": "elm", "b": "oak"}),
        "bob.json": export(2, {"c": "fir", "b": "fir", "a": "oak"}),
    }
    flags = options(tmp_path, files, "--label", "label")
    table = CrowdTable(flags)
    assert said(table) == {
        "1": {"ann": "elm", "bob": "oak"},
        "2": {"ann": "oak", "bob": "fir"},
        "bob 1": {"bob": "fir"},
    }
    # As the commands correct and review read them again.
    again = Columns(flags, None, json.loads(json.dumps(table.source())))
    assert again.read_names("id").tolist() == table.answers["row"].tolist()


def test_a_table_for_each_person_needs_the_rows_names(tmp_path):
    files = {"ann.csv": "key,tree\nx,elm\ny,oak\n", "bob.csv": "key,tree,note\ny,elm,hm\n"}
    table = CrowdTable(options(tmp_path, files, "--label", "tree", "--id", "key"))
    assert said(table) == {"x": {"ann": "elm"}, "y": {"ann": "oak", "bob": "elm"}}
    with pytest.raises(InputError, match="name the column that tells the rows with --id"):
        CrowdTable(options(tmp_path, files, "--label", "tree"))


def test_doccano_members_keep_their_task_numbers(tmp_path):
    one, two = ({"id": n, "text": f"note {n}", "label": ["elm"]} for n in (7, 8))
    files = {"ann.jsonl": lines([one]), "bob.jsonl": lines([two, one])}
    table = CrowdTable(options(tmp_path, files, "--label", "label"))
    assert said(table) == {"7": {"ann": "elm", "bob": "elm"}, "8": {"bob": "elm"}}


def hugging_face(numbers):
    features = {"label": {"names": ["oak", "elm"], "_type": "ClassLabel"}}
    features |= {"girth": {"dtype": "int64", "_type": "Value"}, "gone": features["label"]}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    file = io.BytesIO()
    parquet.write_table(pa.table({"label": numbers, "girth": [3, 1, 4]}, metadata=metadata), file)
    return file.getvalue()


def test_hugging_face_classes_have_their_names(read):
    labels = read("a.parquet", hugging_face([1, -1, 0])).labels
    assert labels.dropna().to_dict() == {0: "elm", 2: "oak"}
    pd.testing.assert_series_equal(
        read("a.parquet", None, "--class-numbers").labels, pd.Series([1, -1, 0], name="label")
    )
    with pytest.raises(InputError, match=r"beyond the 2 classes.*--class-numbers"):
        read("a.parquet", hugging_face([1, 2, 0]))
