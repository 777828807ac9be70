"""Leaking, tiny, faint and heavy-tailed classes under the class-conditional model."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict

import bayes_decontam as bd
from bayes_decontam.estimate.leaks import agreement_ceiling, leaking_classes
from bayes_decontam.estimate.singularity import singularity_verdict
from bayes_decontam.estimate.tails import tail_overlap
from bayes_decontam.results.checks import irreducibility_verdict
from bayes_decontam.sampling.draws import Diagonals

pytestmark = pytest.mark.filterwarnings("ignore::bayes_decontam.DecontaminationWarning")


def leaky(n_classes, even=0.0):
    same = np.eye(n_classes)
    pi = (1 - even) * same + even * (1 - same) / (n_classes - 1) + 0.1 * (same[0] - same)
    return bd.simulate(n_classes, 500, distance=4.5, pi=pi, random_seed=0)


def counts_of(sim):
    return bd.prepare(sim.labels, scores=sim.scores).counts


def linear_scores(features, labels):
    return cross_val_predict(
        LogisticRegression(), features, labels, method="predict_proba", cv=KFold(3)
    )


def fitted(labels, scores):
    return bd.decontaminate(
        labels, scores=scores, noise="class-conditional", draws=200, random_seed=0
    )


def contamination_interval(fit):
    return np.quantile(1 - np.einsum("dii->di", fit.draws.pi), [0.05, 0.95], axis=0)


def test_a_class_that_leaks_into_every_label_is_measured():
    sim = leaky(10)
    fit = fitted(sim.labels, sim.scores)
    lower, upper = contamination_interval(fit)
    truth = 1 - np.diag(sim.pi)
    assert np.sum((lower - 0.002 <= truth) & (truth <= upper)) >= binom.ppf(0.01, 10, 0.9)
    posterior, consistent = fit.draws.pi.mean(axis=0), fit.point_estimate["pi"].to_numpy()
    assert np.abs(posterior - sim.pi).sum() < np.abs(consistent - sim.pi).sum()
    assert "allows for a leak" in fit.check()["irreducibility"].message

    none = np.zeros(fit.draws.pi.shape[:2])
    missed = irreducibility_verdict(fit.data, Diagonals(none, 1 - none, fit.draws.impurity, 2))
    assert missed.status == "fail"
    assert "ladders of 0 level off" in missed.message


@pytest.mark.parametrize(("n_classes", "even"), [(5, 0), (20, 0.2), (50, 0)])
def test_the_leaking_class_is_found_and_bounded(n_classes, even):
    sim = leaky(n_classes, even)
    counts = counts_of(sim)
    assert np.flatnonzero(leaking_classes(counts)).tolist() == [0]
    # At the model's margin, the ceiling must hold the truth and rule out clean labels.
    assert sim.theta[0, 0] <= agreement_ceiling(counts, z=2)[0] < 1


@pytest.mark.parametrize(("own_in_the_middle", "leaks"), [(15, True), (8, False)])
def test_a_leak_among_many_classes_shows_on_few_rows_of_its_own(own_in_the_middle, leaks):
    counts = np.einsum("lg,r->lrg", 100 * np.eye(50, dtype=int), np.ones(5, dtype=int))
    # The odds of other labels fall from 6.5 to 4.1, or from 12: only then do they halve.
    counts[0] = 2
    counts[0, :, 0] = 5, own_in_the_middle, own_in_the_middle, 24, 24
    assert leaking_classes(counts).tolist() == [leaks] + [False] * 49


@pytest.mark.parametrize("distance", [1.5, 3.5])
def test_ordinary_noise_keeps_under_the_ceiling_and_is_no_leak(distance):
    sims = [bd.simulate(6, 500, distance=distance, random_seed=seed) for seed in range(10)]
    tables = [counts_of(sim) for sim in sims]
    for sim, counts in zip(sims, tables, strict=True):
        assert (np.diag(sim.theta) <= agreement_ceiling(counts)).all()
    assert sum(leaking_classes(counts).any() for counts in tables) <= binom.ppf(0.99, 10, 0.05)


@pytest.mark.filterwarnings("ignore:Number of classes in training fold")
def test_a_stray_label_leaves_the_other_classes_alone():
    sim = bd.simulate(2, 750, random_seed=0)
    labels = np.append(2, sim.labels[1:])
    scores = linear_scores(sim.features, labels)
    fit = fitted(labels, scores)
    assert fit.data.counts[2].sum() == 0
    # Its weight in a label's noise is 1.5 / 750, and that noise is under 0.4.
    assert np.median(fit.draws.pi[:, :2, 2]) < 0.0008
    assert fit.check()["irreducibility"].ok
    truth = 1 - np.diag(sim.pi)
    lower, upper = contamination_interval(fit)[:, :2]
    assert (np.abs((lower + upper) / 2 - truth) < upper - lower).all()
    assert (upper - lower).max() < 0.15

    without = bd.estimate_pi(sim.labels, scores=linear_scores(sim.features, sim.labels))
    np.testing.assert_allclose(
        bd.estimate_pi(labels, scores=scores)["pi"][:2, :2], without["pi"], atol=0.01
    )


@pytest.mark.parametrize("tails", ["normal", "t", "laplace"])
def test_heavy_tails_are_told_from_normal_ones(tails):
    sims = [bd.simulate(tails=tails, random_seed=seed) for seed in range(4)]
    scores = [linear_scores(sim.features, sim.labels) for sim in sims]
    for sim, own_scores in zip(sims, scores, strict=True):
        data = bd.prepare(sim.labels, scores=own_scores)
        overlap = tail_overlap(data.cells.cuts, data.cells.edges, data.counts.sum(axis=(1, 2)))
        top = data.rows.rung >= 7
        impurity = np.mean(data.rows.ladder[top] != sim.true[top])
        assert overlap == pytest.approx(impurity, rel=0.75, abs=0.01)
    verdict = fitted(sims[0].labels, scores[0]).check()["irreducibility"]
    assert verdict.ok == (tails == "normal")


def test_a_weak_signal_is_not_told_to_merge_its_labels():
    sim = bd.simulate(2, 3000, distance=4, pi=[[1, 0], [0.9, 0.1]], random_seed=0)
    fit = bd.decontaminate(sim.labels, scores=sim.scores, pure=[0], random_seed=0)
    assert "signal is weak" in fit.check()["singularity"].remedy
    assert "merge" not in str(fit.check()).lower()


@pytest.mark.parametrize(
    ("pi", "advice"),
    [
        ([[1, 0], [0.95, 0.05]], "signal is weak"),
        ([[0.98, 0.02, 0], [0.9, 0.1, 0], [0, 0, 1]], "known to be clean"),
        ([[0.52, 0.48, 0], [0.48, 0.52, 0], [0, 0, 1]], "merge"),
        ([[1, 0, 0], [0, 1, 0], [0.48, 0.47, 0.05]], "at random"),
    ],
)
def test_the_remedy_for_a_singular_matrix_fits_the_case(pi, advice):
    verdict = singularity_verdict(np.array([pi]), pd.RangeIndex(len(pi)))
    assert advice in verdict.remedy
    assert ("merge" in verdict.remedy) == (advice == "merge")
