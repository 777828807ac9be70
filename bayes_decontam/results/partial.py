"""The result of partial labels."""

import numpy as np
import pandas as pd

from bayes_decontam.results.result import RowClasses
from bayes_decontam.results.wording import listed, share_in_words
from bayes_decontam.sampling.quantities import DRAW_DIMS

_DOUBT = 0.9
_SETS_PRINTED = 5


class PartialFit(RowClasses):
    """The result of `decontaminate_partial`.

    `summary` lists ``prevalence``, and the entries of ``pi`` that are not known to be 0 or 1.

    Attributes
    ----------
    idata : xarray.DataTree
        Its posterior holds ``pi[candidate_set, true]``, which is P(true class | candidate set)
        and exactly zero outside the set, and ``prevalence[true]``. Sets are named like
        ``"{cat, dog}"``, commonest first; the last is ``"rare sets"`` if any were pooled.
        ``constant_data`` holds each set's ``rows`` and ``members``.
    """

    _made_by = "decontaminate_partial"
    _title = "Partial labels"

    @property
    def _main_variables(self) -> list[str]:
        return ["prevalence", "pi"]

    def _main_summary(self, ci_prob: float) -> pd.DataFrame:
        members = self.idata["constant_data"].to_dataset()["members"].to_numpy()
        table = super()._main_summary(ci_prob)
        unknown = members & (members.sum(axis=1, keepdims=True) > 1)
        return table[np.append(np.ones(members.shape[1], dtype=bool), unknown)]

    def _describe(self) -> list[str]:
        sets = self.idata["constant_data"].to_dataset()
        rows, members = sets["rows"].to_numpy(), sets["members"].to_numpy()
        lines = [
            f"Partial labels: {rows.sum():,} rows, {members.shape[1]} classes.",
            "Largest class in the commonest sets:",
        ]
        for at in np.flatnonzero(members.sum(axis=1) > 1)[:_SETS_PRINTED]:
            mixture = self._posterior["pi"].isel(candidate_set=at)
            top = mixture.isel(true=int(mixture.mean(("chain", "draw")).to_numpy().argmax()))
            name, top_name = top["candidate_set"].item(), top["true"].item()
            lines.append(f"  {name}, {rows[at]:,} rows: {top_name} at {share_in_words(top)}")
        confidence = self._probabilities.to_numpy().max(axis=1)
        shares = self._posterior["prevalence"]
        return [
            *lines,
            "True class shares:",
            *listed(shares, np.argsort(-shares.mean(DRAW_DIMS).to_numpy())),
            f"If the model holds, the likeliest class is right for {confidence.mean():.1%} of the "
            f"rows; for {np.sum(confidence < _DOUBT):,} its probability is under {_DOUBT:.0%}.",
            "Ranges are 90% intervals.",
        ]
