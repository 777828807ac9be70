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
from bayes_decontam.inputs.spelling import only_choice
from bayes_decontam.tables.table import how_to_skip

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
    assert "1 rejected assignment of" in table.describe()
    assert "1 answer to items met a second time" in table.describe()


def test_answers_pair_with_inputs_by_number(tmp_path):
    content = BATCH.replace("Answer.a", "Answer.tree").replace("Answer.qc", "Answer.other")
    assert list(said(crowd(tmp_path / "a.csv", content))) == ["1.png", "2.png", "3.png"]


def batch(*rows):
    own = ["HITId,WorkerId,AssignmentStatus", *(f"H{n},ann,Approved" for n in range(9))]
    return "".join(f"{start},{row}\n" for start, row in zip(own, rows, strict=False))


def test_names_and_numbers_pair_in_one_batch_and_the_rest_is_named(tmp_path):
    table = crowd(tmp_path / "a.csv", BATCH.replace("Answer.a", "Answer.tree"))
    assert set(said(table)) == {"1.png", "2.png", "3.png", "g.png"}
    assert "Left out 'Answer.comment', which no input pairs with" in table.describe()


@pytest.mark.parametrize("first", ["premise", "label"])
def test_an_item_may_have_several_inputs(tmp_path, first):
    header = f"Input.{first}1,Input.text1,Input.{first}2,Input.text2,Answer.label1,Answer.label2"
    table = crowd(tmp_path / "a.csv", batch(header, "oak,a,oak,b,elm,oak", "oak,c,oak,d,elm,{}"))
    answers = {row: own["ann"] for row, own in said(table).items()}
    assert answers == {"oak | a": "elm", "oak | b": "oak", "oak | c": "elm"}


@pytest.mark.parametrize(
    "header",
    [
        "Input.sentence1,Input.sentence2,Input.text,Answer.Q1Answer,Answer.note",
        "Input.tree,Input.other,Input.text,Answer.tree.label,Answer.note",
        "Input.tree,Input.bark,Input.text,Answer.tree,Answer.bark",
    ],
)
def test_a_hit_with_one_item_is_not_named_by_a_part_of_it(tmp_path, header):
    content = batch(header, "oak,red,a,oak,red", "oak,red,b,elm,red")
    with pytest.raises(InputError, match="--label, among"):
        crowd(tmp_path / "a.csv", content)
    assert list(said(crowd(tmp_path / "a.csv", content, "--label", header.split(",")[3]))) == [
        "H0",
        "H1",
    ]


def test_long_texts_name_their_items(tmp_path):
    texts = ",".join("word " * 300 + end for end in "ab")
    table = crowd(
        tmp_path / "a.csv", batch("Input.a,Input.b,Answer.a,Answer.b", f"{texts},elm,oak")
    )
    assert len(said(table)) == 2


def test_gold_questions_that_are_not_there_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"name among 'a1', 'a2', 'qc', but got 'q'"):
        crowd(tmp_path / "a.csv", BATCH, "--gold", "q=oak")
    with pytest.raises(InputError, match="--gold is for a Mechanical Turk batch"):
        crowd(tmp_path / "b.csv", "ann,bob\nelm,oak\n", "--gold", "q=oak")


def test_one_answer_of_a_batch_has_no_bookkeeping_for_features(read):
    found = read("a.csv", BATCH, "--label", "Answer.a1", "--categorical", "Input.a*")
    assert list(found.arguments["features"]) == ["Input.a1", "Input.a2"]
    assert found.labels.isna().tolist() == [False, False, True, False]


def packed(*forms, inputs=("a1", "a2")):
    own = {
        "HITId": "H",
        "WorkerId": ["ann", "bob", "cy"][: len(forms)],
        "AssignmentStatus": "Approved",
    }
    own |= {f"Input.{name}": f"{name}.png" for name in inputs}
    return pd.DataFrame(own | {"Answer.taskAnswers": [json.dumps([form]) for form in forms]})


@pytest.mark.parametrize(
    "field",
    [
        lambda tree: tree,
        lambda tree: tree and {"label": tree},
        lambda tree: {"labels": [tree] if tree else []},
        lambda tree: {"elm": tree == "elm", "oak": tree == "oak"},
    ],
)
def test_the_fields_of_a_crowd_form_are_unpacked(tmp_path, field):
    forms = [{"a1": field(a), "a2": field(b)} for a, b in [("elm", "oak"), ("oak", None)]]
    content = packed(*forms).to_csv(index=False)
    first = {"ann": "elm", "bob": "oak"}
    assert said(crowd(tmp_path / "a.csv", content)) == {"a1.png": first, "a2.png": {"ann": "oak"}}
    assert said(crowd(tmp_path / "a.csv", content, "--label", "answer.a1")) == {"H": first}


