"""The truth model in PyMC."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import NDArray

from bayes_decontam import blocks
from bayes_decontam._base.verdicts import InputError
from bayes_decontam.blocks.truth import PYTENSOR
from bayes_decontam.model.coefficients import NORMALS, Shape, label_weights, shape_of_errors

type Coords = Mapping[str, Sequence[Any]]


def truth_model(
    values: Mapping[str, NDArray[Any]],
    coords: Coords,
    effects: Mapping[str, Coords] | None = None,
    rate_name: str = "noise_rate",
) -> pm.Model:
    """Build the model for the arrays that `truth.inference` works out.

    The items are the reference items, then the verified rows, and then any that stand for the
    unverified rows. With `effects`, the coordinates of each family in order, the model also names
    its coefficients and totals, which sampling does not need.
    """
    first, last = np.cumsum([len(values["reference_group"]), len(values["true"])]).tolist()
    with pm.Model(coords=coords) as model:
        inputs = {
            # Known shapes make a smaller graph, which compiles sooner.
            name: pt.specify_shape(pm.Data(f"input_{name}", value), value.shape)
            for name, value in values.items()
        }
        beta = pm.Beta.dist(inputs["rate_beta"][0], inputs["rate_beta"][1])
        free = {"rate": pm.Mixture("rate", inputs["rate_chances"], beta, dims="label_group")}
        free |= {name: pm.Normal(name, dims=dim) for name, dim in NORMALS.items()}
        sizes = {name: len(coords[model.named_vars_to_dims[name][0]]) for name in free}
        free = {name: pt.specify_shape(each, sizes[name])[:, None] for name, each in free.items()}
        shape = shape_of_errors(free, inputs, PYTENSOR)

        is_label, given = inputs["is_label"], inputs["given"]
        logits = inputs["offset"] + pt.tensordot(shape.weights[:, 0], inputs["main"], axes=1)
        entries = {name: inputs[name] for name in ("entry", "term", "value")}
        logits = blocks.add_effects(logits, shape.effects[:, 0], **entries)
        logits += is_label * shape.by_label[given]
        on_label = label_weights(
            logits[:first, :, None], is_label[:first], free["rate"], inputs, PYTENSOR
        )
        logits += is_label * on_label[inputs["label_group"][given]]
        if last > first:
            blocks.observe_true_classes(logits[first:last], inputs["true"], dims="verified_row")
        if "picked_counts" in values:
            # A row that was picked by its true class k is as likely as P(k | row) / P(k).
            shares = inputs["row_shares"] @ pm.math.softmax(logits[:first], axis=1)
            log_shares = pt.log(shares + inputs["pure_shares"] + 1e-12)
            pm.Potential("picking_likelihood", -inputs["picked_counts"] @ log_shares)
        if effects is not None:
            _name_coefficients(model, shape, effects)
            _add_totals(pm.math.softmax(logits[last:], axis=1), is_label[last:], inputs, rate_name)
    return model


def _name_coefficients(model: pm.Model, shape: Shape, effects: Mapping[str, Coords]) -> None:
    pm.Deterministic("weights", shape.weights[:, 0], dims="term")
    pm.Deterministic("departure", shape.departure[0])
    pm.Deterministic("effect_scale", shape.effect_scale[:, 0], dims="family")
    start = 0
    for name, coords in effects.items():
        for dim, labels in coords.items():
            if dim not in model.coords:
                model.add_coord(dim, labels)
            elif list(model.coords[dim]) != list(labels):
                raise InputError(f"The model's {dim!r} has other labels than {name}'s. Rename it.")
        sizes = tuple(len(each) for each in coords.values())
        own = shape.effects[start : (start := start + int(np.prod(sizes))), 0]
        pm.Deterministic(f"{name}_effect", own.reshape(sizes), dims=tuple(coords))


def _add_totals(
    probabilities: blocks.Tensor, is_label: blocks.Tensor, inputs: Mapping[str, Any], rate_name: str
) -> None:
    """The wrong labels among these rows, with the chance in how the unverified ones fall."""
    wrong = (probabilities * (1 - is_label)).sum(axis=1)
    unverified, rows = inputs["unverified"], inputs["label_rows"]
    variance = inputs["design_effect"] * unverified @ (wrong * pt.maximum(1 - wrong, 0))
    chance = pt.sqrt(variance) * pm.Normal("chance_normal", dims="given")
    count = inputs["found_wrong"] + pt.clip(unverified @ wrong + chance, 0, unverified.sum(axis=1))
    pm.Deterministic("contamination", count / pt.maximum(rows, 1e-12), dims="given")
    pm.Deterministic(rate_name, count.sum() / rows.sum())
