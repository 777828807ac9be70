"""From a PyMC model to a `Program`."""

import hashlib
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from jax._src.config import persistent_cache_min_compile_time_secs
from pytensor.compile.mode import Mode
from pytensor.graph import graph_replace
from pytensor.graph.traversal import ancestors
from pytensor.scalar.math import GammaLn

from bayes_decontam.model.assumptions import RECORD
from bayes_decontam.sampling.cache import cached
from bayes_decontam.sampling.host import jax_backend
from bayes_decontam.sampling.program import BATCH, Arrays, Executable, Program, processor
from bayes_decontam.sampling.settings import MOST_COUPLED, Settings, nuts_settings
from bayes_decontam.sampling.terms import dims_of, likelihood_terms, log_prior_of
from bayes_decontam.sampling.to_jax import COMPILER_OPTIONS, as_one_kernel, to_jax
from bayes_decontam.sampling.transitions import block_of_draws


def model_data(model: pm.Model) -> Arrays:
    """The values of the model's ``pm.Data``, except lone integers, which may set a shape."""
    values = {variable.name: np.asarray(variable.get_value()) for variable in model.data_vars}
    values.pop(RECORD, None)
    return {name: a for name, a in values.items() if a.ndim or a.dtype.kind == "f"}


@jax_backend()
def translate(
    model: pm.Model,
    starts: Arrays,
    var_names: Collection[str] | None = None,
    settings: Settings | None = None,
) -> Program:
    """Compile the model for data of the present shape, and starting values like `starts`."""
    if model.discrete_value_vars:
        names = ", ".join(variable.name for variable in model.discrete_value_vars)
        raise NotImplementedError(f"NUTS cannot sample the discrete variables {names}")
    # Given a C compiler, PyTensor would first spend seconds on building its own evaluator.
    with pytensor.config.change_flags(cxx=""):
        first_point = model.initial_point(random_seed=0)
    defaults = {rv.name: first_point[model.rvs_to_values[rv].name] for rv in model.free_RVs}
    defaults = dict(sorted(defaults.items(), key=lambda item: item[1].size))
    data = model_data(model)
    data_inputs = {name: _placeholder(value) for name, value in sorted(data.items())}
    start_inputs = {name: _placeholder(value) for name, value in sorted(starts.items())}

    def on_inputs(outputs: Sequence[Any]) -> Any:
        swaps = {model[name]: placeholder for name, placeholder in data_inputs.items()}
        return graph_replace(list(outputs), swaps, strict=False)

    kept = [
        variable
        for variable in model.free_RVs + model.deterministics
        if var_names is None or variable.name in var_names
    ]
    log_prior, log_likelihood, *variables = on_inputs(
        [
            log_prior_of(model, jacobian=True),
            model.logp(likelihood_terms(model)),
            *model.replace_rvs_by_values(kept),
        ]
    )
    fixed = _costly_constants([log_prior, log_likelihood], model.value_vars)
    fixed_inputs = [constant.type() for constant in fixed]
    swaps = dict(zip(fixed, fixed_inputs, strict=True))
    log_prior, log_likelihood = graph_replace([log_prior, log_likelihood], swaps, strict=False)
    moved_starts = model.replace_rvs_by_values(
        [_unconstrained(model, model[name], value) for name, value in start_inputs.items()]
    )
    inputs = [*(model.rvs_to_values[model[name]] for name in defaults), *data_inputs.values()]
    setup_graph = to_jax([*inputs, *start_inputs.values()], [*on_inputs(moved_starts), *fixed])
    density_graph = to_jax([*inputs, *fixed_inputs], [log_prior, log_likelihood])
    default_start = np.concatenate([np.ravel(part) for part in defaults.values()], dtype=float)
    ends = np.cumsum([part.size for part in defaults.values()])
    n_coupled = int(ends[ends <= MOST_COUPLED].max(initial=0))

    with jax.default_device(processor()):

        def unravel(position: Any) -> list[Any]:
            parts = zip(jnp.split(position, ends[:-1]), defaults.values(), strict=True)
            return [part.reshape(default.shape) for part, default in parts]

        def setup(position: Any, data: Arrays, starts: Arrays) -> Any:
            values = [data[name] for name in data_inputs]
            parts = unravel(position)
            results = setup_graph(*parts, *values, *(starts[name] for name in start_inputs)) or ()
            point = dict(zip(defaults, parts, strict=True))
            point |= dict(zip(start_inputs, results, strict=False))
            position = jnp.concatenate([jnp.ravel(part) for part in point.values()])
            return position, (*values, *results[len(starts) :])

        def log_density(position: Any, weight: Any, constants: Any) -> Any:
            prior, likelihood = density_graph(*unravel(position), *constants)
            return prior + weight * likelihood

        @jax.jit
        def density(position: Any, weight: Any, constants: Any) -> Any:
            value, gradient = jax.value_and_grad(log_density)(position, weight, constants)
            return jnp.append(gradient, value)

        def expand(positions: Any, constants: Any) -> Any:
            plain_prior = on_inputs([log_prior_of(model, jacobian=False)])
            graph = to_jax([*inputs, *fixed_inputs], [*variables, *plain_prior])
            *values, prior = jax.lax.map(lambda x: graph(*unravel(x), *constants), positions)
            return {v.name: value for v, value in zip(kept, values, strict=True)}, prior

        position, constants = jax.eval_shape(setup, default_start, data, starts)
        number, count = np.float64(1), np.int64(1)
        whitening = np.eye(n_coupled), default_start[n_coupled:]
        options = (position, number, position), whitening, number, count, count
        settings = settings or nuts_settings(default_start.size)
        advance = block_of_draws(density, settings.max_depth)
        hot = {"advance", "expand"} if settings.costly_draws else {"advance"}
        # The slowest goes first, and compiles while the others are traced.
        functions: dict[str, tuple[Any, ...]] = {
            "advance": (advance, *options, number, constants),
            "density": (density, position, number, constants),
            "expand": (expand, np.zeros((BATCH, default_start.size)), constants),
            "setup": (setup, default_start, data, starts),
        }
        with ThreadPoolExecutor(2) as pool:
            compiling = {
                name: pool.submit(_compiled, _lowered(function, examples), hot=name in hot)
                for name, (function, *examples) in functions.items()
            }
    program = Program(
        default_start=default_start,
        n_coupled=n_coupled,
        dims={variable.name: dims_of(model, variable) for variable in kept},
        **{name: future.result() for name, future in compiling.items()},
    )
    # Away from the initial point, whose symmetry could hide a difference.
    probe = default_start + np.random.default_rng(0).uniform(-0.1, 0.1, default_start.shape)
    compiled = program.density.call(probe, number, program.setup.call(probe, data, starts)[1])
    parts = zip(inputs, np.split(probe, ends[:-1]), defaults.values(), strict=False)
    point = {v.name: part.reshape(like.shape).astype(v.dtype) for v, part, like in parts}
    _check_log_density(model, point, float(np.asarray(compiled)[-1]))
    return program


