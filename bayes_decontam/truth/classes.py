"""The one route to P(true class | row), under either noise model."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam._base.verdicts import InputError, Verdict, require_one_of
from bayes_decontam.data import Data
from bayes_decontam.model.assumptions import ASSUMPTIONS, Assumptions, NoiseModel
from bayes_decontam.sampling.draws import Draws
from bayes_decontam.sampling.inference import Sampling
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
    """

    data: Data
    slides: Draws | None
    assumptions: Assumptions
    sampling: Sampling
    progressbar: bool = False
    _models: list[HardCases] = field(default_factory=list)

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
        if rows is not None and (rows.votes is not None or rows.slice is not None):
            return self.hard_cases([])
        return self._model(evidence.of_cells(self.data, self._unspent_slides))

    def _model(self, items: evidence.Evidence) -> HardCases:
        pure, slides = self.assumptions.pure, self._unspent_slides
        return HardCases(self.data, items, slides, pure, self.sampling, self.progressbar)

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
        slides = self.require_slides("Class-conditional noise").thinned(most_draws)
        told = self.classifiers if classifiers is None else distinct(list(classifiers))
        return class_conditional.beliefs(self.data, slides, told, keys, rng)

    def probabilities(self, noise: NoiseModel) -> FloatArray:
        """The posterior mean of P(true class | row), (rows, true). Verified rows are certain."""
        rows = self.data.require_rows("Finding wrong labels")
        if noise == "class-conditional":
            slides = self.require_slides("Class-conditional noise")
            found = class_conditional.RowModel(self.data, slides, self.classifiers).all_rows()[1]
        elif self.data.n_verified:
            found = self.hard_cases().beliefs([], _AVERAGED_DRAWS).mean()
        else:
            found = self.hard_cases().typical_rows()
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
