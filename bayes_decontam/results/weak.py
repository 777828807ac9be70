"""What the results of crowds and of partial labels share: a first stage, then the truth model."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import pandas as pd
import xarray as xr

from bayes_decontam._base.arrays import Seed
from bayes_decontam._base.verdicts import Verdict, count, require_one_of, warn_of_failures
from bayes_decontam.data import Data
from bayes_decontam.data.picking import Picked, with_picking
from bayes_decontam.data.verified import with_verified
from bayes_decontam.model.assumptions import ASSUMPTIONS, Assumptions, Noise, NoiseModel
from bayes_decontam.results import wording
from bayes_decontam.results.about_rows import AboutRows
from bayes_decontam.results.assembly import Groups, still_true, with_truth_model
from bayes_decontam.results.result import probability_table
from bayes_decontam.sampling.inference import Sampling
from bayes_decontam.truth import label_issues as by_row
from bayes_decontam.truth.classes import TrueClasses
from bayes_decontam.truth.totals import with_remaining

_ON_VERIFIED_ROWS = ("new_classes", "picked", "undecided", "verified_cells")


@dataclass(frozen=True, eq=False, repr=False)
class WeakFit(AboutRows):
    """A fit whose rows had no single label, and were given one by the first stage."""

    idata: xr.DataTree
    verdicts: tuple[Verdict, ...]
    data: Data
    sampling: Sampling

    # What the first stage assumes, and the name of the verdict on whether anything tests that.
    _assumed: ClassVar[str]
    _untested: ClassVar[str]

    @staticmethod
    @abstractmethod
    def _totals(truth: TrueClasses, first: Groups) -> xr.Dataset:
        """The first stage's main variables under the truth model."""

    @classmethod
    def from_sampled(
        cls,
        idata: xr.DataTree,
        verdicts: Iterable[Verdict],
        data: Data,
        sampling: Sampling,
        progressbar: bool,
        noise: Noise = "auto",
    ) -> Self:
        """Add the truth model to the first stage's groups, and warn of the checks that fail."""
        first = {name: node.to_dataset() for name, node in idata.children.items()}
        truth = _truth_of(data, sampling, "hard-cases" if noise == "auto" else noise)
        return cls._finished(truth.showing_progress(progressbar), first, verdicts, idata.attrs)

    @classmethod
    def _finished(
        cls, truth: TrueClasses, first: Groups, earlier: Iterable[Verdict], attrs: Mapping[Any, Any]
    ) -> Self:
        data, noise = truth.data, truth.assumptions.noise
        truth.assumptions.check_verified(data)
        groups, own = first, list[Verdict]()
        if noise == "hard-cases" or data.n_verified:
            groups, own = with_truth_model(first, truth, lambda each: cls._totals(each, first))
            if cls._rate_name in groups["posterior"]:
                groups["posterior"] = with_remaining(groups["posterior"], truth, cls._rate_name)
        own += [verdict for verdict in data.findings if verdict.name in _ON_VERIFIED_ROWS]
        found = {
            each.name: each for each in [*still_true(earlier), cls._on_verified_rows(data), *own]
        }
        if noise == "hard-cases":
            allowed = ["independence"] + ["identification"] * bool(data.n_verified)
            found = wording.allowed_for(found, allowed)
        idata = xr.DataTree.from_dict(groups)
        idata.attrs = {**attrs, "noise": noise}
        fit = cls(idata, tuple(found.values()), data, truth.sampling)
        vars(fit)["_truth"] = truth
        warn_of_failures(fit.verdicts)
        return fit

    @classmethod
    def _on_verified_rows(cls, data: Data) -> Verdict:
        if data.n_verified:
            message = f"The answer rests on {count(data.n_verified, 'verified row')}."
            return Verdict(cls._untested, "pass", message)
        message = f"No row is verified, so nothing tests whether {cls._assumed}."
        return Verdict(cls._untested, "note", message, "An audit plan picks rows to verify.")

    @property
    def noise(self) -> NoiseModel:
        """The noise model behind the posterior."""
        noise: NoiseModel = self.idata.attrs["noise"]
        return noise

    @cached_property
    def _truth(self) -> TrueClasses:
        return _truth_of(self.data, self.sampling, self.noise)

    def update(
        self,
        verified: Any,
        *,
        picked: Picked = "auto",
        random_seed: Seed = None,
        progressbar: bool = True,
    ) -> Self:
        """Return a new result, with these verified rows added to any before."""
        data = with_picking(with_verified(self.data, verified), picked, self.data, verified)
        sampling = self.sampling.reseeded(random_seed)
        truth = self._truth.given(data, sampling, progressbar)
        return self._finished(truth, self._first_stage, self.verdicts, self.idata.attrs)

    def sample_labels(
        self, n: int, *, noise: NoiseModel | None = None, random_seed: Seed = None
    ) -> pd.DataFrame:
        noise = noise or self.noise
        require_one_of("noise", noise, ASSUMPTIONS)
        truth = self._truth if noise == self.noise else _truth_of(self.data, self.sampling, noise)
        table = by_row.sample_labels(truth, n, self._seed(random_seed))
        if noise == "class-conditional":
            table.attrs = {"noise": noise, "assumption": self._assumed}
        return table

    def _tables(self) -> dict[str, pd.DataFrame]:
        return {"label_probabilities": probability_table(self.label_probabilities())}

    def _basis(self) -> str:
        """What the intervals rest on, as the last line of the printout."""
        n_verified = self.data.n_verified
        if self.noise == "class-conditional":
            return f"These 90% intervals assume that {self._assumed}."
        rests = (
            count(n_verified, "verified row") if n_verified else "what other data sets were like"
        )
        return f"These 90% intervals rest on {rests}, and do not assume that {self._assumed}."


def _truth_of(data: Data, sampling: Sampling, noise: NoiseModel) -> TrueClasses:
    assumptions = Assumptions.resolve(data, support="invertible")
    return TrueClasses(data, None, replace(assumptions, noise=noise), sampling)
