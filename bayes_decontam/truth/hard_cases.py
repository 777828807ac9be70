"""The truth model on one data set: the true classes when errors may depend on the row."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import xarray as xr
from scipy import special

from bayes_decontam._base.arrays import BoolArray, FloatArray, IntArray
from bayes_decontam._base.grouping import summing
from bayes_decontam._base.verdicts import Verdict
from bayes_decontam.data import UNVERIFIED, Data
from bayes_decontam.estimate.wrong_counts import at_rates, shared_error
from bayes_decontam.model import truth_prior
from bayes_decontam.sampling.diagnostics import convergence_verdict
from bayes_decontam.sampling.draws import Diagonals, Draws, thinning
from bayes_decontam.sampling.inference import Sampling
from bayes_decontam.truth import logit
from bayes_decontam.truth.coefficients import CoefficientPrior, Coefficients
from bayes_decontam.truth.evidence import Evidence, chance_wrong, signals
from bayes_decontam.truth.strata import Beliefs, Strata
from bayes_decontam.truth.terms import Terms

_REFERENCE_ITEMS, _MOST_REFERENCE_ITEMS = 600, 2000
# So many items stand for all the rows, which moves a share by a tenth of its uncertainty or less.
_IMPUTED_ITEMS, _ITEMS_PER_SLICE = 3000, 200
# An item's shortlist stands for its stratum's too, so there the strata are finer.
_LISTED_ITEMS = 10_000
_MOST_SLIDES_DIRECTIONS = 16
# Three answers a row, the label included, say who errs if the errors are independent.
_IDENTIFYING_VOTES = 2
# The prior chance that the labels are wrong wherever a classifier says so: for one, and for all.
_VINDICATED, _ANY_VINDICATED = 0.125, 0.3


class HardCases:
    """Nothing is sampled until it is needed, and NUTS runs only if rows are verified."""

    def __init__(
        self,
        data: Data,
        evidence: Evidence,
        slides: Draws | Diagonals | None,
        pure: BoolArray,
        sampling: Sampling,
        progressbar: bool = False,
    ) -> None:
        self.evidence, self.terms = evidence, Terms(data, evidence, pure)
        self.data, self._slides, self._pure = data, slides, pure
        self._sampling, self._progressbar = sampling, progressbar
        self._checked = np.flatnonzero(evidence.verified != UNVERIFIED)

    @cached_property
    def prior(self) -> CoefficientPrior:
        """The learnt prior, for this evidence."""
        learnt, items = truth_prior.learnt(), self.evidence
        by_kind = signals(self.data, self._pure, items.shortlist)
        reference = self._strata([], _REFERENCE_ITEMS)
        sizes = reference.sizes * ~self._pure[items.given[reference.first]] + 1e-12
        first = reference.first
        if items.shortlist is not None:
            # So that the sample below is spread over the degrees of doubt, and not over the labels.
            order = np.lexsort((items.rank[first], (items.given != items.top)[first]))
            first, sizes = first[order], sizes[order]
        if len(first) > _MOST_REFERENCE_ITEMS:
            # Many classes make many cells, of which a sample by size will do.
            marks = (np.arange(_REFERENCE_ITEMS) + 0.5) * sizes.sum() / _REFERENCE_ITEMS
            first, sizes = first[np.searchsorted(np.cumsum(sizes), marks)], np.ones(len(marks))
        voted = items.votes is not None and (
            items.votes.table.nnz >= _IDENTIFYING_VOTES * len(items.given)
        )
        fitted = (self._slides is not None or voted) and not self.data.new_classes
        return CoefficientPrior(
            *learnt.weights(list(by_kind)),
            log_scale=learnt.scales(list(by_kind)),
            rate_quantiles=learnt.rate_quantiles(by_kind),
            family=self.terms.family,
            slides_chance=truth_prior.SLIDES_CHANCE * fitted,
            slides_root=self._slides_root(),
            reference=self.terms.design(first),
            reference_sizes=sizes / sizes.sum(),
        )

    def _slides_root(self) -> FloatArray:
        """How unsure the class-conditional model leaves the labels' log odds and the sharpness."""
        items, n_classes = self.evidence, len(self._pure)
        n_directions = min(n_classes + 1, _MOST_SLIDES_DIRECTIONS)
        wrong = chance_wrong(items.after, items.column(items.given))
        rows = np.bincount(items.given, items.sizes, n_classes)
        variance = np.bincount(items.given, items.sizes * wrong * (1 - wrong), n_classes) + 0.25
        if items.shortlist is not None:
            # So many labels' own errors cancel, which leaves what they share.
            rate = 0.0 if self._slides is None else (self._slides.contamination @ rows).var()
            shared = np.sqrt(rate / variance.sum() ** 2 + 0.05 * (self._slides is None))
            return np.append(np.full(n_classes, shared), 0)[:, None]
        if not isinstance(self._slides, Draws):
            # Votes fix a label's rate about as well as a few of its doubtful rows would.
            by_label = np.eye(n_classes, n_directions) * np.sqrt(0.05 + 3 / variance[:, None])
            return np.pad(by_label, ((0, 1), (0, 0)))
        right = np.diagonal(self._slides.pi, axis1=1, axis2=2)
        response = np.maximum(variance / (rows + 1), right.std(axis=0) / 2)
        # More noise goes with sharper classes, which take a part of the shift in the rate.
        sharpness = _sharpness(self._slides, self.data.counts.sum(axis=2))[:, None]
        own = np.arange(len(wrong)), items.given
        logs = np.log(items.before + 0.02 / n_classes)
        gain = items.sizes * items.after[own] * (logs[own] - (items.after * logs).sum(axis=1))
        gain = np.bincount(items.given, gain, n_classes) / (rows + 1)
        shift = np.hstack([(right - right.mean(axis=0) - sharpness * gain) / response, sharpness])
        values, vectors = np.linalg.eigh(shift.T @ shift / len(shift))
        return np.asarray((vectors * np.sqrt(np.maximum(values, 0)))[:, -n_directions:])

    @cached_property
    def _drawn(self) -> tuple[Coefficients, dict[str, xr.Dataset]]:
        draws, chains = self._sampling.draws, self._sampling.chains
        rng = np.random.default_rng([self._sampling.seed, 1])
        if not len(self._checked):
            drawn = self.prior.draw(draws * chains, rng)
            if self.evidence.classifiers:
                drawn = self.prior.with_vindicated(drawn, *self._dissent(), rng)
            return drawn, {}
        return self.prior.posterior(
            self.terms.design(self._checked),
            self.evidence.column(self.evidence.verified[self._checked], self._checked),
            draws=draws,
            chains=chains,
            rng=rng,
            progressbar=self._progressbar,
        )

    def _dissent(self) -> tuple[FloatArray, FloatArray]:
        """Each classifier's chance of being vindicated, and how often it leaves the labels."""
        items, shares = self.evidence, self.data.label_counts / self.data.label_counts.sum()
        sizes = items.sizes * ~self._pure[items.given] + 1e-12
        predicted = np.array([each.predicted for each in items.classifiers])
        rates, dissent = ((predicted != k) @ sizes / sizes.sum() for k in (items.given, items.top))
        # One that knows the truth agrees with the labels clearly more often than by chance.
        by_chance = 1 - np.append(shares, 0).take(predicted, mode="clip").mean(axis=1)
        credible = np.clip((1 - rates / (by_chance + 1e-12) - 0.02) / 0.1, 0, 1)
        # What one shares with the evidence, the rest of the prior has weighed already.
        own = np.minimum(2 * dissent / (rates + 1e-12), 1) ** 2
        if len(own) > 1:
            # However little rivals differ, one of them may be right where they do.
            own /= np.clip(own.sum(), 1e-12, 1)
        chances = _VINDICATED * credible * own
        return chances / max(chances.sum() / _ANY_VINDICATED, 1), rates

    @property
    def sampled(self) -> dict[str, xr.Dataset]:
        """The sampler's groups; none while nothing is verified."""
        return self._drawn[1]

    def verdicts(self, *derived: xr.DataArray) -> list[Verdict]:
        """Whether this model's own chains converged, if it has any, also in what they gave."""
        if not self.sampled:
            return []
        watched = self.sampled["posterior"][["weights"]].isel(term=slice(2, None))
        idata = xr.DataTree.from_dict(self.sampled | {"posterior": watched})
        for each in derived:
            if each.sizes["draw"] == watched.sizes["draw"]:
                idata["posterior"][str(each.name)] = each
        verdict = convergence_verdict(idata, map(str, idata["posterior"].data_vars))
        return [replace(verdict, name="truth_convergence")]

    @cached_property
    def typical(self) -> Coefficients:
        """Central coefficients, as one draw."""
        return self._drawn[0].mean() if len(self._checked) else self.prior.typical()

    def typical_rows(self) -> FloatArray:
        """P(true class | item) at central coefficients, with shape (items, true)."""
        probabilities = np.empty((len(self.evidence.given), self.terms.n_columns), dtype=np.float32)
        for at in logit.batches(*probabilities.shape):
            probabilities[at] = self.typical.probabilities(self.terms.design(at))[..., 0]
        return probabilities

    def beliefs(self, keys: list[IntArray], most_draws: int) -> Beliefs:
        """The probabilities in each draw, by strata that keep these keys apart."""
        items, chains = self.evidence, self._sampling.chains
        strata = self._imputed_strata(keys)
        design = self.terms.design(strata.first)
        drawn = self._drawn[0][thinning(len(self._drawn[0]), chains, most_draws)]
        return Beliefs(
            strata,
            self.typical.probabilities(design)[..., 0],
            self.typical_rows,
            lambda at: drawn[at].probabilities(design),
            len(drawn),
            chains,
            self.data.design_effect,
            shortlist=items.shortlist,
        )

    def beliefs_at(
        self, rates: FloatArray, keys: list[IntArray], rng: np.random.Generator
    ) -> Beliefs:
        """Class-conditional beliefs on shortlists: the evidence as it is, at each noise rate."""
        items, strata = self.evidence, self._imputed_strata(keys)
        # The strata do not sort by this evidence, so a mean stands for each, and not one row.
        typical = summing(strata.member, len(strata.first), items.sizes + 1e-9) @ items.informed
        typical = (typical / typical.sum(axis=1, keepdims=True)).astype(np.float32)
        typical *= items.informed[strata.first] > 0
        predicted = [items.column(each.predicted)[strata.first] for each in items.classifiers]

        def draw(at: slice) -> FloatArray:
            tilted = np.repeat(typical[..., None], len(rates[at]), axis=2)
            # The tilt towards each classifier was fitted once, and not to this draw.
            for column in predicted:
                tilted[np.arange(len(column)), column] *= shared_error(tilted.shape[2:], rng)
            by_label = shared_error((len(self._pure), tilted.shape[2]), rng)
            tilted[:, 0] *= by_label[items.given[strata.first]]
            return at_rates(tilted, 0 * strata.first, strata.sizes, rates[at])

        return Beliefs(
            strata,
            typical,
            items.informed.copy,
            draw,
            len(rates),
            self._sampling.chains,
            self.data.design_effect,
            shortlist=items.shortlist,
        )

    def _imputed_strata(self, keys: list[IntArray]) -> Strata:
        items, wanted = self.evidence, _IMPUTED_ITEMS
        if self.data.slices is not None and items.slice is not None:
            keys = [*keys, items.slice]
            wanted = max(wanted, _ITEMS_PER_SLICE * len(self.data.slices))
        keys = [*keys, items.top, *(key for each in items.classifiers for key in each.likeness())]
        if items.shortlist is not None:
            keys, wanted = [*keys, items.column(items.top)], max(wanted, _LISTED_ITEMS)
        return self._strata(keys, wanted)

    def _strata(self, keys: list[IntArray], wanted: int) -> Strata:
        items = self.evidence
        keys = [items.given, items.given != items.top, *keys]
        # Cells differ too much in size for one to stand for another.
        run = 1 if items.by_cell else -(-len(items.given) // wanted)
        along = items.rank
        if items.weight is not None:
            keys.append(np.searchsorted((0.5, 1, 2, 4), items.weight))
        if items.group is not None:
            along = np.round(along) + items.group / (items.group.max() + 1)
        alike = items.labels_alone and items.group is None and not items.classifiers
        return Strata.collect(
            keys,
            np.where(items.verified == UNVERIFIED, UNVERIFIED, items.column(items.verified)),
            items.sizes,
            self.terms.n_columns,
            along=None if alike else along,
            run=run,
        )


def _sharpness(slides: Draws, cell_sizes: IntArray) -> FloatArray:
    """By draw, the share by which the doubtful cells' log odds exceed those of the mean."""
    mean = np.clip(slides.impurity.mean(axis=0), 1e-9, 1 - 1e-9)
    odds = special.logit(mean)
    weights = cell_sizes * mean * (1 - mean) * odds
    drawn = special.logit(np.clip(slides.impurity, 1e-4, 1 - 1e-4))
    slope = np.tensordot(drawn, weights) / (np.sum(weights * odds) + 1)
    return np.asarray(slope - slope.mean())
