import dataclasses

import numpy as np
import pandas as pd
import pytest
from every_result import assert_saves_plots_and_reports
from scipy import sparse

from bayes_decontam import plots
from bayes_decontam._base.verdicts import InputError
from bayes_decontam.cells.weak import Ladders
from bayes_decontam.inputs.candidates import read_candidates
from bayes_decontam.problems.partial import decontaminate_partial
from bayes_decontam.problems.partial.fit import _identification_verdict
from bayes_decontam.simulation import plant_flips, simulate

NAMES = np.array(["ant", "bee", "cat"])
COMPANION = np.array([[0, 0.8, 0.2], [0.3, 0, 0.7], [0.75, 0.25, 0]])
SETS = [{"ant", "bee"}, {"cat"}, {"ant", "bee"}, {"bee", "cat"}]
MATRIX = np.array([[1, 1, 0], [0, 0, 1], [1, 1, 0], [0, 1, 1]], dtype=bool)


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
    fit = decontaminate_partial(candidates, features=features, draws=250, random_seed=0)
    return sim, candidates, fit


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


def test_rare_sets_are_pooled_and_keep_their_rows(case):
    _, _, fit = case
    assert fit.idata["constant_data"]["rows"].sel(candidate_set="rare sets") == 5
    assert fit.check()["rare_sets"].status == "note"
    assert (fit.label_probabilities().iloc[:2].max(axis=1) == 1).all()


def test_weights_undo_a_biased_sample(case):
    sim, candidates, _ = case
    # Rows of the first class are kept one time in three, and then count threefold.
    kept = (sim.true != 0) | (np.arange(len(sim.true)) % 3 == 0)
    weight = np.where(sim.true == 0, 0.03, 0.01)[kept]
    scores = sim.true_probabilities()[kept]
    fit = decontaminate_partial(
        list(candidates[kept]), scores=scores, sample_weight=weight, draws=250, random_seed=0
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
        ({"features": np.eye(3)}, "3 rows"),
        ({"features": np.eye(4), "draws": 0}, "positive whole number"),
        ({"features": np.eye(4), "sample_weight": [1, -1, 1, 1]}, "sample_weight is negative"),
    ],
)
def test_bad_arguments_are_refused(inputs, message):
    with pytest.raises(InputError, match=message):
        decontaminate_partial(SETS, **inputs)


def test_unidentified_mixtures_fail_a_check():
    ladders = Ladders.from_scores(np.eye(3))
    verdict = _identification_verdict(read_candidates([{"a", "b"}, {"c"}]), ladders)
    assert not verdict.ok
    assert "'a', 'b'" in verdict.message
    assert _identification_verdict(read_candidates(SETS), ladders).ok
    assert not _identification_verdict(read_candidates(SETS), None).ok


def test_result_saves_plots_and_reports(case, tmp_path):
    *_, fit = case
    (image,) = plots.pi(fit).axes[0].images
    np.testing.assert_allclose(image.get_array(), fit.idata["posterior"]["pi"].mean(axis=(0, 1)))
    assert_saves_plots_and_reports(fit, tmp_path)
