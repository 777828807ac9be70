"""Tags: their forms, the answer against a known truth, and the result's uses."""

import numpy as np
import pandas as pd
import pytest
from every_result import assert_saves_plots_and_reports
from sklearn.datasets import make_multilabel_classification
from sklearn.metrics import average_precision_score, f1_score

import bayes_decontam as bd
from bayes_decontam.tags.reading import read_tags, read_verified

NAMES = ["=art", "<b>money</b>", "politics", "science", "sport"]
WORDS, _TRUE = make_multilabel_classification(600, 40, n_labels=1, length=100, random_state=0)
TRUE = pd.DataFrame(_TRUE > 0, [f"r{n}" for n in range(600)], NAMES)
_CHANCE = np.where(TRUE, [0.05, 0.05, 0.05, 0.6, 0.05], [0.01, 0.01, 0.01, 0.01, 0.3])
TAGS = TRUE ^ (np.random.default_rng(0).random(TRUE.shape) < _CHANCE)
LISTS = pd.Series([list(TAGS.columns[row]) for row in TAGS.to_numpy()], TAGS.index)
QUICK = {"random_seed": 0, "progressbar": False}


@pytest.fixture(scope="module")
def fit():
    return bd.decontaminate_tags(TAGS, features=WORDS, **QUICK)


@pytest.fixture(scope="module")
def checked(fit):
    return fit.update(TRUE.loc[fit.plan_audit(50).rows], **QUICK)


def ends(fit, name):
    return fit.summary(0.99, var_names=name)[["lower", "upper"]].to_numpy().T


