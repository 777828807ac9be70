"""The truth model's inputs for PyMC, and NUTS on them."""

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from bayes_decontam._base.arrays import IntArray
from bayes_decontam._base.grouping import cross_table
from bayes_decontam.model.coefficients import CLASS_CONDITIONAL, NORMALS, RULED_OUT
from bayes_decontam.sampling.built_in import sample_by_shape
from bayes_decontam.sampling.diagnostics import GOOD_ESS, LEAST_ESS, MOST_RHAT, ess_and_rhat
from bayes_decontam.sampling.inference import Sampling
from bayes_decontam.sampling.quantities import flat
from bayes_decontam.sampling.settings import Settings
from bayes_decontam.truth.evidence import Evidence
from bayes_decontam.truth.prior import Free, Prior, sizes_of
from bayes_decontam.truth.readings import Reading

if TYPE_CHECKING:
    import pymc as pm

type Inputs = dict[str, NDArray[Any]]

# The posterior is near to its prior, a standard normal, so short trajectories cross it.
_SETTINGS = Settings(
    windows=(10, 10, 20, 40, 40, 20), target_accept=0.8, max_depth=4, costly_draws=True
)
# Inputs are padded to at least these sizes, so that most audits share a compiled model.
_LEAST_ROWS, _LEAST_ENTRIES = 256, 8192
_LEAST = {"effect": 64, "term": 8, "family": 16, "scenario": 2, "checker": 4}
# The first axes of each input that have those sizes.
_AXES = {
    "weight_root": ("term", "term"),
    "main": (None, "term"),
    "log_scale": (None, "family"),
    "scenario_log_odds": (None, "scenario"),
    **dict.fromkeys(("knowing", "knows"), ("scenario",)),
    **dict.fromkeys(("weight_mean", "class_conditional", "sharpness"), ("term",)),
    **dict.fromkeys(("family", "outliers"), ("effect",)),
    "said": (None, None, "checker"),
}
# One entry of a sparse product takes as long as this many of a dense one.
_SPARSE_COST = 40


def model_inputs(prior: Prior, reading: Reading, further: IntArray) -> Inputs:
    """The inputs of `truth_model` for the verified items so read, and for `further` ones.

    Their last axes are the classes and then the items, which makes the quickest kernel.
    """
    items, checked = prior.evidence, reading.counted
    design = prior.terms.design(items.take(np.concatenate([prior.reference[0], checked, further])))
    entries, (n_items, width) = design.effects.tocoo(), design.offset.shape
    knowing = design.effects[:, prior.knowing_effects].toarray().reshape(n_items, width, -1)
    return (
        prior.arrays
        | _picking(prior, reading)
        | _answers(items.take(checked))
        | {
            "main": design.main.swapaxes(0, 1).reshape(n_items * width, -1),
            "offset": design.offset.T,
            "is_label": 1.0 * design.is_label.T,
            "given": design.given,
            "knowing": np.pad(knowing.T, [(CLASS_CONDITIONAL + 1, 0), (0, 0), (0, 0)]),
            "entry": entries.row % width * n_items + entries.row // width,
            "term": entries.col,
            "value": entries.data,
        }
    )


def _answers(checked: Evidence) -> Inputs:
    if checked.checkers is not None:
        return {"said": checked.said()}
    return {"true": np.eye(checked.classes.shape[1])[:, checked.column(checked.verified)]}


def _picking(prior: Prior, reading: Reading) -> Inputs:
    """For rows picked by true class: how many of each, and what gives each class's share."""
    if not len(reading.by_true_class):
        return {}
    items, (reference, shares) = prior.evidence, prior.reference
    n_true, given, shares = items.classes.shape[1], items.given[reference], shares.sum(axis=0)
    labels = np.bincount(items.given, items.sizes, n_true) / items.sizes.sum()
    picked = prior.data.verified[reading.by_true_class]
    # The labels' shares are known exactly. One that is pure, or too rare to be met, is all right.
    held = np.bincount(given, shares, n_true)
    return {
        "picked_counts": 1.0 * np.bincount(picked, minlength=n_true),
        "row_shares": shares * labels[given] / held[given],
        "pure_shares": labels * (held == 0) + 1e-12,
    }


def as_data(inputs: Inputs) -> Inputs:
    """In the types that ``pm.Data`` holds."""
    return {
        name: np.ascontiguousarray(a, dtype=np.float64 if a.dtype.kind == "f" else np.int32)
        for name, a in inputs.items()
    }


