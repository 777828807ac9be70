import errno
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from reviews import LABELS, TABLE, TRUE, answer, look, saved, session_of, settled

import bayes_decontam as bd
from bayes_decontam.review.cards import Cards
from bayes_decontam.review.server import create_app
from bayes_decontam.review.stage import stage_of
from bayes_decontam.truth.live import Check

pytestmark = pytest.mark.filterwarnings("ignore::bayes_decontam.DecontaminationWarning")


def ends(fit, name="noise_rate", **at):
    return np.quantile(fit.idata["posterior"][name].sel(at), [0.05, 0.95])


@pytest.fixture(scope="module")
def checked(base):
    return base.update(pd.DataFrame({"ann": TRUE[:60]}), picked="random", progressbar=False)


@pytest.mark.parametrize("aim", [{}, {"target": "prevalence", "true_class": "dog"}])
def test_live_interval_moves_as_a_full_update_does(aim):
    options = {"picked": "random", "draws": 2000, "random_seed": 0, "progressbar": False}
    checked = bd.decontaminate(TABLE["label"], verified=pd.DataFrame({"ann": TRUE[:60]}), **options)
    # All five are cats labelled as dogs, which moves both quantities well beyond chance.
    rows = np.flatnonzero((TRUE == "cat") & (LABELS == "dog"))[-5:]
    live = stage_of(checked, "measure", "ann", None, aim).live
    before, after = live.given([]), live.given([Check(row, 0, "ann") for row in rows])
    full = checked.update(dict.fromkeys(rows, "cat"), picked="evidence", progressbar=False)
    lower, upper = ends(full, "prevalence", true="dog") if aim else ends(full)
    moved = (lower + upper - before.lower - before.upper) / 2
    # About 50 independent draws count, so the median's error is a quarter of the move, and an
    # end's is a tenth of the width. The bounds are three of those.
    assert (after.median - before.median) / moved == pytest.approx(1, abs=0.75)
    assert [after.lower, after.upper] == pytest.approx([lower, upper], abs=0.3 * (upper - lower))


def test_few_effective_draws_neither_collapse_the_interval_nor_meet_a_goal(checked, sheet):
    width = 0.95 * np.ptp(ends(checked))
    session = session_of(checked, sheet, width=width)
    with mock.patch.object(session, "_refit", side_effect=RuntimeError("Out of memory.")):
        for row in np.flatnonzero(TRUE == LABELS)[-90:].tolist():
            session.handle({"type": "answer", "row": row, "choice": str(TRUE[row])})
        state = settled(session)
    assert 0.02 < state["estimate"]["upper"] - state["estimate"]["lower"] < width
    assert state["rough"]
    assert not state["met"]
    assert "your answers are saved. Out of memory." in state["cautions"][0]


def test_it_says_stop_once_a_full_fit_is_narrow_enough(base, sheet):
    session = session_of(base, sheet, width=0.2)
    assert "more rows for a width of 20 points" in look(session)["goal"]
    for _ in range(30):
        for _ in range(5):
            answer(session)
        if (state := settled(session))["met"]:
            break
    assert state["goal"].startswith("You can stop")
    assert session.fit.data.n_verified == len(saved(sheet)) == state["answered"]
    assert np.ptp(ends(session.fit)) < 0.22


def test_changed_and_undone_answers_leave_the_fit(base, sheet):
    session = session_of(base, sheet)
    first = answer(session, "cat", remark="=1+1")["history"][0]["row"]
    second = answer(session)["history"][0]["row"]
    assert saved(sheet)["remark"].tolist() == ["'=1+1", ""]
    assert session.fit.data.n_verified == 2
    assert session.handle({"type": "undo"})["card"]["row"] == second
    session.handle({"type": "answer", "row": first, "choice": "dog", "change": True})
    assert session.fit.data.answers.to_dict() == {"ann": {first: 1}}


