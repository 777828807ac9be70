import numpy as np
import pymc as pm
import pytensor
import pytest
import xarray as xr
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

from bayes_decontam.blocks.weak import class_given_cell
from bayes_decontam.cells.weak import Ladders
from bayes_decontam.inputs.answers import read_answers
from bayes_decontam.inputs.candidates import read_candidates
from bayes_decontam.problems.weak.first_stage import class_probabilities
from bayes_decontam.problems.weak.scoring import score_rows
from bayes_decontam.problems.weak.self_training import self_trained_scores
from bayes_decontam.simulation import plant_flips, simulate


@pytest.fixture(scope="module")
def sim():
    return simulate(3, 200, random_seed=0)


@pytest.fixture(scope="module")
def table(sim):
    return np.column_stack([plant_flips(sim.true, 0.2, seed) for seed in (1, 2)])


def scored(table, **inputs):
    unset = dict.fromkeys(["features", "scores", "estimator", "groups", "classes"])
    options = unset | inputs | {"rounds": 1, "random_seed": 0, "progressbar": False}
    scoring = score_rows(read_answers(table), **options)
    return scoring, {verdict.name: verdict for verdict in scoring.findings}


@pytest.mark.parametrize(
    ("read", "estimator"),
    [
        (read_answers, None),
        (read_answers, KNeighborsClassifier(15)),
        (lambda table: read_candidates(table.tolist()), LogisticRegression()),
    ],
)
def test_no_round_lets_a_row_see_its_own_evidence(sim, table, read, estimator):
    changed = table.copy()
    changed[:1] = (table[:1] + 1) % 3
    before, after = (
        self_trained_scores(sim.features, read(t), rounds=3, estimator=estimator, random_seed=0)
        for t in (table, changed)
    )
    np.testing.assert_array_equal(before[0], after[0])
    assert (before != after).any()
    assert np.mean(before.argmax(axis=1) == sim.true) > 0.8


def test_lopsided_false_candidates_do_not_turn_the_scorer():
    sim = simulate(distance=2, random_seed=0)
    companion = plant_flips(sim.true, [[0, 0.85, 0.15], [0.15, 0, 0.85], [0.85, 0.15, 0]], 1)
    candidates = read_candidates(list(zip(sim.true, companion, strict=True)))
    scores = self_trained_scores(
        sim.features, candidates, rounds=10, estimator=LogisticRegression(), random_seed=0
    )
    assert np.mean(scores.argmax(axis=1) == sim.true_probabilities().argmax(axis=1)) > 0.8


def test_self_training_reaches_the_borders_of_overlapping_classes():
    # The last class is nearly always a candidate, so rounds that stop short give it too much.
    sim = simulate(distance=2, random_seed=0)
    companion = plant_flips(sim.true, [[0, 0.1, 0.9], [0.06, 0, 0.94], [0.49, 0.51, 0]], 1)
    candidates = read_candidates(list(zip(sim.true, companion, strict=True)))
    scores = self_trained_scores(
        sim.features, candidates, rounds=20, estimator=LogisticRegression(), random_seed=0
    )
    np.testing.assert_allclose(scores.mean(axis=0), sim.prevalence, atol=0.015)


def test_useless_scores_are_set_aside(sim, table):
    noise = np.random.default_rng(0).normal(size=sim.features.shape)
    for inputs in {"features": noise}, {"scores": np.full((len(table), 3), 1 / 3)}:
        scoring, verdicts = scored(table, **inputs)
        assert scoring.ladders is None
        assert verdicts["scores"].status == "note"


def test_swapped_columns_are_named(sim, table):
    scoring, verdicts = scored(table, scores=sim.true_probabilities()[:, [0, 2, 1]])
    assert scoring.ladders is None
    assert not verdicts["scores"].ok
    assert "for 1, 2 " in verdicts["scores"].message


def test_scores_that_repeat_the_answers_fail_a_check(sim, table):
    assert not scored(table, scores=0.1 + 0.7 * np.eye(3)[table[:, 0]])[1]["in_sample"].ok
    assert scored(table, scores=sim.true_probabilities())[1]["in_sample"].ok


def test_copies_count_as_one_row(sim, table):
    scores = sim.true_probabilities()
    assert scored(table, scores=scores)[0].design_effect == 1
    copied, _ = scored(np.tile(table, (3, 1)), scores=np.tile(scores, (3, 1)))
    assert copied.design_effect == pytest.approx(3, rel=0.1)


def test_draws_are_evaluated_by_the_models_own_formula():
    ladders = Ladders.from_scores(simulate(4, 100, random_seed=0).true_probabilities())
    with pm.Model(coords={"true": range(4)}) as model:
        log_class = class_given_cell(ladders)
    names = ["class_bias", "ladder_bias", "sharpness", "purity", "by_runner_up"]
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        expected, *values = pm.draw([log_class, *(model[n] for n in names)], random_seed=0)
    posterior = xr.Dataset(
        {
            name: (("chain", "draw", *(f"{name}{i}" for i in range(v.ndim))), v[None, None])
            for name, v in zip(names, values, strict=True)
        }
    )
    (found,) = class_probabilities(posterior, ladders, by_row=False)
    np.testing.assert_allclose(found, np.exp(expected), atol=1e-12)
    np.testing.assert_allclose(found.sum(axis=1), 1)


def test_frequencies_are_independent_rows_and_uneven_weights_are_fewer(sim, table):
    def scoring(**weights):
        unset = dict.fromkeys(["features", "estimator", "groups", "classes"])
        options = unset | {"rounds": 1, "random_seed": 0, "progressbar": False}
        return score_rows(read_answers(table, **weights), scores=sim.scores, **options)

    counted = scoring(frequencies=np.full(len(table), 3))
    assert counted.design_effect == 1
    assert counted.ladders.cell_counts.sum() == 3 * len(table)
    assert scoring(sample_weight=np.arange(len(table)) % 2 * 8 + 1).design_effect >= 1.6