def sample_posterior(
    prior: Prior, reading: Reading, sampling: Sampling, rng: np.random.Generator, progressbar: bool
) -> tuple[Free, xr.Dataset]:
    """Draws of the free variables given the verified items, and the sampler's statistics."""
    n_rows = len(reading.counted)
    filled = np.resize(reading.counted, _rounded_up(n_rows, _LEAST_ROWS))
    inputs = model_inputs(prior, reading._replace(counted=filled), filled[:0])
    # Any class would explain the rows that fill up, so their likelihood is 1.
    if "said" in inputs:
        inputs["said"][n_rows:] = 0
    else:
        inputs["true"][:, n_rows:] = 1
    real = inputs["entry"] % len(inputs["given"]) < len(prior.reference[0]) + n_rows
    inputs |= {name: inputs[name][real] for name in ("entry", "term", "value")}
    # An effect that none of these items has keeps its prior, and is left out of NUTS.
    seen, inputs["term"] = np.unique(inputs["term"], return_inverse=True)
    inputs |= {name: inputs[name][seen] for name in ("family", "outliers")}
    inputs = as_data(_padded(inputs))
    sizes = _sizes(inputs)
    dims = {dim: size for dim, size in sizes.items() if size and dim != "scenario"}
    normals = [name for name, dim in NORMALS.items() if sizes[dim]]

    def build() -> "pm.Model":
        from bayes_decontam.model.truth import truth_model

        return truth_model(inputs, {dim: range(size) for dim, size in dims.items()})

    groups = sample_by_shape(
        "truth",
        build,
        {f"input_{name}": value for name, value in inputs.items()},
        starts={},
        coords={},
        var_names=["rate", "scenario", *normals],
        draws=sampling.draws,
        chains=sampling.chains,
        rng=rng,
        progressbar=progressbar,
        too_slow=_mixed_slowly,
        settings=_SETTINGS,
    )
    free = prior.draw(sampling.draws * sampling.chains, rng)
    for name in ("rate", "scenario", *normals):
        at = seen if name == "effect_normal" else np.arange(len(free[name]))
        free[name][at] = np.atleast_2d(flat(groups["posterior"][name]).T)[: len(at)]
    return free, groups["sample_stats"]


def _rounded_up(size: int, least: int) -> int:
    return max(least, 1 << (size - 1).bit_length())


def _sizes(inputs: Inputs) -> dict[str, int]:
    checkers = inputs["said"].shape[2] if "said" in inputs else 0
    return sizes_of(inputs, checkers) | {"scenario": len(inputs["knows"]), "checker": checkers}


def _padded(inputs: Inputs) -> Inputs:
    sizes = _sizes(inputs)
    extra: dict[str | None, int] = {None: 0}
    extra |= {dim: _rounded_up(sizes[dim], least) - sizes[dim] for dim, least in _LEAST.items()}
    padded = dict(inputs)
    for name in _AXES.keys() & inputs:
        dims = _AXES[name]
        widths = [(0, extra[dim]) for dim in dims] + [(0, 0)] * (inputs[name].ndim - len(dims))
        padded[name] = np.pad(inputs[name], widths)
    padded["scenario_log_odds"][0, sizes["scenario"] :] = RULED_OUT
    entry, term, value = (padded.pop(name) for name in ("entry", "term", "value"))
    shape = inputs["offset"].size, len(padded["family"])
    n_entries = _rounded_up(len(entry), _LEAST_ENTRIES)
    if np.prod(shape) <= _SPARSE_COST * n_entries:
        return padded | {"effects": cross_table(entry, term, shape, value)}
    # Entries that all met in one place would have to wait for each other.
    spread = {"entry": np.resize(entry, n_entries), "term": np.resize(term, n_entries)}
    return padded | spread | {"value": np.pad(value, (0, n_entries - len(value)))}


def _mixed_slowly(posterior: xr.Dataset) -> bool:
    # Whoever asks for so few draws wants a quick answer.
    if posterior.sizes["chain"] * posterior.sizes["draw"] < GOOD_ESS:
        return False
    watched = (ess_and_rhat(1.0 * posterior[name]) for name in ("rate", "scenario"))
    return any((ess < LEAST_ESS).any() or (rhat > MOST_RHAT).any() for ess, rhat in watched)
