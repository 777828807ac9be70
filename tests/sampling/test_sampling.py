"""The compiled sampler and its cache."""

import os
import signal
import subprocess
import sys
import threading

import jax
import numpy as np
import pymc as pm
import pytensor
import pytest
from llvmlite.binding import FeatureMap
from scipy.linalg import block_diag
from threadpoolctl import threadpool_info, threadpool_limits

import bayes_decontam as bd
from bayes_decontam._base.blas import one_blas_thread
from bayes_decontam.sampling import cache, chains, translate
from bayes_decontam.sampling.built_in import sample_by_shape
from bayes_decontam.sampling.inference import mixed_slowly
from bayes_decontam.sampling.nuts import Sampler, sample_model
from bayes_decontam.sampling.settings import Settings
from bayes_decontam.sampling.to_jax import _inverse
from bayes_decontam.sampling.whitening import Whitening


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


def plain_data(values):
    """JAX keeps a constant of over 1,024 bytes out of the text of the code."""
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mean", 0, 10), 1, observed=values)
    return model


def test_models_that_differ_only_in_a_large_constant_get_their_own_code():
    values = np.linspace(0, 2, 200)
    sample_model(plain_data(values), draws=10)
    values += 4
    for expected in (5, 1):
        idata = sample_model(plain_data(values.copy()), random_seed=0)
        assert idata["sample_stats"].attrs["inference_library"] == "blackjax"
        assert float(idata["posterior"]["mean"].mean()) == pytest.approx(expected, abs=0.02)
        values = np.linspace(0, 2, 200)


def test_another_models_code_is_refused(monkeypatch):
    other = translate.translate(plain_data(np.linspace(0, 2, 200)), {})
    monkeypatch.setattr(translate, "Program", lambda **_: other)
    with pytest.raises(ArithmeticError, match="but PyMC's is"):
        translate.translate(plain_data(np.linspace(4, 6, 200)), {})


def test_a_model_cached_by_shape_is_in_double_precision_whatever_the_host_uses(monkeypatch):
    monkeypatch.setattr("bayes_decontam.sampling.built_in.cached", lambda _, build: build())
    values = np.full(8, 3.0)
    options = {"starts": {}, "coords": {}, "var_names": None, "progressbar": False}
    options |= {"draws": 10, "chains": 1, "rng": np.random.default_rng(0)}
    with pytensor.config.change_flags(floatX="float32"):
        groups = sample_by_shape("mean", lambda: normal_mean(values), {"values": values}, **options)
        assert pytensor.config.floatX == "float32"
    assert groups["posterior"]["mean"].dtype == "float64"


def test_compiled_density_is_the_pymc_models(fit):
    model = bd.build_model(fit.data)
    sampler = Sampler(translate.translate(model, {}), translate.model_data(model), {})
    position = sampler.first_position(0)
    shapes = dict(sorted(model.initial_point().items(), key=lambda item: item[1].size))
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


def test_draws_do_not_depend_on_the_cores(sim, fit, monkeypatch):
    monkeypatch.setattr(chains, "cpu_count", lambda: 1)
    again = bd.decontaminate(sim.labels, scores=sim.scores, random_seed=0)
    assert again.idata["posterior"].equals(fit.idata["posterior"])


def test_chains_run_at_the_same_time(monkeypatch):
    def meet_first(self, *arguments):
        both.wait(timeout=60)
        return advance(self, *arguments)

    both, advance = threading.Barrier(2), chains.Chains._advance
    monkeypatch.setattr(chains, "cpu_count", lambda: 2)
    monkeypatch.setattr(chains.Chains, "_advance", meet_first)
    assert sample_model(normal_mean(np.zeros(8)), draws=13)["posterior"]["mean"].shape == (2, 13)


