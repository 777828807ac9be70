import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from every_result import assert_saves_plots_and_reports
from scipy import sparse

from bayes_decontam import load, plots
from bayes_decontam._base.verdicts import InputError
from bayes_decontam.cells.weak import Ladders
from bayes_decontam.inputs.candidates import read_candidates
from bayes_decontam.problems.partial import (
    PartialFit,
    _identification_verdict,
    decontaminate_partial,
)
from bayes_decontam.simulation import plant_flips, simulate

NAMES = np.array(["ant", "bee", "cat"])
COMPANION = np.array([[0, 0.8, 0.2], [0.3, 0, 0.7], [0.75, 0.25, 0]])
SETS = [{"ant", "bee"}, {"cat"}, {"ant", "bee"}, {"bee", "cat"}]
MATRIX = np.array([[1, 1, 0], [0, 0, 1], [1, 1, 0], [0, 1, 1]], dtype=bool)
SHARP = {"noise": "class-conditional", "draws": 250, "random_seed": 0}


@pytest.fixture(scope="module")
def case():
    """Pairs of classes, so that no set is pure, and five rows with rare sets."""
    sim = simulate(random_seed=0)
    companion = plant_flips(sim.true, COMPANION, random_seed=1)
    sets = [{NAMES[a], NAMES[b]} for a, b in zip(sim.true, companion, strict=True)]
    sets[:5] = [{name} for name in NAMES[sim.true[:2]]] + [set(NAMES)] * 3
    names = pd.Index([f"row{i}" for i in range(len(sets))])
    features = pd.DataFrame(sim.features, index=names).sample(frac=1, random_state=0)
    candidates = pd.Series(sets, index=names)
    return sim, candidates, decontaminate_partial(candidates, features=features, **SHARP)


@pytest.fixture(scope="module")
def default(case):
    """The same first stage, with the truth model's answer."""
    *_, sharp = case
    return PartialFit.from_sampled(sharp.idata, sharp.verdicts, sharp.data, sharp.sampling, False)


@pytest.fixture(scope="module")
def lookalikes():
    """Each false candidate is the class that the row resembles most. A fifth of rows have none."""
    sim = simulate(distance=2, random_seed=0)
    scores, own = sim.true_probabilities(), np.eye(3, dtype=bool)[sim.true]
    sets = own | np.eye(3, dtype=bool)[(scores * ~own).argmax(axis=1)]
    sets[::5] = own[::5]
    fit = decontaminate_partial(sets, scores=scores, draws=250, random_seed=0)
    return sim.true, sets, fit


def test_mixtures_match_the_truth_and_keep_their_zeros(case):
    sim, _, fit = case
    pi = fit.idata["posterior"]["pi"]
    joint = sim.prevalence[:, None] * COMPANION
    for a, b, absent in [(0, 1, 2), (0, 2, 1), (1, 2, 0)]:
        mixture = pi.sel(candidate_set=f"{{{NAMES[a]}, {NAMES[b]}}}")
        share = mixture.sel(true=NAMES[a])
        assert abs(share.mean() - joint[a, b] / (joint[a, b] + joint[b, a])) < 3 * share.std() < 0.1
        assert (mixture.sel(true=NAMES[absent]) == 0).all()
    np.testing.assert_allclose(pi.sum("true"), 1)
    prevalence = fit.idata["posterior"]["prevalence"].mean(("chain", "draw"))
    np.testing.assert_allclose(prevalence, sim.prevalence, atol=0.04)
    assert fit.check().ok


def test_rows_are_resolved_as_well_as_bayes_rule_can(case):
    sim, candidates, fit = case
    probabilities = fit.label_probabilities()
    assert probabilities.index.equals(candidates.index)
    members = np.array([[name in row for name in NAMES] for row in candidates])
    assert (probabilities.to_numpy()[~members] == 0).all()
    ideal = (sim.true_probabilities() * members * (members @ COMPANION.T)).argmax(axis=1)
    right = np.mean(probabilities.idxmax(axis=1) == NAMES[sim.true])
    assert right > np.mean(ideal == sim.true) - 0.01
    assert probabilities.max(axis=1).mean() == pytest.approx(right, abs=0.02)


