import warnings
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from every_result import assert_saves_plots_and_reports
from scipy import stats
from scipy.optimize import linear_sum_assignment
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import cross_val_predict

from bayes_decontam import load, plots
from bayes_decontam._base.verdicts import DecontaminationWarning, InputError
from bayes_decontam.algebra import theta_from_pi
from bayes_decontam.cells.ladders import rung_edges
from bayes_decontam.demixing.checks import distinct_mixtures
from bayes_decontam.demixing.posterior import sample_ladders
from bayes_decontam.demixing.ranking import place_rows
from bayes_decontam.demixing.samples import demix
from bayes_decontam.demixing.scoring import score_samples
from bayes_decontam.simulation import simulate
from bayes_decontam.truth.bins import lattice_edges

PI = np.array([[0.6, 0.3, 0.1], [0.1, 0.6, 0.3], [0.3, 0.1, 0.6], [0.5, 0.0, 0.5], [0.4, 0.4, 0.2]])
NAMES = ["a", "b", "c", "d", "e"]


def mixed(pi, rows=2000):
    """Sample ids, features, exact scores and true classes."""
    classes = simulate(pi.shape[1], 1, distance=4, random_seed=0)
    parts = [classes.new_rows(rows, shares, seed) for seed, shares in enumerate(pi)]
    features = np.vstack([part.features for part in parts])
    theta = theta_from_pi(pi, np.full(len(pi), 1 / len(pi)))
    scores = classes.true_probabilities(features, prevalence=pi.mean(axis=0)) @ theta
    true = np.concatenate([part.true for part in parts])
    return np.repeat(NAMES[: len(pi)], rows), features, scores, true


def pi_draws(result):
    return result.idata["posterior"]["pi"].to_numpy()


def error(result, truth):
    """The mean total variation of Π's rows, with the classes matched."""
    mean = pi_draws(result).mean(axis=(0, 1))
    order = linear_sum_assignment(np.abs(truth[:, :, None] - mean[:, None]).sum(axis=0))[1]
    return np.abs(mean[:, order] - truth).sum(axis=1).mean() / 2