@pytest.fixture
def restarting_sigint():
    """Ctrl-C as it is once Polars is imported: it does not end a wait on a lock."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.siginterrupt(signal.SIGINT, False)
    yield
    signal.signal(signal.SIGINT, before)


def test_interrupt_stops_the_chains_and_gives_no_result(sim, fit, monkeypatch, restarting_sigint):
    def interrupt_while_drawing(self, *arguments):
        monkeypatch.setattr(self, "_on_draws", count)
        return draw(self, *arguments)

    def count(n_draws):
        drawn.append(n_draws)
        if len(drawn) >= 5 and next(once, False):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    drawn, once, draw, threads = [], iter([True]), chains.Chains.draw, set(threading.enumerate())
    monkeypatch.setattr(chains.Chains, "draw", interrupt_while_drawing)
    with pytest.raises(KeyboardInterrupt):
        bd.decontaminate(sim.labels, scores=sim.scores, draws=50_000)
    for thread in set(threading.enumerate()) - threads:
        if not thread.daemon:
            thread.join()
    assert sum(drawn) < 50_000


def test_correlated_and_unequal_scales_are_recovered():
    deviations = np.logspace(-3, 2, 600)
    with pm.Model() as model:
        first = pm.Normal("first", 5, 10)
        pm.Normal("second", first, 0.01, initval=5)
        pm.Normal("many", 0, deviations)
    idata = sample_model(model, random_seed=0)
    posterior = idata["posterior"].to_dataset()
    assert float(posterior["first"].std()) == pytest.approx(10, rel=0.1)
    assert float((posterior["second"] - posterior["first"]).std()) == pytest.approx(0.01, rel=0.1)
    np.testing.assert_allclose(posterior["many"].std(("chain", "draw")), deviations, rtol=0.15)
    # Without the whitening, trajectories would need a thousand steps.
    assert idata["sample_stats"]["n_steps"].mean() < 40


def test_settings_for_large_models_recover_a_normal():
    with pm.Model() as model:
        pm.Normal("few", 3, [0.1, 10])
        pm.Normal("many", 0, 2, shape=5100)
    idata = sample_model(model, draws=400, random_seed=0)
    few = idata["posterior"]["few"]
    np.testing.assert_allclose(few.std(("chain", "draw")), [0.1, 10], rtol=0.15)
    assert float(idata["posterior"]["many"].std()) == pytest.approx(2, rel=0.01)
    cut_short = idata["sample_stats"]["reached_max_treedepth"].to_numpy()
    assert (idata["sample_stats"]["n_steps"].to_numpy()[cut_short] == 31).all()


def test_overlapping_fits_give_blas_its_threads_back():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2):
        first, second = one_blas_thread(), one_blas_thread()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert threads() == {1}
        second.__exit__(None, None, None)
        assert threads() == {2}


@pytest.mark.parametrize("seed", range(5))
def test_whitening_of_a_normal_is_its_covariance(seed):
    rng = np.random.default_rng(seed)
    root = np.eye(6) + 0.3 * rng.normal(size=(6, 6))
    covariance = block_diag(root.T @ root, [[1e-2]], [[1e2]])
    offsets = rng.multivariate_normal(np.zeros(8), covariance, 2000)
    whitening = Whitening.fit(offsets, -offsets @ np.linalg.inv(covariance), n_coupled=6)
    np.testing.assert_allclose(whitening.matrix.T @ whitening.matrix, root.T @ root, atol=0.02)
    np.testing.assert_allclose(whitening.scale, [0.1, 10], rtol=0.01)


def test_funnel_shows_divergences():
    with pm.Model() as model:
        pm.Normal("narrow", 0, pm.math.exp(pm.Normal("log_scale", 0, 5)), shape=2)
    assert sample_model(model, random_seed=0)["sample_stats"]["diverging"].any()


def test_next_process_fits_new_data_without_pymc(fit):
    answer = run_python(
        "import sys, bayes_decontam as bd\n"
        "sim = bd.simulate(random_seed=7)\n"
        "fit = bd.decontaminate(sim.labels, scores=sim.scores, draws=300, random_seed=0)\n"
        "error = abs(fit.idata['class_conditional']['noise_rate'].mean().item() - sim.noise_rate)\n"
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


def test_only_long_chains_that_mixed_slowly_run_longer(fit):
    posterior = fit.posterior_under("class-conditional")["pi"]
    sticky = posterior.isel(draw=np.arange(750) // 25)
    assert not mixed_slowly(posterior)
    assert mixed_slowly(sticky)
    assert not mixed_slowly(sticky.isel(draw=slice(200)))


@pytest.mark.parametrize(("slow_runs", "thinning"), [(0, 3), (1, 6), (99, 24)])
def test_slow_chains_double_up_to_a_limit(slow_runs, thinning):
    model, slow = normal_mean(np.full(8, 3.0)), iter([True] * slow_runs)
    groups = Sampler(translate.translate(model, {}), translate.model_data(model), {}).run(
        {},
        draws=501,
        chains=2,
        rng=np.random.default_rng(0),
        progressbar=False,
        too_slow=lambda _: next(slow, False),
    )
    assert groups["sample_stats"].attrs["thinning"] == thinning
    assert groups["posterior"]["mean"].shape == (2, 501)
    assert float(groups["posterior"]["mean"].mean()) == pytest.approx(24 / 9, abs=0.05)


def test_thinning_keeps_every_divergence():
    earlier = {"position": np.array([[0, 1, 2]]), "diverging": np.array([[True, False, False]])}
    later = {"position": np.array([[3, 4, 5]]), "diverging": np.array([[False, False, True]])}
    thinned = chains.thinned_together(earlier, later)
    assert thinned["position"].tolist() == [[1, 3, 5]]
    assert thinned["diverging"].tolist() == [[True, False, True]]


def test_model_is_built_once_for_each_shape_and_takes_other_settings(monkeypatch):
    settings = Settings(windows=(10, 10, 20, 40, 120, 40), target_accept=0.8, extensions=1)

    def sample(values, build):
        options = {"starts": {}, "coords": {}, "var_names": None, "progressbar": False}
        options |= {
            "draws": 1000,
            "chains": 2,
            "rng": np.random.default_rng(0),
            "settings": settings,
        }
        return sample_by_shape("normal_mean", build, {"values": values}, **options)

    sample(np.zeros(8), lambda: normal_mean(np.zeros(8)))
    groups = sample(np.full(8, 3.0), lambda: pytest.fail("built again"))
    assert float(groups["posterior"]["mean"].mean()) == pytest.approx(24 / 9, abs=0.05)
    assert groups["sample_stats"].attrs["tuning_steps"] == sum(settings.windows)


@pytest.mark.parametrize("option", ["draws", "chains"])
def test_absurd_sizes_are_refused_before_any_work(option):
    with pytest.raises(bd.InputError, match=f"^{option} is 1,000,000,000"):
        bd.decontaminate(None, **{option: 10**9})
    with pytest.raises(bd.InputError, match=f"^{option} is 1,000,000,000"):
        sample_model(None, **{option: 10**9})


def test_cache_drops_what_was_used_longest_ago(empty_cache, monkeypatch):
    monkeypatch.setenv("BAYES_DECONTAM_CACHE_MB", "1")
    content = np.random.default_rng(0).bytes(400_000)
    empty_cache.mkdir()
    (empty_cache / "mine.bin").write_bytes(content)
    for name in ("first", "second", "first", "third"):
        for path in empty_cache.iterdir():
            os.utime(path, (path.stat().st_mtime - 10,) * 2)
        cache._in_memory.clear()
        cache.cached(name, lambda: content)
    cache._in_memory.clear()
    kept = [cache.cached(name, lambda: b"") == content for name in ("first", "second", "third")]
    assert kept == [True, False, True]
    assert (empty_cache / "mine.bin").exists()


def test_cache_key_has_the_processor_and_not_the_host(monkeypatch):
    before = cache._environment.__wrapped__()
    monkeypatch.setattr("platform.node", lambda: "another host")
    assert cache._environment.__wrapped__() == before
    monkeypatch.setattr("llvmlite.binding.get_host_cpu_features", FeatureMap)
    assert cache._environment.__wrapped__() != before


HOST = """
import os, shutil, warnings
from concurrent.futures import ThreadPoolExecutor
import jax, pymc as pm, pytensor
from bayes_decontam.sampling import cache

