"""Draws of the truth model's coefficients: from its prior, or by NUTS given verified rows."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from scipy.special import expit, logit, logsumexp, ndtri

from bayes_decontam._base.arrays import FloatArray, IntArray, softmax
from bayes_decontam.model.truth_prior import FAMILIES, MAIN, STEEPNESS, TAIL, rate_at
from bayes_decontam.sampling.built_in import sample_by_shape
from bayes_decontam.sampling.diagnostics import GOOD_ESS, LEAST_ESS, MOST_RHAT, ess_and_rhat
from bayes_decontam.sampling.quantities import flat
from bayes_decontam.sampling.settings import Settings
from bayes_decontam.truth import logit as conditional
from bayes_decontam.truth.terms import Design

if TYPE_CHECKING:
    import pymc as pm

_SETTINGS = Settings(
    windows=(10, 10, 20, 40, 50, 50), target_accept=0.92, max_depth=7, extensions=2
)
_KEPT = ("weights", "effects", "by_label", "departure", "effect_scale")
_NEWTON_STEPS = 12
_PILOT_DRAWS = 200
# A log Bayes factor that leaves the slides' model a posterior chance of about a thousandth.
_DECISIVE = 5.0
_NEVER = -10.0
# In log odds: enough to outweigh all other evidence.
_VINDICATED_EFFECT = 10.0
_GOLDEN = (5**0.5 - 1) / 2
# Inputs are padded to at least these sizes, so that most audits share a compiled model.
_LEAST_ROWS, _LEAST_EFFECTS, _LEAST_ENTRIES = 256, 128, 4096


@dataclass(frozen=True, eq=False)
class Coefficients:
    """Each array has the draws last, with the chains laid end to end."""

    weights: FloatArray
    effects: FloatArray
    by_label: FloatArray

    def __len__(self) -> int:
        return int(self.weights.shape[1])

    def __getitem__(self, at: IntArray | slice) -> "Coefficients":
        return Coefficients(self.weights[:, at], self.effects[:, at], self.by_label[:, at])

    def mean(self) -> "Coefficients":
        """The mean, as one draw."""
        parts = (self.weights, self.effects, self.by_label)
        return Coefficients(*(part.mean(axis=1, keepdims=True) for part in parts))

    def probabilities(self, design: Design) -> FloatArray:
        """P(true class | item), with shape (items, true, draws)."""
        logits = design.logits(self.weights, self.effects)
        logits[np.arange(len(logits)), design.label] += self.by_label[design.given]
        return softmax(logits, axis=1)


@dataclass(frozen=True, eq=False)
class CoefficientPrior:
    """The learnt prior, applied to one data set.

    The noise rate has a prior of its own. The other coefficients say which rows are the wrong
    ones, and the label's weight is whatever then gives that rate.

    Attributes
    ----------
    weight_mean, weight_root, log_scale, rate_quantiles
        From `TruthPrior`.
    family : array of shape (effects,)
    slides_chance : float
    slides_root : array of shape (given + 1, any)
        A root of the covariance that the class-conditional model leaves to the labels' log odds,
        and lastly to the weight of ``before``.
    reference, reference_sizes
        Items that stand for all the rows whose label may be wrong.
    """

    weight_mean: FloatArray
    weight_root: FloatArray
    log_scale: FloatArray
    rate_quantiles: FloatArray
    family: IntArray
    slides_chance: float
    slides_root: FloatArray
    reference: Design
    reference_sizes: FloatArray

    @property
    def threshold(self) -> float:
        """For `blocks.departure`."""
        return float(ndtri(self.slides_chance)) if self.slides_chance else _NEVER

    def typical(self) -> Coefficients:
        """The mean weights, at the median rate."""
        weights, effects = self.weight_mean[:, None].copy(), np.zeros((len(self.family), 1))
        weights[0] = self._label_weight(weights, effects, self.rate_quantiles[[1]])
        return Coefficients(weights, effects, np.zeros((len(self.slides_root) - 1, 1)))

    def draw(self, n_draws: int, rng: np.random.Generator) -> Coefficients:
        """Independent draws, which give the range while nothing is verified."""
        # Evenly spread, as these two set the ends of the range.
        rate, switch = (rng.permutation(_even_normals(n_draws)) for _ in range(2))
        general, slides = self._general(rate, rng), self._slides(n_draws, rng)
        away = expit(STEEPNESS * (switch - self.threshold))
        weights = away * general.weights + (1 - away) * slides.weights
        return Coefficients(weights, away * general.effects, (1 - away) * slides.by_label)

    def with_vindicated(
        self, drawn: Coefficients, chances: FloatArray, rates: FloatArray, rng: np.random.Generator
    ) -> Coefficients:
        """Give each classifier its chance of being right on most rows where it leaves the labels.

        `rates` are the shares of such rows. Only verified rows can refute that. Without it, a model
        that knows better than the evidence would lie above its range, and lose to an imitator.
        """
        which = np.repeat(np.arange(len(chances)), np.round(chances * len(drawn)).astype(int))
        if not len(which):
            return drawn
        # Evenly, so that thinned draws keep the share.
        at = np.argsort(np.arange(len(drawn)) * _GOLDEN % 1)[: len(which)]
        weights = np.tile(self.weight_mean[:, None], len(at))
        effects = np.zeros((len(self.family), len(at)))
        own = np.flatnonzero(self.family == FAMILIES.index("classifier"))
        effects[own[which], np.arange(len(at))] = _VINDICATED_EFFECT
        rate = np.clip(rates[which] * rng.uniform(0.75, 1, len(at)), *self.rate_quantiles[::2])
        weights[0] = self._label_weight(weights, effects, rate)
        drawn.weights[:, at], drawn.effects[:, at], drawn.by_label[:, at] = weights, effects, 0
        return drawn

    def _slides(self, n_draws: int, rng: np.random.Generator) -> Coefficients:
        weights = np.zeros((len(MAIN), n_draws))
        weights[MAIN.index("slides")] = 1
        unsure = self.slides_root @ rng.standard_normal((self.slides_root.shape[1], n_draws))
        weights[MAIN.index("before")] = unsure[-1]
        return Coefficients(weights, np.zeros((len(self.family), n_draws)), unsure[:-1])

    def _general(self, rate_normal: FloatArray, rng: np.random.Generator) -> Coefficients:
        n_draws = len(rate_normal)
        moved = self.weight_root @ rng.standard_normal((len(MAIN), n_draws))
        moved[MAIN.index("before")] += rng.normal(0, np.linalg.norm(self.slides_root[-1]), n_draws)
        weights = self.weight_mean[:, None] + moved
        centre, deviation = self.log_scale
        scale = np.exp(rng.normal(centre, deviation, (n_draws, len(FAMILIES)))).T
        effects = self._effects(scale, rng)
        weights[0] = self._label_weight(weights, effects, rate_at(self.rate_quantiles, rate_normal))
        return Coefficients(weights, effects, np.zeros((len(self.slides_root) - 1, n_draws)))

    def _effects(self, scale: FloatArray, rng: np.random.Generator) -> FloatArray:
        normal = rng.standard_normal((len(self.family), scale.shape[1]), dtype=np.float32)
        return np.asarray(scale.astype(np.float32)[self.family] * np.sinh(TAIL * normal) / TAIL)

    def _label_weight(
        self, weights: FloatArray, effects: FloatArray, rate: FloatArray
    ) -> FloatArray:
        """The label's weight, from 0, at which each draw has this rate."""
        items, share = np.arange(len(self.reference.label)), self.reference_sizes
        found = []
        for at in conditional.batches(len(rate), self.reference.offset.size):
            logits = self.reference.logits(weights[:, at], effects[:, at])
            own = logits[items, self.reference.label]
            logits[items, self.reference.label] = -np.inf
            # SciPy's logsumexp takes several times as long.
            peak = logits.max(axis=1)
            logits -= peak[:, None]
            wrong = np.log(np.exp(logits, out=logits).sum(axis=1)) + peak - own
            weight = np.zeros(wrong.shape[1])
            for step in range(_NEWTON_STEPS):
                chance = np.clip(expit(wrong - weight), 1e-12, 1 - 1e-12)
                mean = share @ chance
                slope = share @ (chance * (1 - chance)) / (mean * (1 - mean))
                # Steps are held in, ever more tightly, as the curve can have flat stretches.
                limit = 8 * 0.7**step
                weight += np.clip((logit(mean) - logit(rate[at])) / slope, -limit, limit)
            found.append(weight)
        return np.concatenate(found)

    def model_inputs(self, design: Design, true: IntArray) -> tuple[dict[str, Any], IntArray]:
        """The inputs of `truth_model`, and which effects these verified rows bear on.

        In the model the label's weight makes up for the others to first order only.
        """
        entries = design.effects.tocoo()
        seen, term = np.unique(entries.col, return_inverse=True)
        typical = self.typical()
        probabilities = typical.probabilities(self.reference)[..., 0]
        is_label = self.reference.main[..., 0]
        right = (probabilities * is_label).sum(axis=1, keepdims=True)
        response = self.reference_sizes[:, None] * right * (is_label - probabilities)
        weight_slope = np.tensordot(response, self.reference.main)
        scale = max(weight_slope[0], 1e-12)
        weight_slope, effect_slope = (
            slope / scale for slope in (weight_slope, response.ravel() @ self.reference.effects)
        )
        pilot = self._general(_even_normals(_PILOT_DRAWS), np.random.default_rng(0))
        on_label = weight_slope @ (pilot.weights - self.weight_mean[:, None])
        low, centre, high = np.quantile(on_label + effect_slope @ pilot.effects, [0.1, 0.5, 0.9])

        # Where the verified rows rule the slides' model out, it is only a wall for NUTS to hit.
        slides = self._slides(_PILOT_DRAWS, np.random.default_rng(0))
        ruled_out = _evidence(slides, design, true) < _evidence(pilot, design, true) - _DECISIVE

        n_rows = _padded(len(true), _LEAST_ROWS)
        n_effects = _padded(len(seen), _LEAST_EFFECTS)
        n_entries = _padded(entries.nnz, _LEAST_ENTRIES)
        # A padded row can only be of class 0, so its likelihood is 1.
        offset = _pad(design.offset, n_rows)
        offset[len(true) :, 1:] = -60
        inputs = {
            "main": np.moveaxis(_pad(design.main, n_rows), 2, 0),
            "offset": offset,
            "given": _pad(design.given, n_rows),
            "true": _pad(true, n_rows),
            "entry": _pad(entries.row, n_entries),
            "term": _pad(term, n_entries),
            "value": _pad(entries.data, n_entries),
            "family": _pad(self.family[seen], n_effects),
            "log_scale": self.log_scale,
            "weight_mean": self.weight_mean,
            "weight_root": self.weight_root,
            "label_prior": np.array([centre, (high - low) / (2 * ndtri(0.9))]),
            "weight_slope": weight_slope,
            "effect_slope": _pad(effect_slope[seen], n_effects),
            "slides_root": self.slides_root,
            "threshold": np.array([_NEVER if ruled_out else self.threshold]),
        }
        return {name: _as_data(value) for name, value in inputs.items()}, seen

    def posterior(
        self,
        design: Design,
        true: IntArray,
        *,
        draws: int,
        chains: int,
        rng: np.random.Generator,
        progressbar: bool,
    ) -> tuple[Coefficients, dict[str, xr.Dataset]]:
        """Sample given verified rows. Returns the coefficients, and the sampler's own groups."""
        inputs, seen = self.model_inputs(design, true)

        def build() -> "pm.Model":
            from bayes_decontam.model.truth import truth_model

            return truth_model(inputs)

        groups = sample_by_shape(
            "truth",
            build,
            inputs,
            starts={},
            coords={},
            var_names=_KEPT,
            draws=draws,
            chains=chains,
            rng=rng,
            progressbar=progressbar,
            settings=_SETTINGS,
            too_slow=_mixed_slowly,
        )
        sampled = groups["posterior"]
        weights, found, by_label, away, scale = (flat(sampled[name]).T for name in _KEPT)
        # Effects that no verified row bears on keep their prior, at the scales that were learnt.
        effects = self._effects(away * scale, rng)
        effects[seen] = found[: len(seen)]
        named = sampled[["weights", "departure", "effect_scale"]].rename(
            weights_dim_0="term", effect_scale_dim_0="family"
        )
        groups["posterior"] = named.assign_coords(term=list(MAIN), family=list(FAMILIES))
        return Coefficients(weights, effects, by_label), groups