def test_the_default_holds_the_truth_and_resolves_the_rows_as_well(case, default):
    sim, candidates, sharp = case
    assert default.idata["class_conditional"].equals(sharp.idata["posterior"])
    table, true = default.summary(var_names=["noise_rate", "prevalence", "pi"]), NAMES[sim.true]
    wrong, joint = np.mean(sharp.corrected_labels() != true), sim.prevalence[:, None] * COMPANION
    actual = {
        "noise_rate": wrong,
        "prevalence[ant]": sim.prevalence[0],
        "pi[{ant, bee}, ant]": joint[0, 1] / (joint[0, 1] + joint[1, 0]),
    }
    for name, value in actual.items():
        assert table.loc[name, "lower"] < value < table.loc[name, "upper"], name
    assert table.loc["pi[{ant, bee}, cat]", "upper"] == 0
    members = np.array([[name in row for name in NAMES] for row in candidates])
    assert (default.label_probabilities().to_numpy()[~members] == 0).all()
    assert np.mean(default.corrected_labels() != true) < wrong + 0.01
    p_wrong = default.label_issues()["p_wrong"].mean()
    assert p_wrong == pytest.approx(table.loc["noise_rate", "mean"], abs=0.005)


def test_an_audit_finds_how_often_the_likeliest_candidate_is_wrong(lookalikes):
    true, sets, fit = lookalikes
    plan = fit.plan_audit(200)
    assert (sets[plan.rows].sum(axis=1) == 2).all()
    audited = fit.update(pd.Series(true[plan.rows], plan.rows))
    assert "taken to be right. Once the verified rows are fixed" in str(audited)
    wrong = np.mean(fit.label_issues()["given"] != true)
    rates = [each.idata["posterior"]["noise_rate"] for each in (fit, audited)]
    # The first stage has two modes here, and is far out whether its chains find one or both.
    claimed = 1 - fit.data.rows.crowd.max(axis=1).mean()
    assert abs(claimed - wrong) > 0.15
    assert wrong < rates[0].quantile(0.99)
    # A plain sample of 200 rows would leave this deviation.
    plain = np.sqrt(wrong * (1 - wrong) / 200)
    assert abs(rates[1].mean() - wrong) < 3 * rates[1].std()
    assert rates[1].std() < min(plain, rates[0].std() / 2)
    shares = audited.idata["posterior"]["prevalence"]
    error = abs(shares.mean(("chain", "draw")) - np.bincount(true) / len(true))
    assert (error < 3 * shares.std(("chain", "draw"))).all()
    assert (audited.corrected_labels()[plan.rows] == true[plan.rows]).all()
    assert (audited.label_probabilities().to_numpy()[~sets] == 0).all()
    assert np.take_along_axis(sets, audited.sample_labels(5).to_numpy(), axis=1).all()
    assert audited.check()["verified_rows"].status == "pass"
    assert "200 verified rows" in str(audited)


def test_a_classifier_is_evaluated_against_the_true_classes(case, default):
    sim, candidates, _ = case
    predicted = pd.Series(NAMES[sim.true_probabilities().argmax(axis=1)], candidates.index)
    accuracy = default.evaluate(predicted)["posterior"]["accuracy"]
    lower, upper = accuracy.quantile([0.05, 0.95])
    # It cannot be right where it names no candidate, but for the chance in imputing pooled rows.
    most = np.mean([name in own for name, own in zip(predicted, candidates, strict=True)])
    assert lower < np.mean(predicted == NAMES[sim.true]) < upper
    assert upper < most + 3 * np.sqrt(most * (1 - most) / len(predicted))


