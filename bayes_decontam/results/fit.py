"""The result of a fit."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from bayes_decontam._base.arrays import Seed
from bayes_decontam._base.limits import check_matrix
from bayes_decontam._base.verdicts import (
    InputError,
    Verdict,
    require_one_of,
    warn_of_failures,
)
from bayes_decontam.data import Data
from bayes_decontam.data.extension import arguments_of, extended, prepared_again
from bayes_decontam.data.mending import refuse_mended
from bayes_decontam.data.picking import Picked, with_picking
from bayes_decontam.data.verified import with_verified
from bayes_decontam.model.assumptions import ASSUMPTIONS, Assumptions, NoiseModel
from bayes_decontam.results import assembly, board, breakdown, wording
from bayes_decontam.results.about_rows import AboutRows
from bayes_decontam.results.result import load as load
from bayes_decontam.results.summary import select, summarise
from bayes_decontam.sampling.draws import Draws
from bayes_decontam.sampling.inference import Sampling, sample_built_in
from bayes_decontam.sampling.quantities import as_draws, by_agreement
from bayes_decontam.truth import clean, leaderboard
from bayes_decontam.truth.classes import TrueClasses
from bayes_decontam.truth.design import Term
from bayes_decontam.truth.quantification import quantify, score_batch
from bayes_decontam.truth.requirements import Decision
from bayes_decontam.truth.totals import truth_model_totals

if TYPE_CHECKING:
    import pymc as pm

_MOST_CLASSES_WITH_PI_IN_SUMMARY = 10


@dataclass(frozen=True, eq=False, repr=False)
class Fit(AboutRows):
    """What is known about the noise in a set of labels. ``print(fit)`` says it in words.

    Attributes
    ----------
    idata : xarray.DataTree
        For ArviZ. Its posterior holds ``pi`` (P(true | given)), ``contamination``, ``theta``
        (P(given | true)), ``prevalence``, ``noise_rate``, and ``remaining_noise_rate``, which
        is left once the verified rows are fixed. Slices add ``prevalence_by`` and
        ``noise_rate_by``, grades ``mean_grade`` and ``mean_grade_by``, and several checkers
        ``checker_accuracy``. Pairs add ``win_rate``, ``strength`` and ``first_place_bias``.
        Blanchard and Scott's posterior, with ``kappa`` and ``nu`` where Π is recoverable, is the
        group ``class_conditional``, unless ``noise="class-conditional"`` makes it the posterior.
        Beyond 200 classes, ``pi_rival`` holds Π for each label's three chief rivals, in place of
        ``pi`` and ``theta``.
    data : Data
        The counts and the rows behind them.
    """

    idata: xr.DataTree
    data: Data
    assumptions: Assumptions
    sampling: Sampling
    verdicts: tuple[Verdict, ...]

    _made_by = "decontaminate"
    _title = "Label noise"

    @classmethod
    def from_sampled(
        cls,
        data: Data,
        assumptions: Assumptions,
        sampling: Sampling,
        sampled: Mapping[str, xr.Dataset],
        *,
        progressbar: bool = False,
    ) -> Fit:
        """Complete the sampler's groups, run the checks, and warn of those that fail."""
        first, verdicts = assembly.first_stage(data, assumptions, sampled, sampling.seed)
        truth = TrueClasses.of(data, first.get("posterior"), assumptions, sampling, progressbar)
        return cls._finished(truth, first, verdicts)

    @classmethod
    def _finished(
        cls, truth: TrueClasses, first: assembly.Groups, earlier: Iterable[Verdict]
    ) -> Fit:
        data, assumptions, sampling = truth.data, truth.assumptions, truth.sampling
        groups, verdicts = assembly.finished(truth, first, earlier)
        idata = xr.DataTree.from_dict(groups)
        idata.attrs = {
            "support": assumptions.support,
            "noise": truth.noise,
            "method": _method(first, data),
            "cells": data.cells.fingerprint,
        }
        warn_of_failures(verdicts)
        fit = cls(idata, data, assumptions, sampling, verdicts)
        vars(fit)["_truth"] = truth
        return fit

    @cached_property
    def _truth(self) -> TrueClasses:
        first = self._first_stage.get("posterior")
        return TrueClasses.of(self.data, first, self.assumptions, self.sampling)

    @property
    def support(self) -> str:
        """Where the prior on Π lay; ``check()["recoverability"]`` says why."""
        return "invertible" if "shortcut" in self.check() else self.assumptions.support

    @property
    def noise(self) -> NoiseModel:
        """The noise model behind the posterior."""
        return self.assumptions.noise_for(self.data)

    @property
    def leading_noise(self) -> NoiseModel:
        """The noise model that printouts, plots and reports show, which is `noise`."""
        return self.noise

    @property
    def point_estimate(self) -> xr.Dataset:
        """The consistent estimate, which presumes recoverability: pi, kappa, nu, kappa_upper."""
        self._require_scores("The point estimate")
        return self.data.point_estimate

    def posterior_under(self, noise: NoiseModel) -> xr.Dataset:
        """The posterior under either noise model."""
        require_one_of("noise", noise, ASSUMPTIONS)
        if noise == "class-conditional":
            self._require_scores("Class-conditional noise")
            return self._first_stage["posterior"]
        if noise == self.noise:
            return self._posterior
        if "truth_posterior" in self.idata.children:
            return self.idata["truth_posterior"].to_dataset()
        return truth_model_totals(self._truth.under(noise), self._posterior)

    def model(self, terms: Sequence[Term] = ()) -> pm.Model:
        if self.noise == "hard-cases":
            return super().model(terms)
        if terms or self.sampling.own_model:
            raise InputError(
                "Under noise='class-conditional' the model takes no terms, and a fit does not keep "
                "one that was passed to sample. Add to the model from build_model instead."
            )
        from bayes_decontam.model.label_noise import model_for

        return model_for(self.data, self.assumptions)

    @cached_property
    def draws(self) -> Draws:
        """The class-conditional posterior as plain arrays."""
        check_matrix(len(self.classes), "draws", "Read idata, which holds what is kept.")
        return as_draws(self.posterior_under("class-conditional"), self.assumptions.pure)

    def summary(
        self, ci_prob: float = 0.9, *, var_names: Sequence[str] | str | None = None
    ) -> pd.DataFrame:
        """Tabulate the posterior.

        Parameters
        ----------
        ci_prob : float, default 0.9
            The probability of the central intervals.
        var_names : str or sequence of str, optional
            By default the noise rate, contamination, prevalence, ``pi`` up to ten classes, and the
            variables of slices and grades.

        Returns
        -------
        pandas.DataFrame
            Columns ``mean``, ``sd``, ``lower``, ``upper``, ``ess_bulk`` and ``r_hat``.
            ``attrs["assumptions"]`` says in words what the interval rests on.
        """
        names = self._main_variables if var_names is None else var_names
        table = summarise(select(self._posterior, names), ci_prob)
        table = self._without_diagnostics_of_prior_draws(table)
        table.attrs["assumptions"] = {"lower, upper": ASSUMPTIONS[self.noise]}
        return table

    def compare_slices(
        self,
        true_class: Any = None,
        *,
        pairwise: bool = False,
        scope: Literal["rows", "population"] = "rows",
        ci_prob: float = 0.9,
    ) -> pd.DataFrame:
        """The leaderboard: the slices, or the systems of the pairs, best first.

        Parameters
        ----------
        true_class : class, optional
            Its true share is the score. By default that is the win rate, the mean grade, or the
            share of a class with a name such as "pass" or "correct".
        pairwise : bool, default False
            Whether to return instead the probability that each system beats each rival.
        scope : {"rows", "population"}, default "rows"
            With "population", the scores on new questions like these. If `groups` holds the
            question, differences are paired, and its repeated runs count as one.
        ci_prob : float, default 0.9

        Returns
        -------
        pandas.DataFrame
            The columns of `compare`, the interval of ranks from ``rank_lower`` to ``rank_upper``,
            and each one's ``rows`` and ``verified`` rows. Pairs add ``strength``.
        """
        options: dict[str, Any] = {"pairwise": pairwise, "scope": scope, "ci_prob": ci_prob}
        return leaderboard.compare_slices(self._asked(), self._posterior, true_class, **options)

    @cached_property
    def _board(self) -> pd.DataFrame | None:
        return board.board_of(self)

    def decide(
        self,
        require: str | Sequence[str],
        true_class: Any = None,
        *,
        scope: Literal["rows", "population"] = "rows",
    ) -> Decision:
        """Say whether the true scores meet these requirements: yes, no, or cannot tell yet.

        A requirement reads "new >= 0.8", "new >= old - 0.02", or ">= 0.8" for every system, or for
        all the rows if there are no slices. The scores are those of `compare_slices`.
        """
        return leaderboard.decide(self._asked(), self._posterior, require, true_class, scope)

    def extend(
        self,
        labels: Any = None,
        *,
        by: Any = None,
        groups: Any = None,
        votes: Any = None,
        ratings: Any = None,
        pairs: Any = None,
        verified: Any = None,
        picked: Picked = "auto",
        random_seed: Seed = None,
        progressbar: bool = True,
    ) -> Fit:
        """Return a fit of these new rows and the old ones, whose verified rows tell of the judge.

        The arguments are those of `decontaminate`, for the new rows alone. They keep their names,
        unless old rows have them; then they are numbered on. This fit must have no features,
        scores, predictions or weights.
        """
        new = {"by": by, "groups": groups, "votes": votes, "ratings": ratings, "pairs": pairs}
        arguments = extended(self.data, verified, labels=labels, **new)
        return self._prepared_again(arguments, picked, random_seed, progressbar)

    def _prepared_again(
        self, arguments: dict[str, Any], picked: Picked, random_seed: Seed, progressbar: bool
    ) -> Fit:
        if self.assumptions.pure.any() or not np.isnan(self.assumptions.beliefs).all():
            raise InputError(
                "This fit has pure labels or beliefs. Fit all the rows anew with them."
            )
        data = prepared_again(self.data, arguments, picked)
        assumptions, sampling = Assumptions.resolve(data), self.sampling.reseeded(random_seed)
        return self.from_sampled(data, assumptions, sampling, {}, progressbar=progressbar)

    def update(
        self,
        verified: Any,
        *,
        picked: Picked = "auto",
        random_seed: Seed = None,
        progressbar: bool = True,
    ) -> Fit:
        """Return a new fit on the same cells, with these verified rows added to any before.

        `picked` is as for `decontaminate`. But the rows may be from this fit's plan, so "auto"
        doubts only those whose true classes are exactly balanced.
        """
        if self.data.stand_in and not self.data.n_verified and not self.data.scored:
            # The first answers show what is measured, and on which scale.
            arguments = arguments_of(self.data) | {"verified": verified}
            return self._prepared_again(arguments, picked, random_seed, progressbar)
        data, assumptions = with_verified(self.data, verified), self.assumptions
        refuse_mended(data, verified, "Pass today's labels and these rows to decontaminate.")
        if picked != "auto" or assumptions.noise != "class-conditional":
            data = with_picking(data, picked, self.data, verified)
        assumptions.check_verified(data)
        sampling = self.sampling.reseeded(random_seed)
        if assumptions.noise_for(data) == "hard-cases":
            truth = self._truth.given(data, sampling, progressbar)
            return self._finished(truth, self._first_stage, self.verdicts)
        if sampling.own_model:
            raise InputError(
                "Under noise='class-conditional' verified rows enter the PyMC model, and this fit "
                "does not keep the model passed to sample. Pass them to prepare and sample again."
            )
        sampled = sample_built_in(data, assumptions, sampling, progressbar)
        return self.from_sampled(data, assumptions, sampling, sampled, progressbar=progressbar)

    def clean_distribution(
        self,
        values: Any,
        *,
        quantiles: ArrayLike = clean.QUANTILES,
        bins: int | ArrayLike = 30,
        random_seed: Seed = None,
        progressbar: bool = True,
    ) -> xr.DataTree:
        """Infer how a feature is distributed within each true class of the population.

        Parameters
        ----------
        values : array-like of shape (rows,) or (rows, features)
            Any finite numbers, whether or not the scorer saw them.
        quantiles : array-like, optional
        bins : int or array of edges, default 30
            A bin holds its upper edge. The default is fitted to values on a lattice, such as whole
            numbers, which get from 1 to 59 bins.
        random_seed, progressbar
            As for `decontaminate`.

        Returns
        -------
        xarray.DataTree
            ``posterior`` holds ``mean``, ``quantile``, ``cdf`` and ``histogram`` by true class,
            ``observed_data`` the same by label, and ``constant_data`` the ``edges``.
            A table of values adds the dimension ``feature``.
        """
        truth, seed = self._truth.showing_progress(progressbar), self._seed(random_seed)
        return clean.clean_distribution(
            truth, values, quantiles=quantiles, bins=bins, random_seed=seed
        )

    def clean_weights(self, draw: int) -> pd.DataFrame:
        """Signed weights, rows by true class, that make the rows a sample of each class.

        They are for one posterior draw, counting through the chains from 0. Each column sums to 1;
        a negative weight subtracts what another class left in a label.
        """
        return clean.clean_weights(self._truth, draw)

    def quantify(
        self,
        *,
        scores: Any = None,
        features: Any = None,
        random_seed: Seed = None,
        progressbar: bool = True,
    ) -> xr.DataTree:
        """Infer the true class shares, ``prevalence``, of new rows that have no labels.

        Pass their `scores` from the scorer behind the fit, or their `features` if the fit made
        its own scores. Each class must look as it did in the fit, which the verdict
        ``same_classes`` checks.
        """
        truth, seed = self._truth.showing_progress(progressbar), self._seed(random_seed)
        return quantify(truth, scores=scores, features=features, random_seed=seed)

    def score_batch(
        self, *, scores: Any = None, features: Any = None, labels: Any = None
    ) -> pd.DataFrame:
        """By new row: the probability of each true class. Warns if the batch has drifted.

        `scores` or `features` are as for `quantify`. `labels` are the new rows' own, from the same
        source as the fit's, and may be blank. ``attrs["verdicts"]`` holds the checks as JSON.
        """
        return score_batch(self._truth, scores=scores, features=features, labels=labels)

    def _require_scores(self, task: str) -> None:
        if not self.data.scored:
            self._truth.require_draws(task)

    @property
    def _main_variables(self) -> list[str]:
        few = len(self.classes) <= _MOST_CLASSES_WITH_PI_IN_SUMMARY
        names = ["noise_rate", "contamination", "prevalence"] + ["pi"] * few
        extras = ["remaining_noise_rate"] * bool(self.data.n_verified)
        extras += [
            "mean_grade",
            "noise_rate_by",
            "prevalence_by",
            "mean_grade_by",
            "checker_accuracy",
        ]
        extras += ["win_rate", "strength", "first_place_bias"]
        names += [name for name in extras if name in self._posterior]
        of_truth = [name for name in names if name.startswith(("mean_grade", "prev", "checker"))]
        return sorted(of_truth, key=lambda n: "grade" not in n) if self.data.stand_in else names

    def _describe(self) -> list[str]:
        return [wording.heading(self), *board.answer(self)]

    def __repr__(self) -> str:
        return breakdown.printout(self)

    def _repr_html_(self) -> str:
        from bayes_decontam.report.notebook import summary_html

        return summary_html(self)


def _method(first: assembly.Groups, data: Data) -> str:
    if first and by_agreement(first["posterior"]):
        return "NUTS on the agreement, with imputed flows"
    return "NUTS" if first or data.n_verified else "prior draws"
