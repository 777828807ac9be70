import html
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from every_result import assert_saves_plots_and_reports

from bayes_decontam._base.verdicts import DecontaminationWarning, InputError
from bayes_decontam.inputs.answers import read_answers
from bayes_decontam.problems.crowds import decontaminate_crowd
from bayes_decontam.problems.crowds.checks import (
    identification_verdict,
    independence_verdict,
    people_misfit,
)
from bayes_decontam.problems.weak.first_stage import thin
from bayes_decontam.problems.weak.labels import resolve
from bayes_decontam.report import write_report
from bayes_decontam.results.crowd import CrowdFit
from bayes_decontam.simulation import plant_flips, simulate

THETA = np.array(
    [
        [[0.95, 0.05], [0.05, 0.95]],
        [[0.9, 0.1], [0.4, 0.6]],
        [[0.65, 0.35], [0.1, 0.9]],
        [[0.8, 0.2], [0.2, 0.8]],
        [[0.5, 0.5], [0.5, 0.5]],
    ]
)
WIDE = pd.DataFrame({"ann": ["a", "b", None], "bob": ["a", "", "b"]}, index=["x", "y", "z"])
LONG = pd.DataFrame(
    {"row": list("zxyx"), "annotator": ["bob", "bob", "ann", "ann"], "answer": list("baba")}
)
SHARP = {"noise": "class-conditional", "draws": 250, "random_seed": 0}


@pytest.fixture(scope="module")
def sim():
    return simulate(2, 1500, random_seed=0)


@pytest.fixture(scope="module")
def answers(sim):
    rng = np.random.default_rng(1)
    return np.column_stack([plant_flips(sim.true, theta, rng) for theta in THETA])


@pytest.fixture(scope="module")
def overlapping(answers):
    """No features, and one more annotator who gave two answers."""
    newcomer = np.full(len(answers), np.nan)
    newcomer[:2] = answers[:2, 0]
    table = np.column_stack([answers, newcomer])
    return table, decontaminate_crowd(table, **SHARP)


@pytest.fixture(scope="module")
def single(sim, answers):
    """One answer a row in a long table, and none for the first 100 rows."""
    rows = np.arange(100, len(answers))
    worker = rows % len(THETA)
    long = pd.DataFrame({"task": rows, "worker": worker, "label": answers[rows, worker]})
    return decontaminate_crowd(long, features=sim.features, draws=250, random_seed=0)


def under(noise, fit):
    """The same first stage, under this noise model."""
    first = xr.DataTree.from_dict(fit._first_stage)
    return CrowdFit.from_sampled(first, fit.verdicts, fit.data, fit.sampling, False, noise)


def assert_recovers_theta(fit, most_sd):
    theta = fit.idata["posterior"]["theta"].isel(annotator=slice(len(THETA)))
    sd = theta.std(("chain", "draw"))
    assert (abs(theta.mean(("chain", "draw")) - THETA) < 3.5 * sd).all()
    assert sd.max() < most_sd
    assert fit.check().ok


def test_overlap_alone_gives_the_noise_and_bayes_rule(sim, answers, overlapping):
    _, fit = overlapping
    assert_recovers_theta(fit, 0.02)
    likelihoods = [theta.T[given] for theta, given in zip(THETA, answers.T, strict=True)]
    exact = sim.prevalence * np.prod(likelihoods, axis=0)
    exact /= exact.sum(axis=1, keepdims=True)
    assert np.abs(fit.label_probabilities().to_numpy() - exact).mean() < 0.015


def test_a_newcomer_is_pooled_with_the_crowd(overlapping):
    newcomer = overlapping[1].summary().loc["accuracy[5]"]
    assert 0.65 < newcomer["mean"] < 0.9
    assert newcomer["upper"] - newcomer["lower"] > 0.15


def test_features_make_one_answer_a_row_enough(sim, answers, single):
    sharp = under("class-conditional", single)
    assert_recovers_theta(sharp, 0.05)
    probabilities = sharp.label_probabilities()
    right = probabilities.idxmax(axis=1).to_numpy() == sim.true
    assert right[100:].mean() > 0.93
    assert right[:100].mean() > 0.85
    assert probabilities.max(axis=1).mean() == pytest.approx(right.mean(), abs=0.02)
    noise_rate = sharp.summary().loc["noise_rate", "mean"]
    assert noise_rate == pytest.approx(np.mean(answers != sim.true[:, None]), abs=0.03)


