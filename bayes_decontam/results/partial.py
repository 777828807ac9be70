"""The result of partial labels."""

import numpy as np
import pandas as pd
import xarray as xr

from bayes_decontam.results import wording
from bayes_decontam.results.assembly import Groups
from bayes_decontam.results.weak import WeakFit
from bayes_decontam.sampling.quantities import DRAW_DIMS
from bayes_decontam.truth.candidate_sets import set_totals
from bayes_decontam.truth.classes import TrueClasses

_SETS_PRINTED = 5


class PartialFit(WeakFit):
    """The result of `decontaminate_partial`.

    `summary` lists ``prevalence``, and the entries of ``pi`` that are not known to be 0 or 1. In
    `label_issues` and audits, a row's label is the candidate that the first stage found likeliest.

    Attributes
    ----------
    idata : xarray.DataTree
        Its posterior holds ``pi[candidate_set, true]``, which is P(true class | candidate set)
        and exactly zero outside the set, and ``prevalence[true]``. Sets are named like
        ``"{cat, dog}"``, commonest first; the last is ``"rare sets"`` if any were pooled. It
        allows for sets that depend on the features, and adds ``noise_rate``, the share of rows
        whose likeliest candidate is wrong. The model of mixtures, in which they do not, is the
        group ``class_conditional``, unless ``noise="class-conditional"`` makes it the posterior.
        ``constant_data`` holds each set's ``rows`` and ``members``.
    """

    _made_by = "decontaminate_partial"
    _title = "Partial labels"
    _assumed = "a row's candidates depend on its true class alone"
    _untested = "verified_rows"

    @staticmethod
    def _totals(truth: TrueClasses, first: Groups) -> xr.Dataset:
        return set_totals(truth, first["constant_data"]["members"])

    @property
    def _main_variables(self) -> list[str]:
        return ["prevalence", "pi"]

    def _main_summary(self, ci_prob: float) -> pd.DataFrame:
        members = self.idata["constant_data"].to_dataset()["members"].to_numpy()
        table = self._without_diagnostics_of_prior_draws(super()._main_summary(ci_prob))
        unknown = members & (members.sum(axis=1, keepdims=True) > 1)
        return table[np.append(np.ones(members.shape[1], dtype=bool), unknown)]

    def _describe(self) -> list[str]:
        sets, posterior = self.idata["constant_data"].to_dataset(), self._posterior
        rows, members = sets["rows"].to_numpy(), sets["members"].to_numpy()
        lines = [f"Partial labels: {rows.sum():,} rows, {members.shape[1]} classes."]
        if "noise_rate" in posterior:
            rate = posterior["noise_rate"]
            lines.append(f"Rows whose likeliest candidate is wrong: {wording.percent_range(rate)}.")
            lines += wording.on_verified_rows(self)
            lines += wording.next_step(self, rate) if self.noise == "hard-cases" else []
        else:
            right = np.average(self.label_probabilities().max(axis=1), weights=self.data.rows.sizes)
            lines.append(f"The likeliest candidate should be right for {right:.1%} of the rows.")
        lines.append("Largest class in the commonest sets:")
        for at in np.flatnonzero(members.sum(axis=1) > 1)[:_SETS_PRINTED]:
            mixture = posterior["pi"].isel(candidate_set=at)
            top = mixture.isel(true=int(mixture.mean(DRAW_DIMS).to_numpy().argmax()))
            name, top_name = top["candidate_set"].item(), top["true"].item()
            share = wording.share_in_words(top)
            lines.append(f"  {name}, {rows[at]:,} rows: {top_name} at {share}")
        shares = posterior["prevalence"]
        return [
            *lines,
            "True class shares:",
            *wording.listed(shares, np.argsort(-shares.mean(DRAW_DIMS).to_numpy())),
            self._basis(),
        ]
