"""The PyMC model, against known truth and against PyMC's own evaluation of it."""

import numpy as np
import pymc as pm
import pytest
from scipy.stats import binom, multinomial

import bayes_decontam as bd
from bayes_decontam import blocks
from bayes_decontam.sampling.nuts import Sampler
from bayes_decontam.sampling.quantities import flat, ordered_by_trace

PAIR_FLIPS = 0.62 * np.eye(3) + 0.38 * np.roll(np.eye(3), 1, axis=1)


def quick(sim, **options):
    options = {"draws": 400, "noise": "class-conditional", "random_seed": 0} | options
    return bd.decontaminate(sim.labels, scores=sim.scores, **options)


def draws_of(fit, name, group="posterior"):
    return flat(fit.idata[group][name])


def assert_recovered(draws, truth):
    """The 90% intervals hold as many entries as they do in 99 fits of 100."""
    lower, upper = np.quantile(draws, [0.05, 0.95], axis=0)
    # An interval of positive shares can only come close to a truth of zero.
    held = (lower - 0.002 <= truth) & (truth <= upper + 0.002)
    assert held.sum() >= binom.ppf(0.01, held.size, 0.9)


def with_estimate(sim, **values):
    data = bd.prepare(sim.labels, scores=sim.scores)
    for name, value in values.items():
        data.point_estimate[name][:] = value
    return data


def test_posterior_recovers_pi(sim, fit):
    pi = fit.draws.pi
    lower, upper = np.quantile(pi, [0.005, 0.995], axis=0)
    assert ((lower < sim.pi) & (sim.pi < upper)).all()
    assert np.abs(pi.mean(axis=0) - sim.pi).max() < 0.04
    assert fit.support == "recoverable"
    assert fit.check()["convergence"].status == "pass"


@pytest.mark.filterwarnings("ignore:convergence")
def test_intervals_hold_as_often_as_they_claim():
    """Sixty free entries of Π. Intervals that hold 70% of the time would pass once in 18."""
    free = ~np.eye(3, dtype=bool)
    sims = [bd.simulate(random_seed=seed) for seed in range(10)]
    fits = [quick(sim, draws=150, chains=1) for sim in sims]
    pi = np.stack([draws_of(fit, "pi") for fit in fits], axis=1)
    truth, centre = np.stack([sim.pi for sim in sims]), pi.mean(axis=0)

    def held(draws):
        lower, upper = np.quantile(draws, [0.05, 0.95], axis=0)
        return ((lower < truth) & (truth < upper))[:, free].sum()

    least = binom.ppf(0.01, 60, 0.9)
    assert held(pi) >= least
    # The same threshold notices a third of the width and a transposed Π, so it is not idle.
    assert held(centre + (pi - centre) / 3) < least
    assert held(pi.mT) < least


def test_prior_and_posterior_lie_on_the_recoverable_set(fit):
    for group in ("class_conditional_prior", "class_conditional"):
        assert bd.algebra.is_recoverable(draws_of(fit, "pi", group)).all()


def test_sampled_prior_matches_forward_sampling(fit):
    with bd.build_model(fit.data):
        forward = pm.sample_prior_predictive(
            600, var_names=["pi"], random_seed=0, compile_kwargs={"mode": "FAST_COMPILE"}
        )
    pi = flat(forward["prior"]["pi"])
    assert bd.algebra.is_recoverable(pi).all()
    np.testing.assert_allclose(
        draws_of(fit, "pi", "class_conditional_prior").mean(axis=0), pi.mean(axis=0), atol=0.05
    )


def test_bound_truncates_kappa(sim):
    data = with_estimate(sim, kappa_upper=[0.1, 1, 1])
    assert sim.kappa[0] > 0.25
    fit = bd.sample(bd.build_model(data, noise="class-conditional"), data, draws=200, random_seed=0)
    assert draws_of(fit, "kappa")[:, 0].max() <= 0.1
    assert draws_of(fit, "kappa", "prior")[:, 0].max() <= 0.1