def test_a_checkbox_that_is_not_ticked_is_an_answer(read):
    content = packed({"tree": {"on": True}}, {"tree": {"on": False}}, {})
    labels = read("a.csv", content, "--label", "Answer.tree").labels
    assert labels.tolist() == ["true", "false", ""]


def test_a_form_that_is_cut_off_or_lacks_the_field_is_refused(read):
    content = packed({"a1": "elm", "a2": "oak"})
    with pytest.raises(InputError, match=r"no column 'Answer.tree'.*'Answer.a2'"):
        read("a.csv", content, "--label", "Answer.tree")
    with pytest.raises(InputError, match="on line 2, which is no JSON"):
        read("a.csv", content.to_csv(index=False).replace("}]", ""), "--label", "Answer.a1")


def argilla(path, values):
    """Three records: one that two people answered, one with no response, and one with a draft."""
    users = [["ann", "bob"], None, ["cy", "bob"]]
    status = [["submitted"] * 2, None, ["draft", "submitted"]]
    values = [values, None, values]
    own = {"id": ["r0", "r1", "r2"], "status": "completed", "_server_id": ["s0", "s1", "s2"]}
    frame = pd.DataFrame(own).assign(girth=[1.5, 2.5, 3.5])
    if path.suffix == ".json":
        users[2], values[2] = users[2][1:], values[2][1:]
        records = frame.drop(columns="girth").to_dict("records")
        for record, girth, who, what in zip(records, frame["girth"], users, values, strict=True):
            given = [{"value": v, "user_id": u} for u, v in zip(who or (), what or (), strict=True)]
            record |= {"fields": {"girth": girth}, "metadata": {"batch": 1}, "vectors": {}}
            record["suggestions"] = {"tree": {"value": "elm", "score": 0.9, "agent": None}}
            record["responses"] = {"tree": given} if given else {}
        return path.write_text(json.dumps(records))
    lists = {"responses": values, "responses.users": users, "responses.status": status}
    lists |= {"suggestion": "elm", "suggestion.score": 0.9}
    frame = frame.assign(**{f"tree.{name}": cells for name, cells in lists.items()})
    if path.suffix == ".jsonl":
        return frame.to_json(path, orient="records", lines=True)
    return frame.to_csv(path, index=False) if path.suffix == ".csv" else frame.to_parquet(path)


@pytest.mark.parametrize("values", [["elm", "oak"], [1, 2], [["elm"], ["oak"]]])
@pytest.mark.parametrize("name", ["a.json", "a.jsonl", "a.parquet"])
def test_argilla_has_a_row_for_each_submitted_response(read, tmp_path, name, values):
    argilla(path := tmp_path / name, values)
    first, second = (str(only_choice(value)) for value in values)
    table = crowd(path, path.read_bytes(), "--label", "tree.responses")
    assert said(table) == {"r0": {"ann": first, "bob": second}, "r2": {"bob": second}}
    assert ("1 draft or discarded response." in table.describe()) == (name != "a.json")
    found = read(name, None, "--label", "tree.responses").arguments
    assert found["features"].to_dict("list") == {"girth": [1.5, 1.5, 2.5, 3.5]}
    assert found["groups"].tolist() == ["r0", "r0", "r1", "r2"]


def test_argillas_lists_in_a_csv_file_are_read_or_refused(read, tmp_path):
    argilla(path := tmp_path / "a.csv", ["elm", "oak"])
    assert read("a.csv", None, "--label", "tree.responses").labels.tolist()[:2] == ["elm", "oak"]
    with pytest.raises(InputError, match=r"Line 2 .* as JSON or Parquet"):
        read("a.csv", path.read_text().replace("', '", "' '"), "--label", "tree.responses")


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


def studio(tasks):
    return json.dumps(
        [
            {"id": n, "data": data, "annotations": [annotation(n, 1, "-".join(data.values()))]}
            for n, data in enumerate(tasks)
        ]
    )


