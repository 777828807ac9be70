"""Models that users write or change, and draws from their own samplers."""

import sys

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr
from scipy.special import expit
from scipy.stats import ks_2samp, norm

import bayes_decontam as bd
from bayes_decontam import blocks
from bayes_decontam.model.assumptions import RECORD, Assumptions
from bayes_decontam.sampling import own
from bayes_decontam.sampling.diagnostics import convergence_verdict
from bayes_decontam.sampling.nuts import sample_model


def test_assumptions_survive_every_copy_of_the_model(fit):
    prior = bd.Prior(contamination={1: (0.1, 0.2)})
    options = {"support": "invertible", "noise": "hard-cases", "pure": 0, "prior": prior}
    model = bd.build_model(fit.data, **options)
    changed = pm.observe(
        pm.do(model.copy(), {"contamination_spread": 0.2}), {"spill_unevenness": 1.4}
    )
    found = Assumptions.from_record(changed[RECORD].get_value())
    np.testing.assert_equal(vars(found), vars(Assumptions.resolve(fit.data, **options)))
    assert Assumptions.from_record([1.0, 2.0]) is None


def written_with_potentials():
    """The prior is Normal(1, 1/2), and the posterior Normal(2, 1/4), in variances."""
    with pm.Model() as model:
        mean = pm.Normal("mean", initval=0.5)
        pm.Potential("belief", -0.5 * (mean - 2) ** 2)
        pm.Potential("likelihood", -((mean - 3) ** 2))
    return model


def test_log_prior_holds_no_likelihood():
    idata = sample_model(written_with_potentials(), random_seed=0, prior_draws=1000)
    mean = idata["posterior"]["mean"]
    expected = norm.logpdf(mean) - 0.5 * (mean - 2) ** 2
    np.testing.assert_allclose(idata["log_prior"]["parameters"], expected)
    assert float(mean.mean()) == pytest.approx(2, abs=0.08)
    assert float(idata["prior"]["mean"].mean()) == pytest.approx(1, abs=0.12)


def test_observe_noisy_is_the_joint_probability_of_labels_and_verified_classes():
    p, theta = np.array([0.9, 0.2, 0.5]), np.array([[0.7, 0.3], [0.1, 0.9]])
    with pm.Model() as model:
        blocks.observe_noisy("y", p, theta, [True, False, True], verified=[-1, -1, 0])
    expected = (0.1 * 0.3 + 0.9 * 0.9) * (0.8 * 0.7 + 0.2 * 0.1) * (0.5 * 0.3)
    assert np.exp(model.logp().eval(mode="FAST_COMPILE")) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("theta", "labels", "message"),
    [
        (np.eye(2), ["a", "b"], "whole numbers"),
        (np.eye(2), [1, 2], "from 0 to 1"),
        (np.eye(2), [0, np.nan], "whole numbers"),
        (np.eye(2), [0], "2 rows"),
        (np.eye(3), [0, 1], "2 classes"),
    ],
)
def test_observe_noisy_refuses_what_does_not_fit(theta, labels, message):
    with pm.Model(), pytest.raises(bd.InputError, match=message):
        blocks.observe_noisy("y", np.full(2, 0.5), theta, labels)


def test_data_sets_have_rungs_of_their_own(fit):
    large = bd.simulate(rows_per_label=4100, random_seed=0)
    sets = {"small": fit.data, "large": bd.prepare(large.labels, scores=large.scores)}
    assert len({data.cells.n_rungs for data in sets.values()}) == 2
    with pm.Model() as model:
        for name, data in sets.items():
            with blocks.DataSet(name, data):
                impurity = blocks.falling_impurity(data.cells.z, 3, data.cells.n_rungs)
                blocks.observe_counts(data.counts, np.eye(3), impurity, blocks.ladder_spill(3))
    for name, data in sets.items():
        dims = model.named_vars_to_dims[f"{name}::labels"]
        assert tuple(len(model.coords[dim]) for dim in dims) == data.counts.shape


@pytest.fixture
def draws(fit):
    """What another sampler might give: the model's variables and nothing else."""
    return fit.posterior_under("class-conditional")[["pi", "impurity", "spill"]]


