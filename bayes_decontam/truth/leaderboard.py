"""Systems ranked by their true scores, and decisions that rest on those."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_decontam._base.arrays import FloatArray, own_rng
from bayes_decontam._base.verdicts import InputError, chance, require_one_of, without_warnings
from bayes_decontam.data import UNVERIFIED, Data
from bayes_decontam.data.records import OWN_SCORE
from bayes_decontam.inputs.ratings import grid_step
from bayes_decontam.sampling.quantities import flat
from bayes_decontam.truth.aims import Aim
from bayes_decontam.truth.audit import plan_audit
from bayes_decontam.truth.classes import TrueClasses
from bayes_decontam.truth.evaluation import SCOPES, Scope
from bayes_decontam.truth.ranking import check_ci_prob, ranked
from bayes_decontam.truth.requirements import FEWEST_VERIFIED, Decision, Requirements, answer_of
from bayes_decontam.truth.standings import Standings

# A bootstrap of the questions labels this many rows in all, within the bounds on its draws.
_LABELLED_ROWS, _FEWEST_DRAWS = 30_000_000, 200
# Forecasts of fewer rows are mostly too hopeful, and most of all before any is verified.
_FEWEST_ROWS, _FIRST_ROWS = 25, 100


def true_scores(
    truth: TrueClasses, posterior: xr.Dataset, standings: Standings, scope: Scope
) -> FloatArray:
    """The systems' scores, with shape (draws, systems)."""
    require_one_of("scope", scope, SCOPES)
    data, rows, rng = truth.data, truth.data.rows, own_rng(truth.sampling.seed)
    if scope == "population" and (rows.group is not None or rows.pair is not None):
        # A Bayesian bootstrap of the questions, which keeps the systems paired.
        question = np.arange(len(rows.given)) if rows.group is None else rows.group
        beliefs = truth.beliefs(max(_LABELLED_ROWS // len(question), _FEWEST_DRAWS), rng)
        n_questions, drawn = question.max() + 1, []
        for true in beliefs.labellings(rows.verified, rng):
            weights = rng.exponential(size=n_questions)[question]
            drawn.append(standings.scores(true, rows.sizes * weights))
        return np.array(drawn)
    if rows.pair is not None:
        return flat(posterior["win_rate"])
    shares = flat(posterior["prevalence" if data.slices is None else "prevalence_by"])
    counts = shares.reshape(len(shares), data.n_slices, -1) * standings.count(rows.sizes)[:, None]
    if scope == "population":
        # With a row more, so that a tiny slice is not taken for certain.
        counts = rng.gamma(counts / data.design_effect + 1 / counts.shape[-1])
    worth = standings.sides[0][1]
    return np.asarray(counts @ np.nan_to_num(worth) / (counts @ ~np.isnan(worth) + 1e-300))


def compare_slices(
    truth: TrueClasses,
    posterior: xr.Dataset,
    true_class: Any,
    *,
    pairwise: bool,
    scope: Scope,
    ci_prob: float,
) -> pd.DataFrame:
    """See `Fit.compare_slices`."""
    data, rows = truth.data, truth.data.rows
    check_ci_prob(ci_prob)
    if data.slices is None and data.systems is None and not data.stand_in:
        raise InputError("This fit has no slices. Fit again with by=, one value for each row.")
    standings = Standings.of(data, true_class)
    drawn, names = (
        true_scores(truth, posterior, standings, scope),
        standings.systems.rename("slice"),
    )
    naive, league = _naive(data, standings), standings.leagues
    parts = [
        _ranked_together(drawn[:, at], naive[at], names[at], truth, ci_prob)
        for at in (league == number for number in np.unique(league))
    ]
    table = pd.concat(parts)
    if pairwise:
        order = names.get_indexer(table.index)
        beats = [(np.sign(drawn[:, [at]] - drawn[:, order]).mean(axis=0) + 1) / 2 for at in order]
        comparable = (league[order, None] == league[order]) & (order[:, None] != order)
        return pd.DataFrame(beats, table.index, table.index.rename("rival")).where(comparable)
    columns = {"rows": rows.sizes, "verified": 1.0 * (data.verified != UNVERIFIED)}
    for name, each in columns.items():
        table[name] = pd.Series(standings.count(each).round().astype(int), names)
    if rows.pair is not None:
        table["strength"] = pd.Series(flat(posterior["strength"]).mean(axis=0), names)
    if league.any():
        table["part"] = pd.Series(league + 1, names)
    table.attrs = parts[0].attrs | {"metric": standings.metric, "scope": scope}
    return table


def _naive(data: Data, standings: Standings) -> FloatArray:
    """The judge's own figure, or NaN if it gave none on the scale of the truth."""
    rows, judged = data.rows, data.rows.sizes * ~data.placeholders
    if rows.ratings is not None and data.raters is not None and OWN_SCORE in data.raters:
        own = rows.ratings[:, list(data.raters).index(OWN_SCORE)]
        if standings.metric == "mean grade" and data.step == grid_step(own):
            counts = standings.count(rows.sizes * ~np.isnan(own))
            return standings.count(rows.sizes * np.nan_to_num(own)) / np.where(
                counts, counts, np.nan
            )
    return np.where(standings.count(judged) > 0, standings.scores(rows.given, judged), np.nan)


def _ranked_together(
    drawn: FloatArray, naive: FloatArray, names: pd.Index, truth: TrueClasses, ci_prob: float
) -> pd.DataFrame:
    table = ranked(drawn, naive, names, noise=truth.noise, sign=1, ci_prob=ci_prob)
    # Systems that tie share all their ranks.
    scores, tail = pd.DataFrame(drawn.round(12), columns=names), (1 - ci_prob) / 2
    best, worst = (scores.rank(axis=1, method=each, ascending=False) for each in ("min", "max"))
    table["rank_lower"] = best.quantile(tail, interpolation="lower").astype(int)
    table["rank_upper"] = worst.quantile(1 - tail, interpolation="higher").astype(int)
    return table


def decide(
    truth: TrueClasses,
    posterior: xr.Dataset,
    require: str | Sequence[str],
    true_class: Any,
    scope: Scope,
) -> Decision:
    """See `Fit.decide`."""
    standings = Standings.of(truth.data, true_class)
    requirements = Requirements.read(require, standings.systems)
    standings.check(requirements)
    margin = requirements.margins(true_scores(truth, posterior, standings, scope)).min(axis=1)
    probability, rows = float(np.mean(margin >= 0)), 0
    asked = require if isinstance(require, str) else " and ".join(require)
    found = (
        f"the probability that {asked} holds of the true {standings.metric} "
        f"is {chance(probability)}."
    )
    answer = answer_of(probability) if truth.data.n_verified >= FEWEST_VERIFIED else "cannot tell"
    if answer == "cannot tell":
        with without_warnings():
            plan = plan_audit(truth, aim=Aim("decision", true_class, require), random_seed=0)
        rows = max(len(plan.rows), _FEWEST_ROWS if truth.data.n_verified else _FIRST_ROWS)
        found += f" About {rows:,} more verified rows should settle it."
        if plan.status == "out-of-reach":
            found += " It is so close that this is nearly all the rows that bear on it."
        if scope == "population":
            found += " For new questions, it may also take more questions."
    opening = {"yes": "Yes", "no": "No", "cannot tell": "Cannot tell yet"}[answer]
    return Decision(answer, probability, rows, f"{opening}: {found}")
