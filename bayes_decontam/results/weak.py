"""The results of crowds and of partial labels."""

import numpy as np
import pandas as pd
import xarray as xr

from bayes_decontam.results.result import RowClasses
from bayes_decontam.results.wording import share_in_words
from bayes_decontam.sampling.quantities import DRAW_DIMS

_DOUBT = 0.9
_ANNOTATORS_PRINTED = 5
_SETS_PRINTED = 5


class WeakFit(RowClasses):
    """What the two have in common."""

    def _class_lines(self) -> list[str]:
        """The lines of the printout on the true classes."""
        confidence = self._probabilities.to_numpy().max(axis=1)
        shares = self._posterior["prevalence"]
        return [
            "True class shares:",
            *_listed(shares, np.argsort(-shares.mean(DRAW_DIMS).to_numpy())),
            f"If the model holds, the likeliest class is right for {confidence.mean():.1%} of the "
            f"rows; for {np.sum(confidence < _DOUBT):,} its probability is under {_DOUBT:.0%}.",
            "Ranges are 90% intervals.",
        ]


class CrowdFit(WeakFit):
    """The result of `decontaminate_crowd`.

    `summary` lists ``noise_rate``, ``prevalence``, ``typical_theta`` and each ``accuracy``.

    Attributes
    ----------
    idata : xarray.DataTree
        Its posterior holds ``theta[annotator, true, given]``, which is P(answer | true class);
        ``typical_theta[true, given]``, about which the annotators vary; ``prevalence[true]``;
        ``accuracy[annotator]``, the chance of a right answer on a random row; and
        ``noise_rate``, the share of all answers that is expected to be wrong.
        ``constant_data`` holds each annotator's number of ``answers``.
    """

    _made_by = "decontaminate_crowd"
    _title = "Crowd"

    @property
    def _main_variables(self) -> list[str]:
        return ["noise_rate", "prevalence", "typical_theta", "accuracy"]

    def _describe(self) -> list[str]:
        counts = self.idata["constant_data"].to_dataset()["answers"].to_numpy()
        accuracy = self._posterior["accuracy"]
        worst_first = np.argsort(accuracy.mean(("chain", "draw")).to_numpy())
        n_rows, n_classes = self._probabilities.shape
        return [
            f"Crowd: {counts.sum():,} answers from {len(counts):,} annotators on {n_rows:,} rows, "
            f"{n_classes} classes.",
            f"Wrong answers: {share_in_words(self._posterior['noise_rate'])}. With people, read "
            "this as a lower bound.",
            "Accuracy of the annotators, lowest first:",
            *_listed(accuracy, worst_first, _ANNOTATORS_PRINTED),
            *self._class_lines(),
        ]


class PartialFit(WeakFit):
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
        return [*lines, *self._class_lines()]


def _listed(draws: xr.DataArray, order: np.ndarray, most: int = 10) -> list[str]:
    """One line for each of the first entries, in this order, of a vector of shares."""
    names = draws[draws.dims[-1]].to_numpy()
    lines = [f"  {names[at]}: {share_in_words(draws[..., at])}" for at in order[:most]]
    return lines + [f"  and {len(order) - most:,} more"] * (len(order) > most)
