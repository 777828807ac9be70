"""The result: its groups, words, checks, and its file."""

import warnings
from dataclasses import replace
from itertools import product
from pathlib import Path

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayes_decontam as bd
from bayes_decontam.results import checks
from bayes_decontam.results.predictive import counts_and_chances
from bayes_decontam.sampling.quantities import flat

NAMES = np.array(['=a,"b"', "<i>$x^$", "中性子"])
SHARP = "class-conditional"


@pytest.fixture(scope="module")
def named_fit(sim):
    rows = np.arange(len(sim.labels))
    dates = pd.date_range("2024-01-01", periods=len(rows), freq="h", tz="Europe/Paris")
    index = pd.MultiIndex.from_arrays([dates, [f"r{row}" for row in rows]], names=["when", None])
    labels = pd.Series(NAMES[sim.labels], index=index).mask(rows == 5)
    return bd.decontaminate(
        labels,
        scores=pd.DataFrame(sim.scores, index=index, columns=NAMES),
        predictions={"scorer": NAMES[sim.scores.argmax(axis=1)]},
        verified=pd.Series(NAMES[sim.true], index=index).iloc[10:110],
        draws=300,
        random_seed=0,
    )


@pytest.mark.parametrize("group", ["posterior", "class_conditional"])
def test_quantities_agree_with_each_other(fit, group):
    posterior = fit.idata[group]
    share = fit.data.label_counts / fit.data.label_counts.sum()
    joint = flat(posterior["pi"]) * share[:, None]
    by_theta = flat(posterior["theta"]) * flat(posterior["prevalence"])[..., None]
    np.testing.assert_allclose(joint, by_theta.transpose(0, 2, 1))
    np.testing.assert_allclose(flat(posterior["noise_rate"]), 1 - np.einsum("dii->d", joint))
    assert ("nu" in posterior) == (group == "class_conditional")
    if "nu" in posterior:
        pi = bd.algebra.pi_from_nu(flat(posterior["nu"]))
        np.testing.assert_allclose(pi, flat(posterior["pi"]))


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::FutureWarning")
def test_arviz_works_unaided(fit):
    assert "pi[0, 1]" in az.summary(fit.idata).index
    loo = az.loo(fit.idata)
    assert np.isfinite(loo.elpd)
    assert float(loo.pareto_k.max()) < 0.7
    assert az.psense_summary(fit.idata, var_names="noise_rate").shape[0] == 1
    for plot in (
        az.plot_forest(fit.idata, var_names="pi"),
        az.plot_ppc_dist(fit.idata, kind="ecdf"),
    ):
        assert plot.viz["figure"].item().axes
    plt.close("all")


def test_summary_is_that_of_the_posterior(fit):
    table = fit.summary(ci_prob=0.5)
    assert " ".join(table) == "mean sd lower upper ess_bulk r_hat"
    expected = float(fit.idata["posterior"]["pi"].sel(given=0, true=2).quantile(0.75))
    assert table.loc["pi[0, 2]", "upper"] == pytest.approx(expected)
    with pytest.raises(bd.InputError, match="ci_prob"):
        fit.summary(ci_prob=90)


def test_printout_gives_the_answer_and_then_what_an_assumption_would_buy(fit):
    text, rate = " ".join(str(fit).split()), fit.summary().loc["noise_rate"]
    lower, upper = fit.idata["class_conditional"]["noise_rate"].quantile([0.05, 0.95]).to_numpy()
    answer = text.index(f"{rate['lower']:.1%} to {rate['upper']:.1%} of the labels are wrong")
    assert text.index(f'noise="class-conditional" gives {lower:.1%} to {upper:.1%}') > answer
    for assumption in fit.summary().attrs["assumptions"].values():
        assert assumption in text


def test_update_keeps_the_first_stage_and_adds_up(sim, fit):
    first = fit.update({row: sim.true[row] for row in range(100)})
    second = first.update({row: sim.true[row] for row in range(100, 600)})
    assert fit.noise == first.noise == "hard-cases"
    assert "rests on 100 verified rows" in " ".join(str(first).split())
    assert second.data.n_verified == 600
    assert second.idata["class_conditional"]["pi"].equals(fit.idata["class_conditional"]["pi"])
    rates = [flat(f.idata["posterior"]["noise_rate"]) for f in (first, second)]
    assert rates[1].std() < 0.75 * rates[0].std()
    assert rates[1].mean() == pytest.approx(np.mean(sim.labels != sim.true), abs=0.03)