def test_point_estimate_starts_the_chains(sim, monkeypatch):
    class Started(Exception):
        pass

    def stop_at_start(program, arguments, starts, *_):
        raise Started(starts[0])

    def remember(self, *arguments):
        samplers.append(self)
        set_up(self, *arguments)

    samplers, set_up = [], Sampler.__init__
    monkeypatch.setattr(Sampler, "__init__", remember)
    monkeypatch.setattr("bayes_decontam.sampling.nuts.Chains", stop_at_start)
    planted = np.array([0.02, 0.3, 0.7])
    monkeypatch.setattr(
        "bayes_decontam.problems.label_noise.prepare",
        lambda *_, **__: with_estimate(sim, kappa=planted, kappa_upper=1),
    )
    with pytest.raises(Started) as started:
        quick(sim)
    (sampler,) = samplers
    # Each chain is jittered a little around the start.
    np.testing.assert_allclose(started.value.args[0], sampler.start, atol=0.03)
    first, _ = sampler._expand(sampler.start[None, None], {})
    np.testing.assert_allclose(bd.algebra.nu_from_pi(first["pi"][0, 0])[0], planted)


def test_clean_labels_reach_zero_noise():
    rate = draws_of(quick(bd.simulate(pi=np.eye(3), distance=2, random_seed=0)), "noise_rate")
    assert np.median(rate) < 0.02
    assert np.quantile(rate, 0.05) < 0.002


def test_pair_flips_switch_to_the_invertible_prior():
    sim = bd.simulate(pi=PAIR_FLIPS, distance=3.5, random_seed=0)
    fit = quick(sim)
    assert fit.support == "invertible"
    assert "reject" in fit.check()["recoverability"].message
    assert np.abs(draws_of(fit, "pi").mean(axis=0) - PAIR_FLIPS).max() < 0.05
    assert_recovered(draws_of(fit, "pi"), PAIR_FLIPS)
    assert "kappa" not in fit.idata["posterior"]
    with pytest.warns(bd.DecontaminationWarning, match="recoverability"):
        quick(sim, support="recoverable")


def test_even_noise_under_a_strong_confusion_does_not_pass_for_impurity():
    same = np.eye(20)
    pi = 0.7 * same + 0.1 * np.roll(same, 1, axis=1) + 0.2 * (1 - same) / 19
    sim = bd.simulate(20, 500, distance=4.5, pi=pi, random_seed=0)
    fit = quick(sim, draws=200)
    assert draws_of(fit, "noise_rate").mean() == pytest.approx(0.3, abs=0.02)
    assert_recovered(draws_of(fit, "contamination"), 0.3)
    assert fit.check()["irreducibility"].status != "fail"


def test_ordering_by_trace_keeps_the_likelihood(fit):
    posterior = fit.posterior_under("class-conditional").isel(draw=slice(3))
    swapped = posterior.assign(pi=posterior["pi"].copy(data=posterior["pi"][..., [1, 0, 2]]))
    ordered = ordered_by_trace(swapped)
    np.testing.assert_allclose(ordered["pi"], posterior["pi"])
    # Ladder 0 still follows the class that used to be first, and is now second.
    np.testing.assert_array_less(0.9, ordered["impurity"][:, :, 0, -1])
    np.testing.assert_allclose(ordered["impurity"][:, :, 2], posterior["impurity"][:, :, 2])


def test_nearly_singular_pi_warns():
    pi = [[0.5, 0.47, 0.03], [0.47, 0.5, 0.03], [0.02, 0.02, 0.96]]
    with pytest.warns(bd.DecontaminationWarning, match="nearly singular"):
        quick(bd.simulate(pi=pi, distance=5, random_seed=0), support="invertible")


def test_pure_label_has_no_contamination():
    pi = [[1, 0, 0], [0.2, 0.8, 0], [0.1, 0, 0.9]]
    sim = bd.simulate(pi=pi, random_seed=0)
    fit = quick(sim, pure=0, noise="auto")
    for group in ("posterior", "class_conditional"):
        assert draws_of(fit, "contamination", group)[:, 0].max() < 1e-9
    assert not fit.idata["sample_stats"]["diverging"].any()
    assert fit.draws.contamination[:, 1].mean() == pytest.approx(0.2, abs=0.05)
    with pytest.raises(bd.InputError, match="pure"):
        fit.update({int(np.argmax(sim.labels == 0)): 1})


