"""Spans and CoNLL files give a row a token."""

import json

import pandas as pd
import pytest
import test_file_formats
from test_exports import crowd
from test_file_formats import lines, zipped

from bayes_decontam import InputError

read = test_file_formats.read
TEXTS = ["Ann Lee left. She saw Rome!", "We met Bob, twice", "nothing here"]
SPANS = [[[0, 7, "PER"], [22, 26, "LOC"]], [[7, 10, "PER"]], []]
LABELS = ["PER", "PER", *"OOOO", "LOC", *"OOO", "PER", *"OOOO"]


def doccano(spans=SPANS, texts=TEXTS):
    return [{"id": n, "text": texts[n], "label": own} for n, own in enumerate(spans)]


def studio(n, text, spans, answered=True):
    values = [{"start": a, "end": b, "labels": [name]} for a, b, name in spans]
    result = [{"from_name": "label", "type": "labels", "value": value} for value in values]
    done = [{"id": n, "completed_by": 1, "result": result}] * answered
    return {"id": n, "data": {"body": text, "kind": "a"}, "annotations": done}


OFFSETS = [[{"start_offset": a, "end_offset": b, "label": c} for a, b, c in s] for s in SPANS]
TASKS = [studio(n, TEXTS[n], SPANS[n]) for n in range(3)]
FILES = {
    "triples.jsonl": lines(doccano()),
    "triples.csv": pd.DataFrame(doccano()),
    "offsets.jsonl": lines(doccano(OFFSETS)),
    "offsets.parquet": pd.DataFrame(doccano(OFFSETS)).to_parquet(),
    "studio.json": json.dumps([*TASKS, studio(3, "nobody read this", [], answered=False)]),
}


@pytest.mark.parametrize("name", FILES)
def test_each_token_is_a_row_of_its_document(read, name):
    found = read(name, FILES[name])
    assert found.labels.tolist() == LABELS
    assert found.arguments["groups"].tolist() == [*"0" * 8, *"1" * 5, *"22"]
    assert set(found.arguments["features"]) == {"token", "token before", "token after", "sentence"}
    assert found.cells(found.shown_columns).iloc[6].tolist() == ["She saw [[Rome]]!"]
    assert "no span in 1 text," in found.describe()


def test_a_table_of_tokens_is_read_again_alike(read):
    first = read("a.jsonl", lines(doccano()))
    again = read("b.csv", first.cells(first.table.names))
    assert list(again.arguments["features"]) == list(first.arguments["features"])
    assert again.arguments["groups"].tolist() == first.arguments["groups"].tolist()


def test_tokens_in_spans_of_two_classes_are_left_out(read):
    found = read("a.jsonl", lines(doccano([[*SPANS[0], [4, 7, "LOC"]], *SPANS[1:]])))
    assert found.labels.tolist()[:3] == ["PER", "", "O"]
    assert "Left out 1 token in spans of several classes" in found.describe()


def test_offsets_that_count_an_emoji_twice(read):
    span = {"start": 7, "end": 10, "text": "Bob", "labels": ["PER"]}
    found = read("a.jsonl", lines(doccano([[span]], ["😀😀😀 Bob is in"])))
    assert found.labels.tolist() == ["O", "PER", "O", "O"]


@pytest.mark.parametrize("span", [[0, 99, "PER"], {"start": 0.5, "end": 2.5, "labels": ["PER"]}])
def test_a_span_outside_its_text_is_refused(read, span):
    with pytest.raises(InputError, match=r"Line 2 .* no list of named spans.*--skip-rows"):
        read("a.jsonl", lines(doccano([SPANS[0], [span]])))


@pytest.mark.parametrize("start", ["", "-DOCSTART- -X- O\n\n"])
def test_conll_keeps_its_tokens_and_tags(read, start):
    content = f"{start}U.S. NNP B-LOC\nwon VBD O\n\n# 7 id=2\n#\tSYM\tO\r\nNew NNP B-LOC\n"
    found = read("a.conll", content)
    assert found.labels.tolist() == ["B-LOC", "O", "O", "B-LOC"]
    assert found.cells(["sentence"])["sentence"][0] == "[[U.S.]] won"
    assert found.arguments["groups"].nunique() == 2
    with pytest.raises(InputError, match=r"has 2 cells in place of 3.*--skip-rows"):
        read("a.conll", content + "York NNP\n")


def test_conll_has_documents_and_may_number_its_words(read):
    found = read("a.txt", "-DOCSTART-\n1\tAnn\tPER\n2\tleft\tO\n\n1\t1990\tO\n" * 2)
    assert found.cells(["token"])["token"].tolist() == ["Ann", "left", "1990"] * 2
    assert found.arguments["groups"].tolist() == ["a:1"] * 3 + ["a:6"] * 3
    with pytest.raises(InputError, match=r"rename it to end in \.conll"):
        read("a.txt", "Ann\tPER\nleft\tO\n")


def quoting(data, start, end, quote):
    task = studio(0, "", [[start, end, "PER"]]) | {"data": data}
    task["annotations"][0]["result"][0]["value"]["text"] = quote
    return json.dumps([task])


@pytest.mark.parametrize(
    "content",
    [
        quoting(
            {"title": "We met Bob Lee", "text": "Bob Lee is a far longer text"}, 7, 14, "Bob Lee"
        ),
        quoting({"text": "We met Bob\nLee"}, 7, 14, r"Bob\nLee"),
        quoting({"text": "We\r\n\r\nmet\r\n\r\nBob\r\nLee"}, 9, 16, r"Bob\nLee"),
    ],
    ids=["another field", "line break", "Windows"],
)
def test_a_span_lies_on_the_text_that_it_quotes(read, content):
    assert read("a.json", content).labels.tolist() == ["O", "O", "PER", "PER"]


@pytest.mark.parametrize("text", ["/data/upload/1/abcdef12-notes.txt", ""])
def test_spans_of_a_text_that_is_not_there_are_refused(read, text):
    with pytest.raises(InputError, match=r"Line 1 .* only links to"):
        read("a.json", quoting({"text": text}, 7, 10, "Bob"))


def test_older_doccano_calls_its_spans_labels(read):
    content = lines(doccano()).replace('"label"', '"labels"')
    assert read("a.jsonl", content, "--label", "labels").labels.tolist() == LABELS


def test_a_member_who_marked_nothing_gives_no_answers(tmp_path):
    files = {"admin.jsonl": lines(doccano([[]] * 3)), "ann.jsonl": lines(doccano())}
    table = crowd(tmp_path / "a.zip", zipped(files), "--label", "label")
    assert set(table.answers["annotator"]) == {"ann"}
    assert "Left out 'admin', who marked no span" in table.describe()


def test_members_who_mark_other_spans_answer_the_same_tokens(tmp_path):
    files = {"ann.jsonl": lines(doccano()), "bob.jsonl": lines(doccano([[[1, 2, "PER"]], [], []]))}
    table = crowd(tmp_path / "a.zip", zipped(files), "--label", "label")
    wide = table.answers.pivot(index="row", columns="annotator", values="answer")
    assert wide.shape == (15, 2)
    assert wide.loc[["0:0", "0:4"], "bob"].tolist() == ["PER", "O"]
    assert (table.groups["1:7"], table.shown["sentence"]["1:7"]) == ("1", "We met [[Bob]], twice")