def test_two_reviews_of_one_sheet_keep_each_others_answers(base, sheet):
    ann, tab, bob = (session_of(base, sheet, checker=name) for name in ("ann", "Ann", "bob"))
    row = answer(ann, "cat")["history"][0]["row"]
    assert answer(bob, "can't tell")["history"][0]["row"] != row
    answer(ann)
    late = session_of(base, sheet, checker="Ann").handle(
        {"type": "answer", "row": row, "choice": "dog"}
    )
    assert "in another window" in late["error"]
    assert look(tab)["card"]["row"] not in set(saved(sheet)["row"])
    assert saved(sheet)["checker"].tolist() == ["ann", "bob", "ann"]


def test_a_full_disk_keeps_the_row_on_the_screen(base, sheet):
    session = session_of(base, sheet)
    before = answer(session)
    with mock.patch("os.fsync", side_effect=OSError(errno.ENOSPC, "No space left on device")):
        assert "No space left" in answer(session)["error"]
    assert look(session)["card"] == before["card"]
    assert len(saved(sheet)) == 1


@pytest.mark.parametrize("named", [True, False])
def test_a_sheet_that_the_fit_holds_counts_once(base, sheet, named):
    session = session_of(base, sheet)
    answer(session)
    lines = saved(sheet) if named else saved(sheet).set_index("row")["true"]
    again = session_of(base.update(lines, progressbar=False), sheet)
    answer(again)
    assert again.fit.data.n_verified == 2
    assert again.fit.data.checkers is None


def test_a_second_checker_gets_verified_rows(checked, sheet):
    assert "second-look" not in look(session_of(checked, sheet))["jobs"]
    session = session_of(checked, sheet, checker="bob", target="second-look", n=2)
    answer(session)
    assert session.fit.data.checkers is not None
    state = answer(session)
    assert state["met"]
    assert set(saved(sheet)["row"]) <= set(range(60))
    assert not state["rough"]


def test_mending_shows_the_likeliest_errors_and_ends_in_files(checked, sheet):
    session = session_of(checked, sheet, job="mend")
    issues, state = checked.label_issues().query("not verified"), look(session)
    assert issues["p_wrong"][state["card"]["row"]] == issues["p_wrong"].max()
    assert f"{np.sum(TRUE[:60] != LABELS[:60])} found" in state["found"]
    assert "leaves a wide interval wide" in state["cautions"][0]
    row = state["card"]["row"]
    other = "cat" if LABELS[row] == "dog" else "dog"
    answer(session, other)
    with mock.patch("bayes_decontam.report.page._figures", return_value=()):
        session.handle({"type": "finish"})
        assert "report.html" in settled(session)["written"]
    folder = sheet.parent / "checks-results"
    assert pd.read_csv(folder / "corrected.csv")["corrected"][row] == other
    assert bd.load(folder / "fit.nc").data.n_verified == 61


def test_a_crowd_is_reviewed_by_its_majority(sheet):
    crowd = bd.load(Path(__file__).parents[1] / "released" / "0b58224" / "crowd.nc")
    table = pd.DataFrame({"text": "An item"}, crowd.data.rows.index.names)
    session = session_of(crowd, sheet, table)
    before = look(session)
    interval = [before["estimate"][end] for end in ("lower", "upper")]
    assert interval == pytest.approx(ends(crowd, "majority_noise_rate"), abs=0.03)
    other = crowd.classes[crowd.data.rows.given[before["card"]["row"]] - 1]
    with mock.patch.object(session, "_work"):
        assert answer(session, str(other))["estimate"]["median"] > before["estimate"]["median"]


def test_labels_and_scores_wait_for_the_answer(base, sheet):
    session = session_of(base, sheet, TABLE.assign(p_dog=0.25, judge=TRUE))
    assert [cell["name"] for cell in look(session)["card"]["cells"]] == ["text"]
    assert [cell["name"] for cell in answer(session)["revealed"]] == ["label", "p_dog", "judge"]


def test_scores_on_any_scale_wait_for_the_answer(base, tmp_path):
    cards = Cards(base.data, TABLE.assign(Logit_dog=-2.5, judge_score=80, weight=4.5), tmp_path)
    assert [cell["name"] for cell in cards.front(0)] == ["text", "weight"]


