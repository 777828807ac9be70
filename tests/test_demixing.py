import numpy as np
import pandas as pd
import pytest
from every_result import assert_saves_plots_and_reports
from scipy import stats
from scipy.optimize import linear_sum_assignment
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from bayes_decontam import plots
from bayes_decontam._base.verdicts import DecontaminationWarning, InputError
from bayes_decontam.estimate.algebra import theta_from_pi
from bayes_decontam.problems.demixing.checks import distinct_mixtures
from bayes_decontam.problems.demixing.posterior import sample_ladders
from bayes_decontam.problems.demixing.samples import demix
from bayes_decontam.simulation import simulate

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