def _evidence(drawn: Coefficients, design: Design, true: IntArray) -> float:
    """The log marginal likelihood, from draws of a prior. Too few of them understate it."""
    parts = (
        drawn[at].probabilities(design)
        for at in conditional.batches(len(drawn), design.offset.size)
    )
    by_draw = [np.log(part[np.arange(len(true)), true] + 1e-30).sum(axis=0) for part in parts]
    return float(logsumexp(np.concatenate(by_draw), b=1 / len(drawn)))


def _mixed_slowly(posterior: xr.Dataset) -> bool:
    # Whoever asks for so few draws wants a quick answer.
    if posterior.sizes["chain"] * posterior.sizes["draw"] < GOOD_ESS:
        return False
    ess, rhat = ess_and_rhat(posterior["weights"])
    return bool((ess < LEAST_ESS).any() or (rhat > MOST_RHAT).any())


def _even_normals(size: int) -> FloatArray:
    return np.asarray(ndtri((np.arange(size) + 0.5) / size))


def _padded(size: int, least: int) -> int:
    return max(least, 1 << (size - 1).bit_length())


def _pad(values: NDArray[Any], length: int) -> NDArray[Any]:
    return np.pad(values, [(0, length - len(values)), *[(0, 0)] * (values.ndim - 1)])


def _as_data(values: NDArray[Any]) -> NDArray[Any]:
    return np.ascontiguousarray(values, dtype=np.float64 if values.dtype.kind == "f" else np.int32)