def test_from_idata_gives_the_same_fit_in_any_layout(fit, draws, tmp_path):
    shuffled = draws.isel(true=[2, 0, 1]).transpose("true", "draw", ...)
    shuffled = shuffled.assign_coords(given=["0", "1", "2"], draw=draws["draw"] + 100)
    found = bd.from_idata(shuffled, fit.data, random_seed=0)
    assert found.support == "custom"
    assert found.check().ok
    assert "diverged" not in found.check()["convergence"].message
    np.testing.assert_allclose(found.summary()[["mean", "lower"]], fit.summary()[["mean", "lower"]])
    found.save(tmp_path / "fit.nc")
    assert str(bd.load(tmp_path / "fit.nc")) == str(found)


def test_from_idata_follows_noise(fit, draws):
    slope = 2 * draws["pi"].isel(given=0, true=0, drop=True)
    default, sharp = (
        bd.from_idata(draws.assign(slope=slope), fit.data, noise=noise, random_seed=0).idata
        for noise in (None, "class-conditional")
    )
    assert "class_conditional" not in sharp.children
    for group in sharp["posterior"], default["class_conditional"]:
        np.testing.assert_array_equal(group["pi"], draws["pi"])
    assert default["posterior"]["noise_rate"].std() > sharp["posterior"]["noise_rate"].std()
    for group in sharp["posterior"], default["posterior"]:
        np.testing.assert_array_equal(group["slope"], slope)


def test_from_idata_reads_a_fits_class_conditional_draws(sim, fit, draws):
    verified = fit.update(dict(enumerate(sim.true[:100])))
    thinned = fit.idata.isel(draw=slice(None, None, 2))
    thinned["class_conditional"] = fit.idata["class_conditional"].to_dataset()
    for idata, data in (fit.idata, fit.data), (verified.idata, verified.data), (thinned, fit.data):
        found = bd.from_idata(idata, data, random_seed=0)
        np.testing.assert_array_equal(found.idata["class_conditional"]["pi"], draws["pi"])
        if idata is not thinned:
            for name in "convergence", "prior_sensitivity":
                assert found.check()[name] == fit.check()[name]


def test_from_idata_reads_the_other_groups(fit, draws):
    model = bd.build_model(fit.data, noise="hard-cases")
    groups = {name: fit.idata[name].to_dataset() for name in ("sample_stats", "log_prior", "prior")}
    idata = xr.DataTree.from_dict(groups | own.data_groups(model) | {"posterior": draws})
    idata["posterior"] = draws.isel(draw=slice(50, None))
    found = bd.from_idata(idata, fit.data)
    assert (found.support, found.noise) == ("recoverable", "hard-cases")
    assert "of 1400 draws diverged" in found.check()["convergence"].message
    assert "prior_sensitivity" in found.check()
    other = bd.simulate(random_seed=1)
    with pytest.raises(bd.InputError, match="other counts"):
        bd.from_idata(idata, bd.prepare(other.labels, scores=other.scores))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda d: d.drop_vars("spill"), "'spill'"),
        (lambda d: d.isel(chain=0), "chain and draw"),
        (lambda d: d.isel(rung=slice(5)), "rungs"),
        (lambda d: d.assign_coords(true=list("abc")), "classes along 'true'"),
        (lambda d: d.assign(pi=d["pi"].rename(given="true", true="given")), "transposed"),
        (lambda d: d.assign(impurity=np.nan * d["impurity"]), "between 0 and 1"),
        (lambda d: d["pi"].to_numpy(), "DataTree"),
    ],
)
def test_from_idata_refuses_draws_that_do_not_fit(fit, draws, spoil, message):
    with pytest.raises(bd.InputError, match=message):
        bd.from_idata(spoil(draws), fit.data)


def test_users_variable_is_kept_beside_the_quantity_of_its_name(fit, draws):
    derived = fit.posterior_under("class-conditional")
    mine = {"theta": draws["pi"].isel(given=0, true=0, drop=True), "kappa": derived["kappa"]}
    with pytest.warns(bd.DecontaminationWarning, match="'theta' differs.*'model_theta'"):
        found = bd.from_idata(draws.assign(mine), fit.data)
    posterior = found.posterior_under("class-conditional")
    np.testing.assert_array_equal(posterior["model_theta"], mine["theta"])
    np.testing.assert_allclose(posterior["theta"], derived["theta"])
    assert "model_kappa" not in posterior


