"""Ladders whose labels get worse towards the top, which class-conditional noise rules out."""

import numpy as np
import pandas as pd
from scipy.special import chdtrc, xlogy

from bayes_decontam._base.arrays import IntArray
from bayes_decontam._base.verdicts import Verdict, listing

_FALSE_ALARM_RATE = 0.001
# With enough rows any wobble is significant; it must also cost this much deviance a row.
_LEAST_DEVIANCE_PER_ROW = 0.002


def reversed_runs(counts: IntArray) -> list[tuple[int, slice]]:
    """Each ladder and run of rungs in which the share of the ladder's own label clearly falls."""
    from scipy.optimize import isotonic_regression

    runs = []
    for ladder, table in enumerate(counts):
        rungs = np.flatnonzero(table.sum(axis=1))
        sizes, agreeing = table[rungs].sum(axis=1), table[rungs, ladder]
        if len(rungs) < 2:
            continue
        rising = isotonic_regression(agreeing / sizes, weights=sizes)
        pairs = [(agreeing, rising.x), (sizes - agreeing, 1 - rising.x)]
        deviance = 2 * sum(xlogy(n, n / np.maximum(sizes * share, 1e-12)) for n, share in pairs)
        for first, end in zip(rising.blocks[:-1], rising.blocks[1:], strict=True):
            total = np.asarray(deviance)[first:end].sum()
            matters = total > _LEAST_DEVIANCE_PER_ROW * sizes[first:end].sum()
            if matters and chdtrc(end - first, total) < _FALSE_ALARM_RATE / len(counts):
                runs.append((ladder, slice(rungs[first], rungs[end - 1] + 1)))
    return runs


def without_reversals(counts: IntArray) -> IntArray:
    """Move each reversed run's rows to the rung of its middle row, since its ranks mislead."""
    merged = counts.copy()
    for ladder, run in reversed_runs(counts):
        running = np.cumsum(counts[ladder, run].sum(axis=1))
        merged[ladder, run] = 0
        middle = run.start + np.searchsorted(running, running[-1] / 2)
        merged[ladder, middle] = counts[ladder, run].sum(axis=0)
    return merged


def reversal_verdict(counts: IntArray, classes: pd.Index) -> Verdict:
    """Name the ladders that `without_reversals` changes."""
    ladders = sorted({ladder for ladder, _ in reversed_runs(counts)})
    if not ladders:
        return Verdict("ladder_order", "pass", "Surer scores go with more agreeing labels.")
    return Verdict(
        "ladder_order",
        "fail",
        f"For {listing(classes[ladders])}, surer scores go with fewer agreeing labels, so wrong "
        "labels depend on the scores, or outliers fool the scorer. Those rungs were merged.",
        "Shuffle the folds, or use a more flexible scorer. Rely on the truth model.",
    )
