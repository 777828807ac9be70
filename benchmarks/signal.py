"""Signal fractions.

Each replicate draws 3,000 on and 3,000 off events from `magic_gamma` without replacement: hadrons
are the background, and a binomial number of gammas the signal. The signal sample is 3,000 other
gammas. There are only 6,688 hadrons, so replicates share most of their events and differ in how
those are split. No interval or limit has any slack. A signal is "found" if its 95% lower limit is
above 0.

**With a signal sample,** the targets are a 95% upper limit that holds in 90% of replicates, and
with no signal a limit at most 1.2 times pyhf's. pyhf computes the asymptotic CLs limit from a
histogram of the same scores, in 20 bins of equal width, with the statistical errors of the off
sample. Most rows use a quick scorer, a logistic regression on splines of the features.

**Without one,** the default scorer is used. The targets are at most 8% of false claims at the 95%
level, and to find 5% of signal as often as a two-sample test on the same scores. Those tests take
cross-fitted scores for independent, which they are not, and so claim too much. Each is therefore
shown as it stands, and with the threshold at which it makes 5% of false claims here.

**Drift and weights** uses two Gaussian features, a sample of a signal at distance 4, and the quick
scorer. A condition moves the background towards the signal by 1.5 for each unit, and the samples
differ in it. Weighted off events come from a wider distribution, with the importance weights.
"""

import numpy as np
import pandas as pd
from scipy import stats
from scipy.optimize import brentq
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer, StandardScaler

from bayes_decontam import signal_fraction
from bayes_decontam.signal.events import OFF, ON, SIGNAL, read_events
from bayes_decontam.signal.fit import count_signal
from bayes_decontam.signal.scoring import score_events
from benchmarks.common import on_all_cores

EVENTS = 3000
FRACTIONS = (0, 0.01, 0.02, 0.05, 0.1, 0.4)
NOMINAL, MATCHED = "at p < 0.05", "set to 5% of false claims"
QUICK = make_pipeline(
    SplineTransformer(n_knots=4, degree=2, knots="quantile"),
    StandardScaler(),
    LogisticRegression(alpha=30, tol=1e-3),
)


def search(magic, fraction, seed, *, with_signal, estimator):
    """The result of `signal_fraction`, with the scores that it gave each sample."""
    rng = np.random.default_rng([round(100 * fraction), seed])
    hadrons, gammas = (rng.permutation(magic["X"][magic["true"] == k]) for k in (0, 1))
    n_signal = rng.binomial(EVENTS, fraction)
    samples = {
        "on": np.vstack([hadrons[n_signal:EVENTS], gammas[:n_signal]]),
        "off": hadrons[-EVENTS:],
    } | ({"signal": gammas[-EVENTS:]} if with_signal else {})
    events = read_events(samples, by=None, sample_weight=None, frequencies=None)
    scored = score_events(events, estimator, rng, progressbar=False)
    scores = [scored.score[events.sample[scored.line] == k] for k in (ON, OFF, SIGNAL)]
    return count_signal(events, scored, rng), scores


def cls_limit(scores):
    import pyhf

    counts = np.array([np.histogram(each, np.linspace(0, 1, 21))[0] for each in scores])
    on, off, signal = counts[:, counts[ON] + counts[OFF] > 0].astype(float)
    off = off.clip(min=0.5)
    # mu is in units of 1%. The background's total is free, as only shapes are compared.
    off_errors = {"type": "shapesys", "name": "b", "data": list(np.sqrt(off))}
    free = [{"type": "normfactor", "name": name, "data": None} for name in ("mu", "total")]
    samples = [
        {"name": "signal", "data": list(signal / 100), "modifiers": [free[0]]},
        {"name": "background", "data": list(off), "modifiers": [free[1], off_errors]},
    ]
    model = pyhf.Model({"channels": [{"name": "score", "samples": samples}]}, poi_name="mu")
    data = [*on, *model.config.auxdata]

    def excess_sigmas(percent):
        """Nearly linear in the signal's size, so that few of these slow tests are needed."""
        cls = max(float(pyhf.infer.hypotest(percent, data, model)), 1e-300)
        return stats.norm.isf(cls / 2) - stats.norm.isf(0.05 / 2)

    return brentq(excess_sigmas, 0.2, 6, xtol=0.02) / 100


def with_signal_sample(magic, fraction, replicates, estimator):
    def replicate(seed):
        found, scores = search(magic, fraction, seed, with_signal=True, estimator=estimator)
        lower, upper = found.summary().loc["fraction", ["lower", "upper"]]
        row = {
            "limit holds": found.upper_limit() >= fraction,
            "limit": found.upper_limit(),
            "found": found.lower_limit() > 0,
            "a check fails": not found.check().ok,
        }
        if fraction:
            row |= {"90% interval covers": lower <= fraction <= upper, "width": upper - lower}
        else:
            row["pyhf's limit"] = cls_limit(scores)
            row["ratio"] = row["limit"] / row["pyhf's limit"]
        return row

    rows = on_all_cores(replicate, replicates)
    return {"replicates": len(rows), **pd.DataFrame(rows).mean()}


def p_values(magic, fraction, replicates):
    def replicate(seed):
        found, (on, off, _) = search(magic, fraction, seed, with_signal=False, estimator=None)
        return {
            "signal_fraction": found.p_value,
            "Mann-Whitney, one-sided": stats.mannwhitneyu(on, off, alternative="greater").pvalue,
            "Kolmogorov-Smirnov": stats.ks_2samp(on, off, method="asymp").pvalue,
            "lower": found.lower_limit(),
            "mean": found.summary().loc["fraction", "mean"],
        }

    return pd.DataFrame(on_all_cores(replicate, replicates))