def _check_log_density(model: pm.Model, point: Arrays, compiled: float) -> None:
    """Refuse code that is not this model's, whether the cache or the translation is at fault."""
    with np.errstate(all="ignore"):
        expected = model.compile_logp(mode=Mode("py", None))(point)
    single = any(variable.dtype == "float32" for variable in model.basic_RVs)
    tolerance = 1e-4 if single else 1e-6
    # PyMC's graph is not rewritten for stability here, so it alone may overflow.
    if np.isfinite(expected) and not np.isclose(compiled, expected, tolerance, tolerance):
        raise ArithmeticError(f"its log density is {compiled:.9g}, but PyMC's is {expected:.9g}")


def _placeholder(value: Any) -> Any:
    return pt.tensor(dtype=str(value.dtype), shape=value.shape)


def _unconstrained(model: pm.Model, variable: Any, value: Any) -> Any:
    transform = model.rvs_to_transforms[variable]
    return value if transform is None else transform.forward(value, *variable.owner.inputs)


def _costly_constants(densities: Sequence[Any], parameters: Sequence[Any]) -> list[Any]:
    """Log gamma functions of the data, which cost more than the rest and never change."""
    return [
        variable
        for variable in ancestors(densities)
        if variable.owner is not None
        and isinstance(getattr(variable.owner.op, "scalar_op", None), GammaLn)
        and set(parameters).isdisjoint(ancestors([variable]))
    ]


def _lowered(function: Any, examples: Sequence[Any]) -> Any:
    kernel = as_one_kernel(function)

    # The name is part of the key in JAX's persistent cache, which holds none by this name.
    def bayes_decontam_kernel(*arguments: Any) -> Any:
        return kernel(*arguments)

    return jax.jit(bayes_decontam_kernel).lower(*examples)


def _compiled(lowered: Any, *, hot: bool) -> Executable:
    # Optimising code that runs once a draw would take longer than running it.
    options = COMPILER_OPTIONS | ({} if hot else {"xla_backend_optimization_level": 0})

    def build() -> Executable:
        # What comes out of JAX's persistent cache is serialised without its machine code, so
        # nothing may go in. Switching that cache off would hold for the host's functions too.
        with jax.enable_x64(True), persistent_cache_min_compile_time_secs(np.inf):
            return Executable(lowered.compile(options))

    # The text leaves out arguments that are unused, whose shapes the call checks all the same.
    shapes = [(each.shape, str(each.dtype)) for each in jax.tree.leaves(lowered.args_info)]
    text = lowered.as_text() + str([shapes, lowered.in_tree, lowered.out_tree, options])
    digest = hashlib.sha256(text.encode())
    # It also leaves out the values of large constants, which the executable holds.
    for constant in lowered._lowering.const_args:
        digest.update(np.asarray(constant).tobytes())
    return cached(digest.hexdigest(), build)