def test_labels_in_lists_wait_for_the_answer(base, tmp_path):
    cards = Cards(base.data, TABLE.assign(label=LABELS[:, None].tolist()), tmp_path)
    assert [cell["name"] for cell in cards.front(0)] == ["text"]


def test_a_review_of_rows_named_by_tuples_goes_on(sheet):
    table = TABLE.set_axis(pd.MultiIndex.from_product([np.arange(1000), ["a", "b"]]))
    fit = bd.decontaminate(table["label"], draws=200, random_seed=0)
    with mock.patch("bayes_decontam.review.session.Session._work"):
        answer(session_of(fit, sheet, table))
        assert look(session_of(fit, sheet, table))["answered"] == 1


def test_media_come_only_from_their_folder(base, tmp_path):
    (media := tmp_path / "media").mkdir()
    for path in (media / "in.png", tmp_path / "out.png"):
        Image.new("L", (2, 2)).save(path)
    (media / "link.png").symlink_to(tmp_path / "out.png")
    (media / "sound.wav").write_bytes(b"RIFF")
    paths = ["in.png", "sound.wav", "https://example.org/a.png", "../out.png", "link.png", "no.png"]
    cards = Cards(base.data, pd.Series(np.resize(paths, len(TABLE))), media)
    cells = [cards.front(row)[0] for row in range(6)]
    assert [cell["kind"] for cell in cells] == ["image", "audio", "link"] + ["missing"] * 3
    assert ["outside" in cell["value"] for cell in cells[3:]] == [True, True, False]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (TABLE[:-1], {}, "lacks 1 of the labels' rows"),
        (TABLE[::-1].reset_index(drop=True), {}, "labels in another order"),
        (TABLE[["label"]], {}, "nothing to judge a row by"),
        (TABLE, {"columns": ["txt"]}, "no column 'txt'"),
        (TABLE, {"n": 5, "width": 0.1}, "Pass one of them"),
        (TABLE, {"width": 5}, "between 0 and 1"),
        (TABLE, {"target": "slices"}, "needs slices"),
    ],
)
def test_bad_requests_name_their_cause(base, sheet, table, options, message):
    with pytest.raises(bd.InputError, match=message):
        base.review(table, sheet, **options)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name,status\na,b\n", "not the sheet of a review"),
        ("row,key,checker,true,remark\n3,k00000000,ann,cat,\n", "Line 2 of"),
    ],
)
def test_another_file_is_not_taken_for_the_sheet(base, sheet, content, message):
    sheet.write_text(content)
    with pytest.raises(bd.InputError, match=message):
        base.review(TABLE, sheet)


def test_server_wants_its_token_host_and_origin(base, sheet):
    client = create_app(session_of(base, sheet), "secret").test_client()

    def status(token="secret", **headers):
        address = f"/message?token={token}"
        return client.post(address, json={"type": "state"}, headers=headers).status_code

    assert status() == status(Origin="http://localhost") == 200
    assert status("wrong") == status("é") == status(Origin="http://example.org") == 403
    assert status(Host="example.org") == 400
    assert client.get("/").status_code == client.get("/static/review.js").status_code == 403


@pytest.mark.parametrize(
    ("grades", "offered"),
    [([2, 3, 5], range(1, 6)), ([3, 7, 10], range(1, 11)), ([0, 5, 10], ()), ([6, 7.5, 9], ())],
)
def test_a_digit_never_stands_for_another_grade(grades, offered, sheet):
    fit = bd.decontaminate(np.resize(grades, len(TABLE)), ordered=True, draws=200, random_seed=0)
    with mock.patch("bayes_decontam.review.session.Session._work"):
        session = session_of(fit, sheet, TABLE[["text"]])
        assert "error" in answer(session, "77")
        state = answer(session, "4")
    assert state["history"][0]["true"] == "4"
    assert state["classes"] == list(map(str, offered)) if offered else state["kind"] == "number"
