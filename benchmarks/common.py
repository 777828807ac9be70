"""Options and measures that the benchmarks share."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from bayes_decontam._base.verdicts import without_warnings

SLACK = 0.002


@dataclass(frozen=True)
class Options:
    """Where the public data sets lie, and what share of the full replicates to run."""

    data: Path
    scale: float = 1.0

    def load(self, name):
        with np.load(self.data / f"{name}.npz", allow_pickle=False) as arrays:
            return dict(arrays)

    def replicates(self, full):
        return range(max(1, round(full * self.scale)))

    def repeat(self, full, function):
        """The function's result for the seed of each replicate."""
        return on_all_cores(function, self.replicates(full))


def on_all_cores(function, *arguments):
    """As `map`, for work that is not timed."""

    def quietly(*each):
        with without_warnings():
            return function(*each)

    return Parallel(n_jobs=-1)(delayed(quietly)(*each) for each in zip(*arguments, strict=True))


def pi_error(estimate, truth):
    """The mean over rows of the total variation distance."""
    return float(np.abs(np.asarray(estimate) - truth).sum(axis=-1).mean() / 2)


def interval(draws):
    """The central 90% along the first axis."""
    return np.quantile(draws, [0.05, 0.95], axis=0)


def covers(draws, truth):
    """The share of the quantities whose 90% interval holds the truth, with a little slack."""
    lower, upper = interval(draws)
    return float(np.mean((lower - SLACK <= truth) & (truth <= upper + SLACK)))


def width(draws):
    lower, upper = interval(draws)
    return float(np.mean(upper - lower))


def flat_draws(tree, name, group="posterior"):
    """One variable of a DataTree, with chains and draws merged into the first axis."""
    values = tree[group][name].transpose("chain", "draw", ...).to_numpy()
    return values.reshape(-1, *values.shape[2:])


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def realised_pi(given, true, n_classes):
    """P(true | given) among these rows; a label with no rows counts as clean."""
    joint = 1e-9 * np.eye(n_classes)
    np.add.at(joint, (given, true), 1)
    return joint / joint.sum(axis=1, keepdims=True)


def cleanlab_pi(given, scores):
    from cleanlab.count import estimate_joint

    joint = estimate_joint(np.asarray(given), np.asarray(scores, dtype=float))
    return joint / joint.sum(axis=1, keepdims=True)


def interval_score(ends, truth):
    """The width of a 90% interval, plus twenty times any miss."""
    lower, upper = ends
    return upper - lower + 20 * (np.maximum(lower - truth, 0) + np.maximum(truth - upper, 0))


def holds(ends, truth):
    """Whether an interval holds the truth, with no slack."""
    return (ends[0] - 1e-9 <= truth) & (truth <= ends[1] + 1e-9)


def with_summary(rows):
    """A table by set, with a last line of means: geometric ones for ratios."""
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("set")
    table.loc["all"] = {
        name: geometric_mean(column) if name.startswith("ratio") else column.mean()
        for name, column in table.select_dtypes("number").items()
    }
    return table.fillna("")


def tables_by_set(by_set):
    """Turn each set's lines, which are keyed by heading, into one table a heading."""
    headings = dict.fromkeys(heading for lines in by_set.values() for heading in lines)
    return {
        heading: with_summary(
            {k: lines[heading] for k, lines in by_set.items() if heading in lines}
        )
        for heading in headings
    }