def test_the_default_agrees_with_itself_and_holds_the_truth(sim, single):
    rate = single.summary(var_names="majority_noise_rate").iloc[0]
    issues = single.label_issues()
    assert rate["lower"] < np.mean(issues["given"] != sim.true) < rate["upper"]
    assert issues["p_wrong"].mean() == pytest.approx(rate["mean"], abs=0.01)
    assert np.mean(issues["likeliest"] == sim.true) > np.mean(issues["given"] == sim.true)


def test_sampled_labels_follow_the_crowd_model_if_that_is_asked_for(sim, overlapping):
    _, fit = overlapping
    labels = fit.sample_labels(50)
    assert labels.attrs["noise"] == "class-conditional"
    assert np.abs(labels.mean(axis=1) - fit.label_probabilities()[1]).mean() < 0.02
    wrong = [
        np.mean(sim.true != x.to_numpy().T)
        for x in (labels, fit.sample_labels(50, noise="hard-cases"))
    ]
    assert wrong[0] + 0.03 < wrong[1]


def test_the_printout_names_the_worst_annotator(single):
    assert "2,900 answers from 5 annotators on 3,000 rows" in repr(single)
    assert "lowest first:\n  4: " in repr(single)


def test_annotators_are_sorted_by_the_accuracy_that_is_printed(single):
    idata = single.idata.copy(deep=True)
    accuracy = idata["posterior"]["accuracy"].to_numpy()
    accuracy[...] = accuracy[..., ::-1].copy()
    listed = re.search(r"lowest first:\n(.*)True class", repr(replace(single, idata=idata)), re.S)
    means = [float(mean) for mean in re.findall(r": ([\d.]+)%", listed[1])]
    assert listed[1].startswith("  0: ")
    assert means == sorted(means)


def test_the_result_owns_up_to_errors_that_annotators_share(single):
    assert single.check()["shared_errors"].status == "note"
    assert "[note] shared_errors: " in repr(single)


def test_answers_that_copy_each_other_fail_a_check(overlapping):
    table, fit = overlapping
    copied = table.copy()
    copied[:500, :5] = table[:500, :1]
    misfit = people_misfit(thin(fit.idata["posterior"].to_dataset()), read_answers(copied), None)
    assert not independence_verdict(misfit, None).ok


def test_the_scorers_targets_weigh_people_by_their_care():
    rng = np.random.default_rng(0)
    true = rng.integers(3, size=2000)
    table = np.column_stack([plant_flips(true, p, rng) for p in (0.1, 0.1, 0.55, 0.6, 0.65)])
    read = read_answers(table)
    resolved = resolve(read, np.arange(2000), None)
    right = [np.mean(p.argmax(axis=1) == true) for p in (resolved, read.support)]
    assert right[0] > right[1] + 0.05


def test_a_table_of_frequencies_gives_the_fit_of_its_rows(overlapping):
    table, fit = overlapping
    lines, line, counts = np.unique(
        np.nan_to_num(table, nan=-1), axis=0, return_inverse=True, return_counts=True
    )
    found = decontaminate_crowd(lines.astype(int), frequencies=counts, **SHARP)
    assert_recovers_theta(found, 0.02)
    np.testing.assert_allclose(
        found.label_probabilities().iloc[line], fit.label_probabilities(), atol=0.05
    )
    for noise, ends in {"class-conditional": ["lower", "upper"], "auto": ["lower"]}.items():
        ours, theirs = (under(noise, each).summary().loc["noise_rate"] for each in (found, fit))
        np.testing.assert_allclose(ours[ends], theirs[ends], atol=0.03)
    assert "on 3,000 rows" in repr(found)


def test_too_little_overlap_without_scores_fails_a_check(answers):
    assert not identification_verdict(read_answers(answers[:, :2]), None).ok
    assert identification_verdict(read_answers(answers[:, :3]), None).ok


