"""Audits and reviews of tags, and their sheets."""

import pandas as pd
import pytest
from reviews import look, saved, settled
from tagged import LISTS, NAMES, QUICK, TABLE, TAGS, TRUE, answer, filled

import bayes_decontam as bd
from bayes_decontam.review.tags import TagSession

pytestmark = pytest.mark.filterwarnings("ignore::bayes_decontam.DecontaminationWarning")


@pytest.fixture(scope="module")
def fit():
    return bd.decontaminate_tags(TAGS, **QUICK)


@pytest.fixture
def sheet(tmp_path):
    return tmp_path / "checks.csv"


def review(fit, sheet, table=TABLE, checker="ann", **options):
    return TagSession(fit, table, sheet, None, sheet.parent, n=3, checker=checker, **options)


def verified_rows(fit):
    return set(fit.label_issues("row").query("verified").index)


def test_a_review_asks_whole_rows_and_update_reads_its_sheet(fit, sheet):
    session = review(fit, sheet)
    card = look(session)["card"]
    assert [cell["value"] for cell in card["cells"]] == [TABLE["text"][card["name"]]]
    rows = [answer(session) for _ in range(3)]
    state = look(session)
    assert (state["answered"], state["met"]) == (3, True)
    assert [e["wrong"] for e in state["history"][::-1]] == list((TAGS != TRUE).any(axis=1)[rows])
    lines = saved(sheet)
    assert lines["row"].tolist() == [row for row in rows for _ in NAMES]
    assert lines["tag"].tolist() == ["'=art", *NAMES[1:]] * 3
    assert (lines["true"] == "yes").tolist() == TRUE.loc[rows].to_numpy().ravel().tolist()
    session.handle({"type": "finish"})
    assert "Wrote" in settled(session)["written"]
    assert verified_rows(bd.load(sheet.with_name("checks-results") / "fit.nc")) == set(rows)

    updated = fit.update(pd.read_csv(sheet), **QUICK)
    assert updated.corrected_tags().loc[rows].equals(TRUE.loc[rows])
    assert updated.update(pd.read_csv(sheet), **QUICK).data.answers.shape == (15, 1)
    assert look(review(updated, sheet))["card"]["name"] not in rows
    with pytest.raises(bd.InputError, match=f"'{rows[0]}'.* were verified before"):
        updated.update(lines.assign(true=lines["true"].map({"yes": "no", "no": "yes"})))

    second = lines.assign(checker="bob")
    second.loc[4, "true"] = "no" if TRUE.loc[rows[0], "sport"] else "yes"
    assert updated.update(second, **QUICK).conflicts().index.tolist() == [(rows[0], "sport")]


def test_a_sheet_follows_its_rows_and_is_refused_for_others(fit, sheet):
    session = review(fit, sheet)
    rows = [answer(session) for _ in range(3)]
    turned = bd.decontaminate_tags(TAGS.iloc[::-1, ::-1], **QUICK)
    assert review(turned, sheet).fit.corrected_tags().loc[rows, NAMES].equals(TRUE.loc[rows])
    other = bd.decontaminate_tags(TAGS[::-1].set_axis(TAGS.index), **QUICK)
    with pytest.raises(bd.InputError, match="not a checker's answer on a row"):
        review(other, sheet, TABLE[["text"]])
    with pytest.raises(bd.InputError, match="had other tags when this sheet was made"):
        other.update(pd.read_csv(sheet))


@pytest.mark.parametrize("blind", [True, False])
def test_mended_tags_are_refused_with_their_sheet(fit, blind):
    sheet = filled(fit.plan_audit(50).sheet(blind=blind)).drop(columns=["key"] * (not blind))
    assert verified_rows(fit.update(sheet, **QUICK)) == set(sheet["row"])
    mended = TAGS.copy()
    mended.loc[sheet["row"]] = TRUE.loc[sheet["row"]]
    with pytest.raises(bd.InputError, match="mended since"):
        bd.decontaminate_tags(mended, verified=sheet)
    keyless = bd.decontaminate_tags(mended, verified=TRUE.loc[sheet["row"]], **QUICK)
    assert keyless.summary().loc["noise_rate", "upper"] > (mended != TRUE).mean(axis=None)


def test_a_review_leaves_verified_tags_and_doubtful_ones(fit, sheet):
    partly = fit.update(TRUE[:50][["sport"]], **QUICK)
    session = review(partly, sheet, job="mend")
    session._queue = [0, 1]
    assert look(session)["card"]["closed"] == ["sport"]
    answer(session, ticked=["politics"], choice="can't tell")
    assert saved(sheet)["true"].tolist() == ["can't tell", "can't tell", "yes", "can't tell"]
    state = look(session)
    assert state["history"][0]["true"] == "politics, can't tell the rest"
    assert state["found"].startswith("Wrong tags")
    assert session.handle({"type": "undo"})["card"]["row"] == 0
    assert saved(sheet).empty


def test_a_review_hides_rare_tags_and_guesses(fit, sheet):
    rare = pd.Series([tags * (n % 10 == 0) for n, tags in enumerate(LISTS)], TAGS.index)
    table = pd.DataFrame({"text": "Words", "lists": rare, "joined": rare.str.join(";").str.upper()})
    guesses = {"corrected_sport": 1, "logit_science": "-2.5", "politics": "Yes"}
    state = look(review(fit, sheet, table.assign(**guesses, sport="A game")))
    assert [cell["name"] for cell in state["card"]["cells"]] == ["text", "sport"]
    assert "may be too narrow" in state["cautions"][-1]


@pytest.mark.parametrize("tags", [TAGS, LISTS.to_frame("topics")])
def test_a_review_refuses_a_reordered_table(fit, sheet, tags):
    with pytest.raises(bd.InputError, match="not the fitted table"):
        fit.review(tags[::-1].set_axis(TAGS.index).assign(text="Words"), sheet)


def test_a_report_shows_each_suspects_text(fit, tmp_path):
    bd.write_report(fit, tmp_path, show=TABLE["text"][::-1], plan=fit.plan_audit(5))
    for name in "label_issues", "row_issues":
        issues = pd.read_csv(tmp_path / f"{name}.csv")
        assert (issues["text"] == "The words of article " + issues["row"]).all()
        assert issues["p_wrong"].is_monotonic_decreasing
