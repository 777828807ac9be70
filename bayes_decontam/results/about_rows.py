"""What a result can say of single rows, if it holds a truth model."""

import json
import os
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, cast

import numpy as np
import pandas as pd
import xarray as xr

from bayes_decontam._base.arrays import Seed
from bayes_decontam._base.verdicts import InputError, Verdict, require_one_of, warn_of_failures
from bayes_decontam.data import Data
from bayes_decontam.data.additions import with_order
from bayes_decontam.data.picking import Picked
from bayes_decontam.data.sample import is_sample, require_collections
from bayes_decontam.inputs.index import RowIndex
from bayes_decontam.inputs.pairing import pairing_verdicts
from bayes_decontam.model.assumptions import ASSUMPTIONS, NoiseModel
from bayes_decontam.results.agreement import MOST_ROWS, agreement_table
from bayes_decontam.results.assembly import first_stage_of
from bayes_decontam.results.result import Result
from bayes_decontam.results.summary import interval
from bayes_decontam.sampling.inference import Sampling
from bayes_decontam.truth import audit, evaluation
from bayes_decontam.truth import label_issues as by_row
from bayes_decontam.truth.aims import Aim, Target
from bayes_decontam.truth.audit import AuditPlan
from bayes_decontam.truth.classes import TrueClasses
from bayes_decontam.truth.design import Effect, Term, Weight

if TYPE_CHECKING:
    import pymc as pm

    from bayes_decontam.review.widget import Review