@pytest.mark.parametrize(
    ("scores", "noise"),
    [("constant", "auto"), *product(["constant", "random", "swapped"], [SHARP])],
)
def test_useless_scores_give_no_confident_answer(sim, scores, noise):
    table = {
        "constant": np.full_like(sim.scores, 1 / 3),
        "random": np.random.default_rng(0).dirichlet([5, 5, 5], len(sim.labels)),
        "swapped": sim.scores[:, [1, 2, 0]],
    }[scores]
    with pytest.warns(bd.DecontaminationWarning) as caught:
        fit = bd.decontaminate(sim.labels, scores=table, noise=noise, draws=400, random_seed=0)
    assert caught[0].filename == __file__
    rate = fit.summary().loc["noise_rate"]
    assert not fit.check().ok
    if noise == SHARP:
        assert rate["lower"] < 0.02
    assert rate["lower"] < sim.noise_rate
    assert rate["upper"] > 0.35
    assert "do not identify the noise" in str(fit)


def test_label_with_one_row_gets_a_wide_answer_among_clean_ones():
    sim = bd.simulate(rows_per_label=[1000, 1000, 1], pi=np.eye(3), random_seed=0)
    with pytest.warns(bd.DecontaminationWarning):
        fit = bd.decontaminate(sim.labels, scores=sim.scores, noise=SHARP, draws=300, random_seed=0)
    table = fit.summary()
    assert np.isfinite(table[["lower", "upper"]]).all(axis=None)
    assert table.loc["contamination[2]", "upper"] - table.loc["contamination[2]", "lower"] > 0.2


def test_rare_clean_positives_do_not_pass_for_noise():
    sim = bd.simulate(2, [19960, 40], distance=2, pi=np.eye(2), random_seed=0)
    with pytest.warns(bd.DecontaminationWarning, match="levelled off"):
        fit = bd.decontaminate(sim.labels, scores=sim.scores, noise=SHARP, draws=400, random_seed=0)
    assert fit.summary().loc["noise_rate", "lower"] < 0.001


def test_verified_rows_count_even_when_the_scores_are_useless(sim):
    with pytest.warns(bd.DecontaminationWarning):
        fit = bd.decontaminate(
            sim.labels,
            scores=sim.scores[:, [1, 2, 0]],
            noise=SHARP,
            draws=200,
            random_seed=0,
        )
    with pytest.warns(bd.DecontaminationWarning, match="prior alone"):
        fit.label_issues()
    with pytest.warns(bd.DecontaminationWarning):
        checked = fit.update({row: sim.true[row] for row in range(300)}, random_seed=0)
    rate = checked.summary().loc["noise_rate"]
    assert rate["upper"] - rate["lower"] < 0.1
    assert rate["mean"] == pytest.approx(sim.noise_rate, abs=0.05)


def test_weak_scores_fail_the_check_of_irreducibility():
    sim = bd.simulate(distance=0.7, pi=np.eye(3), random_seed=0)
    with pytest.warns(bd.DecontaminationWarning, match="levelled off"):
        fit = bd.decontaminate(sim.labels, scores=sim.scores, noise=SHARP, draws=300, random_seed=0)
    # The default answer does not rest on that assumption.
    note = bd.from_idata(fit.idata, fit.data, noise="auto", random_seed=0).check()["irreducibility"]
    assert (note.status, note.message) == ("note", fit.check()["irreducibility"].message)


def test_too_few_draws_fail_convergence(sim):
    with pytest.warns(bd.DecontaminationWarning, match="convergence"):
        bd.decontaminate(sim.labels, scores=sim.scores, draws=10, random_seed=0)


def test_predictive_check_fails_on_counts_that_the_model_cannot_make(fit):
    assert fit.check()["predictive_fit"].ok
    counts = fit.data.counts.copy()
    counts[2, ::2] = counts[2, ::2][:, [1, 0, 2]]
    replicated = fit.idata["posterior_predictive"]["labels"]
    odd = counts_and_chances(replace(fit.data, counts=counts), fit.draws)
    assert not checks.predictive_verdict(*odd, replicated).ok


