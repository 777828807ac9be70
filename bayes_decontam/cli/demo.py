"""Wrong labels planted in real data, and found again."""

import numpy as np
import pandas as pd

from bayes_decontam.api import decontaminate
from bayes_decontam.fit import Fit
from bayes_decontam.simulation import plant_flips

# Each digit's chance of being labelled as another; look-alikes take most of it.
_STRAY = 0.05
_LOOK_ALIKES = {(1, 7): 0.15, (7, 1): 0.1, (3, 8): 0.2, (8, 3): 0.05, (4, 9): 0.25, (5, 6): 0.1}


def run(seed: int) -> Fit:
    """Plant flips in scikit-learn's digits, fit them, and print the posterior beside the truth."""
    from sklearn.datasets import load_digits

    features, true = load_digits(return_X_y=True)
    theta = np.full((10, 10), _STRAY / 10)
    for pair, chance in _LOOK_ALIKES.items():
        theta[pair] += chance
    theta += np.diag(1 - theta.sum(axis=1))
    given = plant_flips(true, theta, random_seed=seed)
    print(
        f"Planted wrong labels in scikit-learn's {len(true):,} handwritten digits, mostly between "
        "look-alikes.\nThe fit sees the pixels and those labels, and never a true class.\n"
    )
    fit = decontaminate(given, features=features, random_seed=seed)
    print(f"{fit}\n\n{_beside_the_truth(fit, given, given != true)}")
    return fit


def _beside_the_truth(fit: Fit, given: np.ndarray, wrong: np.ndarray) -> str:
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
        "The share of wrong labels, as planted and as inferred:\n"
        f"{table.to_string(index=False)}\n\n"
        f"{inside.sum()} of {len(inside)} intervals hold the planted share; about nine in ten "
        f"should.\nOf the 100 rows that the fit doubts most, {wrong[suspects].sum()} have a "
        "planted label."
    )
