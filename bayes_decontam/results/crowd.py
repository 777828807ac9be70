"""The result of a crowd."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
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
from bayes_decontam.results.result import probability_table
from bayes_decontam.results.summary import select, summarise_with_range
from bayes_decontam.sampling.inference import Sampling
from bayes_decontam.sampling.quantities import DRAW_DIMS
from bayes_decontam.truth.annotators import annotator_totals
from bayes_decontam.truth.classes import TrueClasses

_ANNOTATORS_PRINTED = 5
_OF_ONE_MODEL = ("majority_noise_rate", "firing")
_SHARED_ERRORS = Verdict(
    "shared_errors",
    "note",
    "No row is verified, so nothing tests whether annotators share mistakes. The range allows for "
    "that; the rows' probabilities do not, and on real crowds they are too confident.",
    "An audit plan picks rows to verify.",
)


@dataclass(frozen=True, eq=False, repr=False)
class CrowdFit(AboutRows):
    """The result of `decontaminate_crowd`.

    In `label_issues` and audits, a row's label is its majority answer. `sample_labels`, `evaluate`
    and `compare` allow for shared mistakes whether or not rows are verified.

    Attributes
    ----------
    idata : xarray.DataTree
        Its posterior holds ``theta[annotator, true, given]``, which is P(answer | true class);
        ``typical_theta[true, given]``, about which the annotators vary; ``prevalence[true]``;
        ``accuracy[annotator]``, the chance of a right answer; ``noise_rate``, the share of all
        answers that is wrong; and for rules ``firing[rule, true]``. ``hard_cases`` holds the
        range of all but ``firing``, and ``majority_noise_rate``. Once rows are verified it becomes
        the posterior, and the crowd model moves to ``class_conditional``. ``constant_data`` holds
        each annotator's number of ``answers``.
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
        groups = {name: node.to_dataset() for name, node in idata.children.items()}
        groups["posterior"] = groups.pop("class_conditional", groups["posterior"])
        truth = _truth_of(data, sampling).showing_progress(progressbar)
        groups["hard_cases"] = totals = annotator_totals(truth)
        found = {verdict.name: verdict for verdict in verdicts}
        if data.n_verified:
            sampled = truth.totals.sampled
            groups |= {"truth": sampled["posterior"], "truth_sample_stats": sampled["sample_stats"]}
            groups["class_conditional"] = groups["posterior"]
            groups["posterior"] = groups.pop("hard_cases")
            message = f"{data.n_verified:,} verified rows measure the mistakes that are shared."
            new = [Verdict(_SHARED_ERRORS.name, "pass", message)]
            new += truth.totals.verdicts(totals["noise_rate"])
            new += [verdict for verdict in data.findings if verdict.name == "new_classes"]
            found = wording.overruled(found, ("independence", "identification"))
        else:
            new = [_SHARED_ERRORS]
        found |= {verdict.name: verdict for verdict in new}
        tree = xr.DataTree.from_dict(groups)
        tree.attrs = dict(idata.attrs)
        fit = cls(tree, tuple(found.values()), data, sampling)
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
        fit = self.from_sampled(self.idata, self.verdicts, data, sampling, progressbar)
        warn_of_failures(fit.verdicts)
        return fit

    def summary(
        self, ci_prob: float = 0.9, *, var_names: Sequence[str] | str | None = None
    ) -> pd.DataFrame:
        """Tabulate the posterior beside the range, with the columns of `Fit.summary`.

        ``majority_noise_rate`` is always from the truth model, and ``firing`` from the crowd model.
        """
        posterior = self._posterior
        other = self.idata["class_conditional" if self.data.n_verified else "hard_cases"]
        # The two models may differ in their draws and classes, so each variable has its own table.
        homes = {n: g for g in (other.to_dataset(), posterior) for n in _OF_ONE_MODEL if n in g}
        offered = [*self._main_variables, "theta", *homes]
        names = [var_names] if isinstance(var_names, str) else var_names or self._main_variables
        chosen = (select(homes.get(name, posterior), name, offered) for name in names)
        return pd.concat([summarise_with_range(each, self._range, ci_prob) for each in chosen])

    @property
    def _range(self) -> xr.Dataset:
        return self._posterior if self.data.n_verified else self.idata["hard_cases"].to_dataset()

    @property
    def _main_variables(self) -> list[str]:
        return ["noise_rate", "prevalence", "typical_theta", "accuracy"]

    def _tables(self) -> dict[str, pd.DataFrame]:
        return {"label_probabilities": probability_table(self.label_probabilities())}

    def _describe(self) -> list[str]:
        counts = self.idata["constant_data"].to_dataset()["answers"].to_numpy()
        wide, n_verified = self._range, self.data.n_verified
        basis = f"given {n_verified:,} verified rows" if n_verified else "with no row verified"
        lines = [
            f"Crowd: {counts.sum():,} answers from {len(counts):,} annotators on "
            f"{self.data.counts.sum():,} rows, {len(self.classes)} classes.",
            f"Wrong answers: {wording.percent_range(wide['noise_rate'])}, {basis}.",
            f"Rows whose majority is wrong: {wording.percent_range(wide['majority_noise_rate'])}.",
            *wording.next_step(self, wide["majority_noise_rate"]),
        ]
        if not n_verified:
            narrow = wording.share_in_words(self._posterior["noise_rate"])
            lines.append(f"If annotators err independently, which is untested: {narrow} wrong.")
        accuracy, shares = (wide[name] for name in ("accuracy", "prevalence"))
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
