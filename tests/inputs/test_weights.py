"""Event weights, frequencies, and conditions that drift between the samples."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

import bayes_decontam as bd

SHARP = {"noise": "class-conditional", "random_seed": 0}


def ends(fit, name="noise_rate", **at):
    return fit.idata["posterior"][name].sel(at).quantile([0.005, 0.995]).to_numpy()


@pytest.fixture(scope="module")
def heavy_errors(sim):
    """Wrong labels weigh half as much, so the weighted rate is far from the plain one."""
    wrong = sim.labels != sim.true
    weight = np.where(wrong, 0.5, 1) * np.random.default_rng(0).lognormal(0, 0.3, len(wrong))
    fit = bd.decontaminate(sim.labels, scores=sim.scores, sample_weight=weight, **SHARP)
    return fit, weight, np.average(wrong, weights=weight)


def test_weights_set_the_noise_rate(sim, heavy_errors):
    fit, _, rate = heavy_errors
    lower, upper = ends(fit)
    assert lower < rate < upper < np.mean(sim.labels != sim.true)


def test_weights_reach_audits_risks_and_saved_fits(sim, heavy_errors, tmp_path):
    fit, weight, rate = heavy_errors
    fit.save(tmp_path / "fit.nc")
    fit = bd.load(tmp_path / "fit.nc")
    predicted = sim.scores.argmax(axis=1)
    naive = fit.evaluate(predicted)["observed_data"]["accuracy"]
    assert naive == pytest.approx(np.average(predicted == sim.labels, weights=weight))
    rows = fit.plan_audit(200).rows
    assert rows.is_unique
    lower, upper = ends(fit.update(pd.Series(sim.true[rows], rows)))
    assert lower < rate < upper


def test_the_scale_of_weights_does_not_matter(sim, heavy_errors):
    fit, weight, _ = heavy_errors
    data = bd.prepare(sim.labels, scores=sim.scores, sample_weight=1e-9 * weight)
    np.testing.assert_array_equal(data.counts, fit.data.counts)
    assert data.design_effect == pytest.approx(fit.data.design_effect)
    assert data.design_effect >= len(weight) * (weight @ weight) / weight.sum() ** 2 - 1e-6


def test_equal_weights_change_nothing(sim, fit):
    data = bd.prepare(sim.labels, scores=sim.scores, sample_weight=np.full(len(sim.labels), 7))
    np.testing.assert_array_equal(data.counts, fit.data.counts)


def test_point_estimates_take_weights(sim, heavy_errors):
    _, weight, _ = heavy_errors
    table = pd.crosstab(sim.labels, sim.true, weight, aggfunc="sum", normalize="index")
    found = bd.estimate_pi(sim.labels, scores=sim.scores, sample_weight=weight)["pi"]
    plain = bd.estimate_pi(sim.labels, scores=sim.scores)["pi"]
    assert abs(found - table.to_numpy()).max() < 0.05 < abs(plain - table.to_numpy()).max()

    rng = np.random.default_rng(0)
    shared = np.arange(3000) < 1500
    sample, component = rng.normal(5.0 * shared)[:, None], rng.normal(5, size=(3000, 1))
    weights = [np.where(shared, 1e-4, 3e-4), None]
    estimate = bd.estimate_kappa(
        sample, [component], estimator=LogisticRegression(), sample_weight=weights, random_seed=0
    )
    assert estimate.kappa == pytest.approx(0.25, abs=0.04)


@pytest.mark.parametrize("evidence", ["scores", "features"])
def test_a_histogram_of_many_billion_rows_needs_no_expanding(evidence):
    centres = np.linspace(-4, 9, 66)
    first, second = (
        np.exp(-((centres - mean) ** 2) / 2) / np.sqrt(2 * np.pi) / 5 for mean in (0, 5)
    )
    pi = np.array([[0.8, 0.2], [0.1, 0.9]])
    counts = np.random.default_rng(0).poisson(5e10 * pi @ [first, second]).ravel()
    given = {
        "scores": np.tile(1 / (1 + np.exp(2.5 - centres)), 2),
        "features": np.tile(centres, 2)[:, None],
    }
    data = bd.prepare(
        np.repeat([0, 1], 66), frequencies=counts, random_seed=0, **{evidence: given[evidence]}
    )
    assert (data.counts.sum(), data.design_effect) == (counts.sum(), 1)
    assert data.effective_counts.max() < np.iinfo(np.int32).max
    np.testing.assert_allclose(data.point_estimate["pi"], pi, atol=0.005)


def test_frequencies_count_as_the_rows_that_they_stand_for():
    labels, judge, counts = ["a", "a", "b", "b"], ["a", "b", "a", "b"], [700, 100, 50, 150]
    fit = bd.decontaminate(labels, votes={"judge": judge}, frequencies=counts, random_seed=0)
    expanded = bd.decontaminate(
        np.repeat(labels, counts), votes={"judge": np.repeat(judge, counts)}, random_seed=0
    )
    columns = ["lower", "upper"]
    np.testing.assert_allclose(fit.summary()[columns], expanded.summary()[columns], atol=0.05)
    assert "1,000 rows" in str(fit)
    for call in lambda: fit.update({0: "a"}), lambda: fit.plan_audit(2):
        with pytest.raises(bd.InputError, match="Only single rows can be verified"):
            call()


def test_groups_count_for_as_little_in_a_histogram():
    rng = np.random.default_rng(0)
    group, score, label = np.indices((40, 10, 2)).reshape(3, -1)
    score = (score + 0.5) / 10
    chance = expit(logit(score) + rng.normal(0, 0.3, 40)[group])
    counts = rng.poisson(500 * np.where(label, chance, 1 - chance))
    lines = bd.prepare(label, scores=score, groups=group, frequencies=counts)
    label, score, group = (each.repeat(counts) for each in (label, score, group))
    rows = bd.prepare(label, scores=score, groups=group)
    assert lines.design_effect == pytest.approx(rows.design_effect, rel=0.3)


@pytest.mark.parametrize(
    ("value", "message"), [(-1, "negative"), (np.inf, "infinite"), (np.nan, "missing")]
)
@pytest.mark.parametrize("option", ["sample_weight", "frequencies"])
def test_bad_weights_are_refused_by_row(sim, option, value, message):
    values = np.ones(len(sim.labels))
    values[17] = value
    with pytest.raises(bd.InputError, match=rf"{option} is {message} in 1 of the rows \(17\)"):
        bd.decontaminate(sim.labels, scores=sim.scores, **{option: values})


def test_a_label_with_no_weight_is_refused(sim):
    with pytest.raises(bd.InputError, match="No row with the label 2 counts"):
        bd.prepare(sim.labels, scores=sim.scores, sample_weight=sim.labels != 2)


def test_a_drifting_condition_is_not_read_as_signal():
    rng = np.random.default_rng(0)
    run = {"off": rng.random(3000) < 0.2, "on": rng.random(3000) < 0.8}
    signal = {"off": np.zeros(3000), "on": rng.random(3000) < 0.39}
    samples = {k: rng.normal(np.column_stack([4 * signal[k], 3 * run[k]])) for k in run}
    unaware = bd.prepare(samples, estimator=LogisticRegression(), random_seed=0)
    assert unaware.point_estimate["pi"].sel(given="on", true="on") > 0.6

    fit = bd.decontaminate(samples, by=run, pure="off", estimator=LogisticRegression(), **SHARP)
    lower, upper = ends(fit, "pi", given="on", true="on")
    assert lower < signal["on"].mean() < upper < 0.55
    assert fit.check()["drift"].status == "note"
    lower, upper = ends(fit, "prevalence_by", slice=True, true="on")
    assert lower < (signal["on"] & run["on"]).sum() / (run["on"].sum() + run["off"].sum()) < upper


def test_slices_that_differ_in_their_classes_are_left_as_they_are(sim):
    mostly_first = np.random.default_rng(0).random(len(sim.true)) < np.where(
        sim.true == 0, 0.8, 0.3
    )
    data = bd.prepare(sim.labels, scores=sim.scores, by=mostly_first)
    np.testing.assert_array_equal(data.counts, bd.prepare(sim.labels, scores=sim.scores).counts)


def test_samples_that_share_no_slice_fail_a_check(sim):
    data = bd.prepare(sim.labels, scores=sim.scores, by=sim.labels)
    assert [each.name for each in data.findings if not each.ok] == ["drift"]


@pytest.mark.parametrize("other_flips", [0, 0.1])
def test_a_noisier_slice_is_not_balanced_in_silence(other_flips):
    rng = np.random.default_rng(0)
    true, noisy = rng.random((2, 20_000)) < 0.5
    given = true ^ (rng.random(20_000) < np.where(true, other_flips, np.where(noisy, 0.45, 0.02)))
    data = bd.prepare(given, scores=expit(rng.normal(4.0 * true - 2)), by=noisy)
    (verdict,) = (each for each in data.findings if each.name == "drift")
    assert data.rows.balance is None or not verdict.ok


def test_drift_alone_is_no_signal():
    rng = np.random.default_rng(0)
    on = np.arange(6000) < 3000
    run = rng.random(6000) < np.where(on, 0.8, 0.2)
    assert not bd.prepare(on, scores=expit(rng.normal(3.0 * run - 1.5)), by=run).informative


@pytest.mark.parametrize("decimals", [1, 7])
def test_the_order_of_weighted_rows_does_not_change_the_counts(sim, decimals):
    rng, n_rows = np.random.default_rng(0), len(sim.labels)
    scores = sim.scores.round(decimals) + 0.01
    scores /= scores.sum(axis=1, keepdims=True)
    weight, frequency = rng.gamma(2, size=n_rows), rng.integers(1, 30, n_rows)
    for given in {"sample_weight": weight}, {"sample_weight": weight, "frequencies": frequency}:
        first, second = (
            bd.prepare(sim.labels[at], scores=scores[at], **{k: v[at] for k, v in given.items()})
            for at in (np.arange(n_rows), rng.permutation(n_rows))
        )
        np.testing.assert_array_equal(first.counts, second.counts)
