"""The truth model on one data set: the true classes when errors may depend on the row."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import xarray as xr

from bayes_decontam._base.arrays import FloatArray, IntArray, normalise
from bayes_decontam._base.grouping import summing
from bayes_decontam._base.verdicts import InputError, Verdict
from bayes_decontam.data import UNVERIFIED, Data
from bayes_decontam.model.assumptions import Assumptions
from bayes_decontam.model.checkers import errors_of
from bayes_decontam.model.coefficients import CLASS_CONDITIONAL, NUMPY
from bayes_decontam.sampling.diagnostics import convergence_verdict
from bayes_decontam.sampling.draws import FirstStage, thinning
from bayes_decontam.sampling.inference import Sampling
from bayes_decontam.sampling.quantities import by_chain
from bayes_decontam.truth import inference, logit
from bayes_decontam.truth.design import Coefficients, Term, Terms
from bayes_decontam.truth.evidence import Evidence, chance_wrong
from bayes_decontam.truth.prior import Free, Prior
from bayes_decontam.truth.readings import ONLY_SUSPECTS, Reading, only_suspects, readings_of
from bayes_decontam.truth.strata import Beliefs, Strata
from bayes_decontam.truth.terms import terms_for

if TYPE_CHECKING:
    import pymc as pm

# So many items stand for all the rows, which moves a share by a tenth of its uncertainty or less.
_IMPUTED_ITEMS, _ITEMS_PER_SLICE = 3000, 200
# An item's shortlist stands for its stratum's too, so there the strata are finer.
_LISTED_ITEMS = 10_000
# A row's probabilities are a mean over all draws, or over as many as its columns allow.
_AVERAGED_ENTRIES, _FEWEST_AVERAGED = 6000, 200


class Drawn(NamedTuple):
    """The draws: as coefficients, and as groups for ArviZ. NUTS adds its `sample_stats`."""

    coefficients: Coefficients
    rates: FloatArray
    parameters: xr.Dataset
    log_prior: xr.Dataset
    sample_stats: xr.Dataset | None


class TruthModel:
    """Nothing is sampled until it is needed, and NUTS runs only if rows are verified."""

    def __init__(
        self,
        data: Data,
        evidence: Evidence,
        first: FirstStage | None,
        assumptions: Assumptions,
        sampling: Sampling,
        progressbar: bool = False,
    ) -> None:
        self.data, self.evidence = data, evidence
        self.terms = Terms(terms_for(data, evidence), assumptions.pure)
        self.prior = Prior(data, evidence, self.terms, first, assumptions)
        self.checked = evidence.checked
        self.readings = readings_of(data, evidence)
        self._sampling, self._progressbar = sampling, progressbar

    def __reduce__(self) -> tuple[Any, ...]:
        """The terms are closures, so a pickle holds what they are made from, and any draws."""
        inputs = self.data, self.evidence, self.prior.first, self.prior.assumptions, self._sampling
        return TruthModel, inputs, {"drawn": self.drawn} if "drawn" in vars(self) else None

    @cached_property
    def drawn(self) -> Drawn:
        """The posterior, which is the prior while nothing is verified."""
        sampling, rng = self._sampling, np.random.default_rng([self._sampling.seed, 1])
        (free, stats), *others = (self._given(each, rng) for each in self.readings)
        # Each draw is from one of the readings, so that the interval spans them all.
        chances = normalise(np.array([each.weight for each in self.readings]))
        reading = rng.choice(len(chances), sampling.draws * sampling.chains, p=chances)
        for number, (own, own_stats) in enumerate(others, 1):
            free = {name: np.where(reading == number, own[name], free[name]) for name in free}
            if stats is not None and own_stats is not None:
                stats = stats.where(reading.reshape(sampling.chains, -1) != number, own_stats)
        coefficients, shape = self.prior.coefficients(free)
        parameters = {
            "weights": (("term",), shape.weights.T),
            "departure": ((), 1.0 * (free["scenario"][0] != CLASS_CONDITIONAL)),
            "effect_scale": (("family",), shape.effect_scale.T),
        }
        log_prior = {name: ((), each) for name, each in self.prior.log_density(free).items()}
        named = by_chain(parameters, sampling.chains, self._coords(self.terms))
        return Drawn(coefficients, free["rate"], named, by_chain(log_prior, sampling.chains), stats)

    def _given(self, reading: Reading, rng: np.random.Generator) -> tuple[Free, xr.Dataset | None]:
        sampling = self._sampling
        if not len(reading.counted):
            return self.prior.draw(sampling.draws * sampling.chains, rng), None
        return inference.sample_posterior(self.prior, reading, sampling, rng, self._progressbar)

    @property
    def at_face_value(self) -> bool:
        """Whether every verified row is certain and counts, and was picked by what the fit saw."""
        if self.evidence.checkers is not None:
            return False
        (counted, by_true_class, _), *others = self.readings
        return not (others or len(by_true_class)) and len(counted) == len(self.checked)

    def _coords(self, terms: Terms) -> dict[str, Sequence[str]]:
        return {
            "term": [each.name for each in terms.weights],
            "family": [each.name for each in terms.effects],
        }

    def verdicts(self, *derived: xr.DataArray) -> list[Verdict]:
        """Whether this model's own chains converged, if it has any, also in what they gave."""
        if not len(self.checked):
            return []
        watched = self.drawn.parameters[["weights"]].isel(term=slice(1, None))
        watched = watched.assign(
            {each.name: each for each in derived if each.sizes["draw"] == watched.sizes["draw"]}
        )
        tree = xr.DataTree.from_dict(
            {"posterior": watched, "sample_stats": self.drawn.sample_stats}
        )
        verdict = convergence_verdict(tree, map(str, watched.data_vars))
        suspects = [ONLY_SUSPECTS] * only_suspects(self.evidence)
        return [replace(verdict, name="truth_convergence"), *suspects]

    @cached_property
    def typical(self) -> Coefficients:
        """Central coefficients, as one draw."""
        if len(self.checked):
            return self.drawn.coefficients.mean()
        return self.prior.centre(np.median(self.drawn.rates, axis=1, keepdims=True))

    def checker_accuracy(self) -> xr.Dataset:
        """By draw and checker, if there are several."""
        if (checkers := self.evidence.checkers) is None:
            return xr.Dataset()
        errors = errors_of(self.drawn.coefficients.checker_normal, NUMPY)
        accuracy = errors.accuracy(self.drawn.rates[0], len(self.data.true_classes))
        variables = {"checker_accuracy": (("checker",), accuracy.T)}
        return by_chain(variables, self._sampling.chains, {"checker": list(checkers.voters)})

    def typical_rows(self) -> FloatArray:
        """P(true class | item) at central coefficients, with shape (items, columns)."""
        return probabilities_at(self.typical, self.terms, self.evidence)

    def mean_rows(self) -> FloatArray:
        """The posterior mean of P(true class | item), with shape (items, columns).

        The prior's mean is swayed by its wildest draws, and ranks errors worse than its centre.
        So with nothing verified, the mean chances of an error go to the rows in the centre's order.
        """
        items, typical = self.evidence, self.typical_rows()
        label = items.column(items.given)
        doubt = chance_wrong(typical, label)
        most = max(_AVERAGED_ENTRIES // typical.shape[1], _FEWEST_AVERAGED)
        found = replace(self.beliefs([], most), by_row=lambda: typical).mean()
        if len(self.checked):
            return found
        wrong = chance_wrong(found, label)
        is_open = ~self.prior.assumptions.pure[items.given] & items.may_be_wrong
        mapped, group = wrong.copy(), self.prior.label_group[items.given]
        for number in np.unique(group[is_open]):
            at = is_open & (group == number)
            mapped[at] = _quantile_map(doubt[at], wrong[at], items.sizes[at])
        found[items.row, label] = 0
        found *= (mapped / (wrong + logit.TINY))[:, None]
        found[items.row, label] = 1 - mapped
        return found

    def beliefs(self, keys: Sequence[IntArray], most_draws: int) -> Beliefs:
        """The probabilities in each draw, by strata that keep these keys apart."""
        chains, drawn = self._sampling.chains, self.drawn.coefficients
        strata = self.strata(keys) if keys else self._plain_strata
        design = self.terms.design(self.evidence.take(strata.first))
        kept = drawn[thinning(len(drawn), chains, most_draws)]
        return Beliefs(
            strata,
            design.probabilities(self.typical)[..., 0],
            self.typical_rows,
            lambda at: design.probabilities(kept[at]),
            len(kept),
            chains,
            self.data.design_effect,
            self.evidence.shortlist,
        )

    @cached_property
    def _plain_strata(self) -> Strata:
        return self.strata([])

    @cached_property
    def _doubt(self) -> FloatArray:
        """An order of the items. Verified rows may teach a tag much that its rank does not hold."""
        if self.data.tagged and len(self.checked):
            return self.typical_rows()[:, 1].copy()
        return self.evidence.rank

    def strata(self, keys: Sequence[IntArray], *, merge_alike: bool = True) -> Strata:
        """A few thousand groups of alike items, which keep these keys apart."""
        items, wanted = self.evidence, _IMPUTED_ITEMS
        keys = [items.given, items.contested.view(np.int8), *keys]
        if self.data.slices is not None and items.slice is not None:
            keys.append(items.slice)
            wanted = max(wanted, _ITEMS_PER_SLICE * len(self.data.slices))
        keys += [items.top, *(key for each in items.classifiers for key in each.likeness())]
        if self.data.shortlisted:
            keys.append(items.column(items.top))
            wanted = max(wanted, _LISTED_ITEMS)
        if items.candidates is not None:
            keys += list(np.packbits(items.candidates, axis=1).T)
        keys += [] if items.failed is None else [items.failed.view(np.int8)]
        keys += [] if items.pair is None else list(items.pair.T)
        if items.checkers is not None:
            keys.append(np.where(np.isin(items.row, self.checked), items.row + 1, 0))
        along = self._doubt
        if items.weight is not None:
            keys.append(np.searchsorted((0.5, 1, 2, 4), items.weight))
        # Ratings tell more about a row than its group does.
        if items.group is not None and items.ratings is None:
            along = np.round(along) + items.group / (items.group.max() + 1)
        alike = items.labels_alone and items.group is None and not items.classifiers
        return Strata.collect(
            keys,
            np.where(items.verified == UNVERIFIED, UNVERIFIED, items.column(items.verified)),
            items.sizes,
            items.classes.shape[1],
            along=None if alike and merge_alike else along,
            # Cells differ too much in size for one to stand for another.
            run=1 if items.by_cell else -(-len(items.given) // wanted),
        )

    def as_pymc(self, further: Sequence[Term], rate_name: str = "noise_rate") -> "pm.Model":
        """This model with any further terms, and with its coefficients and totals by name."""
        from bayes_decontam.model.truth import truth_model

        items, classes, (reading, *others) = self.evidence, self.data.classes, self.readings
        if others:
            raise InputError(
                "This posterior spans several readings of the verified rows, each with a model of "
                "its own. The printout says what settles it, such as picked=."
            )
        own = [*self.terms.weights, *self.terms.effects, *further]
        prior = replace(self.prior, terms=Terms(own, self.prior.assumptions.pure))
        strata = self.strata([], merge_alike=False)
        judged = np.ones(len(items.given)) if items.failed is None else 1.0 * ~items.failed
        by_label, wrong = summing(items.given, len(classes), judged), items.verified != items.given
        left = strata.unverified * judged[strata.first]
        unverified = summing(items.given[strata.first], len(classes), left)
        inputs = inference.model_inputs(prior, reading, strata.first) | {
            "unverified": unverified.toarray(),
            "label_rows": by_label @ items.sizes,
            "found_wrong": by_label @ (items.sizes * (wrong & (items.verified != UNVERIFIED))),
            "design_effect": np.array([float(self.data.design_effect)]),
        }
        groups = ["other labels", *map(str, classes[prior.label_group > 0])]
        coords: dict[str, Sequence[Any]] = {dim: range(n) for dim, n in prior.sizes.items() if n}
        coords |= self._coords(prior.terms)
        coords |= {"given": list(classes), "label_group": groups}
        coords |= {"verified_row": reading.counted.tolist()} if len(reading.counted) else {}
        effects = {each.name: each.coords for each in prior.terms.effects}
        return truth_model(inference.as_data(inputs), coords, effects, rate_name)


def probabilities_at(coefficients: Coefficients, terms: Terms, items: Evidence) -> FloatArray:
    """P(true class | item) in one draw, with shape (items, columns)."""
    found = np.empty(items.classes.shape, dtype=np.float32)
    for at in logit.batches(*found.shape):
        found[at] = terms.design(items.take(at)).probabilities(coefficients)[..., 0]
    return found


def _quantile_map(order: FloatArray, values: FloatArray, sizes: FloatArray) -> FloatArray:
    """The `values`, given to the items by their `order`. Ties share, and the total is kept."""
    sizes, rising = np.maximum(sizes, sizes.mean() / 1000 + 1e-12, dtype=float), np.argsort(values)
    rank = np.unique(order, return_inverse=True)[1]
    ends, tied = (
        np.append(0, np.cumsum(each)) for each in (sizes[rising], np.bincount(rank, sizes))
    )
    totals = np.interp(tied, ends, np.append(0, np.cumsum((values * sizes)[rising])))
    return np.asarray(np.clip(np.diff(totals) / np.diff(tied), values.min(), values.max())[rank])