def state():
    return dict(jax.config.values), pytensor.config.generated_src_dir

def sample(_):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mean"), 1, observed=[4.0])
    idata = sample_model(model, random_seed=0)
    assert idata["sample_stats"].attrs["inference_library"] == "blackjax"
    assert idata["posterior"]["mean"].dtype == "float64"
    assert abs(idata["posterior"]["mean"].mean() - 2) < 0.1

jax.jit(jax.numpy.sin)(1.0)
before = state()
from bayes_decontam.sampling.nuts import sample_model
sample(0)
filters = list(warnings.filters)

# Compiled again, where JAX's own cache might answer, and then read from the disk.
shutil.rmtree(cache.cache_folder())
jax.clear_caches()
for _ in range(2):
    cache._in_memory.clear()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(sample, range(2)))

assert state() == before
assert warnings.filters == filters
assert not os.listdir(os.environ["TMPDIR"])
jax.jit(jax.numpy.cos)(1.0)
assert any("cos" in name for name in os.listdir(os.environ["JAX_COMPILATION_CACHE_DIR"]))
x = pytensor.tensor.dscalar()
assert pytensor.function([x], x / 3, mode="JAX")(1.0).dtype == "float64"
"""


def test_sampling_leaves_its_host_alone(tmp_path, monkeypatch):
    for name in ("TMPDIR", "BAYES_DECONTAM_CACHE", "JAX_COMPILATION_CACHE_DIR"):
        (tmp_path / name).mkdir()
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    run_python(HOST)


def test_data_that_only_the_likelihood_uses_may_change_their_shape():
    for size in (3, 4):
        idata = sample_model(normal_mean(np.full(size, 2.0)), draws=500, random_seed=0)
        assert idata["sample_stats"].attrs["inference_library"] == "blackjax"
        assert idata["posterior"]["mean"].mean() == pytest.approx(2 * size / (size + 1), abs=0.1)
