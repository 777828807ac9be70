"""Wrong labels planted in real data, and found again."""

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import BoolArray, IntArray
from bayes_decontam.problems.label_noise import decontaminate
from bayes_decontam.results.fit import Fit
from bayes_decontam.simulation import plant_flips

_DIGITS = np.array([1, 3, 7, 8, 9])
# P(given label | true digit): most slips are between digits that look alike.
_THETA = [
    [0.82, 0.01, 0.15, 0.01, 0.01],
    [0.01, 0.75, 0.01, 0.20, 0.03],
    [0.08, 0.01, 0.88, 0.01, 0.02],
    [0.02, 0.05, 0.01, 0.87, 0.05],
    [0.01, 0.02, 0.01, 0.02, 0.94],
]


def run(seed: int) -> Fit:
    """Plant flips in scikit-learn's digits, fit them, and print the posterior beside the truth."""
    from sklearn.datasets import load_digits

    pixels, digits = load_digits(return_X_y=True)
    kept = np.isin(digits, _DIGITS)
    true = np.searchsorted(_DIGITS, digits[kept])
    given = plant_flips(true, _THETA, random_seed=seed)
    print(
        f"Planted wrong labels in {len(true):,} of scikit-learn's handwritten digits, mostly "
        "between look-alikes.\nThe fit sees the pixels and those labels, and never a true class.\n"
    )
    fit = decontaminate(_DIGITS[given], features=pixels[kept], random_seed=seed)
    print(f"{fit}\n\n{_beside_the_truth(fit, given, given != true)}")
    return fit


def _beside_the_truth(fit: Fit, given: IntArray, wrong: BoolArray) -> str:
    summary = fit.summary(var_names=["noise_rate", "contamination"])
    planted = np.append(wrong.mean(), np.bincount(given, wrong) / np.bincount(given))
    inside = (summary["lower"] <= planted) & (planted <= summary["upper"])
    table = pd.DataFrame(
        {
            "label": ["all", *fit.classes],
            "planted": [f"{share:.1%}" for share in planted],
            "posterior mean": summary["mean"].map("{:.1%}".format),
            "90% interval": summary.apply("{0[lower]:.1%} to {0[upper]:.1%}".format, axis=1),
            "holds it": np.where(inside, "yes", "no"),
        }
    )
    suspects = fit.label_issues().nlargest(100, "p_wrong").index
    return (
        "The share of wrong labels, beside what was planted:\n"
        f"{table.to_string(index=False)}\n\n"
        f"{inside.sum()} of {len(inside)} intervals hold the planted share.\n"
        f"Of the 100 rows that the fit doubts most, {wrong[suspects].sum()} have a "
        "planted label."
    )