def test_beliefs_that_pull_against_the_data_are_noticed(fit):
    sim = bd.simulate(n_classes=2, pi=[[0.7, 0.3], [0.1, 0.9]], distance=4, random_seed=0)

    def checks_under(belief):
        prior = bd.Prior(contamination={0: belief})
        return bd.decontaminate(sim.labels, scores=sim.scores, prior=prior, random_seed=0).check()

    assert fit.check()["prior_sensitivity"].status == "pass"
    assert checks_under((0.1, 0.2))["prior_sensitivity"].status != "pass"
    with pytest.warns(bd.DecontaminationWarning, match="contradict the stated belief about 0"):
        checks_under((0.5, 0.6))


def test_loaded_fit_does_what_a_fresh_one_does(named_fit, tmp_path):
    path = tmp_path / "fit.nc"
    named_fit.save(path)
    bd.load(path).save(path)
    loaded = bd.load(path)
    xr.testing.assert_identical(loaded.idata, named_fit.idata)
    xr.testing.assert_equal(loaded.point_estimate, named_fit.point_estimate)
    assert str(loaded) == str(named_fit)
    assert sorted(loaded.classes) == sorted(NAMES)
    pd.testing.assert_frame_equal(loaded.label_issues(), named_fit.label_issues())
    xr.testing.assert_equal(loaded.evaluate()["posterior"], named_fit.evaluate()["posterior"])
    rows = loaded.plan_audit(20).rows
    assert list(rows) == list(named_fit.plan_audit(20).rows)
    assert loaded.update(dict.fromkeys(rows, NAMES[0])).data.n_verified == 120
    scores = named_fit.data.rows.scores
    np.testing.assert_array_equal(
        loaded.data.cells.place(scores), named_fit.data.cells.place(scores)
    )


def test_file_of_format_1_opens_whole():
    fit = bd.load(Path(__file__).parents[1] / "released" / "two-classes-format-1.nc")
    assert list(fit.classes) == ["gamma", "neutron"]
    assert fit.summary().loc["noise_rate", "mean"] == pytest.approx(0.166245, abs=1e-6)
    np.testing.assert_allclose(fit.point_estimate["kappa"], [0.280992, 0.101124], atol=1e-6)
    assert list(fit.label_issues().query("verified").index) == [f"pulse {n}" for n in range(20)]
    assert float(fit.evaluate("cut")["posterior"]["accuracy"].mean()) > 0.8


def test_newer_file_is_refused_by_name(fit, tmp_path, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr("bayes_decontam.storage.files.FORMAT_VERSION", 99)
        fit.save(tmp_path / "newer.nc")
    with pytest.raises(bd.InputError, match=r"newer\.nc has format version 99"):
        bd.load(tmp_path / "newer.nc")


@pytest.mark.parametrize("damage", ["cut short", "one number changed", "text", "other netCDF"])
def test_damaged_file_is_refused_by_name(fit, tmp_path, damage):
    path = tmp_path / "bad.nc"
    fit.save(path)
    whole = path.read_bytes()
    number = fit.idata["posterior"]["noise_rate"].to_numpy()[0, 3].tobytes()
    if damage == "other netCDF":
        fit.idata.to_netcdf(path, engine="h5netcdf")
    else:
        damaged = {
            "cut short": whole[:-9999],
            "one number changed": whole.replace(number, bytes(8)),
        }
        path.write_bytes(damaged.get(damage, b"label,score"))
    with warnings.catch_warnings(action="ignore"), pytest.raises(bd.InputError, match=r"bad\.nc"):
        bd.load(path)


def test_interrupted_save_leaves_the_old_file(fit, tmp_path, monkeypatch):
    def interrupted(path, _):
        path.write_text("half")
        raise KeyboardInterrupt

    (tmp_path / "fit.nc").write_text("old")
    monkeypatch.setattr(Path, "write_bytes", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fit.save(tmp_path / "fit.nc")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("fit.nc", "old")]
