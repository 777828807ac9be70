"""Wrong labels planted in real data, and found again."""

from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import BoolArray, IntArray
from bayes_decontam.cli.review import host
from bayes_decontam.problems.label_noise import decontaminate
from bayes_decontam.results.fit import Fit
from bayes_decontam.review.cards import Cards
from bayes_decontam.review.session import Session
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


def review(fit: Fit, options: Namespace) -> None:
    """Serve the digits as pictures, to be checked by eye."""
    from PIL import Image
    from sklearn.datasets import load_digits

    digits = load_digits()
    images = digits.images[np.isin(digits.target, _DIGITS)]
    table = pd.DataFrame({"digit": [f"{number}.png" for number in range(len(images))]})
    sheet = (options.out or Path(mkdtemp(prefix="digits-"))) / "review.csv"
    with TemporaryDirectory() as media:
        for name, ink in zip(table["digit"], images, strict=True):
            picture = Image.fromarray(np.uint8(255 - ink * 255 / 16))
            picture.resize((176, 176), Image.Resampling.BICUBIC).save(Path(media, name))
        host(Session(fit, Cards(fit.data, table, Path(media)), sheet, checker="you"), options)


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