@pytest.mark.parametrize(
    ("table", "columns"),
    [
        (WIDE, None),
        (WIDE.astype("category"), None),
        (LONG, None),
        (LONG.set_axis(["task", "worker", "label"], axis=1), None),
        (LONG.set_axis(["id", "who", "said"], axis=1).assign(time=1.5), ("id", "who", "said")),
        (np.array([[0, 0], [1, -1], [-1, 1]]), None),
        ([[0, 0], [1, None], [np.nan, 1]], None),
        (pd.DataFrame([[0, 0], [1, None], [None, 1]], dtype="Int64"), None),
        (np.ma.masked_equal([[0, 0], [1, 9], [9, 1]], 9), None),
        (np.array([[-1, -1], [1, np.nan], [np.nan, 1]]), None),
    ],
)
def test_every_form_gives_the_same_answers(table, columns):
    row, annotator, given = read_answers(table, columns=columns).votes.answers
    assert row.tolist() == [0, 0, 1, 2]
    assert annotator.tolist() == [0, 1, 0, 1]
    assert given.tolist() == [0, 0, 1, 1]


def test_minus_one_is_a_class_only_when_listed():
    assert read_answers([[0, -1], [1, None]]).classes.tolist() == [0, 1]
    table = np.array([[0, 0], [1, -1], [-1, 1]])
    assert read_answers(table).findings[0].name == "gaps"
    assert read_answers(table, classes=[-1, 0, 1]).row_counts.tolist() == [2, 2, 2]


def test_a_long_table_follows_the_index_of_the_features():
    features = pd.DataFrame({"size": range(4)}, index=list("zwyx"))
    read = read_answers(LONG, others=(features,))
    assert read.index.names.equals(features.index)
    assert read.support.tolist() == [[0, 1], [0, 0], [0, 1], [1, 0]]


@pytest.mark.parametrize(
    ("table", "inputs", "message"),
    [
        (["a", "b"], {}, "use decontaminate"),
        (pd.concat([LONG, LONG[:1]]), {}, "'bob' answered more than once for the rows 'z'"),
        (LONG.assign(annotator=[None, "a", "b", "c"]), {}, "blank in lines 0"),
        (LONG.assign(answer="a"), {}, "only one class"),
        (LONG, {"columns": ("row", "worker", "answer")}, "columns must name"),
        (LONG, {"features": np.eye(3)}, "features or scores lack: 'z'"),
        (LONG, {"features": pd.DataFrame(np.eye(4), index=list("xyzz"))}, "duplicates"),
        (WIDE, {"features": np.eye(4)}, "4 rows"),
        (WIDE, {"noise": "independent"}, "noise must be"),
        (WIDE, {"estimator": object()}, "needs features"),
        (WIDE, {"frequencies": [1, 0.5, 1]}, "frequencies holds fractions"),
        (WIDE.set_axis(["ann", "ann"], axis=1), {}, "Several voters"),
        (pd.DataFrame({"id": range(50), "who": 1, "said": [0, 1] * 25}), {}, "'id'.*row names"),
        (np.full((3, 3), np.nan), {}, "no class at all"),
        (np.arange(40_000).reshape(100, 400).T % 100, {}, "limit"),
    ],
)
def test_bad_input_is_refused(table, inputs, message):
    with pytest.raises(InputError, match=message):
        decontaminate_crowd(table, **inputs)


def test_result_saves_plots_and_reports(single, tmp_path):
    folder = assert_saves_plots_and_reports(single, tmp_path, audits=True)
    rows = pd.read_csv(folder / "label_probabilities.csv")
    assert list(rows["likeliest"]) == list(single.label_probabilities().idxmax(axis=1))


def test_the_default_and_gold_questions_find_mistakes_that_the_crowd_shares(sim, overlapping):
    table, sharp = overlapping
    fit = under("auto", sharp)
    # On a fifth of the rows, the whole crowd sees the other class.
    true = np.where(np.arange(3000) % 5 == 0, 1 - sim.true, sim.true)
    rate = np.mean((table != true[:, None])[~np.isnan(table)])
    before = sharp.summary().loc["noise_rate"]
    assert before["upper"] < rate < fit.summary().loc["noise_rate", "upper"]

    rows = fit.plan_audit(200).rows
    audited = fit.update(pd.Series(true[rows], rows))
    after = audited.summary(0.99).loc["noise_rate"]
    assert before["upper"] < after["lower"] < rate < after["upper"]
    assert audited.check()["shared_errors"].status == "pass"
    assert (audited.corrected_labels()[rows] == true[rows]).all()
    assert audited.label_issues()["verified"].sum() == 200
    assert audited.idata["class_conditional"].equals(sharp.idata["posterior"])


