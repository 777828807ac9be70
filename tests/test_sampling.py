"""The compiled sampler and its cache."""

import os
import subprocess
import sys

import jax
import numpy as np
import pymc as pm
import pytest

import bayes_decontam as bd
from bayes_decontam.inference import _worth_a_second_run
from bayes_decontam.sampling import cache, translate
from bayes_decontam.sampling.nuts import Sampler, sample_model
from bayes_decontam.sampling.to_jax import _inverse


def normal_mean(values):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mean", 0, 1), 1, observed=pm.Data("values", values))
    return model


def run_python(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_conjugate_posterior_and_prior():
    idata = sample_model(normal_mean(np.full(8, 3.0)), random_seed=0, prior_draws=1000)
    assert float(idata["posterior"]["mean"].mean()) == pytest.approx(24 / 9, abs=0.05)
    assert float(idata["posterior"]["mean"].std()) == pytest.approx(1 / 3, abs=0.04)
    assert float(idata["prior"]["mean"].std()) == pytest.approx(1, abs=0.15)


def test_new_data_of_the_same_shape_compile_nothing(monkeypatch):
    sample_model(normal_mean(np.zeros(8)), draws=10)
    monkeypatch.setattr(translate, "Executable", lambda _: pytest.fail("compiled again"))
    idata = sample_model(normal_mean(np.full(8, -9.0)), random_seed=0)
    assert float(idata["posterior"]["mean"].mean()) == pytest.approx(-8, abs=0.05)


def test_compiled_density_is_the_pymc_models(fit):
    model = bd.build_model(fit.data)
    sampler = Sampler(translate.translate(model, {}), translate.model_data(model), {})
    position = sampler.first_position(0)
    shapes = model.initial_point()
    parts = np.split(position, np.cumsum([value.size for value in shapes.values()])[:-1])
    point = {
        name: part.reshape(shapes[name].shape) for name, part in zip(shapes, parts, strict=True)
    }
    with jax.enable_x64(True):
        result = sampler.program.density.call(position, np.float64(1), sampler.constants)
    assert float(result[-1]) == pytest.approx(float(model.compile_logp(mode="FAST_COMPILE")(point)))


def test_spelled_out_inverse_pivots_and_differentiates():
    matrix = np.random.default_rng(0).normal(size=(4, 4))
    matrix[0, 0] = 0
    with jax.enable_x64(True):
        ours, theirs = (
            jax.jit(jax.value_and_grad(lambda m, f=f: (f(m) * matrix).sum()))(matrix)
            for f in (_inverse, jax.numpy.linalg.inv)
        )
    np.testing.assert_allclose(ours[0], theirs[0])
    np.testing.assert_allclose(ours[1], theirs[1])


def test_same_seed_gives_the_same_draws(sim, fit):
    again = bd.decontaminate(sim.labels, scores=sim.scores, random_seed=0)
    assert again.idata["posterior"].equals(fit.idata["posterior"])


def test_interrupt_gives_no_result(sim, fit, monkeypatch):
    def interrupted(self, **_):
        raise KeyboardInterrupt

    monkeypatch.setattr(sys.modules["nutpie.sample"]._BackgroundSampler, "wait", interrupted)
    with pytest.raises(KeyboardInterrupt):
        bd.decontaminate(sim.labels, scores=sim.scores)


def test_discrete_variable_is_refused():
    with pm.Model() as model:
        pm.Bernoulli("coin", 0.5)
    with pytest.raises(bd.InputError, match="coin"):
        sample_model(model)


def test_next_process_fits_new_data_without_pymc(fit):
    answer = run_python(
        "import sys, bayes_decontam as bd\n"
        "sim = bd.simulate(random_seed=7)\n"
        "fit = bd.decontaminate(sim.labels, scores=sim.scores, draws=300, random_seed=0)\n"
        "error = abs(fit.summary().loc['noise_rate', 'mean'] - sim.noise_rate)\n"
        "print('pymc' in sys.modules, error < 0.04)"
    )
    assert answer == "False True"


def test_import_loads_nothing_heavy():
    code = (
        "import sys, bayes_decontam; print({'pymc', 'arviz', 'jax', 'pandas'} & set(sys.modules))"
    )
    assert run_python(code) == "set()"


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BAYES_DECONTAM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "_in_memory", {})
    return tmp_path / "cache"


def test_cache_serves_the_next_process_unless_damaged(empty_cache):
    assert cache.cached("model", lambda: "first") == "first"
    cache._in_memory.clear()
    assert cache.cached("model", lambda: "second") == "first"
    (stored,) = empty_cache.iterdir()
    damaged = bytearray(stored.read_bytes())
    damaged[-6] ^= 1
    stored.write_bytes(damaged)
    cache._in_memory.clear()
    assert cache.cached("model", lambda: "third") == "third"


def test_stale_cache_is_not_used(empty_cache, monkeypatch):
    cache.cached("model", lambda: "old")
    monkeypatch.setattr(cache, "_environment", lambda: "another version")
    assert cache.cached("model", lambda: "new") == "new"


def test_unwritable_cache_costs_time_only(empty_cache):
    empty_cache.write_text("a file where the folder should be")
    assert cache.cached("model", lambda: "built") == "built"


def test_entry_written_by_another_process_meanwhile_is_replaced_whole(empty_cache):
    def build_while_another_writes():
        cache.cached("model", lambda: "theirs")
        return "ours"

    cache.cached("model", build_while_another_writes)
    cache._in_memory.clear()
    assert cache.cached("model", lambda: "again") == "ours"
    assert len(os.listdir(empty_cache)) == 1


def test_only_long_chains_that_mixed_slowly_are_run_again(fit):
    pi = fit.idata["posterior"]["pi"]
    sticky = pi.copy(data=np.repeat(pi.to_numpy()[:, ::25], 25, axis=1))
    assert not _worth_a_second_run(pi)
    assert _worth_a_second_run(sticky)
    assert not _worth_a_second_run(sticky.isel(draw=slice(200)))
