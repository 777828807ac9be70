"""The one route to P(true class | row), under either noise model."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import xarray as xr

from bayes_decontam._base.arrays import BoolArray, FloatArray, IntArray
from bayes_decontam._base.limits import check_matrix
from bayes_decontam._base.verdicts import InputError, Verdict
from bayes_decontam.data import UNVERIFIED, Data, Rows
from bayes_decontam.estimate.flows import Flows
from bayes_decontam.estimate.wrong_counts import at_rates
from bayes_decontam.model.assumptions import Assumptions, NoiseModel
from bayes_decontam.sampling.agreement import flows_of
from bayes_decontam.sampling.draws import Diagonals, Draws, FirstStage, thinning
from bayes_decontam.sampling.inference import Sampling
from bayes_decontam.sampling.quantities import as_diagonals, as_draws
from bayes_decontam.truth import class_conditional, evidence, listed
from bayes_decontam.truth.classifiers import Classifier, classifiers_of, distinct
from bayes_decontam.truth.evidence import Evidence
from bayes_decontam.truth.model import TruthModel
from bayes_decontam.truth.strata import Beliefs


@dataclass(frozen=True, eq=False, repr=False)
class TrueClasses:
    """What a fit holds about the true classes. All that follows from them is computed from this.

    Attributes
    ----------
    data, assumptions, sampling
        As in `Fit`.
    first : Draws, Diagonals or None
        The class-conditional posterior, if there were scores or features.
    progressbar : bool
        For sampling the truth model.
    first_saw_verified : bool
        Whether the verified rows were in the first stage's likelihood.
    """

    data: Data
    first: FirstStage | None
    assumptions: Assumptions
    sampling: Sampling
    progressbar: bool = False
    first_saw_verified: bool = False
    _models: list[TruthModel] = field(default_factory=list)
    _by_cell: list[TruthModel] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        data: Data,
        posterior: xr.Dataset | None,
        assumptions: Assumptions,
        sampling: Sampling,
        progressbar: bool = False,
    ) -> Self:
        """From the class-conditional posterior, if there is one."""
        first: FirstStage | None = None
        if posterior is not None:
            pure = assumptions.pure
            first = as_diagonals(posterior) if data.shortlisted else as_draws(posterior, pure)
        saw = data.n_verified > 0 and assumptions.noise_for(data) == "class-conditional"
        return cls(data, first, assumptions, sampling, progressbar, saw)

    def given(self, data: Data, sampling: Sampling, progressbar: bool = False) -> "TrueClasses":
        """The same first stage and evidence, with the verified rows of `data`."""
        other = replace(
            self, data=data, sampling=sampling, progressbar=progressbar, _models=[], _by_cell=[]
        )
        # A sample of a collection gains lines as its rows are verified.
        if data.rows.index is self.data.rows.index and data.new_classes == self.data.new_classes:
            checks: dict[str, Any] = {"verified": data.rows.verified, "checkers": data.checkers}
            known = (replace(each.evidence, **checks) for each in self._models)
            other._models.extend(map(other._model, known))
        return other

    def under(self, noise: NoiseModel) -> "TrueClasses":
        """The same evidence, read under this noise model."""
        if noise == self.noise:
            return self
        return replace(self, assumptions=replace(self.assumptions, noise=noise))

    def showing_progress(self, progressbar: bool) -> "TrueClasses":
        """The same, with the models that were sampled already."""
        return replace(self, progressbar=progressbar)

    @property
    def noise(self) -> NoiseModel:
        """The noise model behind the posterior."""
        return self.assumptions.noise_for(self.data)

    @property
    def classifiers(self) -> list[Classifier]:
        """Those that were passed to the fit."""
        return distinct(list(classifiers_of(self.data.rows).values()))

    def require_draws(self, task: str) -> Draws:
        """The class-conditional posterior, or the refusal of a task that needs one."""
        if self.first is not None:
            check_matrix(len(self.data.classes), task)
        if not isinstance(self.first, Draws):
            raise InputError(
                f"{task} needs the class-conditional model, and this fit has none, since it was "
                "made without features or scores. Fit again with one of them."
            )
        return self.first

    def model(self, classifiers: Sequence[Classifier] | None = None) -> TruthModel:
        """The truth model, given the fit's classifiers or else these."""
        if classifiers is None:
            classifiers = self.classifiers
        elif self.data.n_verified:
            # The fit's own may have picked the verified rows, so they stay in the model.
            classifiers = [*self.classifiers, *classifiers]
        classifiers = distinct(list(classifiers))
        for model in self._models:
            known = model.evidence.classifiers
            if len(known) == len(classifiers) and all(map(Classifier.equals, known, classifiers)):
                return model
        if self.data.shortlisted:
            items = evidence.of_shortlists(self.data, self._flows, classifiers)
        else:
            items = evidence.of_rows(self.data, self._draws_without_verified, classifiers)
        # The first is the fit's own, as a rule, and the last the one in use.
        self._models[1:] = [self._model(items)]
        return self._models[-1]

    @property
    def totals(self) -> TruthModel:
        """The truth model for totals, which the cells serve unless single rows tell more."""
        rows = self.data.rows
        beside = rows.votes, rows.slice, rows.candidates, rows.ratings, rows.pair, rows.failed
        telling = any(each is not None for each in beside)
        if telling or rows.predictions or self.data.n_verified or self.data.shortlisted:
            return self.model()
        if not self._by_cell:
            items = evidence.of_cells(self.data, self._draws_without_verified)
            self._by_cell.append(self._model(items))
        return self._by_cell[0]

    def _model(self, items: Evidence) -> TruthModel:
        first = self._first_without_verified
        return TruthModel(
            self.data, items, first, self.assumptions, self.sampling, self.progressbar
        )

    @property
    def _first_without_verified(self) -> FirstStage | None:
        """The first stage, unless it is only its prior or has counted the verified rows."""
        return self.first if self.data.informative and not self.first_saw_verified else None

    @property
    def _draws_without_verified(self) -> Draws | None:
        return first if isinstance(first := self._first_without_verified, Draws) else None

    @cached_property
    def _flows(self) -> Flows | None:
        if not (isinstance(self.first, Diagonals) and self.data.informative):
            return None
        flows, rows = flows_of(self.data, self.first.agreement, self.first.impurity), self.data.rows
        rate = self._rates(self.first).mean(keepdims=True)
        after = at_rates(flows.after[..., None], 0 * rows.given, rows.sizes, rate)
        return replace(flows, after=after[..., 0])

    def _rates(self, first: FirstStage) -> FloatArray:
        return np.average(first.contamination, axis=1, weights=self.data.label_counts)

    def beliefs(
        self,
        most_draws: int,
        rng: np.random.Generator,
        *,
        classifiers: Sequence[Classifier] | None = None,
        keys: Sequence[IntArray] = (),
    ) -> Beliefs:
        """The probabilities in each draw. The strata keep slices, predictions and keys apart."""
        if self.noise == "hard-cases":
            return self.model(classifiers).beliefs(keys, most_draws)
        if isinstance(first := self.first, Diagonals):
            model = self.model(classifiers)
            rates = self._rates(first)[thinning(len(first), first.chains, most_draws)]
            strata = model.strata(keys)
            return listed.beliefs(self.data, model.evidence, strata, rates, first.chains, rng)
        draws = self.require_draws("Class-conditional noise").thinned(most_draws)
        told = self.classifiers if classifiers is None else distinct(list(classifiers))
        return class_conditional.beliefs(self.data, draws, told, keys, rng)

    def probabilities(self) -> FloatArray:
        """The posterior mean of P(true class | row), with shape (rows, true)."""
        data, as_it_stands = self.data, self.assumptions.noise == "class-conditional"
        if data.rows.crowd is not None and as_it_stands and not data.n_verified:
            found = data.rows.crowd.copy()
        elif self.noise == "hard-cases":
            model = self.model()
            found = model.evidence.shortlist.spread(model.mean_rows())
        elif isinstance(self.first, Draws):
            _, found = class_conditional.RowModel(data, self.first, self.classifiers).all_rows()
        else:
            found = (items := self.model().evidence).shortlist.spread(items.informed)
        return with_known(found, data.rows, self.assumptions.pure)

    def verdicts(self, classifiers: Sequence[Classifier]) -> list[Verdict]:
        """What a result that rests on these classifiers' truth model must pass on."""
        return self.model(classifiers).verdicts() if self.noise == "hard-cases" else []


def with_known(probabilities: FloatArray, rows: Rows, pure: BoolArray) -> FloatArray:
    """Make verified rows certain, and those of pure labels, and leave only the candidates."""
    if rows.candidates is not None:
        probabilities *= rows.candidates
    known = np.where(pure[rows.given], rows.given, rows.verified)
    at = np.flatnonzero(known != UNVERIFIED)
    probabilities[at] = 0
    probabilities[at, known[at]] = 1
    return probabilities