@pytest.mark.parametrize("keep_silent_rows", [True, False])
def test_whether_a_rule_fires_is_its_evidence(keep_silent_rows):
    rng = np.random.default_rng(0)
    true, named = rng.integers(2, size=2000), np.arange(6) % 2
    fired = rng.random((2000, 6)) < np.where(true[:, None] == named, 0.45, 0.06)
    kept = fired.any(axis=1) | keep_silent_rows
    fit = decontaminate_crowd(np.where(fired, named, np.nan)[kept], **SHARP)
    rate = fit.summary(0.99).loc["noise_rate"]
    assert rate["lower"] < np.mean((true[:, None] != named)[fired]) < rate["upper"] < 0.17
    firing = fit.idata["posterior"]["firing"].mean(("chain", "draw"))
    np.testing.assert_allclose(firing, np.where(named[:, None] == [0, 1], 0.45, 0.06), atol=0.06)
    assert np.mean(fit.corrected_labels() == true[kept]) > 0.82
    assert fit.check()["independence"].status == "pass"


def test_rules_that_copy_each_other_fail_the_crowd_model_and_share_one_vote():
    rng = np.random.default_rng(0)
    true, named = rng.integers(2, size=2000), np.arange(6) % 2
    fired = rng.random((2000, 6)) < np.where(true[:, None] == named, 0.45, 0.06)
    # One rule is written twice, and fires on a third of the other class too.
    fired[:, 0] = fired[:, 2] = fired[:, 0] | (rng.random(2000) < 0.3)
    kept = fired.any(axis=1)
    table, true = np.where(fired, named, np.nan)[kept], true[kept]
    with pytest.warns(DecontaminationWarning, match="fire together"):
        sharp = decontaminate_crowd(table, **SHARP)
    fit = under("auto", sharp)
    assert fit.check()["independence"].status == "note"
    rate = fit.summary().loc["noise_rate"]
    assert rate["lower"] < np.mean((true[:, None] != named)[fired[kept]]) < rate["upper"]
    right = np.mean(fit.corrected_labels() == true)
    # In a majority vote, a tie is right half of the time.
    support = read_answers(table).support[np.arange(len(true)), true]
    assert right > np.mean(np.sign(support - 0.5) + 1) / 2
    assert 0.7 < fit.label_probabilities().max(axis=1).mean() < right + 0.02


def test_the_summary_has_what_the_printout_shows_and_offers_no_internal_name(single):
    table = single.summary(var_names=["noise_rate", "majority_noise_rate"])
    lower, upper = table.loc["majority_noise_rate", ["lower", "upper"]]
    assert f"majority is wrong: {lower:.1%} to {upper:.1%}" in str(single)
    assert table.attrs["ci_prob"] == 0.9
    with pytest.raises(InputError, match=r"from 'noise_rate'.* 'theta', 'majority_noise_rate'\.$"):
        single.summary(var_names="nope")


def test_the_report_shows_a_plan(single, tmp_path):
    plan = single.plan_audit(50)
    page = html.unescape(write_report(single, tmp_path, plan=plan).read_text("utf-8"))
    assert plan.message in page
    assert 'id="audit" src="data:image' in page


def test_groups_that_met_the_wrong_rows_fail_a_check(sim, overlapping):
    table, _ = overlapping
    rank = np.argsort(np.argsort(sim.true, kind="stable"))
    groups = pd.Series(rank // 4).sample(frac=1, random_state=0)
    with pytest.warns(DecontaminationWarning, match="groups were paired"):
        fit = decontaminate_crowd(table, groups=groups, draws=250, random_seed=0)
    assert not fit.check()["row_pairing"].ok