@pytest.mark.parametrize("true", ["cat", "dog"])
def test_a_verified_class_must_be_a_candidate(case, default, true):
    row = next(name for name, own in case[1].items() if own == {"ant", "bee"})
    with pytest.raises(InputError, match=f"'{row}' is not among their candidates"):
        default.update({row: true})


def test_a_file_without_rows_can_be_audited():
    fit = load(Path(__file__).parents[1] / "released" / "0b58224" / "partial.nc")
    sets = fit.idata["constant_data"]
    assert fit.noise == "class-conditional"
    assert fit.data.rows.candidates.sum() == (sets["rows"] * sets["members"]).sum()
    assert (fit.label_probabilities().loc[fit.plan_audit(20).rows].max(axis=1) < 1).all()


def test_rare_sets_are_pooled_and_keep_their_rows(case):
    _, _, fit = case
    assert fit.idata["constant_data"]["rows"].sel(candidate_set="rare sets") == 5
    assert fit.check()["rare_sets"].status == "note"
    assert (fit.label_probabilities().iloc[:2].max(axis=1) == 1).all()


def test_a_gold_set_can_be_stated(lookalikes):
    true, sets, _ = lookalikes
    gold = pd.Series(true).groupby(true).head(30)
    scores = simulate(distance=2, random_seed=0).true_probabilities()
    stated = decontaminate_partial(
        sets, scores=scores, verified=gold, picked="true-class", draws=250, random_seed=0
    )
    assert list(stated.data.marks) == ["by true class"]


def test_weights_undo_a_biased_sample(case):
    sim, candidates, _ = case
    # Rows of the first class are kept one time in three, and then count threefold.
    kept = (sim.true != 0) | (np.arange(len(sim.true)) % 3 == 0)
    weight = np.where(sim.true == 0, 0.03, 0.01)[kept]
    scores = sim.true_probabilities()[kept]
    fit = decontaminate_partial(
        list(candidates[kept]), scores=scores, sample_weight=weight, **SHARP
    )
    shares = fit.idata["posterior"]["prevalence"]
    sd = shares.std(("chain", "draw"))
    assert (abs(shares.mean(("chain", "draw")) - sim.prevalence) < 3 * sd).all()
    assert sd.max() < 0.03


def test_frequencies_count_as_rows():
    read = read_candidates(SETS, frequencies=[1, 50, 2, 0])
    assert read.group_names == ["{cat}", "rare sets"]
    np.testing.assert_allclose(read.group_counts, [50, 3])


def test_the_notebook_summary_keeps_names_as_text(case):
    idata = case[2].idata.copy()
    idata["posterior"] = idata["posterior"].to_dataset().assign_coords(true=["<u>", "b", "c"])
    summary = dataclasses.replace(case[2], idata=idata)._repr_html_()
    assert "&lt;u&gt;" in summary
    assert "<u>" not in summary
    assert "note: rare sets" in summary


def test_the_result_reads_well_and_cannot_be_changed(case):
    _, _, fit = case
    assert "pi[{ant, bee}, ant]" in fit.summary().index
    assert "pi[{ant, bee}, cat]" not in fit.summary().index
    assert "3,000 rows, 3 classes" in repr(fit)
    probabilities = fit.label_probabilities()
    probabilities.iloc[:] = 0
    np.testing.assert_allclose(fit.label_probabilities().sum(axis=1), 1)
    with pytest.raises(dataclasses.FrozenInstanceError):
        fit.idata = None


@pytest.mark.parametrize(
    ("candidates", "classes"),
    [
        (SETS, None),
        ([["bee", "ant", "ant"], "cat", ("ant", "bee"), np.array(["cat", "bee"])], None),
        (pd.DataFrame({"candidates": SETS}), None),
        (MATRIX, NAMES),
        (MATRIX.astype(int), NAMES),
        (MATRIX.tolist(), NAMES),
        (sparse.csr_array(MATRIX), NAMES),
        (pd.DataFrame(MATRIX, columns=NAMES)[["bee", "cat", "ant"]], None),
    ],
)
def test_every_form_gives_the_same_sets(candidates, classes):
    read = read_candidates(candidates, classes=classes)
    assert read.classes.tolist() == NAMES.tolist()
    np.testing.assert_array_equal(read.sets[read.row_set], MATRIX)


