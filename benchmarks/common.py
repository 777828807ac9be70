"""Options and measures that the benchmarks share."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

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