def without_signal_sample(magic, options):
    sizes = {0: 100, 0.05: 30, 0.4: 3}
    runs = {f: p_values(magic, f, options.replicates(n)) for f, n in sizes.items()}
    tests = runs[0].columns[:3]
    claims = {}
    for test in tests:
        matched = np.quantile(runs[0][test], 0.05)
        for name, threshold in (NOMINAL, 0.05), (MATCHED, matched):
            claims[test, name] = {
                f"{f:.0%} signal, of {len(run)}": np.mean(run[test] < threshold)
                for f, run in runs.items()
            }
    limits = {
        f"{f:.0%}": {
            "replicates": len(run),
            "limit holds": np.mean(run["lower"] <= f),
            "lower limit": run["lower"].mean(),
            "largest posterior mean": run["mean"].max(),
        }
        for f, run in runs.items()
    }
    return table(claims, ["test", "threshold"]), table(limits, "signal")


def drifting(case, fraction, rng):
    """Samples and options for one of the cases of drift and weights."""

    def events(condition, is_signal):
        features = rng.normal(size=(EVENTS, 2))
        features[:, 0] += np.where(is_signal, 4 + 0.5 * condition, 1.5 * condition)
        return features

    condition = {name: np.zeros(EVENTS) for name in ("on", "off")}
    if case.startswith("two runs"):
        condition = {name: rng.binomial(1, p, EVENTS) for name, p in (("on", 0.8), ("off", 0.2))}
    elif case == "a continuous condition":
        condition = {name: rng.normal(at, 0.5, EVENTS) for name, at in (("on", 0.4), ("off", 0))}
    on = events(condition["on"], rng.random(EVENTS) < fraction)
    condition["signal"] = rng.permutation(condition["on"])
    off, signal = events(condition["off"], False), events(condition["signal"], True)
    if case == "weighted off":
        off *= 1.6
        return (
            on,
            off,
            signal,
            {"sample_weight": {"off": np.exp((off**2).sum(axis=1) * (1.6**-2 - 1) / 2)}},
        )
    return on, off, signal, {} if case.endswith("not named") else {"by": condition}


def drift_and_weights(case, fraction, replicates):
    def replicate(seed):
        rng = np.random.default_rng([round(100 * fraction), seed])
        on, off, signal, options = drifting(case, fraction, rng)
        options |= {"estimator": QUICK, "random_seed": rng, "progressbar": False}
        found = signal_fraction(on, off, signal, **options)
        return {
            "mean": found.summary().loc["fraction", "mean"],
            "lower limit holds": found.lower_limit() <= fraction,
            "upper limit holds": found.upper_limit() >= fraction,
            "between the limits": found.upper_limit() - found.lower_limit(),
        }

    rows = on_all_cores(replicate, replicates)
    return {"replicates": len(rows), **pd.DataFrame(rows).mean()}


def cell(value):
    return value if isinstance(value, int) else "–" if np.isnan(value) else f"{value:.3f}"


def table(rows, names):
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis(names)


def targets(limits, claims):
    """Each target beside the worst figure that bears on it."""
    false, found = (claims.iloc[:, column].unstack() for column in (0, 1))
    ours = "signal_fraction"
    rows = {
        "the upper limit holds": (limits["limit holds"].min(), "at least", 0.9),
        "its ratio to pyhf's, with no signal": (limits["ratio"].max(), "at most", 1.2),
        "false claims without a signal sample": (false.loc[ours, NOMINAL], "at most", 0.08),
    }
    for threshold in NOMINAL, MATCHED:
        best_peer = found[threshold].drop(ours).max()
        name = f"5% of signal is found, against the better test, {threshold}"
        rows[name] = (found.loc[ours, threshold], "at least", best_peer)
    return table(
        {
            name: {
                "measured": value,
                "wanted": f"{side} {bound:.3f}",
                "met": "yes"
                if (value >= bound if side == "at least" else value <= bound)
                else "no",
            }
            for name, (value, side, bound) in rows.items()
        },
        "target",
    )


def run(options):
    magic = options.load("magic_gamma")
    limits = {
        ("quick", f"{f:.0%}"): with_signal_sample(magic, f, options.replicates(30), QUICK)
        for f in FRACTIONS
    }
    limits["default", "0%"] = with_signal_sample(magic, 0, options.replicates(10), None)
    limits = table(limits, ["scorer", "signal"])
    against = ["replicates", "limit", "pyhf's limit", "ratio"]
    claims, lower_limits = without_signal_sample(magic, options)
    cases = {
        "two runs, not named": 3,
        "two runs": 10,
        "a continuous condition": 10,
        "weighted off": 10,
    }
    drift = {
        (case, f"{f:.0%}"): drift_and_weights(case, f, options.replicates(replicates))
        for case, replicates in cases.items()
        for f in (0, 0.39)
    }
    return {
        "Targets": targets(limits, claims),
        "With a signal sample": limits.drop(columns=against[2:]).map(cell),
        "Upper limits with no signal": limits[against].dropna().droplevel("signal"),
        "Without a signal sample: how often a signal is claimed": claims,
        "Without a signal sample: 95% lower limits": lower_limits,
        "Drift and weights": table(drift, ["case", "signal"]),
    }
