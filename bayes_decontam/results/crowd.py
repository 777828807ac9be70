"""The result of a crowd."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_decontam._base.arrays import Seed
from bayes_decontam._base.verdicts import Verdict, warn_of_failures
from bayes_decontam.data import Data
from bayes_decontam.data.additions import with_verified
from bayes_decontam.model.assumptions import Assumptions
from bayes_decontam.results import wording
from bayes_decontam.results.about_rows import AboutRows
from bayes_decontam.results.assembly import Groups, with_truth_model
from bayes_decontam.results.result import probability_table
from bayes_decontam.results.summary import select, summarise
from bayes_decontam.sampling.inference import Sampling
from bayes_decontam.sampling.quantities import DRAW_DIMS
from bayes_decontam.truth.annotators import annotator_totals
from bayes_decontam.truth.classes import TrueClasses

_ANNOTATORS_PRINTED = 5
_SHARED_ERRORS = Verdict(
    "shared_errors",
    "note",
    "No row is verified, so nothing tests whether annotators share mistakes. The answer allows for "
    "that, by what other crowds were like.",
    "An audit plan picks rows to verify.",
)


@dataclass(frozen=True, eq=False, repr=False)
class CrowdFit(AboutRows):
    """The result of `decontaminate_crowd`.

    In `label_issues` and audits, a row's label is its majority answer.

    Attributes
    ----------
    idata : xarray.DataTree
        Its posterior holds ``theta[annotator, true, given]``, which is P(answer | true class);
        ``typical_theta[true, given]``, about which the annotators vary; ``prevalence[true]``;
        ``accuracy[annotator]``, the chance of a right answer; ``noise_rate``, the share of all
        answers that is wrong; and for rules ``firing[rule, true]``. It allows for mistakes that
        annotators share, and adds ``majority_noise_rate``. The group ``class_conditional`` holds
        the crowd model, in which they err independently, and ``constant_data`` each annotator's
        number of ``answers``.
    """

    idata: xr.DataTree
    verdicts: tuple[Verdict, ...]
    data: Data
    sampling: Sampling

    _made_by = "decontaminate_crowd"
    _title = "Crowd"

    @classmethod
    def from_sampled(
        cls,
        idata: xr.DataTree,
        verdicts: Iterable[Verdict],
        data: Data,
        sampling: Sampling,
        progressbar: bool,
    ) -> CrowdFit:
        """Add the truth model to the crowd model's groups and verdicts."""
        first = {name: node.to_dataset() for name, node in idata.children.items()}
        truth = _truth_of(data, sampling).showing_progress(progressbar)
        return cls._finished(truth, first, verdicts, idata.attrs)

    @classmethod
    def _finished(
        cls, truth: TrueClasses, first: Groups, earlier: Iterable[Verdict], attrs: Mapping[Any, Any]
    ) -> CrowdFit:
        data, shared = truth.data, _SHARED_ERRORS
        groups, new = with_truth_model(first, truth, annotator_totals)
        if data.n_verified:
            message = f"{data.n_verified:,} verified rows measure the mistakes that are shared."
            shared = Verdict(shared.name, "pass", message)
        new += [verdict for verdict in data.findings if verdict.name == "new_classes"]
        found = {verdict.name: verdict for verdict in [*earlier, shared, *new]}
        if data.n_verified:
            found = wording.allowed_for(found, ("independence", "identification"))
        tree = xr.DataTree.from_dict(groups)
        tree.attrs = dict(attrs)
        fit = cls(tree, tuple(found.values()), data, truth.sampling)
        vars(fit)["_truth"] = truth
        return fit

    @cached_property
    def _truth(self) -> TrueClasses:
        return _truth_of(self.data, self.sampling)

    def update(
        self, verified: Any, *, random_seed: Seed = None, progressbar: bool = True
    ) -> CrowdFit:
        """Return a new result, with these verified rows added to any before."""
        data, sampling = with_verified(self.data, verified), self.sampling.reseeded(random_seed)
        truth = self._truth.given(data, sampling, progressbar)
        fit = self._finished(truth, self._first_stage, self.verdicts, self.idata.attrs)
        warn_of_failures(fit.verdicts)
        return fit

    def summary(
        self, ci_prob: float = 0.9, *, var_names: Sequence[str] | str | None = None
    ) -> pd.DataFrame:
        """Tabulate the posterior, as `Fit.summary` does. ``firing`` is the crowd model's."""
        posterior, first = self._posterior, self._first_stage["posterior"]
        offered = [*self._main_variables, "theta", "majority_noise_rate", *{"firing"} & {*first}]
        names = [var_names] if isinstance(var_names, str) else var_names or self._main_variables
        chosen = (select(first if n == "firing" else posterior, n, offered) for n in names)
        return pd.concat([summarise(each, ci_prob) for each in chosen])

    @property
    def _main_variables(self) -> list[str]:
        return ["noise_rate", "prevalence", "typical_theta", "accuracy"]

    def _tables(self) -> dict[str, pd.DataFrame]:
        return {"label_probabilities": probability_table(self.label_probabilities())}

    def _describe(self) -> list[str]:
        counts = self.idata["constant_data"].to_dataset()["answers"].to_numpy()
        posterior, n_verified = self._posterior, self.data.n_verified
        basis = f"given {n_verified:,} verified rows" if n_verified else "with no row verified"
        lines = [
            f"Crowd: {counts.sum():,} answers from {len(counts):,} annotators on "
            f"{self.data.counts.sum():,} rows, {len(self.classes)} classes.",
            f"Wrong answers: {wording.percent_range(posterior['noise_rate'])}, {basis}.",
            f"Rows whose majority is wrong: {wording.percent_range(posterior['majority_noise_rate'])}.",
            *wording.next_step(self, posterior["majority_noise_rate"]),
        ]
        if not n_verified:
            narrow = wording.share_in_words(self._first_stage["posterior"]["noise_rate"])
            lines.append(f"If annotators err independently, which is untested: {narrow} wrong.")
        accuracy, shares = (posterior[name] for name in ("accuracy", "prevalence"))
        worst_first = np.argsort(accuracy.mean(DRAW_DIMS).to_numpy())
        return [
            *lines,
            "Accuracy of the annotators, lowest first:",
            *wording.listed(accuracy, worst_first, _ANNOTATORS_PRINTED),
            "True class shares:",
            *wording.listed(shares, np.argsort(-shares.mean(DRAW_DIMS).to_numpy())),
            "Ranges are 90% intervals.",
        ]


def _truth_of(data: Data, sampling: Sampling) -> TrueClasses:
    assumptions = Assumptions.resolve(data, support="invertible", noise="hard-cases")
    return TrueClasses(data, None, assumptions, sampling)
