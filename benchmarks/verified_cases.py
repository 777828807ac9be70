"""Simulated ways of collecting verified rows. Each returns an interval's ends and the truth."""

import numpy as np
import pandas as pd
from scipy import special, stats
from sklearn.linear_model import LogisticRegression

import bayes_decontam as bd
from benchmarks.common import flat_draws, interval
from benchmarks.real_sets import QUICK


def ends(fit, name="noise_rate"):
    return interval(flat_draws(fit.idata, name))


def judged(rng, n_rows=3000, passing=0.5, passed_if=(0.15, 0.85)):
    true = 1 * (rng.random(n_rows) < passing)
    return pd.Series(1 * (rng.random(n_rows) < np.take(passed_if, true))), pd.Series(true)


def audited(fit, true, n=200, **aim):
    rows = fit.plan_audit(n, **aim).rows
    return fit.update(pd.Series(np.asarray(true)[rows], rows), progressbar=False)


def mended(rng, stated):
    given, true = judged(rng, passed_if=(wrong := rng.uniform(0.05, 0.25), 1 - wrong))
    checked = true.sample(200, random_state=rng)
    sheet = pd.DataFrame({"row": checked.index, "given": given[checked.index], "true": checked})
    given[checked.index] = checked
    fit = bd.decontaminate(given, verified=sheet if stated else checked, **QUICK)
    return ends(fit, "remaining_noise_rate"), np.mean(given != true)


def gold_set(rng):
    given, true = judged(rng, passing=0.85, passed_if=(0.2, 0.9))
    return given, true, true.groupby(true).sample(50, random_state=rng)


def balanced(rng, stated):
    given, true, gold = gold_set(rng)
    fit = bd.decontaminate(given, verified=gold, picked="true-class" if stated else "auto", **QUICK)
    return ends(fit, "prevalence")[:, 1], true.mean()


def rogan_gladen(rng):
    """By the delta method, with Agresti and Coull's rates, clipped to [0, 1]."""
    given, true, gold = gold_set(rng)
    n = 52
    low, high = ((given[gold.index][gold == k].sum() + 1) / n for k in (0, 1))
    share = (given.mean() - low) / (high - low)
    variance = (share**2 * high * (1 - high) + (1 - share) ** 2 * low * (1 - low)) / n
    half = special.ndtri(0.95) * np.sqrt(variance + given.var() / len(given)) / (high - low)
    return np.clip([share - half, share + half], 0, 1), true.mean()


def top_suspects(rng, stated):
    pi = 0.775 * np.eye(3) + 0.075
    sim = bd.simulate(pi=pi, rows_per_label=2000, distance=3.1, random_seed=rng)
    fit = bd.decontaminate(sim.labels, scores=sim.scores, **QUICK)
    rows = fit.label_issues().nlargest(200, "p_wrong").index
    fit = fit.update(pd.Series(sim.true[rows], rows), picked="evidence" if stated else "auto")
    return ends(fit), np.mean(sim.labels != sim.true)


def rare(rng, stated):
    given, true = judged(rng, 10_000, 0.005, (0.02, 0.8))
    aim = {"target": "prevalence", "true_class": 1} if stated else {}
    fit = audited(bd.decontaminate(given, **QUICK), true, random_seed=rng, **aim)
    return ends(fit, "prevalence")[:, 1], true.mean()


def two_checkers(rng, label_errors=0.03):
    given, true = judged(rng, passed_if=(label_errors, 1 - label_errors))
    rows = true.sample(300, random_state=rng)
    checks = pd.DataFrame({name: rows ^ (rng.random(300) < 0.06) for name in ("a", "b")})
    return ends(bd.decontaminate(given, verified=checks, **QUICK)), np.mean(given != true)


def few_groups(rng):
    group, true = np.repeat(np.arange(40), 100), rng.integers(2, size=4000)
    given = true ^ (rng.random(4000) < special.expit(rng.normal(-1.8, 1, 40))[group])
    verified = pd.Series(true)[group < 4].sample(200, random_state=rng)
    fit = bd.decontaminate(given, groups=group, verified=verified, **QUICK)
    return ends(fit), np.mean(given != true)


def lenient(rng):
    system = np.repeat(np.arange(8), 500)
    true = rng.random(len(system)) < np.linspace(0.35, 0.7, 8)[system]
    given = true ^ (rng.random(len(system)) < 0.1)
    given[rng.choice(np.flatnonzero((system == 2) & ~given), 100, replace=False)] = True
    verified = pd.Series(true).sample(400, random_state=rng)
    fit = bd.decontaminate(given, by=system, verified=verified, **QUICK)
    return ends(fit, "prevalence_by")[:, 2, 1], true[system == 2].mean()


def safest(rng):
    x = rng.standard_normal(4000)
    given = 1 * (rng.random(4000) < special.expit(4 * x))
    true = (x > 0) ^ ((np.abs(x) > 1.15) & (rng.random(4000) < 0.2))
    fit = audited(bd.decontaminate(given, scores=special.expit(4 * x), **QUICK), 1 * true)
    return ends(fit), np.mean(given != true)


def imputed_slope(rng):
    x = rng.standard_normal((3000, 1))
    true = rng.random(3000) < special.expit(3 * x[:, 0])
    fit = audited(bd.decontaminate(true ^ (rng.random(3000) < 0.25), features=x, **QUICK), true)
    slopes, variances, design = [], [], np.column_stack([x, np.ones(3000)])
    for _, labels in fit.sample_labels(20).items():
        model = LogisticRegression(alpha=1e-6).fit(x, labels)
        weights = model.predict_proba(x).prod(axis=1)
        slopes.append(model.coef_.item())
        variances.append(np.linalg.inv(design.T * weights @ design)[0, 0])
    half = stats.t.ppf(0.95, 19) * np.sqrt(np.mean(variances) + 1.05 * np.var(slopes, ddof=1))
    return np.mean(slopes) + np.array([-half, half]), 3.0
