"""The result of `decontaminate_tags`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayes_decontam._base.arrays import BoolArray, FloatArray, Seed
from bayes_decontam._base.verdicts import (
    InputError,
    Verdict,
    listing,
    require_one_of,
    warn_of_failures,
    without_warnings,
)
from bayes_decontam.data import UNVERIFIED, Data
from bayes_decontam.data.additions import with_context, with_finding
from bayes_decontam.data.picking import Picked
from bayes_decontam.inputs.columns import column_roles, columns_verdict
from bayes_decontam.inputs.index import RowIndex
from bayes_decontam.model.assumptions import Assumptions
from bayes_decontam.results.fit import Fit
from bayes_decontam.results.result import Result
from bayes_decontam.results.summary import interval
from bayes_decontam.sampling.inference import Sampling
from bayes_decontam.tags.lists import as_lists
from bayes_decontam.tags.reading import read_alike
from bayes_decontam.tags.sheets import TRUE, counted_once, key_of, label_of, read_answers
from bayes_decontam.tags.totals import ANSWERS, PRESENT, Totals, chance_of_any

if TYPE_CHECKING:
    from bayes_decontam.review.widget import Review

_BY_TAG = ["prevalence", "missed", "spurious"]
_MOST_PRINTED = 20
_MISFIT = "Verify more rows, or pass what the wrong ones share as features."
_REMEDIES = {
    ("verified_fit", "fail"): _MISFIT,
    ("mended", "note"): 'Fit the earlier tags, or if none was mended pass picked="evidence".',
    ("all_agree", "note"): "If they were, fit the earlier tags.",
}
_UNVERIFIED = Verdict(
    "verified_rows",
    "note",
    "No row is verified, so the shares are mostly the prior, and more rows would not narrow them.",
    "Verify some rows; plan_audit picks them.",
)


def as_answers(present: Any) -> Any:
    """Booleans, or 1, 0 and NaN, as the classes of the cells."""
    codes = np.nan_to_num(np.ravel(present), nan=-1).astype(np.int8)
    return pd.Categorical.from_codes(codes, pd.Index(ANSWERS))


def as_checks(lines: pd.DataFrame) -> pd.DataFrame:
    """What `read_answers` gave, as the verified rows of the fit whose rows are the cells."""
    checks = lines.rename(columns={"cell": "row"}).drop(columns="present")
    return checks.assign(true=as_answers(lines["present"]))


def with_text_of(data: Data, features: Any, index: RowIndex) -> Data:
    """Keep the start of any text among the features, by row, and name the columns left out."""
    roles = column_roles(features) if isinstance(features, pd.DataFrame) else {}
    data = with_finding(data, columns_verdict(roles)) if roles else data
    text = [name for name, role in roles.items() if role == "text"]
    return with_context(data, features[text].set_axis(index.names), index) if text else data


@dataclass(frozen=True, eq=False, repr=False)
class TagPlan:
    """Whole ``rows`` to verify, in random order, with their ``given`` tags."""

    rows: pd.Index
    given: pd.DataFrame

    def sheet(self, *, blind: bool = True) -> pd.DataFrame:
        """A table to pass to `TagFit.update`, once each tag's column ``true_`` holds 1 or 0.

        Its ``key`` ties a ``row`` to its tags, which only ``blind=False`` shows, as ``given``.
        """
        lines = range(len(self.rows))
        columns = {
            "row": self.rows.to_flat_index(),
            "given": [label_of(self.given, line) for line in lines],
            "key": [key_of(self.given, line) for line in lines],
        }
        sheet = pd.DataFrame(columns | {f"{TRUE}{tag}": None for tag in self.given})
        return sheet.drop(columns="given") if blind else sheet

    @property
    def status(self) -> Literal["planned", "met"]:
        """As for `AuditPlan`."""
        return "planned" if len(self.rows) else "met"

    @property
    def message(self) -> str:
        """The plan in words."""
        if self.status == "met":
            return "Every tag of every row is verified already."
        return f"Verify all {self.given.shape[1]:,} tags of these {len(self.rows):,} rows."

    def __repr__(self) -> str:
        return self.message


@dataclass(frozen=True, eq=False, repr=False)
class TagFit(Result):
    """What is known about the errors in a table of tags. ``print`` says it in words.

    Attributes
    ----------
    idata : xarray.DataTree
        Its posterior holds ``wrong_rows``, the share of rows with any wrong tag, and
        ``noise_rate``, that of wrong cells. By ``tag`` it holds the true ``prevalence``,
        ``missed`` (the share of the rows that should have the tag and lack it) and ``spurious``
        (the share of those that have it and should not). ``clustering`` is Clayton's θ.
    data : Data
        Its rows are the cells, row after row, and its ``context`` has the text of each whole row.
    """

    idata: xr.DataTree
    verdicts: tuple[Verdict, ...]
    _index: RowIndex
    data: Data
    _sampling: Sampling
    _present: FloatArray

    _made_by = "decontaminate_tags"
    _title = "Wrong tags"

    @classmethod
    def of(cls, cells: Fit, index: RowIndex) -> Self:
        """From the fit whose rows are the cells, and the names of the table's rows."""
        data, groups = cells.data, cells.idata.children
        kept = {name: groups[name].to_dataset() for name in groups.keys() & {"sample_stats"}}
        idata = xr.DataTree.from_dict({"posterior": Totals(cells).posterior(), **kept})
        idata.attrs = dict(cells.idata.attrs)
        # The others count rows, which here are cells, or are about classes.
        unsaid = ("signal", "verified_rows", "class_sizes", "blank_labels", "label_spelling")
        verdicts = [
            replace(
                each,
                message=each.message.replace("verified rows", "verified cells"),
                remedy=_REMEDIES.get((each.name, each.status), each.remedy),
            )
            for each in cells.verdicts
            if each.name not in unsaid
        ]
        verdicts += [_UNVERIFIED] * (not data.n_verified)
        warn_of_failures(verdicts)
        present = cells._truth.probabilities()[:, 1].reshape(-1, data.n_slices)
        fit = cls(idata, tuple(verdicts), index, data, cells.sampling, present.copy())
        vars(fit)["_cells"] = cells
        return fit

    @cached_property
    def _cells(self) -> Fit:
        data = self.data
        return Fit(self.idata, data, Assumptions.resolve(data), self._sampling, self.verdicts)

    @property
    def tags(self) -> pd.Index:
        """The tags, in the order of the dimension ``tag``."""
        assert self.data.slices is not None
        return self.data.slices

    def label_probabilities(self) -> pd.DataFrame:
        """By row and tag: the probability that the row should have the tag."""
        return pd.DataFrame(self._present, self._index.names, self.tags, copy=True)

    def corrected_tags(self) -> pd.DataFrame:
        """By row and tag: whether the row more likely than not should have the tag."""
        return self.label_probabilities() > 0.5

    def label_issues(self, by: Literal["cell", "row"] = "cell") -> pd.DataFrame:
        """The probability ``p_wrong`` of each cell, or that a row has any wrong tag.

        Cells are indexed by row and tag, and have their ``given`` value. Rows have their most
        doubtful ``tag``. Both say whether they are ``verified``.
        """
        require_one_of("by", by, ("cell", "row"))
        names, wrong = self._index.names, self._p_wrong
        if by == "row":
            theta = float(self._posterior["clustering"].median())
            columns = {"p_wrong": chance_of_any(wrong, theta), "tag": self.tags[wrong.argmax(1)]}
            return pd.DataFrame(columns | {"verified": self._checked.all(axis=1)}, names)
        cells = pd.MultiIndex.from_product([names.to_flat_index(), self.tags], names=["row", "tag"])
        tables: dict[str, Any] = {"given": self._given, "p_wrong": wrong, "verified": self._checked}
        return pd.DataFrame({name: each.ravel() for name, each in tables.items()}, cells)

    def conflicts(self) -> pd.DataFrame:
        """The verified cells on which checkers disagree, by row and tag, with each one's answer."""
        found = self._cells.conflicts()
        row, tag = np.divmod(found.index.to_numpy(int), len(self.tags))
        names = [self._index.names[row].to_flat_index(), self.tags[tag]]
        return found.set_axis(pd.MultiIndex.from_arrays(names, names=["row", "tag"]))

    def plan_audit(self, n: int, *, random_seed: Seed = None) -> TagPlan:
        """Pick `n` whole rows at random, the doubtful ones more often. None is verified yet."""
        if isinstance(n, bool) or not isinstance(n, Integral) or n < 1:
            raise InputError(f"n must be a whole number of rows, at least 1, not {n!r}.")
        rng = np.random.default_rng([self._sampling.reseeded(random_seed).seed, 6])
        rows = np.flatnonzero(~self._checked.all(axis=1))
        # Neyman's allocation, with a floor in case the model is wrong about the safe rows.
        spread = np.sqrt((self._present * (1 - self._present))[rows].sum(axis=1)) + 1e-9
        weight = spread + spread.sum() / (4 * len(rows) + 1)
        picked = rng.permutation(rows[np.argsort(rng.random(len(rows)) / weight)[:n]])
        names = self._index.names[picked]
        self._index.locate(names)  # refuses names that could not be read back
        return TagPlan(names, self._table.iloc[picked])

    def update(self, verified: Any, *, random_seed: Seed = None, progressbar: bool = True) -> Self:
        """Return a new result, with these verified tags added to any before.

        `verified` is as for `decontaminate_tags`. Its rows were picked at random, by a plan, or
        by anything else that this fit has seen.
        """
        new = read_answers(verified, self._index, self._table)
        if new.empty:
            raise InputError("No tag of any row is verified. Fill in 1 or 0 where you checked.")
        held = self.data.answers.melt(var_name="checker", ignore_index=False).query("value >= 0")
        held = held.assign(present=held.pop("value") > 0).reset_index(names="cell")
        answers = as_checks(counted_once([held, new] if len(held) else [new], self._table))
        # These may be mended tags, or the corrections alone, and "auto" then says so.
        alike = (self._given.ravel()[new["cell"]] == new["present"]).nunique() == 1
        picked: Picked = "auto" if alike else "evidence"
        with without_warnings():
            cells = self._cells.update(
                answers, picked=picked, random_seed=random_seed, progressbar=progressbar
            )
        cells.idata.attrs = self.idata.attrs | cells.idata.attrs
        return self.of(cells, self._index)

    def evaluate(
        self, predictions: Any, *, random_seed: Seed = None, progressbar: bool = True
    ) -> xr.DataTree:
        """Infer how good a classifier's out-of-sample tags are against the true ones.

        `predictions` has any form that the tags may have. The result's ``posterior`` holds
        ``micro_f1``, ``macro_f1``, and ``precision``, ``recall`` and ``f1`` by tag.
        ``observed_data`` holds the same against the given tags.
        """
        predicted = read_alike(predictions, self._index, self.tags, "predictions")
        if np.isnan(predicted).any():
            raise InputError(
                "The predictions have gaps. Pass every tag of every row, or [] for none."
            )
        if not self.data.n_verified:
            warn_of_failures([replace(_UNVERIFIED, status="fail")])
        tree = self._cells.evaluate(
            as_answers(predicted), random_seed=random_seed, progressbar=progressbar
        )
        groups = {name: _measures(tree[name]) for name in ("posterior", "observed_data")}
        overall = groups["posterior"][["micro_f1", "macro_f1"]]
        groups["posterior"].update(overall.map(Totals(self._cells).widened))
        found = xr.DataTree.from_dict(groups)
        found.attrs = tree.attrs
        return found

    def review(
        self,
        table: Any,
        sheet: str | os.PathLike[str] = "checks.csv",
        *,
        columns: Sequence[Any] | None = None,
        media: str | os.PathLike[str] = ".",
        job: Literal["measure", "mend"] = "measure",
        checker: str | None = None,
        n: int = 50,
    ) -> "Review":
        """Check `n` rows in a notebook: tick the tags that each should have, and press Enter.

        The other arguments are those of `Fit.review`. The widget's ``fit`` is this one, updated
        with all the answers.
        """
        from bayes_decontam.review.tags import TagSession
        from bayes_decontam.review.widget import Review

        options: dict[str, Any] = {"job": job, "checker": checker, "n": n}
        return Review(TagSession(self, table, sheet, columns, media, **options))

    @property
    def _given(self) -> BoolArray:
        return self.data.rows.given.reshape(self._present.shape) > 0

    @cached_property
    def _table(self) -> pd.DataFrame:
        return pd.DataFrame(self._given, self._index.names, self.tags)

    @property
    def _checked(self) -> BoolArray:
        return np.asarray(self.data.verified.reshape(self._present.shape) != UNVERIFIED)

    @property
    def _p_wrong(self) -> FloatArray:
        return np.where(self._given, 1 - self._present, self._present)

    @property
    def _main_variables(self) -> list[str]:
        return ["wrong_rows", "noise_rate", *_BY_TAG]

    def _corrections(self) -> pd.DataFrame:
        corrected = self.corrected_tags()
        parts = [
            self.label_issues("row")[["p_wrong"]].assign(corrected=as_lists(corrected)),
            corrected.astype(int).add_prefix("corrected_"),
            self.label_probabilities().add_prefix("p_true_"),
        ]
        return pd.concat(parts, axis=1)

    def _describe(self) -> list[str]:
        posterior, (n_rows, n_tags) = self._posterior, self._present.shape

        def ends(name: str, **at: Any) -> str:
            lower, upper = interval(posterior[name].isel(at))
            return f"{float(lower):.1%} to {float(upper):.1%}"

        lines = [
            f"{n_rows:,} rows by {n_tags:,} tags, with {self._checked.sum():,} cells verified in "
            f"{self._checked.any(axis=1).sum():,} rows (90% intervals)",
            f"Rows with a wrong tag: {ends('wrong_rows')}. Wrong cells: {ends('noise_rate')}.",
        ]
        shares = self._given.mean(axis=0)
        for at in np.argsort(-self._p_wrong.sum(axis=0), kind="stable")[:_MOST_PRINTED]:
            true, missed, spurious = (ends(name, tag=at) for name in _BY_TAG)
            lines.append(
                f"  {listing([self.tags[at]])}: given {shares[at]:.1%}, true {true}; "
                f"missed {missed}; spurious {spurious}"
            )
        rest = f"  These have the most errors. The summary has all {n_tags:,} tags."
        return lines + [rest] * (n_tags > _MOST_PRINTED)


def _measures(group: Any) -> xr.Dataset:
    cells = group.to_dataset().rename(slice="tag")
    cells = cells.sel(true=PRESENT, predicted=PRESENT, drop=True)
    by_tag = {name: cells[f"{name}_by"] for name in ("precision", "recall", "f1")}
    return xr.Dataset({"micro_f1": cells["f1"], "macro_f1": by_tag["f1"].mean("tag"), **by_tag})
