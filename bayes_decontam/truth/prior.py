"""The truth model's prior, applied to one data set."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from bayes_decontam._base.arrays import BoolArray, FloatArray, IntArray
from bayes_decontam._base.grouping import group, in_order
from bayes_decontam.data import Data
from bayes_decontam.model import truth_prior
from bayes_decontam.model.assumptions import Assumptions
from bayes_decontam.model.checkers import SHARED_NORMALS
from bayes_decontam.model.coefficients import (
    CLASS_CONDITIONAL,
    KNOWING_EFFECT,
    NORMALS,
    NUMPY,
    Shape,
    chosen_scenario,
    label_weights,
    scenario_log_chances,
    shape_of_errors,
)
from bayes_decontam.sampling.draws import FirstStage
from bayes_decontam.truth import first_stage, logit
from bayes_decontam.truth.design import Coefficients, Terms
from bayes_decontam.truth.evidence import Evidence, chance_wrong
from bayes_decontam.truth.knowing import Knowing

type Free = dict[str, FloatArray]
"""Draws of the free variables, each with shape (size, draws)."""

_TAIL = 0.05
_REFERENCE_ITEMS, _LEAST_IN_GROUP = 128, 32
_NEVER = 1e-9
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True, eq=False)
class Prior:
    """The noise rate has a prior of its own: a mixture of κ̂'s posterior and a wide distribution.

    The other coefficients say which rows are the wrong ones. The label's weight is whatever then
    gives that rate on the reference items, a weighted sample of all. A label about which a belief
    was stated is a group of its own, with that belief as the prior on its rate.
    """

    data: Data
    evidence: Evidence
    terms: Terms
    first: FirstStage | None
    assumptions: Assumptions

    @cached_property
    def label_group(self) -> IntArray:
        """By label: 0, or its number among those with a stated belief."""
        believed = ~np.isnan(np.diagonal(self.assumptions.beliefs)[0])
        return np.asarray(np.cumsum(believed) * believed)

    @cached_property
    def _settled(self) -> BoolArray:
        """The labels that the learnt prior on the rate is not about."""
        return self.assumptions.pure | (self.label_group > 0)

    @property
    def _of_a_crowd(self) -> bool:
        return self.data.rows.crowd is not None and self.evidence.votes is not None

    @cached_property
    def reference(self) -> tuple[IntArray, FloatArray]:
        """The reference items, and the share of each in each group, with shape (groups, items)."""
        items, n_groups = self.evidence, int(self.label_group.max()) + 1
        doubt = np.sqrt(chance_wrong(items.after, items.column(items.given)) + 0.05)
        keys = [each for each in (items.group, items.slice) if each is not None]
        keys += [each.predicted != items.given for each in items.classifiers[:3]]
        # Evenly through the kinds of item, and more densely where errors are likely.
        band = (np.round(items.rank) - np.round(items.rank.min())).astype(np.int8)
        kind, _ = group([items.contested.view(np.int8), band, items.given, *keys[::-1]])
        order = in_order(kind, items.rank)
        size = max(_REFERENCE_ITEMS // n_groups, _LEAST_IN_GROUP)
        is_open = ~self.assumptions.pure[items.given] & items.may_be_wrong
        picked, shares = [], np.zeros((n_groups, n_groups, size))
        for number in range(n_groups):
            inside = is_open & (self.label_group[items.given] == number)
            reached = np.cumsum((items.sizes * doubt * inside)[order])
            at = order[np.searchsorted(reached, (np.arange(size) + 0.5) * reached[-1] / size)]
            shares[number, number] = 1 / doubt[at] / np.sum(1 / doubt[at])
            picked.append(at)
        return np.concatenate(picked), shares.reshape(n_groups, -1)

    @cached_property
    def arrays(self) -> dict[str, NDArray[Any]]:
        """All that `model.coefficients` needs."""
        learnt, terms = truth_prior.learnt(), self.terms
        signals = first_stage.signals(self.data, self.evidence, self.first, self._settled)
        kinds, names = list(signals), np.array([each.name for each in terms.weights])
        mean, root = learnt.weights(kinds, {each.name: each.prior for each in terms.weights})
        # A crowd's labels are its majority, which only the crowd model has a way to improve on.
        explained = max(self._of_a_crowd, *(each.explained for each in signals.values()))
        chance = truth_prior.class_conditional_chance(explained)
        chance = max(chance * first_stage.identified(self.data, self.first), _NEVER)
        narrow = beta_with(first_stage.rate_interval(self.evidence, self.first, self._settled))
        ends = learnt.rate_interval(signals)
        if self.data.tagged:
            # Most cells are absent and plainly so, and the errors go with the tags that are used.
            used = np.minimum(self.evidence.given.reshape(-1, self.data.n_slices).mean(axis=0), 0.5)
            ends = ends * np.mean(4 * used * (1 - used))
        knowing = Knowing.of(self.data, self.evidence, self._settled)
        for_rivals = knowing.further_chance
        # Its tails are heavier, so that the mixture has the learnt interval.
        wide = beta_with(ends, _TAIL / (1 - chance) / (1 - for_rivals))
        # A first stage of weak labels may be taken as it stands, but knows nothing of classifiers.
        if self.assumptions.noise == "class-conditional" and self.data.rows.crowd is not None:
            chance = chance if self.evidence.classifiers else 1 - _NEVER
        parts, chances = [narrow, wide], np.array([chance, 1 - chance])
        if for_rivals:
            parts.append(beta_with(knowing.rate_interval))
            chances = np.append(chances * (1 - for_rivals), for_rivals)
        stated = np.diagonal(self.assumptions.beliefs).T[self.label_group > 0]
        betas = np.array([parts, *([beta_with(each)] * len(parts) for each in stated)])
        log_odds = special.logit(chance) + special.betaln(*wide) - special.betaln(*narrow)
        scenarios = np.column_stack([np.zeros(3), [log_odds, *(narrow - wide)], *knowing.log_odds])
        shares = self.reference[1]
        return {
            "rate_chances": np.tile(chances, (len(betas), 1)),
            "rate_beta": betas.transpose(2, 0, 1),
            "scenario_log_odds": scenarios,
            "knows": 1.0 * (np.arange(scenarios.shape[1]) > CLASS_CONDITIONAL),
            "weight_mean": mean,
            "weight_root": root,
            "class_conditional": 1.0 * (names == "class_conditional"),
            "sharpness": 1.0 * (names == "before"),
            "first_stage_root": first_stage.uncertainty(self.data, self.evidence, self.first),
            "log_scale": learnt.log_scale(kinds, {each.name: each.scale for each in terms.effects}),
            "family": terms.family,
            "outliers": np.take([1.0 * each.outliers for each in terms.effects], terms.family),
            "label_group": self.label_group,
            "reference_shares": shares,
            "reference_group": shares.argmax(axis=0),
        }

    @cached_property
    def knowing_effects(self) -> IntArray:
        """For each classifier, the effect on the class that it predicts."""
        own = [each.name == "classifier" for each in self.terms.effects]
        return np.flatnonzero(np.take(own, self.terms.family))

    @property
    def sizes(self) -> dict[str, int]:
        """The size of each free variable's dimension."""
        checkers = self.evidence.checkers
        return sizes_of(self.arrays, 0 if checkers is None else len(checkers.voters))

    def draw(self, n_draws: int, rng: np.random.Generator) -> Free:
        """Independent draws, but for the rates, which are spread so that any thinning is even."""
        chances, (alpha, beta) = self.arrays["rate_chances"][0], self.arrays["rate_beta"]
        level = (rng.random() + _GOLDEN * np.arange(n_draws)) % 1
        starts = np.append(0, chances.cumsum()[:-1])
        part = np.searchsorted(starts, level, side="right") - 1
        level, narrow = (level - starts[part]) / chances[part], part == 0
        if self.first is not None and len(self.first) == n_draws:
            # So that a draw goes with the first stage's draw of its number.
            rates = first_stage.rates(self.evidence, self.first, self._settled)[narrow]
            level[narrow] = np.sort(level[narrow])[np.argsort(np.argsort(rates))]
        levels = [level, *(rng.permutation(level) for _ in alpha[1:])]
        free = {"rate": special.betaincinv(alpha[:, part], beta[:, part], np.array(levels))}
        # A stream for each, so that models with further terms share the draws of the others.
        for (name, dim), own in zip(NORMALS.items(), rng.spawn(len(NORMALS)), strict=True):
            free[name] = own.standard_normal((self.sizes[dim], n_draws), dtype=np.float32)
        log_chances = scenario_log_chances(free["rate"], self.arrays, NUMPY)
        free["scenario"] = chosen_scenario(log_chances, free["scenario_normal"], NUMPY)[None]
        return free

    def centre(self, rates: FloatArray) -> Coefficients:
        """The coefficients that rank the rows best, at these rates of the groups.

        With scores or a crowd model they lie halfway to that first stage, which adds what it has
        learnt of each pair of classes.
        """
        free = {name: np.zeros((self.sizes[dim], 1)) for name, dim in NORMALS.items()}
        departure = 0.5 if self.first is not None or self._of_a_crowd else 1.0
        shape = shape_of_errors(free, departure, self.arrays, NUMPY)
        return self._with_label_weights(shape, free | {"rate": rates})

    def coefficients(self, free: Free) -> tuple[Coefficients, Shape]:
        """What these draws of the free variables amount to."""
        (scenario,), knowing = free["scenario"], self.knowing_effects
        shape = shape_of_errors(free, scenario != CLASS_CONDITIONAL, self.arrays, NUMPY)
        own = CLASS_CONDITIONAL + 1 + np.arange(len(knowing))
        shape.effects[knowing] += KNOWING_EFFECT * (own[:, None] == scenario)
        return self._with_label_weights(shape, free), shape

    def _with_label_weights(self, shape: Shape, free: Free) -> Coefficients:
        effects, rates = shape.effects.astype(np.float32), free["rate"]
        drawn = Coefficients(shape.weights, effects, shape.by_label, free["checker_normal"])
        design = self.terms.design(self.evidence.take(self.reference[0]))
        for at in logit.batches(len(drawn), design.offset.size):
            logits, rate = design.logits(drawn[at]), rates[:, at]
            weights = label_weights(logits, design.is_label, rate, self.arrays, NUMPY)
            drawn.by_label[:, at] += weights[self.label_group]
        return drawn

    def log_density(self, free: Free) -> dict[str, FloatArray]:
        """Of the variables at the top of the hierarchy, which are those to power-scale."""
        rate = np.clip(free["rate"][:, None], 1e-12, 1 - 1e-12)
        alpha, beta = self.arrays["rate_beta"][..., None]
        parts = special.xlogy(alpha - 1, rate) + special.xlog1py(beta - 1, -rate)
        parts += np.log(self.arrays["rate_chances"])[..., None] - special.betaln(alpha, beta)
        normals = {"weights": free["weight_normal"], "effect_scale": free["scale_normal"]}
        return {"rate": special.logsumexp(parts, axis=1).sum(axis=0)} | {
            name: -(each.astype(float) ** 2 + np.log(2 * np.pi)).sum(axis=0) / 2
            for name, each in normals.items()
        }


