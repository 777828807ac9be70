"""An audit's rows go to Label Studio as tasks, and come back in its export."""

import json
from xml.etree import ElementTree

import pandas as pd
import pytest
from command_line import results, run, run_without_pictures

from bayes_decontam import InputError
from bayes_decontam.tables.audit_sheet import read_sheets, row_key
from bayes_decontam.tables.audit_tasks import write_tasks

LABELS = pd.Series(["$5 <b>", "a & b", "$5 <b>", "a & b"], ["007", "08", "x", "y"])


def annotation(number, who, answer, *, cancelled=False):
    result = [{"from_name": "verified_class", "type": "choices", "value": {"choices": [answer]}}]
    return {"id": number, "completed_by": who, "was_cancelled": cancelled, "result": result}


def exported(path, answers, **fields):
    """As Label Studio writes it: nested for "full.json", and else a line an annotation."""
    tasks, lines = [], []
    for number, ((row, label), own) in enumerate(zip(LABELS.items(), answers, strict=True)):
        data = {"row": row, "key": row_key(row, label), "true_name_1": "text"} | fields
        tasks.append({"id": number, "data": data, "annotations": own})
        done = [
            {"verified_class": each["result"][0]["value"]["choices"][0]}
            | {"annotator": each["completed_by"], "annotation_id": each["id"]}
            for each in own
            if not each["was_cancelled"]
        ]
        lines += [data | {"id": number} | each for each in done or [{}]]
    if path.suffix == ".csv":
        pd.DataFrame(lines).to_csv(path, index=False)
    else:
        path.write_text(json.dumps(tasks if path.stem == "full" else lines), encoding="utf-8")
    return read_sheets([path], LABELS)[0][0]


def test_text_stays_text_and_media_are_shown_as_such(tmp_path):
    context = pd.DataFrame(
        {
            "id": ["<img src=x>\n$key", None],
            "$ <photo>\x01": ["my cats/1.JPG", "https://example.org/2.png?size=3"],
            "声": ["a.wav", ""],
            "note": ["see a.png", "fine"],
        }
    )
    sheet = pd.DataFrame({"row": ["007", "08"], "true": None, "key": ["k1", "k2"]})
    write_tasks(sheet, context, pd.Index(LABELS.unique()), tmp_path / "audit.json")
    view = ElementTree.parse(tmp_path / "audit.xml")
    shown = [each for each in view.iter() if each.get("value", "").startswith("$")]
    assert [each.tag for each in shown] == ["Text", "Image", "Audio", "Text"]
    choices = [each.get("alias", each.get("value")) for each in view.iter("Choice")]
    assert choices == ["$5 <b>", "a & b", "can't tell"]
    tasks = json.loads((tmp_path / "audit.json").read_text(encoding="utf-8"))
    assert [[task["data"][each.get("value")[1:]] for task in tasks] for each in shown[:3]] == [
        ["<img src=x>\n$key", ""],
        ["/data/local-files/?d=my%20cats/1.JPG", "https://example.org/2.png?size=3"],
        ["/data/local-files/?d=a.wav", ""],
    ]


@pytest.mark.parametrize("name", ["full.json", "min.json", "export.csv"])
def test_each_annotator_is_a_checker_and_skipped_tasks_are_no_answers(name, tmp_path):
    answers = [
        [annotation(11, 1, "a & b"), annotation(9, 2, "$5 <b>")],
        [annotation(12, 1, "can't tell")],
        [annotation(3, 1, "a & b", cancelled=True)],
        [],
    ]
    assert exported(tmp_path / name, answers).iloc[:, :4].to_numpy().tolist() == [
        ["007", "annotator 1", "a & b", "$5 <b>"],
        ["007", "annotator 2", "$5 <b>", "$5 <b>"],
        ["08", "annotator 1", "can't tell", "a & b"],
    ]
    named = exported(tmp_path / name, answers, checker="Bob")
    assert named["checker"].tolist() == ["annotator 1", "Bob", "annotator 1"]
    with pytest.raises(InputError, match="has another label, by its key"):
        exported(tmp_path / name, answers, key="k00000000")


def test_an_export_without_answers_is_refused(tmp_path):
    with pytest.raises(InputError, match="once some are answered"):
        exported(tmp_path / "full.json", [[]] * 4)


def test_an_audit_goes_to_label_studio_and_back(tmp_path):
    rows = pd.DataFrame({"y": ["cat", "dog"] * 200, "photo": [f"{n}.png" for n in range(400)]})
    rows.to_csv(tmp_path / "rows.csv", index=False)
    flags = ["--label", "y", "--ignore", "photo", "--show", "y", "photo", "--draws", 200]
    flags += ["--out", tmp_path, "--audit", 5]
    assert run_without_pictures("fit", tmp_path / "rows.csv", *flags) == 0
    assert run("audit", tmp_path, "--rows", 30, "--label-studio") == 0
    tasks = json.loads((tmp_path / "audit-2.json").read_text(encoding="utf-8"))
    for number, task in enumerate(tasks):
        assert list(task["data"]) == ["row", "key", "photo_1"]
        row = int(task["data"]["row"])
        assert task["data"]["photo_1"].endswith(f"={row}.png")
        task |= {"id": number, "annotations": [annotation(number, 1, rows["y"][row])][: number % 2]}
    (tmp_path / "export.json").write_text(json.dumps(tasks), encoding="utf-8")
    flags = ["--verified", tmp_path / "export.json", "--out", tmp_path / "checked"]
    assert run_without_pictures("update", tmp_path, *flags) == 0
    assert results(tmp_path / "checked")["verified_rows"] == 15
