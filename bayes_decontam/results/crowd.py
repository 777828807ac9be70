"""The result of a crowd."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from bayes_decontam.results import wording
from bayes_decontam.results.assembly import Groups
from bayes_decontam.results.summary import select, summarise
from bayes_decontam.results.weak import WeakFit
from bayes_decontam.sampling.quantities import DRAW_DIMS
from bayes_decontam.truth.annotators import annotator_totals
from bayes_decontam.truth.classes import TrueClasses

_ANNOTATORS_PRINTED = 5


class CrowdFit(WeakFit):
    """The result of `decontaminate_crowd`.

    In `label_issues` and audits, a row's label is its majority answer.

    Attributes
    ----------
    idata : xarray.DataTree
        Its posterior holds ``theta[annotator, true, given]``, which is P(answer | true class);
        ``typical_theta[true, given]``, about which the annotators vary; ``prevalence[true]``;
        ``accuracy[annotator]``, the chance of a right answer; ``noise_rate``, the share of all
        answers that is wrong; and for rules ``firing[rule, true]``. It allows for mistakes that
        annotators share, and adds ``majority_noise_rate``. The crowd model, in which they err
        independently, is the group ``class_conditional``, unless ``noise="class-conditional"``
        makes it the posterior. ``constant_data`` holds each annotator's number of ``answers``.
    """

    _rate_name = "majority_noise_rate"
    _made_by = "decontaminate_crowd"
    _title = "Crowd"
    _assumed = "annotators err independently"
    _untested = "shared_errors"

    @staticmethod
    def _totals(truth: TrueClasses, first: Groups) -> xr.Dataset:
        return annotator_totals(truth)

    def summary(
        self, ci_prob: float = 0.9, *, var_names: Sequence[str] | str | None = None
    ) -> pd.DataFrame:
        """Tabulate the posterior, as `Fit.summary` does. ``firing`` is the crowd model's."""
        posterior, first = self._posterior, self._first_stage["posterior"]
        further = [k for k in ("majority_noise_rate", "firing") if k in (*posterior, *first)]
        offered = [*self._main_variables, "theta", *further]
        names = [var_names] if isinstance(var_names, str) else var_names or self._main_variables
        chosen = (select(first if n == "firing" else posterior, n, offered) for n in names)
        table = pd.concat([summarise(each, ci_prob) for each in chosen])
        return self._without_diagnostics_of_prior_draws(table)

    @property
    def _main_variables(self) -> list[str]:
        return ["noise_rate", "prevalence", "typical_theta", "accuracy"]

    def _describe(self) -> list[str]:
        counts = self.idata["constant_data"].to_dataset()["answers"].to_numpy()
        posterior = self._posterior
        lines = [
            f"Crowd: {counts.sum():,} answers from {len(counts):,} annotators on "
            f"{self.data.counts.sum():,} rows, {len(self.classes)} classes.",
            f"Wrong answers: {wording.percent_range(posterior['noise_rate'])}.",
        ]
        if self.noise == "hard-cases":
            majority = posterior["majority_noise_rate"]
            lines.append(f"Rows whose majority is wrong: {wording.percent_range(majority)}.")
            lines += wording.on_verified_rows(self)
            lines += wording.next_step(self, majority)
        if self.noise == "hard-cases" and not self.data.n_verified:
            narrow = wording.percent_range(self._first_stage["posterior"]["noise_rate"])
            lines.append(
                f'If you know that {self._assumed}, noise="class-conditional" gives {narrow} '
                "wrong answers."
            )
        accuracy, shares = (posterior[name] for name in ("accuracy", "prevalence"))
        worst_first = np.argsort(accuracy.mean(DRAW_DIMS).to_numpy())
        return [
            *lines,
            "Accuracy of the annotators, lowest first:",
            *wording.listed(accuracy, worst_first, _ANNOTATORS_PRINTED),
            "True class shares:",
            *wording.listed(shares, np.argsort(-shares.mean(DRAW_DIMS).to_numpy())),
            self._basis(),
        ]