def quickly(ids, **options):
    """One short chain, whose convergence is not judged."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*not converged")
        return demix(ids, n_classes=3, draws=100, chains=1, random_seed=0, **options)


@pytest.fixture(scope="module")
def result():
    ids, features, _, _ = mixed(PI)
    samples = {name: features[ids == name] for name in NAMES}
    learner = LinearDiscriminantAnalysis()
    return demix(samples, n_classes=3, estimator=learner, draws=250, random_seed=0)


def test_every_chain_recovers_the_shares_in_one_order(result):
    draws = pi_draws(result)
    assert result.check().ok
    assert result.idata["posterior"]["pi"].dims == ("chain", "draw", "mixture", "true")
    for chain in draws:
        assert np.abs(chain.mean(axis=0) - PI).sum(axis=1).mean() / 2 < 0.03
    for draw in draws.reshape(-1, 5, 3):
        distances = np.abs(PI[:, :, None] - draw[:, None, :]).sum(axis=0)
        assert linear_sum_assignment(distances)[1].tolist() == [0, 1, 2]


def test_intervals_hold_the_truth_and_are_narrow(result):
    table = result.summary().iloc[: PI.size]
    assert table.index[1] == "pi[a, 1]"
    assert np.mean((table["lower"] - 0.002 <= PI.ravel()) & (PI.ravel() <= table["upper"])) >= 0.7
    assert (table["upper"] - table["lower"]).mean() < 0.09


def test_rows_get_their_true_class(result):
    probabilities = result.label_probabilities()
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert np.mean(probabilities.idxmax(axis=1) == mixed(PI)[3]) > 0.93


def test_printout_names_the_samples(result):
    assert "3 classes in 5 samples, from 10,000 rows" in repr(result)
    assert repr(result).splitlines()[2].startswith("a ")


def test_summary_takes_variable_names(result):
    assert result.summary(var_names="theta").index[0] == "theta[0, a]"
    with pytest.raises(InputError, match="no 'kappa'"):
        result.summary(var_names=["pi", "kappa"])


def test_theta_has_a_flat_prior_despite_its_parametrisation():
    # With no rows the posterior is the prior, in which an entry of θ is Beta(1, 4).
    options = {"draws": 500, "chains": 1, "rng": np.random.default_rng(0), "progressbar": False}
    counts = np.zeros((3, 11, 5))
    counts[0, 0, 0] = 1
    idata = sample_ladders(counts, np.linspace(-2.5, 2.5, 11), pd.Index(NAMES), **options)
    entries = idata["posterior"]["theta"].to_numpy()[..., 1:].ravel()
    assert stats.kstest(entries, stats.beta(1, 4).cdf).statistic < 0.05


def test_too_few_distinct_mixtures_are_named():
    blends = np.linspace(PI[0], PI[1], 5)
    ids, _, scores, _ = mixed(blends)
    with pytest.warns(DecontaminationWarning) as caught:
        result = demix(ids, scores=scores, n_classes=3, draws=50, chains=1, random_seed=0)
    assert any("only 2 distinct mixtures" in str(warning.message) for warning in caught)
    assert "n_classes=2" in result.check()["distinct_mixtures"].remedy
    assert "only 2 distinct" in repr(result)
    assert result._repr_html_().index("only 2 distinct") < result._repr_html_().index("class 0")


def test_too_few_classes_are_named():
    ids, _, scores, _ = mixed(0.1 + 0.6 * np.vstack([np.eye(4), np.full(4, 0.25)]))
    with pytest.warns(DecontaminationWarning):
        result = demix(ids, scores=scores, n_classes=3, draws=50, chains=1, random_seed=0)
    assert "at least 4" in result.check()["class_count"].message


def test_identical_samples_are_refused():
    ids, features, constant_scores, _ = mixed(np.tile(PI[0], (3, 1)), rows=500)
    copies = dict.fromkeys("abc", features)
    learner = LinearDiscriminantAnalysis()
    for inputs in (
        {"mixture_ids": ids, "features": features, "estimator": learner},
        {"mixture_ids": ids, "scores": constant_scores},
        {"mixture_ids": copies, "estimator": learner},
    ):
        with pytest.raises(InputError, match="look identical"):
            demix(**inputs, n_classes=3, random_seed=0)


@pytest.mark.parametrize(
    ("n_classes", "cause"), [(6, "only 5 samples"), (1, "at least 2"), (2.5, "whole number")]
)
def test_impossible_class_counts_are_refused(n_classes, cause):
    ids, _, scores, _ = mixed(PI, rows=50)
    with pytest.raises(InputError, match=cause):
        demix(ids, scores=scores, n_classes=n_classes)


@pytest.mark.parametrize("rank", [1, 2, 4])
def test_rank_of_a_table_of_counts(rank):
    rng = np.random.default_rng(rank)
    for _ in range(20):
        shares = rng.dirichlet(np.ones(rank), 8) @ rng.dirichlet(np.ones(20), rank)
        assert distinct_mixtures(rng.multinomial(50_000, shares).T) == rank


def test_result_saves_plots_and_reports(result, tmp_path):
    ax = plots.pi(result, classes=[2, 0]).axes[0]
    assert {label.get_text() for label in ax.get_yticklabels()} == set(NAMES)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["2", "0"]
    assert_saves_plots_and_reports(result, tmp_path)


def test_a_pure_sample_holds_one_class_exactly():
    pi = np.vstack([PI[:4], [0, 1, 0]])
    ids, _, scores, _ = mixed(pi)
    result = quickly(ids, scores=scores, pure="e")
    assert result.check()["pure"].status == "pass"
    np.testing.assert_allclose(np.sort(pi_draws(result)[0, :, 4]), np.tile([0, 0, 1], (100, 1)))
    assert set(result.label_probabilities()[ids == "e"].max(axis=1).round(9)) == {1}
    assert error(result, pi) < 0.03
    likeliest = result.label_probabilities().idxmax(axis=1)
    assert pd.crosstab(likeliest, mixed(pi)[3]).max(axis=1).sum() > 0.93 * len(ids)


@pytest.mark.parametrize("seed", range(3))
def test_a_far_sample_does_not_leave_a_linear_scorers_ladders_mixed(seed):
    pi = np.array([[4, 4, 2], [1, 6, 3], [4, 3, 3], [5, 1, 4], [10, 0, 0]]) / 10
    ids, features, _, true = mixed(pi)
    sample = np.searchsorted(NAMES, ids)
    learner = LinearDiscriminantAnalysis()
    scores = cross_val_predict(learner, features, sample, method="predict_proba")
    edges, rng = rung_edges(len(ids) / 3), np.random.default_rng(seed)
    cell, counts = place_rows(scores, sample, np.ones(len(ids)), 3, edges, rng)
    ladder, rung = np.divmod(cell, counts.shape[1])
    upper = rung > counts.shape[1] // 2
    purity = pd.crosstab(ladder[upper], true[upper], normalize="index").max(axis=0)
    assert purity.min() > 0.99


def test_a_faint_third_mixture_is_found():
    pi = np.linspace(PI[0], PI[1], 5) + 0.012 * np.outer([1, -1, 1, -1, 1], [-1, -1, 2])
    ids, _, scores, _ = mixed(pi)
    with warnings.catch_warnings(action="ignore", category=DecontaminationWarning):
        assert quickly(ids, scores=scores).check()["distinct_mixtures"].ok


def test_a_blend_that_is_called_pure_fails_the_check():
    ids, _, scores, _ = mixed(PI)
    with pytest.warns(DecontaminationWarning):
        result = quickly(ids, scores=scores, pure=["e"])
    assert result.check()["pure"].status == "fail"


def test_clean_distribution_unmixes_a_feature_that_the_scorer_never_saw(result, tmp_path):
    true = mixed(PI)[3]
    values = np.random.default_rng(0).poisson(2 + 3 * true)
    result.save(tmp_path / "result.nc")
    clean = load(tmp_path / "result.nc").clean_distribution(values, random_seed=0)
    lower, upper = clean["posterior"]["mean"].quantile([0.005, 0.995], ("chain", "draw")).to_numpy()
    assert ((lower < [2, 5, 8]) & (upper > [2, 5, 8])).all()
    assert (upper - lower).max() < 1.5
    histogram = clean["posterior"]["histogram"].mean(("chain", "draw"))
    np.testing.assert_array_equal(histogram["bin"], np.arange(values.max() + 1))
    np.testing.assert_allclose(histogram[1], stats.poisson(5).pmf(histogram["bin"]), atol=0.04)
    assert len(plots.clean_distribution(clean).axes) == 3
    plt.close("all")
    with pytest.raises(InputError, match="Run demix again"):
        replace(result, _lines=None).clean_distribution(values)


@pytest.mark.parametrize(
    "points", [np.arange(47), np.arange(-40, 200), 0.1 * np.arange(75), 5 * np.arange(9), [3]]
)
def test_default_bins_hold_equally_many_points_of_a_lattice(points):
    filled = np.histogram(points, lattice_edges(np.asarray(points, dtype=float), 30))[0]
    assert filled.sum() == len(points)
    assert set(filled[:-1]) <= {filled[0]}
    assert 0 < filled[-1] <= filled[0]


def test_only_a_lattice_gets_bins_of_its_own():
    np.testing.assert_array_equal(lattice_edges(np.array([0.0, 2, 5]), 30), np.arange(7) - 0.5)
    assert lattice_edges(np.random.default_rng(0).normal(size=100), 30) is None


def test_weights_in_any_units_give_the_weighted_shares():
    ids, _, scores, true = mixed(PI)
    weight = np.array([2.0, 1, 1])[true]
    wanted = PI * [2, 1, 1] / (PI @ [2, 1, 1])[:, None]
    result = quickly(ids, scores=scores, sample_weight=weight)
    assert error(result, wanted) < 0.04 < error(result, PI)
    by_row = {"by": None, "frequencies": None}
    plain, rescaled = (
        score_samples(ids, None, scores, by_row | {"sample_weight": each})
        for each in (weight, weight * np.where(ids == "b", 1e6, 1e-3))
    )
    np.testing.assert_allclose(rescaled.rows.sizes, plain.rows.sizes, rtol=1e-6)
    assert rescaled.design_effect == pytest.approx(plain.design_effect)


def test_a_histogram_agrees_with_its_rows():
    ids, _, scores, _ = mixed(PI)
    coarse = (0.5 + np.floor(50 * scores)) / 50
    rows = pd.DataFrame(coarse / coarse.sum(axis=1, keepdims=True), columns=NAMES).assign(id=ids)
    lines = rows.value_counts().reset_index()
    assert len(lines) < len(rows) / 4
    expanded = pi_draws(quickly(rows["id"], scores=rows[NAMES]))[0]
    counted = pi_draws(quickly(lines["id"], scores=lines[NAMES], frequencies=lines["count"]))[0]
    np.testing.assert_allclose(counted.mean(axis=0), expanded.mean(axis=0), atol=0.02)
    assert counted.std(axis=0).mean() == pytest.approx(expanded.std(axis=0).mean(), rel=0.3)


def drifting_samples():
    """Frames whose feature `gain` follows the temperature, which differs between the samples."""
    ids, features, _, _ = mixed(PI)
    rng = np.random.default_rng(0)
    heat = rng.normal(pd.Series(ids).map(dict(zip(NAMES, [0, 0, 0, -0.5, 0.5], strict=True))))
    frame = pd.DataFrame(features).add_prefix("x").assign(gain=rng.normal(heat, 0.1), heat=heat)
    return {name: frame[ids == name] for name in NAMES}


def test_by_keeps_a_drift_from_passing_for_a_class():
    samples, learner = drifting_samples(), LinearDiscriminantAnalysis()
    with pytest.warns(DecontaminationWarning):
        assert not quickly(samples, estimator=learner).check()["class_count"].ok
    result = quickly(samples, estimator=learner, by="heat")
    assert result.check()["class_count"].ok
    assert "same mix of by" in result.check()["drift"].message
    assert error(result, PI) < 0.04


def test_samples_that_hardly_share_a_condition_fail_the_check():
    ids, _, scores, _ = mixed(PI, rows=200)
    by = np.where(np.arange(len(ids)) % 10 == 0, "shared", ids)
    by_row = {"by": by, "sample_weight": None, "frequencies": None}
    verdict = score_samples(ids, None, scores, by_row).findings[0]
    assert (verdict.status, verdict.message[:8]) == ("fail", "Only 10%")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"pure": "f"}, "'f' in pure is not a sample"),
        ({"by": np.repeat(NAMES, 50)}, "No value of by occurs in every sample"),
        ({"by": "run"}, "no column 'run'"),
        ({"by": {"a": [1]}}, "the samples are not"),
        ({"sample_weight": np.arange(250) - 1}, "sample_weight is negative"),
        ({"frequencies": np.full(250, 0.5)}, "frequencies holds fractions"),
        ({"sample_weight": np.arange(250) // 50}, "No row with the label 'a' counts"),
    ],
)
def test_bad_options_are_refused_by_name(options, cause):
    ids, _, scores, _ = mixed(PI, rows=50)
    with pytest.raises(InputError, match=cause):
        demix(ids, scores=scores, n_classes=3, **options)
