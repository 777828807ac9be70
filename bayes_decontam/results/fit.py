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
from bayes_decontam._base.verdicts import (
    InputError,
    Verdict,
    require_one_of,
    warn_of_failures,
)
from bayes_decontam.data import Data
from bayes_decontam.data.additions import with_verified
from bayes_decontam.model.assumptions import ASSUMPTIONS, Assumptions, NoiseModel
from bayes_decontam.results import assembly, wording
from bayes_decontam.results.result import Result
from bayes_decontam.results.result import load as load
from bayes_decontam.results.summary import interval, select, summarise
from bayes_decontam.sampling.draws import Draws
from bayes_decontam.sampling.inference import Sampling, sample_built_in
from bayes_decontam.sampling.quantities import as_draws
from bayes_decontam.truth import audit, clean, evaluation
from bayes_decontam.truth.label_issues import class_probabilities, label_issues
from bayes_decontam.truth.quantification import quantify

if TYPE_CHECKING:
    from bayes_decontam.truth.audit import AuditPlan

_MOST_CLASSES_WITH_PI_IN_SUMMARY = 10


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Result):
    """What is known about the noise in a set of labels. ``print(fit)`` says it in words.

    Methods that draw random numbers reuse the fit's seed unless given a `random_seed`, so they
    repeat their answer, also after `save` and `load`.

    Attributes
    ----------
    idata : xarray.DataTree
        For ArviZ. Its posterior holds ``pi`` (P(true | given)), ``contamination``, ``theta``
        (P(given | true)), ``prevalence``, ``noise_rate`` and, where Π is recoverable, ``kappa``
        and ``nu``. The noise model that is not in use has a group of its own.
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
    ) -> Fit:
        """Complete the sampler's groups, run the checks, and warn of those that fail."""
        first, verdicts = assembly.first_layer(data, assumptions, sampled, sampling.seed)
        return cls._with_second_layer(data, assumptions, sampling, first, verdicts)

    @classmethod
    def _with_second_layer(
        cls,
        data: Data,
        assumptions: Assumptions,
        sampling: Sampling,
        first: assembly.Groups,
        verdicts: Iterable[Verdict],
    ) -> Fit:
        groups, verdicts = assembly.second_layer(data, assumptions, first, verdicts, sampling.seed)
        idata = xr.DataTree.from_dict(groups)
        idata.attrs = {
            "support": assumptions.support,
            "noise": assumptions.noise_for(data),
            "method": "NUTS",
            "cells": data.cells.fingerprint,
        }
        warn_of_failures(verdicts)
        return cls(idata, data, assumptions, sampling, verdicts)

    @property
    def classes(self) -> pd.Index:
        """The class names, in the order of every class dimension."""
        return self.data.classes

    @property
    def support(self) -> str:
        """Where the prior on Π lay; ``check()["recoverability"]`` says why."""
        return self.assumptions.support

    @property
    def noise(self) -> NoiseModel:
        """The noise model behind the posterior."""
        return self.assumptions.noise_for(self.data)

    @property
    def point_estimate(self) -> xr.Dataset:
        """The consistent estimate, which presumes recoverability: pi, kappa, nu, kappa_upper."""
        return self.data.point_estimate

    def posterior_under(self, noise: NoiseModel) -> xr.Dataset:
        """The posterior under either noise model."""
        require_one_of("noise", noise, ASSUMPTIONS)
        group = "posterior" if noise == self.noise else noise.replace("-", "_")
        return self.idata[group].to_dataset()

    @cached_property
    def draws(self) -> Draws:
        """The class-conditional posterior as plain arrays."""
        return as_draws(self.posterior_under("class-conditional"), self.assumptions.pure)

    def summary(
        self, ci_prob: float = 0.9, *, var_names: Sequence[str] | str | None = None
    ) -> pd.DataFrame:
        """Tabulate the posterior beside the range under hard cases.

        Parameters
        ----------
        ci_prob : float, default 0.9
            The probability of the central intervals.
        var_names : str or sequence of str, optional
            By default the noise rate, contamination, prevalence and, up to ten classes, ``pi``.

        Returns
        -------
        pandas.DataFrame
            Columns ``mean``, ``sd``, ``lower``, ``upper``, ``hard_cases_lower``,
            ``hard_cases_upper``, ``ess_bulk`` and ``r_hat``. ``attrs["assumptions"]`` says in
            words what each interval rests on.
        """
        posterior, hard_cases = self.posterior_under(self.noise), self.posterior_under("hard-cases")
        posterior = select(posterior, self._main_variables if var_names is None else var_names)
        table = summarise(posterior, ci_prob)
        # A variable that hard cases do not define, such as the impurity, has no range.
        ranges = [
            np.reshape(interval(hard_cases.get(name, np.nan * variable), ci_prob), (2, -1))
            for name, variable in posterior.items()
        ]
        lower, upper = np.hstack(ranges)
        table.insert(4, "hard_cases_lower", lower)
        table.insert(5, "hard_cases_upper", upper)
        table.attrs["assumptions"] = {
            "lower, upper": ASSUMPTIONS[self.noise],
            "hard_cases_lower, hard_cases_upper": ASSUMPTIONS["hard-cases"],
        }
        return table

    def evaluate(
        self,
        predictions: Any = None,
        *,
        scope: Literal["rows", "population"] = "rows",
        random_seed: Seed = None,
        progressbar: bool = True,
    ) -> xr.DataTree:
        """Infer how good a classifier is against the true classes.

        Parameters
        ----------
        predictions : array-like of shape (rows,), mapping of name to such, or name, optional
            Predictions that never saw their own row's label; by default those given to the fit.
        scope : {"rows", "population"}, default "rows"
            Whether to describe these rows, or the population that they came from.
        random_seed, progressbar
            As for `decontaminate`.

        Returns
        -------
        xarray.DataTree
            Its posterior holds ``risk``, ``confusion`` (true, predicted), ``accuracy``,
            ``precision``, ``recall`` and ``f1``.
        """
        self._warn_if_unidentified()
        return evaluation.evaluate(
            self.data,
            self.draws,
            predictions,
            scope=scope,
            **self._options(random_seed, progressbar),
        )

    def compare(
        self,
        predictions: Any = None,
        *,
        metric: str = "accuracy",
        scope: Literal["rows", "population"] = "rows",
        ci_prob: float = 0.9,
        random_seed: Seed = None,
        progressbar: bool = True,
    ) -> pd.DataFrame:
        """Rank classifiers, given as a mapping of name to predictions, by a true metric.

        Returns a DataFrame by name, with the probability ``p_best`` and the paired difference
        from the best. The other arguments are as for `evaluate` and `summary`.
        """
        self._warn_if_unidentified()
        options = self._options(random_seed, progressbar, metric=metric, ci_prob=ci_prob)
        return evaluation.compare(self.data, self.draws, predictions, scope=scope, **options)

    def label_issues(self) -> pd.DataFrame:
        """By row: ``p_wrong``, the probability that its label is wrong, and its likeliest class."""
        self._warn_if_unidentified()
        return label_issues(self.data, self.draws, noise=self.noise)

    def label_probabilities(self) -> pd.DataFrame:
        """By row: the probability of each true class, given the row's scores and label."""
        self._warn_if_unidentified()
        probabilities = class_probabilities(self.data, self.draws, noise=self.noise)
        names = self.data.require_rows("Finding wrong labels").index.labelled_names
        return pd.DataFrame(probabilities, index=names, columns=self.classes)

    def plan_audit(
        self,
        n: int | None = None,
        *,
        width: float | None = None,
        target: Literal["noise_rate", "compare"] = "noise_rate",
        random_seed: Seed = None,
        progressbar: bool = True,
    ) -> AuditPlan:
        """Pick the rows whose true classes would narrow the answer most.

        Parameters
        ----------
        n : int, optional
            How many rows to verify.
        width : float, optional
            In place of `n`, the width that the 90% interval should have.
        target : {"noise_rate", "compare"}, default "noise_rate"
            What to narrow: the noise rate, or the differences between the fit's `predictions`.
        random_seed, progressbar
            As for `decontaminate`.

        Returns
        -------
        AuditPlan
            With ``rows`` and ``expected_width``. Pass what you find to `update`.
        """
        seed = self.sampling.reseeded(random_seed).seed
        return audit.plan_audit(
            self.data,
            self.draws,
            n,
            width=width,
            target=target,
            random_seed=seed,
            progressbar=progressbar,
        )

    def update(self, verified: Any, *, random_seed: Seed = None, progressbar: bool = True) -> Fit:
        """Return a new fit on the same cells, with these verified rows added to any before."""
        data = with_verified(self.data, verified)
        self.assumptions.check_verified(data)
        sampling = self.sampling.reseeded(random_seed)
        if self.assumptions.noise_for(data) == "hard-cases":
            first = {name: node.to_dataset() for name, node in self.idata.children.items()}
            first.pop("hard_cases", None)
            first["posterior"] = first.pop("class_conditional", first["posterior"])
            return self._with_second_layer(data, self.assumptions, sampling, first, self.verdicts)
        if sampling.own_model:
            raise InputError(
                "Under noise='class-conditional' verified rows enter the PyMC model, and this fit "
                "does not keep the model passed to sample. Pass them to prepare and sample again."
            )
        sampled = sample_built_in(data, self.assumptions, sampling, progressbar)
        return self.from_sampled(data, self.assumptions, sampling, sampled)

    def clean_distribution(
        self,
        values: Any,
        *,
        quantiles: ArrayLike = clean.QUANTILES,
        bins: int | ArrayLike = 30,
        random_seed: Seed = None,
        progressbar: bool = True,
    ) -> xr.DataTree:
        """Infer how a feature is distributed within each true class.

        Parameters
        ----------
        values : array-like of shape (rows,) or (rows, features)
            Any numbers, whether or not the scorer saw them.
        quantiles : array-like, optional
        bins : int or array of edges, default 30
        random_seed, progressbar
            As for `decontaminate`.

        Returns
        -------
        xarray.DataTree
            Its posterior holds ``mean``, ``quantile``, ``cdf`` and ``histogram`` by true class.
        """
        options = self._options(random_seed, progressbar, quantiles=quantiles, bins=bins)
        return clean.clean_distribution(self.data, self.draws, values, **options)

    def clean_weights(self, draw: int) -> pd.DataFrame:
        """Signed weights, rows by true class, that make the rows a sample of each class.

        They are for one posterior draw, counting through the chains from 0.
        """
        return clean.clean_weights(self.data, self.draws, draw, noise=self.noise)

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
        its own scores and has not been through `save` and `load`.
        """
        options = self._options(random_seed, progressbar)
        return quantify(self.data, self.draws, scores=scores, features=features, **options)

    def _warn_if_unidentified(self) -> None:
        """Repeat the fit's warning where a table would otherwise look like a finding."""
        if not self.data.informative and not self.data.n_verified:
            message = "The scores are unusable (see check), so this rests on the prior alone."
            warn_of_failures(
                [Verdict("signal", "fail", message, "Mend the scores, or verify rows.")]
            )

    def _options(self, random_seed: Seed, progressbar: bool, **others: Any) -> dict[str, Any]:
        seed = self.sampling.reseeded(random_seed).seed
        return {"noise": self.noise, "random_seed": seed, "progressbar": progressbar, **others}

    @property
    def _main_variables(self) -> list[str]:
        few = len(self.classes) <= _MOST_CLASSES_WITH_PI_IN_SUMMARY
        return ["noise_rate", "contamination", "prevalence"] + ["pi"] * few

    def _describe(self) -> list[str]:
        return [wording.heading(self), *wording.answer(self)]

    def __repr__(self) -> str:
        return wording.describe(self)

    def _repr_html_(self) -> str:
        from bayes_decontam.report.notebook import summary_html

        return summary_html(self)
