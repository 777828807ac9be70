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
from bayes_decontam.model.checkers import answer_likelihood, errors_of
from bayes_decontam.model.coefficients import (
    CLASS_CONDITIONAL,
    GENERAL,
    KNOWING_EFFECT,
    NORMALS,
    Shape,
    chosen_scenario,
    label_weights,
    scenario_log_chances,
    shape_of_errors,
)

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

    The likelihood sums over the scenarios, which lie on the first axis, so it has no steep steps.
    """
    first = len(values["reference_group"])
    last = first + (len(values["said"]) if "said" in values else values["true"].shape[1])
    with pm.Model(coords=coords) as model:
        inputs = {
            # Known shapes make a smaller graph, which compiles sooner.
            name: pt.specify_shape(pm.Data(f"input_{name}", value), value.shape)
            for name, value in values.items()
        }
        beta = pm.Beta.dist(inputs["rate_beta"][0], inputs["rate_beta"][1])
        free = {"rate": pm.Mixture("rate", inputs["rate_chances"], beta, dims="label_group")}
        free |= {name: pm.Normal(name, dims=dim) for name, dim in NORMALS.items() if dim in coords}
        sizes = {name: len(coords[model.named_vars_to_dims[name][0]]) for name in free}
        free = {name: pt.specify_shape(each, sizes[name])[:, None] for name, each in free.items()}
        shape = shape_of_errors(free, np.array([1.0, 0.0]), inputs, PYTENSOR)
        chances = pt.special.softmax(_logits(shape, free["rate"], inputs, first), axis=1)

        checked = chances[..., first:last]
        before = scenario_log_chances(free["rate"], inputs, PYTENSOR)
        if "said" in values:
            errors = errors_of(free["checker_normal"], PYTENSOR)
            is_label = inputs["is_label"][:, first:last].T
            answers = answer_likelihood(errors, inputs["said"], is_label, checked.T, PYTENSOR).T
        else:
            answers = inputs["true"]
        by_row = pt.log((checked * answers).sum(axis=1) + 1e-300)
        after = before[:, 0] + by_row.sum(axis=1)
        if "picked_counts" in values:
            # A row that was picked by its true class k is as likely as P(k | row) / P(k).
            shares = (chances[..., :first] * inputs["row_shares"]).sum(axis=2)
            after -= pt.log(shares + inputs["pure_shares"]) @ inputs["picked_counts"]
        if last > first and (effects is None or values.keys() & {"picked_counts", "said"}):
            pm.Potential("verified", pt.logsumexp(after))
        elif last > first:
            # The same sum by the chain rule, so that each row is observed.
            so_far = pt.special.softmax(before + by_row.cumsum(axis=1) - by_row, axis=0)
            logits = pt.log((checked * so_far[:, None]).sum(axis=0) + 1e-300)
            blocks.observe_true_classes(logits.T, values["true"].argmax(axis=0), "verified_row")
        after = pt.special.log_softmax(after, axis=0)
        scenario = chosen_scenario(after, free["scenario_normal"][0, 0], PYTENSOR)
        pm.Deterministic("scenario", scenario)
        if effects is not None:
            _name_coefficients(model, shape, scenario, effects)
            wrong = (chances[scenario] * (1 - inputs["is_label"])).sum(axis=0)
            _add_totals(wrong[last:], inputs, rate_name)
    return model


def _logits(
    shape: Shape, rate: blocks.Tensor, inputs: Mapping[str, Any], n_reference: int
) -> blocks.Tensor:
    """With shape (scenarios, classes, items), from the `shape` in the first two scenarios."""
    is_label, given, knowing = inputs["is_label"], inputs["given"], inputs["knowing"]
    general, class_conditional = (
        inputs["offset"] + (inputs["main"] @ shape.weights[:, each]).reshape(is_label.shape)
        for each in (GENERAL, CLASS_CONDITIONAL)
    )
    effects = shape.effects[:, GENERAL]
    if "effects" in inputs:
        general += (inputs["effects"] @ effects).reshape(general.shape)
    else:
        entries = {name: inputs[name] for name in ("entry", "term", "value")}
        general = blocks.add_effects(general, effects, **entries)
    class_conditional += is_label * shape.by_label[given, CLASS_CONDITIONAL]
    departs = np.arange(knowing.type.shape[0]) != CLASS_CONDITIONAL
    logits = pt.where(departs[:, None, None], general, class_conditional) + KNOWING_EFFECT * knowing
    reference = logits[..., :n_reference].T, is_label[:, :n_reference].T
    on_label = label_weights(*reference, rate * np.ones(len(departs)), inputs, PYTENSOR)
    return logits + is_label * on_label.T[:, None, inputs["label_group"][given]]


def _name_coefficients(
    model: pm.Model, shape: Shape, scenario: blocks.Tensor, effects: Mapping[str, Coords]
) -> None:
    column = pt.eq(scenario, CLASS_CONDITIONAL).astype(int)
    pm.Deterministic("weights", shape.weights[:, column], dims="term")
    pm.Deterministic("departure", 1.0 - column)
    pm.Deterministic("effect_scale", shape.effect_scale[:, 0], dims="family")
    start = 0
    for name, coords in effects.items():
        for dim, labels in coords.items():
            if dim not in model.coords:
                model.add_coord(dim, labels)
            elif list(model.coords[dim]) != list(labels):
                raise InputError(f"The model's {dim!r} has other labels than {name}'s. Rename it.")
        sizes = tuple(len(each) for each in coords.values())
        own = shape.effects[start : (start := start + int(np.prod(sizes))), column]
        pm.Deterministic(f"{name}_effect", own.reshape(sizes), dims=tuple(coords))


def _add_totals(wrong: blocks.Tensor, inputs: Mapping[str, Any], rate_name: str) -> None:
    """The wrong labels among these rows, with the chance in how the unverified ones fall."""
    unverified, rows = inputs["unverified"], inputs["label_rows"]
    variance = inputs["design_effect"] * unverified @ (wrong * pt.maximum(1 - wrong, 0))
    chance = pt.sqrt(variance) * pm.Normal("chance_normal", dims="given")
    count = inputs["found_wrong"] + pt.clip(unverified @ wrong + chance, 0, unverified.sum(axis=1))
    pm.Deterministic("contamination", count / pt.maximum(rows, 1e-12), dims="given")
    pm.Deterministic(rate_name, count.sum() / rows.sum())