def test_users_variable_that_has_not_converged_is_noticed(fit, draws):
    slope = draws["pi"].isel(given=0, true=0, drop=True) + draws["chain"]
    with pytest.warns(bd.DecontaminationWarning, match="model_convergence"):
        assert not bd.from_idata(draws.assign(slope=slope), fit.data).check().ok


def test_labels_are_not_counted_twice(sim, fit):
    p_true = sim.true_probabilities()
    with bd.build_model(fit.data) as model:
        with pytest.raises(bd.InputError, match="count once"):
            blocks.observe_noisy("y", p_true, np.eye(3), sim.labels)
        blocks.observe_noisy("y", p_true, np.eye(3), sim.labels, other_rows=True)
    with pytest.raises(bd.InputError, match="each label twice"):
        bd.sample(model, fit.data)


@pytest.mark.filterwarnings("ignore::bayes_decontam.DecontaminationWarning")
def test_users_observations_reach_the_log_likelihood(fit):
    values = np.array([0.1, 0.3])
    with pm.Model(coords=blocks.coordinates(fit.data) | {"batch": ["a", "b"]}) as model:
        # The least that `sample` takes, which compiles quickly.
        pi = np.eye(3) + pm.Beta("wrong", 20, 80) * (0.5 - 1.5 * np.eye(3))
        pm.Deterministic("pi", pi, dims=("given", "true"))
        pm.Deterministic("impurity", pt.zeros(fit.data.counts.shape[:2]), dims=("ladder", "rung"))
        pm.Deterministic("spill", (1 - pt.eye(3)) / 2, dims=("ladder", "true"))
        pm.Normal("survey", model["pi"][0, 1], 0.5, observed=values, dims="batch")
    idata = bd.sample(model, fit.data, draws=300, random_seed=0).idata
    expected = norm.logpdf(values, idata["class_conditional"]["pi"].to_numpy()[:, :, 0, 1:2], 0.5)
    np.testing.assert_array_equal(idata["posterior"]["wrong"], idata["class_conditional"]["wrong"])
    np.testing.assert_allclose(idata["log_likelihood"]["survey"], expected)
    np.testing.assert_array_equal(idata["observed_data"]["survey"], values)
    assert idata["log_likelihood"]["labels"].dims == ("chain", "draw", "batch")


def test_fallback_gives_the_same_posterior_and_says_so(monkeypatch):
    options = {"random_seed": 0, "prior_draws": 1000, "initvals": {"mean": 1.0}}
    model = written_with_potentials()
    fast = sample_model(model, **options)
    # As if JAX had moved a module.
    monkeypatch.setitem(sys.modules, "jax.experimental.xla_metadata", None)
    for name in ("translate", "to_jax"):
        monkeypatch.delitem(sys.modules, f"bayes_decontam.sampling.{name}")
    with pytest.warns(bd.DecontaminationWarning, match="pm.sample.*xla_metadata"):
        slow = sample_model(model, **options)
    assert "pm.sample" in convergence_verdict(slow, ["mean"]).message
    assert slow["sample_stats"].attrs["inference_library"] == "pymc"
    for group in ("posterior", "prior"):
        # Thinned until the draws are as good as independent.
        both = [idata[group]["mean"].to_numpy().ravel()[::4] for idata in (fast, slow)]
        assert ks_2samp(*both).pvalue > 0.001
    mean = slow["posterior"]["mean"]
    expected = norm.logpdf(mean) - 0.5 * (mean - 2) ** 2
    np.testing.assert_allclose(slow["log_prior"]["parameters"], expected)
    assert (len(model.potentials), len(model.named_vars)) == (2, 3)


def test_discrete_variable_falls_back():
    with pm.Model() as model:
        pm.Normal("seen", pm.Bernoulli("coin", 0.5), 1, observed=1.5)
    with pytest.warns(bd.DecontaminationWarning, match="discrete variables coin"):
        idata = sample_model(model, random_seed=0)
    assert float(idata["posterior"]["coin"].mean()) == pytest.approx(expit(1), abs=0.05)
