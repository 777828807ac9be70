"""The one route to P(true class | row), under either noise model."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import xarray as xr

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam._base.limits import check_matrix
from bayes_decontam._base.verdicts import InputError, Verdict, require_one_of
from bayes_decontam.data import Data
from bayes_decontam.estimate.flows import Flows
from bayes_decontam.estimate.wrong_counts import at_rates
from bayes_decontam.model.assumptions import ASSUMPTIONS, Assumptions, NoiseModel
from bayes_decontam.sampling.agreement import flows_of
from bayes_decontam.sampling.draws import Diagonals, Draws, thinning
from bayes_decontam.sampling.inference import Sampling
from bayes_decontam.sampling.quantities import as_diagonals, as_draws
from bayes_decontam.truth import class_conditional, evidence
from bayes_decontam.truth.classifiers import Classifier, classifiers_of, distinct
from bayes_decontam.truth.hard_cases import HardCases
from bayes_decontam.truth.strata import Beliefs

_AVERAGED_DRAWS = 400


@dataclass(frozen=True, eq=False, repr=False)
class TrueClasses:
    """What a fit holds about the true classes. All that follows from them is computed from this.

    Attributes
    ----------
    data, assumptions, sampling
        As in `Fit`.
    slides : Draws or None
        The class-conditional posterior, if there were scores or features.
    progressbar : bool
        For sampling the truth model.
    diagonals : Diagonals or None
        In place of `slides`, where the classes are too many for that.
    """

    data: Data
    slides: Draws | None
    assumptions: Assumptions
    sampling: Sampling
    progressbar: bool = False
    diagonals: Diagonals | None = None
    _models: list[HardCases] = field(default_factory=list)
    _by_cell: list[HardCases] = field(default_factory=list)
    _flows: list[Flows] = field(default_factory=list)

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
        if posterior is not None and data.shortlisted:
            return cls(data, None, assumptions, sampling, progressbar, as_diagonals(posterior))
        slides = None if posterior is None else as_draws(posterior, assumptions.pure)
        return cls(data, slides, assumptions, sampling, progressbar)

    @property
    def noise(self) -> NoiseModel:
        """The noise model behind the posterior."""
        return self.assumptions.noise_for(self.data)

    @property
    def reported(self) -> dict[str, NoiseModel]:
        """The groups that a result has, and the noise model of each."""
        ranged = self.noise == "class-conditional" or not self.data.n_verified
        return {"posterior": self.noise} | ({"hard_cases": "hard-cases"} if ranged else {})

    @property
    def classifiers(self) -> list[Classifier]:
        """Those that were passed to the fit."""
        rows = self.data.rows
        return [] if rows is None else distinct(list(classifiers_of(rows).values()))

    def require_slides(self, task: str) -> Draws:
        """The class-conditional posterior, or the refusal of a task that needs one."""
        if self.diagonals is not None:
            check_matrix(len(self.data.classes), task)
        if self.slides is None:
            raise InputError(
                f"{task} needs the class-conditional model, and this fit has none, since it was "
                "made without features or scores. Fit again with one of them."
            )
        return self.slides

    def hard_cases(self, classifiers: Sequence[Classifier] | None = None) -> HardCases:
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
            model = self._model(
                evidence.of_shortlists(self.data, self._central_flows(), classifiers)
            )
        else:
            model = self._model(evidence.of_rows(self.data, self._unspent_slides, classifiers))
        # The first is the fit's own, as a rule, and the last the one in use.
        self._models[1:] = [model]
        return model

    @property
    def totals(self) -> HardCases:
        """The truth model for totals, which the cells serve unless single rows tell more."""
        rows = self.data.rows
        if rows is not None and self.data.n_verified:
            return self.hard_cases()
        telling = rows is not None and (rows.votes is not None or rows.slice is not None)
        if telling or self.data.shortlisted:
            return self.hard_cases([])
        if not self._by_cell:
            self._by_cell.append(self._model(evidence.of_cells(self.data, self._unspent_slides)))
        return self._by_cell[0]

    def _model(self, items: evidence.Evidence) -> HardCases:
        pure, slides = self.assumptions.pure, self._unspent_slides
        if self.diagonals is not None and self.data.informative:
            return HardCases(
                self.data, items, self.diagonals, pure, self.sampling, self.progressbar
            )
        return HardCases(self.data, items, slides, pure, self.sampling, self.progressbar)

    def _central_flows(self) -> Flows | None:
        if self.diagonals is None or not self.data.informative:
            return None
        if not self._flows:
            flows = flows_of(self.data, self.diagonals.agreement, self.diagonals.impurity)
            rows, rate = self.data.require_rows("Finding flows"), self.rates.mean(keepdims=True)
            after = at_rates(flows.after[..., None], 0 * rows.given, rows.sizes, rate)
            self._flows.append(replace(flows, after=after[..., 0]))
        return self._flows[0]

    @property
    def rates(self) -> FloatArray:
        """The class-conditional noise rate in each draw."""
        drawn = self.diagonals or self.require_slides("Class-conditional noise")
        return np.average(drawn.contamination, axis=1, weights=self.data.label_counts)

    @property
    def _unspent_slides(self) -> Draws | None:
        """The slides' posterior, unless it is the prior or has counted the verified rows."""
        spent = self.data.n_verified and self.noise == "class-conditional"
        return self.slides if self.data.informative and not spent else None

    def beliefs(
        self,
        noise: NoiseModel,
        most_draws: int,
        rng: np.random.Generator,
        *,
        classifiers: Sequence[Classifier] | None = None,
        keys: Sequence[IntArray] = (),
    ) -> Beliefs:
        """The probabilities in each draw. The strata keep slices, predictions and keys apart."""
        require_one_of("noise", noise, ASSUMPTIONS)
        if noise == "hard-cases":
            model = self.totals if self.data.rows is None else self.hard_cases(classifiers)
            return model.beliefs(list(keys), most_draws)
        if self.diagonals is not None:
            rates = self.rates[thinning(len(self.diagonals), self.sampling.chains, most_draws)]
            return self.hard_cases(classifiers).beliefs_at(rates, list(keys), rng)
        slides = self.require_slides("Class-conditional noise").thinned(most_draws)
        told = self.classifiers if classifiers is None else distinct(list(classifiers))
        return class_conditional.beliefs(self.data, slides, told, keys, rng)

    def probabilities(self, noise: NoiseModel) -> FloatArray:
        """The posterior mean of P(true class | row), (rows, true). Verified rows are certain."""
        rows = self.data.require_rows("Finding wrong labels")
        if noise == "class-conditional" and self.diagonals is not None:
            found = self.hard_cases().evidence.informed
        elif noise == "class-conditional":
            slides = self.require_slides("Class-conditional noise")
            found = class_conditional.RowModel(self.data, slides, self.classifiers).all_rows()[1]
        elif self.data.n_verified:
            found = self.hard_cases().beliefs([], _AVERAGED_DRAWS).mean()
        else:
            found = self.hard_cases().typical_rows()
        if self.data.shortlisted and (shortlist := self.hard_cases().evidence.shortlist):
            found = shortlist.spread(found)
        checked = np.flatnonzero(rows.verified >= 0)
        found[checked] = 0
        found[checked, rows.verified[checked]] = 1
        return found

    def verdicts(self, classifiers: Sequence[Classifier]) -> list[Verdict]:
        """What a result that rests on these classifiers' truth model must pass on."""
        return self.hard_cases(classifiers).verdicts()

    def showing_progress(self, progressbar: bool) -> "TrueClasses":
        """The same, with the models that were sampled already."""
        return replace(self, progressbar=progressbar)
