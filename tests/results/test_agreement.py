"""Agreement equals the published worked examples, and its intervals heed groups."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

import bayes_decontam as bd
from bayes_decontam.inputs.answers import read_answers
from bayes_decontam.results.agreement import agreement_table

QUICK = {"draws": 100, "random_seed": 0, "progressbar": False}
GAP = np.nan
# Krippendorff, "Computing Krippendorff's Alpha-Reliability" (2011): four observers, with gaps.
OBSERVERS = [
    [1, 2, 3, 3, 2, 1, 4, 1, 2, GAP, GAP, GAP],
    [1, 2, 3, 3, 2, 2, 4, 1, 2, 5, GAP, 3],
    [GAP, 3, 3, 3, 2, 3, 4, 2, 2, 5, 1, GAP],
    [1, 2, 3, 3, 2, 4, 4, 1, 2, 5, 1, GAP],
]
# Wikipedia's example of Fleiss' kappa: how many of 14 raters chose each class.
RATERS = [
    *([0, 0, 0, 0, 14], [0, 2, 6, 4, 2], [0, 0, 3, 5, 6], [0, 3, 9, 2, 0], [2, 2, 8, 1, 1]),
    *([7, 7, 0, 0, 0], [3, 2, 6, 3, 0], [2, 5, 3, 2, 2], [6, 5, 2, 1, 0], [0, 2, 2, 3, 7]),
]


def among(answers, classes, ordered=None, **arguments):
    """The table for a crowd's answers, which needs no posterior."""
    votes = read_answers(pd.DataFrame(answers), classes=classes).votes
    labels = np.resize(classes, votes.table.shape[0])
    data = bd.prepare(labels, classes=classes, ordered=ordered, **arguments)
    data = replace(data, rows=replace(data.rows, votes=votes, crowd=votes.counts(len(classes))))
    return agreement_table(data, None, 0).set_index(["statistic", "level"]).sort_index()


def test_krippendorffs_example_with_the_classes_in_any_order():
    names = np.array(["", "one", "two", "three", "four", "five"])
    answers = pd.DataFrame(OBSERVERS).T.map(lambda n: names[int(n)], na_action="ignore")
    found = among(answers, sorted(names[1:]), list(names[1:])).loc["krippendorff_alpha"]
    assert found["value"].round(3).to_dict() == {"nominal": 0.743, "ordinal": 0.815}
    assert found["rows"].tolist() == [11, 11]


def test_fleiss_example():
    found = among([np.repeat(range(5), row) for row in RATERS], range(5))
    assert found.loc["fleiss_kappa", "value"].item() == pytest.approx(0.210, abs=5e-4)


def test_cohens_example_as_rows_as_frequencies_and_in_groups():
    """Wikipedia's 50 proposals, whose large-sample standard error is 0.127."""
    cells, n = np.array([[1, 1], [1, 0], [0, 1], [0, 0]]), [20, 5, 10, 15]
    rows = np.repeat(cells, n, axis=0)
    copies = {"answers": np.repeat(rows, 20, axis=0), "groups": np.repeat(range(50), 20)}
    for arguments in {"answers": rows}, {"answers": cells, "frequencies": n}, copies:
        line = among(classes=[0, 1], **arguments).loc["cohen_kappa"].iloc[0]
        assert line["value"] == pytest.approx(0.4)
        assert line["upper"] - line["lower"] == pytest.approx(2 * 1.645 * 0.127, rel=0.15)


def test_intervals_cover_with_a_few_groups(monkeypatch):
    """Each of two raters is wrong on a group's rows at a rate of its own, .2 on average."""
    monkeypatch.setattr("bayes_decontam.results.agreement._REPLICATES", 100)
    rng, groups, covered = np.random.default_rng(0), np.repeat(range(5), 30), []
    for _ in range(150):
        wrong = rng.random((150, 2)) < rng.uniform(0, 0.4, (5, 2))[groups]
        answers = rng.integers(2, size=(150, 1)) ^ wrong
        line = among(answers, [0, 1], groups=groups).loc["cohen_kappa"].iloc[0]
        covered.append(line["lower"] < 0.6**2 < line["upper"])
    assert np.mean(covered) > 0.83


def test_a_judge_against_votes_checkers_and_the_truth(tmp_path):
    rng = np.random.default_rng(0)
    true = 1 * (rng.random(1500) < 0.3)
    judge, vote, ann, bob = (true ^ (rng.random(1500) < rate) for rate in (0.15, 0.2, 0.02, 0.02))
    checks = pd.DataFrame({"row": range(300), "ann": ann[:300], "bob": bob[:300]})
    checks = checks.melt("row", var_name="checker", value_name="true")
    fit = bd.decontaminate(judge, votes={"<b>": vote}, verified=checks, **QUICK)
    found = fit.agreement().query("statistic == 'cohen_kappa'").set_index("among")
    assert found["value"]["votes"] == pytest.approx(cohen_kappa_score(judge, vote))
    assert found["value"]["checkers"] == pytest.approx(cohen_kappa_score(ann[:300], bob[:300]))
    # 300 certain rows would give a width of 2 * 2.58 * sqrt(.85 * .15 / 300) / (1 - .556) = .24.
    # Checkers who may err add a little, and the ends of a 99% interval vary by a tenth.
    truth = fit.agreement(ci_prob=0.99).iloc[0]
    assert truth["lower"] < cohen_kappa_score(judge, true) < truth["upper"] < truth["lower"] + 0.3
    assert set(fit.agreement(most_rows=200).query("among != 'truth'")["rows"]) == {200}

    page = bd.write_report(fit, tmp_path).read_text("utf-8")
    assert "Agreement is not accuracy" in page
    assert "(label) and &lt;b&gt;" in page
    written = json.loads((tmp_path / "results.json").read_text("utf-8"))["agreement"]
    assert [line["value"] for line in written] == fit.agreement()["value"].tolist()


def test_labels_alone_have_nothing_to_agree_with():
    with pytest.raises(bd.InputError, match="Add votes, or verify some rows"):
        bd.decontaminate([0, 1] * 50, **QUICK).agreement()


def test_a_few_rows_that_all_agree_get_no_interval():
    found = among([[0, 0], [1, 1]] * 4, [0, 1])
    assert (found["value"] == 1).all()
    assert found[["lower", "upper"]].isna().all(axis=None)