@pytest.mark.parametrize(
    "form",
    [
        [["a", "C#"], [], ["A "]],
        pd.Series(["a; C#", None, "a"]),
        ['["a", "C#"]', "[]", '{"choices": ["a"]}'],
        pd.DataFrame({"C#": ["yes", "no", "No"], "a": [1.0, 0.0, 1.0]}),
    ],
)
def test_forms_of_tags_are_alike(form):
    table, _ = read_tags(form, None)
    assert table.to_dict("list") == {"C#": [True, False, False], "a": [True, False, True]}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"tags": TAGS * 0.7}, "probabilities as scores"),
        ({"tags": TAGS.astype(float).mask(TAGS.shift(1, fill_value=False))}, "blank cells"),
        ({"tags": [[], []]}, "No row has a tag"),
        ({"verified": {"r0": ["cooking"]}}, "'cooking'.*classes"),
        ({"verified": {"nowhere": []}}, "No labelled row is named 'nowhere'"),
        ({"verified": pd.DataFrame({"sport": [0, 1]}, ["r0", "r0"])}, "verified before"),
        ({"scores": np.zeros((600, 4))}, "4 columns for 5 tags"),
        ({"votes": TAGS}, "each labeller's name"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(bd.InputError, match=message):
        bd.decontaminate_tags(**{"tags": TAGS} | arguments)


def test_joined_labels_point_to_tags():
    with pytest.raises(bd.InputError, match="decontaminate_tags"):
        bd.decontaminate(["a", "b", "a;b"])


def test_a_verified_row_may_cover_some_tags():
    table, index = read_tags(TAGS, None)
    some = pd.DataFrame({"Sport": [True, None], "politics": ["?", 0]}, ["r1", "r0"])
    assert read_verified(some, index, table.columns).to_dict() == {9: True, 2: False}
    assert len(read_verified({"r1": [], "r2": None}, index, table.columns)) == 5


@pytest.mark.parametrize("gap", [None, np.nan, "#N/A", "?"])
def test_a_gap_among_verified_lists_is_no_answer(gap):
    table, index = read_tags([["a"], ["b"], []], None)
    for verified in ([["a"], gap, []], {0: ["a"], 1: gap, 2: []}):
        assert read_verified(verified, index, table.columns).index.tolist() == [0, 1, 4, 5]


@pytest.mark.filterwarnings("ignore::bayes_decontam.DecontaminationWarning")
def test_an_update_that_changes_no_tag_says_what_it_assumes(fit):
    assert "fit the earlier tags" in " ".join(str(fit.update(TAGS[:50], **QUICK)).split())


def test_each_kind_of_evidence_ranks_wrong_cells():
    rng = np.random.default_rng(1)
    true = pd.DataFrame(np.repeat(rng.random((600, 1)) < 0.3, 5, axis=1))
    tags = true ^ (rng.random(true.shape) < 0.1)

    def precision(tags, true, **evidence):
        issues = bd.decontaminate_tags(tags, **evidence, **QUICK).label_issues()
        return average_precision_score((tags != true).to_numpy().ravel(), issues["p_wrong"])

    assert precision(tags, true) > 0.7
    alone, other = precision(TAGS, TRUE), TRUE ^ (rng.random(TRUE.shape) < 0.05)
    scores = TRUE * 2.5 + rng.normal(size=TRUE.shape)
    for evidence in ({"features": WORDS}, {"scores": scores[::-1]}, {"votes": {"ann": other}}):
        assert precision(TAGS, TRUE, **evidence) > alone + 0.2


def test_an_audit_finds_how_each_tag_errs(fit, checked):
    truths = {
        "prevalence": TRUE.mean(),
        "missed": (TRUE & ~TAGS).sum() / TRUE.sum(),
        "spurious": (TAGS & ~TRUE).sum() / TAGS.sum(),
        "wrong_rows": (TAGS != TRUE).any(axis=1).mean(),
    }
    for name, truth in truths.items():
        lower, upper = ends(checked, name)
        assert np.sum((truth < lower) | (truth > upper)) <= (name != "wrong_rows"), name
        assert np.mean(upper - lower) < 0.6 * np.ptp(ends(fit, name), axis=0).mean()
    assert checked.summary(var_names="missed")["mean"].idxmax() == "missed[science]"
    assert checked.summary(var_names="spurious")["mean"].idxmax() == "spurious[sport]"
    assert (checked.corrected_tags() != TRUE).sum(axis=None) < 0.7 * (TAGS != TRUE).sum(axis=None)
    rows = checked.label_issues("row").query("verified")
    np.testing.assert_allclose(rows["p_wrong"], (TAGS != TRUE).any(axis=1)[rows.index], atol=1e-9)
    assert len(rows) == 50
    assert not checked.plan_audit(600).rows.isin(rows.index).any()
    with pytest.raises(bd.InputError, match="verified before"):
        checked.update(~TRUE.loc[rows.index[:1]])


@pytest.mark.filterwarnings("ignore:verified_fit")
def test_errors_that_cluster_leave_more_rows_right():
    spoilt = np.random.default_rng(2).random((600, 1)) < 0.2
    fit = bd.decontaminate_tags(TRUE ^ np.tile(spoilt, 5), verified=TRUE[:50], **QUICK)
    lower, upper = ends(fit, "wrong_rows")
    # Independent errors would spoil two rows in three.
    assert lower < spoilt.mean() < upper < 0.6


@pytest.mark.filterwarnings("ignore:signal")
def test_evaluation_gives_micro_and_macro_f1(fit):
    predicted = TRUE ^ (np.random.default_rng(3).random(TRUE.shape) < 0.05)
    tree = fit.evaluate(predicted[NAMES[::-1]], progressbar=False)
    for average in ("micro", "macro"):
        naive, true = (f1_score(each, predicted, average=average) for each in (TAGS, TRUE))
        assert float(tree["observed_data"][f"{average}_f1"]) == pytest.approx(naive)
        lower, upper = np.quantile(tree["posterior"][f"{average}_f1"], [0.005, 0.995])
        assert lower < true < upper


def test_saves_plots_and_reports(checked, tmp_path):
    report = assert_saves_plots_and_reports(checked, tmp_path, audits=True)
    assert "<b>money" not in (report / "report.html").read_text("utf-8")