@pytest.mark.parametrize(
    "tasks",
    [
        [{"text": text} for text in ("a", "b", "c", "d", "")],
        [{"text": text} for text in "aabbcd"],
        [{"question": pair[0], "reply": pair[1]} for pair in ("ax", "bx", "ay", "bz", "cw")],
    ],
    ids=["blank", "repeats", "two parts"],
)
def test_equal_numbers_do_not_join_different_tasks(tmp_path, tasks):
    files = {"ann.json": studio(tasks), "bob.json": studio(tasks[::-1])}
    rows = said(CrowdTable(options(tmp_path, files, "--label", "label")))
    assert [own["ann"] == own["bob"] for own in rows.values()] == [True] * len(tasks)


@pytest.mark.parametrize(
    ("one", "other", "message"),
    [("abc", "def", "share no task, going by 'text'"), ("aaabbb", "bbbaaa", "repeats too often")],
)
def test_files_that_nothing_joins_are_refused(tmp_path, one, other, message):
    files = {f"{texts}.json": studio({"text": t} for t in texts) for texts in (one, other)}
    with pytest.raises(InputError, match=message):
        CrowdTable(options(tmp_path, files, "--label", "label"))
    table = CrowdTable(options(tmp_path, files, "--label", "label", "--id", "id"))
    assert len(said(table)) == len(one)


def test_a_file_that_went_through_other_programs_is_still_one_persons(tmp_path):
    header = "id,annotator,annotation_id,image,label\n"
    files = {
        "ann.csv": f"{header}1,1,1,é.png,elm\n",
        "bob.csv": f"{header}7,1.0,1,e\u0301.png,oak\n",
    }
    table = CrowdTable(options(tmp_path, files, "--label", "label"))
    assert said(table) == {"1": {"ann": "elm", "bob": "oak"}}
    files["bob.csv"] = files["bob.csv"].replace("image", "picture")
    with pytest.raises(InputError, match=r"share no imported column.*--id id"):
        CrowdTable(options(tmp_path, files, "--label", "label"))


def test_a_table_for_each_person_needs_the_rows_names(tmp_path):
    files = {"ann.csv": "key,tree\nx,elm\ny,oak\n", "bob.csv": "Key,Tree,note\ny,elm,hm\n"}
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


@pytest.mark.parametrize("kind", ["List", "Sequence"])
def test_hugging_face_lists_of_classes_and_pictures(read, tmp_path, kind):
    tags = {"feature": {"names": ["oak", "elm"], "_type": "ClassLabel"}, "_type": kind}
    metadata = {"huggingface": json.dumps({"info": {"features": {"tags": tags}}})}
    pictures = [{"bytes": b"\x89PNG", "path": f"{name}.png"} for name in "abc"]
    columns = {"label": [0, 1, 0], "tags": [[1, 0], [], None], "image": pictures}
    parquet.write_table(pa.table(columns, metadata=metadata), tmp_path / "a.parquet")
    table = read("a.parquet", None, "--ignore", "tags").table
    assert table.load("tags").tolist() == [["elm", "oak"], [], None]
    assert table.load("image").tolist() == ["a.png", "b.png", "c.png"]


def test_hugging_face_classes_have_their_names(read):
    labels = read("a.parquet", hugging_face([1, -1, 0])).labels
    assert labels.dropna().to_dict() == {0: "elm", 2: "oak"}
    pd.testing.assert_series_equal(
        read("a.parquet", None, "--class-numbers").labels, pd.Series([1, -1, 0], name="label")
    )
    with pytest.raises(InputError, match=r"beyond the 2 classes.*--class-numbers"):
        read("a.parquet", hugging_face([1, 2, 0]))


def test_a_title_above_a_batch_names_the_flag_that_skips_it(tmp_path):
    with pytest.raises(InputError, match="below a title, pass --header-row 2"):
        crowd(tmp_path / "a.csv", "Batch 7\n" + BATCH)
    titled = crowd(tmp_path / "a.csv", "Batch 7\n" + BATCH, "--header-row", "2")
    assert said(titled) == said(crowd(tmp_path / "a.csv", BATCH))


@pytest.mark.parametrize(
    ("place", "hint"),
    [
        (5, "pass --skip-rows 5"),
        ("12 at 33", "pass --skip-rows 12"),
        ("5 in b.csv", "delete line 5 of b.csv"),
        ("12 in my b.csv at 33", "delete line 12 of my b.csv"),
    ],
)
def test_a_hint_to_skip_a_line_can_be_followed(place, hint):
    assert how_to_skip(place) == hint