class AboutRows(Result):
    """The methods that `Fit`, `CrowdFit` and `PartialFit` share.

    Those that draw random numbers reuse the fit's seed unless given a `random_seed`, so they
    repeat their answer, also after `save` and `load`. After a fit from Dask collections, those
    that answer by row return lazy Dask collections in place of pandas objects.
    """

    data: Data
    sampling: Sampling

    # The posterior's name for the share of the rows' labels that is wrong.
    _rate_name: ClassVar[str] = "noise_rate"
    _made_by = "decontaminate or decontaminate_crowd"

    @cached_property
    @abstractmethod
    def _truth(self) -> TrueClasses:
        """Built anew for a loaded result, which samples it again from the same seed."""

    @abstractmethod
    def update(
        self,
        verified: Any,
        *,
        picked: Picked = "auto",
        random_seed: Seed = None,
        progressbar: bool = True,
    ) -> Self:
        """Return a new result, with these verified rows added to any before."""

    @property
    def classes(self) -> pd.Index:
        """The labels' classes, in the order of every class dimension."""
        return self.data.classes

    @property
    def true_classes(self) -> pd.Index:
        """The dimension ``true``: the classes, and any that only verified rows name."""
        return self.data.true_classes

    def model(self, terms: Sequence[Term] = ()) -> "pm.Model":
        """The PyMC model behind the posterior, with any further `terms`.

        ``pm.sample_prior_predictive`` on it gives the answer with nothing verified, and
        ``pm.sample`` the answer given the verified rows. It holds ``noise_rate``,
        ``contamination``, the ``weights`` and an ``_effect`` for each family of terms. In a
        crowd the labels are the majority's, and the rate is ``majority_noise_rate``.

        Parameters
        ----------
        terms : sequence of Effect or Weight, optional
        """
        terms = list(terms) if isinstance(terms, Iterable) else [terms]
        if not all(isinstance(term, Weight | Effect) for term in terms):
            raise InputError("terms must be a list of Effect or Weight objects.")
        if (
            self._truth.assumptions.noise == "class-conditional"
            and self.data.rows.crowd is not None
        ):
            raise InputError("This result does not keep its first stage's model. Leave noise out.")
        return self._truth.model().as_pymc(terms, self._rate_name)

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
        predictions : array-like, mapping of name to such, or name, optional
            Classes of shape (rows,), or probabilities of shape (rows, classes), that never saw
            their own row's label. By default those given to the fit. They may be Dask
            collections if the fit's scores were.
        scope : {"rows", "population"}, default "rows"
            Whether to describe these rows, or the population that they came from.
        random_seed, progressbar
            As for `decontaminate`.

        Returns
        -------
        xarray.DataTree
            ``posterior`` holds ``risk``, ``confusion`` (true, predicted), ``accuracy``,
            ``precision``, ``recall`` and ``f1``, and for slices ``accuracy_by`` and the like.
            Probabilities add ``roc_auc``, ``average_precision``, ``log_loss``, ``brier``,
            ``calibration`` by bin, and ``precision_at``, ``recall_at`` and
            ``false_positive_rate_at`` by threshold. ``observed_data`` holds the same measures
            against the given labels.
        """
        truth, seed = self._asked(progressbar), self._seed(random_seed)
        tree = evaluation.evaluate(truth, predictions, scope=scope, random_seed=seed)
        return self._with_pairing(tree, predictions=predictions)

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

        Parameters
        ----------
        metric : str, default "accuracy"
            Or "balanced_accuracy", "precision", "recall", "f1", "risk" or "max_risk"; for
            probabilities also "roc_auc", "average_precision", "log_loss" or "brier". Measures by
            class are averaged, but "max_risk" takes the worst class.
        predictions, scope, ci_prob, random_seed, progressbar
            As for `evaluate` and `summary`.

        Returns
        -------
        pandas.DataFrame
            A line for each classifier, best first: ``mean``, ``lower``, ``upper``, the
            probability ``p_best`` that it is best, the paired ``difference`` from the first with
            its interval, and the ``naive`` value against the labels.
        """
        truth, seed = self._asked(progressbar), self._seed(random_seed)
        table = evaluation.compare(
            truth, predictions, metric=metric, scope=scope, ci_prob=ci_prob, random_seed=seed
        )
        return self._with_pairing(table, predictions=predictions)

    def label_issues(self) -> pd.DataFrame:
        """By row: ``p_wrong``, the probability that its label is wrong, and its likeliest class."""
        return self._by_row(by_row.issue_table)

    def conflicts(self) -> pd.DataFrame:
        """The verified rows on which checkers disagree, with each checker's answer."""
        codes = self.data.answers
        differ = codes[codes.where(codes >= 0).nunique(axis=1) > 1]
        names = np.array([*self.true_classes, None, None], dtype=object)
        return pd.DataFrame(names[differ.to_numpy(int)], differ.index, differ.columns, dtype=object)

    def agreement(
        self,
        *,
        ordered: Sequence[Any] | bool | None = None,
        ci_prob: float = 0.9,
        most_rows: int = MOST_ROWS,
        random_seed: Seed = None,
    ) -> pd.DataFrame:
        """How far raters agree beyond chance. Agreement is not accuracy: mistakes can be shared.

        Parameters
        ----------
        ordered : sequence or True, optional
            The grades from lowest to highest, as for `decontaminate`; by default the fit's.
        ci_prob : float, default 0.9
        most_rows : int, default 10,000
            Of more rows with two answers, a random sample of this size is used.
        random_seed
            As for `decontaminate`.

        Returns
        -------
        pandas.DataFrame
            A line for each ``statistic``: ``fleiss_kappa``, ``krippendorff_alpha`` at the
            ``level`` nominal and for grades ordinal, and ``cohen_kappa`` for each ``first`` and
            ``second`` of the eight busiest raters. It is ``among`` the "annotators", the labels
            and "votes", or the "checkers", with its ``rows``, ``value``, and ``lower`` and
            ``upper`` from a bootstrap over rows or groups. The line "truth" has the labels'
            ``cohen_kappa`` against the true classes, from the posterior.
        """
        if not 0 < ci_prob < 1 or most_rows < 2:
            raise InputError("Pass a ci_prob between 0 and 1, and a most_rows of at least 2.")
        data = self.data if ordered is None else with_order(self.data, None, ordered)
        table = agreement_table(data, self._posterior, self._seed(random_seed), ci_prob, most_rows)
        if table.empty:
            raise InputError(
                "Nothing here can be compared: that takes rows with two answers, of several "
                "classes. Add votes, or verify some rows."
            )
        return table

    def label_probabilities(self) -> pd.DataFrame:
        """By row: the probability of each true class, given all that is known of the row."""
        return self._by_row(by_row.probability_table)

    def corrected_labels(self) -> pd.Series:
        """By row: the likeliest true class. To carry the doubt onwards, use `sample_labels`."""
        return self.label_issues()["likeliest"].rename("corrected")

    def sample_labels(
        self, n: int, *, noise: NoiseModel | None = None, random_seed: Seed = None
    ) -> pd.DataFrame:
        """Draw `n` labellings of all the rows, each under one posterior draw.

        This is multiple imputation: run your analysis on each column, and pool the results.
        `noise` is by default the fit's.
        """
        require_one_of("noise", noise or self._truth.noise, ASSUMPTIONS)
        if noise == "class-conditional" and self._truth.first is None:
            self._truth.require_draws("Class-conditional noise")
        truth = self._asked().under(noise or self._truth.noise)
        return by_row.sample_labels(truth, n, self._seed(random_seed))

    def plan_audit(
        self,
        n: int | None = None,
        *,
        width: float | None = None,
        target: Target = "noise_rate",
        true_class: Any = None,
        require: str | Sequence[str] | None = None,
        checker: str | None = None,
        random_seed: Seed = None,
        progressbar: bool = True,
    ) -> AuditPlan:
        """Pick the rows whose true classes would narrow the answer most.

        Parameters
        ----------
        n : int, optional
            How many rows to verify. Those that are verified already are not picked again.
        width : float, optional
            In place of `n`, the width that the 90% interval should have.
        target : str, default "noise_rate"
            What to narrow: the "noise_rate"; with "compare", the differences between the fit's
            `predictions`; the class shares in the "slices"; or the "prevalence" of `true_class`,
            or the "precision" or "recall" of the labels for it. "second-look" picks the verified
            rows that are most worth another checker's time. "scores" are those of the
            leaderboard, such as mean grades, and "best" aims at which system is best.
        true_class : class, optional
        require : str or sequence of str, optional
            Aim at settling this, as in `Fit.decide`. Here and for "best", `n` and `width` may both
            be left out, for as many rows as that should take.
        checker : str, optional
            Who will check the rows. It then gets none that it has seen, and may get those that
            others could not tell.
        random_seed, progressbar
            As for `decontaminate`.

        Returns
        -------
        AuditPlan
            With ``rows`` and ``expected_width``. Pass what you find to `update`.
        """
        truth, seed = self._truth.showing_progress(progressbar), self._seed(random_seed)
        rate = self._posterior.get(self._rate_name)
        known = None
        if rate is not None and truth.assumptions.noise != "class-conditional":
            known = float(np.ptp(interval(rate)))
        return audit.plan_audit(
            truth,
            n,
            width=width,
            aim=Aim(target, true_class, require),
            checker=checker,
            rate_width=known,
            random_seed=seed,
        )

    def review(
        self,
        table: Any,
        sheet: str | os.PathLike[str] = "checks.csv",
        *,
        columns: Sequence[Any] | None = None,
        media: str | os.PathLike[str] = ".",
        job: Literal["measure", "mend"] = "measure",
        checker: str | None = None,
        **plan: Any,
    ) -> "Review":
        """Check rows in a notebook, one key a row, and watch the interval narrow.

        Parameters
        ----------
        table : DataFrame, Series or array with an entry for each row
            What the rows are judged by: text, numbers, and paths of images or audio.
        sheet : str or path-like, default "checks.csv"
            Each answer is saved here. A review goes on from the answers that it holds.
        columns : sequence, optional
            The columns to show. By default all that do not look like labels, scores or votes.
        media : str or path-like, default "."
            The folder from which the paths start. No file outside it is read.
        job : {"measure", "mend"}, default "measure"
            Whether to pick the rows that narrow the answer, or the likeliest errors.
        checker : str, optional
            Who answers; by default your login name.
        **plan
            The goal, as for `plan_audit`: ``n`` or ``width`` (by default 0.05), and any ``target``.
            With ``require`` or ``target="best"``, the goal is by default to settle that.

        Returns
        -------
        Review
            A widget. Its ``fit`` is this one, updated with all the answers.
        """
        from bayes_decontam.review.widget import Review

        return Review.of(self, table, sheet, columns, media, job=job, checker=checker, **plan)

    @property
    def _index(self) -> RowIndex:
        return self.data.rows.index

    def _corrections(self) -> pd.DataFrame:
        issues = self.label_issues().rename(columns={"likeliest": "corrected"})
        return issues[["p_wrong", "corrected", "verified"]]

    @cached_property
    def _usual_audit(self) -> tuple[int, float]:
        """How many rows to verify next, and the width that the noise rate should then have."""
        return audit.usual_audit(self._truth)

    def _without_diagnostics_of_prior_draws(self, summary: pd.DataFrame) -> pd.DataFrame:
        """Independent draws from a prior could not fail them."""
        if not self.data.n_verified and self.idata.attrs["noise"] == "hard-cases":
            summary[["ess_bulk", "r_hat"]] = np.nan
        return summary

    @property
    def _first_stage(self) -> dict[str, xr.Dataset]:
        return first_stage_of(self.idata)

    def _with_pairing[T: xr.DataTree | pd.DataFrame](self, answer: T, **arguments: Any) -> T:
        """Add to an answer's verdicts, and warn, if the arguments may have met the wrong rows."""
        rows = self.data.rows
        found = [] if is_sample(self.data) else pairing_verdicts(arguments, rows.index, rows.given)
        warn_of_failures(found)
        earlier = json.loads(answer.attrs["verdicts"])
        answer.attrs["verdicts"] = json.dumps([*earlier, *map(asdict, found)])
        return answer

    def _by_row(self, table: by_row.Table) -> pd.DataFrame:
        if not is_sample(self.data):
            return table(self.data, self._asked().probabilities())
        require_collections(self.data, "An answer for every row")
        from bayes_decontam.truth.by_partition import lazy_table

        return cast(pd.DataFrame, lazy_table(self._asked(), table))

    def _asked(self, progressbar: bool = False) -> TrueClasses:
        """The true classes. Warn again if the fit is only its prior."""
        if self.data.prior_only and not self.data.tagged:
            message = "There are no usable scores or votes (see check), so this is the prior alone."
            warn_of_failures([Verdict("signal", "fail", message, "Mend them, or verify rows.")])
        return self._truth.showing_progress(progressbar)

    def _seed(self, random_seed: Seed) -> int:
        return self.sampling.reseeded(random_seed).seed