def test_the_number_of_mixtures_is_bounded():
    members = np.random.default_rng(0).random((500, 100)) < 0.3
    read = read_candidates(np.repeat(members, 5, axis=0))
    assert len(read.group_names) == 201
    assert read.group_counts.sum() == 2500


@pytest.mark.parametrize(
    ("candidates", "message"),
    [
        (pd.Series([{"a", "b"}, set(), None], index=["x", "y", "z"]), "empty in rows 'y', 'z'"),
        (np.array([[True, True], [False, False]]), "empty in rows 1"),
        ([], "no rows"),
        ([{"a"}, {"b"}], "one candidate"),
        (np.array([[0, 2], [1, 2]]), "only True and False"),
        (np.array([[1, np.nan], [1, 1]]), "only True and False"),
        ([[1, 0, 1], [0, 1, 1]], "zeros and ones"),
        (["a, b", "a", "b"], "several classes in one cell"),
        (np.ones((2, 5000), dtype=bool), "limit"),
    ],
)
def test_bad_candidates_are_refused(candidates, message):
    with pytest.raises(InputError, match=message):
        read_candidates(candidates)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({}, "Pass features"),
        ({"features": np.eye(4), "scores": np.eye(4)}, "not both"),
        ({"features": np.eye(4), "noise": "none"}, "noise must be"),
        ({"features": np.eye(3)}, "3 rows"),
        ({"features": np.eye(4), "draws": 0}, "positive whole number"),
        ({"features": np.eye(4), "sample_weight": [1, -1, 1, 1]}, "sample_weight is negative"),
    ],
)
def test_bad_arguments_are_refused(inputs, message):
    with pytest.raises(InputError, match=message):
        decontaminate_partial(SETS, **inputs)


@pytest.mark.filterwarnings("ignore::bayes_decontam.DecontaminationWarning")
def test_input_that_met_the_wrong_rows_is_named(case):
    sim, candidates, _ = case
    sets, scores = candidates.reset_index(drop=True), pd.DataFrame(sim.true_probabilities())
    weight, shuffled = pd.Series(1.0 + sim.true), scores.sample(frac=1, random_state=0)

    def found(sets, **arguments):
        fit = decontaminate_partial(sets, **arguments, **SHARP)
        return "".join(v.message for v in fit.verdicts if v.name == "row_pairing")

    assert "scores were paired with the labels by position" in found(list(sets), scores=shuffled)
    # The scores vouch for their index, by which a weight in another order is aligned.
    assert not found(list(sets[shuffled.index]), scores=shuffled, sample_weight=weight)
    mixed = weight[shuffled.index]
    assert "sample_weight" in found(list(sets), scores=scores.to_numpy(), sample_weight=mixed)


def test_unidentified_mixtures_fail_a_check():
    ladders = Ladders.from_scores(np.eye(3))
    verdict = _identification_verdict(read_candidates([{"a", "b"}, {"c"}]), ladders)
    assert not verdict.ok
    assert "'a', 'b'" in verdict.message
    assert _identification_verdict(read_candidates(SETS), ladders).ok
    assert not _identification_verdict(read_candidates(SETS), None).ok


@pytest.mark.parametrize("noise", ["hard-cases", "class-conditional"])
def test_result_saves_plots_and_reports(case, default, noise, tmp_path):
    fit = default if noise == "hard-cases" else case[2]
    assert fit.noise == noise
    (image,) = plots.pi(fit).axes[0].images
    np.testing.assert_allclose(image.get_array(), fit.idata["posterior"]["pi"].mean(axis=(0, 1)))
    assert_saves_plots_and_reports(fit, tmp_path, audits=True)