def sizes_of(arrays: Mapping[str, NDArray[Any]], n_checkers: int) -> dict[str, int]:
    """The size of each free variable's dimension, from the arrays of a `Prior`."""
    return {
        "label_group": len(arrays["rate_chances"]),
        "choice": 1,
        "term": len(arrays["weight_mean"]),
        "direction": arrays["first_stage_root"].shape[1],
        "family": arrays["log_scale"].shape[1],
        "effect": len(arrays["family"]),
        "checker_direction": n_checkers and SHARED_NORMALS + n_checkers,
    }


def beta_with(interval: FloatArray, tail: float = _TAIL) -> FloatArray:
    """The parameters of the beta distribution that leaves `tail` on each side of this interval."""
    levels = np.array([tail, 1 - tail])
    lower = np.clip(interval[0], 1e-5, 1 - 1e-3)
    ends = special.logit([lower, np.clip(interval[1], lower * (1 + 1e-4) + 1e-5, 1 - 1e-5)])
    mean, deviation = special.expit(ends.mean()), np.ptp(ends) / np.ptp(special.ndtri(levels))

    def misfit(logs: FloatArray) -> FloatArray:
        found = special.betaincinv(np.exp(logs[0]), np.exp(logs[1]), levels)
        return np.asarray(special.logit(np.clip(found, 1e-300, 1 - 1e-15)) - ends)

    start = 0.3 + 1 / (np.array([1 - mean, mean]) * deviation**2)
    return np.asarray(np.exp(optimize.least_squares(misfit, np.log(start)).x))