def test_stated_belief_becomes_the_prior_and_moves_the_posterior():
    sim = bd.simulate(n_classes=2, rows_per_label=40, pi=[[0.7, 0.3], [0.1, 0.9]], random_seed=1)
    prior = bd.Prior(contamination={0: (0.05, 0.1)}, pi={(1, 0): (0.1, 0.2)})
    fit = quick(sim, prior=prior)
    ends = np.quantile(draws_of(fit, "contamination", "prior"), [0.05, 0.95], axis=0)
    np.testing.assert_allclose(ends, [[0.05, 0.1], [0.1, 0.2]], rtol=0.2)
    assert draws_of(fit, "contamination")[:, 0].mean() < 0.12


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"support": "all"}, "support must be one of"),
        ({"noise": "hard"}, "noise must be one of"),
        ({"pure": ["cat"]}, "'cat' in pure"),
        ({"prior": {"a": 1}}, "must be a bayes_decontam.Prior"),
        ({"draws": 0}, "draws must be"),
        ({"pure": 0, "prior": bd.Prior(contamination={0: (0.1, 0.2)})}, "is pure"),
        ({"prior": bd.Prior(contamination={0: (0, 0.1)}, pi={(0, 1): (0.2, 0.3)})}, "contradict"),
    ],
)
def test_bad_options_are_refused(sim, options, message):
    with pytest.raises(bd.InputError, match=message):
        bd.decontaminate(sim.labels, scores=sim.scores, **options)


@pytest.mark.parametrize("belief", [(0.2, 0.1), (5, 20), 0.1, ("5%", "20%")])
def test_belief_must_be_a_range_of_shares(belief):
    with pytest.raises(bd.InputError, match="two shares"):
        bd.Prior(contamination={0: belief})


def test_common_background_is_recovered():
    background, gamma = np.array([0.6, 0.3, 0.1]), np.array([0.3, 0.2, 0.4])
    sim = bd.simulate(
        pi=np.diag(1 - gamma) + np.outer(gamma, background), distance=4, random_seed=0
    )
    fit = quick(sim, prior=bd.Prior(structure="common-background"))
    np.testing.assert_allclose(draws_of(fit, "background").mean(axis=0), background, atol=0.08)
    assert_recovered(draws_of(fit, "pi"), sim.pi)


def test_suspicious_verified_rows_enter_the_class_conditional_likelihood():
    sim = bd.simulate(distance=1.5, random_seed=4)
    own_score = sim.scores[np.arange(len(sim.labels)), sim.labels]
    rows = np.concatenate([np.argsort(own_score)[:100], np.arange(150)])
    before = quick(sim)
    after = before.update({row: sim.true[row] for row in rows})
    rate = draws_of(after, "noise_rate")
    assert after.noise == "class-conditional"
    assert rate.std() < 0.6 * draws_of(before, "noise_rate").std()
    assert abs(rate.mean() - sim.noise_rate) < 3 * rate.std()


def test_log_likelihood_matches_scipy(fit):
    draws, counts = fit.draws, fit.data.effective_counts

    def reference(draw):
        stray = draws.impurity[draw][..., None]
        mixture = (1 - stray) * np.eye(3)[:, None] + stray * draws.spill[draw][:, None]
        probability = mixture @ draws.theta[draw]
        return multinomial.logpmf(counts, counts.sum(axis=-1), probability).sum()

    total = flat(fit.idata["log_likelihood"]["labels"]).sum(axis=1)
    assert total[0] - total[9] == pytest.approx(reference(0) - reference(9), abs=1e-5)


def test_own_model_must_define_the_three_variables(fit):
    with pm.Model(coords=blocks.coordinates(fit.data)) as model:
        pm.Dirichlet("pi", np.ones((3, 3)), dims=("given", "true"))
    with pytest.raises(bd.InputError, match="'impurity'"):
        bd.sample(model, fit.data)


def test_model_of_other_data_is_refused(fit):
    other = bd.simulate(random_seed=1)
    with pytest.raises(bd.InputError, match="other counts"):
        bd.sample(bd.build_model(fit.data), bd.prepare(other.labels, scores=other.scores))


def test_verified_rows_are_neither_dropped_nor_counted_twice(sim):
    data = bd.prepare(sim.labels, scores=sim.scores, verified={0: sim.true[0]})
    for built, sampled in [("hard-cases", "class-conditional"), ("class-conditional", "auto")]:
        with pytest.raises(bd.InputError, match="same noise"):
            bd.sample(bd.build_model(data, noise=built), data, noise=sampled)
